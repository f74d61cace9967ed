"""Clients reach messages that have left the log, through the archive's folder."""

import contextlib
import os
import time

import pytest
from harness import Refused, Response, wait_until
from harness.client import now_ms
from harness.damage import small_file_system
from harness.features import ack, pop, reset_offsets, send_back
from harness.sdk import Sdk, receive

TOPIC = "Orders"
SEGMENT = 64 << 10
SMALL = {"mappedFileSizeCommitLog": SEGMENT, "cleanResourceInterval": 20}
EXPIRING = SMALL | {"fileReservedTime": 0, "diskMaxUsedSpaceRatio": 0}


def keep(client, topic=TOPIC):
    client.create_topic(topic, 1, attributes="+reserve.time=720")


def log_start(node):
    return int(node.client.runtime_info()["commitLogMinOffset"])


def push_out(nodes, sent):
    """Waits until the message has left every node's log."""
    nodes[0].client.send_many("Padding", [bytes(SEGMENT // 4)] * 5)
    for node in nodes:
        wait_until(lambda node=node: log_start(node) > sent.log_offset, f"{node} to delete it")


def send_orders(client, count):
    def properties(number):
        return {"TAGS": "odd" if number % 2 else "even", "KEYS": f"k{number}", "n": number}

    bodies = [b"%04d" % number * 100 for number in range(count)]
    return bodies, [client.send(TOPIC, b, properties=properties(n)) for n, b in enumerate(bodies)]


def test_every_way_to_read_reaches_archived_messages_on_either_replica(cluster):
    master, _ = nodes = cluster.group(slaves=1, **EXPIRING)
    keep(master.client)
    master.client.send("Other", "not kept")
    bodies, sent = send_orders(master.client, 300)
    in_flight = pop(master.client, TOPIC, "popper", count=3, hide_ms=200)
    push_out(nodes, sent[-1])

    for client in (node.client for node in nodes):
        assert client.min_offset(TOPIC) == 0 and client.min_offset("Other") == 1
        records = client.read_queue(TOPIC)
        assert [record.body for record in records] == bodies
        assert [record.log_offset for record in records] == [each.log_offset for each in sent]
        assert [r.body for r in client.read_queue(TOPIC, tags="odd")] == bodies[1::2]
        chosen = client.read_queue(TOPIC, tags="n > 297", expressionType="SQL92")
        assert [record.body for record in chosen] == bodies[298:]
        assert client.view(sent[7].log_offset).body == bodies[7]
        assert [record.body for record in client.query(TOPIC, "k150")] == [bodies[150]]
        time_ms = records[200].store_ms
        first_then = next(r.queue_offset for r in records if r.store_ms >= time_ms)
        assert client.offset_at(TOPIC, 0, time_ms) == first_then

    client = master.client
    wait_until(lambda: now_ms() > in_flight[0].pop_ms + 200, "the messages to be visible again")
    again = pop(client, TOPIC, "popper", count=3, wait_ms=5000)
    assert [(m.body, m.record.reconsume_times) for m in again] == [(b, 1) for b in bodies[:3]]
    ack(client, *again)
    assert pop(client, TOPIC, "popper", count=1)[0].body == bodies[3]

    # A new group starts at the end, as it would if the messages were gone.
    client.create_group("billing")
    assert pop(client, TOPIC, "newcomer", initMode=1) == []
    client.commit("billing", TOPIC, 0, 300)
    reset_offsets(client, TOPIC, time_ms, "billing").ok()
    assert client.committed("billing", TOPIC) == first_then

    send_back(client, records[5], "billing", level=-1)
    assert client.pull("%DLQ%billing").bodies == [bodies[5]]

    client.create_group("streamer")
    reset_offsets(client, TOPIC, 0, "streamer").ok()
    with contextlib.closing(Sdk(cluster)) as sdk:
        consumer = sdk.simple_consumer("streamer", TOPIC, "even")
        assert sorted(message.body for message in receive(consumer, 150)) == bodies[::2]


def test_a_missing_object_fails_its_reads_in_a_way_that_clients_retry(cluster):
    node = cluster.node(**EXPIRING)
    keep(node.client)
    bodies, sent = send_orders(node.client, 200)
    push_out([node], sent[-1])
    first = min((node.store / "archive").iterdir())
    aside = first.rename(node.store / "aside")

    answer = node.client.try_pull(TOPIC)
    assert answer.code == Response.SERVICE_NOT_AVAILABLE and first.name in answer.remark
    with pytest.raises(Refused, match=first.name):
        pop(node.client, TOPIC, "popper")
    with pytest.raises(Refused, match=first.name):
        node.client.view(sent[0].log_offset)
    with pytest.raises(Refused, match=first.name):
        node.client.query(TOPIC, "k0")
    assert node.client.min_offset(TOPIC) == 0
    assert node.client.pull(TOPIC, 0, 199).bodies == bodies[199:]

    aside.rename(first)
    assert wait_until(lambda: pop(node.client, TOPIC, "popper"), "the pop")[0].body == bodies[0]

    node.client.delete_topic(TOPIC)
    keep(node.client)
    push_out([node], node.client.send(TOPIC, "new", properties={"KEYS": "k0"}))
    assert [record.body for record in node.client.read_queue(TOPIC)] == [b"new"]
    assert [record.body for record in node.client.query(TOPIC, "k0")] == [b"new"]
    with pytest.raises(Refused, match="no message"):
        node.client.view(sent[0].log_offset)


def send_until_refused(node):
    """Yields each body that is stored, until none has been for half a second."""
    refused_since = None
    while not refused_since or time.monotonic() < refused_since + 0.5:
        body = os.urandom(8000)
        if node.client.try_send(TOPIC, body).code:
            refused_since = refused_since or time.monotonic()
            time.sleep(0.02)
        else:
            yield body
            refused_since = None


def test_an_archive_that_fills_the_disk_refuses_sends_until_a_purge_and_loses_nothing(
    cluster, tmp_path
):
    with small_file_system(tmp_path / "disk", 4) as disk:
        node = cluster.node(storePathRootDir=disk / "store", **EXPIRING)
        try:
            keep(node.client)
            stored, archive = [], disk / "store/archive"

            def is_filled_by_the_archive():
                """The log alone fills the disk too, while the archiver is behind."""
                stored.extend(send_until_refused(node))
                return sum(path.stat().st_size for path in archive.iterdir()) > 1 << 20

            wait_until(is_filled_by_the_archive)
            assert [record.body for record in node.client.read_queue(TOPIC)] == stored

            half = len(stored) // 2
            cluster.cli("topic", "purge", TOPIC, "--queue", 0, "--offset", half, "--yes")
            wait_until(lambda: node.client.send(TOPIC, "more"), "a send")
            assert [r.body for r in node.client.read_queue(TOPIC, 0, half)] == [
                *stored[half:],
                b"more",
            ]
        finally:
            node.stop()
