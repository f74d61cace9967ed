"""The command. It runs itself again inside a private network namespace."""

import argparse
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

from harness import Cluster

from .accidents import run as accidents
from .accidents.kinds import ACCIDENTS
from .accidents.site import MODES
from .faults import FAULTS
from .network import Unavailable, bring_up_loopback, private_network_command
from .run import run, say

UNAVAILABLE = 77


def parse_arguments():
    names = {fault.__name__: fault for fault in FAULTS + ACCIDENTS}
    parser = argparse.ArgumentParser(prog="tests/chaos.sh", description="Failovers under load.")
    parser.add_argument("--failovers", type=int, default=200, help="how many (200)")
    parser.add_argument("--accidents", type=int, help="so many operators' accidents instead")
    parser.add_argument("--mode", choices=MODES, default="controller", help="for accidents")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the faults")
    parser.add_argument("--fault", action="append", choices=names, help="only these faults")
    parser.add_argument("--archive", action="store_true", help="move the log to the archive")
    parser.add_argument("--bucket", action="store_true", help="that, in S3 and with outages")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.failovers < 1:
        parser.error("--failovers must be at least 1")
    known = ACCIDENTS if arguments.accidents else FAULTS
    arguments.faults = [names[name] for name in arguments.fault] if arguments.fault else known
    if not set(arguments.faults) <= set(known):
        parser.error("faults and accidents do not mix; --accidents chooses the latter")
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
        plan = (arguments.seed, arguments.faults)
        if arguments.accidents:
            bring_up_loopback()
            result = accidents.run(cluster, arguments.mode, arguments.accidents, *plan)
        else:
            result = run(cluster, arguments.failovers, *plan, arguments.archive, arguments.bucket)
    shutil.rmtree(folder)
    say(f"passed: {result}")


if __name__ == "__main__":
    main()
