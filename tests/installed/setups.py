"""Each set-up of the manual, on machines that have just installed the package."""

import random
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from chaos.faults import unplug_masters_host
from chaos.run import create_topic, play, read_topic, wait_for_sends
from chaos.workload import QUEUES, TOPIC, Workload
from chaos.world import PATIENCE, World
from harness import Connection, wait_until

from . import stranger
from .manual import commands

UNITS = ("gantry-node.service", "gantry-nameserver.service")


def set_up(cluster, machines, heading):
    """Runs `gantry setup` on the first machine, and a section's first block on each, in its own
    folder. Returns a copy of what setup wrote."""
    addresses = " ".join(machine.ip for machine in machines)
    machines[0].run(re.sub(r"[\d. ]+$", f" {addresses}", commands("Several machines")[0].strip()))
    archive = machines[0].run("tar -c gantry-setup").encode()
    subprocess.run(["tar", "-x"], input=archive, cwd=cluster.folder, check=True)
    folder = cluster.folder / "gantry-setup"

    def install(machine):
        own = subprocess.check_output(["tar", "-c", machine.ip], cwd=folder)
        machine.run(f"tar -x; cd {machine.ip}\n{commands(heading)[0]}", own)

    with ThreadPoolExecutor() as pool:
        list(pool.map(install, machines))
    return folder


class InstalledWorld(World):
    """systemd runs the processes, so only the network is ours to break and heal."""

    def __init__(self, machines):
        self.hosts, self._wiped = machines, []

    def heal(self):
        for host in self.hosts:
            host.network.heal()

    def check_processes(self):
        assert all(host.running for host in self.hosts)


class PlainWorkload(Workload):
    def jobs(self):
        return [job for job in super().jobs() if job[0] != self.deferred.send]


def three_machines(cluster, machines):
    folder = set_up(cluster, machines, "Three machines")
    own = f"{machines[0].ip}/gantry"
    operator = tuple(
        re.findall(r"(?:ACCESS|SECRET)_KEY=(.+)", (folder / own / "admin.env").read_text())
    )
    stranger.check_refused(cluster, machines, folder, operator)
    Connection.account = operator
    Connection.default_tls = stranger.context(folder, f"{own}/member")
    world = InstalledWorld(machines)
    world.wait_until_whole()
    assert "orders" in machines[2].run(commands("Three machines")[1])
    world.on_master(create_topic, "the topic")
    workload = PlainWorkload(world)
    with workload.running():
        assert play(world, workload, unplug_masters_host, random.Random(1)), "nobody was elected"
        wait_for_sends(world, workload, time.monotonic())

    def queue_ends(client):
        client.send("orders", "after everything else")
        return [client.max_offset(TOPIC, queue) for queue in range(QUEUES)]

    ends = world.on_master(queue_ends, "the queues' ends")
    for machine in machines:
        stored = read_topic(machine.node.address, ends)
        workload.check({place: record.body for place, record in stored.items()})
        assert [machine.service(unit, "NRestarts") for unit in UNITS] == ["0", "0"]
        assert "setting" not in machine.run("journalctl -u 'gantry-*' -g 'is ignored' || true")
        assert "ignoring common name" not in machine.run("journalctl --unit etcd")
    check_services(machines[0])


def check_services(machine):
    assert machine.run(f"systemd-analyze verify --man=no {' '.join(UNITS)} 2>&1") == ""
    for unit in UNITS:
        pid = machine.service(unit, "MainPID")
        assert machine.run(f"stat -c %U /proc/{pid}") == "gantry\n"
        assert "Seccomp:\t2" in machine.run(f"cat /proc/{pid}/status")
        machine.run(f"systemctl reload {unit}")

        def has_reloaded(unit=unit):
            return "reloaded on SIGHUP" in machine.run(f"journalctl --unit {unit}")

        wait_until(has_reloaded, f"{unit} to reload", PATIENCE, interval=0.3)
        assert machine.service(unit, "MainPID") == pid
        machine.run(f"kill -KILL {pid}")

        def is_back(unit=unit, pid=pid):
            is_new = machine.service(unit, "MainPID") not in (pid, "0")
            return is_new and machine.service(unit, "SubState") == "running"

        wait_until(is_back, f"systemd to restart {unit}", PATIENCE, interval=0.3)


def master_and_slave(cluster, machines):
    set_up(cluster, machines, "Master and slave")
    login = ". /etc/gantry/admin.env\n"
    machines[0].run(login + "gantry topic create orders; echo one | gantry produce orders")
    machines[0].run("systemctl kill --signal KILL gantry-node; systemctl stop gantry-node")
    machines[1].run(login + f"gantry promote {machines[1].node.address}")
    assert machines[1].run(login + "gantry consume orders") == "one\n"


def one_machine(_, machines):
    (machine,) = machines
    assert machine.run(commands("One machine")[0]).endswith("\nhello\n")
    machine.run(commands("The services")[0] + "test -d /srv/gantry/store/commitlog")
    machine.run("echo '# mine' >>/etc/gantry/node.conf; dpkg -i --no-triggers gantry_*.deb")
    machine.run("grep mine /etc/gantry/node.conf; systemctl is-active gantry-node")
    machine.run("dpkg --purge --no-triggers gantry")
    machine.run("test ! -e /usr/bin/gantry -a ! -e /etc/gantry -a -d /var/lib/gantry/store")
    assert machine.run("ps -e -o comm=").count("gantry") == 0


SETUPS = {
    "one-machine": (one_machine, 1),
    "master-slave": (master_and_slave, 2),
    "three-machines": (three_machines, 3),
}
