"""Each messaging feature through the official clients, here and on Apache's broker."""

import json
import re
import time

import pytest
from harness import wait_until
from harness.access import RULES, acl_settings, keys
from harness.drivers import GO, JAVA_4, JAVA_5
from harness.features import reset_offsets
from harness.groups import EXPIRE_AT_ONCE
from harness.paths import ROOT
from harness.stories import SETTINGS, play

EVERY_CLIENT = {
    "Retried": [
        ["poison/0", "poison/1", "poison/2"],
        {"dead letters": ["poison from RetriedTopic"]},
    ],
    "Transacted": [["COMMIT_MESSAGE/0", "UNKNOW/0"]],
    "Requested": ["pong"],
    "Traced": ["SEND_OK", {"traces": ["Pub in DefaultRegion"]}],
    "SentTwice": [True],
}
JAVA = EVERY_CLIENT | {
    "Traced": ["SEND_OK", {"traces": ["Pub in DefaultRegion", "SubBefore in DefaultRegion"]}],
    "Ordered": [
        ["created/0", "paid/0", "paid/1", "poison/0", "poison/1", "sent/0"],
        {"dead letters": ["poison from OrderedTopic"]},
    ],
    "LitePulled": [["a", "b", "c"], ["b", "c"]],
    "Pulled": [
        "FOUND 3 next 3",
        "FOUND 2 next 3",
        "NO_MATCHED_MSG 0 next 3",
        "NO_NEW_MSG 0 next 3",
        "OFFSET_ILLEGAL 0 next 3",
        [0, 3, 0, 3],
    ],
}
BROADCAST = {"Broadcast": [["a/0", "b/0", "c/0", "d/0"]] * 2}
POP = {
    "Popped": [["a/0", "b/0", "stumble/0", "stumble/1"]],
    "PoppedInOrder": [["a/0", "b/0"], ["a/1", "b/1"], [], "OK", ["c/0"]],
}
EXPECTED = {
    JAVA_4: JAVA,
    JAVA_5: JAVA | BROADCAST | POP,
    GO: EVERY_CLIENT
    | BROADCAST
    | {"Ordered": [["created/0", "paid/0", "paid/1", "sent/0"]], "Polled": ["a"]},
}
CLIENTS = [pytest.param(JAVA_4, marks=pytest.mark.jvm), pytest.param(JAVA_5, marks=pytest.mark.jvm)]


@pytest.mark.parametrize("client_name", [*CLIENTS, GO])
def test_each_story_goes_as_expected(cluster, client_name):
    master, _ = cluster.group(**SETTINGS)
    window = {"SentTwice": "+dedup.window.ms=600000"}
    expected = EXPECTED[client_name]
    assert play(cluster, master, cluster.driver(client_name), expected, window) == expected

    messages = cluster.cli("consume", "TracedTopic", "--json").stdout.splitlines()
    story = cluster.cli("trace", json.loads(messages[0])["id"]).stdout
    assert "client sent" in story and "stored" in story
    assert "client received" in story or "SubBefore" not in str(expected["Traced"])


@pytest.mark.long
@pytest.mark.parametrize("client_name", [*CLIENTS, GO])
def test_the_stories_need_only_their_own_topics_and_groups(cluster, client_name):
    expected = {name: told for name, told in EXPECTED[client_name].items() if name != "Traced"}
    topics = [f"{name}Topic=PUB|SUB" for name in expected] + ["DefaultCluster_REPLY_TOPIC=PUB"]
    groups = [f"{name}Group=SUB" for name in expected]
    account = keys(("teller", "teller-s3cret"))
    rules = account | {"topicPerms": topics, "groupPerms": groups}
    cluster.defaults |= acl_settings(cluster.folder, f"{RULES}  - {rules}\n")
    cluster.nameserver(anonymousRoutes=client_name == GO)
    node = cluster.node(**SETTINGS)
    window = {"SentTwice": "+dedup.window.ms=600000"}
    driver = cluster.driver(client_name)
    told = play(cluster, node, driver, expected, window, signEveryClient=True, **account)
    assert told == expected


@pytest.mark.long
@pytest.mark.jvm
def test_apache_s_broker_tells_the_same_stories_but_for_duplicates(cluster):
    """This checks the expectations, and runs none of our code. The stories take turns, as the
    client gives Apache's broker only a second to grant a lock."""
    cluster.apache_nameserver()
    apache, driver = cluster.apache_broker(**SETTINGS), cluster.driver(JAVA_5)
    for name, told in (EXPECTED[JAVA_5] | {"SentTwice": [False]}).items():
        assert play(cluster, apache, driver, {name: told}) == {name: told}


@pytest.mark.jvm
def test_a_new_group_starts_an_old_queue_from_first_last_or_a_time(cluster):
    node = cluster.node(**EXPIRE_AT_ONCE)
    node.client.create_topic("Old", 1)
    node.client.send("Old", "expired")
    node.client.send_many("Filler", [bytes(100_000)] * 12)
    wait_until(lambda: node.client.min_offset("Old") == 1, "the first segment to expire")
    node.client.send("Old", "early")
    second = int(time.time()) + 1
    wait_until(lambda: time.time() >= second, "the next second")
    node.client.send("Old", "late")

    driver = cluster.driver(JAVA_5)
    when = time.strftime("%Y%m%d%H%M%S", time.localtime(second))
    starts = {"FIRST_OFFSET": ["early", "late"], "TIMESTAMP": ["late"], "LAST_OFFSET": []}
    runs = {
        start: driver.start(
            "Consume", topic="Old", group=start, start=f"CONSUME_FROM_{start}", startTime=when
        )
        for start in starts
    }
    wait_until(lambda: node.client.committed("LAST_OFFSET", "Old") == 3, "its first commit", 90)
    node.client.send("Old", "new")
    for start, earlier in starts.items():
        runs[start].wait_for("received", len(earlier) + 1)
        assert sorted(runs[start].bodies()) == [*earlier, "new"]


@pytest.mark.parametrize("client_name", [pytest.param(JAVA_5, marks=pytest.mark.jvm), GO])
def test_a_running_consumer_reads_again_after_a_reset(cluster, node, client_name):
    node.client.create_topic("Orders", 1)
    node.client.send_many("Orders", "ab")
    run = cluster.driver(client_name).start("Consume", topic="Orders", group="billing")
    run.wait_for("received", 2)
    reset_offsets(node.client, "Orders", 0, "billing").ok()
    run.wait_for("received", 4)
    assert sorted(run.bodies()) == ["a", "a", "b", "b"]


def test_the_examples_on_the_messaging_page_are_parts_of_the_stories():
    sources = (ROOT / "tests" / "clients" / "java").rglob("*.java")
    code = " ".join(" ".join(path.read_text().split()) for path in sources)
    examples = re.findall(r"(?s)```java\n(.*?)```", (ROOT / "docs" / "messaging.md").read_text())
    assert examples
    for example in examples:
        for part in example.split("// ...\n"):
            assert " ".join(part.split()) in code, part
