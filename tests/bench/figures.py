"""Ways to read one figure from a row's runs."""

from statistics import median

LABELS = {"apache": "Apache RocketMQ", "kafka": "Kafka", "nats": "NATS", "gantry": "Gantry"}
RATE = ("messages_per_second",)
CPU = ("server_cpu_us",)


def values(runs, path):
    for key in path:
        runs = [run[key] for run in runs]
    return runs


def ratio(runs, path, peer="apache"):
    """How many times better Gantry's median is. More is better only for a rate."""
    ours, theirs = (median(values(runs[name], path)) for name in ("gantry", peer))
    return ours / theirs if path[0].endswith("per_second") else theirs / ours


def number(value):
    """To three significant digits, which is more than runs agree on."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if rounded >= 100 else f"{rounded:g}"


def times(factor):
    return f"{factor:.1f}×" if factor >= 1 else f"{factor:.2f}×"
