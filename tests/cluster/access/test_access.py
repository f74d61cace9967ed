"""Access control for requests: who is refused, and what each right allows."""

import os
from contextlib import contextmanager

import pytest
from harness import Frame, Refused, Request, Response, wait_until
from harness.access import ADMIN, GUEST, RULES, SHOP, acl_settings, environment
from harness.client import subscription
from harness.features import (
    COMMIT,
    PRODUCERS,
    ack,
    ack_together,
    decide,
    lock,
    pop,
    send_back,
    send_half,
)

GET_NAMESRV_CONFIG = 319
WRONG = (ADMIN[0], "guessed-s3cret")
NO_KEYS = {"GANTRY_ACCESS_KEY": "", "GANTRY_SECRET_KEY": ""}
# What any account may ask without naming a topic or group that it has a right to. Whoever adds a
# request that ordinary clients need adds it here.
OPEN_ON_A_NODE = {
    Request.SEARCH_OFFSET_BY_TIMESTAMP,
    Request.GET_MAX_OFFSET,
    Request.GET_MIN_OFFSET,
    Request.GET_EARLIEST_MSG_STORETIME,
    Request.HEART_BEAT,
    Request.UNREGISTER_CLIENT,
    Request.END_TRANSACTION,
    Request.CHECK_CLIENT_CONFIG,
    Request.GET_TOPIC_STATS_INFO,
    Request.GET_TOPIC_CONFIG,
    Request.BATCH_ACK_MESSAGE,
    9470,  # A topic's size.
    9471,  # The offsets that a purge would leave.
}
# Enough for any request that names a topic or a group to reach its operation, which authorizes it.
NAMING_FIELDS = {
    **dict.fromkeys(("topic", "b"), "Salaries"),
    **dict.fromkeys(("consumerGroup", "group"), "payroll"),
    **dict.fromkeys(("queueId", "queueOffset", "commitOffset", "offset", "invisibleTime"), 0),
    "maxMsgNums": 1,
    "extraInfo": "0 0 0 0",
    "key": "key",
}
BATCH_OF_ONE = bytes(22)
OPEN_ON_A_NAMESERVER = {101, 105, 106, 206, 219, 224, 304, 901}


@pytest.fixture
def guarded(cluster):
    settings = acl_settings(cluster.folder)
    cluster.nameserver(**settings)
    return cluster.node(**settings)


@contextmanager
def refused(why):
    with pytest.raises(Refused, match=why) as caught:
        yield
    assert caught.value.code == Response.NO_PERMISSION


def answers(connection, codes):
    """Maps each code to the code of its answer."""
    result = {}
    for at in range(0, len(codes), 2048):
        started = {code: connection.start(code) for code in codes[at : at + 2048]}
        result |= {code: connection.finish(opaque).code for code, opaque in started.items()}
    return result


def test_every_request_in_the_tables_is_refused_without_credentials(cluster, guarded):
    """A binary header holds 16 bits of a code, and the server finds every row by those."""
    servers = ((guarded, OPEN_ON_A_NODE, 50), (cluster.nameservers[0], OPEN_ON_A_NAMESERVER, 20))
    for server, open_to_accounts, at_least in servers:
        walked = answers(server.connect((), binary=True), range(1 << 16))
        served = [code for code in walked if walked[code] != Response.REQUEST_CODE_NOT_SUPPORTED]
        assert len(served) >= at_least
        assert {walked[code] for code in served} == {Response.NO_PERMISSION}
        for stranger in (WRONG, ("nobody", ADMIN[1])):
            seen = answers(server.connect(stranger, binary=True), served)
            assert set(seen.values()) == {Response.NO_PERMISSION}
        guest = server.connect(GUEST, binary=True)
        seen = {}
        for code in served:
            is_open = code in {open_code & 0xFFFF for open_code in open_to_accounts}
            body = BATCH_OF_ONE if code == Request.SEND_BATCH_MESSAGE else b"{}"
            seen[code] = guest.finish(
                guest.start(code, {} if is_open else NAMING_FIELDS, body)
            ).code
        let_in = {code for code in served if seen[code] != Response.NO_PERMISSION}
        assert let_in == {code & 0xFFFF for code in open_to_accounts}


def test_an_account_has_its_own_topics_and_groups_and_no_others(guarded):
    admin, shop = guarded.client, guarded.connect(SHOP)
    secret = admin.view(admin.send("Salaries", "secret").log_offset)
    half = send_half(admin, "Salaries", "undecided")
    admin.create_group("payroll")

    shop.send("Orders", "one")
    shop.send("Orders", "two", code=Request.SEND_MESSAGE)
    shop.send_batch("Orders", ["three"])
    decide(shop, send_half(shop, "Orders", "four"), COMMIT).ok()
    shop.heartbeat("me", "billing", {"Orders": "*", "%RETRY%billing": "*"})
    records = shop.pull("Orders", group="billing").records
    assert [record.body for record in records] == [b"one", b"two", b"three", b"four"]
    shop.commit("billing", "Orders", 0, 0)
    send_back(shop, records[0], "billing")
    shop.send("%RETRY%billing", "again")
    assert lock(shop, "me", "Orders", [0], "billing") == [0]
    first, *others = pop(shop, "Orders", "billing", queue=0)
    ack(shop, first)
    ack_together(shop, others)
    theirs = pop(admin, "Salaries", "billing", queue=0)

    disguised = {"Orders": subscription("Salaries")}
    attempts = {
        "no PUB on topic Salaries": [
            lambda: shop.send("Salaries", "x"),
            lambda: shop.send("Salaries", "x", code=Request.SEND_MESSAGE, b="Orders"),
            lambda: shop.call(Request.SEND_MESSAGE_V2, {"topic": "Orders", "b": "Salaries"}).ok(),
            lambda: shop.send_batch("Salaries", ["x"]),
            lambda: shop.send("Salaries", "x", code=Request.SEND_REPLY_MESSAGE_V2),
            lambda: decide(shop, half, COMMIT, topic="Orders").ok(),
        ],
        "no SUB on topic Salaries": [
            lambda: shop.pull("Salaries", group="billing"),
            lambda: pop(shop, "Salaries", "billing"),
            lambda: ack(shop, *theirs),
            lambda: ack_together(shop, theirs),
            lambda: shop.query("Salaries", "key"),
            lambda: shop.commit("billing", "Salaries", 0, 1),
            lambda: shop.heartbeat("me", "billing", disguised),
            lambda: lock(shop, "me", "Salaries", [0], "billing"),
            lambda: send_back(shop, secret, "billing", originTopic="Orders"),
        ],
        "no SUB on group payroll": [
            lambda: shop.pull("Orders", group="payroll"),
            lambda: shop.pull("%RETRY%payroll", group="billing"),
            lambda: shop.send("%RETRY%payroll", "x"),
            lambda: shop.heartbeat("me", "payroll", {"Orders": "*"}),
            lambda: shop.consumers("payroll"),
            lambda: lock(shop, "me", "Orders", [0], "payroll"),
            lambda: send_back(shop, records[0], "payroll"),
            lambda: shop.call(
                Request.UNREGISTER_CLIENT, {"clientID": "it", "consumerGroup": "payroll"}
            ).ok(),
        ],
        "shop is not an admin": [
            lambda: shop.view(secret.log_offset),
            lambda: shop.delete_topic("Orders"),
            lambda: shop.pull("SCHEDULE_TOPIC_XXXX", group="billing"),
            shop.settings,
        ],
    }
    for why, tries in attempts.items():
        for attempt in tries:
            with refused(why):
                attempt()
    assert admin.pull("Salaries").bodies == [b"secret"]


def test_an_undecided_message_is_shown_only_to_a_producer_of_its_topic(guarded):
    guarded.restart(transactionTimeOut=50, transactionCheckInterval=50, transactionCheckMax=1000)
    guest, shop = guarded.connect(GUEST), guarded.connect(SHOP)
    guest.heartbeat("guest", producer_group=PRODUCERS)
    shop.heartbeat("shop", producer_group=PRODUCERS)
    send_half(shop, "Orders", "undecided")
    for _ in range(4):
        assert b"undecided" in shop.next_request(Request.CHECK_TRANSACTION_STATE).body
    guest.heartbeat("guest")
    assert guest.requests == []


def test_a_signature_covers_the_body_and_every_field_that_is_read(guarded):
    guarded.client.send("Salaries", "secret")
    connection = guarded.connect(())
    fields = {"a": "producers", "b": "Orders", "c": "TBW102", "d": 4, "e": 0, "i": "KEYS\1é\2"}

    def answer(change, binary=False):
        frame = Frame(Request.SEND_MESSAGE_V2, dict(fields), b"body", 1, binary=binary).sign(SHOP)
        change(frame)
        connection.write(frame.encode().replace(b'"twice"', b'"b"    '))
        return connection.finish(1)

    answer(lambda frame: None).ok()
    answer(lambda frame: None, binary=True).ok()
    answer(lambda frame: frame.fields.update(SecurityToken="as Go sends it")).ok()
    answer(lambda frame: frame.fields.update({"__ZONE_NAME": "as Java adds it"})).ok()
    answer(lambda frame: frame.fields.update(twice="Orders")).ok()
    for why, change in [
        ("secret key is wrong", lambda frame: setattr(frame, "body", b"other")),
        ("secret key is wrong", lambda frame: frame.fields.update(e="1")),
        ("secret key is wrong", lambda frame: frame.fields.update(j="9")),
        ("secret key is wrong", lambda frame: frame.fields.update(Signature="")),
        ("two values", lambda frame: frame.fields.update(twice="Salaries")),
        ("forwarded", lambda frame: frame.fields.update(gantryFor="00017f000001")),
    ]:
        with refused(why):
            answer(change).ok()


def test_listed_addresses_need_no_signature(cluster):
    rules = RULES.replace("    topicPerms", "    whiteRemoteAddress: 127.0.0.1-9\n    topicPerms")
    rules += "    whiteRemoteAddress: 127.0.1.*\n"
    settings = acl_settings(cluster.folder, rules)
    node = cluster.node(classicSlaveAddresses="127.0.0.7", **settings)
    client, slave = node.connect(()), node.connect((), source="127.0.0.7")
    assert "TBW102" in slave.topics()
    for attempt in (client.topics, slave.settings):
        with refused("no access key"):
            attempt()
    client.send("Orders", "named, not signed", AccessKey=SHOP[0])
    with refused("no PUB"):
        client.send("Salaries", "x", AccessKey=SHOP[0])
    with refused("secret key is wrong"):
        client.send("Orders", "x", AccessKey=GUEST[0])
    with refused("no access key"):
        client.send("Orders", "x")
    settings["aclFile"].write_text(rules + "globalWhiteRemoteAddresses:\n- 127.0.0.0/8\n")
    wait_until(lambda: client.create_topic("Anything") or True, "the address to be let in")


def test_the_files_reload_and_a_broken_one_changes_nothing(cluster, guarded):
    path = guarded.settings["aclFile"]
    shop = guarded.connect(SHOP)
    shop.send("Orders", "first")
    for count, broken in enumerate(
        [RULES.replace("secretKey: shop", "secretKey:shop"), RULES + "    topicPerm: []\n", ""], 1
    ):
        path.write_text(broken)
        wait_until(lambda n=count: guarded.log().count("old accounts stay") >= n, "the complaint")
        shop.send("Orders", "still", 1)

    renewed = (SHOP[0], "renewed-s3cret")
    path.with_suffix(".new").write_text(RULES.replace(SHOP[1], renewed[1]))
    os.replace(path.with_suffix(".new"), path)
    wait_until(lambda: guarded.connect(renewed).send("Orders", "second"), "the new secret")
    with refused("secret key is wrong"):
        shop.send("Orders", "x")
    wait_until(
        lambda: cluster.cli("topic", "list", env=environment(renewed), check=False).stdout, "it"
    )

    assert guarded.connect(SHOP[::-1]).try_send("Orders", "x").remark.count("s3cret") == 0
    assert guarded.client.settings()["accessKey"] == ADMIN[0]
    dumps = [str(guarded.client.settings()), str(guarded.client.runtime_info())]
    dumps.append(cluster.nameservers[0].client.call(GET_NAMESRV_CONFIG).ok().body.decode())
    assert "s3cret" not in "".join(dumps + [process.log() for process in cluster.processes])


def test_a_users_file_beside_the_settings_is_enough(cluster):
    nameserver = cluster.nameserver(start=False, authenticationEnabled=True, anonymousRoutes=True)
    node = cluster.node(start=False, aclEnable=True, adminUsers="root")
    nameserver.settings["adminUsers"] = "root"
    for server in (nameserver, node):
        text = "\ufeff# accounts\r\nshop = shop-s3cret \r\nroot=r00t\r\n"
        (server.folder / "users.properties").write_text(text)
        server.start()
    node.connect(("root", "r00t")).create_topic("Anything")
    node.connect(SHOP).send("Anything", "hello")
    with refused("not an admin"):
        node.connect(SHOP).create_topic("More")
    wait_until(lambda: nameserver.route("Anything"), "a route for a client that does not sign")
    with refused("no access key"):
        nameserver.client.call(Request.GET_ALL_TOPIC_LIST_FROM_NAMESERVER).ok()
    with refused("not an admin"):
        nameserver.connect(SHOP).call(GET_NAMESRV_CONFIG).ok()


@pytest.mark.parametrize("program", ["node", "nameserver"])
def test_without_accounts_a_server_does_not_start(cluster, program):
    (cluster.folder / "empty.yml").write_text("accounts:\n")
    base = [f"listenPort={cluster.port()}", "bindAddress=127.0.0.1"]
    for settings, why in [
        (["aclEnable=true"], "no accounts"),
        (["authenticationEnabled=true", "aclFile=empty.yml"], "no accounts in empty.yml"),
        (["authorizationEnabled=true", "usersFile=missing"], "missing"),
        (["aclEnabled=true"], "spelt aclEnable"),
        (["secretKey=s3cret"], "without accessKey"),
    ]:
        done = cluster.cli(program, *base, *settings, check=False, env={"HOME": cluster.folder})
        assert done.returncode == 1 and why in done.stderr and "s3cret" not in done.stderr


def test_commands_sign_with_options_or_the_environment(cluster, guarded):
    denied = cluster.cli("topic", "create", "Orders", env=NO_KEYS, check=False)
    assert denied.returncode == 1 and "GANTRY_ACCESS_KEY" in denied.stderr
    flags = ("--access-key", ADMIN[0], "--secret-key", ADMIN[1])
    cluster.cli("topic", "create", "Orders", *flags, env=NO_KEYS)
    shop = environment(SHOP)
    cluster.cli("produce", "Orders", stdin="hello\n", env=shop)
    assert cluster.cli("consume", "Orders", "--group", "billing", env=shop).stdout == "hello\n"
    assert "not an admin" in cluster.cli("topic", "delete", "Orders", env=shop, check=False).stderr
    assert guarded.address in cluster.cli("status", env=environment(ADMIN)).stdout
    assert "s3cret" not in cluster.cli("status", "--secret-kee=s3cret", check=False).stderr
