"""One run: faults under load until enough failovers have happened, then the checks."""

import random
import time

from harness import Broker, wait_until
from harness.damage import log_bytes

from .archive import Folders
from .bucket import Bucket
from .deferred import Deferred
from .faults import FAULTS
from .streamed import Streamed
from .workload import GROUP, QUEUES, TOPIC, Workload
from .world import PATIENCE, World


def schedule(chance, faults):
    yield from faults
    while True:
        yield from chance.sample(faults, len(faults))


def say(text):
    print(time.strftime("%H:%M:%S", time.gmtime()), text, flush=True)


def create_topic(client):
    client.create_topic(TOPIC, QUEUES)
    Deferred.create_topic(client)
    for queue in range(QUEUES):
        client.commit(GROUP, TOPIC, queue, 0)


def wait_for_sends(world, workload, since):
    def acknowledged():
        world.check_processes()
        return workload.newest_routed_send > since

    wait_until(acknowledged, "the group to acknowledge a send", PATIENCE)


def play(world, workload, fault, chance, bucket=None):
    """Returns whether the group elected a master."""
    before = world.wait_until_whole()
    wait_for_sends(world, workload, time.monotonic())
    master = world.master_in(before)
    say(f"{fault.__name__}: {master} leads epoch {before['epoch']}")
    if bucket:
        bucket.disturb(chance)
    workload.hurried = True
    time.sleep(chance.uniform(0.02, 0.1))
    fault(world, master, chance)
    workload.hurried = False
    wait_for_sends(world, workload, time.monotonic())
    if bucket:
        bucket.heal()
    world.heal()
    after = world.wait_until_whole()
    assert not workload.violations, "\n".join(workload.violations[:10])
    return after["epoch"] > before["epoch"]


def read_topic(address, ends):
    """Waits until the node serves each queue to its end."""
    stored = {}
    for queue, end in enumerate(ends):
        records = []

        def read_on(queue=queue, end=end, records=records):
            with Broker(address) as client:
                records += client.read_queue(TOPIC, queue, len(records), group=GROUP)
            return len(records) >= end

        wait_until(read_on, f"{address} to serve queue {queue} up to {end}", PATIENCE)
        assert [record.queue_offset for record in records[:end]] == list(range(end))
        stored |= {(queue, record.queue_offset): record for record in records[:end]}
    return stored


def compare_logs(world):
    """Of the part that all three still have."""

    def are_same():
        infos = []
        for host in world.hosts:
            with host.node.connect() as client:
                infos.append(client.runtime_info())
        first = max(int(info["commitLogMinOffset"]) for info in infos)
        end = min(int(info["commitLogMaxOffset"]) for info in infos)
        return first < end and len({log_bytes(h.node, end, first) for h in world.hosts}) == 1

    wait_until(are_same, "the replicas' commitlogs to be identical", PATIENCE)


def check(world, workload, bucket):
    """Returns how many messages are repeats, as a node forwards a send again if its master dies."""

    def queue_ends(client):
        client.send("Probe", b"after everything else")
        return [client.max_offset(TOPIC, queue) for queue in range(QUEUES)]

    for feature in workload.features:
        fault = world.on_master(feature.finish, "the features' last requests")
        assert not fault, fault
    ends = world.on_master(queue_ends, "the queues' ends")
    for host in world.hosts:
        stored = read_topic(host.node.address, ends)
        workload.check({place: record.body for place, record in stored.items()})
    for host in world.hosts:
        workload.deferred.check(host.node)
    compare_logs(world)
    if bucket:
        bucket.check()
        restored = read_topic(bucket.restored_node().address, ends)
        workload.check({place: record.body for place, record in restored.items()})
    return len(stored) - len({record.body for record in stored.values()})


def run(cluster, failovers, seed, faults=FAULTS, archives=False, with_bucket=False):
    chance = random.Random(seed)
    world = World(cluster)
    workload = Workload(world)
    bucket = Bucket(world, workload) if with_bucket else None
    folders = Folders(world, workload) if archives and not bucket else None
    archive = folders or bucket
    world.heal()
    world.wait_until_whole()
    world.on_master(create_topic, "the topic")
    if archive:
        world.on_master(Folders.keep_topics, "the topics' retention")
    streamed = Streamed(world)
    done = 0
    with streamed.running(), workload.running():
        for rounds, fault in enumerate(schedule(chance, faults), 1):
            # A group that has not got over one fault may rightly stop at the next.
            for host in world.hosts:
                wait_until(host.can_take_over, f"{host} to be sure of its log", PATIENCE)
            done += play(world, workload, fault, chance, bucket)
            if done == failovers:
                break
            assert rounds < 2 * failovers + 5, f"only {done} of {rounds} faults led to an election"
    epochs = world.wait_until_whole()["epoch"]
    repeats = check(world, workload, bucket)
    for host in world.hosts:
        streamed.check(host.node)
        if archive:
            archive.purged.check(host.node)
    world.check_processes()
    archived = f"; each node has the same {folders.check()} objects" if folders else ""
    if bucket:
        archived = f"; after {bucket.outages} outages, a restore from the bucket has them all too"
    if archive:
        archived += f"; no node served what {len(archive.purged.purges) - 1} purges had deleted"
    return (
        f"{done} failovers from {rounds} faults, in {epochs} epochs: {len(workload.acknowledged)} "
        f"acknowledged and {len(workload.consumed)} consumed messages are in place on all three "
        f"nodes, whose logs are identical; {repeats} messages were stored again; "
        f"{len(streamed.acknowledged)} more went by gRPC{archived}"
    )
