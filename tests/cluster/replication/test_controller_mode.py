"""Groups that choose their own master."""

import pytest
from harness import Response, holds_for, wait_until
from harness.cluster import wait_writable
from harness.faults import Disk
from harness.groups import (
    CONTROLLER_MODE,
    EXPIRE_AT_ONCE,
    assert_identical,
    bodies,
    controlled_group,
    quarantined,
    status,
    wait_settled,
)
from harness.load import Load


def group_with_topic(cluster, **options):
    nodes = controlled_group(cluster, **options)
    nodes[0].client.create_topic("T")
    return nodes


def in_sync(cluster, node):
    return {address for address, n in status(cluster, node)["nodes"].items() if n["in_sync"]}


def wait_for_set(cluster, nodes):
    wanted = {node.address for node in nodes}
    wait_until(lambda: in_sync(cluster, nodes[0]) == wanted, f"an in-sync set of {nodes}")


def wait_for_problem(cluster, node, words):
    wait_until(lambda: words in status(cluster, node)["problem"], f"status to say {words!r}")


def test_apaches_controller_mode_files_start_as_they_are(cluster):
    nameserver = cluster.nameserver(start=False, enableControllerInNamesrv=True)
    nameserver.start(controllerStorePath=nameserver.store, controllerDLegerGroup="group1")
    settings = CONTROLLER_MODE | {"controllerAddr": "127.0.0.1:9878", "allAckInSyncStateSet": True}
    first = cluster.node(**settings)
    wait_for_problem(cluster, first, "needs 2 nodes")
    second = cluster.node(**settings)
    master = wait_settled(cluster, [first, second])
    master.client.send("T", b"x")
    master.wait_for_log("cannot lose a node.*minInSyncReplicas")
    assert nameserver.members()[0] == master.address


@pytest.mark.parametrize("fault", ["kill", "freeze", "wipe", "stop"])
def test_a_lost_master_is_replaced_and_returns_as_a_slave(cluster, fault):
    nodes = group_with_topic(cluster)
    master, load = nodes[0], Load("T")
    for _ in range(2):
        with load.against(master):
            load.wait_for_progress(100)
            getattr(master, fault)()
            successor = wait_settled(cluster, [node for node in nodes if node is not master])
            if fault == "freeze":
                master.thaw()
        if fault != "freeze":
            master.start()
        wait_writable(successor)
        master = assert_identical(cluster, nodes)
    load.check(master)
    wait_until(lambda: cluster.nameservers[0].members().get(0) == master.address)


def test_promote_is_a_handover_in_which_no_send_fails(cluster):
    master, successor, _ = nodes = group_with_topic(cluster)
    command = cluster.spawn(
        "promote", [master.command[0], "promote", "-n", cluster.namesrv, successor.address]
    )
    sent = []
    while command.running:
        sent.append(b"%d" % len(sent))
        master.client.send("T", sent[-1])
    assert command.wait() == 0, command.log()
    assert assert_identical(cluster, nodes) is successor
    assert bodies(successor, "T") == sent


def test_at_the_floor_sends_are_refused_until_a_replacement_is_in_sync(cluster):
    master, second, third = group_with_topic(cluster)
    third.kill()
    wait_for_set(cluster, [master, second])
    master.client.send("T", b"two copies")
    second.kill()
    wait_for_problem(cluster, master, "fewer nodes are in sync")
    assert master.client.try_send("T", b"refused").code == Response.SERVICE_NOT_AVAILABLE
    assert "nothing to recover" in cluster.cli("recover", "broker-a", check=False).stderr

    replacement = cluster.node(**CONTROLLER_MODE)
    wait_for_set(cluster, [master, replacement])
    wait_writable(master)
    assert_identical(cluster, [master, replacement])
    assert bodies(replacement, "T") == [b"two copies"]


def test_a_node_is_added_behind_retention_and_then_leads(cluster):
    master, second = group_with_topic(cluster, size=2, **EXPIRE_AT_ONCE)
    master.client.send_many("T", [b"idle"] * 3, queue=1)
    master.client.send_many("T", [bytes(100_000)] * 30)
    wait_until(lambda: status(cluster, master)["nodes"][master.address]["first"] >= 2 << 20)
    added = cluster.node(**CONTROLLER_MODE)
    wait_settled(cluster, [master, second, added])
    cluster.cli("promote", added.address)
    assert added.client.send("T", b"next", queue=1).queue_offset == 3


def test_a_stale_node_alone_does_not_lead_until_recover_says_what_is_lost(cluster):
    master, second, stale = nodes = group_with_topic(cluster)
    master.client.send("T", b"kept")
    wait_settled(cluster, nodes)
    stale.stop()
    wait_for_set(cluster, [master, second])
    master.client.send("T", b"given up")
    for node in (master, second):
        node.freeze()
    for node in (master, second):
        node.kill()
    stale.start()
    holds_for(1.5, lambda: "master" not in status(cluster, stale))
    assert "recover" in cluster.cli("promote", stale.address, check=False).stderr

    plan = cluster.cli("recover", "broker-a", check=False)
    assert plan.returncode == 1
    assert f"{master.address} was in sync" in plan.stdout
    assert "master" not in status(cluster, stale)
    cluster.cli("recover", "--yes", "broker-a")
    master.start()
    second.start()
    assert assert_identical(cluster, nodes) is stale
    assert bodies(master, "T") == [b"kept"]
    assert b"given up" in quarantined(master)


def test_a_lost_record_is_never_made_anew_except_by_recover(cluster):
    master, _, absent = nodes = group_with_topic(cluster)
    master.client.send("T", b"kept")
    absent.stop()
    cluster.nameservers[0].wipe()
    cluster.nameservers[0].start()
    master.restart()
    wait_for_problem(cluster, master, "gantry recover")
    cluster.cli("recover", "--yes", master.address)
    absent.start()
    assert bodies(assert_identical(cluster, nodes), "T") == [b"kept"]


def test_with_the_nameserver_down_a_healthy_group_keeps_writing(cluster):
    master, *_ = nodes = group_with_topic(cluster)
    epoch = status(cluster, master)["epoch"]
    cluster.nameservers[0].kill()
    holds_for(1.5, lambda: master.client.send("T", b"x"))
    cluster.nameservers[0].start()
    assert wait_settled(cluster, nodes) is master
    assert status(cluster, master)["epoch"] == epoch


def test_a_group_on_fixed_roles_converts_with_its_data_and_back(cluster):
    nameserver = cluster.nameserver(start=False, enableControllerInNamesrv=True)
    nameserver.start(controllerStorePath=nameserver.store)
    nodes = cluster.group(slaves=2)
    nodes[0].client.send("T", b"fixed")
    for node in reversed(nodes):
        node.stop()
    for node in reversed(nodes):
        node.start(enableControllerMode=True)
    assert wait_settled(cluster, nodes) is nodes[0]
    nodes[0].client.send("T", b"controlled")
    cluster.cli("promote", nodes[1].address)
    wait_settled(cluster, nodes)

    for node in (nodes[0], nodes[2], nodes[1]):
        node.stop()
    for node in (nodes[1], nodes[2], nodes[0]):
        node.start(enableControllerMode=False)
    master = assert_identical(cluster, nodes)
    assert bodies(master, "T") == [b"fixed", b"controlled"]
    master.client.send("T", b"fixed again")


def test_a_master_whose_disk_fails_exits_and_rejoins_after_a_restart(cluster):
    nodes = group_with_topic(cluster)
    faulty = nodes[1]
    disk = Disk(faulty)
    faulty.restart()
    wait_settled(cluster, nodes)
    cluster.cli("promote", faulty.address)
    faulty.client.send("T", b"before")
    disk.fail_syncs()
    faulty.client.try_send("T", b"doubtful")
    master = wait_settled(cluster, [nodes[0], nodes[2]])
    master.client.send("T", b"after")
    assert faulty.wait() == 1
    disk.heal()
    faulty.start()
    assert_identical(cluster, nodes)
    assert bodies(faulty, "T")[0] == b"before"


def test_after_a_power_cut_everywhere_the_group_returns_by_itself(cluster):
    nodes = group_with_topic(cluster)
    disks = [Disk(node, only="", power_cuts=True) for node in nodes]
    for node in nodes:
        node.restart()
        wait_settled(cluster, nodes)
    load = Load("T")
    with load.against(wait_settled(cluster, nodes)):
        load.wait_for_progress(100)
        for node in nodes:
            node.freeze()
        for seed, disk in enumerate(disks):
            disk.cut_power(tear_seed=seed)
    for node in nodes:
        node.start()
    load.check(assert_identical(cluster, nodes))


def test_controller_mode_says_what_it_needs_of_the_nameserver(cluster):
    alone = cluster.node(start=False, namesrvAddr=None, **CONTROLLER_MODE).start(wait=False)
    assert alone.wait() == 1
    assert "needs namesrvAddr" in alone.log()
    cluster.node(**CONTROLLER_MODE).wait_for_log("enableControllerInNamesrv")
