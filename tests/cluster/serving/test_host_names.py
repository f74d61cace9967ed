"""Names with several addresses, and names that do not resolve yet."""

import subprocess

import pytest
from harness import GANTRY, wait_until
from harness.etcd import start_etcd
from harness.groups import CONTROLLER_MODE
from harness.names import Names
from harness.nameserving import read_record
from harness.process import child_environment

IPS = ["127.0.0.31", "127.0.0.32", "127.0.0.33"]


@pytest.fixture
def names(tmp_path):
    return Names(tmp_path)


def nameservers_on_one_port(cluster, ips, **settings):
    port = cluster.port()
    servers = [cluster.nameserver(start=False, listenPort=port, **settings) for _ in ips]
    for server, ip in zip(servers, ips, strict=True):
        server.address = f"{ip}:{port}"
        server.start(bindAddress=ip, httpListenPort=-1)
    return servers, f"routes:{port}"


def test_a_node_registers_with_every_address_of_a_name_as_they_come_and_go(cluster, names):
    servers, name = nameservers_on_one_port(cluster, IPS)
    names.set(routes=IPS[:2])
    node = names.start(cluster.node(start=False, namesrvAddr=name))
    assert [server.members() for server in servers] == [{0: node.address}] * 2 + [{}]

    servers[0].kill()
    words = [*names.prefix, GANTRY, "doctor", "-n", name, "--ignore", "one-copy,address"]
    doctor = subprocess.run(words, capture_output=True, text=True, env=child_environment({}))
    assert f"routes/{servers[0].address}" in doctor.stdout and "1 finding" in doctor.stderr

    names.set(routes=[IPS[2]])
    wait_until(lambda: servers[2].members() and not servers[1].members(), "the node to move")
    node.stop()


def test_each_address_must_show_a_certificate_for_the_name(cluster, names):
    authority = cluster.use_tls()
    named = authority.settings(identity=authority.issue("routes"))
    named["tls.server.memberNames"] = "member"
    servers, name = nameservers_on_one_port(cluster, IPS[:2], **named)
    servers[1].restart(**authority.settings(identity=authority.issue("other", address=IPS[1])))
    names.set(routes=IPS[:2])
    node = names.start(cluster.node(start=False, namesrvAddr=name))
    node.wait_for_log(f"cannot register with the nameserver routes/{IPS[1]}.*hostname mismatch")
    assert "no nameserver has answered" not in node.log()


def test_a_group_finds_its_record_at_an_address_that_came_later(cluster, names):
    store = {"enableControllerInNamesrv": True, "controllerStorePath": cluster.folder / "records"}
    _, name = nameservers_on_one_port(cluster, IPS[1:2], **store)
    settings = CONTROLLER_MODE | {"minInSyncReplicas": 1, "namesrvAddr": name}
    node = names.start(cluster.node(start=False, **settings))
    names.set(routes=IPS[:2])
    wait_until(lambda: node.client.send("Orders", "led"), "the node to lead")


def test_etcd_is_found_at_the_second_address_of_its_name(cluster, names):
    [etcd] = start_etcd(cluster)
    names.set(records=["127.0.0.2", "127.0.0.1"])
    endpoint = etcd.url.replace("127.0.0.1", "records")
    nameserver = names.start(cluster.nameserver(start=False, etcdEndpoints=endpoint))
    nameserver.wait_for_log("group records are in etcd")
    read_record(nameserver.client)


def test_a_node_waits_for_its_own_name_and_can_be_stopped_meanwhile(cluster, names):
    node = names.start(cluster.node(start=False, brokerIP1="node-0"), wait=False)
    node.wait_for_log('brokerIP1: cannot resolve host name "node-0".*waiting')
    node.stop()
    node.start(wait=False).wait_for_log("waiting until it resolves")
    names.set(**{"node-0": ["127.0.0.1"]})
    node.wait_ready()
    assert cluster.nameservers[0].members() == {0: f"node-0:{node.port}"}


@pytest.mark.parametrize("text", ["127.0.0.300", "node-0:10911", "node-0 # mine"])
def test_a_text_that_can_never_resolve_stops_start_up(cluster, names, text):
    node = names.start(cluster.node(start=False, brokerIP1=text), wait=False)
    assert node.wait() == 1 and "brokerIP1: cannot resolve" in node.log()
