"""Apache's own benchmark producer and consumer, side by side, as the load."""

import re
import uuid

from harness import wait_until
from harness.apache import CURRENT, LOGBACK, java_command

PACKAGE = "org.apache.rocketmq.example.benchmark"
# The quick compiler alone: on few cores the optimising one would take most of a run.
JVM = ["-Xms1g", "-Xmx1g", "-XX:+UseParallelGC", "-XX:TieredStopAtLevel=1"]
SENT = re.compile(r"Send TPS: (\d+).*Send Failed: (\d+) \| Response Failed: (\d+)")
CONSUMED = re.compile(r"Consume TPS: (\d+) \| AVG\(B2C\) RT\(ms\): *(\S+)")
# From the tenth second on, each second's report covers the last nine. So this one leaves out the
# first seven.
MEASURED_REPORT = 7


def run(system, load, start_meter):
    topic = f"Java{uuid.uuid4().hex[:8]}"
    system.cli("topic", "create", topic, "--queues", 8)
    logback = system.folder / "tools-logback.xml"
    logback.write_text(LOGBACK.format(package="org.apache.rocketmq.logging."))
    options = [*JVM, f"-Drmq.logback.configurationFile={logback}"]

    def spawn(tool, *words):
        java = java_command(CURRENT, system.folder, options)
        common = ("-n", system.cluster.namesrv, "-t", topic, "-ri", 1000)
        return system.cluster.spawn(tool.lower(), [*java, f"{PACKAGE}.{tool}", *common, *words])

    def report(tool, pattern, number):
        def printed():
            assert tool.running, f"{tool} ended:\n{tool.log()[-3000:]}"
            return pattern.findall(tool.log())[number - 1 :]

        return wait_until(printed, f"{tool}'s report", 120, interval=0.2)[-1]

    consumer = spawn("Consumer", "-g", f"group{topic}")
    producer = spawn("Producer", "-w", load["threads"], "-s", load["size"], "-k", "true", "-l", 1)
    report(producer, SENT, 1)
    try:
        # A consumer can be left waiting for its next rebalance, 20 s on.
        wait_until(lambda: int(report(consumer, CONSUMED, 1)[0]), "a delivery", 30, interval=0.2)
    except AssertionError as error:
        raise AssertionError(f"{error}:\n{consumer.log()[:5000]}") from None
    meter = start_meter()
    measured = len(SENT.findall(producer.log())) - 1 + MEASURED_REPORT
    sent, *failed = map(int, report(producer, SENT, measured))
    consumed, delivery_ms = report(consumer, CONSUMED, 1)
    assert sent and int(consumed), f"no messages flow:\n{producer.log()[-3000:]}"
    figures = meter.figures(sent)
    producer.kill()
    consumer.kill()
    return figures | {
        "consumed_per_second": int(consumed),
        "mean_delivery_ms": float(delivery_ms),
        "refused": sum(failed),
    }
