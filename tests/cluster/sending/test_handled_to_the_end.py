"""What a send accepted gets through its retries, checks and redeliveries, to their end."""

import pytest
from harness import Request, Response, holds_for, wait_until
from harness.client import GROUP
from harness.faults import Disk
from harness.features import (
    COMMIT,
    PRODUCERS,
    ack,
    decide,
    fail_over,
    hide,
    lock,
    pop,
    send_back,
    send_half,
    start_pop,
    unlock,
)
from harness.groups import controlled_group, wait_settled

TOPIC = "Orders"
RETRIES = f"%RETRY%{GROUP}"
DEAD = f"%DLQ%{GROUP}"
GIVEN_UP = "TRANS_CHECK_MAX_TIME_TOPIC"
RESUME_CHECK = 323
QUICK_CHECKS = {"transactionTimeOut": 100, "transactionCheckInterval": 100}
WAIT_MS = 20_000


def largest_accepted(send, most):
    low, high = 0, most
    while low + 1 < high:
        middle = (low + high) // 2
        low, high = (middle, high) if send(middle).code == 0 else (low, middle)
    return low


def only_record(client, topic, offset=0):
    [record] = wait_until(
        lambda: client.max_offset(topic) > offset and client.read_queue(topic, 0, offset)
    )
    return record


@pytest.mark.parametrize("large", ["properties", "body"])
def test_the_largest_message_fits_its_retries_and_its_dead_letter(cluster, large):
    client = cluster.node(messageDelayLevel="1s", mappedFileSizeCommitLog=65536).client
    topic, group = "T" * 127, "g" * 248
    retries = f"%RETRY%{group}"

    def send(size, to="P" * 127):
        if large == "body":
            return client.try_send(to, "x" * size)
        return client.try_send(to, "x", properties={"note": "x" * size})

    size = largest_accepted(send, 65536)
    assert size > 30_000
    assert send(size + 1).code == Response.MESSAGE_ILLEGAL
    send(size, topic).ok()
    send_back(client, only_record(client, topic), group, level=1)
    retry = only_record(client, retries)
    # A client whose send-back failed sends the retry itself, with all that it received.
    added = {"RECONSUME_TIME": 2, "MAX_RECONSUME_TIMES": 16, "MIN_OFFSET": 0, "MAX_OFFSET": 1}
    client.send(retries, retry.body, properties=retry.properties | added, reconsumeTimes=2)
    send_back(client, only_record(client, retries, 1), group, level=-1)
    dead = only_record(client, f"%DLQ%{group}")
    assert (dead.body, dead.properties.get("note")) == (retry.body, retry.properties.get("note"))
    assert dead.properties["RETRY_TOPIC"] == topic


def test_a_stored_message_with_no_room_for_a_retry_is_buried(cluster):
    """Apache's broker and earlier releases accepted such messages. A retry topic still does."""
    client = cluster.node(mappedFileSizeCommitLog=65536).client
    size = largest_accepted(lambda size: client.try_send(RETRIES, "x" * size), 65536)
    send_back(client, client.view(client.send(RETRIES, "y" * (size - 10)).log_offset))
    assert only_record(client, DEAD).body == b"y" * (size - 10)


@pytest.mark.parametrize(
    ("topic", "left", "times"),
    [(RETRIES, {"DELAY": 1}, 1), (RETRIES, {}, 0), (TOPIC, {"DELAY": 1}, 1)],
)
def test_a_retry_that_is_still_marked_as_a_transaction_is_none(cluster, topic, left, times):
    client = cluster.node(messageDelayLevel="1s").client
    properties = {"TRAN_MSG": "true", "PGROUP": PRODUCERS, **left}
    client.send(topic, "again", properties=properties, sysFlag=4, reconsumeTimes=times)
    assert only_record(client, topic).body == b"again"


def test_a_timer_that_has_run_does_not_keep_its_message_from_a_transaction(cluster):
    client = cluster.node().client
    client.send("Timed", "m", properties={"TIMER_DELAY_MS": 50})
    half = send_half(client, TOPIC, "m", only_record(client, "Timed").properties)
    decide(client, half, COMMIT).ok()
    assert only_record(client, TOPIC).body == b"m"


def test_a_message_that_was_sent_on_is_retried_under_its_new_topic(cluster):
    client = cluster.node().client
    sent = client.send(TOPIC, "m", properties={"RETRY_TOPIC": "Old", "ORIGIN_MESSAGE_ID": "00"})
    send_back(client, only_record(client, TOPIC), level=-1)
    properties = only_record(client, DEAD).properties
    assert (properties["RETRY_TOPIC"], properties["ORIGIN_MESSAGE_ID"]) == (TOPIC, sent.msg_id)


def test_only_a_group_that_holds_a_lock_has_its_retries_buried(cluster):
    client = cluster.node().client
    lock(client, "holder", TOPIC, [0, 1])
    lock(client, "holder", TOPIC, [0], group="another")
    unlock(client, "holder", TOPIC, [1])
    client.send(RETRIES, "ordered")
    unlock(client, "holder", TOPIC, [0])
    client.send(RETRIES, "concurrent")
    assert only_record(client, DEAD).body == b"ordered"
    assert only_record(client, RETRIES).body == b"concurrent"


def test_a_check_counts_only_when_a_producer_was_asked(cluster):
    node = cluster.node(transactionCheckMax=2, **QUICK_CHECKS)
    send_half(node.client, TOPIC, "open")
    holds_for(0.6, lambda: node.client.max_offset(GIVEN_UP) == 0, "the half to wait")
    node.client.heartbeat("producer", producer_group=PRODUCERS)
    check = node.client.next_request(Request.CHECK_TRANSACTION_STATE)
    assert b"TRANSACTION_CHECK_TIMES\x011\x02" in check.body


def test_a_transaction_that_was_given_up_is_taken_up_again_once(cluster):
    nodes = controlled_group(cluster, transactionCheckMax=1, **QUICK_CHECKS)
    with nodes[0].connect() as producer:
        producer.heartbeat("producer", producer_group=PRODUCERS)
        plain = producer.send(TOPIC, "plain")
        send_half(producer, TOPIC, "given up")
        wait_until(lambda: producer.max_offset(GIVEN_UP), "it to be given up")
        [kept] = producer.read_queue(GIVEN_UP)
    client = nodes[0].client
    wait_until(lambda: not client.call(328).ok().json()["data"], "the producer to leave")
    assert client.call(RESUME_CHECK, {"msgId": "nonsense"}).code == Response.INVALID_PARAMETER
    assert "given up" in client.call(RESUME_CHECK, {"msgId": plain.msg_id}).remark
    for _ in range(2):
        client.call(RESUME_CHECK, {"topic": GIVEN_UP, "msgId": kept.msg_id}).ok()

    master = fail_over(cluster, nodes)
    master.client.call(RESUME_CHECK, {"msgId": kept.msg_id}).ok()
    assert master.client.max_offset("RMQ_SYS_TRANS_HALF_TOPIC") == 2
    for node in nodes[1:]:
        node.restart(transactionCheckMax=1000)
    client = wait_settled(cluster, nodes[1:]).client
    client.call(RESUME_CHECK, {"msgId": kept.msg_id}).ok()
    assert client.max_offset("RMQ_SYS_TRANS_HALF_TOPIC") == 2
    client.heartbeat("producer", producer_group=PRODUCERS)
    decide(client, client.next_request(Request.CHECK_TRANSACTION_STATE), COMMIT).ok()
    assert [record.body for record in client.read_queue(TOPIC)] == [b"plain", b"given up"]


def offsets(messages):
    return [message.record.queue_offset for message in messages]


def test_an_ordered_pop_repeats_all_from_the_oldest_unacknowledged_message(cluster):
    client = cluster.node().client
    client.send_many(TOPIC, "abcdef")
    first = pop(client, TOPIC, count=3, order=True)
    ack(client, *first[1:])
    hide(client, first[0], 0)
    again = pop(client, TOPIC, count=4, order=True, attemptId="one")
    assert offsets(again) == [0, 1, 2, 3]
    assert [message.record.reconsume_times for message in again] == [1, 1, 1, 0]
    again = pop(client, TOPIC, count=4, order=True, attemptId="one")
    assert offsets(again) == [0, 1, 2, 3]

    ack(client, *again[1:])
    hide(client, again[0], 0)
    seen = []
    while messages := pop(client, TOPIC, count=1, order=True):
        seen += offsets(messages)
        ack(client, *messages)
    assert seen == [0, 1, 2, 3, 4, 5]


def test_an_ordered_pop_gets_past_a_message_that_always_fails(cluster):
    client = cluster.node().client
    client.create_group(GROUP, retryMaxTimes=1)
    client.send_many(TOPIC, ["poison", "good"])
    for _ in range(2):
        poison, good = pop(client, TOPIC, order=True)
        ack(client, good)
        hide(client, poison, 0)
    client.send(TOPIC, "next")
    assert offsets(pop(client, TOPIC, order=True, wait_ms=WAIT_MS)) == [2]
    assert only_record(client, DEAD).body == b"poison"


def test_a_message_popped_under_a_clock_a_day_ahead_comes_back(cluster):
    node = cluster.node(start=False)
    disk = Disk(node)
    client = node.start().client
    client.send(TOPIC, "m")
    disk.shift_clock(86_400)
    node.wait_for_log("time has jumped")
    assert pop(client, TOPIC, hide_ms=3000)
    disk.shift_clock(0)
    node.wait_for_log("(?s)time has jumped.*time has jumped")
    assert offsets(pop(client, TOPIC, wait_ms=WAIT_MS)) == [0]


def test_a_group_that_never_acknowledges_leaves_room_for_the_others(cluster):
    client = cluster.node(flushDiskType="ASYNC_FLUSH", mappedFileSizeCommitLog=64 << 20).client
    for _ in range(8):
        client.send_batch("Jobs", [b"x"] * 63_000)
    for _ in range(125):
        started = [start_pop(client, "Jobs", "abandoned", 0, hide_ms=3_600_000) for _ in range(125)]
        assert all(client.finish(opaque).code == 0 for opaque in started)
    assert client.finish(start_pop(client, "Jobs", "abandoned", 0)).code == Response.POLLING_FULL
    assert all(len(pop(client, "Jobs", queue=0)) == 32 for _ in range(10))
    client.call(Request.DELETE_SUBSCRIPTIONGROUP, {"groupName": "abandoned"}).ok()
    assert offsets(pop(client, "Jobs", "abandoned", count=1)) == [0]
