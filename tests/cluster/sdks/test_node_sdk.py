"""Sending and receiving through the official Node.js SDK."""

from harness.access import SHOP, acl_settings
from harness.groups import bodies, controlled_group, wait_settled
from harness.sdk import endpoint
from harness.sdk_programs import start_node_js


def test_an_account_sends_and_receives_through_the_death_of_the_master(cluster):
    cluster.defaults |= acl_settings(cluster.folder)
    master, *slaves = controlled_group(cluster)
    for topic in "Orders", "Secrets":
        master.client.create_topic(topic, 1)
    program = start_node_js(cluster, endpoint(cluster.nameservers[0]), SHOP)
    assert program.result("normal") == "first paid order-1 Zürich true"
    assert program.result("forbidden") == "ForbiddenException"

    acknowledged = program.acknowledged_around_kill(master)
    assert len(acknowledged) > 20
    assert acknowledged <= set(bodies(wait_settled(cluster, slaves), "Orders"))


def test_an_account_sends_and_receives_with_tls(cluster):
    cluster.defaults |= acl_settings(cluster.folder)
    authority = cluster.use_tls()
    master, _ = cluster.group()
    for topic in "Orders", "Secrets":
        master.client.create_topic(topic, 1)
    program = start_node_js(cluster, endpoint(cluster.nameservers[0]), SHOP, authority=authority)
    assert program.result("normal") == "first paid order-1 Zürich true"
    assert program.result("forbidden") == "ForbiddenException"
