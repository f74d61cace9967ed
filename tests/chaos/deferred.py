"""Messages at a delay level and on timers, which fall due in the middle of every fault."""

import random
import time
import uuid

from harness import wait_until
from harness.client import now_ms
from harness.records import read_commitlog

from .world import PATIENCE

TOPIC = "Deferred"
FIRST_LEVEL_MS = 1000


class Deferred:
    def __init__(self):
        self.not_before = {}
        self.acknowledged = set()

    @staticmethod
    def create_topic(client):
        """With a window, a send that a node forwards again is still one message."""
        client.create_topic(TOPIC, 1, attributes="+dedup.window.ms=600000")

    def send(self, client):
        body = uuid.uuid4().hex.encode()
        at_level = random.random() < 0.3
        self.not_before[body] = now_ms() + (FIRST_LEVEL_MS if at_level else random.randrange(1500))
        properties = {"DELAY": 1} if at_level else {"TIMER_DELIVER_MS": self.not_before[body] + 50}
        client.send(TOPIC, body, properties=properties)
        self.acknowledged.add(body)
        time.sleep(0.01)

    def check(self, node):
        def delivered_once():
            log = [r for r in read_commitlog(node.store / "commitlog") if r.body in self.not_before]
            with node.connect() as client:
                arrived = client.read_queue(TOPIC)
            bodies = {r.body for r in arrived}
            assert len(bodies) == len(arrived), "a deferred message was delivered twice"
            assert all(r.store_ms >= self.not_before[r.body] for r in arrived), "one came early"
            return bodies >= self.acknowledged | {r.body for r in log}

        assert self.acknowledged, "no deferred message was acknowledged"
        wait_until(delivered_once, "every deferred message to be delivered", PATIENCE, 0.5)
