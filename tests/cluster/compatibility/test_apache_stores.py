"""Stores written by Apache RocketMQ open here, and ours open there."""

import hashlib
import json
import shutil
import zlib

import pytest
from harness import SHARED, wait_until
from harness.apache import CURRENT, OLD
from harness.paths import NO_SHARED

REFERENCE = SHARED / "reference" / "store-4.9.8"
COMPRESSED = 1


def copy_of_reference(cluster):
    """A node, not started, whose folder is the reference store, with that store's settings."""
    lines = (REFERENCE / "broker.conf").read_text().splitlines()
    settings = dict(line.split("=", 1) for line in lines)
    del settings["listenPort"], settings["namesrvAddr"]
    node = cluster.node(start=False, **settings)
    shutil.copytree(REFERENCE, node.folder, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for path in [node.folder, *node.folder.rglob("*/")]:
        path.chmod(0o755)
    return node


def as_expected_line(record):
    body = zlib.decompress(record.body) if record.sys_flag & COMPRESSED else record.body
    others = dict(record.properties)
    return {
        "topic": record.topic,
        "queue": record.queue_id,
        "queueOffset": record.queue_offset,
        "commitLogOffset": record.log_offset,
        "offsetMsgId": record.msg_id,
        "uniqKey": others.pop("UNIQ_KEY", None),
        "tags": others.pop("TAGS", None),
        "keys": others.pop("KEYS", None),
        "bodySha256": hashlib.sha256(body).hexdigest(),
        "bodyLen": len(body),
        "storeSize": len(record.raw),
        "sysFlag": record.sys_flag,
        "storeTimestamp": record.store_ms,
        "otherProperties": others,
    }


@pytest.mark.skipif(not REFERENCE.exists(), reason=NO_SHARED)
@pytest.mark.parametrize("deleted", [(), ("consumequeue", "index")], ids=["whole", "log only"])
def test_the_reference_store_reads_back_as_expected(cluster, deleted):
    expected = {}
    for text in (REFERENCE / "expected.jsonl").read_text().splitlines():
        line = json.loads(text)
        expected.setdefault((line["topic"], line["queue"]), []).append(line)
    assert sum(map(len, expected.values())) == 601
    offsets = {"Orders": [10, 11, 12, 13], "Events": [60, 61], "Audit": [120]}
    node = copy_of_reference(cluster)
    for folder in deleted:
        shutil.rmtree(node.folder / folder)

    for kill in (False, True, False):
        client = node.restart(kill).client
        for (topic, queue), lines in expected.items():
            assert [as_expected_line(r) for r in client.read_queue(topic, queue)] == lines
            assert client.committed("fixture_group", topic, queue) == offsets[topic][queue]
            assert as_expected_line(client.view(lines[-1]["commitLogOffset"])) == lines[-1]
        wait_until(lambda c=client: len(c.query("Orders", "shared-0")) == 9, "9 hits")
        wait_until(lambda c=client: len(c.query("Audit", "订单-101")) == 1, "1 hit")
    assert cluster.nameservers[0].route("Orders")["queueDatas"][0]["readQueueNums"] == 4
    assert client.send("Audit", "next").queue_offset == len(expected["Audit", 0])


class Ledger:
    """What the brokers that took turns on one store have acknowledged."""

    def __init__(self):
        self.bodies = []
        self.commits = []

    def add(self, client):
        turn = len(self.commits)
        client.create_topic("Orders", queues=1)
        client.create_group("everyone")
        client.create_topic(f"Turn{turn}", queues=turn + 1)
        client.create_group(f"group{turn}", retryQueueNums=turn + 2)
        for number in range(70):
            body = f"turn {turn}, message {number} ".encode() * 40
            labels = {"KEYS": f"key-{turn}-{number}", "TAGS": f"tag{turn}"}
            assert client.send("Orders", body, 0, labels).queue_offset == len(self.bodies)
            self.bodies.append(body)
        batch = [f"turn {turn}, batch {number}".encode() for number in range(3)]
        assert client.send_batch("Orders", batch).queue_offset == len(self.bodies)
        self.bodies += batch
        self.commits.append(len(self.bodies) - 1)
        wait_until(lambda: client.max_offset("Orders") == len(self.bodies), "the queue to grow")
        for group in ("everyone", f"group{turn}"):
            client.commit(group, "Orders", 0, self.commits[-1])

    def check(self, client):
        assert [record.body for record in client.read_queue("Orders")] == self.bodies
        assert client.committed("everyone", "Orders") == self.commits[-1]
        topics, groups = client.topics(), client.groups()
        for turn, offset in enumerate(self.commits):
            assert topics[f"Turn{turn}"]["readQueueNums"] == turn + 1
            assert groups[f"group{turn}"]["retryQueueNums"] == turn + 2
            assert client.committed(f"group{turn}", "Orders") == offset
            assert len(client.read_queue("Orders", tags=f"tag{turn}")) == 70
            for key in (f"key-{turn}-0", f"key-{turn}-69"):
                found = wait_until(lambda key=key: client.query("Orders", key), f"the key {key}")
                assert [record.properties["KEYS"] for record in found] == [key]


@pytest.mark.jvm
@pytest.mark.parametrize("version", [CURRENT, pytest.param(OLD, marks=pytest.mark.long)])
def test_a_store_goes_back_and_forth_between_apache_and_us(cluster, version):
    settings = {
        "storePathRootDir": cluster.folder / "store",
        "mappedFileSizeCommitLog": 64 << 10,
        "mappedFileSizeConsumeQueue": 2000,
        "maxHashSlotNum": 64,
        "maxIndexNum": 250,
    }
    apache = cluster.apache_broker(version, start=False, **settings)
    ours = cluster.node(start=False, **settings)
    ledger = Ledger()
    for broker in (apache, ours, apache, ours):
        client = broker.start().client
        if ledger.commits:
            ledger.check(client)
        ledger.add(client)
        ledger.check(client)
        broker.stop(timeout=120)


def fingerprint(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.stat().st_mtime_ns, zlib.crc32(path.read_bytes())) for path in files}


@pytest.mark.long
@pytest.mark.jvm
@pytest.mark.parametrize("named", ["DLedger", "RocksDB"])
def test_a_real_store_of_another_kind_is_refused_by_name_and_untouched(cluster, named):
    settings = {"storeType": "defaultRocksDB"}
    if named == "DLedger":
        settings = {"enableDLegerCommitLog": True, "dLegerGroup": "g", "dLegerSelfId": "n0"}
        settings["dLegerPeers"] = f"n0-127.0.0.1:{cluster.port()}"
    apache = cluster.apache_broker(maxMessageSize=65536, **settings)
    wait_until(lambda: apache.client.send("T", b"theirs"), "a send", timeout=90, interval=0.5)
    follower = cluster.node(brokerRole="SLAVE", brokerId=5)
    if named == "DLedger":
        follower.wait_for_log("it uses a DLedger log", timeout=90)
    else:  # Only its queues are in RocksDB, and a slave builds its own.
        wait_until(lambda: follower.client.pull("T").bodies == [b"theirs"], "the copy")
    apache.stop(timeout=120)

    before = fingerprint(apache.store)
    ours = cluster.node(start=False, storePathRootDir=apache.store).start(wait=False)
    assert ours.wait() == 1
    assert named in ours.log() and "nothing was changed" in ours.log()
    assert fingerprint(apache.store) == before
