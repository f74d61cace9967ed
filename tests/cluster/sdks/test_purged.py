"""What a gRPC consumer sees of a purge."""


def test_purged_messages_do_not_come_again_or_become_dead_letters(cluster, node, sdk):
    node.client.create_topic("Orders", 1)
    bare = sdk.bare(node)
    node.client.send_many("Orders", "ab")
    _, (held, _) = bare.receive("g", "Orders", invisible_duration={"nanos": 1_000_000})
    node.client.send_many("Orders", "cd")
    cluster.cli("topic", "purge", "Orders", "--queue", 0, "--offset", 3, "--yes")
    names = {"group": {"name": "g"}, "topic": held.topic}
    handle = held.system_properties.receipt_handle
    bare.call("ForwardMessageToDeadLetterQueue", **names, receipt_handle=handle)
    assert "%DLQ%g" not in node.client.topics()
    assert [message.body for message in bare.receive("g", "Orders")[1]] == [b"d"]
