"""SQL92 filters, through the protocol, the official clients and beside Apache's broker."""

import random

import pytest
from harness import Refused, Request, Response, wait_until
from harness.client import subscription
from harness.drivers import GO, JAVA_4, JAVA_5

TOPIC = "Orders"
ORDERS = {
    "large eu": {"region": "eu", "amount": "120"},
    "small eu": {"region": "eu", "amount": "9"},
    "large us": {"region": "us", "amount": "500"},
    "bare": {},
    "large uk": {"region": "uk", "amount": "100.5"},
}
LARGE_IN_EUROPE = "region IN ('eu', 'uk') AND amount > 100"


def send_all(client, messages):
    client.create_topic(TOPIC, 1)
    for body, properties in messages.items():
        client.send(TOPIC, body.encode(), properties=properties)


def selected(client, sql):
    records = client.read_queue(TOPIC, tags=sql, expressionType="SQL92")
    return [record.body.decode() for record in records]


@pytest.mark.parametrize(
    "client_name",
    [pytest.param(JAVA_4, marks=pytest.mark.jvm), pytest.param(JAVA_5, marks=pytest.mark.jvm), GO],
)
def test_an_official_consumer_gets_only_what_matches(cluster, client, client_name):
    send_all(client, ORDERS)
    driver = cluster.driver(client_name)
    consumer = driver.start("Consume", topic=TOPIC, group="audit", sql=LARGE_IN_EUROPE)
    consumer.wait_for("received", 2)
    send_all(client, {"late us": ORDERS["large us"], "late eu": ORDERS["large eu"]})
    consumer.wait_for("received", 3)
    assert sorted(consumer.stop().bodies()) == ["large eu", "large uk", "late eu"]

    if client_name != GO:
        with pytest.raises(AssertionError, match="line 1, column 8"):
            driver.run("Consume", topic=TOPIC, group="careless", sql="region != 'eu'")


def test_a_long_poll_sleeps_through_messages_that_do_not_match(node, client):
    client.create_topic(TOPIC, 1)
    waiting = node.connect()
    pull = waiting.start_pull(TOPIC, wait_ms=20_000, tags="amount > 100", expressionType="SQL92")
    waiting.wait_until_taken()
    client.send(TOPIC, b"small", properties={"amount": "9"})
    assert not waiting.is_answered(pull, within=0.2)
    client.send(TOPIC, b"large", properties={"amount": "120"})
    body = waiting.finish(pull).ok().body
    assert b"large" in body and b"small" not in body


def test_consume_finds_a_match_behind_many_misses_and_explains_a_bad_filter(cluster, node):
    cluster.cli("produce", TOPIC, "-p", "amount=9", stdin="miss\n" * 20_000)
    cluster.cli("produce", TOPIC, "-p", "amount=120", "-t", "paid", stdin="hit\n")
    assert cluster.cli("consume", TOPIC, "-s", "amount > 100 AND TAGS = 'paid'").stdout == "hit\n"
    done = cluster.cli("consume", TOPIC, "--sql", "amount >", check=False)
    assert done.returncode == 1 and "line 1, column 9" in done.stderr


def test_a_filter_is_refused_when_too_deep_or_turned_off(cluster, node, client):
    send_all(client, ORDERS)
    with pytest.raises(Refused, match="deeper than 64") as refusal:
        selected(client, "(" * 30_000)
    assert refusal.value.code == Response.SUBSCRIPTION_PARSE_FAILED
    node.restart(enablePropertyFilter=False)
    with pytest.raises(Refused, match="enablePropertyFilter=true"):
        selected(node.client, LARGE_IN_EUROPE)


def test_a_promoted_slave_filters_alike(cluster):
    master, slave = cluster.group()
    send_all(master.client, ORDERS)
    master.kill()
    cluster.cli("promote", slave.address)
    assert selected(slave.client, LARGE_IN_EUROPE) == ["large eu", "large uk"]


def random_filter(rng, depth):
    """Keeps clear of the differences that docs/differences.md lists."""
    if depth and rng.random() < 0.6:
        left, right = random_filter(rng, depth - 1), random_filter(rng, depth - 1)
        return rng.choice([f"{left} AND {right}", f"{left} or {right}", f"NOT ({left})"])
    number, text = rng.choice("mn"), rng.choice("st")
    value = rng.choice(["m", "n", "-2", "0", "3", "2.5", "3.0", "4000000000"])
    word, negation = rng.choice(["'ab'", "'b'", "''", "'it''s'"]), rng.choice(["", "NOT "])
    order = rng.choice(["<", "<=", ">", ">=", "=", "<>"])
    return rng.choice(
        [
            f"{number} {order} {value}",
            f"{value} {order} {number}",
            f"{number} {negation}BETWEEN {value} AND {rng.choice(['3', 'n'])}",
            f"{text} {rng.choice(['=', '<>'])} {rng.choice([word, 's', 'TRUE', 'FALSE'])}",
            f"{word} <> {text}",
            f"{text} {negation}IN ({word}, 'True')",
            f"{text} {negation}{rng.choice(['CONTAINS', 'STARTSWITH', 'ENDSWITH'])} {word}",
            f"{text} IS {negation}NULL",
            rng.choice([text, "TRUE", "NULL", f"{text} = NULL", f"{text} > {word}"]),
        ]
    )


def outcome(client, sql):
    """The code that refuses the filter, or else what it selects."""
    data = subscription(TOPIC, sql, "SQL92")
    body = {"clientId": "test", "group": "audit", "subscriptionData": data}
    return client.call(Request.CHECK_CLIENT_CONFIG, body=body).code or selected(client, sql)


@pytest.mark.jvm
def test_filters_select_what_apaches_broker_selects(cluster, client):
    apache = cluster.apache_broker(brokerName="apache", enablePropertyFilter=True).client
    rng = random.Random(92)
    choices = dict.fromkeys("mn", ("-2", "0", "3", "10", None))
    choices |= dict.fromkeys("st", ("ab", "b", "abc", "it's", "True", None))
    rows = [{name: rng.choice(values) for name, values in choices.items()} for _ in range(30)]
    messages = {str(i): {k: v for k, v in row.items() if v} for i, row in enumerate(rows)}
    messages["odd"] = {"real": "2.5", "wide": "3000000000", "word": "x", "yes": "true"}
    for broker in (client, apache):
        send_all(broker, messages)
    wait_until(lambda: apache.max_offset(TOPIC) == len(messages), "Apache to index the messages")

    partial = 0
    for sql in (random_filter(rng, 3) for _ in range(400)):
        ours = outcome(client, sql)
        assert ours == outcome(apache, sql), sql
        partial += isinstance(ours, list) and 0 < len(ours) < len(messages)
    assert partial > 200

    refused = Response.SUBSCRIPTION_PARSE_FAILED
    for sql, ours, theirs in [
        ("real > 1", ["odd"], []),
        ("wide > 1", ["odd"], []),
        ("word > 1 OR word = 'x'", ["odd"], []),
        ("NOT word = 'y'", ["odd"], []),
        ("TRUE = yes", ["odd"], []),
        ("real > 0.0", ["odd"], refused),
        ("word = 'x' word = 'y'", refused, ["odd"]),
        ("word LIKE 'x%'", refused, []),
    ]:
        assert (outcome(client, sql), outcome(apache, sql)) == (ours, theirs), sql
    assert selected(apache, "word >") == list(messages)
