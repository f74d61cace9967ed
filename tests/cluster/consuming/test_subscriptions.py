"""Whose subscription a pull is served by."""

import pytest
from harness import Request, Response
from harness.client import subscription

TOPIC, GROUP = "Orders", "billing"


def pull(client, topic=TOPIC, **given):
    return client.pull(topic, group=GROUP, tags=None, **given).bodies


@pytest.mark.parametrize("kind", ["TAG", "SQL92"])
def test_each_member_is_served_by_its_own_expression(cluster, kind):
    node = cluster.node(enablePropertyFilter=True)
    members = {"red": node.connect(), "blue": node.connect()}
    for version, (tag, member) in enumerate(members.items(), 1):
        node.client.send(TOPIC, tag, properties={"TAGS": tag})
        expression = tag if kind == "TAG" else f"TAGS = '{tag}'"
        member.heartbeat(tag, GROUP, {TOPIC: subscription(TOPIC, expression, kind, version)})
    for version, (tag, member) in enumerate(members.items(), 1):
        assert pull(member, subVersion=version, expressionType=kind) == [tag.encode()]

    with node.connect() as reconnected:
        if kind == "TAG":
            assert pull(reconnected, subVersion=1) == [b"red", b"blue"]
        else:
            options = {"group": GROUP, "tags": None, "subVersion": 1, "expressionType": kind}
            assert reconnected.try_pull(TOPIC, **options).code == Response.SUBSCRIPTION_NOT_LATEST


def test_a_member_keeps_a_topic_that_another_does_not_subscribe_to(node):
    members = {TOPIC: node.connect(), "Refunds": node.connect()}
    for topic, member in members.items():
        node.client.send(topic, topic)
        member.heartbeat(topic, GROUP, {topic: "*"})
    for topic, member in members.items():
        assert pull(member, topic) == [topic.encode()]


def test_a_heartbeat_without_subscriptions_is_asked_for_them_and_erases_none(client):
    for tag in ("red", "blue"):
        client.send(TOPIC, tag, properties={"TAGS": tag})
    consumer = {"groupName": GROUP, "subscriptionDataSet": []}
    brief = {"clientID": "c1", "consumerDataSet": [consumer], "withoutSub": True}
    assert client.call(Request.HEART_BEAT, body=brief).ok().fields["IS_SUB_CHANGE"] == "true"
    assert client.consumers(GROUP) == ["c1"]
    assert pull(client) == [b"red", b"blue"]

    client.heartbeat("c1", GROUP, {TOPIC: "red"})
    client.call(Request.HEART_BEAT, body=brief).ok()
    assert pull(client) == [b"red"]


def test_a_pull_passes_over_the_retries_of_a_deleted_topic(client):
    retries = f"%RETRY%{GROUP}"
    client.heartbeat("c1", GROUP, {TOPIC: "*"})
    for topic in (TOPIC, "Kept"):
        client.create_topic(topic)
        client.send(retries, topic, properties={"RETRY_TOPIC": topic}, maxReconsumeTimes=16)
    assert client.pull(retries, group=GROUP).bodies == [TOPIC.encode(), b"Kept"]
    client.delete_topic(TOPIC)
    assert client.pull(retries, group=GROUP).bodies == [b"Kept"]
