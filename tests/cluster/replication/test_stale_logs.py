"""Restored, copied and foreign stores on fixed roles."""

import re
import shutil

import pytest
from harness import Response, holds_for, wait_until
from harness.cluster import wait_writable
from harness.groups import (
    assert_identical,
    bodies,
    controlled_group,
    quarantined,
    status,
    wait_settled,
    wait_witnessed,
)

OLD = [b"old %d" % number for number in range(5)]
NEW = [b"new %d" % number for number in range(50)]


def group_with_messages(cluster, **options):
    nodes = cluster.group(**options)
    nodes[0].client.create_topic("T")
    wait_settled(cluster, nodes)
    nodes[0].client.send_many("T", OLD)
    wait_settled(cluster, nodes)
    return nodes


def back_up(cluster, node, with_state=False):
    """By `gantry store backup`, or as a snapshot of the whole folder."""
    backup = cluster.folder / "backup"
    if with_state:
        node.stop()
        shutil.copytree(node.store, backup)
        node.start()
    else:
        cluster.cli("store", "backup", node.store, backup)
    return backup


def restore(node, backup):
    node.wipe()
    shutil.copytree(backup, node.store)


def epoch(cluster, node):
    return status(cluster, node)["nodes"][node.address]["epoch"]


def follow_hint(cluster, node):
    """Runs the command that the node's log names."""
    hint = r"gantry (promote --force \S+)"
    cluster.cli(*wait_until(lambda: re.search(hint, node.log()))[1].split())


def test_a_backup_that_was_tried_out_deposes_nobody_and_joins_by_its_hint(cluster):
    master, slave = group_with_messages(cluster)
    copy = cluster.node(start=False, namesrvAddr=None)
    restore(copy, back_up(cluster, slave))
    for _ in range(2):
        copy.restart()
        copy.client.send("T", b"only a trial")
    copy.stop()
    master.client.send_many("T", NEW)
    before = epoch(cluster, master)

    copy.start(namesrvAddr=cluster.namesrv, brokerId=2, brokerRole="SLAVE")
    copy.wait_for_log("has run apart")
    master.client.send("T", b"still leading")
    assert epoch(cluster, master) == before
    assert "have parted" in cluster.cli("promote", copy.address, check=False).stderr
    cluster.cli("promote", slave.address)
    cluster.cli("promote", master.address)

    follow_hint(cluster, copy)
    assert assert_identical(cluster, [master, slave, copy]) is master
    assert bodies(copy, "T") == [*OLD, *NEW, b"still leading"]
    assert b"only a trial" in quarantined(copy)


def test_with_a_tried_backup_in_the_masters_place_the_hints_name_a_sound_node(cluster):
    first, master, last = nodes = group_with_messages(cluster, slaves=2)
    cluster.cli("promote", master.address)
    wait_settled(cluster, nodes)
    copy = cluster.node(start=False, namesrvAddr=None)
    restore(copy, back_up(cluster, master))
    copy.start().stop()
    master.client.send_many("T", NEW)
    wait_settled(cluster, nodes)
    wait_witnessed(cluster, master)
    restore(master, copy.store)
    master.start()

    hint = r"gantry promote (\S+\d)"
    named = {re.search(hint, cluster.cli(c, check=False).stdout)[1] for c in ("status", "doctor")}
    assert named <= {first.address, last.address}
    cluster.cli("promote", named.pop())
    follow_hint(cluster, master)
    assert_identical(cluster, nodes)
    assert bodies(master, "T") == [*OLD, *NEW]


@pytest.mark.parametrize("size", [1, 2])
def test_nodes_whose_volumes_are_all_missing_wait_for_them(cluster, size):
    nodes = cluster.group() if size > 1 else [cluster.node()]
    master = nodes[0]
    master.client.create_topic("T")
    master.client.send_many("T", OLD)
    wait_witnessed(cluster, master)
    for node in nodes:
        node.stop()
        node.store.rename(node.folder / "unmounted")
    for node in nodes:
        node.start(wait=False)
    master.wait_for_log("that no replica holds")
    assert not status(cluster, master)["writable"]

    for node in nodes:
        node.wipe()
        (node.folder / "unmounted").rename(node.store)
    for node in nodes:
        node.start()
    wait_settled(cluster, nodes)
    assert bodies(master, "T") == OLD


@pytest.mark.parametrize("command", ["status", "doctor"])
def test_the_hint_for_an_empty_master_with_no_replica_left_works(cluster, command):
    master, slave = group_with_messages(cluster)
    wait_witnessed(cluster, master)
    slave.kill()
    master.wipe()
    master.start(wait=False).wait_for_log("will not lead")
    hint = r"accept the loss with .gantry (promote --force \S+\d)"
    named = wait_until(lambda: re.search(hint, cluster.cli(command, check=False).stdout))
    cluster.cli(*named[1].split())
    assert status(cluster, master)["master"] == master.address


@pytest.mark.parametrize("has_witness", [True, False])
def test_going_back_to_fixed_roles_with_a_stale_master_cuts_nothing(cluster, has_witness):
    master, slave, stale = controlled_group(cluster)
    master.client.create_topic("T")
    master.client.send_many("T", OLD)
    wait_settled(cluster, [master, slave, stale])
    stale.stop()
    wait_settled(cluster, [master, slave])
    master.client.send_many("T", NEW)
    slave.stop()
    master.stop()
    if not has_witness:
        cluster.nameservers[0].wipe()
        cluster.nameservers[0].start()

    stale.start(wait=False, enableControllerMode=False, brokerId=0, brokerRole="SYNC_MASTER")
    stale.wait_for_log("cannot be sure" if has_witness else "master in epoch .*\\.1")
    for number, node in enumerate((master, slave), 1):
        node.start(enableControllerMode=False, brokerId=number, brokerRole="SLAVE")
    if not has_witness:
        master.wait_for_log("has run apart")
        cluster.cli("promote", "--force", master.address)
    assert bodies(assert_identical(cluster, [master, slave, stale]), "T") == [*OLD, *NEW]


@pytest.mark.parametrize("role", ["SLAVE", "ASYNC_MASTER"])
def test_a_stranger_affects_nobody(cluster, nameserver, role):
    master, slave = nodes = group_with_messages(cluster)
    stranger = cluster.node(namesrvAddr=None)
    for _ in range(3):
        stranger.restart()
    stranger.client.send("Other", b"x")
    stranger.stop()
    members = nameserver.members()

    stranger.start(
        wait=False, namesrvAddr=cluster.namesrv, brokerId=int(role == "SLAVE"), brokerRole=role
    )
    stranger.wait_for_log("no history in common")
    nameserver.wait_for_log("is not that of the group")
    assert nameserver.members() == members
    assert set(status(cluster, master)["nodes"]) == {master.address, slave.address}
    named = re.compile(rf"mismatch.*{stranger.address}.*turns it away", re.DOTALL)
    wait_until(lambda: named.search(cluster.cli("doctor", check=False).stdout))
    master.kill()
    holds_for(0.5, lambda: 0 not in (now := nameserver.members()) or now == members)
    master.start()
    wait_writable(master)
    assert assert_identical(cluster, nodes) is master


def test_a_stranger_in_controller_mode_cannot_take_the_name(cluster):
    nameserver = cluster.nameserver(start=False, enableControllerInNamesrv=True)
    nameserver.start(controllerStorePath=nameserver.store / "controller")
    master, _ = group_with_messages(cluster)
    stranger = cluster.node(start=False, enableControllerMode=True, minInSyncReplicas=1)
    stranger.start(wait=False).wait_for_log("is not among its replicas")
    assert nameserver.members()[0] == master.address


def test_a_stranger_does_not_register_in_a_group_in_controller_mode(cluster):
    master, *_ = controlled_group(cluster)
    nameserver = cluster.nameservers[0]
    wait_until(lambda: len(nameserver.members()) == 3 and 0 in nameserver.members())
    stranger = cluster.node(namesrvAddr=None)
    stranger.stop()
    stranger.start(wait=False, namesrvAddr=cluster.namesrv)
    stranger.wait_for_log("is not that of the group")
    assert stranger.address not in nameserver.members().values()
    wait_writable(master)


@pytest.mark.parametrize("with_state", [False, True])
def test_a_master_restored_beside_a_new_nameserver_takes_its_log_back(
    cluster, nameserver, with_state
):
    master, slave = nodes = group_with_messages(cluster)
    backup = back_up(cluster, master, with_state)
    wait_writable(master)
    master.client.send_many("T", NEW)
    nameserver.wipe()
    restore(master, backup)
    slave.freeze()
    nameserver.start()
    master.start(wait=False).wait_for_log(f"will not lead: {slave.address} is silent")
    slave.thaw()
    master.wait_ready()
    assert assert_identical(cluster, nodes) is master
    assert bodies(master, "T") == OLD + NEW


def test_the_witness_tells_a_restarted_master_from_a_restored_one(cluster, nameserver):
    master, slave = nodes = group_with_messages(cluster, role="ASYNC_MASTER")
    slave.stop()
    backup = back_up(cluster, master, with_state=True)
    master.client.send_many("T", NEW)
    restore(master, backup)
    nameserver.restart()
    master.start(wait=False).wait_for_log("will not lead")
    follow_hint(cluster, master)
    master.wait_ready()
    slave.start()
    assert assert_identical(cluster, nodes) is master
    assert bodies(slave, "T") == OLD


def test_a_restored_slave_is_not_promoted_without_force(cluster):
    master, slave = group_with_messages(cluster)
    backup = back_up(cluster, slave, with_state=True)
    wait_writable(master)
    master.client.send_many("T", NEW)
    master.restart()  # Its registration tells the nameserver how far it has come.
    master.kill()
    restore(slave, backup)
    slave.start()
    refusal = cluster.cli("promote", slave.address, check=False)
    assert "the nameserver knows of acknowledged messages" in refusal.stderr
    master.start()
    assert assert_identical(cluster, [master, slave]) is master
    assert bodies(slave, "T") == OLD + NEW


@pytest.mark.parametrize("original", [0, 1])
def test_a_clone_joins_as_a_new_slave(cluster, original):
    nodes = group_with_messages(cluster)
    backup = back_up(cluster, nodes[original], with_state=True)
    wait_settled(cluster, nodes)
    nodes[0].client.send_many("T", NEW)
    role = {key: nodes[original].settings[key] for key in ("brokerId", "brokerRole")}
    clone = cluster.node(start=False, **role)
    restore(clone, backup)
    clone.start()
    assert assert_identical(cluster, [*nodes, clone]) is nodes[0]
    assert bodies(clone, "T") == OLD + NEW


def test_a_group_goes_back_to_a_backup_as_the_manual_says(cluster):
    master, slave = nodes = group_with_messages(cluster)
    backup = back_up(cluster, slave)
    master.client.send_many("T", NEW)
    wait_witnessed(cluster, master)
    restore(master, backup)
    slave.wipe()
    slave.start()
    master.start(wait=False).wait_for_log("that no replica holds")
    cluster.cli("promote", "--force", master.address)
    assert assert_identical(cluster, nodes) is master
    assert bodies(slave, "T") == OLD


def test_with_no_role_set_a_master_waits_once_it_has_had_a_slave(cluster):
    master = cluster.node()
    master.client.send("T", b"alone")
    slave = cluster.node(brokerId=1, brokerRole="SLAVE")
    wait_settled(cluster, [master, slave])
    slave.stop()
    for _ in range(2):
        assert master.client.try_send("T", b"x").code == Response.SLAVE_NOT_AVAILABLE
        master.restart(kill=True)
    master.restart(brokerRole="ASYNC_MASTER")
    master.client.send("T", b"one copy")
