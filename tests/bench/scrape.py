#!/usr/bin/env python3
"""What a scrape costs a node that has many topics, each with traffic and a lagging group.

usage: tests/bench/scrape.py [TOPICS]

It reports the processor time of the node's loop, so other work on the machine matters little."""

import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import Cluster
from harness.web import get

QUEUES, SCRAPES, WINDOW = 8, 5, 200


def fill(client, topics):
    for first in range(0, topics, WINDOW):
        names = [f"Topic{n}" for n in range(first, min(first + WINDOW, topics))]
        for start in (
            lambda name: client.start_send(name, b"m", defaultTopicQueueNums=QUEUES),
            lambda name: client.start_pull(name, group="billing", commitOffset=0),
        ):
            for opaque in [start(name) for name in names]:
                client.finish(opaque).ok()


def loop_ms(node):
    return int(Path(f"/proc/{node.pid}/task/{node.pid}/schedstat").read_text().split()[0]) / 1e6


def scrape(node, pool):
    """The loop's time in all, the most of it that one small request waited for, and the size."""
    began = last = loop_ms(node)
    longest, page = 0, pool.submit(get, node, "/metrics")
    while not page.done():
        node.client.max_offset("Topic0")
        longest, last = max(longest, loop_ms(node) - last), loop_ms(node)
    return last - began, longest, len(page.result().text) / 2**20


def main():
    topics = int(sys.argv[1]) if sys.argv[1:] else 10_000
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        node = cluster.node(namesrvAddr="", mappedFileSizeCommitLog=64 << 20)
        fill(node.client, topics)
        with ThreadPoolExecutor(1) as pool:
            runs = [scrape(node, pool) for _ in range(SCRAPES)]
    whole, longest, size = map(statistics.median, zip(*runs, strict=True))
    print(
        f"{topics} topics: {size:.1f} MiB, {whole:.0f} ms of the loop, {longest:.0f} ms at a time"
    )


if __name__ == "__main__":
    main()
