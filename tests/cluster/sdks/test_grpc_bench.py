"""gantry bench --grpc counts only what was acknowledged."""

import json

from harness.access import acl_settings
from harness.sdk import endpoint
from harness.waiting import wait_until

SMALL = ("--connections", 2, "--in-flight", 4, "--queues", 2, "--json")


def bench(cluster, *words, **options):
    return cluster.cli(
        "bench", "--grpc", endpoint(cluster.nameservers[0]), *SMALL, *words, **options
    )


def figures(cluster, *words):
    return json.loads(bench(cluster, *words).stdout)


def test_what_it_sends_is_stored_and_then_received_once_with_tls_and_an_account(cluster):
    cluster.defaults |= acl_settings(cluster.folder)
    cluster.use_tls()
    client = cluster.group()[0].client
    for words in [(), ("--batch", 10, "--size", 10_000), ("--rate", 2000)]:
        sent = figures(cluster, "--messages", 200, *words)
        assert (sent["messages"], sent["read_back"], sent["refused"]) == (200, 200, 0)
    records = client.read_queue("GantryBench", 0) + client.read_queue("GantryBench", 1)
    assert len({record.properties["UNIQ_KEY"] for record in records}) == 600
    assert {record.properties["__BORNHOST"] for record in records} == {"gantry-bench"}

    assert figures(cluster, "--pull")["messages"] == 600
    wait_until(
        lambda: sum(client.committed("gantry_bench_grpc", "GantryBench", q) for q in (0, 1)) == 600,
        "the acks to count",
    )
    assert "has been received" in bench(cluster, "--pull", check=False).stderr


def test_refusals_and_a_wrong_port_are_named(cluster):
    node = cluster.node(brokerRole="SYNC_MASTER")
    done = bench(cluster, "--messages", 50, check=False)
    assert done.returncode == 1
    assert "no send was acknowledged" in done.stderr
    assert "code 50002" in done.stderr
    done = cluster.cli("bench", "--grpc", node.address, check=False)
    assert "cannot get the gRPC route of 'GantryBench'" in done.stderr
