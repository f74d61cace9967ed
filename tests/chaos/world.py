"""Three hosts, each with a node, a nameserver and an etcd member."""

import contextlib
import http.client
import random
import re

from harness import Broker, Connection, Refused, Request, wait_until
from harness.etcd import Etcd, endpoints
from harness.nameserving import read_record
from harness.servers import Nameserver, Node, Server

from .network import SUBNET, Namespace, make_bridge

NODE_PORT, HA_PORT, NAMESERVER_PORT, ETCD_PORT = 10911, 10912, 9876, 2379
HTTP_PORT = 10913
PATIENCE = 60
LOCK_LEASE_MS = 2000


class Host:
    def __init__(self, cluster, number):
        self.network = Namespace(cluster, number)
        self.ip = self.network.ip
        here = {"bindAddress": self.ip, "trustedNetworks": f"{SUBNET}.0/24"}
        self.etcd = cluster.add(Etcd, f"host{number}-etcd", self.ip, ETCD_PORT)
        self.nameserver = cluster.add(Nameserver, f"host{number}-nameserver", NAMESERVER_PORT, here)
        self.nameserver.address = f"{self.ip}:{NAMESERVER_PORT}"
        here = here | {"brokerIP1": self.ip, "brokerIP2": self.ip, "enableControllerMode": True}
        here |= {"mappedFileSizeCommitLog": 4 << 20, "mappedFileSizeConsumeQueue": 200_000}
        here |= {"queueLockTimeout": LOCK_LEASE_MS, "httpListenPort": HTTP_PORT}
        self.node = cluster.add(Node, f"host{number}-node", NODE_PORT, here)
        self.processes = [self.node, self.nameserver, self.etcd]
        for process in self.processes:
            process.prefix = self.network.prefix

    def __repr__(self):
        return self.ip

    def can_take_over(self):
        link = http.client.HTTPConnection(self.ip, HTTP_PORT, timeout=5)
        with contextlib.closing(link):
            link.request("GET", "/metrics")
            return re.search(rb"^gantry_log_in_doubt\b.* 0$", link.getresponse().read(), re.M)


class World:
    def __init__(self, cluster):
        make_bridge()
        self.cluster = cluster
        self.hosts = [Host(cluster, number) for number in (1, 2, 3)]
        members = [host.etcd for host in self.hosts]
        cluster.nameservers += [host.nameserver for host in self.hosts]
        for host in self.hosts:
            host.etcd.join(members)
            host.nameserver.settings["etcdEndpoints"] = endpoints(members)
            host.node.settings["namesrvAddr"] = cluster.namesrv
        self._stopped = {process for host in self.hosts for process in host.processes}
        self._wiped = []

    def others(self, host):
        return [other for other in self.hosts if other is not host]

    def kill(self, *processes):
        for process in processes:
            process.popen.kill()
        self.await_end(*processes)

    def wipe(self, node):
        """Deletes the data of a node that has been killed."""
        members = self.wait_for_record(bool, "the record")["members"]
        self._wiped += [member for member in members if member["address"] == node.address]
        node.wipe()

    def await_end(self, *processes):
        for process in processes:
            process.wait()
            self._stopped.add(process)

    def revive(self, process):
        self._stopped.remove(process)
        if isinstance(process, Server):
            process.start(wait=False)
        else:
            process.spawn()

    def heal(self):
        """Repairs the network, and starts or thaws every process."""
        self.check_processes()
        for host in self.hosts:
            host.network.heal()
            for process in reversed(host.processes):
                if process in self._stopped:
                    self.revive(process)
                else:
                    process.thaw()

    def check_processes(self):
        for process in (process for host in self.hosts for process in host.processes):
            assert process.running or process in self._stopped, (
                f"{process} ended by itself with {process.popen.returncode}:\n"
                + process.log()[-3000:]
            )

    def ask_nameservers(self, question):
        """Returns the first answer. The order is random, because a nameserver that is cut off
        from etcd keeps giving the last route it knew."""
        for host in random.sample(self.hosts, len(self.hosts)):
            with (
                contextlib.suppress(OSError, Refused),
                Connection(host.nameserver.address, timeout=0.5) as connection,
            ):
                return question(connection)
        return None

    def record(self):
        return self.ask_nameservers(lambda connection: read_record(connection).record)

    def routed_master(self, topic):
        """The address that a client would send to, or None."""

        def master(connection):
            route = connection.call(Request.GET_ROUTEINFO_BY_TOPIC, {"topic": topic}).ok().json()
            return route["brokerDatas"][0]["brokerAddrs"].get("0")

        return self.ask_nameservers(master)

    def master_in(self, record):
        member = next(each for each in record["members"] if each["nodeId"] == record["masterId"])
        return next(host for host in self.hosts if host.node.address == member["address"])

    def wait_for_record(self, condition, what):
        def reached():
            self.check_processes()
            record = self.record()
            return record if record and condition(record) else None

        return wait_until(reached, what, PATIENCE, interval=0.05)

    def wait_until_whole(self):
        """Waits for three members in sync, none of them the ghost of a wiped node."""
        return self.wait_for_record(
            lambda record: sum(each not in self._wiped for each in record["members"]) == 3,
            "all three nodes to be in sync",
        )

    def on_master(self, action, what):
        def attempt():
            master = self.master_in(self.wait_for_record(bool, "the record"))
            with Broker(master.node.address, timeout=5) as client:
                return [action(client)]

        return wait_until(attempt, what, PATIENCE)[0]
