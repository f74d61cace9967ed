"""The rolling upgrade of docs/upgrades.md, from the release before this one, under load."""

import contextlib
import threading
import uuid

import in_flight
import pytest
from harness import GANTRY, Broker, Refused, Request, holds_for, wait_until
from harness.groups import CONTROLLER_MODE, assert_identical, bodies, wait_settled
from harness.released import released_binary

pytestmark = pytest.mark.long
# What format 1 knows of our own records.
FORMAT_1_NAMES = (
    "epoch roster drop topics groups offsets resets locks delay timer pop_cursors pop_flights "
    "request_modes duplicates"
)
FORMAT_1_TOPICS = {f"rmq_sys_gantry_{name}" for name in FORMAT_1_NAMES.split()}
RAISED = "now writes record format 2"


@contextlib.contextmanager
def sending(nodes):
    """Yields the acknowledged bodies. Each node has a sender, so slaves forward too."""
    acknowledged, stopping = [], threading.Event()

    def send(address):
        while not stopping.wait(0.01):
            with contextlib.suppress(OSError, Refused), Broker(address) as client:
                while not stopping.wait(0.002):
                    body = uuid.uuid4().hex.encode()
                    client.send("Load", body)
                    acknowledged.append(body)

    threads = [threading.Thread(target=send, args=(node.address,)) for node in nodes]
    for thread in threads:
        thread.start()
    try:
        yield acknowledged
    finally:
        stopping.set()
        for thread in threads:
            thread.join()


def released_group(cluster, mode):
    nameserver, _ = in_flight.make_servers(cluster, mode)
    nameserver.binary = released_binary()
    nameserver.start()
    roles = [{"brokerRole": "SYNC_MASTER"}] + [
        {"brokerRole": "SLAVE", "brokerId": n} for n in (1, 2)
    ]
    settings = in_flight.SETTINGS | {"mappedFileSizeCommitLog": 1 << 20, "maxIndexNum": 20_000}
    nodes = [
        cluster.node(False, **settings | (CONTROLLER_MODE if mode == "controller" else role))
        for role in roles
    ]
    for node in nodes:
        node.binary = nameserver.binary
        node.start()
    master = wait_settled(cluster, nodes)
    return nameserver, [master, *(node for node in nodes if node is not master)]


def own_topics(node):
    return {r.topic for r in node.commitlog() if r.topic.startswith("rmq_sys_gantry_")}


@pytest.mark.parametrize("nameserver_first", [False, True])
@pytest.mark.parametrize("mode", in_flight.MODES)
def test_a_group_upgrades_under_load_and_can_go_back_until_the_last_node(
    cluster, mode, nameserver_first
):
    nameserver, nodes = released_group(cluster, mode)
    old_master, heir, third = nodes
    notes = {"Before": in_flight.leave_in_flight(old_master.client, "Before")}

    def replace(server, binary):
        server.binary = binary
        server.restart()
        wait_until(lambda: len(nameserver.members()) == 3, "the nodes to be listed")
        wait_settled_under_load()
        goal = len(acknowledged) + 50
        wait_until(lambda: len(acknowledged) > goal, "sends to go on")

    def wait_settled_under_load():
        def whole():
            done = cluster.cli("status", "--check", check=False)
            return done.returncode == 0 and done.stdout.count(" yes ") == 3

        wait_until(whole, "three nodes in sync")

    with sending(nodes) as acknowledged:
        if nameserver_first:
            replace(nameserver, GANTRY)
        replace(third, GANTRY)
        replace(heir, GANTRY)
        cluster.cli("promote", heir.address)
        wait_settled_under_load()
        notes["During"] = in_flight.leave_in_flight(heir.client, "During")
        heir.client.create_group("gone")
        heir.client.call(Request.DELETE_SUBSCRIPTIONGROUP, {"groupName": "gone"}).ok()

        # A node that is away for its restart is waited for, and may return as it was.
        old_master.stop()
        holds_for(2, lambda: RAISED not in heir.log(), "format 1")
        replace(old_master, released_binary())
        replace(third, released_binary())
        assert own_topics(heir) <= FORMAT_1_TOPICS
        assert "ERROR" not in old_master.log() + third.log()

        replace(third, GANTRY)
        replace(old_master, GANTRY)
        heir.wait_for_log(RAISED)
        if not nameserver_first:
            replace(nameserver, GANTRY)

    master = assert_identical(cluster, nodes)
    assert set(acknowledged) <= set(bodies(master, "Load"))
    for topic, known in notes.items():
        in_flight.check_waiting(master.client, topic, known)

    third.stop()
    third.binary = released_binary()
    assert third.start(wait=False).wait() == 1
    assert "the checkpoint has version 2, and this release reads 1" in third.log()
