"""What a process holds, from /proc."""

import os
import re
from pathlib import Path


def usage(process):
    """The heap is all anonymous memory, resident or swapped. Mapped files are the page cache's."""
    folder = Path(f"/proc/{process.pid}")
    status = dict(re.findall(r"(\w+):\s+(\d+)", (folder / "status").read_text()))
    return {
        "heap KiB": int(status["RssAnon"]) + int(status["VmSwap"]),
        "descriptors": len(os.listdir(folder / "fd")),
        "mappings": (folder / "maps").read_bytes().count(b"\n"),
        "threads": int(status["Threads"]),
    }
