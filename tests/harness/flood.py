"""Sends faster than the ordinary client can: one-way frames from one template."""

import itertools

from .codes import Request
from .remoting import ONEWAY, Frame

NUMBER_DIGITS = 13
SLOT = "#" * NUMBER_DIGITS


def flood(client, topic, numbers, body=SLOT, properties=""):
    """Sends one message for each number, which takes the place of every SLOT in the body and the
    encoded properties. Returns once the node has read them all."""
    fields = {"a": "flood", "b": topic, "c": "TBW102", "d": 4, "e": 0, "i": properties}
    frame = Frame(Request.SEND_MESSAGE_V2, fields, body.encode(), 0, binary=True, flag=ONEWAY)
    parts = frame.encode().split(SLOT.encode())
    numbers = iter(numbers)
    while chunk := list(itertools.islice(numbers, 2000)):
        client.write(b"".join((b"%013d" % number).join(parts) for number in chunk))
    client.runtime_info()
