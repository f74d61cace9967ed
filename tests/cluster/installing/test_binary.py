"""How the program is hardened, and what it leaves when it crashes."""

import ctypes
import re
import signal
import subprocess

import pytest
from harness import GANTRY, ROOT
from harness.process import CRASHES, Process


def output_of(*words):
    return subprocess.check_output(words, text=True)


def is_optimized_build():
    return "CMAKE_BUILD_TYPE:STRING=Debug" not in (ROOT / "build/CMakeCache.txt").read_text()


def crash(cluster, program, number):
    """Returns the node's output. The cluster does not own the process, as it allows no crash."""
    settings = [f"listenPort={cluster.port()}", "storePathRootDir=store"]
    words = [program, "node", "-n", cluster.namesrv, "bindAddress=127.0.0.1", *settings]
    node = Process("crashing", cluster.folder / "crashing", words)
    node.prefix = ["prlimit", "--core=0"]
    try:
        node.spawn().wait_for_log(" ready on ")
        # A signal to the process may reach any thread, such as one that has no frames yet.
        assert ctypes.CDLL(None).tgkill(node.popen.pid, node.popen.pid, number) == 0
        assert node.wait() == -number
    finally:
        node.kill()
    return node.log()


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """The files of the package and of its debug symbols."""
    if not is_optimized_build():
        pytest.skip("a Debug build is not hardened")
    folder = tmp_path_factory.mktemp("packages")
    output_of("cpack", "-G", "DEB", "--config", ROOT / "build/CPackConfig.cmake", "-B", folder)
    for pattern in ("gantry_*.deb", "gantry-dbgsym_*.ddeb"):
        [package] = folder.glob(pattern)
        output_of("dpkg-deb", "--extract", package, folder / "root")
    return folder / "root"


def test_the_packaged_program_is_hardened_and_stripped(unpacked):
    facts = output_of("readelf", "--wide", "--all", unpacked / "usr/bin/gantry")
    assert "__stack_chk_fail" in facts
    assert "__vsnprintf_chk" in facts
    assert "GNU_RELRO" in facts and re.search(r"\(FLAGS_1\).* NOW PIE", facts)
    assert re.search(r"GNU_STACK.* RW  ", facts)
    assert ".debug_info" not in facts and ".symtab" not in facts


@pytest.mark.parametrize("number", CRASHES, ids=lambda number: number.name)
def test_a_crash_prints_a_backtrace_and_ends_by_its_signal(cluster, number):
    if "__asan_init" in output_of("readelf", "--wide", "--dyn-syms", GANTRY):
        pytest.skip("the sanitizer reports crashes itself")
    log = crash(cluster, GANTRY, number)
    assert re.search(rf"crashed with {number.name}\. Backtrace:\n(.*\[0x\w+\]\n){{5}}", log)


def test_the_debug_package_names_a_backtraces_functions(cluster, unpacked):
    log = crash(cluster, unpacked / "usr/bin/gantry", signal.SIGSEGV)
    [symbols] = unpacked.glob("usr/lib/debug/.build-id/*/*.debug")
    lines = output_of("addr2line", "-pfie", symbols, *re.findall(r"gantry\(\+(0x\w+)\)", log))
    assert re.search(r"\brun_node at \S*cli/serve\.c:\d+", lines)
