"""The commands of docs/deployment.md."""

import re

from harness import ROOT


def commands(heading):
    """Returns a section's shell blocks."""
    page = (ROOT / "docs" / "deployment.md").read_text()
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
