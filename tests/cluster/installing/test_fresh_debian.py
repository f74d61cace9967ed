"""The README's commands and the Dockerfile's steps, on a Debian that has nothing installed."""

import itertools
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import ROOT
from installed.debian import Root, bootstrap, can_bootstrap, follow_dockerfile, source_files

pytestmark = [pytest.mark.long, pytest.mark.timeout(7200)]


@pytest.fixture(scope="module", params=["bookworm", "trixie"])
def pristine(request, tmp_path_factory):
    if not can_bootstrap():
        pytest.skip("fresh roots need root, debootstrap, and a Debian mirror in apt's sources")
    folder = Path(os.environ.get("GANTRY_ROOTS") or tmp_path_factory.mktemp("roots"))
    return bootstrap(request.param, folder / request.param)


@pytest.fixture
def new_root(pristine, tmp_path):
    numbers = itertools.count()
    yield lambda: Root(pristine, tmp_path / f"root-{next(numbers)}")
    for folder in tmp_path.glob("root-*"):
        shutil.rmtree(folder)


def test_the_readmes_two_commands_work(new_root):
    block = re.search(r"(?s)```sh\n(.*?)```", (ROOT / "README.md").read_text())[1]
    quick_start, tests = (line.split("#")[0].strip() for line in block.splitlines())
    root = new_root()
    root.enter("/home/gantry-source")
    for name in source_files():
        root.add(name, name)
    root.run(quick_start)
    root.run(f"{tests} {os.environ.get('GANTRY_ROOT_TESTS', '')}")


def test_the_dockerfiles_steps_give_a_node_that_starts(new_root, cluster):
    root, words = follow_dockerfile(ROOT / "deploy/docker/Dockerfile", new_root)
    port = cluster.port()
    settings = ["bindAddress=127.0.0.1", f"listenPort={port}", "mappedFileSizeCommitLog=1048576"]
    node = cluster.spawn("node", root.command(*words, *settings, "-n", cluster.namesrv))
    node.wait_for_log(" ready on ")
    cluster.cli("produce", "orders", stdin="one\n")
    assert cluster.cli("consume", "orders").stdout == "one\n"
    assert root.at("store/commitlog").stat().st_uid != 0
    node.kill()
