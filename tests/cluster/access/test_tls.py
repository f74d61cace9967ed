"""TLS between clients, nodes, nameservers and etcd."""

import json
import random
import shutil
import ssl

import pytest
from harness import GANTRY, Refused, Request, Response, wait_until
from harness.access import SHOP, acl_settings, keys
from harness.drivers import GO, JAVA_4, JAVA_5
from harness.etcd import Etcd
from harness.groups import assert_identical, bodies, controlled_group, wait_settled
from harness.nameserving import PlayedBroker, group_record, read_record, swap_record
from harness.tls import Authority, Identity

TOPIC = "Orders"
GET_NAMESRV_CONFIG = 319
CONTROL_CALLS = range(9102, 9106)  # Fence, promote, hand over and recover.


def is_served(server, context):
    try:
        with server.connect(tls=context) as connection:
            return connection.call(-1).code == Response.REQUEST_CODE_NOT_SUPPORTED
    except (ssl.SSLError, ConnectionError):
        return False


def unverified():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def served_name(server):
    with server.connect() as connection:
        return connection.socket.getpeercert()["subject"][0][0][1]


@pytest.mark.parametrize(
    ("mode", "plain", "sealed"),
    [("disabled", True, False), ("permissive", True, True), ("enforcing", False, True)],
)
def test_the_mode_says_who_is_served(cluster, mode, plain, sealed):
    authority = Authority(cluster.folder)
    cluster.defaults |= authority.settings(mode) | {"tls.enable": sealed}
    for server in cluster.nameserver(), cluster.node():
        assert is_served(server, None) == plain
        assert is_served(server, authority.context()) == sealed
        if plain != sealed:
            server.wait_for_log("closing the connection from .*TLS")


def test_with_no_settings_a_tls_client_gets_a_self_signed_certificate(cluster, node):
    node.connect(tls=unverified()).send(TOPIC, "sealed")
    assert "self-signed" in node.log()
    assert cluster.cli("consume", TOPIC, "--tls-insecure").stdout == "sealed\n"
    refused = cluster.cli("consume", TOPIC, "--tls", check=False)
    assert "its certificate is refused: self-signed certificate" in refused.stderr


@pytest.mark.parametrize("loops", [0, 2])
def test_a_group_replicates_forwards_and_fails_over_with_mutual_tls(cluster, loops):
    cluster.use_tls()
    big = {"networkLoops": loops, "mappedFileSizeCommitLog": 8 << 20}
    master, *slaves = nodes = controlled_group(cluster, **big)
    chance = random.Random(1)
    sizes = [1, 16_000, 16_384, 3_000_000, *(chance.randrange(1, 70_000) for _ in range(60))]
    sent = [chance.randbytes(size) for size in sizes]
    slaves[0].client.send_many(TOPIC, sent, window=8)
    assert bodies(master, TOPIC) == sent
    assert_identical(cluster, nodes)
    cluster.cli("promote", slaves[1].address)
    assert wait_settled(cluster, nodes) is slaves[1]
    assert bodies(slaves[1], TOPIC) == sent
    figures = json.loads(cluster.cli("bench", "--json", "-c", 4, "-m", 2000).stdout)
    assert figures["read_back"] == 2000
    for node in nodes:
        node.stop()


@pytest.mark.parametrize("loops", [0, 2])
def test_only_members_register_forward_and_steer(cluster, loops):
    authority = cluster.use_tls()
    cluster.defaults |= {"tls.server.memberNames": "other, member", "networkLoops": loops}
    nameserver = cluster.nameserver(start=False, enableControllerInNamesrv=True)
    nameserver.start(controllerStorePath=nameserver.store / "controller")
    node = cluster.node()
    for identity in None, authority.issue("application"):
        nameserver.tls = authority.context(identity)
        client, broker = node.connect(tls=nameserver.tls), PlayedBroker(nameserver, 1, "broker-x")
        client.send(TOPIC, "an ordinary request")
        answers = [broker.register(), broker.call(Request.UNREGISTER_BROKER)]
        answers += [client.call(code) for code in CONTROL_CALLS]
        answers.append(client.try_send(TOPIC, "forged", gantryFor="00017f000001"))
        assert {answer.code for answer in answers} == {Response.NO_PERMISSION}
        with pytest.raises(Refused, match="certificate of a member"):
            swap_record(broker.connection, group_record(1))
    assert not nameserver.members("broker-x")


def test_the_replication_port_takes_only_members(cluster):
    authority = cluster.use_tls()
    master = cluster.node(**{"tls.server.memberNames": "member"})
    master.client.send(TOPIC, "secret")
    outsider = Authority(cluster.folder).member
    ways = {
        "it does not use TLS": {"tls.enable": False},
        "unable to get local issuer": authority.settings(identity=outsider),
        "certificate has expired": authority.settings(identity=authority.issue("member", days=-1)),
        "none of tls.server.memberNames": authority.settings(identity=authority.issue("other")),
    }
    place = {"brokerId": 1, "brokerRole": "SLAVE", "namesrvAddr": ""}
    place["haMasterAddress"] = f"127.0.0.1:{master.port + 1}"
    for cause, settings in ways.items():
        master.restart()  # It names one stranger in five seconds.
        stranger = cluster.node(start=False, **place | settings).start(wait=False)
        master.wait_for_log(f"refused .* on the HA port: .*{cause}")
        stranger.kill()
        assert b"secret" not in [record.body for record in stranger.commitlog()]
    slave = cluster.node(start=False, **place).start(wait=False)
    wait_until(lambda: bodies(slave, TOPIC) == [b"secret"], "a member to copy the log")


def test_a_server_that_requires_certificates_verifies_them(cluster):
    authority = cluster.use_tls()
    server = cluster.nameserver(**{"tls.server.need.client.auth": "require"})
    assert is_served(server, authority.context(authority.issue("application")))
    for bad in None, authority.issue("old", days=-1), Authority(cluster.folder).member:
        assert not is_served(server, authority.context(bad))


def test_a_command_says_what_is_wrong_with_the_server(cluster):
    authority = cluster.use_tls()

    def complaint(*options, env=None, **settings):
        server = cluster.nameserver(**settings)
        done = cluster.cli("topic", "list", "-n", server.address, *options, check=False, env=env)
        assert done.returncode != 0
        return done.stderr

    expired, elsewhere = authority.issue("old", days=-1), authority.issue("far", "127.0.0.9")
    assert "certificate has expired" in complaint(**authority.settings(identity=expired))
    assert "IP address mismatch" in complaint(**authority.settings(identity=elsewhere))
    assert "local issuer" in complaint("--tls-ca", Authority(cluster.folder).certificate)
    assert "is TLS disabled there?" in complaint(**{"tls.server.mode": "disabled"})
    assert "turn TLS on" in complaint(env=dict.fromkeys(authority.environment(), ""))
    assert "it refused this side" in complaint(
        "--tls-cert", expired.certificate, "--tls-key", expired.key
    )


def test_certificates_reload_and_a_broken_file_leaves_the_old_ones(cluster):
    authority = cluster.use_tls()
    live = Identity(cluster.folder / "live.pem", cluster.folder / "live.key")
    trust = shutil.copy(authority.certificate, cluster.folder / "trust.pem")

    def install(identity):
        shutil.copy(identity.key, live.key)
        shutil.copy(identity.certificate, live.certificate)

    install(authority.issue("first"))
    settings = authority.settings(identity=live) | {"tls.server.trustCertPath": trust}
    node = cluster.node(namesrvAddr=None, **settings)
    early = node.connect()
    second, expired = authority.issue("second"), authority.issue("old", days=-1)
    cut_short = live.certificate.read_bytes() + authority.certificate.read_bytes()[:200]
    for damage, cause in (
        (lambda: live.certificate.write_bytes(cut_short), "live.pem holds a damaged certificate"),
        (lambda: shutil.copy(second.certificate, live.certificate), "live.key is not the key of"),
        (lambda: install(expired), "live.pem has expired"),
        (live.key.unlink, "live.key: No such file"),
    ):
        damage()
        node.wait_for_log(f"{cause}.*stay in use")
        assert served_name(node) == "first"

    install(second)
    wait_until(lambda: served_name(node) == "second", "the new certificate", interval=0.1)
    newcomer = Authority(cluster.folder)
    assert not is_served(node, authority.context(newcomer.member))
    trust.write_bytes(trust.read_bytes() + newcomer.certificate.read_bytes())
    wait_until(lambda: is_served(node, authority.context(newcomer.member)), interval=0.1)
    early.send(TOPIC, "an open connection goes on")


def test_apache_s_file_of_tls_settings_and_files_saved_on_windows(cluster):
    authority = Authority(cluster.folder)
    locked = authority.issue("locked", password="open sesame")
    for path in locked.certificate, locked.key:
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b" \r\n"))
    path = cluster.folder / "tls.properties"
    path.write_text(
        "tls.test.mode.enable=false\ntls.server.need.client.auth=none\n"
        f"tls.server.keyPath={locked.key}\ntls.server.keyPassword=open sesame\n"
        f"tls.server.certPath={locked.certificate}\ntls.server.authClient=false\n"
        "tls.protocols=TLSv1.2\ntls.ciphers=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256\n"
    )
    server = cluster.nameserver(env=authority.environment(), **{"tls.config.file": path})
    client = server.connect(tls=authority.context())
    assert client.socket.cipher()[:2] == ("ECDHE-ECDSA-AES128-GCM-SHA256", "TLSv1.2")
    dump = client.call(GET_NAMESRV_CONFIG).ok().body.decode()
    assert "tls.server.keyPath" in dump
    assert "sesame" not in dump + server.log()


def test_settings_that_cannot_be_honoured_stop_start_up(cluster):
    authority = Authority(cluster.folder)
    locked = authority.issue("locked", password="right")
    files = [f"tls.server.certPath={locked.certificate}", f"tls.server.keyPath={locked.key}"]
    for settings, cause in (
        (["tls.server.mode=enforcing"], "needs tls.server.certPath"),
        (["tls.server.need.client.auth=require"], "needs tls.server.trustCertPath"),
        (files[:1], "go together"),
        (files, "keyPassword is not set"),
        ([*files, "tls.server.keyPassword=s3cret"], "keyPassword is wrong"),
        ([f"tls.server.trustCertPath={locked.key}"], "holds no certificate"),
        (["tls.server.certpath=x"], "no TLS setting has this name"),
        (["tls.protocols=TLSv1"], "tls.protocols takes"),
        (["tls.ciphers=RC4"], "not a cipher suite"),
        (["tls.config.file=absent"], "tls.config.file"),
        ([f"tls.etcd.trustCertPath={authority.certificate}"], "https://"),
    ):
        place = ["bindAddress=127.0.0.1", f"listenPort={cluster.port()}", "kvConfigPath=kv.json"]
        process = cluster.spawn("refused", [GANTRY, "nameserver", *place, *settings])
        assert process.wait() == 1
        assert cause in process.log()
        assert "s3cret" not in process.log()


def test_etcd_over_mutual_tls(cluster):
    authority, other = Authority(cluster.folder), Authority(cluster.folder)
    etcd = cluster.add(Etcd, "etcd", "127.0.0.1", cluster.port())
    etcd.join([etcd]).require_tls(authority).spawn()

    def nameserver(trusted, shown):
        files = {"tls.etcd.certPath": shown.certificate, "tls.etcd.keyPath": shown.key}
        files["tls.etcd.trustCertPath"] = trusted.certificate
        return cluster.nameserver(etcdEndpoints=etcd.url, **files)

    good = nameserver(authority, authority.member)
    wait_until(lambda: swap_record(good.client, group_record(1)), "etcd to take a record")
    etcd.kill()
    # They first find etcd down, which must not hide the cause that comes later.
    refused = {
        "its certificate is refused": nameserver(other, authority.member),
        "it refused this side": nameserver(authority, other.member),
    }
    for server in refused.values():
        server.wait_for_log("the connection failed")
    etcd.spawn()
    assert wait_until(lambda: read_record(good.client), "etcd again").record == group_record(1)
    for cause, server in refused.items():
        server.wait_for_log(cause)
        with pytest.raises(Refused):
            read_record(server.client)


@pytest.mark.parametrize(
    "client_name",
    [
        pytest.param(JAVA_4, marks=[pytest.mark.jvm, pytest.mark.long]),
        pytest.param(JAVA_5, marks=pytest.mark.jvm),
        GO,
    ],
)
def test_official_clients_with_tls_and_access_control(cluster, client_name):
    """The Go client has no TLS, so it is served in permissive mode beside the members' TLS."""
    authority = cluster.use_tls("permissive" if client_name == GO else "enforcing")
    cluster.defaults |= acl_settings(cluster.folder)
    shown = authority.issue("shop") if client_name == JAVA_5 else None
    if shown:
        cluster.defaults |= {"tls.server.need.client.auth": "require", "networkLoops": 2}
    cluster.nameserver(anonymousRoutes=True)
    master, slave = cluster.group()
    master.client.create_topic(TOPIC)
    driver = cluster.driver(client_name, jvm_options=authority.java_options(shown))
    consumer = driver.start("Consume", topic=TOPIC, group="billing", **keys(SHOP))
    messages = ["small", random.Random(1).randbytes(40_000).hex()]
    sent = driver.run("Produce", topic=TOPIC, messages=messages, **keys(SHOP)).events("sent")
    assert [event["status"] for event in sent] == ["SEND_OK"] * 2
    consumer.wait_for("received", 2)
    assert set(consumer.bodies()) == set(messages)
    assert len([record for record in slave.commitlog() if record.topic == TOPIC]) == 2
