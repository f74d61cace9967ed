"""Waiting on conditions."""

import time

from .remoting import Refused

TIMEOUT = 30


def wait_until(condition, what=None, timeout=TIMEOUT, interval=0.02):
    """Returns condition's first true value. A socket error or a refusal counts as false."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            last = condition()
            if last:
                return last
        except (OSError, Refused) as error:
            last = error
        if time.monotonic() >= deadline:
            what = what or getattr(condition, "__name__", "the condition")
            raise AssertionError(f"waited {timeout} s for {what}; the last result was {last!r}")
        time.sleep(interval)


def holds_for(seconds, condition, what="the condition", interval=0.02):
    """Fails as soon as condition is false: for showing that something does not happen."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert condition(), f"{what} stopped holding"
        time.sleep(interval)
