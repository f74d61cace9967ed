"""Resetting a group's offsets."""

import pytest
from harness.client import GROUP, Pulled
from harness.codes import Response
from harness.features import fail_over, reset_offsets
from harness.groups import controlled_group

TOPIC = "Orders"


def consumed(client):
    client.send_many(TOPIC, "abc")
    client.commit(GROUP, TOPIC, 0, 3)


def test_a_waiting_consumer_is_moved_and_cannot_undo_it(node, client):
    consumed(client)
    waiting = client.start_pull(TOPIC, 0, 3, wait_ms=20_000)
    client.wait_until_taken()
    assert not client.is_answered(waiting, 0.05)
    reset_offsets(node.client, TOPIC, 0).ok()
    moved = Pulled.of(client.finish(waiting))
    assert (moved.code, moved.next_offset) == (Response.PULL_OFFSET_MOVED, 0)
    assert client.committed(GROUP, TOPIC) == 0


def test_a_group_that_is_away_starts_at_the_reset_offset(client):
    consumed(client)
    reset_offsets(client, TOPIC, 0, queueId=0, offset=1).ok()
    assert client.committed(GROUP, TOPIC) == 1
    assert client.pull(TOPIC, 0, 1).bodies == [b"b", b"c"]
    client.commit(GROUP, TOPIC, 0, 2)
    reset_offsets(client, TOPIC, -1).ok()
    assert client.committed(GROUP, TOPIC) == 3


def test_the_next_master_still_moves_the_consumer(cluster):
    nodes = controlled_group(cluster)
    consumed(nodes[0].client)
    reset_offsets(nodes[0].client, TOPIC, 0).ok()
    client = fail_over(cluster, nodes).client
    client.commit(GROUP, TOPIC, 0, 3)
    assert client.pull(TOPIC, 0, 3, commitOffset=3).code == Response.PULL_OFFSET_MOVED
    assert client.committed(GROUP, TOPIC) == 0


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"group": "nobody"}, "does not exist"),
        ({"queueId": 9}, "no queue 9"),
        ({"queueId": 0, "offset": 4}, "outside the queue"),
    ],
)
def test_a_reset_that_names_nothing_real_is_refused(client, given, cause):
    consumed(client)
    assert cause in reset_offsets(client, TOPIC, 0, **given).remark
    assert client.committed(GROUP, TOPIC) == 3
