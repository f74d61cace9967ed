"""Each message type and consumer kind through the official Java SDK, with TLS and an account."""

import pytest
from harness.access import RULES, acl_settings
from harness.groups import bodies, controlled_group, wait_settled
from harness.sdk import endpoint
from harness.sdk_programs import start_java
from harness.waiting import wait_until

ACCOUNT = ("app", "app-s3cret")
ACCOUNT_RULES = f"""\
  - accessKey: {ACCOUNT[0]}
    secretKey: {ACCOUNT[1]}
    defaultTopicPerm: PUB|SUB
    defaultGroupPerm: SUB
"""
TOPICS = {
    "Orders": "NORMAL",
    "Faults": "NORMAL",
    "Stream": "NORMAL",
    "Reminders": "DELAY",
    "Payments": "TRANSACTION",
    "Steps": "FIFO",
    "Jobs": "PRIORITY",
}
ONE_QUICK_RETRY = {
    "retryMaxTimes": 1,
    "groupRetryPolicy": {"type": "CUSTOMIZED", "customizedRetryPolicy": {"next": [1000]}},
}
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
    cluster.defaults |= acl_settings(cluster.folder, RULES + ACCOUNT_RULES)
    cluster.use_tls()
    checks = {"transactionTimeOut": 1000, "transactionCheckInterval": 2000}
    master, *slaves = controlled_group(cluster, enablePropertyFilter=True, **checks)
    for topic, kind in TOPICS.items():
        queues = 3 if kind == "PRIORITY" else 1
        master.client.create_topic(topic, queues, attributes=f"+message.type={kind}")
    master.client.create_group("pushedFaults", **ONE_QUICK_RETRY)
    master.client.create_group("pushedSteps", consumeMessageOrderly=True, **ONE_QUICK_RETRY)

    java = start_java(cluster, endpoint(cluster.nameservers[0]), ACCOUNT)
    assert {name: java.result(name) for name in EXPECTED} == EXPECTED
    for letters, body in [("%DLQ%pushedFaults", b"bad"), ("%DLQ%pushedSteps", b"2")]:
        wait_until(lambda topic=letters: topic in master.client.topics(), letters)
        assert wait_until(lambda topic=letters: bodies(master, topic), letters) == [body]
    assert bodies(master, "Payments") == [b"done", b"orphan"]

    acknowledged = java.acknowledged_around_kill(master)
    assert len(acknowledged) > 20
    assert acknowledged <= set(bodies(wait_settled(cluster, slaves), "Stream"))
