"""Messages that Apache's broker gave to pops, and that nobody acknowledged."""

import pytest
from harness import wait_until
from harness.client import GROUP
from harness.features import ack, pop

pytestmark = [pytest.mark.jvm, pytest.mark.long]
TOPIC = "Jobs"
SETTINGS = {"mappedFileSizeCommitLog": 1 << 20}


def leave_pops_open(client):
    """Leaves "retried" in a POP retry topic and "open" popped, and ends "done"."""
    client.create_topic(TOPIC, 1)
    client.send_many(TOPIC, ["open", "done", "retried"], window=1)
    wait_until(lambda: client.max_offset(TOPIC) == 3, "the messages to be in their queue")
    popped = pop(client, TOPIC, queue=0, count=2, hide_ms=25_000)
    assert [message.body for message in popped] == [b"open", b"done"]
    ack(client, popped[1])
    assert pop(client, TOPIC, queue=0, hide_ms=1000)
    wait_until(lambda: client.max_offset(f"%RETRY%{GROUP}_{TOPIC}"), "Apache's retry", 60)


def check_delivered_again(node):
    client = node.connect()
    again = wait_until(lambda: pop(client, TOPIC, wait_ms=1000), "the open pop", 90)
    assert [message.body for message in again] == [b"open"]
    (retry,) = wait_until(lambda: client.read_queue(f"%RETRY%{GROUP}"), "the retry")
    assert (retry.body, retry.properties["RETRY_TOPIC"]) == (b"retried", TOPIC)
    assert retry.reconsume_times == 1
    ack(client, *again)
    wait_until(lambda: client.committed(GROUP, TOPIC) == 3, "nothing to be in flight")


def test_they_come_again_after_a_takeover_in_place(cluster):
    apache = cluster.apache_broker(**SETTINGS)
    leave_pops_open(apache.client)
    apache.stop()
    check_delivered_again(cluster.node(storePathRootDir=apache.store, **SETTINGS))


def test_they_come_again_after_following_its_master(cluster):
    apache = cluster.apache_broker(**SETTINGS)
    node = cluster.node(brokerId=1, brokerRole="SLAVE", **SETTINGS)
    leave_pops_open(apache.client)
    wait_until(lambda: node.client.committed(GROUP, f"%RETRY%{GROUP}_{TOPIC}") == 0, "a poll", 60)
    apache.stop()
    cluster.cli("promote", "--force", node.address)
    check_delivered_again(node)
