"""The Helm chart, installed by real helm in a real API server. Its pods' commands, settings and
probes then run in network namespaces. No container, scheduler, DNS server or Service does."""

import json
import re
import shlex
import ssl
import threading

import pytest
from chaos.network import CLONE_NEWNET, LIBC, TOOL_PATH, coming_back, make_bridge
from harness import ROOT, Broker, Connection, Request, Response, wait_until
from harness.kubernetes import ApiServer, Kubelet, tools

pytestmark = pytest.mark.long

CHART = "deploy/helm/gantry"
OUTSIDE = "--set outside.domain=mq.example --set 'outside.insideNetworks={192.0.2.0/26}'"
SMALL = {"mappedFileSizeCommitLog": 1 << 24, "maxIndexNum": 20_000, "drainTimeout": 3000}


@pytest.fixture
def api(cluster, monkeypatch):
    tools()
    monkeypatch.setenv("PATH", TOOL_PATH)
    with coming_back():
        assert LIBC.unshare(CLONE_NEWNET) == 0, "network namespaces need root"
        make_bridge()
        yield ApiServer(cluster)


def manual_line(start):
    section = (ROOT / "docs/deployment.md").read_text().split("\n## Kubernetes\n")[1]
    return re.search(rf"(?m)^{start} .*", section)[0]


def test_the_api_server_takes_it_and_an_upgrade_keeps_its_secrets(api):
    api.shell(f"helm lint --strict {CHART}")
    api.shell("kubectl label namespace default pod-security.kubernetes.io/enforce=restricted")
    api.shell(manual_line("helm install"))
    before = api.secrets()
    assert {service["spec"]["type"] for service in api.objects("services").values()} == {
        "ClusterIP"
    }

    api.shell(f"helm upgrade mq {CHART} --set 'groups={{broker-a,broker-b}}' {OUTSIDE}")
    after = api.secrets()
    for name in "mq-keys", "mq-application":
        assert after[name] == before[name]
    assert after["mq-members"]["plain_acl.yml"] == before["mq-members"]["plain_acl.yml"]
    services = api.objects("services").values()
    assert sum(service["spec"]["type"] == "LoadBalancer" for service in services) == 2 * 3 + 1
    api.shell("helm get manifest mq | kubectl apply --dry-run=server --validate=strict -f -")

    sets, budgets = api.objects("statefulsets"), api.objects("poddisruptionbudgets")
    assert set(sets) == set(budgets) == {"mq-broker-a", "mq-broker-b", "mq-etcd", "mq-nameserver"}
    for name, item in sets.items():
        template = item["spec"]["template"]
        assert budgets[name]["spec"]["selector"]["matchLabels"] == template["metadata"]["labels"]
        assert "mq-keys" not in json.dumps(template)
        # A pod is checked more strictly than its template, and by the namespace's policy.
        template["metadata"]["name"] = f"{name}-0"
        claim = {"name": "data", "persistentVolumeClaim": {"claimName": "data"}}
        template["spec"]["volumes"].append(claim)
        pod = json.dumps({"apiVersion": "v1", "kind": "Pod"} | template)
        api.shell("kubectl create --dry-run=server -f -", pod)
        privileged = pod.replace('"runAsNonRoot": true', '"runAsNonRoot": false')
        refused = api.shell("kubectl create --dry-run=server -f -", privileged, check=False)
        assert "violates PodSecurity" in refused.stderr

    for words, cause in [
        ("--set node.replica=3", "replica"),
        ("--set node.replicas=1", "minimum"),
        ("--set 'groups={Broker_A}'", "pattern"),
        ("--set outside.domain=mq.example", "needs outside.insideNetworks"),
        (f"--set 'groups={{{'a' * 60}}}'", "too long"),
        ("""--set-json 'node.settings.a="b\\naclEnable=false"'""", "pattern"),
    ]:
        assert cause in api.shell(f"helm upgrade mq {CHART} {words}", check=False).stderr
    api.shell("kubectl delete secret mq-keys")
    assert "mq-keys is gone" in api.shell(f"helm upgrade mq {CHART}", check=False).stderr
    api.shell(f"helm upgrade mq {CHART} --set createSecrets=false")
    assert api.secrets()["mq-members"] == after["mq-members"]


class Application(threading.Thread):
    """Sends from outside to the master of its last route, as a stock client does."""

    def __init__(self, kubelet, secret):
        super().__init__(daemon=True)
        self.kubelet = kubelet
        self.account = secret["GANTRY_ACCESS_KEY"], secret["GANTRY_SECRET_KEY"]
        self.trust = ssl.create_default_context(cadata=secret["ca.pem"])
        self.acknowledged, self.refusals = [], []
        self.is_over = False

    def connect(self, pod, name, port, kind=Broker):
        """Dials the pod, and verifies its certificate against the name."""
        client = kind(f"{pod.network.ip}:{port}")
        client.socket = self.trust.wrap_socket(client.socket, server_hostname=name)
        client.account = self.account
        return client

    def ask_route(self):
        pod = self.kubelet.pods["mq-nameserver-1"]
        with self.connect(pod, "mq-outside.mq.example", 9876, Connection) as client:
            route = client.call(Request.GET_ROUTEINFO_BY_TOPIC, {"topic": "orders"}).ok().json()
        name, port = route["brokerDatas"][0]["brokerAddrs"]["0"].split(":")
        self.master = self.kubelet.aliases[name]
        return self.connect(self.master, name, port)

    def run(self):
        while not self.is_over:
            body = f"sent-{len(self.acknowledged)}"
            answer = self.client.try_send("orders", body)
            self.acknowledged.append(body) if answer.code == 0 else self.refusals.append(answer)

    def wait_for_sends(self, count):
        goal = len(self.acknowledged) + count
        wait_until(lambda: len(self.acknowledged) >= goal, "sends")


def test_its_pods_form_a_closed_cluster_that_outlives_their_addresses(cluster, api):
    settings = shlex.quote(f"node.settings={json.dumps(SMALL)}")
    api.shell(f"{manual_line('helm install')} {OUTSIDE} --set-json {settings}")
    kubelet = Kubelet(cluster, api)
    api.process.kill()
    nodes, pods = kubelet.sets["mq-broker-a"], kubelet.pods.values()
    kubelet.aliases = {f"{pod.name}.mq.example": pod for pod in nodes}

    def wait_ready(*these):
        for pod in these:
            wait_until(lambda pod=pod: pod.passes("readinessProbe"), pod.name, 60, interval=0.2)

    def gantry(words):
        shell = f". /etc/gantry/admin.env && {words}"
        status, output = kubelet.pods["mq-nameserver-0"].exec("sh", "-c", shell)
        return status == 0 and (output or True)

    nodes[0].start()
    wait_until(lambda: nodes[0].passes("startupProbe"), "the first node")
    assert nodes[0].passes("livenessProbe") and not nodes[0].passes("readinessProbe")
    wait_ready(*[pod.start() for pod in pods if pod is not nodes[0]], nodes[0])
    _, _, pod, _, *command = shlex.split(manual_line("kubectl exec"))
    wait_until(lambda: kubelet.pods[pod].exec(*command)[0] == 0, "the manual's command")
    wait_until(lambda: gantry("gantry topic create orders --queues 1"), "the topic")

    application = Application(kubelet, kubelet.files["secret"]["mq-application"])
    application.client = application.ask_route()
    first = application.master
    for path in "/metrics", "/health", "/health/master":
        assert first.get({"scheme": "HTTPS", "port": "https", "path": path}) == 401
    with application.connect(first, first.host, 10911) as stranger:
        stranger.account = None
        assert stranger.try_send("orders", "unsigned").code == Response.NO_PERMISSION
    with Broker(f"{first.network.ip}:10911") as plain, pytest.raises(ConnectionError):
        plain.account = application.account
        plain.try_send("orders", "plain")

    application.start()
    application.wait_for_sends(20)
    first.process.popen.terminate()
    first.process.wait_for_log("forwarding to the new master")
    application.wait_for_sends(5)
    application.is_over = True
    application.join()
    application.client.close()
    assert application.refusals == [] and first.process.wait() == 0
    first.vanish()
    wait_ready(first.start())
    expected = application.acknowledged

    def produce(body):
        wait_until(lambda: gantry(f"echo {body} | gantry produce orders"), body, 60)
        expected.append(body)

    for pod in pods:  # As a rolling update does.
        pod.delete()
        wait_ready(pod.start())
    produce("rolled")
    application.ask_route().close()
    application.master.vanish()
    produce("failed-over")
    for pod in pods:
        if pod.network:
            pod.vanish()
    wait_ready(*[pod.start() for pod in pods])
    produce("restarted")
    wait_until(lambda: gantry("gantry status --check"), "the group to be whole")
    assert set(expected) <= set(gantry("gantry consume orders").split())
    assert not any("is ignored" in pod.process.log(all_runs=True) for pod in pods)
