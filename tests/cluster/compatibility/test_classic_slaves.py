"""What a master demands of Apache's slaves, whose stream has no handshake. No JVM is needed to be
turned away."""

import contextlib
import socket

from harness import Response
from harness.access import acl_settings
from harness.groups import controlled_group
from harness.tls import Authority


def report(node, end=0):
    """Says where a log ends, as Apache's slave does. Returns all that the node sends back."""
    with socket.create_connection(("127.0.0.1", node.port + 1), timeout=30) as link:
        link.sendall(end.to_bytes(8))
        with contextlib.suppress(ConnectionResetError):
            return link.recv(100)
    return b""


def test_a_report_from_nobody_known_acknowledges_nothing(cluster):
    node = cluster.node(brokerRole="SYNC_MASTER")
    with socket.create_connection(("127.0.0.1", node.port + 1)) as link:
        link.sendall((1 << 40).to_bytes(8) * 2)
        assert node.client.try_send("T", b"one").code == Response.SLAVE_NOT_AVAILABLE
        assert link.recv(100) == b""
    node.wait_for_log("the nameservers list no Apache RocketMQ slave of broker-a")


def test_with_access_control_its_address_must_be_listed(cluster):
    node = cluster.node(namesrvAddr=None, **acl_settings(cluster.folder))
    assert report(node) == b""
    node.wait_for_log("refused a classic slave .* not in classicSlaveAddresses")
    report(node.restart(classicSlaveAddresses="127.0.0.1"))
    node.wait_for_log("refused a classic slave .* list no Apache RocketMQ slave")


def test_enforced_tls_turns_it_away(cluster):
    node = cluster.node(namesrvAddr=None, **Authority(cluster.folder).settings())
    assert report(node) == b""
    node.wait_for_log("WARN .*TLS")


def test_controller_mode_turns_it_away(cluster):
    master, _ = controlled_group(cluster, size=2)
    assert report(master) == b""
    master.wait_for_log("can follow only a master on fixed roles")
