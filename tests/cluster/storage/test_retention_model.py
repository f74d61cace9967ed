"""Seeded sends, purges, crashes and wipes, against a model of what a limit in bytes may delete."""

import random

import pytest
from harness import wait_until
from harness.groups import EXPIRE_AT_ONCE, controlled_group, wait_settled

QUEUES = 3
LIMITS = {"Small": 30_000, "Large": 250_000, "Whole": None}
SETTINGS = EXPIRE_AT_ONCE | {"mappedFileSizeCommitLog": 64 << 10, "mappedFileSizeConsumeQueue": 200}


class Topic:
    def __init__(self, name):
        self.name = name
        self.bodies = [[] for _ in range(QUEUES)]
        self.purged = [0] * QUEUES
        self.owed = []  # The queue, offset and size of each message that must still be there.

    def send(self, client, queue, body):
        sent = client.send(self.name, body, queue)
        assert sent.queue_offset == len(self.bodies[queue])
        self.bodies[queue].append(body)
        self.owed.append((queue, sent.queue_offset, len(client.view(sent.log_offset).raw)))
        while LIMITS[self.name] and sum(size for *_, size in self.owed) > LIMITS[self.name]:
            self.owed.pop(0)

    def purge(self, cluster, queue, offset):
        cluster.cli("topic", "purge", self.name, "-q", queue, "-o", offset, "-y")
        self.purged[queue] = max(self.purged[queue], offset)
        self.owed = [owed for owed in self.owed if owed[0] != queue or owed[1] >= offset]

    def check(self, node):
        """Returns the bytes that the node serves."""
        served = 0
        for queue, sent in enumerate(self.bodies):
            owed = min((at for q, at, _ in self.owed if q == queue), default=len(sent))
            first = node.client.min_offset(self.name, queue)
            assert self.purged[queue] <= first <= owed, (self.name, queue)
            records = node.client.read_queue(self.name, queue, first)
            assert [record.body for record in records] == sent[len(sent) - len(records) :]
            served += sum(len(record.raw) for record in records)
        return served


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.long) for n in (1, 3, 7))])
def test_a_limit_deletes_no_message_that_fits(cluster, seed):
    chance = random.Random(seed)
    nodes = controlled_group(cluster, **SETTINGS)
    master = nodes[0]
    topics = [Topic(name) for name in LIMITS]
    for name, limit in LIMITS.items():
        cluster.cli(
            "topic", "create", name, "-q", QUEUES, "-k", "30d", "--keep-bytes", limit or "all"
        )
    for _ in range(12 if seed else 3):
        largest = chance.choice([300, 3000, 9000])
        for _ in range(120):
            body = chance.randbytes(chance.randint(1, largest))
            chance.choice(topics).send(master.client, chance.randrange(QUEUES), body)
        topic, queue = chance.choice(topics), chance.randrange(QUEUES)
        topic.purge(cluster, queue, chance.randint(1, len(topic.bodies[queue])))
        victim = chance.choice(nodes)
        if victim is master:
            victim.restart(kill=True)
        else:
            victim.wipe()
            victim.start()
        master = wait_settled(cluster, nodes)
        wait_until(lambda: "lacks" not in cluster.cli("status").stdout, "every object")
        for topic in topics:
            wait_until(lambda t=topic, m=master: t.check(m) is not None, "the archive to be read")
    for topic in topics[:2]:
        wait_until(lambda t=topic: t.check(master) <= LIMITS[t.name], "the limit")
    for node in nodes:
        assert wait_until(lambda n=node: topics[2].check(n)) == sum(s for *_, s in topics[2].owed)
