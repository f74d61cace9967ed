"""What the parts share: timing, peaks and the page cache."""

import contextlib
import threading
import time

from figures import number
from harness import wait_until
from harness.usage import usage
from systems import Gantry
from tables import spread


class KeptNode(Gantry):
    """One master, whose store outlives it."""

    def __init__(self, setup, store):
        super().__init__(setup, store.parent)
        self.store = store

    def start(self):
        super().start()
        (self.master,) = self.nodes
        self.master.store = self.store

    def add_node(self, settings):
        # However full the disk is, the log must stay.
        kept = {"storePathRootDir": self.store, "cleanFileForciblyEnable": False}
        node = super().add_node(kept | settings)
        node.ready_timeout = 600
        return node


def start_ms(node):
    began = time.perf_counter()
    node.start(wait=False)
    wait_until(lambda: node.ready_pattern in node.log(), f"{node} to start", 300, interval=0.005)
    return (time.perf_counter() - began) * 1000


@contextlib.contextmanager
def peaks(nodes):
    """Gives a dict that ends up with the most that any of the nodes held."""
    most, stopping = {}, threading.Event()

    def watch():
        while not stopping.wait(0.05):
            for what, value in (item for node in nodes for item in usage(node).items()):
                most[what] = max(most.get(what, 0), value)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield most
    finally:
        stopping.set()
        watcher.join()


def holdings(most):
    return {
        "Peak heap, MiB": number(most["heap KiB"] / 1024),
        "Descriptors, mappings": f"{most['descriptors']:,}, {most['mappings']:,}",
    }


def with_spread(values):
    return spread([{"value": value} for value in values], ("value",))
