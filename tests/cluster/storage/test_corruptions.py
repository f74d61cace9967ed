"""Seeded corruptions of one replica's files. After each, no node may serve a wrong byte or skip a
message, and the logs must become identical again with no operator but one who restarts a node that
says it has failed."""

import collections
import contextlib
import errno
import itertools
import os
import random
import shutil

import pytest
from harness import Pulled, Response, wait_until
from harness.cluster import wait_writable
from harness.damage import count, fill, log_bytes, overwrite, segment_path, small_file_system
from harness.groups import CONTROLLER_MODE

TOPIC, GROUP, QUEUES = "Orders", "billing", 2
SEGMENT = 16 << 10
SETTINGS = {
    "mappedFileSizeCommitLog": SEGMENT,
    "mappedFileSizeConsumeQueue": 1000,
    "maxHashSlotNum": 64,
    "maxIndexNum": 400,
    "cleanFileForciblyEnable": False,
    "cleanResourceInterval": 100,
    "checkpointInterval": 200,
    "scrubInterval": 100,
}
SEEDS_A_GROUP = 25
PATIENCE = 90


def flip_bit(chance, path, at):
    overwrite(path, at, bytes([path.read_bytes()[at] ^ 1 << chance.randrange(8)]))


def span(chance, path, at):
    return min(chance.choice([4, 32, 512, 4096]), path.stat().st_size - at)


def write_garbage(chance, path, at):
    overwrite(path, at, chance.randbytes(span(chance, path, at)))


def write_zeros(chance, path, at):
    overwrite(path, at, bytes(span(chance, path, at)))


def misdirect_write(chance, path, at):
    source = chance.randrange(path.stat().st_size)
    overwrite(path, at, path.read_bytes()[source : source + span(chance, path, at)])


def truncate(chance, path, at):
    os.truncate(path, chance.choice([0, at, at]))


def delete(_chance, path, _at):
    path.unlink()


HARMS = [flip_bit, write_garbage, write_zeros, misdirect_write, truncate, delete]
FOLDERS = ["commitlog", "consumequeue", "index", "config", "checkpoints"]


class Group:
    """Nodes on small file systems of their own, and every record that they have acknowledged."""

    def __init__(self, cluster, mounts, is_controlled):
        if is_controlled:
            nameserver = cluster.nameserver(start=False, enableControllerInNamesrv=True)
            nameserver.start(controllerStorePath=nameserver.store / "controller")
            roles = [CONTROLLER_MODE] * 3
        else:
            roles = [{"brokerRole": "SYNC_MASTER"}, {"brokerId": 1, "brokerRole": "SLAVE"}]
        self.nodes = [cluster.node(False, **SETTINGS, **role) for role in roles]
        for node in self.nodes:
            disk = mounts.enter_context(small_file_system(node.folder / "disk", 4))
            node.store = disk / "store"
            node.start(storePathRootDir=node.store)
        wait_writable(self.nodes[0])
        self.records = [[] for _ in range(QUEUES)]
        self.committed = self.end = 0
        self.tally = collections.Counter()

    def send(self, chance, batches):
        """In controller mode any node forwards to the master."""
        client = self.nodes[0].client
        for _ in range(batches):
            queue, sizes = chance.randrange(QUEUES), chance.choices([9, 300, 1500], k=3)
            bodies = [chance.randbytes(size) for size in sizes[: chance.choice([1, 3])]]
            messages = [(body, {"KEYS": body[:8].hex()}) for body in bodies]
            sent = self.until(lambda m=messages, q=queue: client.send_batch(TOPIC, m, q), "a send")
            known, end = self.records[queue], sent.queue_offset + len(bodies)
            while len(known) < end:
                known += self.until(
                    lambda q=queue, k=known: client.pull(TOPIC, q, len(k)).records, "its records"
                )
            assert [record.body for record in known[sent.queue_offset : end]] == bodies
            self.end = known[-1].log_offset + len(known[-1].raw)
        self.committed = len(self.records[0])
        # A master that has just restarted distrusts forwarded commits, so each node gets a turn.
        turns = itertools.cycle(self.nodes)
        self.until(
            lambda: next(turns).client.commit(GROUP, TOPIC, 0, self.committed) or True, "a commit"
        )

    @staticmethod
    def until(condition, what):
        return wait_until(condition, what, PATIENCE)

    def corrupt(self, chance, node):
        path = segment_path(node, chance.randrange(self.end))
        limit = min(SEGMENT, self.end - int(path.name))
        if chance.random() < 0.06:
            self.tally["a whole folder"] += 1
            shutil.rmtree(node.store / chance.choice(FOLDERS), ignore_errors=True)
            return
        if chance.random() < 0.45:
            place = node.store / chance.choice([*FOLDERS[1:], ""])
            found = place.iterdir() if place == node.store else place.rglob("*")
            path, limit = chance.choice(sorted(p for p in found if p.is_file()) or [path]), 1 << 30
        harm = chance.choice(HARMS)
        harm(chance, path, chance.randrange(max(min(limit, path.stat().st_size), 1)))
        self.tally[harm.__name__] += 1
        self.tally["in the log" if path.parent.name == "commitlog" else "in another file"] += 1

    def corrupt_some(self, chance, node):
        """A try misses where its file is gone or empty, or has no room to be changed."""
        goal = sum(self.tally.values()) + chance.choice([1, 1, 3, 5])
        while sum(self.tally.values()) < goal:
            try:
                self.corrupt(chance, node)
            except (IndexError, ValueError):
                continue
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ENOSPC):
                    raise

    def revive(self, node):
        if "the store has failed" in node.log():
            self.tally["restarts after a failure"] += 1
            node.restart(kill=True)

    def check_pull(self, node, queue, offset):
        """Returns where to go on. An error is no wrong answer."""
        frame = node.client.try_pull(TOPIC, queue, offset, count=64)
        if frame.code != Response.SUCCESS:
            assert int(frame.fields.get("minOffset", 0)) == 0, f"{node} lost messages: {frame}"
            assert frame.code != Response.PULL_RETRY_IMMEDIATELY or (
                int(frame.fields["nextBeginOffset"]) <= offset
            ), f"{node} skipped messages: {frame}"
            return offset
        end = int(frame.fields["nextBeginOffset"])
        expected = b"".join(record.raw for record in self.records[queue][offset:end])
        # More may follow, where a send that timed out was stored after all.
        served = frame.body if end <= len(self.records[queue]) else frame.body[: len(expected)]
        assert served == expected, f"{node} served {Pulled.of(frame).records} at {offset}"
        return end

    def check_reads(self, node):
        offsets = [0] * QUEUES

        def has_served_all():
            self.revive(node)
            for queue, records in enumerate(self.records):
                while offsets[queue] < len(records):
                    before = offsets[queue]
                    offsets[queue] = self.check_pull(node, queue, before)
                    if offsets[queue] == before:
                        return False
            return True

        self.until(has_served_all, f"{node} to serve every message")

    def check_lookups(self, chance, node):
        record = chance.choice(self.records[0])
        viewed = self.until(lambda: node.client.view(record.log_offset), "a message by its id")
        assert viewed.raw == record.raw
        key = record.properties["KEYS"]
        [found] = self.until(lambda: [node.client.query(TOPIC, key)], "a query")
        known = {known.raw for known in self.records[0]}
        assert all(match.body == record.body and match.raw in known for match in found)
        self.until(lambda: node.client.committed(GROUP, TOPIC) == self.committed, "the offset")

    def wait_identical(self, end):
        def identical():
            for node in self.nodes:
                self.revive(node)
            return len({log_bytes(node, end) for node in self.nodes}) == 1

        self.until(identical, "identical logs")

    def wait_repaired(self, node):
        [passes] = self.until(lambda: self.revive(node) or [count(node, "scrubPasses")], "a count")
        self.until(lambda: self.revive(node) or count(node, "scrubPasses") != passes, "a scrub")
        self.until(lambda: self.revive(node) or not count(node, "damagesUnmended"), "repairs")

    def suffer(self, seed):
        chance = random.Random(seed)
        victim = chance.choice(self.nodes)
        when = chance.choice(["running", "running", "stopped", "killed", "on a full disk"])
        self.tally[when] += 1
        self.check_reads(victim)
        before = log_bytes(victim, self.end)
        if when == "stopped":
            victim.stop()
        elif when == "killed":
            victim.kill()
        ballast = fill(victim.store.parent) if when == "on a full disk" else None
        self.corrupt_some(chance, victim)
        if ballast:
            fill(victim.store.parent)
            for queue in range(QUEUES):
                offset = chance.randrange(len(self.records[queue]))
                with contextlib.suppress(OSError):  # The damage may have stopped it.
                    self.check_pull(victim, queue, offset)
            ballast.unlink()
        if not victim.running:
            victim.start()
        if chance.random() < 0.5:
            self.check_reads(victim)
        self.wait_identical(self.end)
        self.wait_repaired(victim)
        assert log_bytes(victim, len(before)) == before
        self.check_reads(victim)
        self.send(chance, 1)
        self.check_lookups(chance, victim)
        self.wait_identical(self.end)
        shutil.rmtree(victim.store / "quarantine", ignore_errors=True)


def run_seeds(cluster, seeds, is_controlled):
    with contextlib.ExitStack() as mounts:
        group = Group(cluster, mounts, is_controlled)
        group.send(random.Random(-seeds[0]), 50)
        group.wait_identical(group.end)
        for seed in seeds:
            print(f"seed {seed}")
            group.suffer(seed)
        print(dict(group.tally))


@pytest.mark.parametrize("is_controlled", [False, True])
def test_a_few_corruptions(cluster, is_controlled):
    run_seeds(cluster, range(2000 + 100 * is_controlled, 2012 + 100 * is_controlled), is_controlled)


@pytest.mark.long
@pytest.mark.parametrize("first", range(0, 1000, SEEDS_A_GROUP))
def test_a_thousand_corruptions(cluster, first):
    run_seeds(cluster, range(first, first + SEEDS_A_GROUP), first // SEEDS_A_GROUP % 2)
