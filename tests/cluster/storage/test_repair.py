"""Repair from a replica: on a read, on replication, by the scrub and at start-up."""

import os
import shutil
import time

import pytest
from harness import Response, holds_for, wait_until
from harness.client import now_ms
from harness.cluster import wait_writable
from harness.damage import count, damage_log, overwrite, segment_path
from harness.faults import Disk
from harness.groups import assert_identical, bodies, controlled_group, quarantined, status

TOPIC = "Orders"
SEGMENT = 32 << 10
QUIET = {"mappedFileSizeCommitLog": SEGMENT, "scrubBytesPerSecond": 0}
BODIES = [f"message {number} ".encode() * 30 for number in range(250)]
IN_BODY = 200


def fill(nodes):
    """Returns the messages' log offsets, once every node has them and knows of the others."""
    sent = nodes[0].client.send_many(TOPIC, BODIES, properties={"KEYS": "all"})
    for node in nodes:
        wait_until(lambda n=node: n.client.max_offset(TOPIC) == len(BODIES), "every message")
        for other in set(nodes) - {node}:
            address, state = other.address.encode(), node.store / "replica.state.bak"
            wait_until(lambda a=address, s=state: a in s.read_bytes(), "the list of replicas")
    return [one.log_offset for one in sent]


def place(node, offset):
    return f"{segment_path(node, offset)} at byte {offset % SEGMENT} "


@pytest.fixture
def pair(cluster):
    nodes = cluster.group(**QUIET)
    return *nodes, fill(nodes)


def test_master_and_slave_mend_each_other_while_their_readers_wait(cluster, pair):
    master, slave, offsets = pair
    damage_log(master, offsets[5] + IN_BODY)
    damage_log(master, offsets[9] + 28)
    damage_log(master, offsets[21] - 25, b"x" * 25)  # Only the CRC, as if it never had one.
    damage_log(slave, offsets[-1] + IN_BODY)
    os.truncate(segment_path(slave, SEGMENT), 5000)
    assert master.client.view(offsets[9]).body == BODIES[9]
    assert bodies(master, TOPIC) == bodies(slave, TOPIC) == BODIES
    assert_identical(cluster, [master, slave])
    assert place(master, offsets[5]) in master.log() and f"from {slave.address}" in master.log()
    assert count(master, "damagesFound") == count(master, "repairs") == 3
    assert count(master, "bytesRepaired") == sum(offsets[i + 1] - offsets[i] for i in (5, 9, 20))
    assert b"\xff" * 16 in quarantined(master)


def test_a_master_mends_what_a_new_slave_is_about_to_copy(cluster, pair):
    master, slave, offsets = pair
    damage_log(master, offsets[100] + IN_BODY)
    third = cluster.node(brokerId=2, brokerRole="SLAVE", **QUIET)
    assert_identical(cluster, [master, slave, third])
    assert count(master, "repairs") == 1
    assert "bad bytes" not in third.log()


def test_the_scrub_finds_damage_at_its_rate_and_puts_back_a_deleted_file(cluster, pair):
    master, slave, offsets = pair
    damage_log(slave, offsets[3] + IN_BODY)
    damage_log(slave, 2 * SEGMENT - 1, b"!")
    began = time.monotonic()
    slave.restart(scrubBytesPerSecond=100_000, scrubInterval=50)
    segment_path(slave, 2 * SEGMENT).unlink()
    wait_until(lambda: count(slave, "repairs") == 3, "three repairs")
    scrubbed = count(slave, "bytesScrubbed")
    assert offsets[-1] - SEGMENT < scrubbed < (time.monotonic() - began) * 100_000 + SEGMENT
    assert_identical(cluster, [master, slave])


def test_with_no_good_copy_the_error_names_the_place_and_other_queues_work(pair):
    master, slave, offsets = pair
    master.client.send(TOPIC, "elsewhere", 1)
    good = segment_path(slave, 0).read_bytes()
    for node in (master, slave):
        damage_log(node, offsets[5] + IN_BODY)
    assert master.client.pull(TOPIC).bodies == BODIES[:5]
    refusal = master.client.try_pull(TOPIC, 0, 5)
    assert refusal.code == Response.SYSTEM_ERROR and place(master, offsets[5]) in refusal.remark
    assert count(master, "damagesUnmended") == 1
    master.client.send(TOPIC, "more", 1)
    assert bodies(master, TOPIC, 1) == [b"elsewhere", b"more"]

    overwrite(segment_path(slave, 0), 0, good)
    wait_until(lambda: bodies(master, TOPIC) == BODIES, "a repair once there is a copy")


def test_a_log_with_another_history_gives_nothing(pair):
    master, slave, offsets = pair
    slave.wipe()
    slave.start(brokerId=0, brokerRole="ASYNC_MASTER", namesrvAddr=None)
    fill([slave])
    damage_log(master, offsets[5] + IN_BODY)
    before = segment_path(master, 0).read_bytes()
    assert master.client.try_pull(TOPIC, 0, 5).code == Response.SYSTEM_ERROR
    master.wait_for_log("has another history")
    assert segment_path(master, 0).read_bytes() == before


def test_a_delayed_message_and_the_key_index_wait_for_a_repair(pair):
    master, slave, offsets = pair
    later = master.client.send("Later", "due", properties={"TIMER_DELIVER_MS": now_ms() + 600_000})
    master.client.send("Later", "last", 1)
    slave.kill()
    master.stop()
    for node in master, slave:
        Disk(node).shift_clock(600)
    damage_log(master, later.log_offset + 90, b"?")
    damage_log(master, offsets[-2] + IN_BODY)
    shutil.rmtree(master.store / "index")
    master.start(brokerRole="ASYNC_MASTER")  # It delivers without the slave.
    master.wait_for_log("delayed messages wait")
    slave.start()
    wait_until(lambda: bodies(master, "Later") == [b"due"], "the delayed message")
    wait_until(lambda: BODIES[-2] in [r.body for r in master.client.query(TOPIC, "all")], "its key")


def test_two_damaged_nodes_wait_for_each_other_at_start_up(cluster, pair):
    master, slave, offsets = pair
    slave.stop()
    master.stop()
    segment_path(master, 0).unlink()
    os.truncate(segment_path(master, offsets[-1]), 100)
    segment_path(slave, SEGMENT).unlink()
    shutil.rmtree(slave.store / "consumequeue")
    damage_log(slave, 3 * SEGMENT + IN_BODY)
    for _ in range(2):  # The zeros that stand in for the lost bytes must not fool the next start.
        master.kill()
        master.start(wait=False).wait_for_log("waiting for a replica")
    assert master.connect().try_send(TOPIC, "too soon").code == Response.SERVICE_NOT_AVAILABLE
    assert " ready on " not in master.log()
    slave.start()
    assert master.wait_ready() is assert_identical(cluster, [master, slave])
    assert bodies(master, TOPIC) == bodies(slave, TOPIC) == BODIES
    assert count(master, "bytesRepaired") > SEGMENT


def test_a_power_cut_in_the_middle_of_a_repair_is_harmless(cluster, pair):
    master, slave, _ = pair
    slave.stop()
    segment_path(slave, SEGMENT).write_bytes(os.urandom(SEGMENT))
    disk = Disk(slave, only=f"commitlog/{SEGMENT:020}", power_cuts=True)
    slave.start()
    disk.hold_syncs()
    slave.client.start_pull(TOPIC, 0, 70)
    disk.wait_for_held_sync()
    disk.cut_power(tear_seed=1)
    assert bodies(slave.start(), TOPIC) == BODIES
    assert count(slave, "repairs") > 0
    # No read reaches the padding at the segment's end, so that is left to the scrub.
    slave.restart(scrubBytesPerSecond=10_000_000, scrubInterval=50)
    assert_identical(cluster, [master, slave])


def test_a_node_with_no_replica_starts_and_names_what_is_missing(cluster):
    node = cluster.node(**QUIET)
    offsets = fill([node])
    node.stop()
    segment_path(node, 0).unlink()
    segment_path(node, 2 * SEGMENT).unlink()
    node.start()
    assert f"the log from offset 0 to {SEGMENT} is lost" in node.log()
    hole, after = (sum(at < base * SEGMENT for at in offsets) for base in (2, 3))
    assert place(node, 2 * SEGMENT) in node.client.try_pull(TOPIC, 0, hole).remark
    assert node.client.pull(TOPIC, 0, after).bodies[0] == BODIES[after]

    last = node.client.send(TOPIC, BODIES[0]).log_offset
    node.stop()
    damage_log(node, last + IN_BODY)
    assert node.start(wait=False).wait() == 1
    assert place(node, last) in node.log()


@pytest.mark.parametrize("record", [-10, -1])
def test_a_master_with_a_damaged_tail_does_not_lead_until_its_slave_has_answered(cluster, record):
    master, slave = nodes = cluster.group(**QUIET, checkpointInterval=3_600_000)
    offsets = fill(nodes)
    slave.kill()
    master.kill()
    damage_log(master, offsets[record] + IN_BODY)
    master.start(wait=False).wait_for_log("may have lost its end")
    holds_for(0.3, lambda: master.client.try_send(TOPIC, "too soon").code, "the refusal")
    slave.start()
    wait_writable(master)
    assert bodies(assert_identical(cluster, nodes), TOPIC) == BODIES


def test_a_node_that_lacks_bytes_is_not_elected_until_it_has_them(cluster):
    master, damaged, other = nodes = controlled_group(cluster, **QUIET)
    fill(nodes)
    cluster.nameservers[0].freeze()
    for node in nodes:
        node.kill()
    cluster.nameservers[0].thaw()
    cluster.nameservers[0].wait_dropped(*nodes)
    segment_path(damaged, SEGMENT).unlink()
    damaged.start(wait=False).wait_for_log("waiting for a replica")
    assert not cluster.nameservers[0].members()
    other.start()
    damaged.wait_ready()
    master.start()
    assert_identical(cluster, nodes)
    assert bodies(damaged, TOPIC) == BODIES


def test_a_damaged_state_file_keeps_a_promotion(cluster, pair):
    master, slave, _ = pair
    cluster.cli("promote", slave.address)
    slave.stop()
    overwrite(slave.store / "replica.state", 20, b"damage")
    wait_writable(slave.start())
    assert status(cluster, master)["master"] == slave.address
