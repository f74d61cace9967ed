"""A Spring Boot application on the official starter."""

import re

import pytest
from harness import wait_until
from harness.spring import start_shop

pytestmark = pytest.mark.jvm


def test_the_template_and_the_listeners(cluster, node):
    for topic in ("Orders", "Steps", "Prices"):
        node.client.create_topic(topic, 2)
    shop = start_shop(cluster)

    def shown(kind):
        assert shop.running and 'Exception in thread "main"' not in shop.log(), shop.log()
        return re.findall(rf"^@{kind} (.*)\n", shop.log(), re.MULTILINE)

    assert wait_until(lambda: shown("answered"), timeout=180) == ["tea costs 3"]
    wait_until(lambda: len(shown("billed")) >= 5 and len(shown("tracked")) >= 5, timeout=60)
    assert sorted(shown("billed")) == ["batch-1", "batch-2", "committed", "delayed", "plain"]
    assert shown("tracked") == [f"step-{step}" for step in range(5)]
