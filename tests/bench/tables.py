"""The comparison's results as Markdown tables."""

from statistics import median

from rows import ROWS

DISTURBED_SHARE = 0.05


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def with_spread(values):
    return f"{number(median(values))} ({number(min(values))} to {number(max(values))})"


def table(header, lines):
    if not lines:
        return ""
    rows = [header, ["---"] * len(header), *lines]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + "\n"


def compared(title, runs, figure, more_is_better=False):
    apache, gantry = ([figure(run) for run in runs[name]] for name in ("apache", "gantry"))
    ratio = median(gantry) / median(apache) if more_is_better else median(apache) / median(gantry)
    return [title, with_spread(apache), with_spread(gantry), f"{ratio:.1f}x"]


def render(results):
    rates, cpu, others, notes = [], [], [], []
    for name, runs in results["rows"].items():
        row = ROWS[name]
        if row.half_of_peak:
            title = f"{row.title} ({runs['gantry'][0]['rate']:,}/s), p99 in ms"
            others.append(compared(title, runs, lambda run: run["delivery_ms"]["p99"]))
        else:
            rates.append(compared(row.title, runs, lambda run: run["messages_per_second"], True))
        cpu.append(compared(row.title, runs, lambda run: run["server_cpu_us"]))
        for system, figures in runs.items():
            if refused := sum(run["refused"] for run in figures):
                notes.append(f"{row.title}: {system} did not acknowledge {refused:,} sends.\n")
            if (share := max(run["others_share"] for run in figures)) > DISTURBED_SHARE:
                notes.append(f"{row.title}: other programs took {share:.0%} of a {system} run.\n")
    if idle := results.get("idle"):
        others.append(compared("Idle node, MiB resident", idle, lambda run: run["resident_mib"]))
        others.append(compared("Start to ready, ms", idle, lambda run: run["ready_ms"]))
    limits = [[title, with_spread(values)] for title, values in results.get("limits", {}).items()]

    columns = ["Apache", "Gantry", "Better by"]
    return (
        table(["Messages a second", *columns], rates)
        + table(["CPU of all nodes, µs a message", *columns], cpu)
        + table(["Other figures", *columns], others)
        + table(["The machine's limits", "Messages a second"], limits)
        + "".join(notes)
    )
