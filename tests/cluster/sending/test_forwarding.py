"""What a client with a stale route gets from a node that is not the master."""

from harness import wait_until
from harness.client import GROUP, Sent
from harness.codes import Response
from harness.groups import bodies, controlled_group, wait_settled

TOPIC = "Orders"


def test_a_slave_passes_sends_on_in_order_with_the_client_s_address(cluster):
    master, slave, _ = controlled_group(cluster)
    client = slave.connect()
    sent = client.send_many(TOPIC, map(str, range(300)))
    assert [each.queue_offset for each in sent] == list(range(300))
    assert master.client.committed(GROUP, TOPIC) is None
    client.commit(GROUP, TOPIC, 0, 7)
    assert master.client.committed(GROUP, TOPIC) == 7
    records = master.client.read_queue(TOPIC)
    assert [int(record.body) for record in records] == list(range(300))
    assert int.from_bytes(records[0].raw[52:56], "big") == client.socket.getsockname()[1]


def test_a_send_is_held_through_an_election(cluster):
    old, *others = controlled_group(cluster)
    clients = [node.connect() for node in others]
    old.kill()
    started = [client.start_send(TOPIC, "held") for client in clients]
    sent = [Sent.of(client.finish(opaque)) for client, opaque in zip(clients, started, strict=True)]
    assert sorted(each.queue_offset for each in sent) == [0, 1]


def test_with_no_master_the_hold_ends_in_a_code_that_clients_retry(cluster):
    master, slave, other = controlled_group(cluster)
    cluster.nameservers[0].kill()
    master.kill()
    other.kill()
    assert slave.client.try_send(TOPIC, "lost").code == Response.SERVICE_NOT_AVAILABLE


def test_a_handover_fails_no_send_to_the_old_master(cluster):
    old, successor, other = controlled_group(cluster)
    client = old.connect()
    handover = cluster.spawn("promote", [old.command_line()[0], "promote", successor.address])
    count = 0
    while handover.running or count < 20:
        client.send(TOPIC, str(count))
        count += 1
    assert wait_settled(cluster, [old, successor, other]) is successor
    assert bodies(successor, TOPIC) == [str(i).encode() for i in range(count)]


def test_a_promoted_slave_needs_no_new_heartbeat(cluster):
    old, *others = controlled_group(cluster)
    old.client.send_many(TOPIC, "ab", properties={"TAGS": "no"})
    old.client.send(TOPIC, "wanted", 0, {"TAGS": "yes"})
    for node in others:
        with node.connect() as consumer:
            consumer.heartbeat("consumer", GROUP, {TOPIC: "yes"})
        wait_until(lambda node=node: not node.client.consumers(GROUP), "the consumer to leave")
    old.kill()
    assert wait_settled(cluster, others).client.pull(TOPIC, tags=None).bodies == [b"wanted"]
