"""Programs on the official gRPC SDKs for Java and Node.js, which print "@name: words"."""

import shutil
import socket
import subprocess

from .apache import QUICK_JVM
from .drivers import SOURCES, TIMEOUT
from .maven import jars, run_tool
from .paths import built_from
from .process import Process

JAVA_SDK = "5.2.2"


def java_sdk_classpath():
    artifact = ("org.apache.rocketmq", "rocketmq-client-java", JAVA_SDK)
    sdk = jars(f"rocketmq-sdk-{JAVA_SDK}", [artifact])
    source = SOURCES / "java_sdk" / "SdkScenarios.java"

    def build(folder):
        options = ["-J-XX:TieredStopAtLevel=1", "-proc:none"]
        run_tool(["javac", *options, "-cp", sdk, "-d", folder, source])

    return f"{built_from(f'java-sdk-{JAVA_SDK}', [source], build)}:{sdk}"


def node_sdk_folder():
    sources = sorted(path for path in (SOURCES / "node_sdk").iterdir() if path.is_file())

    def install(folder):
        for source in sources:
            shutil.copy(source, folder)
        run_tool(["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder)

    return built_from("node-sdk", sources, install)


class SdkProgram(Process):
    def result(self, name):
        return self.wait_for_log(f"@{name}: (.*)\n", TIMEOUT)[1]

    def acknowledged_around_kill(self, master):
        """Kills the master under traffic. Returns once all these bodies have been received."""
        self.result("flowing")
        master.kill()
        self.popen.stdin.write(b"killed\n")
        self.popen.stdin.flush()
        return set(self.result("failover").encode().split())


def start_java(cluster, endpoint, account):
    program = cluster.add(SdkProgram, "java-sdk")
    # It looks up its own host's name, which must not reach a name server.
    hosts = program.folder / "hosts"
    hosts.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    places = [f"-Duser.home={program.folder}", f"-Djdk.net.hosts.file={hosts}"]
    java = ["java", *QUICK_JVM, *places, "-cp", java_sdk_classpath()]
    program.command = [*java, "SdkScenarios", endpoint, *account]
    return program.spawn(stdin=subprocess.PIPE)


def start_node_js(cluster, endpoint, account):
    script = node_sdk_folder() / "scenarios.js"
    program = cluster.add(SdkProgram, "node-sdk", ["node", script, endpoint, *account])
    program.env |= {"HOME": program.folder, "grpc_proxy": "", "https_proxy": "", "http_proxy": ""}
    return program.spawn(stdin=subprocess.PIPE)
