"""A machine: real systemd in namespaces of its own. Whatever is installed there ends with it."""

import contextlib
import os
import re
import shutil
import subprocess
import types
from pathlib import Path

from chaos.network import Namespace, Unavailable
from chaos.world import NAMESERVER_PORT, NODE_PORT, PATIENCE
from harness import wait_until
from harness.process import Process, child_environment

BOOT = Path(__file__).with_name("boot.sh")
NAMESPACES = "unshare --mount --pid --fork --kill-child --cgroup --uts --ipc".split()
JOIN = ["sh", "-c", 'echo $$ >"$0/cgroup.procs" && exec "$@"']


def own_cgroup():
    """The folder of this process's cgroup, if machines can be made here."""
    mounts = re.findall(r"^\S+ (\S+) cgroup2 rw", Path("/proc/mounts").read_text(), re.MULTILINE)
    if os.geteuid() != 0 or not mounts or not shutil.which("systemctl"):
        raise Unavailable("machines need root, systemd and a writable cgroup2 file system")
    return Path(mounts[0] + re.search(r"(?m)^0::(.*)", Path("/proc/self/cgroup").read_text())[1])


class Machine(Process):
    def __init__(self, name, folder, cluster, number):
        super().__init__(name, folder)
        self.network = Namespace(cluster, number)
        self.ip = self.network.ip
        self.node = types.SimpleNamespace(address=f"{self.ip}:{NODE_PORT}")
        self.nameserver = types.SimpleNamespace(address=f"{self.ip}:{NAMESERVER_PORT}")
        self.cgroup = own_cgroup() / f"gantry-test-{os.getpid()}-{number}"
        self.cgroup.mkdir()
        self.prefix = [*JOIN, self.cgroup, *self.network.prefix]
        self.command = [*NAMESPACES, BOOT]
        self.init = None

    def boot(self):
        self.spawn()
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children")

        def booted():
            assert self.running, self.log()
            init = children.read_text().strip()
            return Path(f"/proc/{init}/root/run/systemd/private").exists() and is_systemd(init)

        def is_systemd(pid):
            return Path(f"/proc/{pid}/comm").read_text() == "systemd\n" and pid

        self.init = wait_until(booted, f"{self} to boot", PATIENCE)
        self.run("systemctl start basic.target systemd-journald")

    def run(self, script, stdin=b""):
        """Returns the output of a shell script, which fails at its first failing command."""
        enter = f"nsenter --target {self.init} --mount --pid --net --uts --ipc --root --wd".split()
        done = subprocess.run(
            [*enter, "bash", "-e", "-o", "pipefail", "-c", f"cd /root\n{script}"],
            input=stdin,
            capture_output=True,
            env=child_environment({"HOME": "/root"}),
            timeout=5 * PATIENCE,
            check=False,
        )
        output = done.stdout.decode()
        assert done.returncode == 0, f"on {self}:\n{script}\n{output}{done.stderr.decode()}"
        return output

    def service(self, unit, fact):
        return self.run(f"systemctl show --value --property {fact} {unit}").strip()

    def close(self):
        with contextlib.suppress(AssertionError):
            journal = self.run("journalctl --identifier gantry --identifier systemd")
            self.output_path.write_text(self.log() + journal)
        crashes = super().close()
        for folder, _, _ in os.walk(self.cgroup, topdown=False):
            wait_until(lambda folder=folder: not os.rmdir(folder), f"{folder} to empty")
        return crashes
