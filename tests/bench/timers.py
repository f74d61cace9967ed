#!/usr/bin/env python3
"""Measures timer messages on one node that syncs every message: the memory that pending ones take,
how late due ones reach a waiting consumer, and how soon a restarted node delivers again.
"""

import argparse
import json
import random
import re
import statistics
import struct
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import Cluster, wait_until
from harness.client import now_ms
from harness.flood import SLOT, flood

TOPIC = "Timers"
DAY_MS = 86_400_000
BODY = f"due={SLOT};".ljust(100, "x")
PROPERTIES = f"TIMER_DELIVER_MS\x01{SLOT}\x02"
PATIENCE_S = 600
PULL_COUNT = 1024
STORE_TIME_BEFORE_BODY = 32


def heap_mib(node):
    """Resident memory that no file backs: the heap, stacks and anonymous maps."""
    status = Path(f"/proc/{node.pid}/status").read_text()
    return round(int(re.search(r"RssAnon:\s+(\d+)", status)[1]) / 1024, 1)


def park(node, times):
    def pending():
        return int(node.client.runtime_info()["timerCongestNum"])

    expected = pending() + len(times)
    flood(node.client, TOPIC, times, BODY, PROPERTIES)
    wait_until(lambda: pending() >= expected, "every timer to be parked", PATIENCE_S)


def park_far_timers(node, count, dice):
    for done in range(0, count, 500_000):
        start = now_ms() + DAY_MS
        park(
            node, [start + dice.randrange(364 * DAY_MS) for _ in range(min(500_000, count - done))]
        )


def consume_lateness(node, count):
    """Milliseconds from each due time until the message is appended, and until a poll has it."""
    appended, consumed, offset = [], [], node.client.max_offset(TOPIC)
    while len(consumed) < count:
        body = node.client.try_pull(
            TOPIC, 0, offset + len(consumed), count=PULL_COUNT, wait_ms=20_000
        ).body
        arrival = time.time() * 1000
        for found in re.finditer(rb"due=(\d+);", body):
            (store_ms,) = struct.unpack_from(">q", body, found.start() - STORE_TIME_BEFORE_BODY)
            appended.append(store_ms - int(found[1]))
            consumed.append(arrival - int(found[1]))
    return appended, consumed


def percentiles(values):
    values, shares = sorted(values), {"least": 0, "median": 0.5, "99%": 0.99, "most": 1}
    return {name: round(values[int(at * (len(values) - 1))], 1) for name, at in shares.items()}


def measure_lateness(node, rate, seconds, dice):
    count = rate * seconds
    start = now_ms() + 3000 + count // 40
    park(node, [start + dice.randrange(seconds * 1000) for _ in range(count)])
    if now_ms() >= start:
        sys.exit("timers fell due before all were sent; the machine is too busy to measure")
    appended, consumed = consume_lateness(node, count)
    return {"appended": percentiles(appended), "consumed": percentiles(consumed)}


def measure_wake_up(node, rounds=500):
    """Median milliseconds from a send's acknowledgement until a waiting poll's answer."""
    consumer, waits = node.connect(), []
    node.client.create_topic("Polled", queues=1)
    for offset in range(rounds):
        poll = consumer.start_pull("Polled", 0, offset, wait_ms=20_000)
        consumer.max_offset("Polled")  # The poll is parked once this is answered.
        node.client.try_send("Polled", BODY)
        acknowledged = time.perf_counter()
        consumer.finish(poll)
        waits.append((time.perf_counter() - acknowledged) * 1000)
    return round(statistics.median(waits), 3)


def measure_restart(node):
    """Seconds from a start after kill -9 until an overdue timer is delivered."""
    delivered = node.client.max_offset(TOPIC)
    node.client.send(TOPIC, BODY, properties={"TIMER_DELAY_MS": 500})
    node.kill()
    time.sleep(0.5)
    began = time.perf_counter()
    node.start()
    wait_until(lambda: node.client.max_offset(TOPIC) > delivered, "a delivery", PATIENCE_S)
    return round(time.perf_counter() - began, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pending", type=int, default=10_000_000, help="timers due within a year")
    parser.add_argument("--rate", type=int, default=20_000, help="timers due each second")
    parser.add_argument("--seconds", type=int, default=15, help="for how long they fall due")
    options = parser.parse_args()

    dice = random.Random(1)
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        defaults = dict.fromkeys(("maxHashSlotNum", "maxIndexNum", "mappedFileSizeConsumeQueue"))
        node = cluster.node(
            mappedFileSizeCommitLog=1 << 30,
            maxTransferCountOnMessageInMemory=PULL_COUNT,
            **defaults,
        )
        node.client.create_topic(TOPIC, queues=1)
        figures = vars(options) | {"long_poll_wake_ms": measure_wake_up(node)}
        park_far_timers(node, options.pending, dice)
        figures["heap_mib_after_sending"] = heap_mib(node)
        figures["late_ms"] = measure_lateness(node, options.rate, options.seconds, dice)
        figures["heap_mib_after_delivering"] = heap_mib(node)
        figures["restart_to_delivery_s"] = measure_restart(node)
        figures["heap_mib_after_restart"] = heap_mib(node)
        print(json.dumps(figures, indent=2))


if __name__ == "__main__":
    main()
