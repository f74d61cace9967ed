#!/usr/bin/env python3
"""Measures a node at a usual size and at ten times that, and prints Markdown tables. Needs
build/gantry (or GANTRY), 35 GiB of disk, and a machine with nothing else to do."""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from scaling import connections, disturbances, logs, overload, topics
from tables import table


def fill(folder, times, _):
    """Only makes the stores, for a later run with the same --folder."""
    return {"Filled": topics.fill(folder, times).name, "Log bytes": f"{logs.fill(folder, times):,}"}


PARTS = {
    "fill": fill,
    "topics": topics.measure,
    "connections": connections.measure,
    "overload": overload.measure,
    "restart": logs.measure_restart,
    "copy": logs.measure_copy,
    "readers": disturbances.measure_readers,
    "controls": disturbances.measure_controls,
    "segments": disturbances.measure_segments,  # Last, since it deletes the log.
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (all)")
    parser.add_argument("--times", type=int, action="append", help="the usual size (1 and 10)")
    parser.add_argument("--rounds", type=int, default=3, help="of each short measurement (3)")
    parser.add_argument("--folder", type=Path, help="keeps the filled logs for the next run")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    times = options.times or [1, 10]
    with tempfile.TemporaryDirectory(prefix="gantry-scale-", dir="/var/tmp") as scratch:
        folder = (options.folder or Path(scratch)).resolve()
        folder.mkdir(exist_ok=True)
        for part in options.parts or PARTS:
            columns = [PARTS[part](folder, factor, options.rounds) for factor in times]
            lines = [[name, *(column[name] for column in columns)] for name in columns[0]]
            print(table(lines[0], lines[1:]), flush=True)


if __name__ == "__main__":
    main()
