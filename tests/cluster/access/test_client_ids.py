"""A connected client's id belongs to its account."""

import pytest
from harness import Refused, Request, wait_until
from harness.access import ADMIN, RULES, SHOP, acl_settings
from harness.features import lock, unlock

RIVAL = ("rival", "rival-s3cret")
SAME_RIGHTS = f"""\
  - accessKey: {RIVAL[0]}
    secretKey: {RIVAL[1]}
    topicPerms: [Orders=PUB|SUB]
    groupPerms: [billing=SUB, audit=SUB]
"""


@pytest.fixture
def node(cluster):
    node = cluster.node(namesrvAddr="", **acl_settings(cluster.folder, RULES + SAME_RIGHTS))
    node.client.create_topic("Orders")
    return node


def taken():
    return pytest.raises(Refused, match="belongs to another account")


def test_another_account_cannot_take_a_requester_s_replies(node):
    owner, rival = node.connect(SHOP), node.connect(RIVAL)
    owner.heartbeat("caller", producer_group="shops")
    for group in "shops", "others":
        with taken():
            rival.heartbeat("caller", producer_group=group)
    leaving = {"clientID": "caller", "producerGroup": "shops"}
    rival.call(Request.UNREGISTER_CLIENT, leaving).ok()

    properties = {"CORRELATION_ID": "7", "REPLY_TO_CLIENT": "caller"}
    node.connect(ADMIN).start_send("Orders", "pong", 0, properties, Request.SEND_REPLY_MESSAGE_V2)
    assert owner.next_request(Request.PUSH_REPLY_MESSAGE_TO_CLIENT).body == b"pong"

    again = node.connect(SHOP)
    again.heartbeat("caller", producer_group="shops")
    again.close()
    wait_until(lambda: rival.heartbeat("caller", producer_group="others"), "the id to be free")


def test_another_account_cannot_take_a_consumer_s_place_or_locks(node):
    owner, rival = node.connect(SHOP), node.connect(RIVAL)
    owner.heartbeat("worker", "billing", {"Orders": "*"})
    assert lock(owner, "worker", "Orders", [0], "billing") == [0]
    with taken():
        rival.heartbeat("worker", "billing", {"Orders": "*"})
    rival.call(Request.UNREGISTER_CLIENT, {"clientID": "worker", "consumerGroup": "billing"}).ok()
    for change in lock, unlock:
        with taken():
            change(rival, "worker", "Orders", [0], "billing")
    assert owner.consumers("billing") == ["worker"]
    assert lock(rival, "other", "Orders", [0, 1], "billing") == [1]
    # Broadcasting consumers on one host share the id address@DEFAULT.
    rival.heartbeat("worker", "audit", {"Orders": "*"})
