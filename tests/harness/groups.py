"""Replica groups, as `gantry status` and their files show them."""

import contextlib
import json

from .codes import Request
from .waiting import wait_until

EVERY_HOUR = ";".join(f"{hour:02}" for hour in range(24))
EXPIRE_AT_ONCE = {
    "fileReservedTime": 0,
    "deleteWhen": EVERY_HOUR,
    "cleanResourceInterval": 20,
    "checkpointInterval": 20,
}
CONTROLLER_MODE = {"enableControllerMode": True, "brokerId": -1, "brokerRole": "SLAVE"}


def status(cluster, node):
    """The node's group, with its nodes by address."""
    group = json.loads(cluster.cli("status", "--json", node.address).stdout)
    return group | {"nodes": {entry["address"]: entry for entry in group["nodes"]}}


def wait_settled(cluster, nodes):
    """Waits until one of the nodes is master, and the others are in sync and have applied its
    whole log. Returns that master."""
    # The nodes answer at different moments, so under load their offsets may never be equal. Once
    # the end is seen to keep moving, it is enough to have passed the first that was seen.
    ends = set()

    def settled():
        group = status(cluster, nodes[0])
        entries = [group["nodes"].get(node.address, {}) for node in nodes]
        masters = [node for node in nodes if node.address == group.get("master")]
        ready = all(
            e.get("in_sync") and (e.get("following") or e["role"] == "master") for e in entries
        )
        if not ready or not masters:
            ends.clear()
            return False
        offsets = {entry.get(key) for entry in entries for key in ("end", "applied")}
        ends.add(max(offsets))
        return (len(offsets) == 1 or (len(ends) > 5 and min(offsets) >= min(ends))) and masters

    return wait_until(settled, f"{nodes} to settle", interval=0.05)[0]


def wait_witnessed(cluster, master):
    """Waits until the nameserver knows how far the master's log goes. It is told once a second."""
    end = status(cluster, master)["nodes"][master.address]["end"]

    def witnessed_end():
        with cluster.nameservers[0].connect() as client:
            asked = {"gantryWitnessOf": master.settings["brokerName"]}
            answer = client.call(Request.GET_BROKER_CLUSTER_INFO, asked).ok()
        return int(answer.fields["gantryWitness"].split()[9])

    wait_until(lambda: witnessed_end() >= end, "the witness")


def segments(node):
    """The segment files that hold anything, by name."""
    paths = (node.store / "commitlog").glob("[0-9]" * 20)
    contents = {path.name: path.read_bytes() for path in paths}
    return {name: content for name, content in contents.items() if any(content[:8])}


def assert_identical(cluster, nodes):
    """Returns the master, once all the nodes have the same segment files."""

    def identical():
        master = wait_settled(cluster, nodes)
        return all(segments(node) == segments(master) for node in nodes) and master

    return wait_until(identical, f"{nodes} to hold the same bytes")


def bodies(node, topic, queue=0):
    return [record.body for record in node.client.read_queue(topic, queue)]


def quarantined(node):
    """All the bytes in the node's quarantine folder."""
    paths = sorted(path for path in node.store.rglob("*") if "quarantine" in path.parts)
    return b"".join(path.read_bytes() for path in paths if path.is_file())


@contextlib.contextmanager
def in_sync_set_unchanged(cluster):
    """Keeps the nameserver down, so a master cannot drop a slave that the test makes late."""
    cluster.nameservers[0].kill()
    yield
    cluster.nameservers[0].start()


def controlled_group(cluster, size=3, **settings):
    """Returns [master, slave, ...] in controller mode, once all are in sync."""
    if not cluster.nameservers:
        nameserver = cluster.nameserver(start=False, enableControllerInNamesrv=True)
        nameserver.start(controllerStorePath=nameserver.store / "controller")
    nodes = [cluster.node(**CONTROLLER_MODE | settings) for _ in range(size)]
    master = wait_settled(cluster, nodes)
    return [master] + [node for node in nodes if node is not master]
