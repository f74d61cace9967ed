"""The official Rust SDK, which takes minutes to build. It needs cargo, and a host that has a MAC
address."""

import zlib

import pytest
from harness.access import acl_settings
from harness.sdk import endpoint
from harness.sdk_programs import ACCOUNT, ACCOUNT_RULES, start_rust

EXPECTED = {
    "compressed": "by remoting",
    "normal": 'first Some("paid") ["order-1"] Zürich true',
    "fifo": "0 1 2",
    "delay": "late true",
    "transaction": "done",
    "orphan": "orphan",
}


@pytest.mark.long
def test_each_message_type_that_it_has_works_with_an_account(cluster):
    cluster.defaults |= acl_settings(cluster.folder, ACCOUNT_RULES)
    master, _ = cluster.group(transactionTimeOut=2000, transactionCheckInterval=500)
    for topic in "Orders", "Steps", "Reminders", "Payments":
        master.client.create_topic(topic)
    master.client.send("Orders", zlib.compress(b"by remoting"), sysFlag=0x301)
    rust = start_rust(cluster, endpoint(cluster.nameservers[0]), ACCOUNT)
    assert {name: rust.result(name) for name in EXPECTED} == EXPECTED
