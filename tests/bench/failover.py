#!/usr/bin/env python3
"""Times failovers as the official Java client sees them, here and on Apache RocketMQ.

Each system is one nameserver that holds the controller, and three nodes that sync every message
and need two copies. Both run on their default timers.
"""

import argparse
import itertools
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import Cluster, Connection, wait_until
from harness.balancer import start_balancer
from harness.client import now_ms
from harness.drivers import JAVA_5
from harness.groups import CONTROLLER_MODE

NODES, QUEUES, GROUP = 3, 4, "broker-a"
PATIENCE_S = 180
# A run with no SEND_OK this long after the fault counts as that long, and as given up.
GIVE_UP_S = 70
# How long the client runs before the fault, and after its first SEND_OK since.
SETTLE_S = 1
GUARANTEES = CONTROLLER_MODE | {
    "flushDiskType": "SYNC_FLUSH",
    "minInSyncReplicas": 2,
    "mappedFileSizeCommitLog": 64 << 20,
}
# With the default of 3 s, one send to a silent master would outlast the failover.
ASKING_CLIENT = {"askAfterError": True, "timeoutMs": 500}


class Gantry:
    name = "gantry"

    def __init__(self, cluster, balanced):
        self.cluster = cluster
        self.nameserver = cluster.nameserver(
            enableControllerInNamesrv=True, controllerStorePath=cluster.folder / "controller"
        )
        port = cluster.port()
        settings = GUARANTEES | {"groupAddress": f"127.0.0.1:{port}" if balanced else None}
        self.nodes = [cluster.node(start=False, **settings).start(wait=False) for _ in range(NODES)]
        if balanced:
            start_balancer(cluster, port, self.nodes)

    def state(self):
        """Returns the master's address and those of the in-sync set."""
        group = json.loads(self.cluster.cli("status", "--json", check=False).stdout or "{}")
        nodes = [node for node in group.get("nodes", ()) if node["role"] in ("master", "slave")]
        return group.get("master"), [node["address"] for node in nodes if node["in_sync"]]

    def hand_over(self, successor):
        self.cluster.cli("promote", successor.address)


class Apache:
    name = "apache"
    ELECT_MASTER, GET_SYNC_STATE = 1002, 1006

    def __init__(self, cluster, _balanced):
        self.controller = f"127.0.0.1:{cluster.port()}"
        self.nameserver = cluster.apache_nameserver(
            enableControllerInNamesrv=True,
            controllerDLegerGroup="group",
            controllerDLegerPeers=f"n0-{self.controller}",
            controllerDLegerSelfId="n0",
            controllerStorePath=cluster.folder / "controller",
        )
        settings = GUARANTEES | {"controllerAddr": self.controller, "allAckInSyncStateSet": True}
        # Its idle timer threads take a share of a core, and play no part in a failover.
        settings |= {"totalReplicas": NODES, "inSyncReplicas": 2, "timerWheelEnable": False}
        self.nodes = [cluster.apache_broker(**settings) for _ in range(NODES)]

    def ask_controller(self, code, fields=None, body=b""):
        with Connection(self.controller) as connection:
            return connection.call(code, fields, body).ok()

    def replicas(self):
        answer = self.ask_controller(self.GET_SYNC_STATE, body=json.dumps([GROUP]).encode())
        return answer.json()["replicasInfoTable"].get(GROUP, {})

    def state(self):
        group = self.replicas()
        alive = [node["brokerAddress"] for node in group.get("inSyncReplicas", ()) if node["alive"]]
        return group.get("masterAddress"), alive

    def hand_over(self, successor):
        ids = {n["brokerAddress"]: n["brokerId"] for n in self.replicas()["inSyncReplicas"]}
        fields = {"clusterName": "DefaultCluster", "brokerName": GROUP, "designateElect": True}
        self.ask_controller(self.ELECT_MASTER, fields | {"brokerId": ids[successor.address]})


def kill(_system, master):
    master.kill()


def freeze(_system, master):
    master.freeze()


def kill_and_restart(_system, master):
    master.kill()
    master.start(wait=False)


def hand_over(system, master):
    others = set(system.state()[1]) - {master.address}
    system.hand_over(next(node for node in system.nodes if node.address in others))


@dataclass
class Fault:
    strike: Callable
    client: dict
    balanced: bool = False
    in_sync: int = NODES


# A frozen process stands for a lost host: it answers nothing and closes nothing.
FAULTS = {
    "kill": Fault(kill, ASKING_CLIENT),
    "freeze": Fault(freeze, ASKING_CLIENT),
    # After a handover, Apache's third node can stay out of the set for minutes.
    "handover": Fault(hand_over, {}, in_sync=2),
    "restart": Fault(kill_and_restart, {}),
    "gone-balanced": Fault(freeze, {}, balanced=True),
    "gone": Fault(freeze, {}),
}
SYSTEMS = {system.name: system for system in (Gantry, Apache)}


def healthy_master(system, least=NODES):
    def whole():
        address, in_sync = system.state()
        listed = len(in_sync) >= least and system.nameserver.members(GROUP).get(0) == address
        return listed and next(node for node in system.nodes if node.address == address)

    return wait_until(whole, f"a master with {least} nodes in sync", PATIENCE_S, interval=0.2)


def wait_for_send_after(run, time_ms, timeout=PATIENCE_S):
    def sent():
        return any(event["startedMs"] > time_ms for event in run.events("progress"))

    wait_until(sent, "a SEND_OK", timeout, interval=0.25)


def see_through(system, run, fault, master):
    """Returns whether the client got to send again."""
    try:
        wait_for_send_after(run, now_ms(), GIVE_UP_S)
    except AssertionError:
        return False
    # A handover goes on after its command returns.
    if fault.strike is hand_over:
        wait_until(
            lambda: healthy_master(system, fault.in_sync) is not master,
            "a new master",
            PATIENCE_S,
            0.2,
        )
    wait_for_send_after(run, now_ms() + SETTLE_S * 1000)
    return True


def longest_pause_ms(times_ms, fault_ms):
    """From the fault, or from a SEND_OK that slipped through after it, to the next SEND_OK."""
    marks = [fault_ms, *(at for at in times_ms if at >= fault_ms)]
    return max(later - earlier for earlier, later in itertools.pairwise(marks))


def count_lost(master, topic, acknowledged):
    with master.connection_type(master.address) as client:
        records = [r for queue in range(QUEUES) for r in client.read_queue(topic, queue)]
    stored = {(record.queue_id, record.queue_offset, record.body.decode()) for record in records}
    return sum((queue, offset, body) not in stored for _, queue, offset, body in acknowledged)


def measure(system, driver, fault, topic):
    master = healthy_master(system, fault.in_sync)
    # A new client has just fetched its route, so it is as far as can be from its next poll.
    run = driver.start("SteadySends", topic=topic, **fault.client)
    wait_for_send_after(run, 0)
    wait_for_send_after(run, now_ms() + SETTLE_S * 1000)

    fault_ms = now_ms()
    fault.strike(system, master)
    given_up_ms = [] if see_through(system, run, fault, master) else [now_ms()]
    summary = run.stop().events("summary")[0]

    if master.running:
        master.thaw()
    else:
        master.start()
    acknowledged = summary["acknowledged"]
    return {
        "pause_ms": longest_pause_ms([at for at, *_ in acknowledged] + given_up_ms, fault_ms),
        "given_up": len(given_up_ms),
        "failed_sends": summary["failures"],
        "last_error": summary["lastError"][:120],
        "lost": count_lost(healthy_master(system, fault.in_sync), topic, acknowledged),
    }


def create_topic(system, topic):
    """Waits for every node: Apache's slaves copy topics only every few seconds."""
    healthy_master(system).connect().create_topic(topic, QUEUES)
    for node in system.nodes:
        client = node.connect()
        wait_until(lambda client=client: topic in client.topics(), "the topic", PATIENCE_S, 0.2)


def run_system(kind, names, runs, balanced):
    """Yields each fault's name and results."""
    with tempfile.TemporaryDirectory(prefix="gantry-failover-") as folder, Cluster(folder) as c:
        system, driver = kind(c, balanced), c.driver(JAVA_5)
        for name in names:
            create_topic(system, name)
            results = []
            for _ in range(runs):
                results.append(measure(system, driver, FAULTS[name], name))
                print(f"{kind.name} {name}: {results[-1]}", file=sys.stderr, flush=True)
            yield name, results


def print_row(system, fault, results):
    pauses = [result["pause_ms"] for result in results]
    totals = [
        sum(result[key] for result in results) for key in ("given_up", "failed_sends", "lost")
    ]
    cells = [system, fault, len(results), round(statistics.median(pauses)), max(pauses), *totals]
    print("|", " | ".join(map(str, [*cells, f"{os.getloadavg()[0]:.1f}"])), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--runs", type=int, default=20, help="for each fault (default: 20)")
    parser.add_argument("--apache-runs", type=int, help="if they differ; each takes a minute")
    options = parser.parse_args()

    print(
        "| System | Fault | Runs | Median ms | Worst ms | Given up | Failed sends | Lost | Load |"
    )
    print("|---|---|---|---|---|---|---|---|---|", flush=True)
    lost = 0
    for system, balanced in itertools.product(options.systems, (False, True)):
        names = [name for name in options.faults if FAULTS[name].balanced == balanced]
        runs = (system == Apache.name and options.apache_runs) or options.runs
        # Apache has no groupAddress.
        if names and not (balanced and system == Apache.name):
            for name, results in run_system(SYSTEMS[system], names, runs, balanced):
                print_row(system, name, results)
                lost += sum(result["lost"] for result in results)
    return 1 if lost else 0


if __name__ == "__main__":
    sys.exit(main())
