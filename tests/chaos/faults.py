"""The faults. Each takes the world, the master's host and a random source. Afterwards the run waits
for a new master to acknowledge sends, then heals; a fault that no group can ride out heals itself.
The sleeps are how long a fault lasts."""

import time

from .network import CLIENT_IP
from .world import HA_PORT, NAMESERVER_PORT

STRANDED_S = 17


def kill_master(world, master, _):
    world.kill(master.node)


def kill_and_restart_master(world, master, chance):
    world.kill(master.node)
    time.sleep(chance.choice([0, 0.02, 0.2]))
    world.revive(master.node)


def kill_masters_host(world, master, _):
    world.kill(*master.processes)


def stop_master(world, master, _):
    master.node.stop()
    world.await_end(master.node)


def hand_over(world, master, chance):
    world.cluster.cli("promote", chance.choice(world.others(master)).node.address, check=False)


def freeze_master(_, master, __):
    master.node.freeze()


def freeze_masters_host(_, master, __):
    for process in master.processes:
        process.freeze()


def wipe_master(world, master, chance):
    world.kill(master.node)
    world.wipe(master.node)
    if chance.random() < 0.5:
        world.revive(master.node)


def wipe_slave_and_kill_master(world, master, chance):
    slave = chance.choice(world.others(master))
    world.kill(slave.node, master.node)
    world.wipe(slave.node)
    world.revive(slave.node)


def _deafen(hosts, sources, match=""):
    for host in hosts:
        host.network.drop(*(f"ip saddr {source.ip} {match}" for source in sources))


def mute_masters_host(world, master, _):
    _deafen(world.others(master), [master])


def deafen_masters_host(world, master, _):
    _deafen([master], world.others(master))


def part_masters_host_from_its_peers(world, master, chance):
    """Clients still reach the old master, which must acknowledge nothing more."""
    mute_masters_host(world, master, chance)
    deafen_masters_host(world, master, chance)


def strand_masters_host(world, master, chance):
    """For so long that the others' purges must be obeyed there too."""
    part_masters_host_from_its_peers(world, master, chance)
    time.sleep(STRANDED_S)


def strand_slaves_host(world, master, chance):
    strand_masters_host(world, chance.choice(world.others(master)), chance)


def unplug_masters_host(world, master, chance):
    master.network.drop(f"ip saddr {CLIENT_IP}")
    part_masters_host_from_its_peers(world, master, chance)


def cut_masters_streams(_, master, __):
    master.network.drop(f"tcp dport {HA_PORT}", f"tcp sport {HA_PORT}")


def kill_master_ahead_of_one_slave(world, master, chance):
    _deafen([chance.choice(world.others(master))], [master], f"tcp sport {HA_PORT}")
    time.sleep(chance.uniform(0.05, 1.5))
    world.kill(master.node)
    for host in world.hosts:
        host.network.heal()


def kill_master_without_nameservers(world, master, chance):
    for host in world.hosts:
        host.network.drop(f"tcp dport {NAMESERVER_PORT}")
    world.kill(master.node)
    time.sleep(chance.uniform(0.1, 1.5))
    for host in world.hosts:
        host.network.heal()


def kill_master_while_etcd_stalls(world, master, chance):
    """Swaps time out, and some of them land later."""
    stalled = [host.etcd for host in chance.sample(world.hosts, 2)]
    world.kill(master.node)
    time.sleep(chance.uniform(0, 0.02))
    for member in stalled:
        member.freeze()
    time.sleep(chance.uniform(0.3, 1.5))
    for member in stalled:
        member.thaw()


def kill_masters_in_a_row(world, master, chance):
    for _ in range(3):
        world.kill(master.node)
        time.sleep(chance.uniform(0, 0.15))
        world.revive(master.node)
        record = world.record()
        master = world.master_in(record) if record else master


def kill_everything(world, _, __):
    world.kill(*(process for host in world.hosts for process in host.processes))
    world.heal()


# The first few, which a short run gets to, are one of each kind.
FAULTS = [
    kill_masters_host,
    freeze_master,
    part_masters_host_from_its_peers,
    wipe_master,
    kill_and_restart_master,
    hand_over,
    kill_master,
    stop_master,
    freeze_masters_host,
    wipe_slave_and_kill_master,
    mute_masters_host,
    deafen_masters_host,
    unplug_masters_host,
    cut_masters_streams,
    kill_master_ahead_of_one_slave,
    kill_master_without_nameservers,
    kill_master_while_etcd_stalls,
    kill_masters_in_a_row,
    kill_everything,
    strand_masters_host,
    strand_slaves_host,
]
