"""Topics, groups, settings, runtime figures and the node's own log."""

import re

import pytest
from harness import Refused, Request, Response, wait_until

TOPIC, GROUP = "Orders", "billing"


def test_a_topic_is_routable_as_soon_as_it_is_created_or_changed(nameserver, node):
    for queues, perm in ((3, 6), (5, 4)):
        node.client.create_topic(TOPIC, queues, perm)
        [routed] = nameserver.route(TOPIC)["queueDatas"]
        assert (routed["writeQueueNums"], routed["perm"]) == (queues, perm)
    stored = node.restart(kill=True).client.call(Request.GET_TOPIC_CONFIG, {"topic": TOPIC})
    assert (stored.ok().json()["readQueueNums"], stored.json()["perm"]) == (5, 4)


@pytest.mark.parametrize("topic", ["../up", "T" * 128, "SCHEDULE_TOPIC_XXXX"])
def test_a_topic_with_a_bad_or_reserved_name_is_not_created(client, topic):
    before = client.topics()
    with pytest.raises(Refused):
        client.create_topic(topic, queues=2)
    assert client.topics() == before


def test_a_deleted_topic_leaves_no_messages_or_offsets_to_its_successor(node):
    client = node.client
    client.send_many(TOPIC, ["old"] * 3)
    client.commit(GROUP, TOPIC, 0, 3)
    client.delete_topic(TOPIC)
    assert TOPIC not in client.topics()
    assert client.try_pull(TOPIC).code == Response.TOPIC_NOT_EXIST

    client.create_topic(TOPIC)
    assert client.send(TOPIC, "new").queue_offset == 0
    for _ in range(2):
        assert client.pull(TOPIC).bodies == [b"new"]
        assert client.committed(GROUP, TOPIC) is None
        client = node.restart(kill=True).client


def test_a_group_is_created_kept_and_deleted_with_its_offsets(node):
    node.client.send(TOPIC, "m")
    node.client.create_group(GROUP, retryMaxTimes=3)
    node.client.commit(GROUP, TOPIC, 0, 1)
    client = node.restart(kill=True).client
    assert client.groups()[GROUP]["retryMaxTimes"] == 3

    client.call(Request.DELETE_SUBSCRIPTIONGROUP, {"groupName": GROUP, "cleanOffset": True}).ok()
    client = node.restart(kill=True).client
    assert GROUP not in client.groups()
    assert client.committed(GROUP, TOPIC) is None


def test_statistics_show_each_queue_and_a_groups_lag(client):
    client.create_topic(TOPIC, queues=2)
    client.send_many(TOPIC, ["m"] * 5, queue=1)
    client.commit(GROUP, TOPIC, 1, 2)
    queue = ("broker-a", 1, TOPIC)
    table = client.call(Request.GET_TOPIC_STATS_INFO, {"topic": TOPIC}).ok().json()["offsetTable"]
    assert (len(table), table[queue]["minOffset"], table[queue]["maxOffset"]) == (2, 0, 5)
    progress = client.call(Request.GET_CONSUME_STATS, {"consumerGroup": GROUP}).ok().json()
    row = progress["offsetTable"][queue]
    assert (row["brokerOffset"], row["consumerOffset"]) == (5, 2)


def test_a_live_setting_changes_and_a_path_does_not(node, client):
    assert client.settings()["brokerName"] == "broker-a"
    client.call(Request.UPDATE_BROKER_CONFIG, body="maxMessageSize=10\n").ok()
    assert client.settings()["maxMessageSize"] == "10"
    assert client.try_send(TOPIC, "x" * 11).code == Response.MESSAGE_ILLEGAL

    for key, value in (("storePathRootDir", node.folder / "other"), ("maxMessageSize", "many")):
        answer = client.call(Request.UPDATE_BROKER_CONFIG, body=f"{key}={value}\n")
        assert answer.code != Response.SUCCESS
        assert key in answer.remark
    assert client.settings()["storePathRootDir"] == str(node.store)
    assert client.settings()["maxMessageSize"] == "10"


def test_runtime_info_follows_the_log(client):
    sent = client.send_many(TOPIC, ["m"] * 5)
    info = client.runtime_info()
    assert int(info["commitLogMaxOffset"]) > sent[-1].log_offset
    assert int(info["msgPutTotalTodayNow"]) == 5
    assert 0 < float(info["commitLogDiskRatio"]) <= 1


def test_an_unknown_request_is_answered_as_unsupported(client):
    answer = client.call(8999)
    assert answer.code == Response.REQUEST_CODE_NOT_SUPPORTED
    assert "8999" in answer.remark
    client.send(TOPIC, "the connection still works")


def test_the_vip_port_serves_too(node):
    with node.connection_type(f"127.0.0.1:{node.port - 2}") as client:
        client.send(TOPIC, "m")
    assert node.client.pull(TOPIC).bodies == [b"m"]


def test_a_node_is_routable_when_ready_and_unroutable_when_stopped(nameserver, node):
    assert nameserver.members() == {0: node.address}
    node.stop()
    wait_until(lambda: nameserver.members() == {}, "the node to leave the routes")


def test_start_up_prints_the_address_and_the_guarantee(cluster):
    sentences = set()
    for number, settings in enumerate(
        [{}, {"flushDiskType": "ASYNC_FLUSH"}, {"brokerRole": "SYNC_MASTER"}]
    ):
        node = cluster.node(brokerName=f"broker-{number}", **settings)
        assert f" ready on {node.address}" in node.log()
        sentences.add(node.wait_for_log(r"[^\n:]*(acknowledge|SEND_OK).*")[0])
    assert len(sentences) == 3
    assert all(re.search("disk|sync", sentence) for sentence in sentences)


def test_the_log_goes_to_stderr_or_to_a_file_that_is_rotated(cluster, node):
    assert " INFO " in node.log()
    folder = cluster.folder / "logs"
    folder.mkdir()
    with open(folder / "broker.log", "wb") as full:
        full.truncate(64 << 20)

    node.restart(brokerLogDir=folder).stop()
    assert " INFO " not in node.log()
    assert (folder / "broker.log.1").stat().st_size >= 64 << 20
    assert f"ready on {node.address}" in (folder / "broker.log").read_text()
