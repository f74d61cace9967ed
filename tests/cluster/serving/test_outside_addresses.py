"""A cluster behind NAT. Its machine has the address INSIDE, which the other machine cannot reach.
That one dials other ports of OUTSIDE, which lead nowhere when they are dialled from inside."""

import json
import re
import shutil
import subprocess
import sys

import pytest
from chaos.network import CLIENT_IP as OUTSIDE
from chaos.network import CLONE_NEWNET, LIBC, TOOL_PATH, Namespace, coming_back, make_bridge, on
from harness import ROOT, Broker, Connection, Request, wait_until
from harness.cluster import wait_writable
from harness.groups import CONTROLLER_MODE, bodies, wait_settled
from harness.process import Process

INSIDE = "198.51.100.1"
NAMESERVER, ACCESS_POINT = f"{OUTSIDE}:9876", f"{OUTSIDE}:8081"
SDK_SEND = """
import sys
from harness.sdk import message, rocketmq
producer = rocketmq.Producer(
    rocketmq.ClientConfiguration(sys.argv[1], rocketmq.Credentials()), ["Orders"]
)
producer.startup()
producer.send(message("Orders", sys.argv[2].encode()))
producer.shutdown()
"""


def run(*words):
    subprocess.run(words, check=True)


def forward(outside_port, port):
    run("nft", f"add rule ip nat arriving tcp dport {outside_port} dnat to {INSIDE}:{port}")


@pytest.fixture
def other(cluster, monkeypatch):
    monkeypatch.setenv("PATH", TOOL_PATH)
    with coming_back():
        if not shutil.which("nft") or LIBC.unshare(CLONE_NEWNET) != 0:
            pytest.skip("network namespaces need root, ip and nft")
        make_bridge()
        run("ip", "address", "add", f"{INSIDE}/32", "dev", "lo")
        run("nft", "add table ip nat")
        run("nft", "add chain ip nat arriving { type nat hook prerouting priority -100; }")
        cluster.defaults |= {"bindAddress": INSIDE, "trustedNetworks": "192.0.2.0/24"}
        yield Namespace(cluster, 2)


def start_nameserver(cluster, **settings):
    nameserver = cluster.nameserver(start=False, **settings)
    nameserver.address = f"{INSIDE}:{nameserver.port}"
    forward(9876, nameserver.port)
    forward(8081, nameserver.port - 1)
    return nameserver.start(
        grpcServerPort=nameserver.port - 1, controllerStorePath=nameserver.store / "controller"
    )


def start_node(cluster, **settings):
    node = cluster.node(start=False, **{"brokerIP1": OUTSIDE, "brokerIP2": INSIDE} | settings)
    port = int(node.settings.setdefault("outsidePort", 3000 + 10 * len(cluster.processes)))
    node.address, node.outside = f"{INSIDE}:{node.port}", f"{OUTSIDE}:{port}"
    forward(port, node.port)
    forward(settings.get("outsideGrpcPort", port - 1), node.port - 1)
    return node.start()


def told(nameserver):
    """The addresses in a route, which must be those in the cluster's listing too."""
    with Connection(nameserver) as client:
        route = client.call(Request.GET_ROUTEINFO_BY_TOPIC, {"topic": "Orders"}).ok().json()
        listing = client.call(Request.GET_BROKER_CLUSTER_INFO).ok().json()
    routed, listed = route["brokerDatas"][0], listing["brokerAddrTable"]["broker-a"]
    assert set(routed["brokerAddrs"].values()) == set(listed["brokerAddrs"].values())
    return set(routed["brokerAddrs"].values())


def send_by_sdk(cluster, endpoint, body, prefix=()):
    command = [sys.executable, "-c", SDK_SEND, endpoint, body]
    program = cluster.add(Process, "sdk", command, {"PYTHONPATH": ROOT / "tests"})
    program.prefix = list(prefix)
    assert program.spawn().wait() == 0, program.log()


def manual_settings():
    page = (ROOT / "docs/deployment.md").read_text()
    section = page.split("\n## Inside and outside addresses\n")[1].split("\n## ")[0]
    return [
        dict(re.findall(r"(?m)^(\w+)=(.*)", block))
        for block in re.findall(r"(?s)```properties\n(.*?)```", section)
    ]


def test_a_slave_attaches_inside_while_clients_and_commands_work_from_outside(cluster, other):
    nameserver = start_nameserver(cluster)
    master = start_node(cluster, brokerRole="SYNC_MASTER", **manual_settings()[0])
    slave = start_node(cluster, brokerRole="SLAVE", brokerId=1)
    with pytest.raises(ConnectionRefusedError):
        Connection(master.outside)
    wait_writable(master)
    cluster.cli("topic", "create", "Orders", "--queues", 1)
    assert told(nameserver.address) == {master.outside, slave.outside}, "without insideNetworks"

    with on(other):
        with pytest.raises(OSError, match="unreachable"):
            Connection(master.address)
        assert told(NAMESERVER) == {master.outside, slave.outside}
        with Broker(master.outside) as client:
            sent = client.send("Orders", "remoting")
        assert int(sent.msg_id[8:16], 16) == int(master.settings["outsidePort"])
        cluster.cli("produce", "Orders", "-n", NAMESERVER, stdin="command\n")
        assert cluster.cli("consume", "Orders", "-n", NAMESERVER).stdout == "remoting\ncommand\n"
        group = json.loads(cluster.cli("status", "--json", "-n", NAMESERVER).stdout)
        in_sync = {node["address"]: node["in_sync"] for node in group["nodes"]}
        assert in_sync == {master.address: True, slave.address: True}
    wait_until(lambda: bodies(slave, "Orders") == [b"remoting", b"command"], "the slave's copy")


def test_each_client_is_told_its_side_and_is_forwarded_inside(cluster, other):
    nameserver = start_nameserver(
        cluster, enableControllerInNamesrv=True, insideNetworks="198.51.100.0/24"
    )
    nodes = [start_node(cluster, **CONTROLLER_MODE, outsideGrpcPort=4000 + i) for i in range(2)]
    master = wait_settled(cluster, nodes)
    [slave] = set(nodes) - {master}
    cluster.cli("topic", "create", "Orders", "--queues", 1)
    assert told(nameserver.address) == {node.address for node in nodes}
    send_by_sdk(cluster, f"{INSIDE}:{nameserver.port - 1}", "inside")
    send_by_sdk(cluster, ACCESS_POINT, "outside", other.prefix)

    with on(other):
        assert told(NAMESERVER) == {node.outside for node in nodes}
        cluster.cli("promote", slave.address, "-n", NAMESERVER)
        with Broker(master.outside) as client:
            wait_until(lambda: client.send("Orders", "forwarded"), "the former master to forward")
    assert bodies(slave, "Orders") == [b"inside", b"outside", b"forwarded"]


def test_a_balancer_is_for_those_outside(cluster, other):
    nameserver = start_nameserver(cluster, insideNetworks=INSIDE)
    node = start_node(cluster, groupAddress=f"{OUTSIDE}:5000")
    cluster.cli("topic", "create", "Orders")
    assert told(nameserver.address) == {node.address}
    with on(other), Connection(NAMESERVER) as client:
        route = client.call(Request.GET_ROUTEINFO_BY_TOPIC, {"topic": "Orders"}).ok().json()
    assert list(route["brokerDatas"][0]["brokerAddrs"].values()) == [f"{OUTSIDE}:5000"]
