"""gantry store verify, dump and repair, on the stores of real nodes."""

import json
import os

import pytest
from harness import wait_until

TOPIC = "Orders"
SEGMENT = 64 << 10
BODIES = [f"message {number} ".encode() * 30 for number in range(400)]


def fill(node):
    node.client.create_topic(TOPIC)
    return node.client.send_many(TOPIC, BODIES)


def segment_of(node, offset):
    return node.store / "commitlog" / f"{offset - offset % SEGMENT:020}"


def damage(node, offset):
    with segment_of(node, offset).open("r+b") as file:
        file.seek(offset % SEGMENT)
        file.write(b"\xff" * 16)


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def bodies_of(node):
    return [record.body for record in node.client.read_queue(TOPIC)]


@pytest.fixture
def stopped(cluster):
    node = cluster.node(mappedFileSizeCommitLog=SEGMENT)
    sent = fill(node)
    node.stop()
    return node, sent


@pytest.fixture
def pair(cluster):
    master, slave = cluster.group(mappedFileSizeCommitLog=SEGMENT)
    sent = fill(master)
    wait_until(lambda: slave.client.max_offset(TOPIC) == len(BODIES), "the slave to catch up")
    slave.stop()
    return master, slave, sent


def test_verify_and_dump_read_a_store_without_changing_it(cluster, stopped):
    node, sent = stopped
    before = files_of(node.store)
    assert "No damage found" in cluster.cli("store", "verify", node.store).stdout
    lines = cluster.cli("store", "dump", node.store, "-t", TOPIC, "--bodies").stdout.splitlines()
    assert [json.loads(line)["body"].encode() for line in lines] == BODIES
    one = cluster.cli("store", "dump", node.store, "--offset", sent[7].log_offset, "--count", 1)
    assert json.loads(one.stdout)["queueOffset"] == 7
    assert files_of(node.store) == before
    assert "Nothing to repair" in cluster.cli("store", "repair", node.store).stdout


@pytest.mark.parametrize("command", ["verify", "repair"])
def test_a_running_node_and_a_wrong_folder_are_refused(cluster, node, command):
    assert "running" in cluster.cli("store", command, node.store, check=False).stderr
    missing = node.store / "missing"
    assert "no commitlog" in cluster.cli("store", command, missing, check=False).stderr
    assert not missing.exists()


def test_damage_is_named_and_needs_a_choice(cluster, stopped):
    node, sent = stopped
    offset = sent[200].log_offset
    damage(node, offset + 200)
    before = files_of(node.store)
    for command in ("verify", "dump", "repair"):
        result = cluster.cli("store", command, node.store, check=False)
        assert result.returncode == 1
        assert f"{segment_of(node, offset)} at byte {offset % SEGMENT} " in result.stderr
    assert files_of(node.store) == before


def test_a_replica_mends_flipped_short_and_missing_segments(cluster, pair):
    master, slave, sent = pair
    before = files_of(slave.store / "commitlog")
    damage(slave, sent[3].log_offset)
    segment_of(slave, SEGMENT).unlink()
    os.truncate(segment_of(slave, 2 * SEGMENT), 1000)
    max(before).unlink()
    cluster.cli("store", "repair", slave.store, "--from", master.store)
    assert files_of(slave.store / "commitlog") == before
    assert any(b"\xff" * 16 in kept for kept in files_of(slave.store / "quarantine").values())
    assert bodies_of(slave.start()) == BODIES


def test_a_stranger_mends_nothing(cluster, stopped):
    node, sent = stopped
    stranger = cluster.node(mappedFileSizeCommitLog=SEGMENT, brokerName="broker-b")
    fill(stranger)
    damage(node, sent[200].log_offset)
    before = files_of(node.store)
    assert cluster.cli(
        "store", "repair", node.store, "--from", stranger.store, check=False
    ).returncode
    assert files_of(node.store) == before


def test_a_slave_that_was_cut_fetches_the_rest_again(cluster, pair):
    master, slave, sent = pair
    damage(slave, sent[100].log_offset + 200)
    cluster.cli("store", "repair", slave.store, "--cut")
    assert any(BODIES[-1] in kept for kept in files_of(slave.store / "quarantine").values())
    slave.start()
    wait_until(lambda: slave.commitlog() == master.commitlog(), "identical logs")
    wait_until(lambda: bodies_of(slave) == BODIES, "every message")


@pytest.mark.parametrize("lost", [100, len(BODIES) - 1])
def test_blanking_gives_up_only_the_damaged_message(cluster, stopped, lost):
    node, sent = stopped
    damage(node, sent[lost].log_offset + 200)
    cluster.cli("store", "repair", node.store, "--blank")
    cluster.cli("store", "verify", node.store)
    assert bodies_of(node.start()) == BODIES[:lost] + BODIES[lost + 1 :]
