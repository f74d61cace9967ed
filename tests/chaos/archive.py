"""A log that expires at once, under topics that are kept: every fault finds the archive at work."""

import random
import time

from harness import wait_until

from . import deferred, popped, purged, streamed, transacted
from .workload import QUEUES, TOPIC
from .world import PATIENCE

SETTINGS = {
    "mappedFileSizeCommitLog": 64 << 10,
    "fileReservedTime": 0,
    "diskMaxUsedSpaceRatio": 0,
    "cleanResourceInterval": 100,
    "checkpointInterval": 200,
}
KEPT = {TOPIC: QUEUES} | {each.TOPIC: 1 for each in (deferred, popped, purged, streamed)}


def read_history(workload, client):
    queue = random.randrange(QUEUES)
    workload.pull(client, queue, random.randint(0, client.max_offset(TOPIC, queue)))
    time.sleep(0.05)


def let_log_go(workload):
    """A half message whose answer is lost stays undecided for minutes, and holds the log."""
    workload.features = [f for f in workload.features if not isinstance(f, transacted.Transacted)]


class Folders:
    def __init__(self, world, workload):
        self.world, self.workload = world, workload
        for host in world.hosts:
            host.node.settings |= SETTINGS
        let_log_go(workload)
        self.purged = purged.Purged()
        workload.features += [self, self.purged]
        workload.watchers.append(self.purged.watch)

    @staticmethod
    def keep_topics(client):
        for topic, queues in KEPT.items():
            client.create_topic(topic, queues, attributes="+reserve.time=24")

    def step(self, client):
        read_history(self.workload, client)

    @staticmethod
    def finish(client):
        info = client.runtime_info()
        first, end = int(info["commitLogMinOffset"]), int(info["commitLogMaxOffset"])
        return None if first > end / 3 else f"only {first} of {end} bytes have left the log"

    def check(self):
        """Returns how many objects each node has. None has one that a deposed master left."""

        def common_names():
            folders = [host.node.store / "archive" for host in self.world.hosts]
            names = {frozenset(path.name for path in each.iterdir()) for each in folders}
            return len(names) == 1 and names.pop()

        names = wait_until(common_names, "the replicas to hold the same objects", PATIENCE)
        assert len({name.split("-")[0] for name in names}) == len(names), "an object is left over"
        return len(names)
