"""Clients behind a balancer, which names them by the PROXY protocol."""

import json

import pytest
from harness import Broker, wait_until
from harness.access import RULES, acl_settings
from harness.balancer import BALANCER_IP, start_balancer
from harness.codes import Request, Response

FRIEND, STRANGER = "127.0.0.21", "127.0.0.22"


def senders(cluster, topic="Orders"):
    lines = cluster.cli("consume", topic, "--json").stdout.splitlines()
    return [json.loads(line)["bornHost"].rsplit(":", 1)[0] for line in lines]


def as_balancer_of(server, client_ip, source=BALANCER_IP):
    """A connection whose header comes a byte at a time."""
    connection = server.connect(account=(), source=source)
    for byte in f"PROXY TCP4 {client_ip} 127.0.0.1 4000 {server.port}\r\n".encode():
        connection.write(bytes([byte]))
    return connection


@pytest.mark.parametrize(("proxy", "loops"), [("send-proxy-v2", 0), ("send-proxy", 2)])
def test_access_control_logs_and_messages_see_the_client_behind_haproxy(cluster, proxy, loops):
    access = acl_settings(cluster.folder, f"globalWhiteRemoteAddresses: [{FRIEND}]\n{RULES}")
    node = cluster.node(balancerAddresses=BALANCER_IP, networkLoops=loops, **access)
    port = cluster.port()
    start_balancer(cluster, port, [node] * 3, ":".join(node.account), proxy)
    for dialled in (port, port - 2):
        with Broker(f"127.0.0.1:{dialled}", source=FRIEND) as friend:
            friend.send("Orders", "in")
    with Broker(f"127.0.0.1:{port}", source=STRANGER) as stranger:
        assert stranger.try_send("Orders", "out").code == Response.NO_PERMISSION
    node.wait_for_log(rf"refused .* from {STRANGER}:")
    assert senders(cluster) == [FRIEND, FRIEND]


def test_tls_passes_through_after_the_header(cluster):
    authority = cluster.use_tls()
    node, port = cluster.node(balancerAddresses=BALANCER_IP), cluster.port()
    start_balancer(cluster, port, [node] * 3, proxy="send-proxy-v2", authority=authority)
    with Broker(f"127.0.0.1:{port}", source=FRIEND, tls=authority.context(authority.member)) as tls:
        tls.send("Orders", "sealed")
    assert senders(cluster) == [FRIEND]


def test_only_a_listed_address_may_send_the_header_and_it_must(cluster):
    node = cluster.node(balancerAddresses=BALANCER_IP)
    as_balancer_of(node, FRIEND).send("Orders", "named")
    with pytest.raises(ConnectionError):
        as_balancer_of(node, FRIEND, source=STRANGER).send("Orders", "forged")
    node.wait_for_log(f"{STRANGER}.* sent a PROXY header, but is not in balancerAddresses")
    with pytest.raises(ConnectionError):
        node.connect(source=BALANCER_IP).send("Orders", "nameless")
    node.wait_for_log("it sent no PROXY header")
    assert senders(cluster) == [FRIEND]

    node.connect(source=BALANCER_IP).write(b"PROXY TCP4")
    node.stop()


def test_a_client_behind_a_balancer_counts_against_the_limit_on_connections(cluster):
    nameserver = cluster.nameserver(balancerAddresses=BALANCER_IP, maxConnections=1)
    as_balancer_of(nameserver, FRIEND).call(Request.GET_BROKER_CLUSTER_INFO).ok()
    as_balancer_of(nameserver, STRANGER)
    wait_until(lambda: f"refusing a connection from {STRANGER}:4000" in nameserver.log())


def test_a_balancer_on_the_nodes_own_machine_does_not_let_strangers_in(cluster):
    node = cluster.node(balancerAddresses=BALANCER_IP, trustedNetworks="198.51.100.0/24")
    as_balancer_of(node, "198.51.100.7").send("Orders", "trusted")
    refusal = as_balancer_of(node, "203.0.113.7").try_send("Orders", "stranger")
    assert refusal.code == Response.NO_PERMISSION and "trustedNetworks" in refusal.remark
    assert senders(cluster) == ["198.51.100.7"]
