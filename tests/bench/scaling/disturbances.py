"""Producers' p99 while something else goes on, against their p99 just before."""

import collections
import contextlib
import json
import shutil
import time
from pathlib import Path
from statistics import median

from calm import wait_for_calm
from figures import number
from harness import Request, wait_until
from harness.groups import EVERY_HOUR
from page_cache import evict
from rows import WIDE

from .logs import GIB, log_end, long_log
from .probes import with_spread

# At the lower rate the machine is nearly idle, so the least disturbance shows.
RATES, SECONDS = (2_000, 10_000), 2
PRODUCERS = WIDE | {"duration": SECONDS, "topic": "Timed", "no-read-back": True}


def set_live(node, text):
    node.client.call(Request.UPDATE_BROKER_CONFIG, body=text).ok()


@contextlib.contextmanager
def cold_reader(system, speeds):
    load = {"pull": True, "connections": 8, "in-flight": 1, "duration": SECONDS, "json": True}
    with system.background_bench(load) as reader:
        yield
        assert reader.wait() == 0, reader.log()
        speeds.append(json.loads(reader.log())["megabytes_per_second"])


@contextlib.contextmanager
def waiting_slave(system):
    """Frozen before it has copied anything. Its store is in memory, in place of a disk of its own,
    and is allocated by now, as that takes seconds of CPU."""

    def is_allocated():
        files = (slave.settings["storePathRootDir"] / "commitlog").iterdir()
        return sum(path.stat().st_blocks for path in files) * 512 >= 3 * GIB

    with system.new_slave("/dev/shm") as slave:
        system.master.freeze()
        slave.start()
        wait_until(is_allocated, "the slave's segments", 120)
        slave.freeze()
        system.master.thaw()
        yield slave


@contextlib.contextmanager
def catching_up(system, slave, speeds):
    slave.thaw()
    wait_until(lambda: log_end(slave), "the slave to start copying")
    before, began = log_end(slave), time.monotonic()
    yield
    assert before < log_end(slave) < log_end(system.master) - (1 << 20), "it was not catching up"
    speeds.append((log_end(slave) - before) / 1e6 / (time.monotonic() - began))


@contextlib.contextmanager
def roll(system):
    segment = log_end(system.master) // GIB
    yield
    assert log_end(system.master) // GIB > segment, "no segment was rolled"


@contextlib.contextmanager
def deletion(system, speeds):
    oldest = min((system.store / "commitlog").iterdir())
    free_bytes = shutil.disk_usage(system.store).free
    set_live(
        system.master, f"fileReservedTime=0\ndeleteWhen={EVERY_HOUR}\ncleanResourceInterval=200"
    )
    yield
    assert not oldest.exists(), "no segment was deleted"
    set_live(system.master, "fileReservedTime=72")
    speeds.append((shutil.disk_usage(system.store).free - free_bytes) / 1e6 / SECONDS)
    descriptors = Path(f"/proc/{system.master.pid}/fd")
    wait_until(lambda: all(fd.stat().st_nlink for fd in descriptors.iterdir()), "the space", 120)


@contextlib.contextmanager
def other_program(system, command):
    with system.running(system.cluster.spawn("other", command)) as program:
        yield
        assert program.running, program.log()


class Comparisons:
    def __init__(self, system):
        self.system = system
        self.pairs = collections.defaultdict(list)

    def p99(self, rate):
        figures = self.system.bench(PRODUCERS | {"rate": rate})
        assert figures["refused"] == 0, figures
        return figures["latency_ms"]["p99"]

    def compare(self, title, rate, disturbance):
        wait_for_calm(self.system.folder)
        before = self.p99(rate)
        with disturbance:
            self.pairs[f"{title}, at {rate:,}/s"].append((before, self.p99(rate)))

    def column(self):
        column = {"Producers' p99, ms: before, during, ratio": f"{self.system.gib} GiB"}
        for title, pairs in sorted(self.pairs.items()):
            before, during = (number(median(values)) for values in zip(*pairs, strict=True))
            column[title] = f"{before}, {during}, {with_spread([b / a for a, b in pairs])}"
        return column


def measure_readers(folder, gib, rounds):
    with long_log(folder, gib) as system:
        comparisons, read, copied = Comparisons(system), [], []
        for rate in RATES * rounds:
            evict(system.store / "commitlog")
            comparisons.compare("A consumer reads cold data", rate, cold_reader(system, read))
            evict(system.store / "commitlog")
            with waiting_slave(system) as slave:
                comparisons.compare("A slave catches up", rate, catching_up(system, slave, copied))
        speeds = f"{number(median(read))}, {number(median(copied))}"
        return comparisons.column() | {"MB/s to that consumer, and to that slave": speeds}


def measure_controls(folder, gib, rounds):
    """What sharing the disk or the processors costs when the node has no part in it."""
    with long_log(folder, gib) as system:
        comparisons = Comparisons(system)
        segments = sorted((system.store / "commitlog").iterdir())
        read = ["sh", "-c", 'while :; do dd if="$0" of=/dev/null bs=1M iflag=direct; done']
        programs = {
            "Another program reads the disk": [*read, segments[0]],
            "Another program uses a core": ["sh", "-c", "while :; do :; done"],
        }
        for rate in RATES * rounds:
            for title, command in programs.items():
                comparisons.compare(title, rate, other_program(system, command))
        return comparisons.column()


def measure_segments(folder, gib, rounds):
    with long_log(folder, gib) as system:
        comparisons, freed = Comparisons(system), []
        for rate in RATES * rounds:
            window_bytes = rate * SECONDS * WIDE["size"]
            # So that the segment ends in the middle of the second measurement.
            end = (log_end(system.master) + 2 * window_bytes) // GIB * GIB + GIB
            system.fill_to(end - window_bytes * 7 // 4, size=16 << 10)
            comparisons.compare("A segment is rolled", rate, roll(system))
            comparisons.compare("Segments are deleted", rate, deletion(system, freed))
        return comparisons.column() | {"MB/s freed meanwhile": with_spread(freed)}
