"""The accidents. Each takes the site, the clients, the node that it strikes and a random source,
and costs at most that one node's data. The sleeps are how long an accident lasts."""

import contextlib
import os
import shutil
import time

from harness import wait_until

DAY_S = 86_400


def restore_snapshot(site, _, node, __):
    site.restore(node, site.snapshots[node])


def restore_snapshot_without_state(site, _, node, __):
    site.restore(node, site.snapshots[node])
    for path in node.store.glob("replica.state*"):
        path.unlink()


def restore_tried_backup(site, _, node, chance):
    """The backup was started somewhere else first, to see that it works."""
    trial = site.cluster.node(False, namesrvAddr="", mappedFileSizeCommitLog=2 << 20)
    site.cluster.cli("store", "backup", site.snapshots[node], trial.store)
    for _ in range(chance.randint(1, 3)):
        trial.start().stop()
    site.restore(node, trial.store)
    trial.wipe()


def restore_nameserver(site, *_):
    site.restore(site.nameserver, site.snapshots[site.nameserver])
    site.nameserver.start()
    time.sleep(1.5)  # The group looks whole until its nodes have read the record again.


def restore_node_and_nameserver(site, _, node, chance):
    node.kill()
    site.restore(site.nameserver, site.snapshots[site.nameserver])
    site.restore(node, site.snapshots[node])
    node.start(wait=False)
    time.sleep(chance.uniform(0, 1))


def _visit(site, visitor, chance):
    visitor.start(wait=False)
    time.sleep(chance.uniform(0.5, 3))
    visitor.wipe()
    site.nameserver.wait_dropped(visitor)
    site.cluster.cli("broker", "forget", visitor.address, check=False)


def start_clone(site, _, node, chance):
    clone = site.add_node(site.nodes.index(node))
    shutil.move(site.copy_of(node, "clone"), clone.store)
    _visit(site, clone, chance)


def start_stranger(site, _, node, chance):
    stranger = site.cluster.node(False, namesrvAddr="", mappedFileSizeCommitLog=2 << 20)
    for _ in range(chance.randint(1, 4)):
        wait_until(lambda: stranger.restart().client.send("Kept", b"strange"), "its own send")
    stranger.stop()
    ours = {key: node.settings.get(key) for key in ("brokerId", "brokerRole", "namesrvAddr")}
    stranger.settings |= ours | {"enableControllerMode": site.mode == "controller"}
    _visit(site, stranger, chance)


def fill_disk(_, __, node, chance):
    ballast = node.store.parent / "ballast"
    with open(ballast, "ab") as file:
        for _ in range(chance.randint(5, 25)):
            disk = os.statvfs(ballast)
            with contextlib.suppress(OSError):
                os.posix_fallocate(file.fileno(), file.seek(0, 2), disk.f_bavail * disk.f_frsize)
            time.sleep(0.2)
    ballast.unlink()


def slow_disk(site, _, node, chance):
    site.disks[node].slow_syncs(chance.choice([0.2, 1.2, 3.5]))
    time.sleep(chance.uniform(1, 6))


def fail_disk(site, _, node, __):
    site.disks[node].fail_syncs()
    assert node.wait(30) != 0


def jump_clock(site, _, node, chance):
    site.disks[node].shift_clock(chance.choice([-365, -1, 1, 365]) * DAY_S)
    if chance.random() < 0.5:
        node.kill()
        node.start(wait=False)
    time.sleep(chance.uniform(0.05, 4))
    site.disks[node].shift_clock(0)


def renew_topic(site, clients, *_):
    wait_until(lambda: [clients.renew_topic(site.heal().connect())], "the topic to be renewed")


def promote_while_master_is_ahead(site, _, __, chance):
    """On fixed roles, consumers have then seen messages that only the old master has."""
    master = site.heal()
    slaves = [node for node in site.nodes if node is not master]
    for slave in slaves:
        slave.kill()
    time.sleep(chance.uniform(0.3, 1.5))
    master.kill()
    for slave in slaves:
        slave.start()
    site.cluster.cli("promote", chance.choice(slaves).address, check=False)
    time.sleep(chance.uniform(0, 1.5))


# The first few, which a short run gets to, are one of each kind.
ACCIDENTS = [
    restore_snapshot,
    start_clone,
    start_stranger,
    jump_clock,
    renew_topic,
    fill_disk,
    restore_node_and_nameserver,
    promote_while_master_is_ahead,
    slow_disk,
    restore_nameserver,
    restore_tried_backup,
    restore_snapshot_without_state,
    fail_disk,
]
