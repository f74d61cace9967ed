"""Short runs of the chaos test, with one fault or accident of each kind."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from chaos.__main__ import UNAVAILABLE
from chaos.accidents.kinds import ACCIDENTS
from chaos.accidents.site import MODES
from harness import GANTRY


def run_chaos(tmp_path, *arguments):
    done = subprocess.run(
        [sys.executable, "-m", "chaos", "--seed=1", *arguments],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(tmp_path), "GANTRY": str(GANTRY)},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode == UNAVAILABLE:
        pytest.skip(done.stdout.strip())
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_nothing_is_lost_or_moved_in_failovers_between_network_namespaces(tmp_path):
    assert "passed: 6 failovers" in run_chaos(tmp_path, "--failovers=6")


@pytest.mark.long
def test_nothing_is_lost_or_left_over_when_failovers_interrupt_archiving(tmp_path):
    faults = ["kill_masters_host", "freeze_master", "part_masters_host_from_its_peers"]
    faults += ["wipe_master", "kill_and_restart_master", "hand_over", "kill_everything"]
    faults += ["strand_masters_host", "strand_slaves_host"]
    chosen = (f"--fault={fault}" for fault in faults)
    assert "passed: 14 failovers" in run_chaos(tmp_path, "--failovers=14", "--archive", *chosen)


@pytest.mark.long
def test_nothing_is_lost_when_failovers_meet_outages_of_the_bucket(tmp_path):
    assert "a restore from the bucket has" in run_chaos(tmp_path, "--failovers=21", "--bucket")


@pytest.mark.parametrize("mode", MODES)
def test_no_accident_loses_hides_or_repeats_a_message(tmp_path, mode):
    count = len(ACCIDENTS)
    said = run_chaos(tmp_path, f"--accidents={count}", f"--mode={mode}")
    assert f"passed: {count} accidents" in said
