"""A node with what format 2 added: an archive, a purge, accounts, a quota and an audit."""

import json
import shutil

from harness import Response, wait_until
from harness.access import audit, create_account, entry, secured_settings
from harness.client import now_ms
from harness.faults import Disk

from . import SETTINGS

TOPIC, COUNT, PURGED = "Kept", 40, 5
BODIES = [b"%04d" % number * 100 for number in range(COUNT)]


def make_node(cluster):
    cluster.defaults |= secured_settings()
    cluster.nameserver()
    return cluster.node(False, **SETTINGS)


def write(cluster, folder):
    node = make_node(cluster)
    node.restart(fileReservedTime=0, diskMaxUsedSpaceRatio=0, cleanResourceInterval=20)
    cluster.cli("topic", "create", TOPIC, "--queues", 1, "--keep", "forever")
    for number, body in enumerate(BODIES):
        last = node.client.send(TOPIC, body, properties={"KEYS": f"key-{number}"})
    node.client.send_many("Padding", [bytes(4096)] * 5)
    wait_until(lambda: int(node.client.runtime_info()["commitLogMinOffset"]) > last.log_offset)

    node.restart(fileReservedTime=72)
    wait_until(lambda: node.client.send("Probe", "x"), "the node to lead")
    cluster.cli("topic", "purge", TOPIC, "--queue", 0, "--offset", PURGED, "--yes")
    shop = create_account(node.client, "shop", entry(f"Topic:{TOPIC}", "Pub"))
    cluster.cli("quota", "set", "account", "shop", "sendMessages=1000")
    node.kill()
    shutil.copytree(node.store, folder / "node")
    (folder / "notes.json").write_text(json.dumps({"written_ms": now_ms(), "shop": shop}) + "\n")


def check(cluster, folder):
    notes = json.loads((folder / "notes.json").read_text())
    node = make_node(cluster)
    shutil.copytree(folder / "node", node.store)
    Disk(node).shift_clock((notes["written_ms"] - now_ms()) // 1000 + 2)
    node.start()
    wait_until(lambda: node.client.send("Probe", "x"), "the node to lead")

    assert node.client.min_offset(TOPIC) == PURGED
    assert [record.body for record in node.client.read_queue(TOPIC, 0, PURGED)] == BODIES[PURGED:]
    assert [record.body for record in node.client.query(TOPIC, "key-20")] == [BODIES[20]]
    with node.connect(tuple(notes["shop"])) as shop:
        assert shop.send(TOPIC, "more").queue_offset == COUNT
        assert shop.try_send("Probe", "x").code == Response.NO_PERMISSION
    wait_until(lambda: "sendMessages=1000" in cluster.cli("quota", "list", check=False).stdout)
    assert "sendMessages" in json.dumps(audit(cluster))
