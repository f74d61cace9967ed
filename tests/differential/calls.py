"""Scenarios of single calls, for what an SDK hides or would refuse to send."""

import time
import zlib

from google.protobuf.json_format import MessageToDict
from harness.sdk import grpc, wire_message

from .site import scenario

HOUR_S = 3600
TRANSACTION = 4


@scenario()
def bad_sends(site):
    yield "an empty body", site.send(b"")
    yield "a body over 4 MiB", site.send(bytes((4 << 20) + 1))
    yield "an unknown topic", site.send(topic="Unknown")
    yield "a topic with a space", site.send(topic="a b")
    yield "a system topic", site.send(topic="SCHEDULE_TOPIC_XXXX")
    yield "no message id", site.send(message_id="")
    yield "a tag with a bar", site.send(tag="a|b")
    yield "a tag with a control character", site.send(tag="a\1b")
    yield "a tag with a tab", site.send(tag="a\tb")
    yield "an empty key", site.send(keys=[""])
    yield "a system property", site.send(properties={"KEYS": "a"})
    yield "an empty property", site.send(properties={"a": ""})
    yield "129 properties", site.send(properties={f"p{i}": "v" for i in range(129)})
    yield "17 KiB of properties", site.send(properties={"a": "v" * (17 << 10)})
    yield "33 KiB of properties", site.send(properties={"a": "v" * (33 << 10)})
    yield "the wrong type", site.send(message_group="g")
    yield "no messages", site.code("SendMessage")


@scenario("FIFO", queues=4, consumeMessageOrderly=True)
def fifo(site):
    yield "a message group of 65 bytes", site.send(message_group="g" * 65)
    yield "no message group", site.send()
    answer = site.bare.call("QueryAssignment", **asking(site), group={"name": site.group})
    yield "assignments", [each.message_queue.id for each in answer.assignments]
    yield "fifo in the settings", site.subscribe(client_type=2).settings.subscription.fifo


@scenario("DELAY")
def delays(site):
    def send(ahead_s):
        return site.send(delivery_timestamp={"seconds": int(time.time()) + ahead_s})

    yield "in the past", send(-HOUR_S)
    yield "two days ahead", send(48 * HOUR_S)
    yield "two years ahead", send(2 * 366 * 24 * HOUR_S)
    yield "a wrong recall handle", site.code("RecallMessage", **site.where, recall_handle="wrong")


@scenario("TRANSACTION")
def decisions(site):
    half = wire_message(site.topic, b"x", message_id="01AB", message_type=TRANSACTION)
    given = site.bare.call("SendMessage", messages=[half]).entries[0].transaction_id
    end = site.where | {"message_id": "01AB", "resolution": 1}
    yield "a wrong id", site.code("EndTransaction", **end, transaction_id="wrong")
    yield "no id", site.code("EndTransaction", **end)
    yield "a commit", site.code("EndTransaction", **end, transaction_id=given)
    yield "a second commit", site.code("EndTransaction", **end, transaction_id=given)


def asking(site, topic=None):
    endpoints = {"scheme": 1, "addresses": [{"host": "127.0.0.1", "port": site.node.port - 1}]}
    return {"topic": {"name": topic or site.topic}, "endpoints": endpoints}


@scenario(queues=2)
def routes(site):
    queues = site.bare.call("QueryRoute", **asking(site)).message_queues
    yield "queues", [(q.id, q.permission, q.broker.name, *q.accept_message_types) for q in queues]
    yield "an unknown topic", site.code("QueryRoute", **asking(site, "Unknown"))
    yield "a topic with a space", site.code("QueryRoute", **asking(site, "a b"))
    answer = site.bare.call("QueryAssignment", **asking(site), group={"name": site.group})
    yield "assignments", [each.message_queue.id for each in answer.assignments]
    nameless = site.sdk.bare(site.node, x_mq_client_id=None)
    yield "no client id", nameless.call("QueryRoute", **asking(site)).status.code
    yield "GetOffset", site.code("GetOffset")


@scenario()
def producer_settings(site):
    answer = site.settings(client_type=1, publishing={"topics": [site.where["topic"]]})
    yield "publishing", MessageToDict(answer.settings.publishing)
    yield "backoff", MessageToDict(answer.settings.backoff_policy)
    yield "heartbeat", site.code("Heartbeat", client_type=1)
    yield "termination", site.code("NotifyClientTermination")


@scenario()
def consumer_settings(site):
    answer = site.subscribe(client_type=2)
    subscription = MessageToDict(answer.settings.subscription)
    lite = ("liteSubscriptionQuota", "maxLiteTopicSize")
    yield "lite limits", [subscription.pop(name, 0) for name in lite]
    yield "subscription", subscription
    yield "backoff", MessageToDict(answer.settings.backoff_policy)
    try:
        yield "a new group", site.subscribe(group="never_created").status.code
    except grpc.RpcError as error:
        yield "a new group", error.code().name


@scenario()
def bad_receives(site):
    site.subscribe()
    yield "nothing there", site.poll()[0]
    yield "a poll of 1 s", site.poll(long_polling_timeout={"seconds": 1})[0]
    yield "hidden for 1 s", site.poll(invisible_duration={"seconds": 1})[0]
    yield "hidden for 13 hours", site.poll(invisible_duration={"seconds": 13 * HOUR_S})[0]
    yield "an unknown topic", site.poll("Unknown")[0]
    yield "bad SQL", site.poll(filter_expression={"type": 2, "expression": "a >"})[0]
    yield "a group with a space", site.poll(group={"name": "a b"})[0]
    for _ in range(40):
        site.send()
    code, messages = site.poll(batch_size=100)
    yield "a batch of 100", [code, len(messages)]


@scenario()
def handles(site):
    names = site.where | {"group": {"name": site.group}}

    def ack(handle):
        return site.code("AckMessage", **names, entries=[{"receipt_handle": handle}])

    def change(handle, seconds):
        fields = names | {"receipt_handle": handle, "invisible_duration": {"seconds": seconds}}
        return site.bare.call("ChangeInvisibleDuration", **fields)

    site.subscribe()
    first = site.send_and_receive().system_properties
    yield "ack of a wrong handle", ack("wrong")
    yield "change of a wrong handle", change("wrong", 1).status.code
    shortened = change(first.receipt_handle, 1)
    yield "change", shortened.status.code
    again = site.next_message().system_properties
    yield "delivered again", [again.message_id, again.delivery_attempt]
    yield "ack of an outdated handle", ack(shortened.receipt_handle)
    yield "change of an outdated handle", change(shortened.receipt_handle, 1).status.code
    outdated = names | {"receipt_handle": shortened.receipt_handle}
    yield (
        "dead letter of an outdated handle",
        site.code("ForwardMessageToDeadLetterQueue", **outdated),
    )
    yield "ack", ack(again.receipt_handle)
    yield "a second ack", ack(again.receipt_handle)


@scenario()
def deliveries(site):
    site.subscribe()
    got = site.send_and_receive(keys=["a b", "c"], trace_context="00-1", born_host="shop")
    system = got.system_properties
    yield "fields", sorted(field.name for field, _ in system.ListFields())
    yield "values", [*system.keys, system.trace_context, system.born_host, system.message_type]
    yield "digest", system.body_digest.type
    yield "properties", dict(got.user_properties)

    properties = {"UNIQ_KEY": "ID2", "TAGS": "paid", "KEYS": "a b", "price": "3"}
    site.client.send(site.topic, zlib.compress(b"text"), properties=properties, sysFlag=0x301)
    got = site.next_message()
    system = got.system_properties
    yield "from remoting", [system.message_id, system.tag, *system.keys, dict(got.user_properties)]
    yield "its body", [system.body_encoding, zlib.decompress(got.body)]
    delayed = {"DELAY": "1", "UNIQ_KEY": "ID3"}
    yield (
        "another type by remoting",
        site.client.try_send(site.topic, b"x", properties=delayed).code,
    )
