"""Send-back, retry topics and dead letters."""

from harness import wait_until
from harness.client import GROUP
from harness.features import fail_over, lock, send_back
from harness.groups import bodies, controlled_group

TOPIC, RETRY, DEAD = "Orders", f"%RETRY%{GROUP}", f"%DLQ%{GROUP}"


def arrival(client, topic, offset):
    return wait_until(lambda: client.pull(topic, 0, offset).records, f"{topic} to grow")[0]


def test_a_message_comes_back_with_growing_delays_and_then_is_a_dead_letter(cluster):
    client = cluster.node(messageDelayLevel="1d 1d 1s 2s").client
    sent = client.send(TOPIC, "poison", 0, {"TAGS": "t"})
    record = arrival(client, TOPIC, 0)
    for count in (1, 2):
        before = record.store_ms
        send_back(client, record, maxReconsumeTimes=2)
        record = arrival(client, RETRY, count - 1)
        assert record.store_ms - before >= count * 1000
        assert record.reconsume_times == count
    send_back(client, record, maxReconsumeTimes=2)
    dead = arrival(client, DEAD, 0)
    assert (dead.body, dead.reconsume_times, dead.properties["TAGS"]) == (b"poison", 3, "t")
    assert dead.properties["RETRY_TOPIC"] == TOPIC
    assert dead.properties["ORIGIN_MESSAGE_ID"] == sent.msg_id


def test_a_negative_level_or_the_group_s_maximum_buries_at_once(node, client):
    client.send_many(TOPIC, "ab")
    a, b = client.read_queue(TOPIC)
    send_back(client, a, level=-1)
    client.create_group(GROUP, retryMaxTimes=0)
    send_back(client, b)
    assert bodies(node, DEAD) == [b"a", b"b"]


def test_a_send_to_a_retry_topic_needs_no_maximum_count(node, client):
    client.send(RETRY, "within", reconsumeTimes=16)
    client.send(RETRY, "beyond", reconsumeTimes=17, properties={"DELAY": 18})
    assert (bodies(node, RETRY), bodies(node, DEAD)) == ([b"within"], [b"beyond"])


def test_what_an_ordered_consumer_gives_up_is_not_retried(node, client):
    lock(client, "holder", TOPIC, [0])
    client.send(RETRY, "given up", reconsumeTimes=1, maxReconsumeTimes=1, properties={"DELAY": 4})
    assert bodies(node, DEAD) == [b"given up"]


def test_the_next_master_delivers_a_pending_retry_once(cluster):
    nodes = controlled_group(cluster)
    nodes[0].client.send(TOPIC, "again")
    send_back(nodes[0].client, arrival(nodes[0].client, TOPIC, 0), level=1)
    master = fail_over(cluster, nodes)
    master.client.send(RETRY, "marker", properties={"DELAY": 1})
    arrival(master.client, RETRY, 1)
    assert bodies(master, RETRY) == [b"again", b"marker"]
