"""Makes files cold."""

import contextlib
import ctypes
import os
from pathlib import Path

PROCESS_MADVISE, MADV_PAGEOUT = 440, 21
LIBC = ctypes.CDLL(None, use_errno=True)


def evict(folder):
    """Takes a folder's files out of the page cache, but for pages that a process has mapped."""
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError), open(f"{parent}/{name}", "rb") as file:
                os.fdatasync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def drop_log_from_memory(node):
    """The same for a running broker's commitlog, mapped pages included. Needs root."""
    folder = (node.store / "commitlog").resolve()
    evict(folder)
    process = os.pidfd_open(node.pid)
    try:
        for line in Path(f"/proc/{node.pid}/maps").read_text().splitlines():
            if f"{folder}/" in line:
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                span = (ctypes.c_size_t * 2)(start, end - start)
                if LIBC.syscall(PROCESS_MADVISE, process, span, 1, MADV_PAGEOUT, 0) < 0:
                    raise OSError(ctypes.get_errno(), f"cannot page out the log of {node}")
    finally:
        os.close(process)
    evict(folder)
