"""Rolling restarts, and peers of other releases, as in docs/upgrades.md."""

import signal
import socket
import struct

import msgpack
import pytest
from harness import GANTRY, Response, holds_for, wait_until
from harness.drivers import JAVA_5
from harness.groups import bodies, controlled_group, wait_settled

DEFAULT_DRAIN = {"drainTimeout": None}
REPORT, HELLO, WELCOME, REFUSE = 9101, 1, 2, 3
HEADER = struct.Struct(">IIQQQQQ")


@pytest.mark.jvm
def test_a_rolling_restart_fails_no_send_of_a_default_java_client(cluster):
    groups = {
        "Elected": controlled_group(cluster, brokerName="elected", **DEFAULT_DRAIN),
        "Fixed": cluster.group(slaves=2, brokerName="fixed", **DEFAULT_DRAIN),
    }
    driver, runs = cluster.driver(JAVA_5), {}
    for topic, nodes in groups.items():
        nodes[0].client.create_topic(topic)
        wait_settled(cluster, nodes)
        runs[topic] = driver.start("SteadySends", topic=topic)
    # On a loaded machine the first sends can time out while the JVM warms up.
    before = {topic: run.wait_for("progress", 5)[-1]["failures"] for topic, run in runs.items()}

    for nodes in groups.values():
        for slave in nodes[1:]:
            slave.restart()
            wait_settled(cluster, nodes)
    cluster.cli("promote", groups["Fixed"][1].address)
    for nodes in groups.values():  # Both at once, as each takes 35 s.
        nodes[0].popen.send_signal(signal.SIGTERM)
    for nodes in groups.values():
        assert nodes[0].wait(timeout=90) == 0
    for topic, run in runs.items():
        groups[topic][0].start()
        master = wait_settled(cluster, groups[topic])
        assert master is not groups[topic][0]
        run.wait_for("progress", len(run.events("progress")) + 2)
        [summary] = run.stop().events("summary")
        assert summary["failures"] == before[topic], summary["lastError"]
        stored = [bodies(master, topic, queue) for queue in range(4)]
        for _, queue, offset, body in summary["acknowledged"]:
            assert stored[queue][offset] == body.encode()


def test_a_draining_master_forwards_until_it_is_signalled_again(cluster):
    old, *others = controlled_group(cluster, **DEFAULT_DRAIN)
    old.client.send("T", b"before")
    old.popen.send_signal(signal.SIGTERM)
    old.wait_for_log("forwarding to the new master for 35 s")
    assert old.client.send("T", b"during").queue_offset == 1
    holds_for(0.5, lambda: old.running, "the drain")
    old.stop(timeout=10)
    assert bodies(wait_settled(cluster, others), "T") == [b"before", b"during"]


def test_a_master_with_nobody_to_forward_to_stops_at_once(cluster):
    nodes = controlled_group(cluster, **DEFAULT_DRAIN)
    alone = cluster.node(brokerName="alone", **DEFAULT_DRAIN)
    for master in (nodes[0], alone):
        master.client.send("T", b"one")
    alone.stop(timeout=10)
    nodes[0].popen.send_signal(signal.SIGTERM)
    nodes[0].wait_for_log("forwarding to the new master")
    for node in nodes[1:]:
        node.kill()
    assert nodes[0].wait(timeout=15) == 0


def test_on_fixed_roles_a_former_master_forwards_only_for_a_while(cluster):
    old, new = cluster.group(drainTimeout=4000)
    promotion = cluster.spawn("promote", [GANTRY, "promote", "-n", cluster.namesrv, new.address])
    while promotion.running:
        assert 0 in cluster.nameservers[0].members()
    assert promotion.wait() == 0
    assert old.client.send("T", b"forwarded").queue_offset == 0
    wait_until(
        lambda: old.client.try_send("T", b"late").code == Response.SERVICE_NOT_AVAILABLE,
        "the forwarding to end",
        interval=0.2,
    )
    wait_until(lambda: cluster.nameservers[0].members() == {0: new.address, 1: old.address})


def read_exactly(link, size):
    data = link.recv(size, socket.MSG_WAITALL) if size else b""
    assert len(data) == size
    return data


def shake_hands(node, version, handshake=None, **hello):
    """Plays a slave of another release. Returns the agreed version, and the node's answer."""
    known = msgpack.unpackb(node.client.call(REPORT).ok().body)["hello"]
    member = {"node_id": 7, "incarnation": 7, "address": "played", "ha_address": "played"}
    hello = known | {"member": member, "epochs": [], "end": 0} | hello
    payload = msgpack.packb({"version": 1, "hello": hello} | (handshake or {}))
    with socket.create_connection(("127.0.0.1", node.port + 1)) as link:
        link.sendall(b"GANTRY" + bytes([version]))
        agreed = read_exactly(link, 7)[6]
        if agreed > version:
            return agreed, link.recv(1)
        link.sendall(HEADER.pack(HELLO, len(payload), 0, 0, 0, 0, 0) + payload)
        while header := link.recv(HEADER.size, socket.MSG_WAITALL):
            kind, size, *_ = HEADER.unpack(header)
            body = read_exactly(link, size)
            if kind in (WELCOME, REFUSE):
                return agreed, (kind, msgpack.unpackb(body)["text"])
        return agreed, b""


def test_a_newer_slave_is_served_in_what_both_speak(node):
    newer = {"version": 2, "oldest": 1, "novelty": [1, 2]}
    assert shake_hands(node, 3, newer, writes_format=2, reads_format=3) == (2, (WELCOME, ""))


def test_a_slave_with_nothing_in_common_is_refused_with_both_versions(node):
    assert shake_hands(node, 0) == (1, b"")
    node.wait_for_log("version 0 of the replication protocol and none newer, and this node 1 to 2")
    assert shake_hands(node, 1, {"version": 3, "oldest": 2}) == (1, b"")
    _, (kind, text) = shake_hands(node, 1, writes_format=3, reads_format=4)
    assert kind == REFUSE
    assert f"played writes records of format 3, and {node.address} reads up to format 2" in text
    _, (kind, text) = shake_hands(node, 1, writes_format=1, reads_format=1)
    assert kind == REFUSE
    assert "writes records of format 2, and played reads up to format 1; upgrade played" in text


@pytest.mark.parametrize(("answer", "goes_on"), [(1, True), (2, True), (3, False), (0, False)])
def test_a_slave_goes_on_only_in_a_version_that_it_speaks(cluster, answer, goes_on):
    with socket.create_server(("127.0.0.1", 0)) as played:
        address = f"127.0.0.1:{played.getsockname()[1]}"
        slave = cluster.node(brokerRole="SLAVE", brokerId=1, haMasterAddress=address)
        with played.accept()[0] as link:
            assert read_exactly(link, 7) == b"GANTRY\x02"
            link.sendall(b"GANTRY" + bytes([answer]))
            assert bool(link.recv(1)) == goes_on
    if not goes_on:
        slave.wait_for_log(f"speaks version {answer} of the replication protocol")


def test_a_control_request_of_a_newer_release_is_served_if_it_allows_that(node):
    assert node.client.call(REPORT, {"oldestVersion": 1, "novelty": "x"}).code == Response.SUCCESS
    for code in (REPORT, REPORT + 1):
        answer = node.client.call(code, {"oldestVersion": 2, "brokerName": "broker-a", "term": 5})
        assert answer.code == Response.VERSION_NOT_SUPPORTED
        assert "needs version 2" in answer.remark and "up to version 1" in answer.remark
    node.client.send("T", b"not fenced")
