"""The HTTP ports of nodes and nameservers."""

import base64
import http.client
import json
import re
from typing import NamedTuple

from .servers import Nameserver

SERIES = re.compile(r"^(\w+)\{(.*)\} (\S+)$", re.MULTILINE)
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


class Answer(NamedTuple):
    status: int
    text: str
    headers: dict

    def json(self):
        assert self.status == 200, self
        return json.loads(self.text)


def http_port(server):
    if isinstance(server, Nameserver):
        return int(server.wait_for_log(r"console at https?://.*:(\d+)/")[1])
    return server.port + 2


def request(port, path, method="GET", account=None, headers=None, body=None, tls=None):
    headers = dict(headers or {})
    if account:
        headers["Authorization"] = "Basic " + base64.b64encode(":".join(account).encode()).decode()
    if tls:
        connection = http.client.HTTPSConnection("127.0.0.1", port, timeout=60, context=tls)
    else:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return Answer(response.status, response.read().decode(), dict(response.getheaders()))
    finally:
        connection.close()


def get(server, path, **options):
    return request(http_port(server), path, **options)


def post(server, path, values, account=None, headers=None):
    headers = {"Content-Type": "application/json"} | (headers or {})
    return request(http_port(server), path, "POST", account, headers, json.dumps(values))


class Metrics:
    """One scrape."""

    def __init__(self, server, **options):
        answer = get(server, "/metrics", **options)
        assert answer.status == 200, answer
        self.text = answer.text
        self.series = [
            (name, dict(LABEL.findall(labels)), float(value))
            for name, labels, value in SERIES.findall(self.text)
        ]

    def __call__(self, name, **labels):
        """The sum of the series with these labels, or None if there is none."""
        values = [v for n, has, v in self.series if n == name and labels.items() <= has.items()]
        return sum(values) if values else None
