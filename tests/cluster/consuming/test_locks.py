"""Queue locks for ordered consumers."""

import time

import pytest
from harness import wait_until
from harness.features import fail_over, lock, unlock
from harness.groups import controlled_group, wait_settled
from harness.remoting import Refused

TOPIC = "Orders"


def test_a_queue_has_one_holder_in_each_group(client):
    assert lock(client, "a", TOPIC, [0, 1]) == [0, 1]
    assert lock(client, "b", TOPIC, [1, 2]) == [2]
    assert lock(client, "a", TOPIC, [0, 1, 2]) == [0, 1]
    assert lock(client, "b", TOPIC, [0, 1], group="other") == [0, 1]


def test_only_the_holder_unlocks(client):
    lock(client, "a", TOPIC, [0])
    unlock(client, "b", TOPIC, [0])
    assert lock(client, "b", TOPIC, [0]) == []
    unlock(client, "a", TOPIC, [0])
    assert lock(client, "b", TOPIC, [0]) == [0]


def test_a_lock_that_is_not_renewed_passes_on_after_its_lease(cluster):
    client = cluster.node(queueLockTimeout=500).client
    before = time.monotonic()
    lock(client, "a", TOPIC, [0])
    wait_until(lambda: lock(client, "b", TOPIC, [0]) == [0], "the lease to end")
    assert time.monotonic() - before >= 0.499


def test_locks_survive_kill_9(node):
    lock(node.client, "a", TOPIC, [0])
    node.restart(kill=True)
    assert lock(node.client, "b", TOPIC, [0, 1]) == [1]


def test_the_next_master_knows_the_holders(cluster):
    nodes = controlled_group(cluster)
    lock(nodes[0].client, "a", TOPIC, [0])
    client = fail_over(cluster, nodes).client
    assert lock(client, "b", TOPIC, [0, 1]) == [1]
    assert lock(client, "a", TOPIC, [0, 1]) == [0]


def test_a_deposed_master_grants_nothing_of_its_own(cluster):
    old, *others = controlled_group(cluster)
    stale = old.connect()
    old.freeze()
    master = wait_settled(cluster, others)
    assert lock(master.client, "new", TOPIC, [0]) == [0]
    old.thaw()
    try:
        assert lock(stale, "stale", TOPIC, [0]) == []
    except Refused as refusal:
        assert refusal.code == 14


def test_a_slave_on_fixed_roles_refuses(cluster):
    _, slave = cluster.group()
    with pytest.raises(Refused, match="slave"):
        lock(slave.client, "a", TOPIC, [0])
