"""Plays the official clients' stories, each a whole use of one feature, against any broker."""

from .codes import Request
from .waiting import wait_until

SETTINGS = {
    "messageDelayLevel": "1s 1s 1s 1s 1s 1s",
    "transactionTimeOut": 3000,
    "transactionCheckInterval": 1000,
    "transactionCheckMax": 1000,
    "traceTopicEnable": True,
}
POP_STORIES = ("Popped", "PoppedInOrder")


def prepare(node, name, attributes):
    topic, group = f"{name}Topic", f"{name}Group"
    node.client.create_topic(topic, 2, attributes=attributes.get(name, ""))
    node.client.create_group(group)
    node.client.create_topic(f"%RETRY%{group}", 1)
    if name in POP_STORIES:
        mode = {"topic": topic, "consumerGroup": group, "mode": "POP", "popShareQueueNum": 0}
        node.client.call(Request.SET_MESSAGE_REQUEST_MODE, body=mode).ok()
    patience = {"heartbeatMs": 1000, "apiTimeoutMs": 30_000}
    return {"topic": topic, "group": group, "node": node.address} | patience


def dead_letters(node, name, _count):
    records = wait_until(lambda: node.client.read_queue(f"%DLQ%{name}Group"), "a dead letter")
    return [f"{record.body.decode()} from {record.properties['RETRY_TOPIC']}" for record in records]


def traces(node, name, count):
    def found():
        records = node.client.read_queue("RMQ_SYS_TRACE_TOPIC")
        entries = [entry for record in records for entry in record.body.decode().split("\x02")]
        fields = [entry.split("\x01") for entry in entries if name in entry]
        kinds = {f"{each[0]} in {each[2]}" for each in fields if each[0] != "SubAfter"}
        return len(kinds) >= count and sorted(kinds)

    return wait_until(found, "the traces", 90)


# What a story leaves on the broker, where an operator would look.
AFTERMATHS = {"dead letters": dead_letters, "traces": traces}


def play(cluster, node, driver, expected, attributes=None, **common):
    """Runs the stories named in `expected` side by side. Returns what each observed, and then any
    aftermath that `expected` has as a dict."""
    arguments = {name: prepare(node, name, attributes or {}) for name in expected}
    for given in arguments.values():
        retry = f"%RETRY%{given['group']}"
        wait_until(lambda retry=retry: cluster.nameservers[0].route(retry), "the routes")
    runs = {name: driver.start(name, **arguments[name], **common) for name in expected}
    observed = {}
    for name, run in runs.items():
        wanted = [
            pair for item in expected[name] if isinstance(item, dict) for pair in item.items()
        ]
        run.wait_for("observed", len(expected[name]) - len(wanted))
        aftermath = [{key: AFTERMATHS[key](node, name, len(lines))} for key, lines in wanted]
        observed[name] = [event["value"] for event in run.events("observed")] + aftermath
    return observed
