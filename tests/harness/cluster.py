"""The processes of one test or benchmark."""

import os
import subprocess
from pathlib import Path

from .access import environment
from .apache import CURRENT, QUICK_JVM, ApacheBroker, ApacheNameserver
from .drivers import Driver
from .paths import GANTRY
from .ports import PortBlock
from .process import Process, child_environment, crash_in
from .servers import Nameserver, Node
from .tls import Authority
from .waiting import wait_until

EXTRA_SETTINGS = os.environ.get("GANTRY_SETTINGS", "")


class Cluster:
    """Starts servers on loopback, with their files under `folder`. Keyword arguments in
    camelCase are settings. Closing it kills them all, and fails if any has crashed."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.processes = []
        self.nameservers = []
        self.defaults = dict(pair.split("=", 1) for pair in EXTRA_SETTINGS.split())
        self._authority = None
        self._blocks = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        crashes = [crash for process in reversed(self.processes) for crash in process.close()]
        for block in self._blocks:
            block.release()
        assert not crashes, "\n".join(crashes)

    def port(self, above=5):
        """Returns a port that is ours, as are the two below it and some above."""
        self._blocks.append(PortBlock(above))
        return self._blocks[-1].port

    @property
    def namesrv(self):
        """The value of namesrvAddr. Starts a nameserver if there is none."""
        if not self.nameservers:
            self.nameserver()
        return ";".join(server.address for server in self.nameservers)

    def add(self, kind, label, *args, **options):
        """Makes a Process of any kind, with a folder of its own, that ends with the cluster."""
        name = f"{label}-{len(self.processes)}"
        self.processes.append(kind(name, self.folder / name, *args, **options))
        return self.processes[-1]

    def spawn(self, label, command, env=None):
        """Starts any program in the background."""
        return self.add(Process, label, list(command), env).spawn()

    def use_tls(self, mode="enforcing"):
        """From now on, servers, connections and commands are members under a new Authority."""
        self._authority = Authority(self.folder)
        self.defaults |= self._authority.settings(mode)
        return self._authority

    def _add_server(self, kind, label, settings, env):
        ours = kind in (Node, Nameserver)
        server = self.add(kind, label, self.port(), (self.defaults if ours else {}) | settings, env)
        if ours and self._authority:
            server.tls = self._authority.context(self._authority.member)
        return server

    def nameserver(self, start=True, env=None, **settings):
        server = self._add_server(Nameserver, "nameserver", settings, env)
        self.nameservers.append(server)
        return server.start() if start else server

    def node(self, start=True, env=None, **settings):
        node = self._add_node(Node, "node", settings, env)
        return node.start() if start else node

    def _add_node(self, kind, label, settings, env=None):
        if "namesrvAddr" not in settings:
            settings["namesrvAddr"] = self.namesrv
        return self._add_server(kind, label, settings, env)

    def group(self, slaves=1, role="SYNC_MASTER", **settings):
        """Returns [master, slave, ...] on fixed roles, once the master acknowledges sends."""
        nodes = [self.node(brokerId=0, brokerRole=role, **settings)]
        nodes += [self.node(brokerId=i + 1, brokerRole="SLAVE", **settings) for i in range(slaves)]
        wait_writable(nodes[0])
        return nodes

    def apache_nameserver(self, version=CURRENT, start=True, jvm_options=QUICK_JVM, **settings):
        server = self.add(ApacheNameserver, "apache-nameserver", self.port(), settings)
        server.version, server.jvm_options = version, jvm_options
        self.nameservers.append(server)
        return server.start() if start else server

    def apache_broker(self, version=CURRENT, start=True, jvm_options=QUICK_JVM, **settings):
        broker = self._add_node(ApacheBroker, "apache-broker", settings)
        broker.version, broker.jvm_options = version, jvm_options
        return broker.start() if start else broker

    def driver(self, client, **options):
        """Returns a driver of one of drivers.CLIENTS."""
        return Driver(self, client, **options)

    def _credentials(self):
        """Commands act as the first server that has an account."""
        accounts = (getattr(process, "account", None) for process in self.processes)
        return next((environment(account) for account in accounts if account), {})

    def cli(self, *words, stdin="", check=True, timeout=60, env=None):
        """Runs `gantry WORDS` with NAMESRV_ADDR set, and returns its CompletedProcess. The
        output is text unless `stdin` is bytes."""
        tls = self._authority.environment() if self._authority else {}
        env = {"NAMESRV_ADDR": self.namesrv} | self._credentials() | tls | (env or {})
        done = subprocess.run(
            [GANTRY, *map(str, words)],
            input=stdin,
            text=isinstance(stdin, str),
            capture_output=True,
            cwd=self.folder,
            env=child_environment(env),
            timeout=timeout,
            check=False,
        )
        crash = crash_in(done.returncode, str(done.stderr))
        report = f"gantry {words} {crash or done.returncode}:\n{done.stdout}{done.stderr}"
        assert not crash and not (check and done.returncode), report
        return done


def wait_writable(node):
    """Waits for a SEND_OK, on a topic kept for that."""
    with node.connect() as client:
        wait_until(lambda: client.send("Probe", b"probe"), f"{node} to acknowledge a send")
