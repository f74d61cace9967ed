"""Lag, dead letters, conflicts, transactions and traces, against what a test has done."""

import json

from harness import Request, wait_until
from harness.client import now_ms
from harness.features import COMMIT, PRODUCERS, ROLLBACK, ack, decide, pop, send_back, send_half
from harness.web import Metrics

NOT_FOUND = 4


def objects(cluster, *words):
    return [json.loads(line) for line in cluster.cli(*words, "--json").stdout.splitlines()]


def rows(cluster, *words):
    return [" ".join(line.split()) for line in cluster.cli(*words).stdout.splitlines()]


def figures(cluster, node, group):
    """Lag, waiting and in flight, once the command and the metrics are seen to agree."""
    (shown,) = objects(cluster, "group", "show", group)
    metrics = Metrics(node)
    names = ("lag", "ready", "inflight")
    counts = [metrics(f"rocketmq_consumer_{n}_messages", consumer_group=group) for n in names]
    assert counts == [shown["lag"], shown["waiting"], shown["inFlight"]]
    return counts


def states(cluster, message_id):
    return {g["group"]: g["state"] for g in objects(cluster, "trace", message_id)[0]["groups"]}


def events(cluster, message_id):
    return [(e["event"], e["group"]) for e in objects(cluster, "trace", message_id)[0]["events"]]


def test_acknowledged_pops_are_no_lag(cluster, node, client):
    cluster.cli("topic", "create", "orders", "--queues", 1)
    sent = client.send_many("orders", ["m"] * 100)
    popped = [message for _ in range(4) for message in pop(client, "orders", "workers")]
    ack(client, *popped[1:])
    # A query sees an offset up to 100 ms before the listings do.
    wait_until(lambda: objects(cluster, "group", "show", "workers")[0]["lag"], "the offset")
    assert figures(cluster, node, "workers") == [1, 0, 1]
    late = client.send("orders", "late")
    assert figures(cluster, node, "workers") == [2, 1, 1]
    assert "Lag 2 (1 waiting, 1 in flight), 0" in cluster.cli("group", "show", "workers").stdout
    seen = [states(cluster, message.msg_id)["workers"] for message in (sent[0], sent[1], late)]
    assert seen == ["in flight", "passed", "waiting"]

    def oldest():
        return objects(cluster, "group", "show", "workers")[0]["waitingSinceMs"]

    stored = [message["storedMs"] for message in objects(cluster, "consume", "orders")]
    assert oldest() == stored[0]
    reset = ["group", "reset", "workers", "orders", "--to", "start"]
    assert "get 99 messages again" in cluster.cli(*reset, "--dry-run").stdout
    ack(client, popped[0])
    assert (figures(cluster, node, "workers"), oldest()) == ([1, 1, 0], stored[100])
    cluster.cli(*reset)
    assert figures(cluster, node, "workers") == [101, 101, 0]


def test_pulled_messages_are_in_flight_while_their_consumer_is_there(cluster, node, client):
    cluster.cli("topic", "create", "orders", "--queues", 1)
    client.send_many("orders", ["m"] * 10)
    with node.connect() as consumer:
        consumer.heartbeat("c1", "billing", {"orders": "*"})
        assert len(consumer.pull("orders", group="billing", tags=None, maxMsgNums=6).bodies) == 6
        consumer.commit("billing", "orders", 0, 2)
        assert figures(cluster, node, "billing") == [8, 4, 4]
    wait_until(lambda: not client.consumers("billing"))
    assert figures(cluster, node, "billing") == [8, 8, 0]


def test_a_broadcasting_group_has_no_lag_and_a_true_preview(cluster, node, client):
    cluster.cli("topic", "create", "orders", "--queues", 1)
    client.send_many("orders", "abc")
    client.commit("screens", "orders", 0, 0)
    client.heartbeat("c1", "screens", {"orders": "*"}, messageModel="BROADCASTING")
    assert figures(cluster, node, "screens") == [None] * 3
    preview = cluster.cli("group", "reset", "screens", "orders", "--to", "start", "--dry-run")
    assert "read the last 3 messages" in preview.stdout


def test_dead_letters_are_counted_until_dealt_with(cluster, node, client):
    client.send_many("orders", "abc")
    for record in client.read_queue("orders"):
        send_back(client, record, "billing", level=-1)
    assert Metrics(node)("gantry_dead_letters", consumer_group="billing") == 3
    wait_until(lambda: cluster.nameservers[0].route("%DLQ%billing"))
    cluster.cli("dead-letters", "drop", "billing", "--count", 2)
    assert Metrics(node)("gantry_dead_letters", consumer_group="billing") == 1
    assert Metrics(node)("rocketmq_consumer_lag_messages", topic="%DLQ%billing") is None


def test_members_that_subscribe_differently_are_named(cluster, node):
    first, second = node.connect(), node.connect()

    def conflicts():
        topics = sorted(objects(cluster, "group", "show", "billing")[0]["conflicts"])
        found = cluster.cli("doctor", check=False).stdout
        assert Metrics(node)("gantry_subscription_conflicts") == len(topics)
        assert ("[subscriptions]" in found) == bool(topics)
        return topics

    first.heartbeat("c1", "billing", {"orders": "red", "same": "*"})
    second.heartbeat("c2", "billing", {"orders": "blue", "same": "*", "refunds": "*"})
    wait_until(lambda: "billing" in first.groups(), "the heartbeats to create the group")
    assert conflicts() == ["orders", "refunds"]
    shown = rows(cluster, "group", "show", "billing")
    assert {"orders c1 TAG red", "orders c2 TAG blue", "refunds c1 not subscribed"} < set(shown)
    second.heartbeat("c2", "billing", {"orders": "red", "same": "*"})
    assert conflicts() == []


def listed(cluster):
    return {t["message"]["id"]: t["state"] for t in objects(cluster, "transactions")}


def test_undecided_transactions_are_listed_and_settled(cluster):
    node = cluster.node(transactionTimeOut=3_600_000)
    client = node.client
    for name in "ABC":
        send_half(client, "orders", name, {"UNIQ_KEY": name, "KEYS": "shared"})
    assert listed(cluster) == dict.fromkeys("ABC", "undecided")
    assert rows(cluster, "transactions")[1].startswith(f"undecided A orders {PRODUCERS}")
    assert "3 undecided, 0 given up. --count" in cluster.cli("transactions", "-c", 1).stderr
    assert Metrics(node)("gantry_transactions_undecided") == 3
    assert "still undecided" in cluster.cli("trace", "A").stdout

    cluster.cli("transactions", "--commit", "A")
    cluster.cli("transactions", "--roll-back", "B")
    for wrong in ("A", "B", "shared"):
        assert cluster.cli("transactions", "--commit", wrong, check=False).returncode == NOT_FOUND
    assert [record.body for record in client.read_queue("orders")] == [b"A"]
    assert events(cluster, "A") == [("prepared", PRODUCERS), ("committed", "")]
    assert "rolled back" in cluster.cli("trace", "B").stdout
    assert "rolled back" not in cluster.cli("trace", "A").stdout

    producer = node.connect()
    producer.heartbeat("p1", producer_group=PRODUCERS)
    cluster.cli("transactions", "--check", "C")
    check = producer.next_request(Request.CHECK_TRANSACTION_STATE)
    assert objects(cluster, "transactions")[0]["checks"] == 1
    decide(producer, check, ROLLBACK).ok()
    assert listed(cluster) == {}


def test_given_up_transactions_are_settled_once(cluster):
    node = cluster.node(transactionTimeOut=1, transactionCheckInterval=100, transactionCheckMax=1)
    producer = node.connect()
    producer.heartbeat("p1", producer_group=PRODUCERS)
    for name in "ABC":
        send_half(node.client, "orders", name, {"UNIQ_KEY": name})
    wait_until(lambda: Metrics(node)("gantry_transactions_given_up") == 3)
    node.restart(transactionTimeOut=3_600_000, transactionCheckInterval=3_600_000)
    assert listed(cluster) == dict.fromkeys("ABC", "given up")

    producer = node.connect()
    producer.heartbeat("p1", producer_group=PRODUCERS)
    cluster.cli("transactions", "--commit", "A")
    cluster.cli("transactions", "--roll-back", "B")
    assert (listed(cluster), Metrics(node)("gantry_transactions_given_up")) == (
        {"C": "given up"},
        1,
    )
    assert cluster.cli("transactions", "--commit", "A", check=False).returncode == NOT_FOUND
    cluster.cli("transactions", "--check", "C")
    decide(producer, producer.next_request(Request.CHECK_TRANSACTION_STATE), COMMIT).ok()
    assert [record.body for record in node.client.read_queue("orders")] == [b"A", b"C"]
    story = [event for event, _ in events(cluster, "A")]
    assert story == ["prepared", "given up", "taken up again", "committed"]


def test_a_trace_follows_a_message_to_its_dead_letter(cluster, client):
    cluster.cli("topic", "create", "orders", "--queues", 1)
    sent = client.send("orders", "m", properties={"UNIQ_KEY": "ID1", "TIMER_DELAY_MS": "200"})
    (record,) = wait_until(lambda: client.read_queue("orders"))
    client.commit("billing", "orders", 0, 1)
    client.commit("audit", "orders", 0, 0)
    send_back(client, record, "billing", level=1)
    (retry,) = wait_until(lambda: client.read_queue("%RETRY%billing"))
    send_back(client, retry, "billing", level=-1)
    traces = [
        ["SubAfter", "request", "ID1", "7", "false", "", "2", str(now_ms() + 1), "billing\x1b"],
        ["SubAfter", "request", "OTHER", "7", "true", "", "0", str(now_ms()), "billing"],
        ["Pub"],
    ]
    body = "".join("\1".join(fields) + "\2" for fields in traces)
    client.send("our-traces", body, properties={"KEYS": "ID1 OTHER"})

    assert events(cluster, "ID1") == [
        *[("delayed", ""), ("stored", ""), ("sent back", "billing"), ("retried", "billing")],
        *[("dead letter", "billing"), ("client failed to consume", "billing\x1b")],
    ]
    assert events(cluster, sent.msg_id) == events(cluster, "ID1")
    assert states(cluster, "ID1") == {"audit": "waiting", "billing": "passed"}
    assert "\x1b" not in cluster.cli("trace", "ID1").stdout
    assert cluster.cli("trace", "nothing", check=False).returncode == NOT_FOUND
