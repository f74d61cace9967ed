"""Transactions whose decisions are repeated until one is answered, whatever fails meanwhile."""

import collections
import random
import time
import uuid

from harness import Response
from harness.features import COMMIT, ROLLBACK, decide, send_half

TOPIC = "Transacted"


class Transacted:
    def __init__(self):
        self.undecided = collections.deque()
        self.committed = set()

    def step(self, client):
        body = uuid.uuid4().hex.encode()
        decision = ROLLBACK if random.random() < 0.3 else COMMIT
        self.undecided.append((send_half(client, TOPIC, body), decision))
        if decision == COMMIT:
            self.committed.add(body)
        # A few stay open, so that every failover finds some.
        self._decide(client, leave=5)
        time.sleep(0.02)

    def _decide(self, client, leave):
        while len(self.undecided) > leave:
            half, decision = self.undecided[0]
            decide(client, half, decision).ok(Response.ILLEGAL_OPERATION)
            self.undecided.popleft()
            if random.random() < 0.2:
                decide(client, half, COMMIT + ROLLBACK - decision)

    def finish(self, client):
        self._decide(client, leave=0)
        arrived = sorted(record.body for record in client.read_queue(TOPIC))
        if not arrived or arrived != sorted(self.committed):
            return f"{len(self.committed)} transactions were committed, and {len(arrived)} arrived"
        return None
