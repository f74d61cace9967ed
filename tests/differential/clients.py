"""Scenarios through the official Python SDK."""

import time

from harness.sdk import definition, message
from harness.sdk_programs import ONE_QUICK_RETRY
from harness.waiting import wait_until

from .site import PATIENCE_S, scenario


def take(consumer, count):
    taken = []

    def has_all():
        for got in consumer.receive(1, 60):
            consumer.ack(got)
            taken.append(got)
        return len(taken) >= count

    wait_until(has_all, f"{count} messages", PATIENCE_S)
    return taken


def consumer_of(site, *filter_by):
    """It does not wait for its settings, and the proxy fails a receive that overtakes them."""
    consumer = site.sdk.simple_consumer(site.group, site.topic, *filter_by)
    consumer.await_duration = 5
    assert consumer._init_settings_event.wait(PATIENCE_S)
    return consumer


@scenario()
def normal(site):
    producer = site.sdk.producer(site.topic)
    sent = message(site.topic, b"\0\xffbody", {"città": "Zürich"}, tag="paid", keys="order-1")
    receipt = producer.send(sent)
    (got,) = take(consumer_of(site), 1)
    yield "receipt", [receipt.offset, got.message_id == receipt.message_id]
    for name in "body", "tag", "keys", "properties", "delivery_attempt", "corrupted", "born_host":
        yield name, getattr(got, name)
    (record,) = site.client.read_queue(site.topic)
    usual = {"CLUSTER", "MSG_REGION", "UNIQ_KEY", "__BORNHOST", "KEYS", "TAGS", "città"}
    yield "the usual properties", sorted(usual & set(record.properties))
    yield "the broker's properties", sorted(set(record.properties) - usual)


def filtered(site, *filter_by):
    producer = site.sdk.producer(site.topic)
    for tag, price in [("a", 1), ("b", 20), ("c", 300)]:
        producer.send(message(site.topic, tag.encode(), {"price": str(price)}, tag=tag))
    yield "bodies", [got.body for got in take(consumer_of(site, *filter_by), 2)]


@scenario()
def tag_filter(site):
    yield from filtered(site, "a||c")


@scenario()
def sql_filter(site):
    yield from filtered(site, "price > 10", definition.SQL)


@scenario("DELAY")
def delay(site):
    producer, consumer = site.sdk.producer(site.topic), consumer_of(site)
    due = int(time.time()) + 10
    recalled = producer.send(message(site.topic, b"recalled", delivery_timestamp=due))
    producer.send(message(site.topic, b"kept", delivery_timestamp=due + 2))
    yield (
        "recall",
        producer.recall_message(site.topic, recalled.recall_handle) == recalled.message_id,
    )
    (got,) = take(consumer, 1)
    yield "delivered", [got.body, got.delivery_timestamp - due * 1000, got.message_type]
    yield "properties", got.properties


@scenario("TRANSACTION")
def transaction(site):
    producer = site.sdk.producer(
        site.topic, decide=lambda asked: asked.body in (b"done", b"orphan")
    )
    for body, end in [(b"undone", "rollback"), (b"done", "commit"), (b"no", ""), (b"orphan", "")]:
        begun = producer.begin_transaction()
        producer.send(message(site.topic, body), begun)
        if end:
            getattr(begun, end)()
    taken = take(consumer_of(site), 2)
    yield "bodies", [got.body for got in taken]
    yield "types", [got.message_type for got in taken]
    yield "properties", sorted({name for got in taken for name in got.properties})


@scenario("PRIORITY", queues=4)
def priority(site):
    producer = site.sdk.producer(site.topic)
    for level in [1, 0, 9, 2]:
        producer.send(message(site.topic, b"job", priority=level))
    yield "order", [got.priority for got in take(consumer_of(site), 4)]


def dead_letter(site):
    letters = f"%DLQ%{site.group}"
    wait_until(lambda: letters in site.client.topics(), "a dead letter", PATIENCE_S)
    return wait_until(lambda: site.client.read_queue(letters), "a dead letter")[0]


@scenario(**ONE_QUICK_RETRY)
def push_retry(site):
    seen = []
    site.sdk.producer(site.topic).send(message(site.topic, b"bad"))
    site.sdk.push_consumer(site.group, site.topic, seen.append)
    yield "dead letter", dead_letter(site).body
    yield "attempts", [got.delivery_attempt for got in seen]
    yield "topics", [got.topic for got in seen]


@scenario("FIFO", queues=4, consumeMessageOrderly=True, **ONE_QUICK_RETRY)
def push_fifo(site):
    seen = {f"order-{i}": [] for i in range(3)}

    def handle(got):
        seen[got.message_group].append(int(got.body))
        return (got.message_group, got.body) != ("order-0", b"1")

    producer = site.sdk.producer(site.topic)
    for step in range(4):
        for group in seen:
            producer.send(message(site.topic, b"%d" % step, message_group=group))
    site.sdk.push_consumer(site.group, site.topic, handle)
    wait_until(lambda: all(3 in steps for steps in seen.values()), "the last steps", PATIENCE_S)
    yield "order", seen
    yield "dead letter", dead_letter(site).body
    yield "queues", [site.client.max_offset(site.topic, queue) for queue in range(4)]
