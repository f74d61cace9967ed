"""Plays every scenario on both, and prints {what was seen: [by Apache, by GantryMQ]} as JSON."""

import contextlib
import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import Cluster
from harness.apache_proxy import add_proxy, move_to_private_network
from harness.sdk import Sdk, endpoint
from harness.sdk_programs import ACCOUNT, java_sdk_classpath, prepare_for_java, start_java

from . import calls, clients  # noqa: F401 (they add the scenarios)
from .site import SCENARIOS, Site

# Apache goes on checking a decided transaction for about 3 s.
SETTINGS = {"transactionTimeOut": 5000, "transactionCheckInterval": 5000}
SETTINGS |= {"enablePropertyFilter": True, "mappedFileSizeCommitLog": 64 << 20}
JAVA_RESULTS = ("normal", "delay", "transaction", "priority", "retry", "fifo")


def start_apache(cluster):
    cluster.apache_nameserver()
    proxy = add_proxy(cluster, recallMessageEnable=True, **SETTINGS).start()
    return proxy, proxy


def start_gantry(cluster):
    # Java's SDK insists on TLS, for which the proxy makes itself a certificate.
    cluster.use_tls("permissive")
    return cluster.node(**SETTINGS), cluster.nameservers[0]


def observe(start, folder):
    with Cluster(folder) as cluster, contextlib.closing(Sdk(cluster)) as sdk:
        node, sdk.access_point = start(cluster)
        sites = [Site(scenario, sdk, node) for scenario in SCENARIOS]
        prepare_for_java(node.client)
        for topic in "Orders", "Reminders", "Payments", "Jobs", "Stream":
            node.client.create_group(f"of{topic}")
        node.client.create_group("pushedStream")
        with ThreadPoolExecutor(len(sites)) as pool:
            seen = {key: value for part in pool.map(Site.play, sites) for key, value in part}
        java = start_java(cluster, endpoint(sdk.access_point), ACCOUNT)
        return seen | {f"java: {name}": java.result(name) for name in JAVA_RESULTS}


def main():
    java_sdk_classpath()
    move_to_private_network()
    with tempfile.TemporaryDirectory(prefix="gantry-differential-") as folder:
        ours = observe(start_gantry, Path(folder) / "gantry")
        theirs = observe(start_apache, Path(folder) / "apache")
    json.dump({key: [theirs[key], ours[key]] for key in theirs | ours}, sys.stdout, default=repr)


main()
