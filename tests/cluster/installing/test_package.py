"""The Debian package and `cmake --install`, by the commands of docs/deployment.md."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from chaos.network import Unavailable, private_network_command
from harness import ROOT
from harness.process import child_environment
from installed.machine import own_cgroup
from installed.manual import commands


def output_of(*words, env=None, **options):
    env = child_environment(env)
    done = subprocess.run(words, capture_output=True, text=True, check=False, env=env, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def follow_manual(setup, source, folder):
    try:
        own_cgroup()
        words = [*private_network_command(), sys.executable, "-m", "installed"]
    except Unavailable as why:
        pytest.skip(str(why))
    try:
        output_of(*words, setup, source, folder, cwd=Path(__file__).parents[2])
    finally:
        for path in sorted(folder.glob("machine-*/output.log")):
            print(f"== {path}\n{path.read_text()[-6000:]}")


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    output_of("cpack", "-G", "DEB", "--config", ROOT / "build/CPackConfig.cmake", "-B", folder)
    return next(folder.glob("gantry_*.deb"))


def test_three_machines_lose_nothing_when_the_masters_is_cut_off(package, tmp_path):
    linked = re.findall(r"NEEDED +(\S+)", output_of("objdump", "-p", ROOT / "build/gantry"))
    owners = output_of("dpkg", "--search", *(f"*/{library}" for library in linked))
    depends = output_of("dpkg-deb", "--field", package, "Depends").replace(",", " ").split()
    for library in linked:
        assert set(re.findall(rf"(?m)^([^:]+):.*/{re.escape(library)}$", owners)) & set(depends)
    follow_manual("three-machines", package, tmp_path)


@pytest.mark.long
@pytest.mark.parametrize("setup", ["one-machine", "master-slave"])
def test_the_smaller_setups_work(setup, package, tmp_path):
    follow_manual(setup, package, tmp_path)


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_a_build_from_a_git_url_works_without_its_clone(tmp_path):
    clone, prefix = tmp_path / "a clone", tmp_path / "else where"
    output_of("git", "clone", "--quiet", "--depth=1", ROOT.as_uri(), clone)
    output_of("bash", "-ec", commands("Build the package")[0], cwd=clone)
    assert len(list(clone.glob("build/gantry_*.deb"))) == 1
    output_of("cmake", "--install", "build", "--prefix", prefix, cwd=clone)
    shutil.rmtree(clone)
    tests = [
        "cluster/installing/test_deployment.py",
        "cluster/commands/test_local_cluster.py",
        "cluster/replication/test_chaos.py",
    ]
    env = {"GANTRY": prefix / "bin/gantry"}
    output_of(sys.executable, "-m", "pytest", "-q", *tests, env=env, cwd=Path(__file__).parents[2])
