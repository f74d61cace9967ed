"""What brokers ask of a nameserver, for tests that play the broker."""

import json
import struct
import zlib
from dataclasses import dataclass

import msgpack

from .codes import Request

READ_GROUP_RECORD, SWAP_GROUP_RECORD = 9001, 9002


def address_of(number):
    """The made-up address of a played broker. Nothing connects to it."""
    return f"127.0.0.1:{number}"


class PlayedBroker:
    """Keyword arguments in camelCase are header fields."""

    def __init__(self, nameserver, number, name="broker-a", cluster="DefaultCluster"):
        self.connection = nameserver.connect()
        self.address = address_of(number)
        self.fields = {"brokerName": name, "clusterName": cluster, "brokerAddr": self.address}
        self.fields |= {"haServerAddr": address_of(number + 100), "brokerId": 0}

    def call(self, code, body=b"", **fields):
        return self.connection.call(code, self.fields | fields, body)

    def register(self, topics=("A", "B"), queues=4, counter=1, state=0, **fields):
        version = {"counter": counter, "stateVersion": state, "timestamp": 1}
        if fields.get("compressed"):
            body = _compressed_body(
                version, [f"{t} {queues} {queues} 6 SINGLE_TAG" for t in topics]
            )
        else:
            config = {"readQueueNums": queues, "writeQueueNums": queues, "perm": 6}
            wrapper = {"dataVersion": version, "topicConfigTable": dict.fromkeys(topics, config)}
            body = json.dumps({"topicConfigSerializeWrapper": wrapper}).encode()
        fields.setdefault("bodyCrc32", zlib.crc32(body) & 0x7FFFFFFF)
        return self.call(Request.REGISTER_BROKER, body, **fields)


def _compressed_body(version, lines):
    def sized(text):
        return struct.pack(">I", len(text)) + text.encode()

    topics = struct.pack(">I", len(lines)) + b"".join(map(sized, lines))
    return zlib.compress(sized(json.dumps(version)) + topics + sized("[]"))


def member(number):
    addresses = {"address": address_of(number), "haAddress": address_of(number + 100)}
    return {"nodeId": number, "incarnation": 1, **addresses}


def group_record(version, epoch=1, master=1, op_id=0):
    return {
        "format": 1,
        "version": version,
        "opId": op_id,
        "groupId": 77,
        "epoch": epoch,
        "lossyEpoch": 0,
        "masterId": master,
        "bootNonce": 1,
        "minInSync": 2,
        "syncFlush": True,
        "members": [member(1), member(2)],
    }


@dataclass
class RecordSeen:
    record: dict | None
    applicants: list
    store_id: str
    master_heard: bool

    @classmethod
    def of(cls, frame):
        """Raises Refused unless the nameserver gave an answer."""
        body = msgpack.unpackb(frame.ok().body)
        record = msgpack.unpackb(body["record"]) if "record" in body else None
        applicants = [msgpack.unpackb(each) for each in body.get("applicants", [])]
        heard = frame.fields["masterHeard"] == "true"
        return cls(record, applicants, frame.fields["storeId"], heard)


def read_record(connection, name="broker-a", as_node=None, **fields):
    body = b""
    if as_node:
        blank = dict.fromkeys(("groupId", "term", "starts", "epochId", "logEnd"), 0)
        body = msgpack.packb({"format": 1, "member": member(as_node), **blank})
    return RecordSeen.of(connection.call(READ_GROUP_RECORD, {"brokerName": name} | fields, body))


def start_swap(connection, record, name="broker-a", **fields):
    fields = {"brokerName": name, "baseVersion": record["version"] - 1} | fields
    return connection.start(SWAP_GROUP_RECORD, fields, msgpack.packb(record))


def swap_record(connection, record, **options):
    return RecordSeen.of(connection.finish(start_swap(connection, record, **options)))
