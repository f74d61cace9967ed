"""Producers and consumers that remember what they were told. Some follow the route. The others stay
with one node whatever its role, as a client with an old route does, so a deposed master is always
being asked to acknowledge and to serve."""

import contextlib
import itertools
import random
import threading
import time
import uuid

from harness import Broker, Refused, Response, Sent

from .deferred import Deferred
from .locked import Locked
from .popped import Popped
from .transacted import Transacted

TOPIC, GROUP, QUEUES = "Chaos", "chaos_group", 4
ROUTED_TIMEOUT, PINNED_TIMEOUT = 1, 10


class Workload:
    def __init__(self, world):
        self.world = world
        self.attempted = set()
        self.acknowledged = []  # (queue, offset, body)
        self.consumed = []
        self.violations = []
        self.deferred = Deferred()
        self.locked = Locked()
        self.features = [Transacted(), self.locked, Popped()]
        self.watchers = [self.locked.step]  # Steps that stay with each node.
        self.hurried = False  # Senders then do not pause, so that a fault finds sends in flight.
        self.newest_routed_send = 0  # When the latest acknowledged one began.
        self._group_read_to = [0] * QUEUES
        self._stopping = threading.Event()

    def jobs(self):
        jobs = [(self._send_routed, None), (self._consume_as_group, None)]
        jobs.append((self.deferred.send, None))
        jobs += [(feature.step, None) for feature in self.features]
        for host in self.world.hosts:
            jobs += [(self._send, host.node.address), (self._reader(), host.node.address)]
            jobs += [(step, host.node.address) for step in self.watchers]
        return jobs

    @contextlib.contextmanager
    def running(self):
        jobs = self.jobs()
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
        """Runs a step again and again, on a new connection after each failure."""
        while not self._stopping.wait(0.03):
            try:
                address = pinned or self.world.routed_master(TOPIC)
                if address:
                    self._use(step, address, PINNED_TIMEOUT if pinned else ROUTED_TIMEOUT)
            except (OSError, Refused):
                continue
            except Exception as error:
                self.violations.append(f"a client of {pinned or 'the route'}: {error!r}")

    def _use(self, step, address, timeout):
        with Broker(address, timeout=timeout) as client:
            while not self._stopping.is_set():
                step(client)

    def _send(self, client):
        """Sends a few messages and a batch together. No body is ever sent twice."""
        started, refusal = [], None
        for count in (1, 1, 3, 1):
            bodies = [uuid.uuid4().hex.encode() * random.randint(1, 8) for _ in range(count)]
            self.attempted.update(bodies)
            queue = random.randrange(QUEUES)
            if count == 1:
                started.append((client.start_send(TOPIC, bodies[0], queue), bodies))
            else:
                started.append((client.start_batch(TOPIC, bodies, queue), bodies))
        for opaque, bodies in started:
            try:
                sent = Sent.of(client.finish(opaque))
            except Refused as error:
                refusal = error
                continue
            self.acknowledged += zip(
                itertools.repeat(sent.queue_id), itertools.count(sent.queue_offset), bodies
            )
        if refusal:
            raise refusal
        if not self.hurried:
            self._stopping.wait(0.08)

    def _send_routed(self, client):
        began = time.monotonic()
        self._send(client)
        self.newest_routed_send = began

    def pull(self, client, queue, offset):
        """Returns the next offset. No message expires here, so no consumer may be moved."""
        pulled = client.pull(TOPIC, queue, offset, GROUP)
        if pulled.code == Response.PULL_OFFSET_MOVED:
            self.violations.append(
                f"{client.address} moved a consumer of queue {queue} from {offset} to "
                f"{pulled.next_offset}"
            )
        for record in pulled.records:
            if record.queue_offset != offset:
                self.violations.append(
                    f"{client.address} served offset {record.queue_offset} of queue {queue} "
                    f"where {offset} was due"
                )
            self.consumed.append((queue, record.queue_offset, record.body))
            offset = record.queue_offset + 1
        if len(pulled.records) < 32 and not self.hurried:
            self._stopping.wait(0.04)
        return offset

    def _reader(self):
        offsets = [0] * QUEUES

        def read(client):
            queue = random.randrange(QUEUES)
            offsets[queue] = self.pull(client, queue, offsets[queue])

        return read

    def _consume_as_group(self, client):
        """A failover may make the group read messages again, but never skip one."""
        queue = random.randrange(QUEUES)
        offset = client.committed(GROUP, TOPIC, queue)
        if offset is None or offset > self._group_read_to[queue]:
            self.violations.append(
                f"{client.address} resumed queue {queue} at {offset}, and the group has read to "
                f"{self._group_read_to[queue]}"
            )
            return
        read_to = self.pull(client, queue, offset)
        self._group_read_to[queue] = max(self._group_read_to[queue], read_to)
        if read_to > offset:
            client.commit(GROUP, TOPIC, queue, read_to)

    def check(self, stored):
        """`stored` maps (queue, offset) to the body that the group ended with."""
        assert not self.violations, "\n".join(self.violations[:10])
        for told, entries in (("acknowledged", self.acknowledged), ("consumed", self.consumed)):
            assert entries, f"nothing was {told}"
            lost = [(queue, at) for queue, at, body in entries if stored.get((queue, at)) != body]
            assert not lost, f"{len(lost)} {told} messages are lost or moved, from {lost[:5]}"
        assert set(stored.values()) <= self.attempted, "a message was stored that nobody sent"
