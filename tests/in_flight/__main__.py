"""Writes the fixtures of a new store format with the binary that GANTRY names.

usage: python3 -m in_flight FORMAT
"""

import sys
import tempfile

from harness import GANTRY, Cluster

from . import MODES, STORES, managed, write

for mode in MODES:
    with tempfile.TemporaryDirectory() as scratch, Cluster(scratch) as cluster:
        write(cluster, mode, GANTRY, STORES / f"format-{int(sys.argv[1])}-in-flight-{mode}")
with tempfile.TemporaryDirectory() as scratch, Cluster(scratch) as cluster:
    managed.write(cluster, STORES / f"format-{int(sys.argv[1])}-managed")
