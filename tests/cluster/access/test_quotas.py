"""Quotas. A rate is checked only from above: a slow machine can lower it, and never raise it."""

import contextlib
import json
import re
import shlex
import time

import pytest
from harness import ROOT, Cluster, Request, Response, wait_until
from harness.access import ADMIN, RULES, acl_settings
from harness.features import finish_pop, send_back, start_pop
from harness.flood import flood
from harness.groups import bodies, controlled_group, wait_settled
from harness.sdk import OK, Sdk, message, wire_message
from harness.web import Metrics

CHANGE_QUOTA = 9460
TOO_MANY_REQUESTS, HA_NOT_AVAILABLE = 42900, 50002
TAKES_QUOTAS = "now writes record format"
TEAMS = "bytes connections topics failover neighbour".split()
ACCOUNTS = RULES + "".join(
    f"  - {{accessKey: {team}, secretKey: {team}-s3cret, defaultTopicPerm: PUB|SUB, "
    "defaultGroupPerm: SUB}\n"
    for team in TEAMS
)


def account(team):
    return team, f"{team}-s3cret"


class Group:
    def __init__(self, cluster):
        cluster.defaults |= acl_settings(cluster.folder, ACCOUNTS)
        self.cluster, self.nodes = cluster, controlled_group(cluster)
        self.master, self.slave, _ = self.nodes
        self.master.wait_for_log(TAKES_QUOTAS)

    def limit(self, kind, name, **limits):
        self.cluster.cli("quota", "set", kind, name, *(f"{k}={v}" for k, v in limits.items()))

    def topic(self, name, queues=1, **limits):
        self.master.client.create_topic(name, queues)
        if limits:
            self.limit("topic", name, **limits)

    def listed(self):
        return json.loads(self.cluster.cli("quota", "list", "--json").stdout)["quotas"]

    def metric(self, name, **labels):
        return Metrics(self.master, account=ADMIN)(name, **labels)


@pytest.fixture(scope="module")
def group(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("quotas")) as cluster:
        yield Group(cluster)


@pytest.fixture
def sdk(group):
    with contextlib.closing(Sdk(group.cluster)) as made:
        yield made


@contextlib.contextmanager
def takes_at_least(seconds):
    began = time.monotonic()
    yield
    assert time.monotonic() - began >= seconds


def numbered(count):
    return [b"%013d" % number for number in range(count)]


def test_the_manuals_commands_set_show_and_lift_quotas(group):
    section = (ROOT / "docs/limits.md").read_text().split("\n## Quotas\n")[1]
    lines = re.findall(r"(?m)^gantry (quota .*)", section)
    shown = [group.cluster.cli(*shlex.split(line)).stdout for line in lines]
    assert "account  shop     sendMessages=1000 sendBytes=10MiB connections=50" in shown[-1]
    group.limit("account", "shop", sendBytes="none", receiveBytes="2 MB")
    shop = {"kind": "account", "name": "shop", "sendMessages": 1000, "receiveBytes": 2_000_000}
    assert shop | {"connections": 50} in group.listed()
    group.cluster.cli("quota", "delete", "account", "shop")
    assert "shop" not in [quota["name"] for quota in group.listed()]
    again = group.cluster.cli("quota", "delete", "account", "shop", check=False)
    assert again.returncode == 1 and "has no quota" in again.stderr
    typo = group.cluster.cli("quota", "set", "topic", "Ordres", "sendMessages=5")
    assert "no topic Ordres" in typo.stderr
    for name, warning in ("shpo", "There is no account shpo yet.\n"), ("shop", ""):
        assert group.cluster.cli("quota", "set", "account", name, "topics=5").stderr == warning
        group.cluster.cli("quota", "delete", "account", name)


def test_a_bad_quota_gets_its_cause_and_changes_nothing(group):
    before = group.listed()
    for kind, name, limits, cause in [
        ("queue", "T", {"sendMessages": 1}, "topic, group or account, not 'queue'"),
        ("topic", "a b", {"sendMessages": 1}, "no topic name"),
        ("account", "a\nb", {"topics": 1}, "control character"),
        ("topic", "T", {"sendMessages": 1, "messages": 1}, "'messages' is no limit"),
        ("group", "g", {"sendBytes": 1}, "a topic or an account, not of a group"),
        ("topic", "T", {"connections": 1}, "a limit of an account"),
        *[
            (
                "topic",
                "T",
                {"sendMessages": bad},
                f"whole number from 1 to 1000000000, or none, not '{bad}'",
            )
            for bad in (0, -1, 1.5, "", "1,000", "1KiB", 10**9 + 1, 10**20)
        ],
        *[("topic", "T", {"sendBytes": bad}, "KiB, MiB") for bad in ("10M", "1Mb", "1025GiB")],
    ]:
        words = [f"{key}={value}" for key, value in limits.items()]
        done = group.cluster.cli("quota", "set", kind, name, *words, check=False)
        assert done.returncode == 2 and cause in done.stderr, done.stderr
        answer = group.master.client.call(CHANGE_QUOTA, {}, {"kind": kind, "name": name} | limits)
        assert answer.code == Response.INVALID_PARAMETER and cause in answer.remark
    own = {"kind": "account", "name": "bytes", "sendBytes": "none"}
    tenant = group.master.connect(account("bytes"))
    assert tenant.call(CHANGE_QUOTA, {}, own).code == Response.NO_PERMISSION
    assert group.listed() == before


@pytest.mark.parametrize("through", ["master", "slave"])
def test_sends_wait_in_order_and_hold_up_nothing_else(group, through):
    topic = f"Waiting-{through}"
    group.topic(topic, sendMessages=40)
    client = getattr(group, through).connect()
    with takes_at_least(0.9):
        started = [client.start_send(topic, body) for body in numbered(80)]
        neighbour = client.send("Unlimited", "on the same connection")
        last = [client.finish(opaque).ok() for opaque in started][-1]
    assert bodies(group.master, topic) == numbered(80)
    assert neighbour.log_offset < int(last.fields["msgId"][-16:], 16)
    assert group.metric("gantry_quota_exceeded_total", kind="topic", subject=topic) > 0


def test_a_send_too_far_ahead_is_refused_after_a_pause_but_a_send_back_never(group):
    group.limit("account", "bytes", sendBytes="1KiB")
    client = group.master.connect(account("bytes"))
    large = client.send("Large", bytes(200_000))
    with takes_at_least(0.25):
        answer = client.try_send("Large", "refused")
    assert answer.code == Response.SERVICE_NOT_AVAILABLE and "account bytes" in answer.remark
    assert group.master.client.max_offset("Large") == 1
    group.master.connect(account("neighbour")).send("Large", "another account's")
    send_back(client, group.master.client.view(large.log_offset), "failing")

    assert group.metric("gantry_account_messages_in_total", account="bytes") == 1
    assert 200_000 < group.metric("gantry_account_bytes_in_total", account="bytes") < 201_000
    assert group.metric("gantry_account_refused_total", account="bytes") == 1
    assert group.metric("gantry_account_refused_total", account="neighbour") == 0
    group.cluster.cli("quota", "delete", "account", "bytes")
    client.send("Large", "its debt is forgiven")


@pytest.mark.long
@pytest.mark.parametrize("through", ["master", "slave"])
def test_sends_to_a_retry_topic_keep_to_the_quota_and_none_is_refused(group, through):
    topic = f"%RETRY%through-{through}"
    client = getattr(group, through).connect(account("bytes"))
    group.limit("account", "bytes", sendBytes="10KB")
    with takes_at_least(2.5):
        client.send_many(topic, [bytes(40_000), b"second", b"third"])
    assert [len(body) for body in bodies(group.master, topic)] == [40_000, 6, 5]
    group.cluster.cli("quota", "delete", "account", "bytes")


def test_a_stranger_uses_up_nobodys_quota(group):
    group.topic("Guarded", sendMessages=1)
    guest = group.master.connect(("guest", "guest-s3cret"))
    assert guest.try_batch("Guarded", ["x"] * 100).code == Response.NO_PERMISSION
    group.master.client.send("Guarded", "at once")
    assert group.metric("gantry_quota_exceeded_total", subject="Guarded") == 0


@pytest.mark.parametrize("through", ["master", "slave"])
def test_one_way_sends_are_slowed_and_none_is_lost_when_their_sender_leaves(group, through):
    topic = f"OneWay-{through}"
    group.topic(topic, sendMessages=50)
    with takes_at_least(0.7):
        with getattr(group, through).connect() as client:
            for body in numbered(90):
                client.start_send(topic, body, oneway=True)
        wait_until(lambda: group.master.client.max_offset(topic) == 90, "every one-way send")
    assert bodies(group.master, topic) == numbered(90)


def test_a_flood_through_a_slave_fills_only_its_own_share_there(cluster):
    slave, master = cluster.group(drainTimeout=600_000)
    slave.wait_for_log(TAKES_QUOTAS)
    cluster.cli("quota", "set", "topic", "Heavy", "sendMessages=1000")
    cluster.cli("promote", master.address)
    wait_until(lambda: slave.client.send("Heavy", "forwarded"), "the former master to forward")
    flooders = [slave.connect() for _ in range(72)]
    master.freeze()
    started = [client.start_send("Heavy", bytes(500_000)) for client in flooders]
    # 67 of them are just over 32 MiB.
    wait_until(lambda: sum(client.has_input() for client in flooders) == 5, "the excess")
    waiting = slave.client.start_send("Unlimited", "a neighbour's")
    slave.client.runtime_info()  # Its connection is still read.
    master.thaw()
    answers = [client.finish(at) for client, at in zip(flooders, started, strict=True)]
    assert sum("under this quota" in (answer.remark or "") for answer in answers) == 5
    assert slave.client.finish(waiting).code != Response.SERVICE_NOT_AVAILABLE


def test_one_way_sends_outlast_a_long_debt_also_those_that_are_not_marked(group):
    ways = {
        "Flagged": (group.slave, "JAVA"),
        "Go": (group.master, "GO"),
        "Cpp": (group.master, "CPP"),
        "GoForwarded": (group.slave, "GO"),
    }
    for topic, (node, language) in ways.items():
        group.topic(topic, sendMessages=10)
        group.master.client.send_batch(topic, ["debt"] * 1000)
        client = node.connect(language=language)
        for body in numbered(3):
            client.start_send(topic, body, oneway=language == "JAVA")
    wait_until(lambda: group.metric("gantry_quota_exceeded_total", subject="GoForwarded") >= 2)
    for topic in ways:
        assert group.master.client.max_offset(topic) == 1000
        group.limit("topic", topic, sendMessages=1000)
    for topic in ways:
        wait_until(lambda topic=topic: bodies(group.master, topic)[1000:] == numbered(3), topic)


def test_one_way_sends_lose_nothing_on_network_loops_and_a_stop_stores_those_that_wait(cluster):
    node = cluster.node(networkLoops=2)
    node.wait_for_log(TAKES_QUOTAS)
    node.client.create_topic("Flooded", 1)
    cluster.cli("quota", "set", "topic", "Flooded", "sendMessages=4000")
    with takes_at_least(0.4):
        flood(node.connect(), "Flooded", range(6000))
    with node.connect() as client:
        for body in numbered(1000):
            client.start_send("Flooded", body, oneway=True)
    wait_until(lambda: node.client.max_offset("Flooded") == 7000, "every one-way send")

    cluster.cli("quota", "set", "topic", "Waiting", "sendMessages=10")
    client = node.connect()
    started = [client.start_send("Waiting", body) for body in numbered(30)]
    client.wait_until_taken()
    node.stop()
    assert [client.finish(opaque).code for opaque in started] == [0] * 30
    assert bodies(node.start(), "Waiting") == numbered(30)
    assert "sendMessages=10" in cluster.cli("quota", "list").stdout


def test_a_groups_pulls_take_turns_and_are_never_told_that_nothing_is_left(group):
    group.topic("Pulled", queues=4)
    client = group.master.connect()
    for queue in range(4):
        client.send_batch("Pulled", numbered(40), queue)
    group.limit("group", "slow", receiveMessages=100)
    offsets = [0] * 4

    def start(queue):
        return client.start_pull("Pulled", queue, offsets[queue], "slow", count=10, wait_ms=20_000)

    with takes_at_least(0.8):
        client.pull("Pulled", group="slow", count=32)
        waiting = [start(queue) for queue in range(4)]
        for _ in range(4):
            for queue in range(4):
                answer = client.finish(waiting[queue]).ok()
                offsets[queue] = int(answer.fields["nextBeginOffset"])
                waiting[queue] = start(queue)
    assert offsets == [40] * 4
    assert len(client.read_queue("Pulled", group="other")) == 40

    group.limit("group", "stalled", receiveBytes=1)
    assert len(client.pull("Pulled", group="stalled").records) == 1
    held = client.pull("Pulled", offset=1, group="stalled", wait_ms=50)
    assert (held.code, held.next_offset) == (Response.PULL_RETRY_IMMEDIATELY, 1)


def test_pops_and_grpc_receives_share_a_topics_quota_through_a_slave_too(group, sdk):
    group.topic("Popped")
    popper, receiver = group.slave.connect(), sdk.bare(group.slave, account("neighbour"))
    assert finish_pop(popper, start_pop(popper, "Popped", "sharing"), "sharing") == []
    group.master.client.send_batch("Popped", numbered(100))
    group.limit("topic", "Popped", receiveMessages=50)
    got = []
    with takes_at_least(0.7):
        while len(got) < 100:
            opaque = start_pop(popper, "Popped", "sharing", count=10, wait_ms=20_000)
            got += [popped.body for popped in finish_pop(popper, opaque, "sharing")]
            got += [m.body for m in receiver.receive("sharing", "Popped", batch_size=10)[1]]
    assert got == numbered(100)
    assert group.metric("gantry_account_messages_out_total", account="neighbour") == 50


@pytest.mark.parametrize("through", ["master", "slave"])
def test_grpc_sends_wait_and_are_refused_with_a_code_that_their_sdk_retries(group, sdk, through):
    topic, node = f"Grpc-{through}", getattr(group, through)
    group.topic(topic, sendMessages=20)
    java, python = sdk.bare(node, ADMIN, x_mq_language="JAVA"), sdk.bare(node, ADMIN)
    with takes_at_least(0.4):
        calls = [java.start("SendMessage", messages=[wire_message(topic, b"x")]) for _ in range(30)]
        assert [call.result().status.code for call in calls] == [OK] * 30
    group.master.client.send_batch(topic, ["debt"] * 2000)
    assert java.send(topic, b"refused").status.code == TOO_MANY_REQUESTS
    assert python.send(topic, b"refused").status.code == HA_NOT_AVAILABLE
    assert group.master.client.max_offset(topic) == 2030


def test_the_python_sdk_and_the_produce_command_get_through_refusals(group, sdk):
    group.topic("Retried")
    wait_until(lambda: group.cluster.nameservers[0].route("Retried"))
    producer = sdk.producer("Retried", account=ADMIN)
    group.limit("topic", "Retried", sendMessages=100)
    group.master.client.send_batch("Retried", ["debt"] * 325)
    producer.send(message("Retried", b"python"))
    group.master.client.send_batch("Retried", ["debt"] * 225)
    group.cluster.cli("produce", "Retried", stdin="command\n")
    assert [body for body in bodies(group.master, "Retried") if body != b"debt"] == [
        b"python",
        b"command",
    ]


def test_an_accounts_connections_count_on_both_protocols_but_an_admins_never(group, sdk):
    group.limit("account", "connections", connections=2)
    group.limit("account", ADMIN[0], connections=1)
    group.topic("Connected")
    team = account("connections")
    first, second, third = (group.master.connect(team) for _ in range(3))
    first.send("Connected", "first")
    assert sdk.bare(group.master, team).send("Connected", b"grpc").status.code == OK
    answer = second.try_send("Connected", "refused")
    assert answer.code == Response.SERVICE_NOT_AVAILABLE and "2 connections" in answer.remark
    assert sdk.bare(group.master, team).send("Connected", b"no").status.code == TOO_MANY_REQUESTS
    third.start_send("Connected", "one-way", oneway=True)
    assert third.call(Request.GET_MAX_OFFSET).code == Response.SERVICE_NOT_AVAILABLE
    group.slave.connect(team).send("Connected", "counted by the slave")
    assert group.metric("gantry_account_connections", account="connections") == 2
    first.close()
    wait_until(lambda: second.send("Connected", "second"), "the free place")
    stored = [b"first", b"grpc", b"one-way", b"counted by the slave", b"second"]
    assert [record.body for record in group.master.connect().read_queue("Connected")] == stored
    group.cluster.cli("quota", "delete", "account", ADMIN[0])


def test_an_accounts_topics_and_rates_hold_after_a_failover_and_a_restart(group):
    team = account("topics")
    group.master.connect(team).send("Own-0", "before the quota")
    group.limit("account", "topics", topics=2)
    group.limit("account", "failover", sendMessages=1)
    client = group.master.connect(team)
    client.send("Own-1", "second")
    client.send("%RETRY%own", "a retry topic is free")
    assert "may create 2 topics" in client.try_send("Own-2", "third").remark
    assert "Own-2" not in group.master.client.topics()

    wait_settled(group.cluster, group.nodes)
    group.slave.restart()
    wait_settled(group.cluster, group.nodes)
    group.cluster.cli("promote", group.slave.address)
    group.master, group.slave = group.slave, group.master
    client = group.master.connect(team)
    assert "may create 2 topics" in client.try_send("Own-2", "third").remark
    group.master.client.delete_topic("Own-0")
    client.send("Own-2", "in its place")
    assert group.metric("gantry_account_topics", account="topics") == 2
    client = group.master.connect(account("failover"))
    client.send_batch("Own-1", ["debt"] * 100)
    assert "over quota" in client.try_send("Own-1", "refused").remark


def test_a_later_replica_group_obeys_and_counts_for_itself(cluster):
    first = cluster.node()
    first.wait_for_log(TAKES_QUOTAS)
    cluster.cli("quota", "set", "topic", "Spread", "sendMessages=1")
    first.client.send_batch("Spread", ["debt"] * 100)
    later = cluster.node(brokerName="broker-b")
    later.client.send_batch("Spread", ["its own"] * 100)
    assert "over quota" in later.client.try_send("Spread", "refused").remark


@pytest.mark.long
@pytest.mark.parametrize("client", ["4.9.8", "5.5.0", "go"])
def test_stock_clients_lose_nothing_under_quotas(cluster, client):
    node, driver = cluster.node(), cluster.driver(client)
    node.client.create_topic("Orders", 4)
    node.client.create_topic("Refusing", 1)
    cluster.cli("quota", "set", "topic", "Orders", "sendMessages=20")
    cluster.cli("quota", "set", "group", "billing", "receiveMessages=15")
    consumer = driver.start("Consume", topic="Orders", group="billing")
    sent = []
    with takes_at_least(6):
        for mode in "sync", "async", "oneway":
            messages = [f"{mode}-{i}" for i in range(50)]
            run = driver.start("Produce", topic="Orders", mode=mode, messages=messages)
            sent += messages
            if mode != "oneway":
                run.finish()
        consumer.wait_for("received", len(sent), timeout=90)
    assert sorted(consumer.bodies()) == sorted(sent)

    if client == "go":  # Its sends are never refused.
        return
    cluster.cli("quota", "set", "topic", "Refusing", "sendMessages=10")
    node.client.send_batch("Refusing", ["debt"] * 1000)
    refused = driver.start("Produce", topic="Refusing", messages=["given up"])
    with pytest.raises(AssertionError, match=r"Send \[3\] times"):
        refused.finish()
    assert Metrics(node)("gantry_quota_exceeded_total", subject="Refusing") == 3, "three tries"
