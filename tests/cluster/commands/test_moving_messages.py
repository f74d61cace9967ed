"""Getting whole messages in and out with produce, consume and find, and deleting their topic."""

import json
import os
import pty
import random
import subprocess

import pytest
from harness import GANTRY, wait_until
from harness.client import now_ms
from harness.damage import log_bytes
from harness.features import COMMIT, decide, send_half

BINARY = b"\xef\xbb\xbf\r\n" + random.Random(1).randbytes(2994) + b"\n"


def objects(cluster, *words):
    return [json.loads(line) for line in cluster.cli(*words, "--json").stdout.split("\n")[:-1]]


def next_millisecond():
    moment = now_ms() + 1
    wait_until(lambda: now_ms() > moment, interval=0.001)
    return moment


def test_a_whole_file_is_one_message_with_all_its_keys(cluster, client):
    (cluster.folder / "file.bin").write_bytes(BINARY)
    labels = ["-k", "a", "-k", "b", "-p", "x=1", "-p", "y=2"]
    cluster.cli("produce", "files", "file.bin", "--whole", *labels)
    (record,) = client.read_queue("files")
    assert record.body == BINARY
    assert {"KEYS": "a b", "x": "1", "y": "2"}.items() <= record.properties.items()
    assert all(len(objects(cluster, "find", "files", "--key", key)) == 1 for key in "ab")


def test_delayed_lines_wait(cluster, client):
    client.create_topic("later")
    cluster.cli("produce", "later", "--delay", "1h", stdin="never\n")
    before = now_ms()
    cluster.cli("produce", "later", "--delay", "1s", stdin="a\nb\nc\n")
    cluster.cli("produce", "later", "--delay", now_ms() + 3000, stdin="d\n")
    wait_until(lambda: client.max_offset("later") == 4)
    messages = objects(cluster, "consume", "later")
    assert sorted(message["body"] for message in messages) == list("abcd")
    assert min(message["storedMs"] for message in messages) >= before + 1000


def test_a_topic_is_copied_with_ids_queues_and_properties(cluster, client):
    for topic in ("orders", "copy"):
        client.create_topic(topic, 3)
    client.send("orders", BINARY, 2, {"TAGS": "paid", "KEYS": "k1 k2", "town": "Zürich"})
    client.send("orders", "two\nlines", 1)
    client.send("orders", b"\0" * 900_000, 1)
    decide(client, send_half(client, "orders", "committed"), COMMIT).ok()
    client.send("orders", "delayed", 0, {"DELAY": "1"})
    wait_until(lambda: client.max_offset("orders") == 2)
    exported = cluster.cli("consume", "orders", "--json").stdout
    cluster.cli("produce", "copy", "--json", stdin=exported)

    def essence(topic):
        return [
            [m["id"], m["queue"], m.get("body"), m.get("bodyBase64")]
            + [m["properties"].get(name) for name in ("TAGS", "KEYS", "town")]
            for m in objects(cluster, "consume", topic)
        ]

    assert len(essence("copy")) == 5
    assert essence("copy") == essence("orders")


@pytest.mark.parametrize(
    ("words", "stdin", "fault"),
    [
        (["--json"], '{"body": "ok"}\n{"body": {"a": 1}}', "line 2: expected a string"),
        (["--json"], '{"body": "x", "tag": "t"}', 'no member "tag"'),
        (["--json"], '{\n"body": "x"}', "one object a line"),
        (["--json"], '{"bodyBase64": "*"}', "not base64"),
        (["--json"], '{"body": "x", "properties": {"a": "\\u0002"}}', "property 'a'"),
        (["--whole"], "", "is empty"),
        (["--whole", "--max-line-bytes", 3], "a\nb\n", "longer than 3 bytes"),
        (["--delay", "2001-01-01"], "x", "has passed"),
        (["--delay", "10"], "x", "takes a span"),
        (["-t", "a", "-t", "b"], "x", "given twice"),
    ],
)
def test_bad_input_is_named(cluster, client, words, stdin, fault):
    done = cluster.cli("produce", "orders", *words, stdin=stdin, check=False)
    assert done.returncode and fault in done.stderr
    assert client.max_offset("orders") == stdin.count('"ok"')


def test_consume_takes_a_range_of_time_or_of_one_queue(cluster):
    a, b = (cluster.node(brokerName=name).client for name in ("broker-a", "broker-b"))
    cluster.cli("topic", "create", "orders", "--queues", 2)
    a.send_many("orders", "ab", queue=1)
    since = next_millisecond()
    a.send("orders", "c", 1)
    b.send("orders", "d", 1)
    b.send("orders", "e", 0)
    until = next_millisecond()
    a.send("orders", "f", 1)

    def consume(*words):
        done = cluster.cli("consume", "orders", *words, check=False)
        return done.stderr if done.returncode else done.stdout.replace("\n", "")

    assert consume("--since", since) == "cfed"
    assert consume("--since", since, "--until", until) == "ced"
    assert consume("--queue", 1) == "abcfd"
    assert consume("--queue", "broker-a/1", "--offset", 1, "--count", 2) == "bc"
    assert consume("--group", "g", "--until", since) == "ab"
    assert consume("--group", "g") == "cfed"
    assert "one queue only" in consume("--queue", 1, "--offset", 1)
    assert "from offset 0 to 4" in consume("--queue", "broker-a/1", "--offset", 5)
    assert "no such queue" in consume("--queue", 2)


def test_find_reads_past_the_limits_of_one_answer(cluster):
    client = cluster.node(mappedFileSizeCommitLog=16 << 20).client
    lines = [str(number) for number in range(2500)]
    cluster.cli("produce", "orders", "--key", "k", stdin="\n".join(lines))

    def found(*words):
        return [message["body"] for message in objects(cluster, "find", "orders", *words)]

    assert found("--key", "k", "--count", 5000) == lines
    assert found("--key", "k", "--count", 2000) == lines[500:]
    assert found("--since", "1h", "--count", 2000) == lines[:2000]
    for _ in range(4):
        client.send("orders", b"x" * (3 << 20), properties={"KEYS": "large"})
    assert len(found("--key", "large")) == 4


def test_a_follower_saves_its_offsets_after_a_reset(cluster, client):
    cluster.cli("topic", "create", "orders", "--queues", 1)
    client.send_many("orders", "abc")
    words = ["consume", "orders", "--follow", "--group", "g", "-n", cluster.namesrv]
    follower = cluster.spawn("follower", [GANTRY, *words])
    wait_until(lambda: client.committed("g", "orders") == 3 and "g" in client.groups())
    cluster.cli("group", "reset", "g", "orders", "--to", "start")
    wait_until(lambda: follower.log().count("a\nb\nc\n") == 2)
    wait_until(lambda: client.committed("g", "orders") == 3)


def test_a_topic_shows_its_attributes(cluster, client):
    client.create_topic("orders", attributes="+message.type=FIFO")
    wait_until(lambda: cluster.nameservers[0].route("orders"))
    (topic,) = objects(cluster, "topic", "show", "orders")
    assert topic["attributes"] == {"broker-a": {"message.type": "FIFO"}}
    last = cluster.cli("topic", "show", "orders").stdout.splitlines()[-1]
    assert last.split() == ["broker-a", "message.type", "FIFO"]


def test_deleting_a_topic_in_use_asks_at_a_terminal(cluster, client):
    def delete(answer, *words):
        leader, follower = pty.openpty()
        os.write(leader, answer)
        command = [GANTRY, "topic", "delete", "orders", *words, "-n", cluster.namesrv]
        subprocess.run(command, stdin=follower, stdout=follower, stderr=follower, timeout=60)
        os.close(follower)
        shown = b""
        try:
            while part := os.read(leader, 65536):
                shown += part
        except OSError:  # How a terminal says that its last user has gone.
            os.close(leader)
        assert ("orders" not in client.topics()) == (b"Deleted orders" in shown)
        return shown.decode()

    cluster.cli("topic", "create", "orders")
    client.send_many("orders", "ab")
    assert "2 messages that no consumer group has read" in delete(b"\n")
    client.commit("billing", "orders", 0, 1)
    assert "billing has 1 unread message and 0 connected" in delete(b"n\n")
    client.commit("billing", "orders", 0, 2)
    client.heartbeat("c1", "billing", {"orders": "*"})
    assert "0 unread messages and 1 connected" in delete(b"n\n")
    assert "Deleted orders" in delete(b"y\n")
    cluster.cli("topic", "create", "orders")
    assert "Deleted orders" in delete(b"", "--yes")


def test_produce_warns_of_a_line_that_a_stopping_master_left_in_doubt(cluster):
    master, slave = cluster.group(slaveTimeout=600_000)
    cluster.cli("topic", "create", "orders")
    wait_until(lambda: cluster.nameservers[0].route("orders"))
    lines = cluster.folder / "lines"
    lines.write_text("stranded line\n")
    slave.freeze()
    words = ["produce", "orders", lines, "--retry", 0, "-n", cluster.namesrv]
    producer = cluster.spawn("producer", [GANTRY, *words])
    wait_until(lambda: b"stranded line" in log_bytes(master, 1 << 20))
    master.stop()
    assert producer.wait() != 0
    assert "may be stored, unacknowledged" in producer.log()
