"""The command: load, samples and the verdict."""

import argparse
import collections
import contextlib
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from chaos.run import say
from harness import GANTRY, Cluster, Refused
from harness.groups import CONTROLLER_MODE, EXPIRE_AT_ONCE, controlled_group
from harness.usage import usage

from .trend import growth, level
from .visits import Visits

SAMPLES = 360
VISITS_A_SECOND = 15
# Producers and consumers come and go at this interval, and a fourth replica at six times it.
STAY_SECONDS = 10
STEADY_LOAD = f"--rate 200 --consume --connections 8 --no-read-back --duration {STAY_SECONDS}"
SETTINGS = EXPIRE_AT_ONCE | {
    "mappedFileSizeCommitLog": 4 << 20,
    "cleanResourceInterval": 1000,
    "checkpointInterval": 1000,
    "queueLockTimeout": 1000,
}
ALLOWED_GROWTH = {"heap KiB": 1024, "descriptors": 4, "mappings": 8, "threads": 1, "files": 20}


def files_in(folder):
    with contextlib.suppress(FileNotFoundError):  # A folder went meanwhile.
        return sum(1 for _ in folder.rglob("*"))
    return files_in(folder)


class Soak:
    def __init__(self, cluster, seed):
        self.nodes = controlled_group(cluster, **SETTINGS)
        self.servers = [cluster.nameservers[0], *self.nodes]
        self.guest = cluster.node(start=False, **CONTROLLER_MODE | SETTINGS)
        command = [GANTRY, "bench", "-n", cluster.namesrv, *STEADY_LOAD.split()]
        self.steady = cluster.spawn("bench", command)
        self.chance = random.Random(seed)
        self.visits = Visits(cluster.nameservers[0], self.nodes, self.chance)
        self.series = collections.defaultdict(list)
        self.counts = collections.Counter()

    def sample(self):
        for server in self.servers:
            assert server.running, f"{server} ended:\n{server.log()[-3000:]}"
            for what, value in (usage(server) | {"files": files_in(server.store)}).items():
                self.series[server.name, what].append(value)

    def visit(self):
        self.counts["visits"] += 1
        kind = self.chance.choice(self.visits.kinds)
        try:
            kind()
        except (Refused, OSError) as error:
            self.counts["failed visits"] += 1
            say(f"{kind.__name__}: {error!r}")

    def change_steady_clients(self):
        if self.steady.running:
            return
        self.counts["steady loads"] += 1
        self.counts["failed visits"] += self.steady.wait() != 0
        self.steady.spawn()
        if self.counts["steady loads"] % 6 == 1:
            self.guest.start(wait=False)
        elif self.guest.running:
            self.guest.stop()

    def run(self, seconds):
        began = time.monotonic()
        for number in range(1, SAMPLES + 1):
            while (elapsed := time.monotonic() - began) < seconds * number / SAMPLES:
                self.change_steady_clients()
                self.visit()
                time.sleep(min(max(self.counts["visits"] / VISITS_A_SECOND - elapsed, 0), 1))
            self.sample()
            if number % (SAMPLES // 12) == 0:
                heaps = (self.series[server.name, "heap KiB"][-1] for server in self.servers)
                say(f"{self.counts['visits']} visits; heaps in KiB: {', '.join(map(str, heaps))}")
        deletions = (node.log().count("deleting the expired log") for node in self.nodes)
        self.counts["deleted segments"] = min(deletions)

    def faults(self, seconds):
        """Prints the trends, and returns what is wrong."""
        found = []
        print(f"{'':28}{'level':>8}{'growth':>8}{'allowed':>8}")
        for (name, what), values in self.series.items():
            rise, allowed = growth(values), ALLOWED_GROWTH[what]
            print(f"{name:16}{what:12}{level(values):8.0f}{rise:8.0f}{allowed:8}")
            if rise > allowed:
                found.append(f"{name} grew by {rise:.0f} {what}")
        if self.counts["deleted segments"] < seconds // 60:
            found.append("a node deleted less than a segment a minute")
        if self.counts["visits"] < seconds * VISITS_A_SECOND / 2:
            found.append("less than half of the planned clients came")
        if self.counts["failed visits"] > self.counts["visits"] / 1000:
            found.append("more than one visit in 1,000 failed")
        return found


def main():
    parser = argparse.ArgumentParser(prog="tests/soak.sh", description="Looks for leaks.")
    parser.add_argument("--minutes", type=float, default=30, help="how long (30)")
    parser.add_argument("--seed", type=int, default=1, help="of the clients' order")
    arguments = parser.parse_args()
    seconds = arguments.minutes * 60
    folder = Path(tempfile.mkdtemp(prefix="gantry-soak-"))
    say(f"logs and stores stay in {folder} if the run fails")
    with Cluster(folder) as cluster:
        soak = Soak(cluster, arguments.seed)
        soak.run(seconds)
        faults = soak.faults(seconds)
    say(", ".join(f"{count} {what}" for what, count in soak.counts.items()))
    if faults:
        sys.exit("failed: " + "; ".join(faults))
    shutil.rmtree(folder)
    say("passed")


if __name__ == "__main__":
    main()
