"""What gantry quarantine resend does about topics, recalls and rights."""

import json

import pytest
from harness import wait_until
from harness.access import SHOP, acl_settings, environment
from harness.client import now_ms
from harness.codes import Request
from harness.faults import Disk
from harness.features import COMMIT, decide, send_half
from harness.groups import bodies, wait_settled


def start_group(cluster, *topics, **settings):
    old, _ = nodes = cluster.group(role="ASYNC_MASTER", **settings)
    old.wait_for_log("now writes record format")
    for topic in topics:
        old.client.create_topic(topic, queues=1)
    return nodes


def begin_tail(cluster, old, new):
    wait_settled(cluster, [old, new])
    new.stop()


def give_up_tail(cluster, old, new):
    old.kill()
    cluster.cli("promote", "--force", new.start().address)
    wait_settled(cluster, [new, old.start()])


def resend(cluster, node, *words, **options):
    return cluster.cli("quarantine", "resend", node.store, *words, check=False, **options)


def listed(cluster, node):
    lines = cluster.cli("quarantine", "list", node.store, "--json").stdout.splitlines()
    return [json.loads(line)["body"] for line in lines]


def config(node, topic):
    answer = node.client.call(Request.GET_TOPIC_CONFIG, {"topic": topic})
    return answer.json() if answer.code == 0 else None


@pytest.mark.parametrize("checkpointed", [False, True])
def test_the_messages_of_a_deleted_topic_stay_until_they_are_asked_for(cluster, checkpointed):
    topics = ["Gone", "Kept", "Changed", "Renewed", "GoneInCut"]
    old, new = start_group(cluster, *topics)
    begin_tail(cluster, old, new)
    old.client.create_topic("Changed", queues=2)
    for topic in topics:
        old.client.send(topic, topic)
    cluster.cli("topic", "delete", "GoneInCut")
    give_up_tail(cluster, old, new)
    for topic in ("Gone", "Changed", "Renewed"):
        cluster.cli("topic", "delete", topic)
    cluster.cli("topic", "create", "Renewed", "--queues", 1)
    wait_settled(cluster, [new, old])
    if checkpointed:
        old.stop()

    staying = [topic for topic in topics if topic != "Kept"]
    for said in ("Resent 1 message\n", "Resent 0 messages\n"):
        done = resend(cluster, old)
        assert (done.returncode, done.stdout) == (1, said)
        assert "Gone was deleted" in done.stderr
        assert "add --deleted" in done.stderr
        assert listed(cluster, old) == staying
    assert (config(new, "Gone"), config(new, "Changed")) == (None, None)
    assert (bodies(new, "Kept"), bodies(new, "Renewed")) == ([b"Kept"], [])

    assert resend(cluster, old, "--deleted").stdout == "Resent 4 messages\n"
    assert [bodies(new, topic) for topic in topics] == [[topic.encode()] for topic in topics]
    assert listed(cluster, old) == []


@pytest.mark.parametrize("checkpointed", [False, True])
def test_purged_messages_stay_until_they_are_asked_for(cluster, checkpointed):
    topics = ["Before", "InCut", "Since", "SinceInPart"]
    old, new = start_group(cluster, *topics)
    for topic in topics:
        old.client.send_many(topic, "ab")

    def purge(topic, *words):
        cluster.cli("topic", "purge", topic, *words, "--yes")

    purge("Before", "--all")
    begin_tail(cluster, old, new)
    for topic in topics:
        old.client.send(topic, topic)
    old.client.send("InCut", "timer", properties={"TIMER_DELAY_SEC": 3600})
    purge("InCut", "--all")
    old.client.send("InCut", "after")
    give_up_tail(cluster, old, new)
    purge("Since", "--all")
    purge("SinceInPart", "--queue", 0, "--offset", 1)
    wait_settled(cluster, [new, old])
    if checkpointed:
        old.stop()

    for said in ("Resent 4 messages\n", "Resent 0 messages\n"):
        done = resend(cluster, old)
        assert (done.returncode, done.stdout) == (1, said)
        assert "InCut was purged" in done.stderr
        assert "add --deleted" in done.stderr
        assert listed(cluster, old) == ["InCut", "Since"]
    assert resend(cluster, old, "--deleted").stdout == "Resent 2 messages\n"
    assert listed(cluster, old) == []


def test_a_topic_that_was_created_in_the_cut_comes_back_as_it_was(cluster):
    old, new = start_group(cluster)
    begin_tail(cluster, old, new)
    cluster.cli("topic", "create", "Orders", "--queues", 8, "--keep", "30d")
    before = config(old, "Orders")
    old.client.send("Orders", b"last queue", queue=7)
    give_up_tail(cluster, old, new)
    assert resend(cluster, old).stdout == "Resent 1 message\n"
    assert config(new, "Orders") == before
    assert bodies(new, "Orders", 7) == [b"last queue"]


def test_a_recall_that_was_cut_is_repeated_for_the_timer_that_survived(cluster):
    old, new = start_group(cluster, "Orders")
    disks = [Disk(node) for node in (old, new)]
    due = now_ms() + 3_600_000
    timer = {"UNIQ_KEY": "A" * 32, "TIMER_DELIVER_MS": due}
    handle = old.client.try_send("Orders", b"recalled", properties=timer).fields["recallHandle"]
    old.client.send("Orders", b"later", properties={"TIMER_DELIVER_MS": due + 1})
    begin_tail(cluster, old, new)
    old.client.call(Request.RECALL_MESSAGE, {"topic": "Orders", "recallHandle": handle}).ok()
    give_up_tail(cluster, old, new)
    assert "1 recall too" in cluster.cli("quarantine", "list", old.store).stderr

    cluster.cli("config", "set", "recallMessageEnable=false")
    refused = resend(cluster, old)
    assert refused.returncode == 1
    assert "recallMessageEnable" in refused.stderr
    cluster.cli("config", "set", "recallMessageEnable=true")
    assert resend(cluster, old).stdout == "Resent 0 messages\nRepeated 1 recall\n"
    assert resend(cluster, old).stdout == "Resent 0 messages\n"
    for disk in disks:
        disk.shift_clock(3601)
    assert wait_until(lambda: bodies(new, "Orders"), "the later timer") == [b"later"]


def test_transactions_are_resent_with_accounts_on(cluster):
    cluster.defaults |= acl_settings(cluster.folder)
    old, new = start_group(cluster, "Orders", transactionTimeOut=3_600_000)
    half = send_half(old.client, "Orders", b"committed", {"UNIQ_KEY": "A" * 32})
    begin_tail(cluster, old, new)
    decide(old.client, half, COMMIT).ok()
    send_half(old.client, "Orders", b"open", {"UNIQ_KEY": "B" * 32})
    give_up_tail(cluster, old, new)
    wait_until(lambda: new.client.query("RMQ_SYS_TRANS_HALF_TOPIC", "A" * 32, unique=True))

    refused = resend(cluster, old, env=environment(SHOP))
    assert refused.returncode != 0
    assert "account shop is not an admin" in refused.stderr
    assert listed(cluster, old) == ["committed", "open"]
    assert resend(cluster, old).stdout == "Resent 2 messages\n"
    assert bodies(new, "Orders") == [b"committed"]
    [undecided] = cluster.cli("transactions", "--json").stdout.splitlines()
    assert json.loads(undecided)["message"]["body"] == "open"
