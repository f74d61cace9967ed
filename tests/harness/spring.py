"""The application under tests/clients/spring, on Apache's Spring Boot starter."""

from .apache import QUICK_JVM
from .maven import jars, run_tool
from .paths import ROOT, built_from

STARTER = ("org.apache.rocketmq", "rocketmq-spring-boot-starter", "2.3.4")
# An ordered consumer that misses its first round of locks would otherwise wait 20 s for the next.
EAGER = [f"-Drocketmq.client.rebalance.{name}Interval=1000" for name in ("lock", "wait")]


def spring_classpath():
    libraries = jars(f"spring-{STARTER[2]}", [STARTER])
    sources = sorted((ROOT / "tests" / "clients" / "spring").rglob("*.java"))

    def build(folder):
        options = ["-J-XX:TieredStopAtLevel=1", "-proc:none"]
        run_tool(["javac", *options, "-cp", libraries, "-d", folder, *sources])

    return f"{built_from('shop', sources, build)}:{libraries}"


def start_shop(cluster):
    java = ["java", *QUICK_JVM, *EAGER, f"-Duser.home={cluster.folder}", "-cp", spring_classpath()]
    settings = [
        f"--rocketmq.name-server={cluster.namesrv}",
        "--rocketmq.producer.group=shop",
        "--rocketmq.producer.send-message-timeout=60000",
    ]
    return cluster.spawn("shop", [*java, "shop.Shop", *settings])
