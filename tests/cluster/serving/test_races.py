"""Every thread of a group busy at once. tests/races.sh runs this under ThreadSanitizer, whose
report fails the test."""

import contextlib
import json
import random
import shutil
import time

import pytest
from harness import GANTRY, Refused, wait_until
from harness.groups import EXPIRE_AT_ONCE, controlled_group, segments, wait_settled
from harness.load import Load, key_of

pytestmark = pytest.mark.long
PHASE_SECONDS = 8
SETTINGS = EXPIRE_AT_ONCE | {
    "cleanResourceInterval": 1500,
    "checkpointInterval": 200,
    "maxBufferedBytes": 2 << 20,
}
BENCHES = (
    "--topic Small --size 200 --connections 8 --consume",
    "--topic Large --size 100000 --connections 16 --in-flight 1 --rate 60",
)


def start_benches(cluster, environment):
    common = f"-n {cluster.namesrv} --json --no-read-back --duration {PHASE_SECONDS}"
    commands = [[GANTRY, "bench", *f"{common} {words}".split()] for words in BENCHES]
    return [cluster.spawn("bench", command, environment) for command in commands]


def visit(node, load, chance):
    """A client that searches, asks and leaves in the middle of a long poll."""
    with contextlib.suppress(Refused), node.connect() as client:
        client.query(load.topic, key_of(chance.choice(load.acknowledged[-200:])[2]))
        client.offset_at(load.topic, 0, time.time_ns() // 1_000_000 - 500)
        client.runtime_info()
        client.send("Later", "delayed", properties={"TIMER_DELAY_MS": "100"})
        client.start_pull(load.topic, 0, client.max_offset(load.topic), wait_ms=1000)


def run_phase(cluster, master, nodes, environment, meanwhile):
    chance, load = random.Random(1), Load("Checked")
    benches = start_benches(cluster, environment)
    with load.against(master):
        wait_until(lambda: load.acknowledged, "a first acknowledgement")
        while any(bench.running for bench in benches):
            visit(chance.choice(nodes), load, chance)
            meanwhile()
    for bench in benches:
        assert bench.wait() == 0, bench.log()
        assert json.loads(bench.log()[bench.log().index("{") :])["messages"] > 0


@pytest.mark.parametrize(
    ("controller", "loops", "tls", "flush"),
    [
        pytest.param(False, 0, False, "SYNC_FLUSH", id="fixed_roles"),
        pytest.param(False, 3, True, "ASYNC_FLUSH", id="tls_with_network_loops"),
        pytest.param(True, 0, True, "ASYNC_FLUSH", id="controller_mode_with_tls"),
        pytest.param(True, 3, False, "SYNC_FLUSH", id="controller_mode_with_loops"),
    ],
)
def test_a_group_under_load(cluster, controller, loops, tls, flush):
    authority = cluster.use_tls() if tls else None
    cluster.defaults["networkLoops"] = loops
    settings = SETTINGS | {"flushDiskType": flush, "slaveReadEnable": True}
    nodes = controlled_group(cluster, **settings) if controller else cluster.group(**settings)
    environment = authority and authority.environment()

    def change_certificate():
        """A blank line more makes the file new, and leaves it good."""
        if authority:
            path = authority.member.certificate
            path.with_suffix(".new").write_bytes(path.read_bytes() + b"\n")
            shutil.move(path.with_suffix(".new"), path)

    run_phase(cluster, nodes[0], nodes, environment, change_certificate)
    nodes[1].restart(kill=True)
    wait_settled(cluster, nodes)
    cluster.cli("promote", nodes[1].address)
    assert wait_settled(cluster, nodes) is nodes[1]
    run_phase(cluster, nodes[1], nodes, environment, change_certificate)

    assert not tls or "reloaded the certificates" in nodes[0].log()
    for server in *nodes, *cluster.nameservers:
        server.stop()
    assert "0" * 20 not in segments(nodes[0]), "segments rolled, and retention deleted some"
