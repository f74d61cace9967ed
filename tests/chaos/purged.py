"""A kept topic whose older messages are purged again and again, and asked of every node."""

import time
import uuid

from harness import Request, wait_until

from .world import PATIENCE

TOPIC = "Purged"
PLAN_PURGE, PURGE_TOPIC = 9471, 9472
LEFT, PURGE_EVERY = 100, 20  # Messages. So many are left that the purged ones are archived.
OBEYED_WITHIN_S = 10


class Purged:
    def __init__(self):
        self.sent = {}  # By queue offset: the body, and its place in the log.
        self.tried_floor = 0
        self.purges = [(0, 0)]  # When each succeeded, and its floor.
        self.fault = None

    def step(self, client):
        body = uuid.uuid4().hex.encode() * 8
        sent = client.send(TOPIC, body)
        self.sent[sent.queue_offset] = body, sent.log_offset
        if sent.queue_offset - LEFT >= self.purges[-1][1] + PURGE_EVERY:
            self._purge(client, sent.queue_offset - LEFT)
        time.sleep(0.01)

    def _purge(self, client, floor):
        wish = {"topic": TOPIC, "queueId": 0, "beforeOffset": floor}
        plan = client.call(PLAN_PURGE, wish).ok().json()
        self.tried_floor = max(self.tried_floor, floor)
        client.call(PURGE_TOPIC, {"topic": TOPIC}, body=plan).ok()
        self.purges.append((time.monotonic(), floor))

    def watch(self, client):
        """Asks one node for the newest message that must be gone by now."""
        time.sleep(0.1)
        due = time.monotonic() - OBEYED_WITHIN_S
        last = max(floor for at, floor in self.purges if at <= due) - 1
        if last not in self.sent:
            return
        body, log_offset = self.sent[last]
        answers = [
            client.try_pull(TOPIC, 0, last),
            client.call(Request.VIEW_MESSAGE_BY_ID, {"offset": log_offset}),
        ]
        if any(body in answer.body for answer in answers):
            self.fault = f"{client.address} served offset {last} of {TOPIC} after its purge"

    def finish(self, _):
        return self.fault or (None if len(self.purges) > 1 else "nothing was purged")

    def check(self, node):
        floor = self.purges[-1][1]
        owed = {at: body for at, (body, _) in self.sent.items() if at >= self.tried_floor}

        def has_just_the_rest():
            with node.connect() as client:
                first = client.min_offset(TOPIC)
                served = {r.queue_offset: r.body for r in client.read_queue(TOPIC, 0, first)}
            return first >= floor and owed.items() <= served.items()

        wait_until(has_just_the_rest, f"{node} to serve {TOPIC} from {floor}", PATIENCE, 0.5)
