"""A node's store on disk: our released format, and a real small file system."""

import os
import shutil
from pathlib import Path

import pytest
from harness import Response, wait_until

TOPIC = "Orders"
# Written by the first release. Never rewrite it: add another folder for a new format.
FORMAT_1 = Path(__file__).parent / "stores" / "format-1"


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
    bodies = [record.body for record in client.read_queue(TOPIC, offset=40)]
    assert bodies == [b"order %d" % number for number in range(40, 46)]
    assert [record.body for record in client.query(TOPIC, "key-41")] == [b"order 41"]
    assert client.max_offset("Dropped") == 0
    assert client.send("Idle", b"next").queue_offset == 5


def test_a_full_disk_refuses_sends_serves_reads_and_resumes(cluster, small_disk):
    ballast = small_disk / "ballast"
    ballast.write_bytes(os.urandom(8 << 20))
    node = cluster.node(storePathRootDir=small_disk / "store", cleanFileForciblyEnable=False)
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


def test_a_disk_short_of_space_loses_its_oldest_segments_and_says_so(cluster, small_disk):
    node = cluster.node(
        storePathRootDir=small_disk / "store",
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
