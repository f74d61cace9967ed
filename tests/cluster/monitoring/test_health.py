"""A node's HTTP checks, and HAProxy following them."""

import contextlib
import socket

import pytest
from harness import Broker, wait_until
from harness.access import GUEST, acl_settings
from harness.balancer import start_balancer
from harness.groups import CONTROLLER_MODE, controlled_group
from harness.web import request

TOPIC = "Orders"


def get(port, path, method="GET", **options):
    return request(port, path, method, **options)[:2]


def check(node, path):
    return get(node.port + 2, path)


def test_only_the_master_passes_the_master_check(cluster):
    master, slave = cluster.group()
    assert check(master, "/health/master?from=test") == (200, "master\n")
    assert get(master.port + 2, "/health/master", "HEAD") == (200, "")
    assert check(slave, "/health") == (200, "ok\n")
    status, text = check(slave, "/health/master")
    assert status == 503 and master.address in text

    cluster.cli("promote", slave.address)
    assert [check(node, "/health/master")[0] for node in (master, slave)] == [503, 200]


def test_a_master_that_no_nameserver_has_registered_says_so(cluster, nameserver, node):
    nameserver.stop()
    node.restart()
    assert "start a nameserver" in cluster.cli("status", node.address).stdout
    cluster.cli("promote", "--force", node.address)
    status, text = check(node, "/health")
    assert status == 503 and "no nameserver has registered it" in text
    assert "has yet to register" in cluster.cli("status", node.address).stdout
    nameserver.start()
    wait_until(lambda: check(node, "/health") == (200, "ok\n"), "the node to be healthy")


def test_other_requests_are_refused_and_harm_nothing(node):
    port = node.port + 2
    status, text = get(port, "/<b>")
    assert status == 404 and "/health/master" in text and "<b>" not in text
    assert get(port, "/health", "DELETE")[0] in (405, 501)
    assert get(port, "/health", headers={"Padding": "x" * 9000})[0] == 400
    assert get(port, "/health", body="x" * 17000)[0] == 413
    assert get(port, "/health", "POST", body="x")[0] == 405
    assert check(node, "/health")[0] == 200


def test_half_sent_and_endless_requests_harm_only_their_senders(node):
    address = ("127.0.0.1", node.port + 2)
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(address, 30)) for _ in range(300)]
        idle[-1].sendall(b"GET /health HTTP/1.1\r\n")
        assert check(node, "/health")[0] == 200
        idle[0].settimeout(5)
        assert idle[0].recv(1) == b""
        idle[-1].sendall(b"\r\n")
        assert idle[-1].recv(100).startswith(b"HTTP/1.1 200")
    with socket.create_connection(address, 30) as endless, pytest.raises(ConnectionError):
        endless.sendall(b"POST /health HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")
        endless.sendall(b"0" * (32 << 20))
    assert check(node, "/health")[0] == 200


def test_only_a_chosen_port_that_is_taken_stops_start_up(cluster):
    node = cluster.node(start=False)
    with socket.create_server(("127.0.0.1", node.port + 2)):
        assert "no HTTP checks" in node.start().log()
        node.stop()
        node.start(wait=False, httpListenPort=node.port + 2)
        assert node.wait() == 1 and "httpListenPort" in node.log()
    node.start(httpListenPort=-1)
    with pytest.raises(ConnectionRefusedError):
        check(node, "/health")


def send_through(address, body):
    def attempt():
        with Broker(address, timeout=1) as client:
            return client.send(TOPIC, body)

    return wait_until(attempt, f"a SEND_OK through {address}")


def test_haproxy_s_checks_log_in(cluster):
    node, port = cluster.node(**acl_settings(cluster.folder)), cluster.port()
    balancer = start_balancer(cluster, port, [node] * 3, login=":".join(GUEST))
    stranger = start_balancer(cluster, cluster.port(), [node] * 3)
    stranger.wait_for_log("has no server available")
    assert "code: 401" in stranger.log() and "code: 401" not in balancer.log()
    with Broker(f"127.0.0.1:{port}") as client:
        client.account = node.account
        client.send(TOPIC, "through")


def test_haproxy_follows_the_master_when_its_host_is_lost(cluster):
    port = cluster.port()
    address = f"127.0.0.1:{port}"
    nodes = controlled_group(cluster, groupAddress=address)
    start_balancer(cluster, port, nodes)
    send_through(address, b"before")
    route = wait_until(lambda: cluster.nameservers[0].route(TOPIC), "a route")
    assert {str(k): v for k, v in route["brokerDatas"][0]["brokerAddrs"].items()}["0"] == address

    def leader():
        running = [node for node in nodes if node.running]
        return wait_until(lambda: [n for n in running if check(n, "/health/master")[0] == 200])[0]

    def connect_for_good():
        """HAProxy takes every node for a master until its first checks, and then cuts them."""
        client = Broker(address)
        for _ in range(10):
            client.pull(TOPIC, 1, wait_ms=50)
        return client

    with wait_until(connect_for_good) as held:
        lost = leader()
        lost.freeze()
        with pytest.raises(ConnectionError):
            held.max_offset(TOPIC)
    send_through(address, b"after")

    # With too few copies the master takes no sends, but consumers still reach it.
    lost.kill()
    master = leader()
    for node in nodes:
        if node is not master:
            node.kill()
    wait_until(lambda: check(master, "/health/master")[0] == 503, "the master to refuse sends")

    def read():
        with Broker(address) as client:
            return {record.body for record in client.read_queue(TOPIC)}

    assert wait_until(read) == {b"before", b"after"}


def test_probes_need_no_account_only_where_that_is_set(cluster):
    cluster.defaults |= acl_settings(cluster.folder)
    nameserver = cluster.nameserver(start=False, enableControllerInNamesrv=True)
    nameserver.start(controllerStorePath=nameserver.store / "controller")
    first = cluster.node(**CONTROLLER_MODE, anonymousProbes=True)
    assert check(first, "/health/live") == (200, "ok\n")
    assert check(first, "/health/ready") == (503, "not in sync\n")
    for path in "/health", "/health/master", "/metrics", "/other":
        assert check(first, path)[0] == 401
    second = cluster.node(**CONTROLLER_MODE)
    assert [check(second, path)[0] for path in ("/health/live", "/health/ready")] == [401] * 2
    for node in first, second:
        wait_until(lambda node=node: get(node.port + 2, "/health/ready", account=GUEST)[0] == 200)
