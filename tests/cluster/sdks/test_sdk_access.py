"""Accounts, TLS and ports, as gRPC clients meet them."""

import re
import socket

import pytest
from harness.access import GUEST, SHOP, acl_settings
from harness.paths import GANTRY, ROOT
from harness.sdk import OK, endpoint, grpc, message, receive, run_program

README_CLIENT = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]


def test_rights_hold_on_the_master_and_through_a_slave(cluster, sdk):
    cluster.defaults |= acl_settings(cluster.folder)
    nodes = cluster.group()
    for topic in "Orders", "Secrets":
        nodes[0].client.create_topic(topic, 1)
    sdk.producer("Orders", account=SHOP).send(message("Orders", b"signed"))
    consumer = sdk.simple_consumer("billing", "Orders", account=SHOP)
    assert receive(consumer, 1)[0].body == b"signed"

    for account in [(), (SHOP[0], "wrong"), ("nobody", "wrong")]:
        route = sdk.bare(cluster.nameservers[0], account).call("QueryRoute")
        assert route.status.code == 40100
    for node in nodes:
        shop = sdk.bare(node, SHOP)
        assert shop.send("Orders", b"x", message_id="A").status.code == OK
        assert shop.send("Secrets", b"x", message_id="A").status.code == 40300
        assert shop.receive("other", "Orders") == shop.receive("billing", "Secrets") == (40300, [])
        assert sdk.bare(node, GUEST).send("Orders", b"x", message_id="A").status.code == 40300
        assert sdk.bare(node).send("Orders", b"x", message_id="A").status.code == 40100
        other_date = sdk.bare(node, SHOP, x_mq_date_time="20200101T000000Z")
        assert other_date.send("Orders", b"x", message_id="A").status.code == 40100
    assert nodes[0].client.max_offset("Orders") == 3


def test_only_an_admin_may_vouch_for_a_client(cluster):
    cluster.defaults |= acl_settings(cluster.folder)
    fields = {"method": "Heartbeat", "clientId": "x", "timeout": 1000, "origin": "00017F000001"}
    node = cluster.node()
    assert node.client.call(9041, fields).code == 0
    assert "admin" in node.connect(SHOP).call(9041, fields | {"account": "operator"}).remark


@pytest.mark.parametrize("loops", [0, 2])
def test_one_port_takes_plain_and_tls_unless_tls_is_enforced(cluster, sdk, loops):
    trust = cluster.use_tls("permissive").certificate.read_bytes()
    node = cluster.node(networkLoops=loops)
    node.client.create_topic("Orders", 1)
    for bare in sdk.bare(node), sdk.bare(node, trust=trust):
        assert bare.send("Orders", bytes(200_000), message_id="A").status.code == OK
    node.restart(**{"tls.server.mode": "enforcing"})
    assert sdk.bare(node, trust=trust).receive("g", "Orders")[1][0].body == bytes(200_000)
    with pytest.raises(grpc.RpcError):
        sdk.bare(node).call("Heartbeat")


def test_the_sdk_works_with_tls_and_an_account(cluster):
    cluster.defaults |= acl_settings(cluster.folder)
    authority = cluster.use_tls()
    cluster.group()[0].client.create_topic("Orders", 1)
    source = f"""
from rocketmq import *
from harness.sdk import message
config = ClientConfiguration("{endpoint(cluster.nameservers[0])}", Credentials(*{SHOP}))
producer = Producer(config, ["Orders"], tls_enable=True)
consumer = SimpleConsumer(config, "billing", {{"Orders": FilterExpression()}}, tls_enable=True)
producer.startup(), consumer.startup()
producer.send(message("Orders", b"sealed"))
print("got", consumer.receive(1, 30)[0].body)
"""
    roots = {"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": str(authority.certificate)}
    run_program(cluster, source, roots).wait_for_log("got b'sealed'")


def test_a_taken_default_port_stops_nothing_and_a_chosen_one_does(cluster, sdk):
    node = cluster.node(start=False)
    with socket.create_server(("127.0.0.1", node.port - 1)):
        node.start().client.create_topic("Orders", 1)
        sdk.producer("Orders").send(message("Orders", b"found by the route"))
        assert node.client.max_offset("Orders") == 1
        sdk.close()
        node.stop()
        assert node.start(wait=False, grpcServerPort=node.port - 1).wait() == 1
        assert "grpcServerPort: cannot listen" in node.log()

    node.start(grpcServerPort=-1)
    route = sdk.bare(cluster.nameservers[0]).call("QueryRoute", topic={"name": "Orders"})
    assert route.status.message == "no node with the topic Orders serves gRPC"


def test_the_client_in_the_readme_runs_against_gantry_cluster(cluster):
    port, node_port = cluster.port(), cluster.port(above=25)
    words = ["cluster", "--dir", cluster.folder / "data", "--port", port, "--node-port", node_port]
    started = cluster.spawn("cluster", map(str, [GANTRY, *words]))
    started.wait_for_log("Cluster ready", 60)
    address = re.search(r"gRPC at (\S+)", started.log())[1]
    cluster.cli("topic", "create", "orders", env={"NAMESRV_ADDR": f"127.0.0.1:{port}"})

    assert len(README_CLIENT.splitlines()) <= 10
    assert "127.0.0.1:8081" in README_CLIENT
    client = run_program(cluster, README_CLIENT.replace("127.0.0.1:8081", address))
    assert client.wait(60) == 0
    assert "b'hello'" in client.log()
    started.stop()
