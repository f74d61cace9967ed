"""Which files give accounts, and what keeps one account's holder from becoming another."""

import time

import pytest
from harness import Refused, Response, wait_until
from harness.access import ADMIN, GUEST, RULES, SHOP, acl_settings
from harness.web import get

BURST, REGAINED_A_SECOND = 20, 2


def account_file(name, secret, admin=True):
    return f"accounts:\n- accessKey: {name}\n  secretKey: {secret}\n  admin: {admin}\n"


def node_with(cluster, files, **settings):
    node = cluster.node(start=False, namesrvAddr="", **settings)
    for name, text in files.items():
        (node.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (node.folder / name).write_text(text)
    return node


def may_send(node, account, **options):
    with node.connect(account, **options) as client:
        return client.try_send("Orders", "x").code == Response.SUCCESS


@pytest.mark.parametrize("switch", ["aclEnable", "authenticationEnabled", "authorizationEnabled"])
def test_a_file_is_used_only_where_the_settings_ask_for_its_kind(cluster, switch):
    files = {"plain_acl.yml": account_file(*ADMIN), "users.properties": "=".join(SHOP)}
    node = node_with(cluster, files, **{switch: True}).start()
    assert may_send(node, ADMIN) == (switch == "aclEnable")
    assert may_send(node, SHOP) == (switch != "aclEnable")


def test_no_account_is_an_admin_unless_it_is_named(cluster):
    files = {"users.properties": "=".join(SHOP)}
    node = node_with(cluster, files, authenticationEnabled=True).start()
    with pytest.raises(Refused, match="not an admin"):
        node.connect(SHOP).create_topic("Orders")
    node.restart(adminUsers=SHOP[0]).connect(SHOP).create_topic("Orders")


def test_published_secrets_stop_start_up(cluster):
    for files, switch in [
        ({"plain_acl.yml": account_file("rocketmq2", "12345678")}, "aclEnable"),
        ({"plain_acl.yml": RULES, "acl/old.yml": account_file("a", "1234567809123")}, "aclEnable"),
        ({"users.properties": "rocketmq=12345678\n"}, "authenticationEnabled"),
    ]:
        node = node_with(cluster, files, **{switch: True}).start(wait=False)
        assert node.wait() == 1
        assert f"{list(files)[-1]}: line " in node.log() and "published sample" in node.log()


def test_plain_acl_and_the_acl_folder_are_both_read_and_followed(cluster):
    files = {
        "plain_acl.yml": account_file(*ADMIN) + account_file(SHOP[0], "shadowed")[10:],
        "acl/teams/shop.yaml": account_file(*SHOP),
        "acl/notes.txt": "not an account file",
    }
    node = node_with(cluster, files, aclEnable=True).start()
    assert may_send(node, ADMIN) and may_send(node, SHOP)
    assert not may_send(node, (SHOP[0], "shadowed")) and not may_send(node, GUEST)
    (node.folder / "acl/guest.yml").write_text(account_file(*GUEST))
    wait_until(lambda: may_send(node, GUEST), "the new file")
    (node.folder / "acl/guest.yml").unlink()
    wait_until(lambda: not may_send(node, GUEST), "the removal")


def test_guessing_is_throttled_without_locking_others_out(cluster):
    node = cluster.node(namesrvAddr="", **acl_settings(cluster.folder))
    early = node.connect(SHOP)
    early.send("Orders", "before")
    stale = node.connect((SHOP[0], "last year's"))
    for _ in range(5 * BURST):
        assert stale.try_send("Orders", "x").code == Response.NO_PERMISSION
    assert may_send(node, SHOP), "one client with an old secret leaves tries for new ones"

    # A right guess gets through only where a wrong one would have been looked at.
    started, let_in = time.monotonic(), 0
    for number in range(5 * BURST):
        assert not may_send(node, (SHOP[0], f"guess {number}"))
        let_in += may_send(node, SHOP) + (get(node, "/health/live", account=SHOP).status == 200)
    assert let_in <= 2 * (BURST + REGAINED_A_SECOND * (time.monotonic() - started))
    assert "throttling 127.0.0.1" in node.log()
    early.send("Orders", "a connection that has proved itself goes on")
    assert may_send(node, ADMIN) and may_send(node, SHOP, source="127.0.0.2")
    wait_until(lambda: may_send(node, SHOP), "the tries to come back")


def test_http_logins_are_throttled_too(cluster):
    nameserver = cluster.nameserver(**acl_settings(cluster.folder))

    def right_secret_is_refused():
        assert get(nameserver, "/metrics", account=(SHOP[0], "guess")).status == 401
        return get(nameserver, "/metrics", account=SHOP).status == 401

    wait_until(right_secret_is_refused, "the tries to run out", interval=0)
