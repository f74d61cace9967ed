"""Refusals that a stock client would take for an answer."""

import pytest
from harness import Request, Response
from harness.client import Broker
from harness.groups import wait_settled

TOPIC, GROUP = "Orders", "billing"
JAVA_4_9_8 = 409


def test_a_refused_send_back_of_go_gets_no_answer(node):
    sent = node.client.send(TOPIC, "m")
    back = {"group": GROUP, "delayLevel": 0, "originTopic": TOPIC, "maxReconsumeTimes": 16}
    nowhere = back | {"offset": 1 << 40}
    assert node.client.call(Request.CONSUMER_SEND_MSG_BACK, nowhere).code != Response.SUCCESS
    with Broker(node.address, language="GO") as go:
        refused = go.start(Request.CONSUMER_SEND_MSG_BACK, nowhere)
        go.call(Request.CONSUMER_SEND_MSG_BACK, back | {"offset": sent.log_offset}).ok()
        assert not go.is_answered(refused, within=0.2)


@pytest.mark.parametrize(
    ("style", "expected"),
    [
        ({}, (Response.SERVICE_NOT_AVAILABLE, None)),
        ({"language": "CPP"}, (Response.SUCCESS, "-2")),
        ({"version": JAVA_4_9_8}, None),
    ],
)
def test_an_offset_that_is_unknown_for_now_is_not_taken_for_none(cluster, style, expected):
    master, slave = cluster.group()
    master.client.create_topic(TOPIC)
    wait_settled(cluster, [master, slave])
    query = {"consumerGroup": GROUP, "topic": TOPIC, "queueId": 0, "setZeroIfNotFound": False}
    with Broker(master.address, **style) as client:
        assert client.call(Request.QUERY_CONSUMER_OFFSET, query).code == Response.QUERY_NOT_FOUND
    master.kill()
    with Broker(slave.address, **style) as client:
        asked = client.start(Request.QUERY_CONSUMER_OFFSET, query)
        if expected:
            answer = client.finish(asked)
            assert (answer.code, answer.fields.get("offset")) == expected
        else:
            slave.wait_for_log("would misread this refusal")
            assert not client.is_answered(asked, within=0.2)
