"""What the commands and the console say of gRPC clients."""

import json

from harness.access import GUEST, SHOP, acl_settings
from harness.browser import Browser
from harness.sdk import OK
from harness.waiting import wait_until
from harness.web import get, http_port

SIMPLE_CONSUMER = 3


def shown(cluster, *words):
    return [line.split() for line in cluster.cli(*words).stdout.splitlines()]


def subscribe(bare, expression):
    entry = {"topic": {"name": "Orders"}, "expression": {"type": 1, "expression": expression}}
    subscription = {"group": {"name": "billing"}, "subscriptions": [entry]}
    stream = bare.telemetry(client_type=SIMPLE_CONSUMER, subscription=subscription)
    return next(stream).status.code


def test_language_version_and_subscriptions_are_shown(cluster, sdk):
    nameserver = cluster.nameserver(httpPort=cluster.port())
    cluster.node().client.create_topic("Orders", 1)
    assert get(nameserver, "/api/producers?topic=Orders").json() == []
    producer = sdk.producer("Orders")
    sdk.simple_consumer("billing", "Orders", "paid||sent")
    wait_until(lambda: shown(cluster, "producers"), "the producer")
    assert shown(cluster, "producers")[1][-2:] == ["PYTHON", "5.1.2"]
    line = ["Subscribed", "to", "Orders", "paid||sent"]
    wait_until(lambda: "billing" in cluster.cli("group", "list").stdout, "the group")
    wait_until(lambda: line in shown(cluster, "group", "show", "billing"), "the subscription")
    assert ["PYTHON", "5.1.2"] in [row[-2:] for row in shown(cluster, "group", "show", "billing")]
    (member,) = json.loads(cluster.cli("group", "show", "billing", "--json").stdout)["consumers"]
    assert (member["language"], member["sdkVersion"]) == ("PYTHON", "5.1.2")

    browser = cluster.add(Browser, "chromium").start()
    browser.visit(f"http://127.0.0.1:{http_port(nameserver)}/#/consumer?name=billing")
    browser.wait_for('td[data-title="gRPC SDK"]', "5.1.2")
    browser.wait_for('td[data-title="Filter"]', "paid||sent")
    browser.visit(f"http://127.0.0.1:{http_port(nameserver)}/#/topic?name=Orders")
    browser.wait_for('td[data-title="Client"]', producer.client_id)
    assert not browser.faults


def test_a_slave_passes_subscriptions_on_and_they_need_the_right(cluster, sdk):
    cluster.defaults |= acl_settings(cluster.folder)
    nameserver = cluster.nameserver(httpPort=cluster.port())
    master, slave = cluster.group()
    master.client.create_topic("Orders", 1)
    master.client.create_group("billing")
    bare, line = sdk.bare(slave, SHOP), ["Subscribed", "to", "Orders", "paid"]
    assert subscribe(bare, "paid") == OK
    wait_until(lambda: line in shown(cluster, "group", "show", "billing"), "the subscription")

    assert bare.call("Heartbeat", group={"name": "billing"}).status.code == OK
    assert subscribe(sdk.bare(master, GUEST), "other") == 40300
    assert line in shown(cluster, "group", "show", "billing")
    assert get(nameserver, "/api/clients?group=billing", account=GUEST).status == 403
    assert get(nameserver, "/api/producers?topic=Orders", account=GUEST).status == 403


def test_status_and_doctor_count_the_connections(cluster, sdk):
    master, slave = cluster.group()
    assert "gRPC" not in cluster.cli("status").stdout + cluster.cli("doctor", check=False).stdout
    for node in master, slave:
        assert sdk.bare(node).call("Heartbeat").status.code == OK
    for node in master, slave:
        assert [f"{node.address}:", "1", "gRPC", "connection"] in shown(cluster, "status")
    nodes = json.loads(cluster.cli("status", "--json").stdout)["nodes"]
    assert [node["grpc_connections"] for node in nodes] == [1, 1]
    assert "The nodes have 2 gRPC connections." in cluster.cli("doctor", check=False).stdout
