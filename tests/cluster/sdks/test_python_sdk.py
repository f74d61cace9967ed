"""Each message type and consumer kind, through the official Python SDK."""

import time

import pytest
from harness.sdk import OK, definition, message, receive
from harness.waiting import wait_until

QUICK_RETRIES = {"type": "CUSTOMIZED", "customizedRetryPolicy": {"next": [1000]}}


def typed_topic(node, topic, kind, queues=4):
    node.client.create_topic(topic, queues, attributes=f"+message.type={kind}")


@pytest.mark.parametrize("loops", [0, 2])
def test_a_message_arrives_whole_and_is_gone_once_acknowledged(cluster, sdk, loops):
    node = cluster.node(networkLoops=loops, mappedFileSizeCommitLog=16 << 20)
    node.client.create_topic("Orders")
    producer, consumer = sdk.producer("Orders"), sdk.simple_consumer("billing", "Orders")
    sent = message("Orders", b"\0\xffbody", {"città": "Zürich"}, tag="paid", keys="order-1")
    receipt = producer.send(sent)

    (got,) = receive(consumer, 1, invisible_s=1)
    assert (got.message_id, got.body, got.tag) == (receipt.message_id, b"\0\xffbody", "paid")
    assert (got.keys, got.properties) == ({"order-1"}, {"città": "Zürich"})
    assert (got.delivery_attempt, got.corrupted) == (1, False)
    consumer.ack(got)

    bodies = {bytes([i]) * size for i, size in enumerate([4 << 20, 1 << 20, 70_000, 61_000] * 2)}
    for body in bodies:
        producer.send(message("Orders", body))
    # The SDK formats each body for its debug log, which on a busy machine outlasts its deadline.
    bare = sdk.bare(node)
    while bodies:
        code, large = bare.receive("billing", "Orders")
        assert code == OK
        for got in large:
            bodies.remove(got.body)
    consumer.await_duration = 2
    assert consumer.receive(32, 30) == []
    sdk.close()
    node.stop()


def test_filters_by_tag_and_by_sql(cluster, sdk):
    cluster.node(enablePropertyFilter=True).client.create_topic("Orders", 1)
    producer = sdk.producer("Orders")
    for tag, price in [("a", 1), ("b", 20), ("c", 300)]:
        producer.send(message("Orders", tag.encode(), {"price": str(price)}, tag=tag))
    by_tag = sdk.simple_consumer("tags", "Orders", "a||c")
    by_sql = sdk.simple_consumer("sql", "Orders", "price > 10", definition.SQL)
    assert [got.body for got in receive(by_tag, 2)] == [b"a", b"c"]
    assert [got.body for got in receive(by_sql, 2)] == [b"b", b"c"]


def test_a_changed_invisible_time_brings_a_message_back(node, sdk):
    node.client.create_topic("Orders")
    sdk.producer("Orders").send(message("Orders", b"again"))
    consumer = sdk.simple_consumer("billing", "Orders")
    (first,) = receive(consumer, 1, invisible_s=3600)
    consumer.change_invisible_duration(first, 7200)
    consumer.change_invisible_duration(first, 0)
    (second,) = receive(consumer, 1)
    assert (second.message_id, second.delivery_attempt) == (first.message_id, 2)
    with pytest.raises(Exception, match="40013"):
        consumer.change_invisible_duration(first, 0)


def test_a_delayed_message_waits_and_can_be_recalled(node, sdk):
    typed_topic(node, "Reminders", "DELAY", 1)
    producer, consumer = sdk.producer("Reminders"), sdk.simple_consumer("g", "Reminders")
    due = int(time.time()) + 4
    recalled = producer.send(message("Reminders", b"recalled", delivery_timestamp=due))
    producer.send(message("Reminders", b"kept", delivery_timestamp=due + 1))
    assert producer.recall_message("Reminders", recalled.recall_handle) == recalled.message_id
    (got,) = receive(consumer, 1)
    assert (got.body, got.delivery_timestamp) == (b"kept", (due + 1) * 1000)
    assert time.time() >= due + 1


def test_transactions_commit_roll_back_and_are_recovered(cluster, sdk):
    node = cluster.node(transactionTimeOut=2000, transactionCheckInterval=200)
    typed_topic(node, "Payments", "TRANSACTION", 1)
    producer = sdk.producer("Payments", decide=lambda asked: asked.body == b"orphan")
    consumer = sdk.simple_consumer("g", "Payments")
    for body, end in [(b"undone", "rollback"), (b"done", "commit"), (b"no", ""), (b"orphan", "")]:
        transaction = producer.begin_transaction()
        producer.send(message("Payments", body), transaction)
        if end:
            getattr(transaction, end)()
    assert [got.body for got in receive(consumer, 2)] == [b"done", b"orphan"]
    assert node.client.max_offset("Payments") == 2


def test_higher_priorities_are_received_first(node, sdk):
    typed_topic(node, "Jobs", "PRIORITY")
    producer = sdk.producer("Jobs")
    for priority in [1, 0, 9, 2]:
        producer.send(message("Jobs", b"job", priority=priority))
    consumer = sdk.simple_consumer("g", "Jobs")
    assert [receive(consumer, 1)[0].priority for _ in range(4)] == [9, 2, 1, 0]


def test_a_push_consumer_retries_by_the_policy_and_then_makes_a_dead_letter(node, sdk):
    node.client.create_topic("Orders")
    node.client.create_group("billing", retryMaxTimes=2, groupRetryPolicy=QUICK_RETRIES)
    seen = []

    def handle(got):
        seen.append((got.body, got.delivery_attempt))
        return got.body == b"good"

    sdk.push_consumer("billing", "Orders", handle)
    producer = sdk.producer("Orders")
    bad = producer.send(message("Orders", b"bad"))
    producer.send(message("Orders", b"good"))
    wait_until(lambda: "%DLQ%billing" in node.client.topics(), "a dead letter")
    assert sorted(seen) == [(b"bad", 1), (b"bad", 2), (b"bad", 3), (b"good", 1)]
    _, (letter,) = sdk.bare(node).receive("reader", "%DLQ%billing")
    origin = letter.system_properties.dead_letter_queue
    assert (letter.body, origin.topic, origin.message_id) == (b"bad", "Orders", bad.message_id)


def test_a_fifo_push_consumer_keeps_each_message_group_in_order(cluster, node, sdk):
    typed_topic(node, "Steps", "FIFO")
    node.client.create_group("g", groupRetryPolicy=QUICK_RETRIES)
    cluster.cli("group", "create", "g", "--fifo", "--retries", 1)
    seen = {f"order-{i}": [] for i in range(5)}

    def handle(got):
        seen[got.message_group].append(int(got.body))
        return (got.message_group, got.body) != ("order-0", b"3")

    sdk.push_consumer("g", "Steps", handle)
    producer = sdk.producer("Steps")
    for step in range(20):
        for group in seen:
            producer.send(message("Steps", b"%d" % step, message_group=group))
    wait_until(lambda: all(19 in steps for steps in seen.values()), "the last steps")
    assert seen.pop("order-0") == [0, 1, 2, 3, *range(3, 20)]
    assert list(seen.values()) == [list(range(20))] * 4
    assert [record.body for record in node.client.read_queue("%DLQ%g")] == [b"3"]
    assert sum(node.client.max_offset("Steps", queue) > 0 for queue in range(4)) > 1


def test_a_node_can_be_the_access_point(node, sdk):
    node.client.create_topic("Orders", 1)
    sdk.producer("Orders", at=node).send(message("Orders", b"direct"))
    assert [record.body for record in node.client.read_queue("Orders")] == [b"direct"]
