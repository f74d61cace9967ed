"""What a certificate is worth, TLS on the HTTP ports, and the TLS that Apache's servers had."""

import http.client
import shutil
import socket
import ssl
import subprocess

import pytest
from harness import Request, Response
from harness.nameserving import PlayedBroker
from harness.tls import Authority
from harness.web import get, http_port

REQUIRE = {"tls.server.need.client.auth": "require"}
TURNED_AWAY = (ssl.SSLError, ConnectionError, http.client.HTTPException)


def is_served(server, context):
    try:
        with server.connect(tls=context) as connection:
            return connection.call(Request.GET_BROKER_CLUSTER_INFO).code == Response.SUCCESS
    except TURNED_AWAY:
        return False


def test_required_certificates_are_required_in_permissive_mode_too(cluster):
    authority = Authority(cluster.folder)
    server = cluster.nameserver(**authority.settings("permissive") | REQUIRE)
    assert not is_served(server, None) and not is_served(server, authority.context())
    assert is_served(server, authority.context(authority.issue("application")))
    server.stop()
    server.start(wait=False, **{"tls.server.mode": "disabled"})
    assert server.wait() == 1 and "contradicts" in server.log()


def test_an_application_s_certificate_is_no_member_s(cluster):
    authority = cluster.use_tls()
    nameserver = cluster.nameserver(**REQUIRE)
    application = authority.context(authority.issue("application"))
    member = authority.context(authority.issue("member"))
    nameserver.tls = application
    refused = PlayedBroker(nameserver, 1, "broker-x").register()
    assert refused.code == Response.NO_PERMISSION and "memberNames" in refused.remark
    nameserver.tls = member
    PlayedBroker(nameserver, 1, "broker-x").register().ok()

    # The console would act with the nameserver's own certificate.
    assert get(nameserver, "/api/topics", tls=application).status == 200
    assert get(nameserver, "/api/messages", tls=application).status == 403
    assert get(nameserver, "/api/messages", tls=member).status == 400
    with pytest.raises(TURNED_AWAY):
        get(nameserver, "/api/topics", tls=authority.context())
    nameserver.restart(**{"tls.http.enable": False})
    assert get(nameserver, "/api/messages").status == 403


def test_the_http_ports_speak_tls_where_it_is_enforced_or_asked_for(cluster):
    authority = cluster.use_tls()
    for server in cluster.nameserver(), cluster.node():
        with socket.create_connection(("127.0.0.1", http_port(server))) as half_way:
            half_way.sendall(b"\x16\x03\x01")
            with pytest.raises(TURNED_AWAY):
                get(server, "/metrics")
            assert "gantry_" in get(server, "/metrics", tls=authority.context()).text
            server.restart(**{"tls.http.enable": False})
        assert get(server, "/metrics").status == 200
        server.restart(**{"tls.http.enable": True, "tls.server.mode": "permissive"})
        assert get(server, "/metrics", tls=authority.context()).status == 200


def apache_file(authority):
    member = authority.member
    return (
        f"tls.test.mode.enable=false\ntls.server.certPath={member.certificate}\n"
        f"tls.server.keyPath={member.key}\ntls.server.mode=permissive\n"
    )


def test_tls_options_for_apache_s_jvm_are_honoured_or_stop_start_up(cluster):
    authority = Authority(cluster.folder)
    path = cluster.folder / "tls.properties"
    path.write_text(apache_file(authority))
    options = "-Xmx1g -Dtls.server.mode=disabled\t-Dtls.server.mode=enforcing "
    server = cluster.nameserver(env={"JAVA_OPT_EXT": f"{options} -Dtls.config.file={path}"})
    assert is_served(server, authority.context()) and not is_served(server, None)
    for given, cause in (options, "needs tls.server.certPath"), ("-Dtls.x=1", "JAVA_OPT_EXT"):
        server = cluster.nameserver(start=False, env={"JAVA_OPT_EXT": given}).start(wait=False)
        assert server.wait() == 1 and cause in server.log()


def test_apache_s_default_file_is_read(cluster):
    private = ["unshare", "--mount", "--map-root-user"]
    if not shutil.which("unshare") or subprocess.call([*private, "true"]) != 0:
        pytest.skip("a private /etc needs a mount namespace")
    authority = Authority(cluster.folder)
    (cluster.folder / "etc/rocketmq").mkdir(parents=True)
    (cluster.folder / "etc/rocketmq/tls.properties").write_text(apache_file(authority))
    server = cluster.nameserver(start=False, env={"JAVA_OPT_EXT": "-Dtls.server.mode=enforcing"})
    script = 'mount --bind "$0" /etc && exec "$@"'
    server.prefix = [*private, "sh", "-c", script, cluster.folder / "etc"]
    server.start()
    assert is_served(server, authority.context()) and not is_served(server, None)
