"""HAProxy, on the configuration that ships in deploy/."""

import base64
import shutil
import socket

from .paths import ROOT
from .process import Process
from .waiting import wait_until

SAMPLE = ROOT / "deploy" / "haproxy.cfg"


def start_balancer(cluster, port, nodes, login=""):
    """Changes nothing in the sample but its addresses."""
    text = SAMPLE.read_text().replace("192.0.2.10:10911", f"127.0.0.1:{port}")
    for number, node in enumerate(nodes, 1):
        sample = f"192.0.2.{number}:10911 port 10913"
        text = text.replace(sample, f"{node.address} port {node.port + 2}")
        text = text.replace(f"192.0.2.{number}:10911", node.address)
    assert "192.0.2." not in text, "the sample has an address that is not replaced"

    balancer = cluster.add(Process, "haproxy")
    (balancer.folder / "haproxy.cfg").write_text(text)
    program = shutil.which("haproxy") or "/usr/sbin/haproxy"
    balancer.command = [program, "-db", "-f", "haproxy.cfg"]
    balancer.env["CHECK_LOGIN"] = base64.b64encode(login.encode()).decode()
    balancer.spawn()
    wait_until(lambda: not socket.create_connection(("127.0.0.1", port)).close(), "HAProxy")
    return balancer
