"""What a scenario works with. A scenario yields pairs: what it looked at, and what it saw."""

from harness.sdk import OK, grpc, wire_message
from harness.waiting import wait_until

SCENARIOS = []
SIMPLE_CONSUMER = 3
PATIENCE_S = 90


def scenario(kind="NORMAL", queues=1, **group):
    """Gives a scenario a topic of that type, and a group with those settings."""

    def add(play):
        SCENARIOS.append((play, kind, queues, group))
        return play

    return add


class Site:
    def __init__(self, scenario, sdk, node):
        self._play, kind, queues, group = scenario
        self.sdk, self.client = sdk, node.connect()
        self.name = self._play.__name__
        self.topic, self.group = f"topic_{self.name}", f"group_{self.name}"
        self.where = {"topic": {"name": self.topic}}
        self.client.create_topic(self.topic, queues, attributes=f"+message.type={kind}")
        self.client.create_group(self.group, **group)
        self.node = node
        self.bare = sdk.bare(node)
        self._streams = []

    def play(self):
        try:
            return [(f"{self.name}: {what}", seen) for what, seen in self._play(self)]
        finally:
            for stream in self._streams:
                stream.cancel()

    def code(self, method, **fields):
        try:
            return self.bare.call(method, **fields).status.code
        except grpc.RpcError as error:
            return error.code().name

    def send(self, body=b"x", properties=None, topic=None, **system):
        """Returns the code."""
        system = {"message_id": "01AB", "born_timestamp": {"seconds": 1}} | system
        sent = wire_message(topic or self.topic, body, properties, **system)
        return self.code("SendMessage", messages=[sent])

    def settings(self, **settings):
        """Opens the Telemetry stream, and returns the answer to these settings."""
        self._streams.append(self.bare.telemetry(**settings))
        return next(self._streams[-1])

    def subscribe(self, client_type=SIMPLE_CONSUMER, group=None):
        entry = self.where | {"expression": {"type": 1, "expression": "*"}}
        subscription = {"group": {"name": group or self.group}, "subscriptions": [entry]}
        return self.settings(client_type=client_type, subscription=subscription)

    def poll(self, topic=None, **fields):
        """Returns the code and the messages."""
        queue = {"topic": {"name": topic or self.topic}, "broker": {"name": "broker-a"}}
        usual = {"group": {"name": self.group}, "message_queue": queue, "batch_size": 1}
        usual |= {"invisible_duration": {"seconds": 60}, "long_polling_timeout": {"seconds": 5}}
        usual |= {"filter_expression": {"type": 1, "expression": "*"}}
        answers = list(self.bare.start("ReceiveMessage", **usual | fields))
        return answers[0].status.code, [a.message for a in answers if a.HasField("message")]

    def next_message(self):
        return wait_until(lambda: self.poll()[1], "a message", PATIENCE_S)[0]

    def send_and_receive(self, **system):
        assert self.send(**system) == OK
        return self.next_message()
