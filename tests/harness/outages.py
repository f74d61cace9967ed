"""A cluster of two replica groups, and the loss of a part of it."""

from .groups import controlled_group
from .waiting import wait_until


def two_groups(cluster, controlled):
    """Returns the nodes of broker-a and of broker-b, masters first. Each has five messages of the
    topic orders, of which the group billing has read one."""
    groups = [
        controlled_group(cluster, size=2, brokerName=name)
        if controlled
        else cluster.group(brokerName=name)
        for name in ("broker-a", "broker-b")
    ]
    nameserver = cluster.nameservers[0]
    wait_until(lambda: all({0} < set(nameserver.members(f"broker-{x}")) for x in "ab"))
    cluster.cli("topic", "create", "orders", "--queues", 1)
    cluster.cli("group", "create", "billing")
    for master, _ in groups:
        master.client.send_many("orders", [b"order"] * 5)
        master.client.commit("billing", "orders", 0, 1)
    return groups


def kill_and_await(cluster, nodes):
    """Returns once no nameserver lists the nodes."""
    for node in nodes:
        node.kill()
    for nameserver in cluster.nameservers:
        nameserver.wait_dropped(*nodes)
