"""Each message type and consumer kind through the official Java SDK, with TLS and an account."""

import pytest
from harness.access import acl_settings
from harness.groups import bodies, controlled_group, wait_settled
from harness.sdk import endpoint
from harness.sdk_programs import ACCOUNT, ACCOUNT_RULES, prepare_for_java, start_java
from harness.waiting import wait_until

EXPECTED = {
    "stranger": "UnauthorizedException",
    "normal": "dear paid [order-1] {price=20} true 1 2",
    "delay": "true kept 0 true",
    "transaction": "done orphan",
    "priority": "2 1 0",
    "retry": "bad1 bad2",
    "fifo": "a0 a1 a2 a2 a3 a4",
}


@pytest.mark.jvm
def test_every_kind_of_message_and_then_the_death_of_the_master(cluster):
    cluster.defaults |= acl_settings(cluster.folder, ACCOUNT_RULES)
    cluster.use_tls()
    checks = {"transactionTimeOut": 1000, "transactionCheckInterval": 2000}
    master, *slaves = controlled_group(cluster, enablePropertyFilter=True, **checks)
    prepare_for_java(master.client)

    java = start_java(cluster, endpoint(cluster.nameservers[0]), ACCOUNT)
    assert {name: java.result(name) for name in EXPECTED} == EXPECTED
    for letters, body in [("%DLQ%pushedFaults", b"bad"), ("%DLQ%pushedSteps", b"2")]:
        wait_until(lambda topic=letters: topic in master.client.topics(), letters)
        assert wait_until(lambda topic=letters: bodies(master, topic), letters) == [body]
    assert bodies(master, "Payments") == [b"done", b"orphan"]

    acknowledged = java.acknowledged_around_kill(master)
    assert len(acknowledged) > 20
    assert acknowledged <= set(bodies(wait_settled(cluster, slaves), "Stream"))
