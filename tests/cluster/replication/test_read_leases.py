"""A node that cannot know what its group has deleted serves no messages, to anyone."""

import shutil
import time

import pytest
from harness import Request, Response, holds_for, wait_until
from harness.features import send_back, start_pop
from harness.groups import CONTROLLER_MODE, controlled_group, wait_settled, wait_witnessed
from harness.web import request

MODES = pytest.mark.parametrize("controlled", [False, True], ids=["fixed", "controller"])
TOPIC, BODY = "orders", b"a secret"
REPLICA_LIST = "rmq_sys_gantry_roster"
PAST_LEASE_S = 6


def filled_group(cluster, controlled=False, slaves=2, nameservers=1):
    """Returns [master, slave, ...], which all serve one message."""
    for _ in range(0 if controlled else nameservers):
        cluster.nameserver()
    nodes = controlled_group(cluster, slaves + 1) if controlled else cluster.group(slaves)
    nodes[0].client.create_topic(TOPIC, 1)
    nodes[0].client.send(TOPIC, BODY, properties={"KEYS": "k"})
    wait_settled(cluster, nodes)
    if not controlled:
        wait_until(lambda: nodes[0].client.max_offset(REPLICA_LIST), "a list of the replicas")
    wait_until(lambda: all(map(serves, nodes)), "every node to serve")
    return nodes


def serves(node):
    """Whether a consumer gets the message."""
    return BODY in node.client.try_pull(TOPIC, wait_ms=1).body


def assert_shows_nothing(node, log_offset):
    client = node.client
    answers = [
        client.try_pull(TOPIC),
        client.try_pull(TOPIC, group="TOOLS_CONSUMER", wait_ms=1),
        client.call(Request.VIEW_MESSAGE_BY_ID, {"offset": log_offset}),
        client.call(Request.QUERY_MESSAGE, {"topic": TOPIC, "key": "k"}),
        client.call(
            Request.CONSUME_MESSAGE_DIRECTLY,
            {"consumerGroup": "billing", "clientId": "c1", "msgId": f"{log_offset:032X}"},
        ),
    ]
    for answer in answers:
        assert answer.code == Response.SERVICE_NOT_AVAILABLE, answer
        assert "its group has deleted" in answer.remark
    assert not serves(node)


def back_up(nameserver):
    nameserver.stop()
    shutil.copytree(nameserver.store, nameserver.folder / "backup")
    nameserver.start()
    wait_until(lambda: 0 in nameserver.members("broker-a"), "the master to register")


def restore(nameserver):
    nameserver.wipe()
    shutil.copytree(nameserver.folder / "backup", nameserver.store)
    nameserver.start()


def offset_in(node):
    return node.client.read_queue(TOPIC)[0].log_offset


@MODES
def test_a_slave_that_missed_a_deletion_does_not_believe_a_restored_nameserver(cluster, controlled):
    master, other, slave = filled_group(cluster, controlled)
    nameserver, offset = cluster.nameservers[0], offset_in(master)
    back_up(nameserver)
    slave.stop()
    wait_settled(cluster, [master, other])
    master.client.delete_topic(TOPIC)
    for server in nameserver, other, master:
        server.kill()
    restore(nameserver)
    slave.start()

    assert_shows_nothing(slave, offset)
    for command in ["consume", TOPIC], ["find", TOPIC, "--key", "k"], ["find", TOPIC, "-s", "1h"]:
        done = cluster.cli(*command, check=False)
        assert done.returncode == 1 and BODY.decode() not in done.stdout, command
    slave.wait_for_log("has lost its read lease")
    assert "it serves no messages" in cluster.cli("status", check=False).stdout
    assert "it serves no messages" in request(slave.port + 2, "/health")[1]
    assert_shows_nothing(slave, offset)


def test_a_stale_slave_does_not_verify_a_restored_nameserver(cluster):
    master, slave = filled_group(cluster, slaves=1, nameservers=2)
    intact, restored = cluster.nameservers
    offset = offset_in(master)
    back_up(restored)
    slave.stop()
    master.client.delete_topic(TOPIC)
    for server in master, restored:
        server.kill()
    slave.start()
    restore(restored)
    wait_until(lambda: restored.members("broker-a"), "the slave to register")
    intact.kill()
    assert_shows_nothing(slave.restart(), offset)


def test_a_promotion_lets_a_slave_serve_after_a_whole_site_has_restarted(cluster):
    master, slave = filled_group(cluster, slaves=1)
    for server in cluster.nameservers[0], slave, master:
        server.kill()
    cluster.nameservers[0].start()
    slave.start()
    assert not serves(slave)
    cluster.cli("promote", "--force", slave.address)
    wait_until(lambda: serves(slave), "the new master to serve")


def test_a_search_passes_over_a_stale_slave(cluster):
    master, stale, fresh = filled_group(cluster)
    stale.stop()
    master.client.create_topic("other", 1)
    master.client.delete_topic("other")
    wait_settled(cluster, [master, fresh])
    master.kill()
    stale.start()
    assert not serves(stale)
    assert BODY.decode() in cluster.cli("find", TOPIC, "--key", "k").stdout


@pytest.mark.parametrize("count", [2, 3])
def test_reads_go_on_when_the_masters_machine_is_lost(cluster, count):
    master, slave = filled_group(cluster, slaves=1, nameservers=count)
    for server in master, cluster.nameservers[0]:
        server.kill()
    holds_for(PAST_LEASE_S, lambda: serves(slave), "reading from the slave", 0.1)


def test_a_slave_on_the_smaller_side_of_a_split_stops_serving(cluster):
    master, slave = filled_group(cluster, slaves=1, nameservers=3)
    offset = offset_in(master)
    far_side = [master, *cluster.nameservers[:2]]
    for server in far_side:
        server.freeze()
    wait_until(lambda: not serves(slave), "the lease to end")
    assert_shows_nothing(slave, offset)
    for server in far_side[1:]:
        server.thaw()
    wait_until(lambda: serves(slave), "the nameservers to renew it")


@MODES
def test_a_whole_group_serves_through_an_outage_of_the_nameservers(cluster, controlled):
    nodes = filled_group(cluster, controlled)
    cluster.nameservers[0].kill()
    holds_for(PAST_LEASE_S, lambda: all(map(serves, nodes)), "reading from each node", 0.1)


def test_a_master_that_may_have_been_replaced_stops_serving_and_so_does_its_slave(cluster):
    master, near, far = filled_group(cluster, controlled=True)
    offset = offset_in(master)
    for server in cluster.nameservers[0], far:
        server.freeze()
    wait_until(lambda: not serves(master) and not serves(near), "the leases to end")
    assert_shows_nothing(master, offset)
    assert_shows_nothing(near, offset)
    far.thaw()
    wait_until(lambda: serves(master) and serves(near), "the group to be whole")


def test_a_master_that_wakes_up_replaced_serves_nothing_that_was_deleted(cluster):
    old, *others = filled_group(cluster, controlled=True)
    old.freeze()
    lease_end = time.monotonic() + PAST_LEASE_S
    wait_settled(cluster, others).client.delete_topic(TOPIC)
    for server in *others, cluster.nameservers[0]:
        server.freeze()
    wait_until(lambda: time.monotonic() > lease_end, "its lease to end")
    asked = old.client.start_pull(TOPIC), start_pop(old.client, TOPIC)
    old.thaw()
    for opaque in asked:
        assert old.client.finish(opaque).code == Response.SERVICE_NOT_AVAILABLE
    holds_for(0.5, lambda: not serves(old), "the old master to serve nothing")


@MODES
def test_a_replaced_master_cannot_vouch_for_itself_to_a_restored_nameserver(cluster, controlled):
    old, new, other = nodes = filled_group(cluster, controlled)
    nameserver, offset = cluster.nameservers[0], offset_in(old)
    back_up(nameserver)
    lease_end = time.monotonic() + PAST_LEASE_S
    if controlled:
        old.freeze()  # After a restart it would apply nothing until it was elected.
    else:
        old.kill()
        cluster.cli("promote", "--force", new.address)
    wait_settled(cluster, nodes[1:]).client.delete_topic(TOPIC)
    for server in nameserver, new, other:
        server.kill()
    restore(nameserver)
    if controlled:
        wait_until(lambda: time.monotonic() > lease_end, "its lease to end")
        old.thaw()
    else:
        old.start()
    old.wait_for_log("has lost its read lease")
    assert_shows_nothing(old, offset)


@MODES
def test_the_hint_lets_a_master_serve_whose_slaves_are_gone_for_good(cluster, controlled):
    master, *slaves = filled_group(cluster, controlled)
    nameserver = cluster.nameservers[0]
    for server in nameserver, *slaves:
        server.kill()
    master.wait_for_log("start a new node" if controlled else "gantry broker forget for its slaves")
    nameserver.start()
    wait_until(lambda: nameserver.members("broker-a"), "the master to register")
    assert not serves(master)
    if controlled:
        cluster.node(**CONTROLLER_MODE)
    else:
        for slave in slaves:
            cluster.cli("broker", "forget", slave.address)
    wait_until(lambda: serves(master), "the master to serve")


def test_the_hints_let_a_lone_node_serve_after_a_whole_site_has_restarted(cluster):
    _, last, _ = nodes = filled_group(cluster, controlled=True)
    for server in cluster.nameservers[0], *nodes:
        server.kill()
    cluster.nameservers[0].start()
    last.start()

    def wait_for_hint(cure):
        hint = f"gone for good, {cure}"
        wait_until(lambda: hint in cluster.cli("status", check=False).stdout, hint)

    wait_for_hint("run gantry recover")
    cluster.cli("recover", "--yes", "broker-a")
    wait_for_hint("start a new node")
    cluster.node(**CONTROLLER_MODE)
    wait_until(lambda: serves(last), "the node to serve")


@pytest.mark.parametrize("was_away", [False, True], ids=["always up", "away for a deletion"])
def test_reads_go_on_while_the_nameservers_restart_one_by_one_with_no_master(cluster, was_away):
    master, slave = filled_group(cluster, slaves=1, nameservers=3)
    if was_away:
        slave.stop()
        master.client.delete_topic("Probe")
        master.client.try_send(TOPIC, b"later")
        wait_settled(cluster, [master, slave.start()])
    wait_witnessed(cluster, master)
    master.kill()
    for nameserver in cluster.nameservers:
        nameserver.restart()
        wait_until(lambda each=nameserver: each.members("broker-a"), "the slave to register")
    holds_for(PAST_LEASE_S, lambda: serves(slave), "reading from the slave", 0.1)


def test_a_deletion_that_half_of_the_nameservers_missed_is_not_called_done(cluster):
    master, _ = filled_group(cluster, slaves=1, nameservers=2)
    cluster.nameservers[1].kill()
    master.client.create_topic(TOPIC, 2)
    shorter = ["topic", "create", TOPIC, "--keep", "1h", "--yes"]
    purge = ["topic", "purge", TOPIC, "--all", "--yes"]
    for command in shorter, shorter, purge, purge:
        done = cluster.cli(*command, check=False)
        assert done.returncode == 1 and "half of the nameservers" in done.stderr, command
        assert cluster.nameservers[1].address in done.stderr
    assert not serves(master)
    master.client.create_topic("other", 1, attributes="+reserve.time=1")

    cluster.nameservers[1].start()
    wait_until(lambda: cluster.cli(*purge, check=False).returncode == 0, "the purge to succeed")
    cluster.nameservers[1].kill()
    assert "half of the nameservers" in cluster.cli("topic", "delete", TOPIC, check=False).stderr
    assert TOPIC not in master.client.topics()


def test_a_repeat_does_not_call_the_deletion_of_dead_letters_done_either(cluster):
    master, _ = filled_group(cluster, slaves=1, nameservers=2)
    master.client.create_group("billing")
    send_back(master.client, master.client.read_queue(TOPIC)[0], "billing", level=-1)
    cluster.nameservers[1].kill()
    for _ in range(2):
        done = cluster.cli("group", "delete", "billing", check=False)
        assert done.returncode == 1 and "half of the nameservers" in done.stderr


@pytest.mark.parametrize(("slaves", "nameservers"), [(0, 2), (1, 3)])
def test_one_dead_nameserver_hinders_no_other_deletion(cluster, slaves, nameservers):
    for _ in range(nameservers):
        cluster.nameserver()
    master = cluster.group(slaves)[0] if slaves else cluster.node()
    master.client.create_topic(TOPIC, 1)
    cluster.nameservers[-1].kill()
    master.client.delete_topic(TOPIC)
    assert TOPIC not in master.client.topics()
