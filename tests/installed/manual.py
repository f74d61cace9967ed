"""The commands of docs/deployment.md."""

import re

from harness import ROOT


def commands(heading, **variables):
    """Returns a section's shell blocks, with other values for these of its variables."""
    page = (ROOT / "docs" / "deployment.md").read_text()
    section = page.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    for name, value in variables.items():
        section = re.sub(rf"\b{name}=[\w.]+", f"{name}={value}", section)
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)
