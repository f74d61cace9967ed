"""Half messages, decisions and check-back."""

import pytest
from harness import holds_for, wait_until
from harness.client import now_ms
from harness.codes import Request
from harness.damage import damage_log
from harness.features import COMMIT, PRODUCERS, ROLLBACK, UNKNOWN, decide, fail_over, send_half
from harness.groups import EXPIRE_AT_ONCE, bodies, controlled_group
from harness.records import decode_records
from harness.remoting import Refused

TOPIC = "Payments"
QUICK = {"transactionTimeOut": 300, "transactionCheckInterval": 200}


def producer_of(node):
    producer = node.connect()
    producer.heartbeat("producer", producer_group=PRODUCERS)
    return producer


def next_check(producer):
    return producer.next_request(Request.CHECK_TRANSACTION_STATE)


def test_only_a_commit_makes_the_message_visible(node, client):
    halves = [send_half(client, TOPIC, body, {"TAGS": "t"}) for body in ("no", "open", "yes")]
    assert bodies(node, TOPIC) == []
    for half, decision in zip(halves, (ROLLBACK, UNKNOWN, COMMIT), strict=True):
        decide(client, half, decision).ok()
    (record,) = client.read_queue(TOPIC, tags="t")
    assert (record.body, record.sys_flag & 12) == (b"yes", COMMIT)
    assert record.prepared_offset == halves[2].log_offset


@pytest.mark.parametrize("first", [COMMIT, ROLLBACK])
def test_a_repeated_or_late_decision_changes_nothing(node, client, first):
    half = send_half(client, TOPIC, "once")
    decide(client, half, first).ok()
    for restart in (False, True):
        if restart:
            node.restart(kill=True)
        assert all(decide(node.client, half, again).code for again in (COMMIT, ROLLBACK, COMMIT))
        assert bodies(node, TOPIC) == ([b"once"] if first == COMMIT else [])


def test_two_commits_in_one_write_deliver_once(node, client):
    half = send_half(client, TOPIC, "once")
    fields = {"tranStateTableOffset": half.queue_offset, "commitLogOffset": half.log_offset}
    fields |= {"producerGroup": PRODUCERS, "commitOrRollback": COMMIT}
    node.freeze()
    started = [client.start(Request.END_TRANSACTION, fields) for _ in range(2)]
    node.thaw()
    assert sorted(client.finish(opaque).code == 0 for opaque in started) == [False, True]
    assert bodies(node, TOPIC) == [b"once"]


@pytest.mark.parametrize(
    "wrong", [{"producerGroup": "other"}, {"commitLogOffset": 1}, {"transactionId": "other"}]
)
def test_a_decision_for_another_transaction_is_refused(node, client, wrong):
    half = send_half(client, TOPIC, "mine")
    assert decide(client, half, ROLLBACK, **wrong).code
    decide(client, half, COMMIT).ok()
    assert bodies(node, TOPIC) == [b"mine"]


def test_the_producer_is_asked_after_the_time_out(cluster):
    node = cluster.node(**QUICK)
    producer = producer_of(node)
    before = now_ms()
    send_half(producer, TOPIC, "open", queue=2)
    check = next_check(producer)
    assert now_ms() - before >= 300
    (record,) = decode_records(check.body)
    assert (record.topic, record.queue_id, record.body) == (TOPIC, 2, b"open")
    assert record.properties["PGROUP"] == PRODUCERS
    decide(producer, check, COMMIT).ok()
    assert bodies(node, TOPIC, 2) == [b"open"]


def test_a_message_may_put_its_first_check_off(cluster):
    producer = producer_of(cluster.node(**QUICK))
    send_half(producer, TOPIC, "patient", {"CHECK_IMMUNITY_TIME_IN_SECONDS": 3600})
    send_half(producer, TOPIC, "plain")
    assert [decode_records(next_check(producer).body)[0].body for _ in range(2)] == [b"plain"] * 2


def test_after_the_most_checks_the_message_is_set_aside(cluster):
    node = cluster.node(transactionCheckMax=3, **QUICK)
    producer = producer_of(node)
    half = send_half(producer, TOPIC, "open")
    counts = [decode_records(next_check(producer).body)[0].properties for _ in range(3)]
    assert [count["TRANSACTION_CHECK_TIMES"] for count in counts] == ["1", "2", "3"]
    wait_until(lambda: bodies(node, "TRANS_CHECK_MAX_TIME_TOPIC") == [b"open"], "it to move")
    assert decide(producer, half, COMMIT).code
    assert bodies(node, TOPIC) == []


def test_the_next_master_knows_what_is_decided(cluster):
    nodes = controlled_group(cluster, transactionCheckMax=1000, **QUICK)
    halves = [send_half(nodes[0].client, TOPIC, body) for body in ("yes", "no", "open")]
    decide(nodes[0].client, halves[0], COMMIT).ok()
    decide(nodes[0].client, halves[1], ROLLBACK).ok()
    master = fail_over(cluster, nodes)
    assert all(decide(master.client, half, COMMIT).code for half in halves[:2])
    check = next_check(producer_of(master))
    decide(master.client, check, COMMIT).ok()
    assert bodies(master, TOPIC) == [b"yes", b"open"]


def test_an_undecided_message_outlasts_retention(cluster):
    node = cluster.node(**EXPIRE_AT_ONCE)
    half = send_half(node.client, TOPIC, "open")
    node.client.send_many("Filler", [bytes(100_000)] * 40)
    holds_for(0.5, lambda: node.client.min_offset("Filler") == 0, "the log's start to stay")
    node.client.send("Filler", "last")
    decide(node.client, half, COMMIT).ok()
    assert bodies(node, TOPIC) == [b"open"]
    wait_until(lambda: node.client.min_offset("Filler") > 0, "retention to go on")


def test_a_transaction_cannot_be_delayed(client):
    with pytest.raises(Refused, match="cannot be delayed"):
        send_half(client, TOPIC, "late", {"DELAY": 2})


def test_a_departed_producers_transactions_do_not_keep_others_from_being_checked(cluster):
    node = cluster.node(transactionTimeOut=0, transactionCheckInterval=1)
    departed = {"TRAN_MSG": "true", "PGROUP": "departed"}
    node.client.send_many(TOPIC, ["left"] * 1000, properties=departed, sysFlag=4)
    producer = producer_of(node)
    send_half(producer, TOPIC, "open")
    assert decode_records(next_check(producer).body)[0].body == b"open"


def test_the_list_of_transactions_fails_rather_than_leave_out_a_damaged_one(cluster):
    node = cluster.node(transactionTimeOut=3_600_000)
    half = send_half(node.client, TOPIC, "x" * 1000)
    damage_log(node, half.log_offset + 500)
    listed = cluster.cli("transactions", check=False)
    assert listed.returncode == 1 and "fails its CRC" in listed.stderr
