"""A topic's own retention where it is shorter than the log's, its limit in bytes, and purges."""

import json
import re
import shutil

import pytest
from harness import Response, holds_for, wait_until
from harness.client import GROUP, now_ms
from harness.faults import Disk
from harness.features import COMMIT, decide, fail_over, pop, send_back, send_half
from harness.groups import assert_identical, bodies, controlled_group, wait_settled, wait_witnessed
from harness.remoting import Refused
from harness.web import Metrics

TOPIC = "Orders"
HOUR_MS = 3_600_000
PLAN_PURGE, PURGE_TOPIC = 9471, 9472
QUICK = {"cleanResourceInterval": 20}


def storage(cluster, topic=TOPIC):
    return json.loads(cluster.cli("topic", "show", topic, "--json").stdout)["storage"]["broker-a"]


def refusal(cluster, *words):
    done = cluster.cli(*words, check=False)
    assert done.returncode
    return done.stderr


def assert_starts_at(node, sent, first):
    """`sent` went to queue 0 under the key "k", and only those from `first` on may be served."""
    client = node.client
    wait_until(lambda: client.max_offset(TOPIC) == len(sent), "the queue to be whole")
    wait_until(lambda: client.min_offset(TOPIC) == first, "the purge to be applied")
    assert client.pull(TOPIC, 0, first - 1).records == []
    assert client.pull(TOPIC, 0, first).records[0].queue_offset == first
    assert client.offset_at(TOPIC, 0, 0) == first
    assert client.offset_at(TOPIC, 0, 0, boundaryType="upper") == first
    assert [r.queue_offset for r in client.query(TOPIC, "k")] == list(range(first, len(sent)))
    assert client.view(sent[first].log_offset).queue_offset == first
    with pytest.raises(Refused):
        client.view(sent[first - 1].log_offset)


def test_purged_messages_stay_gone_on_every_replica_whatever_happens_to_it(cluster):
    master, slave, spare = nodes = controlled_group(cluster)
    sent = master.client.send_many(TOPIC, "abcdef", properties={"KEYS": "k"})
    held = pop(master.client, TOPIC, "popper", count=3, hide_ms=300)
    master.client.commit("billing", TOPIC, 0, 1)

    purge = ("topic", "purge", TOPIC, "--queue", 0, "--offset", 4)
    warning = refusal(cluster, *purge)
    assert "deletes 4 messages" in warning and "billing has not read 3" in warning
    assert "--yes" in warning and master.client.min_offset(TOPIC) == 0
    assert "Purged 4 messages" in cluster.cli(*purge, "--yes").stdout
    for node in nodes:
        assert_starts_at(node, sent, 4)
    assert "serve again" in cluster.cli("status", "--hand-back", check=False).stdout

    master.client.create_group(GROUP)
    send_back(master.client, held[0].record, level=-1)
    assert f"%DLQ%{GROUP}" not in master.client.topics()
    popped = []
    holds_for(0.5, lambda: not popped.extend(pop(master.client, TOPIC, "popper")))
    assert [message.body for message in popped] == [b"e", b"f"]

    slave.stop()
    shutil.rmtree(slave.store / "consumequeue")
    spare.wipe()
    assert_starts_at(slave.start(), sent, 4)
    assert_starts_at(spare.start(), sent, 4)
    assert_identical(cluster, nodes)
    heir = fail_over(cluster, nodes)
    assert_starts_at(heir, sent, 4)
    assert heir.client.send(TOPIC, "g").queue_offset == 6


@pytest.mark.parametrize("kind", ["delay", "timer", "half"])
def test_a_purge_hides_the_parked_copies_of_its_messages_and_no_others(cluster, kind):
    node = cluster.node(messageDelayLevel="0s 1h")
    client = node.client
    client.create_topic(TOPIC, 1)

    def park(name, waits=False):
        properties = {"UNIQ_KEY": name}
        if kind == "half":
            half = send_half(client, TOPIC, name, properties)
            if not waits:
                decide(client, half, COMMIT).ok()
            return half
        if kind == "delay":
            properties["DELAY"] = str(1 + waits)
        else:
            properties["TIMER_DELAY_MS"] = str(HOUR_MS if waits else 100)
        return client.send(TOPIC, name, properties=properties)

    waiting, purged = park("waiting", waits=True), park("purged")
    wait_until(lambda: client.max_offset(TOPIC) == 1, "the first delivery")
    kept = park("kept")
    wait_until(lambda: client.max_offset(TOPIC) == 2, "the second delivery")
    assert client.view(purged.log_offset).topic != TOPIC
    cluster.cli("topic", "purge", TOPIC, "-q", 0, "-o", 1, "-y")
    with pytest.raises(Refused):
        client.view(purged.log_offset)
    assert client.query(TOPIC, "purged", unique=True) == []
    assert client.view(kept.log_offset).body == b"kept"
    assert client.view(waiting.log_offset).body == b"waiting"


def test_a_purge_by_time_and_a_topic_made_again(cluster, node):
    client = node.client
    old = [client.send(TOPIC, "old", queue, {"KEYS": "k"}) for queue in (0, 1, 1)]
    stored_ms = client.view(old[-1].log_offset).store_ms
    wait_until(lambda: now_ms() > stored_ms, "the next millisecond")
    client.send(TOPIC, "new", 1)
    assert "one of" in refusal(cluster, "topic", "purge", TOPIC)
    assert "ends at offset 3" in refusal(cluster, "topic", "purge", TOPIC, "-q", 1, "-o", 4, "-y")
    cluster.cli("topic", "purge", TOPIC, "--before", stored_ms + 1, "--yes")
    assert (bodies(node, TOPIC, 0), bodies(node, TOPIC, 1)) == ([], [b"new"])

    # The purged ones fill a whole answer, and must not hide an older one of another queue.
    client.send(TOPIC, "kept", 2, {"KEYS": "k"})
    client.send_many(TOPIC, "x" * 20, queue=3, properties={"KEYS": "k"})
    cluster.cli("topic", "purge", TOPIC, "-q", 3, "-o", 20, "-y")
    assert [record.body for record in client.query(TOPIC, "k", count=8)] == [b"kept"]

    client.delete_topic(TOPIC)
    client.send(TOPIC, "again", 1, {"KEYS": "k"})
    client = node.restart(kill=True).client
    assert bodies(node, TOPIC, 1) == [b"again"]
    assert [record.body for record in client.query(TOPIC, "k")] == [b"again"]
    with pytest.raises(Refused):
        client.view(old[0].log_offset)


def test_a_topic_keeps_its_own_time_and_a_clock_that_jumps_deletes_nothing(cluster):
    node = cluster.node(False, **QUICK)
    disk = Disk(node)
    client = node.start().client
    for topic, keep in (("Brief", "1s"), ("Hourly", "1h")):
        cluster.cli("topic", "create", topic, "--keep", keep)
    assert client.topics()["Hourly"]["attributes"] == {"reserve.time": "1"}
    client.send("Hourly", "a")
    client.send("Plain", "a")

    disk.shift_clock(7200)
    cluster.cli("topic", "create", "Hourly", "--attributes", "+reserve.time=1")
    before_ms = now_ms()
    client.send("Brief", "a")
    wait_until(lambda: client.min_offset("Brief") == 1, "the message to expire")
    assert now_ms() - before_ms >= 1000
    assert bodies(node, "Hourly") == bodies(node, "Plain") == [b"a"]

    assert "deletes 1 message of Plain" in refusal(cluster, "topic", "create", "Plain", "-k", "90m")
    assert storage(cluster, "Plain")["keepMs"] == 72 * HOUR_MS
    cluster.cli("topic", "create", "Brief", "--keep", "default")
    assert client.topics()["Brief"]["attributes"] == {}
    for option, value in (("--keep", "30"), ("--keep", "0h"), ("--keep-bytes", "1.5G")):
        assert f"not '{value}'" in refusal(cluster, "topic", "create", TOPIC, option, value)
    assert "hours" in refusal(cluster, "topic", "create", TOPIC, "-a", "+reserve.time=1d")


@pytest.mark.parametrize("slave_runs", [True, False])
def test_a_master_that_starts_with_a_wrong_clock_deletes_nothing(cluster, slave_runs):
    master, slave = cluster.group(**QUICK)
    cluster.cli("topic", "create", TOPIC, "--keep", "1h")
    master.client.send(TOPIC, "a")
    if not slave_runs:
        slave.stop()
    Disk(master).shift_clock(86_400)
    master.restart()
    wait_until(lambda: master.client.runtime_info()["brokerActive"] == "true", "it to lead")
    holds_for(0.3, lambda: master.client.min_offset(TOPIC) == 0)


@pytest.mark.parametrize("kill", [False, True])
def test_a_lone_node_that_starts_with_a_wrong_clock_deletes_only_what_has_aged_since(cluster, kill):
    node = cluster.node(**QUICK)
    for topic, keep in (("Brief", "1s"), ("Hourly", "1h")):
        cluster.cli("topic", "create", topic, "--keep", keep)
    node.client.send("Hourly", "a")
    node.stop()
    Disk(node).shift_clock(86_400)
    node.start().client.send("Plain", "a")
    client = node.restart(kill=kill).client
    client.send("Brief", "a")
    wait_until(lambda: client.min_offset("Brief") == 1, "the message to expire")
    assert bodies(node, "Hourly") == [b"a"]


def test_a_limit_in_bytes_keeps_the_newest_messages_that_fit(cluster):
    node = cluster.node(mappedFileSizeConsumeQueue=200, **QUICK)
    sent = [node.client.send(TOPIC, bytes(100 * (n % 7 + 1)), n % 3) for n in range(90)]
    records = [node.client.view(one.log_offset) for one in sent]
    sizes = [len(record.raw) for record in records]
    client = node.restart().client
    wait_until(lambda: Metrics(node)("gantry_topic_local_bytes", topic=TOPIC) == sum(sizes))
    assert Metrics(node)("gantry_topic_oldest_seconds", topic=TOPIC) is not None
    shown = storage(cluster)
    assert (shown["localBytes"], shown["oldestStored"]) == (sum(sizes), records[0].store_ms)

    limit = sum(sizes[50:]) + 10
    create = ("topic", "create", TOPIC, "--keep-bytes", limit)
    assert "deletes 50 messages" in refusal(cluster, *create)
    cluster.cli(*create, "--yes")
    wait_until(lambda: storage(cluster)["localBytes"] == sum(sizes[50:]), "the limit to hold")
    assert [client.min_offset(TOPIC, queue) for queue in range(3)] == [17, 17, 16]
    assert storage(cluster)["oldestStored"] == records[50].store_ms
    client.send(TOPIC, bytes(100), 0)
    wait_until(lambda: client.min_offset(TOPIC, 2) == 17, "the oldest message to make way")


def test_a_time_from_apaches_store_shortens_nothing_until_it_is_given_again(cluster):
    node = cluster.node(False, **QUICK)
    disk = Disk(node)
    disk.shift_clock(-7200)
    node.start().client.send(TOPIC, "a")
    node.stop()
    config = {"topicName": TOPIC, "attributes": {"reserve.time": "1"}}
    document = json.dumps({"topicConfigTable": {TOPIC: config}})
    (node.store / "config" / "topics.json").write_text(document)
    disk.shift_clock(0)
    client = node.start().client
    node.wait_for_log("--keep 1h")
    client.create_topic(TOPIC, 16, attributes="+reserve.time=1")
    assert client.topics()[TOPIC]["attributes"]["reserve.enforced"] == "false"
    holds_for(0.2, lambda: client.pull(TOPIC).code == Response.SUCCESS)

    assert "deletes 1 message" in cluster.cli("topic", "create", TOPIC, "-k", "1h", "-y").stderr
    wait_until(lambda: client.min_offset(TOPIC) == 1, "the message to expire")


def test_retries_and_dead_letters_are_kept_at_least_as_long_as_their_topic(cluster, node):
    client = node.client
    for topic, keep in ((TOPIC, "30d"), ("Brief", "1h"), ("%DLQ%audit", "forever")):
        cluster.cli("topic", "create", topic, "--keep", keep)
    for topic, group, level in ((TOPIC, "billing", 1), (TOPIC, "billing", -1), ("Brief", "b", -1)):
        client.create_group(group)
        send_back(client, client.view(client.send(topic, "a").log_offset), group, level)
    node.restart()
    hours = {"%RETRY%billing": 720, "%DLQ%billing": 720, "%DLQ%b": 72}
    assert {topic: storage(cluster, topic)["keepMs"] / HOUR_MS for topic in hours} == hours
    assert "forever" in cluster.cli("topic", "show", "%DLQ%audit").stdout
    assert node.client.topics()["%DLQ%audit"]["writeQueueNums"] == 1


def test_a_purge_names_the_copies_that_stay_and_the_commands_that_delete_them(cluster, node):
    client, copies = node.client, [f"%RETRY%{GROUP}", f"%DLQ%{GROUP}"]
    failed = client.view(client.send(TOPIC, "secret").log_offset)
    client.commit(GROUP, TOPIC, 0, 1)
    client.send(copies[0], "secret", properties={"RETRY_TOPIC": TOPIC})
    send_back(client, failed, level=-1)
    wait_until(lambda: all(map(cluster.nameservers[0].route, [TOPIC, *copies])))
    said = cluster.cli("topic", "purge", TOPIC, "--all", "--yes").stderr
    assert "retries and dead letters stay" in said
    assert [bodies(node, topic) for topic in copies] == [[b"secret"]] * 2
    for command in re.findall(r"gantry (topic purge .*)", said):
        cluster.cli(*command.split(), "--yes")
    assert [client.min_offset(topic) for topic in copies] == [1, 1]


PURGE = ("topic", "purge", TOPIC, "--queue", 0, "--offset", 2, "--yes")
LIMIT = ("topic", "create", TOPIC, "--keep-bytes", 25_000, "--yes")


def first_bodies(node):
    return node.client.pull(TOPIC, 0, 0, GROUP, wait_ms=1).bodies


def swap_master_for_slave(cluster, master, slave):
    """Starts the slave alone, once the nameserver knows of all that the master has applied."""
    master.client.send("Other", "last")
    wait_witnessed(cluster, master)
    master.kill()
    slave.start()


@pytest.mark.parametrize("command", [PURGE, LIMIT], ids=["purge", "shorter retention"])
def test_a_slave_that_was_down_does_not_serve_what_an_operator_has_deleted(cluster, command):
    master, slave = nodes = cluster.group(role="ASYNC_MASTER")
    master.client.send_many(TOPIC, [bytes(10_000)] * 4)
    wait_settled(cluster, nodes)
    slave.stop()
    cluster.cli(*command)
    wait_until(lambda: master.client.min_offset(TOPIC) == 2, "the deletion")
    swap_master_for_slave(cluster, master, slave)
    wait_until(lambda: "serves no consumers" in slave.log(), "the slave to hear of it")
    assert first_bodies(slave) == []
    master.start()
    wait_until(lambda: len(slave.client.pull(TOPIC, 0, 2, GROUP, wait_ms=1).bodies) == 2)
    assert first_bodies(slave) == []


def shorten_by_attribute(cluster, master):
    """As mqadmin does. Nothing is old enough to go yet, so only the rule's record can count."""
    master.client.create_topic(TOPIC, 4, attributes="+reserve.time=100")


@pytest.mark.parametrize(
    "delete",
    [
        lambda cluster, _: cluster.cli(*PURGE),
        lambda cluster, _: cluster.cli(*LIMIT),
        shorten_by_attribute,
    ],
    ids=["purge", "lower limit", "shorter time"],
)
def test_the_witness_knows_of_a_deletion_once_that_is_answered(cluster, delete):
    master, slave = nodes = cluster.group(role="ASYNC_MASTER")
    cluster.cli("topic", "create", TOPIC, "--queues", 4, "--keep", "30d")
    master.client.send_many(TOPIC, [bytes(10_000)] * 4)
    wait_settled(cluster, nodes)
    slave.stop()
    delete(cluster, master)
    master.kill()
    slave.start()
    wait_until(lambda: "serves no consumers" in slave.log(), "the slave to hear of it")
    assert first_bodies(slave) == []


def test_a_purge_fails_if_no_nameserver_hears_of_it(cluster, node):
    node.client.send_many(TOPIC, "abc")
    fields = {"topic": TOPIC, "queueId": 0, "beforeOffset": 2}
    plan = node.client.call(PLAN_PURGE, fields).ok().json()
    cluster.nameservers[0].kill()
    assert "no nameserver has answered" in node.client.call(PURGE_TOPIC, fields, body=plan).remark
    assert node.client.min_offset(TOPIC) == 2


def test_a_slave_that_has_only_missed_a_longer_retention_serves_on(cluster):
    master, slave = nodes = cluster.group(role="ASYNC_MASTER")
    master.client.send(TOPIC, "a")
    wait_settled(cluster, nodes)
    slave.stop()
    cluster.cli("topic", "create", TOPIC, "--keep", "30d")
    cluster.cli("topic", "create", "Brief", "--keep", "1h")
    master.kill()
    slave.start()
    wait_until(lambda: first_bodies(slave) == [b"a"], "the slave to hear the witness")


def test_a_slave_that_has_only_missed_routine_expiry_serves_on(cluster):
    master, slave = nodes = cluster.group(role="ASYNC_MASTER", **QUICK)
    master.client.send_many(TOPIC, [bytes(10_000)] * 3)
    cluster.cli(*LIMIT)
    wait_until(lambda: slave.client.min_offset(TOPIC) == 1, "the limit to hold")
    master.client.send(TOPIC, bytes(10_000))
    wait_until(lambda: slave.client.min_offset(TOPIC) == 2, "a later round")
    wait_settled(cluster, nodes)
    slave.stop()
    master.client.send(TOPIC, bytes(10_000))
    wait_until(lambda: master.client.min_offset(TOPIC) == 3, "the oldest message to make way")
    swap_master_for_slave(cluster, master, slave)

    def serves():
        return len(slave.client.pull(TOPIC, 0, 2, GROUP, wait_ms=1).bodies) == 2

    wait_until(serves, "the slave to hear the witness")
    holds_for(0.5, serves, "reading from the slave")
