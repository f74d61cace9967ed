"""One wrong clock stops nothing, and delivers nothing early."""

import time

import pytest
from harness import holds_for, wait_until
from harness.client import now_ms
from harness.codes import Request
from harness.faults import Disk
from harness.features import PRODUCERS, fail_over, send_half
from harness.groups import CONTROLLER_MODE, bodies, controlled_group, wait_settled

DAY_S = 86_400
QUICK = {"transactionTimeOut": 300, "transactionCheckInterval": 200, "messageDelayLevel": "1s 1h"}


def with_clock(node):
    disk = Disk(node)
    node.restart()
    return disk


def assert_goes_on(node, topic):
    """A delay level and a transaction check, which both count from a store time."""
    producer = node.connect()
    producer.heartbeat(topic, producer_group=PRODUCERS)
    began = time.monotonic()
    node.client.send(topic, b"delayed", properties={"DELAY": "1"})
    send_half(node.client, topic, b"half")
    producer.next_request(Request.CHECK_TRANSACTION_STATE)
    wait_until(lambda: bodies(node, topic) == [b"delayed"], "the delayed message")
    assert time.monotonic() - began >= 0.99


def stamp_of_a_send(node):
    sent = node.client.send("Stamps", b"x")
    return node.client.read_queue("Stamps")[sent.queue_offset].store_ms


@pytest.mark.parametrize("shift_s", [DAY_S, -DAY_S])
def test_a_master_with_a_wrong_clock_goes_by_its_groups_time(cluster, shift_s):
    nodes = controlled_group(cluster, size=2, **QUICK)
    master = cluster.node(False, **CONTROLLER_MODE | QUICK)
    disk = Disk(master)
    wait_settled(cluster, [master.start(), *nodes])
    cluster.cli("promote", master.address)
    wait_settled(cluster, [master, *nodes])
    master.client.send("Later", b"timer", properties={"TIMER_DELAY_SEC": "3600"})
    master.client.send("Later", b"level", properties={"DELAY": "2"})

    disk.shift_clock(shift_s)
    before_ms = now_ms()
    assert before_ms - 1000 <= stamp_of_a_send(master) <= now_ms() + 1000
    assert_goes_on(master, "During")
    assert bodies(master, "Later") == []
    master.wait_for_log(r"the clock of \S+ is 86\d\d\d s .* goes by its group's time")
    assert cluster.cli("doctor", check=False).stdout.count("[clock]") == 2

    disk.shift_clock(0)
    master.wait_for_log("no linked node's clock differs")
    wait_until(lambda: "[clock]" not in cluster.cli("doctor", check=False).stdout, "no finding")
    assert_goes_on(fail_over(cluster, [master, *nodes]), "After")


def test_a_master_that_boots_with_a_wrong_clock_takes_its_slaves_time(cluster):
    master, _ = nodes = cluster.group(**QUICK)
    master.client.send("Later", b"timer", properties={"TIMER_DELAY_SEC": "3600"})
    assert_goes_on(master, "Before")
    Disk(master).shift_clock(DAY_S)
    master.restart()
    wait_settled(cluster, nodes)
    master.wait_for_log("time has jumped 86\\d\\d\\d s back")
    assert_goes_on(master, "After")
    assert bodies(master, "Later") == []
    assert abs(stamp_of_a_send(master) - now_ms()) < 30_000


@pytest.mark.parametrize("boots_twice", [False, True])
def test_a_master_that_boots_first_with_a_wrong_clock_fires_no_timer(cluster, boots_twice):
    master, slave = nodes = cluster.group(**QUICK)
    master.client.send("Later", b"timer", properties={"TIMER_DELAY_SEC": "3600"})
    wait_settled(cluster, nodes)
    slave.stop()
    Disk(master).shift_clock(DAY_S)
    master.stop()
    if boots_twice:
        master.start().stop()
    master.start(wait=False)
    holds_for(4, lambda: master.running)  # Longer than it waits for running slaves' clocks.
    slave.start()
    wait_settled(cluster, nodes)
    assert_goes_on(master, "After")
    assert bodies(master, "Later") == []


@pytest.mark.parametrize("restarts", [False, True])
def test_a_lone_node_goes_on_after_its_clock_was_ahead(cluster, restarts):
    node = cluster.node(**QUICK)
    disk = with_clock(node)
    disk.shift_clock(365 * DAY_S)
    node.wait_for_log("time has jumped \\d+ s forward")
    node.client.send("Keys", b"ahead", properties={"KEYS": "first"})
    node.client.send("Held", b"ahead", properties={"DELAY": "1"})
    disk.shift_clock(0)
    if restarts:
        node.restart(kill=True)
    else:
        node.wait_for_log("time has jumped \\d+ s back")
        node.client.send("Keys", b"right", properties={"KEYS": "second"})
        find = ("find", "Keys", "--key", "second", "--until", now_ms() + 60_000)
        wait_until(lambda: "right" in cluster.cli(*find, check=False).stdout, "the key's message")
    assert_goes_on(node, "After")
    assert bodies(node, "Held") == [b"ahead"]
