"""A consumer that keeps running gets every message, also where queue offsets are used again."""

import select
import shutil
import socket
import time

import pytest
from harness import Refused, Request, Response, holds_for, wait_until
from harness.cluster import wait_writable
from harness.drivers import GO, JAVA_4, JAVA_5
from harness.features import pop
from harness.groups import controlled_group, wait_settled

TOPIC, GROUP = "Orders", "billing"
LITE_PULL = 2 | 4 | 16  # It may wait, has a subscription, and is a lite pull consumer's.
CLIENTS = [pytest.param(name, marks=pytest.mark.jvm) for name in (JAVA_4, JAVA_5)] + [GO]


class Consumer:
    """Goes on from each answer's offset, as stock consumers do. A push consumer commits too."""

    def __init__(self, pushes=True, **style):
        self.pushes, self.style, self.offset, self.bodies = pushes, style, 0, []

    def drain(self, client):
        client.heartbeat("c1", GROUP, {TOPIC: "*"}, **self.style)
        while True:
            commit = {"commitOffset": self.offset} if self.pushes else {}
            pulled = client.pull(TOPIC, 0, self.offset, GROUP, wait_ms=1, tags=None, **commit)
            self.bodies += pulled.bodies
            self.offset = pulled.next_offset
            if pulled.code == Response.PULL_NOT_FOUND:
                return self


def send(node, name, count):
    bodies = [f"{name} {number}".encode() for number in range(count)]
    node.client.send_many(TOPIC, bodies)
    return bodies


def promote_behind(cluster, consume):
    """Returns a new master that lacks the last 5 of the 15 messages that were consumed."""
    master, slave = cluster.group(role="ASYNC_MASTER")
    master.client.create_topic(TOPIC, 1)
    send(master, "first", 10)
    wait_settled(cluster, [master, slave])
    slave.stop()
    send(master, "lost", 5)
    consume(master)
    master.kill()
    slave.start()
    cluster.cli("promote", "--force", slave.address)
    wait_writable(slave)
    return slave


@pytest.mark.parametrize("pushes", [True, False])
@pytest.mark.parametrize("count", [2, 5, 20])
def test_a_promotion_sends_a_consumer_back_to_the_first_new_message(cluster, pushes, count):
    consumer = Consumer(pushes)
    master = promote_behind(cluster, lambda node: consumer.drain(node.client))
    later = send(master, "later", count)
    assert consumer.drain(master.client).bodies[15:] == later


@pytest.mark.parametrize("language", ["JAVA", "GO", "CPP"])
def test_a_commit_from_before_the_promotion_hides_nothing_from_the_next_member(cluster, language):
    master = promote_behind(cluster, lambda node: None)
    send(master, "later", 20)
    fields = {"consumerGroup": GROUP, "topic": TOPIC, "queueId": 0, "commitOffset": 15}
    with master.connect(language=language) as client:
        # Only Java flags the requests whose answers it does not read.
        client.start(Request.UPDATE_CONSUMER_OFFSET, fields, oneway=language == "JAVA")
        assert client.committed(GROUP, TOPIC) in (0, 10)
        wait_until(lambda: client.committed(GROUP, TOPIC) == 10, "the last safe offset")


def test_a_reader_that_was_sent_back_can_commit_what_it_has_read_again(cluster):
    master = promote_behind(cluster, lambda node: None)
    later = send(master, "later", 5)
    with master.connect() as client:
        restart = client.pull(TOPIC, 0, 15, GROUP, wait_ms=1).next_offset
        assert client.pull(TOPIC, 0, restart, GROUP, wait_ms=1).bodies == later
        client.commit(GROUP, TOPIC, 0, 15)
        assert client.committed(GROUP, TOPIC) == 15


def test_a_deliberate_seek_works_after_a_promotion(cluster):
    master = promote_behind(cluster, lambda node: None)
    later = send(master, "later", 20)
    with master.connect() as client:  # Java's seek asks for the bounds first.
        assert (client.min_offset(TOPIC), client.max_offset(TOPIC)) == (0, 30)
        assert client.pull(TOPIC, 0, 25, GROUP, wait_ms=1).bodies == later[15:]
    master.client.commit("reset", TOPIC, 0, 28)
    with master.connect() as client:
        assert client.pull(TOPIC, 0, 28, "reset", wait_ms=1).bodies == later[18:]


def test_offsets_that_were_asked_for_on_the_vip_port_are_believed(cluster):
    master = promote_behind(cluster, lambda node: None)
    send(master, "later", 10)
    with master.connection_type(f"127.0.0.1:{master.port - 2}") as vip:
        end = vip.max_offset(TOPIC)
        newest = send(master, "newest", 10)
        vip.max_offset(TOPIC)  # Another consumer's question.
        assert master.client.pull(TOPIC, 0, end, "new", wait_ms=1).bodies == newest
        assert master.client.pull(TOPIC, 0, 25, "stale", wait_ms=1).next_offset == 10
        vip.min_offset(TOPIC)
        assert master.client.pull(TOPIC, 0, 25, "seeking", wait_ms=1).bodies == newest[5:]


def test_a_seek_that_asks_for_no_bounds_works_when_it_insists(cluster):
    master = promote_behind(cluster, lambda node: None)
    later = send(master, "later", 20)
    tries = [master.client.pull(TOPIC, 0, 25, GROUP, wait_ms=1) for _ in range(3)]
    assert [pulled.bodies for pulled in tries] == [[], [], later[15:]]


def test_an_unknown_go_consumer_is_not_served_before_its_heartbeat(cluster):
    master = promote_behind(cluster, lambda node: None)
    send(master, "later", 20)
    with master.connect(language="GO") as client:
        with pytest.raises(Refused, match="after the client's next heartbeat"):
            client.pull(TOPIC, 0, 15, GROUP, wait_ms=1)
        client.heartbeat("c1", GROUP, {TOPIC: "*"})
        assert client.pull(TOPIC, 0, 15, GROUP, wait_ms=1).next_offset == 10


def test_a_consumer_that_pulls_one_message_at_a_time_is_sent_back_too(cluster):
    master = promote_behind(cluster, lambda node: None)
    send(master, "later", 20)
    pulled = master.client.pull(TOPIC, 0, 15, GROUP, count=1, suspendTimeoutMillis=20_000)
    assert (pulled.bodies, pulled.next_offset) == ([], 10)


def test_a_push_consumer_that_has_read_on_in_a_stale_replica_is_sent_back(cluster):
    master = promote_behind(cluster, lambda node: None)
    consumer = Consumer().drain(master.client)
    later = send(master, "later", 20)
    consumer.offset = 15  # As the old master would have left it.
    assert consumer.drain(master.client).bodies[10:] == later


@pytest.mark.parametrize("pushes", [True, False])
def test_a_new_log_under_the_same_name_sends_a_consumer_back(cluster, node, pushes):
    node.client.create_topic(TOPIC, 1)
    send(node, "first", 10)
    consumer = Consumer(pushes).drain(node.client)
    servers = [*cluster.nameservers, node]
    for server in servers:
        server.wipe()
    for server in servers:
        server.start()
    node.client.create_topic(TOPIC, 1)
    later = send(node, "later", 20)
    assert consumer.drain(node.client).bodies[10:] == later


def test_recover_sends_a_consumer_back(cluster):
    master, slave = controlled_group(cluster, size=2, minInSyncReplicas=1)
    master.client.create_topic(TOPIC, 1)
    send(master, "first", 10)
    wait_settled(cluster, [master, slave])
    slave.stop()
    wait_writable(master)
    send(master, "lost", 5)
    consumer = Consumer().drain(master.client)
    master.kill()
    slave.start()
    wait_until(lambda: cluster.cli("recover", "--yes", "broker-a", check=False).returncode == 0)
    wait_writable(slave)
    later = send(slave, "later", 20)
    assert consumer.drain(slave.client).bodies[15:] == later


@pytest.mark.parametrize("controlled", [False, True])
def test_a_handover_that_loses_nothing_repeats_nothing(cluster, controlled):
    nodes = controlled_group(cluster) if controlled else cluster.group(slaves=2)
    wait_settled(cluster, nodes)
    nodes[0].client.create_topic(TOPIC, 1)
    sent = send(nodes[0], "first", 10)
    consumer = Consumer(False, consumeType="CONSUME_ACTIVELY").drain(nodes[0].client)
    cluster.cli("promote", nodes[1].address)
    assert wait_settled(cluster, nodes) is nodes[1]
    sent += send(nodes[1], "later", 10)
    for node in nodes[1:]:
        wait_settled(cluster, nodes)
        with node.connect() as client:
            consumer.drain(client)
    assert consumer.bodies == sent


@pytest.mark.parametrize("reads_slave", [False, True])
def test_a_topic_that_is_made_again_is_read_from_its_start(cluster, reads_slave):
    nodes = cluster.group()
    master, client = nodes[0], nodes[reads_slave].connect()
    consumer, sent = Consumer(), []
    for life, count in enumerate([10, 22, 3]):
        master.client.create_topic(TOPIC, 1)
        sent += send(master, f"life {life}", count)
        wait_settled(cluster, nodes)
        assert consumer.drain(client).bodies == sent
        master.client.delete_topic(TOPIC)


def first_bodies(node):
    return node.client.pull(TOPIC, 0, 0, GROUP, wait_ms=1).bodies


def routed(cluster):
    return set(cluster.nameservers[0].route(TOPIC)["brokerDatas"][0]["brokerAddrs"].values())


def replace_nameserver(cluster):
    nameserver = cluster.nameservers[0]
    nameserver.stop()
    nameserver.wipe()
    nameserver.start()


def make_again(node, count):
    node.client.delete_topic(TOPIC)
    node.client.create_topic(TOPIC, 1)
    return send(node, "later", count)


def test_a_group_starts_a_topic_that_is_made_again_at_its_oldest_message(cluster, node):
    def make_and_purge():
        node.client.create_topic(TOPIC, 1)
        bodies = send(node, "message", 3)
        cluster.cli("topic", "purge", TOPIC, "--queue", 0, "--offset", 1, "--yes")
        return bodies[1:]

    make_and_purge()
    assert pop(node.client, TOPIC, initMode=1) == []
    node.client.delete_topic(TOPIC)
    kept = make_and_purge()
    popped = pop(node.client, TOPIC, initMode=1, wait_ms=20_000)
    assert [message.record.body for message in popped] == kept
    fields = {"consumerGroup": "pulling", "topic": TOPIC, "queueId": 0}
    assert node.client.call(Request.QUERY_CONSUMER_OFFSET, fields).ok().fields["offset"] == "1"


def test_a_pull_consumer_that_has_read_on_in_the_deleted_topic_is_sent_back(node):
    node.client.create_topic(TOPIC, 1)
    send(node, "first", 10)
    make_again(node, 2)
    consumer = Consumer(pushes=False).drain(node.client)
    more = send(node, "more", 20)
    consumer.offset = 10  # As a slave that was cut off would have left it.
    assert consumer.drain(node.client).bodies[-20:] == more


@pytest.mark.parametrize("controlled", [False, True])
@pytest.mark.parametrize("misses_it", [False, True])
def test_a_lone_slave_serves_consumers_unless_it_missed_a_deletion(cluster, controlled, misses_it):
    nodes = controlled_group(cluster) if controlled else cluster.group(slaves=2)
    master = wait_settled(cluster, nodes)
    slave, other = (node for node in nodes if node is not master)
    master.client.create_topic(TOPIC, 1)
    first = send(master, "first", 10)
    master.client.commit(GROUP, TOPIC, 0, 7)
    wait_settled(cluster, nodes)
    if misses_it:
        slave.stop()
        wait_writable(master)
    later = make_again(master, 5)
    if not misses_it:
        wait_settled(cluster, nodes)
        slave.stop()
    other.kill()
    master.kill()
    slave.start()

    if not misses_it:
        holds_for(0.5, lambda: first_bodies(slave) == later, "reading from the slave")
        wait_until(lambda: slave.address in routed(cluster), "a route to the slave")
        assert cluster.cli("consume", TOPIC).stdout.encode().splitlines() == later
        return
    wait_until(lambda: first_bodies(slave) == [], "the slave to hear that it is stale")
    assert first[0] not in slave.client.try_pull(TOPIC, 0, 0, "TOOLS_CONSUMER").body
    fields = {"consumerGroup": GROUP, "topic": TOPIC, "queueId": 0}
    asked = slave.client.start(Request.QUERY_CONSUMER_OFFSET, fields)
    master.start()
    other.start()
    assert slave.client.finish(asked).fields.get("offset") != "7"
    wait_until(lambda: first_bodies(slave) == later, "the slave to catch up")


def test_a_slave_that_starts_with_no_master_and_no_witness_serves_no_consumer(cluster):
    master, slave = cluster.group()
    master.client.create_topic(TOPIC, 1)
    sent = send(master, "first", 10)
    slave.stop()
    master.kill()
    replace_nameserver(cluster)
    slave.start()
    wait_until(lambda: not first_bodies(slave), "the slave to find no witness")
    master.start()
    wait_until(lambda: first_bodies(slave) == sent, "the slave to meet its master")
    master.kill()
    holds_for(0.5, lambda: first_bodies(slave) == sent, "reading from the slave")


@pytest.mark.parametrize("controlled", [False, True])
def test_gantry_consume_reads_no_deleted_topic_from_a_slave_with_no_witness(cluster, controlled):
    master, other, slave = nodes = controlled_group(cluster) if controlled else cluster.group(2)
    master.client.create_topic(TOPIC, 1)
    send(master, "first", 3)
    wait_settled(cluster, nodes)
    slave.stop()
    wait_writable(master)
    cluster.cli("topic", "delete", TOPIC)
    other.kill()
    master.kill()
    replace_nameserver(cluster)
    slave.start()
    wait_until(lambda: routed(cluster) == {slave.address}, "a route to the slave")
    done = cluster.cli("consume", TOPIC, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "messages that its group has deleted" in done.stderr


def test_a_restored_nameserver_does_not_make_a_stale_slave_fresh(cluster, nameserver):
    master, slave = nodes = cluster.group()
    master.client.create_topic(TOPIC, 1)
    send(master, "first", 3)
    wait_settled(cluster, nodes)
    slave.stop()
    nameserver.stop()
    shutil.copytree(nameserver.store, cluster.folder / "backup")
    nameserver.start()
    wait_until(lambda: 0 in nameserver.members("broker-a"), "the master to register")
    master.client.delete_topic(TOPIC)
    master.kill()
    slave.start().wait_for_log("serves no consumers")
    nameserver.wipe()
    shutil.copytree(cluster.folder / "backup", nameserver.store)
    nameserver.start()
    wait_until(lambda: nameserver.members("broker-a"), "the slave to register")
    holds_for(0.5, lambda: first_bodies(slave) == [], "the slave to stay stale")


def test_a_slave_that_starts_with_no_master_and_no_nameserver_serves_no_consumer(cluster):
    master, slave = nodes = cluster.group(role="ASYNC_MASTER")
    master.client.create_topic(TOPIC, 1)
    send(master, "first", 10)
    wait_settled(cluster, nodes)
    slave.stop()
    later = make_again(master, 5)
    master.kill()
    cluster.nameservers[0].stop()
    slave.start()
    assert first_bodies(slave) == []
    cluster.nameservers[0].start()
    master.start()
    wait_until(lambda: first_bodies(slave) == later, "the slave to catch up")


def relay(one, other, until):
    """Carries a connection both ways, until that many bytes have gone from `other` to `one`."""
    while until > 0:
        readable = select.select([one, other], [], [], 30)[0]
        assert readable, "the link has stalled"
        for source in readable:
            data = source.recv(4096)
            assert data, "the link has closed"
            (other if source is one else one).sendall(data)
            until -= len(data) if source is other else 0


def test_a_slave_with_no_witness_serves_no_consumer_before_it_has_caught_up(cluster):
    master, slave = nodes = cluster.group(role="ASYNC_MASTER")
    master.client.create_topic(TOPIC, 1)
    send(master, "first", 10)
    wait_settled(cluster, nodes)
    slave.stop()
    master.client.send_many("Other", [bytes(10_000)] * 10)
    make_again(master, 5)
    cluster.nameservers[0].stop()
    with socket.create_server(("127.0.0.1", 0)) as narrow:
        narrow.settimeout(30)
        slave.settings["haMasterAddress"] = f"127.0.0.1:{narrow.getsockname()[1]}"
        slave.start(wait=False)
        ha_port = ("127.0.0.1", master.port + 1)
        with narrow.accept()[0] as link, socket.create_connection(ha_port) as upstream:
            relay(link, upstream, until=30_000)
            assert first_bodies(slave) == []


def test_a_witness_that_is_gone_keeps_no_master_from_serving(cluster, node):
    node.client.create_topic(TOPIC, 1)
    node.restart()
    node.stop()
    node.wipe()
    node.start(wait=False)
    wait_until(lambda: "will not lead" in node.log(), "the node to hear the witness")
    replace_nameserver(cluster)
    wait_writable(node)
    node.client.create_topic(TOPIC, 1)
    assert send(node, "later", 3) == first_bodies(node)


def test_routes_leave_out_a_stale_slave_beside_a_fresh_one(cluster):
    master, stale, fresh = nodes = cluster.group(slaves=2)
    master.client.create_topic(TOPIC, 1)
    wait_settled(cluster, nodes)
    stale.stop()
    make_again(master, 5)
    wait_settled(cluster, [master, fresh])
    master.kill()
    stale.start()
    wait_until(lambda: "serves no consumers" in stale.log(), "the slave to say so")
    wait_until(lambda: cluster.nameservers[0].log().count(f"{stale.address} registered") > 1)
    wait_until(lambda: routed(cluster) == {fresh.address}, "a route without the stale slave")
    master.start()
    wait_until(lambda: routed(cluster) == {node.address for node in nodes}, "the whole route")


def test_a_restart_does_not_end_the_check_of_jumps_after_a_loss(cluster):
    master = promote_behind(cluster, lambda node: None)
    master.restart()
    wait_writable(master)
    consumer = Consumer(pushes=False).drain(master.client)
    later = send(master, "later", 20)
    consumer.offset = 15  # As the old master would have left it.
    assert consumer.drain(master.client).bodies[10:] == later


@pytest.mark.long
@pytest.mark.jvm
@pytest.mark.timeout(900)
def test_late_consumers_are_sent_back_after_the_whole_machine_was_rolled_back(cluster, node):
    servers = [*cluster.nameservers, node]
    node.client.create_topic(TOPIC, 1)
    send(node, "first", 10)
    for server in servers:
        server.stop()
        shutil.copytree(server.store, server.folder / "image")
    for server in servers:
        server.start()
    wait_writable(node)
    send(node, "lost", 5)
    pushed = Consumer().drain(node.client)
    official = [
        cluster.driver(client).start(scenario, topic=TOPIC, group=f"{client[0]}-{scenario}")
        for client, scenario in [
            (JAVA_4, "Consume"),
            (JAVA_5, "Consume"),
            (GO, "Consume"),
            (GO, "Poll"),
        ]
    ]
    for run in official:
        run.wait_for("received", 15)
        run.process.freeze()
    for server in servers:
        server.stop()
        server.wipe()
        shutil.copytree(server.folder / "image", server.store)
    for server in servers:
        server.start()
    wait_writable(node)
    later = send(node, "later", 20)

    def pull_at_15(**fields):
        with node.connect() as client:
            return client.pull(TOPIC, 0, 15, f"g{time.time_ns()}", wait_ms=1, **fields)

    wait_until(lambda: pull_at_15().bodies == later[5:], "a seek to be believed", 400, 5)
    assert pull_at_15(sysFlag=LITE_PULL).next_offset == 10
    with node.connect() as client:
        assert pushed.drain(client).bodies[15:] == later
    for run in official:
        run.process.thaw()
    wanted = {body.decode() for body in later}
    for run in official:
        wait_until(lambda run=run: wanted <= set(run.bodies()), f"{run.process} to miss none", 120)


@pytest.mark.long
@pytest.mark.parametrize("client_name", CLIENTS)
def test_an_official_consumer_gets_all_of_a_topic_that_is_made_again(cluster, node, client_name):
    node.client.create_topic(TOPIC, 1)
    consumer = cluster.driver(client_name).start("Consume", topic=TOPIC, group=GROUP)
    send(node, "first", 10)
    consumer.wait_for("received", 10)
    node.client.delete_topic(TOPIC)
    node.client.create_topic(TOPIC, 1)
    later = {body.decode() for body in send(node, "later", 22)}
    wait_until(lambda: later <= set(consumer.bodies()), "the new topic's messages", 120)


@pytest.mark.long
@pytest.mark.parametrize("client_name", CLIENTS)
def test_an_official_consumer_gets_all_that_follows_a_promotion(cluster, client_name):
    runs = []

    def consume(_):
        runs.append(cluster.driver(client_name).start("Consume", topic=TOPIC, group=GROUP))
        runs[0].wait_for("received", 15)

    master = promote_behind(cluster, consume)
    later = {body.decode() for body in send(master, "later", 20)}
    wait_until(lambda: later <= set(runs[0].bodies()), "the new master's messages", 150)
