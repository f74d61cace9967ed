"""SIGHUP."""

import re
import signal

from harness import wait_until
from harness.access import GUEST, RULES, acl_settings
from harness.codes import Request
from harness.groups import controlled_group, status

GET_NAMESRV_CONFIG = 319


def edit(server, **settings):
    with server.settings_path.open("a") as file:
        file.writelines(f"{key}={value}\n" for key, value in settings.items())


def hang_up(server):
    """Returns what it logs until it has finished."""
    start = len(server.log())
    server.popen.send_signal(signal.SIGHUP)
    ends = "(?s).*(reloaded on SIGHUP|the old settings stay in force.*\n)"
    return wait_until(lambda: re.match(ends, server.log()[start:]), f"{server} to reload")[0]


def test_a_master_stays_master_and_takes_the_live_settings_that_changed(cluster):
    master, *_ = controlled_group(cluster)
    master.client.create_topic("Orders")
    epoch = status(cluster, master)["epoch"]
    master.client.call(Request.UPDATE_BROKER_CONFIG, body=b"traceOn=false").ok()
    edit(master, brokerPermission=4, regionId="elsewhere")
    log = hang_up(master)
    assert "brokerPermission is now 4" in log
    assert re.findall(r"(\w+) has changed, and takes effect at the next start", log) == ["regionId"]
    now = master.client.settings()
    assert [now[key] for key in ("regionId", "traceOn")] == ["DefaultRegion", "false"]
    assert master.client.try_send("Orders", "refused").code != 0
    wait_until(lambda: cluster.nameservers[0].route("Orders")["queueDatas"][0]["perm"] == 4)

    text = master.settings_path.read_text()
    master.settings_path.write_text(text.replace("brokerPermission=4\n", ""))
    assert "brokerPermission is now 6" in hang_up(master)
    master.client.send("Orders", "taken")
    assert status(cluster, master)["epoch"] == epoch


def test_a_broken_file_changes_nothing_and_variables_still_win(cluster):
    node = cluster.node(env={"GANTRY_TRACE_ON": "true"})
    good = node.settings_path.read_text()
    edit(node, brokerPermission=4, listenPort="many")
    assert re.search(r"stay in force: .*line \d+: listenPort cannot be", hang_up(node))
    node.settings_path.write_text("")
    assert "is empty" in hang_up(node)
    node.settings_path.unlink()
    assert "cannot open" in hang_up(node)
    node.settings_path.write_text(good + "traceOn=false\n")
    assert "is now" not in hang_up(node)
    now = node.client.settings()
    assert (now["brokerPermission"], now["traceOn"]) == ("6", "true")


def test_the_log_file_is_opened_again(cluster):
    log = cluster.folder / "logs/broker.log"
    node = cluster.node(brokerLogDir=log.parent)
    rotated = log.rename(log.with_suffix(".old"))
    node.popen.send_signal(signal.SIGHUP)
    wait_until(lambda: log.exists() and "reloaded on SIGHUP" in log.read_text())
    assert "SIGHUP" not in rotated.read_text()


def test_a_nameserver_reloads_settings_accounts_and_certificates(cluster):
    authority = cluster.use_tls()
    nameserver = cluster.nameserver(**acl_settings(cluster.folder))
    renewed = authority.issue("member")
    renewed.key.replace(authority.member.key)
    renewed.certificate.replace(authority.member.certificate)
    acl_settings(cluster.folder, RULES.replace(GUEST[1], "renewed-s3cret"))
    edit(nameserver, orderMessageEnable="true")
    hang_up(nameserver)
    assert b"orderMessageEnable=true" in nameserver.client.call(GET_NAMESRV_CONFIG).body
    nameserver.wait_for_log("tls.server: reloaded the certificates")
    nameserver.wait_for_log("read the account files again")
    nameserver.stop()
