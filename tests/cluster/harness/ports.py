"""Blocks of loopback ports that no parallel run can take."""

import random
import socket

BLOCK = 8
# Below Linux's ephemeral range, so that no outgoing connection lands in a block.
BLOCKS = range(12000, 32000, BLOCK)


def _is_free(port):
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


class PortBlock:
    """Holds port - 2 to port + 5. The lock is an abstract socket, so it ends with the process."""

    def __init__(self):
        for first in random.SystemRandom().sample(BLOCKS, len(BLOCKS)):
            self._lock = socket.socket(socket.AF_UNIX)
            try:
                self._lock.bind(f"\0gantry-test-ports-{first}")
                if all(_is_free(first + i) for i in range(BLOCK)):
                    self.port = first + 2
                    return
            except OSError:
                pass
            self._lock.close()
        raise RuntimeError("no block of loopback ports is free")

    def release(self):
        self._lock.close()
