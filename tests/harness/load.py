"""Senders and a consumer that run during a fault and remember what they were told."""

import collections
import contextlib
import itertools
import threading
import uuid

from .client import Sent
from .remoting import Refused
from .waiting import wait_until


class Load:
    """Sends unique bodies to a topic's queues, singly and in batches, while a group consumes and
    commits. One Load may be run several times, against different nodes."""

    GROUP, BATCH, IN_FLIGHT = "load_group", 3, 8

    def __init__(self, topic, queues=4, pause=0):
        """`pause` is the seconds between a queue's sends."""
        self.topic, self.queues, self.pause = topic, queues, pause
        self.attempted = set()
        self.acknowledged = []  # (queue, offset, body)
        self.consumed = []
        self.committed = {}
        self._stopping = threading.Event()

    @contextlib.contextmanager
    def against(self, node):
        """Runs until the block ends, or until the node closes the connections."""
        self._stopping.clear()
        clients = [node.connect() for _ in range(self.queues + 1)]
        jobs = [(self._send, clients[queue], queue) for queue in range(self.queues)]
        jobs.append((self._consume, clients[-1]))
        threads = [threading.Thread(target=self._until_closed, args=job) for job in jobs]
        for thread in threads:
            thread.start()
        try:
            yield self
        finally:
            self._stopping.set()
            for thread in threads:
                thread.join()

    def wait_for_progress(self, sends):
        """Waits for so many more acknowledgements, and for a commit."""
        goal, committed = len(self.acknowledged) + sends, dict(self.committed)
        wait_until(
            lambda: len(self.acknowledged) >= goal and self.committed != committed,
            f"{sends} more acknowledgements and a commit",
            interval=0.003,
        )

    @staticmethod
    def _until_closed(job, client, *arguments):
        with client, contextlib.suppress(OSError):
            job(client, *arguments)

    def _send(self, client, queue):
        in_flight = collections.deque()
        for number in itertools.count():
            count = self.BATCH if number % 5 == 0 else 1
            bodies = [uuid.uuid4().hex.encode() * (1 + number % 20) for _ in range(count)]
            self.attempted.update(bodies)
            if count == 1:
                opaque = client.start_send(
                    self.topic, bodies[0], queue, {"KEYS": key_of(bodies[0])}
                )
            else:
                batch = [(body, {"KEYS": key_of(body)}) for body in bodies]
                opaque = client.start_batch(self.topic, batch, queue)
            in_flight.append((opaque, bodies))
            if len(in_flight) >= self.IN_FLIGHT:
                self._finish_send(client, *in_flight.popleft())
            if self._stopping.wait(self.pause):
                return

    def _finish_send(self, client, opaque, bodies):
        with contextlib.suppress(Refused):
            sent = Sent.of(client.finish(opaque))
            for offset, body in enumerate(bodies, sent.queue_offset):
                self.acknowledged.append((sent.queue_id, offset, body))

    def _consume(self, client):
        for queue in itertools.cycle(range(self.queues)):
            if self._stopping.is_set():
                return
            with contextlib.suppress(Refused):
                offset = client.committed(self.GROUP, self.topic, queue) or 0
                pulled = client.pull(self.topic, queue, offset, self.GROUP, wait_ms=20)
                self.consumed += [(queue, r.queue_offset, r.body) for r in pulled.records]
                if pulled.records:
                    client.commit(self.GROUP, self.topic, queue, pulled.next_offset)
                    self.committed[queue] = pulled.next_offset

    def check(self, node):
        """Everything acknowledged or consumed is in its place on the node, nothing is invented
        or stored twice, and the group goes on from its last acknowledged commit or a later one."""
        client, stored = node.client, {}
        for queue in range(self.queues):
            records = client.read_queue(self.topic, queue)
            assert [record.queue_offset for record in records] == list(range(len(records)))
            stored |= {(queue, record.queue_offset): record.body for record in records}
            resumes_at = client.committed(self.GROUP, self.topic, queue) or 0
            consumed = max((at + 1 for q, at, _ in self.consumed if q == queue), default=0)
            assert self.committed.get(queue, 0) <= resumes_at <= consumed
        for told, entries in (("acknowledged", self.acknowledged), ("consumed", self.consumed)):
            lost = [(queue, at) for queue, at, body in entries if stored.get((queue, at)) != body]
            assert not lost, f"{len(lost)} {told} messages are lost or moved, from {lost[:5]}"
        assert set(stored.values()) <= self.attempted
        assert len(set(stored.values())) == len(stored)
        for _, _, body in self.acknowledged[::97] + self.acknowledged[-20:]:
            wait_until(
                lambda body=body: (
                    [r.body for r in client.query(self.topic, key_of(body))] == [body]
                ),
                "the key index to find an acknowledged message once",
            )


def key_of(body):
    return body[:32].decode()
