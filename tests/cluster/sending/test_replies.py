"""Request-reply and traces, which keep no state of their own, across a failover."""

from harness import Request, Response
from harness.features import fail_over
from harness.groups import bodies, controlled_group

TRACE_TOPIC = "RMQ_SYS_TRACE_TOPIC"


def start_reply(client, request):
    properties = {key: request.properties[key] for key in ("CORRELATION_ID", "REPLY_TO_CLIENT")}
    topic = request.properties["CLUSTER"] + "_REPLY_TOPIC"
    return client.start_send(topic, "pong", 0, properties, Request.SEND_REPLY_MESSAGE_V2)


def test_a_request_to_a_killed_master_is_answered_through_the_next(cluster):
    nodes = controlled_group(cluster)
    nodes[0].client.send("Calls", "ping", 0, {"CORRELATION_ID": "7", "REPLY_TO_CLIENT": "caller"})
    master = fail_over(cluster, nodes)
    replier, caller = master.connect(), master.connect()
    (request,) = replier.read_queue("Calls")
    early = replier.finish(start_reply(replier, request))
    assert early.code == Response.SYSTEM_ERROR and "not connected" in early.remark

    caller.heartbeat("caller", producer_group="callers")
    reply = start_reply(replier, request)
    pushed = caller.next_request(Request.PUSH_REPLY_MESSAGE_TO_CLIENT)
    assert pushed.body == b"pong" and "CORRELATION_ID\x017" in pushed.fields["properties"]
    caller.answer(pushed)
    replier.finish(reply).ok()


def test_the_next_master_has_the_traces_and_takes_more(cluster):
    nodes = controlled_group(cluster, traceTopicEnable=True, autoCreateTopicEnable=False)
    nodes[0].client.send(TRACE_TOPIC, "before")
    master = fail_over(cluster, nodes)
    master.client.send(TRACE_TOPIC, "after")
    assert bodies(master, TRACE_TOPIC) == [b"before", b"after"]


def test_trace_on_false_tells_consumers_too(cluster):
    client = cluster.node(traceOn=False).client
    sent = client.send("Orders", "quiet", 0, {"TRACE_ON": "true"})
    assert sent.frame.fields["TRACE_ON"] == "false"
    assert client.read_queue("Orders")[0].properties["TRACE_ON"] == "false"
