"""Tests from other files again, with the sockets on network loops, as on a machine of many cores.
GANTRY_SETTINGS=networkLoops=3 runs any test so."""

from pathlib import Path

import pytest
from cluster.consuming import test_consuming as consuming
from cluster.sending import test_sending as sending
from cluster.sending import test_transactions as transactions
from cluster.serving import test_refusals as refusals

LOOPS = 3


@pytest.fixture(autouse=True)
def loops(cluster):
    cluster.defaults["networkLoops"] = LOOPS


test_order = sending.test_pipelined_sends_keep_their_order
test_last_words = sending.test_a_send_is_stored_though_its_sender_has_gone
test_largest_body = sending.test_the_longest_topic_and_the_largest_body_are_accepted
test_long_polls = consuming.test_one_message_wakes_every_poller_that_is_still_there
test_unread_answers = consuming.test_unread_answers_to_pulls_take_no_heap
test_stopping = refusals.test_a_stopping_node_which_still_answers_the_sends_under_way
test_overload = refusals.test_overload_slows_senders_down_and_loses_nothing
test_calls_to_clients = transactions.test_the_producer_is_asked_after_the_time_out


def test_clients_are_spread_over_the_loops(node):
    def wake_ups():
        tasks = Path(f"/proc/{node.pid}/task").iterdir()
        ours = sorted(task for task in tasks if (task / "comm").read_text() == "network\n")
        return [int((task / "schedstat").read_text().split()[2]) for task in ours]

    clients, before = [node.connect() for _ in range(LOOPS)], wake_ups()
    for _ in range(50):
        for client in clients:
            client.send("Orders", "hello")
    assert [now - then >= 25 for now, then in zip(wake_ups(), before, strict=True)] == [
        True
    ] * LOOPS
