"""Keeps one measurement from paying for the one before."""

import os
import sys
import tempfile
import time

CALM_SECONDS, STALL_SECONDS, MOST_SECONDS = 2.5, 0.03, 12


def wait_for_calm(folder):
    """A virtual machine may hand freed memory back to its host some seconds later, and its disk
    stalls meanwhile. This waits until bare syncs have been quick for a while, or gives up."""
    os.sync()
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        began = stalled = time.monotonic()
        while (now := time.monotonic()) < min(stalled + CALM_SECONDS, began + MOST_SECONDS):
            os.pwrite(file.fileno(), b"x", 0)
            os.fdatasync(file.fileno())
            if time.monotonic() - now > STALL_SECONDS:
                stalled = time.monotonic()
            time.sleep(0.005)
    if now < stalled + CALM_SECONDS:
        print("  the disk still stalls, so the next run may suffer", file=sys.stderr)
