"""Each set-up of the manual, on machines that have just installed the package."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

from chaos.faults import unplug_masters_host
from chaos.run import create_topic, play, read_topic, wait_for_sends
from chaos.workload import QUEUES, TOPIC, Workload
from chaos.world import PATIENCE, World
from harness import wait_until

from .manual import commands

UNITS = ("gantry-node.service", "gantry-nameserver.service")


def on_each(machines, script_for):
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda machine: machine.run(script_for(machine)), machines))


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


def three_machines(machines):
    on_each(machines, lambda machine: commands("Three machines", here=machine.ip)[0])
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


def master_and_slave(machines):
    for machine, role in zip(machines, ("master", "slave"), strict=True):
        machine.run(commands("Master and slave", here=machine.ip, role=role)[0])
    where = f"-n {machines[1].nameserver.address}"
    machines[0].run(f"gantry topic create {where} orders; echo one | gantry produce {where} orders")
    machines[0].run("systemctl kill --signal KILL gantry-node; systemctl stop gantry-node")
    machines[1].run(f"gantry promote {where} {machines[1].node.address}")
    assert machines[1].run(f"gantry consume {where} orders") == "one\n"


def one_machine(machines):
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
