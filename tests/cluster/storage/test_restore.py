"""gantry restore from a backup."""

import os
import re
import shlex
import shutil

import pytest
from harness import Request, wait_until
from harness.client import GROUP, now_ms
from harness.damage import count, segment_path
from harness.faults import Disk
from harness.features import COMMIT, decide, send_back, send_half
from harness.groups import EVERY_HOUR, assert_identical, bodies, controlled_group
from harness.paths import ROOT

TOPIC = "Orders"
SETTINGS = {
    "mappedFileSizeCommitLog": 64 << 10,
    "deleteWhen": EVERY_HOUR,
    "cleanResourceInterval": 20,
    "checkpointInterval": 20,
    "messageDelayLevel": "1s",
}


def moment():
    """Returns a time after all that has been stored, and before all that will be."""
    time_ms = now_ms()
    wait_until(lambda: now_ms() > time_ms, "the next millisecond", interval=0.001)
    return time_ms


def expire_log(cluster, nodes, last):
    cluster.cli("config", "set", "fileReservedTime=0")
    for node in nodes:
        wait_until(lambda n=node: count(n, "commitLogMinOffset") > last.log_offset, "the log to go")
        # The file goes a little later, and a backup would still copy it.
        wait_until(lambda n=node: not segment_path(n, last.log_offset).exists(), "its file to go")
    cluster.cli("config", "set", "fileReservedTime=72")


def await_checkpoint_after(node, last):
    folder = node.store / "checkpoints"
    wait_until(
        lambda: any(int(p.name[:20]) > last.log_offset for p in folder.iterdir()),
        "a checkpoint in the last segment",
    )


def essence(record):
    return record.body, record.born_ms, record.flag, record.properties["UNIQ_KEY"]


def test_a_deleted_topic_comes_back_from_the_archive_and_the_log(cluster):
    node = cluster.node(**SETTINGS)
    client = node.client
    client.send(TOPIC, "of an earlier topic", 2)
    client.delete_topic(TOPIC)
    cluster.cli("topic", "create", TOPIC, "--queues", 3, "--keep", "30d")
    old = client.send_many(TOPIC, [os.urandom(4000) for _ in range(40)], flag=7)
    cluster.cli("topic", "purge", TOPIC, "-q", 0, "-o", 5, "-y")
    client.commit("billing", TOPIC, 0, 12)
    client.send_many("Filler", [bytes(20_000)] * 4)
    expire_log(cluster, [node], old[-1])
    client.send(TOPIC, "delayed", 1, {"DELAY": "1"})
    decide(client, send_half(client, TOPIC, b"decided"), COMMIT)
    wait_until(lambda: bodies(node, TOPIC, 1) == [b"delayed"], "the delayed message")
    held = [[essence(r) for r in client.read_queue(TOPIC, queue)] for queue in range(3)]
    assert [len(queue) for queue in held] == [36, 1, 0]
    cluster.cli("topic", "delete", TOPIC)
    cluster.cli("store", "backup", node.store, "backup")

    asked = cluster.cli("restore", "backup", "--topic", TOPIC, check=False).stderr
    assert re.match(r"(?s).*newest record is from .* ago.*was deleted.*37 messages.*--yes", asked)
    assert TOPIC not in client.topics()
    assert "Restored 37" in cluster.cli("restore", "backup", "--topic", TOPIC, "--yes").stdout
    assert [[essence(r) for r in client.read_queue(TOPIC, queue)] for queue in range(3)] == held
    assert client.committed("billing", TOPIC) == 12 - 5
    topic = client.topics()[TOPIC]
    assert (topic["perm"], topic["writeQueueNums"]) == (6, 3)
    assert topic["attributes"] == {"reserve.time": "720"}
    assert "--as" in cluster.cli("restore", "backup", "-t", TOPIC, "-y", check=False).stderr
    assert cluster.cli("restore", "backup", "-t", "Other", "-y", check=False).returncode == 4

    next((cluster.folder / "backup" / "archive").iterdir()).unlink()
    assert cluster.cli(
        "restore", "backup", "-t", TOPIC, "--as", "Holed", "-y", check=False
    ).returncode
    assert "Holed" not in client.topics()


@pytest.mark.parametrize("newest", [[], [b"in the log"]], ids=["at the end", "in the middle"])
def test_what_left_the_log_after_a_deletion_is_named_and_hides_no_older_message(cluster, newest):
    node = cluster.node(**SETTINGS)
    client = node.client
    for topic in (TOPIC, "Filler"):
        cluster.cli("topic", "create", topic, "--keep", "30d")
    archived = [b"a", b"b", b"c"]
    last = client.send_many(TOPIC, archived)[-1]
    client.send_many("Filler", [bytes(40_000)] * 2)
    expire_log(cluster, [node], last)
    lost = client.send_many(TOPIC, "de")[-1]
    last = client.send_many("Filler", [bytes(40_000)] * 2)[-1]
    await_checkpoint_after(node, last)
    client.send_many(TOPIC, newest)
    client.commit("billing", TOPIC, 0, 2)
    client.commit("shipping", TOPIC, 0, 5)
    until_ms = moment()
    client.delete_topic(TOPIC)
    expire_log(cluster, [node], lost)
    cluster.cli("store", "backup", node.store, "backup")

    told = cluster.cli("restore", "backup", "--topic", TOPIC, "--yes").stderr
    assert bodies(node, TOPIC) == archived + newest
    assert "lacks 2 messages" in told
    assert [client.committed(group, TOPIC) for group in ("billing", "shipping")] == [2, 3]
    told = cluster.cli("restore", "backup", "--into", "whole", "--until", until_ms).stderr
    assert re.search(f"deleted later.*{TOPIC}", told)
    node.wipe()
    (cluster.folder / "whole").rename(node.store)
    client = node.start(namesrvAddr="").client
    assert "from 3 to 4 left the log unarchived" in client.try_pull(TOPIC, offset=3).remark


def test_a_drained_group_is_refused_as_a_target(cluster, node):
    node.client.send(TOPIC, "a")
    drained = cluster.node(brokerName="broker-b")
    cluster.cli("broker", "drain", "broker-b", "--grace", 0)
    words = ("restore", node.store, "--topic", TOPIC, "--as", "Copy", "--yes", "--broker")
    assert "is drained or read-only" in cluster.cli(*words, "broker-b", check=False).stderr
    assert "Copy" not in drained.client.topics()
    cluster.cli(*words, "broker-a")
    assert bodies(node, "Copy") == [b"a"]


def test_a_topic_comes_back_as_it_was_before_an_accident(cluster, node):
    node.client.send_many(TOPIC, "abc")
    before_purge = moment()
    node.client.send(TOPIC, "d")
    cluster.cli("topic", "purge", TOPIC, "-q", 0, "-o", 2, "-y")
    moment()
    node.client.delete_topic(TOPIC)
    node.client.send(TOPIC, "made again by a producer")

    restore = ("restore", node.store, "--topic", TOPIC, "--yes", "--as")
    hint = re.search(r"--until (\d+)", cluster.cli(*restore, "Now").stderr)
    cluster.cli(*restore, "Deleted", "--until", hint[1])
    cluster.cli(*restore, "Purged", "--until", before_purge)
    assert bodies(node, "Now") == [b"made again by a producer"]
    assert bodies(node, "Deleted") == [b"c", b"d"]
    assert bodies(node, "Purged") == [b"a", b"b", b"c"]


def test_a_deleted_topic_comes_back_whole_although_its_producer_never_paused(cluster, node):
    """The last message, the deletion and the next message mostly share a millisecond."""
    client = node.client
    client.send(TOPIC, "first")
    node.freeze()
    started = [
        client.start_send(TOPIC, "last"),
        client.start(Request.DELETE_TOPIC_IN_BROKER, {"topic": TOPIC}),
        client.start_send(TOPIC, "made again"),
    ]
    node.thaw()
    for opaque in started:
        client.finish(opaque).ok()
    restore = ("restore", node.store, "--topic", TOPIC, "--yes", "--as")
    hint = re.search(r"--until (\d+)", cluster.cli(*restore, "Now").stderr)
    cluster.cli(*restore, "Deleted", "--until", hint[1])
    assert bodies(node, "Deleted") == [b"first", b"last"]


def test_a_dead_letter_with_the_largest_properties_comes_back(cluster, node):
    letters = f"%DLQ%{GROUP}"
    sent = node.client.send(TOPIC, "large", properties={"filler": "x" * 30_550})
    send_back(node.client, node.client.view(sent.log_offset), level=-1)
    cluster.cli("restore", node.store, "--topic", letters, "--as", "Letters", "--yes")
    assert bodies(node, "Letters") == [b"large"]


def test_a_restore_from_the_running_nodes_folder_does_not_read_what_it_has_sent(cluster, node):
    messages = [b"%d" % n for n in range(1500)]
    node.client.send_many(TOPIC, messages)
    node.client.send_many("Filler", [bytes(600_000)] * 8)  # More than the walk checks in one step.
    cluster.cli("topic", "delete", TOPIC)
    cluster.cli("restore", node.store, "--topic", TOPIC, "--yes")
    assert bodies(node, TOPIC) == messages


def test_records_of_a_clock_that_was_ahead_do_not_end_a_restore_early(cluster):
    node = cluster.node(start=False)
    disk = Disk(node)
    node.start().client.send(TOPIC, "a")

    def stored_ahead_ms():
        return node.client.view(node.client.send(TOPIC, "b").log_offset).store_ms - now_ms()

    disk.shift_clock(3600)
    wait_until(lambda: stored_ahead_ms() > 60_000, "the wrong time")
    disk.shift_clock(0)
    wait_until(lambda: stored_ahead_ms() < 60_000, "the right time")
    wanted, until = bodies(node, TOPIC), moment()
    node.client.send(TOPIC, "too late")
    cluster.cli("restore", node.store, "--topic", TOPIC, "--as", "Copy", "--until", until, "--yes")
    assert bodies(node, "Copy") == wanted
    node.stop()
    cluster.cli("restore", node.store, "--into", cluster.folder / "whole", "--until", until)
    node.wipe()
    (cluster.folder / "whole").rename(node.store)
    assert bodies(node.start(namesrvAddr=""), TOPIC) == wanted


def test_a_deleted_consumer_groups_offsets_do_not_come_back(cluster, node):
    node.wait_for_log("now writes record format")
    node.client.send_many(TOPIC, "abc")
    for group in ("billing", "shipping"):
        node.client.commit(group, TOPIC, 0, 2)
    cluster.cli("group", "delete", "billing")
    cluster.cli("topic", "delete", TOPIC)
    cluster.cli("restore", node.store, "--topic", TOPIC, "--yes")
    assert [node.client.committed(group, TOPIC) for group in ("billing", "shipping")] == [None, 2]


def test_a_log_in_its_own_folder_is_a_source_and_an_unfinished_backup_is_none(cluster):
    log = ("--commitlog", cluster.folder / "log")
    node = cluster.node(storePathCommitLog=log[1])
    node.client.send(TOPIC, "a")
    cluster.cli("restore", node.store, *log, "--topic", TOPIC, "--as", "Copy", "--yes")
    assert bodies(node, "Copy") == [b"a"]
    cluster.cli("restore", node.store, *log, "--into", "monday")
    (cluster.folder / "monday").rename(cluster.folder / "monday.partial")
    for words in (
        ("store", "verify", "monday.partial"),
        ("restore", "monday.partial/", "--into", "x"),
    ):
        assert "was interrupted" in cluster.cli(*words, check=False).stderr


def test_a_group_goes_back_to_a_time_with_what_was_archived_since(cluster):
    master, slave = nodes = controlled_group(cluster, size=2, **SETTINGS)
    client = master.client
    cluster.cli("topic", "create", TOPIC, "--keep", "30d")
    messages = [os.urandom(4000) for _ in range(40)]
    old = client.send_many(TOPIC, messages)
    last = client.send_many("Filler", [bytes(40_000)] * 2)[-1]
    await_checkpoint_after(slave, last)
    client.commit("billing", TOPIC, 0, 7)
    client.send(TOPIC, "before")
    until_ms = moment()
    client.send(TOPIC, "after")
    client.commit("billing", TOPIC, 0, 42)
    expire_log(cluster, nodes, old[-1])
    client.delete_topic("Filler")
    cluster.cli("store", "backup", slave.store, "backup")

    too_early = cluster.cli("restore", "backup", "--into", "never", "--until", "1h", check=False)
    assert "the earliest is" in too_early.stderr and not list(cluster.folder.glob("never*"))
    cluster.cli("restore", "backup", "--into", "restored", "--until", until_ms)
    assert not (cluster.folder / "restored").stat().st_mode & 0o007, "its log may hold secrets"
    cluster.cli("store", "verify", "restored")
    for node in nodes:
        node.wipe()
    shutil.copytree(cluster.folder / "restored", master.store)
    for node in nodes:
        node.start()
    master.wait_for_log("not in the in-sync set")
    cluster.cli("recover", "--yes", "broker-a")
    assert_identical(cluster, nodes)
    for node in nodes:
        wait_until(lambda n=node: bodies(n, TOPIC) == [*messages, b"before"], "the history")
    assert master.client.committed("billing", TOPIC) == 7
    assert "Filler" in master.client.topics()


def test_the_manuals_commands_run_as_written(cluster, node):
    def commands(page, heading):
        section = (ROOT / "docs" / page).read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
        lines = re.findall(r"(?m)^gantry (.*)", section)
        assert lines
        return [line.replace("/mnt/backups/", "").replace("~/", "") for line in lines]

    for line in commands("retention.md", "A topic's own retention"):
        cluster.cli(*shlex.split(line, comments=True))
    node.client.send("orders", "a")
    cluster.cli("store", "backup", node.store, "monday")
    cluster.cli("topic", "delete", "orders")
    for line in commands("backup.md", "Restoring"):
        cluster.cli(*shlex.split(line, comments=True))
    assert bodies(node, "orders") == [b"a"]
