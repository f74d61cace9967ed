"""Bad frames, floods and slow clients, on a node of the test's own."""

import contextlib
import socket
import struct

import h2.config
import h2.connection
import h2.events
import pytest
from harness.sdk import OK, endpoint, service, wire_message
from harness.usage import usage
from harness.waiting import TIMEOUT, wait_until

SERVICE = "/apache.rocketmq.v2.MessagingService/"
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + bytes([0, 0, 0, 4, 0, 0, 0, 0, 0])


def framed(payload, flag=0):
    return struct.pack(">BI", flag, len(payload)) + payload


def send_of(body):
    request = service.SendMessageRequest(messages=[wire_message("Orders", body, message_id="A")])
    return framed(request.SerializeToString())


POLL = framed(
    service.ReceiveMessageRequest(
        group={"name": "g"},
        message_queue={"topic": {"name": "Empty"}},
        batch_size=1,
        invisible_duration={"seconds": 30},
        long_polling_timeout={"seconds": 60},
    ).SerializeToString()
)


def connect(node):
    host, port = endpoint(node).split(":")
    return socket.create_connection((host, int(port)), TIMEOUT)


def wait_closed(link):
    with contextlib.suppress(ConnectionError):
        while link.recv(1 << 16):
            pass


class Http2:
    def __init__(self, node):
        self.link = connect(node)
        self.state = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="utf8"))
        self.state.initiate_connection()
        self.headers = {}
        self.ended = set()
        while self.state.outbound_flow_control_window < 1 << 20:
            self.exchange()

    def flush(self):
        self.link.sendall(self.state.data_to_send())

    def exchange(self):
        self.flush()
        data = self.link.recv(1 << 16)
        if not data:
            raise ConnectionResetError
        for event in self.state.receive_data(data):
            if isinstance(event, h2.events.ResponseReceived | h2.events.TrailersReceived):
                self.headers.setdefault(event.stream_id, {}).update(event.headers)
            elif isinstance(event, h2.events.DataReceived):
                self.state.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
            elif isinstance(event, h2.events.StreamEnded | h2.events.StreamReset):
                self.ended.add(event.stream_id)

    def start(self, method, data, end=True, **given):
        headers = {":method": "POST", ":scheme": "http", ":authority": "node"}
        headers |= {":path": SERVICE + method, "content-type": "application/grpc"}
        stream = self.state.get_next_available_stream_id()
        self.state.send_headers(stream, list((headers | {"x-mq-client-id": "h2"} | given).items()))
        self.state.send_data(stream, data, end_stream=end)
        return stream

    def answer(self, stream):
        while stream not in self.ended:
            self.exchange()
        return self.headers.get(stream, {})


@pytest.fixture(params=[0, 2], ids=["one loop", "network loops"])
def node(request, cluster):
    made = cluster.node(networkLoops=request.param)
    for topic in "Orders", "Empty":
        made.client.create_topic(topic, 1)
    return made


def test_a_bad_request_gets_a_status_and_its_connection_goes_on(node):
    client = Http2(node)
    cases = [
        ("PullMessage", framed(b""), "12", "no such method"),
        ("SendMessage", framed(b"x", flag=1), "12", "compressed"),
        ("SendMessage", framed(b"\xff\xff\xff"), "3", "not the protobuf message"),
        ("SendMessage", framed(b"\x0a\x00" * 8000), "3", "too many parts"),
        ("SendMessage", send_of(b"cut")[:-1], "3", "ends before"),
        ("SendMessage", b"", "3", "ends before"),
        ("SendMessage", send_of(b"twice") * 2, "3", "one message"),
        ("SendMessage", struct.pack(">BI", 0, 5 << 20), "8", "maxMessageSize"),
        ("Heartbeat", struct.pack(">BI", 0, 2**32 - 1), "8", "1 MiB"),
    ]
    for method, data, status, words in cases:
        answer = client.answer(client.start(method, data))
        assert (answer["grpc-status"], words in answer["grpc-message"]) == (status, True), answer
    for given, status in [({":method": "GET"}, "405"), ({"content-type": "text/plain"}, "415")]:
        assert client.answer(client.start("Heartbeat", framed(b""), **given))[":status"] == status
    long_id = {"x-mq-client-id": "x" * 2000}
    assert client.answer(client.start("Heartbeat", framed(b""), **long_id))["grpc-status"] == "3"

    assert client.answer(client.start("SendMessage", send_of(b"good")))["grpc-status"] == "0"
    assert [record.body for record in node.client.read_queue("Orders")] == [b"good"]
    node.stop()


def test_headers_that_break_http_get_a_status(node):
    client = Http2(node)
    client.state.config.validate_outbound_headers = False
    client.state.config.normalize_outbound_headers = False
    for name in "x-mq-client-id", "x-mq-language", "x-mq-client-version", "authorization":
        for value in "a\r\nb", "a\0b", "\x1b[2J":
            answer = client.answer(client.start("Heartbeat", framed(b""), **{name: value}))
            assert answer["grpc-message"] == "a header has a control character"
    for headers, status in [([], "405"), ([(":method", "POST")], "415")]:
        stream = client.state.get_next_available_stream_id()
        client.state.send_headers(stream, [*headers, ("x-mq-client-id", "h2")], end_stream=True)
        assert client.answer(stream)[":status"] == status

    # What the node does not read has no effect.
    unread = {"content-length": "1", "X-Other": "a\nb"}
    assert client.answer(client.start("SendMessage", send_of(b"a"), **unread))["grpc-status"] == "0"
    stream = client.start("SendMessage", send_of(b"b"), end=False)
    client.state.send_headers(stream, [(":path", SERVICE + "Heartbeat")], end_stream=True)
    assert client.answer(stream)["grpc-status"] == "0"
    # These headers leave no room beside them for what a send needs while it waits.
    padded = {"x-mq-client-id": "x" * 500}
    assert client.answer(client.start("SendMessage", send_of(b"c"), **padded))["grpc-status"] == "0"
    assert [record.body for record in node.client.read_queue("Orders")] == [b"a", b"b", b"c"]
    node.stop()


def test_a_control_character_is_found_at_any_place_in_a_header(node):
    client = Http2(node)
    client.state.config.normalize_outbound_headers = False
    for at in range(1, 19):
        for byte in b"\0\t\n\x1f ~\x7f\x80\xff":
            version = {"x-mq-client-version": b"x" * at + bytes([byte]) + b"x" * (19 - at)}
            answer = client.answer(client.start("Heartbeat", framed(b""), **version))
            assert answer["grpc-status"] == ("3" if byte in b"\0\n\x1f\x7f" else "0"), (at, byte)


def test_what_is_not_http2_is_closed(node, sdk):
    oversized = PREFACE + bytes([255, 255, 255, 1, 4, 0, 0, 0, 1])
    bad_hpack = PREFACE + bytes([0, 0, 2, 1, 5, 0, 0, 0, 1, 0xFF, 0x7F])
    for junk in [b"GET / HTTP/1.1\r\n\r\n" + bytes(10), oversized, bad_hpack]:
        with connect(node) as link:
            link.sendall(junk)
            wait_closed(link)
        # Such lines are rate-limited, so a later one must not overtake the first.
        node.wait_for_log("does not speak HTTP/2")
    assert sdk.bare(node).send("Orders", b"x", message_id="A").status.code == OK


def test_floods_of_streams_harm_no_other_client(node, sdk):
    other = sdk.bare(node)
    polls, resets = Http2(node), Http2(node)
    assert polls.state.remote_settings.max_concurrent_streams == 4096
    for _ in range(4096):
        polls.start("ReceiveMessage", POLL)
    polls.flush()
    assert other.send("Orders", b"x", message_id="A").status.code == OK

    with contextlib.suppress(ConnectionError):
        for _ in range(3000):
            resets.state.reset_stream(resets.start("ReceiveMessage", POLL))
            resets.flush()
    assert other.send("Orders", b"x", message_id="A").status.code == OK
    assert usage(node)["heap KiB"] < 80 << 10
    node.stop()


def test_senders_are_pushed_back_by_the_window_and_pings_still_answered(cluster):
    master, slave = cluster.group(syncFlushTimeout=60_000, slaveTimeout=60_000)
    master.client.create_topic("Orders", 1)
    client, data, streams = Http2(master), send_of(bytes(16_000)), []
    slave.freeze()
    while len(streams) < 3000:
        if client.state.outbound_flow_control_window >= len(data):
            streams.append(client.start("SendMessage", data))
            continue
        # A window that was owed arrives before the second of these is answered.
        for _ in range(2):
            client.answer(client.start("Heartbeat", framed(b"")))
        if client.state.outbound_flow_control_window < len(data):
            break
    assert len(streams) * len(data) < 12 << 20
    slave.thaw()
    assert {client.answer(stream)["grpc-status"] for stream in streams} == {"0"}
    wait_until(lambda: master.client.max_offset("Orders") == len(streams), "every message")


def test_a_client_that_sits_on_a_large_request_makes_way(cluster, sdk):
    node = cluster.node(maxBufferedBytes=1 << 20)
    node.client.create_topic("Orders", 1)
    staller = Http2(node)
    staller.start("SendMessage", struct.pack(">BI", 0, 4 << 20), end=False)
    staller.answer(staller.start("Heartbeat", framed(b"")))
    assert sdk.bare(node).send("Orders", bytes(900_000), message_id="A").status.code == OK
    node.wait_for_log("it stopped in the middle of a request")


def test_both_ports_share_the_limit_on_connections(cluster):
    node = cluster.node(maxConnections=2)
    node.client.create_topic("Orders", 1)
    first = Http2(node)
    with pytest.raises(ConnectionError):
        Http2(node)
    node.wait_for_log("that is maxConnections")
    first.link.close()
    wait_until(lambda: Http2(node), "room for another")
