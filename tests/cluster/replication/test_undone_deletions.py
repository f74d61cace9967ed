"""A deletion that too few replicas hold is undone only by an operator who has been told."""

import shutil

import pytest
from harness import wait_until
from harness.cluster import wait_writable
from harness.groups import bodies, controlled_group, wait_settled, wait_witnessed

PURGE = ("topic", "purge", "T", "--all", "--yes")
DELETE = ("topic", "delete", "T")
WARNING = "deleted messages would be served again"


def fill(cluster, nodes):
    nodes[0].wait_for_log("now writes record format")
    nodes[0].client.create_topic("T", 1)
    nodes[0].client.send("T", "old")
    wait_settled(cluster, nodes)
    return nodes


@pytest.mark.parametrize(
    ("command", "restarts"), [(PURGE, False), (DELETE, False), (PURGE, True)], ids=str
)
def test_a_promotion_that_would_undo_a_deletion_needs_force(cluster, command, restarts):
    master, slave = fill(cluster, cluster.group())
    slave.stop()
    cluster.cli(*command)
    if restarts:
        master.restart()
    master.kill()
    refusal = cluster.cli("promote", slave.start().address, check=False)
    assert refusal.returncode == 1 and WARNING in refusal.stderr, refusal
    assert WARNING in cluster.cli("promote", "--force", slave.address).stderr
    assert bodies(slave, "T") == [b"old"]

    wait_settled(cluster, [slave, master.start()])
    slave.kill()
    cluster.cli("promote", master.address)


@pytest.mark.parametrize("command", [PURGE, DELETE], ids=str)
def test_a_slave_that_has_only_missed_a_restart_after_a_deletion_is_promoted(cluster, command):
    master, slave = nodes = fill(cluster, cluster.group())
    cluster.cli(*command)
    wait_settled(cluster, nodes)
    slave.stop()
    master.restart(kill=True)
    master.kill()
    cluster.cli("promote", slave.start().address)


def test_a_slave_that_missed_a_deletion_does_not_lead_by_its_settings(cluster):
    master, slave = fill(cluster, cluster.group())
    slave.stop()
    cluster.cli(*PURGE)
    master.kill()
    slave.start(wait=False, brokerId=0, brokerRole="SYNC_MASTER").wait_for_log("will not lead")


def test_a_master_that_is_restored_from_before_a_deletion_waits(cluster):
    master, slave = fill(cluster, cluster.group())
    slave.stop()
    master.stop()
    shutil.copytree(master.store, cluster.folder / "backup")
    master.start()
    cluster.cli(*PURGE)
    master.wipe()
    shutil.copytree(cluster.folder / "backup", master.store)
    slave.start()
    master.start(wait=False).wait_for_log("knows of a deletion or purge")
    cluster.cli("promote", "--force", master.address)
    assert bodies(master, "T") == [b"old"]


def test_in_controller_mode_only_a_recovery_undoes_a_deletion_and_it_says_so(cluster):
    master, other, behind = fill(cluster, controlled_group(cluster))
    behind.stop()
    wait_writable(master)
    cluster.cli(*PURGE)
    wait_witnessed(cluster, master)
    master.freeze()
    other.kill()
    master.kill()
    behind.start(wait=False)

    def report():
        return " ".join(cluster.cli("recover", behind.address, check=False).stdout.split())

    wait_until(lambda: WARNING in report(), "recover to warn")
