"""Faults that users have met in other brokers, as they would show to a client."""

import json

import pytest
from harness import Request, Response
from harness.records import crc

TOPIC = "Orders"
GO_CLIENT = {"language": "GO", "version": 317}


def overwrite_log(node, offset, data):
    with open(node.store / "commitlog" / f"{0:020}", "r+b") as segment:
        segment.seek(offset)
        segment.write(data)


@pytest.mark.parametrize("kill", [False, True])
def test_a_batch_whose_records_carry_crc_0_survives_a_restart(node, kill):
    node.client.send_batch(TOPIC, ["a", "b", "c"])
    node.client.send(TOPIC, "d")
    records = node.restart(kill).client.read_queue(TOPIC)
    assert [record.body for record in records] == [b"a", b"b", b"c", b"d"]
    assert all(record.body_crc == crc(record.body) for record in records)


def test_the_last_property_keeps_its_value_without_a_final_separator(client):
    client.send_batch(TOPIC, [("a", "KEYS\x01k\x02TAGS\x01blue"), ("b", "TAGS\x01red")])
    client.send(TOPIC, "c", properties="TAGS\x01red")
    tags = [record.properties["TAGS"] for record in client.read_queue(TOPIC)]
    assert tags == ["blue", "red", "red"]
    assert client.pull(TOPIC, tags="red").bodies == [b"b", b"c"]


@pytest.mark.parametrize(
    "oversized", ["x" * 70_000, ("x", {"long": "y" * 32_750})], ids=["body", "properties"]
)
def test_one_oversized_record_refuses_the_whole_batch(cluster, oversized):
    client = cluster.node(maxMessageSize=65_536).client
    client.create_topic(TOPIC)
    assert client.try_batch(TOPIC, ["a", oversized, "c"]).code == Response.MESSAGE_ILLEGAL
    assert client.send(TOPIC, "first").queue_offset == 0


def test_a_time_search_finds_the_first_of_one_millisecond_across_two_queue_files(cluster):
    client = cluster.node(mappedFileSizeConsumeQueue=10 * 20).client
    client.send(TOPIC, "early")
    while (sent := client.send_batch(TOPIC, ["m"] * 15)).queue_offset < 100:
        pass
    times = [record.store_ms for record in client.read_queue(TOPIC)]
    assert len(set(times[sent.queue_offset :])) == 1
    for time_ms in set(times):
        assert client.offset_at(TOPIC, 0, time_ms) == times.index(time_ms)


def test_a_last_record_with_a_whole_body_and_torn_properties_is_dropped(cluster):
    # A nameserver might hear that the record was acknowledged, which a torn one never is.
    node = cluster.node(checkpointInterval=3_600_000, namesrvAddr=None)
    node.client.send(TOPIC, "whole")
    sent = node.client.send(TOPIC, "torn", properties={"note": "n" * 100})
    record = node.client.view(sent.log_offset)
    node.kill()
    overwrite_log(node, record.log_offset + len(record.raw) - 60, bytes(60))

    client = node.start().client
    assert client.pull(TOPIC).bodies == [b"whole"]
    assert client.send(TOPIC, "next").queue_offset == 1


def test_a_stale_record_with_a_good_crc_at_the_wrong_offset_ends_the_log(node):
    stale = node.client.view(node.client.send(TOPIC, "once").log_offset)
    node.kill()
    last = node.commitlog()[-1]
    end = last.log_offset + len(last.raw)
    overwrite_log(node, end, stale.raw)
    assert node.commitlog()[-1] == stale

    client = node.start().client
    assert client.send(TOPIC, "next").queue_offset == 1
    assert client.pull(TOPIC).bodies == [b"once", b"next"]
    assert [record.body for record in node.commitlog()].count(b"once") == 1


def test_old_go_clients_get_routes_that_they_can_parse(cluster):
    master, slave = cluster.group()
    master.client.create_topic(TOPIC)
    lookup = cluster.nameservers[0].connect(**GO_CLIENT)
    text = lookup.call(Request.GET_ROUTEINFO_BY_TOPIC, {"topic": TOPIC}).ok().body.decode()

    # They cut the addresses at commas and at the first colon, and read the queues as strict JSON.
    entries = text.split('"brokerAddrs":{')[1].split("}")[0].replace('"', "").split(",")
    addresses = dict(entry.split(":", 1) for entry in entries)
    assert addresses == {"0": master.address, "1": slave.address}
    queues, _ = json.JSONDecoder().raw_decode(text.split('"queueDatas":')[1])
    assert [(queue["brokerName"], queue["writeQueueNums"]) for queue in queues] == [("broker-a", 4)]
