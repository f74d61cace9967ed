"""Host names that only the given processes know. No question reaches a DNS server."""

import subprocess

import pytest

WAYS_IN = (["unshare", "--mount"], ["unshare", "--mount", "--map-root-user"])
FILES = {"hosts": "", "host.conf": "multi on\n", "nsswitch.conf": "hosts: files\n"}
MOUNT = 'for name in "$0"/*; do mount --bind "$name" "/etc/${name##*/}" || exit; done; exec "$@"'


class Names:
    """Put `prefix` in front of a command, or make it a Process's."""

    def __init__(self, folder):
        self.folder = folder / "names"
        self.folder.mkdir()
        for name, text in FILES.items():
            (self.folder / name).write_text(text)
        for way in WAYS_IN:
            self.prefix = [*way, "sh", "-c", MOUNT, str(self.folder)]
            trial = subprocess.run([*self.prefix, "true"], capture_output=True, check=False)
            if trial.returncode == 0:
                return
        pytest.skip("host names of a test's own need root or user namespaces")

    def set(self, **addresses):
        lines = (f"{ip} {name}\n" for name, ips in addresses.items() for ip in ips)
        (self.folder / "hosts").write_text("".join(lines))

    def start(self, server, **options):
        server.prefix = self.prefix
        return server.start(**options)
