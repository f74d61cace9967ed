"""A node and its nameserver with every feature in flight: what to leave in their stores, and what a
later release must find there."""

import json
import shutil
from pathlib import Path

from harness import wait_until
from harness.client import now_ms
from harness.codes import Request
from harness.faults import Disk
from harness.features import (
    COMMIT,
    PRODUCERS,
    ROLLBACK,
    ack,
    decide,
    lock,
    pop,
    reset_offsets,
    send_back,
    send_half,
)
from harness.groups import bodies

STORES = Path(__file__).parents[1] / "stores"
MODES = {"fixed": {}, "controller": {"enableControllerMode": True, "minInSyncReplicas": 1}}
SETTINGS = {
    "mappedFileSizeCommitLog": 16_384,
    "mappedFileSizeConsumeQueue": 400,
    "maxHashSlotNum": 16,
    "maxIndexNum": 200,
    "messageDelayLevel": "1s 10m",
    "transactionTimeOut": 600_000,
    "transactionCheckInterval": 200,
    "queueLockTimeout": 600_000,
}
WAIT_MS, RECALL = 600_000, 370
KV = {"namespace": "ORDER_TOPIC_CONFIG", "key": "Ordered"}


def make_servers(cluster, mode):
    nameserver = cluster.nameserver(False, enableControllerInNamesrv=mode == "controller")
    nameserver.settings["controllerStorePath"] = nameserver.store / "controller"
    return nameserver, cluster.node(False, **SETTINGS | MODES[mode])


def leave_in_flight(client, topic):
    """Returns what the check needs to know."""
    client.create_topic(topic, 8, attributes="+dedup.window.ms=3600000")
    client.create_group(topic, retryMaxTimes=3)
    client.send_batch(topic, [(f"order {n}", {"KEYS": f"key-{n}", "TAGS": "t"}) for n in range(4)])
    once = client.send(topic, "once", 1, {"UNIQ_KEY": "C0FFEE"})
    client.commit(topic, topic, 0, 3)
    client.commit(f"{topic}_reset", topic, 0, 4)
    reset_offsets(client, topic, 0, f"{topic}_reset", queueId=0, offset=1).ok()
    assert lock(client, "holder", topic, [0], topic) == [0]

    client.send(topic, "delivered", 2, {"DELAY": 1})
    wait_until(lambda: client.max_offset(topic, 2), "the first level's message")
    client.send(topic, "level", 2, {"DELAY": 2})
    due = {"TIMER_DELIVER_MS": now_ms() + WAIT_MS}
    client.send(topic, "timer", 3, due)
    handle = client.send(topic, "recalled", 3, due | {"UNIQ_KEY": "DEAD"}).frame.fields
    client.call(RECALL, {"topic": topic, "recallHandle": handle["recallHandle"]}).ok()

    for body, decision in (("committed", COMMIT), ("rolled back", ROLLBACK)):
        decide(client, send_half(client, topic, body, queue=4), decision).ok()
    send_half(client, topic, "undecided", queue=4)

    first, second, *_ = client.read_queue(topic)
    send_back(client, first, topic, level=2)
    send_back(client, second, topic, level=-1)

    client.send_many(topic, ["acknowledged", "hidden"], queue=5)
    popped = pop(client, topic, f"{topic}_pop", queue=5, hide_ms=WAIT_MS)
    ack(client, popped[0])
    client.send(topic, "not popped", 5)
    mode = {"topic": topic, "consumerGroup": f"{topic}_pop", "mode": "POP", "popShareQueueNum": 0}
    client.call(Request.SET_MESSAGE_REQUEST_MODE, body=mode).ok()

    client.send(f"{topic}Deleted", "gone")
    client.delete_topic(f"{topic}Deleted")
    return {"once": once.msg_id}


def check_waiting(client, topic, notes):
    """Before anything is due."""
    assert client.topics()[topic]["writeQueueNums"] == 8
    assert f"{topic}Deleted" not in client.topics()
    assert client.groups()[topic]["retryMaxTimes"] == 3
    orders = client.read_queue(topic, tags="t")
    assert [record.body for record in orders] == [b"order %d" % n for n in range(4)]
    wait_until(lambda: [r.body for r in client.query(topic, "key-2")] == [b"order 2"], "the key")
    assert client.send(topic, "once", 1, {"UNIQ_KEY": "C0FFEE"}).queue_offset == 0
    assert client.view(int(notes["once"][-16:], 16)).body == b"once"
    assert (client.committed(topic, topic), client.committed(f"{topic}_reset", topic)) == (3, 1)
    assert lock(client, "another", topic, [0], topic) == []
    assert [client.max_offset(topic, queue) for queue in (1, 2, 3, 4)] == [1, 1, 0, 1]
    assert [record.body for record in client.read_queue(f"%DLQ%{topic}")] == [b"order 1"]
    [fresh] = pop(client, topic, f"{topic}_pop", queue=5)
    assert fresh.body == b"not popped"
    ack(client, fresh)
    client.heartbeat("popper", f"{topic}_pop", {topic: "*"})
    asked = {"topic": topic, "consumerGroup": f"{topic}_pop", "clientId": "popper"}
    asked |= {"strategyName": "AVG", "messageModel": "CLUSTERING"}
    assert b'"POP"' in client.call(Request.QUERY_ASSIGNMENT, body=asked).ok().body


def check_due(node, topic):
    """Once everything is due."""
    expected = {
        (topic, 2): [b"delivered", b"level"],
        (topic, 3): [b"timer"],
        (topic, 4): [b"committed", b"undecided"],
        (f"%RETRY%{topic}", 0): [b"order 0"],
    }
    wait_until(lambda: {at: bodies(node, *at) for at in expected} == expected, "the deliveries")
    assert [each.body for each in pop(node.client, topic, f"{topic}_pop", queue=5)] == [b"hidden"]


def write(cluster, mode, binary, folder):
    """The first topic is in a checkpoint, and the second only in the log of a killed node."""
    nameserver, node = make_servers(cluster, mode)
    nameserver.binary = node.binary = binary
    nameserver.start().client.call(Request.PUT_KV_CONFIG, KV | {"value": "broker-a:8"}).ok()
    notes = {}
    for topic in ("Checkpointed", "Replayed"):
        node.restart(checkpointInterval=3_600_000)
        wait_until(lambda: node.client.send("Probe", "x"), "the node to lead")
        notes[topic] = leave_in_flight(node.client, topic)
    node.kill()
    nameserver.stop()
    shutil.copytree(node.store, folder / "node")
    shutil.copytree(nameserver.store, folder / "nameserver")
    (folder / "notes.json").write_text(json.dumps({"written_ms": now_ms(), "topics": notes}) + "\n")


def check(cluster, mode, folder):
    notes = json.loads((folder / "notes.json").read_text())
    nameserver, node = make_servers(cluster, mode)
    shutil.copytree(folder / "node", node.store)
    shutil.copytree(folder / "nameserver", nameserver.store)
    assert nameserver.start().client.call(Request.GET_KV_CONFIG, KV).fields["value"] == "broker-a:8"

    disk, then_s = Disk(node), (notes["written_ms"] - now_ms()) // 1000 + 2
    disk.shift_clock(then_s)
    node.start()
    wait_until(lambda: node.client.send("Probe", "x"), "the node to lead")
    wait_until(lambda: all(map(nameserver.route, notes["topics"])), "the routes")
    for topic, known in notes["topics"].items():
        check_waiting(node.client, topic, known)

    node.stop()
    disk.shift_clock(then_s + WAIT_MS // 1000 + 10)
    node.start()
    wait_until(lambda: node.client.send("Probe", "x"), "the node to lead")
    producer = node.connect()
    producer.heartbeat("producer", producer_group=PRODUCERS)
    asked = {}
    while len(asked) < len(notes["topics"]):
        request = producer.next_request(Request.CHECK_TRANSACTION_STATE)
        assert b"undecided" in request.body
        asked[request.fields["commitLogOffset"]] = request
    for request in asked.values():
        decide(node.client, request, COMMIT).ok()
    for topic in notes["topics"]:
        check_due(node, topic)
