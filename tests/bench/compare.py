#!/usr/bin/env python3
"""Measures Gantry and Apache RocketMQ in one run, from the same settings, and prints medians with
their spread. Needs build/gantry (or GANTRY), Java and Maven, and a machine with nothing else to do.
"""

import argparse
import json
import os
import signal
import sys
import tempfile
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "cluster"))

import limits
import tables
from harness import GANTRY
from rows import ONE_NODE, ROWS, SMALL, WIDE
from systems import Apache, Gantry

CHOICES = [*ROWS, "idle", "limits"]
WARM_UP_STEP = 5
WARM_UP_MAX_FACTOR = 4


def say(text):
    print(text, file=sys.stderr, flush=True)


def run_once(system, load, options):
    os.sync()  # The last run's dirty pages are not this one's work.
    figures = system.bench(load | {"warm-up": 1, "duration": options.seconds})
    say(
        f"  {system.name:6} {figures['messages_per_second']:12,.0f}/s"
        f" {figures['server_cpu_us']:8.2f} µs of CPU a message,"
        f" p99 {figures['latency_ms']['p99']:.2f} ms, {figures['read_back']:,} read back,"
        f" {figures['others_share']:.0%} of the CPU to other programs"
    )
    return figures | {"rate": load.get("rate")}


def unpaced_rate(apache, row, results, options):
    """From the plain row of this run, or else from one run of its load."""
    plain = {name: value for name, value in row.load.items() if name != "consume"}
    for name, runs in results.items():
        if (ROWS[name].setup, ROWS[name].load) == (row.setup, plain):
            return median(run["messages_per_second"] for run in runs["apache"])
    return run_once(apache, plain, options)["messages_per_second"]


def warm_up(apache, load, least_seconds):
    """On few cores the JIT compiler can take longer, so this goes on while messages get cheaper."""
    costs = []
    while len(costs) * WARM_UP_STEP < WARM_UP_MAX_FACTOR * least_seconds:
        step = load | {"duration": WARM_UP_STEP, "no-read-back": len(costs) > 0}
        costs.append(apache.bench(step)["server_cpu_us"])
        settled = len(costs) > 2 and min(costs[-2:]) > 0.95 * min(costs[:-2])
        if settled and len(costs) * WARM_UP_STEP >= least_seconds:
            break
    say(f"  warmed apache for {len(costs) * WARM_UP_STEP} s")


def measure_row(apache, row, results, options):
    """Apache keeps its warm JVMs from run to run. Gantry starts afresh for each."""
    say(row.title)
    load = row.load
    if row.half_of_peak:
        load = load | {"rate": round(unpaced_rate(apache, row, results, options) / 2)}
    if row.fill:
        apache.bench(row.fill)
    warm_up(apache, load, options.warm_up)
    runs = {"apache": [], "gantry": []}
    for _ in range(options.runs):
        runs["apache"].append(run_once(apache, load, options))
        with apache.set_aside(), Gantry(row.setup, options.folder) as gantry:
            if row.fill:
                gantry.bench(row.fill)
            runs["gantry"].append(run_once(gantry, load, options))
    return runs


def measure_rows(options):
    results = {}
    chosen = {name: row for name, row in ROWS.items() if name in options.rows}
    for setup in dict.fromkeys(row.setup for row in chosen.values()):
        with Apache(setup, options.folder) as apache:
            for name, row in chosen.items():
                if row.setup == setup:
                    results[name] = measure_row(apache, row, results, options)
    return results


def measure_idle(options):
    say("Idle memory and time to ready")
    # With the JVM's own heap sizing, as a heap touched in advance would inflate both figures.
    systems = [Apache(ONE_NODE, options.folder, jvm_options=[]), Gantry(ONE_NODE, options.folder)]
    results = {}
    for system in systems:
        with system:
            results[system.name] = [system.measure_idle() for _ in range(options.runs)]
    return results


def measure_limits(options):
    say("The machine's limits")
    probes = {
        "Write and sync one file, 256 records of 1 KiB a sync": (
            lambda: limits.write_and_sync(options.folder, 256, 2)
        ),
        "Write and sync one file, one record a sync": (
            lambda: limits.write_and_sync(options.folder, 1, 1)
        ),
        "A server that only answers, 1 KiB, 64 x 4": lambda: limits.answer_only(WIDE, 1),
        "A server that only answers, 128 B, 8 x 64": lambda: limits.answer_only(SMALL, 1),
    }
    return {title: [probe() for _ in range(options.runs)] for title, probe in probes.items()}


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "rows", nargs="*", metavar="ROW", help=f"{', '.join(CHOICES)} (default all)"
    )
    parser.add_argument("--runs", type=int, default=3, help="of each system, alternating (3)")
    parser.add_argument("--seconds", type=int, default=5, help="measured in each run (5)")
    parser.add_argument("--warm-up", type=int, default=20, help="least seconds for the JVMs (20)")
    parser.add_argument("--folder", default=tempfile.gettempdir(), help="on the disk to measure")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also save every run's figures")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in CHOICES]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(CHOICES)}")
    if min(options.runs, options.seconds, options.warm_up) < 1:
        parser.error("--runs, --seconds and --warm-up must be at least 1")
    if not GANTRY.exists():
        parser.error(f"{GANTRY} is missing; build it, or set GANTRY to its path")
    options.rows = options.rows or CHOICES
    return options


def main():
    options = parse_options()
    # Exit in order, so that gigabytes of stores are not left behind.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    results = {"version": 1, "rows": measure_rows(options)}
    if "idle" in options.rows:
        results["idle"] = measure_idle(options)
    if "limits" in options.rows:
        results["limits"] = measure_limits(options)
    if options.json:
        options.json.write_text(json.dumps(results, indent=1))
    print(tables.render(results), end="")


if __name__ == "__main__":
    main()
