"""What the tests of several replica groups share."""

import json

from .client import now_ms
from .codes import Request
from .paths import GANTRY

QUICK = ("--grace", 0, "--far", 2)
HOUR_MS = 3600_000
GET_ALL_MODES = 402


def start(cluster, name, **settings):
    """A master that has moved to the record format with definitions."""
    node = cluster.node(brokerName=name, **settings)
    node.wait_for_log("now writes record format")
    return node


def listed(cluster):
    lines = cluster.cli("broker", "list", "--json").stdout.splitlines()
    return {group["group"]: group for group in map(json.loads, lines)}


def start_drain(cluster, *words):
    command = [GANTRY, "broker", "drain", *map(str, words)]
    return cluster.spawn("drain", command, {"NAMESRV_ADDR": cluster.namesrv})


def writable(nameserver, topic):
    return sorted(q["brokerName"] for q in nameserver.route(topic)["queueDatas"] if q["perm"] & 2)


def send_far(client, topic, body, **options):
    due = {"TIMER_DELIVER_MS": now_ms() + HOUR_MS, "UNIQ_KEY": f"key-{body[:20]}"}
    return client.send(topic, body, properties=due, **options)


def timers(node):
    return int(node.client.runtime_info()["timerCongestNum"])


def set_pop(client, group, topic, share=0):
    mode = {"topic": topic, "consumerGroup": group, "mode": "POP", "popShareQueueNum": share}
    client.call(Request.SET_MESSAGE_REQUEST_MODE, body=mode).ok()


def modes(client):
    return client.call(GET_ALL_MODES).ok().json()["messageRequestModeMap"]
