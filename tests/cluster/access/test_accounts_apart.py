"""Accounts, rights and quotas where groups are cut off, or belong to different clusters."""

import pytest
from harness import Request, Response, holds_for, wait_until
from harness.access import (
    DELETE_ACL,
    GET_ACL,
    GET_USER,
    ROOT,
    UPDATE_USER,
    create_account,
    entry,
    put_rights,
    secured_settings,
)
from harness.growing import start

CHANGE_QUOTA, LIST_QUOTAS = 9460, 9461


def is_known(server, who):
    with server.connect(who) as client:
        is_node = hasattr(client, "send")
        code = Request.GET_MIN_OFFSET if is_node else Request.GET_BROKER_CLUSTER_INFO
        return client.call(code, {"topic": "T", "queueId": 0}).code == Response.SUCCESS


def update(node, name, **user):
    return node.client.call(UPDATE_USER, {"username": name}, user)


def status(node, name):
    return node.client.call(GET_USER, {"username": name}).ok().json()["userStatus"]


def rights(node):
    (policy,) = node.client.call(GET_ACL, {"subject": "User:shop"}).ok().json()["policies"]
    return {each["resource"]: each["actions"] for each in policy["entries"]}


def revoke(node, resource):
    node.client.call(DELETE_ACL, {"subject": "User:shop", "resource": resource}).ok()


def test_another_cluster_shares_no_definition(cluster):
    cluster.defaults |= secured_settings()
    home = start(cluster, "a")
    nameserver = cluster.nameservers[0]
    home.stop()
    nameserver.restart()
    other = start(cluster, "x", brokerClusterName="Other")
    intruder = create_account(other.client, "intruder", userType="Super")
    quota = {"kind": "topic", "name": "Orders", "sendMessages": 1}
    other.client.call(CHANGE_QUOTA, body=quota).ok()
    home.start()
    shop = create_account(home.client, "shop")
    assert home.client.call(LIST_QUOTAS).ok().json()["quotas"] == []
    assert [is_known(server, intruder) for server in (home, nameserver)] == [False, False]
    assert [is_known(server, shop) for server in (home, nameserver, other)] == [True, True, False]
    nameserver.wait_for_log("cluster Other do not hold on this nameserver")
    assert "[drift]" not in cluster.cli("doctor", check=False).stdout

    other.stop()
    nameserver.restart(accountsClusterName="Other")
    assert is_known(nameserver, intruder) and not is_known(nameserver, shop)
    later = start(cluster, "y", brokerClusterName="Other")
    assert is_known(later, intruder)


@pytest.mark.long
def test_an_edit_of_a_stale_copy_undoes_no_revocation(cluster):
    cluster.defaults |= secured_settings()
    a, stale = start(cluster, "a"), start(cluster, "b")
    topics = [entry(f"Topic:{name}", "Pub") for name in ("kept", "one", "two", "edited")]
    shop = create_account(a.client, "shop", *topics)
    stale.restart(namesrvAddr="")
    for name in "shop", ROOT[0]:
        update(a, name, password="new-s3cret").ok()
    revoke(a, "Topic:one")
    revoke(a, "Topic:edited")

    for name in "shop", ROOT[0]:
        update(stale, name, userStatus="disable").ok()
    revoke(stale, "Topic:two")
    put_rights(
        stale.client, "shop", entry("Topic:new", "Sub"), entry("Topic:edited", "Pub,Sub")
    ).ok()
    stale.restart(namesrvAddr=cluster.namesrv)
    wait_until(lambda: status(a, "shop") == status(a, ROOT[0]) == "disable")
    servers = a, stale, cluster.nameservers[0]
    for name, secret in shop, ROOT:
        update(stale, name, userStatus="enable").ok()
        assert not any(is_known(server, (name, secret)) for server in servers)
        assert all(is_known(server, (name, "new-s3cret")) for server in servers)
    merged = {"Topic:kept": ["Pub"], "Topic:new": ["Sub"]}
    wait_until(lambda: rights(a) == rights(stale) == merged)
    stale.restart(namesrvAddr="")
    holds_for(0.2, lambda: rights(stale) == merged)
