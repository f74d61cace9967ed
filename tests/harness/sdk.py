"""The official Python SDK, kept on loopback, and bare gRPC calls built from its schema."""

import logging
import os
import re
import sys
import tempfile
import threading
from unittest import mock

from .paths import ROOT
from .waiting import TIMEOUT, wait_until

# The tests start processes, which never use gRPC, and no proxy may carry a call elsewhere.
os.environ |= {"GRPC_ENABLE_FORK_SUPPORT": "0", "no_grpc_proxy": "127.0.0.1,localhost"}
_LOGS = tempfile.TemporaryDirectory(prefix="gantry-sdk-")
with mock.patch.dict(os.environ, HOME=_LOGS.name):  # It opens its log as it is imported.
    import grpc
    import rocketmq
    from rocketmq.grpc_protocol import definition_pb2 as definition
    from rocketmq.grpc_protocol import service_pb2 as service
    from rocketmq.grpc_protocol.service_pb2_grpc import MessagingServiceStub
    from rocketmq.v5.util import Misc, Signature

# It would aim a socket at a public address to learn its own.
Misc.get_local_ip = staticmethod(lambda: "127.0.0.1")

OK = 20000
# Its own log would bury a failed test's report.
logging.getLogger("rocketmq-python-client").setLevel(logging.WARNING)


def endpoint(server):
    """The gRPC address of a node or a nameserver of the harness."""
    moved = re.findall(r"gRPC (?:at \S+:|is on port )(\d+)", server.log())
    port = moved[-1] if moved else server.settings.get("grpcServerPort") or server.port - 1
    return f"{server.address.rpartition(':')[0]}:{port}"


def message(topic, body, properties=None, **fields):
    made = rocketmq.Message()
    made.topic, made.body = topic, body
    for name, value in fields.items():
        setattr(made, name, value)
    for name, value in (properties or {}).items():
        made.add_property(name, value)
    return made


def receive(consumer, count, invisible_s=30):
    """Polls until so many messages have come."""
    received = []

    def has_all():
        received.extend(consumer.receive(min(32, count - len(received)), invisible_s))
        return len(received) >= count

    wait_until(has_all, f"{count} messages")
    return received


def run_program(cluster, source, env=None):
    """Starts Python source that uses the SDK as a process of its own."""
    env = {"PYTHONPATH": str(ROOT / "tests"), "PYTHONUNBUFFERED": "1"} | (env or {})
    return cluster.spawn("python", [sys.executable, "-c", "import harness.sdk\n" + source], env)


class _Listener(rocketmq.MessageListener):
    def __init__(self, handle):
        self.handle = handle

    def consume(self, message):
        results = rocketmq.ConsumeResult
        return results.SUCCESS if self.handle(message) else results.FAILURE


class _Checker(rocketmq.TransactionChecker):
    def __init__(self, decide):
        self.decide = decide

    def check(self, message):
        resolutions = rocketmq.TransactionResolution
        return resolutions.COMMIT if self.decide(message) else resolutions.ROLLBACK


class Sdk:
    """Starts clients with default settings, and shuts them down when it is closed."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.access_point = None  # The first nameserver, unless it is set.
        self.clients = []
        self.channels = []

    def close(self):
        while self.clients:
            self.clients.pop().shutdown()
        for channel in self.channels:
            channel.close()

    def _configuration(self, account, at=None):
        at = at or self.access_point or self.cluster.nameservers[0]
        return rocketmq.ClientConfiguration(endpoint(at), rocketmq.Credentials(*account))

    def _start(self, client):
        self.clients.append(client)
        client.startup()
        return client

    def producer(self, *topics, decide=None, account=(), at=None):
        """decide takes a message whose transaction is in doubt, and says whether to commit."""
        checker = decide and _Checker(decide)
        return self._start(rocketmq.Producer(self._configuration(account, at), topics, checker))

    def simple_consumer(self, group, topic, *filter_by, account=()):
        topics = {topic: rocketmq.FilterExpression(*filter_by)}
        return self._start(rocketmq.SimpleConsumer(self._configuration(account), group, topics, 1))

    def push_consumer(self, group, topic, handle, **options):
        """handle takes a message, and says whether it succeeded."""
        topics = {topic: rocketmq.FilterExpression()}
        given = self._configuration(()), group, _Listener(handle), topics
        return self._start(rocketmq.PushConsumer(*given, **options))

    def bare(self, server, account=(), trust=None, **headers):
        """Calls to one server. trust is a certificate in PEM, and turns TLS on."""
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]
        self.channels.append(
            grpc.secure_channel(endpoint(server), grpc.ssl_channel_credentials(trust), options)
            if trust
            else grpc.insecure_channel(endpoint(server), options)
        )
        signed = Signature.metadata(self._configuration(account, server), f"bare-{id(options)}")
        given = {name.replace("_", "-"): value for name, value in headers.items()}
        return BareClient(self.channels[-1], dict(signed) | given)


def wire_message(topic, body, properties=None, **system):
    return definition.Message(
        topic={"name": topic}, body=body, user_properties=properties, system_properties=system
    )


class BareClient:
    """Makes calls that the SDK would not, or to a node of the test's choice."""

    def __init__(self, channel, headers):
        self.stub = MessagingServiceStub(channel)
        self.headers = [(name, value) for name, value in headers.items() if value is not None]

    def start(self, method, timeout=TIMEOUT, **fields):
        request = getattr(service, method + "Request")(**fields)
        rpc = getattr(self.stub, method)
        return getattr(rpc, "future", rpc)(request, metadata=self.headers, timeout=timeout)

    def call(self, method, **fields):
        return self.start(method, **fields).result()

    def send(self, *args, **options):
        return self.call("SendMessage", messages=[wire_message(*args, **options)])

    def receive(self, group, topic, wait_s=10, invisible_s=30, **fields):
        """Returns the status code and the messages."""
        fields = {"batch_size": 32, "invisible_duration": {"seconds": invisible_s}} | fields
        answers = list(
            self.start(
                "ReceiveMessage",
                group={"name": group},
                message_queue={"topic": {"name": topic}},
                long_polling_timeout={"seconds": wait_s},
                **fields,
            )
        )
        return answers[0].status.code, [a.message for a in answers if a.HasField("message")]

    def ack(self, group, message):
        entry = {"receipt_handle": message.system_properties.receipt_handle}
        return self.call("AckMessage", group={"name": group}, topic=message.topic, entries=[entry])

    def telemetry(self, **settings):
        """Returns the stream of commands, which stays open until it is cancelled."""
        ended = threading.Event()

        def commands():
            yield service.TelemetryCommand(settings=settings)
            ended.wait()

        stream = self.stub.Telemetry(commands(), metadata=self.headers, timeout=2 * TIMEOUT)
        if not stream.add_callback(ended.set):
            ended.set()
        return stream
