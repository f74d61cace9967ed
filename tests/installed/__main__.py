"""python -m installed SETUP PACKAGE FOLDER, in a private network namespace."""

import sys
from pathlib import Path

from chaos.network import make_bridge
from harness import Cluster

from .machine import Machine
from .manual import commands
from .setups import SETUPS


def main(name, package, folder):
    setup, count = SETUPS[name]
    make_bridge()
    with Cluster(folder) as cluster:
        machines = [cluster.add(Machine, "machine", cluster, i + 1) for i in range(count)]
        install = commands("Build the package")[1]
        if count > 1:  # The same without apt's and man-db's seconds of work.
            install = install.replace("apt-get install -y", "dpkg -i --no-triggers")
        for machine in machines:
            machine.boot()
            machine.run(f"cat >{Path(package).name}\n{install}", Path(package).read_bytes())
        setup(cluster, machines)


main(*sys.argv[1:])
