"""Topics, groups and offsets when the files that hold them are lost or damaged."""

import shutil

import pytest
from harness import wait_until
from harness.client import GROUP
from harness.groups import EXPIRE_AT_ONCE


@pytest.fixture
def aged(cluster):
    """A stopped node whose records of its topic, group and offset have expired."""
    node = cluster.node(**EXPIRE_AT_ONCE)
    node.client.create_topic("Idle", queues=3)
    node.client.create_group(GROUP, retryMaxTimes=5)
    node.client.send_many("Idle", "abc")
    node.client.commit(GROUP, "Idle", 0, 2)
    node.client.send_many("Filler", [bytes(100_000)] * 30)
    wait_until(lambda: node.client.min_offset("Idle") == 3, "the first segment to expire")
    node.stop()
    return node


def assert_knows_all(node):
    assert node.client.topics()["Idle"]["writeQueueNums"] == 3
    assert node.client.groups()[GROUP]["retryMaxTimes"] == 5
    assert node.client.committed(GROUP, "Idle") == 2
    assert node.client.max_offset("Idle") == 3


@pytest.mark.parametrize("folder", ["config", "checkpoints"])
def test_either_the_checkpoints_or_the_config_folder_is_enough(aged, folder):
    shutil.rmtree(aged.store / folder)
    assert_knows_all(aged.start())
    aged.restart(kill=True)
    assert_knows_all(aged)


@pytest.mark.parametrize("content", [b"", b'{"topicConfigTable":{', bytes(100)])
def test_damaged_config_files_are_written_again(aged, content):
    for path in (aged.store / "config").iterdir():
        path.write_bytes(content)
    assert_knows_all(aged.start())
    aged.stop()
    assert b'"Idle"' in (aged.store / "config" / "topics.json").read_bytes()
