"""Accounts and policies that are managed while the cluster runs: Apache's ACL 2.0."""

import json
import os
import re
import shlex
import subprocess

import pytest
from harness import Cluster, Refused, Request, Response, wait_until
from harness.access import (
    ADMIN,
    CREATE_USER,
    DELETE_USER,
    GET_ACL,
    GET_USER,
    LIST_ACLS,
    LIST_USERS,
    ROOT,
    SHOP,
    UPDATE_USER,
    acl_settings,
    audit,
    create_account,
    entry,
    environment,
    put_rights,
    secured_settings,
)
from harness.features import fail_over, finish_pop, reset_offsets, start_pop
from harness.groups import controlled_group, wait_settled
from harness.paths import GANTRY
from harness.paths import ROOT as REPOSITORY
from harness.process import child_environment
from harness.web import get

SECRETS_TOPIC = "rmq_sys_gantry_definitions"


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """Two replica groups and two nameservers, with no account file."""
    with Cluster(tmp_path_factory.mktemp("secured")) as cluster:
        cluster.defaults |= secured_settings()
        cluster.nameserver()
        cluster.nameserver()
        cluster.nodes = [*cluster.group(), cluster.node(brokerName="broker-b")]
        cluster.admin = cluster.nodes[0].client
        yield cluster


def account(cluster, *words, **options):
    return cluster.cli("account", *words, **options)


def sends(node, who, topic, **options):
    with node.connect(who, **options) as client:
        return client.try_send(topic, "x").code == Response.SUCCESS


def is_known(server, who):
    """Whether the server takes the secret, for a request that any account may make."""
    with server.connect(who) as client:
        is_node = hasattr(client, "send")
        code = Request.GET_MIN_OFFSET if is_node else Request.GET_BROKER_CLUSTER_INFO
        return client.call(code, {"topic": "T", "queueId": 0}).code == Response.SUCCESS


def everywhere(cluster, who):
    return {is_known(server, who) for server in cluster.nodes + cluster.nameservers}


def test_one_command_makes_and_ends_an_account_on_every_server(secured):
    shop = ("shop", account(secured, "create", "shop").stdout.strip())
    assert len(shop[1]) == 32 and everywhere(secured, shop) == {True}
    assert get(secured.nameservers[1], "/metrics", account=shop).status == 200
    assert not sends(secured.nodes[0], shop, "shop-orders")
    account(secured, "allow", "shop", "Pub", "Topic:shop-*")
    assert sends(secured.nodes[0], shop, "shop-orders") and sends(secured.nodes[2], shop, "shop-a")
    assert "exists" in account(secured, "create", "shop", check=False).stderr

    account(secured, "update", "shop", "--disable")
    assert everywhere(secured, shop) == {False}
    account(secured, "update", "shop", "--enable", "--secret-stdin", stdin="\ufeffnew-s3cret\r\n")
    renewed = ("shop", "new-s3cret")
    assert everywhere(secured, shop) == {False} and everywhere(secured, renewed) == {True}
    assert sends(secured.nodes[2], renewed, "shop-a")

    account(secured, "delete", "shop")
    assert everywhere(secured, renewed) == {False}
    account(secured, "create", "shop", "--secret-stdin", stdin=renewed[1])
    assert not sends(secured.nodes[2], renewed, "shop-a"), "its rights went with it"


def test_prefixes_denials_and_addresses_decide_as_in_apache(secured):
    team = create_account(
        secured.nodes[1].client,
        "team",
        entry("Topic:team-*", "Pub,Sub"),
        entry("Topic:team-pay*", "All", "Deny"),
        entry("Topic:team-pay", "Pub", sources=["127.0.0.8/30"]),
        entry("Group:team", "Sub"),
    )
    for node in secured.nodes[0], secured.nodes[2]:
        assert sends(node, team, "team-a") and not sends(node, team, "other")
        assert not sends(node, team, "team-payments", source="127.0.0.9")
        assert sends(node, team, "team-pay", source="127.0.0.9")
        assert not sends(node, team, "team-pay", source="127.0.0.12")
        client = node.connect(team)
        assert client.pull("team-a", group="team").bodies == [b"x"]
        client.send("%RETRY%team", "again")
        for topic, group in ("team-pay", "team"), ("team-a", "team2"):
            assert client.try_pull(topic, group=group).code == Response.NO_PERMISSION
    listed = account(secured, "list", "team").stdout
    assert "deny All Topic:team-pay*" in listed and "Topic:team-pay from 127.0.0.8/30" in listed
    found = secured.admin.call(LIST_ACLS, {"resourceFilter": "team-pay"}).json()
    assert [len(acl["policies"][0]["entries"]) for acl in found] == [2]
    account(secured, "revoke", "team", "Topic:team-pay*")
    assert sends(secured.nodes[2], team, "team-payments")


def test_a_team_manages_its_own_topics_and_groups_and_no_others(secured):
    owner = create_account(
        secured.admin, "owner", entry("Topic:own-*", "All"), entry("Group:own-*", "All")
    )
    env = environment(owner)
    secured.cli("topic", "create", "own-a", env=env)
    secured.cli("produce", "own-a", stdin="one\n", env=env)
    client = secured.nodes[0].connect(owner)
    client.create_group("own-g")
    reset_offsets(client, "own-a", -1, "own-g").ok()
    secured.admin.create_topic("theirs")
    both = {"topicConfigList": [{"topicName": "own-b"}, {"topicName": "theirs"}]}
    for answer in [
        client.call(Request.UPDATE_AND_CREATE_TOPIC_LIST, body=both),
        client.call(Request.DELETE_TOPIC_IN_BROKER, {"topic": "theirs"}),
        client.call(Request.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP, body={"groupName": "theirs"}),
        client.call(Request.DELETE_SUBSCRIPTIONGROUP, {"groupName": "theirs"}),
        reset_offsets(client, "theirs", -1, "own-g"),
        reset_offsets(client, "own-a", -1, "theirs"),
        client.call(Request.UPDATE_BROKER_CONFIG, body=b"fileReservedTime=1"),
        client.call(LIST_USERS),
        put_rights(client, "owner", entry("*", "All")),
        secured.nameservers[0]
        .connect(owner)
        .call(Request.DELETE_TOPIC_IN_NAMESRV, {"topic": "theirs"}),
    ]:
        assert answer.code == Response.NO_PERMISSION, answer
    assert "own-b" not in secured.admin.topics()
    secured.cli("topic", "delete", "own-a", "--yes", env=env)
    client.call(Request.DELETE_SUBSCRIPTIONGROUP, {"groupName": "own-g"}).ok()
    assert "own-a" not in secured.admin.topics()


def test_rights_on_the_cluster_stop_short_of_admins_and_members(secured):
    node = secured.nodes[0]
    viewer = create_account(secured.admin, "viewer", entry("Cluster:DefaultCluster", "Get"))
    deputy = node.connect(create_account(secured.admin, "deputy", entry("*", "All")))
    assert node.address in secured.cli("status", env=environment(viewer)).stdout
    offset = secured.admin.send("private", "x").log_offset
    with pytest.raises(Refused, match="no SUB on topic private"):
        node.connect(viewer).view(offset)
    with pytest.raises(Refused, match="no Update on Cluster:DefaultCluster"):
        create_account(node.connect(viewer), "by-viewer")

    create_account(deputy, "by-deputy", entry("Topic:a", "Pub"))
    for answer in [
        deputy.call(CREATE_USER, {"username": "up"}, {"password": "s3cret", "userType": "Super"}),
        deputy.call(UPDATE_USER, {"username": "deputy"}, {"userType": "Super"}),
        deputy.call(UPDATE_USER, {"username": ROOT[0]}, {"password": "taken-s3cret"}),
        deputy.try_pull("SCHEDULE_TOPIC_XXXX"),
        deputy.call(9110),
        deputy.call(9103, {"brokerName": "broker-a", "term": 9}),
        secured.nameservers[0].connect(deputy.account).call(Request.REGISTER_BROKER),
    ]:
        assert answer.code == Response.NO_PERMISSION and "not an admin" in answer.remark, answer


def test_a_revoked_account_gets_nothing_more_on_open_connections(secured):
    node = secured.nodes[2]
    rights = entry("Topic:live", "Pub,Sub"), entry("Group:*", "Sub")
    node.client.create_topic("live", 1)
    client = node.connect(create_account(secured.admin, "leaver", *rights))
    client.heartbeat("leaver", "live", {"live": "*"})
    pulling = client.start_pull("live", group="live", wait_ms=20_000)
    popping = start_pop(client, "live", "popping", wait_ms=20_000)
    client.min_offset("live")  # The two are waiting by now.
    account(secured, "revoke", "leaver", "Topic:live")
    node.client.send("live", "after")
    assert client.finish(pulling).code == Response.NO_PERMISSION
    with pytest.raises(Refused, match="no SUB on topic live"):
        finish_pop(client, popping, "popping")

    client.heartbeat("leaver", "live")
    assert node.client.consumers("live") == ["leaver"]
    account(secured, "delete", "leaver")
    wait_until(lambda: node.client.consumers("live") == [], "its queues to be given up", timeout=10)

    def is_closed():
        try:
            refusal = client.call(Request.GET_MIN_OFFSET, {"topic": "live", "queueId": 0})
        except ConnectionError:
            return True
        assert refusal.code == Response.NO_PERMISSION
        return False

    # The queues can go with its rights, a second before its connection does.
    wait_until(is_closed, interval=0.3)


def test_a_bad_policy_or_account_gets_its_cause_and_changes_nothing(secured):
    create_account(secured.admin, "careful", entry("Topic:kept", "Pub"))
    before = secured.admin.call(GET_ACL, {"subject": "User:careful"}).body
    good = entry("Topic:good", "Pub")
    for bad, why in [
        ([entry("Topic:a", "Publish")], r"entry 2 \(Topic:a\): 'Publish' is no action"),
        ([entry("a", "Pub")], r"entry 2 \(a\): a resource is Topic:NAME"),
        ([entry("Topic:a", "Pub", "Maybe")], "Allow or Deny"),
        ([entry("Topic:a", "Pub", sources=["10.0.0.300"])], "source address '10.0.0.300'"),
        ([entry(f"Topic:t{number}", "Pub") for number in range(2000)], "over the limit of 65536"),
    ]:
        with pytest.raises(Refused, match=why):
            put_rights(secured.admin, "careful", good, *bad).ok()
    for words, code, why in [
        (["allow", "careful", "Pub", "Topic:good", "orders"], 2, "entry 2 (orders)"),
        (["allow", "careful", "Pub", "Topic:good", "--from", ""], 2, "source address is empty"),
        (["allow", "carefull", "Pub", "Topic:good"], 1, "no account carefull"),
        (["revoke", "careful", "Topic:kept", "Topic:kep"], 1, "no entry for Topic:kep;"),
        (["delete", "carefull"], 1, "no account carefull"),
        (["update", "careful"], 2, "say what to change"),
        (["create", "weak", "--secret-stdin"], 1, "published sample"),
        (["create", " "], 1, "an account's name"),
        (["delete", ADMIN[0]], 1, "in this server's settings"),
        (["delete", ROOT[0]], 1, "initAuthenticationUser would bring"),
    ]:
        done = account(secured, *words, stdin="12345678\n", check=False)
        assert done.returncode == code and why in done.stderr and not done.stdout, done
    assert secured.admin.call(GET_ACL, {"subject": "User:careful"}).body == before


def test_no_secret_is_shown_to_anyone(secured):
    hidden = create_account(secured.admin, "hidden", entry("*", "Get"))
    node, slave = secured.nodes[:2]
    records = [record for record in node.commitlog() if hidden[1].encode() in record.body]
    assert [record.topic for record in records] == [SECRETS_TOPIC]
    wait_settled(secured, [node, slave])
    offset = records[0].log_offset
    consumer = node.connect()
    consumer.heartbeat("me", "g", {"T": "*"})
    directly = {"consumerGroup": "g", "clientId": "me", "msgId": f"{offset:032X}"}
    shown = []
    for client in node.client, slave.client:
        refused = [
            client.call(Request.VIEW_MESSAGE_BY_ID, {"offset": offset}),
            client.call(Request.CONSUMER_SEND_MSG_BACK, {"offset": offset, "group": "g"}),
            client.call(Request.CONSUME_MESSAGE_DIRECTLY, directly),
            client.try_pull(SECRETS_TOPIC),
            client.finish(start_pop(client, SECRETS_TOPIC)),
            client.call(Request.QUERY_MESSAGE, {"topic": SECRETS_TOPIC, "key": "hidden"}),
        ]
        assert Response.SUCCESS not in [answer.code for answer in refused]
        lists = [client.call(LIST_USERS).ok(), client.call(GET_USER, {"username": "hidden"}).ok()]
        assert all(b'"hidden"' in answer.body for answer in lists)
        shown += [*refused, *lists, client.settings()]
    shown += [audit(secured), get(secured.nameservers[0], "/api/audit", account=ADMIN).json()]
    for words in [
        ("store", "dump", "--bodies", node.store),
        ("account", "list", "--json"),
        ("config", "show"),
        ("doctor",),
    ]:
        done = secured.cli(*words, check=False)
        assert done.stdout, done
        shown += [done.stdout, done.stderr]
    slave.restart()
    wait_settled(secured, [node, slave])
    shown += [path.read_bytes() for path in (slave.store / "config").iterdir()]
    shown += [process.log(all_runs=True) for process in secured.processes]
    assert [text for text in map(str, shown) if "s3cret" in text] == []
    for server in slave, secured.nameservers[0]:
        holders = [
            p for p in server.store.rglob("*") if p.is_file() and b"s3cret" in p.read_bytes()
        ]
        assert holders
        for path in holders:
            inside = [path, *(up for up in path.parents if up.is_relative_to(server.store))]
            assert any(not os.stat(each).st_mode & 0o005 for each in inside), f"{path} is open"


def test_the_first_admin_can_be_changed_and_stays_so(secured):
    assert everywhere(secured, ROOT) == {True}
    renewed = (ROOT[0], account(secured, "update", ROOT[0], "--new-secret").stdout.strip())
    secured.nodes[2].restart()
    secured.nameservers[1].restart()
    assert everywhere(secured, ROOT) == {False} and everywhere(secured, renewed) == {True}
    secured.nodes[2].connect(renewed).settings()


def test_the_manuals_commands_run_as_written(secured):
    page = (REPOSITORY / "docs" / "security.md").read_text()
    blocks = re.findall(r"(?s)```sh\n(gantry a.*?)```", page)
    assert len(blocks) == 2
    secured.admin.call(DELETE_USER, {"username": "shop"}).ok()
    env = child_environment({"NAMESRV_ADDR": secured.namesrv} | environment(ADMIN))
    script = f'gantry() {{ {shlex.quote(str(GANTRY))} "$@"; }}\n' + "".join(blocks)
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=secured.folder,
        env=env,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    assert "allow Pub,Sub Topic:shop-*" in done.stdout and "put rights  done" in done.stdout


def test_accounts_hold_through_forwarding_failover_and_late_servers(cluster):
    cluster.defaults |= acl_settings(cluster.folder)
    nodes = controlled_group(cluster)
    near = create_account(nodes[1].client, "near", entry("Topic:T", "Pub", sources=["127.0.0.9"]))
    gone = create_account(nodes[0].client, "gone")
    assert sends(nodes[1], near, "T", source="127.0.0.9") and not sends(nodes[1], near, "T")
    master = fail_over(cluster, nodes)
    wait_until(lambda: sends(master, near, "T", source="127.0.0.9"), "the new master")
    master.client.call(DELETE_USER, {"username": "gone"}).ok()

    late = cluster.node(brokerName="broker-late")
    nodes[0].start()
    wait_settled(cluster, nodes)
    cluster.nameservers[0].restart(kill=True)
    for server in late, nodes[0], cluster.nameservers[0]:
        assert is_known(server, near) and not is_known(server, gone)
        assert is_known(server, SHOP), "the files' accounts go on working"
    with pytest.raises(Refused, match="account files; change it there"):
        create_account(late.client, SHOP[0])


@pytest.mark.parametrize(
    ("value", "why"),
    [
        ('{"username":"root","password":"12345678"}', "published sample"),
        ('{"username":"root","passwd":"s3cret"}', 'expected {"username":"NAME"'),
        ("{“username”:“root”,“password”:“s3cret”}", "straight double quotes"),
        (json.dumps({"username": ADMIN[0], "password": "other-s3cret"}), "also set elsewhere"),
    ],
)
def test_a_bad_first_admin_stops_start_up_without_showing_its_secret(cluster, value, why):
    settings = secured_settings() | {"initAuthenticationUser": value, "namesrvAddr": ""}
    node = cluster.node(start=False, **settings).start(wait=False)
    assert node.wait() == 1
    assert why in node.log() and "initAuthenticationUser" in node.log()
    assert "s3cret" not in node.log()


def test_without_access_control_no_account_is_stored(node):
    with pytest.raises(Refused, match="access control is off"):
        create_account(node.client, "early")
