"""Sends spread evenly over every queue of many topics, against the same sends to one topic."""

import itertools
import os
import random
import select
import time
from statistics import median

from calm import wait_for_calm
from harness import Broker, Frame, Request, encode_properties
from rows import ONE_NODE
from systems import Gantry

from .probes import KeptNode, holdings, peaks, start_ms, with_spread

USUAL_TOPICS, QUEUES = 1000, 8
CONNECTIONS, BURST, BODY_BYTES = 16, 32, 128
# Long enough to pay for the checkpoints that it causes.
SECONDS = 15
SEND_OK = b'"code":0,'


def create_topics(client, names):
    fields = {"defaultTopic": "TBW102", "perm": 6, "readQueueNums": QUEUES}
    fields |= {"writeQueueNums": QUEUES, "topicFilterType": "SINGLE_TAG"}
    for name in names:
        client.call(Request.UPDATE_AND_CREATE_TOPIC, fields | {"topic": name}).ok()


def encode_bursts(names, count):
    """`gantry bench` keeps to one topic, so these frames are made ahead and sent in a loop."""
    places = list(itertools.product(names, range(QUEUES)))
    random.Random(1).shuffle(places)
    properties = encode_properties({"UNIQ_KEY": "U" * 32, "KEYS": "U" * 12, "TAGS": "a"})
    fields = {"a": "scale", "b": names[0], "c": "TBW102", "d": 4, "e": "Q", "i": properties}
    model = Frame(Request.SEND_MESSAGE_V2, fields, bytes(BODY_BYTES)).encode()[:-BODY_BYTES]
    frames = []
    for topic, queue in itertools.islice(itertools.cycle(places), count):
        key = os.urandom(16).hex().encode()
        head = model.replace(names[0].encode(), topic.encode()).replace(b'"Q"', b'"%d"' % queue)
        head = head.replace(b"U" * 32, key).replace(b"U" * 12, key[:12])
        frames.append(head + os.urandom(BODY_BYTES))
    return [b"".join(frames[at : at + BURST]) for at in range(0, count, BURST)]


def send(node, bursts, seconds):
    """Returns the SEND_OKs a second. A connection's next burst goes when its last is answered."""
    clients = [Broker(node.address) for _ in range(CONNECTIONS)]
    answers = {client.socket: b"" for client in clients}
    upcoming, acknowledged, began = itertools.cycle(bursts), 0, time.perf_counter()
    for socket in answers:
        socket.settimeout(None)
        socket.sendall(next(upcoming))
    while time.perf_counter() - began < seconds or acknowledged < len(bursts) * BURST:
        ready = select.select(list(answers), [], [], 30)[0]
        assert ready, "the node stopped answering"
        for socket in ready:
            answers[socket] += socket.recv(1 << 16)
            if answers[socket].count(SEND_OK) == BURST:
                acknowledged += BURST
                answers[socket] = b""
                socket.sendall(next(upcoming))
    rate = acknowledged / (time.perf_counter() - began)
    for client in clients:
        client.close()
    return rate


def topic_names(times):
    return [f"Topic{index:05}" for index in range(USUAL_TOPICS * times)]


def fill(folder, times):
    """Gives every queue its file. Returns the store."""
    store, names = folder / f"topics-{times}", topic_names(times)
    if not (store / "consumequeue" / names[-1]).exists():
        with KeptNode(ONE_NODE, store) as system:
            create_topics(system.master.client, names)
            send(system.master, encode_bursts(names, len(names) * QUEUES), 0)
            system.master.stop(timeout=1200)
    return store


def send_to_one_topic(folder, name, count):
    with Gantry(ONE_NODE, folder) as system, peaks(system.nodes):
        create_topics(system.nodes[0].client, [name])
        bursts = encode_bursts([name], count)
        wait_for_calm(folder)
        return send(system.nodes[0], bursts, SECONDS / 3)


def measure(folder, times, rounds):
    names = topic_names(times)
    count = len(names) * QUEUES
    bursts, alone, spread, ready_ms = encode_bursts(names, count), [], [], []
    for _ in range(rounds):
        alone.append(send_to_one_topic(folder, names[0], count))
        with KeptNode(ONE_NODE, fill(folder, times)) as system:
            wait_for_calm(folder)
            with peaks(system.nodes) as most:
                spread.append(send(system.master, bursts, SECONDS))
            system.master.kill()
            ready_ms.append(start_ms(system.master))
            system.master.stop(timeout=1200)
    return {
        "Topics of 8 queues": f"{len(names):,}",
        "Sends a second to one topic": with_spread(alone),
        "Sends a second to all": with_spread(spread),
        "Share kept": f"{median(spread) / median(alone):.0%}",
        "Ready after kill -9, ms": with_spread(ready_ms),
    } | holdings(most)
