"""Sends beside many connections that each wait in a pull."""

import contextlib
import resource
import time
from statistics import median

from harness import Broker, Pulled
from rows import ONE_NODE, SMALL
from systems import Gantry

from .probes import holdings, peaks, with_spread

USUAL_CONNECTIONS = 1000
TOPIC = "Awaited"


@contextlib.contextmanager
def parked_pulls(node, count, wake_us):
    """Afterwards one message must wake them all."""
    offset = node.client.max_offset(TOPIC)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Broker(node.address)) for _ in range(count)]
        opaques = [client.start_pull(TOPIC, 0, offset, wait_ms=60_000) for client in clients]
        clients[-1].max_offset(TOPIC)
        yield
        began = time.perf_counter()
        node.client.send(TOPIC, "wake up")
        answers = [client.finish(opaque) for client, opaque in zip(clients, opaques, strict=True)]
        wake_us.append((time.perf_counter() - began) * 1e6 / count)
        assert all(Pulled.of(answer).bodies == [b"wake up"] for answer in answers)


def measure(folder, times, rounds):
    count = USUAL_CONNECTIONS * times
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    load = SMALL | {"duration": 2, "no-read-back": True}
    alone, beside, wake_us = [], [], []
    with Gantry(ONE_NODE, folder) as system:
        (node,) = system.nodes
        node.client.create_topic(TOPIC, 1)
        for _ in range(rounds):
            alone.append(system.bench(load)["messages_per_second"])
            with parked_pulls(node, count, wake_us):
                beside.append(system.bench(load)["messages_per_second"])
                with peaks([node]) as most:
                    time.sleep(0.2)
    return {
        "Connections with a parked pull": f"{count:,}",
        "Sends a second without them": with_spread(alone),
        "Sends a second beside them": with_spread(beside),
        "Share kept": f"{median(beside) / median(alone):.0%}",
        "One message to all, µs each": with_spread(wake_us),
    } | holdings(most)
