"""One gRPC call on a socket of the caller's thread, which may be in a network namespace. The gRPC
library would dial from threads of its own."""

import hmac
import socket

import h2.connection
import h2.events

DATE = "20260101T000000Z"


def grpc_heartbeat(address, tls=None, account=None):
    """The answer, unparsed. It ends in OK where the heartbeat was taken."""
    headers = {":method": "POST", ":scheme": "http", ":authority": "x"}
    headers |= {":path": "/apache.rocketmq.v2.MessagingService/Heartbeat"}
    headers |= {"content-type": "application/grpc", "x-mq-client-id": "x", "x-mq-date-time": DATE}
    if account:
        name, secret = account
        signature = hmac.new(secret.encode(), DATE.encode(), "sha1").hexdigest()
        headers["authorization"] = (
            f"MQv2-HMAC-SHA1 Credential={name}, SignedHeaders=x-mq-date-time, Signature={signature}"
        )
    state = h2.connection.H2Connection()
    state.initiate_connection()
    state.send_headers(1, [*headers.items()])
    state.send_data(1, bytes(5), end_stream=True)
    host, port = address.split(":")
    with socket.create_connection((host, port), 30) as plain:
        with tls.wrap_socket(plain, server_hostname=host) if tls else plain as link:
            link.sendall(state.data_to_send())
            while data := link.recv(1 << 16):
                for event in state.receive_data(data):
                    if isinstance(event, h2.events.DataReceived):
                        return event.data
    return b""
