"""Real S3 servers from conda-forge, a small client, a server whose answers a test decides, and a
stand-in for benchmarks."""

import asyncio
import base64
import hashlib
import hmac
import http.client
import http.server
import json
import select
import shutil
import socket
import threading
import time
import urllib.parse
import zlib
from dataclasses import dataclass
from xml.etree import ElementTree

import rattler

from .maven import run_tool
from .paths import cached
from .process import Process
from .waiting import TIMEOUT, wait_until

MINIO = "minio-server==2025.01.20.14.49.07"
SEAWEEDFS = "seaweedfs==4.18"
ACCESS_KEY, SECRET_KEY = "gantry-tests", "s3cret/of+the-tests"
REGION, BUCKET = "us-east-1", "history"
CRC_HEADER = "x-amz-checksum-crc32"


def conda_programs(package):
    """Returns the folder with a package's programs, which are installed the first time."""

    async def without_micromamba(prefix):
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], [package], virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=False)

    def install(folder):
        if shutil.which("micromamba"):
            channel = ["--override-channels", "-c", "conda-forge"]
            run_tool(["micromamba", "create", "-y", "-p", folder / "env", *channel, package])
        else:
            asyncio.run(without_micromamba(folder / "env"))

    return cached(package.replace("==", "-"), install) / "env" / "bin"


def signed_headers(method, host, path, query):
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers = {"host": host, "x-amz-content-sha256": "UNSIGNED-PAYLOAD", "x-amz-date": stamp}
    names, scope = ";".join(headers), f"{stamp[:8]}/{REGION}/s3/aws4_request"
    lines = [method, path, query, *map(":".join, headers.items()), "", names, "UNSIGNED-PAYLOAD"]
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    key = f"AWS4{SECRET_KEY}".encode()
    for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{stamp}\n{scope}\n{digest}"):
        key = hmac.digest(key, part.encode(), "sha256")
    proof = f"Credential={ACCESS_KEY}/{scope}, SignedHeaders={names}, Signature={key.hex()}"
    return headers | {"authorization": f"AWS4-HMAC-SHA256 {proof}"}


def environment(address):
    keys = {"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY}
    return keys | {"AWS_ENDPOINT_URL": f"http://{address}"}


class S3Server(Process):
    """Has one bucket. `client_env` is what a node or a command needs to reach it."""

    def __init__(self, name, folder, port, host="127.0.0.1"):
        super().__init__(name, folder)
        self.host, self.port, self.address = host, port, f"{host}:{port}"
        self.client_env = environment(self.address)
        self.data = folder / "data"

    def start(self):
        self.data.mkdir(exist_ok=True)
        self.configure()
        self.spawn()

        def takes_objects():
            self.open("PUT", "").read()
            return self.open("PUT", "ready", b"yes").status == 200

        wait_until(takes_objects, f"{self} to start", 120, interval=0.1)
        return self

    def open(self, method, key, body=None, **query):
        path = f"/{BUCKET}/{key}"
        query = urllib.parse.urlencode(sorted(query.items()), quote_via=urllib.parse.quote)
        connection = http.client.HTTPConnection(self.address, timeout=60)
        headers = signed_headers(method, self.address, path, query) | {"connection": "close"}
        connection.request(method, f"{path}?{query}", body, headers)
        return connection.getresponse()

    def call(self, method, key, body=None, **query):
        with self.open(method, key, body, **query) as answer:
            content = answer.read()
        assert answer.status < 300, content
        return content

    def objects(self, prefix):
        """Maps each key to its size."""
        found, more = {}, {"list-type": 2}
        while True:
            page = ElementTree.fromstring(self.call("GET", "", prefix=prefix, **more))
            for entry in page.iterfind("{*}Contents"):
                found[entry.findtext("{*}Key")] = int(entry.findtext("{*}Size"))
            if page.findtext("{*}IsTruncated") != "true":
                return found
            more["continuation-token"] = page.findtext("{*}NextContinuationToken")

    def wait_for_restore_point(self, prefix, since_ms=None, timeout=TIMEOUT):
        """Until one has all that was stored by then, or by now."""
        since_ms = since_ms or time.time() * 1000

        def is_there():
            points = (key for key in self.objects(prefix) if "/points/" in key)
            return any(int(key.rsplit("-", 1)[1]) > since_ms for key in points)

        wait_until(is_there, "a restore point", timeout, interval=0.05)

    def unfinished(self, prefix):
        page = ElementTree.fromstring(self.call("GET", "", prefix=prefix, uploads=""))
        return [entry.findtext("{*}Key") for entry in page.iterfind("{*}Upload")]


class Minio(S3Server):
    def configure(self):
        self.env = {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY}
        self.env |= {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "HOME": self.folder}
        program = conda_programs(MINIO) / "minio"
        self.command = [program, "server", "--quiet", "--address", self.address, self.data]


class SeaweedFs(S3Server):
    def configure(self):
        keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        accounts = {"identities": [{"name": "tests", "credentials": keys, "actions": ["Admin"]}]}
        (self.folder / "s3.json").write_text(json.dumps(accounts))
        self.env = {"HOME": self.folder}
        self.command = [conda_programs(SEAWEEDFS) / "weed", "server", "-s3", f"-dir={self.data}"]
        self.command += [f"-ip={self.host}", f"-ip.bind={self.host}", "-s3.config=s3.json"]
        self.command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=256"]
        self.command += ["-s3.port.iceberg=0", "-volume.max=100"]
        self.command += ["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]
        for index, part in enumerate(("s3", "master", "volume", "filer")):
            port = self.port + 2 * index
            self.command += [f"-{part}.port={port}", f"-{part}.port.grpc={port + 1}"]


def start_s3(cluster, kind=Minio, data=None):
    server = cluster.add(kind, kind.__name__.lower(), cluster.port(above=8))
    server.data = data or server.data
    return server.start()


@dataclass
class Asked:
    method: str
    path: str
    headers: dict  # By names in small letters.
    body: bytes

    @property
    def query(self):
        query = urllib.parse.urlsplit(self.path).query
        return dict(urllib.parse.parse_qsl(query, keep_blank_values=True))

    def pass_to(self, server):
        """Returns a real server's answer."""
        connection = http.client.HTTPConnection(server.address, timeout=60)
        headers = {name: value for name, value in self.headers.items() if name != "expect"}
        try:
            connection.request(self.method, self.path, self.body or None, headers)
            answer = connection.getresponse()
            return answer.status, answer.read(), dict(answer.getheaders())
        finally:
            connection.close()


def s3_error(status, code, extra="", **headers):
    return status, f"<Error><Code>{code}</Code><Message>No.</Message>{extra}</Error>", headers


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def read_body(self, size):
        return self.rfile.read(size)

    def handle_any(self):
        body = self.read_body(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.take(Asked(self.command, self.path, headers, body))
        self.close_connection = answer is None
        if answer is None:
            return
        status, content, headers = (*answer, {})[:3]
        content = content.encode() if isinstance(content, str) else content
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(content)} | headers).items():
            if name != "Transfer-Encoding":
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = handle_any

    def log_message(self, *_):
        pass


class PlayedServer(http.server.ThreadingHTTPServer):
    """On loopback. answer(asked) gives (status, body[, headers]), or None to hang up."""

    handler = _Handler

    def __init__(self, answer, tls=None):
        super().__init__(("127.0.0.1", 0), self.handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.answer, self.asked = answer, []
        self.address = f"127.0.0.1:{self.server_port}"
        self.client_env = environment(self.address)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def take(self, asked):
        self.asked.append(asked)
        return self.answer(asked)

    def handle_error(self, *_):
        """Clients that are killed leave broken connections."""

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _DiscardingHandler(_Handler):
    rbufsize = 0  # So that the socket still has the whole body.

    def read_body(self, size):
        room = bytearray(min(size, DiscardingServer.KEPT_BYTES))
        self.discard(size - len(room), room)
        if room and self.connection.recv_into(room, 0, socket.MSG_WAITALL) < len(room):
            raise ConnectionError
        return room

    def discard(self, size, room):
        """The low-water mark saves a wake-up for each packet, and MSG_TRUNC the copy."""
        while size > 0:
            step = min(size, len(room))
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, step)
            select.select([self.connection], [], [])
            count = self.connection.recv_into(room, step, socket.MSG_TRUNC | socket.MSG_DONTWAIT)
            if count == 0:
                raise ConnectionError
            size -= count
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVLOWAT, 1)


class DiscardingServer(PlayedServer):
    """Stands for a bucket on other machines, whose work costs this one nothing. It receives every
    byte, checks none, and keeps only each object's end, which the archive reads back."""

    KEPT_BYTES = 256 << 10
    handler = _DiscardingHandler

    def __init__(self):
        self.stored, self.uploads = {}, {}  # By key: the size, and the last bytes.
        super().__init__(None)

    def objects(self, prefix):
        stored = self.stored.copy()
        return {key: size for key, (size, _) in stored.items() if key.startswith(prefix)}

    def take(self, asked):
        key = urllib.parse.urlsplit(asked.path).path.removeprefix(f"/{BUCKET}/")
        if not key:
            return 200, self.listing(asked.query)
        if asked.method in ("PUT", "POST"):
            return 200, self.write(key, asked), {"ETag": '"unchecked"'}
        if asked.method == "DELETE" and self.uploads.pop(key, None):
            return 204, ""
        if key not in self.stored:
            return s3_error(404, "NoSuchKey")
        size, end = self.stored[key]
        if asked.method == "HEAD":
            return 200, "", {"Content-Length": size}
        count = asked.headers.get("range", "").removeprefix("bytes=-")
        if not count.isdigit() or min(int(count), size) > len(end):
            return s3_error(501, "NotImplemented")
        end = end[-int(count) :]
        return 206, end, {"Content-Range": f"bytes {size - len(end)}-{size - 1}/{size}"}

    def write(self, key, asked):
        if "uploads" in asked.query:
            root = "InitiateMultipartUploadResult"
            return f"<{root}><UploadId>1</UploadId></{root}>"
        size, end = self.uploads.pop(key, (0, b""))
        if asked.method == "POST":
            self.stored[key] = size, end
            return "<CompleteMultipartUploadResult/>"
        size += int(asked.headers["content-length"])
        files = self.uploads if "partNumber" in asked.query else self.stored
        files[key] = size, (end + asked.body)[-self.KEPT_BYTES :]
        return ""

    def listing(self, query):
        if "uploads" in query:
            return "<ListMultipartUploadsResult/>"
        now = time.strftime("<LastModified>%Y-%m-%dT%H:%M:%SZ</LastModified>", time.gmtime())
        entries = "".join(
            f"<Contents><Key>{key}</Key><Size>{size}</Size>{now}</Contents>"
            for key, size in sorted(self.objects(query.get("prefix", "")).items())
        )
        return f"<ListBucketResult>{entries}</ListBucketResult>"


class DiscardingCrcServer(DiscardingServer):
    """Answers as a server that checks CRCs does, such as AWS's or MinIO. It really checks only a
    body that it has kept whole."""

    def take(self, asked):
        crc = asked.headers.get(CRC_HEADER)
        if not crc:
            return super().take(asked)
        is_whole = len(asked.body) == int(asked.headers["content-length"])
        if is_whole and base64.b64decode(crc) != zlib.crc32(asked.body).to_bytes(4, "big"):
            return s3_error(400, "BadDigest")
        status, content, headers = super().take(asked)
        return status, content, headers | {CRC_HEADER: crc}
