"""/metrics and /health, and the shipped alerts and dashboard against a real Prometheus."""

import json
import re
import subprocess
import time
import urllib.parse

from harness import ROOT, Response, wait_until
from harness.etcd import endpoints, start_etcd
from harness.faults import Disk
from harness.groups import controlled_group, wait_settled
from harness.web import Metrics, get, http_port, request

MONITORING = ROOT / "deploy/monitoring"
LATENCY = "rocketmq_rpc_latency_milliseconds"


def promtool(*words, stdin=None):
    done = subprocess.run(
        ["promtool", *map(str, words)], input=stdin, capture_output=True, text=True, check=False
    )
    return done.returncode, done.stdout + done.stderr


def test_traffic_is_counted_by_topic_and_group(node, client):
    client.send_many("Orders", [b"x" * 100] * 5)
    client.send_batch("Orders", [b"a", b"b"], queue=1)
    client.send("Audit", b"y")
    assert client.try_send("Orders", b"z", queue=99).code == Response.INVALID_PARAMETER
    first = client.pull("Orders", 0, 0, "billing")
    second = client.pull("Orders", 1, 0, "billing")
    client.pull("Orders", 2, 0, "billing", wait_ms=50)

    metrics = Metrics(node)
    stored = len(first.frame.body) + len(second.frame.body)
    assert metrics("rocketmq_messages_in_total", topic="Orders", node_id="broker-a") == 7
    assert metrics("rocketmq_messages_in_total", topic="Audit") == 1
    assert metrics("rocketmq_throughput_in_total", topic="Orders") == stored
    assert metrics("rocketmq_messages_out_total", topic="Orders", consumer_group="billing") == 7
    assert metrics("rocketmq_throughput_out_total") == stored
    sends = {"request_code": "send_message_v2"}
    assert metrics(f"{LATENCY}_count", response_code="success", **sends) == 6
    assert metrics(f"{LATENCY}_count", response_code="invalid_parameter", **sends) == 1
    assert metrics(f"{LATENCY}_count", request_code="pull_message", is_long_polling="false") == 2
    assert metrics(f"{LATENCY}_sum", is_long_polling="true") >= 45

    client.delete_topic("Audit")
    assert Metrics(node)("rocketmq_messages_in_total", topic="Audit") is None


def test_a_slow_sync_shows_in_both_histograms(cluster):
    node = cluster.node(start=False)
    disk = Disk(node)
    node.start().client.send("Orders", b"quick")
    before = Metrics(node)
    disk.slow_syncs(0.11)
    node.client.send("Orders", b"slow")
    after = Metrics(node)
    for name, bound in (("gantry_sync_duration_seconds", "0.1"), (LATENCY, "100.0")):
        slow = [m(f"{name}_count") - m(f"{name}_bucket", le=bound) for m in (before, after)]
        assert slow[1] > slow[0], name


def test_lag_adds_up_over_many_queues_also_when_cold(node, client):
    queues = 600
    client.create_topic("Wide", queues)
    began = time.time()
    for opaque in [client.start_send("Wide", b"m", queue % queues) for queue in range(2 * queues)]:
        client.finish(opaque).ok()
    sent = time.time()
    for queue in range(queues):
        client.commit("behind", "Wide", queue, 2 - queue % 3)
    client.commit("begun", "Wide", 0, 2)

    for _ in range(2):
        asked = time.time()
        metrics = Metrics(node)
        assert metrics("rocketmq_consumer_lag_messages", consumer_group="behind") == queues
        assert metrics("rocketmq_consumer_lag_messages", consumer_group="begun") == 2 * queues - 2
        waited = (
            metrics("rocketmq_consumer_lag_latency_milliseconds", consumer_group="behind") / 1000
        )
        assert asked - sent - 0.01 <= waited <= time.time() - began + 0.01
        node.restart()


def test_health_names_the_cause(cluster):
    master, slave = cluster.group()
    assert [get(node, "/health")[:2] for node in (master, slave)] == [(200, "ok\n")] * 2
    slave.kill()
    wait_until(lambda: "needs 2 copies" in get(master, "/health").text)
    assert (get(master, "/health").status, get(master, "/health/live").status) == (503, 200)
    assert [Metrics(master)(f"gantry_{name}") for name in ("healthy", "writable")] == [0, 0]
    master.kill()
    assert "follows no master" in get(slave.start(), "/health").text


def test_health_names_a_lost_record_store(cluster):
    (etcd,) = start_etcd(cluster)
    nameserver = cluster.nameserver(etcdEndpoints=endpoints([etcd]))
    master, _ = controlled_group(cluster, 2)
    wait_until(lambda: get(nameserver, "/health").status == get(master, "/health").status == 200)
    etcd.kill()
    wait_until(lambda: "etcd" in get(nameserver, "/health").text)
    wait_until(lambda: "cannot reach the group's record" in get(master, "/health").text)
    assert Metrics(nameserver)("gantry_healthy") == 0


def test_the_alert_rules_pass_their_tests():
    rules, tests = MONITORING / "alerts.yml", ROOT / "tests/cluster/monitoring/alerts_test.yml"
    for words in (("check", "config", MONITORING / "prometheus.yml"), ("test", "rules", tests)):
        status, output = promtool(*words)
        assert status == 0, output
    names = re.findall(r"- alert: (\w+)", rules.read_text())
    assert names == re.findall(r"- name: (\w+)", tests.read_text())


def start_prometheus(cluster, servers):
    """With the shipped settings, but for the targets and the pace. Returns a way to query it."""
    targets = json.dumps([f"127.0.0.1:{http_port(server)}" for server in servers])
    settings = (MONITORING / "prometheus.yml").read_text().replace("15s", "500ms")
    settings = re.sub(r"targets: .*", f"targets: {targets}", settings)
    path, port = cluster.folder / "prometheus.yml", cluster.port()
    path.write_text(settings.replace("alerts.yml", str(MONITORING / "alerts.yml")))
    flags = [f"--config.file={path}", f"--web.listen-address=127.0.0.1:{port}"]
    cluster.spawn("prometheus", ["prometheus", *flags, "--storage.tsdb.path=data"])

    def query(expression):
        answer = request(port, "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        rows = [] if answer.status == 503 else answer.json()["data"]["result"]
        return [float(row["value"][1]) for row in rows if row["value"][1] != "NaN"]

    return query


def dashboard_queries():
    text = (MONITORING / "dashboard.json").read_text()
    for name, value in (("cluster", ".+"), ("group", "broker-a"), ("__rate_interval", "1m")):
        text = text.replace(f"${name}", value)
    dashboard = json.loads(text)
    lists = [re.match(r"label_values\((.*), ", v["query"]) for v in dashboard["templating"]["list"]]
    panels = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    return panels + [found[1] for found in lists if found]


def test_prometheus_answers_every_query_and_sees_a_failover(cluster):
    master, *slaves = controlled_group(cluster, brokerClusterName="Zürich")
    servers = [cluster.nameservers[0], master, *slaves]
    query = start_prometheus(cluster, servers)
    unanswered = set(dashboard_queries())

    def all_answered():
        master.client.heartbeat("c1", "billing", {"Orders": "*"})
        master.client.send("Orders", b"m")
        master.client.pull("Orders", group="billing", commitOffset=0)
        unanswered.difference_update([text for text in unanswered if query(text)])
        return not unanswered

    try:
        wait_until(all_answered, timeout=90, interval=0.5)
    finally:
        assert not unanswered
    wait_until(lambda: query("up") == [1] * 4)
    only_in_trouble = {"gantry_disk_full_in_seconds", "gantry_archive_trouble"}
    for name in re.findall(r"\b(?:gantry|rocketmq)_\w+", (MONITORING / "alerts.yml").read_text()):
        assert query(name) or name in only_in_trouble, name
    manual = (ROOT / "docs/monitoring.md").read_text()
    for server in servers[:2]:
        text = Metrics(server).text
        # Apache's names keep their units, of which promtool disapproves.
        complaints = promtool("check", "metrics", stdin=text)[1].splitlines()
        assert all(re.match("rocketmq_.* use base unit", line) for line in complaints), complaints
        assert [n for n in re.findall(r"# TYPE (\w+)", text) if f"`{n}`" not in manual] == []

    assert query("gantry_in_sync_replicas") == [3]
    master.kill()
    elected = f'{{instance="127.0.0.1:{http_port(wait_settled(cluster, slaves))}"}}'
    wait_until(lambda: query(f"gantry_elections_total{elected}") == [1], interval=0.2)
    wait_until(lambda: query("gantry_in_sync_replicas") == [2], interval=0.2)
    wait_until(lambda: query("gantry_nameserver_group_nodes") == [2], interval=0.2)
    wait_until(lambda: query('ALERTS{alertname="GantryDown"}') == [1], interval=0.2)
