"""What a team can do with rights on its own names, and what it loses with a right."""

import json

import pytest
from harness import Cluster, Request, Response, wait_until
from harness.access import (
    ADMIN,
    GET_ACL,
    audit,
    create_account,
    entry,
    environment,
    secured_settings,
)
from harness.client import subscription
from harness.features import send_back
from harness.growing import start
from harness.web import Metrics


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("teams")) as cluster:
        cluster.defaults |= secured_settings()
        cluster.nameserver()
        cluster.master = cluster.node()
        cluster.master.wait_for_log("now writes record format")
        cluster.admin = cluster.master.client
        yield cluster


def bury(client, topic, group, **properties):
    """Makes a dead letter, and returns its id."""
    client.send(topic, "x", properties={"UNIQ_KEY": f"id-{group}", **properties})
    send_back(client, client.read_queue(topic)[-1], group, level=-1)
    return f"id-{group}"


def test_gantry_group_serves_a_team_with_its_own_groups(secured):
    rights = [entry(name, "All") for name in ("Topic:own-*", "Group:own-*", "Topic:%DLQ%own-*")]
    team = create_account(secured.admin, "team", *rights)
    monitor = create_account(secured.admin, "monitor", entry("Cluster:*", "Get"))

    def group(who, *words, **options):
        return secured.cli("group", *words, env=environment(who), **options)

    def listed(who, *words):
        lines = group(who, "list", "--json", *words).stdout.splitlines()
        return {each["group"]: each for each in map(json.loads, lines)}

    secured.admin.create_topic("own-a", 1)
    secured.admin.commit("theirs", "own-a", 0, 0)
    group(team, "create", "own-g", "--retries", 3)
    group(team, "create", "own-g", "--fifo")
    assert secured.admin.groups()["own-g"]["retryMaxTimes"] == 3
    bury(secured.admin, "own-a", "own-g")
    group(team, "reset", "own-g", "own-a", "--to", "start")
    with secured.master.connect(team) as consumer:
        consumer.heartbeat("worker", "own-g", {"own-a": "*"})
        wait_until(lambda: listed(team)["own-g"]["deadLetters"] == 1)
        assert "worker" in group(team, "show", "own-g").stdout
    assert list(listed(team)) == list(listed(team, "--topic", "own-a")) == ["own-g"]
    assert {"own-g", "theirs"} <= set(listed(monitor))
    for words in ("show", "theirs"), ("create", "theirs", "--pause"), ("delete", "theirs"):
        assert "no permission" in group(team, *words, check=False).stderr
    with secured.master.connect(team) as client:
        marks = {"consumerGroup": "CID_RMQ_SYS_DEAD_LETTERS", "topic": "%DLQ%own-g"}
        for answer in [
            client.call(Request.GET_ALL_SUBSCRIPTIONGROUP_CONFIG),
            client.call(Request.QUERY_TOPIC_CONSUME_BY_WHO, {"topic": "own-a"}),
            client.call(Request.GET_CONSUMER_CONNECTION_LIST, {"consumerGroup": "theirs"}),
            client.call(Request.GET_CONSUME_STATS, marks | {"topic": "%DLQ%theirs"}),
            client.call(Request.GET_CONSUME_STATS, marks | {"topicList": "%DLQ%theirs"}),
            client.call(Request.GET_CONSUME_STATS, marks | {"topic": "%DLQ%own-g;%DLQ%theirs"}),
        ]:
            assert answer.code == Response.NO_PERMISSION, answer
    wait_until(lambda: secured.admin.consumers("own-g") == [])
    group(team, "delete", "own-g")
    assert "own-g" not in secured.admin.groups()


def test_a_consumer_leaves_only_the_groups_that_it_has_lost_a_right_for(secured):
    names = "Group:kept", "Group:lost", "Group:blind", "Topic:open", "Topic:shut"
    client = secured.master.connect(
        create_account(secured.admin, "reader", *(entry(name, "Sub") for name in names))
    )
    groups = {"lost": "open", "blind": "shut", "kept": "open"}

    def beat(client_id):
        consumers = [
            {"groupName": group, "subscriptionDataSet": [subscription(topic, "*")]}
            for group, topic in groups.items()
        ]
        body = {"clientID": client_id, "consumerDataSet": consumers}
        return client.call(Request.HEART_BEAT, body=body)

    def members():
        return [sorted(secured.admin.consumers(group)) for group in groups]

    beat("one").ok()
    secured.cli("account", "revoke", "reader", "Group:lost", "Topic:shut")
    wait_until(lambda: members() == [[], [], ["one"]], timeout=10)
    assert beat("two").code == Response.NO_PERMISSION
    assert members() == [[], [], ["one", "two"]]


def test_an_account_that_may_not_purge_a_topic_can_still_keep_less_of_it(secured):
    rights = entry("Topic:tuned", "Create,Sub,Get"), entry("Cluster:*", "Get")
    tuner = create_account(secured.admin, "tuner", *rights)
    secured.admin.create_topic("tuned", 1)
    secured.admin.send_many("tuned", [bytes(10_000)] * 3)
    secured.cli("topic", "create", "tuned", "--keep-bytes", "15K", "-y", env=environment(tuner))
    wait_until(lambda: secured.admin.min_offset("tuned") == 2)


def test_no_command_lifts_a_denial_that_it_does_not_name(secured):
    create_account(secured.admin, "shop", entry("Topic:*", "All"))

    def change(verb, actions, *words):
        return secured.cli("account", verb, "shop", actions, "Topic:pay", *words, check=False)

    assert change("deny", "Pub").returncode == 0
    before = secured.admin.call(GET_ACL, {"subject": "User:shop"}).body
    for words in ("deny", "Sub"), ("allow", "Sub"), ("deny", "Pub", "--from", "192.0.2.0/24"):
        done = change(*words)
        assert done.returncode == 1 and "would lift the denial" in done.stderr, done
    assert secured.admin.call(GET_ACL, {"subject": "User:shop"}).body == before
    for words in ("deny", "Pub,Sub"), ("deny", "All"), ("deny", "All"), ("allow", "All"):
        assert change(*words).returncode == 0, words


def test_one_resent_dead_letter_is_audited_without_its_content(secured):
    secured.admin.create_topic("letters", 1)
    letter = bury(secured.admin, "letters", "readers", card="4111-private")
    wait_until(
        lambda: secured.cli("dead-letters", "resend", "readers", "--id", letter, check=False).stdout
    )
    (found,) = audit(secured, letter)
    assert (found["account"], found["outcome"]) == ("operator", "done")
    assert found["arguments"]["topic"] == "%RETRY%readers"
    assert "private" not in json.dumps(found) + secured.master.log()


@pytest.mark.long
def test_listing_a_teams_groups_among_the_most_takes_no_long_step(cluster):
    cluster.defaults |= secured_settings()
    node = start(cluster, "a")
    names = [f"{number:05}-{'x' * 110}" for number in range(65_000)]
    node.client.create_topic("read", 1)
    for at in range(0, len(names), 250):
        readers = [
            {"consumerGroup": name, "topic": "read", "queueId": 0, "commitOffset": 0}
            for name in names[at : at + 250]
        ]
        for opaque in [node.client.start(Request.UPDATE_CONSUMER_OFFSET, each) for each in readers]:
            node.client.finish(opaque).ok()
    prefixes = [entry(f"Group:{'y' * size}*", "Sub") for size in range(1, 116)]
    team = create_account(node.client, "team", entry("Group:6*", "Sub"), *prefixes)
    own = {"gantryOwnGroups": "*", "topic": "read"}
    with node.connect(team) as client:
        every = client.call(Request.GET_ALL_SUBSCRIPTIONGROUP_CONFIG, own).ok().json()
        of_topic = client.call(Request.QUERY_TOPIC_CONSUME_BY_WHO, own).ok().json()
    assert list(every["subscriptionGroupTable"]) == sorted(of_topic["groupList"]) == names[60_000:]
    longest = Metrics(node, account=ADMIN)("gantry_longest_step_seconds")
    print(f"The longest step took {longest} s of processor time.")
    assert longest < 0.05
