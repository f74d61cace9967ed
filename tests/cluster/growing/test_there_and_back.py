"""From one replica group to three, and back to another one, under load."""

import contextlib
import itertools
import threading
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

from harness import Refused, Response, wait_until
from harness.faults import Disk
from harness.features import COMMIT, ROLLBACK, decide, send_half
from harness.growing import listed, send_far, start, start_drain, timers, writable

TOPICS, KEYS = ("Ordered", "Delayed", "Decided"), 5


class Traffic:
    """Producers and a consumer group that follow the routes, as stock clients do."""

    def __init__(self, nameserver, nodes):
        self.nameserver, self.nodes = nameserver, nodes
        self.sending, self.reading = True, True
        self.ordering = threading.Lock()
        self.sent, self.far = set(), set()
        self.read = {}  # From a message's place to its body, in the order of arrival.

    def queues(self, routes, topic, permission):
        answer = routes.call(105, {"topic": topic}).ok().json()
        groups = sorted(answer["queueDatas"], key=lambda group: group["brokerName"])
        return [
            (group["brokerName"], queue)
            for group in groups
            if group["perm"] & permission
            for queue in range(group["readQueueNums"])
        ]

    def produce(self, topic, send):
        routes, clients = self.nameserver.connect(), {}
        for n in itertools.takewhile(lambda _: self.sending, itertools.count()):
            with self.ordering if topic == "Ordered" else contextlib.nullcontext():
                queues = self.queues(routes, topic, 2)
                name, queue = queues[(n % KEYS if topic == "Ordered" else n) % len(queues)]
                clients[name] = clients.get(name) or self.nodes[name].connect()
                send(clients[name], queue, n)
            threading.Event().wait(0.002)

    def send_ordered(self, client, queue, n):
        client.send("Ordered", f"ordered {n}", queue)
        self.sent.add(f"ordered {n}")

    def send_delayed(self, client, queue, n):
        if n % 3 == 0:
            send_far(client, "Delayed", f"far {n}", queue=queue)
            self.far.add(f"far {n}")
            return
        delay = {"DELAY": 1} if n % 3 == 1 else {"TIMER_DELAY_MS": 1500}
        client.send("Delayed", f"near {n}", queue, delay)
        self.sent.add(f"near {n}")

    def send_decided(self, client, queue, n):
        half = send_half(client, "Decided", f"decided {n}", queue=queue)
        decide(client, half, COMMIT if n % 4 else ROLLBACK).ok()
        if n % 4:
            self.sent.add(f"decided {n}")

    def consume(self):
        routes, clients = self.nameserver.connect(), {}
        while self.reading:
            for topic in TOPICS:
                for name, queue in self.queues(routes, topic, 4):
                    try:
                        clients[name] = clients.get(name) or self.nodes[name].connect()
                        self.read_on(clients[name], name, topic, queue)
                    except (OSError, Refused):
                        clients.pop(name, None)

    def read_on(self, client, name, topic, queue):
        offset = client.committed("billing", topic, queue) or 0
        records = client.pull(topic, queue, offset, "billing", count=256).records
        for record in records:
            self.read[name, topic, queue, record.queue_offset] = record.body.decode()
        if records:
            client.commit("billing", topic, queue, records[-1].queue_offset + 1)

    def missing(self, wanted):
        return wanted - set(self.read.copy().values())

    @contextlib.contextmanager
    def keeping_order(self):
        """What the manual asks for while an ordered topic's queues change."""
        with self.ordering:
            ordered = {body for body in self.sent.copy() if body.startswith("ordered")}
            wait_until(lambda: not self.missing(ordered))
            yield

    def go_on(self):
        goal = len(self.sent) + 200
        wait_until(lambda: len(self.sent) >= goal, "more sends")


def policies(node):
    topics = node.client.topics()
    kept = {name: topics[name] | {"gantryWindowId": 0} for name in (*TOPICS, "Closed")}
    return kept, {name: node.client.groups()[name] for name in ("billing", "paused")}


def grow_and_shrink(cluster, traffic, nodes):
    traffic.go_on()
    for name in "bc":
        nodes[name] = start(cluster, name)
        # Before they arrive, the command would copy them itself, with every default spelt out.
        wait_until(lambda n=name: {"billing", "paused"} <= set(nodes[n].client.groups()))
        with traffic.keeping_order():
            cluster.cli("broker", "add", name, "--all", "--reorder")
        traffic.go_on()
        assert policies(nodes[name]) == policies(nodes["a"])
    assert "[drift]" not in cluster.cli("doctor", check=False).stdout

    for name, target in ("ab", "bc"):
        with traffic.keeping_order():
            words = ("--to", target, "--grace", 1, "--far", 2, "--reorder")
            draining = start_drain(cluster, name, *words)
            wait_until(lambda n=name: n not in writable(traffic.nameserver, "Ordered"))
        draining.wait_for_log("refuses new messages")
        nodes[name].restart(kill=True)
        assert nodes[name].client.try_send("Ordered", "x").code == Response.SERVICE_NOT_AVAILABLE
        assert draining.wait() == 0
        assert listed(cluster)[name]["state"] == "drained"
        nodes[name].wipe()
        wait_until(lambda n=name: cluster.cli("broker", "forget", n, check=False).returncode == 0)
        traffic.go_on()


def test_one_group_becomes_three_and_one_again_and_nothing_is_lost(cluster):
    nodes = {"a": start(cluster, "a")}
    client = nodes["a"].client
    client.create_topic("Ordered", 2, order=True)
    client.create_topic("Delayed", 2, attributes="+dedup.window.ms=60000")
    client.create_topic("Decided", 1, attributes="+message.type=TRANSACTION")
    client.create_topic("Closed", 3, perm=4)
    client.create_group("billing", retryMaxTimes=3)
    client.create_group("paused", consumeEnable=False)
    for topic in TOPICS:
        client.commit("billing", topic, 0, 0)
    at_first = policies(nodes["a"])
    traffic = Traffic(cluster.nameservers[0], nodes)
    senders = (traffic.send_ordered, traffic.send_delayed, traffic.send_decided)

    with ThreadPoolExecutor(4) as pool:
        consumer = pool.submit(traffic.consume)
        producers = [
            pool.submit(traffic.produce, *job) for job in zip(TOPICS, senders, strict=True)
        ]
        try:
            grow_and_shrink(cluster, traffic, nodes)
            traffic.sending = False
            for producer in producers:
                producer.result()
            wait_until(lambda: not traffic.missing(traffic.sent))
            assert traffic.missing(traffic.far) == traffic.far
            wait_until(lambda: timers(nodes["c"]) == len(traffic.far))
        finally:
            traffic.sending = traffic.reading = False
        consumer.result()

    last = nodes["c"]
    Disk(last).shift_clock(2 * 3600)
    last.restart()

    def has_far_ones():
        for queue in range(2):
            traffic.read_on(last.client, "c", "Delayed", queue)
        return not traffic.missing(traffic.far)

    wait_until(has_far_ones)
    assert Counter(traffic.read.values()) == Counter(traffic.sent | traffic.far)
    assert {place[:2] for place in traffic.read} == set(itertools.product("abc", TOPICS))
    by_key = defaultdict(list)
    for kind, n in (body.split() for body in traffic.read.values()):
        if kind == "ordered":
            by_key[int(n) % KEYS].append(int(n))
    assert all(numbers == sorted(numbers) for numbers in by_key.values())
    assert list(listed(cluster)) == ["c"] and policies(last) == at_first
    print(f"{len(traffic.sent)} messages and {len(traffic.far)} far timers")
