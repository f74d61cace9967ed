"""Frames and one connection of the remoting protocol."""

import base64
import hmac
import json
import re
import select
import socket
import struct
import time
from dataclasses import dataclass, field

RESPONSE, ONEWAY = 1, 2
JAVA_5_3_3 = 479
LANGUAGES = {"JAVA": 0, "CPP": 1, "DOTNET": 2, "PYTHON": 3, "OTHER": 7, "GO": 9, "RUST": 12}
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[{}\[\]:,]|[^\s{}\[\]:,"]+')


class Refused(AssertionError):
    """An answer whose code the caller did not expect."""

    def __init__(self, frame):
        super().__init__(f"code {frame.code}: {frame.remark}")
        self.code, self.remark = frame.code, frame.remark


def parse_fastjson(text):
    """Reads JSON with fastjson's keys. Bare keys become strings, and an object used as a key
    becomes the tuple of its values in key order: (brokerName, queueId, topic) for a queue."""
    tokens = _TOKEN.findall(text.decode() if isinstance(text, bytes) else text)[::-1]

    def items(closer, read):
        while tokens[-1] != closer:
            yield read()
            if tokens[-1] != closer:
                expect(",")
        tokens.pop()

    def expect(token):
        if tokens.pop() != token:
            raise ValueError(f"expected {token!r} in {text!r}")

    def member():
        key = value()
        expect(":")
        return tuple(key[k] for k in sorted(key)) if isinstance(key, dict) else str(key), value()

    def value():
        token = tokens.pop()
        if token == "{":
            return dict(items("}", member))
        if token == "[":
            return list(items("]", value))
        return json.loads(token)

    result = value()
    if tokens:
        raise ValueError(f"text follows the value in {text!r}")
    return result


def as_text(value):
    """Spells a header field or a setting as Java does."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def _sized(length_format, text):
    data = text.encode()
    return struct.pack(length_format, len(data)) + data


def take_sized(length_format, data, at):
    """Returns the length-prefixed bytes at `at`, and the position after them."""
    (size,) = struct.unpack_from(length_format, data, at)
    at += struct.calcsize(length_format)
    return bytes(data[at : at + size]), at + size


@dataclass
class Frame:
    code: int
    fields: dict = field(default_factory=dict)
    body: bytes = field(default=b"", repr=False)
    opaque: int = 0
    flag: int = 0
    remark: str = ""
    version: int = JAVA_5_3_3
    language: str = "JAVA"
    binary: bool = False

    def ok(self, *also):
        """Returns the frame if its code is 0 or one of `also`, and raises Refused if not."""
        if self.code != 0 and self.code not in also:
            raise Refused(self)
        return self

    def json(self):
        return parse_fastjson(self.body)

    def sign(self, account):
        """Signs as the Java client does. `account` is (access key, secret key)."""
        fields = {key: as_text(value) for key, value in self.fields.items() if value is not None}
        fields["AccessKey"] = account[0]
        content = "".join(fields[key] for key in sorted(fields)).encode() + self.body
        digest = hmac.digest(account[1].encode(), content, "sha1")
        self.fields = fields | {"Signature": base64.b64encode(digest).decode()}
        return self

    def encode(self):
        fields = {key: as_text(value) for key, value in self.fields.items() if value is not None}
        header = self._binary_header(fields) if self.binary else self._json_header(fields)
        size = 4 + len(header) + len(self.body)
        return struct.pack(">II", size, self.binary << 24 | len(header)) + header + self.body

    def _json_header(self, fields):
        header = {"code": int(self.code), "extFields": fields, "flag": self.flag}
        header |= {"language": self.language, "opaque": self.opaque, "version": self.version}
        if self.remark:
            header["remark"] = self.remark
        return json.dumps(header, separators=(",", ":"), ensure_ascii=False).encode()

    def _binary_header(self, fields):
        pairs = b"".join(_sized(">H", key) + _sized(">I", value) for key, value in fields.items())
        start = (self.code & 0xFFFF, LANGUAGES[self.language], self.version, self.opaque, self.flag)
        rest = _sized(">I", self.remark) + struct.pack(">I", len(pairs)) + pairs
        return struct.pack(">HBHii", *start) + rest

    @classmethod
    def decode(cls, data):
        """Reads one whole frame, its length included."""
        end = 8 + int.from_bytes(data[5:8], "big")
        read = cls._from_binary if data[4] == 1 else cls._from_json
        frame = read(bytes(data[8:end]))
        frame.body = bytes(data[end:])
        return frame

    @classmethod
    def _from_json(cls, data):
        header = json.loads(data)
        known = ("code", "opaque", "flag", "remark", "version", "language")
        given = {key: header[key] for key in known if header.get(key) is not None}
        return cls(fields=header.get("extFields") or {}, **given)

    @classmethod
    def _from_binary(cls, data):
        code, language, version, opaque, flag = struct.unpack_from(">HBHii", data)
        remark, at = take_sized(">I", data, 13)
        pairs, _ = take_sized(">I", data, at)
        fields, at = {}, 0
        while at < len(pairs):
            key, at = take_sized(">H", pairs, at)
            value, at = take_sized(">I", pairs, at)
            fields[key.decode()] = value.decode()
        name = next((name for name, number in LANGUAGES.items() if number == language), "OTHER")
        return cls(code, fields, b"", opaque, flag, remark.decode(), version, name, True)


class Connection:
    """A blocking connection for one thread. A time-out raises TimeoutError and a close raises
    ConnectionError. Requests may be pipelined: start() several, then finish() each."""

    account = None  # Set it to (access key, secret key) to sign requests.
    default_tls = None  # For a process whose servers all need TLS.

    def __init__(
        self,
        address,
        binary=False,
        version=JAVA_5_3_3,
        language="JAVA",
        timeout=30,
        source=None,
        tls=None,
    ):
        host, port = address.rsplit(":", 1)
        self.address, self.timeout = address, timeout
        self.style = {"binary": binary, "version": version, "language": language}
        self.socket = socket.create_connection(
            (host.strip("[]"), int(port)), timeout, source and (source, 0)
        )
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        tls = self.default_tls if tls is None else tls
        if tls:  # An ssl.SSLContext.
            self.socket = tls.wrap_socket(self.socket, server_hostname=host.strip("[]"))
        self.requests = []  # From the server, not yet taken by next_request().
        self._answers = {}
        self._input = bytearray()
        self._opaque = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def write(self, data):
        self.socket.settimeout(self.timeout)
        self.socket.sendall(data)

    def start(self, code, fields=None, body=b"", oneway=False):
        """Sends a request and returns its opaque. A dict body goes as JSON."""
        if isinstance(body, dict):
            body = json.dumps(body, separators=(",", ":"))
        self._opaque += 1
        frame = Frame(code, fields or {}, as_bytes(body), self._opaque, **self.style)
        frame.flag = ONEWAY if oneway else 0
        if self.account:
            frame.sign(self.account)
        self.write(frame.encode())
        return self._opaque

    def finish(self, opaque, timeout=None):
        self._read_until(lambda: opaque in self._answers, timeout)
        return self._answers.pop(opaque)

    def is_answered(self, opaque, within):
        """Says whether the answer comes within so many seconds, and leaves it for finish()."""
        try:
            self._read_until(lambda: opaque in self._answers, within)
        except TimeoutError:
            return False
        return True

    def has_input(self):
        """Says whether bytes wait in the socket, and reads none."""
        return bool(select.select([self.socket], [], [], 0)[0])

    def call(self, code, fields=None, body=b"", timeout=None):
        """Returns the answer, whatever its code."""
        return self.finish(self.start(code, fields, body), timeout)

    def next_request(self, code=None, timeout=None):
        """Returns the oldest request from the server, or the oldest with this code."""

        def matches():
            return [frame for frame in self.requests if code in (None, frame.code)]

        self._read_until(matches, timeout)
        frame = matches()[0]
        self.requests.remove(frame)
        return frame

    def answer(self, request, code=0, fields=None, body=b""):
        frame = Frame(code, fields or {}, as_bytes(body), request.opaque, RESPONSE, **self.style)
        self.write(frame.encode())

    def _read_until(self, done, timeout):
        deadline = time.monotonic() + (self.timeout if timeout is None else timeout)
        while not done():
            self.socket.settimeout(max(deadline - time.monotonic(), 0.001))
            data = self.socket.recv(1 << 18)
            if not data:
                raise ConnectionError(f"{self.address} closed the connection")
            self._input += data
            self._take_frames()

    def _take_frames(self):
        while len(self._input) >= (size := 4 + int.from_bytes(self._input[:4], "big")):
            frame = Frame.decode(self._input[:size])
            del self._input[:size]
            if frame.flag & RESPONSE:
                self._answers[frame.opaque] = frame
            else:
                self.requests.append(frame)


def as_bytes(body):
    return body.encode() if isinstance(body, str) else body
