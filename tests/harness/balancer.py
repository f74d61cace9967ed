"""HAProxy, on the configuration that ships in deploy/."""

import base64
import shutil
import socket

from .paths import ROOT
from .process import Process
from .waiting import wait_until

SAMPLE = ROOT / "deploy" / "haproxy.cfg"
BALANCER_IP = "127.0.0.9"


def start_balancer(cluster, port, nodes, login="", proxy="no-send-proxy", authority=None):
    """Changes nothing in the sample but its addresses, and the PROXY protocol's keyword. With
    that protocol the nodes need balancerAddresses=BALANCER_IP."""
    text = SAMPLE.read_text().replace("192.0.2.10:10911", f"127.0.0.1:{port}")
    text = text.replace("192.0.2.10:10909", f"127.0.0.1:{port - 2}")
    text = text.replace("192.0.2.10:10910", f"127.0.0.1:{port - 1}")
    text = text.replace("192.0.2.11", BALANCER_IP).replace("send-proxy-v2", proxy)
    if authority:
        text = text.replace("#default-server", "default-server")
        text = text.replace("/etc/gantry/tls/ca.pem", str(authority.certificate))
    for number, node in enumerate(nodes, 1):
        sample = f"192.0.2.{number}:10911 port 10913"
        text = text.replace(sample, f"{node.address} port {node.port + 2}")
        text = text.replace(f"192.0.2.{number}:10911", node.address)
        text = text.replace(f"192.0.2.{number}:10910", f"127.0.0.1:{node.port - 1}")
    assert "192.0.2." not in text, "the sample has an address that is not replaced"

    balancer = cluster.add(Process, "haproxy")
    (balancer.folder / "haproxy.cfg").write_text(text)
    program = shutil.which("haproxy") or "/usr/sbin/haproxy"
    balancer.command = [program, "-db", "-f", "haproxy.cfg"]
    balancer.env["CHECK_LOGIN"] = base64.b64encode(login.encode()).decode()
    balancer.spawn()
    wait_until(lambda: not socket.create_connection(("127.0.0.1", port)).close(), "HAProxy")
    return balancer
