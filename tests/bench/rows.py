"""What the comparison measures: clusters, and the loads put on them."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Setup:
    """A cluster, which every system builds to the same guarantees."""

    nodes: int
    flush: str
    sync_delay_seconds: float = 0
    controller: bool = False
    tls: bool = False
    acl: bool = False
    slave_flush: str | None = None  # Where it differs from the master's.
    timer_wheel: bool = False  # Apache's, which its timers and its POP need.


@dataclass(frozen=True)
class Row:
    title: str
    setup: Setup
    load: dict = field(default_factory=dict)  # Options of `gantry bench`.
    peers: tuple = ("apache",)
    fill: dict | None = None  # A load that runs first, unmeasured.
    cold_reader: dict | None = None  # A load that reads the fill from the disk meanwhile.
    half_of_peak: bool = False  # At a fixed rate: half of what Apache takes unpaced.
    java_tools: bool = False  # The load is Apache's benchmark producer and consumer.


SYNC_PAIR = Setup(2, "SYNC_FLUSH")
TIMED_PAIR = replace(SYNC_PAIR, timer_wheel=True)
ONE_NODE = Setup(1, "ASYNC_FLUSH")
SYNCED_THREE = Setup(3, "SYNC_FLUSH", controller=True)
CACHED_THREE = Setup(3, "ASYNC_FLUSH", controller=True)

WIDE = {"size": 1024, "connections": 64, "in-flight": 4}
SINGLE = {"size": 1024, "connections": 1, "in-flight": 1}
SMALL = {"size": 128, "connections": 8, "in-flight": 64}
BATCHED = {"size": 1024, "connections": 8, "in-flight": 4, "batch": 32}
BULK = {"size": 128, "connections": 8, "in-flight": 4, "batch": 512}
BACKLOG = {"size": 128, "connections": 8, "in-flight": 4, "batch": 128, "no-read-back": True}

APACHE_ROWS = {
    "pair": Row("Sync pair, SYNC_FLUSH, 1 KiB, 64 x 4", SYNC_PAIR, WIDE),
    "pair-equal": Row(
        "Sync pair, SYNC_FLUSH on the master only, 1 KiB, 64 x 4",
        replace(SYNC_PAIR, slave_flush="ASYNC_FLUSH"),
        WIDE,
    ),
    "single": Row("Sync pair, SYNC_FLUSH, one send at a time", SYNC_PAIR, SINGLE),
    "delivery": Row(
        "Sync pair, SYNC_FLUSH, send to consume at half Apache's peak",
        SYNC_PAIR,
        WIDE | {"consume": True},
        half_of_peak=True,
    ),
    "java": Row(
        "Sync pair, SYNC_FLUSH, Apache's Java producer and consumer",
        SYNC_PAIR,
        {"size": 1024, "threads": 64},
        java_tools=True,
    ),
    "batch": Row(
        "Sync pair, SYNC_FLUSH, batches of 32 x 128 B, 8 x 4", SYNC_PAIR, BATCHED | {"size": 128}
    ),
    "large": Row(
        "Sync pair, SYNC_FLUSH, 64 KiB, 16 x 4",
        SYNC_PAIR,
        WIDE | {"size": 65536, "connections": 16},
    ),
    "async": Row("Sync pair, ASYNC_FLUSH, 1 KiB, 64 x 4", Setup(2, "ASYNC_FLUSH"), WIDE),
    "node": Row("One node, ASYNC_FLUSH, 128 B, 8 x 64", ONE_NODE, SMALL),
    "pull": Row(
        "Pull, 128 B, 32 a request, 8 queues",
        ONE_NODE,
        {"pull": True, "connections": 8, "in-flight": 1, "topic": "Pulled"},
        fill=SMALL | {"messages": 200_000, "topic": "Pulled"},
    ),
    "slow-disk": Row(
        "Sync pair, syncs slowed by 2 ms, 1 KiB, 64 x 4", Setup(2, "SYNC_FLUSH", 0.002), WIDE
    ),
    "controller": Row(
        "Three nodes in controller mode, SYNC_FLUSH, 1 KiB, 64 x 4", SYNCED_THREE, WIDE
    ),
    "groups": Row("Sync pair, 1 KiB, to four groups that commit", SYNC_PAIR, WIDE | {"groups": 4}),
    "cold": Row(
        "Sync pair, 1 KiB, beside a cold consumer",
        SYNC_PAIR,
        WIDE,
        fill=BACKLOG | {"size": 4096, "messages": 150_000, "topic": "Cold"},
        cold_reader={"pull": True, "connections": 8, "in-flight": 1, "topic": "Cold"},
    ),
    "transactions": Row("Sync pair, 1 KiB, transactions", SYNC_PAIR, WIDE | {"transactions": True}),
    "timers": Row("Sync pair, 1 KiB, timers of 1 s", TIMED_PAIR, WIDE | {"delay": 1000}),
    "pop": Row(
        "Sync pair, 128 B, POP with an ack each",
        TIMED_PAIR,
        {"pop": True, "connections": 8, "in-flight": 2, "topic": "Popped"},
        fill=BACKLOG | {"messages": 600_000, "topic": "Popped"},
    ),
}
PROFILED = {"pair": "Sync pair", "single": "One at a time", "async": "ASYNC_FLUSH pair"}
PROFILED |= {"controller": "Controller mode"}

RIVALS = ("kafka", "nats")
RIVAL_ROWS = {
    "synced-32": Row("Synced, 1 KiB, batches of 32", SYNCED_THREE, BATCHED, peers=RIVALS),
    "cached-32": Row("Not synced, 1 KiB, batches of 32", CACHED_THREE, BATCHED, peers=RIVALS),
    "cached-512": Row("Not synced, 128 B, batches of 512", CACHED_THREE, BULK, peers=RIVALS),
}

ROWS = APACHE_ROWS | RIVAL_ROWS

# Gantry against itself, under the load of the row "pair".
SECURITY = {
    "Plain": SYNC_PAIR,
    "ACL": replace(SYNC_PAIR, acl=True),
    "TLS": replace(SYNC_PAIR, tls=True),
    "TLS and ACL": replace(SYNC_PAIR, tls=True, acl=True),
}
