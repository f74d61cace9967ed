"""Every administrative change, and every refusal of one, is in the replicated audit."""

import json
import re
from typing import NamedTuple

import pytest
from harness import Cluster, Request, Response, wait_until
from harness.access import (
    ADMIN,
    CREATE_ACL,
    DELETE_ACL,
    DELETE_USER,
    GUEST,
    UPDATE_ACL,
    UPDATE_USER,
    acl_settings,
    audit,
    create_account,
    entry,
    put_rights,
)
from harness.features import fail_over, reset_offsets, send_half
from harness.groups import EXPIRE_AT_ONCE, controlled_group, status, wait_settled
from harness.nameserving import PlayedBroker
from harness.paths import ROOT
from harness.web import get, post

ROW = re.compile(r'\{REQ_(\w+),\s+"([^"]*)",\s+NEEDS_(\w+),\s+([^,]*),')
SOURCES = [
    p for top in ("common", "ha", "nameserver", "node") for p in (ROOT / top).rglob("*.[ch]")
]
TEXTS = {path: path.read_text() for path in SOURCES}
CODES = {
    name: int(number)
    for text in TEXTS.values()
    for name, number in re.findall(r"\bREQ_(\w+)\s+=?\s*(\d+)\b", text)
}
# They change no definition, or only what a server says of itself.
SERVERS_OWN = {
    *("REGISTER_BROKER", "UNREGISTER_BROKER", "BROKER_HEARTBEAT", "QUERY_DATA_VERSION", "TESTIFY"),
    *("READ_GROUP_RECORD", "SWAP_GROUP_RECORD", "REPLICA_RECORDS", "GRPC_CALL", "GRPC_APPEND"),
    *("AUDIT_APPEND", "REPLICA_OBJECT", "FETCH_DEFINITIONS", "OFFER_DEFINITIONS"),
}


class Row(NamedTuple):
    name: str
    operation: str
    needs: str
    flags: str
    on_nameserver: bool


ROWS = [
    Row(*found, path.is_relative_to(ROOT / "nameserver"))
    for path, text in TEXTS.items()
    for found in ROW.findall(text)
]
CHANGES = {row.name: row for row in ROWS if row.needs in ("ADMIN", "RIGHT")}
CASES = {}


def case(*names):
    """Registers a function that makes these requests. It returns None, or a text from the value
    before and one from the value after, where None is no value."""

    def register(function):
        CASES[names] = function
        return function

    return register


class Site(NamedTuple):
    cluster: Cluster
    nameserver: object
    master: object
    slave: object

    def call(self, name, fields=None, body=b""):
        server = self.nameserver if CHANGES[name].on_nameserver else self.master
        return server.client.call(CODES[name], fields, body).ok()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("audit")) as cluster:
        cluster.defaults |= acl_settings(cluster.folder)
        master, slave = cluster.group(transactionCheckInterval=20, transactionTimeOut=20)
        master.client.create_topic("Orders", 2)
        master.client.create_group("billing")
        yield Site(cluster, cluster.nameservers[0], master, slave)


@case("UPDATE_AND_CREATE_TOPIC")
def put_topic(site):
    site.master.client.create_topic("Orders", 3)
    return '"readQueueNums":2', '"readQueueNums":3'


@case("UPDATE_AND_CREATE_TOPIC_LIST")
def put_topics(site):
    site.call("UPDATE_AND_CREATE_TOPIC_LIST", body={"topicConfigList": [{"topicName": "Listed"}]})
    return None, '"topicName":"Listed"'


@case("DELETE_TOPIC_IN_BROKER")
def delete_topic_through_a_slave(site):
    site.master.client.create_topic("Doomed", 5)
    site.slave.client.delete_topic("Doomed")
    return '"readQueueNums":5', None


@case("PURGE_TOPIC")
def purge_topic(site):
    site.master.client.send_many("Purged", "abc")
    site.cluster.cli("topic", "purge", "Purged", "--all", "--yes")
    return "3 messages", None


@case("UPDATE_AND_CREATE_SUBSCRIPTIONGROUP")
def put_group(site):
    site.master.client.create_group("paused", consumeEnable=True)
    site.master.client.create_group("paused", consumeEnable=False)
    return '"consumeEnable":true', '"consumeEnable":false'


@case("UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST")
def put_groups(site):
    body = {"groupConfigList": [{"groupName": "listed"}]}
    site.call("UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST", body=body)
    return None, '"listed"'


@case("DELETE_SUBSCRIPTIONGROUP")
def delete_group(site):
    site.master.client.create_group("doomed", retryMaxTimes=7)
    site.call("DELETE_SUBSCRIPTIONGROUP", {"groupName": "doomed"})
    return '"retryMaxTimes":7', None


@case("SET_MESSAGE_REQUEST_MODE")
def set_mode(site):
    body = {"topic": "Orders", "consumerGroup": "popping", "mode": "POP"}
    site.call("SET_MESSAGE_REQUEST_MODE", body=body)
    return "PULL", "POP"


@case("INVOKE_BROKER_TO_RESET_OFFSET")
def reset(site):
    site.master.client.send_many("Orders", "abc")
    site.master.client.commit("billing", "Orders", 0, 2)
    reset_offsets(site.master.client, "Orders", -1, "billing").ok()
    return "2", "3"


@case("UPDATE_BROKER_CONFIG")
def change_setting(site):
    site.call("UPDATE_BROKER_CONFIG", body=b"fileReservedTime=100")
    return "72", "100"


@case("CONSUME_MESSAGE_DIRECTLY")
def consume_directly(site):
    consumer = site.master.connect()
    consumer.heartbeat("me", "billing", {"Orders": "*"})
    sent = site.master.client.send("Orders", "x", 1)
    fields = {"consumerGroup": "billing", "clientId": "me", "msgId": sent.msg_id}
    asked = site.master.client.start(Request.CONSUME_MESSAGE_DIRECTLY, fields)
    consumer.answer(consumer.next_request(Request.CONSUME_MESSAGE_DIRECTLY), body=b"{}")
    site.master.client.finish(asked).ok()


@case("DELETE_EXPIRED_COMMITLOG", "CLEAN_EXPIRED_CONSUMEQUEUE", "CLEAN_UNUSED_TOPIC")
def clean_up_on_a_slave(site):
    for name in "DELETE_EXPIRED_COMMITLOG", "CLEAN_EXPIRED_CONSUMEQUEUE", "CLEAN_UNUSED_TOPIC":
        site.slave.client.call(CODES[name]).ok()


@case("RESUME_CHECK_HALF_MESSAGE", "CHECK_TRANSACTION_NOW")
def check_a_transaction_that_was_given_up(site):
    producer = site.master.connect()
    producer.heartbeat("producer", producer_group="test_producer")
    send_half(producer, "Orders", "undecided", {"UNIQ_KEY": "AB" * 16})
    wait_until(lambda: "1 given up" in site.cluster.cli("transactions").stderr, "the last check")
    producer.close()
    site.cluster.cli("transactions", "--check", "AB" * 16)


@case("MOVE_TIMERS", "TAKE_TIMERS")
def move_a_timer_out_and_back(site):
    site.master.client.send("Orders", "far", properties={"TIMER_DELAY_SEC": 3600})
    site.cluster.cli("config", "set", "brokerDrain=closed")
    offer = site.call("MOVE_TIMERS", {"target": "broker-a", "farMs": 1000, "until": 1})
    site.cluster.cli("config", "unset", "brokerDrain")
    site.call("TAKE_TIMERS", {key: offer.fields[key] for key in ("series", "end")}, offer.body)


@case("AUTH_CREATE_USER")
def create_user(site):
    create_account(site.slave.client, "new")
    return None, '"userType":"Normal"'


@case("AUTH_UPDATE_USER")
def update_user(site):
    create_account(site.master.client, "changed")
    site.master.client.call(UPDATE_USER, {"username": "changed"}, {"password": "2nd-s3cret"}).ok()
    return '"userStatus":"enable"', '"secret":"new"'


@case("AUTH_DELETE_USER")
def delete_user(site):
    create_account(site.master.client, "gone", userType="Super")
    site.master.client.call(DELETE_USER, {"username": "gone"}).ok()
    return '"userType":"Super"', None


@case("AUTH_CREATE_ACL", "AUTH_UPDATE_ACL")
def put_policy(site):
    create_account(site.master.client, "team")
    put_rights(site.master.client, "team", entry("Topic:a*", "Pub"), code=CREATE_ACL).ok()
    put_rights(site.master.client, "team", entry("Topic:a*", "Sub"), code=UPDATE_ACL).ok()
    return '["Pub"]', '["Sub"]'


@case("AUTH_DELETE_ACL")
def delete_policy(site):
    create_account(site.master.client, "former", entry("Group:*", "Sub"))
    site.master.client.call(DELETE_ACL, {"subject": "User:former"}).ok()
    return '"Group:*"', None


@case("PUT_KV_CONFIG")
def put_key(site):
    for value in "one", "two":
        site.call("PUT_KV_CONFIG", {"namespace": "space", "key": "changed", "value": value})
    return "one", "two"


@case("DELETE_KV_CONFIG")
def delete_key(site):
    site.call("PUT_KV_CONFIG", {"namespace": "space", "key": "doomed", "value": "last"})
    site.call("DELETE_KV_CONFIG", {"namespace": "space", "key": "doomed"})
    return "last", None


@case("UPDATE_NAMESRV_CONFIG")
def change_nameservers_setting(site):
    site.call("UPDATE_NAMESRV_CONFIG", body=b"returnOrderTopicConfigToBroker=false")
    return "true", "false"


def add_route(site, topic):
    queues = {"brokerName": "broker-a", "readQueueNums": 9, "writeQueueNums": 9, "perm": 6}
    site.call("REGISTER_TOPIC_IN_NAMESRV", {"topic": topic}, {"queueDatas": [queues]})


@case("REGISTER_TOPIC_IN_NAMESRV")
def put_route(site):
    add_route(site, "Routed")
    return None, "9 queues"


@case("DELETE_TOPIC_IN_NAMESRV")
def delete_route(site):
    site.call("DELETE_TOPIC_IN_NAMESRV", {"topic": "Probe"})
    return "4 queues", None


@case("WIPE_WRITE_PERM_OF_BROKER", "ADD_WRITE_PERM_OF_BROKER")
def close_and_open_routes(site):
    site.call("WIPE_WRITE_PERM_OF_BROKER", {"brokerName": "broker-a"})
    added = site.call("ADD_WRITE_PERM_OF_BROKER", {"brokerName": "broker-a"})
    return "0", added.fields["addTopicCount"]


@case("REPLICA_RETIRE", "FORGET_BROKER")
def forget_a_node(site):
    node = site.cluster.node(brokerId=2, brokerRole="SLAVE")
    wait_settled(site.cluster, [site.master, site.slave, node])
    node.stop()
    site.cluster.nameservers[0].wait_dropped(node)
    site.cluster.cli("broker", "forget", node.address)
    return "known", None


@case("ADMIT_BROKER")
def take_a_group_back(site):
    broker = PlayedBroker(site.cluster.nameservers[0], 1, name="broker-b")
    broker.register().ok()
    broker.call(Request.UNREGISTER_BROKER).ok()
    site.call("FORGET_BROKER", {"brokerName": "broker-b"})
    broker.register()
    site.call("ADMIT_BROKER", {"brokerName": "broker-b"})
    return "forgotten", "known"


@case("REPLICA_FENCE", "REPLICA_PROMOTE")
def promote_and_go_back(site):
    for node in site.slave, site.master:
        wait_settled(site.cluster, [site.master, site.slave])
        site.cluster.cli("promote", node.address)
    wait_settled(site.cluster, [site.master, site.slave])


IN_CONTROLLER_MODE = {"CONTROLLER_ELECT_MASTER", "REPLICA_HAND_OVER", "REPLICA_RECOVER"}


@case("CHANGE_QUOTA")
def change_quota(site):
    site.cluster.cli("quota", "set", "group", "billing", "receiveMessages=500")
    site.cluster.cli("quota", "set", "group", "billing", "receiveMessages=900")
    return '"receiveMessages":500', '"receiveMessages":900'


def test_every_row_that_may_change_something_is_audited_and_has_a_case():
    """A new request that changes something needs NEEDS_ADMIN or NEEDS_RIGHT, and a case above."""
    assert len(ROWS) == sum(len(re.findall(r'",\s+NEEDS_', text)) for text in TEXTS.values()) > 100
    assert set(CHANGES) == {name for names in CASES for name in names} | IN_CONTROLLER_MODE
    assert {row.name for row in ROWS if row.needs == "MEMBER"} == SERVERS_OWN
    reading = [row for row in ROWS if row.needs in ("ADMIN_READ", "ACCOUNT")]
    assert [row.name for row in reading if re.search("WRITES|APPENDS|CHANGES", row.flags)] == []


def has_values(entries, before, after):
    def fits(value, text):
        return value is None if text is None else text in (value or "")

    changes = [change for each in entries for change in each["changes"]]
    return any(fits(c.get("before"), before) and fits(c.get("after"), after) for c in changes)


@pytest.mark.parametrize("names", CASES, ids=lambda names: names[0].lower())
def test_a_change_is_audited(site, names):
    earlier = {each["id"] for each in audit(site.cluster)}
    values = CASES[names](site)
    operations = {CHANGES[name].operation for name in names}

    def audited():
        new = [each for each in audit(site.cluster) if each["id"] not in earlier]
        done = [e for e in new if e["operation"] in operations and e["outcome"] == "done"]
        is_whole = {each["operation"] for each in done} == operations
        return is_whole and (not values or has_values(done, *values)) and done

    for each in wait_until(audited, "the entries"):
        assert each["account"] == ADMIN[0] and each["from"].startswith("127.0.0.1:")
    assert "s3cret" not in json.dumps(audit(site.cluster))


def test_each_refusal_is_audited_wherever_it_was_refused(site):
    expected = []
    for row in CHANGES.values():
        server = site.nameserver if row.on_nameserver else site.slave
        with server.connect(GUEST, source="127.0.0.9") as guest:
            assert guest.call(CODES[row.name], {"topic": "T"}).code == Response.NO_PERMISSION
        expected.append((row.operation, "refused", "127.0.0.9", "T"))

    def refusals():
        found = audit(site.cluster, "--account", GUEST[0])
        assert all("not an admin" in each["why"] for each in found)
        return sorted(
            (e["operation"], e["outcome"], e["from"].split(":")[0], e["arguments"]["topic"])
            for e in found
        )

    wait_until(lambda: refusals() == sorted(expected), "the refusals")


def test_requests_that_claim_to_read_append_nothing(site):
    fields = {"topic": "Orders", "consumerGroup": "billing", "group": "billing", "queueId": 0}
    fields |= {"username": "new", "subject": "User:new", "offset": 0, "index": 0, "count": 1}
    wait_settled(site.cluster, [site.master, site.slave])

    def append_nothing():
        before = status(site.cluster, site.master)["nodes"][site.master.address]["end"]
        for row in ROWS:
            if row.needs == "ADMIN_READ" and not row.on_nameserver:
                site.master.client.call(CODES[row.name], fields)
        return status(site.cluster, site.master)["nodes"][site.master.address]["end"] == before

    wait_until(append_nothing, "a quiet log")


def test_a_forwarded_change_is_audited_once_with_the_clients_address(site):
    with site.slave.connect(source="127.0.0.8") as client:
        client.delete_topic("Forwarded")
    site.slave.client.call(CODES["CLEAN_UNUSED_TOPIC"], {"after": "Forwarded"}).ok()
    wait_until(lambda: len(audit(site.cluster, "Forwarded")) > 1, "the slave's later entry")
    first, _ = audit(site.cluster, "Forwarded")
    assert first["from"].startswith("127.0.0.8:") and first["server"] == site.master.address


def test_an_operators_decision_of_a_transaction_is_audited(site):
    send_half(site.master.client, "Orders", "undecided", {"UNIQ_KEY": "CD" * 16})
    site.cluster.cli("transactions", "--roll-back", "CD" * 16)
    assert "end transaction" in [each["operation"] for each in audit(site.cluster, "CD" * 16)]


def test_the_console_names_its_user_and_shows_the_audit_to_admins(site):
    alice = create_account(site.master.client, "alice", userType="Super")
    wish = {"topic": "FromConsole", "queues": "1"}
    assert post(site.nameserver, "/api/create-topic", wish, GUEST).status == 403
    post(site.nameserver, "/api/create-topic", wish, alice).json()
    assert get(site.nameserver, "/api/audit", account=GUEST).status == 403

    def shown():
        rows = get(site.nameserver, "/api/audit", account=alice).json()
        seen = {(r["entry"]["operation"], r["entry"].get("account")) for r in rows}
        has_both = {("/api/create-topic", "alice"), ("/api/create-topic", GUEST[0])} <= seen
        return has_both and next(row for row in rows if row["entry"]["operation"] == "put topic")

    row = wait_until(shown, "both entries")
    assert row["entry"]["arguments"]["onBehalfOf"].startswith("alice from 127.0.0.1:")
    assert row["lines"][0].startswith("topic FromConsole: (none) -> ")


def test_the_command_shows_what_differs_and_keeps_text_harmless(site):
    site.master.client.create_topic("Shown", 1)
    site.master.client.create_topic("Shown", 1, perm=4)
    site.master.client.call(Request.UPDATE_AND_CREATE_TOPIC, {"topic": "Shown\x1b[2J\u202e\n"})
    printed = site.cluster.cli("audit", "Shown").stdout
    assert f"put topic  done  by {ADMIN[0]} from 127.0.0.1:" in printed
    assert "    topic Shown: perm 6 -> 4\n" in printed
    assert "put topic  refused" in printed and not {"\x1b", "\u202e"} & set(printed)
    assert len(site.cluster.cli("audit", "Shown", "--json", "-c", 1).stdout.splitlines()) == 1
    assert site.cluster.cli("audit", "Shown", "--until", "1h").stdout == ""


def test_entries_outlast_failovers_and_retention(cluster):
    cluster.defaults |= acl_settings(cluster.folder)
    nodes = controlled_group(cluster, **EXPIRE_AT_ONCE)
    nodes[0].client.create_topic("Early", 1)
    nameserver = cluster.nameservers[0]
    successor = next(n for n, at in nameserver.members().items() if at == nodes[1].address)
    fields = {"clusterName": "DefaultCluster", "brokerName": "broker-a", "brokerId": successor}
    nameserver.client.call(Request.CONTROLLER_ELECT_MASTER, fields).ok()
    assert wait_settled(cluster, nodes) is nodes[1]
    nodes[2].client.call(CODES["REPLICA_RECOVER"], {"brokerName": "other", "term": 1})
    nodes[1].client.send_many("Early", [bytes(100_000)] * 25)
    wait_until(lambda: nodes[0].client.min_offset("Early") > 0, "the first segment to expire")
    wanted = {"put topic", *(CHANGES[name].operation for name in IN_CONTROLLER_MODE)}
    wait_until(lambda: wanted <= {e["operation"] for e in audit(cluster)}, "the entries")

    fail_over(cluster, [nodes[1], nodes[0], nodes[2]])
    entries = wait_until(lambda: audit(cluster), "the new master's audit")
    assert wanted <= {each["operation"] for each in entries}
    assert has_values(entries, nodes[0].address, nodes[1].address)


def test_the_entries_of_a_drained_group_outlast_it(cluster):
    cluster.node()
    leaving = cluster.node(brokerName="broker-b")
    leaving.client.create_topic("OnlyThere", 1)
    for _ in range(2):
        cluster.cli("broker", "drain", "broker-b", "--grace", 0)
    assert len([e for e in audit(cluster) if e["server"] == leaving.address]) > 1
    before = audit(cluster, "OnlyThere")
    leaving.stop()
    wait_until(lambda: cluster.cli("broker", "forget", "broker-b", check=False).returncode == 0)
    assert audit(cluster, "OnlyThere") == before and before[0]["server"] == leaving.address


def test_a_change_is_never_in_the_log_without_its_entry(site):
    site.master.client.create_topic("Announced", 1)
    topics = [record.topic for record in site.master.commitlog() if b"Announced" in record.body]
    assert topics[:2] == ["rmq_sys_gantry_audit", "rmq_sys_gantry_topics"]


def flood(node, count):
    stranger = node.connect(("nobody", "wrong-s3cret"))
    fields = {f"field{number}": "x" * 1000 for number in range(20)}
    for _ in range(count // 200):
        for opaque in [stranger.start(Request.DELETE_TOPIC_IN_BROKER, fields) for _ in range(200)]:
            assert stranger.finish(opaque).code == Response.NO_PERMISSION


def test_a_stranger_can_neither_fill_the_log_nor_hide_an_accounts_refusal(cluster):
    cluster.defaults |= acl_settings(cluster.folder)
    node = cluster.node()
    flood(node, 2000)
    node.connect(GUEST).call(Request.DELETE_TOPIC_IN_BROKER, {"topic": "Mine"})
    assert status(cluster, node)["nodes"][node.address]["end"] < 300_000
    assert len(audit(cluster, "--account", GUEST[0])) == 1
    assert "nobody" not in json.dumps(audit(cluster)), "it may be a secret in the wrong place"


@pytest.mark.long
def test_refusals_that_are_held_back_are_counted_and_old_entries_make_room(cluster):
    cluster.defaults |= acl_settings(cluster.folder)
    node = cluster.node()
    node.client.create_topic("ByAdmin", 1)
    flood(node, 2000)

    def counted():
        return sum(1 + e.get("others", 0) for e in audit(cluster) if e["outcome"] == "refused")

    wait_until(lambda: counted() == 2000, "every refusal to be counted")
    team = node.connect(create_account(node.client, "team", entry("Topic:t*", "Create")))
    for number in range(3000):
        team.create_topic("t", 1 + number % 100, topicSysFlag=number)
    kept = audit(cluster, "--account", "team")
    assert 500 < len(kept) < 2000 and kept[-1]["arguments"]["topicSysFlag"] == "2999"
    assert audit(cluster, "ByAdmin")
