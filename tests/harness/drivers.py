"""The official Java and Go clients, driven through the scenarios under tests/clients."""

import itertools
import json
import subprocess

from .apache import java_command
from .maven import classpath, run_tool
from .paths import ROOT, built_from
from .process import Process
from .waiting import wait_until

JAVA_4, JAVA_5, GO = "4.9.8", "5.5.0", "go"
CLIENTS = (JAVA_4, JAVA_5, GO)
SOURCES = ROOT / "tests" / "clients"
TIMEOUT = 90
_run_ids = (f"run{number}" for number in itertools.count())


def java_classes(version):
    """Compiles the driver. Scenarios in the folder v5 need the 5.x client's API."""
    sources = sorted((SOURCES / "java").rglob("*.java"))
    sources = [path for path in sources if version == JAVA_5 or path.parent.name != "v5"]

    def build(folder):
        options = ["-J-XX:TieredStopAtLevel=1", "-proc:none", "-encoding", "UTF-8"]
        run_tool(["javac", *options, "-cp", classpath(version), "-d", folder, *sources])

    return built_from(f"java-{version}", sources, build)


def go_program():
    def build(folder):
        run_tool(["go", "build", "-buildvcs=false", "-o", folder / "driver"], cwd=SOURCES / "go")

    return built_from("go", sorted((SOURCES / "go").iterdir()), build) / "driver"


class Run:
    """One run of a scenario. Its events are dicts, each with "event" and "timeMs"."""

    def __init__(self, process, run_id, ask_to_stop):
        self.process, self.id, self._ask_to_stop = process, run_id, ask_to_stop

    def events(self, kind):
        """Returns the events of one kind so far, and fails if the scenario has failed."""
        was_running = self.process.running
        lines = self.process.log().split("\n")[:-1]
        events = [json.loads(line[1:]) for line in lines if line[:2] == "@{" and self.id in line]
        events = [event for event in events if event["run"] == self.id]
        for event in events:
            assert event["event"] != "failed", f"{self.process}: {event['error']}"
        assert was_running or any(e["event"] == "done" for e in events), f"{self.process} ended"
        return [event for event in events if event["event"] == kind]

    def bodies(self, kind="received"):
        return [event["body"] for event in self.events(kind)]

    def wait_for(self, kind, count=1, timeout=TIMEOUT):
        what = f"{count} {kind!r} events from {self.process}"
        wait_until(lambda: len(self.events(kind)) >= count, what, timeout, interval=0.05)
        return self.events(kind)

    def finish(self):
        self.wait_for("done")
        return self

    def stop(self):
        self._ask_to_stop()
        return self.finish()


class Driver:
    """Java scenarios share one JVM. Go's each get a process, as its client has global state."""

    def __init__(self, cluster, client, jvm_options=()):
        self.cluster, self.client = cluster, client
        if client != GO:
            self._jvm = cluster.add(Process, f"java-{client}")
            java = java_command(client, self._jvm.folder, more_classes=[java_classes(client)])
            # The 5.x client would otherwise set up the broker's many log files.
            logging = self._jvm.folder / "logback.xml"
            logging.write_text('<configuration><root level="OFF"/></configuration>')
            java.append(f"-Drmq.logback.configurationFile={logging}")
            self._jvm.command = [*java, *jvm_options, "Driver"]
            self._jvm.spawn(stdin=subprocess.PIPE)

    def start(self, scenario, **arguments):
        """Each of `messages` is a body, or a dict of body, tags, keys and properties."""
        run_id = next(_run_ids)
        command = {"scenario": scenario, "run": run_id, "namesrv": self.cluster.namesrv} | arguments
        messages = arguments.get("messages", ())
        command["messages"] = [m if isinstance(m, dict) else {"body": m} for m in messages]
        if self.client != GO:
            _tell(self._jvm, command)
            return Run(self._jvm, run_id, lambda: _tell(self._jvm, {"stop": run_id}))
        process = self.cluster.add(Process, "go", [go_program()])
        process.env["HOME"] = process.folder
        _tell(process.spawn(stdin=subprocess.PIPE), command)
        return Run(process, run_id, process.popen.stdin.close)

    def run(self, scenario, **arguments):
        return self.start(scenario, **arguments).finish()


def _tell(process, command):
    process.popen.stdin.write(json.dumps(command).encode() + b"\n")
    process.popen.stdin.flush()
