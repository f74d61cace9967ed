"""Load alone must never look like a failure."""

import json

import pytest
from harness.groups import EXPIRE_AT_ONCE, controlled_group, status

SECONDS = 600


@pytest.mark.long
@pytest.mark.timeout(SECONDS + 200)
def test_ten_minutes_at_full_load_cause_no_election(cluster):
    usual_files = {"mappedFileSizeCommitLog": 256 << 20, "mappedFileSizeConsumeQueue": None}
    usual_files |= {"maxHashSlotNum": None, "maxIndexNum": None}
    expiry = EXPIRE_AT_ONCE | {"cleanResourceInterval": 5000, "checkpointInterval": None}
    master, *_ = controlled_group(cluster, **usual_files, **expiry)
    epoch = status(cluster, master)["epoch"]
    load = cluster.cli("bench", "--json", "--no-read-back", "-d", SECONDS, timeout=SECONDS + 100)
    figures = json.loads(load.stdout)
    print(figures)
    group = status(cluster, master)
    assert (group["epoch"], group["master"]) == (epoch, master.address)
    assert figures["messages"] > 0 and figures["refused"] == 0
