"""The command. It runs itself again inside a private network namespace."""

import argparse
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

from harness import Cluster

from .faults import FAULTS
from .network import Unavailable, private_network_command
from .run import run, say

UNAVAILABLE = 77


def parse_arguments():
    names = {fault.__name__: fault for fault in FAULTS}
    parser = argparse.ArgumentParser(prog="tests/chaos.sh", description="Failovers under load.")
    parser.add_argument("--failovers", type=int, default=200, help="how many (200)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the faults")
    parser.add_argument("--fault", action="append", choices=names, help="only these faults")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.failovers < 1:
        parser.error("--failovers must be at least 1")
    arguments.faults = [names[name] for name in arguments.fault or names]
    return arguments


def main():
    arguments = parse_arguments()
    if not arguments.inside:
        try:
            words = private_network_command()
        except Unavailable as why:
            print(f"cannot run: {why}")
            sys.exit(UNAVAILABLE)
        os.execvp(words[0], [*words, sys.executable, "-m", "chaos", "--inside", *sys.argv[1:]])

    folder = Path(tempfile.mkdtemp(prefix="gantry-chaos-"))
    say(f"seed {arguments.seed}; logs and stores stay in {folder} if the run fails")
    with Cluster(folder) as cluster:
        result = run(cluster, arguments.failovers, arguments.seed, arguments.faults)
    shutil.rmtree(folder)
    say(f"passed: {result}")


if __name__ == "__main__":
    main()
