"""A child process with its output in a file."""

import contextlib
import os
import re
import signal
import subprocess

from .waiting import TIMEOUT, wait_until

SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")
CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)
# With this, a child ends even if the test run is killed.
DIES_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"]
# A child finds no real credentials, and no endpoint unless its test gives one.
NO_AWS = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "none",
}


def child_environment(extra):
    """Leaves out the variables that would point a child at a real cluster or bucket."""
    kept = {
        key: value
        for key, value in os.environ.items()
        if key != "NAMESRV_ADDR" and not key.startswith(("GANTRY", "ROCKETMQ_", "JAVA_OPT", "AWS_"))
    }
    return kept | NO_AWS | {key: str(value) for key, value in (extra or {}).items()}


def crash_in(status, output):
    """Names what went wrong if the status is a crash or the output has a sanitizer's report."""
    if status is not None and -status in CRASHES:
        return f"crashed with {signal.Signals(-status).name}"
    return "printed a sanitizer report" if SANITIZER_REPORT.search(output) else None


class Process:
    """May be started again after it ends; all of its runs share one output file. Start it from
    a thread that outlives it, since it is killed when that thread ends."""

    def __init__(self, name, folder, command=None, env=None):
        self.name, self.folder, self.command = name, folder, command
        self.env = dict(env or {})
        self.prefix = []  # Such as ["ip", "netns", "exec", NAME].
        self.output_path = folder / "output.log"
        self.popen = None
        self._crashes = []
        self._run_starts_at = 0
        folder.mkdir(parents=True, exist_ok=True)
        self.output_path.touch()

    def __repr__(self):
        return self.name

    @property
    def pid(self):
        return self.popen.pid

    @property
    def running(self):
        return self.popen is not None and self.popen.poll() is None

    def spawn(self, stdin=subprocess.DEVNULL):
        assert not self.running, f"{self} is already running"
        self._note_crash()
        self._run_starts_at = self.output_path.stat().st_size
        with open(self.output_path, "ab") as output:
            self.popen = subprocess.Popen(
                [str(word) for word in self.prefix + DIES_WITH_PARENT + self.command],
                cwd=self.folder,
                env=child_environment(self.env),
                stdin=stdin,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        return self

    def log(self, all_runs=False):
        """Returns stdout and stderr of the latest run, or of all."""
        data = self.output_path.read_bytes()
        return data[0 if all_runs else self._run_starts_at :].decode(errors="replace")

    def wait_for_log(self, pattern, timeout=TIMEOUT):
        """Returns the match of a regular expression in the latest run's output."""

        def found():
            was_running = self.running
            match = re.search(pattern, self.log())
            assert match or was_running, (
                f"{self} ended with {self.popen.returncode} before it printed {pattern!r}:\n"
                + self.log()[-3000:]
            )
            return match

        return wait_until(found, f"{self} to print {pattern!r}", timeout, interval=0.01)

    def wait(self, timeout=TIMEOUT):
        """Returns the exit status."""
        return self.popen.wait(timeout)

    def stop(self, timeout=TIMEOUT):
        """Sends SIGTERM and returns the exit status."""
        self.popen.terminate()
        self.thaw()
        return self.wait(timeout)

    def kill(self):
        """Sends SIGKILL, also to the children that the process started."""
        if self.running:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self.wait()

    def freeze(self):
        self.popen.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def thaw(self):
        self.popen.send_signal(signal.SIGCONT)

    def _note_crash(self):
        crash = self.popen and crash_in(self.popen.poll(), self.log())
        if crash:
            self._crashes.append(f"{self} {crash}:\n{self.log()[-6000:]}")

    def close(self):
        """Kills the process, and returns a report for each run that crashed."""
        self.kill()
        self._note_crash()
        return self._crashes
