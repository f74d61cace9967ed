"""A topic's consumer groups start at the beginning of added queues, however late they come."""

import pytest
from harness.codes import Request
from harness.features import fail_over, pop
from harness.groups import controlled_group
from harness.growing import start
from harness.remoting import Refused

TOPIC = "orders"
FROM_THE_END = 1


def grow(cluster, client, way, queues):
    if way == "topic create":
        cluster.cli("topic", "create", TOPIC, "--queues", queues)
    elif way == "apply":
        cluster.cli("apply", "-", stdin=f"topics: {{{TOPIC}: {{queues: {queues}}}}}")
    elif way == "updateTopic":
        client.create_topic(TOPIC, queues)
    else:
        sizes = {"readQueueNums": queues, "writeQueueNums": queues}
        topics = [{"topicName": name, **sizes} for name in ("new", TOPIC)]
        client.call(Request.UPDATE_AND_CREATE_TOPIC_LIST, body={"topicConfigList": topics}).ok()


@pytest.mark.parametrize("way", ["topic create", "apply", "updateTopic", "updateTopicList"])
def test_a_topics_readers_start_at_the_beginning_of_added_queues(cluster, client, way):
    client.create_topic(TOPIC, 3)
    client.create_topic(TOPIC + "2", 1)
    client.send(TOPIC, "read", queue=2)
    client.commit("billing", TOPIC, 2, 1)
    client.commit("others", TOPIC + "2", 0, 0)
    client.create_topic(TOPIC, 2)
    grow(cluster, client, way, 5)
    offsets = [client.committed("billing", TOPIC, queue) for queue in range(5)]
    assert offsets == [None, None, 1, 0, 0]
    assert client.committed("others", TOPIC, 4) is None


def test_a_group_that_comes_once_an_added_queue_is_not_young_skips_nothing(cluster, client):
    client.create_topic(TOPIC, 1)
    client.commit("billing", TOPIC, 0, 0)
    client.create_topic(TOPIC, 2)
    client.send_many(TOPIC, "abc", queue=1)
    cluster.cli("topic", "purge", TOPIC, "--queue", 1, "--offset", 1, "--yes")
    popped = pop(client, TOPIC, "billing", initMode=FROM_THE_END)
    assert [message.body for message in popped] == [b"b", b"c"]


def test_more_offsets_than_one_step_writes_are_all_there_after_a_failover(cluster):
    master, *_ = nodes = controlled_group(cluster)
    groups = [f"group{number}" for number in range(10)]
    master.client.create_topic(TOPIC, 1)
    for group in groups:
        master.client.commit(group, TOPIC, 0, 0)
    master.client.create_topic(TOPIC, 1024)
    table = fail_over(cluster, nodes).client.call(Request.GET_ALL_CONSUMER_OFFSET).ok().json()
    assert [len(table["offsetTable"][f"{TOPIC}@{group}"]) for group in groups] == [1024] * 10


def test_queues_are_not_added_if_their_offsets_do_not_fit(cluster):
    client = cluster.node(maxConsumerOffsets=4).client
    client.create_topic(TOPIC, 1)
    client.commit("billing", TOPIC, 0, 0)
    with pytest.raises(Refused, match="maxConsumerOffsets"):
        client.create_topic(TOPIC, 5)
    assert client.topics()[TOPIC]["readQueueNums"] == 1
    assert client.committed("billing", TOPIC, 1) is None
    client.create_topic(TOPIC, 4)


def test_spreading_a_topic_fails_if_its_readers_cannot_start_there(cluster):
    a, b = start(cluster, "a"), start(cluster, "b", maxConsumerOffsets=1)
    a.client.create_topic(TOPIC, 2)
    a.client.commit("billing", TOPIC, 0, 0)
    done = cluster.cli("topic", "create", TOPIC, check=False)
    assert done.returncode and f"gantry broker add b {TOPIC}" in done.stderr
    b.restart(maxConsumerOffsets=100)
    cluster.cli("broker", "add", "b", TOPIC)
    assert b.client.committed("billing", TOPIC, 1) == 0
