"""A push consumer polls through several replicas, so that no node's death ends all its polls."""

import threading

import pytest
from harness.codes import Request
from harness.groups import controlled_group, wait_settled
from harness.sdk import endpoint, message, rocketmq
from harness.sdk_programs import start_java
from harness.waiting import wait_until

SPREAD = 3


def assigned(sdk, server, **headers):
    names = {"topic": {"name": "Orders"}, "group": {"name": "g"}}
    answer = sdk.bare(server, **headers).call("QueryAssignment", **names)
    lists = (each.message_queue.broker.endpoints.addresses for each in answer.assignments)
    return [{f"{a.host}:{a.port}" for a in addresses} for addresses in lists]


def wait_for_polls(master, group, topic):
    def count():
        where = {"consumerGroup": group, "topic": topic, "queueId": -1}
        return int(master.client.call(Request.POLLING_INFO, where).fields.get("pollingNum", 0))

    wait_until(lambda: count() == SPREAD, f"the polls of {group}")


def test_no_replica_is_in_every_assignment_and_none_is_alone_in_one(cluster, sdk):
    master, slave, other = nodes = controlled_group(cluster)
    master.client.create_topic("Orders")
    everyone = {endpoint(node) for node in nodes}
    for language in "JAVA", "PYTHON":
        lists = assigned(sdk, slave, x_mq_language=language)
        assert sorted(address for each in lists for address in everyone - each) == sorted(everyone)
        assert [len(each) for each in lists] == [2] * SPREAD
    assert assigned(sdk, slave, x_mq_language="CPP") == [everyone]

    other.kill()
    wait_until(lambda: assigned(sdk, slave) == [everyone - {endpoint(other)}], "one assignment")


def test_a_group_that_elects_no_master_has_one_assignment(cluster, sdk):
    master, *_ = nodes = cluster.group(slaves=2)
    master.client.create_topic("Orders")
    assert assigned(sdk, master) == [{endpoint(node) for node in nodes}]


def test_a_poll_outlives_the_master_and_fifo_order_holds(cluster, sdk, monkeypatch):
    master, *slaves = controlled_group(cluster)
    for topic in "Orders", "Java":
        master.client.create_topic(topic, 1)
    master.client.create_group("g", consumeMessageOrderly=True)
    java = start_java(cluster, endpoint(cluster.nameservers[0]), main="Steady")
    seen, master_is_dead = [], threading.Event()

    def handle(got):
        seen.append((int(got.body), got.delivery_attempt))
        return got.body != b"19" or master_is_dead.wait(60)

    def send(numbers):
        for number in numbers:
            producer.send(message("Orders", b"%d" % number, message_group="one"))
        wait_until(lambda: len(seen) > numbers[-1], "the messages")

    producer, consumer = sdk.producer("Orders"), sdk.push_consumer("g", "Orders", handle)
    wait_for_polls(master, "g", "Orders")
    wait_for_polls(master, "pushJava", "Java")
    java.kill()
    # No poll that breaks is made again, and no new assignment starts another.
    monkeypatch.setattr(rocketmq.PushConsumer, "RECEIVE_RETRY_DELAY", 3600)
    consumer._PushConsumer__scan_assignment_scheduler.stop_scheduler()

    send(range(20))
    wait_until(lambda: master.client.committed("g", "Orders") == 19, "all acks but the last")
    # Its answer follows the acks to the slaves.
    producer.send(message("Orders", b"20", message_group="one"))
    master.kill()
    master_is_dead.set()
    send(range(21, 40))
    master = wait_settled(cluster, slaves)
    wait_until(lambda: master.client.committed("g", "Orders") == 40, "all acks")
    assert seen == [(number, 1) for number in range(40)]


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:The 'warn' method")
def test_a_consumer_whose_cache_is_full_keeps_its_messages(cluster, sdk):
    """It then makes no call on the connections that they came by."""
    master, *_ = controlled_group(cluster, serverChannelMaxIdleTimeSeconds=30)
    master.client.create_topic("Orders", 1)
    seen, done = [], threading.Event()

    def handle(got):
        seen.append(got.body)
        return done.wait(150)

    sdk.push_consumer("g", "Orders", handle, max_cache_message_count=SPREAD)
    wait_for_polls(master, "g", "Orders")
    other = sdk.bare(master)
    for number in range(SPREAD):
        other.send("Orders", b"%d" % number, message_id=f"N{number}")
    wait_until(lambda: len(seen) == SPREAD, "a message by each poll")
    try:
        for _ in range(9):
            assert other.receive("g", "Orders", wait_s=10) == (40401, [])
            assert not master.client.committed("g", "Orders")
    finally:
        done.set()
    wait_until(lambda: master.client.committed("g", "Orders") == SPREAD, "the acks to count")
    assert len(seen) == SPREAD
