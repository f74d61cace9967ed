#!/usr/bin/env python3
"""What a flooding tenant gets of its quota, what its neighbour feels, and what quotas cost."""

import argparse
import json
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import GANTRY, Cluster
from harness.access import RULES, acl_settings, environment
from harness.groups import controlled_group
from harness.servers import SMALL_STORE

USUAL_SIZES = dict.fromkeys(SMALL_STORE) | {"mappedFileSizeCommitLog": 256 << 20}
ACCOUNTS = RULES + "".join(
    f"  - {{accessKey: {name}, secretKey: {name}-s3cret, defaultTopicPerm: PUB|SUB}}\n"
    for name in ("flooder", "neighbour")
)
# The first second's worth passes at once, so rates count after it.
WARM_UP = 1


def bench(cluster, options, account=None):
    env = environment((account, f"{account}-s3cret")) if account else None
    done = cluster.cli("bench", "--json", "--no-read-back", *options.split(), env=env)
    return json.loads(done.stdout)


def spread(values, digits=2):
    middle, least, most = statistics.median(values), min(values), max(values)
    return f"{middle:.{digits}f} ({least:.{digits}f} to {most:.{digits}f})"


def measure_flood(cluster, options):
    cluster.defaults |= acl_settings(cluster.folder, ACCOUNTS)
    controlled_group(cluster, **USUAL_SIZES)
    for topic in "Calm", "Flood":
        cluster.cli("topic", "create", topic)
    cluster.cli("quota", "set", "account", "flooder", f"sendMessages={options.quota}")
    timing = f"-w {WARM_UP} -d {options.seconds}"
    calm = f"-t Calm -c 8 -i 4 -r {options.quota} {timing}"
    # Enough in flight that the rate is offered whatever waits.
    flood = f"-t Flood -c 8 -i {options.quota} -r {10 * options.quota} {timing}"
    within = f"-t Flood -c 8 -i 4 -r {options.quota} {timing}"
    alone, shared, beside, got, offered = [], [], [], [], []
    for _ in range(options.runs):
        alone.append(bench(cluster, calm, "neighbour")["latency_ms"]["p99"])
        for load, p99s in (within, shared), (flood, beside):
            with ThreadPoolExecutor() as pool:
                flooding = pool.submit(bench, cluster, load, "flooder")
                p99s.append(bench(cluster, calm, "neighbour")["latency_ms"]["p99"])
        figures = flooding.result()
        got.append(figures["messages_per_second"] / options.quota)
        tries = figures["total_messages"] + figures["refused"]
        offered.append(tries / (WARM_UP + options.seconds) / options.quota)
    print(f"The flooder offers {spread(offered)} times its quota, and gets {spread(got, 3)}")
    print(f"Its neighbour's p99: {spread(alone)} ms alone, {spread(beside)} ms beside it")
    print(f"  beside a tenant that offers just its quota: {spread(shared)} ms")
    print(f"  ratio in each pair: {spread([b / a for a, b in zip(alone, beside, strict=True)])}")


def measure_cost(cluster, options):
    """Small messages and no sync, so that the loop's own work shows."""
    kinds = {"no quota": GANTRY, "a quota never reached": GANTRY}
    kinds |= {"baseline": options.baseline} if options.baseline else {}
    nodes, rates, cpu = {}, {kind: [] for kind in kinds}, {kind: [] for kind in kinds}
    for kind, binary in kinds.items():
        at = cluster.nameserver().address
        node = cluster.node(False, namesrvAddr=at, flushDiskType="ASYNC_FLUSH", **USUAL_SIZES)
        node.binary = binary
        nodes[kind] = f"-n {at} --watch {node.start().pid}"
        if "never" in kind:
            cluster.cli("quota", "set", "-n", at, "topic", "GantryBench", "sendBytes=100GiB")
    for _ in range(2 * options.runs + 1):
        for kind, place in nodes.items():
            figures = bench(cluster, f"{place} -s 128 -c 8 -i 64 -m 300000")
            rates[kind].append(figures["messages_per_second"])
            cpu[kind].append(figures["server_cpu_us"])
    for kind in kinds:
        print(f"{kind}: {spread(rates[kind], 0)} messages/s, {spread(cpu[kind])} us of CPU each")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quota", type=int, default=1000, help="messages a second")
    parser.add_argument("--seconds", type=int, default=3, help="measured in each run")
    parser.add_argument("--runs", type=int, default=3, help="alternating runs of each")
    parser.add_argument("--baseline", type=Path, help="a binary from before quotas")
    parser.add_argument("--only", choices=["flood", "cost"])
    options = parser.parse_args()
    for name, measure in ("flood", measure_flood), ("cost", measure_cost):
        if options.only in (None, name):
            with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
                measure(cluster, options)


if __name__ == "__main__":
    main()
