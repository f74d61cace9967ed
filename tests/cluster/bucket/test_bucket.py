"""An archive in a real S3 server: history, outages, cleaning up, and restoring."""

import contextlib
import os
import re
import shutil
import uuid

import pytest
from harness import GANTRY, ROOT, Cluster, Response, holds_for, wait_until
from harness.client import now_ms
from harness.cluster import wait_writable
from harness.faults import Disk
from harness.groups import EXPIRE_AT_ONCE, bodies, controlled_group, status, wait_settled
from harness.s3 import (
    ACCESS_KEY,
    BUCKET,
    CRC_HEADER,
    SECRET_KEY,
    Minio,
    PlayedServer,
    SeaweedFs,
    s3_error,
    signed_headers,
    start_s3,
)
from harness.web import Metrics

BACKUP_PAGE = ROOT / "docs" / "backup.md"
TOPIC, SEGMENT, INTERVAL_MS = "Orders", 64 << 10, 300


@pytest.fixture(scope="module", params=[Minio, pytest.param(SeaweedFs, marks=pytest.mark.long)])
def s3(request, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("s3")) as servers:
        yield start_s3(servers, request.param)


class Place:
    """One test's prefix in the bucket."""

    def __init__(self, cluster, s3):
        self.cluster, self.s3, self.prefix = cluster, s3, f"tests/{uuid.uuid4().hex}/"
        self.url = f"s3://{BUCKET}/{self.prefix}"
        self.settings = {"archiveUrl": self.url, "archiveInterval": INTERVAL_MS}
        self.settings |= {"mappedFileSizeCommitLog": SEGMENT, "env": s3.client_env}

    def node(self, **settings):
        return self.cluster.node(**self.settings | settings)

    def keys(self, kind):
        return sorted(key for key in self.s3.objects(self.prefix) if f"/{kind}/" in key)

    def catch_up(self, since_ms=None):
        self.s3.wait_for_restore_point(self.prefix, since_ms)

    def restore(self, *words, **options):
        return self.cluster.cli("restore", self.url, *words, env=self.s3.client_env, **options)


@pytest.fixture
def place(cluster, s3):
    return Place(cluster, s3)


def log_start(node):
    return int(node.client.runtime_info()["commitLogMinOffset"])


def make_history(node, *replicas, topic=TOPIC):
    """Returns the bodies of messages that no replica's log has any more."""
    node.client.create_topic(topic, attributes="+reserve.time=100")
    history = [os.urandom(3000) for _ in range(40)]
    last = node.client.send_many(topic, history)[-1].log_offset
    node.client.send_many("Filler", [bytes(SEGMENT // 2)] * 3)
    wait_until(
        lambda: all(log_start(n) > last for n in (node, *replicas)), "the log to be released"
    )
    return history


def trouble(cluster, node):
    return status(cluster, node)["nodes"][node.address]["problem"]


def test_a_group_that_has_lost_every_disk_comes_back_from_the_bucket(cluster, place):
    master, *slaves = nodes = controlled_group(cluster, **place.settings | EXPIRE_AT_ONCE)
    history = make_history(*nodes)
    assert all(bodies(node, TOPIC) == history for node in nodes)
    assert not any((node.store / "archive").exists() for node in nodes)
    master.kill()
    master = wait_until(
        lambda: next((n for n in slaves if n.client.try_send("P", "p").code == 0), 0)
    )
    master.client.create_topic("Wide", 7)
    master.client.create_group("billing", retryMaxTimes=3)
    master.client.send(TOPIC, "newest", properties={"KEYS": "k"})
    master.client.send("Later", "pending", properties={"DELAY": "1"})
    master.client.commit("billing", TOPIC, 0, 17)
    place.catch_up()

    for server in (*nodes, *cluster.nameservers):
        server.wipe()
    place.restore("--into", master.store)
    assert "No damage found" in cluster.cli("store", "verify", master.store).stdout
    for server in (*cluster.nameservers, master):
        server.start()
    for node in nodes:
        if node is not master:
            node.start()
    cluster.cli("recover", "--yes", "broker-a")
    client = wait_settled(cluster, nodes).client
    assert all(bodies(node, TOPIC) == [*history, b"newest"] for node in nodes)
    assert client.topics()["Wide"]["readQueueNums"] == 7
    assert client.groups()["billing"]["retryMaxTimes"] == 3
    assert client.committed("billing", TOPIC) == 17
    assert client.send(TOPIC, "next").queue_offset == len(history) + 1
    wait_until(lambda: [r.body for r in client.query(TOPIC, "k")] == [b"newest"], "the index")
    wait_until(lambda: client.max_offset("Later") == 1, "the delayed message")
    place.catch_up()
    command = re.search(r"gantry restore s3://history/prod (.*)", BACKUP_PAGE.read_text())[1]
    assert "newest record is from" in place.restore(*command.replace("~/", "").split()).stderr


def test_a_restore_stops_at_the_chosen_time_and_never_guesses_between_histories(cluster, place):
    node = place.node(namesrvAddr="")
    early = [os.urandom(5000) for _ in range(30)]
    node.client.send_many(TOPIC, early)
    node.client.commit("billing", TOPIC, 0, 5)
    place.catch_up()
    chosen_ms = now_ms()
    place.catch_up(chosen_ms)
    node.client.send(TOPIC, "late")
    node.client.delete_topic(TOPIC)
    place.catch_up()
    node.wipe()
    assert place.restore("--into", "old", "--until", "1d", check=False).returncode == 1
    assert place.restore("--into", "old", "--broker", "broker-b", check=False).returncode == 1
    place.restore("--into", node.store, "--until", chosen_ms)
    assert bodies(node.start(), TOPIC) == early
    assert node.client.committed("billing", TOPIC) == 5

    node.client.send(TOPIC, "instead")
    place.catch_up()
    node.wipe()
    choice = place.restore("--into", node.store, check=False).stderr
    assert "choose one of 2 with --history: broker-a-" in choice
    place.restore("--into", node.store, "--history", choice.split("--history: ")[1].split()[0])
    assert bodies(node.start(), TOPIC) == [*early, b"instead"]


def test_a_clock_that_was_ahead_neither_ends_a_restore_early_nor_dates_later_points(cluster, place):
    node = place.node(namesrvAddr="", archiveInterval=3000, start=False)
    disk = Disk(node)
    node.start().client.send(TOPIC, "a")
    place.catch_up()

    def stored_ahead_ms():
        return node.client.view(node.client.send(TOPIC, "b").log_offset).store_ms - now_ms()

    def point_times():
        return [[int(time) for time in key.split("-")[-2:]] for key in place.keys("points")]

    disk.shift_clock(600)  # S3 refuses a clock that is 15 minutes off.
    wait_until(lambda: sum(t > now_ms() + 60_000 for t, _ in point_times()) > 1, "two wrong points")
    assert stored_ahead_ms() > 60_000
    disk.shift_clock(0)
    wait_until(lambda: stored_ahead_ms() < 60_000, "the right time")
    wanted, chosen_ms = bodies(node, TOPIC), now_ms()
    wait_until(lambda: now_ms() > chosen_ms, "the next millisecond")
    node.client.send(TOPIC, "too late")
    wait_until(
        lambda: any(chosen_ms < first <= last <= now_ms() for first, last in point_times()),
        "a point with the right times",
    )
    node.wipe()
    place.restore("--into", node.store, "--until", chosen_ms)
    assert bodies(node.start(), TOPIC) == wanted


def test_a_deleted_topic_comes_back_from_the_bucket(cluster, place):
    node = place.node(**EXPIRE_AT_ONCE)
    history = make_history(node)
    place.catch_up()
    chosen_ms = now_ms()
    node.client.delete_topic(TOPIC)
    place.catch_up()
    place.restore("--yes", "--topic", TOPIC, "--until", chosen_ms)
    assert bodies(node, TOPIC) == history


def test_a_backup_says_that_it_lacks_the_bucket_and_the_two_restore_a_topic(cluster, place):
    node = place.node(**EXPIRE_AT_ONCE)
    history = make_history(node)
    place.catch_up()
    node.client.send(TOPIC, "newest")
    assert "lacks the older history" in cluster.cli("store", "backup", node.store, "last").stdout
    cluster.cli("config", "set", "fileReservedTime=72")
    words = ("restore", "last", "--topic", TOPIC, "--as", "Whole", "--yes")
    assert "add --bucket" in cluster.cli(*words, check=False).stderr
    cluster.cli(*words, "--bucket", place.url, env=place.s3.client_env)
    assert bodies(node, "Whole") == [*history, b"newest"]


def test_a_killed_restore_leaves_no_copy_of_the_log(cluster, place):
    node = place.node()
    node.client.send(TOPIC, "secret")
    place.catch_up()
    node.freeze()
    scratch = cluster.folder / "scratch"
    scratch.mkdir()
    env = place.s3.client_env | {"TMPDIR": scratch, "NAMESRV_ADDR": cluster.namesrv}
    command = cluster.spawn("restore", [GANTRY, "restore", place.url, "-t", TOPIC], env)
    wait_until(lambda: list(scratch.glob("*/store")), "the download")
    command.kill()
    wait_until(lambda: not list(scratch.iterdir()), "the download to go")


def test_what_was_archived_before_there_was_a_bucket_is_restored_too(place):
    node = place.node(namesrvAddr="", **EXPIRE_AT_ONCE | {"archiveUrl": None})
    history = make_history(node)
    node.restart(archiveUrl=place.url)
    history += make_history(node)
    local = list((node.store / "archive").iterdir())
    wait_until(lambda: len(place.keys("local")) == len(local) > 0, "copies of the folder's objects")
    place.catch_up()
    node.wipe()
    place.restore("--into", node.store)
    assert bodies(node.start(), TOPIC) == history


def test_while_the_bucket_refuses_sends_go_on_and_the_cause_is_named(cluster, place, s3):
    def passing(asked):
        return asked.pass_to(s3)

    with PlayedServer(passing) as gate:
        node = place.node(env=gate.client_env | {"AWS_MAX_ATTEMPTS": 1}, **EXPIRE_AT_ONCE)
        history = make_history(node)
        gate.answer = lambda _: s3_error(403, "AccessDenied")
        node.restart()
        first = node.client.send_many(TOPIC, later := [bytes(SEGMENT // 2)] * 4)[0].log_offset
        assert node.client.try_pull(TOPIC).code == Response.SERVICE_NOT_AVAILABLE
        wait_until(lambda: "AccessDenied" in trouble(cluster, node), "status to name the cause")
        assert "AccessDenied" in cluster.cli("doctor", check=False).stdout
        assert Metrics(node)("gantry_archive_healthy") == 0
        assert log_start(node) <= first and node.client.min_offset(TOPIC) == 0

        gate.answer = passing
        wait_until(lambda: log_start(node) > first, "the log to be released")
        assert wait_until(lambda: bodies(node, TOPIC)) == history + later
        wait_until(lambda: not trouble(cluster, node), "the trouble to end")
        assert SECRET_KEY not in node.log(all_runs=True)


def test_a_bucket_that_hangs_holds_up_neither_sends_nor_a_stop(place, s3):
    node = place.node()
    place.catch_up()
    s3.freeze()
    try:
        node.client.send_many(TOPIC, [bytes(SEGMENT // 2)] * 8)
        node.stop(timeout=10)
    finally:
        s3.thaw()


def test_credentials_are_read_again_when_their_file_changes(cluster, place, s3):
    keys = cluster.folder / "credentials"
    keys.write_text(f"[default]\naws_access_key_id={ACCESS_KEY}\naws_secret_access_key=old\n")
    env = {"AWS_ENDPOINT_URL": f"http://{s3.address}", "AWS_SHARED_CREDENTIALS_FILE": keys}
    node = place.node(env=env)
    node.wait_for_log("SignatureDoesNotMatch")
    keys.write_text(keys.read_text().replace("=old", f"={SECRET_KEY}"))
    place.catch_up()


def test_a_filling_disk_releases_what_the_bucket_has(place, small_disk):
    node = place.node(
        storePathRootDir=small_disk / "store",
        mappedFileSizeCommitLog=1 << 20,
        cleanResourceInterval=20,
        checkpointInterval=20,
    )
    sent = [os.urandom(200_000) for _ in range(120)]
    for body in sent:
        wait_until(lambda body=body: node.client.send(TOPIC, body), "room for a send")
    assert log_start(node) > 0 and bodies(node, TOPIC) == sent
    assert node.client.runtime_info()["segmentsDeletedEarly"] == "0"
    node.stop()


@contextlib.contextmanager
def large_upload(place, answer):
    """A node uploads an object of two parts through a gate. Afterwards a restore must have it."""
    node = place.node(archiveUrl=None, mappedFileSizeCommitLog=16 << 20, namesrvAddr="")
    node.client.send_many(TOPIC, sent := [os.urandom(1 << 20) for _ in range(10)], window=2)
    with PlayedServer(answer) as gate:
        node.env = gate.client_env
        node.restart(archiveUrl=place.url)
        yield node, gate
        place.catch_up()
        node.wipe()
    place.restore("--into", node.store)
    assert bodies(node.start(archiveUrl=None), TOPIC) == sent


def is_full_part(asked):
    return len(asked.body) == 8 << 20


def change_a_bit(asked):
    asked.body = asked.body[:-1] + bytes([asked.body[-1] ^ 1])


def checksums_of_full_parts(gate):
    parts = filter(is_full_part, gate.asked)
    return [name for a in parts for name in (CRC_HEADER, "content-md5") if name in a.headers]


def test_a_large_object_survives_changed_bytes_and_lost_answers(place, s3):
    faults = ["changed part", "error in a 200", "lost answer"]

    def spoil(asked):
        is_last = asked.method == "POST" and "uploadId" in asked.query
        if asked.query.get("partNumber") == "2" and faults[:1] == ["changed part"]:
            change_a_bit(asked)
        elif is_last and faults[:1] == ["error in a 200"]:
            return faults.pop(0) and s3_error(200, "InternalError")
        elif not (is_last and faults):
            return asked.pass_to(s3)
        answer = asked.pass_to(s3)
        return answer if faults.pop(0) == "changed part" else None

    with large_upload(place, spoil) as (_, gate):
        pass
    assert not faults
    assert checksums_of_full_parts(gate) == [CRC_HEADER if isinstance(s3, Minio) else "content-md5"]


def test_an_upload_that_is_changed_on_its_way_never_counts_as_archived(place, s3):
    def spoil(asked):
        if is_full_part(asked):
            change_a_bit(asked)
        return asked.pass_to(s3)

    with large_upload(place, spoil) as (node, gate):
        wait_until(lambda: re.search("BadDigest|ChecksumMismatch", node.log()), "the refusal")
        assert Metrics(node)("gantry_bucket_behind_bytes") > 10 << 20
        assert not place.keys("objects") and not place.keys("points")
        gate.answer = lambda asked: asked.pass_to(s3)


@pytest.mark.parametrize(
    "flaw", ["only echoes", "checks only the probe", "unknown", "refuses all", "cannot complete"]
)
def test_a_server_whose_crcs_do_not_work_gets_md5(place, s3, flaw):
    def play(asked):
        crc = asked.headers.get(CRC_HEADER)
        if flaw == "cannot complete" and b"<ChecksumCRC32>" in asked.body:
            return s3_error(400, "InvalidPart")
        if not crc and "x-amz-checksum-algorithm" not in asked.headers:
            return asked.pass_to(s3)
        if flaw == "unknown":
            return s3_error(501, "NotImplemented")
        if crc and (flaw == "refuses all" or (flaw != "only echoes" and len(asked.body) < 100)):
            return s3_error(400, "BadDigest")
        if is_full_part(asked):
            change_a_bit(asked)
        # The real server is told nothing of the CRC, so it stores what it gets.
        asked.headers = signed_headers(asked.method, s3.address, *asked.path.split("?"))
        status, content, headers = asked.pass_to(s3)
        echo = {CRC_HEADER: crc} if crc and flaw != "checks only the probe" else {}
        return status, content, headers | echo

    with large_upload(place, play) as (_, gate):
        pass
    assert checksums_of_full_parts(gate)[-1] == "content-md5"
    assert not s3.unfinished(place.prefix)


def test_a_missing_object_is_never_skipped_and_is_uploaded_again_while_the_log_has_it(
    cluster, place, s3
):
    node = place.node(archiveRestoreWindow=0, **EXPIRE_AT_ONCE)
    make_history(node)
    node.restart(fileReservedTime=72)
    node.client.send(TOPIC, "in the log")
    place.catch_up()
    objects = place.keys("objects")
    kept = next(key for key in objects if key.endswith("360000.gar"))
    for key in (kept, objects[-1]):
        s3.call("DELETE", key)
    wait_until(lambda: objects[-1] in place.keys("objects"), "a new upload")
    assert node.client.try_pull(TOPIC).code == Response.SERVICE_NOT_AVAILABLE
    assert "missing" in trouble(cluster, node) or "NoSuchKey" in trouble(cluster, node)


def test_a_bucket_that_was_emptied_is_filled_again_without_a_restart(place, s3):
    node = place.node(namesrvAddr="")
    node.client.send_many(TOPIC, sent := [os.urandom(3000) for _ in range(40)])
    place.catch_up()
    place.catch_up()  # The first sweep has begun, and the next is an hour away.
    node.freeze()
    lost = place.keys("objects")
    for key in s3.objects(place.prefix):
        s3.call("DELETE", key)
    node.thaw()
    wait_until(lambda: set(lost) <= set(place.keys("objects")), "new uploads")
    place.catch_up()
    node.wipe()
    place.restore("--into", node.store)
    assert bodies(node.start(), TOPIC) == sent


def test_what_has_expired_or_was_never_recorded_is_cleaned_up(place, s3):
    def hang_up_after_upload(asked):
        answer = asked.pass_to(s3)
        return None if asked.method == "PUT" else answer

    with PlayedServer(hang_up_after_upload) as gate:
        node = place.node(env=gate.client_env, archiveRestoreWindow=0, **EXPIRE_AT_ONCE)
        orphans = wait_until(lambda: place.keys("objects"))
        node.kill()
    s3.call("PUT", stranger := f"{orphans[0]}.note", b"an operator's")
    s3.call("POST", orphans[0], b"", uploads="")
    node.env = s3.client_env
    history = make_history(node.start())
    place.catch_up()
    old = set(place.keys("points") + orphans)
    wait_until(lambda: not old & set(s3.objects(place.prefix)), "the sweep", interval=0.1)
    # MinIO lists unfinished uploads only by their whole key, and removes them itself.
    assert isinstance(s3, Minio) or not s3.unfinished(place.prefix)
    assert bodies(node, TOPIC) == history

    old = set(place.keys("objects")[:2]) - {stranger}
    node.client.delete_topic(TOPIC)
    wait_until(lambda: not old & set(place.keys("objects")), "the topic to go", interval=0.1)
    assert stranger in place.keys("objects")


def test_a_mistyped_or_removed_url_is_named_and_splits_no_history(cluster, place, s3):
    node = place.node(**EXPIRE_AT_ONCE)
    history = make_history(node)
    node.restart(archiveUrl=None)
    assert "no archiveUrl" in cluster.cli("doctor", check=False).stdout

    node.restart(archiveUrl=place.url + "typo")
    later = [os.urandom(SEGMENT // 2) for _ in range(4)]
    first = node.client.send_many(TOPIC, later)[0].log_offset
    wait_until(lambda: "correct archiveUrl" in trouble(cluster, node), "status to name the cause")
    holds_for(0.5, lambda: log_start(node) <= first and not s3.objects(place.prefix + "typo"))

    node.restart(archiveUrl=place.url)
    wait_until(lambda: log_start(node) > first, "the log to be released")
    assert bodies(node, TOPIC) == history + later


@pytest.mark.parametrize("is_lost", [False, True])
def test_a_group_moves_to_a_copy_of_its_folder_or_gives_it_up(cluster, place, s3, is_lost):
    node = place.node(**EXPIRE_AT_ONCE)
    history = make_history(node)
    moved = Place(cluster, s3)
    node.restart(archiveUrl=moved.url)
    hint = wait_until(lambda: re.search(r"s3://\w+/(\S+) is empty", trouble(cluster, node)))
    if is_lost:
        s3.call("PUT", hint[1] + "lost", b"")
    else:
        for key in s3.objects(place.prefix):
            s3.call("PUT", key.replace(place.prefix, moved.prefix), s3.call("GET", key))
        assert wait_until(lambda: bodies(node, TOPIC)) == history
    moved.catch_up()


def test_a_backup_that_is_tried_out_deletes_nothing_of_its_stopped_group(cluster, place):
    eager = {"archiveRestoreWindow": 0, **EXPIRE_AT_ONCE}
    node, trial = place.node(**eager), place.node(start=False, namesrvAddr="", **eager)
    history = make_history(node)
    node.stop()
    cluster.cli("store", "backup", node.store, trial.store)
    needed = set(place.s3.objects(place.prefix))
    wait_writable(trial.start())
    trial.client.delete_topic(TOPIC)
    trial.client.send_many("Filler", [bytes(SEGMENT // 2)] * 3)
    wait_until(lambda: trial.log().count("from the bucket") > 3, "sweeps")
    trial.stop()
    assert needed <= set(place.s3.objects(place.prefix))
    assert bodies(node.start(), TOPIC) == history


def test_a_clone_and_another_cluster_delete_nothing_that_the_group_needs(cluster, place):
    eager = {"archiveRestoreWindow": 0, "namesrvAddr": "", **EXPIRE_AT_ONCE}
    live = place.node(**eager)
    history = make_history(live)
    clone, namesake = place.node(start=False, **eager), place.node(**eager)
    live.stop()
    shutil.copytree(live.store, clone.store)
    live.start()
    clone.start()
    history += make_history(live)
    make_history(namesake)
    for other in (clone, namesake):
        wait_writable(other)
        other.client.delete_topic(TOPIC)
        other.client.send_many("Filler", [bytes(SEGMENT // 2)] * 3)
    needed = set(place.keys("objects"))
    for other in (clone, namesake):
        sweeps = other.log().count("from the bucket")
        wait_until(lambda o=other, s=sweeps: o.log().count("from the bucket") > s + 3, "sweeps")
    assert needed - set(place.keys("objects"))
    assert clone.address in live.client.runtime_info()["archiveOtherCopy"]
    assert "archiveOtherCopy" not in namesake.client.runtime_info()
    assert bodies(live.restart(), TOPIC) == history


@pytest.mark.long
def test_a_restore_finds_its_group_past_the_first_page_of_a_listing(place, s3):
    for number in range(1100):
        s3.call("PUT", f"{place.prefix}a{number}/other", b"x")
    node = place.node(namesrvAddr="")
    node.client.send(TOPIC, "found")
    place.catch_up()
    holds_for(2, lambda: Metrics(node)("gantry_bucket_behind_seconds") <= 1)
    node.wipe()
    place.restore("--into", node.store)
    assert bodies(node.start(), TOPIC) == [b"found"]
