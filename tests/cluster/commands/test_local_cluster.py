"""gantry cluster, and the quick start and sample settings in deploy/."""

import json
import os
import re
import signal
import socket
from pathlib import Path

from harness import GANTRY, ROOT, wait_until


def reserve(cluster, nodes):
    """Returns a nameserver's port and the first node's."""
    return cluster.port(), cluster.port(above=10 * nodes)


class LocalCluster:
    def __init__(self, cluster, *words, nodes=3):
        self.cluster = cluster
        self.port, node_port = reserve(cluster, nodes)
        self.folder = cluster.folder / "my data"
        self.words = ["cluster", "-d", self.folder, "-p", self.port, "--node-port", node_port]
        self.start(*words)

    def start(self, *words):
        # Tests that run under nohup would pass its ignored SIGHUP on.
        command = ["env", "--default-signal=HUP", GANTRY, *self.words, *words]
        self.process = self.cluster.spawn("cluster", command)
        self.process.wait_for_log(f"ready on 127.0.0.1:{self.port}")
        rows = re.findall(r"^(\S+) +(127\S+) +(\d+) ", self.process.log(), re.MULTILINE)
        self.pids = {address: int(pid) for _, address, pid in rows}

    def cli(self, *words, **options):
        return self.cluster.cli(*words, "-n", f"127.0.0.1:{self.port}", **options).stdout

    def status(self):
        return [json.loads(line) for line in self.cli("status", "--json").splitlines()]

    def survivors(self):
        return [pid for pid in self.pids.values() if is_running(pid)]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_cluster_stops_on_ctrl_c_and_keeps_its_data(cluster):
    local = LocalCluster(cluster, "--groups", 2, nodes=6)
    assert [sum(node["in_sync"] for node in g["nodes"]) for g in local.status()] == [3, 3]
    local.cli("topic", "create", "orders", "-q", 1)
    local.cli("produce", "orders", "--spread", "--retry", 0, stdin="one\ntwo\n")
    second = cluster.cli(*local.words, check=False)
    assert second.returncode == 1 and "its own --dir" in second.stderr

    assert len(local.survivors()) == 7
    local.process.popen.send_signal(signal.SIGINT)
    assert local.process.wait() == 0 and local.survivors() == []
    assert list(local.folder.glob("*/abort")) == []

    local.start()
    assert local.cli("consume", "orders") == "one\ntwo\n"
    local.process.popen.kill()
    wait_until(lambda: not local.survivors(), "the servers to end with their parent")


def test_a_cluster_ends_when_its_terminal_closes(cluster):
    local = LocalCluster(cluster)
    local.process.popen.send_signal(signal.SIGHUP)
    local.process.wait()
    wait_until(lambda: not local.survivors(), "the servers to end with their parent")
    assert list(local.folder.glob("*/abort")) == []


def test_a_killed_master_is_replaced_and_started_again(cluster):
    local = LocalCluster(cluster)
    local.cli("produce", "orders", stdin="before\n")
    [before] = local.status()
    os.kill(local.pids[before["master"]], signal.SIGKILL)
    local.cli("produce", "orders", "--retry", 30, stdin="after\n")
    local.process.wait_for_log(r"died of signal 9\nRestarted broker-a-\d")

    def is_whole_again():
        [group] = local.status()
        in_sync = sum(node["in_sync"] and node["role"] != "down" for node in group["nodes"])
        return group.get("epoch", 0) > before["epoch"] and in_sync == 3

    wait_until(is_whole_again)
    assert list(dict.fromkeys(local.cli("consume", "orders").split())) == ["before", "after"]
    assert local.process.stop() == 0


def test_a_taken_port_or_a_bad_setting_is_named(cluster):
    port, node_port = reserve(cluster, 3)
    words = ["cluster", "--port", port, "--node-port", node_port]
    with socket.create_server(("127.0.0.1", port)):
        done = cluster.cli(*words, check=False)
    assert done.returncode == 1 and f":{port}" in done.stderr and "--port" in done.stderr
    done = cluster.cli(*words, "flushDiskType=SOON", check=False)
    assert done.returncode == 1 and "flushDiskType" in done.stderr


def test_the_quick_start_gets_a_file_back(cluster):
    port, node_port = reserve(cluster, 3)
    text = cluster.folder / "my notes.txt"
    text.write_bytes(b"\xef\xbb\xbffirst\r\n\r\ncaf\xe9\r\nlast")
    env = {"GANTRY": GANTRY, "PORT": port, "NODE_PORT": node_port, "TMPDIR": cluster.folder}
    script = cluster.spawn("quickstart", [ROOT / "deploy" / "quickstart.sh", text], env)
    assert script.wait(120) == 0 and "All 4 lines came back" in script.log()
    assert list(cluster.folder.glob("gantry-quickstart*")) == []


def test_the_sample_settings_make_a_group(cluster):
    port = cluster.port()
    address = f"127.0.0.1:{port}"
    for command, name, words in [
        ("nameserver", "nameserver", [f"listenPort={port}"]),
        ("node", "master", [f"listenPort={cluster.port()}", "-n", address]),
        ("node", "slave", [f"listenPort={cluster.port()}", "-n", address]),
    ]:
        path = ROOT / "deploy" / f"{name}.conf"
        server = cluster.spawn(name, [GANTRY, command, "-c", path, *words])
        server.wait_for_log(" ready on ")
        assert "ignored" not in server.log() and "unknown" not in server.log()
    wait_until(lambda: cluster.cli("status", "--check", "-n", address, check=False).returncode == 0)
    assert cluster.cli("produce", "orders", "-n", address, stdin="x\n").stdout.startswith("1 mess")


def test_only_missing_packages_are_installed_and_through_sudo_unless_root(cluster):
    tools, calls = cluster.folder / "bin", cluster.folder / "calls"
    tools.mkdir()
    for name, script in {
        "id": 'echo "$USER_ID"',
        "dpkg-query": 'case $4 in absent) exit 1 ;; removed) echo "config-files " ;; '
        '*) echo "installed " ;; esac',
        "sudo": 'printf "sudo " >>"$CALLS"; "$@"',
        "apt-get": 'echo "$*" >>"$CALLS"',
    }.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)

    def install(user_id, *packages):
        calls.write_text("")
        env = {"PATH": f"{tools}:{os.environ['PATH']}", "USER_ID": user_id, "CALLS": calls}
        command = [ROOT / "deploy" / "install-packages.sh", *packages]
        assert cluster.spawn("install", command, env).wait() == 0
        return calls.read_text()

    assert install(1000) == ""
    assert re.fullmatch(r"update.*\ninstall.*=300 absent\n", install(0, "absent", "present"))
    assert re.fullmatch(r"sudo update.*\nsudo install.*=300 removed\n", install(1000, "removed"))
