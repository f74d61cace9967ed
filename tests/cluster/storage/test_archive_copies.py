"""Every replica has the folder archive, as it has the log."""

import json
import os
import shutil

import pytest
from harness import Response, wait_until
from harness.damage import overwrite
from harness.features import fail_over
from harness.groups import EXPIRE_AT_ONCE, bodies, controlled_group, wait_settled
from harness.web import Metrics, get

TOPIC = "Orders"
SETTINGS = EXPIRE_AT_ONCE | {"mappedFileSizeCommitLog": 64 << 10, "scrubInterval": 50}


def objects(node):
    return sorted(path.name for path in (node.store / "archive").glob("*") if path.is_file())


def storage(cluster):
    return json.loads(cluster.cli("topic", "show", TOPIC, "--json").stdout)["storage"]["broker-a"]


def archive(cluster, nodes, messages):
    """Has every node keep the messages in its archive only."""
    client = nodes[0].client
    cluster.cli("topic", "create", TOPIC, "--keep", "30d")
    last = client.send_many(TOPIC, messages)[-1]
    client.send_many("Filler", [bytes(20_000)] * 4)
    for node in nodes:
        wait_until(
            lambda node=node: (
                int(node.client.runtime_info()["commitLogMinOffset"]) > last.log_offset
            ),
            "the log to go",
        )


def test_a_new_slave_gets_the_archive_and_damage_is_repaired(cluster):
    master, slave, new = nodes = controlled_group(cluster, **SETTINGS)
    messages = [os.urandom(4000) for _ in range(60)]
    archive(cluster, nodes, messages)
    names = objects(master)
    assert len(names) >= 3

    new.wipe()
    new.start()
    wait_until(lambda: objects(new) == names, "the new slave to fetch every object")
    damaged = slave.store / "archive" / names[0]
    good = damaged.read_bytes()
    overwrite(damaged, 5000, bytes(16))
    (master.store / "archive" / names[1]).unlink()
    wait_until(lambda: damaged.read_bytes() == good, "the scrub to find the damage")
    wait_until(lambda: objects(master) == names, "the master to fetch what it lost")
    for node in nodes:
        assert bodies(node, TOPIC) == messages


def test_a_node_without_the_archive_is_elected_last_and_hides_nothing(cluster):
    master, whole, lacking = nodes = controlled_group(cluster, **SETTINGS)
    messages = [os.urandom(4000) for _ in range(40)]
    archive(cluster, nodes, messages)
    lacking.stop()
    shutil.rmtree(lacking.store / "archive")
    (lacking.store / "archive").touch()  # Nothing that it fetches can be written.
    wait_settled(cluster, [lacking.start(), master, whole])
    wait_until(lambda: "lacks" in cluster.cli("status").stdout, "status to tell")
    assert "archive" in cluster.cli("doctor", check=False).stdout
    assert get(lacking, "/health").status == 503
    assert fail_over(cluster, nodes) is whole

    cluster.cli("promote", lacking.address)
    wait_settled(cluster, [whole, lacking])
    assert lacking.client.min_offset(TOPIC) == 0
    assert lacking.client.try_pull(TOPIC).code not in (Response.SUCCESS, Response.PULL_OFFSET_MOVED)
    (lacking.store / "archive").unlink()
    wait_until(lambda: get(lacking, "/health").status == 200, "the new master to fetch them")
    # A failed read is remembered for half a second.
    assert wait_until(lambda: bodies(lacking, TOPIC), "the archive to be read") == messages


def test_sizes_purges_and_limits_reach_the_archive(cluster):
    node = cluster.node(**SETTINGS)
    messages = [os.urandom(8000 if n < 20 else 500) for n in range(120)]
    archive(cluster, [node], messages)
    records = node.client.read_queue(TOPIC)
    extra = records[1].log_offset - records[0].log_offset - 8000
    shown = storage(cluster)
    assert shown["localBytes"] == 0 and shown["oldestStored"] == records[0].store_ms
    assert shown["archivedBytes"] == sum(len(body) + extra for body in messages)
    assert Metrics(node)("gantry_topic_archived_bytes", topic=TOPIC) == shown["archivedBytes"]
    assert "archive" in cluster.cli("status", "--hand-back", check=False).stdout

    cluster.cli("topic", "purge", TOPIC, "--queue", 0, "--offset", 3, "--yes")
    assert bodies(node, TOPIC) == messages[3:]
    limit = sum(len(body) + extra for body in messages[18:])
    done = cluster.cli("topic", "create", TOPIC, "--keep-bytes", limit, "--yes")
    assert "deletes 15 messages" in done.stderr
    wait_until(lambda: node.client.min_offset(TOPIC) == 18, "the limit to hold")
    assert bodies(node.restart(kill=True), TOPIC) == messages[18:]
    assert "102 messages" in cluster.cli("topic", "purge", TOPIC, "--all", "--yes").stdout
    wait_until(lambda: objects(node) == [], "the objects to go")


def test_a_backup_has_the_archive_and_verify_checks_it(cluster):
    node = cluster.node(**SETTINGS)
    messages = [os.urandom(4000) for _ in range(40)]
    archive(cluster, [node], messages)
    backup = cluster.folder / "backup"
    cluster.cli("store", "backup", node.store, backup)
    node.wipe()
    shutil.copytree(backup, node.store)
    assert bodies(node.start(), TOPIC) == messages

    assert "archived objects" in cluster.cli("store", "verify", backup).stdout
    name = objects(node)[0]
    overwrite(backup / "archive" / name, 5000, bytes(16))
    assert name in cluster.cli("store", "verify", backup, check=False).stderr
    assert name in cluster.cli("store", "backup", backup, "again", check=False).stderr
    assert not list(cluster.folder.glob("again*"))


def lose_checkpoints(cluster, node):
    node.stop()
    shutil.rmtree(node.store / "checkpoints")
    refusal = cluster.cli("node", "-c", node.settings_path, check=False, timeout=10)
    assert refusal.returncode and "has lost its checkpoints" in refusal.stderr
    assert "move the store aside" in cluster.cli("doctor", node.settings_path, check=False).stdout


@pytest.mark.long
def test_a_master_that_has_lost_its_checkpoints_gets_the_history_from_a_replica(cluster):
    master, *_ = nodes = controlled_group(cluster, **SETTINGS)
    messages = [os.urandom(4000) for _ in range(40)]
    archive(cluster, nodes, messages)
    names = objects(master)
    lose_checkpoints(cluster, master)
    master.store.rename(cluster.folder / "aside")
    master.start()
    wait_until(lambda: set(objects(master)) >= set(names), "it to fetch every object")
    assert bodies(master, TOPIC) == messages


@pytest.mark.long
def test_a_backup_has_the_objects_that_the_catalog_has_lost(cluster):
    node = cluster.node(**SETTINGS)
    archive(cluster, [node], [os.urandom(4000) for _ in range(40)])
    names = objects(node)
    lose_checkpoints(cluster, node)
    (node.store / "start-without-history").touch()
    node.start().stop()
    backup = cluster.folder / "backup"
    cluster.cli("store", "backup", node.store, backup)
    assert names and all((backup / "archive" / name).exists() for name in names)


@pytest.mark.long
def test_a_node_fetches_the_objects_that_an_offline_repair_leaves_out(cluster):
    master, slave, _ = nodes = controlled_group(cluster, **SETTINGS)
    messages = [os.urandom(4000) for _ in range(40)]
    archive(cluster, nodes, messages)
    names = objects(slave)
    slave.stop()
    shutil.rmtree(slave.store / "archive")
    cluster.cli("store", "repair", slave.store, "--from", master.store)
    slave.start()
    wait_until(lambda: objects(slave) == names, "it to fetch every object")
    assert bodies(slave, TOPIC) == messages
