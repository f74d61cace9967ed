"""Commitlog records, batch bodies and properties."""

import struct
import zlib
from dataclasses import dataclass, field

from .remoting import as_bytes, as_text, take_sized

MAGIC_V1, MAGIC_V2, MAGIC_BLANK = 0xDAA320A7, 0xDAA320AB, 0xCBD43194
BORN_HOST_V6, STORE_HOST_V6 = 0x10, 0x20


def crc(data):
    return zlib.crc32(data) & 0x7FFFFFFF


def java_hash(text):
    value = 0
    for (unit,) in struct.iter_unpack(">H", text.encode("utf-16-be")):
        value = (value * 31 + unit) & 0xFFFFFFFF
    return value - (value >> 31 << 32)


def encode_properties(properties):
    """Takes a dict, or text that is already encoded."""
    if isinstance(properties, str):
        return properties
    return "".join(f"{key}\x01{as_text(value)}\x02" for key, value in properties.items())


def decode_properties(data):
    return dict(pair.split("\x01", 1) for pair in data.decode().split("\x02") if "\x01" in pair)


def encode_batch(messages):
    """Each message is a body or a pair (body, properties). As in clients, its CRC field is 0."""
    parts = []
    for message in messages:
        body, properties = message if isinstance(message, tuple) else (message, {})
        body, text = as_bytes(body), encode_properties(properties).encode()
        parts += [struct.pack(">IIIII", 22 + len(body) + len(text), 0, 0, 0, len(body)), body]
        parts += [struct.pack(">H", len(text)), text]
    return b"".join(parts)


@dataclass
class Record:
    topic: str
    queue_id: int
    queue_offset: int
    log_offset: int
    body: bytes
    properties: dict
    body_crc: int
    flag: int
    sys_flag: int
    born_ms: int
    store_ms: int
    reconsume_times: int
    prepared_offset: int
    msg_id: str
    raw: bytes = field(repr=False)

    @classmethod
    def decode(cls, raw):
        start = struct.unpack_from(">IIiiqqiq", raw, 4)
        magic, body_crc, queue_id, flag, queue_offset, log_offset, sys_flag, born_ms = start
        assert magic in (MAGIC_V1, MAGIC_V2), f"a record has the magic {magic:#x}"
        at = 48 + (20 if sys_flag & BORN_HOST_V6 else 8)
        host_format = ">q20siq" if sys_flag & STORE_HOST_V6 else ">q8siq"
        store_ms, host, reconsume_times, prepared_offset = struct.unpack_from(host_format, raw, at)
        body, at = take_sized(">I", raw, at + struct.calcsize(host_format))
        topic, at = take_sized(">B" if magic == MAGIC_V1 else ">H", raw, at)
        properties, at = take_sized(">H", raw, at)
        assert at == len(raw), f"a record of {len(raw)} bytes has fields of {at}"
        return cls(
            topic=topic.decode(),
            queue_id=queue_id,
            queue_offset=queue_offset,
            log_offset=log_offset,
            body=body,
            properties=decode_properties(properties),
            body_crc=body_crc,
            flag=flag,
            sys_flag=sys_flag,
            born_ms=born_ms,
            store_ms=store_ms,
            reconsume_times=reconsume_times,
            prepared_offset=prepared_offset,
            msg_id=f"{host.hex()}{log_offset:016x}".upper(),
            raw=raw,
        )


def decode_records(data):
    """Reads records that stand back to back, as in a pull's answer."""
    records, at = [], 0
    while at < len(data):
        (size,) = struct.unpack_from(">I", data, at)
        records.append(Record.decode(data[at : at + size]))
        at += size
    return records


def read_commitlog(folder):
    """Reads the records in a folder of segments, each up to its first gap or blank marker."""
    records = []
    for path in sorted(folder.glob("[0-9]" * 20)):
        data, at = path.read_bytes(), 0
        while at + 8 <= len(data):
            size, magic = struct.unpack_from(">II", data, at)
            if magic not in (MAGIC_V1, MAGIC_V2):
                break
            records.append(Record.decode(data[at : at + size]))
            at += size
    return records
