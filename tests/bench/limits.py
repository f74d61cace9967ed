"""What the machine allows at best, with no broker in the way."""

import contextlib
import json
import mmap
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from harness import GANTRY
from rows import SINGLE, SMALL, WIDE
from systems import option_words

# A 1 KiB body with its header, topic and properties.
RECORD_BYTES = 1260
LARGE_RECORD_BYTES = RECORD_BYTES + 63 * 1024
SEGMENT_BYTES = 1 << 30
ZEROED_BYTES = 32 << 20


def write_and_sync(folder, record_bytes, records_a_sync, files, seconds):
    """Records a second that reach every one of the files, allocated ahead as segments are."""
    block = os.urandom(record_bytes * records_a_sync)

    def fill(file):
        began, syncs = time.perf_counter(), 0
        while time.perf_counter() - began < seconds and (syncs + 1) * len(block) < SEGMENT_BYTES:
            os.pwrite(file, block, syncs * len(block))
            os.fdatasync(file)
            syncs += 1
        return syncs * records_a_sync / (time.perf_counter() - began)

    with contextlib.ExitStack() as stack:
        opened = [stack.enter_context(tempfile.TemporaryFile(dir=folder)) for _ in range(files)]
        for file in opened:
            os.posix_fallocate(file.fileno(), 0, SEGMENT_BYTES)
            if records_a_sync == 1:
                # A node zeroes ahead of small writes, which spares their syncs the metadata.
                for _ in range(ZEROED_BYTES // mmap.PAGESIZE):
                    os.write(file.fileno(), bytes(mmap.PAGESIZE))
            os.fsync(file.fileno())
        with ThreadPoolExecutor(files) as threads:
            return min(threads.map(fill, [file.fileno() for file in opened]))


def answer_only(load, seconds):
    """Sends a second that a server takes when it only parses and answers."""
    words = option_words(load | {"no-store": True, "json": True, "duration": seconds})
    output = subprocess.check_output([GANTRY, "bench", *map(str, words)], timeout=seconds + 60)
    return json.loads(output)["messages_per_second"]


def probes(folder):
    """Functions that each return messages a second, by title."""

    def disk(record_bytes, records_a_sync, files):
        return lambda: write_and_sync(folder, record_bytes, records_a_sync, files, 1)

    return {
        "Write and sync two files, 128 records of 1 KiB a sync": disk(RECORD_BYTES, 128, 2),
        "Write and sync three files, 128 records of 1 KiB a sync": disk(RECORD_BYTES, 128, 3),
        "Write and sync two files, one record a sync": disk(RECORD_BYTES, 1, 2),
        "Write and sync two files, 32 records of 64 KiB a sync": disk(LARGE_RECORD_BYTES, 32, 2),
        "A server that only answers, 1 KiB, 64 x 4": lambda: answer_only(WIDE, 1),
        "A server that only answers, one send at a time": lambda: answer_only(SINGLE, 1),
        "A server that only answers, 128 B, 8 x 64": lambda: answer_only(SMALL, 1),
    }
