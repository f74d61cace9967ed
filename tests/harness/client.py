"""What producers, consumers and administrators ask of a node."""

import time
import uuid
from dataclasses import dataclass

from .codes import Request, Response
from .records import decode_records, encode_batch, encode_properties, java_hash
from .remoting import Connection, Frame

SEND_FIELDS = (
    "producerGroup topic defaultTopic defaultTopicQueueNums queueId sysFlag bornTimestamp flag "
    "properties reconsumeTimes unitMode maxReconsumeTimes batch"
).split()
PULL_COMMITS, PULL_SUSPENDS, PULL_HAS_SUBSCRIPTION = 1, 2, 4
PULL_RESULTS = (
    Response.PULL_NOT_FOUND,
    Response.PULL_RETRY_IMMEDIATELY,
    Response.PULL_OFFSET_MOVED,
)
GROUP = "test_group"
STALE, STALE_AT_MOST_S = "may hold messages that its group has deleted", 5


def once_fresh(ask):
    """A slave is stale for a moment after each deletion and each start of a master."""
    deadline = time.monotonic() + STALE_AT_MOST_S
    while STALE in ((answer := ask()).remark or "") and time.monotonic() < deadline:
        time.sleep(0.02)
    return answer


def now_ms():
    return time.time_ns() // 1_000_000


@dataclass
class Sent:
    queue_id: int
    queue_offset: int
    msg_id: str
    frame: Frame

    @classmethod
    def of(cls, frame):
        """Raises Refused unless the answer is SEND_OK."""
        fields = frame.ok().fields
        return cls(int(fields["queueId"]), int(fields["queueOffset"]), fields["msgId"], frame)

    @property
    def log_offset(self):
        return int(self.msg_id.split(",")[0][-16:], 16)


@dataclass
class Pulled:
    code: int
    records: list
    next_offset: int
    min_offset: int
    max_offset: int
    frame: Frame

    @classmethod
    def of(cls, frame):
        """Raises Refused unless the answer is one of a pull's four normal results."""
        fields = frame.ok(*PULL_RESULTS).fields
        offsets = (int(fields[key]) for key in ("nextBeginOffset", "minOffset", "maxOffset"))
        return cls(frame.code, decode_records(frame.body), *offsets, frame)

    @property
    def bodies(self):
        return [record.body for record in self.records]


class Broker(Connection):
    """A connection to a node. The methods raise Refused on an error code, except start_*, which
    return an opaque for finish(), and try_*, which return the frame. Keyword arguments in
    camelCase replace header fields."""

    def start_send(self, topic, body, queue=0, properties=None, code=None, oneway=False, **given):
        """`properties` is a dict, to which a UNIQ_KEY is added, or encoded text."""
        if not isinstance(properties, str):
            properties = {"UNIQ_KEY": uuid.uuid4().hex.upper(), **(properties or {})}
        values = ("test_producer", topic, "TBW102", 4, queue, 0, now_ms(), 0)
        values += (encode_properties(properties), 0, False, None, False)
        fields = dict(zip(SEND_FIELDS, values, strict=True)) | given
        if code not in (Request.SEND_MESSAGE, Request.SEND_REPLY_MESSAGE):
            short = dict(zip(SEND_FIELDS, "abcdefghijklm", strict=True))
            fields = {short.get(key, key): value for key, value in fields.items()}
        return self.start(code or Request.SEND_MESSAGE_V2, fields, body, oneway)

    def try_send(self, *args, **options):
        return self.finish(self.start_send(*args, **options))

    def send(self, *args, **options):
        return Sent.of(self.try_send(*args, **options))

    def send_many(self, topic, bodies, window=64, **options):
        """Pipelines single sends."""
        bodies, sent = list(bodies), []
        for at in range(0, len(bodies), window):
            started = [self.start_send(topic, body, **options) for body in bodies[at : at + window]]
            sent += [Sent.of(self.finish(opaque)) for opaque in started]
        return sent

    def start_batch(self, topic, messages, queue=0, code=Request.SEND_BATCH_MESSAGE, **options):
        """Each message is a body or a pair (body, properties)."""
        body = encode_batch(messages)
        return self.start_send(topic, body, queue, "WAIT\x01true\x02", code, batch=True, **options)

    def try_batch(self, *args, **options):
        return self.finish(self.start_batch(*args, **options))

    def send_batch(self, *args, **options):
        return Sent.of(self.try_batch(*args, **options))

    def start_pull(
        self, topic, queue=0, offset=0, group=GROUP, count=32, wait_ms=0, tags="*", **given
    ):
        """With tags=None the subscription is the heartbeat's. commitOffset= commits."""
        flag = PULL_COMMITS if "commitOffset" in given else 0
        flag |= (PULL_SUSPENDS if wait_ms else 0) | (PULL_HAS_SUBSCRIPTION if tags else 0)
        fields = {
            "consumerGroup": group,
            "topic": topic,
            "queueId": queue,
            "queueOffset": offset,
            "maxMsgNums": count,
            "sysFlag": flag,
            "commitOffset": 0,
            "suspendTimeoutMillis": wait_ms,
            "subscription": tags,
            "subVersion": 0,
            "expressionType": "TAG",
        }
        return self.start(Request.PULL_MESSAGE, fields | given)

    def try_pull(self, *args, **options):
        return self.finish(self.start_pull(*args, **options))

    def pull(self, *args, **options):
        return Pulled.of(once_fresh(lambda: self.try_pull(*args, **options)))

    def read_queue(self, topic, queue=0, offset=0, **options):
        """Returns every record that the queue has from `offset` on."""
        records = []
        while True:
            pulled = self.pull(topic, queue, offset, **options)
            records += pulled.records
            if pulled.code == Response.PULL_NOT_FOUND or pulled.next_offset == offset:
                return records
            offset = pulled.next_offset

    def _offset(self, code, topic, queue, **fields):
        answer = self.call(code, {"topic": topic, "queueId": queue, **fields})
        return int(answer.ok().fields["offset"])

    def max_offset(self, topic, queue=0):
        return self._offset(Request.GET_MAX_OFFSET, topic, queue)

    def min_offset(self, topic, queue=0):
        return self._offset(Request.GET_MIN_OFFSET, topic, queue)

    def offset_at(self, topic, queue, time_ms, **given):
        code = Request.SEARCH_OFFSET_BY_TIMESTAMP
        return self._offset(code, topic, queue, timestamp=time_ms, **given)

    def commit(self, group, topic, queue, offset):
        fields = {"consumerGroup": group, "topic": topic, "queueId": queue, "commitOffset": offset}
        self.call(Request.UPDATE_CONSUMER_OFFSET, fields).ok()

    def committed(self, group, topic, queue=0):
        """Returns the group's offset, or None if it has none."""
        fields = {"consumerGroup": group, "topic": topic, "queueId": queue}
        answer = self.call(Request.QUERY_CONSUMER_OFFSET, fields | {"setZeroIfNotFound": False})
        answer.ok(Response.QUERY_NOT_FOUND)
        return None if answer.code else int(answer.fields["offset"])

    def view(self, log_offset):
        answer = once_fresh(lambda: self.call(Request.VIEW_MESSAGE_BY_ID, {"offset": log_offset}))
        return decode_records(answer.ok().body)[0]

    def query(self, topic, key, begin_ms=0, end_ms=2**63 - 1, count=64, unique=False):
        fields = {"topic": topic, "key": key, "maxNum": count, "_UNIQUE_KEY_QUERY": unique}
        fields |= {"beginTimestamp": begin_ms, "endTimestamp": end_ms}
        answer = once_fresh(lambda: self.call(Request.QUERY_MESSAGE, fields))
        return decode_records(answer.ok(Response.QUERY_NOT_FOUND).body)

    def create_topic(self, topic, queues=4, perm=6, **given):
        fields = {"topic": topic, "defaultTopic": "TBW102", "perm": perm, "order": False}
        fields |= {"readQueueNums": queues, "writeQueueNums": queues}
        fields |= {"topicFilterType": "SINGLE_TAG", "topicSysFlag": 0}
        self.call(Request.UPDATE_AND_CREATE_TOPIC, fields | given).ok()

    def delete_topic(self, topic):
        self.call(Request.DELETE_TOPIC_IN_BROKER, {"topic": topic}).ok()

    def topics(self):
        return self.call(Request.GET_ALL_TOPIC_CONFIG).ok().json()["topicConfigTable"]

    def create_group(self, group, **given):
        body = {"groupName": group, **given}
        self.call(Request.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, body=body).ok()

    def groups(self):
        answer = self.call(Request.GET_ALL_SUBSCRIPTIONGROUP_CONFIG)
        return answer.ok().json()["subscriptionGroupTable"]

    def settings(self):
        lines = self.call(Request.GET_BROKER_CONFIG).ok().body.decode().splitlines()
        return dict(line.split("=", 1) for line in lines if "=" in line)

    def runtime_info(self):
        return self.call(Request.GET_BROKER_RUNTIME_INFO).ok().json()["table"]

    def wait_until_taken(self):
        """Returns once the node has taken up the requests that were started here. Without this, a
        later request on another connection may overtake them."""
        self.runtime_info()

    def heartbeat(self, client_id, group=None, subscriptions=None, producer_group=None, **given):
        """`subscriptions` maps topics to tag expressions, or to subscription() results."""
        consumer = {
            "groupName": group,
            "consumeType": "CONSUME_PASSIVELY",
            "messageModel": "CLUSTERING",
            "consumeFromWhere": "CONSUME_FROM_FIRST_OFFSET",
            "unitMode": False,
            "subscriptionDataSet": [
                wanted if isinstance(wanted, dict) else subscription(topic, wanted)
                for topic, wanted in (subscriptions or {}).items()
            ],
        }
        body = {
            "clientID": client_id,
            "consumerDataSet": [consumer | given] if group else [],
            "producerDataSet": [{"groupName": producer_group}] if producer_group else [],
        }
        return self.call(Request.HEART_BEAT, body=body).ok()

    def consumers(self, group):
        answer = self.call(Request.GET_CONSUMER_LIST_BY_GROUP, {"consumerGroup": group})
        answer.ok(Response.SYSTEM_ERROR)
        return [] if answer.code else sorted(answer.json()["consumerIdList"])


def subscription(topic, expression="*", kind="TAG", version=1):
    has_tags = kind == "TAG" and expression != "*"
    tags = [tag.strip() for tag in expression.split("||")] if has_tags else []
    return {
        "topic": topic,
        "subString": expression,
        "tagsSet": tags,
        "codeSet": [java_hash(tag) for tag in tags],
        "subVersion": version,
        "expressionType": kind,
        "classFilterMode": False,
    }
