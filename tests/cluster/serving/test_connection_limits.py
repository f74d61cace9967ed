"""Bad frames, slow readers, half-sent frames and crowds harm only the clients behind them."""

import contextlib
import resource
import select
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import Frame, Request, Response, wait_until
from harness.faults import Disk
from harness.usage import usage
from harness.web import get

TOPIC = "Orders"
MIB = 1 << 20
UNKNOWN = 30000
SMALL_BUDGET = {"maxBufferedBytes": 8 * MIB}
LARGE_SEGMENTS = {"mappedFileSizeCommitLog": 16 * MIB, "flushDiskType": "ASYNC_FLUSH"}


@pytest.fixture(params=[0, 2], ids=["one loop", "network loops"], autouse=True)
def loops(request, cluster):
    cluster.defaults["networkLoops"] = request.param


@pytest.fixture(params=["node", "nameserver"])
def start(request, cluster):
    return getattr(cluster, request.param)


def is_served(server):
    with server.connect() as connection, contextlib.suppress(ConnectionError):
        return connection.call(UNKNOWN).code == Response.REQUEST_CODE_NOT_SUPPORTED
    return False


def is_closed(connection):
    """Without reading anything."""
    poll = select.poll()
    poll.register(connection.socket, select.POLLRDHUP)
    return bool(poll.poll(0))


def offer(connection, data):
    """Writes as much as the kernel takes without waiting, and returns the rest."""
    connection.socket.setblocking(False)
    with contextlib.suppress(OSError):
        return data[connection.socket.send(data) :]
    return data


@contextlib.contextmanager
def heap_grows_less_than(server, mebibytes):
    """Not judged under a sanitizer, which keeps freed memory."""
    seen, done = [usage(server)["heap KiB"]], threading.Event()

    def watch():
        while not done.wait(0.01):
            seen.append(usage(server)["heap KiB"])

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        try:
            yield
        finally:
            done.set()
        watching.result()
    print(f"the heap of {server} went from {seen[0]} KiB to at most {max(seen)} KiB")
    with open(f"/proc/{server.pid}/maps") as maps:
        if not any("san.so" in line for line in maps):
            assert max(seen) - seen[0] < mebibytes * 1024


def test_a_frame_is_refused_by_its_first_eight_bytes(start):
    server = start()
    for prefix in (
        struct.pack(">I", 16 * MIB + 1),
        struct.pack(">I", 3),
        struct.pack(">II", 2 * MIB, MIB + 1),
        struct.pack(">II", 100, 97),
        struct.pack(">II", 100, 7 << 24),
    ):
        client = server.connect()
        client.write(Frame(UNKNOWN, opaque=7).encode() + prefix)
        assert client.finish(7).code == Response.REQUEST_CODE_NOT_SUPPORTED
        wait_until(lambda client=client: is_closed(client), "the close")
    server.wait_for_log("a frame claims 16777217 bytes, and the limit is 16777216")

    fields = {"padding": "x" * (MIB - 200)}
    body = bytes(16 * MIB + 4 - len(Frame(UNKNOWN, fields, opaque=1).encode()))
    assert server.connect().call(UNKNOWN, fields, body).code == Response.REQUEST_CODE_NOT_SUPPORTED


def test_every_code_is_answered_whatever_it_lacks(start):
    client = start().connect()
    codes = {
        *range(500),
        *range(900, 910),
        *range(1000, 1020),
        *range(2000, 2010),
        *range(3000, 3020),
        *range(9000, 9500),
        *range(200_000, 200_200),
        *Request,
    }
    for body in b"", b"{}":
        for opaque in [client.start(code, body=body) for code in sorted(codes)]:
            client.finish(opaque)


def test_past_max_connections_a_newcomer_is_refused_unless_another_is_silent(start):
    server = start(maxConnections=4)
    talkers = [server.connect() for _ in range(3)]
    for talker in talkers:
        talker.call(UNKNOWN)
    silent = server.connect()
    newcomer = wait_until(lambda: (new := server.connect()).call(UNKNOWN) and new, interval=0.1)
    wait_until(lambda: is_closed(silent), "the silent connection to give way")
    assert not is_served(server)
    server.wait_for_log("4 are open; that is maxConnections")
    for talker in *talkers, newcomer:
        talker.call(UNKNOWN)
    newcomer.close()
    wait_until(lambda: is_served(server), "a place to come free")


def test_a_node_that_turns_clients_away_is_not_healthy(cluster):
    node = cluster.node(maxConnections=4)
    talkers = []

    def is_reported_full():
        with contextlib.suppress(OSError):
            talkers.append(node.connect())
            talkers[-1].call(UNKNOWN)
        return "maxConnections" in get(node, "/health").text

    wait_until(is_reported_full, "/health to name the limit")
    for talker in talkers:
        talker.close()
    wait_until(lambda: get(node, "/health").status == 200, "its health to return")


def test_the_soft_limit_on_open_files_is_raised(start):
    server = start(start=False)
    server.prefix = ["prlimit", "--nofile=64:512"]
    assert resource.prlimit(server.start().pid, resource.RLIMIT_NOFILE) == (512, 512)


def test_a_crowd_leaves_descriptors_for_the_store_and_the_slave(cluster):
    master, slave = cluster.group()
    client = master.client
    client.send(TOPIC, "before")
    resource.prlimit(master.pid, resource.RLIMIT_NOFILE, (256, 256))
    crowd = [master.connect() for _ in range(300)]
    wait_until(lambda: is_closed(crowd[-1]) or is_closed(crowd[0]), "a refusal")
    master.wait_for_log(r"ulimit -n")
    slave.restart()
    # A send that finds no slave is stored all the same, and large ones would fill many segments.
    wait_until(lambda: client.send(TOPIC, "small"), "the slave to return")
    for number in range(8):  # New queue files and segments.
        wait_until(lambda number=number: client.send(f"Topic{number}", bytes(400_000)))
    wait_until(lambda: is_served(master), "a silent connection to give way", interval=0.05)


def test_half_sent_frames_neither_fill_the_heap_nor_keep_others_out(cluster):
    server = cluster.node(**SMALL_BUDGET)
    server.client.call(UNKNOWN)
    half = memoryview(Frame(UNKNOWN, body=bytes(MIB)).encode())[:-1]
    with heap_grows_less_than(server, 24):
        unsent = {server.connect(): half for _ in range(64)}
        for _ in range(20):
            unsent = {hog: offer(hog, rest) for hog, rest in unsent.items()}
            assert is_served(server)
        assert server.connect().call(UNKNOWN, body=bytes(100_000))
        assert server.client.call(UNKNOWN, body=bytes(MIB))
        server.wait_for_log("it stopped in the middle of a frame")


def test_readers_that_stall_are_closed_and_others_are_served(cluster):
    server = cluster.nameserver(**SMALL_BUDGET)
    fields, value = {"namespace": "space", "key": "key"}, "x" * 50_000
    server.client.call(Request.PUT_KV_CONFIG, fields | {"value": value}).ok()
    requests = Frame(Request.GET_KV_CONFIG, fields, binary=True).encode() * 1000
    # Each thread's allocator keeps some of what it has freed.
    with heap_grows_less_than(server, 32 if cluster.defaults["networkLoops"] else 16):
        stalled = [server.connect() for _ in range(20)]
        for client in stalled:
            client.write(requests)
        for _ in range(50):
            assert server.client.call(Request.GET_KV_CONFIG, fields).fields["value"] == value
        server.wait_for_log("too many unread answers|stopped reading its answers")


def test_a_consumer_that_pauses_costs_little_and_loses_nothing(cluster):
    node = cluster.node(**SMALL_BUDGET)
    body = bytes(range(256)) * 800
    node.client.send(TOPIC, body)
    paused = node.connect()
    with heap_grows_less_than(node, 8):
        started = [paused.start_pull(TOPIC, count=1) for _ in range(200)]
        node.client.send_many(TOPIC, map(str, range(200)), window=4)
        for opaque in started:
            assert body in paused.finish(opaque).ok().body


def test_large_sends_past_the_budget_wait_their_turn_and_all_succeed(cluster):
    node = cluster.node(**SMALL_BUDGET | LARGE_SEGMENTS)

    def send(number):
        bodies = [bytes([number]) * size for size in (MIB, 10, 5000, 300_000)]
        sent = node.connect().send_many(TOPIC, bodies)
        return dict(zip((each.queue_offset for each in sent), bodies, strict=True))

    node.client.create_topic(TOPIC)
    with ThreadPoolExecutor(24) as pool:
        sent = {at: body for part in pool.map(send, range(24)) for at, body in part.items()}
    assert {record.queue_offset: record.body for record in node.client.read_queue(TOPIC)} == sent


def test_an_idle_connection_is_closed(cluster):
    client = cluster.nameserver(serverChannelMaxIdleTimeSeconds=1).connect()
    client.call(UNKNOWN)
    wait_until(lambda: is_closed(client), "the close")


@pytest.mark.long
def test_the_heap_stays_under_256_mib_with_every_kind_of_load_at_once(cluster):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    disk = Disk(cluster.node(start=False, mappedFileSizeCommitLog=64 * MIB))
    node = disk.server.start()
    node.client.create_topic(TOPIC)
    fields = {"a": "group", "b": TOPIC, "c": "TBW102", "d": 4, "e": 0}
    loads = [
        (min(10_000, hard // 2), Frame(UNKNOWN, body=bytes(2000)).encode()[:-1]),
        (200, Frame(UNKNOWN, body=bytes(15 * MIB)).encode()[:-1]),
        (200, Frame(Request.GET_BROKER_CONFIG, binary=True).encode() * 20_000),
        (200, Frame(Request.SEND_MESSAGE_V2, fields, bytes(4_000_000)).encode() * 2),
        (500, Frame(Request.SEND_MESSAGE_V2, fields, bytes(1000)).encode() * 1000),
    ]
    with heap_grows_less_than(node, 256 - usage(node)["heap KiB"] // 1024):
        unsent = {node.connect(): memoryview(data) for count, data in loads for _ in range(count)}
        for round_number in range(60):
            if round_number == 1:
                disk.hold_syncs()
            unsent = {hog: offer(hog, rest) for hog, rest in unsent.items() if rest}
            assert node.client.max_offset(TOPIC) >= 0
