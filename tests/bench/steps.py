#!/usr/bin/env python3
"""Fills the limits of docs/limits.md, each on a new node, and prints the loop's longest step in
processor time and the largest heap, so far, after each stage. Fails if a step took 50 ms.
"""

import argparse
import itertools
import re
import resource
import socket
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import Cluster, Request, wait_until
from harness.client import now_ms, subscription
from harness.features import start_pop
from harness.flood import SLOT, flood
from harness.groups import EXPIRE_AT_ONCE
from harness.remoting import ONEWAY, Frame
from harness.usage import usage
from harness.web import get

STEP_MAX_MS = 50
PATIENCE_S = 300
IP_BIND_ADDRESS_NO_PORT = 24
LONGEST_STEP = re.compile(r"^gantry_longest_step_seconds\S* (\S+)", re.MULTILINE)
USUAL = {
    "mappedFileSizeCommitLog": 1 << 28,
    "flushDiskType": "ASYNC_FLUSH",
    "transactionTimeOut": 3_600_000,
    "serverChannelMaxIdleTimeSeconds": 3600,
    "channelExpiredTimeout": 3_600_000,
    **dict.fromkeys(("maxHashSlotNum", "maxIndexNum", "mappedFileSizeConsumeQueue")),
}
EXPIRING = EXPIRE_AT_ONCE | {"mappedFileSizeCommitLog": 1 << 24, "checkpointInterval": 1000}
SETTINGS = {
    "members": {"autoCreateSubscriptionGroup": False},
    "snapshot": EXPIRING | {"brokerRole": "ASYNC_MASTER"},
    "leases": EXPIRING
    | {"brokerRole": "ASYNC_MASTER", "queueLockTimeout": 3_600_000, "fileReservedTime": 72},
}


class Run:
    def __init__(self, cluster, settings):
        self.cluster, self.longest_ms, self.heap_kib = cluster, 0, {}
        self.is_over, self.watching = threading.Event(), threading.Lock()
        self.node = cluster.node(**USUAL | settings)
        self.client = self.node.connect(timeout=PATIENCE_S)
        self.watch(self.node)
        self.watcher = threading.Thread(target=self.watch_heap)
        self.watcher.start()

    def watch(self, server):
        self.heap_kib[server] = usage(server)["heap KiB"]

    def watch_heap(self):
        while not self.is_over.wait(0.05):
            with self.watching:
                for server, most in list(self.heap_kib.items()):
                    self.heap_kib[server] = max(most, usage(server)["heap KiB"])

    def stop(self, server):
        with self.watching:
            del self.heap_kib[server]
        server.stop()

    def report(self, stage, server=None):
        page = get(server or self.node, "/metrics").text
        step_ms = float(LONGEST_STEP.search(page)[1]) * 1000
        self.longest_ms = max(self.longest_ms, step_ms)
        heap_kib = self.heap_kib.get(server or self.node) or usage(server)["heap KiB"]
        print(f"  {stage:<44}{step_ms:7.1f} ms{heap_kib / 1024:7.0f} MiB", flush=True)

    def checkpoint(self):
        """Waits for one that covers all that was done so far, and for its exports."""

        def newest():
            names = [path.name for path in self.node.store.glob("checkpoints/*")]
            return max((int(name) for name in names if name.isdigit()), default=-1)

        for _ in range(2):
            before = newest()
            self.client.create_group("ticks", brokerId=before)
            wait_until(lambda: newest() > before, "a checkpoint", PATIENCE_S)  # noqa: B023
        self.report("checkpoints")

    def pipeline(self, openings, window=256):
        """Takes a generator that starts requests, and waits for their answers."""
        while started := list(itertools.islice(openings, window)):
            for opaque in started:
                self.client.finish(opaque).ok()

    def ask(self, stage, code, fields=None):
        self.client.call(code, fields).ok()
        self.report(stage)

    def commit_all(self, topic, groups, queues):
        fields = {"consumerGroup": f"group{SLOT}", "topic": topic, "commitOffset": 5}
        frames = (
            Frame(Request.UPDATE_CONSUMER_OFFSET, fields | {"queueId": queue}, b"", 0, flag=ONEWAY)
            for queue in range(queues)
        )
        parts = b"".join(frame.encode() for frame in frames).split(SLOT.encode())
        for group in range(groups):
            self.client.write((b"%013d" % group).join(parts))
        self.client.runtime_info()


def offsets(run):
    """2,000,000 consumer offsets"""
    run.client.create_topic("Orders", 200)
    run.commit_all("Orders", 9990, 200)
    run.report("committing")
    run.checkpoint()
    run.ask("listing all offsets", Request.GET_ALL_CONSUMER_OFFSET)
    run.ask("one group's lag", Request.GET_CONSUME_STATS, {"consumerGroup": f"group{0:013}"})
    run.ask("the topic's groups", Request.QUERY_TOPIC_CONSUME_BY_WHO, {"topic": "Orders"})
    run.ask("deleting the topic", Request.DELETE_TOPIC_IN_BROKER, {"topic": "Orders"})


def topics(run):
    """65,536 topics and groups"""
    fields = {"defaultTopic": "TBW102", "perm": 6, "readQueueNums": 4, "writeQueueNums": 4}
    start, count = run.client.start, 65_000
    run.pipeline(
        start(Request.UPDATE_AND_CREATE_TOPIC, fields | {"topic": f"topic{n}"})
        for n in range(count)
    )
    run.pipeline(
        start(Request.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, body={"groupName": f"group{n}"})
        for n in range(count)
    )
    run.report("creating")
    run.checkpoint()
    run.ask("listing topics", Request.GET_ALL_TOPIC_CONFIG)
    run.ask("listing groups", Request.GET_ALL_SUBSCRIPTIONGROUP_CONFIG)
    run.ask("registering all anew", Request.DELETE_TOPIC_IN_BROKER, {"topic": "topic0"})
    run.report("the nameserver", run.cluster.nameservers[0])
    commit = {"queueId": 0, "commitOffset": 0}
    run.pipeline(
        start(
            Request.UPDATE_CONSUMER_OFFSET,
            commit | {"topic": f"topic{n}", "consumerGroup": f"group{n}"},
        )
        for n in range(1, count)
    )
    get(run.node, "/metrics")
    run.report("metrics, with a group on each topic")


def queues(run):
    """65,536 queues of a topic"""
    run.client.create_topic("Wide", 65_536)
    run.commit_all("Wide", 1, 65_536)
    group = f"group{0:013}"
    run.report("committing")
    run.ask("the topic's statistics", Request.GET_TOPIC_STATS_INFO, {"topic": "Wide"})
    run.ask("the group's lag", Request.GET_CONSUME_STATS, {"consumerGroup": group})
    reset = {"topic": "Wide", "group": group, "timestamp": -1, "isForce": True}
    run.ask("resetting the group", Request.INVOKE_BROKER_TO_RESET_OFFSET, reset)


def pop_all(run):
    run.client.create_topic("Jobs", 1)
    for _ in range(125):
        run.client.send_batch("Jobs", ["x"] * 4000)
    run.pipeline(
        (start_pop(run.client, "Jobs", "stuck", hide_ms=3_600_000) for _ in range(500_000 // 32)),
        64,
    )


def pops(run):
    """500,000 unacknowledged POP messages"""
    pop_all(run)
    run.report("popping")
    run.checkpoint()
    run.ask("deleting the group", Request.DELETE_SUBSCRIPTIONGROUP, {"groupName": "stuck"})


def transactions(run):
    """500,000 undecided transactions"""
    run.client.create_topic("Orders", 1)
    properties = "TRAN_MSG\x01true\x02PGROUP\x01flood\x02"
    flood(run.client, "Orders", range(499_000), properties=properties)
    run.report("sending")
    run.checkpoint()


def lock_all(run):
    run.client.create_topic("Orders", 1024)
    wanted = [{"topic": "Orders", "brokerName": "broker-a", "queueId": n} for n in range(1024)]
    for group in range(1024):
        body = {"consumerGroup": f"group{group}", "clientId": "holder", "mqSet": wanted}
        run.client.call(Request.LOCK_BATCH_MQ, body=body).ok()


def locks(run):
    """1,048,576 queue locks"""
    lock_all(run)
    run.report("locking")
    run.checkpoint()
    run.ask("deleting the topic", Request.DELETE_TOPIC_IN_BROKER, {"topic": "Orders"})


def modes(run):
    """262,144 request modes"""
    for topic in range(64):
        run.client.create_topic(f"topic{topic}", 1)
    run.pipeline(
        run.client.start(
            Request.SET_MESSAGE_REQUEST_MODE,
            body={"topic": f"topic{n % 64}", "consumerGroup": f"group{n // 64}", "mode": "POP"},
        )
        for n in range(261_000)
    )
    run.report("setting")
    run.checkpoint()


def messages(run):
    """a batch of 65,536 messages, and 1,000,000 timers"""
    run.client.create_topic("Plain", 1)
    run.client.send_batch("Plain", ["x"] * 65_536)
    run.report("the batch")
    run.client.create_topic("Orders", 1, attributes="+dedup.window.ms=3600000")
    flood(run.client, "Orders", range(200_000), properties=f"UNIQ_KEY\x01{SLOT}\x02")
    run.report("sends remembered to drop duplicates")
    due = now_ms() + 86_400_000
    flood(run.client, "Orders", range(due, due + 10**6), "x", f"TIMER_DELIVER_MS\x01{SLOT}\x02")
    run.report("timers")
    run.checkpoint()
    run.client.send_batch("Orders", ["x"] * 65_536)
    run.report("the batch, where duplicates are dropped")


def pulls(run):
    """128,000 waiting pulls, near the limit on the memory of waiting requests"""
    run.client.create_topic("Orders", 1)
    links = [run.node.connect(timeout=PATIENCE_S) for _ in range(8)]
    lasts = []
    for link in links:
        lasts.append([link.start_pull("Orders", wait_ms=60_000) for _ in range(16_000)][-1])
        link.runtime_info()
    run.report("waiting")
    run.client.send("Orders", "x")
    for link, last in zip(links, lasts, strict=True):
        link.finish(last)
    run.report("one message for all")


def polls(run):
    """65,536 waiting pops"""
    run.client.create_topic("Jobs", 8)
    links = [run.node.connect(timeout=PATIENCE_S) for _ in range(8)]
    for link in links:
        for _ in range(8192):
            start_pop(link, "Jobs", wait_ms=60_000)
        link.runtime_info()
    run.report("waiting")
    run.client.send("Jobs", "x")
    time.sleep(2)
    run.report("one message for one of them")


def members(run):
    """1,048,576 consumers and as many producers, in 262,144 groups, a quarter subscribed"""
    links = [run.node.connect(timeout=PATIENCE_S) for _ in range(1024)]
    wanted = [subscription("Orders", "*")]
    for number, link in enumerate(links):
        names = [f"group{number // 4}-{n}" for n in range(1024)]
        body = {
            "clientID": f"client{number}",
            "producerDataSet": [{"groupName": name} for name in names],
            "consumerDataSet": [
                {"groupName": name, "subscriptionDataSet": wanted if number % 16 == 0 else []}
                for name in names
            ],
        }
        link.call(Request.HEART_BEAT, body=body).ok()
    run.report("joining")
    run.report("metrics")
    for link in links:
        link.close()
    time.sleep(3)
    run.report("all leaving at once")


def connections(run):
    """20,000 connections, or as many as the limit on open files allows"""
    count = min(19_990, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 1100)
    ask = Frame(Request.GET_MAX_OFFSET, {"topic": "TBW102", "queueId": 0}, b"", 0).encode()
    links = []
    for number in range(count):
        link = socket.socket()
        links.append(link)
        # From one address, the search for a free port grows slow.
        link.setsockopt(socket.IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1)
        link.bind((f"127.0.0.{1 + number % 200}", 0))
        link.settimeout(PATIENCE_S)
        link.connect(("127.0.0.1", run.node.port))
        link.sendall(ask)
    assert all(link.recv(4096) for link in links)
    run.report(f"opening {count:,}")
    run.node.freeze()
    for link in links:
        link.sendall(ask)
    run.node.thaw()
    assert all(link.recv(4096) for link in links)
    run.report("all asking at once")
    run.node.freeze()
    for link in links:
        link.close()
    run.node.thaw()
    time.sleep(1)
    run.report("all closing at once")


def snapshot(run):
    """a snapshot for a new slave, with 2,000,000 consumer offsets"""
    run.client.create_topic("Orders", 200)
    run.commit_all("Orders", 9990, 200)
    first = run.node.store / "commitlog" / ("0" * 20)
    wait_until(lambda: not first.exists(), "the log's start to expire", PATIENCE_S)
    run.report("committing")
    slave = run.cluster.node(brokerId=1, brokerRole="SLAVE", **USUAL | EXPIRING)
    run.watch(slave)
    slave.wait_for_log("starting afresh")
    asker = slave.connect(timeout=PATIENCE_S)
    last = {"consumerGroup": f"group{9989:013}", "topic": "Orders", "queueId": 199}
    wait_until(
        lambda: asker.call(Request.QUERY_CONSUMER_OFFSET, last).fields.get("offset") == "5",
        "the offsets to reach the slave",
        PATIENCE_S,
    )
    run.report("sending")
    run.checkpoint()
    run.report("the slave", slave)


def reseed(run, slave):
    """Starts the slave once the master's log has expired beyond all that it held so far."""
    held = run.client.send("Filler", "x").queue_offset

    def has_expired():
        run.client.send("Filler", bytes(1 << 20))
        return run.client.min_offset("Filler") > held

    run.client.call(Request.UPDATE_BROKER_CONFIG, body=b"fileReservedTime=0").ok()
    wait_until(has_expired, "the log to expire", PATIENCE_S)
    run.client.call(Request.UPDATE_BROKER_CONFIG, body=b"fileReservedTime=72").ok()
    run.watch(slave.start())
    asker = slave.connect(timeout=PATIENCE_S)
    end = run.client.max_offset("Filler")
    wait_until(lambda: asker.max_offset("Filler") == end, "the slave to catch up", PATIENCE_S)
    time.sleep(3)  # It frees the old state meanwhile.


def leases(run):
    """a snapshot with 1,048,576 queue locks and 500,000 POP messages, loaded twice"""
    slave = run.cluster.node(brokerId=1, brokerRole="SLAVE", start=False, **USUAL | EXPIRING)
    lock_all(run)
    pop_all(run)
    for stage in ("a new slave", "a slave that has as many"):
        reseed(run, slave)
        run.report(stage, slave)
        run.stop(slave)


PARTS = [offsets, topics, queues, pops, transactions, locks, modes, messages, pulls, polls]
PARTS += [members, connections, snapshot, leases]


def main():
    parts = {part.__name__: part for part in PARTS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    longest_ms = 0
    for name in parser.parse_args().parts or parts:
        print(f"{name}: {parts[name].__doc__}", flush=True)
        with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
            run = Run(cluster, SETTINGS.get(name, {}))
            try:
                parts[name](run)
            finally:
                run.is_over.set()
                run.watcher.join()
            longest_ms = max(longest_ms, run.longest_ms)
    return longest_ms >= STEP_MAX_MS


if __name__ == "__main__":
    sys.exit(main())
