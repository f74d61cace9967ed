"""Disk faults for one server, through the library in tests/faults."""

import ctypes
import errno
import mmap
import random
import shutil

from .maven import run_tool
from .paths import ROOT, built_from
from .waiting import wait_until

SECTOR = 512


class Control(ctypes.Structure):
    """Mirrors struct control in faults.c."""

    _fields_ = [
        ("hold_syncs", ctypes.c_int),
        ("sync_errno", ctypes.c_int),
        ("write_errno", ctypes.c_int),
        ("sync_delay_us", ctypes.c_int),
        ("syncs_held", ctypes.c_int),
        ("syncs_done", ctypes.c_int),
        ("most_syncs_at_once", ctypes.c_int),
        ("clock_shift_s", ctypes.c_int),
        ("path_part", ctypes.c_char * 128),
    ]


def library():
    sources = sorted((ROOT / "tests" / "faults").iterdir())

    def build(folder):
        options = ["-shared", "-fPIC", "-O2", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-pthread"]
        units = [path for path in sources if path.suffix == ".c"]
        run_tool(["cc", *options, *units, "-o", folder / "faults.so", "-ldl"])

    return built_from("faults", sources, build) / "faults.so"


class Disk:
    """Takes effect at the server's next start. Faults hit the paths in its store that contain
    `only`. With power_cuts, each sync copies its file, so keep the files small."""

    def __init__(self, server, only="commitlog/", power_cuts=False):
        self.server = server
        self._durable = server.folder / "durable"
        server.store.mkdir(exist_ok=True)
        path = server.folder / "faults"
        path.write_bytes(bytes(Control(path_part=only.encode())))
        with open(path, "r+b") as file:
            self._control = Control.from_buffer(mmap.mmap(file.fileno(), 0))
        server.env |= {
            "LD_PRELOAD": library(),
            "ASAN_OPTIONS": "verify_asan_link_order=0",
            "DISK_FAULTS_CONTROL": path,
            "DISK_FAULTS_ROOT": server.store.resolve(),
        }
        if power_cuts:
            self._durable.mkdir()
            server.env["DISK_FAULTS_DURABLE"] = self._durable

    @property
    def syncs(self):
        """How many syncs have been let through."""
        return self._control.syncs_done

    @property
    def most_syncs_at_once(self):
        """Of those that were slowed."""
        return self._control.most_syncs_at_once

    def hold_syncs(self):
        self._control.hold_syncs = 1

    def wait_for_held_sync(self):
        wait_until(lambda: self._control.syncs_held, f"{self.server} to start a sync")

    def slow_syncs(self, seconds):
        self._control.sync_delay_us = round(seconds * 1e6)

    def fail_syncs(self, code=errno.EIO):
        self._control.sync_errno = code

    def fail_writes(self, code=errno.EIO):
        self._control.write_errno = code

    def shift_clock(self, seconds):
        """Sets the server's wall clock this far from the true time."""
        self._control.clock_shift_s = seconds

    def heal(self):
        """Ends every fault and lets held syncs go on."""
        control = self._control
        control.sync_errno = control.write_errno = control.sync_delay_us = control.hold_syncs = 0

    def cut_power(self, tear_seed=None):
        """Kills the server and drops what it had not synced: content, and also new, renamed or
        deleted names in a folder not synced since. With a seed, some unsynced sectors stay."""
        self.server.kill()
        self.heal()
        self._control.syncs_held = 0
        before = self.server.store.rename(self.server.folder / "store-before-the-cut")
        self._restore("d", "root", self.server.store)
        if tear_seed is not None:
            _keep_some_sectors(before, self.server.store, random.Random(tear_seed))
        shutil.rmtree(before)
        shutil.rmtree(self._durable)
        self._durable.mkdir()

    def _restore(self, kind, identity, path):
        copy = self._durable / identity
        content = copy.read_bytes() if copy.exists() else b""
        if kind == "f":
            path.write_bytes(content)
            return
        path.mkdir()
        for line in content.decode().splitlines():
            kind, identity, name = line.split(" ", 2)
            self._restore(kind, identity, path / name)


def _keep_some_sectors(unsynced, store, chance):
    for path in sorted(store.rglob("*")):
        twin = unsynced / path.relative_to(store)
        # Segments, queue files and index files have digits for names, and are written in place.
        if not (path.name.isdigit() and twin.is_file()):
            continue
        content, newer = bytearray(path.read_bytes()), twin.read_bytes()
        for at in range(0, min(len(content), len(newer)), SECTOR):
            if chance.random() < 0.5:
                content[at : at + SECTOR] = newer[at : at + SECTOR]
        path.write_bytes(content)
