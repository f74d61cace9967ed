"""gantry store backup of running nodes, and restoring from it."""

import shutil

from harness import wait_until
from harness.cluster import wait_writable
from harness.damage import damage_log, segment_path
from harness.groups import (
    EXPIRE_AT_ONCE,
    assert_identical,
    bodies,
    controlled_group,
    wait_witnessed,
)
from harness.load import Load

TOPIC = "Orders"


def restore(node, backup):
    node.wipe()
    shutil.copytree(backup, node.store)


def test_a_backup_under_load_has_all_that_was_acknowledged_before_it(cluster):
    node = cluster.node(mappedFileSizeCommitLog=64 << 10, checkpointInterval=20)
    node.client.create_topic(TOPIC)
    load, backup = Load(TOPIC), cluster.folder / "backup"
    with load.against(node):
        load.wait_for_progress(500)
        promised = list(load.acknowledged), list(load.consumed)
        done = cluster.cli("store", "backup", node.store, f"{backup}/")
    assert "(100%)" in done.stderr
    assert "No damage found" in cluster.cli("store", "verify", backup).stdout
    restore(node, backup)
    client = node.start().client
    stored = {(q, r.queue_offset, r.body) for q in range(4) for r in client.read_queue(TOPIC, q)}
    assert stored >= {*promised[0], *promised[1]}
    assert {body for _, _, body in stored} <= load.attempted
    assert client.query(TOPIC, promised[0][0][2][:32].decode())


def test_a_backup_keeps_the_state_whose_records_have_expired(cluster):
    # Retention may write more after the backup, which a nameserver would then miss.
    node = cluster.node(namesrvAddr=None, **EXPIRE_AT_ONCE)
    node.client.send_many("Idle", "abc")
    node.client.commit("billing", "Idle", 0, 2)
    node.client.send_many("Filler", [bytes(100_000)] * 30)
    wait_until(lambda: node.client.min_offset("Idle") == 3, "the first segment to expire")
    cluster.cli("store", "backup", node.store, "backup")
    restore(node, cluster.folder / "backup")
    assert node.start().client.committed("billing", "Idle") == 2
    assert node.client.send("Idle", "d").queue_offset == 3


def test_damage_and_an_existing_target_fail_a_backup_and_leave_nothing(cluster):
    node = cluster.node(checkpointInterval=3_600_000)
    sent = node.client.send_many(TOPIC, [b"x" * 300] * 10)
    assert "exists" in cluster.cli("store", "backup", node.store, node.store, check=False).stderr
    damage_log(node, sent[4].log_offset + 200)
    for _ in ("past the last checkpoint", "before it"):
        refusal = cluster.cli("store", "backup", node.store, "backup", check=False)
        assert f"{segment_path(node, 0)} at byte {sent[4].log_offset} " in refusal.stderr
        assert refusal.returncode == 1 and not list(cluster.folder.glob("backup*"))
        if node.running:
            node.stop()


def test_on_fixed_roles_a_restored_node_catches_up_and_a_restored_group_goes_back(cluster):
    master, slave = nodes = cluster.group()
    master.client.send(TOPIC, "before")
    cluster.cli("store", "backup", slave.store, "backup")
    master.client.send(TOPIC, "after")
    for node in (slave, master):
        restore(node, cluster.folder / "backup")
        node.start()
        assert bodies(assert_identical(cluster, nodes), TOPIC) == [b"before", b"after"]

    wait_witnessed(cluster, master)
    slave.wipe()
    restore(master, cluster.folder / "backup")
    master.start(wait=False)
    slave.start()
    master.wait_for_log("that no replica holds")
    cluster.cli("promote", "--force", master.address)
    wait_writable(master)
    assert bodies(assert_identical(cluster, nodes), TOPIC) == [b"before"]


def test_in_controller_mode_a_restored_group_leads_only_after_recover(cluster):
    master, *slaves = nodes = controlled_group(cluster)
    master.client.send(TOPIC, "before")
    cluster.cli("store", "backup", master.store, "backup")
    master.client.send(TOPIC, "after")
    restore(slaves[0], cluster.folder / "backup")
    slaves[0].start()
    assert bodies(assert_identical(cluster, nodes), TOPIC) == [b"before", b"after"]

    for node in nodes:
        node.wipe()
    restore(master, cluster.folder / "backup")
    for node in nodes:
        node.start()
    master.wait_for_log("not in the in-sync set")
    cluster.cli("recover", "--yes", "broker-a")
    assert bodies(assert_identical(cluster, nodes), TOPIC) == [b"before"]
