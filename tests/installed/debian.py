"""Fresh Debian roots, made by debootstrap from the mirror that this machine's apt uses."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from harness import ROOT

TOOL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# How this machine reaches its mirrors. A root trusts the same authorities, and nothing else of
# the machine's is in it.
NETWORK_FILES = ["/etc/hosts", "/etc/resolv.conf", "/usr/local/share/ca-certificates"]
NETWORK_VARIABLES = re.compile(r"(?i)(https?|no)_proxy|PIP_INDEX_URL|GOPROXY")
APT_OPTIONS = re.compile(r"(?mi)^Acquire::(?:https?::|Check-).*;$")
# The mounts and the processes go when the command ends.
NAMESPACES = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
ENTER = """
mount --bind "$0" "$0" && cd "$0"
mount -t proc proc proc && mount --rbind /dev dev && mount --rbind /sys sys
mkdir .old && pivot_root . .old && cd / && umount -l .old && rmdir .old
exec "$@"
"""


def can_bootstrap():
    return os.geteuid() == 0 and shutil.which("debootstrap", path=TOOL_PATH) and mirror()


def mirror():
    words = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    return next(iter(subprocess.check_output(words, text=True).split()), None)


def copy(source, target):
    subprocess.run(["cp", "--archive", "--no-target-directory", source, target], check=True)


def bootstrap(release, folder):
    """Does nothing if the folder is there, so that it can be kept between runs."""
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        words = ["debootstrap", "--variant=minbase", release, partial, mirror()]
        subprocess.run([*NAMESPACES, *words], check=True, env=os.environ | {"PATH": TOOL_PATH})
        partial.rename(folder)
    return folder


def source_files():
    """What a clone would have, with the changes that are not committed yet."""
    words = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(words, cwd=ROOT, text=True).split("\0")
    return [Path(name) for name in names if (ROOT / name).is_file()]


class Root:
    """A copy of a bootstrapped folder, to run commands in."""

    def __init__(self, pristine, folder):
        self.folder, self.workdir, self.user = folder, Path("/"), "0:0"
        self.env = {k: v for k, v in os.environ.items() if NETWORK_VARIABLES.fullmatch(k)}
        self.env |= {"PATH": TOOL_PATH, "HOME": "/root"}
        self.env["PIP_CERT"] = "/etc/ssl/certs/ca-certificates.crt"
        copy(pristine, folder)
        for path in filter(Path.exists, map(Path, NETWORK_FILES)):
            self.at(path).parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if path.is_dir() else shutil.copy)(path, self.at(path))
        options = APT_OPTIONS.findall(subprocess.check_output(["apt-config", "dump"], text=True))
        self.at("/etc/apt/apt.conf.d/90mirror").write_text("\n".join(options) + "\n")
        # As in Debian's container images, installing a server does not start it.
        self.at("/usr/sbin/policy-rc.d").write_text("#!/bin/sh\nexit 101\n")
        self.at("/usr/sbin/policy-rc.d").chmod(0o755)

    def at(self, path):
        return self.folder / (self.workdir / path).relative_to("/")

    def enter(self, workdir):
        self.workdir /= workdir
        self.at(".").mkdir(parents=True, exist_ok=True)

    def add(self, source, target):
        self.at(target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / source, self.at(target))

    def command(self, *words):
        inside = ["chroot", f"--userspec={self.user}", "--skip-chdir", "/"]
        inside += ["env", "-i", f"--chdir={self.workdir}"]
        inside += [f"{key}={value}" for key, value in self.env.items()]
        return [*NAMESPACES, "sh", "-ec", ENTER, self.folder, *inside, *words]

    def run(self, script):
        print(f"$ {script}", flush=True)
        subprocess.run(self.command("sh", "-c", script), stdin=subprocess.DEVNULL, check=True)


def follow_dockerfile(path, new_root):
    """Takes its steps, with new_root() for each FROM. Returns the last root, and the image's
    ENTRYPOINT and CMD."""
    ignored = Path(f"{path}.dockerignore").read_text().split()
    context = [name for name in source_files() if not any(map(Path(name.parts[0]).match, ignored))]
    text = re.sub(r"(?m)^\s*#.*\n", "", path.read_text()).replace("\\\n", " ")
    stages, root, start = {}, None, {}
    for step, rest in (line.split(None, 1) for line in text.splitlines() if line.strip()):
        if step == "FROM":
            root = stages[rest.split()[-1]] = new_root()
        elif step == "WORKDIR":
            root.enter(rest)
        elif step == "COPY":
            _copy_context(root, context, *map(Path, rest.split()))
        elif step == "RUN":
            _run_step(root, stages, rest)
        elif step == "USER":
            root.user = rest
        elif step == "ENV":
            root.env |= dict(pair.split("=", 1) for pair in shlex.split(rest))
        elif step in ("ENTRYPOINT", "CMD"):
            start[step] = re.findall(r'"(.*?)"', rest)
        else:
            assert step in ("VOLUME", "EXPOSE"), f"{step} is not known here"
    return root, start["ENTRYPOINT"] + start["CMD"]


def _copy_context(root, context, source, target):
    for name in context:
        if name.is_relative_to(source):
            root.add(name, target / (name.name if name == source else name.relative_to(source)))


def _run_step(root, stages, script):
    mount = re.match(r"--mount=from=(\w+),source=(\S+),target=(\S+)", script)
    if mount:
        copy(stages[mount[1]].at(mount[2]), root.at(mount[3]))
    root.run(script[mount.end() if mount else 0 :].strip())
    if mount:
        shutil.rmtree(root.at(mount[3]))
