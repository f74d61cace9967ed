"""Delay levels, timer messages and recall: never early, and exactly once."""

import base64
import random

import pytest
from harness import holds_for, wait_until
from harness.client import now_ms
from harness.codes import Response
from harness.drivers import GO, JAVA_4, JAVA_5
from harness.faults import Disk
from harness.flood import SLOT, flood
from harness.groups import EXPIRE_AT_ONCE, controlled_group, in_sync_set_unchanged, wait_settled
from harness.records import read_commitlog

TOPIC, SCHEDULE = "Orders", "SCHEDULE_TOPIC_XXXX"
LEVELS = {"messageDelayLevel": "1s 2s 1h"}
YEAR_MS = 365 * 86_400_000
RECALL, ILLEGAL_OPERATION = 370, 604


def arrived(node, count, queue=0, timeout=30):
    """The queue's records, once it has this many."""
    what = f"{count} messages to arrive"
    wait_until(lambda: node.client.max_offset(TOPIC, queue) >= count, what, timeout)
    return node.client.read_queue(TOPIC, queue)


def pending(node):
    info = node.client.runtime_info()
    return int(info["delayPendingNum"]) + int(info["timerCongestNum"])


def send_at(node, body, due_ms, **options):
    return node.client.send(TOPIC, body, properties={"TIMER_DELIVER_MS": due_ms}, **options)


def recall(node, sent, topic=TOPIC):
    handle = sent if isinstance(sent, str) else sent.frame.fields["recallHandle"]
    return node.client.call(RECALL, {"topic": topic, "recallHandle": handle})


def send_mixture(node, count, spread_ms):
    """Half at a level and half at random times. Returns each body's earliest time."""
    start, dice, due = now_ms(), random.Random(count), {}
    for first in range(0, count, 100):
        opaques = []
        for number in range(first, first + 100):
            at = now_ms() + 1000 if number % 2 else start + 1000 + dice.randrange(spread_ms)
            properties = {"DELAY": 1} if number % 2 else {"TIMER_DELIVER_MS": at}
            opaques.append(node.client.start_send(TOPIC, str(number), properties=properties))
            due[str(number).encode()] = at
        for opaque in opaques:
            node.client.finish(opaque).ok()
    return due


def assert_each_arrives_once(node, due):
    arrived(node, len(due))
    wait_until(lambda: pending(node) == 0, "nothing to be pending")
    records = node.client.read_queue(TOPIC)
    assert sorted(record.body for record in records) == sorted(due)
    assert all(record.store_ms >= due[record.body] for record in records)


def test_a_level_delays_a_message_and_keeps_all_of_it(cluster):
    node = cluster.node(**LEVELS)
    labels = {"TAGS": "paid", "KEYS": "k", "REAL_TOPIC": "Forged"}
    sent = node.client.send(TOPIC, "second", 2, {"DELAY": 2} | labels, flag=7)
    node.client.send(TOPIC, "first", 2, {"DELAY": 1})
    node.client.send(TOPIC, "now", 2, {"DELAY": 0})
    far = node.client.send(TOPIC, "capped", 2, {"DELAY": 99, "TIMER_DELAY_MS": 1})

    records = arrived(node, 3, queue=2)
    assert [record.body for record in records] == [b"now", b"first", b"second"]
    parked, last = node.client.view(sent.log_offset), records[-1]
    assert (sent.queue_id, parked.topic, parked.queue_id) == (2, SCHEDULE, 1)
    assert last.store_ms >= parked.store_ms + 2000
    assert (last.flag, last.born_ms) == (7, parked.born_ms)
    assert last.properties["UNIQ_KEY"] == parked.properties["UNIQ_KEY"]
    assert node.client.read_queue(TOPIC, 2, tags="paid") == node.client.query(TOPIC, "k") == [last]
    assert node.client.view(far.log_offset).properties["DELAY"] == "3"
    assert pending(node) == 1


def test_timers_arrive_in_order_of_their_millisecond(cluster):
    node = cluster.node(start=False)
    disk = Disk(node)
    node.start()
    start = now_ms()
    times = [start + 600_000 + step for step in random.Random(1).sample(range(60), 60)]
    for due in times:
        send_at(node, str(due), due)
    node.client.send(TOPIC, "seconds", 1, {"TIMER_DELAY_SEC": 1, "TIMER_DELAY_MS": YEAR_MS})
    node.client.send(TOPIC, "millis", 1, {"TIMER_DELAY_MS": 300})
    past = node.client.send(TOPIC, "past", 1, {"TIMER_DELIVER_MS": 5})

    assert node.client.view(past.log_offset).topic == TOPIC
    waited = {record.body: record.store_ms - record.born_ms for record in arrived(node, 3, queue=1)}
    assert waited[b"seconds"] >= 1000 and waited[b"millis"] >= 300

    disk.shift_clock(597)  # The sixty then fall due as time passes, not by the jump.
    records = arrived(node, 60)
    assert [int(record.body) for record in records] == sorted(times)
    assert all(record.store_ms >= int(record.body) for record in records)


@pytest.mark.parametrize(
    ("properties", "cause"),
    [
        ({"DELAY": "soon"}, "DELAY is not a whole number"),
        ({"TIMER_DELAY_MS": "1.5"}, "TIMER_DELAY_MS is not a whole number"),
        ({"TIMER_DELAY_SEC": 2**63 - 1}, "timerMaxDelaySec"),
        ({"TIMER_DELAY_MS": 2 * YEAR_MS}, "timerMaxDelaySec"),
        ({"TIMER_DELAY_MS": 9000, "TIMER_DEL_UNIQKEY": "Other+A"}, "recall"),
    ],
)
def test_a_bad_delay_is_refused_with_its_cause(node, properties, cause):
    answer = node.client.try_send(TOPIC, "x", properties=properties)
    assert answer.code == Response.MESSAGE_ILLEGAL and cause in answer.remark
    assert TOPIC not in node.client.topics() and pending(node) == 0


def test_a_timer_that_a_clock_slightly_ahead_has_delivered_is_not_recalled(node):
    disk = Disk(node)
    node.restart()
    sent = send_at(node, "delivered", now_ms() + 50_000)
    disk.shift_clock(55)
    arrived(node, 1)
    disk.shift_clock(0)
    assert "too late" in recall(node, sent).remark


def test_a_recall_takes_back_only_its_message_also_across_a_kill(node):
    due, disk = now_ms() + 600_000, Disk(node)
    kept, *recalled = (send_at(node, body, due) for body in ("kept", "before", "after"))
    answer = recall(node, recalled[0]).ok()
    key = node.client.view(recalled[0].log_offset).properties["UNIQ_KEY"]
    handle = base64.urlsafe_b64decode(recalled[0].frame.fields["recallHandle"]).decode()
    assert answer.fields["msgId"] == key and handle.split()[-2:] == [str(due), key]
    assert answer.fields["MSG_REGION"] == "DefaultRegion"
    node.restart(kill=True)
    recall(node, recalled[1]).ok()
    recall(node, recalled[1]).ok()

    node.client.create_topic("Other")
    for answer, cause in [
        (recall(node, kept, "Other"), "another topic"),
        (recall(node, "!!"), "invalid"),
        (recall(node, "A" * 5000), "invalid"),
    ]:
        assert answer.code == ILLEGAL_OPERATION and cause in answer.remark
    disk.shift_clock(600)
    assert_each_arrives_once(node, {b"kept": due})
    assert "too late" in recall(node, kept).remark


@pytest.mark.parametrize("files", ["kept", "damaged", "of another log"])
def test_a_start_takes_timers_from_their_saved_times_only_if_those_fit(cluster, files):
    """Two whole stretches of the queue. Every 1,000th timer is due in an hour."""
    stretch, hour_ms = 8192, 3_600_000

    def fill(node, phase):
        due = now_ms() + hour_ms
        times = [due + (n % 1000 != phase) * 24 * hour_ms + n for n in range(2 * stretch)]
        recall(node, send_at(node, "recalled", due)).ok()
        flood(node.client, TOPIC, times, properties=f"TIMER_DELIVER_MS\x01{SLOT}\x02")
        saved = [node.store / "timers" / f"{base:020}" for base in (0, stretch)]
        wait_until(lambda: all(p.exists() and p.stat().st_size for p in saved), "saved times")
        node.client.send(TOPIC, "all is synced", queue=1)
        node.kill()
        return saved, [b"%013d" % at for at in times[phase::1000]]

    node = cluster.node()
    saved, expected = fill(node, 0)
    contents = [path.read_bytes() for path in saved]
    if files == "damaged":
        saved[0].write_bytes(contents[0][:64] + bytes(8) + contents[0][72:])
        saved[1].write_bytes(contents[1][:-8])
    elif files == "of another log":
        for path, other in zip(saved, fill(cluster.node(brokerName="other"), 1)[0], strict=True):
            path.write_bytes(other.read_bytes())
    written = [path.stat().st_mtime_ns for path in saved]

    Disk(node).shift_clock(2 * 3600)
    node.start()
    wait_until(lambda: pending(node) == 2 * stretch - len(expected), "the due timers to go")
    assert [record.body for record in arrived(node, len(expected))] == expected
    wait_until(lambda: [path.read_bytes() for path in saved] == contents, "right files")
    assert ([path.stat().st_mtime_ns for path in saved] == written) == (files == "kept")


def test_timers_outlive_retention_without_holding_the_log(cluster):
    node = cluster.node(mappedFileSizeCommitLog=65536, **EXPIRE_AT_ONCE | LEVELS)
    due = now_ms() + 600_000
    next_year = send_at(node, "next year", now_ms() + YEAR_MS)
    recall(node, send_at(node, "recalled", due)).ok()
    send_at(node, "timer", due)
    for _ in range(2):
        end = node.client.send_many("Filler", ["x" * 4000] * 40)[0].log_offset
        wait_until(
            lambda end=end: int(node.client.runtime_info()["commitLogMinOffset"]) > end,
            "the log to expire",
        )
        node.restart(kill=True)

    Disk(node).shift_clock(600)
    node.restart(fileReservedTime=72)
    assert [record.body for record in arrived(node, 1)] == [b"timer"]
    wait_until(lambda: pending(node) == 1, "next year's timer alone to be pending")
    assert b"next year" in [record.body for record in read_commitlog(node.store / "commitlog")]
    recall(node, next_year).ok()
    assert node.client.max_offset(TOPIC) == 1


def test_retention_keeps_a_message_that_waits_at_a_level(cluster):
    node = cluster.node(mappedFileSizeCommitLog=65536, **EXPIRE_AT_ONCE | LEVELS)
    sent = node.client.send(TOPIC, "in an hour", properties={"DELAY": 3})
    node.client.send_many("Filler", ["x" * 4000] * 60)
    holds_for(0.5, lambda: node.client.view(sent.log_offset).body == b"in an hour")


def test_a_restart_while_100000_messages_fall_due_delivers_each_once(cluster):
    count = 100_000
    node = cluster.node(messageDelayLevel="1h", checkpointInterval=30)
    flood(node.client, TOPIC, range(count), properties="DELAY\x011\x02")
    wait_until(lambda: pending(node) == count, "every message to be parked")
    node.restart(messageDelayLevel="1s")
    for kill, share in ((True, 0.01), (False, 0.3), (True, 0.6)):
        wait_until(lambda n=count * share: node.client.max_offset(TOPIC) > n, interval=0.001)
        node.restart(kill)
    wait_until(lambda: pending(node) == 0, "every message to be delivered")
    assert list(map(int, cluster.cli("consume", TOPIC).stdout.split())) == list(range(count))


def test_power_cuts_among_deliveries_neither_lose_nor_repeat(cluster):
    node = cluster.node(start=False, checkpointInterval=100, **LEVELS)
    disk = Disk(node, power_cuts=True)
    due = send_mixture(node.start(), 2000, 1500)
    for seed, count in enumerate((100, 700, 1300)):
        wait_until(lambda count=count: node.client.max_offset(TOPIC) >= count, interval=0.002)
        disk.cut_power(seed)
        node.start()
    assert_each_arrives_once(node, due)


def test_a_promoted_slave_goes_on_where_the_killed_master_was(cluster):
    master, slave = cluster.group(**LEVELS)
    due = send_mixture(master, 2000, 2000)
    recall(master, send_at(master, "recalled", now_ms() + 2500)).ok()
    arrived(master, 300)
    master.kill()
    cluster.cli("promote", slave.address)
    assert_each_arrives_once(slave, due)
    wait_settled(cluster, [slave, master.start()])
    assert_each_arrives_once(master.restart(slaveReadEnable=True), due)


def test_deliveries_that_a_failover_cuts_are_made_again_once(cluster):
    def delivered(node):
        return sum(record.topic == TOPIC for record in read_commitlog(node.store / "commitlog"))

    master, *slaves = nodes = controlled_group(cluster, **LEVELS)
    due = send_mixture(master, 1000, 3000)
    arrived(master, 1)
    with in_sync_set_unchanged(cluster):
        due[b"last"] = now_ms() + 2000  # After slow sends, all the others have been delivered.
        send_at(master, "last", due[b"last"])
        for slave in slaves:
            slave.freeze()
        wait_until(lambda: delivered(master) > max(map(delivered, slaves)), "a lone delivery")
        for node in nodes:
            node.kill()
    for slave in slaves:
        slave.start()
    wait_settled(cluster, slaves)
    master.start()
    assert_each_arrives_once(wait_settled(cluster, nodes), due)


def test_a_slave_that_joins_behind_retention_takes_over_the_timers(cluster):
    master = cluster.node(mappedFileSizeCommitLog=65536, **EXPIRE_AT_ONCE)
    master.client.send_many("Filler", ["x" * 4000] * 40)
    wait_until(lambda: int(master.client.runtime_info()["commitLogMinOffset"]), "an expiry")
    master.restart(fileReservedTime=72)
    due = {b"early": now_ms() + 100, b"late": now_ms() + 3000}
    for body in (b"late", b"early"):
        send_at(master, body, due[body])
    arrived(master, 1)
    slave = cluster.node(brokerId=1, brokerRole="SLAVE", mappedFileSizeCommitLog=65536)
    wait_settled(cluster, [master, slave])
    master.kill()
    cluster.cli("promote", "--force", slave.address)
    assert_each_arrives_once(slave, due)


def test_saved_progress_past_the_queues_end_is_clamped(cluster):
    node = cluster.node(**LEVELS)
    node.client.send(TOPIC, "old", properties={"DELAY": 1})
    arrived(node, 1)
    node.stop()
    path = node.store / "config" / "delayOffset.json"
    assert '"offsetTable":{1:1}' in path.read_text()
    path.write_text('{"offsetTable":{1:5000,2:7}}')

    node.start()
    for level in (1, 2):
        node.client.send(TOPIC, f"new {level}", properties={"DELAY": level})
    node.restart(kill=True)
    assert [record.body for record in arrived(node, 3)] == [b"old", b"new 1", b"new 2"]


def test_status_says_when_a_hand_back_would_repeat_timers(cluster, node):
    send_at(node, "next year", now_ms() + YEAR_MS)
    node.client.send(TOPIC, "soon", properties={"TIMER_DELAY_MS": 50})
    arrived(node, 1)
    cluster.cli("status", "--hand-back")
    flood(node.client, TOPIC, range(10_000), properties="TIMER_DELAY_MS\x011\x02")
    wait_until(lambda: node.client.max_offset(TOPIC) == 10_001, "the timers to arrive")
    result = cluster.cli("status", "--hand-back", check=False)
    assert result.returncode == 1 and "repeat those delivered" in result.stdout


@pytest.mark.jvm
def test_pending_messages_pass_from_apache_to_us_and_back_without_repeats(cluster):
    """Apache forgets a recall that it reads only after the message is due. So the far timers fall
    due when the test moves the brokers' clocks, however slowly Apache runs."""
    settings = {"storePathRootDir": cluster.folder / "store", "recallMessageEnable": True}
    apache = cluster.apache_broker(start=False, timerRollWindowSlot=2, **settings)
    ours = cluster.node(start=False, **settings)
    their_clock, our_clock, step_s = Disk(apache), Disk(ours), 600
    expected = []

    def expect(broker, *more):
        expected.extend(body.encode() for body in more)
        records = arrived(broker, len(expected), timeout=90)
        assert sorted(record.body for record in records) == sorted(expected)

    def send_near(broker, body):
        """Once it has arrived, the broker has read every timer and recall before it."""
        broker.client.send(TOPIC, body, properties={"TIMER_DELAY_MS": 1000})

    def send_some(broker, name, far_ms):
        """Leaves pending: one at level 2, a far timer, and a recalled one."""
        for level in (1, 2):
            broker.client.send(TOPIC, f"{name} level {level}", properties={"DELAY": level})
        far = {body: send_at(broker, f"{name} {body}", far_ms) for body in ("far", "recalled")}
        recall(broker, far["recalled"]).ok()
        send_near(broker, f"{name} near")
        expect(broker, f"{name} level 1", f"{name} near")

    def has_rolled():
        log = read_commitlog(cluster.folder / "store" / "commitlog")
        return any(r.body == b"theirs far" and "TIMER_ROLL_TIMES" in r.properties for r in log)

    their_clock.shift_clock(-step_s)
    send_some(apache.start(messageDelayLevel="1s 1h"), "theirs", now_ms())
    wait_until(has_rolled, "Apache to store the far timer again", timeout=90)
    apache.stop(timeout=120)

    ours.start(messageDelayLevel="1s 1s")
    expect(ours, "theirs level 2", "theirs far")
    wait_until(lambda: pending(ours) == 0, "nothing to be pending")
    send_some(ours.restart(kill=True, messageDelayLevel="1s 1h"), "ours", now_ms() + step_s * 1000)
    ours.stop()

    their_clock.shift_clock(0)
    send_near(apache.start(messageDelayLevel="1s 1s", timerRollWindowSlot=None), "caught up")
    expect(apache, "ours level 2", "caught up")
    their_clock.shift_clock(step_s)
    send_near(apache, "last")
    expect(apache, "ours far", "last")
    apache.stop(timeout=120)
    our_clock.shift_clock(step_s)
    ours.start()
    wait_until(lambda: pending(ours) == 0, "nothing to be pending")
    expect(ours)


@pytest.mark.parametrize("client_name", [pytest.param(JAVA_4, marks=pytest.mark.jvm), GO])
def test_older_official_clients_defer_through_properties(cluster, node, client_name):
    node.client.create_topic(TOPIC, 1)
    driver = cluster.driver(client_name)
    consumer = driver.start("Consume", topic=TOPIC, group="billing")
    forms = {"DELAY": "1", "TIMER_DELAY_MS": "1000"}
    messages = [{"body": name, "properties": {name: value}} for name, value in forms.items()]
    driver.run("Produce", topic=TOPIC, messages=messages)
    consumer.wait_for("received", 2, timeout=90)
    assert sorted(consumer.bodies()) == sorted(forms)
    assert all(record.store_ms >= record.born_ms + 1000 for record in arrived(node, 2))


@pytest.mark.jvm
def test_the_java_client_defers_in_every_way_and_recalls(cluster, node):
    node.client.create_topic(TOPIC, 1)
    driver = cluster.driver(JAVA_5)
    consumer = driver.start("Consume", topic=TOPIC, group="billing")
    (recalled,) = driver.run("Timers", topic=TOPIC).events("recalled")
    assert recalled["id"] == recalled["sentId"]
    consumer.wait_for("received", 4, timeout=90)
    assert sorted(consumer.bodies()) == ["last", "level", "millis", "seconds"]
    assert all(record.store_ms >= record.born_ms + 1000 for record in arrived(node, 4))


def test_a_timer_that_an_earlier_recall_would_cancel_is_refused(node):
    """Java's client keeps the id of a Message object that is corrected and sent again."""
    due, disk = now_ms() + 600_000, Disk(node)
    node.restart()

    def send(body, due_ms):
        return node.client.try_send(TOPIC, body, 0, {"UNIQ_KEY": "k", "TIMER_DELIVER_MS": due_ms})

    recall(node, send("wrong", due).ok().fields["recallHandle"]).ok()
    refused = send("corrected", due)
    assert refused.code == Response.MESSAGE_ILLEGAL and "was recalled" in refused.remark
    send("corrected", due + 1).ok()
    disk.shift_clock(601)
    assert_each_arrives_once(node, {b"corrected": due + 1})


def test_a_node_that_still_loads_its_timers_takes_no_recalled_one(cluster):
    """A damaged record keeps the node from loading the recall behind it."""
    node = cluster.node(mappedFileSizeCommitLog=65536)
    again = {"UNIQ_KEY": "k", "TIMER_DELIVER_MS": now_ms() + 600_000}
    send_at(node, "in the way", now_ms() + 600_000)
    node.client.send_many("Filler", ["x" * 4000] * 60)
    recall(node, node.client.send(TOPIC, "wrong", properties=again)).ok()
    node.stop()
    segment = node.store / "commitlog" / ("0" * 20)
    whole = segment.read_bytes()
    segment.write_bytes(whole.replace(b"in the way", b"in the bay"))

    refused = node.start().client.try_send(TOPIC, "corrected", 0, again)
    assert refused.code == Response.SERVICE_NOT_AVAILABLE and "loading" in refused.remark
    node.client.send(TOPIC, "at a level", properties={"DELAY": 1})
    node.stop()
    segment.write_bytes(whole)
    node.start()
    wait_until(lambda: "was recalled" in node.client.try_send(TOPIC, "corrected", 0, again).remark)
