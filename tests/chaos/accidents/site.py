"""A nameserver and a group of three, each node on a small disk of its own."""

import contextlib
import json
import re
import shlex
import shutil
import subprocess

from harness import Connection, Refused, wait_until
from harness.codes import Request
from harness.faults import Disk
from harness.groups import CONTROLLER_MODE, EVERY_HOUR

from ..run import say
from ..world import PATIENCE

MODES = ("fixed", "controller")
DISK_MEGABYTES = 256
SETTINGS = {
    "mappedFileSizeCommitLog": 2 << 20,
    "mappedFileSizeConsumeQueue": 200_000,
    # Nothing is this old in a run, unless a clock says so.
    "fileReservedTime": 12,
    "deleteWhen": EVERY_HOUR,
    "cleanResourceInterval": 200,
}
# No accident here costs more than one copy, so advice to accept a loss is never due.
ADVICE = re.compile(
    r"(?<!the loss with )(?<!the loss with [`'])"
    r"gantry (?:promote|promote --force|recover) (?!-)[\w.:/-]*\w"
)
# How long a group gets to repair itself. Recovery gives up messages if a member was only slow.
SECONDS_BEFORE_ADVICE = {"fixed": 3, "controller": 10}


class Site:
    def __init__(self, cluster, mode):
        self.cluster, self.mode = cluster, mode
        self.nameserver = cluster.nameserver(False, enableControllerInNamesrv=mode == "controller")
        self.nameserver.start(controllerStorePath=self.nameserver.store / "controller")
        self.nodes = [self.add_node(number) for number in range(3)]
        self.disks = {}
        for node in self.nodes:
            volume = node.folder / "volume"
            volume.mkdir()
            mount = ["mount", "-t", "tmpfs", "-o", f"size={DISK_MEGABYTES}m", "tmpfs", volume]
            subprocess.run(mount, check=True)
            node.store = node.settings["storePathRootDir"] = volume / "store"
            self.disks[node] = Disk(node)
            node.start(wait=False)
        self.snapshots = {}
        self.commands_run = 0

    def add_node(self, number, **settings):
        role = {"brokerId": number, "brokerRole": "SLAVE" if number else "SYNC_MASTER"}
        role = CONTROLLER_MODE if self.mode == "controller" else role
        return self.cluster.node(False, **SETTINGS | role | settings)

    def unmount(self):
        for node in self.nodes:
            subprocess.run(["umount", "--lazy", node.store.parent], check=True)

    def copy_of(self, server, name):
        """As a volume's snapshot is: one moment, with every file."""
        copy = server.folder / name
        shutil.rmtree(copy, ignore_errors=True)
        server.freeze()
        subprocess.run(["cp", "-a", server.store, copy], check=True)
        server.thaw()
        return copy

    def take_snapshots(self):
        self.snapshots = {s: self.copy_of(s, "snapshot") for s in (self.nameserver, *self.nodes)}

    @staticmethod
    def restore(server, copy):
        server.wipe()
        subprocess.run(["cp", "-a", copy, server.store], check=True)

    def routed_master(self, topic):
        with (
            contextlib.suppress(OSError, Refused),
            Connection(self.nameserver.address, timeout=0.5) as connection,
        ):
            route = connection.call(Request.GET_ROUTEINFO_BY_TOPIC, {"topic": topic}).ok().json()
            return route["brokerDatas"][0]["brokerAddrs"].get("0")
        return None

    def _whole_under(self):
        lines = self.cluster.cli("status", "--json", check=False).stdout.splitlines()
        group = json.loads(lines[0]) if lines else {}
        # A master that has yet to hear from a restored nameserver still lists the old set.
        in_sync = {
            entry["address"]
            for entry in group.get("nodes", [])
            if entry.get("in_sync") and (entry.get("following") or entry["role"] == "master")
        }
        if not group.get("writable") or not in_sync >= {node.address for node in self.nodes}:
            return None
        return next((node for node in self.nodes if node.address == group["master"]), None)

    def follow_advice(self):
        """Runs the first command that doctor or status names. Clients check what it costs."""
        said = "".join(self.cluster.cli(word, check=False).stdout for word in ("doctor", "status"))
        if advice := ADVICE.search(said):
            words = shlex.split(advice[0])[1:]
            done = self.cluster.cli(*words, *["--yes"] * (words[0] == "recover"), check=False)
            say(f"  {advice[0]}: {done.stderr.strip() if done.returncode else 'done'}")
            self.commands_run += done.returncode == 0

    def heal(self):
        """Returns the master, once all three nodes are in sync and it takes sends."""
        for disk in self.disks.values():
            disk.heal()
        for server in (self.nameserver, *self.nodes):
            if not server.running:
                server.start(wait=False)
        seconds = SECONDS_BEFORE_ADVICE[self.mode]
        for _ in range(PATIENCE // seconds):
            with contextlib.suppress(AssertionError):
                return wait_until(self._whole_under, "the group to be whole", seconds, interval=0.1)
            self.follow_advice()
        report = self.cluster.cli("status", check=False)
        raise AssertionError(f"the group did not recover:\n{report.stdout}{report.stderr}")
