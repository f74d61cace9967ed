#!/usr/bin/env python3
"""Times kill -9 of the master as default clients of the gRPC SDKs see it, in failover.py's cluster.

Each SDK sends to a topic of its own about every 10 ms, and receives from it. A pause is the longest
time without a send, or without a delivery, from the kill until all clients have run for a second.
"""

import argparse
import re
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from failover import PATIENCE_S, QUEUES, SETTLE_S, Gantry, healthy_master, longest_pause_ms
from harness import ROOT, Cluster, wait_until
from harness.client import now_ms
from harness.groups import bodies
from harness.sdk import endpoint
from harness.sdk_programs import start_java, start_node_js

CLIENTS = {"Java": ("send", "simple", "push"), "Python": ("send", "simple", "push")}
CLIENTS |= {"Node": ("send", "simple")}


class Events:
    """What a program has printed as "@kind: time words"."""

    def __init__(self, program):
        self.program = program
        self.by_kind = defaultdict(list)
        self._read_to = 0

    def of(self, kind):
        assert self.program.running, self.program.log()[-3000:]
        with open(self.program.output_path, "rb") as output:
            output.seek(self._read_to)
            lines = output.read().rpartition(b"\n")[0]
        self._read_to += len(lines)
        for name, at, words in re.findall(r"^@(\w+): (\d+) (.*)", lines.decode(), re.MULTILINE):
            self.by_kind[name].append((int(at), words))
        return self.by_kind[kind]

    def bodies(self, kind):
        return {body.encode() for _, body in self.of(kind)}


def start_clients(cluster):
    address = endpoint(cluster.nameservers[0])
    python = [sys.executable, ROOT / "tests/clients/python_sdk/steady.py", address]
    return {
        "Java": Events(start_java(cluster, address, main="Steady")),
        "Python": Events(cluster.spawn("python-sdk", python, {"PYTHONPATH": ROOT / "tests"})),
        "Node": Events(start_node_js(cluster, address, main="steady.js")),
    }


def wait_for_traffic(clients):
    def flows_since(time_ms):
        lists = (clients[sdk].of(kind) for sdk, kinds in CLIENTS.items() for kind in kinds)
        return all(events and events[-1][0] > time_ms for events in lists)

    for ahead_ms in 0, SETTLE_S * 1000:
        since_ms = now_ms() + ahead_ms
        wait_until(lambda at=since_ms: flows_since(at), "traffic", PATIENCE_S, interval=0.1)


def kill_master(system, clients, rest_s):
    master = healthy_master(system)
    time.sleep(rest_s)
    wait_for_traffic(clients)
    fault_ms = now_ms()
    master.kill()
    wait_for_traffic(clients)
    pauses = {
        (sdk, kind): longest_pause_ms(sorted(at for at, _ in clients[sdk].of(kind)), fault_ms)
        for sdk, kinds in CLIENTS.items()
        for kind in kinds
    }
    print(master, *(f"{sdk} {kind} {ms}," for (sdk, kind), ms in pauses.items()), file=sys.stderr)
    for sdk, events in clients.items():
        for at, words in events.of("failed"):
            if at >= fault_ms:
                print(f"  {sdk} after {at - fault_ms} ms: {words[:160]}", file=sys.stderr)
    master.start()
    return pauses


def count_lost(system, topic, events):
    """Also waits until the simple consumer has had what is stored."""
    acknowledged = events.bodies("send")
    master = healthy_master(system)
    stored = {body for queue in range(QUEUES) for body in bodies(master, topic, queue)}
    wait_until(lambda: acknowledged & stored <= events.bodies("simple"), "all", PATIENCE_S, 0.2)
    return len(acknowledged - stored)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20, help="kills (default: 20)")
    parser.add_argument(
        "--rest",
        type=float,
        default=5,
        help="seconds before each kill with all nodes up, in which push consumers learn of the one "
        "that is back (default: 5)",
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="gantry-failover-") as folder, Cluster(folder) as c:
        system = Gantry(c, balanced=False)
        for topic in CLIENTS:
            healthy_master(system).connect().create_topic(topic, QUEUES)
        clients = start_clients(c)
        runs = [kill_master(system, clients, options.rest) for _ in range(options.runs)]
        lost = sum(count_lost(system, topic, events) for topic, events in clients.items())
        sent = sum(len(events.of("send")) for events in clients.values())
    print("| SDK | Client | Median ms | Worst ms | Over 1 s |\n|---|---|---|---|---|")
    for sdk, kind in runs[0]:
        pauses = [run[sdk, kind] for run in runs]
        cells = [sdk, kind, round(statistics.median(pauses)), max(pauses)]
        print("|", " | ".join(map(str, [*cells, sum(ms > 1000 for ms in pauses)])), "|")
    print(f"{lost} of {sent} acknowledged messages were lost")
    return 1 if lost else 0


if __name__ == "__main__":
    sys.exit(main())
