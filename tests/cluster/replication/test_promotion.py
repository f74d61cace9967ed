"""Changing the master on fixed roles."""

import pytest
from harness import Response, holds_for, wait_until
from harness.cluster import wait_writable
from harness.groups import assert_identical, bodies, quarantined, status, wait_settled
from harness.load import Load


def settled_group(cluster, **options):
    nodes = cluster.group(**options)
    nodes[0].client.create_topic("T")
    wait_settled(cluster, nodes)
    return nodes


def role(cluster, node):
    return status(cluster, node)["nodes"][node.address]["role"]


@pytest.mark.parametrize("sync_role", ["SYNC_MASTER", "ASYNC_MASTER"])
def test_a_live_master_steps_down_under_load_and_nothing_is_lost(cluster, nameserver, sync_role):
    nodes = settled_group(cluster, slaves=2, role=sync_role)
    load = Load("T")
    for master, successor in zip(nodes, nodes[1:] + nodes[:1], strict=True):
        with load.against(master):
            load.wait_for_progress(100)
            cluster.cli("promote", successor.address)
        assert nameserver.members()[0] == successor.address
        assert wait_settled(cluster, nodes) is successor
    load.check(nodes[0])
    assert_identical(cluster, nodes)
    wait_until(lambda: sorted(nameserver.members().values()) == sorted(n.address for n in nodes))


def test_a_lagging_slave_first_catches_up_from_the_longest_replica(cluster):
    master, lagging, ahead = settled_group(cluster, slaves=2)
    lagging.stop()
    sent = [b"%d" % number * 9000 for number in range(100)]
    master.client.send_many("T", sent)
    master.kill()
    lagging.start()
    assert f"catches up from {ahead.address}" in cluster.cli("promote", lagging.address).stdout
    assert bodies(lagging, "T") == sent
    assert assert_identical(cluster, [lagging, ahead]) is lagging


def test_promotion_is_refused_while_every_holder_of_a_message_may_be_silent(cluster, nameserver):
    master, lagging, ahead = settled_group(cluster, slaves=2)
    nameserver.kill()  # If it heard of the message, the refusal would name it as the witness.
    lagging.stop()
    master.client.send("T", b"acknowledged")
    master.kill()
    ahead.kill()
    nameserver.start()
    lagging.start()
    refusal = cluster.cli("promote", lagging.address, check=False)
    assert refusal.returncode == 1
    assert all(word in refusal.stderr for word in (master.address, ahead.address, "--force"))
    assert role(cluster, lagging) == "slave"

    ahead.start()
    cluster.cli("promote", lagging.address)
    assert bodies(lagging, "T") == [b"acknowledged"]


def test_a_slave_that_lost_its_data_does_not_count_as_an_answer(cluster):
    master, lagging, wiped = settled_group(cluster, slaves=2)
    master.kill()
    wiped.wipe()
    wiped.start()
    assert wiped.address in cluster.cli("promote", lagging.address, check=False).stderr
    assert role(cluster, lagging) == "slave"


def test_after_a_forced_promotion_the_old_master_quarantines_its_tail(cluster):
    master, slave = nodes = settled_group(cluster, role="ASYNC_MASTER")
    master.client.send("T", b"copied")
    wait_settled(cluster, nodes)
    slave.stop()
    master.client.send("T", b"only on the old master")
    master.kill()
    slave.start()
    assert "--force" in cluster.cli("promote", slave.address, check=False).stderr
    assert "no slave remains" in cluster.cli("promote", "--force", slave.address).stderr
    assert slave.client.send("T", b"new").queue_offset == 1

    master.start()
    assert assert_identical(cluster, nodes) is slave
    assert bodies(master, "T") == [b"copied", b"new"]
    assert b"only on the old master" in quarantined(master)


def test_a_promotion_keeps_the_sync_role_and_survives_restarts(cluster, nameserver):
    master, slave = nodes = settled_group(cluster)
    master.kill()
    assert "no slave remains" in cluster.cli("promote", "broker-a/1").stderr
    for _ in range(2):
        assert slave.client.try_send("T", b"x").code == Response.SLAVE_NOT_AVAILABLE
        slave.restart(kill=True)
    master.start()
    wait_writable(slave)
    master.restart()
    slave.restart()
    assert assert_identical(cluster, nodes) is slave
    wait_until(lambda: nameserver.members() == {0: slave.address, 1: master.address})
    assert "already the master" in cluster.cli("promote", slave.address).stdout


def test_the_old_master_does_not_lead_while_only_a_slave_knows_of_the_promotion(cluster):
    master, promoted, witness = nodes = settled_group(cluster, slaves=2)
    master.kill()
    cluster.cli("promote", promoted.address)
    wait_settled(cluster, [promoted, witness])
    promoted.kill()
    master.start()
    holds_for(0.5, lambda: role(cluster, master) == "slave")
    assert "gantry promote" in status(cluster, master)["problem"]
    promoted.start()
    assert assert_identical(cluster, nodes) is promoted


def test_an_old_master_that_starts_before_the_promoted_one_waits_for_it(cluster):
    master, promoted = nodes = settled_group(cluster, role="ASYNC_MASTER")
    master.kill()
    cluster.cli("promote", "--force", promoted.address)
    promoted.client.send("T", b"acknowledged")
    promoted.kill()
    master.start(wait=False).wait_for_log(f"will not lead: {promoted.address} is silent")
    promoted.start()
    master.wait_ready()
    assert assert_identical(cluster, nodes) is promoted
    assert bodies(master, "T") == [b"acknowledged"]


def test_a_frozen_master_acknowledges_nothing_after_a_promotion(cluster):
    master, slave = nodes = settled_group(cluster)
    client = master.connect()
    master.freeze()
    pending = client.start_send("T", b"late")
    cluster.cli("promote", slave.address)
    master.thaw()
    if client.finish(pending).code == Response.SUCCESS:  # It was forwarded.
        assert bodies(slave, "T") == [b"late"]
    assert assert_identical(cluster, nodes) is slave


def test_restarting_a_slave_with_a_masters_settings_is_a_promotion(cluster):
    master, slave = nodes = settled_group(cluster)
    master.client.send("T", b"before")
    for _ in range(3):
        master.restart()  # Its many starts must not outrank a promotion.
    wait_settled(cluster, nodes)
    master.kill()
    slave.restart(brokerId=0, brokerRole="SYNC_MASTER")
    master.start()
    wait_writable(slave)
    assert assert_identical(cluster, nodes) is slave
    assert bodies(slave, "T") == [b"before"]


def test_a_wiped_master_does_not_erase_its_slave(cluster):
    master, slave = settled_group(cluster)
    master.client.send("T", b"acknowledged")
    master.wipe()
    master.start()
    master.wait_for_log("will not lead")
    cluster.cli("promote", master.address)
    assert assert_identical(cluster, [master, slave]) is master
    assert bodies(master, "T") == [b"acknowledged"]


def test_promotion_works_while_the_nameserver_is_down(cluster, nameserver):
    master, slave = nodes = settled_group(cluster)
    nameserver.kill()
    assert "going by what the nodes know" in cluster.cli("promote", slave.address).stderr
    nameserver.start()
    assert wait_settled(cluster, nodes) is slave
    wait_until(lambda: nameserver.members() == {0: slave.address, 1: master.address})


@pytest.mark.parametrize(
    ("name", "code", "said"),
    [("broker-a/9", 1, "lists no node"), ("nonsense", 1, "HOST:PORT"), (None, 3, "refused")],
)
@pytest.mark.usefixtures("node")
def test_a_node_that_cannot_be_found_is_named(cluster, name, code, said):
    done = cluster.cli("promote", name or f"127.0.0.1:{cluster.port()}", check=False)
    assert (done.returncode, said in done.stderr) == (code, True), done.stderr


def test_status_shows_roles_lag_and_the_dead(cluster):
    master, slave, dead = settled_group(cluster, slaves=2)
    dead.kill()
    master.client.send("T", b"x")
    wait_settled(cluster, [master, slave])
    lines = cluster.cli("status").stdout.splitlines()
    assert (
        lines[0] == "broker-a: fixed roles, SEND_OK needs 2 copies, 1 of 3 nodes missing, writable"
    )
    rows = {row[0]: row[1:] for row in map(str.split, lines[2:5])}
    assert rows[master.address][:3] == ["0", "master", "yes"]
    assert rows[slave.address][:3] + rows[slave.address][-1:] == ["1", "slave", "yes", "0"]
    assert rows[dead.address][:3] == ["-", "down", "no"]


@pytest.mark.jvm
def test_with_apaches_nameserver_the_old_master_still_returns_as_a_slave(cluster):
    cluster.apache_nameserver()
    master, slave = nodes = settled_group(cluster)
    master.client.send("T", b"kept")
    master.kill()
    cluster.cli("promote", slave.address)
    master.start()
    assert assert_identical(cluster, nodes) is slave
    assert bodies(slave, "T") == [b"kept"]
