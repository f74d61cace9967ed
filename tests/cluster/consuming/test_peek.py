"""Looking at POP's messages without taking them: peek, notification and polling info."""

import pytest
from harness import wait_until
from harness.access import GUEST, acl_settings
from harness.client import GROUP
from harness.codes import Request, Response
from harness.features import ack, finish_pop, hide, pop, start_pop
from harness.records import decode_records

TOPIC, WAIT_MS = "Jobs", 20_000
WHERE = {"consumerGroup": GROUP, "topic": TOPIC, "queueId": -1}


@pytest.fixture
def client(node):
    client = node.connect()
    client.create_topic(TOPIC)
    return client


def peek(client, count=32):
    answer = client.call(Request.PEEK_MESSAGE, WHERE | {"maxMsgNums": count})
    found = [record.body for record in decode_records(answer.body)]
    assert answer.code == (Response.SUCCESS if found else Response.PULL_NOT_FOUND)
    return found, int(answer.fields["restNum"])


def start_notification(client, wait_ms=0, **given):
    return client.start(Request.NOTIFICATION, WHERE | {"pollTime": wait_ms} | given)


def has_message(client, opaque):
    return {"true": True, "false": False}[client.finish(opaque).ok().fields["hasMsg"]]


def test_a_peek_shows_what_is_visible_and_takes_nothing(client):
    assert peek(client) == ([], 0)
    client.send_many(TOPIC, ["a", "b", "c"], queue=2)
    assert peek(client, 2) == ([b"a", b"b"], 3)
    assert peek(client, 100) == ([b"a", b"b", b"c"], 3)
    (first,) = pop(client, TOPIC, count=1)
    assert (first.body, first.record.reconsume_times) == (b"a", 0)
    assert peek(client) == ([b"b", b"c"], 2)
    hide(client, first, 0)
    wait_until(lambda: peek(client) == ([b"a", b"b", b"c"], 3), "the message to be visible")


def test_a_notification_waits_for_a_message_and_leaves_it(node, client):
    assert not has_message(client, start_notification(client))
    waiting = start_notification(client, WAIT_MS)
    assert not client.is_answered(waiting, 0.1)
    node.client.send(TOPIC, "a", 3)
    assert has_message(client, waiting)
    assert [message.body for message in pop(client, TOPIC)] == [b"a"]


def test_an_ordered_notification_waits_for_the_ack(node, client):
    client.send_many(TOPIC, ["a", "b"], queue=0)
    (first,) = pop(client, TOPIC, count=1, order=True)
    waiting = start_notification(client, WAIT_MS, order=True)
    assert not client.is_answered(waiting, 0.1)
    ack(node.client, first)
    assert has_message(client, waiting)


def test_polling_info_counts_the_pops_that_wait_at_a_position(node, client):
    def count(queue):
        answer = client.call(Request.POLLING_INFO, WHERE | {"queueId": queue})
        return int(answer.ok().fields["pollingNum"])

    waiting = [start_pop(client, TOPIC, queue=queue, wait_ms=WAIT_MS) for queue in (-1, -1, 1)]
    wait_until(lambda: [count(queue) for queue in (-1, 0, 1)] == [2, 0, 1], "the pops to wait")
    for queue in 0, 2:
        node.client.send(TOPIC, "a", queue)
        wait_until(lambda left=1 - queue // 2: count(-1) == left, "a pop to end")
    assert [len(finish_pop(client, opaque)) for opaque in waiting[:2]] == [1, 1]


def test_all_three_need_the_right_to_consume(cluster):
    cluster.defaults |= acl_settings(cluster.folder)
    node = cluster.node()
    node.client.create_topic(TOPIC)
    guest = node.connect(GUEST)
    for code in Request.PEEK_MESSAGE, Request.NOTIFICATION, Request.POLLING_INFO:
        assert node.client.call(code, WHERE | {"maxMsgNums": 1}).code in (0, 19)
        assert "no permission" in guest.call(code, WHERE | {"maxMsgNums": 1}).remark
