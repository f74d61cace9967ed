"""A message that creates its topic is answered once the next command can find that topic."""

import time

import pytest
from harness import wait_until
from harness.client import Sent
from harness.features import send_back

CREATIONS = {
    "send": lambda client: client.send("Fresh", b"new"),
    "delayed send": lambda client: client.send("Fresh", b"new", properties={"DELAY": "9"}),
    "retry": lambda client: send_back(client, client.read_queue("Old")[0], "first"),
    "dead letter": lambda client: send_back(client, client.read_queue("Old")[0], level=-1),
    "last retry": lambda client: client.send("%RETRY%test_group", b"new", reconsumeTimes=99),
}


@pytest.mark.parametrize("create", CREATIONS.values(), ids=CREATIONS)
def test_it_waits_for_a_nameserver_but_outlasts_one_that_hangs(nameserver, node, create):
    node.client.send("Old", b"old")
    node.client.send("%RETRY%test_group", b"old")
    nameserver.freeze()
    began = time.monotonic()
    create(node.client)
    assert time.monotonic() - began >= 0.99


def test_every_message_of_the_topic_waits(nameserver, node):
    nameserver.freeze()
    began = time.monotonic()
    first = node.client.start_send("Fresh", b"first")
    other = node.connect()
    wait_until(lambda: other.read_queue("Fresh"), "the message to be stored")
    other.send("Fresh", b"second")
    assert time.monotonic() - began >= 0.99
    assert Sent.of(node.client.finish(first)).queue_offset == 0


def test_the_route_is_there_when_the_answer_comes(nameserver, node):
    for topic in (f"Fresh{number}" for number in range(100)):
        node.client.send(topic, b"new")
        assert nameserver.route(topic)


def test_a_node_that_stops_answers_it(nameserver, node):
    nameserver.freeze()
    waiting = node.client.start_send("Fresh", b"new")
    reader = node.connect()
    wait_until(lambda: reader.read_queue("Fresh"), "the message to be stored")
    node.stop()
    node.client.finish(waiting).ok()
