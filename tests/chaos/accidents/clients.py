"""Producers that send each message once, and consumers that keep running through everything."""

import collections
import contextlib
import functools
import threading
import time
import uuid

from harness import Broker, Refused, wait_until

from ..world import PATIENCE

KEPT, RENEWED, GROUP = "Kept", "Renewed", "running"


class Clients:
    def __init__(self, site):
        self.site = site
        self.acknowledged = {KEPT: set(), RENEWED: set()}
        self.received = set()
        self.newest_send = 0  # When the latest acknowledged one on the route began.
        self.errors = []
        self._positions = {KEPT: 0, RENEWED: 0}
        self._is_sending = True
        self._sends_under_way = set()
        self._renewing = threading.Lock()
        self._stopping = threading.Event()

    @contextlib.contextmanager
    def running(self):
        jobs = [(self._send_routed, None), (self._send_delayed, None), (self._send_renewed, None)]
        jobs += [(functools.partial(self._consume, topic=name), None) for name in self._positions]
        jobs += [(self._send, node.address) for node in self.site.nodes]
        threads = [threading.Thread(target=self._repeat, args=job, daemon=True) for job in jobs]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            for thread in threads:
                thread.join()

    def _repeat(self, step, pinned):
        """Like a stock client, it asks for the route again only now and then."""
        while not self._stopping.wait(0.05):
            try:
                if address := pinned or self.site.routed_master(KEPT):
                    with Broker(address, timeout=3) as client:
                        until = time.monotonic() + 1
                        while time.monotonic() < until and not self._stopping.wait(0.03):
                            step(client)
            except (OSError, Refused):
                continue
            except Exception as error:
                self.errors.append(repr(error))

    def _send(self, client, topic=KEPT, **properties):
        body = uuid.uuid4().hex.encode()
        self._sends_under_way.add(body)
        try:
            if self._is_sending:
                client.send(topic, body, properties=properties)
                self.acknowledged[topic].add(body)
        finally:
            self._sends_under_way.remove(body)

    def _send_routed(self, client):
        began = time.monotonic()
        self._send(client)
        self.newest_send = began

    def _send_delayed(self, client):
        self._send(client, DELAY=1)

    def _send_renewed(self, client):
        with self._renewing:
            self._send(client, RENEWED)

    def _consume(self, client, topic):
        """As a push consumer does: it commits, and goes on from wherever the answer says."""
        pulled = client.pull(topic, 0, self._positions[topic], GROUP, wait_ms=200)
        self.received.update(record.body for record in pulled.records)
        self._positions[topic] = pulled.next_offset
        if pulled.records:
            with contextlib.suppress(Refused):  # Its commits are one-way.
                client.commit(GROUP, topic, 0, pulled.next_offset)

    def renew_topic(self, client):
        with self._renewing:
            client.delete_topic(RENEWED)
            self.acknowledged[RENEWED] = set()
            client.create_topic(RENEWED, 1)

    def wait_until_served(self):
        """The group acknowledges a new send, and the consumers get all that it has so far."""
        since = time.monotonic()
        wait_until(lambda: self.newest_send > since, "the group to acknowledge a send", PATIENCE)
        self.wait_until_received()

    def stop_sending(self):
        self._is_sending = False
        wait_until(lambda: not self._sends_under_way, "the last sends")

    def wait_until_received(self):
        for topic, bodies in self.acknowledged.items():
            owed = bodies.copy()
            with contextlib.suppress(AssertionError):
                wait_until(lambda owed=owed: owed <= self.received, timeout=PATIENCE, interval=0.1)
            missed = len(owed - self.received)
            assert not missed, f"a running consumer missed {missed} messages of {topic}"
        assert not self.errors, self.errors[:5]

    def check_stored(self, node):
        with Broker(node.address) as client:
            counts = collections.Counter(r.body for r in client.read_queue(KEPT, group="checker"))
        wrong = collections.Counter(counts[body] for body in self.acknowledged[KEPT])
        assert set(wrong) == {1}, f"{node} has acknowledged messages so many times: {dict(wrong)}"
