"""Apache's policies, as gRPC clients meet them."""

import gzip

import pytest
from harness import wait_until
from harness.access import DELETE_USER, create_account, entry, put_rights, secured_settings
from harness.sdk import OK, grpc, message, receive

GZIP = 2


def test_policies_hold_on_the_master_and_through_a_slave(cluster, sdk):
    cluster.defaults |= secured_settings()
    nodes = cluster.group()
    admin = nodes[0].client
    for topic in "shop-a", "shop-pay", "shop-far", "shop-quiet":
        admin.create_topic(topic, 1)
    shop = create_account(
        admin,
        "shop",
        entry("Topic:shop-*", "Pub,Sub"),
        entry("Topic:shop-pay", "All", "Deny"),
        entry("Topic:shop-far", "All", "Deny", sources=["127.0.0.0/8"]),
        entry("Group:shop-*", "Sub"),
    )
    sdk.producer("shop-a", account=shop).send(message("shop-a", b"signed"))
    assert receive(sdk.simple_consumer("shop-g", "shop-a", account=shop), 1)[0].body == b"signed"
    while sdk.clients:
        sdk.clients.pop().shutdown()

    broken = gzip.compress(bytes(1000))[:-4] + (16 << 20).to_bytes(4, "little")
    for node in nodes:
        client = sdk.bare(node, shop)
        assert client.send("shop-a", b"x", message_id="A").status.code == OK
        for topic in "shop-pay", "shop-far":
            assert client.send(topic, b"x", message_id="A").status.code == 40300
        assert (
            client.receive("other", "shop-a") == client.receive("shop-g", "shop-pay") == (40300, [])
        )
        # Only one who may send learns that the body is broken, so nothing is inflated for others.
        for topic, code in ("shop-a", 40000), ("shop-pay", 40300):
            assert (
                client.send(topic, broken, message_id="A", body_encoding=GZIP).status.code == code
            )

    waiting = client.start(
        "ReceiveMessage",
        group={"name": "shop-g"},
        message_queue={"topic": {"name": "shop-quiet"}},
        long_polling_timeout={"seconds": 20},
        batch_size=1,
        invisible_duration={"seconds": 30},
    )
    polling = {"consumerGroup": "shop-g", "topic": "shop-quiet", "queueId": -1}
    wait_until(lambda: admin.call(200055, polling).ok().fields["pollingNum"] == "1", "the wait")
    put_rights(admin, "shop", entry("Topic:shop-quiet", "Sub", "Deny")).ok()
    admin.send("shop-quiet", "too late")
    assert [answer.status.code for answer in waiting] == [40300]

    stream = client.telemetry(client_type="PRODUCER", publishing={"topics": [{"name": "shop-a"}]})
    next(stream)
    admin.call(DELETE_USER, {"username": "shop"}).ok()
    with pytest.raises(grpc.RpcError) as ended:
        list(stream)
    assert ended.value.code() != grpc.StatusCode.DEADLINE_EXCEEDED
    assert sdk.bare(nodes[1], shop).send("shop-a", b"x", message_id="A").status.code == 40100
