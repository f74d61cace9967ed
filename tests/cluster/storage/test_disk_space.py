"""Disk space is the group's matter, and by default costs no message that has not expired."""

import os
import subprocess
import time

import pytest
from harness import Response, holds_for, wait_until
from harness.codes import Request
from harness.damage import count, fill, small_file_system
from harness.faults import Disk
from harness.features import COMMIT, decide, send_back, send_half
from harness.groups import EXPIRE_AT_ONCE, bodies, controlled_group, wait_settled

TOPIC = "Orders"
BODY = bytes(50_000)
WATCHFUL = {"cleanResourceInterval": 20, "checkpointInterval": 20, "scrubInterval": 10}


def send_until_refused(node):
    stored = 0
    while (answer := node.client.try_send(TOPIC, BODY)).code == Response.SUCCESS:
        stored += 1
    return stored, answer


def give_retention_time(node):
    goal = count(node, "scrubPasses") + 5  # They share retention's thread, and its pace.
    wait_until(lambda: count(node, "scrubPasses") > goal, "time for retention")


def far_hour():
    return f"{(time.localtime().tm_hour + 12) % 24:02}"


def first(node):
    return count(node, "commitLogMinOffset")


@pytest.fixture(params=["fixed roles", "controller mode"])
def pair(request, cluster, tmp_path):
    """Starts a master, and a slave on a small disk. Sends need both."""

    def start(**settings):
        settings = WATCHFUL | settings
        if request.param == "fixed roles":
            master, slave = cluster.group(**settings)
        else:
            master, slave = controlled_group(cluster, size=2, **settings)
        slave.stop()
        subprocess.run(["cp", "-a", slave.store, disk / "store"], check=True)
        slave.start(storePathRootDir=disk / "store")
        assert wait_settled(cluster, [master, slave]) is master
        master.client.create_topic(TOPIC)
        return master, slave

    with small_file_system(tmp_path / "disk") as disk:
        yield start


@pytest.mark.parametrize("kill", [False, True])
def test_a_full_node_keeps_its_messages_and_its_own_work_goes_on(cluster, small_disk, kill):
    node = cluster.node(storePathRootDir=small_disk / "store", messageDelayLevel="1s", **WATCHFUL)
    node.client.create_topic(TOPIC)
    node.client.create_topic("Decided")
    half = send_half(node.client, "Decided", b"half")
    stored, answer = send_until_refused(node)
    assert "the disk is full" in answer.remark and "purge a kept topic" in answer.remark
    node.wait_for_log("refusing sends")
    node.restart(kill=kill)

    node.client.commit("billing", TOPIC, 0, 7)
    decide(node.client, half, COMMIT).ok()
    wait_until(lambda: bodies(node, "Decided") == [b"half"], "the commit")
    send_back(node.client, node.client.read_queue(TOPIC)[0], "billing")
    wait_until(lambda: bodies(node, "%RETRY%billing") == [BODY], "the retry")
    assert node.restart().client.committed("billing", TOPIC) == 7
    assert len(bodies(node, TOPIC)) == stored

    node.restart(fileReservedTime=0)
    wait_until(lambda: node.client.send(TOPIC, BODY), "expiry to make room")
    assert count(node, "segmentsDeletedEarly") == 0


def fill_from_outside(node, disk):
    """Another file takes the last free byte, and no checkpoint can be written."""
    give_retention_time(node)
    fill(disk)
    send_until_refused(node)
    node.client.commit("billing", "Kept", 0, 1)
    node.wait_for_log("cannot write a checkpoint")
    give_retention_time(node)
    fill(disk)  # What fills a disk seldom stops there.


@pytest.mark.parametrize("restart", [False, True])
def test_expiry_archives_kept_messages_on_a_disk_with_no_free_byte(cluster, small_disk, restart):
    node = cluster.node(storePathRootDir=small_disk / "store", **WATCHFUL)
    cluster.cli("topic", "create", "Kept", "--keep", "forever")
    kept = [os.urandom(10_000) for _ in range(40)]
    for body in kept:
        node.client.send("Kept", body)
        node.client.send_many(TOPIC, [BODY] * 4)
    fill_from_outside(node, small_disk)
    if restart:
        node.restart(kill=True)
        fill(small_disk)
    cluster.cli("config", "set", "fileReservedTime=0")
    wait_until(lambda: first(node) > 0 and node.client.send(TOPIC, BODY), "room")
    assert bodies(node, "Kept") == kept
    wait_until((small_disk / "store/headroom").exists, "room to be set aside for the next time")


@pytest.mark.parametrize("is_archived", [False, True])
def test_a_purge_makes_room_on_a_disk_with_no_free_byte(cluster, small_disk, is_archived):
    node = cluster.node(storePathRootDir=small_disk / "store", **WATCHFUL)
    cluster.cli("topic", "create", "Kept", "--keep", "forever")
    node.client.send_many("Kept", [os.urandom(50_000) for _ in range(100)])
    if is_archived:
        node.restart(**EXPIRE_AT_ONCE)
        wait_until(lambda: first(node) == 4 << 20, "the archive")
        cluster.cli("config", "set", "fileReservedTime=1")
    fill_from_outside(node, small_disk)
    if not is_archived:
        cluster.cli("config", "set", "fileReservedTime=0")
        node.wait_for_log("cannot archive")
        assert "fileReservedTime from 0" not in cluster.cli("doctor", check=False).stdout
    assert len(bodies(node, "Kept")) == 100
    cluster.cli("topic", "purge", "Kept", "--all", "--yes")
    wait_until(lambda: node.client.send(TOPIC, BODY), "room")


def test_retries_leave_some_of_the_reserve_to_decisions_offsets_and_settings(cluster, small_disk):
    node = cluster.node(storePathRootDir=small_disk / "store", **WATCHFUL)
    node.client.create_topic("Decided")
    half = send_half(node.client, "Decided", BODY)
    send_until_refused(node)
    record = node.client.read_queue(TOPIC)[0]
    fields = {"offset": record.log_offset, "group": "billing", "delayLevel": -1}
    while node.client.call(Request.CONSUMER_SEND_MSG_BACK, fields).code == Response.SUCCESS:
        pass
    decide(node.client, half, COMMIT).ok()
    wait_until(lambda: bodies(node, "Decided") == [BODY], "the commit")
    node.client.commit("billing", TOPIC, 0, 7)
    assert node.restart().client.committed("billing", TOPIC) == 7
    cluster.cli("config", "set", "fileReservedTime=0")
    wait_until(lambda: node.client.send(TOPIC, BODY), "room")


def test_a_filling_disk_is_announced_with_the_time_left(cluster, small_disk):
    node = cluster.node(storePathRootDir=small_disk / "store", **WATCHFUL)
    give_retention_time(node)  # A rate needs a measurement from before.
    space = os.statvfs(small_disk)
    (small_disk / "ballast").write_bytes(bytes((space.f_bavail - space.f_blocks // 5) * 4096))
    node.wait_for_log(r"at the present rate it is full in \d+ min")
    assert "at the present rate its disk is full in" in cluster.cli("doctor", check=False).stdout
    node.client.send(TOPIC, "still taken")


def test_a_full_slave_that_sends_need_stops_them_until_the_master_deletes(cluster, pair):
    master, slave = pair()
    master.client.send_many(TOPIC, [BODY] * 180)  # Over half of the slave's disk.

    def refused():
        time.sleep(0.02)  # A slave's reserve is small here, and its word takes a moment.
        return "disk of its slave" in (master.client.try_send(TOPIC, BODY).remark or "")

    wait_until(refused, "a refusal", interval=0)
    master.client.commit("billing", TOPIC, 0, 7)
    wait_until(lambda: slave.client.committed("billing", TOPIC) == 7, "the offset's copy")
    assert first(master) == first(slave) == 0

    # Not its hour, and the master's own disk has room.
    cluster.cli("config", "set", "fileReservedTime=0", "deleteWhen=" + far_hour())
    wait_until(lambda: first(slave) > 0 and master.client.send(TOPIC, BODY), "room")


def test_a_slave_deletes_nothing_by_its_own_disk_or_settings(cluster, pair):
    master, slave = pair()
    master.client.send_many(TOPIC, [BODY] * 80)
    slave.restart(cleanFileForciblyEnable=True, diskSpaceCleanForciblyRatio=1, **EXPIRE_AT_ONCE)
    wait_settled(cluster, [master, slave])
    give_retention_time(slave)
    assert len(bodies(slave, TOPIC)) == 80


def test_forced_deletion_makes_room_on_a_slave_that_sends_need(cluster, pair):
    master, slave = pair(cleanFileForciblyEnable=True)
    for _ in range(400):
        wait_until(lambda: master.client.send(TOPIC, BODY), "room")
    wait_until(lambda: 0 < first(master) == first(slave), "both to delete the same")
    assert count(master, "segmentsDeletedEarly") > 0


def test_a_slave_with_no_room_for_the_record_of_a_deletion_still_follows_it(cluster, small_disk):
    master = cluster.node(brokerRole="ASYNC_MASTER", **WATCHFUL)
    slave = cluster.node(
        brokerId=1, brokerRole="SLAVE", storePathRootDir=small_disk / "store", **WATCHFUL
    )
    wait_settled(cluster, [master, slave])
    master.client.send_many(TOPIC, [BODY] * 160)
    # This keeps the master's log from here on, so the slave cannot simply be seeded anew.
    master.client.send("Later", "waits", properties={"DELAY": "18"})
    master.client.send_many(TOPIC, [BODY] * 180)
    slave.wait_for_log("cannot take its log")
    assert first(slave) == 0
    master.restart(**EXPIRE_AT_ONCE)
    wait_settled(cluster, [master, slave])
    wait_until(lambda: 0 < first(master) == first(slave), "both to delete the same")


@pytest.mark.long
def test_a_full_slave_deletes_no_kept_message_before_it_has_the_manifest(cluster, small_disk):
    ballast = small_disk / "ballast"
    ballast.write_bytes(bytes(7 << 20))
    master = cluster.node(brokerRole="ASYNC_MASTER", **WATCHFUL)
    slave = cluster.node(
        brokerId=1, brokerRole="SLAVE", storePathRootDir=small_disk / "store", **WATCHFUL
    )
    wait_settled(cluster, [master, slave])
    cluster.cli("topic", "create", "Kept", "--keep", "30d")
    master.client.send("Kept", "precious")
    master.client.send_many(TOPIC, [BODY] * 60)
    master.client.send("Later", "waits", properties={"DELAY": "18"})
    master.client.send_many(TOPIC, [BODY] * 130)
    slave.wait_for_log("cannot take its log")
    master.restart(**EXPIRE_AT_ONCE)
    wait_until(lambda: first(master) > 0, "the master to archive and delete")
    holds_for(3, lambda: first(slave) == 0)
    # It lacks the master's start, and says so once, however often it tries to copy.
    assert slave.client.try_pull("Kept").code == Response.SERVICE_NOT_AVAILABLE
    assert slave.log().count("may lack a deletion") == 1

    ballast.unlink()
    wait_settled(cluster, [master, slave])
    wait_until(lambda: first(slave) == first(master), "it to follow, once it has room")
    assert bodies(slave, "Kept") == [b"precious"]


def test_a_lone_node_that_starts_with_a_wrong_clock_expires_nothing(cluster):
    node = cluster.node(**EXPIRE_AT_ONCE | WATCHFUL | {"fileReservedTime": 1})
    node.client.send_many(TOPIC, [BODY] * 60)
    node.stop()
    Disk(node).shift_clock(30 * 86_400)
    node.start()
    give_retention_time(node)
    assert len(bodies(node, TOPIC)) == 60


@pytest.mark.parametrize("slave_runs", [True, False])
def test_a_master_that_starts_with_a_wrong_clock_expires_nothing(cluster, slave_runs):
    master, slave = cluster.group(**EXPIRE_AT_ONCE | WATCHFUL | {"fileReservedTime": 1})
    master.client.send_many(TOPIC, [BODY] * 60)
    if not slave_runs:
        slave.stop()
    Disk(master).shift_clock(30 * 86_400)
    master.restart()
    wait_until(lambda: master.client.runtime_info()["brokerActive"] == "true", "it to lead")
    give_retention_time(master)
    assert len(bodies(master, TOPIC)) == 60
