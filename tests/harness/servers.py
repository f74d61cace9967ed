"""Nameservers and nodes as processes."""

import json
import shutil

from .client import Broker
from .codes import Request, Response
from .paths import GANTRY
from .process import Process
from .records import read_commitlog
from .remoting import Connection, as_text
from .waiting import TIMEOUT, wait_until

SMALL_STORE = {
    "mappedFileSizeCommitLog": 1 << 20,
    "mappedFileSizeConsumeQueue": 20_000,
    "maxHashSlotNum": 1000,
    "maxIndexNum": 20_000,
}


class Server(Process):
    """`settings` is written to the settings file at each start; None leaves a key out."""

    binary = GANTRY
    ready_pattern = " ready on "
    ready_timeout = TIMEOUT
    clean_status = 0
    connection_type = Connection
    tls = None  # The ssl.SSLContext of connect(), unless that is given another.

    def __init__(self, name, folder, port, settings, env=None):
        super().__init__(name, folder, env=env)
        self.port = port
        self.settings_path = folder / "server.conf"
        self.store = folder / "store"
        self.settings = {"listenPort": port, "bindAddress": "127.0.0.1"}
        self.settings |= self.default_settings() | settings
        self.address = f"{self.settings.get('brokerIP1') or '127.0.0.1'}:{port}"
        self._connections = []
        self._client = None

    def default_settings(self):
        raise NotImplementedError

    def command_line(self):
        raise NotImplementedError

    def start(self, wait=True, **settings):
        self.settings |= settings
        given = {key: value for key, value in self.settings.items() if value is not None}
        self.settings_path.write_text("".join(f"{k}={as_text(v)}\n" for k, v in given.items()))
        self.command = self.command_line()
        self._client = None
        self.spawn()
        return self.wait_ready() if wait else self

    def wait_ready(self):
        self.wait_for_log(self.ready_pattern, self.ready_timeout)
        return self

    def stop(self, timeout=TIMEOUT):
        """Sends SIGTERM and requires a clean exit."""
        status = super().stop(timeout)
        assert status == self.clean_status, f"{self} ended with {status}:\n{self.log()[-3000:]}"
        return status

    def restart(self, kill=False, **settings):
        if kill:
            self.kill()
        elif self.running:
            self.stop()
        return self.start(**settings)

    def wipe(self):
        """Kills the process and deletes its data."""
        self.kill()
        shutil.rmtree(self.store, ignore_errors=True)

    @property
    def account(self):
        """The server's own credentials, if its settings have them."""
        inner = json.loads(self.settings.get("innerClientAuthenticationCredentials") or "{}")
        key, secret = ((inner | self.settings).get(name) for name in ("accessKey", "secretKey"))
        return (key, secret) if key and secret else None

    def connect(self, account=None, **options):
        """Returns a new connection, which is closed when the test ends. It signs as `account`,
        or else as the server itself; account=() leaves it unsigned."""
        options.setdefault("tls", self.tls)
        connection = self.connection_type(self.address, **options)
        connection.account = self.account if account is None else account
        self._connections.append(connection)
        return connection

    @property
    def client(self):
        """A connection shared by the test, renewed at each start."""
        self._client = self._client or self.connect()
        return self._client

    def close(self):
        crashes = super().close()
        for connection in self._connections:
            connection.close()
        return crashes


class Nameserver(Server):
    def default_settings(self):
        return {"kvConfigPath": self.store / "kvConfig.json"}

    def command_line(self):
        return [self.binary, "nameserver", "-c", self.settings_path]

    def route(self, topic):
        """Returns the topic's route, or None if it has none."""
        answer = self.client.call(Request.GET_ROUTEINFO_BY_TOPIC, {"topic": topic})
        return None if answer.ok(Response.TOPIC_NOT_EXIST).code else answer.json()

    def cluster_info(self):
        return self.client.call(Request.GET_BROKER_CLUSTER_INFO).ok().json()

    def members(self, broker_name="broker-a"):
        """Maps a group's broker ids to addresses; 0 is the master."""
        group = self.cluster_info()["brokerAddrTable"].get(broker_name, {})
        return {int(key): address for key, address in group.get("brokerAddrs", {}).items()}

    def wait_dropped(self, *nodes):
        """Waits until it has noticed that these nodes have ended, which may be after we do."""

        def dropped():
            with self.connect() as client:
                groups = client.call(Request.GET_BROKER_CLUSTER_INFO).ok().json()["brokerAddrTable"]
            listed = {at for group in groups.values() for at in group["brokerAddrs"].values()}
            return listed.isdisjoint(node.address for node in nodes)

        wait_until(dropped, f"{self} to drop {nodes}")


class Node(Server):
    connection_type = Broker

    def default_settings(self):
        return SMALL_STORE | {
            "brokerClusterName": "DefaultCluster",
            "brokerName": "broker-a",
            "brokerIP1": "127.0.0.1",
            "brokerIP2": "127.0.0.1",
            "drainTimeout": 0,
            "storePathRootDir": self.store,
        }

    def command_line(self):
        return [self.binary, "node", "-c", self.settings_path]

    def commitlog(self):
        """Returns the records in the segment files, the node's own among them."""
        return read_commitlog(self.store / "commitlog")
