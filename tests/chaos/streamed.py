"""A default producer and simple consumer of the official Python gRPC SDK."""

import contextlib
import threading
import time
import uuid

from harness import wait_until
from harness.sdk import endpoint, message, rocketmq

from .world import PATIENCE

TOPIC, GROUP = "Streamed", "chaos_streamers"
HIDE_S = 2


class Streamed:
    def __init__(self, world):
        self.world = world
        self.attempted = set()
        self.acknowledged = set()  # (offset, body)
        self.received = set()
        self.newest_send = 0  # When the latest acknowledged one began.
        self.last_error = None
        self._is_sending = True
        self._stopping = threading.Event()

    @contextlib.contextmanager
    def running(self):
        """On leaving, it waits until the consumer has had every acknowledged message."""
        self.world.on_master(lambda client: client.create_topic(TOPIC, 1), "the gRPC topic")
        for host in self.world.hosts:
            wait_until(lambda host=host: host.nameserver.route(TOPIC), "its route", PATIENCE)
        endpoints = ";".join(endpoint(host.nameserver) for host in self.world.hosts)
        configuration = rocketmq.ClientConfiguration(endpoints, rocketmq.Credentials())
        topics = {TOPIC: rocketmq.FilterExpression()}
        jobs = {
            self._send: rocketmq.Producer(configuration, [TOPIC]),
            self._receive: rocketmq.SimpleConsumer(configuration, GROUP, topics, 1),
        }
        with contextlib.ExitStack() as stack:
            for step, client in jobs.items():
                client.startup()
                stack.callback(client.shutdown)
                thread = threading.Thread(target=self._repeat, args=(step, client), daemon=True)
                thread.start()
                stack.callback(thread.join)
                stack.callback(self._stopping.set)
            yield
            self._drain()

    def _repeat(self, step, client):
        while not self._stopping.wait(0.05):
            try:
                step(client)
            except Exception as error:  # The SDK's and gRPC's share no other base.
                self.last_error = error

    def _send(self, producer):
        if self._is_sending:
            began, body = time.monotonic(), uuid.uuid4().hex.encode()
            self.attempted.add(body)
            self.acknowledged.add((producer.send(message(TOPIC, body)).offset, body))
            self.newest_send = began

    def _receive(self, consumer):
        for got in consumer.receive(32, HIDE_S):
            self.received.add(got.body)
            consumer.ack(got)

    def _drain(self):
        since = time.monotonic()
        try:
            wait_until(lambda: self.newest_send > since, "a gRPC send", PATIENCE)
            self._is_sending = False
            wait_until(
                lambda: {body for _, body in self.acknowledged.copy()} <= self.received,
                "the gRPC consumer to get every message",
                PATIENCE,
            )
        except AssertionError as error:
            raise error from self.last_error

    def check(self, node):
        def read():
            with node.connect() as client:
                stored = {(r.queue_offset, r.body) for r in client.read_queue(TOPIC)}
            return self.acknowledged <= stored and {body for _, body in stored}

        stored = wait_until(read, f"{node} to hold each gRPC send at its offset", PATIENCE)
        assert self.received <= stored <= self.attempted, "gRPC lost or invented a message"
