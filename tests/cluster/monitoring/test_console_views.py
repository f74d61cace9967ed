"""The console's views in a browser: addresses, lists, bodies, groups, rights and layout."""

import time

from harness import Request, wait_until
from harness.access import ADMIN, GUEST, acl_settings
from harness.browser import Browser
from harness.features import send_half
from harness.web import http_port

LONG_TOPIC, LONG_GROUP, LONG_BROKER = "T" * 127, "G" * 127, "B" * 110
DOCUMENT = '{"id":12345678901234567890,"items":[],"note":"a, {b}"}'

# Gives the texts that leave the window or their box, or that lie on top of another.
MISPLACED = """() => {
  const root = [...document.querySelectorAll("dialog")].at(-1) ?? document.body;
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const boxes = [], faults = [];
  for (let text; (text = walker.nextNode()); ) {
    if (text.parentElement.closest(".clipped, pre, option")) continue;
    const range = document.createRange();
    range.selectNode(text);
    const frame = text.parentElement.closest("td, .node, .tile, .card, dialog, body");
    const limit = frame.getBoundingClientRect();
    for (const box of range.getClientRects()) {
      if (!box.width || !text.data.trim()) continue;
      if (box.left < limit.left - 1 || box.right > Math.min(limit.right, innerWidth) + 1)
        faults.push(`cut off: ${text.data}`);
      const under = boxes.find(({ box: other }) =>
        Math.min(box.right, other.right) - Math.max(box.left, other.left) > 1 &&
        Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top) > 3);
      if (under) faults.push(`overlap: ${text.data} and ${under.text.data}`);
      boxes.push({ text, box });
    }
  }
  for (const box of [document.documentElement, ...document.querySelectorAll(".card, dialog")])
    if (box.scrollWidth > box.clientWidth + 1) faults.push(`too wide: ${box.className}`);
  return faults;
}"""


def open_console(cluster, nameserver):
    browser = cluster.add(Browser, "chromium").start()
    return browser, f"http://127.0.0.1:{http_port(nameserver)}/#/"


def address(browser):
    return browser.run("() => location.href")


def column(browser, title):
    return browser.texts(f'td[data-title="{title}"]')


def wait_column(browser, title, wanted):
    wait_until(lambda: column(browser, title)[: len(wanted)] == wanted, f"{title} to be {wanted}")


def lists_sort_and_page(browser, console, client):
    for number in range(60):
        client.create_topic(f"shop-{number:02}", queues=number % 7 + 1)
    client.create_topic("wide", queues=256)
    browser.visit(console + "topics")
    browser.wait_for(".pager", "1 to 50 of 61")
    browser.fill("filter", "shop")
    browser.click("th a", "Queues")
    wait_column(browser, "Queues", ["7"] * 8 + ["6"])
    browser.click(".pager a", "Next")
    browser.wait_for(".pager", "51 to 60 of 60")
    shown, here = column(browser, "Topic"), address(browser)
    browser.shoot("topics-paged")
    browser.click("td a", shown[0])
    browser.wait_for("h1", shown[0])
    for come_back in (
        lambda: browser.run("() => history.back()"),
        lambda: browser.open_afresh(here),
    ):
        come_back()
        wait_column(browser, "Topic", shown)
        assert browser.run("() => document.querySelector('[name=filter]').value") == "shop"

    browser.visit(console + "topic?name=wide")
    browser.click(".pager a", "Last")
    wait_column(browser, "Queue", [str(queue) for queue in range(250, 256)])
    for view in ("topic?name=none", "consumer?name=none", "nowhere"):
        browser.open_afresh(console + view)
        browser.wait_for(".empty", "Not found")


def searches_keep_their_address(browser, console, client):
    client.send("wide", b"early")
    since = (client.read_queue("wide")[0].store_ms // 1000 + 1) * 1000
    wait_until(lambda: time.time() * 1000 > since)
    client.send_many("wide", [b"%d" % number for number in range(70)])

    browser.call("Emulation.setTimezoneOverride", timezoneId="Asia/Tokyo")
    browser.open_afresh(console + "messages?topic=wide")
    browser.wait_for(".pager", "newest first, and there are more")
    in_tokyo = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(since // 1000 + 9 * 3600))
    browser.run("(text) => { document.querySelector('[name=since]').value = text }", in_tokyo)
    browser.click("button", "Search")
    wait_column(browser, "Body", ["0", "1"])
    browser.shoot("search")
    copied = address(browser)
    browser.call("Emulation.setTimezoneOverride", timezoneId="America/Lima")
    browser.open_afresh(copied)
    wait_column(browser, "Body", ["0", "1"])
    browser.click(".pager a", "Newer")
    wait_column(browser, "Body", [str(number) for number in range(50, 70)])


def bodies_have_three_forms(browser, console, client):
    sent = client.send("wide", DOCUMENT, 1)
    browser.open_afresh(console + "messages?topic=wide")
    browser.click("td a")
    browser.wait_for(
        "dialog pre", '{\n  "id": 12345678901234567890,\n  "items": [],\n  "note": "a, {b}"'
    )
    browser.shoot("body-json")
    browser.click("dialog button", "Hex")
    browser.wait_for("dialog pre", "7b 22 69 64")
    browser.open_afresh(address(browser))
    browser.wait_for("dialog pre", "7b 22 69 64")
    browser.click("dialog button", "Text")
    browser.wait_for("dialog pre", DOCUMENT)
    folder = browser.folder / "downloads"
    browser.call("Page.setDownloadBehavior", behavior="allow", downloadPath=str(folder))
    browser.click("dialog a", "Download")
    wait_until(lambda: (folder / f"{sent.msg_id}.bin").read_text() == DOCUMENT, "the download")
    browser.click("dialog button", "Close")
    wait_until(lambda: "open=" not in address(browser) and not browser.texts("dialog"))


def test_views_have_addresses_and_lists_sort_and_page(cluster, nameserver, client):
    browser, console = open_console(cluster, nameserver)
    lists_sort_and_page(browser, console, client)
    searches_keep_their_address(browser, console, client)
    bodies_have_three_forms(browser, console, client)
    assert not browser.faults


def groups_show_their_state(browser, console, client):
    client.create_group("resting")
    client.create_group("held", consumeEnable=False)
    client.commit("screens", "orders", 0, 0)
    client.heartbeat("screen-1", "screens", {"orders": "*"}, messageModel="BROADCASTING")
    browser.open_afresh(console + "consumers")
    wait_column(browser, "Group", ["billing", "held", "resting", "screens"])
    wait_column(browser, "State", ["idle", "pausedidle", "idle", "1 clientbroadcast"])
    wait_column(browser, "Lag", ["2", "0", "0", "–"])
    browser.shoot("group-states")
    browser.click("td a", "screens")
    browser.wait_for(".card", "only they know their lag")
    assert column(browser, "End") and not column(browser, "Lag")
    browser.click("button", "Reset offsets")
    browser.click("dialog button", "Preview")
    browser.wait_for("dialog", "will read the last 5 messages of orders")


def cancel_stops_a_reset(browser, console, nameserver, node):
    browser.open_afresh(console + "consumer?name=billing")
    browser.click("button", "Reset offsets")
    browser.click("dialog button", "Preview")
    browser.wait_for("dialog", "billing will read 3 messages")
    node.freeze()
    browser.click("dialog button.primary", "Reset")
    browser.wait_for("dialog", "Working…")
    browser.click("dialog button", "Cancel")
    wait_until(lambda: not browser.texts("dialog"), "the dialog to close")
    node.thaw()
    nameserver.wait_for_log("/api/reset .*cancelled, so nothing was changed")
    assert node.client.committed("billing", "orders") == 3


def dead_letters_are_resent(browser, console, client):
    client.create_topic("%DLQ%billing", 1)
    client.send_many("%DLQ%billing", [b"letter %d" % number for number in range(300)])
    browser.open_afresh(console + "consumer?name=billing")
    browser.wait_for(".card", "300 messages waiting")
    browser.shoot("dead-letters")
    browser.click("a", "Show them")
    wait_column(browser, "Body", ["letter 0", "letter 1"])
    browser.click("td a")
    browser.click("dialog button", "Resend")
    browser.click("dialog button.primary", "Resend")
    browser.wait_for("dialog", "billing will get the message again")
    assert [record.body for record in client.read_queue("%RETRY%billing")] == [b"letter 0"]

    browser.open_afresh(console + "consumer?name=billing")
    browser.click("button", "Resend all")
    browser.click("dialog button.primary", "Resend")
    wait_until(lambda: "0 messages waiting" in browser.texts(".pager span"), "an empty list")
    assert client.max_offset("%RETRY%billing") == 301


def test_consumer_groups(cluster, nameserver, node, client):
    client.create_topic("orders", queues=1)
    client.send_many("orders", [b"order"] * 5)
    client.create_group("billing")
    client.commit("billing", "orders", 0, 3)
    browser, console = open_console(cluster, nameserver)
    groups_show_their_state(browser, console, client)
    dead_letters_are_resent(browser, console, client)
    cancel_stops_a_reset(browser, console, nameserver, node)
    assert not browser.faults


def test_lag_counts_a_replica_group_where_the_group_has_no_offset(cluster, nameserver):
    a, b = (cluster.node(brokerName=name).client for name in ("broker-a", "broker-b"))
    cluster.cli("topic", "create", "Orders", "--queues", 1)
    a.send_many("Orders", "abc")
    b.send_many("Orders", "de")
    b.commit("billing", "Orders", 0, 1)
    b.commit("shipping", "Orders", 0, 2)
    browser, console = open_console(cluster, nameserver)
    browser.visit(console + "consumers")
    wait_column(browser, "Lag", ["4", "3"])
    browser.click("td a", "billing")
    wait_until(lambda: sorted(column(browser, "Lag")) == ["1", "3"], "both queues")
    assert not browser.faults


def test_a_transaction_is_committed_and_traced(cluster, nameserver, client):
    for name in ("first", "second"):
        send_half(client, "orders", name, {"UNIQ_KEY": name})
    client.commit("billing", "orders", 0, 0)
    browser, console = open_console(cluster, nameserver)
    browser.open_afresh(console + "transactions")
    wait_column(browser, "Id", ["first", "second"])
    browser.shoot("transactions")
    browser.click("td button", "Commit")
    browser.click("dialog button.primary", "Commit")
    wait_column(browser, "Id", ["second"])
    (record,) = client.read_queue("orders")
    assert record.body == b"first"
    browser.click("td button", "Roll back")
    browser.click("dialog button.primary", "Roll back")
    browser.wait_for("main", "No open transactions")
    assert client.max_offset("orders") == 1

    browser.open_afresh(console + "messages?topic=orders")
    browser.click("td a")
    browser.wait_for("dialog pre", "first")
    browser.click("dialog button", "Trace")
    browser.wait_for("dialog dd", "committed: in orders at broker-a/0@0")
    browser.open_afresh(address(browser))
    browser.wait_for("dialog dd", "waiting in orders")
    browser.shoot("trace")
    assert not browser.faults


def test_rights_and_long_names(cluster):
    access = acl_settings(cluster.folder)
    nameserver = cluster.nameserver(**access)
    master, _ = cluster.group(brokerName=LONG_BROKER, **access)
    properties = {"KEYS": "K" * 127, "TAGS": "A" * 127, "P" * 127: "V" * 127}
    sent = master.client.send(LONG_TOPIC, "x" * 999, 0, properties)
    master.client.commit(LONG_GROUP, LONG_TOPIC, 0, 0)
    lost = cluster.node(brokerName="L" * 110, **access)
    wait_until(lambda: nameserver.route(LONG_TOPIC) and nameserver.members("L" * 110))
    lost.kill()
    browser, console = open_console(cluster, nameserver)
    views = {
        "cluster": ".branch .figure",
        "topics": "td",
        f"topic?name={LONG_TOPIC}": 'td[data-title="Lag"]',
        "consumers": "td",
        f"consumer?name={LONG_GROUP}": "td",
    }

    browser.visit(console.replace("//", f"//{':'.join(GUEST)}@"))
    browser.wait_for(".user", "guest · view only")
    for view, selector in views.items():
        browser.run("(view) => { location.hash = `#/${view}` }", view)
        browser.wait_for(f'main[data-key="#/{view}"] {selector}')
        assert browser.texts("main button, main .button") == []
    assert not {"Messages", "Audit"} & set(browser.texts("nav a"))

    browser.open_afresh(console.replace("//127.0.0.1", f"//{':'.join(ADMIN)}@localhost"))
    browser.wait_for(".user", "operator · full access")
    browser.wait_for("button", "Hand over")
    send_half(master.client, LONG_TOPIC, "x", {"PGROUP": LONG_GROUP})
    views["transactions"] = "td"
    master.client.create_topic(LONG_TOPIC, 2)
    master.connect(GUEST).call(Request.DELETE_TOPIC_IN_BROKER, {"topic": "<b>" + LONG_TOPIC})
    views["audit"] = 'td[data-title="Details"]'
    views[f"messages?topic={LONG_TOPIC}"] = "td"
    views[f"messages?topic={LONG_TOPIC}&open={sent.msg_id}"] = "dialog pre"
    views[f"messages?topic={LONG_TOPIC}&open={sent.msg_id}&trace=yes"] = "dialog:not(:has(pre)) dd"
    for number, (view, selector) in enumerate(views.items()):
        browser.run("(view) => { location.hash = `#/${view}` }", view)
        browser.wait_for(selector if "open" in view else f'main[data-key="#/{view}"] {selector}')
        for width in (390, 900, 1280):
            browser.resize(width, 900)
            browser.shoot(f"long-{number}-{width}")
            assert browser.run(MISPLACED) == [], (view, width)
    browser.run("() => { location.hash = '#/audit' }")
    wait_column(browser, "Outcome", ["refused", "done"])
    assert column(browser, "Who") == ["guest", "operator"]
    refused, done = column(browser, "Details")
    assert "topic=<b>" in refused and "readQueueNums 4 -> 2" in done
    assert not browser.faults
