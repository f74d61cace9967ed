#!/usr/bin/env python3
"""What an archive in S3 costs a durable pair, and how fast history is read. Pairs with no bucket,
with stand-ins that discard, and with MinIO take turns. Needs build/gantry (or GANTRY), disk for
twice the size for each pair, memory for the size, and a quiet machine."""

import argparse
import contextlib
import json
import os
import shutil
import signal
import statistics
import struct
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from pathlib import Path

import msgpack

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import Cluster, wait_until
from harness.groups import EVERY_HOUR
from harness.paths import GANTRY
from harness.s3 import BUCKET, DiscardingCrcServer, DiscardingServer, Minio, PlayedServer, start_s3
from harness.servers import SMALL_STORE
from harness.usage import usage
from harness.web import Metrics

TOPIC, BODY, MIB = "History", 1024, 1 << 20
RECORD = BODY + 230
TURN_SECONDS = 0.25
CATALOGS, STARTS = [10, 10_000, 100_000, 1_000_000], 9
STAND_INS = {"stand-in": DiscardingServer, "crc-stand-in": DiscardingCrcServer}
BUCKETS = [*STAND_INS, "minio"]
USUAL_SIZES = dict.fromkeys(SMALL_STORE)
FIRST_OBJECTS = f"/objects/{0:020}-"
RELEASE = {"fileReservedTime": 0, "deleteWhen": EVERY_HOUR, "cleanResourceInterval": 100}


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


class PeakHeap(threading.Thread):
    def __init__(self, node):
        super().__init__(daemon=True)
        self.node, self.mib, self.done = node, 0, threading.Event()
        self.start()

    def run(self):
        while not self.done.wait(0.2) and self.node.running:
            self.mib = max(self.mib, usage(self.node)["heap KiB"] / 1024)

    def stop(self):
        self.done.set()
        self.join()
        return self.mib


def figure(node, key):
    return int(node.client.runtime_info()[key])


def bench(cluster, *words):
    done = cluster.cli("bench", "--json", "--no-read-back", "-t", TOPIC, *words, timeout=3600)
    return json.loads(done.stdout)["messages"]


class Pair:
    """A round sends one segment's worth. It starts just before a segment is full, so the archive
    has one segment to upload meanwhile, as under a load that never ends."""

    def __init__(self, name, cluster, segment, s3=None):
        self.name, self.cluster, self.segment, self.s3 = name, cluster, segment, s3
        # This script's own connection is silent while the load runs.
        settings = {"mappedFileSizeCommitLog": segment, "serverChannelMaxIdleTimeSeconds": 3600}
        if s3:
            settings |= {"env": s3.client_env, "archiveUrl": f"s3://{BUCKET}/bench"}
            settings |= {"archiveInterval": 86_400_000}  # A pause must not upload a part.
        self.master, slave = cluster.group(**USUAL_SIZES | settings)
        self.master.client.create_topic(TOPIC, 8, attributes="+reserve.time=100")
        self.processes = {"master": self.master, "slave": slave}
        if isinstance(s3, Minio):
            self.processes["MinIO"] = s3
        self.heap = PeakHeap(self.master)
        self.seconds, self.late_seconds, self.load = [], 0, None
        self.sent = bench(cluster, "-s", BODY, "-m", segment // 2 // RECORD)
        self.first = segment - segment // 64
        self.start_load(self.first).wait(3600)
        self.cpu_before = {name: cpu_seconds(p) for name, p in self.processes.items()}

    def start_load(self, until):
        end = figure(self.master, "commitLogMaxOffset")
        count = (until - end) * self.sent // end
        self.sent += count
        command = [GANTRY, "bench", "--no-read-back", "-t", TOPIC, "-s", BODY, "-m", count]
        return self.cluster.spawn("load", command, {"NAMESRV_ADDR": self.cluster.namesrv})

    def start_round(self):
        self.seconds.append(0)
        self.load = self.start_load(self.first + len(self.seconds) * self.segment)
        self.signal_all(signal.SIGSTOP)

    def signal_all(self, number):
        for process in (*self.processes.values(), self.load):
            process.popen.send_signal(number)

    def is_archived(self):
        return not self.s3 or Metrics(self.master)("gantry_bucket_behind_bytes") < self.segment

    def take_turn(self):
        """Returns whether its round is over. If the archive has not kept up, the wait counts."""
        began, is_late = time.monotonic(), not self.load.running
        self.signal_all(signal.SIGCONT)
        if is_late:
            time.sleep(TURN_SECONDS)
            self.late_seconds += TURN_SECONDS
        with contextlib.suppress(subprocess.TimeoutExpired):
            assert self.load.wait(TURN_SECONDS) == 0, self.load.log()
        self.seconds[-1] += time.monotonic() - began
        is_over = not self.load.running and self.is_archived()
        if not is_over:
            self.signal_all(signal.SIGSTOP)
        return is_over

    def report(self, alone):
        end = figure(self.master, "commitLogMaxOffset")
        mib = (end - self.first) / MIB
        print(f"{self.name}\n  sends: {mib / sum(self.seconds):.0f} MiB/s")
        spent = ", ".join(
            f"{name} {(cpu_seconds(process) - self.cpu_before[name]) * 1024 / mib:.1f}"
            for name, process in self.processes.items()
        )
        print(f"  CPU seconds a GiB: {spent}", flush=True)
        if not self.s3:
            return
        costs = [
            1 - without / own for without, own in zip(alone.seconds, self.seconds, strict=True)
        ]
        print(f"  cost: {1 - sum(alone.seconds) / sum(self.seconds):.0%}; by round", end=" ")
        print(f"{statistics.median(costs):.0%} ({min(costs):.0%} to {max(costs):.0%})")
        print(f"  waited for uploads after the sends: {self.late_seconds:.1f} s")
        stored = sum(self.s3.objects("bench/").values()) / (end - end % self.segment)
        print(f"  the bucket takes {stored:.0%} of the log's size", flush=True)


def run_round(pairs):
    """The host's speed changes within seconds, so the pairs take short turns. The others are
    frozen meanwhile, and their archives gain no time."""
    os.sync()
    for pair in pairs:
        pair.start_round()
    while pairs:
        pairs = [pair for pair in pairs if not pair.take_turn()]


def download(s3):
    """Every object, one after the other. Returns MiB a second."""
    began, size, room = time.monotonic(), 0, bytearray(MIB)
    for key in s3.objects("bench/"):
        with s3.open("GET", key) as answer:
            while count := answer.readinto(room):
                size += count
    return size / MIB / (time.monotonic() - began)


def read_history(cluster, s3, master, segment):
    cluster.cli("config", "set", *(f"{key}={value}" for key, value in RELEASE.items()))
    last = figure(master, "commitLogMaxOffset") - segment
    wait_until(lambda: figure(master, "commitLogMinOffset") > last, "the release", 600, 0.2)
    plain, began = download(s3), time.monotonic()
    stored = sum(master.client.max_offset(TOPIC, queue) for queue in range(8))
    share = figure(master, "commitLogMinOffset") / figure(master, "commitLogMaxOffset")
    count = bench(cluster, "--pull", "-c", 8, "-i", 1, "-m", int(stored * share))
    rate = count / stored * figure(master, "commitLogMaxOffset") / MIB / (time.monotonic() - began)
    print(f"  history: {rate:.0f} MiB/s; plain download {plain:.0f}; ratio {rate / plain:.2f}")


def time_start(master):
    master.stop()
    began = time.monotonic()
    master.start()
    print(f"  start: {time.monotonic() - began:.2f} s", flush=True)


def measure_rates(rounds, segment, options):
    with contextlib.ExitStack() as stack:

        def new_folder(parent):
            return Path(stack.enter_context(tempfile.TemporaryDirectory(dir=parent)))

        def new_cluster():
            return stack.enter_context(Cluster(new_folder(options.folder)))

        pairs = [Pair("Without a bucket", new_cluster(), segment)]
        for name, kind in STAND_INS.items():
            if name in options.buckets:
                s3 = stack.enter_context(kind())
                pairs.append(Pair(f"With the {name}", new_cluster(), segment, s3))
        if "minio" in options.buckets:
            data, cluster = new_folder(options.bucket_folder), new_cluster()
            pairs.append(Pair("With MinIO", cluster, segment, start_s3(cluster, Minio, data)))
        for number in range(rounds):
            run_round(pairs[::-1] if number % 2 else pairs)
        for pair in pairs:
            pair.report(pairs[0])
            if isinstance(pair.s3, Minio):
                read_history(pair.cluster, pair.s3, pair.master, segment)
            print(f"  peak heap {pair.heap.stop():.0f} MiB")
            time_start(pair.master)


def count_requests(queues, scratch):
    """For one full segment that has messages of every queue."""
    segment, per_topic = 128 * MIB, 100
    with tempfile.TemporaryDirectory(dir=scratch) as folder, Cluster(folder) as cluster:
        s3 = start_s3(cluster)
        node = cluster.node(namesrvAddr="", **USUAL_SIZES | {"mappedFileSizeCommitLog": segment})
        topics = [f"Topic{number}" for number in range(queues // per_topic)]
        for topic in topics:
            node.client.create_topic(topic, per_topic)
        for number in range(segment // RECORD // per_topic + 50):
            topic = topics[number % len(topics)]
            sends = [node.client.start_send(topic, os.urandom(BODY), q) for q in range(per_topic)]
            for opaque in sends:
                node.client.finish(opaque).ok()
        with PlayedServer(lambda asked: asked.pass_to(s3)) as counter:
            node.env = counter.client_env
            node.stop(timeout=300)
            node.start(archiveUrl=f"s3://{BUCKET}/bench", archiveInterval=3000)
            wait_until(lambda: any("/points/" in a.path for a in counter.asked), "uploads", 300)
            requests = sum(FIRST_OBJECTS in a.path for a in counter.asked)
            node.kill()
        objects = sum(FIRST_OBJECTS in key for key in s3.objects("bench/"))
        print(f"{queues} queues: {objects} objects and {requests} requests a segment", flush=True)


def with_catalog(checkpoint, count):
    """Lists that many objects, each for one byte of the log. A start reads none of them."""
    fields = msgpack.unpackb(checkpoint[16:])
    parts = msgpack.unpackb(fields["parts"])
    archive = msgpack.unpackb(parts["archive"])
    rest = archive["objects"][16:70]
    archive["objects"] = b"".join(struct.pack(">QQ", i, i + 1) + rest for i in range(count))
    parts["archive"] = msgpack.packb(archive | {"recent": []})
    checked = checkpoint[12:16] + msgpack.packb(fields | {"parts": msgpack.packb(parts)})
    return checkpoint[:8] + struct.pack(">I", zlib.crc32(checked)) + checked


def time_starts(counts, scratch):
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        Cluster(folder) as cluster,
        DiscardingServer() as s3,
    ):
        node = cluster.node(env=s3.client_env, archiveUrl=f"s3://{BUCKET}/bench")
        node.client.create_topic(TOPIC, 8)
        bench(cluster, "-s", BODY, "-m", 2 * max(counts) // BODY + 10_000)
        segment = node.settings["mappedFileSizeCommitLog"]
        wait_until(lambda: Metrics(node)("gantry_bucket_behind_bytes") < segment, "the uploads")
        node.stop()
        stopped = shutil.copytree(node.store, Path(folder) / "stopped")
        newest = max((node.store / "checkpoints").glob("*[0-9]"))
        checkpoints = {count: with_catalog(newest.read_bytes(), count) for count in counts}
        times = {count: [] for count in counts}
        for count in counts * STARTS:
            node.wipe()
            shutil.copytree(stopped, node.store)
            for twin in newest.parent.glob(f"{newest.name}*"):
                twin.write_bytes(checkpoints[count])
            os.sync()
            began = time.monotonic()
            node.start(wait=False, namesrvAddr="")  # With one, it would wait 5 s for its role.
            wait_until(lambda: node.ready_pattern in node.log(), "the start", interval=0.001)
            times[count].append(1000 * (time.monotonic() - began))
            assert "trying an older one" not in node.log()
        for count, each in times.items():
            spread = f"{min(each):.0f} to {max(each):.0f}"
            print(f"{count} objects: a start takes {statistics.median(each):.0f} ms ({spread})")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=float, default=10, help="of log; 0 for none (10)")
    parser.add_argument("--segment", type=int, default=1024, help="MiB (1024)")
    parser.add_argument("--buckets", nargs="+", choices=BUCKETS, default=BUCKETS, help="(all)")
    parser.add_argument("--queues", type=int, nargs="*", default=[100, 80_000], help="to compare")
    parser.add_argument("--objects", type=int, nargs="*", default=CATALOGS, help="to start with")
    parser.add_argument("--folder", default="/var/tmp", help="for the stores (/var/tmp)")
    parser.add_argument("--bucket-folder", default="/dev/shm", help="for MinIO's data (/dev/shm)")
    options = parser.parse_args()
    if size := int(options.gib * 2**30):
        if "minio" in options.buckets and shutil.disk_usage(options.bucket_folder).free < size:
            parser.error(f"{options.bucket_folder} has too little room; set --bucket-folder")
        segment = options.segment * MIB
        measure_rates(max(size // segment, 1), segment, options)
    for queues in options.queues:
        count_requests(queues, options.folder)
    if options.objects:
        time_starts(options.objects, options.folder)


if __name__ == "__main__":
    main()
