#!/usr/bin/env python3
"""The CPU time a message of each of a node's threads, with and without network loops."""

import argparse
import collections
import json
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import Cluster
from harness.servers import SMALL_STORE

# Each row is: TLS, the messages of one run, and the options of gantry bench.
ROWS = {
    "128 B, 8 x 64": (False, 300_000, "-s 128 -c 8 -i 64"),
    "1 KiB, 64 x 4": (False, 100_000, "-s 1024 -c 64 -i 4"),
    "1 KiB, 64 x 1": (False, 50_000, "-s 1024 -c 64 -i 1"),
    "1 KiB, 64 x 4, TLS": (True, 100_000, "-s 1024 -c 64 -i 4"),
    "pull, 1 KiB, 32 a request": (False, 1_000_000, "--pull -c 8 -i 1"),
}
USUAL_SIZES = dict.fromkeys(SMALL_STORE) | {"mappedFileSizeCommitLog": 256 << 20}


def nanoseconds_by_thread(pid):
    spent = collections.Counter()
    for task in Path(f"/proc/{pid}/task").iterdir():
        name = "main loop" if task.name == str(pid) else (task / "comm").read_text().strip()
        spent[name] += int((task / "schedstat").read_text().split()[0])
    return spent


def measure(loops):
    """Maps each row to the microseconds a message of each kind of thread."""
    rows = {}
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        node = cluster.node(networkLoops=loops, flushDiskType="ASYNC_FLUSH", **USUAL_SIZES)
        for name, (tls, messages, options) in ROWS.items():
            words = [*options.split(), "-m", messages, *(["--tls-insecure"] if tls else [])]
            topic = "Small" if "128" in options else "Usual"
            before = nanoseconds_by_thread(node.pid)
            done = cluster.cli("bench", "--json", "--no-read-back", "-t", topic, *words)
            spent = nanoseconds_by_thread(node.pid) - before
            count = json.loads(done.stdout)["messages"]
            rows[name] = {thread: ns / count / 1000 for thread, ns in spent.items()}
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loops", type=int, default=2, help="network loops to compare with none")
    parser.add_argument("--runs", type=int, default=3, help="alternating runs of each")
    options = parser.parse_args()
    runs = {0: [], options.loops: []}
    for _ in range(options.runs):
        for loops, results in runs.items():
            results.append(measure(loops))
    print("Microseconds of CPU a message: median (least to most)")
    for name in ROWS:
        for loops, results in runs.items():
            parts = []
            for thread in sorted({thread for result in results for thread in result[name]}):
                values = [result[name].get(thread, 0) for result in results]
                if (median := statistics.median(values)) >= 0.005:
                    parts.append(f"{thread} {median:.2f} ({min(values):.2f} to {max(values):.2f})")
            print(f"{name}, {loops} loops: {', '.join(parts)}")


if __name__ == "__main__":
    main()
