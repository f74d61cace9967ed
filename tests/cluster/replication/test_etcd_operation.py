"""etcd as operators run it: with authentication, and over its quota."""

import base64
import urllib.error

import pytest
from harness import wait_until
from harness.etcd import Etcd, leader_first, start_etcd
from harness.groups import controlled_group, wait_settled
from harness.nameserving import group_record, read_record, swap_record

GET_NAMESRV_CONFIG = 319
LOGIN = {"etcdUser": "gantry", "etcdPassword": 'pa"ss wörd'}


def encoded(data):
    return base64.b64encode(data).decode()


def start_with(cluster, *options):
    etcd = cluster.add(Etcd, "etcd", "127.0.0.1", cluster.port())
    etcd.join([etcd]).command += options
    return leader_first([etcd.spawn()])[0]


def turn_authentication_on(etcd):
    prefix = {"permType": "READWRITE", "key": encoded(b"/gantry/")}
    prefix["range_end"] = encoded(b"/gantry0")
    for name, password in (("root", "root-s3cret"), LOGIN.values()):
        etcd.post("/v3/auth/user/add", {"name": name, "password": password})
        etcd.post("/v3/auth/role/add", {"name": name})
        etcd.post("/v3/auth/user/grant", {"user": name, "role": name})
    etcd.post("/v3/auth/role/grant", {"name": "gantry", "perm": prefix})
    etcd.post("/v3/auth/enable", {})


def test_a_nameserver_logs_in_whenever_etcd_asks(cluster):
    etcd = start_with(cluster, "--bcrypt-cost=4")
    nameserver = cluster.nameserver(etcdEndpoints=etcd.url, **LOGIN)
    nameserver.wait_for_log("group records are in etcd")
    turn_authentication_on(etcd)
    assert swap_record(nameserver.client, group_record(1)).record["version"] == 1

    etcd.kill()  # It forgets its tokens.
    etcd.spawn()
    wait_until(lambda: swap_record(nameserver.client, group_record(2)).record["version"] == 2)
    assert b"etcdPassword" not in nameserver.client.call(GET_NAMESRV_CONFIG).body

    for settings, cure in [
        ({}, "set etcdUser and etcdPassword"),
        (LOGIN | {"etcdPassword": "wrong"}, "check etcdUser and etcdPassword"),
        (LOGIN | {"etcdKeyPrefix": "/other/"}, "needs readwrite on the prefix"),
    ]:
        cluster.nameserver(etcdEndpoints=etcd.url, **settings).wait_for_log(cure)


def test_with_mutual_tls_too_the_certificate_must_have_no_common_name(cluster):
    authority = cluster.use_tls(mode="permissive")
    etcd = start_with(cluster, "--bcrypt-cost=4")
    turn_authentication_on(etcd)
    etcd.stop()
    etcd.require_tls(authority).spawn()
    settings = LOGIN | {"etcdEndpoints": etcd.url, "tls.etcd.trustCertPath": authority.certificate}

    def nameserver_with(identity):
        files = {"tls.etcd.certPath": identity.certificate, "tls.etcd.keyPath": identity.key}
        return cluster.nameserver(**settings, **files)

    nameserver_with(authority.member).wait_for_log("give tls.etcd.certPath one without CN")
    nameless = authority.issue("gantry", subject="/O=gantry")
    nameserver_with(nameless).wait_for_log("group records are in etcd")


@pytest.mark.parametrize(
    ("usage", "outcome"),
    [
        ("serverAuth", "needs the usage clientAuth"),
        ("serverAuth,clientAuth", "records are in etcd"),
    ],
)
def test_etcds_own_certificate_needs_client_auth(cluster, usage, outcome):
    authority = cluster.use_tls(mode="permissive")
    etcd = start_with(cluster)
    etcd.stop()
    authority.member = authority.issue("etcd", usage=usage)
    etcd.require_tls(authority).spawn()
    cluster.nameserver(etcdEndpoints=etcd.url).wait_for_log(outcome)


def fill(etcd):
    try:
        etcd.post("/v3/kv/put", {"key": encoded(b"filler"), "value": encoded(bytes(200_000))})
    except urllib.error.HTTPError as refusal:
        return b"space exceeded" in refusal.read()
    return False


def make_room(etcd):
    """As the message says."""
    revision = etcd.post("/v3/maintenance/status", {})["header"]["revision"]
    etcd.post("/v3/kv/compaction", {"revision": revision, "physical": True})
    etcd.post("/v3/maintenance/defragment", {})
    for alarm in etcd.post("/v3/maintenance/alarm", {"action": "GET"})["alarms"]:
        etcd.post("/v3/maintenance/alarm", alarm | {"action": "DEACTIVATE"})


def test_a_full_etcd_is_named_before_and_during_an_election_and_logged_once(cluster):
    etcd = start_with(cluster, f"--quota-backend-bytes={2 << 20}")
    nameserver = cluster.nameserver(etcdEndpoints=etcd.url)
    master, *slaves = controlled_group(cluster)
    wait_until(lambda: fill(etcd), "etcd to be full")
    nameserver.wait_for_log("NOSPACE")
    assert "could take the master's place: etcd has raised the alarm NOSPACE" in (
        cluster.cli("status").stdout
    )
    assert "etcdctl alarm disarm" in cluster.cli("doctor", check=False).stdout

    master.kill()

    def heading():
        return cluster.cli("status", check=False).stdout.splitlines()[0]

    wait_until(lambda: "electing" in heading())
    assert "NOSPACE" in heading()
    make_room(etcd)
    wait_settled(cluster, slaves)
    nameserver.wait_for_log("etcd takes writes again")
    # An answer from before the cure may arrive late, and raise the alarm again for a moment.
    assert nameserver.log().split("etcd takes writes again")[0].count("NOSPACE") == 1
    wait_until(lambda: "NOSPACE" not in cluster.cli("status", check=False).stdout, "it to end")


def test_doctor_tells_two_record_stores_from_one_that_is_shared(cluster):
    [etcd] = start_etcd(cluster)
    servers = [cluster.nameserver(etcdEndpoints=etcd.url) for _ in range(2)]
    controlled_group(cluster)
    assert "different stores" not in cluster.cli("doctor", check=False).stdout

    own = {"enableControllerInNamesrv": True, "controllerStorePath": cluster.folder / "own"}
    servers[1].restart(etcdEndpoints=None, **own)
    read_record(servers[1].client)
    done = cluster.cli("doctor", check=False)
    assert done.returncode == 1
    assert f"it and {servers[0].address} keep the groups' records in different" in done.stdout
