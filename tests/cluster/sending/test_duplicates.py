"""Topics that store a retried send once."""

import pytest
from harness import wait_until
from harness.codes import Request, Response
from harness.features import COMMIT, ROLLBACK, decide, fail_over, send_half
from harness.groups import bodies, controlled_group
from harness.remoting import Refused

TOPIC = "Once"


def opt_in(client, window_ms=600_000):
    client.create_topic(TOPIC, attributes=f"+dedup.window.ms={window_ms}")


def send(client, key, body="body", queue=0):
    sent = client.send(TOPIC, body, queue, {"UNIQ_KEY": key})
    return sent.queue_id, sent.queue_offset, sent.msg_id


def test_a_retry_gets_the_first_answer_whichever_queue_it_names(node, client):
    opt_in(client)
    first = send(client, "k")
    assert send(client, "k", queue=1) == first
    assert send(client, "k", "another body") != first
    assert send(client, "another key") != first
    assert bodies(node, TOPIC) == [b"body", b"another body", b"body"]
    assert bodies(node, TOPIC, 1) == []


def test_other_topics_keep_every_send(client):
    opt_in(client)
    sent = [client.send("Plain", "body", 0, {"UNIQ_KEY": "k"}) for _ in range(2)]
    assert [each.queue_offset for each in sent] == [0, 1]


def test_a_retry_that_overtakes_the_first_answer_is_stored_once(node, client):
    opt_in(client)
    sent = client.send_many(TOPIC, ["body"] * 50, properties={"UNIQ_KEY": "k"})
    assert len({each.msg_id for each in sent}) == 1
    assert bodies(node, TOPIC) == [b"body"]


def test_a_retried_batch_or_half_message_is_stored_once(node, client):
    opt_in(client)
    batch = [(f"body {i}", {"UNIQ_KEY": f"k{i}"}) for i in range(3)]
    assert client.send_batch(TOPIC, batch).msg_id == client.send_batch(TOPIC, batch).msg_id
    halves = [send_half(client, TOPIC, "half", {"UNIQ_KEY": "h"}) for _ in range(2)]
    assert [decide(client, half, COMMIT).code == 0 for half in halves] == [True, False]
    assert len(bodies(node, TOPIC)) == 4


def test_a_transaction_that_was_rolled_back_can_be_tried_again(node, client):
    def half(connection):
        return send_half(connection, TOPIC, "half", {"UNIQ_KEY": "h"})

    opt_in(client)
    decide(client, half(client), ROLLBACK).ok()
    second = half(client)
    node.restart(kill=True)
    assert half(node.client).msg_id == second.msg_id
    decide(node.client, second, COMMIT).ok()
    assert bodies(node, TOPIC) == [b"half"]


def test_a_plain_message_is_a_duplicate_only_of_a_transaction_that_was_committed(node, client):
    opt_in(client)
    halves = {key: send_half(client, TOPIC, key, {"UNIQ_KEY": key}) for key in "abc"}
    decide(client, halves["a"], COMMIT).ok()
    decide(client, halves["b"], ROLLBACK).ok()
    for key in "abcabc":
        send(client, key, key)
    decide(client, halves["c"], ROLLBACK).ok()
    assert bodies(node, TOPIC) == [b"a", b"b", b"c"]


def test_nor_of_one_that_was_given_up(cluster):
    node = cluster.node(transactionTimeOut=0, transactionCheckMax=0)
    opt_in(node.client)
    send_half(node.client, TOPIC, "body", {"UNIQ_KEY": "k"})
    wait_until(lambda: node.client.max_offset("TRANS_CHECK_MAX_TIME_TOPIC") == 1)
    send(node.client, "k")
    assert bodies(node, TOPIC) == [b"body"]


def test_the_window_ends(client):
    opt_in(client, 200)
    first = send(client, "k")
    wait_until(lambda: send(client, "k") != first, "the window to end")


def test_memory_is_bounded_and_the_oldest_go_first(cluster):
    client = cluster.node(dedupMaxMessages=2).client
    opt_in(client)
    answers = [send(client, key) for key in "abc"]
    assert [send(client, key) for key in "bc"] == answers[1:]
    assert send(client, "a") != answers[0]


def test_each_message_of_a_long_batch_takes_one_place_in_memory(cluster):
    node = cluster.node(dedupMaxMessages=9000, mappedFileSizeCommitLog=1 << 23)
    opt_in(node.client)
    first = send(node.client, "first")
    node.client.send_batch(TOPIC, ["body"] * 8999)
    assert send(node.client, "first") == first
    node.client.send_batch(TOPIC, ["body"] * 10_000)
    assert send(node.client, "first")[1] == 19_000


def test_a_long_batch_is_known_from_the_moment_that_it_is_stored(cluster):
    """It is remembered over several steps, which a retry may overtake."""
    node = cluster.node(mappedFileSizeCommitLog=1 << 23)
    client = node.client
    opt_in(client)
    batch = [("body", {"UNIQ_KEY": f"k{i}"}) for i in range(30_000)]
    first = client.start_batch(TOPIC, batch)
    retry = client.start_send(TOPIC, "body", 0, {"UNIQ_KEY": "k29999"})
    assert client.finish(retry).ok().fields["queueOffset"] == "29999"
    ids = client.finish(first).ok().fields["msgId"]
    assert client.send_batch(TOPIC, batch).msg_id == ids

    client.send_batch(TOPIC, [("other", properties) for _, properties in batch])
    node.restart()
    assert send(node.client, "k29999", "other")[1] == 59_999


@pytest.mark.parametrize("size", [1, 512, 513])
def test_the_last_byte_of_a_key_or_a_body_tells_messages_apart(client, size):
    opt_in(client)
    texts = ["x" * (size - 1) + last for last in "ab"]
    sends = [(key, body) for key in texts for body in texts]
    assert [send(client, *each)[1] for each in sends * 2] == [0, 1, 2, 3] * 2


@pytest.mark.parametrize("kill", [False, True])
def test_the_window_survives_a_restart(node, kill):
    opt_in(node.client)
    first = send(node.client, "k")
    node.restart(kill=kill)
    assert send(node.client, "k") == first


def test_the_next_master_has_the_attribute_and_the_first_answer(cluster):
    nodes = controlled_group(cluster)
    opt_in(nodes[0].client)
    first = send(nodes[0].client, "k")
    master = fail_over(cluster, nodes)
    assert master.client.topics()[TOPIC]["attributes"] == {"dedup.window.ms": "600000"}
    assert send(master.client, "k") == first
    assert bodies(master, TOPIC) == [b"body"]


def test_a_retry_is_not_acknowledged_while_the_first_lacks_its_copies(cluster):
    master, slave = cluster.group()
    opt_in(master.client)
    slave.kill()
    for _ in range(2):
        answer = master.client.try_send(TOPIC, "body", 0, {"UNIQ_KEY": "k"})
        assert answer.code in (Response.SLAVE_NOT_AVAILABLE, Response.FLUSH_SLAVE_TIMEOUT)


def test_a_topic_made_again_knows_no_earlier_message(node, client):
    opt_in(client)
    send(client, "k")
    client.delete_topic(TOPIC)
    opt_in(client)
    send(client, "k")
    assert bodies(node, TOPIC) == [b"body"]


@pytest.mark.parametrize(
    "attributes", ["+dedup.window.ms=soon", "+queue.type=BatchCQ", "+x=1", "x"]
)
def test_an_attribute_that_is_not_honoured_is_refused(client, attributes):
    with pytest.raises(Refused, match="attribute"):
        client.create_topic(TOPIC, attributes=attributes)


def test_a_recalled_message_can_be_sent_again_for_another_time(node, client):
    def send_in(delay_ms):
        return node.client.send(TOPIC, "body", 0, {"UNIQ_KEY": "k", "TIMER_DELAY_MS": delay_ms})

    def recall(sent):
        fields = {"topic": TOPIC, "recallHandle": sent.frame.fields["recallHandle"]}
        node.client.call(Request.RECALL_MESSAGE, fields).ok()

    opt_in(client)
    recall(send_in(3_600_000))
    second = send_in(7_200_000)
    assert send_in(7_200_000).msg_id == second.msg_id
    recall(second)
    node.restart(kill=True)
    third = send_in(1)
    node.restart(kill=True)
    assert send_in(1).msg_id == third.msg_id != second.msg_id
    assert wait_until(lambda: bodies(node, TOPIC), "its delivery") == [b"body"]
