"""Archived messages where the archive meets an accident or another feature."""

import shutil

import pytest
from harness import holds_for, wait_until
from harness.client import GROUP
from harness.damage import count
from harness.groups import EXPIRE_AT_ONCE, bodies
from harness.s3 import BUCKET, Minio, start_s3

TOPIC, RETRIES, SEGMENT = "Orders", f"%RETRY%{GROUP}", 64 << 10
SETTINGS = EXPIRE_AT_ONCE | {"mappedFileSizeCommitLog": SEGMENT}


def push_out(node):
    last = node.client.send("Padding", "the last to go")
    node.client.send_many("Padding", [bytes(SEGMENT // 4)] * 5)
    wait_until(lambda: count(node, "commitLogMinOffset") > last.log_offset, "the log to go")


@pytest.mark.long
def test_archived_retries_of_a_deleted_topic_never_return(cluster):
    """The master forgets old deletions once a minute."""
    node = cluster.node(**SETTINGS)
    for topic in (TOPIC, "Other"):
        node.client.create_topic(topic, 1, attributes="+reserve.time=720")
        node.client.send(RETRIES, topic, properties={"RETRY_TOPIC": topic})
    node.client.delete_topic(TOPIC)
    push_out(node)
    holds_for(62, lambda: bodies(node, RETRIES) == [b"Other"], interval=1)


@pytest.mark.long
def test_a_master_that_has_lost_its_checkpoints_leaves_older_history_in_the_bucket(cluster):
    s3 = start_s3(cluster, Minio)
    bucket = {"archiveUrl": f"s3://{BUCKET}/a/", "archiveInterval": 300, "archiveRestoreWindow": 0}
    node = cluster.node(env=s3.client_env, **SETTINGS | bucket)
    node.client.create_topic(TOPIC, 1, attributes="+reserve.time=100")
    node.client.send(TOPIC, "kept")
    push_out(node)
    push_out(node)
    s3.wait_for_restore_point("a/", None)
    node.stop()
    [kept] = [key for key in s3.objects("a/") if key.endswith("360000.gar")]
    shutil.rmtree(node.store / "checkpoints")
    assert (
        "restore from the bucket" in cluster.cli("doctor", node.settings_path, check=False).stdout
    )
    (node.store / "start-without-history").touch()
    node.start()
    node.wait_for_log("will not lead")
    cluster.cli("promote", "--force", node.address)
    wait_until(lambda: node.log().count("from the bucket") > 5, "sweeps")
    assert kept in s3.objects("a/")

    (node.store / "archive").mkdir()
    (node.store / "archive" / kept.split("/")[-1]).write_bytes(s3.call("GET", kept))
    cluster.cli("restore", node.store, "--topic", TOPIC, "--as", "Back", "--yes")
    assert bodies(node, "Back") == [b"kept"]


@pytest.mark.long
def test_the_error_of_a_damaged_object_says_where_it_is_in_the_bucket(cluster):
    s3 = start_s3(cluster, Minio)
    bucket = {"archiveUrl": f"s3://{BUCKET}/a/", "archiveInterval": 300}
    node = cluster.node(env=s3.client_env, **SETTINGS | bucket)
    node.client.create_topic(TOPIC, 1, attributes="+reserve.time=100")
    node.client.send(TOPIC, "kept")
    push_out(node)
    [kept] = [key for key in s3.objects("a/") if key.endswith("360000.gar")]
    s3.call("PUT", kept, body=bytes(100))
    node.restart().client.try_pull(TOPIC)
    node.wait_for_log(f"s3://{BUCKET}/{kept} is damaged")
