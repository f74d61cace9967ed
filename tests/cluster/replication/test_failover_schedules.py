"""The failover schedules that need topics, offsets, timers or a real client. tests/sim has the
rest, and the log's side of these."""

import shutil

import pytest
from harness import Response, holds_for, wait_until
from harness.client import GROUP, Sent, now_ms
from harness.features import COMMIT, decide, fail_over, lock, pop, send_half, start_pop
from harness.groups import (
    EXPIRE_AT_ONCE,
    assert_identical,
    bodies,
    controlled_group,
    in_sync_set_unchanged,
    status,
    wait_settled,
)
from harness.remoting import Refused

TOPIC = "Orders"


def texts(messages):
    return [message.body for message in messages]


def test_zombie_master(cluster):
    zombie, *others = nodes = controlled_group(cluster)
    zombie.client.send(TOPIC, "first")
    assert lock(zombie.client, "old", TOPIC, [1]) == [1]
    sender, popper = zombie.connect(), zombie.connect()
    zombie.freeze()
    master = wait_settled(cluster, others)
    next(node for node in others if node is not master).restart(kill=True)
    master = wait_settled(cluster, others)
    assert master.client.send(TOPIC, "second").queue_offset == 1
    assert texts(pop(master.client, TOPIC)) == [b"first", b"second"]
    assert lock(master.client, "new", TOPIC, [0, 1]) == [0]

    # These wait in its sockets, so it meets them while it still takes itself for master.
    sending, popping = sender.start_send(TOPIC, "late"), start_pop(popper, TOPIC, queue=0)
    cluster.nameservers[0].freeze()
    zombie.thaw()
    holds_for(1, lambda: b"late" not in zombie.client.try_pull(TOPIC).body)
    cluster.nameservers[0].thaw()
    answer = sender.finish(sending)
    assert b"first" not in popper.finish(popping).body
    master = assert_identical(cluster, nodes)
    stored = bodies(master, TOPIC)
    assert stored[:2] == [b"first", b"second"]
    assert answer.code != Response.SUCCESS or stored[Sent.of(answer).queue_offset] == b"late"
    assert lock(master.client, "old", TOPIC, [0]) == []


def test_reseed_after_expiry(cluster):
    master, _, absent = nodes = controlled_group(cluster, **EXPIRE_AT_ONCE)
    absent.stop()
    master.client.create_topic("Idle", queues=7)
    master.client.send_many("Idle", "abc", queue=6)
    master.client.commit(GROUP, "Idle", 6, 2)
    master.client.send_many("Filler", [bytes(100_000)] * 30)
    wait_until(lambda: status(cluster, master)["nodes"][master.address]["first"] >= 2 << 20)
    half = send_half(master.client, TOPIC, "half")
    master.client.send("Timed", "timer", properties={"TIMER_DELIVER_MS": str(now_ms() + 4000)})

    absent.start()
    absent.wait_for_log("starting afresh")
    wait_settled(cluster, nodes)
    cluster.cli("promote", absent.address)
    master.kill()
    client = absent.client
    assert client.topics()["Idle"]["writeQueueNums"] == 7
    assert client.committed(GROUP, "Idle", 6) == 2
    assert client.send("Idle", "d", queue=6).queue_offset == 3
    decide(client, half, COMMIT).ok()
    assert bodies(absent, TOPIC) == [b"half"]
    assert wait_until(lambda: bodies(absent, "Timed"), "the timer") == [b"timer"]


def test_offsets_and_reuse(cluster):
    old, *others = nodes = controlled_group(cluster)
    old.client.send(TOPIC, "kept")
    old.client.commit(GROUP, TOPIC, 0, 1)
    half = send_half(old.client, "Decided", "half")
    assert lock(old.client, "holder", TOPIC, [0]) == [0]
    old.client.send("Timed", "timer", properties={"TIMER_DELIVER_MS": str(now_ms() + 3000)})
    wait_settled(cluster, nodes)

    # A tail that only the old master has: nobody may see the queue offset that it takes.
    with in_sync_set_unchanged(cluster):
        for node in others:
            node.freeze()
        old.connect().start_send(TOPIC, "cut")
        wait_until(lambda: b"cut" in texts(old.commitlog()), "the unconfirmed record")
        assert bodies(old, TOPIC) == [b"kept"]
        assert old.client.max_offset(TOPIC) == 1
        for node in nodes:
            node.kill()
    for node in others:
        node.start()

    master = wait_settled(cluster, others)
    assert master.client.send(TOPIC, "reused").queue_offset == 1
    assert master.client.committed(GROUP, TOPIC) == 1
    assert lock(master.client, "other", TOPIC, [0]) == []
    decide(master.client, half, COMMIT).ok()
    old.start()
    wait_until(lambda: bodies(master, "Timed"), "the timer")
    assert assert_identical(cluster, nodes) is master
    assert bodies(old, TOPIC) == [b"kept", b"reused"]
    master = fail_over(cluster, [master] + [node for node in nodes if node is not master])
    assert (bodies(master, "Timed"), bodies(master, "Decided")) == ([b"timer"], [b"half"])


def test_a_lagging_slave_never_says_that_a_group_has_no_offset(cluster):
    master, _, slave = controlled_group(cluster)
    master.client.send(TOPIC, "x")
    wait_settled(cluster, [master, slave])
    slave.freeze()
    master.client.commit(GROUP, TOPIC, 0, 1)
    master.freeze()
    slave.restart(kill=True)
    try:
        assert slave.client.committed(GROUP, TOPIC) == 1
    except Refused as refusal:
        assert refusal.code == Response.SERVICE_NOT_AVAILABLE
    master.thaw()


def test_a_node_whose_log_was_deleted_is_not_elected(cluster):
    master, *others = nodes = controlled_group(cluster)
    master.client.send(TOPIC, "kept")
    cluster.nameservers[0].freeze()
    for node in nodes:
        node.kill()
    cluster.nameservers[0].thaw()
    for path in master.store.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != "replica.state":
            path.unlink()
    master.start()
    master.wait_for_log("not in the in-sync set")
    for node in others:
        node.start()
    assert bodies(assert_identical(cluster, nodes), TOPIC) == [b"kept"]


def test_a_master_on_fixed_roles_takes_back_what_its_crash_lost(cluster):
    master, slave = nodes = cluster.group(flushDiskType="ASYNC_FLUSH")
    master.client.send(TOPIC, "old")
    master.stop()
    earlier = shutil.copytree(master.store, master.folder / "earlier")
    master.start()
    wait_settled(cluster, nodes)
    master.client.send(TOPIC, "acknowledged")
    master.kill()
    shutil.copy(master.store / "replica.state", earlier)
    shutil.rmtree(master.store)
    earlier.rename(master.store)
    master.start()
    assert assert_identical(cluster, nodes) is master
    assert bodies(slave, TOPIC) == [b"old", b"acknowledged"]


def wait_for_new_send(run):
    since_ms = now_ms()
    wait_until(
        lambda: any(event["startedMs"] > since_ms for event in run.events("progress")),
        "a send that began after the fault to succeed",
        timeout=90,
    )


@pytest.mark.jvm
def test_stale_route_stock_client(cluster):
    first, second, _ = nodes = controlled_group(cluster)
    first.client.create_topic(TOPIC)
    run = cluster.driver("5.5.0").start("SteadySends", topic=TOPIC)
    wait_for_new_send(run)

    cluster.cli("promote", second.address)
    wait_for_new_send(run)
    first.restart(kill=True)
    wait_for_new_send(run)
    wait_settled(cluster, nodes)
    # Only the client's own refresh of its route, every 30 s, gets it past a black hole.
    first.freeze()
    wait_for_new_send(run)
    first.thaw()

    acknowledged = run.stop().events("summary")[0]["acknowledged"]
    master = assert_identical(cluster, nodes)
    stored = [bodies(master, TOPIC, queue) for queue in range(4)]
    assert all(stored[queue][offset] == body.encode() for _, queue, offset, body in acknowledged)
