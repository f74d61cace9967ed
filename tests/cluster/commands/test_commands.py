"""gantry topic, produce and consume, and the command line itself."""

import json
import random
import re
import subprocess
import zlib

import pytest
from harness import GANTRY, wait_until
from harness.drivers import JAVA_5
from harness.groups import bodies
from harness.process import Process

USAGE, UNREACHABLE = 2, 3
COMPRESSED = 1


def lines(numbers):
    return "".join(f"line {number}\n" for number in numbers)


def listed(cluster, *options):
    rows = cluster.cli("topic", "list", *options).stdout.splitlines()[1:]
    return {name: rest for name, *rest in (row.split(maxsplit=3) for row in rows)}


def start(cluster, *words, stdin=subprocess.DEVNULL):
    command = [GANTRY, *words, "-n", cluster.namesrv]
    return cluster.add(Process, "command", command).spawn(stdin)


def test_every_command_has_help_with_examples(cluster):
    names = re.findall(r"^  ([\w-]+(?: \w+)?)  ", cluster.cli("--help").stdout, re.MULTILINE)
    assert {"cluster", "node", "nameserver", "topic create", "produce", "consume"} <= set(names)
    for name in names:
        text = cluster.cli(*name.split(), "--help").stdout
        assert f"Usage: gantry {name}" in text
        assert f"gantry {name}" in text.split("Examples:")[1]
        assert cluster.cli("help", *name.split()).stdout == text
    assert re.fullmatch(r"gantry \d+\.\d+\.\d+\n", cluster.cli("--version").stdout)


def test_a_wrong_command_line_names_its_fault(cluster):
    for words, fault in [
        ([], "Usage:"),
        (["prodce"], "unknown command 'prodce'"),
        (["topic"], "topic delete"),
        (["topic", "make"], "unknown command 'topic make'"),
        (["topic", "create"], "expected TOPIC"),
        (["topic", "create", "a", "b"], "unexpected argument 'b'"),
        (["topic", "create", "a.b"], "'a.b' is no topic name"),
        (["topic", "create", "a", "--queues", "0"], "from 1 to 1024, not '0'"),
        (["produce", "a", "--tag"], "--tag needs a value"),
        (["produce", "a", "-p", "region"], "'region' needs a name and a value"),
        (["consume", "a", "--folow"], "unknown option '--folow'"),
        (["consume", "a", "--json=1"], "--json takes no value"),
        (["node", "broker.conf"], "KEY=VALUE, not 'broker.conf'"),
    ]:
        done = cluster.cli(*words, check=False)
        assert (done.returncode, done.stdout) == (USAGE, ""), words
        assert fault in done.stderr


def test_a_dead_nameserver_is_skipped_or_else_named(cluster, node):
    dead = f"127.0.0.1:{cluster.port()}"
    done = cluster.cli("topic", "list", "-n", dead, check=False)
    assert done.returncode == UNREACHABLE
    assert dead in done.stderr and "gantry cluster" in done.stderr
    cluster.cli("topic", "create", "orders", "-n", f"{dead}; {cluster.namesrv};")
    assert "orders" in node.client.topics()


def check_life_of_a_topic(cluster):
    assert listed(cluster) == {}
    cluster.cli("topic", "create", "orders", "--queues", 2)
    assert "already has 2 queues" in cluster.cli("topic", "create", "orders").stdout
    assert "would hide" in cluster.cli("topic", "create", "orders", "-q", 1, check=False).stderr
    cluster.cli("topic", "create", "orders", "--queues", 3)

    text = lines(range(20_000))
    assert cluster.cli("produce", "orders", stdin=text).stdout.startswith("20000 messages")
    cluster.cli("produce", "orders", "-q", 2, "--tag", "Aa", stdin="tagged\n")
    cluster.cli("produce", "orders", "-q", 2, "--tag", "BB", stdin="same hash\n")
    wait_until(lambda: listed(cluster) == {"orders": ["3", "20002", "broker-a"]}, "the count")
    assert "TBW102" in listed(cluster, "--all")
    assert cluster.cli("consume", "orders").stdout == text + "tagged\nsame hash\n"
    assert cluster.cli("consume", "orders", "--tag", "x || Aa").stdout == "tagged\n"

    grouped = ["consume", "orders", "--group", "billing"]
    assert cluster.cli(*grouped, "--count", 5).stdout == lines(range(5))
    assert cluster.cli(*grouped).stdout == lines(range(5, 20_000)) + "tagged\nsame hash\n"
    assert cluster.cli(*grouped).stdout == ""

    cluster.cli("topic", "delete", "orders")
    assert listed(cluster) == {}
    for command in (["consume"], ["topic", "delete"]):
        done = cluster.cli(*command, "orders", check=False)
        assert done.returncode == 1 and "there is no topic 'orders'" in done.stderr


def test_a_topic_is_made_filled_read_and_deleted(cluster, node):
    check_life_of_a_topic(cluster)


@pytest.mark.jvm
def test_the_commands_work_against_apaches_broker(cluster):
    nameserver = cluster.apache_nameserver()
    cluster.apache_broker()
    wait_until(nameserver.members, "the broker to register")
    check_life_of_a_topic(cluster)


def test_a_topic_spans_groups_and_spread_fills_every_queue(cluster):
    nodes = [cluster.node(brokerName=name) for name in ("broker-a", "broker-b")]
    cluster.cli("topic", "create", "logs", "-q", 2)
    cluster.cli("topic", "create", "audit", "--broker", "broker-b")
    cluster.cli("produce", "logs", "--spread", stdin=lines(range(8)))
    assert listed(cluster) == {
        "audit": ["8", "0", "broker-b"],
        "logs": ["4", "8", "broker-a, broker-b"],
    }
    assert bodies(nodes[1], "logs", 1) == [b"line 3", b"line 7"]
    assert cluster.cli("consume", "logs").stdout == lines([0, 4, 1, 5, 2, 6, 3, 7])


def test_a_file_saved_on_windows_reads_like_a_clean_one(cluster, node):
    (cluster.folder / "in.txt").write_bytes(b"\xef\xbb\xbfone\r\n\r\n caf\xe9\0 \r\nlast")
    assert "1 empty line skipped" in cluster.cli("produce", "text", "in.txt").stdout
    assert bodies(node, "text") == [b"one", b" caf\xe9\0 ", b"last"]
    cluster.cli("produce", "kept", "in.txt", "--keep-empty")
    assert cluster.cli("consume", "kept", stdin=b"").stdout == b"one\n\n caf\xe9\0 \nlast\n"

    done = cluster.cli("produce", "text", stdin="one\n".encode("utf-16"), check=False)
    assert done.returncode == 1 and b"UTF-16" in done.stderr
    assert len(bodies(node, "text")) == 3


@pytest.mark.parametrize("options", [[], ["--max-line-bytes", 4096]], ids=["node", "command"])
def test_produce_stops_at_a_line_that_is_too_long(cluster, options):
    node = cluster.node(maxMessageSize=4096)
    text = lines(range(300)) + "x" * 4096 + "\n" + "x" * 4097 + "\nnever\n"
    done = cluster.cli("produce", "text", *options, stdin=text, check=False)
    assert done.returncode == 1
    assert "line 302" in done.stderr and done.stdout.startswith("301 messages")
    assert bodies(node, "text") == text.encode().splitlines()[:301]


def test_produce_counts_nothing_but_send_ok(cluster):
    cluster.node(brokerRole="SYNC_MASTER")
    done = cluster.cli("produce", "orders", stdin="one\n", check=False)
    assert done.returncode == 1
    assert done.stdout.startswith("0 messages") and "SLAVE_NOT_AVAILABLE" in done.stderr


def test_produce_and_follow_carry_on_after_a_restart(cluster, node):
    cluster.cli("produce", "orders", stdin="old\n")
    follower = start(cluster, "consume", "orders", "--follow", "--from-end", "--group", "watch")
    wait_until(lambda: node.client.committed("watch", "orders") == 1, "the follower to start")
    producer = start(cluster, "produce", "orders", "--retry", "60", stdin=subprocess.PIPE)

    def type_line(line):
        producer.popen.stdin.write(line)
        producer.popen.stdin.flush()

    type_line(b"before\n")
    follower.wait_for_log("before\n")
    node.stop()
    type_line(b"after\n")
    node.start()
    follower.wait_for_log("after\n")
    producer.popen.stdin.close()
    assert producer.wait() == 0 and follower.stop() == 0
    assert bodies(node, "orders") == [b"old", b"before", b"after"]
    assert "old" not in follower.log().splitlines()
    assert node.client.committed("watch", "orders") == 3


def test_offsets_do_not_pass_what_could_not_be_written(cluster, node):
    cluster.cli("produce", "orders", stdin=lines(range(3)))
    with open("/dev/full", "wb") as full:
        command = [GANTRY, "consume", "orders", "-g", "billing", "-n", cluster.namesrv]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
    assert done.returncode == 1 and b"No space left" in done.stderr
    assert cluster.cli("consume", "orders", "-g", "billing").stdout == lines(range(3))


def test_json_shows_position_and_properties(cluster, node):
    cluster.cli(
        "produce", "orders", "-t", "paid", "-k", "k1", "-p", "城市=北京,a=b=c", stdin='"x"\t\n'
    )
    message = json.loads(cluster.cli("consume", "orders", "--json").stdout)
    assert (message["broker"], message["queue"], message["offset"]) == ("broker-a", 0, 0)
    assert message["body"] == '"x"\t'
    wanted = {"TAGS": "paid", "KEYS": "k1", "城市": "北京", "a": "b=c"}
    assert message["properties"].items() >= wanted.items()


def test_consume_inflates_bodies_and_gets_past_a_damaged_one(cluster, client):
    body = random.Random(1).randbytes(100).hex().encode() * 1000
    client.create_topic("packed")
    client.send("packed", zlib.compress(body)[:-9], sysFlag=COMPRESSED)
    client.send("packed", zlib.compress(body), sysFlag=COMPRESSED)
    done = cluster.cli("consume", "packed", stdin=b"", check=False)
    assert (done.returncode, done.stdout) == (1, body + b"\n")
    assert b"Skipped offset 0" in done.stderr


def test_consume_reads_from_a_slave_while_there_is_no_master(cluster, nameserver):
    master, slave = cluster.group()
    cluster.cli("produce", "orders", stdin=lines(range(3)))
    wait_until(lambda: len(bodies(slave, "orders")) == 3, "the slave to apply the lines")
    master.kill()
    nameserver.wait_dropped(master)
    done = cluster.cli("consume", "orders")
    assert done.stdout == lines(range(3)) and "newest messages may come only" in done.stderr
    done = cluster.cli("consume", "unheard", check=False)
    assert done.returncode == 1 and "broker-a has no master, and may hold it" in done.stderr

    done = cluster.cli("produce", "orders", "--retry", 0, stdin="x\n", check=False)
    assert done.returncode == UNREACHABLE and "broker-a has no master" in done.stderr
    done = cluster.cli("topic", "delete", "orders", check=False)
    assert done.returncode == 1 and "nothing was changed" in done.stderr


@pytest.mark.parametrize(("ending", "status"), [("closed pipe", 0), ("signal", 1)])
def test_consume_cut_short_leaves_the_rest_to_its_group(cluster, node, ending, status):
    cluster.cli("produce", "orders", stdin=lines(range(50_000)))
    command = [GANTRY, "consume", "orders", "-g", "billing", "-n", cluster.namesrv]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as consumer:
        seen = consumer.stdout.readline()
        if ending == "signal":
            consumer.terminate()
            seen += consumer.stdout.read()
    assert consumer.returncode == status
    rest = cluster.cli("consume", "orders", "-g", "billing").stdout
    assert rest.endswith(lines(range(25_000, 50_000)))
    assert ending != "signal" or seen + rest == lines(range(50_000))


@pytest.mark.jvm
@pytest.mark.parametrize(("codec", "sys_flag"), [("LZ4", 0x101), ("ZSTD", 0x201)])
def test_consume_reads_the_java_clients_other_codecs(cluster, client, codec, sys_flag):
    body = "long enough for the client to compress it " * 3000
    client.create_topic("packed", 1)
    driver = cluster.driver(JAVA_5, jvm_options=[f"-Drocketmq.message.compressType={codec}"])
    driver.run("Produce", topic="packed", messages=[body])
    assert [record.sys_flag for record in client.read_queue("packed")] == [sys_flag]
    assert cluster.cli("consume", "packed").stdout == body + "\n"
