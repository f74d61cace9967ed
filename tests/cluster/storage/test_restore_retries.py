"""gantry restore --topic must not put a group past a message that it was to get again."""

import json

import pytest
from harness import wait_until
from harness.features import ack, pop, send_back
from harness.growing import start

SOON, IN_AN_HOUR = 1, 2


@pytest.mark.parametrize("source", ["backup", "own folder"])
def test_a_group_goes_back_to_its_first_pending_retry(cluster, source):
    node = start(cluster, "a", messageDelayLevel="1s 1h")
    client = node.client
    client.create_topic("Orders", 1)
    client.send_many("Orders", ["a", "b", "c", "d"])
    records = client.read_queue("Orders")
    for group in ("parked", "due", "done", "well"):
        cluster.cli("consume", "Orders", "--group", group)
    send_back(client, records[3], "parked", IN_AN_HOUR)
    send_back(client, records[1], "parked", IN_AN_HOUR)
    send_back(client, records[2], "due", SOON)
    send_back(client, records[0], "done", SOON)
    for group in ("due", "done"):
        wait_until(lambda g=group: client.max_offset(f"%RETRY%{g}") == 1, "the retry")
    cluster.cli("consume", "%RETRY%done", "--group", "done")
    popped = pop(client, "Orders", "popping")
    ack(client, popped[0], *popped[2:])
    folder = node.store
    if source == "backup":
        folder = cluster.folder / "backup"
        cluster.cli("store", "backup", node.store, folder)
    cluster.cli("topic", "delete", "Orders")
    cluster.cli("restore", folder, "--topic", "Orders", "--yes")

    def unread(group):
        lines = cluster.cli("consume", "Orders", "--group", group, "--json").stdout.splitlines()
        return "".join(json.loads(line)["body"] for line in lines)

    assert [unread(group) for group in ("parked", "due", "done", "well")] == ["bcd", "cd", "", ""]
    assert "b" in unread("popping")
