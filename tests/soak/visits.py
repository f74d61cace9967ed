"""Clients that connect, do one thing and leave, politely or not. Each has a name never used
before, so whatever a server keeps of a client shows as growth."""

import contextlib
import os
import socket
import struct
import uuid

from harness import Broker, Connection, Frame, Request, Response
from harness.client import now_ms
from harness.etcd import WITHOUT_PROXY
from harness.features import (
    COMMIT,
    ROLLBACK,
    ack,
    decide,
    lock,
    pop,
    send_back,
    send_half,
    start_pop,
)

TOPIC, JOBS, QUIET, QUEUES = "Soak", "SoakJobs", "SoakQuiet", 4


def new_name():
    return uuid.uuid4().hex


class Visits:
    def __init__(self, nameserver, nodes, chance):
        self.nameserver, self.nodes, self.chance = nameserver, nodes, chance
        self.master = nodes[0]
        for topic in (TOPIC, JOBS, QUIET):
            self.master.client.create_topic(topic, QUEUES)
        self.kinds = [getattr(self, name) for name in dir(self) if name.startswith("visit_")]

    @contextlib.contextmanager
    def _client(self, node=None):
        """Half of the connections end with a reset."""
        with Broker((node or self.master).address, binary=self.chance.random() < 0.5) as client:
            if self.chance.random() < 0.5:
                client.socket.setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
            yield client

    def _any_node(self):
        return self.chance.choice(self.nodes)

    def _queue(self):
        return self.chance.randrange(QUEUES)

    def _body(self):
        return os.urandom(self.chance.choice((10, 100, 1000, 100_000)))

    def visit_producer(self):
        with self._client(self._any_node()) as client:
            client.heartbeat(new_name(), producer_group=new_name())
            client.send(TOPIC, self._body(), self._queue(), {"KEYS": new_name(), "TAGS": "red"})
            client.send_batch(TOPIC, ["a", "b", "c"], self._queue())

    def visit_producer_that_does_not_wait(self):
        with self._client(self._any_node()) as client:
            client.start_send(TOPIC, self._body(), self._queue())

    def visit_consumer(self):
        with self._client() as client:
            client.heartbeat(new_name(), "readers", {TOPIC: f"red || {new_name()}"})
            queue = self._queue()
            body = self._body()
            sent = client.send(TOPIC, body, queue, {"TAGS": "red"})
            pulled = client.pull(TOPIC, queue, sent.queue_offset, "readers", tags="red")
            assert pulled.code == Response.PULL_OFFSET_MOVED or pulled.bodies[0] == body
            client.commit("readers", TOPIC, queue, pulled.next_offset)

    def visit_consumer_that_leaves_while_it_waits(self):
        with self._client(self._any_node()) as client:
            sql = {"tags": f"name = '{new_name()}'", "expressionType": "SQL92"}
            client.start_pull(QUIET, self._queue(), 0, "waiters", wait_ms=30_000, **sql)
            start_pop(client, QUIET, "waiters", wait_ms=30_000)
            client.max_offset(QUIET)

    def visit_ordered_consumer(self):
        with self._client() as client:
            lock(client, new_name(), TOPIC, [self._queue()], "ordered")

    def visit_popping_consumer(self):
        with self._client() as client:
            client.send(JOBS, "job", self._queue())
            ack(client, *pop(client, JOBS, "poppers", hide_ms=1000)[self.chance.randrange(2) :])

    def visit_failing_consumer(self):
        with self._client() as client:
            sent = client.send(JOBS, "fails", self._queue())
            for record in client.pull(JOBS, sent.queue_id, sent.queue_offset).records[:1]:
                send_back(client, record, "failing", level=1)

    def visit_transaction(self):
        with self._client() as client:
            half = send_half(client, TOPIC, self._body())
            decide(client, half, self.chance.choice((COMMIT, ROLLBACK))).ok()

    def visit_delayed_sender(self):
        with self._client() as client:
            client.send(TOPIC, "level", properties={"DELAY": "1"})
            client.send(TOPIC, "timer", properties={"TIMER_DELIVER_MS": str(now_ms() + 2000)})

    def visit_short_lived_topic_and_group(self):
        name = new_name()
        with self._client() as client:
            client.create_topic(name, 2)
            client.send(name, "once")
            client.pull(name, group=name)
            client.commit(name, name, 0, 1)
            fields = {"groupName": name, "cleanOffset": True}
            client.call(Request.DELETE_SUBSCRIPTIONGROUP, fields).ok()
            client.delete_topic(name)

    def visit_operator(self):
        node = self._any_node()
        with self._client(node) as client:
            client.runtime_info()
            client.query(TOPIC, new_name())
            client.offset_at(TOPIC, self._queue(), now_ms() - 1000)
        with WITHOUT_PROXY.open(f"http://127.0.0.1:{node.port + 2}/metrics", timeout=30) as page:
            page.read()

    def visit_route_seeker(self):
        with Connection(self.nameserver.address) as client:
            client.call(Request.GET_ROUTEINFO_BY_TOPIC, {"topic": TOPIC}).ok()
            client.call(Request.GET_ROUTEINFO_BY_TOPIC, {"topic": new_name()})

    def visit_half_a_frame(self):
        frame = Frame(Request.SEND_MESSAGE_V2, {}, self._body()).encode()
        with self._client(self.chance.choice([self.nameserver, *self.nodes])) as client:
            client.write(frame[: len(frame) // 2])
