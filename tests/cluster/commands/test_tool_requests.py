"""The edges of what Apache's tools ask, without a JVM."""

import time

import pytest
from harness import Request, Response, wait_until
from harness.groups import EXPIRE_AT_ONCE, wait_settled

BUILT_IN = ["TBW102", "BenchmarkTest", "DefaultCluster", "broker-a", "DefaultCluster_REPLY_TOPIC"]


def put_topic(client, name):
    fields = {"topic": name, "readQueueNums": 7, "writeQueueNums": 7}
    return client.call(Request.UPDATE_AND_CREATE_TOPIC, fields)


def test_built_in_topics_change_only_with_the_guard_off(node, client):
    before = client.topics()
    for name in BUILT_IN:
        answer = put_topic(client, name)
        assert answer.code == Response.INVALID_PARAMETER and "built in" in answer.remark
    assert client.topics() == before
    node.restart(validateSystemTopicWhenUpdateTopic=False)
    put_topic(node.client, "TBW102").ok()
    assert node.client.topics()["TBW102"]["readQueueNums"] == 7


def test_the_template_cannot_be_made_where_auto_creation_is_off(cluster):
    client = cluster.node(autoCreateTopicEnable=False).client
    assert put_topic(client, "TBW102").code == Response.INVALID_PARAMETER


@pytest.mark.parametrize("count", [0, 3])
def test_a_pull_at_a_negative_offset_is_moved_to_the_start(client, count):
    client.create_topic("Orders", 1)
    client.send_many("Orders", ["order"] * count)
    answer = client.try_pull("Orders", offset=-1, wait_ms=20000)
    assert (answer.code, answer.fields["nextBeginOffset"]) == (Response.PULL_OFFSET_MOVED, "0")


def test_a_list_with_a_bad_item_changes_nothing(client):
    bad_topics = [
        {"topicName": "TBW102"},
        {"topicName": "no spaces"},
        {"topicName": "B", "readQueueNums": -1},
        {"topicName": "B", "perm": "all"},
        {"topicName": "B", "attributes": {"+queue.type": "BatchCQ"}},
        {"topicName": "B", "attributes": {"message.type": "FIFO,+dedup.window.ms=5"}},
        7,
    ]
    for bad in bad_topics:
        body = {"topicConfigList": [{"topicName": "A"}, bad]}
        assert client.call(Request.UPDATE_AND_CREATE_TOPIC_LIST, body=body).code, bad
    for items in ([{"groupName": "a"}, {"groupName": "no spaces"}], [], "a", [{}] * 10001):
        body = {"groupConfigList": items}
        assert client.call(Request.UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST, body=body).code
    assert "A" not in client.topics() and "a" not in client.groups()


def test_a_rate_is_zero_only_for_what_exists(client):
    def ask(name, key):
        return client.call(Request.VIEW_BROKER_STATS_DATA, {"statsName": name, "statsKey": key})

    client.create_topic("Idle")
    assert ask("TOPIC_PUT_NUMS", "Idle").ok().json()["statsMinute"] == {"sum": 0, "tps": 0}
    for name, key in [
        ("TOPIC_PUT_NUMS", "Absent"),
        ("GROUP_GET_NUMS", "Idle"),
        ("GROUP_GET_NUMS", "Idle@absent"),
        ("BROKER_PUT_NUMS", "OtherCluster"),
        ("GROUP_GET_LATENCY", "Idle"),
    ]:
        assert ask(name, key).code == Response.SYSTEM_ERROR


def test_all_groups_statistics_and_entries_come_from_a_cold_store(node):
    node.client.create_topic("Orders", 2)
    sent = node.client.send_many("Orders", "abcde")
    for offset in range(1, 5):
        node.client.commit(f"group-{offset}", "Orders", 0, offset)
    node.restart()
    answer = node.client.call(Request.GET_BROKER_CONSUME_STATS).ok().json()
    assert (answer["totalDiff"], len(answer["consumeStatsList"])) == (4 + 3 + 2 + 1, 4)

    node.restart()
    fields = {"topic": "Orders", "queueId": 0, "index": 3, "count": 10}
    entries = node.client.call(Request.QUERY_CONSUME_QUEUE, fields).ok().json()["queueData"]
    assert [entry["physicOffset"] for entry in entries] == [one.log_offset for one in sent[3:]]
    for change in ({"index": 5}, {"queueId": 1}):
        answer = node.client.call(Request.QUERY_CONSUME_QUEUE, fields | change)
        assert answer.ok().json()["queueData"] == []


def test_expired_segments_go_on_request_and_others_stay(cluster):
    far_hour = f"{(time.localtime().tm_hour + 12) % 24:02}"
    settings = {"deleteWhen": far_hour, "diskMaxUsedSpaceRatio": 95}
    settings |= {"mappedFileSizeCommitLog": 32768, "fileReservedTime": 1}
    nodes = cluster.group(**EXPIRE_AT_ONCE | settings)
    master = nodes[0]

    def starts():
        return {int(node.client.runtime_info()["commitLogMinOffset"]) for node in nodes}

    def fill():
        master.client.send_many("Orders", ["x" * 1000] * 100)
        wait_settled(cluster, nodes)

    fill()
    master.client.call(Request.DELETE_EXPIRED_COMMITLOG).ok()
    fill()
    master.client.call(Request.UPDATE_BROKER_CONFIG, body=b"fileReservedTime=0").ok()
    fill()
    assert starts() == {0}
    for node in nodes:
        node.client.call(Request.DELETE_EXPIRED_COMMITLOG).ok()
    wait_until(lambda: min(starts()) > 250_000)


def test_a_nameserver_without_records_is_no_controller(nameserver, node):
    answer = nameserver.client.call(Request.CONTROLLER_GET_METADATA_INFO)
    assert "enableControllerInNamesrv" in answer.remark
    fields = {"clusterName": "DefaultCluster", "brokerName": "broker-a", "brokerId": 0}
    assert nameserver.client.call(Request.CONTROLLER_ELECT_MASTER, fields).code
    for body in (b'["broker-a"]', b"[]", b"{}", b"[7]", b"["):
        assert nameserver.client.call(Request.CONTROLLER_GET_SYNC_STATE_DATA, body=body).code
