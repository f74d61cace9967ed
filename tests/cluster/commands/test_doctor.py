"""gantry doctor: every trouble is really caused, and a healthy cluster has no finding."""

import json
import os

import pytest
from harness import ROOT, Request, Response, wait_until
from harness.damage import fill
from harness.faults import Disk
from harness.groups import CONTROLLER_MODE, controlled_group, status, wait_settled

# The disk that the tests run on may be as full as it likes.
ANY_DISK = ("--ignore", "disk")
MASTER = """brokerName=broker-a
brokerRole=SYNC_MASTER
namesrvAddr=192.0.2.9:9876
brokerIP1=192.0.2.1
storePathRootDir=/var/lib/gantry/absent
"""
SLAVE = MASTER.replace("SYNC_MASTER", "SLAVE\nbrokerId=1").replace("2.1\n", "2.2\n")


def findings(cluster, *words, ignore="disk"):
    """Maps each trouble's name to its subject, cause and cure as one text."""
    done = cluster.cli("doctor", "--json", "--ignore", ignore, *words, check=False)
    found = {}
    for finding in map(json.loads, done.stdout.splitlines()):
        assert finding["cause"] and finding["cure"]
        text = "{subject} | {cause} | {cure}\n".format(**finding)
        found[finding["trouble"]] = found.get(finding["trouble"], "") + text
    assert done.returncode == (1 if found else 0), done
    return found


def wait_for_findings(cluster, *names, **options):
    def found():
        now = findings(cluster, **options)
        found.last = now
        return set(now) == set(names) and now

    try:
        return wait_until(found, f"the findings {names}", interval=0.1)
    except AssertionError as error:
        raise AssertionError(f"{error}: {found.last}") from None


def write(cluster, *texts):
    paths = [cluster.folder / f"{number}.conf" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return paths


def test_healthy_clusters_have_no_finding(cluster):
    nodes = controlled_group(cluster)
    fixed = cluster.group(brokerName="broker-b")
    cluster.cli("topic", "create", "orders")
    for group in (nodes, fixed):
        group[0].client.send_many("orders", ["hello"] * 10)
        wait_settled(cluster, group)
    logs = [node.log() for node in nodes + fixed]
    done = cluster.cli("doctor", "--topic", "orders", *ANY_DISK)
    assert done.stdout.startswith("No trouble found in 5 nodes")
    for node, before in zip(nodes + fixed, logs, strict=True):
        assert "HA port" not in node.log()[len(before) :]


def test_the_shipped_settings_have_no_finding(cluster):
    samples = [ROOT / "deploy" / f"{name}.conf" for name in ("master", "slave", "nameserver")]
    ours = write(cluster, MASTER + "sendMessageThreadPoolNums=8\nbrokerLogDir=logs\n", SLAVE)
    assert set(findings(cluster, *samples)) <= {"no-sync"}  # Where the test's folder is in memory.
    assert cluster.cli("doctor", *ours, *ANY_DISK).stdout.startswith("No trouble found in 2 files")
    assert not (cluster.folder / "logs").exists()


@pytest.mark.parametrize(
    ("texts", "trouble", "words"),
    [
        ([MASTER + "listenPort=ten"], "settings", "line 6"),
        ([MASTER + "flushDiscType=SYNC_FLUSH"], "settings", "did you mean flushDiskType"),
        (["kvConfigPath=kv\nlistenPort=0"], "settings", "would not start"),
        ([MASTER.replace("192.0.2.1", "127.0.0.1")], "address", "its own machine"),
        ([MASTER.replace("192.0.2.1", "0.0.0.0")], "address", "its own machine"),
        ([MASTER + "bindAddress=127.0.0.1"], "address", "listens only on"),
        ([MASTER, SLAVE.replace("2.2\n", "2.1\n")], "address", "its own brokerIP1"),
        ([MASTER + "brokerIP2=localhost"], "ha-port", "set brokerIP2"),
        ([MASTER, SLAVE.replace("broker-a", "broker_a")], "broker-name", "no master has that"),
        ([SLAVE.replace("brokerName=broker-a", "")], "broker-name", "its host's name"),
        ([MASTER, MASTER + "listenPort=10921"], "broker-name", "are masters of broker-a"),
        ([MASTER, SLAVE + "brokerClusterName=Other"], "mismatch", "same brokerClusterName"),
        ([MASTER + "brokerPermission=4"], "no-route", "brokerPermission=6"),
        ([MASTER + "flushDiskType=ASYNC_FLUSH"], "no-sync", "power cut"),
        ([MASTER.replace("/var/lib", "/dev/shm")], "no-sync", "kept in memory"),
        ([MASTER.replace("SYNC_", "ASYNC_")], "one-copy", "brokerRole=SYNC_MASTER"),
        ([MASTER + "inSyncReplicas=1"], "one-copy", "inSyncReplicas of 2"),
        ([MASTER + "enableControllerMode=true\nminInSyncReplicas=1"], "one-copy", "three nodes"),
    ],
)
def test_troubles_in_files(cluster, texts, trouble, words):
    found = findings(cluster, *write(cluster, *texts))
    assert list(found) == [trouble] and words in found[trouble], found


def test_the_command_line(cluster):
    (path,) = write(cluster, MASTER.replace("namesrvAddr", "#"))
    done = cluster.cli("doctor", path, *ANY_DISK, check=False, env={"NAMESRV_ADDR": ""})
    assert done.stdout.startswith(f"[no-route] {path}\n  Cause: the node registers with no")
    assert "\n  Cure:  set namesrvAddr" in done.stdout and "1 finding" in done.stderr
    for words, code in [
        (["absent.conf"], 1),
        (["--ignore", "everything"], 2),
        (["-n", f"127.0.0.1:{cluster.port()}"], 3),
    ]:
        assert cluster.cli("doctor", *words, check=False).returncode == code


def test_settings_that_can_lose_messages_in_a_running_group(cluster):
    nodes = cluster.group(role="ASYNC_MASTER", flushDiskType="ASYNC_FLUSH")
    found = wait_for_findings(cluster, "one-copy", "no-sync")
    assert all(node.address in found["no-sync"] for node in nodes)
    assert findings(cluster, ignore="disk,one-copy,no-sync") == {}


def test_an_address_that_clients_cannot_reach(cluster):
    node = cluster.node(brokerIP1="127.0.0.2", brokerIP2=None)
    with pytest.raises(ConnectionRefusedError):
        node.connect()
    found = findings(cluster)
    assert list(found) == ["address"]
    assert node.address in found["address"] and "brokerIP1" in found["address"]


def test_a_closed_ha_port(cluster):
    master = cluster.node(brokerRole="SYNC_MASTER", brokerIP2="127.0.0.2", insideHost="127.0.0.1")
    slave = cluster.node(brokerRole="SLAVE", brokerId=1)
    found = wait_for_findings(cluster, "ha-port", "no-writes")
    assert f"127.0.0.2:{master.port + 1} is closed" in found["ha-port"]

    master.restart(brokerIP2="127.0.0.1")
    slave.restart(brokerIP2="127.0.0.2", insideHost="127.0.0.1")
    assert "after a failover" in wait_for_findings(cluster, "ha-port")["ha-port"]


def test_a_slave_with_another_name_or_segment_size(cluster):
    cluster.node(brokerRole="SYNC_MASTER")
    slave = cluster.node(brokerRole="SLAVE", brokerId=1, brokerName="broker_a")
    found = wait_for_findings(cluster, "broker-name", "no-writes")
    assert all(word in found["broker-name"] for word in (slave.address, "broker_a", "broker-a"))

    slave.wipe()
    wait_until(lambda: cluster.cli("broker", "forget", "broker_a", check=False).returncode == 0)
    slave.start(brokerName="broker-a", mappedFileSizeCommitLog=2 << 20)
    assert "mappedFileSize" in wait_for_findings(cluster, "mismatch", "no-writes")["mismatch"]


@pytest.mark.parametrize("trouble", ["not-copying", "mismatch"])
def test_a_slave_with_a_strangers_log(cluster, nameserver, trouble):
    stranger = cluster.node(namesrvAddr="")
    stranger.client.send("orders", "not ours")
    master, _ = cluster.group()
    # Only a nameserver that does not know the group yet lets it register.
    master.kill()
    nameserver.wipe()
    nameserver.start()
    stranger.restart(namesrvAddr=cluster.namesrv, brokerRole="SLAVE", brokerId=2)
    wait_until(lambda: stranger.address in nameserver.members().values())
    if trouble == "not-copying":
        master.start()
    # Once the master has registered, the stranger's next registration is turned away.
    also = "mismatch" if master.running else "node-down"
    assert stranger.address in wait_for_findings(cluster, trouble, also)[trouble]


def test_nodes_that_are_down(cluster):
    master, slave = cluster.group()
    wait_settled(cluster, [master, slave])
    master.kill()
    found = wait_for_findings(cluster, "node-down", "no-writes")
    assert master.address in found["node-down"]
    assert f"gantry promote {slave.address}" in found["no-writes"]


def test_a_lagging_slave(cluster):
    master, _ = cluster.group()
    slave = cluster.node(start=False, brokerRole="SLAVE", brokerId=2)
    disk = Disk(slave)
    slave.start()
    wait_until(lambda: status(cluster, master)["nodes"][slave.address].get("following"))
    disk.hold_syncs()
    master.client.send_many("orders", [bytes(1000)] * 10)
    assert slave.address in wait_for_findings(cluster, "slave-lag")["slave-lag"]
    disk.heal()
    wait_until(lambda: findings(cluster) == {})


def test_a_slave_that_copies_nothing_for_want_of_room(cluster, small_disk):
    master, _ = cluster.group()
    slave = cluster.node(storePathRootDir=small_disk / "store", brokerRole="SLAVE", brokerId=2)
    wait_until(lambda: status(cluster, master)["nodes"][slave.address].get("following"))
    fill(small_disk)

    def cure():
        master.client.send("orders", bytes(200_000))
        return findings(cluster).get("not-copying")

    assert "give it room" in wait_until(cure)


def test_a_nearly_full_disk(cluster, small_disk):
    node = cluster.node(
        storePathRootDir=small_disk / "store",
        cleanFileForciblyEnable=True,
        cleanResourceInterval=20,
        checkpointInterval=20,
    )
    assert findings(cluster, ignore="one-copy") == {}
    space = os.statvfs(small_disk)
    (small_disk / "ballast").write_bytes(bytes((space.f_bavail - space.f_blocks // 6) * 4096))
    found = wait_for_findings(cluster, "disk", ignore="one-copy")
    assert "at 85% messages are deleted before their time" in found["disk"]
    assert "% full" in findings(cluster, node.settings_path, ignore="one-copy")["disk"]

    def deleted_early():
        node.client.try_send("orders", bytes(500_000))
        return node.client.runtime_info()["segmentsDeletedEarly"] != "0"

    wait_until(deleted_early)
    assert "has deleted segments early" in findings(cluster, ignore="one-copy")["disk"]


def test_the_causes_of_no_route_info(cluster):
    def route_trouble(*words):
        return findings(cluster, *words).get("no-route", "")

    first = cluster.nameserver()
    assert "no node is registered" in route_trouble()
    node = cluster.node(autoCreateTopicEnable=False)
    cluster.cli("topic", "create", "orders")
    assert node.client.try_send("Orders", "x").code == Response.TOPIC_NOT_EXIST
    text = route_trouble("--topic", "Orders")
    assert "autoCreateTopicEnable off" in text and "if you mean orders" in text

    first.client.call(Request.WIPE_WRITE_PERM_OF_BROKER, {"brokerName": "broker-a"}).ok()
    assert "no queue to write to" in route_trouble("--topic", "orders")
    cluster.cli("topic", "create", "orders", "--allow", "both")
    assert route_trouble("--topic", "orders") == ""

    second = cluster.nameserver()
    assert f"{node.address} | the nameserver {second.address} does not know" in route_trouble()
    second.kill()
    assert second.address in findings(cluster)["nameserver"]


def test_queues_that_nobody_reads(cluster, client):
    client.create_topic("orders", 2, writeQueueNums=4)
    cure = "topic create orders --queues 4 --broker broker-a"
    assert cure in findings(cluster)["hidden-queues"]
    cluster.cli(*cure.split())
    assert "hidden-queues" not in findings(cluster)


def test_a_group_that_cannot_elect(cluster):
    cluster.nameserver()
    cluster.node(**CONTROLLER_MODE)
    assert "no master" in wait_for_findings(cluster, "no-writes")["no-writes"]


def test_a_group_that_has_lost_its_record_store(cluster):
    controlled_group(cluster)
    cluster.nameservers[0].restart(enableControllerInNamesrv=False)
    assert "etcd" in wait_for_findings(cluster, "no-elections")["no-elections"]
