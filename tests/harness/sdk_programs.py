"""Programs on the official gRPC SDKs for Java, Node.js and Rust, which print "@name: words"."""

import shutil
import socket
import subprocess

from .access import RULES
from .apache import QUICK_JVM
from .drivers import SOURCES, TIMEOUT
from .maven import jars, run_tool
from .paths import CACHE, built_from
from .process import Process

JAVA_SDK = "5.2.2"
ACCOUNT = ("app", "app-s3cret")
ACCOUNT_RULES = f"""{RULES}\
  - accessKey: {ACCOUNT[0]}
    secretKey: {ACCOUNT[1]}
    defaultTopicPerm: PUB|SUB
    defaultGroupPerm: SUB
"""
JAVA_TOPICS = {
    "Orders": "NORMAL",
    "Faults": "NORMAL",
    "Stream": "NORMAL",
    "Reminders": "DELAY",
    "Payments": "TRANSACTION",
    "Steps": "FIFO",
    "Jobs": "PRIORITY",
}
ONE_QUICK_RETRY = {
    "retryMaxTimes": 1,
    "groupRetryPolicy": {"type": "CUSTOMIZED", "customizedRetryPolicy": {"next": [1000]}},
}


def java_sdk_classpath():
    artifact = ("org.apache.rocketmq", "rocketmq-client-java", JAVA_SDK)
    sdk = jars(f"rocketmq-sdk-{JAVA_SDK}", [artifact])
    sources = sorted((SOURCES / "java_sdk").glob("*.java"))

    def build(folder):
        options = ["-J-XX:TieredStopAtLevel=1", "-proc:none"]
        run_tool(["javac", *options, "-cp", sdk, "-d", folder, *sources])

    return f"{built_from(f'java-sdk-{JAVA_SDK}', sources, build)}:{sdk}"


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


def prepare_for_java(client):
    """Makes the topics and groups of SdkScenarios."""
    for topic, kind in JAVA_TOPICS.items():
        queues = 3 if kind == "PRIORITY" else 1
        client.create_topic(topic, queues, attributes=f"+message.type={kind}")
    client.create_group("pushedFaults", **ONE_QUICK_RETRY)
    client.create_group("pushedSteps", consumeMessageOrderly=True, **ONE_QUICK_RETRY)


def start_java(cluster, endpoint, account=(), main="SdkScenarios"):
    program = cluster.add(SdkProgram, "java-sdk")
    # It looks up its own host's name, which must not reach a name server.
    hosts = program.folder / "hosts"
    hosts.write_text(f"127.0.0.1 localhost {socket.gethostname()}\n")
    places = [f"-Duser.home={program.folder}", f"-Djdk.net.hosts.file={hosts}"]
    java = ["java", *QUICK_JVM, *places, "-cp", java_sdk_classpath()]
    program.command = [*java, main, endpoint, *account]
    return program.spawn(stdin=subprocess.PIPE)


def start_node_js(cluster, endpoint, account=(), main="scenarios.js", authority=None):
    """With an authority, it uses TLS."""
    script = node_sdk_folder() / main
    program = cluster.add(SdkProgram, "node-sdk", ["node", script, endpoint, *account])
    program.env |= {"HOME": program.folder, "grpc_proxy": "", "https_proxy": "", "http_proxy": ""}
    if authority:
        program.command.append("tls")
        program.env["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"] = authority.certificate
    return program.spawn(stdin=subprocess.PIPE)


def start_rust(cluster, endpoint, account):
    target = CACHE / "rust-sdk"
    run_tool(["cargo", "build", "--locked", "--target-dir", target], cwd=SOURCES / "rust_sdk")
    command = [target / "debug" / "gantry-rust-sdk-test", endpoint, *account]
    return cluster.add(SdkProgram, "rust-sdk", command).spawn()
