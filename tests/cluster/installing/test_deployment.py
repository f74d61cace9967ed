"""What the program offers to systemd, containers, man and shells."""

import os
import re
import socket
import subprocess

import pytest
from harness import GANTRY, ROOT
from harness.waiting import TIMEOUT


@pytest.mark.parametrize("kind", ["node", "nameserver"])
def test_a_server_says_when_it_is_ready_and_when_it_stops(cluster, kind):
    name = f"@gantry-test-{os.getpid()}" if kind == "node" else str(cluster.folder / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(name.replace("@", "\0"))
        manager.settimeout(TIMEOUT)
        server = getattr(cluster, kind)(start=False, env={"NOTIFY_SOCKET": name})
        server.start(wait=False)
        assert manager.recv(100) == b"READY=1"
        if kind == "node":
            assert cluster.nameservers[0].members() == {0: server.address}
        server.connect()
        server.stop()
        assert manager.recv(100) == b"STOPPING=1"


def test_every_setting_has_a_variable_of_its_own(cluster):
    for table in cluster.cli("settings").stdout.split("## ")[1:]:
        keys = re.findall(r"(?m)^([\w.]+)=", table)
        assert keys and len({re.sub(r"[\W_]", "", key).lower() for key in keys}) == len(set(keys))


def completions(line):
    """What bash offers at the end of the line."""
    script = """source "$1"; shift; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        _gantry "$1"; printf '%s\n' "${COMPREPLY[@]}" """
    words = ["bash", "-c", script, "-", ROOT / "deploy/completion/gantry.bash", GANTRY]
    return subprocess.check_output([*words, *line.split(" ")], text=True).split()


def test_the_man_page_and_completion_have_every_command_and_option_of_the_help(cluster):
    groff = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=500n"]
    source = cluster.cli("--man").stdout
    page = subprocess.run(groff, input=source, capture_output=True, text=True, check=True)
    assert page.stderr == ""
    names = re.findall(r"(?m)^ +(\S+(?: \S+)?)  ", cluster.cli("--help").stdout)
    sections = page.stdout.split("\nCOMMANDS")[1].split("\n   gantry ")[1:]
    assert "topic create" in names
    assert completions("") == list(dict.fromkeys(name.split()[0] for name in names))
    for name, section in zip(names, sections, strict=True):
        assert section.startswith(name)
        assert name.split()[-1] in completions(name[:-1])
        text, _, examples = cluster.cli(*name.split(), "--help").stdout.partition("\nExamples:\n")
        options = re.findall(r"(?m)^ +(?:-\w, )?(--[\w-]+)", text.split("\nOptions:\n")[1])
        assert sorted(completions(f"{name} --")) == sorted(options)
        for wanted in options + examples.splitlines():
            assert wanted.strip() in section or wanted == "--help"
    assert completions("produce orders ") == []
