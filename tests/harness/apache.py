"""Apache RocketMQ's nameserver and broker, with the interface of our own servers."""

import signal

from .maven import classpath
from .servers import Nameserver, Node

CURRENT, OLD = "5.5.0", "4.9.7"
# Starts quickly and stays small. A benchmark passes its own options.
QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xmx512m"]
OPENED_PACKAGES = ("java.lang", "java.nio", "sun.nio.ch", "jdk.internal.ref", "jdk.internal.misc")
LOGBACK = """<configuration>
<appender name="out" class="{package}ch.qos.logback.core.ConsoleAppender">
<encoder><pattern>%d{{HH:mm:ss.SSS}} %p %c %m%n</pattern></encoder></appender>
<root level="WARN"><appender-ref ref="out"/></root>
</configuration>
"""


def java_command(version, home, jvm_options=QUICK_JVM, more_classes=()):
    """A java command, up to the main class, that keeps RocketMQ's files under `home`."""
    opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_PACKAGES]
    places = [f"-Duser.home={home}", f"-Drocketmq.home.dir={home}"]
    classes = ":".join([*map(str, more_classes), classpath(version)])
    return ["java", *jvm_options, *opens, *places, "-Dfile.encoding=UTF-8", "-cp", classes]


class ApacheServer:
    ready_pattern = "boot success"
    ready_timeout = 120
    clean_status = 128 + signal.SIGTERM
    version = CURRENT
    jvm_options = QUICK_JVM
    main_class = None

    def command_line(self):
        conf = self.folder / "conf"
        conf.mkdir(exist_ok=True)
        for name in ("logback_broker.xml", "logback_namesrv.xml"):
            (conf / name).write_text(LOGBACK.format(package=""))
        (conf / "shaded.xml").write_text(LOGBACK.format(package="org.apache.rocketmq.logging."))
        logging = f"-Drmq.logback.configurationFile={conf / 'shaded.xml'}"
        java = java_command(self.version, self.folder, [*self.jvm_options, logging])
        return [*java, self.main_class, "-c", self.settings_path]


class ApacheNameserver(ApacheServer, Nameserver):
    main_class = "org.apache.rocketmq.namesrv.NamesrvStartup"


class ApacheBroker(ApacheServer, Node):
    main_class = "org.apache.rocketmq.broker.BrokerStartup"

    def default_settings(self):
        return super().default_settings() | {
            "haListenPort": self.port + 1,
            # A loaded machine would otherwise see sends refused as "busy".
            "waitTimeMillsInSendQueue": 10_000,
            "osPageCacheBusyTimeOutMills": 10_000,
        }
