"""What a console page says when it is first opened during an outage."""

import pytest
from harness import wait_until
from harness.browser import Browser
from harness.outages import kill_and_await, two_groups
from harness.web import http_port


def tile(browser, label):
    return next(text for text in browser.texts(".tile") if label in text).splitlines()[-1]


@pytest.mark.parametrize("controlled", [pytest.param(False, marks=pytest.mark.long), True])
def test_a_fresh_page_shows_each_outage(cluster, controlled):
    alive, dead = two_groups(cluster, controlled)
    nameserver = cluster.nameservers[0]
    browser = cluster.add(Browser, "chromium").start()
    console = f"http://127.0.0.1:{http_port(nameserver)}/#/"

    browser.open_afresh(console)
    browser.wait_for(".state .good", "live")
    wait_until(lambda: tile(browser, "Waiting") == "8", "the whole lag")
    nameserver.freeze()
    browser.wait_for(".state", "not live")
    browser.shoot("nameserver-hangs")
    nameserver.thaw()
    browser.wait_for(".state .good", "live")

    kill_and_await(cluster, dead[1:])
    browser.open_afresh(console)
    browser.wait_for(f'[data-node="{dead[1].address}"][data-role=down]', "nothing is running at")
    assert tile(browser, "Nodes up") == "3 of 4" and not browser.texts(".state .good")
    assert "healthy" not in browser.texts("[data-key=broker-b] h2")[0]
    browser.shoot("node-missing")

    kill_and_await(cluster, dead[:1])
    browser.open_afresh(console)
    browser.wait_for(".state", "broker-b is missing")
    browser.wait_for("[data-key=broker-b] .problem", "gantry broker forget broker-b")
    assert tile(browser, "can write") == "1 of 2" and tile(browser, "Waiting") == "unknown"
    browser.shoot("group-missing")
    for view, selector, text in (
        ("topics", "tbody tr", "broker-b is missing"),
        ("topic?name=orders", ".problem", "incomplete"),
        ("consumers", "tbody tr", "unknown"),
        ("consumer?name=billing", ".problem", "incomplete"),
        ("messages?topic=orders", ".problem", "incomplete"),
    ):
        browser.open_afresh(console + view)
        browser.wait_for(selector, text)
        browser.shoot("missing-" + view.split("?")[0])

    cluster.cli("broker", "forget", "broker-b")
    browser.open_afresh(console)
    browser.wait_for(".state .good", "live")
    assert tile(browser, "Nodes up") == f"{len(alive)} of {len(alive)}"
