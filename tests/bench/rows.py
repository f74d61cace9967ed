"""What the comparison measures: clusters, and the loads put on them."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Setup:
    """A cluster, which both systems build from the same settings."""

    nodes: int
    flush: str
    sync_delay_seconds: float = 0
    controller: bool = False


@dataclass(frozen=True)
class Row:
    title: str
    setup: Setup
    load: dict = field(default_factory=dict)  # Options of `gantry bench`.
    fill: dict | None = None  # A load that runs first, unmeasured.
    half_of_peak: bool = False  # At a fixed rate: half of what Apache takes unpaced.


SYNC_PAIR = Setup(2, "SYNC_FLUSH")
ONE_NODE = Setup(1, "ASYNC_FLUSH")
WIDE = {"size": 1024, "connections": 64, "in-flight": 4}
SMALL = {"size": 128, "connections": 8, "in-flight": 64}

ROWS = {
    "pair": Row("Sync pair, SYNC_FLUSH, 1 KiB, 64 x 4", SYNC_PAIR, WIDE),
    "single": Row(
        "Sync pair, SYNC_FLUSH, one send at a time",
        SYNC_PAIR,
        WIDE | {"connections": 1, "in-flight": 1},
    ),
    "delivery": Row(
        "Sync pair, SYNC_FLUSH, send to consume at half Apache's peak",
        SYNC_PAIR,
        WIDE | {"consume": True},
        half_of_peak=True,
    ),
    "batch": Row(
        "Sync pair, SYNC_FLUSH, batches of 32 x 128 B, 8 x 4",
        SYNC_PAIR,
        SMALL | {"in-flight": 4, "batch": 32},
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
        "Three nodes in controller mode, SYNC_FLUSH, 1 KiB, 64 x 4",
        Setup(3, "SYNC_FLUSH", controller=True),
        WIDE,
    ),
}
