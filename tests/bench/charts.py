"""The results as SVG bar charts."""

from statistics import median
from xml.sax.saxutils import escape

from figures import LABELS, RATE, number, values
from rows import APACHE_ROWS, RIVAL_ROWS

COLOURS = {"gantry": "#0b6bcb", "apache": "#d9822b", "kafka": "#59636e", "nats": "#3a9a6b"}
WIDTH, MARGIN = 760, 20
BARS_LEFT, BARS_WIDTH = 140, 520
BAR_HEIGHT, BAR_PITCH, GROUP_HEAD = 14, 18, 30


def text(x, y, words, style=""):
    return f'<text x="{x:.0f}" y="{y}" {style}>{escape(words)}</text>'


def bar(y, system, found, full_scale):
    def x(value):
        return BARS_LEFT + BARS_WIDTH * value / full_scale

    middle, baseline = y + BAR_HEIGHT // 2, y + BAR_HEIGHT - 3
    return [
        text(BARS_LEFT - 8, baseline, LABELS[system], 'text-anchor="end" fill="#59636e"'),
        f'<rect x="{BARS_LEFT}" y="{y}" width="{x(median(found)) - BARS_LEFT:.1f}"'
        f' height="{BAR_HEIGHT}" fill="{COLOURS[system]}"/>',
        f'<path d="M{x(min(found)):.1f} {middle}H{x(max(found)):.1f}" stroke="#1f2328"/>',
        text(x(max(found)) + 6, baseline, number(median(found))),
    ]


def chart(title, groups):
    """groups maps a heading to {system: the values of its runs}."""
    caption = "Bars are medians, and lines span the runs. Each group has its own scale."
    parts = [
        text(MARGIN, 28, title, 'font-size="16" font-weight="bold"'),
        text(MARGIN, 46, caption, 'fill="#59636e"'),
    ]
    y = 52
    for heading, systems in groups.items():
        y += GROUP_HEAD
        parts.append(text(MARGIN, y - 7, heading, 'font-weight="bold"'))
        full_scale = max(max(found) for found in systems.values())
        for system, found in systems.items():
            parts += bar(y, system, found, full_scale)
            y += BAR_PITCH
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y + MARGIN}"'
            f' viewBox="0 0 {WIDTH} {y + MARGIN}" font-family="sans-serif" font-size="12"'
            ' fill="#1f2328">',
            f"<title>{escape(title)}</title>",
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )


def by_system(runs, path):
    return {system: values(figures, path) for system, figures in runs.items()}


def rates(rows, results):
    chosen = {name: row for name, row in rows.items() if name in results and not row.half_of_peak}
    return {row.title: by_system(results[name], RATE) for name, row in chosen.items()}


def draw(results, folder):
    percentiles = ("p50", "p99", "p99.9") if "delivery" in results else ()
    charts = {
        "apache": ("Messages a second (more is better)", rates(APACHE_ROWS, results)),
        "rivals": (
            "Three replicas, messages a second (more is better)",
            rates(RIVAL_ROWS, results),
        ),
        "latency": (
            "Send to consume at half Apache's peak, milliseconds (less is better)",
            {name: by_system(results["delivery"], ("delivery_ms", name)) for name in percentiles},
        ),
    }
    for name, (title, groups) in charts.items():
        if groups:
            (folder / f"{name}.svg").write_text(chart(title, groups))
