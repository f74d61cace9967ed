"""Pulls, consumer groups and their offsets."""

import re
import time
from pathlib import Path

import pytest
from harness import Pulled, Request, Response, wait_until
from harness.client import subscription

TOPIC, GROUP = "Orders", "billing"


def send_tagged(client, tags):
    for tag in tags:
        client.send(TOPIC, tag or "untagged", properties={"TAGS": tag} if tag else {})


def test_a_pull_reports_where_the_queue_stands(client):
    client.send_many(TOPIC, [f"m{number}" for number in range(5)])
    pulled = client.pull(TOPIC, offset=1, count=2)
    assert pulled.bodies == [b"m1", b"m2"]
    assert (pulled.next_offset, pulled.min_offset, pulled.max_offset) == (3, 0, 5)
    assert (client.min_offset(TOPIC), client.max_offset(TOPIC)) == (0, 5)

    at_the_end, beyond = client.pull(TOPIC, offset=5), client.pull(TOPIC, offset=99)
    assert (at_the_end.code, at_the_end.next_offset) == (Response.PULL_NOT_FOUND, 5)
    assert (beyond.code, beyond.next_offset) == (Response.PULL_OFFSET_MOVED, 5)


def test_a_pull_that_cannot_be_served_says_why(client):
    client.create_topic(TOPIC, queues=2)
    client.create_topic("WriteOnly", perm=2)
    client.create_group("paused", consumeEnable=False)
    assert client.try_pull("Unknown").code == Response.TOPIC_NOT_EXIST
    assert client.try_pull("WriteOnly").code == Response.NO_PERMISSION
    assert client.try_pull(TOPIC, group="paused").code == Response.NO_PERMISSION
    assert client.try_pull(TOPIC, queue=2).code == Response.INVALID_PARAMETER
    client.heartbeat("c1", GROUP, {"Another": "*"})
    assert client.try_pull(TOPIC, group=GROUP, tags=None).code == Response.SUBSCRIPTION_NOT_EXIST


def test_an_unknown_group_is_refused_when_groups_are_not_created(cluster):
    client = cluster.node(autoCreateSubscriptionGroup=False).client
    client.send(TOPIC, "m")
    assert client.try_pull(TOPIC, group=GROUP).code == Response.SUBSCRIPTION_GROUP_NOT_EXIST
    client.create_group(GROUP)
    assert client.pull(TOPIC, group=GROUP).bodies == [b"m"]


def test_a_long_poll_waits_for_a_message_that_matches(node, client):
    client.create_topic(TOPIC)
    waiting = client.start_pull(TOPIC, wait_ms=60_000, tags="red")
    client.wait_until_taken()
    node.client.send(TOPIC, "another queue", 1, {"TAGS": "red"})
    assert not client.is_answered(waiting, within=0.2)
    send_tagged(node.client, ["red"])
    assert Pulled.of(client.finish(waiting, timeout=20)).bodies == [b"red"]


def test_a_long_poll_ends_empty_at_its_time_out(client):
    client.create_topic(TOPIC)
    began = time.monotonic()
    assert client.pull(TOPIC, wait_ms=300).code == Response.PULL_NOT_FOUND
    assert time.monotonic() - began >= 0.29


def test_one_message_wakes_every_poller_that_is_still_there(node):
    node.client.create_topic(TOPIC)
    clients = [node.connect() for _ in range(20)]
    polls = [(client, client.start_pull(TOPIC, wait_ms=60_000)) for client in clients]
    for client in clients:
        client.wait_until_taken()
    for client in clients[::2]:
        client.close()
    node.client.send(TOPIC, "news")
    for client, opaque in polls[1::2]:
        assert Pulled.of(client.finish(opaque)).bodies == [b"news"]


def test_one_message_wakes_more_pollers_than_one_step_serves(node, client):
    client.create_topic(TOPIC)
    polls = [client.start_pull(TOPIC, wait_ms=60_000) for _ in range(1600)]
    client.wait_until_taken()
    node.client.send(TOPIC, "news")
    assert all(Pulled.of(client.finish(poll, timeout=30)).bodies == [b"news"] for poll in polls)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("*", ["red", "blue", "untagged", "绿😀"]),
        ("blue", ["blue"]),
        (" red ||绿😀", ["red", "绿😀"]),
        ("none", []),
    ],
)
def test_tags_filter_a_pull(client, tags, expected):
    send_tagged(client, ["red", "blue", None, "绿😀"])
    client.heartbeat("c1", GROUP, {TOPIC: tags})
    for pulled in (client.pull(TOPIC, tags=tags), client.pull(TOPIC, group=GROUP, tags=None)):
        assert [body.decode() for body in pulled.bodies] == expected
        assert pulled.code == (0 if expected else Response.PULL_RETRY_IMMEDIATELY)
        assert pulled.next_offset == 4


def test_a_pull_newer_than_the_heartbeat_waits_for_the_next_heartbeat(client):
    send_tagged(client, ["red", "blue"])
    client.heartbeat("c1", GROUP, {TOPIC: subscription(TOPIC, "red", version=1)})
    newer = {"group": GROUP, "tags": None, "subVersion": 2}
    assert client.try_pull(TOPIC, **newer).code == Response.SUBSCRIPTION_NOT_LATEST
    client.heartbeat("c1", GROUP, {TOPIC: subscription(TOPIC, "blue", version=2)})
    assert client.pull(TOPIC, **newer).bodies == [b"blue"]


def test_a_new_consumer_is_not_filtered_by_the_tags_of_one_that_has_gone(node, client):
    send_tagged(client, ["old", "new"])
    with node.connect() as before:
        # Go counts versions in nanoseconds, so its own outrank those of any later Java consumer.
        before.heartbeat("go", GROUP, {TOPIC: subscription(TOPIC, "old", version=time.time_ns())})
    wait_until(lambda: not client.consumers(GROUP))
    client.heartbeat("java", GROUP, {TOPIC: subscription(TOPIC, "new", version=1000)})
    assert client.pull(TOPIC, group=GROUP, tags=None, subVersion=1000).bodies == [b"new"]


def test_unread_answers_to_pulls_take_no_heap(cluster):
    def heap_kib():
        return int(re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{node.pid}/status").read_text())[1])

    node = cluster.node(mappedFileSizeCommitLog=16 << 20)
    body = b"x" * (4 << 20)
    node.client.send(TOPIC, body)
    before = heap_kib()
    readers = [node.connect() for _ in range(16)]
    started = [[reader.start_pull(TOPIC) for _ in range(2)] for reader in readers]
    for reader in readers:
        wait_until(lambda reader=reader: reader.has_input(), "an answer to begin")
    assert heap_kib() - before < 16 << 10, "128 MiB of answers have been copied"
    assert Pulled.of(readers[-1].finish(started[-1][-1])).bodies == [body]


def test_a_heartbeat_creates_the_group_and_its_retry_topic(nameserver, client):
    client.heartbeat("c1", GROUP, {TOPIC: "*"})
    wait_until(lambda: nameserver.route(f"%RETRY%{GROUP}"), "the retry topic's route")
    assert GROUP in client.groups()


@pytest.mark.parametrize("leaves", ["by request", "by closing"])
def test_members_are_told_when_their_group_changes(node, leaves):
    def notices():
        first.consumers(GROUP)  # Whatever the node sent before has been read by now.
        taken, first.requests = first.requests, []
        return [(request.code, request.fields["consumerGroup"]) for request in taken]

    notice = (Request.NOTIFY_CONSUMER_IDS_CHANGED, GROUP)
    first, second = node.connect(), node.connect()
    first.heartbeat("c1", GROUP, {TOPIC: "*"})
    notices()
    second.heartbeat("c2", GROUP, {TOPIC: "*"})
    assert notice in wait_until(notices)
    assert first.consumers(GROUP) == ["c1", "c2"]

    second.heartbeat("c2", GROUP, {TOPIC: "*"})
    assert notices() == []

    if leaves == "by request":
        second.call(Request.UNREGISTER_CLIENT, {"clientID": "c2", "consumerGroup": GROUP}).ok()
    else:
        second.close()
    assert notice in wait_until(notices)
    assert first.consumers(GROUP) == ["c1"]


def test_offsets_are_kept_for_each_group_and_queue(node):
    client = node.client
    client.send_many(TOPIC, ["m"] * 10)
    client.send_many(TOPIC, ["m"] * 10, queue=1)
    assert client.committed(GROUP, TOPIC) is None
    client.commit(GROUP, TOPIC, 0, 7)
    client.commit("audit", TOPIC, 0, 9)
    client.commit("audit", TOPIC, 0, 2)
    assert client.committed(GROUP, TOPIC, 1) is None
    client.pull(TOPIC, 1, 4, GROUP, commitOffset=4)
    wait_until(lambda: client.committed(GROUP, TOPIC, 1) == 4, "the pull's commit")

    for kill in (False, True):
        client = node.restart(kill).client
        assert [client.committed(GROUP, TOPIC, queue) for queue in range(3)] == [7, 4, None]
        assert client.committed("audit", TOPIC) == 2


def test_a_slave_serves_pulls_and_long_polls_also_without_its_master(cluster):
    master, slave = cluster.group(slaveReadEnable=True)
    master.client.send(TOPIC, "first")
    master.client.commit(GROUP, TOPIC, 0, 1)
    wait_until(lambda: slave.client.committed(GROUP, TOPIC) == 1, "the offset to arrive")
    waiting = slave.client.start_pull(TOPIC, offset=1, wait_ms=60_000)
    slave.client.wait_until_taken()
    master.client.send(TOPIC, "second")
    assert Pulled.of(slave.client.finish(waiting)).bodies == [b"second"]

    master.kill()
    slave.client.heartbeat("c1", "new_group", {TOPIC: "*"})
    assert slave.client.pull(TOPIC, group="new_group", tags=None).bodies == [b"first", b"second"]
    assert slave.client.consumers("new_group") == ["c1"]
