#!/usr/bin/env python3
"""What an archive in S3 costs a durable pair, and how fast history is read. MinIO runs on the same
machine, with the bucket in memory. Needs build/gantry (or GANTRY), disk for twice the size, memory
for the size, and a quiet machine."""

import argparse
import json
import os
import shutil
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from harness import Cluster, wait_until
from harness.groups import EVERY_HOUR
from harness.s3 import BUCKET, Minio, PlayedServer, start_s3
from harness.servers import SMALL_STORE
from harness.usage import usage
from harness.web import Metrics

TOPIC, BODY, MIB = "History", 1024, 1 << 20
RECORD = BODY + 230
PART = 8 * MIB
USUAL_SIZES = dict.fromkeys(SMALL_STORE)
FIRST_OBJECTS = f"/objects/{0:020}-"
RELEASE = {"fileReservedTime": 0, "deleteWhen": EVERY_HOUR, "cleanResourceInterval": 100}


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rsplit(")", 1)[1].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def report_cpu(master, **others):
    gib = figure(master, "commitLogMaxOffset") / 2**30
    processes = {"master": master} | others
    spent = ", ".join(f"{name} {cpu_seconds(p) / gib:.1f}" for name, p in processes.items())
    print(f"  CPU seconds a GiB: {spent}", flush=True)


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


def send(cluster, master, size):
    """Returns MiB of log a second."""
    master.client.create_topic(TOPIC, 8, attributes="+reserve.time=100")
    began = time.monotonic()
    bench(cluster, "-s", BODY, "-m", size // RECORD)
    seconds, end = time.monotonic() - began, figure(master, "commitLogMaxOffset")
    print(f"  sends: {end / MIB / seconds:.0f} MiB/s", flush=True)
    return end / MIB / seconds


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


def upload_plainly(s3, master, segment, share, done):
    """Gives the bucket as many bytes as the archive would: that share of each full segment."""
    part, uploaded = os.urandom(PART), 0
    with master.connect() as client:
        while not done.is_set():
            end = int(client.runtime_info()["commitLogMaxOffset"])
            if uploaded >= share * (end - end % segment):
                done.wait(0.2)
                continue
            s3.call("PUT", f"plain/{uploaded}", part)
            uploaded += PART


def send_beside_uploads(size, sizes, share, scratch, bucket_scratch):
    """A pair with no bucket, which loses to MinIO what it would not lose to a remote one."""
    os.sync()
    print("Without a bucket, beside plain uploads of as much")
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        tempfile.TemporaryDirectory(dir=bucket_scratch) as data,
        Cluster(folder) as cluster,
        ThreadPoolExecutor(1) as pool,
    ):
        s3, done = start_s3(cluster, Minio, Path(data)), threading.Event()
        master, slave = cluster.group(**sizes)
        segment = sizes["mappedFileSizeCommitLog"]
        uploads = pool.submit(upload_plainly, s3, master, segment, share, done)
        try:
            rate = send(cluster, master, size)
        finally:
            done.set()
        uploads.result()
        report_cpu(master, slave=slave, MinIO=s3)
        return rate


def measure_rates(size, segment, scratch, bucket_scratch):
    # This script's own connection is silent while the load runs.
    sizes = USUAL_SIZES | {
        "mappedFileSizeCommitLog": segment,
        "serverChannelMaxIdleTimeSeconds": 3600,
    }
    print("Without a bucket")
    with tempfile.TemporaryDirectory(dir=scratch) as folder, Cluster(folder) as cluster:
        master, slave = cluster.group(**sizes)
        alone = send(cluster, master, size)
        report_cpu(master, slave=slave)
    os.sync()
    print(f"With a bucket in {bucket_scratch}")
    with (
        tempfile.TemporaryDirectory(dir=scratch) as folder,
        tempfile.TemporaryDirectory(dir=bucket_scratch) as data,
        Cluster(folder) as cluster,
    ):
        s3 = start_s3(cluster, Minio, Path(data))
        url = f"s3://{BUCKET}/bench"
        master, slave = cluster.group(env=s3.client_env, archiveUrl=url, **sizes)
        heap = PeakHeap(master)
        rate, ended = send(cluster, master, size), time.monotonic()
        behind = Metrics(master)("gantry_bucket_behind_bytes")
        wait_until(
            lambda: Metrics(master)("gantry_bucket_behind_bytes") < segment, "uploads", 600, 0.2
        )
        print(f"  cost {1 - rate / alone:.0%}; {behind / MIB:.0f} MiB behind at the end, and every")
        print(f"  full segment uploaded {time.monotonic() - ended:.0f} s later", flush=True)
        report_cpu(master, slave=slave, MinIO=s3)
        stored = sum(s3.objects("bench/").values()) / figure(master, "commitLogMaxOffset")
        print(f"  the bucket takes {stored:.0%} of the log's size", flush=True)
        read_history(cluster, s3, master, segment)
        print(f"  peak heap {heap.stop():.0f} MiB")
        master.stop()
        began = time.monotonic()
        master.start()
        print(f"  start: {time.monotonic() - began:.2f} s", flush=True)
    beside = send_beside_uploads(size, sizes, stored, scratch, bucket_scratch)
    print(f"  against this, the archive costs {1 - rate / beside:.0%}", flush=True)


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gib", type=float, default=10, help="of log; 0 for none (10)")
    parser.add_argument("--segment", type=int, default=1024, help="MiB (1024)")
    parser.add_argument("--queues", type=int, nargs="*", default=[100, 80_000], help="to compare")
    parser.add_argument("--folder", default="/var/tmp", help="for the stores (/var/tmp)")
    parser.add_argument("--bucket-folder", default="/dev/shm", help="for MinIO's data (/dev/shm)")
    options = parser.parse_args()
    if size := int(options.gib * 2**30):
        if shutil.disk_usage(options.bucket_folder).free < size:
            parser.error(f"{options.bucket_folder} has too little room; set --bucket-folder")
        measure_rates(size, options.segment * MIB, options.folder, options.bucket_folder)
    for queues in options.queues:
        count_requests(queues, options.folder)


if __name__ == "__main__":
    main()
