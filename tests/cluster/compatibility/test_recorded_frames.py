"""Replays requests recorded from Apache RocketMQ 4.9.8, and compares the answers' shapes."""

import json

import pytest
from harness import SHARED, Frame, Request, decode_records, wait_until
from harness.paths import NO_SHARED
from harness.remoting import ONEWAY

FRAMES = SHARED / "reference" / "frames-4.9.8.jsonl"
# Maps whose keys are data, such as names.
TABLES = {"brokerAddrTable", "clusterAddrTable", "offsetTable", "subscriptionTable", "brokerAddrs"}
# A node does not measure a group's rate, and gives no figure rather than a false one.
NOT_GIVEN = {"body/consumeTps: number"}


def recorded():
    """Returns (case, receiver, request, answer or None) for each request to a server."""
    lines = [json.loads(text) for text in FRAMES.read_text().splitlines()]
    frames = {(line["case"], line["direction"]): bytes.fromhex(line["hex"]) for line in lines}
    return [
        (
            line["case"],
            line["to"],
            bytes.fromhex(line["hex"]),
            frames.get((line["case"], "response")),
        )
        for line in lines
        if line["direction"] == "request" and line["to"] != "client"
    ]


def shape(value, path=""):
    """The set of paths in a JSON value, each with the kind of value at its end."""
    if isinstance(value, dict):
        is_table = path.rsplit("/", 1)[-1] in TABLES
        parts = (shape(item, f"{path}/{'*' if is_table else key}") for key, item in value.items())
        return {path}.union(*parts)
    if isinstance(value, list):
        return {f"{path}[]"}.union(*(shape(item, f"{path}/*") for item in value))
    return {f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"}


def shape_of_answer(frame):
    found = {f"code {frame.code}", f"binary {frame.binary}"} | shape(frame.fields, "header")
    if frame.body.startswith(b"{"):
        return found | shape(frame.json(), "body")
    return found | {f"record of {record.topic}" for record in decode_records(frame.body)}


class Replay:
    """Sends the recorded requests, with what the recording leaves out before some of them."""

    def __init__(self, nameserver, node, spare_nameserver):
        self.node = node
        self.clients = {"namesrv": nameserver.connect(), "broker": node.connect()}
        # The recorded broker registers apart, so that it does not displace the real one.
        self.clients["spare"] = spare_nameserver.connect()
        for topic in ("CapPush", "CapTx"):
            node.client.create_topic(topic, queues=1)

    def prepare(self, case, request):
        helper = self.node.client
        if case == "pull_longpoll_wakeup":
            helper.send("CapTopic", "wakes the pull")
        elif case == "pull_push_consumer":
            helper.send("CapPush", "pushed", properties={"TAGS": "TagA"})
            helper.commit("cap_push", "CapPush", 0, 0)
            request.fields["subVersion"] = 0
        elif case == "view_by_id":
            request.fields["offset"] = helper.pull("CapTopic").records[0].log_offset
        elif case == "send_back":
            request.fields["offset"] = helper.pull("CapPush").records[0].log_offset
        elif case == "query_by_key":
            wait_until(lambda: helper.query("CapTopic", "k1"), "the index to catch up")
        elif case == "query_by_uniq_key":
            request.fields["beginTimestamp"] = 0

    def play(self, case, receiver, data):
        request = Frame.decode(data)
        self.prepare(case, request)
        client = self.clients[receiver]
        client.write(data if request == Frame.decode(data) else request.encode())
        return None if request.flag & ONEWAY else client.finish(request.opaque)


@pytest.mark.skipif(not FRAMES.exists(), reason=NO_SHARED)
def test_answers_have_all_that_apaches_have(cluster, nameserver, node):
    replay, missing = Replay(nameserver, node, cluster.nameserver()), {}
    for case, receiver, request, expected in recorded():
        if Frame.decode(request).code in (Request.REGISTER_BROKER, Request.UNREGISTER_BROKER):
            receiver = "spare"
        answer = replay.play(case, receiver, request)
        if expected:
            lacks = shape_of_answer(Frame.decode(expected)) - shape_of_answer(answer) - NOT_GIVEN
            if lacks:
                missing[case] = (sorted(lacks), answer.code, answer.remark)
    assert not missing, "\n".join(f"{case}: {what}" for case, what in missing.items())
