#!/usr/bin/env python3
"""Measures Gantry beside Apache RocketMQ, Kafka and NATS JetStream, at equal guarantees.

Each row goes into OUTPUT/results.json as it ends, beside those of earlier runs. The tables are then
printed, and the charts drawn in OUTPUT. Needs build/gantry (or GANTRY), Java, Maven, Go, perf,
60 GB of disk, and a machine with nothing else to do. All the rows take about an hour.
"""

import argparse
import datetime
import json
import os
import platform
import re
import shutil
import signal
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import charts
import tables
from harness import GANTRY, ROOT
from measure import NAMES, measure

RESULTS_VERSION = 2


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gibibytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()},"
        f" {gibibytes:.0f} GiB, Linux {platform.release().split('-')[0]}"
    )


def load_results(path):
    if not path.exists():
        return {}
    try:
        saved = json.loads(path.read_text())
    except ValueError as error:
        sys.exit(f"{path} is not JSON: {error}")
    if saved.get("version") != RESULTS_VERSION:
        sys.exit(f"{path} is of another version; delete it, or choose another --output")
    return saved["results"]


def save_results(path, results):
    """One line for each row, with five significant digits."""
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.5g}"))
    lines = ",\n".join(f'"{name}": {json.dumps(result)}' for name, result in rounded.items())
    draft = path.with_suffix(".new")
    draft.write_text(f'{{"version": {RESULTS_VERSION}, "results": {{\n{lines}\n}}}}\n')
    draft.replace(path)


def parse_options():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"{', '.join(NAMES)} (default all)")
    parser.add_argument("--runs", type=int, default=3, help="of each system, alternating (3)")
    parser.add_argument("--seconds", type=int, default=4, help="measured in each run (4)")
    parser.add_argument("--warm-up", type=int, default=20, help="least seconds for the JVMs (20)")
    parser.add_argument("--warm-up-limit", type=int, default=80, help="most seconds for them (80)")
    parser.add_argument("--folder", default=tempfile.gettempdir(), help="on the disk to measure")
    parser.add_argument("--output", type=Path, default=ROOT / "build/bench", help="(build/bench)")
    parser.add_argument(
        "--page", type=Path, action="append", default=[], help="replace its marked tables"
    )
    parser.add_argument("--redraw", action="store_true", help="measure nothing")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in NAMES]:
        parser.error(f"there is no row {unknown[0]}; choose from {', '.join(NAMES)}")
    if min(options.runs, options.seconds, options.warm_up) < 1:
        parser.error("--runs, --seconds and --warm-up must be at least 1")
    if options.redraw and options.rows:
        parser.error("--redraw measures nothing, so it takes no ROW")
    if missing := [page for page in options.page if not page.is_file()]:
        parser.error(f"there is no file {missing[0]}")
    if not options.redraw and not GANTRY.exists():
        parser.error(f"{GANTRY} is missing; build it, or set GANTRY to its path")
    options.rows = [] if options.redraw else options.rows or NAMES
    if "profiles" in options.rows and not shutil.which("perf"):
        parser.error("the row profiles needs perf, which Debian has in linux-perf")
    return options


def main():
    options = parse_options()
    # Exit in order, so that gigabytes of stores are not left behind.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    options.output.mkdir(parents=True, exist_ok=True)
    path = options.output / "results.json"
    results = load_results(path)
    for name, runs in measure(results, options):
        today = datetime.date.today().isoformat()
        results[name] = {"date": today, "machine": describe_machine(), "runs": runs}
        save_results(path, results)
    if not results:
        sys.exit(f"{path} has no results yet")

    runs = {name: result["runs"] for name, result in results.items()}
    charts.draw(runs, options.output)
    rendered = tables.render(runs)
    for page in options.page:
        page.write_text(tables.fill_page(page.read_text(), rendered))
    print("\n".join(text for text in rendered.values() if text), end="")


if __name__ == "__main__":
    main()
