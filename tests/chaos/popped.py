"""A POP consumer that leaves some messages unacknowledged."""

import random
import time
import uuid

from harness.client import now_ms
from harness.features import ack, pop

TOPIC, GROUP = "Popped", "chaos_poppers"
HIDE_MS = 700


class Popped:
    def __init__(self):
        self.owed = set()  # Offsets that must still be delivered.
        self.done = set()
        self.visible_ms = {}
        self.fault = None

    def step(self, client):
        self.owed.add(client.send(TOPIC, uuid.uuid4().hex).queue_offset)
        self._pop(client, share=0.7)
        time.sleep(0.03)

    def _pop(self, client, share, wait_ms=0):
        messages = pop(client, TOPIC, GROUP, queue=0, hide_ms=HIDE_MS, wait_ms=wait_ms)
        for message in messages:
            offset = message.record.queue_offset
            if offset in self.done or message.pop_ms < self.visible_ms.get(offset, 0):
                self.fault = f"offset {offset} was popped while acknowledged or invisible"
            self.visible_ms[offset] = message.pop_ms + HIDE_MS
        for message in (each for each in messages if random.random() < share):
            offset = message.record.queue_offset
            self.owed.discard(offset)
            ack(client, message)
            # Later, a pop whose answer was lost may have replaced the handle.
            if now_ms() < self.visible_ms[offset]:
                self.done.add(offset)
        return messages

    def finish(self, client):
        while self._pop(client, share=1, wait_ms=2 * HIDE_MS):
            pass
        if self.owed or not self.done:
            return f"{len(self.owed)} messages were never popped again, or none was acknowledged"
        return self.fault
