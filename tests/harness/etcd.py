"""Members of an etcd cluster as processes."""

import json
import os
import shutil
import urllib.request

from .process import Process
from .waiting import wait_until

ETCD = os.environ.get("GANTRY_ETCD", "etcd")
QUICK_ELECTIONS = ["--heartbeat-interval=30", "--election-timeout=300", "--pre-vote=true"]
WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Etcd(Process):
    def __init__(self, name, folder, host, port):
        super().__init__(name, folder)
        self.url, self.peer_url = f"http://{host}:{port}", f"http://{host}:{port + 1}"

    def join(self, members):
        """Sets the command line for a new cluster of these members, this one among them."""
        self.command = [
            ETCD,
            *QUICK_ELECTIONS,
            f"--name={self.name}",
            f"--data-dir={self.folder / 'data'}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={self.peer_url}",
            f"--initial-advertise-peer-urls={self.peer_url}",
            "--initial-cluster=" + ",".join(f"{m.name}={m.peer_url}" for m in members),
        ]
        return self

    def require_tls(self, authority):
        """After join(): its clients must show a certificate from the authority."""
        plain, self.url = self.url, self.url.replace("http:", "https:")
        self.command = [word.replace(plain, self.url) for word in self.command]
        self.command += [
            f"--cert-file={authority.member.certificate}",
            f"--key-file={authority.member.key}",
            f"--trusted-ca-file={authority.certificate}",
            "--client-cert-auth",
        ]
        return self

    def post_bytes(self, path, body):
        with WITHOUT_PROXY.open(self.url + path, body, timeout=5) as answer:
            return answer.read()

    def post(self, path, body):
        return json.loads(self.post_bytes(path, json.dumps(body).encode()))

    def is_leader(self):
        status = self.post("/v3/maintenance/status", {})
        return status.get("leader") == status["header"]["member_id"]

    def wipe(self):
        self.kill()
        shutil.rmtree(self.folder / "data")


def start_etcd(cluster, count=1):
    """Returns the members of a new cluster on loopback, the leader first."""
    members = [cluster.add(Etcd, "etcd", "127.0.0.1", cluster.port()) for _ in range(count)]
    for member in members:
        member.join(members).spawn()
    return leader_first(members)


def leader_first(members):
    leader = wait_until(lambda: next((m for m in members if m.is_leader()), None), "etcd's leader")
    return [leader, *(member for member in members if member is not leader)]


def endpoints(members):
    """The value of etcdEndpoints."""
    return ",".join(member.url for member in members)
