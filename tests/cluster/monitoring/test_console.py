"""The console's requests, and who may make them."""

import re
import socket
import time

from harness import wait_until
from harness.access import ADMIN, GUEST, acl_settings
from harness.web import get, http_port, post

WATCHING = ["/", "/metrics", "/health", "/api/groups", "/api/traffic", "/api/topics"]
CHANGES = ["/api/create-topic", "/api/reset", "/api/hand-over"]


def test_the_page_needs_nothing_from_elsewhere(nameserver):
    page = get(nameserver, "/")
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy and "*" not in policy
    names = re.findall(r'(?:href|src)="(.*?)"', page.text)
    assert names and all(get(nameserver, f"/{name}").status == 200 for name in names)


def test_other_sites_and_names_are_refused(cluster, nameserver, node):
    port = http_port(nameserver)
    for headers in (
        {"Host": f"evil.example:{port}"},
        {"Host": "localhost.evil.example"},
        {"Host": ""},
        {"Origin": "http://evil.example"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert get(nameserver, "/api/topics", headers=headers).status == 403, headers
        assert post(nameserver, CHANGES[0], {"topic": "Forged"}, None, headers).status == 403
    as_form = {"Content-Type": "text/plain"}
    assert post(nameserver, CHANGES[0], {"topic": "Forged"}, None, as_form).status == 403
    assert get(nameserver, CHANGES[0] + "?topic=Forged").status == 403
    assert "Forged" not in node.client.topics()

    assert get(nameserver, "/", headers={"Sec-Fetch-Site": "cross-site"}).status == 200
    assert get(nameserver, "/metrics", headers={"Host": "any.example"}).status == 200
    named = cluster.nameserver(consoleHosts="ops.example, MQ.example", trustedNetworks="::1")
    proxied = {"Host": "mq.example", "Origin": "https://mq.example"}
    assert get(named, "/api/topics", headers=proxied).json() == []
    assert "access control is off" in named.log()


def test_accounts_watch_and_only_admins_read_messages_or_change(cluster):
    access = acl_settings(cluster.folder)
    nameserver = cluster.nameserver(**access)
    node = cluster.node(**access)
    node.client.send("Orders", b"private")
    for server in (nameserver, node):
        paths = get(server, "/nothing", account=ADMIN).text.splitlines()[1:]
        assert "/metrics" in paths
        for path in [*paths, "/nothing"]:
            for account in (None, (ADMIN[0], "wrong")):
                answer = get(
                    server, path, account=account, headers={"Content-Type": "application/json"}
                )
                assert answer.status == 401 and "Basic" in answer.headers["WWW-Authenticate"], path
    assert [get(nameserver, path, account=GUEST).status for path in WATCHING] == [200] * 6
    assert get(nameserver, "/api/groups", account=GUEST).json()[0]["master"] == node.address
    assert get(node, "/metrics", account=GUEST).status == 200

    search = "/api/messages?topic=Orders"
    wait_until(lambda: nameserver.route("Orders"))
    for path in (
        search,
        "/api/message?id=0",
        "/api/body?id=0",
        "/api/trace?id=0",
        "/api/transactions",
    ):
        assert get(nameserver, path, account=GUEST).status == 403
    for path in ("/api/resend", "/api/cancel", "/api/settle"):
        assert post(nameserver, path, {}, account=GUEST).status == 403
    assert [m["body"] for m in get(nameserver, search, account=ADMIN).json()["messages"]] == [
        "private"
    ]
    assert [post(nameserver, path, {"topic": "New"}, GUEST).status for path in CHANGES] == [403] * 3
    assert post(nameserver, CHANGES[0], {"topic": "New"}, ADMIN).status == 200
    assert "create-topic topic=New" in nameserver.log() and ADMIN[1] not in nameserver.log()


def test_searches_by_id_time_and_age(nameserver, node):
    sent = [node.client.send("Orders", str(n), n % 4, {"UNIQ_KEY": f"U{n}"}) for n in range(60)]
    node.client.send("Orders", "é" * 40000, 0, {"KEYS": "a&b=c"})
    wait_until(lambda: nameserver.route("Orders"))

    def search(query):
        return get(nameserver, f"/api/messages?{query}").json()["messages"]

    assert [m["body"] for m in search(f"id={sent[7].msg_id}")] == ["7"]
    assert [m["body"] for m in search("topic=Orders&id=U9")] == ["9"]
    oldest, newest = search("topic=Orders&order=oldest"), search("topic=Orders")
    assert len(oldest) == len(newest) == 50
    assert "0" in [m["body"] for m in oldest] and "59" in [m["body"] for m in newest]
    (large,) = search("topic=Orders&key=a%26b%3Dc")
    opened = get(nameserver, f"/api/message?id={large['offsetId']}").json()
    assert (opened["size"], opened["body"]) == (80000, "é" * 32768)
    saved = get(nameserver, f"/api/body?id={large['offsetId']}")
    assert (saved.text, saved.headers["Content-Disposition"]) == ("é" * 40000, "attachment")
    node.client.create_topic("Other")
    wait_until(lambda: nameserver.route("Other"))
    assert search(f"topic=Other&id={sent[7].msg_id}") == []


def test_pages_give_each_message_once_also_within_one_millisecond(cluster, nameserver):
    sent = []
    for name in ("broker-a", "broker-b"):
        client = cluster.node(brokerName=name).client
        for queue in (0, 1):
            bodies = [f"{name} {queue} {n}" for n in range(120)]
            client.send_many("Orders", bodies, queue=queue, window=120, properties={"KEYS": "k"})
            sent += bodies
    wait_until(lambda: len(nameserver.route("Orders")["brokerDatas"]) == 2)
    for query in ("order=newest", "order=oldest", "key=k", "key=k&order=oldest"):
        found, after = [], ""
        while after is not None:
            page = get(nameserver, f"/api/messages?topic=Orders&{query}&after={after}").json()
            found += [message["body"] for message in page["messages"]]
            after = page.get("next")
            assert len(found) <= len(sent)
        assert sorted(found) == sorted(sent), query


def test_pages_by_key_go_on_past_a_batch_that_is_longer_than_one_search(nameserver, node):
    bodies = [str(n) for n in range(1100)]
    node.client.send_batch("Orders", [(body, {"KEYS": "k"}) for body in bodies])
    wait_until(lambda: nameserver.route("Orders"))
    found, after = [], ""
    while after is not None:
        page = get(nameserver, f"/api/messages?topic=Orders&key=k&after={after}").json()
        found += [message["body"] for message in page["messages"]]
        after = page.get("next")
    assert sorted(found, key=int) == bodies


def test_bad_requests_name_their_cause(cluster, nameserver, node):
    node.client.create_topic("Orders")
    with socket.create_server(("127.0.0.1", cluster.port())) as stranger:
        unregistered = f"127.0.0.1:{stranger.getsockname()[1]}"
        for answer, status, words in (
            (get(nameserver, "/api/queues"), 400, "topic is missing"),
            (get(nameserver, "/api/queues?topic=Nope"), 404, "topic Nope"),
            (get(nameserver, "/api/queues?topic=Orders%00"), 400, "not text"),
            (get(nameserver, "/api/messages?topic=Orders&since=soon"), 400, "whole number"),
            (post(nameserver, CHANGES[0], {"topic": "Orders"}), 409, "already"),
            (post(nameserver, CHANGES[0], {"topic": "New", "queues": 0}), 400, "1 to 1024"),
            (post(nameserver, CHANGES[0], ["New"]), 400, "topic is missing"),
            (post(nameserver, CHANGES[1], {"group": "g", "topic": "Orders"}), 400, "missing"),
            (post(nameserver, CHANGES[2], {"address": unregistered}), 404, "no node"),
        ):
            assert answer.status == status and words in answer.text, answer


def test_a_reset_moves_to_a_time_or_the_end_and_a_preview_moves_nothing(nameserver, node):
    node.client.send_many("Orders", [b"old"] * 3)
    later = node.client.read_queue("Orders")[-1].store_ms + 1
    wait_until(lambda: time.time() * 1000 > later and nameserver.route("Orders"))
    node.client.send_many("Orders", [b"new"] * 2)
    node.client.commit("billing", "Orders", 0, 1)
    for values, committed in (
        ({"to": "end", "dryRun": True}, 1),
        ({"to": later}, 3),
        ({"to": "end"}, 5),
    ):
        post(nameserver, CHANGES[1], {"group": "billing", "topic": "Orders"} | values).json()
        assert node.client.committed("billing", "Orders") == committed


def test_a_handover_on_fixed_roles_never_risks_a_message(cluster, nameserver):
    master, slave = cluster.group(role="ASYNC_MASTER")
    wait_until(lambda: len(nameserver.members()) == 2 and slave.client.max_offset("Probe"))
    assert post(nameserver, CHANGES[2], {"address": slave.address}).json() == {"warnings": []}
    slave.client.send("Orders", b"perhaps the only copy")
    wait_until(lambda: set(nameserver.members().values()) == {master.address, slave.address})
    slave.kill()
    refused = post(nameserver, CHANGES[2], {"address": master.address})
    assert refused.status == 502 and "acknowledged message" in refused.text


def test_nameservers_on_one_machine_each_get_a_console_on_loopback(cluster):
    first, second = cluster.nameserver(), cluster.nameserver(bindAddress="127.0.0.2")
    assert http_port(first) != http_port(second)
    assert "console at http://127.0.0.1:" in second.log() and get(second, "/").status == 200
    assert "console" not in cluster.nameserver(httpListenPort=-1).log()
    for key, value in (("httpListenPort", http_port(first)), ("consoleHosts", "http://mq:80")):
        refused = cluster.nameserver(start=False).start(wait=False, **{key: value})
        assert refused.wait() != 0 and key in refused.log()
