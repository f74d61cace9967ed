"""What a node takes and gives over gRPC, and how that reads by remoting."""

import gzip
import hashlib
import time
import zlib

import pytest
from harness import Refused
from harness.sdk import OK, definition, grpc, wire_message
from harness.waiting import wait_until
from harness.web import Metrics

BORN = {"seconds": 1_700_000_000, "nanos": 123_000_000}


@pytest.fixture
def bare(node, sdk):
    node.client.create_topic("Orders", 1)
    return sdk.bare(node)


def test_a_grpc_message_reads_the_same_by_remoting(node, bare):
    fields = {"tag": "paid", "keys": ["a", "b"], "message_id": "ID1", "born_timestamp": BORN}
    answer = bare.send("Orders", b"body", {"price": "3"}, message_group="order-1", **fields)
    assert [(entry.message_id, entry.offset) for entry in answer.entries] == [("ID1", 0)]
    (record,) = node.client.read_queue("Orders")
    assert (record.body, record.born_ms) == (b"body", 1_700_000_000_123)
    expected = {"UNIQ_KEY": "ID1", "TAGS": "paid", "KEYS": "a b", "price": "3"}
    assert (expected | {"__SHARDINGKEY": "order-1"}).items() <= record.properties.items()
    assert Metrics(node)("rocketmq_messages_in_total", topic="Orders") == 1


def test_empty_keys_and_properties_are_left_out_and_a_trace_context_comes_back(bare):
    properties = {"note": "", "": "x", "TRACE_CONTEXT": "00-1"}
    for keys in ["", "a", "", "b", ""], [""]:
        assert bare.send("Orders", b"x", properties, keys=keys).status.code == OK
    _, received = bare.receive("g", "Orders")
    assert [got.system_properties.keys for got in received] == [["a", "b"], []]
    assert dict(received[0].user_properties) == {"TRACE_CONTEXT": "00-1"}


def test_a_remoting_message_reads_the_same_by_grpc(node, bare):
    properties = {"UNIQ_KEY": "ID2", "TAGS": "paid", "KEYS": "a b", "price": "3"}
    node.client.send("Orders", b"body", properties=properties)
    (record,) = node.client.read_queue("Orders")
    _, (got,) = bare.receive("g", "Orders")
    system = got.system_properties
    assert (got.body, dict(got.user_properties)) == (b"body", {"price": "3"})
    assert (system.message_id, system.tag, system.keys) == ("ID2", "paid", ["a", "b"])
    assert system.born_timestamp.ToMilliseconds() == record.born_ms
    assert system.store_timestamp.ToMilliseconds() == record.store_ms
    assert system.body_digest.checksum == hashlib.sha1(b"body").hexdigest().upper()


def test_a_compressed_body_reaches_each_sdk_in_a_form_that_it_reads(node, bare, sdk):
    text = b"again and " * 1000
    node.client.send("Orders", zlib.compress(text), sysFlag=0x301)
    bare.send("Orders", zlib.compress(text), body_encoding=definition.GZIP)
    bare.send("Orders", gzip.compress(text), body_encoding=definition.GZIP)
    records = node.client.read_queue("Orders")
    assert [zlib.decompress(r.body) if r.sys_flag & 1 else r.body for r in records] == [text] * 3

    _, for_rust = sdk.bare(node, x_mq_language="RUST").receive("rust", "Orders")
    assert [got.body for got in for_rust] == [text] * 3
    assert {got.system_properties.body_encoding for got in for_rust} == {definition.IDENTITY}
    consumer = sdk.simple_consumer("python", "Orders")
    assert [(got.body, got.corrupted) for got in consumer.receive(32, 30)] == [(text, False)] * 3


@pytest.mark.parametrize("fifo", [False, True])
def test_inflated_bodies_that_overfill_an_answer_come_with_the_next(node, bare, sdk, fifo):
    """That is their first delivery, or they would become dead letters that nobody has seen."""
    node.client.create_group("g", consumeMessageOrderly=fifo, retryMaxTimes=0)
    for i in range(5):
        node.client.send("Orders", zlib.compress(bytes([i]) * (4 << 20)), sysFlag=1)
    rust = sdk.bare(node, x_mq_language="RUST")
    for expected in [0, 1, 2], [3, 4]:
        _, answer = rust.receive("g", "Orders")
        assert [got.body[0] for got in answer] == expected
        for got in answer:
            assert got.system_properties.delivery_attempt == 1
            assert rust.ack("g", got).status.code == OK


def test_a_duplicate_free_topic_knows_an_id_from_either_protocol(node, bare):
    node.client.create_topic("Once", 1, attributes="+dedup.window.ms=60000")
    node.client.send("Once", b"same", properties={"UNIQ_KEY": "A"})
    answers = [bare.send("Once", b"same", message_id=key) for key in "ABB"]
    assert [answer.entries[0].offset for answer in answers] == [0, 1, 1]
    assert node.client.send("Once", b"same", properties={"UNIQ_KEY": "B"}).queue_offset == 1
    assert node.client.max_offset("Once") == 2


def test_several_messages_in_one_call_are_stored_together_or_not_at_all(node, bare):
    batch = [wire_message("Orders", b"%d" % i, message_id=f"ID{i}") for i in range(3)]
    answer = bare.call("SendMessage", messages=batch)
    assert [(e.message_id, e.offset) for e in answer.entries] == [(f"ID{i}", i) for i in range(3)]
    spoilt = [*batch, wire_message("Orders", b"", message_id="ID4")]
    assert bare.call("SendMessage", messages=spoilt).status.code == 41302
    assert node.client.max_offset("Orders") == 3


def test_a_bad_send_is_refused_with_its_cause(node, bare):
    far = {"seconds": int(time.time()) + 10**9}
    cases = [
        (40402, "Missing", "Missing", b"x", {}),
        (40002, "topic", "no spaces", b"x", {}),
        (41302, "empty", "Orders", b"", {}),
        (41301, "maxMessageSize", "Orders", bytes((4 << 20) + 1), {}),
        (40004, "|", "Orders", b"x", {"tag": "a|b"}),
        (40005, "control", "Orders", b"x", {"keys": ["a\x02DELAY\x013"]}),
        (40007, "UNIQ_KEY", "Orders", b"x", {"properties": {"UNIQ_KEY": "mine"}}),
        (40007, "control", "Orders", b"x", {"properties": {"a": "b\x02TRAN_MSG\x01true"}}),
        (43101, "properties", "Orders", b"x", {"properties": {"a": "b" * 40_000}}),
        (40012, "timerMaxDelaySec", "Orders", b"x", {"delivery_timestamp": far}),
        (40014, "PRIORITY", "Orders", b"x", {"priority": 1}),
        (50100, "lite topics", "Orders", b"x", {"lite_topic": "chat"}),
    ]
    for code, words, topic, body, fields in cases:
        status = bare.send(topic, body, message_id="ID", **fields).status
        assert (status.code, words in status.message) == (code, True), status
    assert node.client.max_offset("Orders") == 0
    assert bare.call("SyncLiteSubscription").status.message == "lite topics are not supported"


def test_a_message_type_is_checked_when_set_and_then_enforced(node, nameserver, bare, sdk):
    for value, words in [("LITE", "lite topics"), ("fifo!", "NORMAL, FIFO")]:
        with pytest.raises(Refused, match=words):
            node.client.create_topic("Steps", attributes=f"+message.type={value}")
    node.client.create_topic("Steps", attributes="+message.type=FIFO")
    assert bare.send("Steps", b"x", message_id="A").status.code == 40014
    assert bare.send("Steps", b"x", message_group="g").status.code == OK
    # Apache's broker takes this too, and stock remoting clients know of no types.
    node.client.send("Steps", b"x")

    def accepted(topic):
        route = sdk.bare(nameserver).call("QueryRoute", topic={"name": topic})
        return {tuple(queue.accept_message_types) for queue in route.message_queues}

    assert (accepted("Steps"), accepted("Orders")) == ({(2,)}, {(1, 2, 3, 4)})


def test_a_poll_ends_before_its_deadline_and_a_cancelled_one_takes_nothing(node, bare):
    queue = {"message_queue": {"topic": {"name": "Orders"}}, "group": {"name": "g"}}
    poll = queue | {"batch_size": 1, "invisible_duration": {"seconds": 3600}}
    poll["long_polling_timeout"] = {"seconds": 20}
    assert [a.status.code for a in bare.start("ReceiveMessage", timeout=3, **poll)] == [40401]

    cancelled = bare.start("ReceiveMessage", **poll)
    bare.call("Heartbeat")
    cancelled.cancel()
    bare.send("Orders", b"wanted", message_id="A")
    assert [got.body for got in bare.receive("g", "Orders")[1]] == [b"wanted"]


def test_made_up_handles_and_ids_are_refused(bare):
    where = {"topic": {"name": "Orders"}, "group": {"name": "g"}}
    for text in ["", "junk", "0-99-1-0-0", "99999999999-0-1-0-0"]:
        acked = bare.call("AckMessage", entries=[{"receipt_handle": text}], **where)
        changed = bare.call("ChangeInvisibleDuration", receipt_handle=text, **where)
        assert (acked.status.code, changed.status.code) == (40013, 40013)
        assert changed.receipt_handle == text
    for text in ["junk", "0-0"]:
        ended = bare.call("EndTransaction", topic=where["topic"], transaction_id=text, resolution=1)
        assert ended.status.code == 40008


def test_settings_come_from_the_group(cluster, sdk):
    node = cluster.node(autoCreateSubscriptionGroup=False)
    policy = {"type": "EXPONENTIAL", "exponentialRetryPolicy": {"initial": 1000, "max": 5000}}
    node.client.create_group(
        "g", consumeMessageOrderly=True, retryMaxTimes=4, groupRetryPolicy=policy
    )
    bare = sdk.bare(node)
    told = next(bare.telemetry(client_type=2, subscription={"group": {"name": "g"}})).settings
    assert (told.subscription.fifo, told.backoff_policy.max_attempts) == (True, 5)
    assert [step.seconds for step in told.backoff_policy.customized_backoff.next] == [1, 2, 4, 5]

    stream = bare.telemetry(client_type=2, subscription={"group": {"name": "unknown"}})
    assert next(stream).status.code == 40403
    with pytest.raises(grpc.RpcError):
        next(stream)
    assert stream.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_a_push_consumer_that_leaves_gives_its_messages_back(node, bare, sdk):
    bare.send("Orders", b"held", message_id="A")
    assert len(bare.receive("g", "Orders", auto_renew=True)[1]) == 1
    other = sdk.bare(node)
    assert other.receive("g", "Orders", wait_s=3) == (40401, [])
    bare.call("NotifyClientTermination", group={"name": "g"})
    assert [got.body for got in other.receive("g", "Orders", wait_s=20)[1]] == [b"held"]


@pytest.mark.long
def test_a_push_consumer_keeps_a_message_and_its_handle_while_it_is_heard(cluster, sdk):
    master, slave = cluster.group()
    master.client.create_topic("Orders", 1)
    slow, other = sdk.bare(slave), sdk.bare(master)
    slow.send("Orders", b"held", message_id="A")
    _, (held,) = slow.receive("g", "Orders", auto_renew=True)
    for _ in range(8):
        slow.call("Heartbeat", group={"name": "g"}, client_type=2)
        assert other.receive("g", "Orders", wait_s=10) == (40401, [])
    assert slow.ack("g", held).status.code == OK
    wait_until(lambda: master.client.committed("g", "Orders") == 1, "the ack to count")


@pytest.mark.long
def test_what_went_to_a_connection_that_broke_is_not_kept_hidden(cluster, sdk):
    master, slave = cluster.group()
    master.client.create_topic("Orders", 1)
    before, after = (sdk.bare(slave, x_mq_client_id="same") for _ in range(2))
    before.send("Orders", b"never arrived", message_id="A")
    assert len(before.receive("g", "Orders", auto_renew=True)[1]) == 1

    def receive_again():
        after.call("Heartbeat", group={"name": "g"}, client_type=2)
        return after.receive("g", "Orders", wait_s=5)[1]

    assert wait_until(receive_again, "the lease to run out", 100)[0].body == b"never arrived"


def test_only_the_current_handle_makes_a_dead_letter_and_only_one(node, bare):
    def bury(got):
        names = {"group": {"name": "g"}, "topic": got.topic}
        handle = got.system_properties.receipt_handle
        return bare.call("ForwardMessageToDeadLetterQueue", **names, receipt_handle=handle)

    bare.send("Orders", b"x", message_id="A")
    _, (outdated,) = bare.receive("g", "Orders", invisible_duration={"nanos": 1_000_000})
    _, (current,) = bare.receive("g", "Orders")
    assert bury(outdated).status.code == OK
    assert "%DLQ%g" not in node.client.topics()
    assert [bury(current).status.code for _ in range(2)] == [OK, OK]
    assert [record.body for record in node.client.read_queue("%DLQ%g")] == [b"x"]
    wait_until(lambda: node.client.committed("g", "Orders") == 1, "the ack to count")
