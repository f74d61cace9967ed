"""Files that were written for Apache RocketMQ, or saved by other systems."""

import pytest
from harness.groups import bodies

THREE_PEERS = "n0-127.0.0.1:9878;n1-127.0.0.1:9868;n2-127.0.0.1:9858"


def controller(cluster, **settings):
    server = cluster.nameserver(start=False, enableControllerInNamesrv=True, **settings)
    return server.start(wait=False, controllerStorePath=server.store / "controller")


@pytest.mark.parametrize(
    "settings", [{"controllerDLegerPeers": THREE_PEERS}, {"controllerType": "jRaft"}]
)
def test_a_file_for_three_controllers_stops_with_the_lines_to_use(cluster, settings):
    server = controller(cluster, **settings)
    assert server.wait() == 1 and not server.store.exists()
    assert "names 3 controllers" in server.log() and "etcdEndpoints=https://" in server.log()
    assert server.log().rstrip().endswith("controller lines"), "the message is cut short"
    assert "names 3 controllers" in cluster.cli("doctor", server.settings_path, check=False).stdout
    server.start(etcdEndpoints=f"http://127.0.0.1:{cluster.port()}")


def test_a_file_for_one_controller_works_and_doctor_objects_to_two_such(cluster):
    servers = [controller(cluster, controllerDLegerPeers="n0-127.0.0.1:9878;") for _ in range(2)]
    paths = [server.wait_ready().settings_path for server in servers]
    cluster.cli("doctor", paths[0])
    done = cluster.cli("doctor", *paths, check=False)
    assert done.returncode == 1 and "different stores" in done.stdout


def test_a_dledger_file_stops_with_the_lines_to_use(cluster):
    node = cluster.node(start=False, enableDLegerCommitLog=True, dLegerPeers=THREE_PEERS)
    assert node.start(wait=False).wait() == 1 and not node.store.exists()
    for line in ("enableControllerMode=true", "enableControllerInNamesrv=true", "etcdEndpoints="):
        assert line in node.log()


def test_lines_may_end_in_cr_alone(cluster, node):
    cluster.cli("produce", "short", stdin=b"\xef\xbb\xbfone\r\rtwo\rthree")
    assert bodies(node, "short") == [b"one", b"two", b"three"]
    many = [b"line %d" % number for number in range(3000)]
    cluster.cli("produce", "long", "--max-line-bytes", 100, stdin=b"\r".join(many) + b"\r")
    assert bodies(node, "long") == many


def test_among_lines_that_end_in_lf_a_cr_is_kept_and_reported(cluster, node):
    done = cluster.cli("produce", "text", stdin=b"10%\r100%\ndone\r\n")
    assert bodies(node, "text") == [b"10%\r100%", b"done"]
    assert b"1 line kept a CR inside" in done.stderr
