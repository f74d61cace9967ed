"""Without access control a server serves only its own machine. The other machines are network
namespaces, joined by a bridge in a private one."""

import contextlib
import http.client
import shutil
import socket

import pytest
from chaos.network import CLIENT_IP as HERE
from chaos.network import CLONE_NEWNET, LIBC, TOOL_PATH, Namespace, coming_back, make_bridge, on
from harness import Request, Response, wait_until
from harness.access import SHOP, acl_settings
from harness.groups import bodies, controlled_group
from harness.http2 import grpc_heartbeat
from harness.sdk import endpoint
from harness.tls import Authority
from harness.web import get, http_port

EVERYWHERE = {"bindAddress": None, "brokerIP1": HERE, "brokerIP2": HERE}


@pytest.fixture
def other(cluster, monkeypatch):
    """Another machine. The test and its servers are at HERE."""
    monkeypatch.setenv("PATH", TOOL_PATH)
    with coming_back():
        if not shutil.which("ip") or LIBC.unshare(CLONE_NEWNET) != 0:
            pytest.skip("network namespaces need root and the ip command")
        make_bridge()
        yield Namespace(cluster, 2)


def start_both(cluster, **settings):
    web = {"httpBindAddress": "0.0.0.0", "bindAddress": None}
    nameserver = cluster.nameserver(**web | settings)
    nameserver.address = f"{HERE}:{nameserver.port}"
    node = cluster.node(start=False, **EVERYWHERE | settings)
    return nameserver, node.start(httpListenPort=node.port + 2)


def fetch(server, path):
    link = http.client.HTTPConnection(HERE, http_port(server), timeout=30)
    with contextlib.closing(link):
        link.request("GET", path)
        response = link.getresponse()
        return response.status, response.read().decode()


def remoting_answers(nameserver, node):
    with node.connection_type(f"{HERE}:{node.port - 2}") as vip:
        answers = [vip.call(Request.GET_ALL_TOPIC_CONFIG)]
    answers.append(node.connect().try_send("Orders", "hello"))
    return [*answers, nameserver.connect().call(Request.GET_BROKER_CLUSTER_INFO)]


def slave_on(machine, cluster, master):
    place = {"brokerId": 1, "brokerRole": "SLAVE", "namesrvAddr": "", "trustedNetworks": HERE}
    place |= dict.fromkeys(EVERYWHERE, machine.ip)
    slave = cluster.node(start=False, haMasterAddress=f"{HERE}:{master.port + 1}", **place)
    slave.prefix = machine.prefix
    return slave.start(wait=False)


def test_another_machine_is_refused_on_every_port_until_it_is_listed(cluster, other):
    nameserver, node = servers = start_both(cluster)
    assert [answer.code for answer in remoting_answers(*servers)] == [0] * 3, "its own machine"
    assert fetch(node, "/metrics")[0] == 200
    node.client.send("Orders", "private")

    with on(other):
        for answer in remoting_answers(*servers):
            assert answer.code == Response.NO_PERMISSION
            assert other.ip in answer.remark and "trustedNetworks" in answer.remark
        for server in servers:
            assert b"trustedNetworks" in grpc_heartbeat(endpoint(server))
        disguised = node.connect().try_send("Orders", "x", gantryFor="00017f000001")
        assert disguised.code == Response.NO_PERMISSION
        for server, path in (node, "/metrics"), (node, "/nothing"), (nameserver, "/metrics"):
            status, text = fetch(server, path)
            assert status == 403 and "trustedNetworks" in text
        assert fetch(nameserver, "/api/topics")[0] == 403
        with socket.create_connection((HERE, node.port + 1), 30) as classic:
            classic.sendall(bytes(8))
            with contextlib.suppress(ConnectionResetError):
                assert classic.recv(100) == b""
    node.wait_for_log(f"classic slave.*does not serve {other.ip}")
    slave = slave_on(other, cluster, node)
    slave.wait_for_log("trustedNetworks must list this machine")
    assert b"private" not in [record.body for record in slave.commitlog()]

    for server in servers:
        server.restart(trustedNetworks=f"198.51.100.0/24, {other.ip}")
    with on(other):
        assert [answer.code for answer in remoting_answers(*servers)] == [0] * 3
        assert [fetch(server, "/metrics")[0] for server in servers] == [200, 200]
        assert [grpc_heartbeat(endpoint(server))[-2:] for server in servers] == [b"OK"] * 2
    wait_until(lambda: b"private" in bodies(slave, "Orders"), "the slave to follow")


def test_a_slave_does_not_lend_its_standing_to_its_clients(cluster, other):
    cluster.defaults |= {"bindAddress": None}
    master, slave, _ = controlled_group(cluster, **EVERYWHERE)
    slave.restart(trustedNetworks=other.ip)
    wait_until(lambda: slave.client.send("Orders", "from this machine"), "forwarding")
    with on(other):
        answer = slave.connect().try_send("Orders", "from another")
    assert answer.code == Response.NO_PERMISSION and other.ip in answer.remark
    assert b"from another" not in bodies(master, "Orders")


def test_accounts_or_required_certificates_let_other_machines_in(cluster, other):
    place = EVERYWHERE | {"namesrvAddr": ""}
    guarded = cluster.node(trustedNetworks=other.ip, **place, **acl_settings(cluster.folder))
    authority = Authority(cluster.folder)
    tls = authority.settings(identity=authority.issue("member", HERE))
    encrypted = cluster.node(**place | tls)
    mutual = cluster.node(**place | tls | {"tls.server.need.client.auth": "require"})
    with on(other):
        guarded.connect(SHOP).send("Orders", "signed")
        assert guarded.connect(()).try_send("Orders", "x").code == Response.NO_PERMISSION
        mutual.connect(tls=authority.context(authority.issue("shop"))).send("Orders", "certified")
        answer = encrypted.connect(tls=authority.context()).try_send("Orders", "x")
        assert answer.code == Response.NO_PERMISSION


def test_settings_that_mean_several_machines_stop_start_up_with_the_line_to_add(cluster, other):
    for start, key, value in [
        (cluster.node, "namesrvAddr", f"127.0.0.1:1;{other.ip}:9876"),
        (cluster.node, "haMasterAddress", f"{other.ip}:10912"),
        (cluster.node, "groupAddress", f"{other.ip}:10911"),
        (cluster.node, "brokerIP1", other.ip),
        (cluster.nameserver, "etcdEndpoints", f"http://{other.ip}:2379/"),
    ]:
        server = start(start=False, **{key: value}).start(wait=False)
        assert server.wait() == 1
        assert key in server.log() and f"trustedNetworks={other.ip}\n" in server.log()
        server.start(trustedNetworks=other.ip)


def test_a_proxy_on_this_machine_does_not_launder_a_visitor(cluster):
    nameserver = cluster.nameserver(start=False, consoleHosts="mq.example").start(wait=False)
    assert nameserver.wait() == 1 and "trustedNetworks=" in nameserver.log()
    nameserver.start(trustedNetworks="192.0.2.7")
    for visitors, status in ("192.0.2.7", 200), ("192.0.2.7, 203.0.113.9", 403), ("unknown", 403):
        headers = {"Host": "mq.example", "X-Forwarded-For": visitors}
        assert get(nameserver, "/api/topics", headers=headers).status == status
