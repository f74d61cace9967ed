"""The commands that show and steer topics, consumer groups, messages and live settings."""

import base64
import json
import os
import pty
import re
import shlex
import subprocess
import zlib
from datetime import UTC, datetime

import pytest
from harness import GANTRY, ROOT, wait_until
from harness.client import now_ms
from harness.drivers import JAVA_5
from harness.faults import Disk
from harness.features import lock, send_back
from harness.groups import EXPIRE_AT_ONCE, bodies, controlled_group, wait_settled
from harness.process import Process

FAILED, USAGE, UNREACHABLE, NOT_FOUND = 1, 2, 3, 4
HOSTILE = "\x1b[2J\x9b0m\u202eevil\n\ttab\\"
ESCAPED = r"\x1b[2J\u009b0m\u202eevil\n\ttab\\"


def objects(cluster, *words):
    return [json.loads(line) for line in cluster.cli(*words, "--json").stdout.splitlines()]


def found(cluster, *words):
    return [message["body"] for message in objects(cluster, *words)]


def table(cluster, *words):
    """The first table's rows as dicts, cut at its headings, which fails unless it is aligned."""
    heading, *rows = cluster.cli(*words).stdout.split("\n\n")[0].splitlines()
    columns = list(re.finditer(r"\S+( \S+)*", heading))
    ends = [column.start() for column in columns[1:]] + [None]
    return [
        {c[0]: row[c.start() : end].rstrip() for c, end in zip(columns, ends, strict=True)}
        for row in rows
        if len(row) > columns[-1].start()
    ]


def fails(cluster, code, fault, *words):
    done = cluster.cli(*words, check=False)
    assert (done.returncode, fault in done.stderr) == (code, True), done


def next_millisecond():
    """A time after every message so far, and before every later one."""
    moment = now_ms() + 1
    wait_until(lambda: now_ms() > moment, interval=0.001)
    return moment


@pytest.fixture
def two_groups(cluster):
    nodes = [cluster.node(brokerName=name) for name in ("broker-a", "broker-b")]
    cluster.cli("topic", "create", "orders", "--queues", 2)
    return [node.client for node in nodes]


def test_a_topic_shows_its_queues_and_readers(cluster, two_groups):
    a, b = two_groups
    b.send_many("orders", "xyz", queue=1)
    a.commit("billing", "orders", 0, 0)
    (topic,) = objects(cluster, "topic", "show", "orders")
    assert [(q["broker"], q["queue"], q["end"]) for q in topic["queues"]] == [
        *[("broker-a", 0, 0), ("broker-a", 1, 0), ("broker-b", 0, 0), ("broker-b", 1, 3)]
    ]
    assert topic["groups"] == ["billing"]
    assert [(t["topic"], t["messages"]) for t in objects(cluster, "topic", "list")] == [
        ("orders", 3)
    ]
    assert "Read by billing" in cluster.cli("topic", "show", "orders").stdout


def test_changing_a_topic_keeps_what_is_not_mentioned(cluster, client):
    client.create_topic("orders", 2, order=True)
    cluster.cli("config", "set", "brokerPermission=4")
    cluster.cli("topic", "create", "orders", "--queues", 3)
    topic = client.topics()["orders"]
    assert (topic["order"], topic["perm"], topic["readQueueNums"]) == (True, 6, 3)
    cluster.cli("config", "set", "brokerPermission=6")
    cluster.cli("topic", "create", "orders", "--allow", "write")
    assert table(cluster, "topic", "show", "orders")[0]["ALLOWS"] == "write"


@pytest.mark.parametrize("written", [2, 6])
def test_changing_a_topic_keeps_its_own_number_of_queues_to_write(cluster, client, written):
    client.create_topic("orders", 4, writeQueueNums=written)
    for words in ((), ("--keep", "30d"), ("--allow", "both")):
        cluster.cli("topic", "create", "orders", *words)
        topic = client.topics()["orders"]
        assert (topic["readQueueNums"], topic["writeQueueNums"]) == (4, written)
    fewer = max(written, 4) - 1
    fails(cluster, FAILED, "would hide", "topic", "create", "orders", "--queues", fewer)


def test_lag_counts_a_replica_group_where_the_group_has_no_offset(cluster, two_groups):
    a, b = two_groups
    a.send_many("orders", "abc")
    a.send("unread", "is not the group's")
    b.send("orders", "d")
    b.commit("billing", "orders", 0, 1)
    assert [r["LAG"] for r in table(cluster, "group", "show", "billing")] == ["3", "0", "0", "0"]
    fails(cluster, FAILED, "billing lags by 3", "group", "list", "--max-lag", 0)


def test_lag_sums_over_replica_groups(cluster, two_groups):
    a, b = two_groups
    a.send_many("orders", "abc")
    b.send_many("orders", "defg", queue=1)
    a.commit("billing", "orders", 0, 1)
    b.commit("billing", "orders", 1, 1)
    for client in two_groups:
        client.heartbeat("till-1", "billing", {"orders": "paid"})
    a.create_group("idle")

    rows = table(cluster, "group", "list")
    assert [(r["GROUP"], r["CONSUMERS"], r["LAG"], r["TOPICS"]) for r in rows] == [
        *[("billing", "1", "5", "orders"), ("idle", "0", "0", "-")]
    ]
    assert [r["LAG"] for r in table(cluster, "group", "show", "billing")] == ["2", "0", "0", "3"]
    (group,) = objects(cluster, "group", "list", "--topic", "orders")
    assert group["waitingSinceMs"] == a.pull("orders", offset=1).records[0].store_ms
    assert [consumer["id"] for consumer in group["consumers"]] == ["till-1"]

    cluster.cli("group", "list", "--max-lag", 5)
    fails(cluster, FAILED, "billing lags by 5", "group", "list", "--max-lag", 4)
    fails(cluster, FAILED, "no consumer group 'biling'", "group", "show", "biling")
    fails(cluster, USAGE, "illegal character", "group", "show", "a b")


def test_expired_messages_are_no_lag(cluster):
    node = cluster.node(mappedFileSizeCommitLog=65536, **EXPIRE_AT_ONCE)
    node.client.create_topic("orders", 1)
    node.client.commit("billing", "orders", 0, 0)
    node.client.send_many("orders", [bytes(8000)] * 30)

    def lag_is_what_is_retained():
        first = node.client.min_offset("orders")
        return first and objects(cluster, "group", "show", "billing")[0]["lag"] == 30 - first

    wait_until(lag_is_what_is_retained)


def test_resets(cluster, two_groups):
    a, b = two_groups

    def offsets():
        return [client.committed("billing", "orders") for client in two_groups]

    for client in two_groups:
        client.send_many("orders", "ab")
    middle = next_millisecond()
    a.send_many("orders", "cde")
    for client in two_groups:
        client.commit("billing", "orders", 0, 1)

    reset = ("group", "reset", "billing", "orders")
    printed = cluster.cli(*reset, "--to", "end", "--dry-run").stdout
    assert "would get 0 messages again and skip 5" in printed and offsets() == [1, 1]
    moment = datetime.fromtimestamp(middle / 1000 + 0.0001, UTC).isoformat(timespec="milliseconds")
    for where, expected in [("end", [5, 2]), (moment, [2, 2]), ("1h", [0, 0]), (middle, [2, 2])]:
        cluster.cli(*reset, "--to", where)
        assert offsets() == expected, where
    (moves,) = objects(cluster, *reset, "--queue", 0, "--offset", 4, "--broker", "broker-a")
    assert [(move["from"], move["to"]) for move in moves] == [(2, 4)] and offsets() == [4, 2]

    fails(cluster, FAILED, "one queue only", *reset, "-q", 0, "-o", 1)
    fails(cluster, FAILED, "from offset 0 to 2", *reset, "-q", 0, "-o", 3, "-b", "broker-b")
    fails(cluster, FAILED, "no such queue", *reset, "-q", 2, "--to", "start")
    fails(cluster, USAGE, "is no time", *reset, "--to", "2030-02-30")
    fails(cluster, USAGE, "say where to", *reset)
    assert offsets() == [4, 2]


def test_a_reset_reaches_a_replica_group_that_has_not_met_the_consumers(cluster, two_groups):
    a, b = two_groups
    a.commit("billing", "orders", 0, 0)
    b.send("orders", "skipped")
    cluster.cli("group", "reset", "billing", "orders", "--to", "end")
    assert b.committed("billing", "orders") == 1


def test_the_life_of_a_group(cluster, node, client):
    client.send("orders", "a")
    client.create_group("billing", retryQueueNums=2)
    cluster.cli("group", "create", "billing", "--retries", 5, "--pause")
    assert "consumeEnable" in client.try_pull("orders", group="billing").remark
    cluster.cli("group", "create", "billing", "--resume")
    group = client.groups()["billing"]
    assert (group["retryMaxTimes"], group["retryQueueNums"]) == (5, 2)
    send_back(
        client, client.pull("orders", group="billing", commitOffset=1).records[0], "billing", -1
    )

    with node.connect() as consumer:
        consumer.heartbeat("till-1", "billing", {"orders": "*"}, producer_group="tills")
        assert [row["CLIENT"] for row in table(cluster, "producers")] == ["till-1"]
        fails(cluster, FAILED, "has consumers", "group", "delete", "billing")
    wait_until(lambda: not client.consumers("billing"))
    cluster.cli("group", "delete", "billing")
    assert "billing" not in client.groups() and client.committed("billing", "orders") is None
    assert not [topic for topic in client.topics() if topic.endswith("billing")]


def test_finding_by_id_key_time_and_place(cluster, two_groups):
    a, b = two_groups
    a.send("orders", "one", properties={"KEYS": "k1 shared"})
    start = next_millisecond()
    second = b.send("orders", "two", queue=1, properties={"KEYS": "shared", "UNIQ_KEY": "ID-2"})
    end = next_millisecond()
    a.send("orders", zlib.compress(b"three"), queue=1, sysFlag=1, properties={"KEYS": "shared"})

    for words, expected in [
        (["orders", "--key", "shared"], ["one", "two", "three"]),
        (["orders", "--key", "shared", "--count", 1], ["three"]),
        (["orders", "--key", "shared", "--until", end], ["one", "two"]),
        (["orders", "--id", "ID-2"], ["two"]),
        (["orders", "--id", second.msg_id], ["two"]),
        (["--id", second.msg_id.lower()], ["two"]),
        (["orders", "--since", start], ["two", "three"]),
        (["orders", "--since", start, "--until", end], ["two"]),
        (["orders", "--since", "1h", "--count", 2], ["one", "two"]),
        (["orders", "--at", "broker-b/1@0"], ["two"]),
    ]:
        assert found(cluster, "find", *words) == expected, words
    rows = table(cluster, "find", "orders", "--key", "shared")
    assert [(row["BROKER"], row["KEYS"]) for row in rows][0] == ("broker-a", "k1 shared")
    assert "oldest 1;" in cluster.cli("find", "orders", "-s", "1h", "-c", 1).stderr
    assert re.search(r"Body +two\n", cluster.cli("find", "orders", "--id", "ID-2").stdout)

    fails(cluster, NOT_FOUND, "no message", "find", "orders", "--key", "absent")
    fails(cluster, NOT_FOUND, "no message", "find", "orders", "--at", "0@9")
    fails(cluster, NOT_FOUND, "name the topic", "find", "--id", "ID-2")
    fails(cluster, USAGE, "search by one of", "find", "orders")
    fails(cluster, USAGE, "is no place", "find", "orders", "--at", "7")
    fails(cluster, FAILED, "no topic 'absent'", "find", "absent", "--key", "k")


def test_an_offset_id_outlives_the_node_that_it_names(cluster):
    master, slave = cluster.group()
    sent = master.client.send("orders", "kept")
    wait_settled(cluster, [master, slave])
    master.kill()
    assert found(cluster, "find", "--id", sent.msg_id) == ["kept"]


def test_tail_merges_queues_and_follows(cluster, two_groups):
    for number in range(6):
        two_groups[number % 2].send("orders", f"old {number}", queue=number // 3)
        next_millisecond()
    assert found(cluster, "tail", "orders", "-c", 4) == [f"old {number}" for number in range(2, 6)]

    command = [GANTRY, "tail", "orders", "-f", "-c", 1, "-n", cluster.namesrv]
    tail = cluster.add(Process, "tail", command).spawn()
    tail.wait_for_log("old 5")
    two_groups[0].send("orders", "new", properties={"TAGS": "paid"})
    tail.wait_for_log(r"broker-a/0@2  TAGS=paid  new\n")
    assert tail.stop() == 0 and len(tail.log().splitlines()) == 2


def on_a_terminal(cluster, *words):
    leader, follower = pty.openpty()
    command = [GANTRY, *words, "-n", cluster.namesrv]
    subprocess.run(command, stdout=follower, stderr=follower, check=True, timeout=60)
    os.close(follower)
    shown = b""
    try:
        while part := os.read(leader, 65536):
            shown += part
    except OSError:  # How a terminal says that its last user has gone.
        os.close(leader)
    return shown.decode().replace("\r\n", "\n")


def test_a_message_cannot_act_on_the_terminal(cluster, client):
    client.send("orders", HOSTILE, properties={"KEYS": "k", "TAGS": HOSTILE, HOSTILE: HOSTILE})
    client.send("orders", b"\xff\x00", properties={"KEYS": "k"})
    search = ("find", "orders", "-k", "k")
    for words in [("consume", "orders"), ("tail", "orders"), search, (*search, "--full")]:
        shown = on_a_terminal(cluster, *words)
        assert ESCAPED in shown and r"\xff\x00" in shown, words
        assert shown.replace("\n", "").isprintable(), words

    lines = on_a_terminal(cluster, *search, "--json").splitlines()
    text, binary = map(json.loads, lines)
    assert lines[0].isprintable() and text["body"] == text["properties"][HOSTILE] == HOSTILE
    assert base64.b64decode(binary["bodyBase64"]) == b"\xff\x00"
    piped = cluster.cli("consume", "orders", stdin=b"").stdout
    assert piped == HOSTILE.encode() + b"\n\xff\x00\n"


def bury(client, texts, group="billing"):
    client.create_topic("orders", 1)
    start = client.max_offset("orders")
    client.send_many("orders", texts)
    for record in client.read_queue("orders", offset=start):
        send_back(client, record, group, level=-1)


def test_dead_letters_are_resent_once_and_to_their_group_only(cluster, node, client):
    client.create_group("billing")
    assert "No dead letters" in cluster.cli("dead-letters", "list", "billing").stderr
    fails(cluster, FAILED, "no consumer group", "dead-letters", "resend", "biling")
    texts = [f"m{number}" for number in range(40)]
    bury(client, texts)
    lock(client, "ordered-consumer", "orders", [0], "billing")

    first = table(cluster, "dead-letters", "list", "billing")[0]
    assert (first["TOPIC"], first["TRIES"], first["BODY"]) == ("orders", "1", "m0")
    assert table(cluster, "group", "list")[0]["DEAD LETTERS"] == "40"
    assert "Dropped 2 " in cluster.cli("dead-letters", "drop", "billing", "-c", 2).stdout
    assert "Resent 1 " in cluster.cli("dead-letters", "resend", "billing", "-c", 1).stdout
    assert found(cluster, "dead-letters", "list", "billing", "-c", 100) == texts[3:]
    assert "Resent 37 " in cluster.cli("dead-letters", "resend", "billing").stdout
    assert "Resent 0 " in cluster.cli("dead-letters", "resend", "billing").stdout
    cluster.cli("dead-letters", "resend", "billing", "--id", first["ID"])
    fails(cluster, NOT_FOUND, "no dead letter", "dead-letters", "resend", "billing", "-i", "x")

    resent = client.read_queue("%RETRY%billing")
    assert [record.body.decode() for record in resent] == [*texts[2:], "m0"]
    assert (resent[-1].properties["UNIQ_KEY"], resent[-1].reconsume_times) == (first["ID"], 0)
    assert client.max_offset("orders") == 40
    assert found(cluster, "dead-letters", "list", "billing", "--all", "-c", 100) == texts


def test_a_slow_resend_shows_progress_and_a_refused_one_loses_nothing(cluster):
    node = cluster.node(start=False)
    disk = Disk(node)
    client = node.start().client
    bury(client, "abcdef")
    cluster.cli("config", "set", "brokerPermission=4")
    fails(cluster, FAILED, "forbids writing", "dead-letters", "resend", "billing")
    cluster.cli("config", "set", "brokerPermission=6")
    disk.slow_syncs(0.25)
    done = cluster.cli("dead-letters", "resend", "billing")
    assert re.fullmatch(r"(\d of 6 dead letters\n)+", done.stderr)
    assert b"".join(bodies(node, "%RETRY%billing")) == b"abcdef"


@pytest.mark.jvm
def test_a_stock_consumer_gets_a_resent_letter_under_its_topic(cluster, client):
    bury(client, ["poison"])
    client.commit("billing", "orders", 0, 1)
    cluster.cli("dead-letters", "resend", "billing")
    consumer = cluster.driver(JAVA_5).start("Consume", topic="orders", group="billing")
    (message,) = consumer.wait_for("received")
    assert (message["topic"], message["body"], message["reconsumeTimes"]) == ("orders", "poison", 0)


def test_live_settings_and_figures(cluster):
    master, slave = cluster.group()
    cluster.cli("config", "set", "fileReservedTime=24", "deleteWhen=01;13")
    wait_settled(cluster, [master, slave])
    cluster.cli("config", "set", "fileReservedTime=48", "--only", slave.address)
    assert master.client.settings()["deleteWhen"] == "01;13"
    rows = table(cluster, "config", "show", "reserved")
    assert {(row["ON"], row["VALUE"]) for row in rows} == {
        *[(master.address, "24"), (slave.address, "48")]
    }
    changed = {row["KEY"]: row for row in table(cluster, "config", "show")}
    assert changed["deleteWhen"]["ON"] == "all" and "flushDiskType" not in changed
    fails(cluster, FAILED, "listenPort", "config", "set", "fileReservedTime=1", "listenPort=5")
    assert master.client.settings()["fileReservedTime"] == "24"
    fails(cluster, NOT_FOUND, "no key contains", "config", "show", "absent")

    cluster.cli("config", "set", "--nameservers", "orderMessageEnable=true")
    (row,) = table(cluster, "config", "show", "--nameservers", "orderMessageEnable")
    assert (row["ON"], row["VALUE"]) == (cluster.namesrv, "true")

    (figures,) = objects(cluster, "stats", "--only", master.address)
    stored = master.client.runtime_info()["msgPutTotalTodayNow"]
    assert figures["values"]["msgPutTotalTodayNow"] == stored
    fails(cluster, UNREACHABLE, "refused", "stats", "--only", f"127.0.0.1:{cluster.port()}")


def test_the_commands_of_the_operations_page_run_as_written(cluster):
    client = controlled_group(cluster)[0].client
    bury(client, "abc")
    client.send("orders", "paid", properties={"KEYS": "order-1042"})
    (cluster.folder / "deploy").symlink_to(ROOT / "deploy")
    blocks = re.findall(
        r"```sh\n(.*?)```", (ROOT / "docs" / "operations.md").read_text(), re.DOTALL
    )
    lines = [shlex.split(line, comments=True) for line in "".join(blocks).splitlines()]
    assert len(lines) > 20
    for program, *words in lines:
        assert program == "gantry"
        # The machine's own disk may be full, or in memory.
        cluster.cli(*words, *["--ignore", "disk,no-sync"] * (words[0] == "doctor"))
