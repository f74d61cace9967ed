"""A node or a replica group that has died is reported everywhere, until it is forgotten."""

import json

import pytest
from harness import wait_until
from harness.damage import fill
from harness.groups import controlled_group, status
from harness.outages import kill_and_await, two_groups
from harness.web import Metrics, get, post

MODES = pytest.mark.parametrize("controlled", [False, True], ids=["fixed", "controller"])


def groups_in_status(cluster):
    lines = cluster.cli("status", "--json").stdout.splitlines()
    return {group["group"]: group for group in map(json.loads, lines)}


def failure(cluster, *words):
    done = cluster.cli(*words, check=False, stdin="text\n")
    assert done.returncode in (1, 3), (words, done)
    return done.stdout + done.stderr


@MODES
def test_a_dead_node_is_missing_until_it_is_forgotten(cluster, controlled):
    nodes = controlled_group(cluster) if controlled else cluster.group(slaves=2)
    nameserver, dead = cluster.nameservers[0], nodes[2]
    wait_until(lambda: len(nameserver.members()) == 3)
    assert "is running" in failure(cluster, "broker", "forget", dead.address)
    kill_and_await(cluster, [dead])
    wait_until(lambda: not status(cluster, nodes[0])["nodes"][dead.address]["in_sync"])

    assert "1 of 3 nodes missing" in cluster.cli("status").stdout
    assert f"gantry broker forget {dead.address}" in failure(cluster, "doctor")
    metrics = Metrics(nameserver)
    assert metrics("gantry_nameserver_node_registered", address=dead.address) == 0
    assert metrics("gantry_nameserver_group_missing_nodes") == 1
    assert get(nameserver, "/api/groups").json()[0]["missing_nodes"] == 1

    wait_until(lambda: cluster.cli("broker", "forget", dead.address, check=False).returncode == 0)
    nameserver.restart(kill=True)
    wait_until(lambda: len(nameserver.members()) == 2)
    wait_until(lambda: groups_in_status(cluster)["broker-a"]["missing_nodes"] == 0)
    assert Metrics(nameserver)("gantry_nameserver_node_registered", address=dead.address) is None


def check_reports(cluster, dead):
    # A nameserver that has just started does not yet say that a topic is unknown.
    wait_until(lambda: cluster.nameservers[0].route("Unknown") is None, interval=0.2)
    status = groups_in_status(cluster)["broker-b"]
    assert not status["writable"]
    assert {node["address"] for node in status["nodes"]} == {node.address for node in dead}
    for words in (
        ["status", "--check"],
        ["doctor"],
        ["doctor", "--topic", "orders"],
        ["topic", "list"],
        ["topic", "show", "orders"],
        ["group", "list"],
        ["group", "list", "--max-lag", 1000],
        ["group", "show", "billing"],
        ["consume", "orders"],
        ["find", "orders", "--key", "k"],
        ["dead-letters", "list", "billing"],
        ["producers"],
        ["stats"],
        ["config", "show"],
    ):
        assert "broker-b" in failure(cluster, *words), words
    assert "unknown" in failure(cluster, "group", "list")

    nameserver = cluster.nameservers[0]
    metrics = Metrics(nameserver)
    assert metrics("gantry_nameserver_group_nodes", node_id="broker-b") == 0
    assert metrics("gantry_nameserver_group_has_master", node_id="broker-b") == 0
    for path in ("queues?topic=orders", "progress?group=billing", "messages?topic=orders"):
        assert "broker-b" in get(nameserver, f"/api/{path}").json()["incomplete"]


def check_that_nothing_changes(cluster, master):
    def state():
        client = master.client
        offset = client.committed("billing", "orders")
        return client.topics(), client.groups(), offset, client.settings()

    before = state()
    for words in (
        ["topic", "create", "fresh"],
        ["topic", "create", "orders", "--queues", 2],
        ["topic", "delete", "orders"],
        ["group", "create", "fresh"],
        ["group", "delete", "billing"],
        ["group", "reset", "billing", "orders", "--to", "end"],
        ["config", "set", "fileReservedTime=5"],
    ):
        assert "nothing was changed" in failure(cluster, *words), words
    for path, values in (
        ("create-topic", {"topic": "fresh"}),
        ("reset", {"group": "billing", "topic": "orders", "to": "end"}),
    ):
        assert "nothing was changed" in post(cluster.nameservers[0], f"/api/{path}", values).text
    assert state() == before


@MODES
def test_a_dead_group_is_missing_until_it_is_forgotten(cluster, controlled):
    alive, dead = two_groups(cluster, controlled)
    nameserver = cluster.nameservers[0]
    dead[0].client.create_topic("%DLQ%billing", 1)
    wait_until(lambda: nameserver.route("%DLQ%billing"))
    kill_and_await(cluster, dead)
    check_reports(cluster, dead)
    check_that_nothing_changes(cluster, alive[0])

    nameserver.restart()
    wait_until(lambda: groups_in_status(cluster)["broker-a"]["writable"])
    wait_until(lambda: len(nameserver.members()) == len(alive) and nameserver.route("orders"))
    check_reports(cluster, dead)
    check_that_nothing_changes(cluster, alive[0])

    cluster.cli("broker", "forget", "broker-b")
    cluster.cli("status", "--check")
    cluster.cli("group", "list", "--max-lag", 1000)
    cluster.cli("topic", "delete", "orders")
    assert Metrics(nameserver)("gantry_nameserver_group_nodes", node_id="broker-b") is None

    if controlled:
        controlled_group(cluster, size=2, brokerName="broker-b")
    else:
        cluster.node(brokerName="broker-b")
    wait_until(lambda: groups_in_status(cluster).get("broker-b", {}).get("writable"))
    assert groups_in_status(cluster)["broker-b"]["missing_nodes"] == 0


@pytest.mark.long
def test_a_master_that_hangs_while_registered_stops_a_change(cluster):
    alive, hung = two_groups(cluster, controlled=False)
    hung[0].freeze()
    assert "nothing was changed" in failure(cluster, "topic", "delete", "orders")
    assert "orders" in alive[0].client.topics()


@MODES
def test_a_full_disk_is_not_writable(small_disk, cluster, controlled):
    settings = {"storePathRootDir": small_disk / "store", "cleanResourceInterval": 20}
    if controlled:
        node = controlled_group(cluster, size=1, minInSyncReplicas=1, **settings)[0]
    else:
        node = cluster.node(**settings)
    nameserver = cluster.nameservers[0]
    wait_until(lambda: node.client.send("orders", b"fits"))
    cluster.cli("status", "--check")
    fill(small_disk)
    wait_until(lambda: node.client.try_send("orders", b"does not").code != 0)
    assert "disk" in failure(cluster, "status", "--check")
    assert "disk" in failure(cluster, "doctor")
    assert Metrics(node)("gantry_writable") == 0
    assert not get(nameserver, "/api/groups").json()[0]["writable"]
