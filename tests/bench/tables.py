"""The results as Markdown tables."""

import re
from statistics import median

from figures import CPU, RATE, number, ratio, times, values
from profiles import SHARES
from rows import APACHE_ROWS, RIVAL_ROWS, RIVALS

DISTURBED_SHARE = 0.05
COLUMNS = ["Apache", "Gantry", "Better by"]


def spread(runs, path):
    found = values(runs, path)
    return f"{number(median(found))} ({number(min(found))}–{number(max(found))})"


def table(header, lines):
    rows = [header, ["---"] * len(header), *lines] if lines else []
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def compared(title, runs, path):
    apache, gantry = (spread(runs[name], path) for name in ("apache", "gantry"))
    return [title, apache, gantry, times(ratio(runs, path))]


def measured(rows, results):
    return [(row, results[name]) for name, row in rows.items() if name in results]


def throughput(results):
    lines = []
    for row, runs in measured(APACHE_ROWS, results):
        if not row.half_of_peak:
            lines.append(compared(row.title, runs, RATE))
        if row.java_tools or row.cold_reader:
            lines.append(compared("The same run, consumed", runs, ("consumed_per_second",)))
    return table(["Messages a second", *COLUMNS], lines)


def cpu(results):
    lines = [
        compared(row.title, runs, CPU)
        for row, runs in measured(APACHE_ROWS, results)
        if not row.half_of_peak
    ]
    return table(["CPU of all nodes, µs a message", *COLUMNS], lines)


def latency(results):
    if not (runs := results.get("delivery")):
        return ""
    lines = [
        compared("Send to consume, p50", runs, ("delivery_ms", "p50")),
        compared("Send to consume, p99", runs, ("delivery_ms", "p99")),
        compared("Send to consume, p99.9", runs, ("delivery_ms", "p99.9")),
        compared("Send to SEND_OK, p99", runs, ("latency_ms", "p99")),
    ]
    return table([f"Milliseconds, at {runs['gantry'][0]['rate']:,} a second", *COLUMNS], lines)


def idle(results):
    if not (runs := results.get("idle")):
        return ""
    lines = [
        compared("Resident, MiB", runs, ("resident_mib",)),
        compared("Start to ready, ms", runs, ("ready_ms",)),
    ]
    return table(["An idle node", *COLUMNS], lines)


def rivals(results):
    lines = [
        [
            row.title,
            *(spread(runs[name], RATE) for name in (*RIVALS, "gantry")),
            *(times(ratio(runs, RATE, name)) for name in RIVALS),
        ]
        for row, runs in measured(RIVAL_ROWS, results)
    ]
    return table(["Messages a second", "Kafka", "NATS", "Gantry", "To Kafka", "To NATS"], lines)


def security(results):
    variants = results.get("security", {})
    lines = [
        [
            label,
            spread(runs, RATE),
            f"{median(values(runs, RATE)) / median(values(variants['Plain'], RATE)):.0%}",
            spread(runs, CPU),
            spread(runs, ("load_cpu_us",)),
        ]
        for label, runs in variants.items()
    ]
    header = ["Security", "Messages a second", "Of plain", "Nodes' CPU, µs", "Load's CPU, µs"]
    return table(header, lines)


def limits(results):
    lines = [[title, spread(runs, RATE)] for title, runs in results.get("limits", {}).items()]
    return table(["With no broker", "Messages a second"], lines)


def profiles(results):
    columns = results.get("profiles", {})
    lines = [[kind, *(f"{run[kind]:.0%}" for (run,) in columns.values())] for kind in SHARES]
    return table(["Share of the time", *columns], lines if columns else [])


def notes(results):
    """What a reader must know before trusting a row."""
    lines = []
    for name, systems in results.items():
        for system, runs in systems.items():
            if refused := sum(run.get("refused", 0) for run in runs):
                lines.append(f"- Row `{name}`: {system} did not acknowledge {refused:,} sends.\n")
            if (share := max(run.get("others_share", 0) for run in runs)) > DISTURBED_SHARE:
                lines.append(
                    f"- Row `{name}`: other programs took {share:.0%} of a {system} run.\n"
                )
            if (share := median(run.get("compiler_share", 0) for run in runs)) > DISTURBED_SHARE:
                lines.append(f"- Row `{name}`: {system}'s JIT compilers still took {share:.0%}.\n")
    return "".join(lines)


def render(results):
    parts = (throughput, cpu, latency, idle, rivals, security, limits, profiles, notes)
    return {part.__name__: part(results) for part in parts}


def fill_page(page, rendered):
    """Replaces what stands between <!-- NAME --> and <!-- end --> with that table."""
    marked = re.compile(rf"(<!-- ({'|'.join(rendered)}) -->\n).*?(<!-- end -->)", re.DOTALL)
    return marked.sub(lambda match: f"{match[1]}\n{rendered[match[2]]}\n{match[3]}", page)
