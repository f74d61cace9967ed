"""Consumer groups' settings hold in every replica group, through the nameservers."""

import pytest
from harness import Request, Response, holds_for, wait_until
from harness.access import acl_settings, create_account
from harness.faults import Disk
from harness.growing import start

FETCH, OFFER = 9061, 9062
CLUSTER = {"clusterName": "DefaultCluster"}


def retries(node, group="billing"):
    return node.client.groups().get(group, {}).get("retryMaxTimes")


def delete(node, group="billing"):
    node.client.call(Request.DELETE_SUBSCRIPTIONGROUP, {"groupName": group}).ok()


def test_a_change_on_one_group_holds_on_the_others_and_on_later_ones(cluster):
    a, b = start(cluster, "a"), start(cluster, "b")
    stranger = start(cluster, "x", brokerClusterName="Other")
    b.client.send("Orders", b"one")
    a.client.create_group("billing", consumeEnable=False, retryMaxTimes=3)
    assert b.client.try_pull("Orders", group="billing").code == Response.NO_PERMISSION

    a.kill()
    b.kill()
    cluster.nameservers[0].restart(kill=True)
    later = cluster.node(brokerName="c")
    later.client.send("Orders", b"two")
    assert later.client.try_pull("Orders", group="billing").code == Response.NO_PERMISSION
    wait_until(lambda: retries(later) == 3)
    assert retries(stranger) is None


def test_a_stale_group_brings_nothing_back_whatever_its_clock(cluster):
    a, stale = start(cluster, "a"), start(cluster, "b")
    for name in ("billing", "changed"):
        a.client.create_group(name, retryMaxTimes=3)
    stale.client.send("Orders", b"one")
    stale.client.commit("billing", "Orders", 0, 1)
    stale.stop()
    delete(a)

    Disk(stale).shift_clock(365 * 86400)
    stale.start(namesrvAddr="")
    for count in (4, 5, 6):
        stale.client.create_group("billing", retryMaxTimes=count)
    stale.client.create_group("changed", retryMaxTimes=7)
    a.stop()
    nameserver = cluster.nameservers[0]
    nameserver.wipe()
    nameserver.start()
    stale.restart(namesrvAddr=cluster.namesrv)
    a.start()
    wait_until(lambda: retries(stale) is None and retries(a, "changed") == 7)
    assert retries(a) is None
    assert stale.client.committed("billing", "Orders") == 1

    a.client.create_group("changed", retryMaxTimes=8)
    a.client.create_group("billing", retryMaxTimes=9)
    wait_until(lambda: (retries(stale, "changed"), retries(stale)) == (8, 9))


def test_a_promoted_slave_hands_the_definitions_to_an_empty_nameserver(cluster):
    master, slave = cluster.group(slaves=1)
    master.wait_for_log("now writes record format")
    master.client.create_group("billing", retryMaxTimes=3)
    master.kill()
    cluster.cli("promote", slave.address)
    nameserver = cluster.nameservers[0]
    nameserver.kill()
    (folder,) = nameserver.store.glob("definitions-*/*")
    assert folder.stat().st_mode & 0o077 == 0
    (folder / "table").write_bytes(b"damaged")
    nameserver.start()
    later = cluster.node(brokerName="b")
    wait_until(lambda: retries(later) == 3)


def test_settings_from_apaches_file_fill_gaps_and_overwrite_nothing(cluster):
    nodes = []
    for name, count in (("a", 3), ("b", 4)):
        nodes.append(cluster.node(start=False, brokerName=name))
        config = nodes[-1].store / "config"
        config.mkdir(parents=True)
        table = f'"billing":{{"groupName":"billing","retryMaxTimes":{count}}},'
        table += f'"of-{name}":{{"groupName":"of-{name}","retryMaxTimes":1}}'
        (config / "subscriptionGroup.json").write_text(f'{{"subscriptionGroupTable":{{{table}}}}}')
        nodes[-1].start()
    a, b = nodes
    wait_until(lambda: retries(a, "of-b") == 1 and retries(b, "of-a") == 1)
    assert (retries(a), retries(b)) == (3, 4)


def test_an_open_nameserver_changes_nothing_on_a_guarded_node(cluster):
    guarded = start(cluster, "a", **acl_settings(cluster.folder))
    start(cluster, "b").client.create_group("billing", consumeEnable=False, retryMaxTimes=3)
    guarded.wait_for_log("access control is on only on the node")
    holds_for(0.2, lambda: retries(guarded) is None)
    guarded.client.create_group("local", retryMaxTimes=2)


def test_the_doctor_names_an_account_that_an_open_nameserver_does_not_spread(cluster):
    a, b = (start(cluster, name, **acl_settings(cluster.folder)) for name in "ab")
    create_account(a.client, "till")
    findings = " ".join(cluster.cli("doctor", check=False).stdout.split())
    assert "the account till is not as in a" in findings and "s3cret" not in findings
    create_account(b.client, "till")
    assert "[drift]" not in cluster.cli("doctor", check=False).stdout


@pytest.mark.parametrize("body", [b"", b"\xc1", b"\x82\xa7version\x01\xa7entries\x92\xa2Ga\xa1x"])
def test_a_bad_offer_is_refused(cluster, body):
    client = cluster.nameserver().client
    assert "bad definitions" in client.call(OFFER, CLUSTER, body).remark
    assert client.call(FETCH, CLUSTER).ok().fields["sequence"] == "0"
