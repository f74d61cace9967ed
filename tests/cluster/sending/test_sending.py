"""The kinds of send, and what a node stores for each."""

import pytest
from harness import Request, Response, Sent, wait_until
from harness.records import crc

TOPIC = "Orders"


@pytest.mark.parametrize("binary", [False, True], ids=["json", "binary"])
@pytest.mark.parametrize("code", [Request.SEND_MESSAGE, Request.SEND_MESSAGE_V2])
def test_a_message_is_stored_as_it_was_sent(node, code, binary):
    client = node.connect(binary=binary)
    body = bytes(range(256))
    properties = {"UNIQ_KEY": "U1", "TAGS": "blue", "KEYS": "a b", "城市": '杭州 "é" \\ 😀\n'}
    header = {"flag": -7, "bornTimestamp": 1234567890123, "reconsumeTimes": 2}
    sent = client.send(TOPIC, body, 3, properties, code, **header)
    assert (sent.queue_id, sent.queue_offset, sent.frame.binary) == (3, 0, binary)
    assert sent.msg_id.startswith(f"7F000001{node.port:08X}")

    [record] = client.read_queue(TOPIC, 3)
    assert (record.topic, record.body, record.body_crc) == (TOPIC, body, crc(body))
    assert (record.flag, record.born_ms, record.reconsume_times) == (-7, 1234567890123, 2)
    assert record.msg_id == sent.msg_id
    assert record.properties.items() >= (properties | {"CLUSTER": "DefaultCluster"}).items()
    assert record.properties["__CRC32#"] == f"{crc(record.raw[:-20]):010}"[::-1]


def test_pipelined_sends_keep_their_order(client):
    bodies = [f"message {number}".encode() * 50 for number in range(3000)]
    sent = client.send_many(TOPIC, bodies, window=500)
    assert [result.queue_offset for result in sent] == list(range(3000))
    assert [record.body for record in client.read_queue(TOPIC)] == bodies


def test_a_one_way_send_is_stored_and_not_answered(client):
    opaque = client.start_send(TOPIC, "one way", oneway=True)
    assert client.send(TOPIC, "two way").queue_offset == 1
    assert not client.is_answered(opaque, within=0.1)
    assert client.pull(TOPIC).bodies == [b"one way", b"two way"]


def test_a_send_is_stored_though_its_sender_has_gone(node, client):
    client.create_topic(TOPIC)
    with node.connect() as hasty:
        hasty.start_send(TOPIC, "left behind", oneway=True)
    assert client.pull(TOPIC, wait_ms=20_000).bodies == [b"left behind"]


@pytest.mark.parametrize("code", [Request.SEND_BATCH_MESSAGE, Request.SEND_MESSAGE])
def test_each_message_of_a_batch_becomes_a_record(client, code):
    client.send(TOPIC, "before", 1)
    sent = client.send_batch(TOPIC, [(f"m{i}", {"KEYS": f"k{i}"}) for i in range(5)], 1, code)
    records = client.read_queue(TOPIC, 1, sent.queue_offset)
    assert sent.queue_offset == 1
    assert [record.msg_id for record in records] == sent.msg_id.split(",")
    assert [(r.body, r.properties["KEYS"]) for r in records] == [
        (f"m{i}".encode(), f"k{i}") for i in range(5)
    ]


def test_a_negative_queue_id_lets_the_node_spread_the_messages(client):
    client.create_topic(TOPIC, queues=3)
    sent = [client.send(TOPIC, f"m{number}", -1) for number in range(60)]
    assert {result.queue_id for result in sent} == {0, 1, 2}
    for number, result in enumerate(sent):
        pulled = client.pull(TOPIC, result.queue_id, result.queue_offset, count=1)
        assert pulled.bodies == [f"m{number}".encode()]


def test_a_missing_unique_key_is_added(client):
    client.send_many(TOPIC, ["a", "b"], properties="")
    assert len({record.properties["UNIQ_KEY"] for record in client.read_queue(TOPIC)}) == 2


@pytest.mark.parametrize(("asked", "queues"), [(4, 4), (100, 8)])
def test_a_send_creates_its_topic_from_the_template(nameserver, node, asked, queues):
    assert nameserver.route("TBW102")
    node.client.send(TOPIC, "first", defaultTopicQueueNums=asked)
    [routed] = wait_until(lambda: nameserver.route(TOPIC), "a route")["queueDatas"]
    assert (routed["readQueueNums"], routed["writeQueueNums"], routed["perm"]) == (queues,) * 2 + (
        6,
    )
    assert node.restart(kill=True).client.topics()[TOPIC]["writeQueueNums"] == queues


def test_sends_that_race_to_create_a_topic_are_all_stored(node):
    clients = [node.connect() for _ in range(8)]
    started = [client.start_send(TOPIC, "racing") for client in clients]
    sent = [Sent.of(client.finish(opaque)) for client, opaque in zip(clients, started, strict=True)]
    assert sorted(result.queue_offset for result in sent) == list(range(8))


def test_no_topic_is_created_when_that_is_turned_off(cluster, nameserver):
    client = cluster.node(autoCreateTopicEnable=False).client
    assert client.try_send(TOPIC, "lost").code == Response.TOPIC_NOT_EXIST
    assert TOPIC not in client.topics()
    assert nameserver.route("TBW102") is None


def test_the_longest_topic_and_the_largest_body_are_accepted(cluster):
    client = cluster.node(mappedFileSizeCommitLog=16 << 20).client
    topic, body = "T" * 127, b"x" * (4 << 20)
    client.send(topic, body)
    assert client.pull(topic).bodies == [body]


def test_a_message_is_found_by_id_and_by_key(client):
    # "Aa" and "BB" have the same hash.
    first = client.send(TOPIC, "first", properties={"KEYS": "Aa shared", "UNIQ_KEY": "U1"})
    client.send(TOPIC, "second", properties={"KEYS": "BB shared"})
    client.send("Other", "third", properties={"KEYS": "shared"})
    record = client.view(first.log_offset)
    assert record.body == b"first"
    assert client.call(Request.VIEW_MESSAGE_BY_ID, {"offset": first.log_offset + 1}).code != 0

    wait_until(lambda: client.query("Other", "shared"), "the index to catch up")
    assert {found.body for found in client.query(TOPIC, "shared")} == {b"first", b"second"}
    assert client.query(TOPIC, "Aa") == client.query(TOPIC, "U1", unique=True) == [record]
    assert client.query(TOPIC, "Aa", record.store_ms, record.store_ms) == [record]
    assert client.query(TOPIC, "Aa", begin_ms=record.store_ms + 1) == []
    assert client.query(TOPIC, "Aa", end_ms=record.store_ms - 1) == []
