"""What the machine allows at best, with no broker in the way."""

import json
import os
import subprocess
import tempfile
import time

from harness import GANTRY
from systems import option_words

# A 1 KiB body with its header, topic and properties.
RECORD_BYTES = 1260
SEGMENT_BYTES = 1 << 30


def write_and_sync(folder, records_a_sync, seconds):
    """Records a second that one file takes, allocated ahead as a segment is."""
    block = os.urandom(RECORD_BYTES * records_a_sync)
    with tempfile.TemporaryFile(dir=folder) as file:
        os.posix_fallocate(file.fileno(), 0, SEGMENT_BYTES)
        began, syncs = time.perf_counter(), 0
        while time.perf_counter() - began < seconds and (syncs + 1) * len(block) < SEGMENT_BYTES:
            os.pwrite(file.fileno(), block, syncs * len(block))
            os.fdatasync(file.fileno())
            syncs += 1
        return syncs * records_a_sync / (time.perf_counter() - began)


def answer_only(load, seconds):
    """Sends a second that a server takes when it only parses and answers."""
    words = option_words(load | {"no-store": True, "json": True, "duration": seconds})
    output = subprocess.check_output([GANTRY, "bench", *map(str, words)], timeout=seconds + 60)
    return json.loads(output)["messages_per_second"]
