"""Plays the same requests against Apache's broker and ours, and compares what a client sees.
Each line of DIFFERENCES is on the page docs/differences.md."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import wait_until
from harness.client import now_ms, subscription
from harness.codes import Request
from harness.features import (
    COMMIT,
    ROLLBACK,
    ack,
    decide,
    hide,
    lock,
    pop,
    reset_offsets,
    send_back,
    send_half,
    unlock,
)
from harness.remoting import Refused

SETTINGS = {
    "messageDelayLevel": "1s 1s 1s 1s",
    "enablePropertyFilter": True,
    "recallMessageEnable": True,
}
# What each broker's answer is, Apache's first.
DIFFERENCES = {
    "sending: a topic that is not writable": (0, 16),
    "sending: a batch's last record, CLUSTER": (None, "DefaultCluster"),
    "sending: a batch's last record, MSG_REGION": (None, "DefaultRegion"),
    "retrying: the dead letter, REAL_TOPIC": ("%RETRY%retrying", None),
    "retrying: the dead letter, REAL_QID": ("0", None),
    "delaying: timer, TIMER_DELIVER_MS": (None, "TIME"),
    "delaying: timer, TIMER_ENQUEUE_MS": ("TIME", None),
    "delaying: timer, TIMER_DEQUEUE_MS": ("TIME", None),
    "transactions: the message, __transactionId__": ("ID", None),
    "pulling: bad SQL": (0, 23),
    "transactions: messages after a repeated commit": (2, 1),
    "popping: a redelivery keeps its offset": (False, True),
    "popping: committed while one is unacknowledged": (2, 1),
    "popping: changing an acknowledged message": (0, 208),
}


def code_of(action):
    try:
        action()
    except Refused as refusal:
        return refusal.code
    return 0


def arrivals(client, topic, count):
    def enough():
        records = client.read_queue(topic)
        return len(records) >= count and records

    return wait_until(enough, f"{count} messages in {topic}", 60)


def masked(value):
    """Ids and times differ from run to run, so only their form is compared."""
    return re.sub(r"\b\d{13}\b", "TIME", re.sub(r"\b[0-9A-F]{32}\b", "ID", value))


def described(name, record):
    """Yields what an application can see of a record, with each property by itself. It leaves
    out those that differ in every record."""
    yield name, (record.body, record.flag, record.sys_flag, record.reconsume_times)
    for key, value in record.properties.items():
        if key not in ("__CRC32#", "WAIT") and (key, value) != ("TRACE_ON", "true"):
            yield f"{name}, {key}", masked(value)


def sending(client, topic):
    client.send(topic, "one", 0, {"TAGS": "t", "KEYS": "k", "WAIT": "true"}, flag=5)
    batch = client.send_batch(topic, [("two", {"UNIQ_KEY": "2"}), ("three", {"UNIQ_KEY": "3"})])
    yield "a batch's offset and ids", (batch.queue_offset, batch.msg_id.count(","))
    single, *batched = arrivals(client, topic, 3)
    yield from described("a record", single)
    yield from described("a batch's last record", batched[-1])
    yield "a batch's bodies", [record.body for record in batched]
    yield "no such queue", client.try_send(topic, "x", 9).code
    yield "a bad name", client.try_send("a/b", "x").code
    yield "no such topic", client.try_send("Unknown", "x", defaultTopic="None").code
    yield "the broker's topic", client.try_send("SCHEDULE_TOPIC_XXXX", "x").code
    yield "too large", client.try_send(topic, bytes((4 << 20) + 1)).code
    client.create_topic(topic, perm=4)
    yield "a topic that is not writable", client.try_send(topic, "x").code


def pulling(client, topic):
    for tag, size in (("a", "1"), ("b", "20"), ("a", "300")):
        client.send(topic, size, 0, {"TAGS": tag, "size": size})
    arrivals(client, topic, 3)
    asks = [{"offset": 1}, {"offset": 3}, {"offset": 4}, {"queue": 1}, {"queue": 1, "offset": 2}]
    asks += [{"count": 0}, {"count": 2}, {"tags": "a"}, {"tags": " b || c"}, {"tags": "c"}]
    for sql in ("size > 10", "size BETWEEN 1 AND 20 AND TAGS <> 'b'", "NOT (colour = 'red')"):
        asks.append({"tags": sql, "expressionType": "SQL92"})
    for ask in asks:
        pulled = client.pull(topic, **ask)
        yield str(ask), (pulled.code, pulled.bodies, pulled.next_offset, pulled.max_offset)
    yield "bad SQL", client.try_pull(topic, tags="size >", expressionType="SQL92").code
    yield "no such queue", client.try_pull(topic, 9).code
    yield "no such topic", client.try_pull("Unknown").code


def grouping(client, topic):
    client.heartbeat("one", topic, {topic: subscription(topic, version=5)})
    yield "members", client.consumers(topic)
    yield "an old subscription", client.try_pull(topic, group=topic, tags=None, subVersion=6).code
    yield "another topic", client.try_pull("TBW102", group=topic, tags=None).code
    yield "no offset", client.committed(topic, topic)
    client.send_many(topic, "abc")
    arrivals(client, topic, 3)
    client.commit(topic, topic, 0, 3)
    reset_offsets(client, topic, 0, topic).ok()
    pulled = client.pull(topic, 0, 3, topic)
    yield "after a reset", (pulled.code, pulled.next_offset, client.committed(topic, topic))
    client.create_group(topic, consumeEnable=False)
    yield "a group that is off", client.try_pull(topic, group=topic).code


def locking(client, topic):
    yield "first", lock(client, "a", topic, [0, 1], topic)
    yield "second", lock(client, "b", topic, [1, 2], topic)
    unlock(client, "b", topic, [0], topic)
    unlock(client, "a", topic, [1], topic)
    yield "after unlocking", lock(client, "b", topic, [0, 1], topic)


def retrying(client, topic):
    client.send(topic, "poison")
    send_back(client, arrivals(client, topic, 1)[0], topic, maxReconsumeTimes=1)
    (again,) = arrivals(client, f"%RETRY%{topic}", 1)
    send_back(client, again, topic, maxReconsumeTimes=1)
    (dead,) = arrivals(client, f"%DLQ%{topic}", 1)
    for name, record in (("the retry", again), ("the dead letter", dead)):
        yield from described(name, record)


def delaying(client, topic):
    timer = client.send(topic, "recalled", 0, {"TIMER_DELIVER_MS": now_ms() + 3_600_000})
    fields = {"topic": topic, "recallHandle": timer.frame.fields["recallHandle"]}
    yield "a recall", client.call(Request.RECALL_MESSAGE, fields).code
    client.send(topic, "past", 0, {"TIMER_DELIVER_MS": 1})
    client.send(topic, "top level", 0, {"DELAY": 99})
    client.send(topic, "timer", 0, {"TIMER_DELAY_SEC": 2})
    for record in arrivals(client, topic, 3):
        yield from described(record.body.decode(), record)
    yield "not a time", client.try_send(topic, "x", 0, {"TIMER_DELAY_MS": "soon"}).code


def transactions(client, topic):
    kept, dropped = (send_half(client, topic, body) for body in ("kept", "dropped"))
    yield "decisions", [decide(client, dropped, ROLLBACK).code, decide(client, kept, COMMIT).code]
    (record,) = arrivals(client, topic, 1)
    yield from described("the message", record)
    yield "the message points at its half", record.prepared_offset == kept.log_offset
    decide(client, kept, COMMIT)
    marker = client.send(topic, "marker")
    yield "messages after a repeated commit", marker.queue_offset


def popping(client, topic):
    # Apache's threads may store pipelined sends in either order.
    client.send_many(topic, "ab", window=1)
    arrivals(client, topic, 2)
    a, b = pop(client, topic, topic, hide_ms=5000)
    ack(client, a)
    yield "while invisible", pop(client, topic, topic)

    def redelivered():
        # A busy Apache broker can overlook the acknowledgement, and deliver "a" again too.
        return [got for got in pop(client, topic, topic, wait_ms=1000) if got.body == b.body]

    (again,) = wait_until(redelivered, "a redelivery", 60)
    yield "the redelivery", (again.body, again.record.reconsume_times)
    yield "a redelivery keeps its offset", again.record.queue_offset == b.record.queue_offset
    yield "committed while one is unacknowledged", client.committed(topic, topic)
    yield "changing an acknowledged message", code_of(lambda: hide(client, a, 1000))


SCENARIOS = (sending, pulling, grouping, locking, retrying, delaying, transactions, popping)


def observe(node):
    def play(scenario):
        name = scenario.__name__
        with node.connect() as client:
            client.create_topic(name)
            client.create_group(name)
            return {f"{name}: {what}": seen for what, seen in scenario(client, name)}

    with ThreadPoolExecutor(len(SCENARIOS)) as pool:
        return {what: seen for part in pool.map(play, SCENARIOS) for what, seen in part.items()}


@pytest.mark.jvm
def test_clients_see_the_same_but_for_the_listed_differences(cluster):
    apache = cluster.apache_broker(start=False, **SETTINGS).start(wait=False)
    ours = observe(cluster.node(**SETTINGS))
    apache.wait_ready()
    theirs = observe(apache)
    pairs = {what: (theirs.get(what), ours.get(what)) for what in theirs | ours}
    found = {what: pair for what, pair in pairs.items() if pair[0] != pair[1]}
    assert found == DIFFERENCES, "\n".join(f"{what}: {pair}" for what, pair in found.items())
