"""Real processes and a small remoting client, for cluster tests and benchmarks."""

from .client import Broker, Pulled, Sent
from .cluster import Cluster
from .codes import Request, Response
from .paths import GANTRY, ROOT, SHARED
from .records import Record, decode_records, encode_batch, encode_properties
from .remoting import Connection, Frame, Refused, parse_fastjson
from .waiting import holds_for, wait_until

__all__ = [
    "GANTRY",
    "ROOT",
    "SHARED",
    "Broker",
    "Cluster",
    "Connection",
    "Frame",
    "Pulled",
    "Record",
    "Refused",
    "Request",
    "Response",
    "Sent",
    "decode_records",
    "encode_batch",
    "encode_properties",
    "holds_for",
    "parse_fastjson",
    "wait_until",
]
