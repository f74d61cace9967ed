"""Access control between nodes: joining, registering, electing and forwarding."""

import socket
from contextlib import ExitStack

import pytest
from harness import Refused, Request, Response, wait_until
from harness.access import ADMIN, RULES, SHOP, acl_settings, keys
from harness.groups import bodies, controlled_group, wait_settled

NO_KEYS = {"accessKey": None, "secretKey": None}


def test_only_an_admin_joins_as_a_slave(cluster):
    master = cluster.node(brokerRole="ASYNC_MASTER", **acl_settings(cluster.folder))
    master.client.send("Orders", "private")
    # With a nameserver it would be refused earlier, on the master's client port.
    slave = cluster.node(start=False, brokerId=1, brokerRole="SLAVE", namesrvAddr=None)
    slave.settings["haMasterAddress"] = f"127.0.0.1:{master.port + 1}"
    for credentials in (NO_KEYS, keys(SHOP), keys((ADMIN[0], "guessed"))):
        slave.start(wait=False, **credentials).wait_for_log("refused this node's credentials")
        slave.kill()
        assert b"private" not in [record.body for record in slave.commitlog()]
    assert "access control is on" in master.log()
    slave.start(**keys(ADMIN))
    wait_until(lambda: bodies(slave, "Orders") == [b"private"], "the slave to follow")


def test_silent_strangers_on_the_ha_port_give_way(cluster):
    master = cluster.node(**acl_settings(cluster.folder))
    with ExitStack() as stack:
        for _ in range(200):
            last = stack.enter_context(socket.create_connection(("127.0.0.1", master.port + 1), 30))
        last.sendall(b"GANTRY\1")
        assert last.recv(6) == b"GANTRY"


def test_a_guarded_slave_follows_no_master_without_credentials(cluster):
    master = cluster.node(brokerRole="ASYNC_MASTER")
    master.client.send("Orders", "planted")
    slave = cluster.node(start=False, brokerId=1, brokerRole="SLAVE")
    slave.start(wait=False, **acl_settings(cluster.folder)).wait_for_log("it has no admin's")
    assert b"planted" not in [record.body for record in slave.commitlog()]
    master.restart(**keys(ADMIN))
    wait_until(lambda: bodies(slave, "Orders") == [b"planted"], "the slave to follow")


def test_only_an_admin_registers(cluster):
    nameserver = cluster.nameserver(**acl_settings(cluster.folder))
    node = cluster.node(**keys(SHOP))
    node.wait_for_log("shop is not an admin")
    assert nameserver.members() == {}
    node.restart(**keys(ADMIN))
    wait_until(lambda: nameserver.members() == {0: node.address}, "the node to register")


def test_a_guarded_group_forwards_and_fails_over_and_the_master_checks_again(cluster):
    settings = acl_settings(cluster.folder)
    nameserver = cluster.nameserver(start=False, enableControllerInNamesrv=True, **settings)
    nameserver.start(controllerStorePath=nameserver.store / "controller")
    master, slave, lax = controlled_group(cluster, **settings)
    slave.connect(SHOP).send("Orders", "json")
    slave.connect(SHOP, binary=True).send("Orders", "binary", producerGroup="")
    crowded = {f"extra{i}": i for i in range(50)}
    assert "fields" in slave.connect(SHOP).try_send("Orders", "x", **crowded).remark

    lax.restart(aclEnable=False)
    wait_settled(cluster, [master, slave, lax])
    lax.connect(SHOP).send("Orders", "through a node that does not check")
    for account, topic in (((), "Orders"), ((ADMIN[0], "guessed"), "Orders"), (SHOP, "Salaries")):
        with pytest.raises(Refused) as caught:
            lax.connect(account).send(topic, "x")
        assert caught.value.code == Response.NO_PERMISSION

    # The address that counts is the client's, not that of the node that forwards.
    settings["aclFile"].write_text(RULES + "globalWhiteRemoteAddresses: [127.0.0.7]\n")
    listed = lax.connect((), source="127.0.0.7")
    wait_until(lambda: listed.send("Orders", "listed"), "the address to be let in")
    assert lax.connect(()).try_send("Orders", "x").code == Response.NO_PERMISSION

    master.kill()
    assert len(bodies(wait_settled(cluster, [slave, lax]), "Orders")) == 4


def test_only_an_admin_has_the_nameserver_elect_a_master(cluster):
    settings = acl_settings(cluster.folder)
    nameserver = cluster.nameserver(start=False, enableControllerInNamesrv=True, **settings)
    nameserver.start(controllerStorePath=nameserver.store / "controller")
    nodes = controlled_group(cluster, **settings)
    wait_until(lambda: set(nameserver.members()) == {0, 1, 2}, "the ids that the master gave")
    broker_id, address = max(nameserver.members().items())
    fields = {"clusterName": "DefaultCluster", "brokerName": "broker-a", "brokerId": broker_id}
    refused = nameserver.connect(SHOP).call(Request.CONTROLLER_ELECT_MASTER, fields)
    assert refused.code == Response.NO_PERMISSION and wait_settled(cluster, nodes) is nodes[0]
    elected = nameserver.client.call(Request.CONTROLLER_ELECT_MASTER, fields).ok()
    assert elected.fields["masterAddress"] == wait_settled(cluster, nodes).address == address
