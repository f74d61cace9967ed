"""tests/differential plays the same scenarios on Apache's proxy and on us. Every difference that it
finds is in the manual."""

import json
import subprocess
import sys

import pytest
from harness.paths import ROOT

# The manual's words, and for each thing seen, what Apache gives and what we give.
LISTED = {
    "An ack with an outdated handle": {"handles: ack of an outdated handle": [40013, 20000]},
    "A FIFO group's assignments": {"fifo: assignments": [[0, 1, 2, 3], [-1]]},
    "A consumer's group is created": {
        "consumer_settings: a new group": ["INVALID_ARGUMENT", 20000]
    },
    "Only remoting's limits apply": {
        "bad_sends: no message id": [40009, 20000],
        "bad_sends: a tag with a tab": [40004, 20000],
        "bad_sends: 129 properties": [43101, 20000],
        "bad_sends: 17 KiB of properties": [43101, 20000],
        "fifo: a message group of 65 bytes": [40006, 20000],
        "delays: two days ahead": [40012, 20000],
        "bad_receives: hidden for 1 s": [40011, 40401],
        "bad_receives: hidden for 13 hours": [40011, 40401],
    },
    "Some refusals have other codes": {
        "bad_sends: an unknown topic": [40014, 40402],
        "bad_sends: a system topic": [40002, 40300],
        "bad_sends: no messages": [40016, 40000],
        "routes: a topic with a space": [40002, 40402],
        "delays: a wrong recall handle": [50001, 40000],
        "decisions: a wrong id": [50001, 40008],
        "decisions: a second commit": [50001, 40008],
        "bad_receives: an unknown topic": [50001, 40402],
        "bad_receives: bad SQL": [50001, 40010],
        "handles: ack of a wrong handle": [50001, 40013],
        "handles: change of a wrong handle": [50001, 40013],
    },
    "Digests are SHA-1": {"deliveries: digest": [2, 3]},
    "Lite topics are refused": {
        "consumer_settings: lite limits": [[2000, 64], [0, 0]],
    },
    "internal properties": {
        "normal: the broker's properties": [
            ["BORN_TIMESTAMP", "PGROUP", "RECONSUME_TIME", "TRACE_ON"],
            ["__CRC32#"],
        ],
        "transaction: properties": [["TRANSACTION_CHECK_TIMES", "__transactionId__"], []],
    },
}


def test_the_manual_names_each_kind_of_difference():
    page = " ".join((ROOT / "docs/grpc.md").read_text().split())
    assert [words for words in LISTED if words not in page] == []


@pytest.mark.long
@pytest.mark.jvm
def test_the_proxy_and_we_differ_only_as_listed():
    command = [sys.executable, "-m", "differential"]
    seen = json.loads(subprocess.check_output(command, cwd=ROOT / "tests"))
    differences = {what: both for what, both in seen.items() if both[0] != both[1]}
    assert differences == {what: both for kind in LISTED.values() for what, both in kind.items()}
    assert len(seen) > 3 * len(differences)
