"""A send that a slave forwards is stored once, though the master is lost before it answers."""

import pytest
from harness import Request, Response, Sent, wait_until
from harness.client import GROUP
from harness.faults import Disk
from harness.features import COMMIT, PRODUCERS, decide
from harness.groups import bodies, controlled_group, wait_settled

TOPIC = "Orders"


def start_each_kind(client, failed):
    half = {"TRAN_MSG": "true", "PGROUP": PRODUCERS}
    send_back = {"offset": failed.log_offset, "group": GROUP, "delayLevel": -1}
    return {
        "plain": client.start_send(TOPIC, "plain"),
        "no key": client.start_send(TOPIC, "no key", properties="", code=Request.SEND_MESSAGE),
        "batch": client.start_batch(TOPIC, ["first", "the second"]),
        "level": client.start_send(TOPIC, "level", properties={"DELAY": 1}),
        "timer": client.start_send(TOPIC, "timer", properties={"TIMER_DELAY_MS": 500}),
        "half": client.start_send(TOPIC, "half", properties=half, sysFlag=4),
        "send-back": client.start(Request.CONSUMER_SEND_MSG_BACK, send_back),
    }


def test_each_kind_of_send_is_stored_once_and_answered_with_its_place(cluster):
    nodes = controlled_group(cluster, messageDelayLevel="1s", mappedFileSizeCommitLog=1 << 20)
    disks = {}
    for node in nodes:
        disks[node] = Disk(node)
        node.restart()
        old = wait_settled(cluster, nodes)
    slaves = [node for node in nodes if node is not old]
    failed = old.client.send("Failing", "failed")
    old.client.create_topic(TOPIC, 1)

    # The slaves get every record, but the master cannot answer. One of them leads next and serves
    # its own requests again, and the other forwards them again.
    disks[old].hold_syncs()
    clients = [node.connect() for node in slaves]
    started = [start_each_kind(client, failed) for client in clients]

    def copied():
        logs = [[r.topic for r in node.commitlog()] for node in slaves]
        return all(log.count(f"%DLQ%{GROUP}") == 2 for log in logs)

    wait_until(copied, "the slaves to have the sends")
    old.kill()
    answers = [
        {kind: client.finish(opaque).ok() for kind, opaque in opaques.items()}
        for client, opaques in zip(clients, started, strict=True)
    ]

    master = wait_settled(cluster, slaves)
    for answer in answers:
        assert answer["timer"].fields["recallHandle"]
        assert answer["half"].fields["transactionId"]
        decide(master.client, Sent.of(answer["half"]), COMMIT).ok()
    master.client.send(TOPIC, "last", properties={"DELAY": 1})
    wait_until(lambda: {b"last", b"timer"} <= set(bodies(master, TOPIC)), "the delayed messages")
    records = master.client.read_queue(TOPIC)
    each = [b"plain", b"no key", b"first", b"the second", b"level", b"timer", b"half"]
    assert sorted(record.body for record in records) == sorted([*each, *each, b"last"])
    assert bodies(master, f"%DLQ%{GROUP}") == [b"failed"] * 2
    for answer in answers:
        for kind in ("plain", "no key", "batch"):
            sent = Sent.of(answer[kind])
            ids = sent.msg_id.split(",")
            assert [r.msg_id for r in records[sent.queue_offset :][: len(ids)]] == ids


@pytest.mark.parametrize("kill", [False, True])
def test_a_number_is_known_after_a_restart_until_its_relay_has_moved_on(cluster, kill):
    """On fixed roles too, where a master that has handed over forwards."""
    node = cluster.node()
    first = node.client.send(TOPIC, "once", gantryNumber="7.1.1")
    client = node.restart(kill=kill).client
    assert client.send(TOPIC, "once", gantryNumber="7.1.1").msg_id == first.msg_id
    client.send(TOPIC, "another relay's", gantryNumber="9.1.1")
    client.send(TOPIC, "next", gantryNumber="7.2.2")
    late = client.try_send(TOPIC, "once", gantryNumber="7.1.1")
    assert late.code == Response.SERVICE_NOT_AVAILABLE
    assert bodies(node, TOPIC) == [b"once", b"another relay's", b"next"]


def test_a_send_that_is_not_forwarded_appends_nothing_but_its_message(cluster):
    node = cluster.node()
    node.client.send_many(TOPIC, "abc")
    assert [record.topic for record in node.commitlog()][-3:] == [TOPIC] * 3
