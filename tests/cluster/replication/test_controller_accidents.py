"""Operators' accidents in controller mode: none loses an acknowledged message or stops the group
without naming a command that works."""

import shutil

import pytest
from harness import holds_for, wait_until
from harness.damage import fill, small_file_system
from harness.etcd import endpoints, start_etcd
from harness.faults import Disk
from harness.groups import (
    CONTROLLER_MODE,
    assert_identical,
    bodies,
    controlled_group,
    quarantined,
    status,
    wait_settled,
    wait_witnessed,
)

TOPIC = "Orders"
REPLICA_FENCE = 9102


def snapshot(process, folder=None):
    """A copy of the folder as a crash would leave it."""
    folder = folder or process.store
    process.freeze()
    copy = shutil.copytree(folder, process.folder / "snapshot")
    process.thaw()
    return copy


def put_back(copy, folder):
    shutil.rmtree(folder)
    copy.rename(folder)


def kill_at_once(nodes):
    for node in nodes:
        node.freeze()
    for node in nodes:
        node.kill()


def wait_for_problem(cluster, node, words):
    wait_until(lambda: words in status(cluster, node).get("problem", ""), f"the words {words!r}")


def wait_for_other_master(cluster, old, others):
    return wait_until(
        lambda: next((n for n in others if n.address == status(cluster, n).get("master")), None),
        f"a master other than {old}",
    )


def group_with_snapshot(cluster, of):
    """One message is in the snapshot, and a second is not."""
    nodes = controlled_group(cluster)
    nodes[0].client.send(TOPIC, "old")
    wait_settled(cluster, nodes)
    nodes[of].stop()
    copy = shutil.copytree(nodes[of].store, cluster.nameservers[0].folder / "snapshot")
    nodes[of].start()
    wait_settled(cluster, nodes).client.send(TOPIC, "new")
    return nodes, copy


@pytest.mark.parametrize("of", [0, 1], ids=["master", "slave"])
def test_a_restored_snapshot_waits_for_a_member_and_then_follows(cluster, of):
    nodes, copy = group_with_snapshot(cluster, of)
    restored = nodes[of]
    wait_settled(cluster, nodes)
    kill_at_once(nodes)
    put_back(copy, restored.store)
    restored.start()
    wait_for_problem(cluster, restored, "gantry recover")
    for node in nodes:
        if node is not restored:
            node.start()
    master = assert_identical(cluster, nodes)
    assert master is not restored
    assert bodies(master, TOPIC) == [b"old", b"new"]


def test_a_group_whose_every_store_was_restored_waits_and_says_what_recover_loses(cluster):
    master, *_ = nodes = controlled_group(cluster)
    master.client.send(TOPIC, "old")
    wait_settled(cluster, nodes)
    copies = [snapshot(node) for node in nodes]
    leader = wait_settled(cluster, nodes)
    leader.client.send(TOPIC, "new")
    wait_witnessed(cluster, leader)
    kill_at_once(nodes)
    for node, copy in zip(nodes, copies, strict=True):
        put_back(copy, node.store)
        node.start()
    wait_for_problem(cluster, master, "knows of acknowledged messages that this node lacks")
    plan = cluster.cli("recover", "--yes", "broker-a").stdout
    assert "Those that this log lacks are lost" in plan
    assert "Nothing acknowledged" not in plan
    assert bodies(assert_identical(cluster, nodes), TOPIC) == [b"old"]


def test_a_mistyped_broker_name_is_named_and_cannot_be_recovered(cluster):
    _, slave, _ = nodes = controlled_group(cluster)
    slave.restart(brokerName="typo").wait_for_log("belongs to the group broker-a")
    assert "correct brokerName" in cluster.cli("recover", "-y", slave.address, check=False).stderr
    slave.restart(brokerName="broker-a")
    wait_settled(cluster, nodes)


def test_doctor_names_forget_only_for_a_node_that_can_be_forgotten(cluster):
    master, dropped, member = controlled_group(cluster)
    dropped.stop()
    wait_until(lambda: not status(cluster, master)["nodes"][dropped.address]["in_sync"])
    member.stop()
    cluster.nameservers[0].wait_dropped(dropped, member)
    said = cluster.cli("doctor", check=False).stdout
    assert "start a new node in its place" in said
    assert f"forget {member.address}" not in said
    assert f"forget {dropped.address}" in said
    cluster.cli("broker", "forget", dropped.address)


def test_a_backup_that_was_tried_out_rejoins_and_quarantines_its_own_messages(cluster):
    master, slave, _ = nodes = controlled_group(cluster)
    master.client.send(TOPIC, "old")
    wait_settled(cluster, nodes)
    slave.stop()
    trial = cluster.node(start=False, namesrvAddr="")
    cluster.cli("store", "backup", slave.store, trial.store)
    trial.start()
    wait_until(lambda: trial.client.send(TOPIC, "tried out"))
    trial.stop()
    master.client.send(TOPIC, "new")
    epoch = status(cluster, master)["epoch"]
    put_back(trial.store, slave.store)
    slave.start()
    assert bodies(assert_identical(cluster, nodes), TOPIC) == [b"old", b"new"]
    assert status(cluster, master)["epoch"] == epoch
    assert b"tried out" in quarantined(slave)


def test_a_restarted_member_whose_group_is_gone_names_a_recovery_that_works(cluster):
    master, survivor, _ = nodes = controlled_group(cluster)
    master.client.send(TOPIC, "kept")
    kill_at_once(nodes)
    survivor.start()
    wait_for_problem(cluster, survivor, "gantry recover")
    cluster.cli("recover", "--yes", "broker-a")
    added = cluster.node(**CONTROLLER_MODE)
    wait_settled(cluster, [survivor, added]).client.send(TOPIC, "more")
    assert bodies(assert_identical(cluster, [survivor, added]), TOPIC) == [b"kept", b"more"]


@pytest.mark.parametrize("of", [0, 1], ids=["master", "slave"])
def test_a_clone_joins_as_a_new_replica(cluster, of):
    master, *_ = nodes = controlled_group(cluster)
    master.client.send(TOPIC, "old")
    clone = cluster.node(start=False, **CONTROLLER_MODE)
    snapshot(nodes[of]).rename(clone.store)
    master = wait_settled(cluster, nodes)
    master.client.send(TOPIC, "new")
    epoch = status(cluster, master)["epoch"]
    clone.start().wait_for_log("takes a new id")
    assert assert_identical(cluster, [*nodes, clone]) is master
    assert status(cluster, master)["epoch"] == epoch
    assert bodies(clone, TOPIC) == [b"old", b"new"]


def test_a_node_of_another_group_with_the_same_name_affects_nobody(cluster):
    (stranger,) = controlled_group(cluster, 1, minInSyncReplicas=1)
    for _ in range(3):
        wait_settled(cluster, [stranger.restart()]).client.send(TOPIC, "strange")
    stranger.stop()
    cluster.nameservers[0].wipe()
    cluster.nameservers[0].start()
    master, *_ = nodes = controlled_group(cluster)
    stranger.start()
    holds_for(1.5, lambda: master.client.send(TOPIC, "ours"))
    assert assert_identical(cluster, nodes) is master
    assert "nothing to recover" in cluster.cli("recover", "--yes", "broker-a", check=False).stderr
    assert set(bodies(master, TOPIC)) == {b"ours"}


@pytest.mark.parametrize("store", ["embedded", "etcd"])
def test_a_restored_record_that_lists_a_stale_node_loses_nothing(cluster, store):
    if store == "etcd":
        (keeper,) = start_etcd(cluster)
        cluster.nameserver(etcdEndpoints=endpoints([keeper]))
    master, second, stale = nodes = controlled_group(cluster)
    if store == "embedded":
        keeper = cluster.nameservers[0]
    folder = keeper.folder / ("data" if store == "etcd" else "store")
    master.client.send(TOPIC, "old")
    copy = snapshot(keeper, folder)
    stale.kill()
    master.client.send(TOPIC, "new")
    kill_at_once([master, second, keeper])
    put_back(copy, folder)
    keeper.spawn()
    stale.start()
    wait_for_problem(cluster, stale, "gantry recover")
    master.start()
    second.start()
    assert bodies(assert_identical(cluster, nodes), TOPIC) == [b"old", b"new"]


def test_running_nodes_name_a_recovery_that_undoes_a_restored_record(cluster):
    master, second, _ = nodes = controlled_group(cluster)
    nameserver = cluster.nameservers[0]
    copy = snapshot(nameserver)
    cluster.cli("promote", second.address)
    wait_settled(cluster, nodes).client.send(TOPIC, "kept")
    nameserver.kill()
    put_back(copy, nameserver.store)
    nameserver.start()
    wait_for_problem(cluster, second, "gantry recover")
    cluster.cli("recover", "--yes", master.address)
    assert bodies(assert_identical(cluster, nodes), TOPIC) == [b"kept"]


def test_a_store_that_apaches_broker_has_run_is_not_elected(cluster):
    master, *others = nodes = controlled_group(cluster)
    master.client.send(TOPIC, "kept")
    cluster.nameservers[0].freeze()
    master.stop()
    kill_at_once(others)
    cluster.nameservers[0].thaw()
    (master.store / "lock").write_bytes(b"lock")
    master.start().wait_for_log("not in the in-sync set")
    master.restart(kill=True).wait_for_log("not in the in-sync set")
    for node in others:
        node.start()
    assert bodies(assert_identical(cluster, nodes), TOPIC) == [b"kept"]


def test_a_full_master_hands_over_and_rejoins_when_it_has_room(cluster):
    full, *others = nodes = controlled_group(cluster, cleanResourceInterval=100)
    full.stop()
    with small_file_system(full.folder / "disk") as disk:
        full.store = disk / "store"
        full.start(storePathRootDir=full.store)
        wait_settled(cluster, nodes)
        cluster.cli("promote", full.address)
        full.client.send(TOPIC, "before")
        ballast = fill(disk)
        wait_for_other_master(cluster, full, others)
        wait_settled(cluster, others).client.send(TOPIC, "after")
        ballast.unlink()
        assert bodies(assert_identical(cluster, nodes), TOPIC) == [b"before", b"after"]


def test_a_slave_with_slow_syncs_sits_out_until_the_set_needs_it(cluster):
    master, quick, slow = nodes = controlled_group(cluster)
    disk = Disk(slow)
    slow.restart()
    wait_settled(cluster, nodes)
    disk.slow_syncs(0.3)

    def sits_out():
        master.client.send(TOPIC, "paced")
        return "far slower than the others" in master.log()

    wait_until(sits_out, timeout=60)
    wait_until(lambda: not status(cluster, master)["nodes"][slow.address]["in_sync"])
    disk.hold_syncs()
    master.client.send(TOPIC, "unhindered")
    disk.heal()
    quick.kill()
    wait_settled(cluster, [master, slow]).client.send(TOPIC, "needed")
    assert bodies(assert_identical(cluster, [master, slow]), TOPIC)[-1] == b"needed"


def test_a_master_whose_syncs_take_seconds_hands_over(cluster):
    _, slow, _ = nodes = controlled_group(cluster)
    others = [node for node in nodes if node is not slow]
    disk = Disk(slow)
    slow.restart()
    wait_settled(cluster, nodes)
    cluster.cli("promote", slow.address)
    slow.client.send(TOPIC, "before")
    disk.slow_syncs(1.5)

    def has_handed_over():
        slow.client.try_send(TOPIC, "slow")
        return "so it hands over" in slow.log()

    wait_until(has_handed_over)
    wait_for_other_master(cluster, slow, others)
    wait_settled(cluster, others).client.send(TOPIC, "after")
    disk.heal()
    stored = bodies(assert_identical(cluster, nodes), TOPIC)
    assert (stored[0], stored[-1]) == (b"before", b"after")


def former_slave(cluster):
    """Returns it stopped, and set to lead a group of one in controller mode."""
    nameserver = cluster.nameserver(start=False, enableControllerInNamesrv=True)
    nameserver.start(controllerStorePath=nameserver.store / "controller")
    master, slave = nodes = cluster.group()
    master.client.send(TOPIC, "kept")
    wait_settled(cluster, nodes)
    slave.stop()
    master.kill()
    slave.settings |= CONTROLLER_MODE | {"minInSyncReplicas": 1}
    return slave


def test_a_node_that_is_ready_can_be_recovered_at_once(cluster):
    node = former_slave(cluster)
    Disk(node, only="replica.state").slow_syncs(0.3)
    cluster.cli("recover", "--yes", node.start().address)
    assert bodies(wait_settled(cluster, [node]), TOPIC) == [b"kept"]


def test_a_fenced_node_founds_no_group_ahead_of_the_recovery(cluster):
    node = former_slave(cluster).start()
    node.wait_for_log("waits for its former master")
    node.client.call(REPLICA_FENCE, {"brokerName": "broker-a", "term": 5}).ok()
    node.wait_for_log("fenced until gantry recover completes")
    cluster.cli("recover", "--yes", node.address)
    assert bodies(wait_settled(cluster, [node]), TOPIC) == [b"kept"]
