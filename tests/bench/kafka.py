"""Apache Kafka as three brokers, loaded by its own ProducerPerformance."""

import base64
import os
import re
import time

from harness import wait_until
from harness.maven import jars, run_tool
from systems import LASTING_COMPILERS, PATIENCE_MS, Meter, System

VERSION = "4.4.0"
# Those of kafka-server-start.sh and kafka-run-class.sh.
JVM = [
    "-server",
    "-Xms1g",
    "-Xmx1g",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:MaxInlineLevel=15",
    LASTING_COMPILERS,
]
CLUSTER_ID = "Z2FudHJ5LWJlbmNobWFyaw"
BATCH_HEADER_BYTES = 61
RECORD_OVERHEAD_BYTES = 10
# The producer keeps this much spare when it judges whether a record fits.
BATCH_SLACK_BYTES = 32
REPORT = re.compile(r"^\d+ records sent, ([\d.]+) records/sec", re.MULTILINE)


def java(main_class, *words):
    wanted = [("org.apache.kafka", name, VERSION) for name in ("kafka_2.13", "kafka-tools")]
    return ["java", *JVM, "-cp", jars(f"kafka-{VERSION}", wanted), main_class, *words]


def write_properties(path, properties):
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    return path


class Kafka(System):
    """The first broker is also the controller. A topic has 8 partitions, each on every broker."""

    name = "kafka"
    needs_warming = True
    producer = None

    def start(self):
        self.ports = [self.cluster.port() for _ in range(self.setup.nodes)]
        paths = [
            write_properties(self.folder / f"broker-{index}.properties", self._settings(index))
            for index in range(self.setup.nodes)
        ]
        for path in paths:
            command = java("kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", path)
            run_tool(command, cwd=self.folder)
        self.nodes = [self.cluster.spawn("broker", java("kafka.Kafka", path)) for path in paths]

    def _settings(self, index):
        controller = f"127.0.0.1:{self.ports[0] + 1}"
        listener = f"PLAINTEXT://127.0.0.1:{self.ports[index]}"
        settings = {
            "node.id": index,
            "process.roles": "broker" if index else "broker,controller",
            "listeners": listener if index else f"{listener},CONTROLLER://{controller}",
            "advertised.listeners": listener,
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"0@{controller}",
            "log.dirs": self.folder / f"logs-{index}",
            "num.partitions": 8,
            "default.replication.factor": self.setup.nodes,
            "min.insync.replicas": 2,
            "broker.session.timeout.ms": PATIENCE_MS,
            "replica.lag.time.max.ms": PATIENCE_MS,
        }
        if self.setup.flush == "SYNC_FLUSH":
            settings["log.flush.interval.messages"] = 1
        return settings

    def jvms(self):
        return [*self.nodes, self.producer]

    def prepare(self, row):
        """Starts the row's producer, which stays as warm as the brokers, frozen between runs."""
        if self.producer:
            self.producer.kill()
        size, batch = row.load["size"], row.load["batch"]
        bodies = self.folder / "bodies"
        bodies.write_bytes(
            b"\n".join(base64.b64encode(os.urandom(size))[:size] for _ in range(999))
        )
        batch_bytes = batch * (size + RECORD_OVERHEAD_BYTES)
        settings = {
            "bootstrap.servers": ",".join(f"127.0.0.1:{port}" for port in self.ports),
            "acks": "all",
            "enable.idempotence": "false",
            "batch.size": BATCH_HEADER_BYTES + batch_bytes + BATCH_SLACK_BYTES,
            # A request holds a batch for each of the broker's partitions.
            "max.in.flight.requests.per.connection": row.load["in-flight"],
            "request.timeout.ms": PATIENCE_MS,
            "delivery.timeout.ms": 2 * PATIENCE_MS,
            "max.block.ms": PATIENCE_MS,
        }
        command = java(
            "org.apache.kafka.tools.ProducerPerformance",
            *("--topic", f"bench-{size}-{batch}", "--payload-file", bodies),
            *("--num-records", 2_000_000_000, "--throughput", -1, "--reporting-interval", 1000),
            *("--command-config", write_properties(self.folder / "producer.properties", settings)),
        )
        self.producer = self.cluster.spawn("producer", command)
        self._wait_for_reports(2)
        self.producer.freeze()

    def _wait_for_reports(self, count):
        def reports():
            for process in (*self.nodes, self.producer):
                assert process.running, f"{process} ended:\n{process.log()[-3000:]}"
            log = self.producer.log()
            assert "Exception" not in log, f"Kafka's producer failed:\n{log[-3000:]}"
            rates = [float(rate) for rate in REPORT.findall(log)]
            return len(rates) >= count and rates

        return wait_until(reports, "Kafka's producer to report", 180, interval=0.1)

    def run(self, row, seconds, read_back=True):
        # The first report takes in the frozen time, and the second is the warm-up.
        skipped = len(self._wait_for_reports(1)) + 2
        self.producer.thaw()
        self._wait_for_reports(skipped)
        meter = Meter(self)
        rates = self._wait_for_reports(skipped + seconds)[skipped:]
        figures = meter.figures(sum(rates) / len(rates))
        self.producer.freeze()
        time.sleep(0.2)  # For the requests in flight.
        return figures
