"""A refused send names its own cause and stores nothing."""

import contextlib
import re
import threading
from pathlib import Path

import pytest
from harness import Frame, Request, Response, wait_until
from harness.faults import Disk

TOPIC = "Orders"
MARK = b"must not be stored"
ILLEGAL, UNAVAILABLE = Response.MESSAGE_ILLEGAL, Response.SERVICE_NOT_AVAILABLE
FORBIDDEN = Response.NO_PERMISSION


def assert_refused(node, answer, code, cause):
    assert answer.code == code, answer.remark
    assert re.search(cause, answer.remark, re.IGNORECASE), answer.remark
    if node.running:
        node.stop()
    assert not [record for record in node.commitlog() if MARK in record.body]


@pytest.mark.parametrize("topic", ["", "has space", "../up", "a.b", "订单", "nul\0"])
def test_a_bad_topic_name(node, topic):
    answer = node.client.try_send(topic, MARK)
    assert topic not in node.client.topics()
    assert_refused(node, answer, Response.INVALID_PARAMETER, "topic.*(character|empty|only)")


def test_a_topic_over_127_bytes(node):
    assert_refused(node, node.client.try_send("T" * 128, MARK), ILLEGAL, "topic.*127")


@pytest.mark.parametrize("size", [30_700, 32_768, 70_000])
def test_properties_over_30720_bytes_with_the_nodes_additions(node, size):
    node.client.send(TOPIC, "fits", properties={"p": "x" * 30_550})
    answer = node.client.try_send(TOPIC, MARK, properties="p\x01" + "x" * (size - 3) + "\x02")
    assert_refused(node, answer, ILLEGAL, "properties.*30,?720")


def test_a_body_over_max_message_size(cluster):
    node = cluster.node(maxMessageSize=1000)
    node.client.send(TOPIC, b"x" * 1000)
    answer = node.client.try_send(TOPIC, MARK.ljust(1001))
    assert_refused(node, answer, ILLEGAL, "maxMessageSize")


def test_a_body_that_no_segment_can_hold(node):
    assert_refused(node, node.client.try_send(TOPIC, MARK.ljust(2 << 20)), ILLEGAL, "segment")


def test_a_refused_send_creates_no_topic(cluster):
    client = cluster.node(maxMessageSize=1000).client
    assert client.try_send(TOPIC, MARK.ljust(1001)).code == ILLEGAL
    client.send("Other", "so that all before is applied")
    assert TOPIC not in client.topics()


def test_a_batch_whose_sizes_do_not_add_up(node):
    body = b"\0\0\1\0" + bytes(12) + len(MARK).to_bytes(4, "big") + MARK
    answer = node.client.try_send(TOPIC, body, code=Request.SEND_BATCH_MESSAGE, batch=True)
    assert_refused(node, answer, ILLEGAL, "batch")


def test_a_queue_that_the_topic_does_not_have(node):
    node.client.create_topic(TOPIC, queues=2)
    answer = node.client.try_send(TOPIC, MARK, queue=2)
    assert_refused(node, answer, Response.INVALID_PARAMETER, "queue")


def test_a_topic_without_write_permission(node):
    node.client.create_topic(TOPIC, perm=4)
    assert_refused(node, node.client.try_send(TOPIC, MARK), FORBIDDEN, TOPIC)


def test_a_node_without_write_permission(cluster):
    node = cluster.node(brokerPermission=4)
    assert_refused(node, node.client.try_send(TOPIC, MARK), FORBIDDEN, "brokerPermission")


@pytest.mark.parametrize("topic", ["SCHEDULE_TOPIC_XXXX", "RMQ_SYS_TRANS_HALF_TOPIC", "rmq_sys_x"])
def test_a_system_topic(node, topic):
    assert_refused(node, node.client.try_send(topic, MARK), FORBIDDEN, topic)


def test_a_slave(cluster):
    master, slave = cluster.group()
    master.client.create_topic(TOPIC)
    answer = slave.client.try_send(TOPIC, MARK)
    assert_refused(slave, answer, UNAVAILABLE, "slave")
    assert_refused(master, answer, UNAVAILABLE, "slave")


def test_a_full_disk_until_there_is_room_again(node):
    def set_limit(percent):
        body = f"diskSpaceWarningLevelRatio={percent}\ncleanResourceInterval=20\n"
        node.client.call(Request.UPDATE_BROKER_CONFIG, body=body).ok()

    node.restart(cleanResourceInterval=20).client.send(TOPIC, "before")
    set_limit(0)
    wait_until(lambda: node.client.try_send(TOPIC, "until it notices").code, "a refusal")
    answer = node.client.try_send(TOPIC, MARK)
    assert node.client.pull(TOPIC, count=1).bodies == [b"before"]
    set_limit(100)
    wait_until(lambda: node.client.send(TOPIC, "after"), "sends to be taken again")
    assert_refused(node, answer, UNAVAILABLE, "disk")


def node_with_held_syncs(cluster, **settings):
    disk = Disk(cluster.node(start=False, syncFlushTimeout=60_000, **settings))
    disk.server.start().client.create_topic(TOPIC)
    disk.hold_syncs()
    return disk.server, disk


def test_a_stopping_node_which_still_answers_the_sends_under_way(cluster):
    node, disk = node_with_held_syncs(cluster)
    under_way = node.client.start_send(TOPIC, "under way")
    disk.wait_for_held_sync()
    node.popen.terminate()
    node.wait_for_log("(?i)stopping")
    answer = node.client.try_send(TOPIC, MARK)
    disk.heal()
    node.client.finish(under_way).ok()
    assert node.wait() == 0
    assert_refused(node, answer, UNAVAILABLE, "stopping")


def test_overload_slows_senders_down_and_loses_nothing(cluster):
    node, disk = node_with_held_syncs(cluster, mappedFileSizeCommitLog=64 << 20)
    client, body, started = node.connect(timeout=120), b"x" * (1 << 20), []
    stop = threading.Event()

    def flood():
        with contextlib.suppress(OSError):
            while len(started) < 400 and not stop.is_set():
                started.append(client.start_send(TOPIC, body))

    sender = threading.Thread(target=flood)
    sender.start()
    disk.wait_for_held_sync()
    before = -1
    while before != len(started):
        before = len(started)
        sender.join(0.5)
    assert sender.is_alive(), "the node took 400 MiB that it could not sync"
    assert node.client.runtime_info(), "other requests are still served"

    stop.set()
    disk.heal()
    sender.join()
    assert {client.finish(opaque).code for opaque in started} == {Response.SUCCESS}
    assert client.max_offset(TOPIC) == len(started)


def bytes_in_transit(port):
    """What the kernel holds for the connections to a port, in either direction."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    ours = [row for row in rows if f"0100007F:{port:04X}" in row[1:3]]
    return sum(int(queued, 16) for row in ours for queued in row[4].split(":"))


def test_overload_that_comes_too_suddenly_to_be_slowed_down(cluster):
    large = {"mappedFileSizeCommitLog": 64 << 20, "maxMessageSize": 15 << 20}
    # The usual budget would not let so many frames be read at once, and network loops might hand
    # them over in several passes, between which the node would push back.
    node, disk = node_with_held_syncs(cluster, maxBufferedBytes=4 << 30, networkLoops=0, **large)
    senders = [node.connect(timeout=120) for _ in range(19)]
    frame = Frame(Request.SEND_MESSAGE_V2, {"b": TOPIC, "e": 0}, bytes(15 << 20), opaque=1).encode()
    for sender in senders:
        sender.write(frame[:-1])
    wait_until(lambda: bytes_in_transit(node.port) == 0, "the node to read all but the last bytes")
    node.freeze()
    for sender in senders:
        sender.write(frame[-1:])
    node.thaw()
    wait_until(lambda: any(sender.has_input() for sender in senders), "a refusal")
    disk.heal()

    refusals = [answer for sender in senders if (answer := sender.finish(1)).code]
    assert refusals
    assert all(r.code == UNAVAILABLE and "already wait" in r.remark for r in refusals)
    assert node.client.max_offset(TOPIC) == len(senders) - len(refusals)
