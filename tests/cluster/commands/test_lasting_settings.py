"""A setting that is changed in a running group lasts, on every replica."""

import json
import os
import signal

import pytest
from harness import wait_until
from harness.codes import Request
from harness.features import fail_over
from harness.groups import EXPIRE_AT_ONCE, bodies, controlled_group, wait_settled

KEY = "fileReservedTime"


def shown(cluster, node, key=KEY):
    found = json.loads(cluster.cli("config", "show", key, "--json", "--only", node.address).stdout)
    return found["values"][key], found["sources"][key]


def wait_for_format_2(master):
    master.wait_for_log("now writes record format 2")


@pytest.mark.parametrize("kill", [False, True])
def test_a_raised_retention_holds_over_a_restart_until_it_is_unset(cluster, kill):
    master, slave = nodes = cluster.group(**EXPIRE_AT_ONCE)
    wait_for_format_2(master)
    assert shown(cluster, slave) == ("0", "file")
    assert shown(cluster, slave, "traceOn")[1] == "default"
    slave.stop()
    master.client.call(Request.UPDATE_BROKER_CONFIG, body=f"{KEY}=100\n").ok()  # As mqadmin does.
    slave.start()
    wait_settled(cluster, nodes)
    master.client.send_many("Orders", [bytes(50_000)] * 60)
    master.restart(kill=kill)
    slave.restart(kill=kill)
    wait_settled(cluster, nodes)
    for node in nodes:
        assert shown(cluster, node) == ("100", "group")
        assert len(bodies(node, "Orders")) == 60

    cluster.cli("config", "unset", KEY)
    wait_until(lambda: slave.client.min_offset("Orders") > 0, "expiry by the file's setting")
    assert shown(cluster, slave) == shown(cluster, master.restart()) == ("0", "file")


def test_a_setting_holds_over_a_failover_and_a_reload(cluster):
    nodes = controlled_group(cluster)
    wait_for_format_2(nodes[0])
    assert "whole group" in cluster.cli("config", "set", f"{KEY}=100").stdout
    master = fail_over(cluster, nodes).restart()
    with master.settings_path.open("a") as file:
        file.write(f"{KEY}=5\n")
    os.kill(master.pid, signal.SIGHUP)
    master.wait_for_log("takes effect after 'gantry config unset")
    assert shown(cluster, master) == ("100", "group")
    wait_settled(cluster, [nodes[0].start(), *nodes[1:]])
    cluster.cli("config", "unset", KEY)
    wait_until(lambda: shown(cluster, master) == ("5", "file"), "the file's value")
    assert cluster.cli("config", "unset", "listenPort", check=False).returncode != 0


@pytest.mark.parametrize(
    "closed, opened",
    [("brokerPermission=4", "brokerPermission=6"), ("brokerDrain=unrouted", "brokerDrain=off")],
)
def test_routes_show_a_change_by_the_time_it_is_answered(nameserver, node, closed, opened):
    node.client.create_topic("Orders")
    for text, permission in [(closed, 4), (opened, 6)] * 50:
        node.client.call(Request.UPDATE_BROKER_CONFIG, body=text.encode()).ok()
        assert nameserver.route("Orders")["queueDatas"][0]["perm"] == permission
