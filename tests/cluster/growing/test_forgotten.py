"""A replica group that returns after it was forgotten has missed deletions, so it is kept out."""

import pytest
from harness import Request, Response, holds_for, wait_until
from harness.groups import bodies, wait_witnessed
from harness.nameserving import PlayedBroker
from harness.outages import kill_and_await, two_groups
from harness.released import released_binary

MODES = pytest.mark.parametrize("controlled", [False, True], ids=["fixed", "controller"])
FETCH, OFFER = 9061, 9062
TURNED_AWAY = "broker-b was forgotten"


def said(cluster, *words):
    done = cluster.cli(*words, check=False)
    return done.stdout + done.stderr


def holders(nameserver, topic="orders"):
    route = nameserver.route(topic) or {"queueDatas": []}
    return {queues["brokerName"] for queues in route["queueDatas"]}


def two_nodes(cluster):
    """The node of broker-a, and that of broker-b with one message of the topic orders."""
    nodes = cluster.node(), cluster.node(brokerName="broker-b")
    cluster.cli("topic", "create", "orders", "--queues", 1)
    nodes[1].client.send("orders", b"old")
    wait_witnessed(cluster, nodes[1])
    return nodes


def forget(cluster, nodes):
    kill_and_await(cluster, nodes)
    cluster.cli("broker", "forget", "broker-b")


def refuses_clients(node):
    answers = node.client.try_pull("orders"), node.client.try_send("orders", b"unread")
    return all(answer.code == Response.SERVICE_NOT_AVAILABLE for answer in answers)


def assert_kept_out(cluster, nodes):
    for node in nodes:
        node.wait_for_log(TURNED_AWAY)
        assert refuses_clients(node)
    assert not any(each.members("broker-b") for each in cluster.nameservers if each.running)


@MODES
def test_a_deleted_topic_returns_only_when_its_group_is_admitted(cluster, controlled):
    _, gone = two_groups(cluster, controlled)
    nameserver = cluster.nameservers[0]
    gone[0].client.create_topic("%DLQ%billing", 1)
    wait_witnessed(cluster, gone[0])
    forget(cluster, gone)
    cluster.cli("group", "delete", "billing")
    cluster.cli("topic", "delete", "orders")
    cluster.cli("topic", "create", "orders", "--queues", 1)
    assert "start its nodes" in said(cluster, "broker", "admit", "broker-b", "--yes")

    for node in gone:
        node.start()
    assert_kept_out(cluster, gone)
    assert holders(nameserver) == {"broker-a"}
    assert cluster.cli("consume", "orders").stdout == ""
    for command in "status", "doctor":
        assert "gantry broker admit broker-b" in said(cluster, command)
    cluster.cli("status", "--check")

    asked = said(cluster, "broker", "admit", "broker-b")
    assert "orders, as a part of" in asked and "%DLQ%billing, which the cluster does not" in asked
    assert_kept_out(cluster, gone)

    cluster.cli("broker", "admit", "broker-b", "--yes")
    if controlled:
        wait_until(lambda: "gantry recover broker-b" in said(cluster, "doctor"))
        cluster.cli("recover", "--yes", "broker-b")
    wait_until(lambda: said(cluster, "consume", "orders").split().count("order") == 5)
    assert "forgotten" not in said(cluster, "status")


def test_a_group_that_is_admitted_stays_in_until_it_is_forgotten_again(cluster):
    _, node = two_nodes(cluster)
    for _ in range(2):
        forget(cluster, [node])
        cluster.nameservers[0].restart(kill=True)
        assert_kept_out(cluster, [node.start()])
        cluster.cli("broker", "admit", "broker-b", "--yes")
        cluster.nameservers[0].restart(kill=True)
        assert bodies(node.restart(), "orders") == [b"old"]
        assert cluster.nameservers[0].members("broker-b")


def test_a_new_nameserver_learns_it_from_the_other_groups(cluster):
    other, node = two_nodes(cluster)
    nameserver = cluster.nameservers[0]
    forget(cluster, [node])
    cluster.cli("topic", "purge", "orders", "--all", "--yes")
    other.stop()
    nameserver.wipe()
    nameserver.start()
    node.start()
    assert holders(nameserver) == {"broker-b"}, "nobody who knows is up"
    other.start()
    assert_kept_out(cluster, [node])
    assert "missing" not in said(cluster, "status")


def test_a_nameserver_that_was_down_learns_it_too(cluster):
    first, second = cluster.nameserver(), cluster.nameserver()
    _, node = two_nodes(cluster)
    kill_and_await(cluster, [node])
    second.stop()
    cluster.cli("broker", "forget", "broker-b", "-n", first.address)
    first.stop()
    second.start().wait_for_log("broker-b is forgotten")
    assert_kept_out(cluster, [node.start()])

    cluster.cli("broker", "admit", "broker-b", "--yes")
    first.start()
    wait_until(lambda: first.members("broker-b") and not refuses_clients(node))


def test_a_group_that_was_turned_away_does_not_believe_a_new_nameserver(cluster):
    kept, gone = two_nodes(cluster)
    nameserver = cluster.nameservers[0]
    forget(cluster, [gone])
    kept.stop()
    assert_kept_out(cluster, [gone.start()])

    def is_listed_as_returned():
        assert refuses_clients(gone)
        return "gantry broker admit broker-b" in said(cluster, "status")

    # Its registration races with its offer of the entry.
    for _ in range(5):
        nameserver.wipe()
        nameserver.start()
        wait_until(is_listed_as_returned, timeout=20)


def test_a_master_serves_nobody_before_a_nameserver_has_answered(cluster):
    _, node = two_nodes(cluster)
    forget(cluster, [node])
    nameserver = cluster.nameservers[0]
    nameserver.freeze()
    node.start(wait=False)

    def is_held_back():
        answer = node.client.try_pull("orders")
        assert b"old" not in answer.body
        return "has yet to register" in (answer.remark or "")

    wait_until(is_held_back)
    nameserver.thaw()
    assert_kept_out(cluster, [node])


def test_a_group_that_reaches_no_nameserver_serves_nobody(cluster):
    nodes = cluster.group(brokerName="broker-b")
    master, slave = nodes
    master.client.create_topic("orders", 1)
    master.client.send("orders", b"old")
    forget(cluster, nodes)
    cluster.nameservers[0].stop()
    slave.settings["haMasterAddress"] = f"127.0.0.1:{master.port + 1}"
    for node in nodes:
        node.start()

    def is_closed():
        return refuses_clients(master) and b"old" not in slave.client.try_pull("orders").body

    holds_for(1, is_closed, "the group to serve nobody")


def test_another_cluster_name_does_not_let_it_in(cluster):
    _, node = two_nodes(cluster)
    forget(cluster, [node])
    node.start(brokerClusterName="Other")
    assert_kept_out(cluster, [node])
    cluster.cli("broker", "admit", "broker-b", "--yes")
    wait_until(lambda: bodies(node, "orders") == [b"old"], "the group to serve")


def test_the_name_is_free_even_at_the_same_address(cluster):
    _, node = two_nodes(cluster)
    forget(cluster, [node])
    old_store = node.store.rename(node.folder / "old")
    node.start().client.send("orders", b"new")
    wait_witnessed(cluster, node)

    old = cluster.node(start=False, brokerName="broker-b")
    old_store.rename(old.store)
    old.start().wait_for_log(TURNED_AWAY)
    for words in ["doctor"], ["broker", "admit", "broker-b", "--yes"]:
        assert "a new group has its name" in said(cluster, *words)
    assert refuses_clients(old)
    assert cluster.nameservers[0].members("broker-b") == {0: node.address}
    assert bodies(node, "orders") == [b"new"]

    old.stop()
    cluster.cli(
        "restore", old.store, "--topic", "orders", "--as", "saved", "--broker", "broker-b", "-y"
    )
    assert cluster.cli("consume", "saved").stdout == "old\n"


def test_a_drained_group_is_kept_out_too(cluster):
    _, node = two_nodes(cluster)
    cluster.cli("broker", "drain", "broker-b", "--grace", 0, "--abandon", "orders")
    forget(cluster, [node])
    assert_kept_out(cluster, [node.start()])


@MODES
def test_a_forgotten_group_can_be_restored(cluster, controlled):
    _, gone = two_groups(cluster, controlled)
    backup, restored = cluster.folder / "backup", cluster.folder / "restored"
    cluster.cli("store", "backup", gone[0].store, backup)
    forget(cluster, gone)
    assert "gantry broker admit" in said(cluster, "restore", backup, "--into", restored)
    for node in gone:
        node.wipe()
    restored.rename(gone[0].store)
    for node in gone:
        node.start()
    gone[0].wait_for_log(TURNED_AWAY)
    assert "orders" in cluster.cli("broker", "admit", "broker-b", "--yes").stderr
    if controlled:
        cluster.cli("recover", "--yes", "broker-b")
    else:
        cluster.cli("promote", "--force", gone[0].address)
    wait_until(lambda: said(cluster, "consume", "orders").split().count("order") == 10)


def test_a_forgotten_node_catches_up_and_needs_no_command(cluster):
    _, (master, slave) = two_groups(cluster, controlled=False)
    kill_and_await(cluster, [slave])
    wait_until(lambda: "Forgot" in said(cluster, "broker", "forget", slave.address))
    slave.start()
    wait_until(lambda: len(cluster.nameservers[0].members("broker-b")) == 2)
    wait_until(lambda: master.client.send("orders", b"more"))


def test_a_group_of_the_last_release_is_kept_out_before_and_after_its_upgrade(cluster):
    cluster.node()
    node = cluster.node(start=False, brokerName="broker-b")
    current, node.binary = node.binary, released_binary()
    node.start().client.send("orders", b"old")
    forget(cluster, [node])
    node.start().wait_for_log(TURNED_AWAY)
    assert not holders(cluster.nameservers[0])
    node.binary = current
    assert_kept_out(cluster, [node.restart()])
    assert "orders" in cluster.cli("broker", "admit", "broker-b", "--yes").stderr
    wait_until(lambda: bodies(node, "orders") == [b"old"])


def test_a_broker_without_an_identity_is_kept_out_by_its_name(cluster, nameserver):
    broker = PlayedBroker(nameserver, 1, name="broker-b")
    broker.register().ok()
    broker.call(Request.UNREGISTER_BROKER).ok()
    forgetting = {"brokerName": "broker-b"}
    nameserver.client.call(Request.FORGET_BROKER, forgetting).ok()
    moved = PlayedBroker(nameserver, 2, name="broker-b")
    assert TURNED_AWAY in moved.register().remark
    nameserver.client.call(Request.ADMIT_BROKER, forgetting).ok()
    moved.register().ok()


def test_every_nameserver_is_told_to_admit_a_group_that_cannot_tell_them(cluster):
    nameservers = cluster.nameserver(), cluster.nameserver()
    node = cluster.node(start=False, brokerName="broker-b")
    node.binary = released_binary()
    node.start().client.send("orders", b"old")
    wait_until(lambda: all(holders(each) for each in nameservers))
    forget(cluster, [node])
    node.start()
    for each in nameservers:
        each.wait_for_log(TURNED_AWAY)
    cluster.cli("broker", "admit", "broker-b", "--yes")
    wait_until(lambda: all(holders(each) for each in nameservers))


def test_a_group_keeps_its_routes_if_another_cluster_has_forgotten_its_name(cluster):
    first, second = cluster.nameserver(), cluster.nameserver()
    old = PlayedBroker(first, 1, name="broker-b")
    old.register().ok()
    old.call(Request.UNREGISTER_BROKER).ok()
    first.client.call(Request.FORGET_BROKER, {"brokerName": "broker-b"}).ok()
    new = PlayedBroker(second, 2, name="broker-b", cluster="Other")
    new.register().ok()
    fields = {"clusterName": "DefaultCluster"}
    second.client.call(OFFER, fields, first.client.call(FETCH, fields).ok().body).ok()
    assert second.members("broker-b") == {0: new.address}
    assert TURNED_AWAY in PlayedBroker(second, 1, name="broker-b").register().remark


@pytest.mark.parametrize("down", [1, 2], ids=["master", "group"])
def test_apaches_tools_hear_that_a_deletion_has_missed_a_group(cluster, down):
    (master, _), nodes = two_groups(cluster, controlled=False)
    kill_and_await(cluster, nodes[:down])
    master.client.delete_topic("orders")
    for _ in range(2):
        answer = cluster.nameservers[0].client.call(
            Request.DELETE_TOPIC_IN_NAMESRV, {"topic": "orders"}
        )
        assert answer.code and "broker-b has no master, and still holds orders" in answer.remark
