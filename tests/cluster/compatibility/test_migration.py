"""Live migration from Apache RocketMQ and back, by the steps of docs/migration.md."""

import shutil
import time

import pytest
from harness import Refused, Request, Response, holds_for, parse_fastjson, wait_until
from harness.apache import CURRENT, OLD
from harness.drivers import JAVA_4
from harness.groups import bodies, segments, status
from harness.load import Load

pytestmark = pytest.mark.jvm
SEGMENT = 256 << 10
SHARED = {"mappedFileSizeCommitLog": SEGMENT, "messageDelayLevel": "1s 1h"}
# By default its slave makes its first report only after five seconds.
APACHE = SHARED | {"haSendHeartbeatInterval": 500, "totalReplicas": 2, "slaveReadEnable": True}
IDLE = [bytes([number]) * 4000 for number in range(100)]


def wait_for_poll(condition, what):
    """A node rests four times as long as Apache took to answer it, so slowness counts fivefold."""
    return wait_until(condition, what, timeout=150, interval=0.2)


def node_status(cluster, asked, node):
    return status(cluster, asked)["nodes"].get(node.address, {})


def wait_in_sync(cluster, asked, node):
    wait_for_poll(lambda: node_status(cluster, asked, node).get("in_sync"), f"{node} to be in sync")


def make_synchronous(apache, mqadmin):
    def update(key, value):
        if not mqadmin:
            body = f"{key}={value}".encode()
            return apache.client.call(Request.UPDATE_BROKER_CONFIG, body=body).ok()
        words = ["updateBrokerConfig", "-n", mqadmin.cluster.namesrv, "-b", apache.address]
        [printed] = mqadmin.run("Mqadmin", words=[*words, "-k", key, "-v", value]).events(
            "observed"
        )
        return "update broker config success" in printed["value"]

    # A JVM that has just started can miss its own time limit.
    wait_until(lambda: update("brokerRole", "SYNC_MASTER"), "the new role", timeout=90)
    assert update("inSyncReplicas", "2")


def wait_ready_to_take_over(cluster, node):
    wait_for_poll(lambda: status(cluster, node).get("ready_to_take_over"), "the take-over")


def copy_config(ours, apache):
    shutil.copytree(ours.store / "config", apache.store / "config", dirs_exist_ok=True)
    shutil.rmtree(apache.store / "timerlog", ignore_errors=True)
    (apache.store / "timerwheel").unlink(missing_ok=True)


class Extras:
    """What lives outside Apache's log: a topic, a group, and the progress of delays."""

    def __init__(self, apache):
        client = apache.client
        self.has_timers = apache.version == CURRENT
        client.create_topic("Later", queues=3)
        client.create_group("billing", retryQueueNums=5)
        client.send("Later", b"soon", 0, {"DELAY": "1"})
        client.send("Later", b"in an hour", 0, {"DELAY": "2"})
        if self.has_timers:
            client.send("Later", b"timed", 1, {"TIMER_DELAY_MS": "1500"})
        wait_until(lambda: self.delivered(apache) == self.expected(), "the delays to end", 90)
        self.delivered_at = time.time()

    def expected(self):
        return [b"soon", b"timed"] if self.has_timers else [b"soon"]

    @staticmethod
    def delivered(broker):
        return bodies(broker, "Later", 0) + bodies(broker, "Later", 1)

    def wait_polled(self, node):
        def timers_passed():
            read_ms = int.from_bytes((node.store / "config" / "timercheck").read_bytes()[:8])
            return read_ms > self.delivered_at * 1000

        wait_for_poll(lambda: not self.has_timers or timers_passed(), "the timers' progress")

    def check(self, broker):
        assert broker.client.topics()["Later"]["readQueueNums"] == 3
        assert broker.client.groups()["billing"]["retryQueueNums"] == 5
        holds_for(1.5, lambda: self.delivered(broker) == self.expected(), "no repeat", 0.2)


def has_offsets(broker, load, offsets):
    committed = {queue: broker.client.committed(load.GROUP, load.topic, queue) for queue in offsets}
    return all((committed[queue] or 0) >= offset for queue, offset in offsets.items())


def move_to_us(cluster, apache, load, extras, mqadmin):
    with load.against(apache):
        load.wait_for_progress(300)
        assert len(segments(apache)) > 3
        ours = cluster.node(brokerRole="SLAVE", brokerId=1, **SHARED)
        wait_in_sync(cluster, ours, ours)
        assert "acknowledges without waiting for a slave" in cluster.cli("status").stdout
        make_synchronous(apache, mqadmin)
        wait_ready_to_take_over(cluster, ours)
        assert node_status(cluster, apache, apache)["role"] == "apache-master"
        cluster.cli("status", "--check")
        assert "stop it first" in cluster.cli("promote", ours.address, check=False).stderr
        ours.restart(kill=True)
        wait_ready_to_take_over(cluster, ours)
        extras.wait_polled(ours)
        load.wait_for_progress(100)
        polled = dict(load.committed)
        wait_for_poll(lambda: has_offsets(ours, load, polled), "the offsets to be polled")
        apache.stop(timeout=120)
    load.committed = polled  # What was committed since the last poll is delivered again.
    cluster.cli("promote", ours.address)
    load.check(ours)
    extras.check(ours)
    assert bodies(ours, "Idle") == IDLE
    assert ours.client.runtime_info()["delayPendingNum"] == "1"
    return ours


def follow_us(cluster, apache, ours):
    assert ours.client.try_send("Later", b"alone", 2).code == Response.SLAVE_NOT_AVAILABLE
    apache.wipe()
    apache.start(brokerRole="SLAVE", brokerId=2)
    wait_in_sync(cluster, ours, apache)
    assert node_status(cluster, ours, apache)["role"] == "apache-slave"
    assert "restart it with" in cluster.cli("promote", apache.address, check=False).stderr
    ours.restart()  # The slave comes back with a log, which is compared.
    wait_in_sync(cluster, ours, apache)
    apache.freeze()
    assert ours.client.try_send("Later", b"late", 2).code == Response.FLUSH_SLAVE_TIMEOUT
    apache.thaw()


def move_back(cluster, apache, ours, load):
    with load.against(ours):
        load.wait_for_progress(300)
        ours.stop()
    apache.stop(timeout=120)
    copy_config(ours, apache)
    for name in sorted(segments(apache))[:2]:  # As its retention would.
        (apache.store / "commitlog" / name).unlink()
    apache.start(brokerRole="ASYNC_MASTER", brokerId=0)
    wait_until(apache.client.runtime_info, "its first statistics, without which 4.9 fails")
    wait_for_registration(cluster, apache)
    assert status(cluster, apache)["master"] == apache.address


def wait_for_registration(cluster, master):
    """Apache's broker can report that it is ready some seconds before it registers."""
    members = cluster.nameservers[0].members
    wait_until(lambda: members("broker-a").get(0) == master.address, "its registration", 60)


def migrate_and_return(cluster, version, mqadmin=None):
    apache = cluster.apache_broker(version, **APACHE)
    apache.client.create_topic("Idle", queues=1)
    apache.client.send_many("Idle", IDLE, window=1)
    apache.client.send("Filler", bytes(SEGMENT // 2 + 1))
    apache.client.send("Filler", bytes(SEGMENT // 2 + 1))
    apache.client.create_topic("Orders")
    load, extras = Load("Orders", pause=0.04), Extras(apache)
    ours = move_to_us(cluster, apache, load, extras, mqadmin)
    follow_us(cluster, apache, ours)
    move_back(cluster, apache, ours, load)
    load.check(apache)
    extras.check(apache)
    with load.against(apache):
        load.wait_for_progress(100)

    # The former master follows in its turn, and so does a new node, from the retained log.
    stranger = cluster.node(namesrvAddr=None, **SHARED)
    history = [bytes(SEGMENT // 2)] * 3
    stranger.client.send_many("Other", history)
    stranger.restart(namesrvAddr=cluster.namesrv, wait=False)
    stranger.wait_for_log("its log has parted from this node's")
    assert bodies(stranger.restart(namesrvAddr=None), "Other") == history
    stranger.stop()
    newcomer = cluster.node(brokerRole="SLAVE", brokerId=3, **SHARED)
    for node in (ours.start(), newcomer):
        wait_in_sync(cluster, node, node)
        wait_for_poll(lambda node=node: has_offsets(node, load, load.committed), "the offsets")
    apache.kill()
    assert "--force" in cluster.cli("promote", newcomer.address, check=False).stderr
    cluster.cli("promote", "--force", newcomer.address)
    wait_in_sync(cluster, newcomer, ours)
    for node in (newcomer, ours):
        wait_for_poll(lambda node=node: has_offsets(node, load, load.committed), "the offsets")
        load.check(node)
    assert min(segments(newcomer)) == f"{2 * SEGMENT:020}"
    assert newcomer.client.send("Idle", b"next").queue_offset == len(IDLE)


@pytest.mark.long
def test_a_live_apache_master_moves_to_us_and_back(cluster):
    migrate_and_return(cluster, CURRENT)


@pytest.mark.long
def test_the_same_with_4_9_and_its_nameserver(cluster):
    cluster.apache_nameserver(OLD)
    mqadmin = cluster.driver(JAVA_4)
    conf = cluster.processes[-1].folder / "conf"
    conf.mkdir(exist_ok=True)
    (conf / "logback_tools.xml").write_text("<configuration/>")
    migrate_and_return(cluster, OLD, mqadmin)


@pytest.mark.long
@pytest.mark.parametrize("version", [CURRENT, OLD])
def test_an_apache_slave_polls_what_is_not_in_messages(cluster, version):
    """5.x polls once a minute."""
    cluster.apache_nameserver(version)
    ours = cluster.node(**SHARED)
    apache = cluster.apache_broker(version, brokerRole="SLAVE", brokerId=1, **APACHE)
    for turn in (1, 2):
        ours.client.create_topic("T", queues=turn)
        ours.client.create_group("g", retryQueueNums=turn)
        ours.client.send("T", b"delayed", 0, {"DELAY": "1"})
        wait_until(lambda turn=turn: ours.client.max_offset("T") == turn, "the delivery")
        ours.client.commit("g", "T", 0, turn)

        def has_polled(turn=turn):
            client = apache.connect()
            with client:
                # 4.9 only saves it, for its next start.
                saved = (apache.store / "config" / "delayOffset.json").read_bytes()
                delays = parse_fastjson(saved)["offsetTable"]
                return (
                    client.topics().get("T", {}).get("readQueueNums") == turn
                    and client.groups().get("g", {}).get("retryQueueNums") == turn
                    and client.committed("g", "T") == turn
                    and turn in delays.values()
                )

        wait_until(has_polled, "the slave's polls", timeout=90, interval=1)
    assert bodies(apache, "T") == [b"delayed"] * 2
    if version == CURRENT:
        read_ms = int.from_bytes(apache.client.call(Request.GET_TIMER_CHECK_POINT).ok().body[:8])
        assert 1 < time.time() - read_ms / 1000 < 15


@pytest.mark.long
def test_an_apache_broker_with_a_tail_of_its_own_is_neither_followed_nor_fed(cluster):
    apache = cluster.apache_broker(**APACHE)
    apache.client.send("T", b"shared")
    ours = cluster.node(brokerRole="SLAVE", brokerId=1, **SHARED)
    wait_in_sync(cluster, ours, ours)
    ours.stop()
    apache.client.send("T", b"Apache's own")
    apache.stop(timeout=120)
    cluster.cli("promote", "--force", ours.start().address)
    ours.client.send("T", b"our own" * 100)

    apache.start()
    ours.wait_for_log("has registered as this group's master too")
    assert (
        "runs as its master too"
        in cluster.cli("status", "--check", ours.address, check=False).stdout
    )
    ours.stop()
    apache.restart()
    wait_for_registration(cluster, apache)
    ours.start(wait=False).wait_for_log("this node holds more of the log than it does")
    with pytest.raises(Refused):
        ours.client.send("T", b"no second master")
    apache.restart(brokerRole="SLAVE", brokerId=2)
    ours.wait_for_log("refused a classic slave .* logs differ .* empty store", timeout=60)
    assert bodies(ours, "T") == [b"shared", b"our own" * 100]
    assert bodies(apache, "T") == [b"shared", b"Apache's own"]
