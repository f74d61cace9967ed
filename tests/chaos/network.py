"""Hosts as network namespaces on a bridge. The bridge is in this process's own private namespace,
so the machine's network is never touched, and everything goes when the processes end."""

import contextlib
import ctypes
import os
import shutil
import subprocess

from harness import wait_until

SUBNET = "192.0.2"
CLIENT_IP = f"{SUBNET}.100"
TOOLS = ("unshare", "nsenter", "ip", "nft")
# The second needs no root, where the system allows user namespaces.
WAYS_IN = (["unshare", "--net", "--mount"], ["unshare", "--net", "--mount", "--map-root-user"])
TRIAL = "ip link add name trial type veth peer name other && nft add table inet trial"
TOOL_PATH = os.environ.get("PATH", "") + ":/usr/sbin:/sbin"
CLONE_NEWNET = 0x40000000
LIBC = ctypes.CDLL(None, use_errno=True)


class Unavailable(Exception):
    """This machine cannot make the network."""


def private_network_command():
    """Returns the words that run a command in a new, empty network namespace."""
    missing = [tool for tool in TOOLS if not shutil.which(tool, path=TOOL_PATH)]
    if missing:
        raise Unavailable(f"these commands are missing: {', '.join(missing)}")
    for words in WAYS_IN:
        way = [*words, "env", f"PATH={TOOL_PATH}"]
        trial = subprocess.run([*way, "sh", "-c", TRIAL], capture_output=True, check=False)
        if trial.returncode == 0:
            return way
    raise Unavailable(f"network namespaces need root: {trial.stderr.decode().strip()}")


def _run(words, lines):
    subprocess.run(words, input="\n".join(lines) + "\n", text=True, check=True)


def bring_up_loopback():
    links = subprocess.check_output(["ip", "-oneline", "link", "show", "up"], text=True)
    assert not links, "refusing to change a network namespace that is in use"
    _run(["ip", "-batch", "-"], ["link set lo up"])


def make_bridge():
    bring_up_loopback()
    lines = ["link add name switch type bridge"]
    _run(
        ["ip", "-batch", "-"],
        [*lines, f"address add {CLIENT_IP}/24 dev switch", "link set switch up"],
    )


@contextlib.contextmanager
def coming_back():
    with open("/proc/thread-self/ns/net") as home:
        try:
            yield
        finally:
            if os.readlink("/proc/thread-self/ns/net") != f"net:[{os.fstat(home.fileno()).st_ino}]":
                assert LIBC.setns(home.fileno(), CLONE_NEWNET) == 0


@contextlib.contextmanager
def on(machine):
    """Sockets made inside belong to that machine."""
    with coming_back(), open(machine.prefix[1].removeprefix("--net=")) as there:
        assert LIBC.setns(there.fileno(), CLONE_NEWNET) == 0
        yield


class Namespace:
    def __init__(self, cluster, number):
        self.ip = f"{SUBNET}.{number}"
        holder = cluster.spawn("namespace", ["unshare", "--net", "sleep", "infinity"])
        path = f"/proc/{holder.pid}/ns/net"
        wait_until(lambda: os.readlink(path) != os.readlink("/proc/self/ns/net"), "a namespace")
        self.prefix = ["nsenter", f"--net={path}"]
        self.is_cut = False
        cable = f"link add name port{number} type veth peer name eth0 netns {holder.pid}"
        _run(["ip", "-batch", "-"], [cable, f"link set port{number} master switch up"])
        inside = ["link set lo up", f"address add {self.ip}/24 dev eth0", "link set eth0 up"]
        _run([*self.prefix, "ip", "-batch", "-"], inside)

    def drop(self, *matches):
        """Silently drops arriving packets that fit any of these nftables expressions."""
        lines = ["add table inet chaos"]
        lines += ["add chain inet chaos arriving { type filter hook input priority 0; }"]
        lines += [f"add rule inet chaos arriving {match} drop" for match in matches]
        _run([*self.prefix, "nft", "-f", "-"], lines)
        self.is_cut = True

    def heal(self):
        if self.is_cut:
            _run([*self.prefix, "nft", "-f", "-"], ["delete table inet chaos"])
        self.is_cut = False
