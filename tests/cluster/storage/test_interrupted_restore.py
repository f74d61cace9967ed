"""A restore of a topic that is stopped half-way, and run again."""

import json
import os
import pty
import subprocess

import pytest
from harness import GANTRY, Request, Response, wait_until
from harness.access import SHOP, acl_settings
from harness.faults import Disk
from harness.groups import bodies

TOPIC = "Orders"
QUEUES = [[b"%d-%d" % (queue, n) for n in range(size)] for queue, size in enumerate((700, 900, 5))]


def interrupt_restore(cluster, from_backup):
    """Returns the node and the restore's words."""
    node = cluster.node(start=False, flushDiskType="SYNC_FLUSH")
    disk = Disk(node)
    client = node.start().client
    cluster.cli("topic", "create", TOPIC, "--queues", 3, "--keep", "30d")
    for queue, messages in enumerate(QUEUES):
        client.send_many(TOPIC, messages, queue=queue)
    client.commit("billing", TOPIC, 1, 800)
    cluster.cli("topic", "delete", TOPIC)
    source = cluster.folder / "backup" if from_backup else node.store
    if from_backup:
        cluster.cli("store", "backup", node.store, source)
    words = ["restore", source, "--topic", TOPIC, "--yes"]

    disk.slow_syncs(0.2)
    command = cluster.spawn("restore", [GANTRY, *words], {"NAMESRV_ADDR": cluster.namesrv})
    wait_until(lambda: TOPIC in client.topics() and client.max_offset(TOPIC), interval=0.002)
    disk.hold_syncs()
    command.kill()
    disk.heal()
    client.send("Other", "after all that the command sent")
    assert client.topics()[TOPIC]["perm"] == 0
    return node, words


@pytest.mark.parametrize("from_backup", [True, False])
def test_a_restore_goes_on_where_it_was_stopped(cluster, from_backup):
    node, words = interrupt_restore(cluster, from_backup)
    assert "interrupted restore has sent" in cluster.cli(*words).stderr
    assert [bodies(node, TOPIC, queue) for queue in range(3)] == QUEUES
    assert node.client.committed("billing", TOPIC, 1) == 800
    assert node.client.topics()[TOPIC]["attributes"] == {"reserve.time": "720"}


def test_the_doctor_advises_repeating_it(cluster):
    _, words = interrupt_restore(cluster, from_backup=True)

    def cures(*more):
        lines = cluster.cli("doctor", "--json", *more, check=False).stdout.splitlines()
        return {f["trouble"]: f["cure"] for f in map(json.loads, lines) if f["subject"] == TOPIC}

    assert cures()["closed"].startswith("repeat that restore")
    assert cures("--topic", TOPIC)["no-route"].startswith("finish its restore")
    cluster.node(brokerName="broker-b").client.create_topic(TOPIC, 3)
    wait_until(lambda: cures().get("drift", "").startswith("finish its restore"))
    cluster.cli(*words, "--broker", "broker-a")
    assert "closed" not in cures()


def test_it_does_not_take_a_producers_message_for_one_of_its_own(cluster):
    node, words = interrupt_restore(cluster, from_backup=True)
    # The command sends ahead of its answers, so it may have reached the last queue.
    held = node.client.max_offset(TOPIC, 2)
    assert node.client.try_send(TOPIC, "too early").code == Response.NO_PERMISSION
    node.client.create_topic(TOPIC, 3)
    node.client.send(TOPIC, QUEUES[2][held % len(QUEUES[2])], queue=2)
    node.client.create_topic(TOPIC, 3, perm=0)
    refusal = cluster.cli(*words, check=False).stderr
    assert "--as" in refusal and node.client.max_offset(TOPIC, 2) == held + 1
    cluster.cli(*refusal.split("until: gantry ")[1].split())
    assert len(bodies(node, TOPIC, 2)) == held + 1


def test_a_refused_message_leaves_no_gap_and_a_quota_only_slows_it(cluster, node):
    messages = [b"a", bytes(3000), *(b"%d" % n for n in range(150))]
    node.client.send_many(TOPIC, messages)
    cluster.cli("topic", "delete", TOPIC)
    words = ["restore", node.store, "--topic", TOPIC, "--yes"]
    cluster.cli("config", "set", "maxMessageSize=2000")
    assert "maxMessageSize" in cluster.cli(*words, check=False).stderr
    assert node.client.max_offset(TOPIC) == 1
    cluster.cli("config", "unset", "maxMessageSize")
    cluster.cli("quota", "set", "topic", TOPIC, "sendMessages=45")
    cluster.cli(*words)
    assert bodies(node, TOPIC) == messages


def test_a_topic_that_a_producer_makes_while_the_question_stands_stays_open(cluster, node):
    node.client.send(TOPIC, "old")
    cluster.cli("topic", "delete", TOPIC)
    keyboard, terminal = pty.openpty()
    words = [GANTRY, "restore", node.store, "--topic", TOPIC, "-n", cluster.namesrv]
    with subprocess.Popen(words, stdin=terminal, stderr=terminal) as command:
        os.close(terminal)
        shown = b""
        while b"Go ahead?" not in shown:
            shown += os.read(keyboard, 1000)
        node.client.send(TOPIC, "new")
        os.write(keyboard, b"y\n")
    os.close(keyboard)
    assert command.returncode == 1 and bodies(node, TOPIC) == [b"new"]


def test_only_who_may_open_a_topic_may_fill_a_closed_one(cluster):
    cluster.defaults |= acl_settings(cluster.folder)
    node = cluster.node()
    node.client.create_topic(TOPIC, perm=0)
    restored = {"code": Request.SEND_MESSAGE, "gantryRestoredAt": 0}
    assert node.connect(SHOP).try_send(TOPIC, "x", **restored).code == Response.NO_PERMISSION
    node.client.send(TOPIC, "x", **restored)
