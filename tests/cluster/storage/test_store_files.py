"""A node's store on disk: our released format, a real small file system, lost and damaged files
beside the log, a failing disk and a clock that jumps."""

import os
import shutil
from pathlib import Path

import pytest
from harness import Response, wait_until
from harness.client import now_ms
from harness.damage import count, fill, overwrite
from harness.faults import Disk
from harness.groups import EXPIRE_AT_ONCE, assert_identical, bodies

TOPIC = "Orders"
# Written by the first release. Never rewrite it: add another folder for a new format.
FORMAT_1 = Path(__file__).parents[2] / "stores" / "format-1"


@pytest.mark.parametrize("removed", [[], ["config", "consumequeue", "index"], ["checkpoints"]])
def test_a_store_of_format_1_opens(cluster, removed):
    node = cluster.node(False, fileReservedTime=1_000_000, maxHashSlotNum=16, maxIndexNum=200)
    shutil.copytree(FORMAT_1, node.store)
    for name in removed:
        shutil.rmtree(node.store / name)
    client = node.start().client

    # These were made in segments that have since expired.
    assert client.topics()["Idle"]["writeQueueNums"] == 2
    assert client.committed("billing", "Idle") == 3
    assert client.min_offset("Idle") == client.max_offset("Idle") == 5

    assert client.committed("billing", TOPIC) == 42
    assert client.min_offset(TOPIC) == 40
    stored = [record.body for record in client.read_queue(TOPIC, offset=40)]
    assert stored == [b"order %d" % number for number in range(40, 46)]
    assert [record.body for record in client.query(TOPIC, "key-41")] == [b"order 41"]
    assert client.max_offset("Dropped") == 0
    assert client.send("Idle", b"next").queue_offset == 5


def test_a_full_disk_refuses_sends_serves_reads_and_resumes(cluster, small_disk):
    ballast = small_disk / "ballast"
    ballast.write_bytes(os.urandom(8 << 20))
    node = cluster.node(storePathRootDir=small_disk / "store")
    node.client.create_topic(TOPIC)
    body, stored = b"x" * 50_000, 0
    while (answer := node.client.try_send(TOPIC, body)).code == Response.SUCCESS:
        stored += 1
    assert answer.code == Response.SERVICE_NOT_AVAILABLE
    assert "bytes free" in answer.remark

    node.restart(kill=True)
    wait_until(lambda: len(node.client.read_queue(TOPIC)) == stored, "reads on a full disk")
    ballast.unlink()
    wait_until(lambda: node.client.try_send(TOPIC, body).code == Response.SUCCESS, "room")
    node.stop()


def test_sends_that_outrun_the_allocation_of_segments_leave_the_reserve_free(cluster, small_disk):
    store = small_disk / "store"
    node = cluster.node(False, storePathRootDir=store, flushDiskType="ASYNC_FLUSH")
    node.store = store
    disk = Disk(node)
    client = node.start().client
    client.create_topic(TOPIC)
    disk.hold_syncs()  # A new segment needs one.
    count = shutil.disk_usage(small_disk).total // 50_000
    sends = [client.start_send(TOPIC, bytes(50_000)) for _ in range(count)]
    assert client.finish(sends.pop()).code == Response.SERVICE_NOT_AVAILABLE
    disk.heal()
    codes = {client.finish(opaque).code for opaque in sends}
    assert codes == {Response.SUCCESS, Response.SERVICE_NOT_AVAILABLE}
    client.commit("billing", TOPIC, 0, 1)
    assert client.committed("billing", TOPIC) == 1


def test_a_disk_short_of_space_loses_its_oldest_segments_and_says_so(cluster, small_disk):
    node = cluster.node(
        storePathRootDir=small_disk / "store",
        cleanFileForciblyEnable=True,
        diskSpaceCleanForciblyRatio=60,
        cleanResourceInterval=20,
    )
    node.client.create_topic(TOPIC)
    for _ in range(500):
        wait_until(lambda: node.client.try_send(TOPIC, b"x" * 50_000).code == 0, "room")
    node.wait_for_log("short of space: deleting the log from offset 0 ")
    assert 0 < node.client.min_offset(TOPIC) < node.client.max_offset(TOPIC) == 500
    assert int(node.client.runtime_info()["segmentsDeletedEarly"]) > 0
    node.stop()


@pytest.mark.parametrize("kill", [False, True])
def test_a_node_starts_and_serves_reads_with_not_one_block_free(cluster, small_disk, kill):
    node = cluster.node(storePathRootDir=small_disk / "store")
    node.client.send_many(TOPIC, "abc", properties={"KEYS": "key"})
    node.kill() if kill else node.stop()
    ballast = fill(small_disk)
    assert bodies(node.start(), TOPIC) == [b"a", b"b", b"c"]
    fill(small_disk)  # Recovery gives back the segments that were allocated ahead.
    wait_until(lambda: "bytes free" in node.client.try_send(TOPIC, "x", 1).remark, "a refusal")
    ballast.unlink()
    wait_until(lambda: node.client.send(TOPIC, "d"), "room")
    assert len(wait_until(lambda: node.client.query(TOPIC, "key"), "the key index")) == 3
    node.stop()


@pytest.mark.parametrize(
    "harm",
    [
        Path.unlink,
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: path.write_bytes(b"\x7f" * max(path.stat().st_size, 9)),
    ],
    ids=["deleted", "halved", "overwritten"],
)
def test_any_one_file_beside_the_log_may_be_lost(cluster, harm):
    node = cluster.node(maxHashSlotNum=16, maxIndexNum=200, mappedFileSizeConsumeQueue=200)
    node.client.create_topic(TOPIC, queues=3)
    node.client.send_many(TOPIC, "abc", properties={"KEYS": "key"})
    node.client.send("Later", "due", properties={"TIMER_DELIVER_MS": now_ms() + 3_600_000})
    node.client.commit("billing", TOPIC, 0, 2)
    node.stop()
    whole = node.store.rename(node.folder / "whole")
    names = [path.relative_to(whole) for path in sorted(whole.rglob("*")) if path.is_file()]
    assert len(names) > 12
    for name in names:
        if name.parts[0] == "commitlog" or name.parent.parent.name.startswith("rmq_sys_gantry"):
            continue
        shutil.copytree(whole, node.store)
        harm(node.store / name)
        client = node.start().client
        assert bodies(node, TOPIC) == [b"a", b"b", b"c"], name
        assert client.topics()[TOPIC]["writeQueueNums"] == 3, name
        assert client.committed("billing", TOPIC) == 2, name
        assert len(client.query(TOPIC, "key")) == 3, name
        assert "taking over" not in node.log(), name
        client.send(TOPIC, "it leads")
        node.wipe()
        # The nameserver would know the next copy for an old one.
        cluster.nameservers[0].wipe()
        cluster.nameservers[0].start()


def test_the_scrub_rebuilds_an_index_file_that_is_damaged_while_in_use(cluster):
    node = cluster.node(maxHashSlotNum=16, maxIndexNum=200, scrubInterval=20)
    node.client.send_many(TOPIC, "abc", properties={"KEYS": "key"})
    assert len(node.restart().client.query(TOPIC, "key")) == 3
    [index] = (node.store / "index").iterdir()
    overwrite(index, 40, bytes(16 * 4))
    wait_until(lambda: len(node.client.query(TOPIC, "key")) == 3, "the slots to be rebuilt")


def test_on_fixed_roles_a_master_whose_write_fails_gives_way_to_a_promotion(cluster):
    master, *slaves = cluster.group(slaves=2)
    disk = Disk(master)
    master.restart()
    wait_until(lambda: master.client.send(TOPIC, "before"), "a send")
    disk.fail_writes()
    assert master.client.try_send(TOPIC, "doomed").code != Response.SUCCESS
    cluster.cli("promote", slaves[0].address)
    wait_until(lambda: slaves[0].client.send(TOPIC, "after"), "a send")
    disk.heal()
    master.restart(kill=True)
    assert assert_identical(cluster, [master, *slaves]) is slaves[0]
    assert {*bodies(master, TOPIC)} == {b"before", b"after"}


def test_a_clock_that_jumps_expires_nothing_and_hides_nothing_from_a_search(cluster):
    day_s = 86_400
    node = cluster.node(False, **EXPIRE_AT_ONCE | {"fileReservedTime": 1, "scrubInterval": 10})
    disk = Disk(node)
    client = node.start().client
    sent_ms = []
    for step, shift_s in enumerate((0, -30 * day_s, 0, 30 * day_s, 0)):
        disk.shift_clock(shift_s)
        wait_until(lambda goal=step: node.log().count("time has jumped") == goal, "the jump")
        sent_ms.append(now_ms() + shift_s * 1000)
        client.send_many(TOPIC, [bytes(200_000)] * 3)
        passes = count(node, "scrubPasses") + 5  # They share retention's thread, and its pace.
        wait_until(lambda goal=passes: count(node, "scrubPasses") > goal, "time for retention")
    assert client.min_offset(TOPIC) == 0
    times = [record.store_ms for record in client.read_queue(TOPIC)]
    assert times[:12] == sorted(times[:12]) and times[9] >= sent_ms[3]
    assert sent_ms[4] <= times[12] <= now_ms()
    for step, time_ms in enumerate(sent_ms):
        found = client.offset_at(TOPIC, 0, time_ms)
        assert found == next(i for i, stored in enumerate(times) if stored >= time_ms) <= 3 * step


def test_a_second_node_cannot_open_a_running_nodes_commitlog(cluster, node):
    node.client.send("Kept", b"before")
    second = cluster.node(False, brokerName="other", storePathCommitLog=node.store / "commitlog")
    assert second.start(wait=False).wait(30) == 1
    assert "a storePathCommitLog of its own" in second.log()
    node.client.send("Kept", b"after")
    assert [record.body for record in node.client.read_queue("Kept")] == [b"before", b"after"]
