"""A node that cannot read one of our own state records stops, and says how to go on."""

import re
import shutil
import struct

import pytest
from harness import Response, wait_until
from harness.features import lock
from harness.groups import bodies
from harness.records import crc

TOPIC = "Orders"
CRC_PROPERTY_BYTES = 20
BORN_PORT_AT = 52
KINDS = ["topics", "locks", "delay", "timer", "drop", "deletions", "forwarded", "epoch", "format"]


def write_each_kind(node):
    client = node.client
    client.send(TOPIC, "kept", gantryFor="00017f000001", gantryNumber="1.1.1")
    lock(client, "holder", TOPIC, [0])
    client.delete_topic("Deleted")
    client.send("Delayed", "level", properties={"DELAY": 1})
    client.send("Delayed", "timer", properties={"TIMER_DELAY_MS": 1})
    wait_until(lambda: client.max_offset("Delayed") == 2, "the delayed messages")


def make_newer(node, kind, born_port=0):
    """Gives the last record of this kind version 99, and true checksums. Returns its offset."""
    record = [r for r in node.commitlog() if r.topic == f"rmq_sys_gantry_{kind}"][-1]
    body = re.sub(rb"(\xa7version|\xa1v)\x01", b"\\1\x63", record.body, count=1)
    assert body != record.body
    raw = bytearray(record.raw.replace(record.body, body))
    struct.pack_into(">I", raw, 8, crc(body))
    if born_port:
        struct.pack_into(">I", raw, BORN_PORT_AT, born_port)
    raw[-11:-1] = b"%010d" % crc(raw[:-CRC_PROPERTY_BYTES])
    raw[-11:-1] = raw[-11:-1][::-1]
    with (node.store / "commitlog" / ("0" * 20)).open("r+b") as segment:
        segment.seek(record.log_offset)
        segment.write(raw)
    return record.log_offset


def forget_checkpoints(node):
    shutil.rmtree(node.store / "checkpoints", ignore_errors=True)


def hint_of(node, offset):
    pattern = rf"record at offset {offset}: it has format version 99.* with (\w+)=(\d+)"
    node.wait_for_log(pattern)
    return dict([re.search(pattern, node.log()).groups()])


@pytest.fixture
def stopped(cluster):
    node = cluster.node(messageDelayLevel="1s", mappedFileSizeCommitLog=1 << 20)
    write_each_kind(node)
    node.stop()
    return node


def test_each_kind_stops_a_start_until_the_hint_is_followed(stopped):
    offsets = {kind: make_newer(stopped, kind) for kind in KINDS}
    forget_checkpoints(stopped)
    hint = {}
    for offset in sorted(offsets.values()):
        hint = hint_of(stopped.start(wait=False, **hint), offset)
        assert stopped.wait() != 0
    assert bodies(stopped.start(**hint), TOPIC) == [b"kept"]


def test_a_slave_applies_nothing_past_such_a_record(cluster):
    master, slave = cluster.group(slaves=1, role="ASYNC_MASTER", mappedFileSizeCommitLog=1 << 20)
    master.client.send(TOPIC, "before")
    wait_until(lambda: slave.client.max_offset(TOPIC) == 1, "the slave to follow")
    slave.stop()
    lock(master.client, "holder", TOPIC, [0])
    master.client.send(TOPIC, "after")
    master.stop()
    offset = make_newer(master, "locks")
    master.start()
    hint = hint_of(slave.start(wait=False), offset)
    slave.kill()
    assert hint_of(slave.start(wait=False), offset) == hint, "a checkpoint passed the record"
    slave.kill()
    slave.start(**hint)
    wait_until(lambda: bodies(slave, TOPIC) == [b"before", b"after"], "the slave to go on")


def test_no_client_can_write_one(stopped):
    """Apache's broker would store such a send, with the client's address."""
    for kind in ("locks", "drop"):
        make_newer(stopped, kind, born_port=40000)
    forget_checkpoints(stopped)
    client = stopped.start().client
    assert client.try_send("rmq_sys_gantry_locks", "junk").code == Response.NO_PERMISSION
    client.send(TOPIC, "junk", properties={"DELAY": 1, "REAL_TOPIC": "rmq_sys_gantry_locks"})
    wait_until(lambda: bodies(stopped, TOPIC) == [b"kept", b"junk"], "the delayed message")
