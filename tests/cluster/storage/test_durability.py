"""An acknowledged message survives kills, power cuts and the loss of its master."""

import random

import pytest
from harness import Response, Sent, wait_until
from harness.cluster import wait_writable
from harness.faults import Disk
from harness.load import Load

TOPIC = "Orders"
# Small enough for every round to cross segments, queue files, index files and checkpoints.
TINY_STORE = {
    "mappedFileSizeCommitLog": 128 << 10,
    "mappedFileSizeConsumeQueue": 2000,
    "maxHashSlotNum": 64,
    "maxIndexNum": 1000,
    "checkpointInterval": 50,
}


def start_with_disks(cluster, roles, power_cuts=False, **settings):
    """Returns the Disk of a node in each role; the first is the master."""
    disks = []
    for broker_id, role in enumerate(roles):
        node = cluster.node(False, brokerId=broker_id, brokerRole=role, **TINY_STORE, **settings)
        disks.append(Disk(node, power_cuts=power_cuts))
        node.start()
    wait_writable(disks[0].server)
    disks[0].server.client.create_topic(TOPIC)
    return disks


@pytest.mark.parametrize("slaves", [1, 2])
def test_a_slave_promoted_after_a_kill_has_every_message_and_offset(cluster, slaves):
    master, heir, *others = cluster.group(slaves, **TINY_STORE)
    master.client.create_topic(TOPIC)
    load = Load(TOPIC)
    with load.against(master):
        load.wait_for_progress(2000)
        master.kill()

    cluster.cli("promote", heir.address)
    wait_until(lambda: cluster.nameservers[0].members().get(0) == heir.address, "the new route")
    load.check(heir)

    master.start()
    with load.against(heir):
        load.wait_for_progress(500)
    load.check(heir)
    for follower in (master, *others):
        wait_until(lambda f=follower: f.commitlog() == heir.commitlog(), "identical logs", 30, 0.2)


def test_repeated_kills_of_one_node_lose_nothing(cluster):
    node = cluster.node(**TINY_STORE)
    node.client.create_topic(TOPIC)
    load, chance = Load(TOPIC), random.Random(1)
    for _ in range(10):
        with load.against(node):
            load.wait_for_progress(chance.randrange(20, 800))
            node.kill()
        load.check(node.start())


@pytest.mark.parametrize("torn", [False, True], ids=["dropped", "torn"])
def test_power_cuts_lose_nothing_acknowledged(cluster, torn):
    [disk] = start_with_disks(cluster, ["ASYNC_MASTER"], power_cuts=True)
    load, chance = Load(TOPIC), random.Random(2)
    for seed in range(6):
        with load.against(disk.server):
            disk.slow_syncs(0.002)
            load.wait_for_progress(chance.randrange(20, 800))
            disk.cut_power(seed if torn else None)
        load.check(disk.server.start())


def test_syncs_overlap_on_slow_disks_and_a_power_cut_among_them_loses_nothing(cluster):
    disks = start_with_disks(cluster, ["SYNC_MASTER", "SLAVE"], power_cuts=True)
    load = Load(TOPIC, pause=0.002)
    with load.against(disks[0].server):
        for disk in disks:
            disk.slow_syncs(0.02)
        wait_until(lambda: all(disk.most_syncs_at_once > 2 for disk in disks), "syncs to overlap")
        load.wait_for_progress(200)
        for seed, disk in enumerate(disks):
            disk.cut_power(seed)
    master, slave = (disk.server for disk in disks)
    load.check(slave.start())
    load.check(master.start())


def test_a_power_cut_does_lose_what_async_flush_had_not_synced(cluster):
    """Also shows that the simulated power cut can fail the other tests."""
    # With no reboot to explain the loss, a nameserver would take the store for a restored one.
    alone = {"flushDiskType": "ASYNC_FLUSH", "namesrvAddr": None}
    [disk] = start_with_disks(cluster, ["ASYNC_MASTER"], True, **alone)
    disk.hold_syncs()
    disk.server.client.send(TOPIC, "only in the page cache")
    disk.cut_power()
    assert all(record.topic != TOPIC for record in disk.server.commitlog())
    disk.server.start().client.create_topic(TOPIC)
    assert disk.server.client.send(TOPIC, "again").queue_offset == 0


def test_after_a_power_cut_of_both_nodes_the_slave_alone_has_everything(cluster):
    master, slave = start_with_disks(cluster, ["SYNC_MASTER", "SLAVE"], power_cuts=True)
    load = Load(TOPIC)
    with load.against(master.server):
        load.wait_for_progress(1000)
        slave.hold_syncs()
        slave.wait_for_held_sync()
        master.server.wipe()
        slave.cut_power()
    slave.server.start()
    cluster.cli("promote", slave.server.address)
    load.check(slave.server)


@pytest.mark.parametrize("held", [0, 1], ids=["master", "slave"])
def test_no_send_ok_comes_while_a_sync_is_held_back(cluster, held):
    patient = {"syncFlushTimeout": 60_000, "slaveTimeout": 60_000}
    disks = start_with_disks(cluster, ["SYNC_MASTER", "SLAVE"], **patient)
    client = disks[0].server.client
    disks[held].hold_syncs()
    opaque = client.start_send(TOPIC, "waits")
    disks[held].wait_for_held_sync()
    assert not client.is_answered(opaque, within=1)
    assert client.pull(TOPIC).records == []

    disks[held].heal()
    assert Sent.of(client.finish(opaque)).queue_offset == 0
    assert client.pull(TOPIC).bodies == [b"waits"]


@pytest.mark.parametrize(
    ("held", "code"), [(0, Response.FLUSH_DISK_TIMEOUT), (1, Response.FLUSH_SLAVE_TIMEOUT)]
)
def test_a_sync_held_past_its_time_out_is_reported_as_such(cluster, held, code):
    timeouts = {("syncFlushTimeout", "slaveTimeout")[held]: 500}
    disks = start_with_disks(cluster, ["SYNC_MASTER", "SLAVE"], **timeouts)
    disks[held].hold_syncs()
    answer = disks[0].server.client.try_send(TOPIC, "late")
    assert answer.code == code
    assert (answer.fields["queueId"], answer.fields["queueOffset"]) == ("0", "0")


def test_an_async_master_does_not_wait_for_its_slave(cluster):
    master, slave = start_with_disks(cluster, ["ASYNC_MASTER", "SLAVE"])
    slave.hold_syncs()
    assert master.server.client.send(TOPIC, "at once").queue_offset == 0


def test_sends_that_arrive_during_a_sync_share_the_next(cluster):
    [disk] = start_with_disks(cluster, ["ASYNC_MASTER"])
    client = disk.server.client
    disk.hold_syncs()
    started = [client.start_send(TOPIC, f"m{i}") for i in range(200)]
    disk.wait_for_held_sync()
    client.wait_until_taken()
    syncs_before = disk.syncs
    disk.heal()
    assert [Sent.of(client.finish(opaque)).queue_offset for opaque in started] == list(range(200))
    assert disk.syncs - syncs_before < 10


@pytest.mark.parametrize("fault", [Disk.fail_syncs, Disk.fail_writes])
def test_a_failed_write_or_sync_ends_the_process(cluster, fault):
    [disk] = start_with_disks(cluster, ["ASYNC_MASTER"])
    client = disk.server.client
    client.send(TOPIC, "safe")
    fault(disk)
    assert client.try_send(TOPIC, "doomed").code != Response.SUCCESS
    disk.heal()  # A second sync could succeed though the data is gone.
    assert disk.server.wait() == 1
    assert "Input/output error" in disk.server.log().splitlines()[-1]

    client = disk.server.start().client
    assert client.pull(TOPIC).bodies in ([b"safe"], [b"safe", b"doomed"])
    client.send(TOPIC, "after the restart")
