"""Routes, liveness and key-value settings, with brokers played by the test."""

import json
import zlib

import pytest
from harness import Request, Response, holds_for, wait_until
from harness.faults import Disk
from harness.nameserving import PlayedBroker

OLD_TERM = 604
REGISTER_TOPIC, LIST_KV, CLUSTER_TOPICS, SYSTEM_TOPICS = 217, 219, 224, 304
UPDATE_CONFIG, GET_CONFIG, GROUP_MEMBERS = 318, 319, 901
GO_VERSION = 317


def topics(nameserver, code=Request.GET_ALL_TOPIC_LIST_FROM_NAMESERVER, **fields):
    return sorted(nameserver.client.call(code, fields).ok().json()["topicList"])


def queues(nameserver, topic, field="writeQueueNums"):
    return {each["brokerName"]: each[field] for each in nameserver.route(topic)["queueDatas"]}


def kv(nameserver, code, key="k", namespace="space", **fields):
    return nameserver.client.call(code, {"namespace": namespace, "key": key, **fields})


@pytest.mark.parametrize("compressed", [False, True])
def test_a_registration_makes_topics_routable(nameserver, compressed):
    master, slave = PlayedBroker(nameserver, 1), PlayedBroker(nameserver, 2)
    many = [f"Topic{number}" for number in range(3000)]
    assert "masterAddr" not in master.register(many, 8, compressed=compressed).ok().fields
    told = slave.register(brokerId=1).ok().fields
    assert (told["masterAddr"], told["haServerAddr"]) == (master.address, "127.0.0.1:101")

    group = {"brokerName": "broker-a", "cluster": "DefaultCluster"}
    group["brokerAddrs"] = {"0": master.address, "1": slave.address}
    counts = {"readQueueNums": 8, "writeQueueNums": 8, "perm": 6, "topicSysFlag": 0}
    assert nameserver.route("Topic2999") == {
        "brokerDatas": [group],
        "filterServerTable": {},
        "queueDatas": [{"brokerName": "broker-a", **counts}],
    }
    assert nameserver.cluster_info() == {
        "brokerAddrTable": {"broker-a": group},
        "clusterAddrTable": {"DefaultCluster": ["broker-a"]},
    }
    assert slave.call(GROUP_MEMBERS).json() == {"brokerMemberGroup": group}
    assert topics(nameserver) == sorted(many)
    assert nameserver.route("Other") is None


def test_nothing_overtakes_a_large_registration(nameserver):
    broker = PlayedBroker(nameserver, 1)
    start, finish = broker.connection.start, broker.connection.finish

    def start_registering(names, count):
        table = {name: {"writeQueueNums": count, "perm": 6} for name in names}
        body = {"topicConfigSerializeWrapper": {"topicConfigTable": table}}
        return start(Request.REGISTER_BROKER, broker.fields, body)

    many = [f"Topic{number}" for number in range(10_000)]
    for opaque in [start_registering(many, 4), start_registering(["Topic7"], 8)]:
        finish(opaque).ok()
    assert queues(nameserver, "Topic7") == {"broker-a": 8}
    for opaque in [start_registering(many, 4), start(Request.UNREGISTER_BROKER, broker.fields)]:
        finish(opaque).ok()
    assert nameserver.route("Topic7") is None


def test_old_go_clients_get_bare_ids_and_new_clients_strict_json(nameserver):
    PlayedBroker(nameserver, 1).register().ok()
    PlayedBroker(nameserver, 2).register(brokerId=1).ok()
    go, fields = nameserver.connect(version=GO_VERSION, language="GO"), {"topic": "A"}
    body = go.call(Request.GET_ROUTEINFO_BY_TOPIC, fields).body
    assert b'"brokerAddrs":{0:"127.0.0.1:1",1:"127.0.0.1:2"}' in body
    strict = go.call(Request.GET_ROUTEINFO_BY_TOPIC, fields | {"acceptStandardJsonOnly": True})
    current = nameserver.client.call(Request.GET_ROUTEINFO_BY_TOPIC, fields)
    assert json.loads(strict.body) == json.loads(current.body)


def test_topics_span_groups_and_are_deleted_by_cluster(nameserver):
    PlayedBroker(nameserver, 1).register(["A", "B"], 2).ok()
    PlayedBroker(nameserver, 2, "broker-b", "Other").register(["A", "C"], 3).ok()
    assert queues(nameserver, "A") == {"broker-a": 2, "broker-b": 3}
    assert topics(nameserver, CLUSTER_TOPICS, cluster="Other") == ["A", "C"]
    assert topics(nameserver, SYSTEM_TOPICS) == ["DefaultCluster", "Other", "broker-a", "broker-b"]

    delete = Request.DELETE_TOPIC_IN_NAMESRV
    nameserver.client.call(delete, {"topic": "A", "clusterName": "Other"}).ok()
    assert queues(nameserver, "A") == {"broker-a": 2}
    nameserver.client.call(delete, {"topic": "A"}).ok()
    assert topics(nameserver) == ["B", "C"]


def test_only_a_masters_full_registration_removes_topics(nameserver):
    master, slave = PlayedBroker(nameserver, 1), PlayedBroker(nameserver, 2)
    master.register(["A", "B"]).ok()
    master.register(["C"]).ok()
    slave.register(["Stale"], brokerId=1, gantryFull=True).ok()
    route = {"queueDatas": [{"brokerName": "broker-a", "writeQueueNums": 9}]}
    master.call(REGISTER_TOPIC, route, topic="D").ok()
    assert topics(nameserver) == ["A", "B", "C", "D"]
    master.register(["B"], gantryFull=True).ok()
    assert topics(nameserver) == ["B"]


def test_a_slave_keeps_topics_routable_without_its_master(nameserver):
    master, slave = PlayedBroker(nameserver, 1), PlayedBroker(nameserver, 2)
    master.register().ok()
    slave.register(brokerId=1).ok()
    master.connection.close()
    wait_until(lambda: nameserver.members() == {1: slave.address})
    assert queues(nameserver, "A") == {"broker-a": 4}

    nameserver.restart()
    slave = PlayedBroker(nameserver, 2)
    slave.register(brokerId=1).ok()
    assert queues(nameserver, "A") == {"broker-a": 4}
    slave.call(Request.UNREGISTER_BROKER).ok()
    assert nameserver.route("A") is None
    assert nameserver.cluster_info() == {"brokerAddrTable": {}, "clusterAddrTable": {}}


@pytest.mark.parametrize("leaving", ["closes", "steps down"])
def test_what_a_slave_told_first_is_routed_once_its_master_has_gone(nameserver, leaving):
    master, slave = PlayedBroker(nameserver, 1), PlayedBroker(nameserver, 2)
    ours = {"gantryTerm": 1}
    master.register(["A", "Shrunk"], gantryFull=True, **ours).ok()
    slave.register(["A", "Deleted"], brokerId=1, gantryFull=True, **ours).ok()
    slave.register(["A"], brokerId=1, gantryFull=True, **ours).ok()
    slave.register(["A", "New"], 8, brokerId=1, **ours).ok()
    slave.register(["Shrunk"], 8, brokerId=1, **ours).ok()
    slave.register(["Shrunk"], 2, brokerId=1, **ours).ok()
    apache = PlayedBroker(nameserver, 3)
    apache.register(["A", "Lagging"], brokerId=2).ok()
    assert topics(nameserver) == ["A", "Shrunk"]
    assert queues(nameserver, "A", "readQueueNums") == {"broker-a": 4}

    if leaving == "closes":
        master.connection.close()
    else:
        master.register([], brokerId=3, **ours).ok()
    wait_until(lambda: 0 not in nameserver.members())
    assert topics(nameserver) == ["A", "New", "Shrunk"]
    readable = [queues(nameserver, each, "readQueueNums") for each in ("A", "New", "Shrunk")]
    assert readable == [{"broker-a": count} for count in (8, 8, 4)]
    assert queues(nameserver, "A") == {"broker-a": 4}


def test_an_old_term_cannot_take_id_0_back(nameserver):
    old, new, other = (PlayedBroker(nameserver, number) for number in (1, 2, 3))
    old.register(gantryTerm=1).ok()
    new.register(brokerId=1, gantryTerm=1).ok()
    new.register(["A", "New"], gantryTerm=2, gantryFull=True).ok()
    refusal = old.register(gantryTerm=1, gantryFull=True)
    assert refusal.code == OLD_TERM
    assert (refusal.fields["masterAddr"], refusal.fields["gantryTerm"]) == (new.address, "2")
    assert nameserver.members() == {0: new.address}
    assert topics(nameserver) == ["A", "New"]

    other.register(brokerId=2, gantryTerm=2).ok()
    new.call(Request.UNREGISTER_BROKER).ok()
    assert old.register(gantryTerm=1).code == OLD_TERM
    old.register(brokerId=1, gantryTerm=1).ok()
    assert nameserver.members() == {1: old.address, 2: other.address}


def test_an_apache_master_of_an_older_state_version_is_refused(nameserver):
    PlayedBroker(nameserver, 1).register(state=5).ok()
    assert PlayedBroker(nameserver, 2).register(state=4).code == OLD_TERM
    PlayedBroker(nameserver, 3).register(state=5).ok()
    assert nameserver.members() == {0: "127.0.0.1:3"}


def test_an_address_belongs_to_one_group(nameserver):
    PlayedBroker(nameserver, 1).register().ok()
    PlayedBroker(nameserver, 1, "renamed").register().ok()
    assert queues(nameserver, "A") == {"renamed": 4}


def test_routes_give_the_group_address_and_listings_the_real_one(nameserver):
    PlayedBroker(nameserver, 1).register(groupAddress="localhost:9").ok()
    assert nameserver.route("A")["brokerDatas"][0]["brokerAddrs"] == {"0": "localhost:9"}
    assert nameserver.members() == {0: "127.0.0.1:1"}


def test_heartbeats_keep_a_broker_and_silence_drops_it(cluster):
    nameserver = cluster.nameserver(scanNotActiveBrokerInterval=20)
    broker = PlayedBroker(nameserver, 1)

    def is_registered():
        return broker.call(Request.BROKER_HEARTBEAT).ok().fields["gantryRegistered"] == "true"

    broker.register(heartbeatTimeoutMillis=1500).ok()
    holds_for(2, is_registered)
    wait_until(lambda: not nameserver.members())
    assert not is_registered()


def test_a_broker_that_redialled_outlives_its_old_connection(nameserver):
    first, second = PlayedBroker(nameserver, 1), PlayedBroker(nameserver, 1)
    first.register().ok()
    second.register().ok()
    first.connection.close()
    holds_for(0.2, nameserver.members)


def test_the_data_version_is_known_only_after_a_whole_registration(nameserver):
    broker = PlayedBroker(nameserver, 1)

    def changed(counter):
        answer = broker.call(Request.QUERY_DATA_VERSION, {"counter": counter, "timestamp": 1})
        return answer.ok().fields["changed"] == "true"

    broker.register(["Single"]).ok()
    assert changed(1)
    broker.register().ok()
    assert not changed(1)
    assert changed(2)


def test_a_wiped_write_permission_lasts_until_the_topics_change(nameserver):
    broker = PlayedBroker(nameserver, 1)
    broker.register().ok()
    assert broker.call(Request.WIPE_WRITE_PERM_OF_BROKER).fields == {"wipeTopicCount": "2"}
    broker.register().ok()
    assert queues(nameserver, "A", "perm") == {"broker-a": 4}
    assert broker.call(Request.ADD_WRITE_PERM_OF_BROKER).fields == {"addTopicCount": "2"}
    assert queues(nameserver, "A", "perm") == {"broker-a": 6}
    broker.call(Request.WIPE_WRITE_PERM_OF_BROKER).ok()
    broker.register(counter=2).ok()
    assert queues(nameserver, "A", "perm") == {"broker-a": 6}


def test_a_bad_registration_names_its_cause_and_changes_nothing(nameserver):
    broker = PlayedBroker(nameserver, 1)

    def packed(body):
        return broker.call(Request.REGISTER_BROKER, body, compressed=True)

    for answer, cause in [
        (broker.register(bodyCrc32=5), "bodyCrc32"),
        (broker.register(brokerId="x"), "brokerId"),
        (broker.register(brokerAddr="a:1,b:2"), "brokerAddr"),
        (broker.register(brokerName=None), "brokerName"),
        (broker.call(Request.REGISTER_BROKER, b'{"topic'), "bad JSON"),
        (packed(b"not zlib"), "damaged"),
        (packed(zlib.compress(b"\0\0\0\2{}\x7f\0\0\0")), "topic 1"),
        (packed(zlib.compress(bytes(65 << 20), 1)), "inflates"),
    ]:
        assert answer.code == Response.SYSTEM_ERROR
        assert cause in answer.remark
    assert not nameserver.members()


def test_key_value_settings_survive_a_kill_in_apaches_file(nameserver):
    value = 'a "b"\n\u4e2d'
    kv(nameserver, Request.PUT_KV_CONFIG, value=value).ok()
    kv(nameserver, Request.PUT_KV_CONFIG, "gone", value="x").ok()
    kv(nameserver, Request.DELETE_KV_CONFIG, "gone").ok()
    nameserver.restart(kill=True)
    assert kv(nameserver, Request.GET_KV_CONFIG).fields["value"] == value
    assert kv(nameserver, Request.GET_KV_CONFIG, "gone").code == Response.QUERY_NOT_FOUND
    assert kv(nameserver, LIST_KV).json() == {"table": {"k": value}}
    saved = json.loads((nameserver.store / "kvConfig.json").read_bytes())
    assert saved == {"configTable": {"space": {"k": value}}}


def test_a_value_that_cannot_be_saved_is_refused_and_unseen(cluster):
    nameserver = cluster.nameserver(start=False)
    disk = Disk(nameserver, only="kvConfig")
    nameserver.start()
    kv(nameserver, Request.PUT_KV_CONFIG, value="old").ok()
    disk.fail_writes(28)
    assert "No space" in kv(nameserver, Request.PUT_KV_CONFIG, value="new").remark
    disk.heal()
    kv(nameserver, Request.PUT_KV_CONFIG, "other", value="x").ok()
    assert kv(nameserver, Request.GET_KV_CONFIG).fields["value"] == "old"


def test_a_damaged_key_value_file_stops_start_up(nameserver):
    kv(nameserver, Request.PUT_KV_CONFIG, value="v").ok()
    nameserver.stop()
    (nameserver.store / "kvConfig.json").write_text('{"configTable":{')
    assert nameserver.start(wait=False).wait() == 1
    assert "kvConfig.json: bad JSON" in nameserver.log()


def test_ordered_topics_reach_brokers_and_on_request_routes(nameserver):
    kv(nameserver, Request.PUT_KV_CONFIG, "A", "ORDER_TOPIC_CONFIG", value="broker-a:4").ok()
    assert PlayedBroker(nameserver, 1).register().json() == {"table": {"A": "broker-a:4"}}
    assert "orderTopicConf" not in nameserver.route("A")
    assert nameserver.client.call(UPDATE_CONFIG, body="kvConfigPath=x").code != Response.SUCCESS
    nameserver.client.call(UPDATE_CONFIG, body="orderMessageEnable=true").ok()
    assert b"orderMessageEnable=true\n" in nameserver.client.call(GET_CONFIG).body
    assert nameserver.route("A")["orderTopicConf"] == "broker-a:4"


@pytest.mark.jvm
@pytest.mark.parametrize("version", [pytest.param("4.9.7", marks=pytest.mark.long), "5.5.0"])
def test_apaches_broker_registers_compressed(cluster, nameserver, version):
    broker = cluster.apache_broker(version, compressedRegister=True)
    wait_until(lambda: nameserver.route("TBW102"))
    broker.client.create_topic("Orders", 3)
    wait_until(lambda: nameserver.route("Orders"))
    assert queues(nameserver, "Orders") == {"broker-a": 3}
    assert nameserver.members() == {0: broker.address}
    broker.kill()
    wait_until(lambda: not nameserver.members())


@pytest.mark.jvm
@pytest.mark.long
def test_a_group_can_be_created_under_a_nameserver_that_ignores_unknown_requests(cluster):
    cluster.apache_nameserver("4.9.7")
    client = cluster.node().client
    client.create_group("billing", retryMaxTimes=3)
    assert client.groups()["billing"]["retryMaxTimes"] == 3
