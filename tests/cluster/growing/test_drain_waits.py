"""What a drain must not take for empty, and what an interrupted one leaves."""

import pytest
from harness import holds_for, wait_until
from harness.client import now_ms
from harness.codes import Request
from harness.faults import Disk
from harness.groups import bodies, controlled_group, wait_settled
from harness.growing import QUICK, send_far, start, start_drain, timers

MOVE = 9421


def drain(cluster, name, *words):
    return cluster.cli("broker", "drain", name, *QUICK, "--wait", 1, *words, check=False)


def test_a_delivered_timer_counts_while_its_replica_is_slow(cluster):
    master, _ = nodes = cluster.group(slaveTimeout=60_000)
    disks = [Disk(node) for node in nodes]
    for node in nodes:
        node.restart()
    wait_settled(cluster, nodes)
    for node in master, start(cluster, "b"):
        node.client.create_topic("Orders", 1)
    master.client.send("Orders", "due", properties={"TIMER_DELAY_SEC": 600})
    cluster.cli("config", "set", "brokerDrain=closed", "--only", "broker-a")
    disks[1].hold_syncs()
    for disk in disks:
        disk.shift_clock(600)
    wait_until(lambda: timers(master) == 0)
    done = drain(cluster, "broker-a", "--abandon", "Probe")
    disks[1].heal()
    assert done.returncode == 1 and "wait for its replicas" in done.stderr, done
    wait_until(lambda: master.client.max_offset("Orders") == 1)


def one_copy_group(cluster, controlled=False):
    """Returns a master with a far timer, its slave, and the master of another group."""
    master, slave = nodes = (
        controlled_group(cluster, 2, minInSyncReplicas=1)
        if controlled
        else cluster.group(role="ASYNC_MASTER")
    )
    master.wait_for_log("now writes record format")
    target = start(cluster, "b")
    cluster.cli("topic", "create", "Later", "--queues", 1)
    send_far(master.client, "Later", "far")
    wait_settled(cluster, nodes)
    return master, slave, target


def test_timers_stay_while_a_successor_would_move_them_again(cluster):
    master, slave, target = one_copy_group(cluster)
    slave.stop()
    draining = start_drain(cluster, "broker-a", *QUICK, "--abandon", "Probe")
    draining.wait_for_log("no slave of broker-a keeps up")
    draining.kill()
    assert timers(target) == 0
    master.kill()
    cluster.cli("promote", "--force", slave.start().address)
    wait_settled(cluster, [slave, master.start()])
    cluster.cli("broker", "drain", "broker-a", *QUICK, "--abandon", "Probe")
    assert (timers(slave), timers(target)) == (0, 1)


@pytest.mark.parametrize("controlled", [False, True])
def test_timers_move_once_the_missing_slave_is_forgotten(cluster, controlled):
    _, slave, target = one_copy_group(cluster, controlled)
    slave.stop()
    draining = start_drain(cluster, "broker-a", *QUICK, "--abandon", "Probe")
    draining.wait_for_log("gantry broker forget HOST:PORT")
    assert timers(target) == 0
    wait_until(lambda: cluster.cli("broker", "forget", slave.address, check=False).returncode == 0)
    assert draining.wait() == 0
    assert timers(target) == 1


def test_a_batch_is_carried_only_once_a_slave_has_its_hold(cluster):
    master, slave, target = one_copy_group(cluster)
    disk = Disk(slave)
    slave.restart()
    # A slave that was told too would have its audit entry appended at some later time.
    cluster.cli("config", "set", "brokerDrain=closed", "--only", master.address)
    wait_settled(cluster, [master, slave])
    disk.hold_syncs()
    draining = start_drain(cluster, "broker-a", *QUICK, "--abandon", "Probe")
    question = {"farMs": 0, "until": 0}
    wait_until(lambda: master.client.call(MOVE, question).ok().body, "the hold")
    holds_for(0.5, lambda: timers(target) == 0, "the batch to wait")
    disk.heal()
    assert draining.wait() == 0
    assert timers(target) == 1


def test_a_broadcasting_group_must_be_given_up_by_name(cluster):
    a, _ = start(cluster, "a"), start(cluster, "b")
    a.client.create_topic("Prices", 1)
    a.client.send("Prices", "unread")
    a.client.heartbeat("slow", "caches", {"Prices": "*"}, messageModel="BROADCASTING")
    done = drain(cluster, "a")
    assert done.returncode == 1 and "caches on Prices, which broadcasts" in done.stderr, done
    cluster.cli("broker", "drain", "a", *QUICK, "--abandon", "caches")


def test_doctor_names_timers_that_a_killed_drain_holds(cluster):
    a, _ = start(cluster, "a"), start(cluster, "b")
    send_far(a.client, "Later", "far")
    cluster.cli("config", "set", "brokerDrain=closed", "--only", "a")
    step = {"target": "b", "farMs": 0, "until": 1}
    wait_until(lambda: a.client.call(MOVE, step).ok().body)

    def findings():
        return " ".join(cluster.cli("doctor", check=False).stdout.split())

    assert "delivers no timer" in findings()
    cluster.cli("broker", "add", "a")
    assert "delivers no timer" not in findings()


def test_a_timer_that_moves_is_not_cancelled_by_a_recall_in_its_new_group(cluster):
    """The producer recalled it in one group, and its second send went to the other."""
    a, b = start(cluster, "a"), cluster.node(brokerName="b", start=False)
    disk = Disk(b)
    b.start().wait_for_log("now writes record format")
    cluster.cli("topic", "create", "Later", "--queues", 1)
    same = {"UNIQ_KEY": "k", "TIMER_DELIVER_MS": now_ms() + 600_000}
    handle = b.client.send("Later", "wrong", properties=same).frame.fields["recallHandle"]
    b.client.call(Request.RECALL_MESSAGE, {"topic": "Later", "recallHandle": handle}).ok()
    a.client.send("Later", "corrected", properties=same)
    cluster.cli("broker", "drain", "a", *QUICK)
    disk.shift_clock(602)
    wait_until(lambda: bodies(b, "Later") == [b"corrected"], "the timer")
