"""A send that a slave forwards is stored once, though the master is lost before it answers."""

import pytest
from harness import Frame, Request, Response, Sent, wait_until
from harness.access import SHOP, acl_settings
from harness.client import GROUP
from harness.faults import Disk
from harness.features import COMMIT, PRODUCERS, decide
from harness.groups import bodies, controlled_group, wait_settled

TOPIC = "Orders"


def numbered(number):
    """What a node adds as it forwards a request of 127.0.0.1."""
    return {"gantryFor": "00017f000001", "gantryNumber": number}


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
    first = node.client.send(TOPIC, "once", **numbered("7.1.1"))
    client = node.restart(kill=kill).client
    assert client.send(TOPIC, "once", **numbered("7.1.1")).msg_id == first.msg_id
    client.send(TOPIC, "another relay's", **numbered("9.1.1"))
    client.send(TOPIC, "next", **numbered("7.2.2"))
    late = client.try_send(TOPIC, "once", **numbered("7.1.1"))
    assert late.code == Response.SERVICE_NOT_AVAILABLE
    assert bodies(node, TOPIC) == [b"once", b"another relay's", b"next"]


def test_a_client_cannot_number_its_own_send(cluster):
    """With 32 made-up relays, the master would forget the sends that its slaves have under way."""
    node = cluster.node(**acl_settings(cluster.folder))
    node.client.create_topic(TOPIC, 1)
    client, codes = node.connect(), []
    send = {"a": "shop", "b": TOPIC, "c": "TBW102", "d": 1, "e": 0, "f": 0, "g": 0, "h": 0}
    for opaque, unsigned in enumerate([{}, {"gantryNumber": "7.1.1"}, numbered("7.1.1")], 1):
        frame = Frame(Request.SEND_MESSAGE_V2, dict(send), b"body", opaque).sign(SHOP)
        frame.fields |= unsigned
        client.write(frame.encode())
        codes.append(client.finish(opaque).code)
    assert codes == [Response.SUCCESS, Response.NO_PERMISSION, Response.NO_PERMISSION]
    assert bodies(node, TOPIC) == [b"body"]


def test_a_send_that_is_not_forwarded_appends_nothing_but_its_message(cluster):
    node = cluster.node()
    node.client.send_many(TOPIC, "abc")
    assert [record.topic for record in node.commitlog()][-3:] == [TOPIC] * 3
