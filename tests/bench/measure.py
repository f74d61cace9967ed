"""Takes the measurements. Each is yielded as (name, {label: [the figures of each run]})."""

import contextlib
import sys
import time
from dataclasses import replace
from statistics import median

import limits
import profiles
from calm import wait_for_calm
from kafka import Kafka
from nats import Nats
from rows import ONE_NODE, PROFILED, ROWS, SECURITY
from systems import Apache, Gantry, compiler_seconds

SYSTEMS = {system.name: system for system in (Apache, Kafka, Nats, Gantry)}
WARM_UP_STEP = 4
WARM_COMPILER_SHARE = 0.05


def say(text):
    print(text, file=sys.stderr, flush=True)


def run_once(system, row, options, label=None):
    wait_for_calm(options.folder)
    figures = system.run(row, options.seconds)
    say(
        f"  {label or system.name:11} {figures['messages_per_second']:12,.0f}/s"
        f" {figures['server_cpu_us']:8.2f} µs of CPU a message,"
        f" {figures['others_share']:.0%} of the CPU to other programs"
    )
    return figures


def run_afresh(kind, row, options, label=None):
    with kind(row.setup, options.folder) as system:
        system.prepare(row)
        return run_once(system, row, options, label)


def let_compilers_finish(system):
    """Under load they get a small share of few cores, so they are given the machine."""
    jvms = system.jvms()
    for _ in range(40):
        before = compiler_seconds(jvms)
        time.sleep(0.25)
        if compiler_seconds(jvms) - before < 0.05:
            return


def warm_up(system, row, options):
    """Loads the JVMs for a while, and then until their JIT compilers have little left to do."""
    part = 0.5 if system.is_warm else 1
    loaded, share = 0, 1
    while loaded < part * options.warm_up or (
        share > WARM_COMPILER_SHARE and loaded < part * options.warm_up_limit
    ):
        began = time.monotonic()
        # The first step reads back, which warms the pulls too.
        share = system.run(row, WARM_UP_STEP, read_back=not loaded)["compiler_share"]
        loaded += time.monotonic() - began
        let_compilers_finish(system)
    system.is_warm = True
    say(
        f"  warmed {system.name} with {loaded:.0f} s of load; compilers took {share:.0%} at the end"
    )


def at_half_of_peak(apache, row, results, options):
    """The peak is that of the row with the same load unpaced, or else of one run."""
    plain = replace(row, load={key: value for key, value in row.load.items() if key != "consume"})
    same = [n for n, other in ROWS.items() if (other.setup, other.load) == (row.setup, plain.load)]
    if same[0] in results:
        runs = results[same[0]]["runs"]["apache"]
    else:
        warm_up(apache, plain, options)
        runs = [run_once(apache, plain, options)]
    rate = round(median(run["messages_per_second"] for run in runs) / 2)
    return replace(row, load=row.load | {"rate": rate})


def measure_row(jvms, row, options):
    jvms.prepare(row)
    warm_up(jvms, row, options)
    afresh = [SYSTEMS[name] for name in (*row.peers, "gantry") if name != jvms.name]
    runs = {system.name: [] for system in (jvms, *afresh)}
    for _ in range(options.runs):
        runs[jvms.name].append(run_once(jvms, row, options))
        with jvms.set_aside():
            for kind in afresh:
                runs[kind.name].append(run_afresh(kind, row, options))
    return runs


def measure_rows(results, options):
    """Rows on the same setup share their JVMs."""
    chosen = {name: row for name, row in ROWS.items() if name in options.rows}
    for setup, peers in dict.fromkeys((row.setup, row.peers) for row in chosen.values()):
        kind = next(SYSTEMS[name] for name in peers if SYSTEMS[name].needs_warming)
        with kind(setup, options.folder) as jvms:
            for name, row in chosen.items():
                if (row.setup, row.peers) != (setup, peers):
                    continue
                say(row.title)
                paced = at_half_of_peak(jvms, row, results, options) if row.half_of_peak else row
                yield name, measure_row(jvms, paced, options)


def measure_security(options):
    say("The cost of TLS and ACL")
    runs = {label: [] for label in SECURITY}
    for _ in range(options.runs):
        for label, setup in SECURITY.items():
            row = replace(ROWS["pair"], setup=setup)
            runs[label].append(run_afresh(Gantry, row, options, label))
    return runs


def measure_idle(options):
    say("Idle memory and time to ready")
    # With the JVM's own heap sizing, as a heap touched in advance would inflate both figures.
    systems = [Apache(ONE_NODE, options.folder, jvm_options=[]), Gantry(ONE_NODE, options.folder)]
    runs = {}
    for system in systems:
        with system:
            runs[system.name] = [system.measure_idle() for _ in range(options.runs)]
    return runs


def measure_limits(options):
    say("The machine's limits")
    wait_for_calm(options.folder)
    return {
        title: [{"messages_per_second": probe()} for _ in range(options.runs)]
        for title, probe in limits.probes(options.folder).items()
    }


def measure_profiles(options):
    say("Profiles")
    runs = {}
    for name, title in PROFILED.items():
        with Gantry(ROWS[name].setup, options.folder) as system:
            wait_for_calm(options.folder)
            runs[title] = [profiles.profile(system, ROWS[name])]
    return runs


OTHERS = {"security": measure_security, "idle": measure_idle, "limits": measure_limits}
OTHERS |= {"profiles": measure_profiles}
NAMES = [*ROWS, *OTHERS]


def measure(results, options):
    with contextlib.closing(measure_rows(results, options)) as rows:
        yield from rows
    for name, function in OTHERS.items():
        if name in options.rows:
            yield name, function(options)
