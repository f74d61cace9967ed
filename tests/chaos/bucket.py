"""An archive in S3, whose server is often away during a failover."""

from harness import wait_until
from harness.cluster import wait_writable
from harness.s3 import BUCKET, Minio

from .archive import Folders
from .network import CLIENT_IP
from .world import PATIENCE

PORT, PREFIX = 9000, "chaos/"
URL = f"s3://{BUCKET}/{PREFIX}"
SETTINGS = {"archiveUrl": URL, "archiveInterval": 1500, "archiveRestoreWindow": 0}


class Bucket(Folders):
    def __init__(self, world, workload):
        super().__init__(world, workload)
        self.server = world.cluster.add(Minio, "minio", PORT, CLIENT_IP).start()
        self.outages = 0
        for host in world.hosts:
            host.node.settings |= SETTINGS
            host.node.env |= self.server.client_env

    def disturb(self, chance):
        outage = chance.choice([self.server.kill, self.server.freeze, None])
        if outage:
            self.outages += 1
            outage()

    def heal(self):
        if self.server.running:
            self.server.thaw()
        else:
            self.server.start()

    def restored_node(self):
        """A node on its own, from the bucket alone, once that has all that was stored so far."""
        self.server.wait_for_restore_point(PREFIX, timeout=PATIENCE)
        cluster, env = self.world.cluster, self.server.client_env
        node = cluster.node(start=False, env=env, namesrvAddr="", archiveUrl=URL)
        cluster.cli("restore", URL, "--into", node.store, env=env)
        wait_writable(node.start())
        return node

    def check(self):
        """Waits until the sweep has left only one attempt at each stretch."""

        def swept():
            names = [key.split("/")[-1].split("-") for key in self.server.objects(PREFIX)]
            attempts = {(name[0], name[2]) for name in names if name[-1].endswith(".gar")}
            return len(dict(attempts)) == len(attempts) > 0

        wait_until(swept, "what deposed masters left to go", PATIENCE, 0.5)
