"""Gantry and Apache RocketMQ as running clusters that take a load."""

import contextlib
import json
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

from harness import Cluster, Connection, wait_until
from harness.cluster import wait_writable
from harness.faults import Disk
from harness.groups import wait_settled
from harness.servers import SMALL_STORE

CONTROLLER_GET_REPLICA_INFO = 1004
# The collector settings of Apache's runbroker.sh, with a heap that lets three brokers fit.
BROKER_JVM = [
    "-server",
    "-Xms2g",
    "-Xmx2g",
    "-XX:+UseG1GC",
    "-XX:G1HeapRegionSize=16m",
    "-XX:G1ReservePercent=25",
    "-XX:InitiatingHeapOccupancyPercent=30",
    "-XX:SoftRefLRUPolicyMSPerMB=0",
    "-XX:+AlwaysPreTouch",
]


def option_words(load):
    words = []
    for name, value in load.items():
        if value is not False:
            words += [f"--{name}"] if value is True else [f"--{name}", value]
    return words


def node_settings(setup, index):
    settings = dict.fromkeys(SMALL_STORE) | {"flushDiskType": setup.flush}
    if setup.controller:
        return settings | {
            "enableControllerMode": True,
            "allAckInSyncStateSet": True,
            "minInSyncReplicas": 2,
        }
    if setup.nodes == 1:
        return settings | {"brokerRole": "ASYNC_MASTER"}
    return settings | {
        "brokerId": index,
        "brokerRole": "SLAVE" if index else "SYNC_MASTER",
        "totalReplicas": setup.nodes,
        "inSyncReplicas": setup.nodes,
    }


class System:
    """A nameserver and one replica group, with default file sizes, deleted on exit."""

    name = None

    def __init__(self, setup, parent_folder):
        self.setup = setup
        self.folder = Path(tempfile.mkdtemp(prefix=f"bench-{self.name}-", dir=parent_folder))
        self.cluster = Cluster(self.folder)
        self.nodes = []

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.__exit__)
            self.nameserver = self.start_nameserver()
            for index in range(self.setup.nodes):
                self._start_node(index)
            self.wait_until_whole()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        try:
            self.cluster.close()
        finally:
            shutil.rmtree(self.folder)

    def _start_node(self, index):
        node = self.add_node(node_settings(self.setup, index))
        if self.setup.sync_delay_seconds:
            Disk(node).slow_syncs(self.setup.sync_delay_seconds)
        self.nodes.append(node.start())

    def wait_until_whole(self):
        def master_address():
            members = self.nameserver.members()
            return len(members) == len(self.nodes) and members.get(0)

        address = wait_until(master_address, f"every {self.name} node to register", 120)
        wait_writable(next(node for node in self.nodes if node.address == address))
        if self.setup.controller:
            self.wait_in_sync()

    def bench(self, load):
        """Runs `gantry bench`, and returns its figures."""
        load = load | {"json": True, "watch": ",".join(str(node.pid) for node in self.nodes)}
        began, others_before = time.monotonic(), self._others_user_seconds()
        figures = json.loads(self.cluster.cli("bench", *option_words(load), timeout=900).stdout)
        others = self._others_user_seconds() - others_before
        return figures | {"others_share": others / (time.monotonic() - began) / os.cpu_count()}

    def _others_user_seconds(self):
        """The machine's time in user code, less that of the cluster and the load."""
        ticks = sum(map(int, Path("/proc/stat").read_text().split()[1:3]))
        for process in self.cluster.processes:
            ticks -= int(Path(f"/proc/{process.pid}/stat").read_text().split(")")[-1].split()[11])
        return ticks / os.sysconf("SC_CLK_TCK") - os.times().children_user

    def measure_idle(self):
        """Restarts the first node on its store, and lets it settle."""
        node = self.nodes[0]
        node.stop()
        os.sync()
        began = time.perf_counter()
        node.start(wait=False)
        wait_until(lambda: node.ready_pattern in node.log(), "the node", 120, interval=0.001)
        ready_ms = (time.perf_counter() - began) * 1000
        time.sleep(1)
        status = Path(f"/proc/{node.pid}/status").read_text()
        resident_kib = int(re.search(r"VmRSS:\s*(\d+)", status)[1])
        return {"ready_ms": ready_ms, "resident_mib": resident_kib / 1024}


class Gantry(System):
    name = "gantry"

    def start_nameserver(self):
        if not self.setup.controller:
            return self.cluster.nameserver()
        return self.cluster.nameserver(
            enableControllerInNamesrv=True, controllerStorePath=self.folder / "controller"
        )

    def wait_in_sync(self):
        wait_settled(self.cluster, self.nodes)

    def add_node(self, settings):
        return self.cluster.node(start=False, **settings)


class Apache(System):
    name = "apache"

    def __init__(self, setup, parent_folder, jvm_options=BROKER_JVM):
        super().__init__(setup, parent_folder)
        self.jvm_options = jvm_options

    def start_nameserver(self):
        if not self.setup.controller:
            return self.cluster.apache_nameserver()
        self.controller_address = f"127.0.0.1:{self.cluster.port()}"
        return self.cluster.apache_nameserver(
            enableControllerInNamesrv=True,
            controllerDLegerGroup="bench",
            controllerDLegerPeers=f"n0-{self.controller_address}",
            controllerDLegerSelfId="n0",
            controllerStorePath=self.folder / "controller",
        )

    def wait_in_sync(self):
        def count():
            answer = controller.call(CONTROLLER_GET_REPLICA_INFO, {"brokerName": "broker-a"})
            return len(answer.ok().json()["syncStateSet"])

        with Connection(self.controller_address) as controller:
            wait_until(lambda: count() == len(self.nodes), "Apache's in-sync set to fill", 120)

    def add_node(self, settings):
        if self.setup.controller:
            settings["controllerAddr"] = self.controller_address
        return self.cluster.apache_broker(start=False, jvm_options=self.jvm_options, **settings)

    @contextlib.contextmanager
    def set_aside(self):
        """Keeps the warm JVMs off the processors. A controller would take that for a failure."""
        stopped = [] if self.setup.controller else self.nodes
        for node in stopped:
            node.freeze()
        yield
        for node in stopped:
            node.thaw()
        self.wait_until_whole()
