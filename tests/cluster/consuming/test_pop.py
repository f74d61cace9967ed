"""POP: popping, acknowledging, redelivery, order and assignment."""

import pytest
from harness import wait_until
from harness.client import GROUP, now_ms
from harness.codes import Request
from harness.faults import Disk
from harness.features import (
    ack,
    ack_together,
    fail_over,
    finish_pop,
    hide,
    pop,
    reset_offsets,
    start_pop,
)
from harness.groups import bodies, controlled_group
from harness.remoting import Refused

TOPIC, WAIT_MS = "Jobs", 20_000


def texts(messages):
    return [message.body.decode() for message in messages]


@pytest.fixture
def client(node):
    client = node.connect()
    client.create_topic(TOPIC)
    return client


def test_each_group_gets_each_message_once_from_all_queues(client):
    for queue in range(4):
        client.send_many(TOPIC, [f"{queue}a", f"{queue}b"], queue=queue)
    first, rest = pop(client, TOPIC, count=3), pop(client, TOPIC)
    assert len(first) == 3
    assert sorted(texts(first + rest)) == [f"{q}{c}" for q in range(4) for c in "ab"]
    assert pop(client, TOPIC) == []
    assert len(pop(client, TOPIC, "other")) == 8


def test_a_waiting_pop_wakes_for_a_matching_message_in_any_queue(node, client):
    waiting = start_pop(client, TOPIC, wait_ms=WAIT_MS, expType="TAG", exp="red")
    client.wait_until_taken()
    node.client.send(TOPIC, "blue", 1, {"TAGS": "blue"})
    assert not client.is_answered(waiting, 0.1)
    node.client.send(TOPIC, "red", 3, {"TAGS": "red"})
    assert texts(finish_pop(client, waiting)) == ["red"]


def test_only_what_is_not_acknowledged_comes_again_and_not_early(client):
    client.send_many(TOPIC, "abcd")
    first = pop(client, TOPIC, hide_ms=1000)
    ack_together(client, [first[0], first[2]])
    ack(client, first[3])
    (again,) = pop(client, TOPIC, wait_ms=WAIT_MS)
    assert again.pop_ms >= first[1].pop_ms + 1000
    assert (again.body, again.record.reconsume_times) == (b"b", 1)
    assert again.record.properties["1ST_POP_TIME"] == str(first[1].pop_ms)


def test_the_committed_offset_trails_at_the_oldest_unacknowledged(client):
    client.send_many(TOPIC, "abc")
    a, b, c = pop(client, TOPIC)
    ack(client, a, c)
    wait_until(lambda: client.committed(GROUP, TOPIC) == 1, "the offset to reach b")
    ack(client, b)
    wait_until(lambda: client.committed(GROUP, TOPIC) == 3, "the offset to reach the end")


def test_changing_the_invisible_time_replaces_the_handle(node, client):
    client.send(TOPIC, "a")
    (old,) = pop(client, TOPIC)
    waiting = start_pop(client, TOPIC, wait_ms=WAIT_MS)
    client.wait_until_taken()
    before = now_ms()  # The new handle's time may be ahead of the clock.
    hide(node.client, old, 200)
    ack(node.client, old)
    with pytest.raises(Refused, match="newer receipt handle"):
        hide(node.client, old, 1000)
    (again,) = finish_pop(client, waiting)
    assert again.pop_ms >= before + 200


def test_a_message_that_keeps_failing_becomes_a_dead_letter(node, client):
    client.create_group(GROUP, retryMaxTimes=2)
    client.send(TOPIC, "poison")
    counts = [pop(client, TOPIC, hide_ms=1, wait_ms=WAIT_MS)[0].record for _ in range(3)]
    assert [record.reconsume_times for record in counts] == [0, 1, 2]
    assert pop(client, TOPIC, wait_ms=200) == []
    wait_until(lambda: bodies(node, f"%DLQ%{GROUP}") == [b"poison"], "the dead letter")


def test_an_ordered_pop_holds_the_queue_until_all_is_acknowledged(node, client):
    client.send_many(TOPIC, "abc")
    first = pop(client, TOPIC, count=2, order=True, attemptId="one")
    assert pop(client, TOPIC, order=True, attemptId="two") == []
    first = pop(client, TOPIC, count=2, order=True, attemptId="one")
    assert [(m.body, m.record.reconsume_times) for m in first] == [(b"a", 0), (b"b", 0)]
    waiting = start_pop(client, TOPIC, order=True, wait_ms=WAIT_MS)
    ack(node.client, first[0])
    assert not client.is_answered(waiting, 0.1)
    ack(node.client, first[1])
    assert texts(finish_pop(client, waiting)) == ["c"]


def test_an_ordered_pop_repeats_first_and_fills_up(client):
    client.send_many(TOPIC, "abc")
    pop(client, TOPIC, count=2, order=True, hide_ms=100)
    assert texts(pop(client, TOPIC, order=True, wait_ms=WAIT_MS)) == ["a", "b", "c"]


def test_a_reset_starts_the_queue_again(client):
    client.send_many(TOPIC, "ab")
    ack(client, pop(client, TOPIC)[0])
    reset_offsets(client, TOPIC, 0).ok()
    again = pop(client, TOPIC)
    assert [(m.body, m.record.reconsume_times) for m in again] == [(b"a", 0), (b"b", 0)]


def test_a_deleted_topic_leaves_no_cursor(client):
    client.send_many(TOPIC, "ab")
    pop(client, TOPIC)
    client.delete_topic(TOPIC)
    client.send_many(TOPIC, "xyz")
    assert texts(pop(client, TOPIC)) == ["x", "y", "z"]


def test_the_next_master_honours_handles_and_invisible_times(cluster):
    nodes = controlled_group(cluster)
    nodes[0].client.send_many(TOPIC, "abcd")
    a, b, c = pop(nodes[0].client, TOPIC, count=3)
    ack(nodes[0].client, a)
    client = fail_over(cluster, nodes).client
    assert texts(pop(client, TOPIC)) == ["d"]
    ack(client, b)
    before = now_ms()
    hide(client, c, 0)
    (again,) = pop(client, TOPIC, wait_ms=WAIT_MS)
    assert (again.body, again.pop_ms >= before) == (b"c", True)


def assigned(client, consumer, strategy="AVG"):
    body = {"topic": TOPIC, "consumerGroup": GROUP, "clientId": consumer}
    body |= {"strategyName": strategy, "messageModel": "CLUSTERING"}
    answer = client.call(Request.QUERY_ASSIGNMENT, body=body).ok().json()
    found = answer["messageQueueAssignments"]
    return sorted((each["messageQueue"]["queueId"], each["mode"]) for each in found)


def test_a_crash_that_keeps_part_of_a_pop_skips_nothing(cluster):
    # With names this long, one pop's flights take two records.
    topic, group = "t" * 127, "g" * 248
    node = cluster.node(start=False)
    disk = Disk(node)
    node.start().client.create_topic(topic, 1)
    pop(node.client, topic, group)
    wait_until(lambda: node.client.committed(group, topic) == 0)
    node.client.send_many(topic, map(str, range(32)))

    def flights():
        return [r for r in node.commitlog() if r.topic == "rmq_sys_gantry_pop_flights"]

    disk.hold_syncs()
    start_pop(node.client, topic, group, hide_ms=0)
    wait_until(lambda: len(flights()) == 2)
    node.kill()
    disk.heal()
    with open(node.store / "commitlog" / ("0" * 20), "r+b") as segment:
        segment.seek(flights()[1].log_offset)
        segment.write(bytes(65536))

    client, seen = node.start().client, []
    while batch := pop(client, topic, group, wait_ms=500):
        seen += texts(batch)
    assert sorted(map(int, seen)) == list(range(32))


def test_assignment_follows_the_strategy_and_the_mode(node, client):
    for consumer in "abc":
        client.heartbeat(consumer, GROUP, {TOPIC: "*"})
    assert [[q for q, _ in assigned(client, c)] for c in "abc"] == [[0, 1], [2], [3]]
    assert assigned(client, "a", "AVG_BY_CIRCLE") == [(0, "PULL"), (3, "PULL")]
    mode = {"topic": TOPIC, "consumerGroup": GROUP, "mode": "POP"}
    client.call(Request.SET_MESSAGE_REQUEST_MODE, body=mode | {"popShareQueueNum": 1}).ok()
    assert assigned(client, "c") == [(0, "POP"), (1, "POP"), (3, "POP")]
    client.call(Request.SET_MESSAGE_REQUEST_MODE, body=mode | {"popShareQueueNum": 0}).ok()
    node.restart(kill=True)
    node.client.heartbeat("a", GROUP, {TOPIC: "*"})
    assert assigned(node.client, "a") == [(-1, "POP")]
