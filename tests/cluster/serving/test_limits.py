"""What a client can make a server hold is bounded, and names stay out of paths."""

import re

import pytest
from harness import Refused, Request, Response, wait_until
from harness.client import subscription
from harness.features import lock, pop
from harness.nameserving import SWAP_GROUP_RECORD, PlayedBroker, read_record

UPDATE_NAMESRV_CONFIG = 318
REGISTER_TOPIC_IN_NAMESRV = 217
MIB = 1 << 20
PATHS = ["../escaped", "/escaped", "..", ".", "a/../../escaped", "a\0b", "%RETRY%../escaped"]


def park(connection, mib, offset=1):
    """Leaves that much waiting, as long polls with a body."""
    fields = {"consumerGroup": "g", "topic": "Orders", "queueId": 0, "queueOffset": offset}
    fields |= {"maxMsgNums": 1, "sysFlag": 6, "subscription": "*", "suspendTimeoutMillis": 60_000}
    return [connection.start(Request.PULL_MESSAGE, fields, bytes(8 * MIB)) for _ in range(mib // 8)]


def test_waiting_requests_are_bounded_for_a_connection_and_for_the_node(node):
    node.client.send("Orders", "first")
    greedy = [node.connect() for _ in range(3)]
    parked = park(greedy[0], 64)
    assert "this connection has its limit" in greedy[0].try_pull("Orders").remark
    assert node.client.pull("Orders").bodies == [b"first"]

    for connection, mib in ((greedy[1], 64), (greedy[2], 32)):
        park(connection, mib)
        refusal = connection.try_pull("Orders")
    assert refusal.code == Response.SERVICE_NOT_AVAILABLE and "this server has" in refusal.remark
    assert node.client.pull("Orders").bodies == [b"first"]
    node.client.send("Orders", "second" * 10_000)
    assert [greedy[0].finish(opaque).code for opaque in parked] == [0] * 8
    assert greedy[0].pull("Orders").records


def test_subscriptions_are_bounded_and_those_in_place_stay(node):
    node.client.heartbeat("early", "early", {"Orders": "red"})
    wide = {f"T{i}": subscription(f"T{i}") | {"subString": "x" * 60_000} for i in range(100)}
    with pytest.raises(Refused, match="limit of 128 MiB of subscriptions"):
        for group in range(4):
            node.client.heartbeat("greedy", f"g{group}", wide)
    node.client.heartbeat("early", "early", {"Orders": "red"})
    node.client.heartbeat("greedy", "g0", {})
    node.client.heartbeat("late", "late", {"Orders": "red"})


def test_consumer_offsets_are_bounded_and_those_in_place_move_on(cluster):
    client = cluster.node(maxConsumerOffsets=2).client
    client.send("Orders", "first")
    client.commit("g", "Orders", 0, 0)
    client.commit("g", "Orders", 1, 0)
    for attempt in (
        lambda: client.commit("CID_RMQ_SYS_any", "Orders", 0, 0),
        lambda: client.pull("Orders", group="other", commitOffset=0),
        lambda: pop(client, "Orders", "other"),
    ):
        with pytest.raises(Refused, match="raise maxConsumerOffsets"):
            attempt()
    client.commit("g", "Orders", 0, 1)
    assert client.committed("g", "Orders") == 1


def test_deep_documents_are_refused_and_the_connection_goes_on(cluster):
    nameserver = cluster.nameserver(start=False, enableControllerInNamesrv=True)
    nameserver.start(controllerStorePath=nameserver.store / "controller")
    node = cluster.node()
    deep = b'{"a":' + b"[" * 1_000_000
    for code in (Request.HEART_BEAT, Request.LOCK_BATCH_MQ, Request.QUERY_ASSIGNMENT):
        assert "too deeply" in node.client.call(code, body=deep).remark
    assert "too deeply" in PlayedBroker(nameserver, 1).call(Request.REGISTER_BROKER, deep).remark
    for body in (b"\x91" * 1_000_000, b"\xdd\x7f\xff\xff\xff"):
        answer = nameserver.client.call(SWAP_GROUP_RECORD, {"brokerName": "b"}, body)
        assert answer.code == Response.INVALID_PARAMETER
    assert "255 bytes" in PlayedBroker(nameserver, 1, "b").register(["x" * 256]).remark
    route = nameserver.client.call(REGISTER_TOPIC_IN_NAMESRV, {"topic": "x" * 256}, b"{}")
    assert "255 bytes" in route.remark
    node.client.send("Orders", "still here")


def test_names_never_become_paths(cluster):
    nameserver = cluster.nameserver(start=False, enableControllerInNamesrv=True)
    nameserver.start(controllerStorePath=nameserver.store / "controller")
    node = cluster.node(messageDelayLevel="1s")
    client = node.client
    for name in PATHS:
        for attempt in (
            lambda n: client.send(n, "x"),
            client.create_topic,
            client.create_group,
            lambda n: client.commit(n, "TBW102", 0, 0),
            lambda n: client.heartbeat("id", n, {}),
            lambda n: client.pull(n),
            lambda n: lock(client, "id", "Orders", [0], n),
        ):
            with pytest.raises(Refused):
                attempt(name)
        client.call(Request.DELETE_TOPIC_IN_BROKER, {"topic": name})
        client.send("Orders", name, properties={"DELAY": 1, "REAL_TOPIC": name, "KEYS": name})
        nameserver.client.call(Request.PUT_KV_CONFIG, {"namespace": name, "key": name, "value": 1})
    read_record(nameserver.client, PATHS[0])
    wait_until(lambda: client.max_offset("Orders") == len(PATHS), "the delayed messages")
    node.restart()
    assert len(node.client.read_queue("Orders")) == len(PATHS)
    assert [path for path in cluster.folder.rglob("*") if "escaped" in path.name] == []


def test_no_path_address_or_security_setting_changes_over_the_wire(cluster, node):
    tables = cluster.cli("settings", "--markdown").stdout.split("\n## ")[1:]
    servers = (node, Request.UPDATE_BROKER_CONFIG), (cluster.nameservers[0], UPDATE_NAMESRV_CONFIG)
    guarded = "acl|auth|tls|key$|user|anonymous|path|dir$|file$|addr|port$|IP[0-9]|etcd"
    for table, (server, code) in zip(tables, servers, strict=True):
        rows = re.findall(r"^\| `(.+?)` \| `?(.*?)`? ?\| (.*) \|$", table, re.MULTILINE)
        assert {"aclEnable", "secretKey"} < {key for key, _, _ in rows}
        for key, default, meaning in rows:
            answer = server.client.call(code, body=f"{key}={default}")
            assert (answer.code == 0) == meaning.endswith("Live."), key
            if answer.code == 0:
                assert not re.search(guarded, key, re.IGNORECASE), key
                free_text = server.client.call(code, body=f"{key}=/etc/passwd")
                assert free_text.code != 0, key
