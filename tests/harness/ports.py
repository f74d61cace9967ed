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
    """Holds port - 2 to port + above. The locks are abstract sockets, so they end with the
    process."""

    def __init__(self, above=5):
        self._locks = []
        for first in random.SystemRandom().sample(BLOCKS, len(BLOCKS)):
            self.port = first + 2
            if all(self._take(start) for start in range(first, self.port + above + 1, BLOCK)):
                return
            self.release()
        raise RuntimeError("no block of loopback ports is free")

    def _take(self, first):
        self._locks.append(socket.socket(socket.AF_UNIX))
        try:
            self._locks[-1].bind(f"\0gantry-test-ports-{first}")
        except OSError:
            return False
        return all(_is_free(first + i) for i in range(BLOCK))

    def release(self):
        while self._locks:
            self._locks.pop().close()
