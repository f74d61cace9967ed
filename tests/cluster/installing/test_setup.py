"""What `gantry setup` writes. test_package.py installs it on machines, with etcd."""

import re
import stat

import pytest
from harness import ROOT, wait_until
from harness.tls import openssl

THREE = ["192.0.2.1", "2001:db8::2", "mq3.example"]


def pairs(path):
    return dict(re.findall(r"""(?m)^(?:export )?([\w.]+)=['"]?(.*?)['"]?$""", path.read_text()))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def start_written(cluster, folder, kind):
    """Starts a server on a machine's files, but with the test's folders and ports."""
    written = pairs(folder / f"gantry/{kind}.conf")
    server = getattr(cluster, kind)(start=False)
    for key, value in written.items():
        value = value.replace("/etc/gantry", str(folder / "gantry"))
        value = value.replace("/var/lib/gantry", str(server.store))
        server.settings[key] = value.replace(":9876", f":{cluster.nameservers[-1].port}")
    return server.start()


def variables(cluster, path):
    def moved(value):
        value = re.sub(r"/etc/gantry|\$PWD", str(path.parent), value)
        return value.replace(":9876", f":{cluster.nameservers[-1].port}")

    return {key: moved(value) for key, value in pairs(path).items()}


def test_secrets_are_private_and_new_and_nothing_is_overwritten(cluster):
    cluster.cli("setup", *THREE)
    folder = cluster.folder / "gantry-setup"
    for path in folder, *folder.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    before = contents(folder)
    again = cluster.cli("setup", *THREE, check=False)
    assert again.returncode == 1 and "--dir" in again.stderr and contents(folder) == before

    cluster.cli("setup", "--dir", "second", *THREE)
    keys = [path.read_text() for path in cluster.folder.rglob("*.key")]
    assert len(set(keys)) == len(keys) == 2 * (2 + 3 * 3)
    accounts = "".join(path.read_text() for path in cluster.folder.rglob("plain_acl.yml"))
    assert len(set(re.findall(r'secretKey: "(\w{32})"', accounts))) == 2 * 4


def test_certificates_name_their_machines_and_etcd_has_its_own_authority(cluster):
    cluster.cli("setup", *THREE)
    folder = cluster.folder / "gantry-setup"
    assert (folder / "ca.pem").read_text() != (folder / "etcd-ca.pem").read_text()
    signed = {"gantry/member": "ca", "gantry/etcd-client": "etcd-ca", "etcd/etcd": "etcd-ca"}
    for address, option in zip(THREE, ["ip", "ip", "hostname"], strict=True):
        for name, authority in signed.items():
            checks = ["-x509_strict", "-CAfile", folder / f"{authority}.pem"]
            checks += [f"-verify_{option}", address, folder / address / f"{name}.pem"]
            for purpose in "sslserver", "sslclient":
                assert openssl("verify", "-purpose", purpose, *checks).endswith(b": OK\n")
    node = pairs(folder / THREE[0] / "gantry/node.conf")
    assert node["namesrvAddr"] == "192.0.2.1:9876;[2001:db8::2]:9876;mq3.example:9876"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["192.0.2.1:9876"], "without a port"),
        (["192.0.2.1,192.0.2.2"], "a word of its own"),
        (["192.0.2.300"], "no IP address"),
        (["../elsewhere"], "no IP address"),
        (["a\nb=$(c)"], "no IP address"),
        ([""], "no IP address"),
        (["0.0.0.0"], "names no machine"),
        (["mq1", "MQ1"], "twice"),
        (["--lone-nameserver", "2001:db8:0::1", "2001:db8::1"], "twice"),
    ],
)
def test_a_bad_address_is_named_and_nothing_is_written(cluster, words, cause):
    done = cluster.cli("setup", *words, check=False)
    assert done.returncode == 2 and cause in done.stderr
    assert not (cluster.folder / "gantry-setup").exists()


@pytest.mark.parametrize("plain_clients", [False, True])
def test_one_machine_serves_those_with_its_accounts(cluster, plain_clients):
    cluster.cli("setup", "127.0.0.1", *["--plain-clients"] * plain_clients)
    folder = cluster.folder / "gantry-setup"
    for kind in "nameserver", "node":
        start_written(cluster, folder / "127.0.0.1", kind)
    admin = variables(cluster, folder / "127.0.0.1/gantry/admin.env")
    application = variables(cluster, folder / "application.env")
    cluster.cli("topic", "create", "orders", env=admin)
    cluster.cli("produce", "orders", stdin="one\n", env=application)
    assert cluster.cli("consume", "orders", env=application).stdout == "one\n"
    refused = cluster.cli("topic", "create", "more", env=application, check=False)
    assert "not an admin" in refused.stderr
    plain = cluster.cli("topic", "list", env=application | {"GANTRY_TLS_CA": ""}, check=False)
    assert (plain.returncode == 0) == plain_clients
    unsigned = application | {"GANTRY_ACCESS_KEY": "", "GANTRY_SECRET_KEY": ""}
    assert "no access key" in cluster.cli("topic", "list", env=unsigned, check=False).stderr


def test_the_compose_file_makes_a_closed_group_that_elects_its_master(cluster):
    text = (ROOT / "deploy/docker/compose.yaml").read_text().replace("172.29.109.", "127.29.109.")
    cluster.cli(*re.search(r"command: \[(setup.*)\]", text)[1].split(", "))
    services = re.findall(r"ipv4_address: ([\d.]+).*?subpath: (\S+)/gantry,", text, re.DOTALL)
    folders = [cluster.folder / path for _, path in services]
    nameserver = start_written(cluster, folders[0], "nameserver")
    nodes = [start_written(cluster, folder, "node") for folder in folders[1:]]
    bound = [server.settings["bindAddress"] for server in [nameserver, *nodes]]
    assert bound == [address for address, _ in services]
    admin = variables(cluster, folders[0] / "gantry/admin.env")

    def works(*words, **options):
        return cluster.cli(*words, env=admin, check=False, **options).returncode == 0

    wait_until(lambda: works("topic", "create", "orders"), "a master")
    wait_until(lambda: works("status", "--check"), "the group to be whole")
    cluster.cli("produce", "orders", stdin="kept\n", env=admin)
    next(node for node in nodes if "INFO  master in epoch" in node.log()).kill()
    wait_until(lambda: works("produce", "orders", stdin="more\n"), "a successor")
    assert "kept\n" in cluster.cli("consume", "orders", env=admin).stdout
    stranger = {key: admin[key] for key in ("NAMESRV_ADDR", "GANTRY_TLS_CA")}
    assert "no access key" in cluster.cli("topic", "list", env=stranger, check=False).stderr
    assert not any("is ignored" in process.log() for process in cluster.processes)
