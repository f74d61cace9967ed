"""gantry export and gantry apply."""

import re
import subprocess

import pytest
from harness import GANTRY, ROOT, Cluster, wait_until
from harness.access import acl_settings
from harness.growing import listed, set_pop, start
from harness.process import child_environment

PAGE = (ROOT / "docs" / "replica-groups.md").read_text()
SECRET = "a-long-s3cret-of-till"

FULL = """\
topics:
  Ledger:
    queues: 2
    writeQueues: 1
    allow: read
    ordered: true
    brokers: [b]
  "no":
    queues: 3
    attributes:
      dedup.window.ms: 60000
      message.type: DELAY
consumerGroups:
  audit: {}
  billing:
    paused: true
    retries: 5
    retryDelaysMs: [1000, 5000]
    pop:
      Ledger: 2
  "reports|daily":
    fifo: true
    backoff:
      initial: 100
      max: 7200000
      multiplier: 3
    attributes:
      owner: "Zoë #1"
rights:
  till:
    - resource: "Topic:no"
      actions: [Pub]
      sourceIps: [10.0.0.0/24]
      decision: Deny
    - resource: "Topic:*"
      actions: [Sub]
      decision: Allow
      default: true
quotas:
  topic:
    Ledger:
      sendMessages: 100
  account:
    till:
      sendBytes: 10MiB
"""


def two_groups(cluster):
    cluster.defaults |= acl_settings(cluster.folder)
    nodes = start(cluster, "a"), start(cluster, "b")
    create_account(cluster, "till")
    return nodes


def create_account(cluster, name):
    user = {"username": name, "password": SECRET, "userType": "Normal"}
    cluster.processes[-1].client.call(3001, {"username": name}, body=user).ok()


def apply(cluster, text, *words, check=True):
    (cluster.folder / "cluster.yaml").write_bytes(
        text if isinstance(text, bytes) else text.encode()
    )
    return cluster.cli("apply", "cluster.yaml", *words, check=check)


def export(cluster):
    return cluster.cli("export").stdout


@pytest.fixture(scope="module")
def defined(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("defined")) as cluster:
        two_groups(cluster)
        apply(cluster, FULL)
        yield cluster


def test_what_is_applied_is_exported_and_applying_it_again_changes_nothing(defined):
    assert export(defined) == FULL and SECRET not in FULL
    assert defined.cli("apply", "-", stdin=FULL).stdout == "The cluster is as the file says.\n"


@pytest.mark.parametrize(
    "saved",
    [
        b"\xef\xbb\xbf" + FULL.replace("\n", "\r\n").encode(),
        FULL.encode("utf-16"),
        FULL.replace("true", "Yes").replace("queues: 3", "Queues: '3' # three").encode(),
        ("---\n" + FULL.replace("rights:", "---\nrights:")).encode(),
    ],
    ids=["windows", "utf-16", "typed", "documents"],
)
def test_a_file_reads_the_same_as_people_save_it(defined, saved):
    assert apply(defined, saved).stdout == "The cluster is as the file says.\n"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("\tX: {}", 3, "not valid YAML"),
        ("  X: {queus: 2}", 3, "did you mean queues"),
        ("  X: {queues: 010}", 3, "whole number"),
        ("  X: {queues: 70000}", 3, "0 to 65536"),
        ("  X: {allow: all}", 3, "none, write, read or both"),
        ("  X: [queues]", 3, "name: value"),
        ("  New: {}", 3, "New is given twice"),
        ("  a.b: {}", 3, "illegal character"),
        ("  TBW102: {}", 3, "by themselves"),
        ("  X: {brokers: z}", 3, "no such group"),
        ("  X: {attributes: {dedup.window.ms: soon}}", 3, "dedup.window.ms takes"),
        ("  X: {attributes: {a: 'b,+c'}}", 3, "no comma"),
        ("  Ledger: {queues: 1}", 3, "would hide their messages"),
        ("  X: {}  # caf\xe9", 3, "UTF-8"),
        ("topic:\n  X: {}", 3, "did you mean topics"),
        ("consumerGroups:\n  g: {backoff: {start: 1}}", 4, "initial, max and multiplier"),
        ("consumerGroups:\n  g:\n    paused: maybe", 5, "no truth value"),
        ("consumerGroups:\n  g: {pop: {Nil: 0}}", 4, "no such topic"),
        ("rights:\n  nobody: []", 4, "no account nobody"),
        ("rights:\n  till:\n  - {resource: 'Topic:a', actions: Fly, decision: Allow}", 5, "Fly"),
        (
            "rights:\n  till:\n  - &r {resource: '*', actions: Pub, decision: Deny}\n  - *r",
            5,
            "one",
        ),
        ("quotas:\n  topic:\n    X:\n      sendBytes: lots", 6, "lots"),
        ("rights:\n  till:\n  - resource: '*'\n    sourceIps:\n    # - ::1", 6, "has no value"),
        ("quotas:\n  queue: {}", 4, "no kind of quota"),
    ],
)
def test_a_bad_file_gets_its_line_and_cause_and_changes_nothing(defined, text, line, cause):
    done = apply(defined, f"topics:\n  New: {{}}\n{text}\n".encode("latin-1"), check=False)
    assert done.returncode == 1 and f"cluster.yaml: line {line}: " in done.stderr
    assert cause in done.stderr and export(defined) == FULL


def test_what_a_failed_export_leaves_is_refused(defined):
    assert "the file is empty" in apply(defined, "", check=False).stderr


def test_a_change_is_shown_first_and_a_risky_one_needs_its_option(cluster):
    a, _ = two_groups(cluster)
    apply(cluster, FULL)
    changed = FULL.replace("    paused: true\n", "").replace("    brokers: [b]\n", "")
    changed = changed.replace("      message.type: DELAY\n", "").replace("10MiB", "1MiB")
    changed = re.sub(r'(?s)    - resource: "Topic:no".*?Deny\n', "", changed)
    shown = apply(cluster, changed, "--dry-run").stdout
    for line in (
        "~ consumer group billing in a: paused: true -> false",
        "~ topic no in b: attributes.message.type: DELAY -> none",
        "+ topic Ledger in a",
        "- right of till to Topic:no: Deny Pub from 10.0.0.0/24 -> none",
        "~ quota of account till: sendBytes: 10MiB -> 1MiB",
        "Ledger is ordered, and goes from 1 to 2 queues",
    ):
        assert line in shown
    assert "--reorder" in apply(cluster, changed, check=False).stderr
    assert "--reorder" in apply(cluster, "topics: {Ledger: {queues: 4}}", check=False).stderr
    assert export(cluster) == FULL
    apply(cluster, changed, "--reorder")
    assert export(cluster) == changed

    a.client.create_topic("no", 3, perm=4)
    assert export(cluster).startswith("# Check: topic no differs between a and b: allow: read ->")
    apply(cluster, changed)
    assert export(cluster) == changed
    shorter = changed.replace("dedup.window.ms: 60000", "reserve.time: 1")
    assert "--delete-messages" in apply(cluster, shorter, check=False).stderr


def test_the_page_runs_as_written(cluster):
    settings = acl_settings(
        cluster.folder, "accounts: [{accessKey: operator, admin: true, secretKey: admin-s3cret}]"
    )
    cluster.defaults |= settings
    start(cluster, "broker-a").client.create_topic("orders", 4)
    start(cluster, "broker-b")
    create_account(cluster, "shop")
    env = {"NAMESRV_ADDR": cluster.namesrv, "GANTRY_ACCESS_KEY": settings["accessKey"]}
    env |= {"GANTRY_SECRET_KEY": settings["secretKey"]}
    script = "".join(re.findall(r"(?s)```sh\n(.*?)```", PAGE))
    # Only the wait for producers is cut short.
    program = f'gantry() {{ "{GANTRY}" "$@" $([ "$2" != drain ] || echo --grace 0); }}\n'
    subprocess.run(
        ["sh", "-ec", program + script], cwd=cluster.folder, env=child_environment(env), check=True
    )
    assert listed(cluster)["broker-a"]["state"] == "drained"
    apply(cluster, re.search(r"(?s)```yaml\n(.*?)```", PAGE)[1])
    assert "sendBytes: 10MiB" in export(cluster)


@pytest.mark.jvm
@pytest.mark.long
@pytest.mark.parametrize("version", ["5.5.0", "4.9.7"])
def test_apaches_cluster_is_exported_and_applied_to_ours(cluster, tmp_path, version):
    cluster.apache_nameserver(version)
    settings = {}
    if version == "5.5.0":
        for kind in ("authentication", "authorization"):
            provider = f"Local{kind.title()}MetadataProvider"
            settings[f"{kind}MetadataProvider"] = (
                f"org.apache.rocketmq.auth.{kind}.provider.{provider}"
            )
    client = cluster.apache_broker(version, **settings).client
    wait_until(lambda: cluster.nameservers[0].route("TBW102"), "it to register", 60)
    client.create_topic("Orders", 2, perm=4, order=True)
    client.create_group("billing", consumeEnable=False, retryMaxTimes=3)
    if settings:
        set_pop(client, "billing", "Orders")
        create_account(cluster, "till")
        rights = "rights: {till: {resource: 'Topic:Orders', actions: Pub, decision: Allow}}\n"
        apply(cluster, rights + "consumerGroups: {other: {backoff: {initial: 7}, fifo: true}}")
    text = wait_until(lambda: cluster.cli("export", check=False).stdout)
    assert "allow: read" in text and "paused: true" in text and SECRET not in text
    assert not settings or all(word in text for word in ("Topic:Orders", "pop:", "initial: 7"))
    assert apply(cluster, text).stdout == "The cluster is as the file says.\n"
    with Cluster(tmp_path / "ours") as ours:
        ours.folder.mkdir()
        two_groups(ours)
        apply(ours, text)
        assert export(ours) == text
