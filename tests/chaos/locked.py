"""Consumers that contend for one queue. No two may believe at once that they hold it."""

import itertools
import random
import time
import uuid

from harness.features import lock, unlock

from .world import LOCK_LEASE_MS

TOPIC = "Locked"


class Locked:
    def __init__(self):
        self.tenures = []

    def step(self, client):
        # With a new name each time, an unlock that was long under way cannot end a later tenure.
        name, asked = uuid.uuid4().hex, time.monotonic()
        if lock(client, name, TOPIC, [0]):
            granted = time.monotonic()
            time.sleep(random.uniform(0, 0.6))
            self.tenures.append((granted, min(time.monotonic(), asked + LOCK_LEASE_MS / 1000)))
            unlock(client, name, TOPIC, [0])
        time.sleep(0.05)

    def finish(self, _client):
        held = sorted((start, end) for start, end in self.tenures if start < end)
        if not held or any(b[0] < a[1] for a, b in itertools.pairwise(held)):
            return f"of {len(held)} tenures of a lock, two overlap or there are none"
        return None
