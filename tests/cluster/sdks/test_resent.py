"""Dead letters that an operator resends reach a group whose consumers use gRPC."""

import pytest
from harness import wait_until
from harness.features import fail_over, send_back
from harness.groups import bodies, controlled_group
from harness.sdk import OK, receive

GROUP, RETRIES = "billing", "%RETRY%billing"


def make_letter(client, topic, body):
    """The group has failed it, and has nothing else to read in the topic."""
    client.create_topic(topic, 1)
    client.send(topic, body, properties={"TAGS": "red", "UNIQ_KEY": body.hex()})
    client.commit(GROUP, topic, 0, 1)
    send_back(client, client.read_queue(topic)[0], GROUP, level=-1)


def wait_finished(node, count):
    wait_until(lambda: node.client.committed(GROUP, RETRIES) == count, "the acks")


@pytest.mark.parametrize("kind", [(), ("--fifo",)])
def test_a_simple_consumer_gets_each_under_its_own_topic(cluster, node, sdk, kind):
    cluster.cli("group", "create", GROUP, *kind)
    make_letter(node.client, "Orders", b"order")
    make_letter(node.client, "Refunds", b"refund")
    consumer = sdk.simple_consumer(GROUP, "Orders", "red")
    consumer.subscribe("Refunds")
    cluster.cli("dead-letters", "resend", GROUP)
    letters = receive(consumer, 2, invisible_s=600)
    assert [(m.topic, m.body, m.message_id, m.delivery_attempt) for m in letters] == [
        ("Orders", b"order", b"order".hex(), 1),
        ("Refunds", b"refund", b"refund".hex(), 1),
    ]
    for letter in letters:
        consumer.ack(letter)
    wait_finished(node, 2)
    assert not consumer.receive(32, 600)


def test_a_push_consumer_gets_one_beside_new_messages(cluster, node, sdk):
    cluster.cli("group", "create", GROUP)
    make_letter(node.client, "Orders", b"order")
    cluster.cli("dead-letters", "resend", GROUP)
    node.client.send("Orders", b"new")
    seen = set()
    sdk.push_consumer(GROUP, "Orders", lambda m: seen.add((m.topic, m.body)) or True)
    wait_until(lambda: seen == {("Orders", b"order"), ("Orders", b"new")}, "both messages")
    wait_finished(node, 1)


def test_one_has_all_its_retries_again_and_can_be_given_up_again(cluster, node, sdk):
    cluster.cli("group", "create", GROUP, "--retries", 1)
    make_letter(node.client, "Orders", b"order")
    cluster.cli("dead-letters", "resend", GROUP)
    bare = sdk.bare(node)
    for attempt in (1, 2):
        _, [letter] = bare.receive(GROUP, "Orders", invisible_duration={"nanos": 50_000_000})
        assert letter.system_properties.delivery_attempt == attempt

    def is_dead_again():
        assert bare.receive(GROUP, "Orders", wait_s=0)[1] == []
        return bodies(node, "%DLQ%billing") == [b"order"] * 2

    wait_until(is_dead_again)
    cluster.cli("dead-letters", "resend", GROUP)
    _, [letter] = bare.receive(GROUP, "Orders", invisible_s=600)
    names = {"group": {"name": GROUP}, "topic": letter.topic}
    handle = letter.system_properties.receipt_handle
    bare.call("ForwardMessageToDeadLetterQueue", **names, receipt_handle=handle)
    letters = node.client.read_queue("%DLQ%billing")
    assert [each.properties["RETRY_TOPIC"] for each in letters] == ["Orders"] * 3
    wait_finished(node, 2)


def test_its_handle_can_be_changed_and_outlasts_a_failover(cluster, sdk):
    nodes = controlled_group(cluster)
    cluster.cli("group", "create", GROUP)
    make_letter(nodes[0].client, "Orders", b"order")
    cluster.cli("dead-letters", "resend", GROUP)
    bare = sdk.bare(nodes[0])
    _, [letter] = bare.receive(GROUP, "Orders", invisible_s=600)
    letter.system_properties.receipt_handle = bare.call(
        "ChangeInvisibleDuration",
        group={"name": GROUP},
        topic=letter.topic,
        receipt_handle=letter.system_properties.receipt_handle,
        invisible_duration={"seconds": 900},
    ).receipt_handle
    master = fail_over(cluster, nodes)
    bare = sdk.bare(master)
    wait_until(lambda: bare.ack(GROUP, letter).status.code == OK, "the ack")
    wait_finished(master, 1)


def test_a_reader_of_the_dead_letters_themselves_gets_only_those(cluster, node, sdk):
    cluster.cli("group", "create", GROUP)
    make_letter(node.client, "Orders", b"order")
    cluster.cli("dead-letters", "resend", GROUP)
    _, [letter] = sdk.bare(node).receive(GROUP, "%DLQ%billing")
    assert letter.topic.name == "%DLQ%billing"
