"""gantry quarantine list and resend, after a forced promotion has given messages up."""

import json

from harness import wait_until
from harness.client import now_ms
from harness.codes import Request
from harness.features import COMMIT, PRODUCERS, ROLLBACK, decide, send_half
from harness.groups import bodies, wait_settled

QUICK = {"messageDelayLevel": "1s 1h", "transactionTimeOut": 300}
HALVES = "RMQ_SYS_TRANS_HALF_TOPIC"


def listed(cluster, node, *options):
    lines = cluster.cli("quarantine", "list", node.store, "--json", *options).stdout.splitlines()
    return [(message["topic"], message["body"]) for message in map(json.loads, lines)]


def with_id(number, **properties):
    return {"UNIQ_KEY": f"{number:032X}", **properties}


def give_up_tail(cluster, old, new):
    old.kill()
    cluster.cli("promote", "--force", new.start().address)
    wait_settled(cluster, [new, old.start()])


def test_what_a_promotion_gave_up_is_listed_and_sent_again_once(cluster):
    old, new = nodes = cluster.group(role="ASYNC_MASTER", **QUICK)
    client = old.client
    client.send("Orders", b"kept", properties=with_id(1))
    wait_settled(cluster, nodes)
    new.stop()
    client.send("Orders", b"plain", queue=1, properties=with_id(2, TAGS="red", KEYS="k"))
    client.send("Orders", b"retried", queue=2, properties=with_id(3))
    client.send("Newer", b"of a new topic", properties=with_id(4))
    client.send("Orders", b"delivered", queue=3, properties=with_id(5, DELAY="1"))
    wait_until(lambda: bodies(old, "Orders", 3), "the delayed message")
    client.send("Orders", b"level", properties=with_id(6, DELAY="2"))
    client.send("Orders", b"timer", properties=with_id(7, TIMER_DELIVER_MS=now_ms() + 3_600_000))
    decide(client, send_half(client, "Orders", b"committed", with_id(8)), COMMIT).ok()
    send_half(client, "Orders", b"open", with_id(9))
    give_up_tail(cluster, old, new)
    new.client.send("Orders", b"retried", queue=2, properties=with_id(3))
    wait_until(lambda: new.client.query("Orders", f"{3:032X}", unique=True), "the index")

    expected = [("Orders", "plain"), ("Orders", "retried"), ("Newer", "of a new topic")]
    expected += [("Orders", body) for body in ("delivered", "level", "timer", "committed", "open")]
    assert listed(cluster, old) == expected
    assert "of a new topic" in cluster.cli("quarantine", "list", old.store).stdout
    assert listed(cluster, new) == []

    producer = new.connect()
    producer.heartbeat("producer", producer_group=PRODUCERS)
    said = cluster.cli("quarantine", "resend", old.store).stdout
    assert said == "Resent 7 messages\nLeft out 1 that the cluster already has\n"
    assert [bodies(new, "Orders", queue) for queue in range(4)] == [
        [b"kept", b"committed"],
        [b"plain"],
        [b"retried"],
        [b"delivered"],
    ]
    assert bodies(new, "Newer") == [b"of a new topic"]
    [plain] = new.client.read_queue("Orders", 1, tags="red")
    assert plain.properties.items() >= with_id(2, KEYS="k").items()
    figures = new.client.runtime_info()
    assert (figures["delayPendingNum"], figures["timerCongestNum"]) == ("1", "1")
    assert b"open" in producer.next_request(Request.CHECK_TRANSACTION_STATE).body

    assert listed(cluster, old) == []
    assert listed(cluster, old, "--all") == expected
    assert cluster.cli("quarantine", "resend", old.store).stdout == "Resent 0 messages\n"


def test_a_dead_letter_with_the_largest_properties_is_sent_again(cluster):
    old, new = nodes = cluster.group(role="ASYNC_MASTER")
    old.client.create_topic("%DLQ%billing", queues=1)
    wait_settled(cluster, nodes)
    new.stop()
    old.client.send("%DLQ%billing", b"dead", properties={"large": "x" * 32_500})
    give_up_tail(cluster, old, new)
    cluster.cli("quarantine", "resend", old.store)
    assert bodies(new, "%DLQ%billing") == [b"dead"]


def test_a_resend_that_stops_goes_on_where_it_was_and_passes_over_damage(cluster):
    old, new = nodes = cluster.group(role="ASYNC_MASTER")
    for topic in ("First", "Second"):
        old.client.create_topic(topic, queues=1)
    wait_settled(cluster, nodes)
    new.stop()
    old.client.send_many("First", [b"one", b"damaged", b"two"])
    old.client.send("Second", b"three")
    give_up_tail(cluster, old, new)
    [piece] = (old.store / "quarantine").glob("*/0*")
    piece.write_bytes(piece.read_bytes().replace(b"damaged", b"DAMAGED"))

    new.client.create_topic("Second", queues=1, perm=4)
    stopped = cluster.cli("quarantine", "resend", old.store, check=False)
    assert (stopped.returncode, stopped.stdout) == (1, "Resent 2 messages\n")
    assert listed(cluster, old) == [("Second", "three")]
    new.client.create_topic("Second", queues=1)
    wait_until(lambda: cluster.cli("quarantine", "resend", old.store, check=False).returncode == 0)
    assert (bodies(new, "First"), bodies(new, "Second")) == ([b"one", b"two"], [b"three"])


def open_transactions(cluster):
    lines = cluster.cli("transactions", "--json").stdout.splitlines()
    return sorted(json.loads(line)["message"]["body"] for line in lines)


def test_a_transaction_that_was_rolled_back_is_not_sent_again(cluster):
    old, new = nodes = cluster.group(
        role="ASYNC_MASTER", transactionCheckMax=1, transactionCheckInterval=50
    )
    client = old.client
    client.create_topic("Orders", queues=1)
    wait_settled(cluster, nodes)
    new.stop()
    producer = old.connect()
    producer.heartbeat("producer", producer_group=PRODUCERS)
    for number, body in enumerate([b"given up", b"given up, then rolled back"]):
        send_half(client, "Orders", body, with_id(number, CHECK_IMMUNITY_TIME_IN_SECONDS=0))
    wait_until(lambda: client.max_offset("TRANS_CHECK_MAX_TIME_TOPIC") == 2, "both to be given up")
    producer.close()
    cluster.cli("config", "set", "transactionCheckMax=1000", "--only", old.address)
    wait_until(
        lambda: not cluster.cli("transactions", "--roll-back", f"{1:032X}", check=False).returncode
    )
    patient = {"CHECK_IMMUNITY_TIME_IN_SECONDS": 3600}
    for number, body in ((2, b"rolled back"), (3, b"tried again")):
        half = send_half(client, "Orders", body, with_id(number, **patient))
        decide(client, half, ROLLBACK).ok()
    send_half(client, "Orders", b"tried again", with_id(3, **patient))
    give_up_tail(cluster, old, new)

    assert listed(cluster, old) == [("Orders", "given up"), ("Orders", "tried again")]
    cluster.cli("quarantine", "resend", old.store)
    assert open_transactions(cluster) == ["given up", "tried again"]


def test_a_transaction_whose_half_was_kept_is_delivered_once(cluster):
    old, new = nodes = cluster.group(role="ASYNC_MASTER", transactionTimeOut=3_600_000)
    old.client.create_topic("Orders", queues=1)
    half = send_half(old.client, "Orders", b"committed", with_id(1))
    wait_settled(cluster, nodes)
    new.stop()
    decide(old.client, half, COMMIT).ok()
    send_half(old.client, "Orders", b"retried", with_id(2))
    give_up_tail(cluster, old, new)
    send_half(new.client, "Orders", b"retried", with_id(2))
    for key in (f"{1:032X}", f"{2:032X}"):
        wait_until(lambda key=key: new.client.query(HALVES, key, unique=True), "the index")

    said = cluster.cli("quarantine", "resend", old.store).stdout
    assert said == "Resent 1 message\nLeft out 1 that the cluster already has\n"
    assert bodies(new, "Orders") == [b"committed"]
    assert open_transactions(cluster) == ["retried"]


def test_parked_messages_that_share_an_id_are_all_listed(cluster):
    """Java's client keeps the id of a Message object that is changed and sent again."""
    old, new = nodes = cluster.group(role="ASYNC_MASTER", **QUICK)
    client = old.client
    client.create_topic("Orders", queues=1)
    wait_settled(cluster, nodes)
    new.stop()
    for body in (b"first", b"second"):
        client.send("Orders", body, properties=with_id(1, DELAY="2"))
    due = now_ms() + 3_600_000
    for later in (0, 60_000):
        client.send("Orders", b"reminder", properties=with_id(2, TIMER_DELIVER_MS=due + later))
    timer = client.try_send("Orders", b"recalled", properties=with_id(3, TIMER_DELIVER_MS=due))
    recall = {"topic": "Orders", "recallHandle": timer.fields["recallHandle"]}
    client.call(Request.RECALL_MESSAGE, recall).ok()
    client.send("Orders", b"put off", properties=with_id(3, TIMER_DELIVER_MS=due + 60_000))
    give_up_tail(cluster, old, new)
    expected = ["first", "second", "reminder", "reminder", "put off"]
    assert [body for _, body in listed(cluster, old)] == expected


def test_a_timer_that_was_recalled_after_the_cut_does_not_stop_a_resend(cluster):
    old, new = nodes = cluster.group(role="ASYNC_MASTER")
    old.client.create_topic("Orders", queues=1)
    wait_settled(cluster, nodes)
    new.stop()
    timer = with_id(1, TIMER_DELIVER_MS=now_ms() + 3_600_000)
    old.client.send("Orders", b"timer", properties=timer)
    old.client.send("Orders", b"plain")
    give_up_tail(cluster, old, new)
    handle = new.client.try_send("Orders", b"timer", properties=timer).fields["recallHandle"]
    new.client.call(Request.RECALL_MESSAGE, {"topic": "Orders", "recallHandle": handle}).ok()
    cluster.cli("quarantine", "resend", old.store)
    assert bodies(new, "Orders") == [b"plain"]
