"""Any replica takes any call, also through the death of the master."""

import threading
import time

import pytest
from harness.balancer import BALANCER_IP, start_balancer
from harness.groups import bodies, controlled_group, wait_settled
from harness.sdk import OK, endpoint, message, wire_message
from harness.waiting import wait_until

TRANSACTION = 4


def addresses(sdk, nameserver, **headers):
    route = sdk.bare(nameserver, **headers).call("QueryRoute", topic={"name": "Orders"})
    return [f"{a.host}:{a.port}" for a in route.message_queues[0].broker.endpoints.addresses]


def test_routes_list_the_replicas_as_each_sdk_can_use_them(cluster, nameserver, sdk):
    master, _ = nodes = cluster.group()
    master.client.create_topic("Orders")
    first, second = sorted(endpoint(node) for node in nodes)
    assert addresses(sdk, nameserver) == [first, second]
    assert addresses(sdk, nameserver, x_mq_language="RUST") == [endpoint(master)]
    node_js = {"x_mq_language": "HTTP", "x_mq_client_version": "1.0.8"}
    assert addresses(sdk, nameserver, **node_js) == ["ipv4:" + first, second]

    master.restart(groupAddress="127.0.0.1:7000")
    wait_until(lambda: addresses(sdk, nameserver) == ["127.0.0.1:6999"], "the balancer")


def test_the_sample_balancer_carries_grpc(cluster, sdk):
    port = cluster.port()
    settings = {"groupAddress": f"127.0.0.1:{port}", "balancerAddresses": BALANCER_IP}
    master, *_ = nodes = controlled_group(cluster, **settings)
    master.client.create_topic("Orders", 1)
    start_balancer(cluster, port, nodes, proxy="send-proxy-v2")
    assert addresses(sdk, cluster.nameservers[0]) == [f"127.0.0.1:{port - 1}"]
    sdk.producer("Orders").send(message("Orders", b"balanced"))
    assert bodies(master, "Orders") == [b"balanced"]


def test_a_slave_forwards_every_call_and_passes_checks_on(cluster, sdk):
    master, slave = cluster.group(transactionTimeOut=100, transactionCheckInterval=200)
    master.client.create_topic("Orders", 1)
    bare, where = sdk.bare(slave), {"topic": {"name": "Orders"}}
    stream = bare.telemetry(client_type=1, publishing={})
    assert next(stream).settings.publishing.max_body_size == 4 << 20

    half = bare.send("Orders", b"half", message_id="H", message_type=TRANSACTION).entries[0]
    check = next(stream).recover_orphaned_transaction_command
    assert (check.message.body, check.transaction_id) == (b"half", half.transaction_id)
    end = {"message_id": "H", "transaction_id": half.transaction_id, "resolution": 1}
    assert bare.call("EndTransaction", **where, **end).status.code == OK

    due = {"seconds": int(time.time()) + 600}
    handle = bare.send("Orders", b"x", message_id="D", delivery_timestamp=due).entries[0]
    assert bare.call("RecallMessage", **where, recall_handle=handle.recall_handle).message_id == "D"

    _, (got,) = bare.receive("g", "Orders")
    assert bare.ack("g", got).status.code == OK
    wait_until(lambda: master.client.committed("g", "Orders") == 1, "the ack to count")
    assert len(bare.call("QueryAssignment", **where, group={"name": "g"}).assignments) == 1
    slave.stop()


def test_a_nameserver_passes_decisions_and_checks_on_as_rusts_sdk_needs(cluster, nameserver, sdk):
    settings = {"transactionTimeOut": 100, "transactionCheckInterval": 200}
    nodes = [cluster.node(brokerName=name, **settings) for name in ("broker-a", "broker-b")]
    for node in nodes:
        node.client.create_topic("Orders", 1)
    bare, where = sdk.bare(nameserver), {"topic": {"name": "Orders"}}
    stream = bare.telemetry(client_type=1, publishing={"topics": [where["topic"]]})
    assert next(stream).settings.publishing.max_body_size == 4 << 20

    # The two halves have the same offsets and message id.
    for node, resolution in zip(nodes, (1, 2), strict=True):
        sent = sdk.bare(node).send("Orders", b"x", message_id="H", message_type=TRANSACTION)
        given = sent.entries[0].transaction_id
        assert any(c.recover_orphaned_transaction_command.transaction_id == given for c in stream)
        end = where | {"message_id": "H", "transaction_id": given, "resolution": resolution}
        assert bare.call("EndTransaction", **end).status.code == OK
    assert [node.client.max_offset("Orders") for node in nodes] == [1, 0]
    assert bare.call("EndTransaction", **where, transaction_id="0-0").status.code == 40008
    nameserver.stop()


def test_a_poll_that_is_cancelled_at_a_slave_keeps_no_message_and_counts_no_delivery(cluster, sdk):
    master, slave = cluster.group()
    master.client.create_topic("Orders", 1)
    bare = sdk.bare(slave)
    cancelled = bare.start(
        "ReceiveMessage",
        group={"name": "g"},
        message_queue={"topic": {"name": "Orders"}},
        batch_size=32,
        auto_renew=True,
        long_polling_timeout={"seconds": 20},
    )
    # Each call follows the one before it to the master.
    assert bare.receive("other", "Orders", wait_s=0) == (40401, [])
    cancelled.cancel()
    bare.call("SendMessage", messages=[wire_message("Orders", body) for body in (b"a", b"b")])
    received = []

    def has_both():
        received.extend(bare.receive("g", "Orders", wait_s=1)[1])
        # These would keep a lease alive.
        bare.call("Heartbeat")
        return sorted(got.body for got in received) == [b"a", b"b"]

    wait_until(has_both, "the messages of the cancelled poll")
    assert [got.system_properties.delivery_attempt for got in received] == [1, 1]


def test_handles_transactions_and_forwarded_sends_survive_the_master(cluster, sdk):
    master, *slaves = controlled_group(cluster)
    master.client.create_topic("Orders", 1)
    old, new = sdk.bare(master), sdk.bare(slaves[0])
    old.send("Orders", b"received", message_id="R")
    _, (held,) = old.receive("g", "Orders", invisible_s=3600)
    half = old.send("Orders", b"half", message_id="H", message_type=TRANSACTION).entries[0]

    def start_send(number):
        sent = wire_message("Orders", b"%d" % number, message_id=f"N{number}")
        return new.start("SendMessage", messages=[sent])

    sends = [start_send(number) for number in range(300)]
    sends[20].result()
    master.kill()
    sends += [start_send(number) for number in range(300, 400)]
    answered = {b"%d" % n for n, send in enumerate(sends) if send.result().status.code == OK}
    master = wait_settled(cluster, slaves)

    end = {"message_id": "H", "transaction_id": half.transaction_id, "resolution": 1}
    assert new.call("EndTransaction", topic={"name": "Orders"}, **end).status.code == OK
    assert new.ack("g", held).status.code == OK
    wait_until(lambda: master.client.committed("g", "Orders") == 1, "the ack to count")
    stored = bodies(master, "Orders")
    assert len(stored) == len(set(stored))
    assert answered | {b"received", b"half"} <= set(stored)


@pytest.mark.parametrize("accidents", [1, pytest.param(6, marks=pytest.mark.long)])
def test_default_clients_go_on_after_the_master_is_killed(cluster, sdk, accidents):
    """With -s it prints the longest pauses, which depend on the machine."""
    master, *_ = nodes = controlled_group(cluster)
    master.client.create_topic("Orders")
    producer = sdk.producer("Orders")
    sent, received, done = {}, {}, threading.Event()

    def handle(got):
        received.setdefault(got.body, time.monotonic())
        return True

    def produce():
        for number in range(10**6):
            if done.wait(0.01):
                return
            try:
                producer.send(message("Orders", b"%d" % number))
                sent[b"%d" % number] = time.monotonic()
            except Exception as error:
                print("a send failed:", error)

    def wait_for_traffic():
        goal = len(sent) + 30, len(received) + 30
        # Both would move on after 30 s even with a route that named only the master.
        wait_until(lambda: len(sent) > goal[0] and len(received) > goal[1], timeout=20)

    sdk.push_consumer("g", "Orders", handle)
    thread = threading.Thread(target=produce)
    thread.start()
    try:
        wait_until(lambda: received, "a first message")
        for _ in range(accidents):
            master.kill()
            wait_for_traffic()
            master.start()
            master = wait_settled(cluster, nodes)
    finally:
        done.set()
        thread.join()
    stored = {body for queue in range(4) for body in bodies(master, "Orders", queue)}
    assert set(sent) <= stored
    # What the dead master handed out unheard is invisible for a minute.
    if accidents > 1:
        wait_until(lambda: set(sent) <= set(received), "every message", timeout=120)
    for name, times in [("send", sorted(sent.values())), ("receive", sorted(received.values()))]:
        pauses = sorted(b - a for a, b in zip(times, times[1:], strict=False))
        print(name, "pauses in s:", [round(pause, 2) for pause in pauses[-accidents - 1 :]])
