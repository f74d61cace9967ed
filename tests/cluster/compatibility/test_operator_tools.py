"""The calls of rocketmq-dashboard and rocketmq-exporter, and mqadmin 5.5's commands for figures,
lists and controllers. One JVM makes them all, against a group in controller mode."""

import json
import re
import time

import pytest
from harness import Cluster, parse_fastjson, wait_until
from harness.client import now_ms
from harness.drivers import JAVA_5
from harness.features import send_back
from harness.groups import controlled_group, wait_settled
from harness.mqadmin import Mqadmin

pytestmark = pytest.mark.jvm
CLUSTER = "DefaultCluster"
SENT, READ, SENT_BACK = 120, 90, 3
# rocketmq-exporter drops all of a broker's runtime figures if it cannot parse one of these.
WHOLE_NUMBERS = """bootTimestamp brokerVersion commitLogMaxOffset commitLogMinOffset
    dispatchBehindBytes dispatchMaxBuffer earliestMessageTimeStamp getMessageEntireTimeMax
    msgGetTotalTodayMorning msgGetTotalTodayNow msgGetTotalYesterdayMorning msgPutTotalTodayMorning
    msgPutTotalTodayNow msgPutTotalYesterdayMorning pageCacheLockTimeMills putMessageEntireTimeMax
    putMessageSizeTotal putMessageTimesTotal remainTransientStoreBufferNumbs
    pullThreadPoolQueueCapacity pullThreadPoolQueueHeadWaitTimeMills pullThreadPoolQueueSize
    queryThreadPoolQueueCapacity queryThreadPoolQueueHeadWaitTimeMills queryThreadPoolQueueSize
    sendThreadPoolQueueCapacity sendThreadPoolQueueHeadWaitTimeMills sendThreadPoolQueueSize
    startAcceptSendRequestTimeStamp remainHowManyDataToFlush"""
RATES = ("putTps", "getTransferredTps", "getTotalTps", "getFoundTps", "getMissTps")


class Site(Mqadmin):
    def __init__(self, cluster):
        self.before_start = time.monotonic()
        self.nodes = controlled_group(cluster)
        self.after_start = time.monotonic()
        self.master, self.nameserver = self.nodes[0], cluster.nameservers[0]
        self.client, self.address = self.master.client, self.master.address
        super().__init__(cluster, JAVA_5)
        self.call("examineBrokerClusterInfo")

    def call(self, method, *arguments, below=False):
        run = self.driver.run("Administered", method=method, arguments=arguments, below=below)
        return parse_fastjson(run.events("observed")[0]["value"].encode())

    def load(self, topic):
        """Returns the messages that the topic's group has read."""
        self.client.create_topic(topic, 1)
        self.client.send_many(topic, ["x" * 100] * SENT, properties={"TAGS": "paid", "KEYS": "k"})
        group = f"{topic}Readers"
        pulls = [self.client.pull(topic, 0, at, group, 30) for at in range(0, READ, 30)]
        self.client.commit(group, topic, 0, READ)
        return [record for pull in pulls for record in pull.records]

    def check_rate(self, count, ask, longest_s=60, rounding=0):
        """The rate is the count over the node's life, or over the window once that is full."""
        least_s = min(time.monotonic() - self.after_start, longest_s * 5 / 6)
        rate = ask()
        most_s = min(time.monotonic() - self.before_start, longest_s)
        assert count / most_s - rounding <= rate <= count / least_s + rounding

    def check_statistic(self, name, key, count):
        def ask():
            windows = self.call("viewBrokerStatsData", self.address, name, key)
            assert [window["sum"] for window in windows.values()] == [count] * 3
            return windows["statsMinute"]["tps"]

        self.check_rate(count, ask)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("tools")) as cluster:
        yield Site(cluster)


def test_the_rates_of_a_known_load(site):
    def of_node():
        names = ("BROKER_PUT_NUMS", "BROKER_GET_NUMS")
        answers = [site.call("viewBrokerStatsData", site.address, name, CLUSTER) for name in names]
        return [answer["statsDay"]["sum"] for answer in answers]

    put, got = of_node()
    read = site.load("Rated")
    assert of_node() == [put + SENT, got + READ]
    for record in read[:SENT_BACK]:
        send_back(site.client, record, "RatedReaders", level=18)
    size = read[1].log_offset - read[0].log_offset

    site.check_statistic("TOPIC_PUT_NUMS", "Rated", SENT)
    site.check_statistic("TOPIC_PUT_SIZE", "Rated", SENT * size)
    site.check_statistic("GROUP_GET_NUMS", "Rated@RatedReaders", READ)
    site.check_statistic("GROUP_GET_SIZE", "Rated@RatedReaders", READ * size)
    site.check_statistic("SNDBCK_PUT_NUMS", "Rated@RatedReaders", SENT_BACK)
    site.check_rate(
        READ, lambda: site.call("examineConsumeStats", "RatedReaders", "Rated")["consumeTps"]
    )


def test_the_exporters_runtime_figures(site):
    for node in site.nodes:
        table = site.call("fetchBrokerRuntimeStats", node.address)["table"]
        assert all(re.fullmatch(r"-?\d+", table[key]) for key in WHOLE_NUMBERS.split())
        assert all(re.fullmatch(r"[\d.]+ [\d.]+ [\d.]+", table[key]) for key in RATES)
        assert 0 < float(table["consumeQueueDiskRatio"]) < 1
        disk = re.fullmatch(r"Total : (\S+) GiB, Free : (\S+) GiB\.", table["commitLogDirCapacity"])
        used = 1 - float(disk[2]) / float(disk[1])
        assert used == pytest.approx(float(table["commitLogDiskRatio"]), abs=0.01)

    site.load("Timed")
    site.client.try_pull("Timed", offset=SENT)
    table = site.call("fetchBrokerRuntimeStats", site.address)["table"]
    ranges = dict(re.findall(r"\[(\S+)\]:(\d+)", table["putMessageDistributeTime"]))
    assert len(ranges) == 13
    assert SENT <= sum(map(int, ranges.values())) <= int(table["putMessageTimesTotal"])
    assert float(table["putMessageAverageSize"]) > 100
    # Over ten minutes, so all three cover the node's life.
    total, found, missed = (float(table[key].split()[2]) for key in RATES[2:])
    assert found > missed and total == pytest.approx(found + missed, abs=0.02)


def test_the_pages_that_show(site):
    first = site.load("Shown")[0]
    consumer = site.driver.start("Consume", topic="Shown", group="viewers")
    consumer.wait_for("received", SENT)
    (client_id,) = site.client.consumers("viewers")
    site.client.heartbeat("till-7", producer_group="tills")
    wait_until(lambda: site.nameserver.route("%RETRY%viewers"))

    topics = set(site.call("fetchAllTopicList")["topicList"])
    hidden = set(site.call("getSystemTopicList", 20000, below=True)["topicList"])
    assert "Shown" in topics - hidden
    assert {"TBW102", "BenchmarkTest", CLUSTER, "broker-a", f"{CLUSTER}_REPLY_TOPIC"} <= hidden
    assert site.call("examineTopicRouteInfo", "Shown")["queueDatas"][0]["readQueueNums"] == 1
    assert "Shown" in site.call("getAllTopicConfig", site.address, 20000)["topicConfigTable"]
    (queue,) = site.call("examineTopicStats", "Shown")["offsetTable"].values()
    assert queue["maxOffset"] == SENT
    assert site.call("getBrokerConfig", site.address)["brokerName"] == "broker-a"

    groups = site.call("getAllSubscriptionGroup", site.address, 20000)["subscriptionGroupTable"]
    assert "viewers" in groups
    readers = site.call("queryTopicConsumeByWho", "Shown")["groupList"]
    assert sorted(readers) == ["ShownReaders", "viewers"]
    (queue,) = site.call("examineConsumeStats", "ShownReaders", "Shown")["offsetTable"].values()
    assert (queue["brokerOffset"], queue["consumerOffset"]) == (SENT, READ)
    (connection,) = site.call("examineConsumerConnectionInfo", "viewers")["connectionSet"]
    assert connection["clientId"] == client_id
    assert site.call("getConsumerRunningInfo", "viewers", client_id, False)["subscriptionSet"]
    (connection,) = site.call("examineProducerConnectionInfo", "tills", "Shown")["connectionSet"]
    assert connection["clientId"] == "till-7"
    assert len(site.call("getAllProducerInfo", site.address)["data"]["tills"]) == 1

    found = site.call("queryMessage", "Shown", "k", 8, 0, now_ms())["messageList"]
    assert len(found) == 8
    message_id = f"7F000001{site.master.port:08X}{first.log_offset:016X}"
    assert site.call("viewMessage", "Shown", message_id)["commitLogOffset"] == first.log_offset
    result = site.call("consumeMessageDirectly", "viewers", client_id, "Shown", message_id)
    assert result["consumeResult"] == "CR_SUCCESS"
    consumer.stop()


def test_the_pages_that_change(site):
    topic = {"topicName": "Made", "readQueueNums": 2, "writeQueueNums": 2}
    attributes = {"attributes": {"+message.type": "NORMAL"}}
    site.call("createAndUpdateTopicConfig", site.address, topic | attributes)
    made = site.call("examineTopicConfig", site.address, "Made")
    assert made["attributes"] == {"message.type": "NORMAL"}
    group = {"groupName": "made", "retryMaxTimes": 5}
    site.call("createAndUpdateSubscriptionGroupConfig", site.address, group)
    assert site.call("examineSubscriptionGroupConfig", site.address, "made")["retryMaxTimes"] == 5

    site.client.send_many("Made", "abc")
    site.client.commit("made", "Made", 0, 3)
    site.call("resetOffsetByTimestamp", "Made", "made", 1, True)
    assert site.client.committed("made", "Made") == 0

    site.call("deleteSubscriptionGroup", site.address, "made", True)
    site.call("deleteTopicInBroker", [node.address for node in site.nodes], "Made")
    site.call("deleteTopicInNameServer", [site.nameserver.address], "Made")
    assert "made" not in site.client.groups() and not site.nameserver.route("Made")


def test_stats_all_and_the_statistics_of_all_groups(site):
    site.load("Counted")

    def ask(column):
        (row,) = site.rows("statsAll -t Counted", "Counted")
        assert [row[1], *map(int, (row[2], *row[5:]))] == [
            "CountedReaders",
            SENT - READ,
            SENT,
            READ,
        ]
        return float(row[column])

    site.check_rate(SENT, lambda: ask(3), rounding=0.005)
    site.check_rate(READ, lambda: ask(4), rounding=0.005)
    line = f"brokerConsumeStats -b {site.address}"
    (row,) = site.rows(line, "Counted")
    assert row[1:7] == ["CountedReaders", "broker-a", "0", *map(str, (SENT, READ, SENT - READ))]
    assert site.rows(f"{line} -o true", "Diff") == [["Diff", "Total:", "0"]]


def test_lists_and_exports(site, tmp_path):
    topics = [
        {"topicName": "ListedA", "readQueueNums": 3, "attributes": {"+message.type": "FIFO"}},
        {"topicName": "ListedB", "perm": 4},
    ]
    groups = [{"groupName": "listed-a", "retryMaxTimes": 2}, {"groupName": "listed-b"}]
    for command, items in (("updateTopicList", topics), ("updateSubGroupList", groups)):
        (tmp_path / "list.json").write_text(json.dumps(items))
        assert "success" in site.mqadmin(f"{command} -c {CLUSTER} -f {tmp_path}/list.json")
    assert site.nameserver.route("ListedA")["queueDatas"][0]["readQueueNums"] == 3

    site.mqadmin(f"exportMetadata -c {CLUSTER} -f {tmp_path}")
    exported = json.loads((tmp_path / "metadata.json").read_text())
    topics, groups = exported["topicConfigTable"], exported["subscriptionGroupTable"]
    assert topics["ListedA"]["attributes"] == {"message.type": "FIFO"}
    assert topics["ListedB"]["perm"] == 4 and not {"TBW102", "broker-a"} & topics.keys()
    assert groups["listed-a"]["retryMaxTimes"] == 2 and "listed-b" in groups

    site.client.send_many("ListedA", "ab", properties={"DELAY": "18"})
    site.client.send("ListedA", "half", properties={"TRAN_MSG": "true", "PGROUP": "p"}, sysFlag=4)
    site.mqadmin(f"exportMetrics -c {CLUSTER} -f {tmp_path}")
    report = json.loads((tmp_path / "metrics.json").read_text())["evaluateReport"]["broker-a"]
    figures = report["runtimeQuota"]
    assert (figures["topicSize"], figures["groupSize"]) == (len(topics), len(groups))
    day = figures["oneDayNum"]
    assert (day["scheduleOneDayInNum"], day["transOneDayInNum"]) == (2, 1)
    assert figures["tps"]["scheduleInTps"] > 0


def test_a_queues_entries(site):
    read = site.load("Indexed")
    site.client.heartbeat("reader", "indexers", {"Indexed": "paid"})
    printed = site.mqadmin("queryCq -t Indexed -q 0 -i 5 -c 3 -g indexers")
    assert f"max: {SENT}, min: 0" in printed and '"subString":"paid"' in printed
    offsets = re.findall(r"physicOffset=(\d+)", printed)
    assert offsets == [str(record.log_offset) for record in read[5:8]]


def test_replication_status(site):
    master, *slaves = site.nodes
    wait_settled(site.cluster, site.nodes)
    end = int(site.client.runtime_info()["commitLogMaxOffset"])
    wait_settled(site.cluster, site.nodes)
    printed = site.mqadmin(f"haStatus -c {CLUSTER}")
    assert "#SlaveNum\t2\n#InSyncSlaveNum\t2" in printed
    for slave in slaves:
        row = re.search(rf"^{slave.address} .*", printed, re.MULTILINE)[0].split()
        assert end <= int(row[1]) <= int(row[5]) and row[4] == "OK"
    printed = site.mqadmin(f"haStatus -b {slaves[0].address}")
    assert f"#MasterAddr\t{master.address}" in printed
    assert len(re.findall(r"Time\t2\d{3}-", printed)) == 2

    def speed(node):
        site.client.send("Probe", "x" * 2000)
        answer = site.call("getBrokerHAStatus", node.address)
        link = (answer["haConnectionInfo"] or [answer["haClientRuntimeInfo"]])[0]
        return link["transferredByteInSecond"]

    wait_until(lambda: speed(master) > 2000 and speed(slaves[0]) > 2000)


def test_the_clean_ups(site):
    site.load("Kept")
    for command in ("cleanExpiredCQ", "cleanUnusedTopic", "deleteExpiredCommitLog"):
        assert "success" in site.mqadmin(f"{command} -c {CLUSTER}")
    assert site.client.max_offset("Kept") == SENT


def test_the_controllers_commands(site):
    master, successor, third = site.nodes
    controller = f"-a {site.nameserver.address}"
    printed = site.mqadmin(f"getControllerMetaData {controller}")
    assert f"#ControllerLeaderAddress\t{site.nameserver.address}" in printed

    def sync_state():
        printed = site.mqadmin(f"getSyncStateSet {controller} -c {CLUSTER}")
        members = re.findall(r"^(\w+):.*brokerAddress='(.*)', alive=(\w+)", printed, re.MULTILINE)
        fields = dict(re.findall(r"#(\w+)\t(\S+)", printed))
        return fields, {address: (kind, alive) for kind, address, alive in members}

    fields, members = sync_state()
    assert fields["MasterAddr"] == master.address
    assert members == {node.address: ("InSyncReplica", "true") for node in site.nodes}
    epoch = int(fields["MasterEpoch"])

    elect = f"electMaster {controller} -c {CLUSTER} -bn broker-a -b"
    assert "no node 77 of broker-a" in site.attempt(f"{elect} 77")
    broker_id = {at: number for number, at in site.nameserver.members().items()}[successor.address]
    printed = site.attempt(f"{elect} {broker_id}")
    assert wait_settled(site.cluster, site.nodes) is successor
    # mqadmin waits for three seconds only.
    if "RemotingTimeoutException" not in printed:
        assert f"#BrokerMasterAddr\t{successor.address}\n#MasterEpoch\t{epoch + 1}" in printed

    wait_until(lambda: len(site.nameserver.members()) == 3)
    printed = site.mqadmin("getBrokerEpoch -b broker-a")
    spans = re.findall(r"epoch=(\d+), startOffset=(\d+), endOffset=(\d+)", printed)
    before, now = spans[-2:]
    assert (int(before[0]), int(now[0]), before[2]) == (epoch, epoch + 1, now[1])

    third.kill()
    wait_until(lambda: sync_state()[1][third.address] == ("NotInSyncReplica", "false"), timeout=60)
