"""The console in headless Chromium. With GANTRY_SCREENSHOTS=FOLDER it saves what it sees."""

import pytest
from harness import wait_until
from harness.access import ADMIN, acl_settings
from harness.browser import Browser
from harness.groups import controlled_group, wait_settled
from harness.web import http_port

MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>"


@pytest.fixture
def browser(cluster):
    return cluster.add(Browser, "chromium").start()


def node_selector(node, role):
    return f'[data-node="{node.address}"][data-role={role}]'


def create_topic(browser, master):
    browser.click("nav a", "Topics")
    browser.wait_for(".empty", "No topics yet")
    browser.click("button", "Create topic")
    browser.fill("topic", "no spaces")
    browser.click("dialog button", "Create")
    browser.wait_for("dialog .problem", "is no topic name")
    browser.shoot("refused")
    browser.fill("topic", "Orders")
    browser.fill("queues", "3")
    browser.click("dialog button", "Create")
    browser.wait_for("h1", "Orders")
    assert master.client.topics()["Orders"]["writeQueueNums"] == 3


def watch_throughput(browser, master):
    def drawn():
        master.client.send_many("Orders", [b"filler"] * 5, queue=2)
        return browser.run("() => document.querySelector('path.line.first')?.getBBox().height")

    wait_until(drawn, "a rate in the chart", interval=0.2)
    browser.wait_for("section.card", "Oldest message")
    browser.shoot("topic")


def find_messages(browser, master):
    sent = master.client.send(
        "Orders", MARKUP, 0, {"KEYS": "order-7", "TAGS": "<b>", "<i>": "&lt;"}
    )
    master.client.send("Orders", b"\xff\x00\x01", 1, {"KEYS": "raw"})
    browser.click("a", "Browse messages")
    browser.wait_for("tbody tr:first-child", "3 B, not text")
    browser.shoot("messages")
    browser.click("tbody a")
    browser.wait_for("dialog pre", "ff 00 01")
    browser.click("dialog button", "Close")

    browser.fill("key", "order-7")
    browser.click("button", "Search")
    browser.wait_for(".note", "1 message,")
    browser.click("tbody a")
    browser.wait_for("dialog dd", sent.msg_id)
    assert browser.texts("dialog pre") == [MARKUP] and "&lt;" in browser.texts("dialog dd")
    assert browser.texts("main img, dialog img, body script, dialog i, td b") == []
    assert browser.run("() => document.title") == "Messages · GantryMQ"
    browser.shoot("message")
    browser.click("dialog button", "Close")
    browser.fill("key", "order-8")
    browser.click("button", "Search")
    browser.wait_for(".empty", "No message matches")


def reset_offsets(browser, master):
    master.client.send_many("Orders", [b"more"] * 6)
    master.client.commit("billing", "Orders", 0, 4)
    browser.click("nav a", "Consumers")
    browser.wait_for("tbody tr", "billing")
    lag = sum(master.client.max_offset("Orders", queue) for queue in range(3)) - 4
    wait_until(lambda: browser.texts("td[data-title=Lag]")[0] == f"{lag:,}", f"a lag of {lag}")
    browser.shoot("consumers")
    browser.click("td a", "billing")
    browser.click("button", "Reset offsets")
    browser.shoot("reset")
    browser.click("dialog button", "Preview")
    browser.wait_for("dialog", "billing will read 4 messages of Orders again")
    assert master.client.committed("billing", "Orders") == 4
    browser.click("dialog button.primary", "Reset")
    wait_until(lambda: master.client.committed("billing", "Orders") == 0, "the reset")


def change_masters(cluster, browser, nodes):
    browser.click("nav a", "Cluster")
    browser.click(node_selector(nodes[1], "slave") + " button", "Hand over")
    browser.click("dialog button.primary", "Hand over")
    browser.wait_for(node_selector(nodes[1], "master"))
    assert wait_settled(cluster, nodes) is nodes[1]

    nodes[1].kill()
    survivor = wait_settled(cluster, [nodes[0], nodes[2]])
    browser.wait_for(node_selector(survivor, "master"))
    browser.wait_for(node_selector(nodes[1], "down"))
    browser.wait_for(".events", f"{nodes[1].address} is down")
    browser.wait_for(".group h2", "degraded")
    browser.shoot("failed-over")
    survivor.kill()
    browser.wait_for(".state", "broker-a cannot write")
    browser.shoot("stuck")


def test_an_operator_runs_a_cluster_from_the_console(cluster, browser):
    nameserver = cluster.nameserver(start=False, enableControllerInNamesrv=True)
    # Once it has stopped, another test's nameserver would take the default port and answer.
    nameserver.start(
        controllerStorePath=nameserver.store / "controller", httpListenPort=cluster.port()
    )
    console = f"http://127.0.0.1:{http_port(nameserver)}/"
    browser.visit(console)
    browser.wait_for(".empty", "No node has registered")
    browser.shoot("empty")

    nodes = controlled_group(cluster)
    browser.wait_for(".group h2", "healthy")
    create_topic(browser, nodes[0])
    watch_throughput(browser, nodes[0])
    find_messages(browser, nodes[0])
    reset_offsets(browser, nodes[0])
    change_masters(cluster, browser, nodes)
    nameserver.stop()
    browser.wait_for(".problem", "The nameserver does not answer")
    browser.shoot("lost")
    assert not browser.faults
    another_site_cannot_use_a_login(cluster, browser)


def another_site_cannot_use_a_login(cluster, browser):
    """Shares the browser, which is dear to start."""
    access = acl_settings(cluster.folder)
    nameserver = cluster.nameserver(**access)
    node = cluster.node(namesrvAddr=nameserver.address, **access)
    port = http_port(nameserver)
    browser.visit(f"http://{':'.join(ADMIN)}@127.0.0.1:{port}/")
    browser.wait_for(node_selector(node, "master"))

    browser.visit(f"http://{':'.join(ADMIN)}@localhost:{node.port + 2}/health")
    browser.wait_for("pre", "ok")
    browser.run(
        """(action) => {
          const form = document.createElement("form");
          Object.assign(form, { action, method: "POST", enctype: "text/plain" });
          const field = { name: '{"topic":"Forged","rest":"', value: '"}' };
          form.append(Object.assign(document.createElement("input"), field));
          document.body.append(form);
          setTimeout(() => form.submit());
        }""",
        f"http://127.0.0.1:{port}/api/create-topic",
    )
    browser.wait_for("pre", "no requests from other sites")
    assert "Forged" not in node.client.topics()
