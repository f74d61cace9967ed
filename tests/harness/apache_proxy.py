"""Apache's broker with its proxy in local mode. The proxy listens on every interface, so a script
that starts it first moves to a network that has only loopback."""

import json
import os
import socket
import sys

from .apache import CURRENT, QUICK_JVM, ApacheBroker
from .maven import classpath, jars

INSIDE = "GANTRY_LOOPBACK_ONLY"


def proxy_classpath():
    return jars(f"rocketmq-proxy-{CURRENT}", [("org.apache.rocketmq", "rocketmq-proxy", CURRENT)])


def move_to_private_network():
    """Gets the jars, and then runs the script again inside a new network namespace."""
    if INSIDE not in os.environ:
        classpath(CURRENT), proxy_classpath()
        shell = ["sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"', "sh"]
        words = ["unshare", "--net", "--map-root-user", *shell, sys.executable, *sys.orig_argv[1:]]
        os.execvpe(words[0], words, os.environ | {INSIDE: "1"})


def own_name_on_loopback(folder):
    """A JVM option, since Apache's servers look up their host's name."""
    (folder / "hosts").write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    return f"-Djdk.net.hosts.file={folder / 'hosts'}"


class ApacheProxy(ApacheBroker):
    main_class = "org.apache.rocketmq.proxy.ProxyStartup"
    ready_pattern = "startup successfully"

    def command_line(self):
        assert INSIDE in os.environ, "call move_to_private_network() first"
        settings = {
            "proxyMode": "local",
            "brokerConfigPath": str(self.settings_path),
            "namesrvAddr": self.settings["namesrvAddr"],
            "localServeAddr": "127.0.0.1",
            "grpcServerPort": self.port - 1,
            "remotingListenPort": self.port + 2,
            "enablePrintJstack": False,
        }
        path = self.folder / "proxy.json"
        path.write_text(json.dumps(settings))
        broker = super().command_line()
        java = [*broker[: broker.index("-cp")], own_name_on_loopback(self.folder)]
        return [*java, "-cp", proxy_classpath(), self.main_class, "-pc", path]


def add_proxy(cluster, jvm_options=QUICK_JVM, **settings):
    """It is not yet started."""
    settings["namesrvAddr"] = cluster.namesrv
    proxy = cluster.add(ApacheProxy, "apache-proxy", cluster.port(), settings)
    proxy.jvm_options = jvm_options
    return proxy
