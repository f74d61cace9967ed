"""Where the processors' time goes under a row's load. Needs perf, and leave to use it."""

import collections
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SECONDS = 3
OWN, SOCKETS, WRITES, SYNCS, OTHER, LOAD, IDLE, DISK = SHARES = (
    "The nodes' code and libraries",
    "Their sockets",
    "Their writes to files",
    "Their syncs, with the kernel's disk workers",
    "Other kernel work",
    "The load",
    "Idle",
    "The disk is busy",
)
SYSTEM_CALLS = {
    SOCKETS: ("sys_send", "sys_recv", "sys_epoll"),
    WRITES: ("sys_pwrite",),
    SYNCS: ("sys_fdatasync", "sys_sync_file_range"),
}


def disk_busy_seconds(folder):
    device = os.stat(folder).st_dev
    path = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat")
    return int(path.read_text().split()[9]) / 1000


def classify(sample, node_pids):
    head, *frames = sample.splitlines()
    *name, pid = head.split()
    if pid == "0":
        return IDLE
    if int(pid) not in node_pids:
        if name[0].startswith("kworker") and ("ext4_" in sample or "blk_" in sample):
            return SYNCS
        return LOAD if name == ["gantry"] else OTHER
    if not frames or "kernel" not in frames[0]:
        return OWN
    found = (kind for kind, calls in SYSTEM_CALLS.items() if any(c in sample for c in calls))
    return next(found, OTHER)


def profile(system, row):
    """Returns the share of each of SHARES."""
    data = system.folder / "perf.data"
    record = ["perf", "record", "-q", "-a", "-g", "-F", "2000", "-e", "cpu-clock", "-o", data]
    with ThreadPoolExecutor(1) as thread:
        load = thread.submit(system.run, row, SECONDS + 2, read_back=False)
        time.sleep(1)  # The load's warm-up.
        began, busy = time.monotonic(), disk_busy_seconds(system.folder)
        subprocess.run([*record, "sleep", str(SECONDS)], check=True)
        disk = (disk_busy_seconds(system.folder) - busy) / (time.monotonic() - began)
        load.result()
    script = ["perf", "script", "-i", data, "-F", "comm,pid,ip,sym,dso"]
    samples = subprocess.check_output(script, text=True).strip().split("\n\n")
    pids = {node.pid for node in system.nodes}
    counts = collections.Counter(classify(sample, pids) for sample in samples)
    return {kind: counts[kind] / len(samples) for kind in SHARES} | {DISK: disk}
