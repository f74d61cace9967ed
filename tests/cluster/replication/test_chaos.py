"""A short run of the chaos test, with one fault of each kind."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from chaos.__main__ import UNAVAILABLE
from harness import GANTRY


def test_nothing_is_lost_or_moved_in_failovers_between_network_namespaces(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "chaos", "--failovers=6", "--seed=1"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TMPDIR": str(tmp_path), "GANTRY": str(GANTRY)},
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode == UNAVAILABLE:
        pytest.skip(done.stdout.strip())
    assert done.returncode == 0, done.stdout + done.stderr
    assert "passed: 6 failovers" in done.stdout
