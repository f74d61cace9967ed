"""gantry bench counts only what was acknowledged, and reads it back."""

import json
import os
import pty
import re
import select
import shutil
import subprocess
import sys

import pytest
from harness import GANTRY, ROOT, wait_until
from harness.cluster import wait_writable

SMALL = ("--connections", 4, "--in-flight", 4, "--size", 100, "--queues", 2)


def bench(cluster, *words):
    return json.loads(cluster.cli("bench", "--json", *SMALL, *words).stdout)


@pytest.mark.parametrize("batch", [1, 10])
def test_every_counted_message_is_stored_with_a_key_and_a_tag(cluster, node, client, batch):
    figures = bench(cluster, "--messages", 2000, "--batch", batch)
    assert (figures["messages"], figures["read_back"], figures["refused"]) == (2000, 2000, 0)
    records = client.read_queue("GantryBench", 0) + client.read_queue("GantryBench", 1)
    assert len({record.body for record in records}) == 2000
    assert len({record.properties["KEYS"] for record in records}) == 2000
    assert {record.properties["TAGS"] for record in records} == {"TagA"}
    assert bench(cluster, "--pull", "--messages", 5000)["messages"] >= 5000


def test_pop_acknowledges_each_message_once_and_ends_with_the_topic(cluster, node, client):
    bench(cluster, "--messages", 1000)
    assert bench(cluster, "--pop", "workers")["messages"] == 1000
    ends = [client.max_offset("GantryBench", queue) for queue in (0, 1)]
    wait_until(lambda: [client.committed("workers", "GantryBench", q) for q in (0, 1)] == ends)
    assert bench(cluster, "--pop", "workers")["messages"] == 0


@pytest.mark.parametrize(
    ("words", "parked_in"),
    [(["--transactions"], "RMQ_SYS_TRANS_HALF_TOPIC"), (["--delay", 50], "rmq_sys_wheel_timer")],
)
def test_parked_sends_are_read_back_from_their_topic(cluster, node, client, words, parked_in):
    figures = bench(cluster, "--messages", 500, *words)
    assert (figures["messages"], figures["read_back"], figures["refused"]) == (500, 500, 0)
    assert client.max_offset(parked_in) == 500
    refused = cluster.cli("bench", "--batch", 2, *words, check=False)
    assert refused.returncode == 2 and "choose one of" in refused.stderr


def test_every_group_gets_every_message_and_commits(cluster, node, client):
    assert bench(cluster, "--messages", 500, "--groups", 3)["messages"] == 500
    for number in (1, 2, 3):
        wait_until(lambda n=number: client.committed(f"gantry_bench_{n}", "GantryBench"))


@pytest.mark.parametrize("words", [(), ("--groups", 1)])
def test_it_reads_from_its_own_start_after_a_restart(cluster, node, words):
    bench(cluster, "--messages", 100, *words)
    node.stop()
    wait_writable(node.start())
    bench(cluster, "--messages", 100, "--no-read-back")
    assert bench(cluster, "--messages", 100, *words)["read_back"] == 100


def test_a_terminal_sees_the_rate_and_p99_while_it_runs(cluster, node):
    leader, follower = pty.openpty()
    words = [GANTRY, "bench", "-n", cluster.namesrv, "--rate", 200, "--duration", 600, *SMALL]
    running = subprocess.Popen(map(str, words), stdout=subprocess.DEVNULL, stderr=follower)
    shown = bytearray()

    def progress():
        if select.select([leader], [], [], 0.1)[0]:
            shown.extend(os.read(leader, 4096))
        return re.search(rb"\d s: [1-9]\d* messages/s, p99 [\d.]+ ms, 0 refused", shown)

    try:
        wait_until(progress, "a line of progress")
    finally:
        running.kill()
        running.wait()
        os.close(leader)
        os.close(follower)


def test_a_fixed_rate_is_not_exceeded_and_deliveries_are_timed(cluster, node):
    figures = bench(cluster, "--rate", 500, "--messages", 251, "--consume")
    assert figures["seconds"] >= 0.5
    assert 0 < figures["delivery_ms"]["p50"] <= figures["delivery_ms"]["max"]


def test_a_send_stored_without_its_copy_does_not_count(cluster):
    cluster.node(brokerRole="SYNC_MASTER")
    done = cluster.cli("bench", *SMALL, "--messages", 50, check=False)
    assert done.returncode == 1
    assert "no send was acknowledged" in done.stderr
    assert "code 11" in done.stderr


def test_the_built_in_server_needs_no_cluster(cluster):
    assert bench(cluster, "--no-store", "--messages", 1000)["messages"] == 1000


def test_sends_are_signed_where_access_control_is_on(cluster):
    users = cluster.folder / "users.properties"
    users.write_text("bench=the-secret\n")
    settings = {"authenticationEnabled": True, "usersFile": users, "adminUsers": "bench"}
    cluster.nameserver(**settings)
    cluster.node(**settings)
    account = ("--access-key", "bench", "--secret-key", "the-secret")
    for batch in (1, 10):
        figures = bench(cluster, *account, "--messages", 200, "--batch", batch)
        assert (figures["read_back"], figures["refused"]) == (200, 0)


def test_the_performance_page_and_its_charts_show_the_saved_results(tmp_path):
    docs = ROOT / "docs"
    pages = [docs / "performance.md", docs / "internals" / "benchmarks.md"]
    copies = [f"--page={shutil.copy(page, tmp_path)}" for page in pages]
    shutil.copy(docs / "performance" / "results.json", tmp_path)
    command = [sys.executable, ROOT / "tests" / "bench" / "compare.py", "--redraw"]
    subprocess.run([*command, "--output", tmp_path, *copies], check=True)
    for saved in (*pages, *(docs / "performance").iterdir()):
        assert (tmp_path / saved.name).read_text() == saved.read_text()
