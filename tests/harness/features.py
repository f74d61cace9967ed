"""Locks, transactions, retries and POP on the wire, as the Java client speaks them."""

import base64
from dataclasses import dataclass

from .client import GROUP, now_ms
from .codes import Request, Response
from .groups import wait_settled
from .records import Record, decode_records

COMMIT, ROLLBACK, UNKNOWN = 8, 12, 0
PRODUCERS = "test_producer"


def fail_over(cluster, nodes):
    """Kills the master of a controlled group, [master, slave, ...], and returns the next one."""
    nodes[0].kill()
    return wait_settled(cluster, nodes[1:])


def lock(client, holder, topic, queues, group=GROUP, code=Request.LOCK_BATCH_MQ):
    """Returns the ids of the queues that `holder` now has."""
    wanted = [{"topic": topic, "brokerName": "broker-a", "queueId": queue} for queue in queues]
    body = {"consumerGroup": group, "clientId": holder, "mqSet": wanted}
    answer = client.call(code, body=body).ok()
    return sorted(queue["queueId"] for queue in answer.json()["lockOKMQSet"]) if answer.body else []


def unlock(client, holder, topic, queues, group=GROUP):
    lock(client, holder, topic, queues, group, Request.UNLOCK_BATCH_MQ)


def send_half(client, topic, body, properties=None, **options):
    properties = {"TRAN_MSG": "true", "PGROUP": PRODUCERS, **(properties or {})}
    return client.send(topic, body, properties=properties, sysFlag=4, **options)


def decide(client, half, decision, **given):
    """`half` is what send_half returned, or a check from the broker. Returns the answer."""
    if hasattr(half, "log_offset"):
        fields = {"tranStateTableOffset": half.queue_offset, "commitLogOffset": half.log_offset}
    else:
        fields = {key: half.fields[key] for key in ("tranStateTableOffset", "commitLogOffset")}
    fields |= {"producerGroup": PRODUCERS, "commitOrRollback": decision, "msgId": "unused"}
    return client.call(Request.END_TRANSACTION, fields | {"fromTransactionCheck": False} | given)


def send_back(client, record, group=GROUP, level=0, **given):
    fields = {"offset": record.log_offset, "group": group, "delayLevel": level}
    client.call(Request.CONSUMER_SEND_MSG_BACK, fields | {"originTopic": record.topic} | given).ok()


def reset_offsets(client, topic, time_ms, group=GROUP, **given):
    fields = {"topic": topic, "group": group, "timestamp": time_ms, "isForce": True}
    return client.call(Request.INVOKE_BROKER_TO_RESET_OFFSET, fields | given)


@dataclass
class Popped:
    record: Record
    group: str
    pop_ms: int
    invisible_ms: int
    mark: int

    @property
    def body(self):
        return self.record.body

    def fields(self):
        topic, queue, offset = self.record.topic, self.record.queue_id, self.record.queue_offset
        handle = (offset, self.pop_ms, self.invisible_ms, self.mark, 0, "broker-a", queue, offset)
        where = {"consumerGroup": self.group, "topic": topic, "queueId": queue, "offset": offset}
        return where | {"extraInfo": " ".join(map(str, handle))}

    def renewed(self, answer):
        numbers = (int(answer.fields[key]) for key in ("popTime", "invisibleTime", "reviveQid"))
        return Popped(self.record, self.group, *numbers)


def start_pop(client, topic, group=GROUP, queue=-1, count=32, hide_ms=60_000, wait_ms=0, **given):
    fields = {"consumerGroup": group, "topic": topic, "queueId": queue, "maxMsgNums": count}
    fields |= {"invisibleTime": hide_ms, "pollTime": wait_ms, "bornTime": now_ms(), "initMode": 0}
    return client.start(Request.POP_MESSAGE, fields | given)


def finish_pop(client, opaque, group=GROUP):
    answer = client.finish(opaque).ok(Response.POLLING_TIMEOUT)
    records = decode_records(answer.body)
    return [Popped(record, group, 0, 0, 0).renewed(answer) for record in records]


def pop(client, topic, group=GROUP, **options):
    return finish_pop(client, start_pop(client, topic, group, **options), group)


def ack(client, *messages):
    for message in messages:
        client.call(Request.ACK_MESSAGE, message.fields()).ok()


def ack_together(client, messages):
    """The messages are of one pop and one queue."""
    first = messages[0]
    start = first.record.queue_offset
    bits = sum(1 << message.record.queue_offset - start for message in messages)
    text = base64.b64encode(bits.to_bytes(bits.bit_length() // 8 + 1, "little")).decode()
    acks = {"c": first.group, "t": first.record.topic, "r": "0", "q": first.record.queue_id}
    acks |= {"so": start, "rq": first.mark, "pt": first.pop_ms, "it": first.invisible_ms, "b": text}
    client.call(Request.BATCH_ACK_MESSAGE, body={"brokerName": "broker-a", "acks": [acks]}).ok()


def hide(client, message, hide_ms):
    """Returns the message with its new handle."""
    fields = message.fields() | {"invisibleTime": hide_ms}
    return message.renewed(client.call(Request.CHANGE_MESSAGE_INVISIBLETIME, fields).ok())
