#!/usr/bin/env python3
"""Three nodes in controller mode, side by side and 1 ms apart. Needs root or user namespaces.

Each node has a network namespace. Packets between nodes pass through a relay, which holds each for
half the round trip; it stands in for netem, which not every kernel has. Clients are not delayed.
"""

import argparse
import collections
import contextlib
import fcntl
import json
import os
import select
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from chaos.network import CLIENT_IP, SUBNET, Namespace, make_bridge, on, private_network_command
from harness import Cluster
from harness.groups import wait_settled
from rows import SINGLE, SYNCED_THREE, WIDE
from scaling.probes import with_spread
from systems import node_settings, option_words

TUNSETIFF, TUN_WITHOUT_HEADERS = 0x400454CA, 0x1001
MTU, DESTINATION_AT = 65000, 16
ROUND_TRIPS_MS = (0, 1)
LOADS = {"One send at a time": SINGLE, "1 KiB, 64 x 4": WIDE}
INSIDE = "GANTRY_IN_NAMESPACE"


def open_tunnel(host, hosts):
    """Returns the descriptor that the host's packets for the other hosts come out of."""
    with on(host):
        tunnel = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
        fcntl.ioctl(tunnel, TUNSETIFF, struct.pack("16sH22x", b"far", TUN_WITHOUT_HEADERS))
    lines = [f"link set far mtu {MTU} up"]
    lines += [f"route add {other.ip} dev far src {host.ip}" for other in hosts if other is not host]
    command = [*host.prefix, "ip", "-batch", "-"]
    subprocess.run(command, input="\n".join(lines) + "\n", text=True, check=True)
    return tunnel


class Relay(threading.Thread):
    def __init__(self, hosts):
        super().__init__(daemon=True)
        self.delay_seconds = 0
        self._tunnels = {socket.inet_aton(host.ip): open_tunnel(host, hosts) for host in hosts}

    def run(self):
        held = collections.deque()
        while True:
            wait = max(held[0][0] - time.monotonic(), 0) if held else None
            for tunnel in select.select(self._tunnels.values(), [], [], wait)[0]:
                held.append((time.monotonic() + self.delay_seconds, os.read(tunnel, MTU)))
            while held and held[0][0] <= time.monotonic():
                packet = held.popleft()[1]
                with contextlib.suppress(KeyError):  # Such as IPv6's greetings.
                    os.write(self._tunnels[packet[DESTINATION_AT : DESTINATION_AT + 4]], packet)


def start_group(cluster, hosts):
    trusting = {"trustedNetworks": f"{SUBNET}.0/24"}
    nameserver = cluster.nameserver(
        bindAddress=CLIENT_IP,
        enableControllerInNamesrv=True,
        controllerStorePath=cluster.folder / "controller",
        **trusting,
    )
    nameserver.address = f"{CLIENT_IP}:{nameserver.port}"
    nodes = []
    for index, host in enumerate(hosts):
        here = dict.fromkeys(("bindAddress", "brokerIP1", "brokerIP2"), host.ip)
        nodes.append(cluster.node(False, **node_settings(SYNCED_THREE, index), **here, **trusting))
        nodes[-1].prefix = host.prefix
        nodes[-1].start()
    wait_settled(cluster, nodes)


def measure(options):
    runs = collections.defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        make_bridge()
        hosts = [Namespace(cluster, number) for number in (1, 2, 3)]
        relay = Relay(hosts)
        relay.start()
        start_group(cluster, hosts)
        for title, load in [*LOADS.items()] * options.runs:
            words = option_words(load | {"duration": options.seconds, "json": True})
            for round_trip_ms in ROUND_TRIPS_MS:
                relay.delay_seconds = round_trip_ms / 2000
                runs[title, round_trip_ms].append(json.loads(cluster.cli("bench", *words).stdout))
    return runs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="of each distance, alternating (3)")
    parser.add_argument("--seconds", type=int, default=4, help="measured in each run (4)")
    options = parser.parse_args()
    if INSIDE not in os.environ:
        command = [*private_network_command(), f"{INSIDE}=1", sys.executable, *sys.argv]
        os.execvp(command[0], command)
    print("| Load | Round trip, ms | Messages a second | Median wait, ms |\n|---|---|---|---|")
    for (title, round_trip_ms), runs in measure(options).items():
        rate = with_spread([run["messages_per_second"] for run in runs])
        wait = with_spread([run["latency_ms"]["p50"] for run in runs])
        print(f"| {title} | {round_trip_ms} | {rate} | {wait} |")


if __name__ == "__main__":
    main()
