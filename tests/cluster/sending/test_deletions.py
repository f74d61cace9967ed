"""Deleting a topic or a consumer group ends all that belongs to it, and a new one starts clean."""

import json

import pytest
from harness import Request, wait_until
from harness.client import GROUP
from harness.features import (
    COMMIT,
    PRODUCERS,
    decide,
    fail_over,
    lock,
    pop,
    reset_offsets,
    send_back,
    send_half,
)
from harness.groups import controlled_group

TOPIC = "Orders"
RETRIES = f"%RETRY%{GROUP}"
LEVELS = {"messageDelayLevel": "1s 2s"}
GET_ALL_MODES = 402


def bodies(client, topic):
    return [record.body for record in client.read_queue(topic, 0, client.min_offset(topic))]


def first_record(client, body):
    return client.view(client.send(TOPIC, body).log_offset)


def leave_progress(client):
    """Gives the group every kind of state that it can have in the topic."""
    assert pop(client, TOPIC, hide_ms=3_600_000)
    assert lock(client, "old", TOPIC, [0]) == [0]
    mode = {"topic": TOPIC, "consumerGroup": GROUP, "mode": "POP", "popShareQueueNum": 1}
    client.call(Request.SET_MESSAGE_REQUEST_MODE, body=mode).ok()
    client.commit(GROUP, TOPIC, 0, 1)
    reset_offsets(client, TOPIC, -1).ok()


def assert_no_progress(client, expected):
    assert client.committed(GROUP, TOPIC) is None
    assert lock(client, "new", TOPIC, [0]) == [0]
    assert client.call(GET_ALL_MODES).ok().json()["messageRequestModeMap"] == {}
    assert [(m.body, m.record.reconsume_times) for m in pop(client, TOPIC)] == expected


@pytest.mark.parametrize("then", ["restart", "failover"])
def test_nothing_of_a_deleted_topic_reaches_the_next_one(cluster, then):
    nodes = controlled_group(cluster, **LEVELS) if then == "failover" else [cluster.node(**LEVELS)]
    client = nodes[0].client
    window = {"attributes": "+dedup.window.ms=600000"}
    client.create_topic(TOPIC, 1, **window)
    client.send(TOPIC, "again", properties={"UNIQ_KEY": "A1"})
    send_back(client, first_record(client, "retry that waits"), level=2)
    old = first_record(client, "sent back late")
    leave_progress(client)
    client.send(TOPIC, "level", properties={"DELAY": 2})
    client.send(TOPIC, "timer", properties={"TIMER_DELAY_MS": 2000})
    half = send_half(client, TOPIC, "half")
    client.send("Other", "kept", properties={"DELAY": 2})
    client.delete_topic(TOPIC)
    client.create_topic(TOPIC, 1, **window)

    client = (fail_over(cluster, nodes) if then == "failover" else nodes[0].restart()).client
    decide(client, half, COMMIT)
    send_back(client, old, level=1)
    client.send(TOPIC, "again", properties={"UNIQ_KEY": "A1"})
    assert_no_progress(client, [(b"again", 0)])
    client.send(TOPIC, "new level", properties={"DELAY": 2})
    client.send(TOPIC, "new timer", properties={"TIMER_DELAY_MS": 2000})
    wait_until(lambda: {b"new level", b"new timer"} <= set(bodies(client, TOPIC)), "the new ones")
    assert sorted(bodies(client, TOPIC)) == [b"again", b"new level", b"new timer"]
    assert bodies(client, RETRIES) == []
    assert bodies(client, "Other") == [b"kept"]


def test_a_retry_that_is_due_is_not_served_once_its_topic_is_deleted(cluster):
    client = cluster.node(**LEVELS).client
    for topic in (TOPIC, "Other"):
        client.send(RETRIES, topic, properties={"RETRY_TOPIC": topic})
    client.delete_topic(TOPIC)
    assert bodies(client, RETRIES) == [b"Other"]


def test_nor_is_it_popped_for_the_first_time_or_again(cluster):
    client = cluster.node(**LEVELS).client
    client.create_topic(TOPIC, 1)
    client.send(RETRIES, "in flight", properties={"RETRY_TOPIC": TOPIC})
    assert len(pop(client, RETRIES, hide_ms=0)) == 1
    for topic in (TOPIC, "Other"):
        client.send(RETRIES, topic, properties={"RETRY_TOPIC": topic})
    client.delete_topic(TOPIC)
    assert [popped.record.body for popped in pop(client, RETRIES, wait_ms=20_000)] == [b"Other"]


def test_no_producer_is_asked_about_a_deleted_topic(cluster):
    client = cluster.node(transactionTimeOut=200, transactionCheckInterval=100).client
    send_half(client, TOPIC, "deleted")
    client.delete_topic(TOPIC)
    send_half(client, "Other", "kept")
    client.heartbeat("producer", producer_group=PRODUCERS)
    checks = [client.next_request(Request.CHECK_TRANSACTION_STATE) for _ in range(2)]
    assert [check.fields["topic"] for check in checks] == ["Other"] * 2


def test_a_deleted_topics_transactions_are_no_longer_listed(cluster):
    node = cluster.node(transactionTimeOut=0, transactionCheckMax=0)
    for topic in (TOPIC, "Other"):
        send_half(node.client, topic, "given up")
        send_half(node.client, topic, "undecided", {"CHECK_IMMUNITY_TIME_IN_SECONDS": 3600})
    wait_until(lambda: node.client.max_offset("TRANS_CHECK_MAX_TIME_TOPIC") == 2)
    node.client.delete_topic(TOPIC)
    given_up = node.client.read_queue("TRANS_CHECK_MAX_TIME_TOPIC", 0)
    assert [record.properties["REAL_TOPIC"] for record in given_up] == ["Other"]
    for _ in range(2):
        wait_until(lambda: "1 given up" in cluster.cli("transactions").stderr)
        listed = cluster.cli("transactions", "--json").stdout.splitlines()
        assert [json.loads(line)["topic"] for line in listed] == ["Other"] * 2
        node.restart()


def test_a_deleted_group_leaves_only_its_dead_letters(cluster):
    master, slave = cluster.group(slaves=1, **LEVELS)
    client = master.client
    client.create_topic(TOPIC, 1)
    record = first_record(client, "old")
    client.send(RETRIES, "due")
    send_back(client, record, level=2)
    send_back(client, record, level=-1)
    leave_progress(client)
    client.commit("another", TOPIC, 0, 1)
    client.call(Request.DELETE_SUBSCRIPTIONGROUP, {"groupName": GROUP}).ok()
    assert RETRIES not in client.topics()

    assert_no_progress(client, [(b"old", 0)])
    send_back(client, first_record(client, "new"), level=2)
    wait_until(lambda: b"new" in bodies(client, RETRIES), "the new group's retry")
    assert bodies(client, RETRIES) == [b"new"]
    wait_until(lambda: bodies(slave.client, RETRIES) == [b"new"], "the slave to agree")
    assert bodies(client, f"%DLQ%{GROUP}") == [b"old"]
    assert client.committed("another", TOPIC) == 1


def test_a_deletion_of_many_steps_removes_all_of_its_own_and_nothing_else(cluster):
    node = cluster.node(mappedFileSizeCommitLog=1 << 22)
    client, count = node.client, 10_000
    for topic in (TOPIC, TOPIC + "2"):
        client.create_topic(topic, count)
        for group in ("a", "b", "b2"):
            for queue in range(0, count, 1 if group == "b" else 1000):
                fields = {"consumerGroup": group, "topic": topic, "queueId": queue}
                client.start(
                    Request.UPDATE_CONSUMER_OFFSET, fields | {"commitOffset": 0}, oneway=True
                )

    def pairs():
        table = node.client.call(Request.GET_ALL_CONSUMER_OFFSET).ok().json()["offsetTable"]
        return {pair: len(queues) for pair, queues in table.items()}

    wait_until(lambda: sum(pairs().values()) == 2 * (count + 20), "the commits")
    client.delete_topic(TOPIC)
    assert pairs() == {"Orders2@a": 10, "Orders2@b": count, "Orders2@b2": 10}
    client.call(Request.DELETE_SUBSCRIPTIONGROUP, {"groupName": "b", "cleanOffset": True}).ok()
    node.restart()
    assert pairs() == {"Orders2@a": 10, "Orders2@b2": 10}


def test_a_node_that_stops_does_not_call_a_deletion_done_that_no_nameserver_has_heard_of(cluster):
    nameservers = cluster.nameserver(), cluster.nameserver()
    node = cluster.node()
    node.client.create_topic("Doomed", 1)
    for nameserver in nameservers:
        nameserver.freeze()
    waiting = node.client.start(Request.DELETE_TOPIC_IN_BROKER, {"topic": "Doomed"})
    other = node.connect()
    wait_until(lambda: "Doomed" not in other.topics(), "the deletion to be applied")
    node.stop()
    assert "no nameserver has answered" in node.client.finish(waiting).remark
