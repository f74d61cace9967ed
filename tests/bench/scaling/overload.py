"""Far more in flight than a pair with slow disks takes."""

from figures import number
from rows import Setup
from systems import Gantry

from .probes import peaks

SLOW_PAIR = Setup(2, "SYNC_FLUSH", 0.02)
# Each with the usual number of connections.
LOADS = {
    "128 B, 256 in flight on each": (100, {"size": 128, "in-flight": 256}),
    "16 KiB, 64 in flight on each": (100, {"size": 16 << 10, "in-flight": 64}),
    "4 MiB, 1 in flight on each": (25, {"size": 4 << 20, "in-flight": 1}),
}


def measure(folder, times, _):
    column = {"Overload: peak heap, sends not acknowledged": f"{times} times"}
    for title, (connections, load) in LOADS.items():
        with Gantry(SLOW_PAIR, folder) as system, peaks(system.nodes) as most:
            figures = system.bench(
                load | {"connections": connections * times, "duration": 2, "no-read-back": True}
            )
        heap = number(most["heap KiB"] / 1024)
        column[title] = f"{connections * times:,} connections: {heap} MiB, {figures['refused']:,}"
    return column
