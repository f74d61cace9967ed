"""A master and its slaves on fixed roles."""

import os
import socket
import struct

import pytest
from harness import Request, Response, wait_until
from harness.cluster import wait_writable
from harness.faults import Disk
from harness.features import ack, lock, pop
from harness.groups import (
    EXPIRE_AT_ONCE,
    assert_identical,
    bodies,
    quarantined,
    segments,
    status,
    wait_settled,
)
from harness.records import MAGIC_V1, crc


def random_bodies(count, size):
    return [os.urandom(size) for _ in range(count)]


def slave(cluster, **settings):
    return cluster.node(**{"brokerId": 1, "brokerRole": "SLAVE"} | settings)


def test_replicas_are_byte_identical_across_segments(cluster):
    nodes = cluster.group(slaves=2)
    client = nodes[0].client
    sent = random_bodies(300, 3000) + random_bodies(4, 700_000)
    client.send_many("T", sent)
    client.send_batch("T", random_bodies(40, 20_000))
    assert_identical(cluster, nodes)
    assert len(segments(nodes[2])) >= 5
    assert bodies(nodes[2], "T")[: len(sent)] == sent


def test_an_empty_slave_copies_the_whole_log_with_topics_groups_and_offsets(cluster):
    master = cluster.node()
    master.client.create_topic("T", queues=3)
    master.client.create_group("readers", retryMaxTimes=5)
    sent = random_bodies(200, 30_000)
    master.client.send_many("T", sent)
    master.client.commit("readers", "T", 0, 77)
    late = slave(cluster)
    assert_identical(cluster, [master, late])
    assert bodies(late, "T") == sent
    assert late.client.topics()["T"]["writeQueueNums"] == 3
    assert late.client.groups()["readers"]["retryMaxTimes"] == 5
    assert late.client.committed("readers", "T") == 77


@pytest.mark.parametrize("kill", [False, True])
def test_a_restarted_slave_resumes_where_it_was(cluster, kill):
    master, follower = nodes = cluster.group(role="ASYNC_MASTER")
    master.client.send_many("T", random_bodies(50, 1000))
    wait_settled(cluster, nodes)
    end = status(cluster, master)["nodes"][follower.address]["end"]
    follower.kill() if kill else follower.stop()
    master.client.send_many("T", random_bodies(50, 1000))
    follower.start()
    assert int(follower.wait_for_log(r"copying from \S+ at offset (\d+)")[1]) >= end
    assert_identical(cluster, nodes)


def test_slaves_follow_a_restarted_master_into_its_new_epoch(cluster):
    master, _ = nodes = cluster.group()
    for number in range(3):
        master.restart(kill=number % 2 == 0)
        wait_writable(master)
        master.client.send("T", b"%d" % number)
    assert_identical(cluster, nodes)
    assert bodies(nodes[1], "T") == [b"0", b"1", b"2"]


@pytest.mark.parametrize("empty", [False, True])
def test_a_slave_behind_retention_starts_afresh_and_can_be_promoted(cluster, empty):
    master, follower = nodes = cluster.group(role="ASYNC_MASTER")
    master.client.create_topic("Idle", queues=1)
    master.client.send_many("Idle", [b"a", b"b", b"c"])
    master.client.commit("readers", "Idle", 0, 2)
    wait_settled(cluster, nodes)
    follower.wipe() if empty else follower.stop()
    master.client.send_many("T", random_bodies(40, 100_000))
    master.restart(**EXPIRE_AT_ONCE)
    wait_until(lambda: status(cluster, master)["nodes"][master.address]["first"] >= 2 << 20)
    master.restart(fileReservedTime=72)
    last = master.client.send("T", b"last")

    follower.start()
    assert_identical(cluster, nodes)
    follower.restart(kill=True)
    wait_settled(cluster, nodes)
    cluster.cli("promote", follower.address)
    assert follower.client.pull("T", 0, last.queue_offset).bodies == [b"last"]
    assert follower.client.committed("readers", "Idle") == 2
    assert follower.client.send("Idle", b"d").queue_offset == 3


def test_a_large_snapshot_replaces_every_offset_of_a_stale_slave(cluster):
    master, follower = nodes = cluster.group(role="ASYNC_MASTER")
    master.client.create_topic("Gone", queues=1)
    master.client.commit("readers", "Gone", 0, 2)
    wait_until(lambda: follower.client.committed("readers", "Gone") == 2)
    follower.stop()
    master.client.call(Request.DELETE_TOPIC_IN_BROKER, {"topic": "Gone"}).ok()
    group, queues = "g" * 200, 6000
    master.client.create_topic("Wide", queues=queues)
    where = {"consumerGroup": group, "topic": "Wide"}
    for first in range(0, queues, 200):  # A sync for each would take minutes on a slow disk.
        commits = [where | {"queueId": n, "commitOffset": n} for n in range(first, first + 200)]
        for opaque in [master.client.start(Request.UPDATE_CONSUMER_OFFSET, c) for c in commits]:
            master.client.finish(opaque).ok()
    master.client.send_many("T", random_bodies(20, 100_000))
    master.restart(**EXPIRE_AT_ONCE)
    wait_until(lambda: status(cluster, master)["nodes"][master.address]["first"] >= 2 << 20)
    master.restart(fileReservedTime=72)

    def offsets(node):
        return node.client.call(Request.GET_ALL_CONSUMER_OFFSET).ok().body

    follower.start()
    follower.wait_for_log("starting afresh")
    assert_identical(cluster, nodes)
    assert follower.client.committed(group, "Wide", queues - 1) == queues - 1
    wait_until(lambda: b"Gone" not in offsets(follower))
    loaded = offsets(follower)
    follower.restart()
    assert offsets(follower).count(b":") == loaded.count(b":") > queues


def test_a_snapshot_replaces_the_locks_and_popped_messages_of_a_stale_slave(cluster):
    master, follower = nodes = cluster.group(role="ASYNC_MASTER")
    master.client.create_topic("Jobs", queues=1)
    master.client.send_many("Jobs", [b"old"] * 3)
    old = pop(master.client, "Jobs")
    lock(master.client, "a", "Jobs", [0], "gone")
    wait_settled(cluster, nodes)
    follower.stop()
    ack(master.client, *old)
    lock(master.client, "a", "Jobs", [0], "gone", Request.UNLOCK_BATCH_MQ)
    many = list(range(5000))
    assert lock(master.client, "a", "Wide", many) == many
    master.client.send_many("T", random_bodies(20, 100_000))
    master.restart(**EXPIRE_AT_ONCE)
    wait_until(lambda: status(cluster, master)["nodes"][master.address]["first"] >= 2 << 20)
    master.restart(fileReservedTime=72)
    master.client.send_many("Jobs", [b"held", b"new"])
    held = pop(master.client, "Jobs", count=1)

    follower.start()
    follower.wait_for_log("starting afresh")
    assert_identical(cluster, nodes)
    cluster.cli("promote", follower.address)
    assert lock(follower.client, "b", "Wide", many) == []
    assert lock(follower.client, "b", "Jobs", [0], "gone") == [0]
    assert pop(follower.client, "Jobs", order=True) == []
    ack(follower.client, *held)
    assert [each.record.body for each in pop(follower.client, "Jobs", order=True)] == [b"new"]


def test_a_half_copied_slave_drops_a_snapshot_that_the_next_master_cannot_continue(cluster):
    master, heir = nodes = cluster.group(role="ASYNC_MASTER")
    master.client.send_many("T", [bytes(500_000)] * 4)
    wait_settled(cluster, nodes)
    master.restart(**EXPIRE_AT_ONCE)
    wait_until(lambda: status(cluster, master)["nodes"][master.address]["first"])
    master.restart(fileReservedTime=72)
    master.client.send_many("T", [bytes(500_000)] * 60)
    wait_settled(cluster, nodes)
    heir.stop()
    master.client.create_topic("Lost")
    master.client.send("Lost", bytes(100_000))

    late = slave(cluster, brokerId=2, start=False)
    disk = Disk(late)
    disk.slow_syncs(0.1)
    late.start().wait_for_log("copying from")
    late.kill()
    master.kill()
    disk.heal()
    cluster.cli("promote", "--force", heir.start().address)
    heir.client.create_topic("Kept")
    wait_settled(cluster, [heir, late.start()])
    assert {"Kept", "Lost"} & set(late.client.topics()) == {"Kept"}


def test_in_sync_replicas_counts_the_copies(cluster):
    master, _, second = cluster.group(slaves=2, inSyncReplicas=3)
    second.kill()
    master.wait_for_log("lost the slave")
    assert master.client.try_send("Probe", b"x").code == Response.SLAVE_NOT_AVAILABLE
    assert "SEND_OK needs 3 copies" in cluster.cli("status").stdout
    assert cluster.cli("status", "--check", check=False).returncode == 1
    second.start()
    wait_writable(master)
    cluster.cli("status", "--check")


def test_one_frozen_slave_of_two_does_not_hold_sends_back(cluster):
    master, frozen, _ = nodes = cluster.group(slaves=2)
    wait_settled(cluster, nodes)
    frozen.freeze()
    master.client.send_many("T", random_bodies(100, 200_000))
    frozen.thaw()
    assert_identical(cluster, nodes)


def test_a_master_needs_no_nameserver_and_a_slave_only_its_ha_address(cluster):
    master = cluster.node(namesrvAddr=None, brokerRole="SYNC_MASTER")
    assert "the master" in master.log()
    follower = slave(cluster, namesrvAddr=None, haMasterAddress=f"127.0.0.1:{master.port + 1}")
    wait_writable(master)
    assert_identical(cluster, [master, follower])


def test_a_slave_reconnects_while_the_nameserver_is_down(cluster, nameserver):
    master, _ = cluster.group(haSendHeartbeatInterval=50, haHousekeepingInterval=300)
    nameserver.kill()
    master.freeze()
    cluster.processes[-1].wait_for_log("went silent")
    master.thaw()
    wait_writable(master)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"brokerName": "broker-b"}, r"brokerName is broker-\w on \S+ but broker-\w"),
        ({"brokerClusterName": "Other"}, "brokerClusterName is .*Other"),
        ({"mappedFileSizeCommitLog": 2 << 20}, r"mappedFileSizeCommitLog\) is .*2097152"),
    ],
)
def test_a_mismatch_is_named_on_both_sides(cluster, settings, named):
    master = cluster.node()
    follower = slave(cluster, haMasterAddress=f"127.0.0.1:{master.port + 1}", **settings)
    master.wait_for_log(named)
    follower.wait_for_log(named)
    assert not status(cluster, follower)["nodes"][follower.address]["following"]


def test_a_slave_with_another_history_refuses_to_follow_and_keeps_its_data(cluster):
    other = cluster.node(namesrvAddr=None)
    other.client.send("T", b"its own")
    other.stop()
    master = cluster.node()
    master.client.send("T", b"the group's")
    other.start(brokerId=1, brokerRole="SLAVE", namesrvAddr=cluster.namesrv)
    other.wait_for_log("no history in common")
    master.wait_for_log("no history in common")
    assert b"its own" not in other.client.try_pull("T").body
    other.restart(brokerId=0, brokerRole="MASTER", namesrvAddr=None)
    assert bodies(other, "T") == [b"its own"]
    assert bodies(master, "T") == [b"the group's"]


def test_a_closed_ha_port_is_named_on_both_sides(cluster):
    # It listens on 127.0.0.1 alone.
    master = cluster.node(brokerIP2="127.0.0.2", insideHost="127.0.0.1")
    follower = slave(cluster)
    follower.wait_for_log(rf"HA port 127.0.0.2:{master.port + 1}.*refused")
    master.wait_for_log(rf"{follower.address} .*HA port 127.0.0.2:{master.port + 1}")
    assert "refused" in status(cluster, master)["nodes"][follower.address]["problem"]


def test_a_port_that_does_not_greet_gets_too_few_bytes_for_an_apache_acknowledgement(cluster):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        slave(cluster, haMasterAddress=f"127.0.0.1:{silent.getsockname()[1]}")
        silent.settimeout(30)
        with silent.accept()[0] as link:
            link.settimeout(30)
            assert link.recv(100) == b"GANTRY\x02"
            link.settimeout(0.5)
            with pytest.raises(TimeoutError):
                link.recv(100)


@pytest.mark.parametrize(
    ("sent", "named"),
    [
        (b"GET / HTTP", "does not speak"),
        (bytes(8), "refused a classic slave .* list no Apache RocketMQ slave"),
        (b"GANTRY\x01" + b"\xff" * 48, "unknown kind"),
    ],
)
def test_a_stranger_on_the_ha_port_is_turned_away(node, sent, named):
    with socket.create_connection(("127.0.0.1", node.port + 1), timeout=30) as link:
        link.sendall(sent)
        while link.recv(100):
            pass
    node.wait_for_log(named)
    node.client.send("T", b"still serving")


def test_a_node_whose_state_file_and_its_twin_are_damaged_starts_as_a_new_one(node):
    node.stop()
    for path in node.store.glob("replica.state*"):
        path.write_bytes(path.read_bytes()[:-1])
    node.start().client.send("T", b"x")
    assert "replica.state.bak: it is damaged; this node joins its group as a new" in node.log()


def write_apache_log(node, contents):
    """Gives the node a commitlog as Apache's broker leaves it, with no epoch record."""
    size, log = node.settings["mappedFileSizeCommitLog"], bytearray()
    host = struct.pack(">4Bi", 127, 0, 0, 1, 10911)
    for number, body in enumerate(contents):
        length = 92 + len(body)
        room = size - len(log) % size
        if length + 8 > room:
            log += struct.pack(">II", room, 0xCBD43194).ljust(room, b"\0")
        log += struct.pack(">IIIiiqqi", length, MAGIC_V1, crc(body), 0, 0, number, len(log), 0)
        log += (struct.pack(">q", 1_700_000_000_000) + host) * 2
        log += struct.pack(">iqI", 0, 0, len(body)) + body + b"\x01T\0\0"
    folder = node.store / "commitlog"
    folder.mkdir(parents=True)
    for start in range(0, len(log), size):
        (folder / f"{start:020}").write_bytes(log[start : start + size].ljust(size, b"\0"))


def test_logs_without_epochs_are_compared_by_content(cluster):
    shared = random_bodies(500, 5000)
    master, follower = nodes = [cluster.node(start=False), slave(cluster, start=False)]
    write_apache_log(master, [*shared, b"the master's own", b"same"])
    write_apache_log(follower, [*shared, b"the slave's own!", b"same"])
    master.start().client.create_topic("T")
    follower.start()
    assert_identical(cluster, nodes)
    assert bodies(follower, "T") == [*shared, b"the master's own", b"same"]
    assert b"the slave's own!" in quarantined(follower)
