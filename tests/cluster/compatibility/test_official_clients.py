"""The official Java and Go clients against a master and its slave."""

import itertools

import pytest
from harness import wait_until
from harness.drivers import GO, JAVA_4, JAVA_5

TOPIC, GROUP, QUEUES = "Orders", "billing", 4


def produce(driver, mode, messages):
    sent = driver.run("Produce", topic=TOPIC, mode=mode, messages=messages).events("sent")
    assert {event["status"] for event in sent} == {"SEND_OK"}
    return sent


def wait_until_queues_are_shared(driver, members):
    """Sends rounds of one message a queue, until each member gets just its half of a round."""
    rounds = itertools.count()

    def shared():
        bodies = [f"warm-up {next(rounds)}" for _ in range(QUEUES)]
        produce(driver, "sync", bodies)
        wait_until(lambda: set(bodies) <= set(received(members)), "a round to arrive", 60)
        return all(len(set(bodies) & set(member.bodies())) == QUEUES // 2 for member in members)

    wait_until(shared, timeout=60, interval=0.2)


def received(members):
    return [body for member in members for body in member.bodies()]


@pytest.mark.parametrize(
    "client_name",
    [pytest.param(JAVA_4, marks=pytest.mark.jvm), pytest.param(JAVA_5, marks=pytest.mark.jvm), GO],
)
def test_a_group_of_two_consumes_every_kind_of_send(cluster, client_name):
    master, slave = cluster.group(slaveReadEnable=True)
    master.client.create_topic(TOPIC, QUEUES)
    driver = cluster.driver(client_name)
    members = [driver.start("Consume", topic=TOPIC, group=GROUP) for _ in range(2)]
    wait_until(lambda: len(master.client.consumers(GROUP)) == 2, "both members to join", 90)
    wait_until_queues_are_shared(driver, members)

    bodies = {mode: [f"{mode} {i} 订单" for i in range(8)] for mode in ("sync", "async", "batch")}
    bodies["sync"].append("long enough for the client to compress it " * 200)
    labelled = {"body": "labelled", "tags": "é", "keys": "k1 k2", "properties": {"城市": "😀"}}
    sent = {mode: produce(driver, mode, messages) for mode, messages in bodies.items()}
    produce(driver, "sync", [labelled])
    oneway = driver.start("Produce", topic=TOPIC, mode="oneway", messages=["oneway"])
    expected = sorted([*itertools.chain(*bodies.values()), "labelled", "oneway"])
    wait_until(lambda: set(expected) <= set(received(members)), "every message to arrive", 60)
    oneway.stop()

    events = [event for member in members for event in member.events("received")]
    events = [event for event in events if not event["body"].startswith("warm-up")]
    assert sorted(event["body"] for event in events) == expected
    seen = {event["body"]: event for event in events}
    for mode in ("sync", "async"):
        for body, result in zip(bodies[mode], sent[mode], strict=True):
            assert all(seen[body][key] == result[key] for key in ("queue", "offset", "id"))
    first = sent["batch"][0]["offset"]
    assert [seen[body]["offset"] for body in bodies["batch"]] == list(range(first, first + 8))
    properties = seen["labelled"]["properties"]
    assert (properties["TAGS"], properties["KEYS"], properties["城市"]) == ("é", "k1 k2", "😀")

    ends = [master.client.max_offset(TOPIC, queue) for queue in range(QUEUES)]
    for member in members:
        member.stop()
    for node in (master, slave):
        wait_until(
            lambda node=node: (
                [node.client.committed(GROUP, TOPIC, q) for q in range(QUEUES)] == ends
            ),
            f"{node} to have the group's offsets {ends}",
        )
    for queue in range(QUEUES):
        assert slave.client.read_queue(TOPIC, queue) == master.client.read_queue(TOPIC, queue)
