"""A further host on the machines' network, which must be refused on every port."""

import contextlib
import http.client
import socket
import ssl

from chaos.network import Namespace, on
from chaos.world import ETCD_PORT, HA_PORT, NAMESERVER_PORT, NODE_PORT, PATIENCE
from harness import Connection, Request, Response
from harness.http2 import grpc_heartbeat

GRPC_PORTS = (8081, NODE_PORT - 1)
TURNED_AWAY = (ssl.SSLError, ConnectionError, http.client.HTTPException)


def context(folder, identity=None):
    """Trusts both authorities, so that it is never the caller who gives up."""
    made = ssl.create_default_context(cafile=folder / "ca.pem")
    made.load_verify_locations(folder / "etcd-ca.pem")
    if identity:
        made.load_cert_chain(folder / f"{identity}.pem", folder / f"{identity}.key")
    return made


def remoting_serves(ip, port, tls, account):
    is_nameserver = port == NAMESERVER_PORT
    code = Request.GET_BROKER_CLUSTER_INFO if is_nameserver else Request.GET_ALL_TOPIC_CONFIG
    with Connection(f"{ip}:{port}", tls=tls or False) as connection:
        connection.account = account
        return connection.call(code).ok(Response.NO_PERMISSION).code == Response.SUCCESS


def grpc_serves(ip, port, tls, account):
    return grpc_heartbeat(f"{ip}:{port}", tls, account).endswith(b"OK")


def replication_serves(ip, port, tls, _):
    """Asks for the log from its start, as a slave of Apache does."""
    with socket.create_connection((ip, port), PATIENCE) as plain:
        link = tls.wrap_socket(plain, server_hostname=ip) if tls else plain
        with link:
            link.sendall(bytes(8))
            return link.recv(100) != b""


def etcd_serves(ip, port, tls, _):
    if tls:
        link = http.client.HTTPSConnection(ip, port, timeout=PATIENCE, context=tls)
    else:
        link = http.client.HTTPConnection(ip, port, timeout=PATIENCE)
    with contextlib.closing(link):
        link.request("GET", "/version")
        return link.getresponse().status == 200


PROBES = {
    NAMESERVER_PORT: remoting_serves,
    NODE_PORT - 2: remoting_serves,
    NODE_PORT: remoting_serves,
    **dict.fromkeys(GRPC_PORTS, grpc_serves),
    HA_PORT: replication_serves,
    ETCD_PORT: etcd_serves,
    ETCD_PORT + 1: etcd_serves,
}


def is_served(ip, port, tls, account=None):
    try:
        return PROBES[port](ip, port, tls, account)
    except TURNED_AWAY:
        return False


def open_ports(machine):
    sockets = [line.split()[3] for line in machine.run("ss -Hltn").splitlines()]
    return {int(each.rsplit(":")[-1]) for each in sockets if not each.startswith("127.")}


def check_refused(cluster, machines, folder, account):
    """`folder` has what setup wrote. With its keys, the same host is served."""
    fourth = Namespace(cluster, len(machines) + 1)
    own = f"{machines[0].ip}/gantry"
    for machine in machines:
        assert open_ports(machine) == set(PROBES)
        with on(fourth):
            for port in PROBES:
                # Without an account, even a certificate of the cluster's authority opens nothing.
                for tls in None, context(folder), context(folder, f"{own}/member"):
                    assert not is_served(machine.ip, port, tls), (machine.ip, port)
            for port in NAMESERVER_PORT, NODE_PORT, NODE_PORT - 2, *GRPC_PORTS:
                assert is_served(machine.ip, port, context(folder), account)
            assert is_served(machine.ip, ETCD_PORT, context(folder, f"{own}/etcd-client"))
