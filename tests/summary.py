"""Prints "N passed, N failed" for JUnit reports. A missing or empty report counts as a failure.
With --strict so does a skipped test, unless all that it lacks is the folder ../shared."""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from harness.paths import NO_SHARED, SHARED

# A cmocka program passes whatever it skips, so its output is the only trace.
CMOCKA_SKIP = re.compile(r"(?m)^\[ RUN +\] (.+)\n((?:(?!\[ RUN ).*\n)*?)\[ +SKIPPED \] \1$")


def outcomes(report):
    """Yields (outcome, name, reason for a skip)."""
    cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    if not cases:
        yield "failed", f"{report}, which has no tests", ""
    for case in cases:
        name, tags = case.get("name"), {child.tag for child in case}
        if tags & {"failure", "error"} or case.get("status") == "notrun":
            yield "failed", f"{name} in {report.stem}", ""
        elif "skipped" in tags:
            yield "skipped", name, case.find("skipped").get("message", "")
        else:
            yield "passed", name, ""
        for test, printed in CMOCKA_SKIP.findall(case.findtext("system-out", "")):
            yield "skipped", f"{name}: {test}", printed.strip()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strict", action="store_true")
    parser.add_argument("reports", nargs="+", type=Path)
    given, counts = parser.parse_args(), Counter()
    for report in given.reports:
        for outcome, name, reason in outcomes(report):
            is_excused = not given.strict or (reason == NO_SHARED and not SHARED.exists())
            counts["failed" if outcome == "skipped" and not is_excused else outcome] += 1
            if outcome != "passed":
                print(f"{outcome}: {name}" + (f" ({reason})" if reason else ""))
    if counts["skipped"]:
        print(f"{counts['skipped']} skipped")
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
