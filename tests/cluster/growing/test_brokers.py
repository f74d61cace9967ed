"""gantry broker add, list and drain."""

import json
import re

import pytest
from harness import Request, Response, decode_records, holds_for, wait_until
from harness.faults import Disk
from harness.features import COMMIT, ack, decide, fail_over, pop, send_back, send_half
from harness.groups import controlled_group
from harness.growing import (
    HOUR_MS,
    QUICK,
    listed,
    modes,
    send_far,
    set_pop,
    start,
    start_drain,
    timers,
    writable,
)
from harness.sdk import OK, Sdk

MOVE, TAKE, RECALL = 9421, 9422, 370


def left(cluster, name):
    group = listed(cluster)[name]
    return [group[key] for key in ("unread", "inFlight", "delayed", "undecided")]


def drain_fails(cluster, *words):
    done = cluster.cli("broker", "drain", *words, *QUICK, "--wait", 0, check=False)
    assert done.returncode == 1
    return done.stderr


def policy(node, topic):
    return {k: v for k, v in node.client.topics()[topic].items() if k != "gantryWindowId"}


def test_a_topic_spreads_with_its_policy_and_its_readers(cluster):
    a = start(cluster, "a")
    a.client.create_topic("Orders", 2, perm=4, attributes="+dedup.window.ms=60000")
    a.client.create_topic("Ledger", 3, order=True)
    a.client.commit("billing", "Orders", 1, 0)
    set_pop(a.client, "billing", "Orders", 2)
    b, c = start(cluster, "b"), start(cluster, "c")

    refused = cluster.cli("broker", "add", "b", "--all", check=False)
    assert "Ledger is ordered, and goes from 3 to 6 queues" in refused.stdout
    assert "--reorder" in refused.stderr and "Orders" not in b.client.topics()
    a.client.send("Ledger", "first")
    refused = cluster.cli("topic", "create", "Ledger", "--keep", "30d", check=False)
    assert "--reorder" in refused.stderr and "Ledger" not in b.client.topics()
    assert "no topic" in cluster.cli("broker", "add", "b", "Orders", "Nil", check=False).stderr
    assert "Orders" not in b.client.topics()
    cluster.cli("broker", "add", "b", "--all", "--reorder")
    cluster.cli("topic", "create", "Orders")
    assert policy(b, "Ledger") == policy(a, "Ledger")
    for node in (b, c):
        assert policy(node, "Orders") == policy(a, "Orders")
        assert modes(node.client) == modes(a.client)
        offsets = node.client.call(Request.GET_ALL_CONSUMER_OFFSET).json()["offsetTable"]
        assert len(offsets["Orders@billing"]) == 2
    assert "[drift]" not in cluster.cli("doctor", check=False).stdout

    c.client.create_topic("Orders", 8, attributes="-dedup.window.ms")
    findings = cluster.cli("doctor", check=False).stdout
    assert findings.count("[drift]") == 1
    for text in ("allow: read -> both", "dedup.window.ms: 60000 -> none", "queues: 2 -> 8"):
        assert text in " ".join(findings.split())


def test_a_repeat_finishes_a_topic_that_came_without_its_consumers(cluster):
    a, b = start(cluster, "a"), start(cluster, "b")
    for topic in "Named", "Any", "Drained":
        a.client.create_topic(topic, 2)
        a.client.commit("billing", topic, 0, 0)
        set_pop(a.client, "billing", topic, 2)
        b.client.create_topic(topic, 2)
        b.client.send(topic, "read")
        b.client.commit("billing", topic, 0, 1)

    def is_finished(topic):
        stored = b.client.call(Request.GET_ALL_CONSUMER_OFFSET).json()["offsetTable"]
        offsets = list(stored[f"{topic}@billing"].values())
        return modes(b.client).get(topic) == modes(a.client)[topic] and offsets == [1, 0]

    cluster.cli("broker", "add", "b", "Named")
    assert is_finished("Named") and not is_finished("Any")
    cluster.cli("broker", "drain", "a", "--to", "b", *QUICK)
    assert is_finished("Drained")
    assert "a is drained" in cluster.cli("topic", "create", "Late", "--broker", "a").stderr
    assert not cluster.cli("topic", "create", "Late", "--broker", "b").stderr
    set_pop(a.client, "later", "Any", 1)
    cluster.cli("broker", "add", "b", "--all")
    assert is_finished("Any")


def test_a_drain_gives_up_kept_history_only_when_told_to(cluster):
    a, b = start(cluster, "a"), start(cluster, "b")
    for topic in ("Ledger", "Unused"):
        cluster.cli("topic", "create", topic, "--keep", "forever")
    b.client.create_topic("Unused", 8, attributes="+reserve.time=1")
    for topic in ("Ledger", "Orders"):
        a.client.send(topic, "read")
        a.client.commit("billing", topic, 0, 1)
    refused = cluster.cli("broker", "drain", "a", *QUICK, check=False)
    assert refused.returncode == 1 and "is drained" not in refused.stdout
    assert refused.stderr.count(" keeps ") == 1 and "Ledger keeps" in refused.stderr
    assert refused.stderr.count(" differs ") == 1 and "Unused differs" in refused.stderr
    assert "is drained" in cluster.cli("broker", "drain", "a", *QUICK, "--abandon", "Ledger").stdout


def test_the_retention_of_dead_letters_reaches_later_groups_and_the_file(cluster):
    letters = "%DLQ%billing"
    a = start(cluster, "a")
    a.client.create_topic("Orders", 1)
    cluster.cli("topic", "create", letters, "--keep", "forever")
    b, c, d = (start(cluster, name) for name in "bcd")
    cluster.cli("broker", "add", "b", "Orders")
    c.client.create_topic(letters, 1)
    assert f"[drift] {letters}" in cluster.cli("doctor", check=False).stdout
    cluster.cli("apply", "-", "--delete-messages", stdin=cluster.cli("export").stdout)
    cluster.cli("broker", "add", "d")
    assert all(policy(node, letters) == policy(a, letters) for node in (b, c, d))


def test_a_drain_hands_on_a_longer_retention_and_shortens_none(cluster):
    nodes = [start(cluster, name) for name in "abc"]
    given = {"Long": "30d", "%DLQ%billing": "forever", "Brief": "90m", "Chosen": "30d"}
    for topic, keep in given.items():
        cluster.cli("topic", "create", topic)
        cluster.cli("topic", "create", topic, "--keep", keep, "--broker", "a")
    nodes[2].client.create_topic("Chosen", 8, attributes="+reserve.time=1")
    done = cluster.cli("broker", "drain", "a", "--to", "b", *QUICK)

    def hours(topic):
        storage = json.loads(cluster.cli("topic", "show", topic, "--json").stdout)["storage"]
        return [storage[name]["keepMs"] // HOUR_MS for name in "bc"]

    assert [hours(topic) for topic in given] == [[720, 720], [-1, -1], [72, 72], [720, 1]]
    assert re.findall(r"(\S+) differs", done.stderr) == ["Brief", "Chosen"]


def test_a_drain_ends_only_when_nothing_is_left(cluster):
    a = start(cluster, "a", messageDelayLevel="1s 1h")
    assert "last open group" in drain_fails(cluster, "a")
    b, client = start(cluster, "b"), a.client
    client.create_topic("Orders", 1, attributes="+dedup.window.ms=60000")
    client.create_topic("Unwanted", 1)
    client.send("Unwanted", "x")
    first = client.send("Orders", "one", properties={"UNIQ_KEY": "one"})
    half = send_half(client, "Orders", "half")
    (held,) = pop(client, "Orders", "billing")
    wait_until(lambda: left(cluster, "a") == [1, 1, 0, 1])

    assert "Unwanted, which no consumer group reads" in drain_fails(cluster, "a")
    assert policy(b, "Orders") == policy(a, "Orders")
    assert writable(cluster.nameservers[0], "Orders") == ["b"]
    assert client.try_send("Orders", "late").code == Response.SERVICE_NOT_AVAILABLE
    sdk = Sdk(cluster)
    try:
        status = sdk.bare(a).send("Orders", b"late").status
        assert status.code != OK and "being drained" in status.message
    finally:
        sdk.close()
    repeat = client.send("Orders", "one", properties={"UNIQ_KEY": "one"})
    assert repeat.log_offset == first.log_offset

    draining = start_drain(cluster, "a", *QUICK, "--abandon", "Unwanted")
    draining.wait_for_log("0 unread, 1 in flight, 0 delayed and 1 undecided")
    ack(client, held)
    decide(client, half, COMMIT).ok()
    (committed,) = pop(client, "Orders", "billing")
    send_back(client, committed.record, "billing", level=-1)
    ack(client, committed)
    draining.wait_for_log("dead letters in %DLQ%billing")
    cluster.cli("dead-letters", "drop", "billing")
    assert draining.wait() == 0

    cluster.cli("broker", "add", "a")
    client.send("Orders", "again")
    assert listed(cluster)["a"]["state"] == "open"


def test_a_draining_group_takes_sends_during_the_grace_and_stays_closed_after_a_failover(cluster):
    nodes = controlled_group(cluster)
    nodes[0].wait_for_log("now writes record format")
    start(cluster, "b")
    nodes[0].client.send("Orders", "one")
    assert cluster.cli("broker", "drain", "broker-a", "--wait", 0, check=False).returncode == 1
    wait_until(lambda: writable(cluster.nameservers[0], "Orders") == ["b"])
    nodes[0].client.send("Orders", "by an old route")
    drain_fails(cluster, "broker-a")
    master = fail_over(cluster, nodes)
    assert "being drained" in master.client.try_send("Orders", "late").remark
    assert writable(cluster.nameservers[0], "Orders") == ["b"]


def test_far_timers_move_once_although_each_step_is_interrupted(cluster):
    a, b = start(cluster, "a"), start(cluster, "b")
    a.client.create_topic("Later", 4)
    b.client.create_topic("Later", 4)
    bodies = [f"{n}-" + "x" * (50_000 if n % 100 == 0 else 1) for n in range(400)]
    sent = [send_far(a.client, "Later", body, queue=n % 4) for n, body in enumerate(bodies)]

    def recall(n):
        handle = sent[n].frame.fields["recallHandle"]
        return a.client.call(RECALL, {"topic": "Later", "recallHandle": handle})

    recall(399).ok()
    recall(1).ok()
    step = {"target": "b", "farMs": 2000, "until": 400}
    assert "is open" in a.client.call(MOVE, step).remark
    cluster.cli("config", "set", "brokerDrain=closed", "--only", "a")
    assert "being drained" in recall(2).remark

    offer = a.client.call(MOVE, step).ok()
    assert 100 < len(decode_records(offer.body)) <= 128
    batch = {key: offer.fields[key] for key in ("series", "end")}
    assert "damaged" in b.client.call(TAKE, batch, body=offer.body[:-9]).remark
    b.client.call(TAKE, batch, body=offer.body).ok()
    b.restart(kill=True)

    # The source must not deliver what the target may have, even once it is due.
    disk = Disk(a)
    disk.shift_clock(2 * 3600)
    a.restart(kill=True)
    holds_for(1.5, lambda: a.client.max_offset("Later") == 0)
    a.stop()
    disk.shift_clock(0)
    a.start()

    assert "Moved 398 timers to b" in cluster.cli("broker", "drain", "a", *QUICK).stdout
    assert (timers(a), timers(b)) == (0, 398)
    cluster.cli("broker", "add", "a")
    assert "may have moved" in recall(2).remark
    sent.append(send_far(a.client, "Later", "after the drain"))
    recall(-1).ok()
    b.client.call(TAKE, batch, body=offer.body).ok()
    for node in (a, b):
        Disk(node).shift_clock(2 * 3600)
        node.restart(kill=True)
    wait_until(lambda: timers(b) == 0)
    for queue in range(4):
        wanted = [body.encode() for body in bodies[queue:399:4] if body != bodies[1]]
        wait_until(lambda q=queue, w=wanted: b.client.max_offset("Later", q) >= len(w))
        assert [record.body for record in b.client.read_queue("Later", queue)] == wanted
        assert a.client.max_offset("Later", queue) == 0


@pytest.mark.jvm
@pytest.mark.long
@pytest.mark.parametrize("dledger", [False, True])
def test_a_group_of_apaches_is_drained(cluster, dledger):
    settings = {"messageDelayLevel": "1s 8s", "transactionCheckInterval": 1000}
    settings |= {"transactionTimeOut": 600_000}
    if dledger:
        settings |= {"enableDLegerCommitLog": True, "dLegerGroup": "old", "dLegerSelfId": "n0"}
        settings |= {"dLegerPeers": f"n0-127.0.0.1:{cluster.port()}"}
        settings |= {"mappedFileSizeCommitLog": 16 << 20}
    old = cluster.apache_broker(brokerName="old", **settings)
    client, new = old.client, start(cluster, "new", autoCreateSubscriptionGroup=False)
    wait_until(lambda: 0 in cluster.nameservers[0].members("old"))
    client.create_topic("Orders", 1, attributes="+message.type=NORMAL")
    client.create_group("billing", retryMaxTimes=3)
    client.create_group("poppers")
    wait_until(lambda: client.send("Orders", "plain"))
    client.commit("billing", "Orders", 0, 0)
    client.create_topic("Popped", 1)
    client.send("Popped", "held")
    wait_until(lambda: pop(client, "Popped", "poppers", hide_ms=15_000))
    half = send_half(client, "Orders", "half")
    client.send("Orders", "level", properties={"DELAY": 2})
    client.send("Orders", "timer", properties={"TIMER_DELAY_SEC": 12})
    # Apache's broker fails to give its figures until it has sampled them once.
    wait_until(lambda: cluster.cli("broker", "list", check=False).returncode == 0)
    _, in_flight, delayed, undecided = left(cluster, "old")
    # Its notes of pops wait as timers first.
    assert in_flight + delayed >= 3 and undecided >= 1

    draining = start_drain(cluster, "old", *QUICK)
    draining.wait_for_log("old has")
    wait_until(lambda: writable(cluster.nameservers[0], "Orders") == ["new"])
    assert policy(new, "Orders") == policy(old, "Orders")
    assert new.client.groups()["billing"]["retryMaxTimes"] == 3
    assert "brokerPermission=4" in old.settings_path.read_text()
    decide(client, half, COMMIT, topic="Orders").ok()
    wait_until(lambda: client.max_offset("Orders") == 4)
    client.commit("billing", "Orders", 0, 4)
    draining.wait_for_log("1 unread, 0 in flight, 0 delayed and 0 undecided.*poppers on %RETRY%")
    holds_for(1, lambda: draining.running)
    client.commit("poppers", "%RETRY%poppers_Popped", 0, 1)
    assert draining.wait() == 0
    cluster.cli("broker", "add", "old")
    wait_until(lambda: writable(cluster.nameservers[0], "Orders") == ["new", "old"])
