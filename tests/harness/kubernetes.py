"""A real Kubernetes API server with nothing behind it, and a stand-in for its kubelets. Use both
in a private network namespace that has the bridge of chaos.network, as root."""

import base64
import http.client
import itertools
import json
import os
import re
import secrets
import socket
import ssl
import subprocess

from chaos.network import CLIENT_IP, Namespace

from .etcd import start_etcd
from .paths import GANTRY, ROOT, cached
from .process import Process
from .tls import openssl
from .waiting import wait_until

PACKAGES = ["kubernetes-helm=4.2.0", "kubernetes-server=1.34.3", "kubernetes-client=1.34.3"]
# $0 is the pod's folder, and $1 the folder of the files that every pod has in /etc.
ENTER = """set -e
shared=$1; shift
mount -t overlay overlay -o "lowerdir=$0/etc:/etc" /etc
for name in hosts nsswitch.conf; do mount --bind "$shared/$name" "/etc/$name"; done
mount -t tmpfs tmpfs /var/lib
mkdir /var/lib/gantry /var/lib/image
mount --bind "$0/data" /var/lib/gantry
mount --bind "${GANTRY_BINARY%/*}" /var/lib/image
unset GANTRY_BINARY
cd /var/lib/gantry
exec "$@"
"""


def tools():
    """The folder of helm, kubectl and kube-apiserver. The first call needs the network."""

    def install(folder):
        command = ["micromamba", "create", "-qy", "-p", folder / "env", "-c", "conda-forge"]
        subprocess.run([*command, *PACKAGES], check=True)

    return cached("kubernetes-1.34.3-helm-4.2.0", install) / "env/bin"


class ApiServer:
    def __init__(self, cluster):
        folder, port, token = cluster.folder / "kubernetes", cluster.port(), secrets.token_hex()
        folder.mkdir()
        (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
        openssl("genrsa", "-out", folder / "accounts.key", "2048")
        [etcd] = start_etcd(cluster)
        options = {
            "etcd-servers": etcd.url,
            "bind-address": "127.0.0.1",
            "secure-port": port,
            "advertise-address": CLIENT_IP,
            "cert-dir": folder,
            "token-auth-file": folder / "tokens",
            "service-account-key-file": folder / "accounts.key",
            "service-account-signing-key-file": folder / "accounts.key",
            "service-account-issuer": "test",
            "service-cluster-ip-range": "198.51.100.0/24",
            "disable-admission-plugins": "ServiceAccount",  # No controller makes those.
        }
        words = [f"--{key}={value}" for key, value in options.items()]
        self.process = cluster.spawn("kube-apiserver", [tools() / "kube-apiserver", *words])
        server = {
            "server": f"https://127.0.0.1:{port}",
            "certificate-authority": str(folder / "apiserver.crt"),
            "tls-server-name": "kubernetes",
        }
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "config").write_text(json.dumps(config))
        (folder / "config").chmod(0o600)
        path = f"{tools()}:{os.environ['PATH']}"
        self.env = {"KUBECONFIG": str(folder / "config"), "HOME": str(folder), "PATH": path}
        wait_until(
            lambda: self.shell("kubectl get namespace default", check=False).returncode == 0,
            "the API server",
            timeout=120,
            interval=0.5,
        )

    def shell(self, line, stdin="", check=True):
        """Runs a line with helm or kubectl in the project's root."""
        done = subprocess.run(
            ["sh", "-ec", line],
            input=stdin,
            text=True,
            capture_output=True,
            cwd=ROOT,
            env=self.env,
            check=False,
        )
        assert not (check and done.returncode), f"{line}:\n{done.stdout}{done.stderr}"
        return done

    def objects(self, kind):
        items = json.loads(self.shell(f"kubectl get {kind} -o json").stdout)["items"]
        return {item["metadata"]["name"]: item for item in items}

    def secrets(self):
        return {
            name: {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}
            for name, secret in self.objects("secrets").items()
        }


class Pod:
    """One pod of a StatefulSet. It keeps its name and its volume, and gets a new IP at each start.
    Its command runs as the pod's user, on this machine's files in place of an image's."""

    def __init__(self, kubelet, stateful_set, ordinal):
        self.kubelet = kubelet
        self.name = f"{stateful_set['metadata']['name']}-{ordinal}"
        self.host = f"{self.name}.{stateful_set['spec']['serviceName']}.default.svc.cluster.local"
        self.spec = stateful_set["spec"]["template"]["spec"]
        [self.container] = self.spec["containers"]
        self.process = kubelet.cluster.add(Process, self.name)
        self.network = None
        mounts = {mount["name"]: mount["mountPath"] for mount in self.container["volumeMounts"]}
        assert mounts == {"data": "/var/lib/gantry", "settings": "/etc/gantry"}
        (self.process.folder / "etc/gantry").mkdir(parents=True)
        (self.process.folder / "data").mkdir(mode=0o770)
        self._give_to_group(self.process.folder / "data", 0o770)

    def _give_to_group(self, path, mode):
        os.chown(path, 0, self.spec["securityContext"]["fsGroup"])
        path.chmod(mode)

    def _project(self):
        [volume] = self.spec["volumes"]
        for source in volume["projected"]["sources"]:
            [(kind, named)] = source.items()
            for name, text in self.kubelet.files[kind][named["name"]].items():
                path = self.process.folder / "etc/gantry" / name
                path.write_text(text)
                self._give_to_group(path, volume["projected"]["defaultMode"])

    def _expand(self, text, variables):
        return re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], text)

    def _enter(self, process, command):
        variables = {}
        for row in self.container.get("env", []):
            is_name = "valueFrom" in row
            assert not is_name or row["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.name"
            variables[row["name"]] = self.name if is_name else self._expand(row["value"], variables)
        user = self.spec["securityContext"]
        process.prefix = [*self.network.prefix, "unshare", "--mount", "sh", "-c", ENTER]
        process.prefix += [self.process.folder, self.kubelet.folder, "setpriv", "--clear-groups"]
        process.prefix += [f"--reuid={user['runAsUser']}", f"--regid={user['runAsGroup']}"]
        process.env = variables | {"GANTRY_BINARY": GANTRY, "HOME": "/var/lib/gantry"}
        process.env["PATH"] = "/var/lib/image:/usr/bin:/bin:/usr/sbin"
        process.command = [self._expand(word, variables) for word in command]
        return process.spawn()

    def start(self):
        self.network = Namespace(self.kubelet.cluster, next(self.kubelet.numbers))
        self.kubelet.publish_names()
        self._project()
        self._enter(self.process, self.container["command"])
        return self

    def _unplug(self):
        subprocess.run([*self.network.prefix, "ip", "link", "delete", "eth0"], check=True)
        self.network = None
        self.kubelet.publish_names()

    def delete(self):
        """Returns the exit status, which must come within the grace period."""
        status = self.process.stop(self.spec["terminationGracePeriodSeconds"])
        self._unplug()
        return status

    def vanish(self):
        self._unplug()
        self.process.kill()

    def exec(self, *command):
        """Returns the exit status and the output."""
        process = self._enter(self.kubelet.cluster.add(Process, "exec"), command)
        return process.wait(60), process.log()

    def _port(self, name):
        return next(p["containerPort"] for p in self.container["ports"] if p["name"] == name)

    def passes(self, probe):
        """A kubelet has no account, and verifies no certificate."""
        probe = self.container[probe]
        try:
            if "tcpSocket" in probe:
                port = self._port(probe["tcpSocket"]["port"])
                socket.create_connection((self.network.ip, port), probe["timeoutSeconds"]).close()
                return True
            return self.get(probe["httpGet"], probe["timeoutSeconds"]) == 200
        except OSError:
            return False

    def get(self, action, timeout=30):
        place = self.network.ip, self._port(action["port"])
        if action["scheme"] == "HTTPS":
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            connection = http.client.HTTPSConnection(*place, timeout=timeout, context=context)
        else:
            connection = http.client.HTTPConnection(*place, timeout=timeout)
        try:
            connection.request("GET", action["path"])
            return connection.getresponse().status
        finally:
            connection.close()


class Kubelet:
    """Runs what the API server has. A hosts file stands for DNS, and `aliases` maps further names
    to the pods that they lead to."""

    def __init__(self, cluster, api):
        self.cluster, self.folder = cluster, cluster.folder / "kubelet"
        self.numbers = itertools.count(2)
        self.aliases = {}
        self.folder.mkdir()
        (self.folder / "nsswitch.conf").write_text("hosts: files\n")
        maps = {name: item["data"] for name, item in api.objects("configmaps").items()}
        self.files = {"configMap": maps, "secret": api.secrets()}
        self.sets = {
            name: [Pod(self, item, i) for i in range(item["spec"]["replicas"])]
            for name, item in api.objects("statefulsets").items()
        }
        self.pods = {pod.name: pod for pods in self.sets.values() for pod in pods}

    def publish_names(self):
        names = {pod.host: pod for pod in self.pods.values()} | self.aliases
        lines = [f"{pod.network.ip} {name}\n" for name, pod in names.items() if pod.network]
        # In one write and never shorter, as the pods have this very file open.
        with open(os.open(self.folder / "hosts", os.O_WRONLY | os.O_CREAT, 0o644), "w") as hosts:
            hosts.write("".join(["127.0.0.1 localhost\n", *lines]).ljust(4096, "\n"))
