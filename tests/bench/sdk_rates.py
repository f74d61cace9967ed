#!/usr/bin/env python3
"""Loads one node by gRPC, beside Apache's broker with its proxy in local mode.

A round sends 1 KiB messages, and then receives them 32 at a time with one ack call for each.
"""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from calm import wait_for_calm
from harness.apache_proxy import add_proxy, move_to_private_network
from harness.sdk import endpoint
from measure import let_compilers_finish, say
from rows import Setup
from systems import APACHE_PATIENCE, APACHE_TUNING, Apache, Gantry

LOADS = {
    "Send": {"connections": 8, "in-flight": 32, "size": 1024},
    "Receive and ack": {"connections": 8, "in-flight": 1, "pull": True},
}


class ApacheWithProxy(Apache):
    def add_node(self, settings):
        settings |= APACHE_TUNING[settings["flushDiskType"]] | APACHE_PATIENCE
        settings["timerWheelEnable"] = True  # It refuses every receive otherwise.
        return add_proxy(self.cluster, self.jvm_options, **settings)


def run_round(system, seconds, read_back=True):
    """Returns each load's messages a second, and the server's µs of CPU a message."""
    common = {"grpc": endpoint(system.nodes[0]), "duration": seconds, "no-read-back": not read_back}
    results = {}
    for name, load in LOADS.items():
        figures = system.bench(load | common)
        assert not figures["refused"], figures["first_refusal"]
        rate = figures["messages_per_second"]
        # A JVM that had run for hours would no longer compile.
        compiling_us = figures["compiler_share"] * os.cpu_count() * 1e6 / rate
        results[name] = rate, figures["server_cpu_us"] - compiling_us
        say(
            f"{system.name} {name}: {rate:,.0f}/s, {results[name][1]:.1f} µs; compilers took "
            f"{figures['compiler_share']:.0%} and other programs {figures['others_share']:.0%}"
        )
    return results


def print_table(runs):
    def cell(values, form):
        return f"{median(values):{form}} ({min(values):{form}} to {max(values):{form}})"

    print("| | Apache | Gantry | Better by |\n|---|---|---|---|")
    for index, (unit, form) in enumerate([("messages a second", ",.0f"), ("µs of CPU", ".1f")]):
        for name in LOADS:
            apache, gantry = ([run[name][index] for run in side] for side in runs)
            ratio = (median(gantry) / median(apache)) ** (-1 if index else 1)
            print(f"| {name}, {unit} | {cell(apache, form)} | {cell(gantry, form)} | {ratio:.1f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flush", choices=APACHE_TUNING, default="SYNC_FLUSH")
    parser.add_argument("--runs", type=int, default=3, help="rounds of each (default: 3)")
    parser.add_argument("--seconds", type=int, default=3, help="of each load (default: 3)")
    parser.add_argument("--warm-up", type=int, default=60, help="seconds for the JVM (default: 60)")
    parser.add_argument("--folder", default=tempfile.gettempdir(), help="for the stores")
    options = parser.parse_args()
    move_to_private_network()
    setup, runs = Setup(1, options.flush), ([], [])
    with ApacheWithProxy(setup, options.folder) as apache:
        warm_at = time.monotonic() + options.warm_up
        while time.monotonic() < warm_at:
            run_round(apache, options.seconds, read_back=False)
            let_compilers_finish(apache)
        say("warmed")
        for _ in range(options.runs):
            wait_for_calm(options.folder)
            runs[0].append(run_round(apache, options.seconds))
            with apache.set_aside(), Gantry(setup, options.folder) as gantry:
                runs[1].append(run_round(gantry, options.seconds))
    print_table(runs)


if __name__ == "__main__":
    main()
