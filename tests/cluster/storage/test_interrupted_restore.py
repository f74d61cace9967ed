"""A restore of a topic that is stopped half-way, and run again."""

import pytest
from harness import GANTRY, wait_until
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
    assert client.topics()[TOPIC]["perm"] == 2
    return node, words


@pytest.mark.parametrize("from_backup", [True, False])
def test_a_restore_goes_on_where_it_was_stopped(cluster, from_backup):
    node, words = interrupt_restore(cluster, from_backup)
    assert "interrupted restore has sent" in cluster.cli(*words).stderr
    assert [bodies(node, TOPIC, queue) for queue in range(3)] == QUEUES
    assert node.client.committed("billing", TOPIC, 1) == 800
    assert node.client.topics()[TOPIC]["attributes"] == {"reserve.time": "720"}


def test_it_does_not_take_a_producers_message_for_one_of_its_own(cluster):
    node, words = interrupt_restore(cluster, from_backup=True)
    # The command sends ahead of its answers, so it may have reached the last queue.
    held = node.client.max_offset(TOPIC, 2)
    node.client.send(TOPIC, QUEUES[2][held % len(QUEUES[2])], queue=2)
    assert "--as" in cluster.cli(*words, check=False).stderr
    assert node.client.max_offset(TOPIC, 2) == held + 1
