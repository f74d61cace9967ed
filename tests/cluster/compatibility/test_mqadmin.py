"""Apache RocketMQ's own mqadmin, from one JVM for each version."""

import contextlib
import re
import time
from pathlib import Path

import pytest
from harness import Cluster, Request, Response, parse_fastjson, wait_until
from harness.access import ROOT, secured_settings
from harness.client import now_ms
from harness.cluster import wait_writable
from harness.drivers import JAVA_4, JAVA_5
from harness.mqadmin import Mqadmin
from harness.sdk import OK, Sdk

pytestmark = pytest.mark.jvm
EVERYWHERE = "-c DefaultCluster"
# mqadmin first takes any id for an address. This one's is loopback, with an impossible port.
UNIQUE_KEY = "7F000001FFFFFFFF0000000000000001"


class Site(Mqadmin):
    """A master with a slave, and the JVM that runs mqadmin and the clients that it looks at."""

    def __init__(self, cluster, version):
        self.modern = version == JAVA_5
        self.master, self.slave = cluster.group()
        self.client, self.nameserver = self.master.client, cluster.nameservers[0]
        super().__init__(cluster, version)

    def topic(self, name, bodies=(), queues=1):
        self.client.create_topic(name, queues)
        return self.client.send_many(name, bodies)


@pytest.fixture(scope="module", params=[JAVA_4, JAVA_5])
def site(request, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("mqadmin")) as cluster:
        yield Site(cluster, request.param)


@pytest.fixture(scope="module")
def consumer(site):
    """The group `running`, which has consumed the three messages of `Live`."""
    site.client.create_topic("Live", 1)
    labels = {"UNIQ_KEY": UNIQUE_KEY, "KEYS": "order-1 customer-7", "TAGS": "paid"}
    site.first = site.client.send("Live", "first", properties=labels)
    site.client.send_many("Live", ["second", "third"])
    run = site.driver.start("Consume", topic="Live", group="running")
    run.wait_for("received", 3)
    wait_until(lambda: site.client.committed("running", "Live") == 3)
    return run


def test_cluster_list_and_broker_status(site):
    rows = site.rows("clusterList", "DefaultCluster")
    assert [row[1:4] for row in rows] == [
        ["broker-a", "0", site.master.address],
        ["broker-a", "1", site.slave.address],
    ]
    for row, node in zip(rows, (site.master, site.slave), strict=True):
        assert row[4].startswith("GantryMQ")
        ratio = float(row[-2] if site.modern else row[-1])
        reported = float(node.client.runtime_info()["commitLogDiskRatio"])
        assert ratio > 0 and ratio == pytest.approx(reported, abs=0.1)
    if site.modern:
        assert [row[-1] for row in rows] == ["true", "false"]

    stored = site.client.runtime_info()["msgPutTotalTodayNow"]
    assert site.rows("clusterList -m", "DefaultCluster")[0][4] == stored
    assert site.rows(f"brokerStatus -b {site.master.address}", "msgPutTotalTodayNow") == [
        ["msgPutTotalTodayNow", ":", stored]
    ]
    assert site.slave.address in site.mqadmin(f"brokerStatus {EVERYWHERE}")


def test_the_life_of_a_topic(site):
    assert "success" in site.mqadmin(f"updateTopic {EVERYWHERE} -t Orders -r 3 -w 2 -p 6")
    site.client.send_many("Orders", "abc", queue=1)
    route = parse_fastjson(site.mqadmin("topicRoute -t Orders").encode())
    assert route["queueDatas"] == site.nameserver.route("Orders")["queueDatas"]
    assert [route["queueDatas"][0][key] for key in ("readQueueNums", "writeQueueNums")] == [3, 2]
    assert "Orders" in site.mqadmin("topicList").split()
    rows = site.rows("topicStatus -t Orders", "broker-a")
    assert [row[1:4] for row in rows] == [["0", "0", "0"], ["1", "0", "3"], ["2", "0", "0"]]
    assert rows[1][4] == time.strftime("%Y-%m-%d")

    # It prints an exception when it finds no earlier order setting, and goes on.
    ordering = f"updateTopic -b {site.master.address} -t Orders -r 3 -w 3 -o true"
    assert "success" in site.attempt(ordering)
    assert site.client.topics()["Orders"]["order"]
    order = {"namespace": "ORDER_TOPIC_CONFIG", "key": "Orders"}
    assert site.nameserver.client.call(Request.GET_KV_CONFIG, order).ok().fields["value"] == (
        "broker-a:3"
    )
    site.mqadmin(f"updateTopicPerm {EVERYWHERE} -t Orders -p 4")
    assert site.client.topics()["Orders"]["perm"] == 4

    assert "success" in site.mqadmin(f"deleteTopic {EVERYWHERE} -t Orders")
    assert "Orders" not in site.client.topics() and not site.nameserver.route("Orders")


def test_the_life_of_a_consumer_group(site):
    assert "success" in site.mqadmin(f"updateSubGroup {EVERYWHERE} -g audit -r 3 -d false")
    group = site.client.groups()["audit"]
    assert (group["retryMaxTimes"], group["consumeBroadcastEnable"]) == (3, False)
    for topic in ("Audited", "%RETRY%audit", "%DLQ%audit"):
        site.topic(topic)
    site.client.commit("audit", "Audited", 0, 0)

    assert "success" in site.mqadmin(f"deleteSubGroup {EVERYWHERE} -g audit -r true")
    assert "audit" not in site.client.groups()
    assert site.client.committed("audit", "Audited") is None
    assert not site.nameserver.route("%RETRY%audit") and not site.nameserver.route("%DLQ%audit")


def test_progress_and_reset_of_a_stopped_group(site):
    site.topic("Stopped", "ab")
    middle = now_ms() + 1
    wait_until(lambda: now_ms() > middle)
    site.client.send_many("Stopped", "cde")
    with site.master.connect() as gone:
        gone.heartbeat("gone", "stopped", {"Stopped": "*"})
        gone.commit("stopped", "Stopped", 0, 1)
    wait_until(lambda: not site.client.consumers("stopped"))
    wait_until(lambda: site.nameserver.route("%RETRY%stopped"))

    assert site.rows("consumerProgress -g stopped", "Stopped")[0][1:6] == [
        *("broker-a", "0", "5", "1", "4")
    ]
    assert site.rows("consumerProgress", "stopped")[0][-1] == "4"
    reset = "resetOffsetByTime -g stopped -t Stopped"
    assert site.rows(f"{reset} -s {middle}", "broker-a") == [["broker-a", "0", "2"]]
    assert site.client.committed("stopped", "Stopped") == 2
    site.mqadmin("skipAccumulatedMessage -g stopped -t Stopped")
    assert site.client.committed("stopped", "Stopped") == 5
    if site.modern:
        site.mqadmin(f"{reset} -s 0 -b {site.master.address} -q 0 -o 3")
        assert site.client.committed("stopped", "Stopped") == 3
        site.mqadmin(f"{reset} -s {middle} -b {site.master.address} -q 0")
        assert site.client.committed("stopped", "Stopped") == 2


def test_connections(site, consumer):
    (client_id,) = site.client.consumers("running")
    printed = site.mqadmin("consumerConnection -g running")
    assert client_id in printed and "JAVA" in printed and "CLUSTERING" in printed
    assert re.search(r"Live\s.*\*", printed)
    row = site.rows("consumerProgress -g running -s true", "Live")[0]
    assert row[1:7] == ["broker-a", "0", "3", "3", "127.0.0.1", "0"]
    assert "PROP_CONSUME_TYPE" in site.mqadmin(f"consumerStatus -g running -i {client_id}")
    assert ["DefaultCluster", "Live", "running"] in site.rows("topicList -c", "DefaultCluster")

    site.client.heartbeat("till-7", producer_group="tills")
    assert "till-7" in site.mqadmin("producerConnection -g tills -t Live")
    assert "clientId=till-7" in site.mqadmin(f"producer -b {site.master.address}")


def body_shown(printed):
    """mqadmin saves a body that it has found in a file."""
    saved = Path(re.search(r"Message Body Path:\s+(\S+)", printed)[1])
    body = saved.read_bytes()
    saved.unlink()
    return body


def test_finding_messages(site, consumer):
    by_id = f"queryMsgById -i {site.first.msg_id}" + " -t Live" * site.modern
    for line in (
        by_id,
        f"queryMsgByUniqueKey -t Live -i {UNIQUE_KEY}",
        "queryMsgByOffset -t Live -b broker-a -i 0 -o 0",
    ):
        printed = site.mqadmin(line)
        assert "[order-1 customer-7]" in printed and body_shown(printed) == b"first"
        assert "consumerGroup=running, trackType=CONSUMED" in printed
    (row,) = site.rows("queryMsgByKey -t Live -k customer-7", UNIQUE_KEY)
    assert row[1:3] == ["0", "0"]
    assert "no message" in site.attempt("queryMsgByKey -t Live -k nobody")

    (client_id,) = site.client.consumers("running")
    before = consumer.bodies().count("first")
    assert "CR_SUCCESS" in site.mqadmin(f"{by_id} -g running -d {client_id}")
    assert consumer.bodies().count("first") == before + 1


def test_printing_messages(site, consumer):
    def bodies(line):
        return re.findall(r"BODY: (\w+)", site.mqadmin(line))

    assert bodies("printMsg -t Live") == ["first", "second", "third"]
    assert bodies(f"printMsg -t Live -s paid -b 1 -e {now_ms()}") == ["first"]
    assert bodies("consumeMessage -t Live -c 2") == ["first", "second"]
    assert bodies("consumeMessage -t Live -b broker-a -i 0 -o 2") == ["third"]


def test_a_running_group_follows_a_reset(site, consumer):
    before = consumer.bodies().count("third")
    site.mqadmin("resetOffsetByTime -g running -t Live -s 1")
    wait_until(lambda: consumer.bodies().count("third") > before, timeout=60)


def test_settings(site):
    site.mqadmin(f"updateBrokerConfig -b {site.master.address} -k fileReservedTime -v 11")
    assert site.client.settings()["fileReservedTime"] == "11"
    wait_until(lambda: site.slave.client.settings()["fileReservedTime"] == "11")
    rows = site.rows(f"getBrokerConfig {EVERYWHERE}", "fileReservedTime")
    assert [row[-1] for row in rows] == ["11", "11"]
    refused = site.attempt(f"updateBrokerConfig -b {site.master.address} -k listenPort -v 5")
    assert "MQBrokerException" in refused and "listenPort" in refused


def test_sending_and_write_permission(site):
    def permission():
        return site.nameserver.route("Sent")["queueDatas"][0]["perm"]

    site.topic("Sent")
    wait_writable(site.master)
    assert site.rows("sendMessage -t Sent -p hello -k k1 -c t1", "broker-a")[0][1:3] == [
        *("0", "SEND_OK")
    ]
    (record,) = site.client.query("Sent", "k1")
    assert (record.body, record.properties["TAGS"]) == (b"hello", "t1")

    assert "OK" in site.mqadmin("wipeWritePerm -b broker-a")
    assert permission() == 4
    assert "OK" in site.mqadmin("addWritePerm -b broker-a")
    assert permission() == 6


@pytest.mark.parametrize("site", [JAVA_5], indirect=True)
def test_users_and_policies_hold_for_both_protocols(site, cluster):
    cluster.defaults |= secured_settings()
    nodes = [*cluster.group(), cluster.node(brokerName="broker-b")]
    masters, topics = (nodes[0], nodes[2]), ("shop-a", "shop-pay", "other")
    for master in masters:
        for topic in topics:
            master.client.create_topic(topic, 1)

    def open_topics(secret="shop-s3cret"):
        """Those that every master takes from shop, by remoting and by gRPC alike."""
        found = []
        for master in masters:
            remoting, grpc = master.connect(("shop", secret)), sdk.bare(master, ("shop", secret))
            found.append([t for t in topics if remoting.try_send(t, "x").code == Response.SUCCESS])
            found.append(
                [t for t in topics if grpc.send(t, b"x", message_id="A").status.code == OK]
            )
        assert found == found[:1] * 4
        return found[0]

    with site.signed_in(cluster, ROOT), contextlib.closing(Sdk(cluster)) as sdk:
        created = site.mqadmin(f"createUser {EVERYWHERE} -u shop -p shop-s3cret")
        assert created.count("success") == 3 and open_topics() == []
        on_slave, subject = f"-b {nodes[1].address}", "-s User:shop"
        site.mqadmin(f"createAcl {on_slave} {subject} -r Topic:shop-*,Group:g -a Pub,Sub -d Allow")
        assert open_topics() == ["shop-a", "shop-pay"]
        denial = f"{subject} -r Topic:shop-pay -a Pub -d Deny -i"
        site.mqadmin(f"createAcl {EVERYWHERE} {denial} 192.0.2.0/24")
        assert open_topics() == ["shop-a", "shop-pay"]
        site.mqadmin(f"updateAcl {EVERYWHERE} {denial} 192.0.2.0/24,127.0.0.1")
        assert open_topics() == ["shop-a"]
        assert "'Send' is no action" in site.attempt(
            f"createAcl {EVERYWHERE} {subject} -r Topic:other -a Pub,Send -d Allow"
        )
        assert len(site.rows(f"getAcl {on_slave} {subject}", "User:shop")) == 3
        assert len(site.rows(f"listAcl {on_slave}", "User:shop")) == 3
        site.mqadmin(f"deleteAcl {EVERYWHERE} {subject} -r Topic:shop-pay")
        assert open_topics() == ["shop-a", "shop-pay"]

        site.mqadmin(f"updateUser {EVERYWHERE} -u shop -p new-s3cret")
        assert open_topics() == [] and open_topics("new-s3cret") == ["shop-a", "shop-pay"]
        site.mqadmin(f"updateUser {EVERYWHERE} -u shop -s disable")
        assert open_topics("new-s3cret") == []
        for line in f"getUser {on_slave} -u shop", f"listUser {on_slave}":
            assert site.rows(line, "shop") == [["shop", "null", "Normal", "disable"]]
        site.mqadmin(f"deleteUser {EVERYWHERE} -u shop")
        assert site.rows(f"listUser {on_slave}", "shop") == []
