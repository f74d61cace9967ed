"""Replica groups whose clocks differ."""

import pytest
from harness import wait_until
from harness.faults import Disk
from harness.growing import QUICK, send_far, start, timers


@pytest.mark.parametrize(("shift", "words"), [(7200, "ahead of"), (-7200, "behind")])
def test_timers_do_not_move_to_a_group_with_another_clock(cluster, shift, words):
    source = start(cluster, "a")
    target = cluster.node(brokerName="b", start=False)
    Disk(target).shift_clock(shift)
    target.start().wait_for_log("now writes record format")
    cluster.cli("topic", "create", "Orders", "--queues", 1)
    send_far(source.client, "Orders", "far")
    wait_until(lambda: timers(source) == 1, "the timer")

    assert f"s {words} that of a" in cluster.cli("doctor", check=False).stdout
    refused = cluster.cli("broker", "drain", "a", *QUICK, "--wait", 5, check=False)
    assert refused.returncode == 1
    assert f"s {words} that of a" in refused.stderr
    assert (timers(source), timers(target)) == (1, 0)
    assert "left producers' routes" not in refused.stdout
