"""gantry quarantine list and resend, after a forced promotion has given messages up."""

import json

from harness import wait_until
from harness.client import now_ms
from harness.codes import Request
from harness.features import COMMIT, PRODUCERS, decide, send_half
from harness.groups import bodies, wait_settled

QUICK = {"messageDelayLevel": "1s 1h", "transactionTimeOut": 300}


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
