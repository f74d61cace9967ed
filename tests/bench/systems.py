"""Gantry and Apache RocketMQ as running clusters that take a load."""

import contextlib
import json
import os
import re
import secrets
import shutil
import tempfile
import time
from pathlib import Path

import java_tools
from harness import GANTRY, Cluster, Connection, wait_until
from harness.faults import Disk
from harness.groups import wait_settled
from harness.servers import SMALL_STORE
from harness.tls import Authority
from page_cache import drop_log_from_memory

TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
CONTROLLER_GET_REPLICA_INFO = 1004
# The warm-up watches these threads, so they must not come and go.
LASTING_COMPILERS = "-XX:-UseDynamicNumberOfCompilerThreads"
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
    LASTING_COMPILERS,
    "-XX:MaxDirectMemorySize=15g",
]
# The advice of Apache's docs, but for transientStorePoolEnable, with which kill -9 loses
# acknowledged messages. Its timer wheel is off unless needed, as an empty one takes CPU too.
APACHE_TUNING = {
    "SYNC_FLUSH": {"useReentrantLockWhenPutMessage": True},
    "ASYNC_FLUSH": {"useReentrantLockWhenPutMessage": False},
}
# So that nothing takes the time set aside for a failure.
PATIENCE_MS = 600_000
APACHE_PATIENCE = dict.fromkeys(
    (
        "controllerHeartBeatTimeoutMills",
        "brokerNotActiveTimeoutMillis",
        "haMaxTimeSlaveNotCatchup",
        "haHousekeepingInterval",
    ),
    PATIENCE_MS,
)


def option_words(load):
    words = []
    for name, value in load.items():
        if value is not False:
            words += [f"--{name}"] if value is True else [f"--{name}", value]
    return words


def node_settings(setup, index):
    settings = dict.fromkeys(SMALL_STORE) | {"flushDiskType": setup.flush}
    if index and setup.slave_flush:
        settings["flushDiskType"] = setup.slave_flush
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


def seconds_in(stat):
    fields = stat.split(")")[-1].split()
    return int(fields[11]) / TICKS_A_SECOND, int(fields[12]) / TICKS_A_SECOND


def cpu_seconds(process):
    """In user code, and in the kernel."""
    return seconds_in(Path(f"/proc/{process.pid}/stat").read_text())


def compiler_seconds(processes):
    """What the JIT compilers of the JVMs among them have used."""
    seconds = 0
    for path in (path for p in processes for path in Path(f"/proc/{p.pid}/task").glob("*/stat")):
        with contextlib.suppress(OSError):  # The thread has ended.
            stat = path.read_text()
            seconds += sum(seconds_in(stat)) if " CompilerThre)" in stat else 0
    return seconds


class Meter:
    """Where the processors' time has gone since it was made."""

    def __init__(self, system):
        self._system = system
        self._start = self._read()

    def _read(self):
        machine = sum(map(int, Path("/proc/stat").read_text().split()[1:3])) / TICKS_A_SECOND
        running = [process for process in self._system.cluster.processes if process.running]
        ours = sum(cpu_seconds(process)[0] for process in running) + os.times().children_user
        nodes = sum(sum(cpu_seconds(node)) for node in self._system.nodes)
        return time.monotonic(), machine - ours, nodes, compiler_seconds(self._system.jvms())

    def figures(self, messages_per_second=None):
        spent = (b - a for a, b in zip(self._start, self._read(), strict=True))
        seconds, others, nodes, compilers = spent
        figures = {"others_share": max(others, 0) / seconds / os.cpu_count()}
        figures["compiler_share"] = max(compilers, 0) / seconds / os.cpu_count()
        if messages_per_second:
            figures["messages_per_second"] = messages_per_second
            figures["server_cpu_us"] = nodes / seconds / messages_per_second * 1e6
        return figures


class System:
    """A cluster with default file sizes, which is deleted on exit."""

    name = None
    needs_warming = False  # Then it lives from run to run. Others start afresh for each.

    def __init__(self, setup, parent_folder):
        self.setup = setup
        self.folder = Path(tempfile.mkdtemp(prefix=f"bench-{self.name}-", dir=parent_folder))
        self.cluster = Cluster(self.folder)
        self.nodes = []
        self.is_warm = False

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.__exit__)
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        try:
            self.cluster.close()
        finally:
            shutil.rmtree(self.folder)

    def start(self):
        raise NotImplementedError

    def jvms(self):
        """The processes that stay warm from run to run."""
        return self.nodes

    def prepare(self, row):
        """Comes before a row's first run."""

    def run(self, row, seconds, read_back=True):
        """Returns the figures of that many seconds under the row's load."""
        raise NotImplementedError

    def wait_until_whole(self):
        """Comes after a time set aside."""

    @contextlib.contextmanager
    def set_aside(self):
        """Keeps warm JVMs off the processors."""
        for node in self.nodes:
            node.freeze()
        yield
        for node in self.nodes:
            node.thaw()
        self.wait_until_whole()


class RemotingSystem(System):
    """A nameserver and one replica group."""

    def start(self):
        self.client_environment = {}
        self.slowed_disks = []
        self.nameserver = self.start_nameserver()
        for index in range(self.setup.nodes):
            node = self.add_node(node_settings(self.setup, index))
            if self.setup.sync_delay_seconds:
                self.slowed_disks.append(Disk(node))
                self.slowed_disks[-1].slow_syncs(self.setup.sync_delay_seconds)
            self.nodes.append(node.start())
        self.wait_until_whole()
        assert not self.slowed_disks or self.slowed_disks[0].syncs, "its syncs escape the delay"

    def wait_until_whole(self):
        def acknowledges():
            words = ("--connections", 1, "--messages", 1, "--no-read-back")
            return self.cli("bench", *words, check=False).returncode == 0

        if self.setup.controller:
            self.wait_in_sync()
        wait_until(acknowledges, f"{self.name} to acknowledge a send", 120)

    def cli(self, *words, **options):
        return self.cluster.cli(*words, env=self.client_environment, **options)

    def bench(self, load):
        """Runs `gantry bench`, and returns its figures."""
        load = load | {"json": True, "watch": ",".join(str(node.pid) for node in self.nodes)}
        meter = Meter(self)
        output = self.cli("bench", *option_words(load), timeout=900).stdout
        return json.loads(output) | meter.figures()

    def prepare(self, row):
        if row.fill:
            self.bench(row.fill)

    def run(self, row, seconds, read_back=True):
        if row.java_tools:
            return java_tools.run(self, row.load, lambda: Meter(self))
        timing = {"warm-up": 1, "duration": seconds, "no-read-back": not read_back}
        load = row.load | timing
        if "pop" in load:  # A new group has the whole topic before it.
            load["pop"] = f"bench_{secrets.token_hex(4)}"
        if row.cold_reader:
            return self._bench_beside_cold_reader(load, row)
        return self.bench(load) | {"rate": row.load.get("rate")}

    def _bench_beside_cold_reader(self, load, row):
        """The reader goes through the fill once, or for as long as the load lasts."""
        drop_log_from_memory(self.nodes[0])
        once = {"messages": row.fill["messages"], "duration": load["duration"], "json": True}
        words = [GANTRY, "bench", "-n", self.cluster.namesrv, *option_words(row.cold_reader | once)]
        reader = self.cluster.spawn("reader", words)
        figures = self.bench(load | {"warm-up": 0})
        assert reader.wait() == 0, reader.log()
        return figures | {"consumed_per_second": json.loads(reader.log())["messages_per_second"]}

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


class Gantry(RemotingSystem):
    name = "gantry"

    def _secure(self):
        """Returns the settings for every server. TLS covers replication too."""
        settings = {}
        if self.setup.tls:
            authority = Authority(self.folder)
            settings |= authority.settings()
            self.client_environment |= authority.environment()
        if self.setup.acl:
            secret, users = secrets.token_hex(16), self.folder / "users.properties"
            users.write_text(f"bench={secret}\n")
            settings |= {"aclEnable": True, "usersFile": users, "adminUsers": "bench"}
            self.client_environment |= {"GANTRY_ACCESS_KEY": "bench", "GANTRY_SECRET_KEY": secret}
        return settings

    def start_nameserver(self):
        self.security = self._secure()
        if not self.setup.controller:
            return self.cluster.nameserver(**self.security)
        return self.cluster.nameserver(
            enableControllerInNamesrv=True,
            controllerStorePath=self.folder / "controller",
            **self.security,
        )

    def wait_in_sync(self):
        wait_settled(self.cluster, self.nodes)

    def add_node(self, settings):
        return self.cluster.node(start=False, **settings, **self.security)


class Apache(RemotingSystem):
    name = "apache"
    needs_warming = True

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
            with Connection(self.controller_address) as controller:
                answer = controller.call(CONTROLLER_GET_REPLICA_INFO, {"brokerName": "broker-a"})
            return len(answer.ok().json()["syncStateSet"])

        wait_until(lambda: count() == len(self.nodes), "Apache's in-sync set to fill", 120)

    def add_node(self, settings):
        settings |= APACHE_TUNING[settings["flushDiskType"]] | APACHE_PATIENCE
        settings["timerWheelEnable"] = self.setup.timer_wheel
        if self.setup.controller:
            settings["controllerAddr"] = self.controller_address
        return self.cluster.apache_broker(start=False, jvm_options=self.jvm_options, **settings)
