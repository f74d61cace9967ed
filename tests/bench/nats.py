"""NATS JetStream as three servers, loaded by its own `nats bench`."""

import json
import os
import time
import urllib.request

from harness import wait_until
from harness.maven import run_tool
from harness.paths import cached
from systems import Meter, System

# As Go modules, since Debian's server is older than the setting that syncs every write.
VERSION = "2.15.3"
MODULES = (
    f"github.com/nats-io/nats-server/v2@v{VERSION}",
    "github.com/nats-io/natscli/nats@v0.5.0",
)
MAX_MESSAGES = 20_000_000


def program(name):
    def build(folder):
        for module in MODULES:
            environment = os.environ | {"GOBIN": str(folder), "CGO_ENABLED": "0"}
            run_tool(["go", "install", module], env=environment, cwd=folder)

    return cached(f"nats-{VERSION}", build) / name


class Nats(System):
    """One stream in files, on every server. Each has a client, a route and a monitoring port."""

    name = "nats"

    def start(self):
        self.ports = [self.cluster.port() for _ in range(self.setup.nodes)]
        for index in range(self.setup.nodes):
            path = self.folder / f"server-{index}.conf"
            path.write_text(json.dumps(self._settings(index), indent=1))
            self.nodes.append(self.cluster.spawn("server", [program("nats-server"), "-c", path]))
        for node in self.nodes:
            node.wait_for_log("Server is ready")

        def is_whole():
            groups = [self._state(port).get("meta_cluster", {}) for port in self.ports]
            current = [sum(peer["current"] for peer in g.get("replicas", ())) for g in groups]
            return all(group.get("leader") for group in groups) and len(groups) - 1 in current

        wait_until(is_whole, "JetStream to choose a leader", 60, interval=0.1)

    def _settings(self, index):
        jetstream = {"store_dir": str(self.folder / f"store-{index}"), "max_file_store": 1 << 36}
        if self.setup.flush == "SYNC_FLUSH":
            jetstream["sync_interval"] = "always"
        return {
            "server_name": f"server-{index}",
            "listen": f"127.0.0.1:{self.ports[index]}",
            "http": f"127.0.0.1:{self.ports[index] + 2}",
            "jetstream": jetstream,
            "cluster": {
                "name": "bench",
                "listen": f"127.0.0.1:{self.ports[index] + 1}",
                "routes": [f"nats://127.0.0.1:{port + 1}" for port in self.ports],
            },
        }

    @staticmethod
    def _state(port):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port + 2}/jsz", timeout=30) as answer:
            return json.load(answer)

    def _committed(self):
        """The tool cannot run for a given time, so the stream's leader does the counting."""
        return max(self._state(port)["messages"] for port in self.ports)

    def _publish(self, mode, *words):
        server = ("--no-context", "--server", f"127.0.0.1:{self.ports[0]}")
        command = [
            program("nats"),
            *server,
            "--timeout",
            "60s",
            "bench",
            "js",
            "pub",
            mode,
            "bench",
            "--no-progress",
        ]
        return self.cluster.spawn("tool", [*command, *words], env={"HOME": self.folder})

    def prepare(self, row):
        """A new stream can drop its first message, which would end the load."""
        stream = ("--create", "--replicas", len(self.nodes), "--maxbytes", "32GB")
        wait_until(lambda: self._publish("sync", *stream, "--msgs", 1).wait() == 0, "a stream", 60)

    def run(self, row, seconds, read_back=True):
        load = row.load
        mode = ["fast", "--batch", load["batch"], "--max-outstanding-acks", load["in-flight"]]
        sizes = ("--clients", load["connections"], "--size", load["size"], "--msgs", MAX_MESSAGES)
        before = self._committed()
        tool = self._publish(*mode, *sizes)
        wait_until(
            lambda: not tool.running or self._committed() > before, "a message", 60, interval=0.1
        )
        time.sleep(1)
        before, began, meter = self._committed(), time.monotonic(), Meter(self)
        time.sleep(seconds)
        rate = (self._committed() - before) / (time.monotonic() - began)
        assert tool.running and rate > 0, f"nats bench has stopped:\n{tool.log()[-3000:]}"
        return meter.figures(rate)
