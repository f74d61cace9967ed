"""Writes each fuzz target's first inputs, from the other tests' literals, stores and builders.

usage: seeds.py FOLDER
"""

import base64
import codecs
import gzip
import hashlib
import json
import re
import struct
import sys
import zlib
from pathlib import Path

import h2.connection
import msgpack
from harness import ROOT, Broker, Frame, Request, encode_batch, encode_properties, features
from harness.access import ADMIN, RULES
from harness.nameserving import PlayedBroker, group_record, member
from harness.records import read_commitlog
from harness.sdk import service, wire_message

STORE = ROOT / "tests/stores/format-1"
PROPERTIES = encode_properties({"TAGS": "red", "KEYS": "k", "a": 5, "b": "text"}).encode()
HELLO = {"cluster_name": "c", "broker_name": "b", "segment_bytes": 8192, "member": member(1)}
HELLO |= {"promised": [1, 1, 9], "epochs": [[1, 1, 9, 0, False]], "first": 0, "end": 9000}
STRING = r'"((?:[^"\\\n]|\\.)*)"'


def literals(*unit_tests):
    """The strings in unit tests, with neighbours joined as the compiler joins them."""
    for name in unit_tests:
        source = (ROOT / "tests/unit" / name).read_text()
        for run in re.finditer(rf"(?:{STRING}\s*)+", source):
            parts = re.findall(STRING, run[0])
            yield b"".join(codecs.escape_decode(part.encode())[0] for part in parts)


def files(folder, pattern):
    return [path.read_bytes() for path in sorted(folder.glob(pattern))]


class Recorder(Broker):
    """Keeps the frames that the harness's client would send, and answers each with success."""

    def __init__(self):
        self.frames = []

    def connect(self):
        return self

    def start(self, code, fields=None, body=b"", oneway=False):
        body = json.dumps(body) if isinstance(body, dict) else body
        body = body.encode() if isinstance(body, str) else body
        self.frames.append(Frame(code, fields or {}, body, len(self.frames)))

    def finish(self, *_):
        return Frame(0)


def frames():
    client = Recorder()
    client.start_send("Orders", "é", properties={"TAGS": "red"})
    client.start_batch("Orders", ["a", "b"])
    client.start_pull("%RETRY%g")
    client.heartbeat("id", "group", {"Orders": "a || b"}, "producers")
    features.lock(client, "id", "Orders", [0, 1])
    client.start(Request.BATCH_ACK_MESSAGE, body={"acks": [{"c": "g", "t": "Orders"}]})
    for frame in client.frames:
        yield frame.sign(ADMIN).encode()
        frame.binary = True
        yield frame.encode() * 2
    for header in literals("common/test_frame.c"):
        yield struct.pack(">II", 4 + len(header), len(header)) + header


def registrations():
    client = Recorder()
    for compressed in (False, True):
        PlayedBroker(client, 1).register(compressed=compressed)
    for frame in client.frames:
        stored = zlib.compress(zlib.decompress(frame.body), 0) if frame.body[:1] == b"x" else b""
        for body in (frame.body, stored):
            yield b"cluster\0broker\x00127.0.0.1:1\x000\0" + body


def batches():
    yield b"Orders\x000\0true\0\0" + encode_batch(["a", ("b", {"TAGS": "t", "DELAY": 0})])
    yield b"%RETRY%g\x004\0false\0TRAN_MSG\1true\2" + PROPERTIES + b"\0body"


def records():
    for record in read_commitlog(STORE / "commitlog"):
        yield record.raw
    text = zlib.compress(b"compressed " * 20)
    raw = record.raw
    start = raw[:36] + struct.pack(">I", 1) + raw[40:84] + struct.pack(">I", len(text))
    whole = start + text + raw[88 + len(record.body) :]
    yield struct.pack(">I", len(whole)) + whole[4:]


def raw_zstd(data):
    """A frame with one block that is not compressed."""
    head = b"\x28\xb5\x2f\xfd\xa0" + struct.pack("<I", len(data))
    return head + struct.pack("<I", len(data) << 3 | 1)[:3] + data


def archives():
    """The first byte says what the rest is, as in targets/archive.c."""

    def row(key, value):
        return struct.pack(">HB", len(key), len(value)) + key + value

    for record in read_commitlog(STORE / "commitlog")[::12]:
        queue = bytes([len(record.topic)]) + record.topic.encode()
        queue += struct.pack(">i", record.queue_id)
        distance = struct.pack(">I", record.log_offset)
        first, size = record.queue_offset, len(record.raw)
        rows = row(b"I" + distance, bytes(4)) + row(b"P" + queue, struct.pack(">Q", first + 1))
        rows += row(b"Q" + queue + distance, struct.pack(">3Q4I", first, 1, 2, 1, 0, 0, size))
        yield b"\0" + struct.pack(">H", len(rows)) + rows + record.raw
    stretch = {"version": 1, "log_first": 0, "log_end": 1 << 20, "attempt": 1}
    footer = stretch | {"period_s": 1, "data_blocks": 1, "pages": row(b"P", b"")}
    yield b"\1" + msgpack.packb(footer | {"block_ends": struct.pack(">2Q", 40, 72)})
    runs = raw_zstd(queue + struct.pack(">I6Q", 1, 0, 5, 0, 500, 1, 2))
    yield b"\2" + msgpack.packb(stretch | {"objects": [1, 5, 500, 200], "runs": runs})
    listed = struct.pack(">8QIBB", 0, 9, 1, 1, 2, 5, 500, 200, 1, 1, 0)
    yield b"\3" + msgpack.packb({"archive": msgpack.packb({"version": 1, "objects": listed})})
    yield b"\4%020d-%020d-%016x-%010d.gar" % (0, 9, 1, 1)


VITALS = {"version": 1, "machine_ms": 1 << 40, "disk_free": 9, "has_room": False, "damages": 1}


def ha_streams():
    def frame(kind, payload=b""):
        return struct.pack(">II5Q", kind, len(payload), 1, 1, 9, 4096, 1) + payload

    hello = msgpack.packb({"version": 1, "purpose": 0, "text": "why", "hello": HELLO})
    proving = frame(48, bytes(32)) + frame(49, b"A" * 43 + b"= operator")
    for start in (b"", proving):
        for kind in (1, 2, 3):
            yield b"GANTRY\1" + start + frame(kind, hello) + frame(4) + frame(5, b"log") + frame(7)
    yield b"GANTRY\2" + frame(2, hello) + frame(36, msgpack.packb(VITALS))


def classic_streams():
    records = read_commitlog(STORE / "commitlog")
    for first, second in zip(records[::8], records[1::8], strict=False):
        log = first.raw + second.raw
        yield struct.pack(">QI", first.log_offset, len(log)) + log + struct.pack(">QI", 9, 0)
    table = {"brokerVersionDesc": "V5_5_0", "commitLogMinOffset": "0", "commitLogMaxOffset": "9"}
    for settings in files(ROOT, "deploy/*.conf"):
        yield settings + b"mappedFileSizeCommitLog=8192\n\0" + json.dumps({"table": table}).encode()


def packed():
    yield msgpack.packb(group_record(3))
    yield msgpack.packb(VITALS)
    yield msgpack.packb({"format": 1, "member": member(1), "groupId": 1, "logEnd": 5})
    report = {"version": 1, "hello": HELLO, "record": msgpack.packb(group_record(1))}
    yield msgpack.packb(report | {"followers": [{"member": member(2)}], "roster": [member(2)]})
    yield msgpack.packb({"version": 1, "entries": [b"Gc/g", bytes(16) + b"{}", b"Qt", bytes(16)]})
    yield from files(STORE, "checkpoints/*")


def etcd_answers():
    value = base64.b64encode(msgpack.packb(group_record(1))).decode()
    entries = {"kvs": [{"key": "L2c=", "value": value, "mod_revision": "7"}]}
    ranges = [{"response_put": {}}, {"response_range": entries}, {"response_range": {}}]
    for answer in (entries, {"succeeded": True, "responses": ranges}):
        yield json.dumps(answer).encode()


def http_requests():
    login = b"Basic " + base64.b64encode(":".join(ADMIN).encode())
    headers = b" HTTP/1.1\r\nHost: localhost:1\r\nAuthorization: " + login + b"\r\n"
    headers += b"Origin: http://localhost:1\r\nContent-Type: application/json\r\n"
    yield from (login, b"a=1&topic=%25RETRY%25+g")
    yield b"GET /health?topic=a%20b" + headers + b"\r\nHEAD /health" + headers + b"\r\n"
    yield b"POST /change" + headers + b"Content-Length: 2\r\n\r\n{}"
    yield b"POST /change" + headers + b"Transfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n"


def grpc_requests():
    texts = {"tag": "red", "keys": ["a", "b"], "message_id": "ID", "message_group": "g"}
    messages = [
        wire_message("T", b"body", {"a": "b"}, **texts),
        wire_message("T", gzip.compress(b"body", mtime=0), body_encoding=2, priority=1),
        wire_message("T", zlib.compress(b"body"), body_encoding=2, message_type=4),
        wire_message("T", b"body", delivery_timestamp={"seconds": 1}),
    ]
    for message in messages:
        yield "SendMessage", service.SendMessageRequest(messages=[message]).SerializeToString()
    settings = {"publishing": {"topics": [{"name": "T"}]}}
    yield "Telemetry", service.TelemetryCommand(settings=settings).SerializeToString()
    entries = [{"message_id": "ID", "receipt_handle": "0-1-2-0-3"}] * 3
    yield "AckMessage", service.AckMessageRequest(entries=entries).SerializeToString()
    yield "AckMessage", b"0-1-2-0-3"
    yield "RecallMessage", base64.urlsafe_b64encode(b"v1 T broker-a 1 ID")


def http2_streams():
    """Each follows the preface and the first SETTINGS, which the target sends itself."""
    for name, data in grpc_requests():
        client = h2.connection.H2Connection()
        client.initiate_connection()
        client.data_to_send()
        headers = {":method": "POST", ":scheme": "http", ":authority": "a"}
        headers[":path"] = "/apache.rocketmq.v2.MessagingService/" + name
        headers |= {"content-type": "application/grpc", "grpc-timeout": "3S", "x-mq-client-id": "c"}
        for stream, size in (1, len(data)), (3, len(data)), (5, 70_000):
            client.send_headers(stream, list(headers.items()))
            client.send_data(stream, struct.pack(">BI", 0, size) + data, end_stream=stream == 1)
        client.reset_stream(3)
        yield b"\x10" + client.data_to_send()


def bucket_files():
    mark = {"version": 1, "folder": "a-0123456789abcdef", "writer": 1, "number": 1}
    lineage = msgpack.packb(mark | {"runs": bytes(24)})
    point = {"version": 1, "segment_bytes": 4096, "lineage": lineage, "objects": bytes(56)}
    return msgpack.packb(mark), msgpack.packb(point)


def seeds():
    route = {"queueDatas": [{"brokerName": "b", "readQueueNums": 4, "perm": 6}]}
    route["brokerDatas"] = [{"brokerName": "b", "cluster": "c", "brokerAddrs": {0: "a:1"}}]
    route["brokerAddrTable"] = {"b": route["brokerDatas"][0]}
    documents = [*files(STORE, "config/*.json"), json.dumps(route).encode()]
    return {
        "accounts": [
            *re.findall(rb"(?s)```yaml\n(.*?)```", (ROOT / "docs/replica-groups.md").read_bytes()),
            RULES.encode(),
            *literals("common/test_access.c"),
            *literals("common/test_policy.c"),
            b'{"kind":"account","name":"shop","sendBytes":"10MiB","topics":5,"connections":"none"}',
        ],
        "archive": archives(),
        "batch": batches(),
        "bucket": [*bucket_files(), *literals("common/test_s3_settings.c")],
        "classic": classic_streams(),
        "etcd": etcd_answers(),
        "frame": frames(),
        "grpc": [name.encode() + b"\0" + data for name, data in grpc_requests()],
        "ha_stream": ha_streams(),
        "http": http_requests(),
        "http2": http2_streams(),
        "json": [*documents, *literals("common/test_json.c")],
        "msgpack": packed(),
        "proxy": literals("common/test_proxy_header.c"),
        "record": records(),
        "registration": registrations(),
        "settings": [*files(ROOT, "deploy/**/*.conf"), *literals("common/test_settings.c")],
        "sql": [text + b"\0" + PROPERTIES for text in literals("node/test_sql_filter.c")],
    }


if __name__ == "__main__":
    for target, inputs in seeds().items():
        folder = Path(sys.argv[1]) / target
        folder.mkdir(parents=True, exist_ok=True)
        for data in inputs:
            (folder / hashlib.sha1(data).hexdigest()).write_bytes(data)
