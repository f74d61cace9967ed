"""One run: accidents under load, each followed by healing and the clients' checks."""

import itertools
import random
import shutil

from harness.groups import wait_settled

from ..run import say, schedule
from .clients import KEPT, RENEWED, Clients
from .site import Site


def play(site, clients, accidents, chance):
    master = site.heal()
    site.take_snapshots()
    for accident in accidents:
        clients.wait_until_served()
        node = master if chance.random() < 0.6 else chance.choice(site.nodes)
        say(f"{accident.__name__}: {node}, under {master}")
        accident(site, clients, node, chance)
        master = site.heal()
        if chance.random() < 0.3:
            site.take_snapshots()


def run(cluster, mode, count, seed, accidents):
    chance = random.Random(seed)
    site = Site(cluster, mode)
    clients = Clients(site)
    try:
        master = site.heal()
        for topic in (KEPT, RENEWED):
            master.client.create_topic(topic, 1)
        with clients.running():
            play(site, clients, itertools.islice(schedule(chance, accidents), count), chance)
            clients.wait_until_served()
            clients.stop_sending()
            clients.wait_until_received()
        wait_settled(cluster, site.nodes)
        for node in site.nodes:
            clients.check_stored(node)
    except BaseException:
        for node in site.nodes:
            node.kill()
            shutil.copytree(node.store, node.folder / "store", dirs_exist_ok=True)
        raise
    finally:
        site.unmount()
    return (
        f"{count} accidents in {mode} mode, after which {site.commands_run} named commands were "
        f"run: running consumers got all {len(clients.acknowledged[KEPT])} acknowledged messages, "
        "and each node has each once"
    )
