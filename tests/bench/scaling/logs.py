"""A long log: the start after kill -9, and a new slave's copy."""

import contextlib
import os
import random
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from calm import wait_for_calm
from figures import number
from harness import GANTRY, wait_until
from page_cache import evict
from rows import WIDE, Setup
from systems import cpu_seconds, node_settings, option_words

from .probes import KeptNode, holdings, peaks, start_ms, with_spread

GIB = 1 << 30
ALONE = Setup(1, "SYNC_FLUSH")
RECORD_OVERHEAD_BYTES = 240


def log_end(node):
    return int(node.client.runtime_info()["commitLogMaxOffset"])


class LongLog(KeptNode):
    def __init__(self, folder, gib):
        super().__init__(ALONE, folder / f"log-{gib}")
        self.gib = gib

    def fill_to(self, end, size=1024):
        messages = (end - log_end(self.master)) // (size + RECORD_OVERHEAD_BYTES)
        if messages > 0:
            self.bench(WIDE | {"size": size, "messages": messages, "no-read-back": True})

    @contextlib.contextmanager
    def running(self, process):
        try:
            yield process
        finally:
            process.kill()

    def background_bench(self, load):
        words = [GANTRY, "bench", "-n", self.cluster.namesrv, *option_words(load)]
        return self.running(self.cluster.spawn("bench", words))

    @contextlib.contextmanager
    def new_slave(self, parent):
        with tempfile.TemporaryDirectory(dir=parent) as store:
            settings = node_settings(Setup(2, ALONE.flush), 1) | {"storePathRootDir": Path(store)}
            with self.running(self.add_node(settings)) as slave:
                yield slave


@contextlib.contextmanager
def long_log(folder, gib):
    with LongLog(folder, gib) as system:
        system.fill_to(GIB)
        system.fill_to(gib * GIB, size=64 << 10)  # Quicker, and no reader gets this far.
        yield system
        system.master.stop()


def fill(folder, gib):
    with long_log(folder, gib) as system:
        return log_end(system.master)


def measure_restart(folder, gib, rounds):
    starts, chance = {"warm": [], "cold": []}, random.Random(1)
    with long_log(folder, gib) as system:
        for _ in range(rounds):
            for cache, times in starts.items():
                # Anywhere between two checkpoints, at full speed.
                goal = log_end(system.master) + chance.randrange(64 << 20, 320 << 20)
                with system.background_bench(WIDE | {"duration": 600}):
                    wait_until(lambda goal=goal: log_end(system.master) > goal, "the log to grow")
                    system.master.kill()
                if cache == "cold":
                    evict(system.store)
                times.append(start_ms(system.master))
    return {
        "Ready after kill -9, ms": f"{gib} GiB",
        "With the store in the page cache": with_spread(starts["warm"]),
        "With none of it there": with_spread(starts["cold"]),
    }


def plain_copy_speed(store, folder):
    """MB a second of copying and syncing a segment, past the page cache. A slave's disk has at
    least that to do."""
    segment = min((store / "commitlog").iterdir())
    with tempfile.NamedTemporaryFile(dir=folder) as copy:
        os.posix_fallocate(copy.fileno(), 0, GIB)
        wait_for_calm(folder)
        began = time.perf_counter()
        # In two halves at once, so that reads overlap writes as a slave's do its master's.
        common = ["dd", f"if={segment}", f"of={copy.name}", "bs=16M", "count=32", "status=none"]
        common += ["iflag=direct", "oflag=direct", "conv=notrunc,fdatasync"]
        halves = [subprocess.Popen([*common, f"skip={at}", f"seek={at}"]) for at in (0, 32)]
        assert [half.wait() for half in halves] == [0, 0]
        return GIB / 1e6 / (time.perf_counter() - began)


def measure_copy(folder, gib, rounds):
    with long_log(folder, gib) as system:
        evict(system.store)
        plain = [plain_copy_speed(system.store, folder) for _ in range(rounds)]
        wait_for_calm(folder)
        end, spent = log_end(system.master), sum(cpu_seconds(system.master))
        with system.new_slave(folder) as slave:
            began = time.perf_counter()
            with peaks([system.master, slave.start()]) as most:
                wait_until(lambda: log_end(slave) >= end, "the copy", 3600, interval=0.05)
            speed = end / 1e6 / (time.perf_counter() - began)
            seconds = (sum(cpu_seconds(system.master)) - spent, sum(cpu_seconds(slave)))
            cpu = [value * 1e9 / end for value in seconds]
    return {
        "A new slave's copy": f"{end / GIB:.1f} GiB",
        "A plain copy and sync, MB/s": with_spread(plain),
        "The slave, MB/s": number(speed),
        "Share": f"{speed / median(plain):.0%}",
        "CPU seconds a GB: master, slave": ", ".join(map(number, cpu)),
    } | holdings(most)
