"""A group's record in the nameserver: compare-and-swap in both stores, and routes from it."""

import base64
import errno
import http.server
import threading
import urllib.error

import pytest
from harness import Refused, Request, Response, wait_until
from harness.etcd import endpoints, start_etcd
from harness.faults import Disk
from harness.nameserving import (
    PlayedBroker,
    RecordSeen,
    address_of,
    group_record,
    read_record,
    start_swap,
    swap_record,
)

OLD_TERM = 604


def embedded(cluster):
    """Returns a nameserver that has not started."""
    nameserver = cluster.nameserver(start=False, enableControllerInNamesrv=True)
    nameserver.settings["controllerStorePath"] = nameserver.store / "controller"
    return nameserver


def serving(nameserver):
    wait_until(lambda: read_record(nameserver.client), "the record store")
    return nameserver


def on_etcd(cluster, members, **settings):
    return serving(cluster.nameserver(etcdEndpoints=endpoints(members), **settings))


def refusal(call, *arguments, **options):
    with pytest.raises(Refused) as raised:
        call(*arguments, **options)
    return raised.value


@pytest.fixture(params=["embedded", "etcd"])
def keeper(request, cluster):
    if request.param == "etcd":
        return on_etcd(cluster, start_etcd(cluster))
    return embedded(cluster).start()


def test_a_swap_wins_only_on_the_stored_version_and_survives_a_kill(keeper):
    client = keeper.client
    assert swap_record(client, group_record(2)).record is None
    assert swap_record(client, group_record(1, op_id=1)).record == group_record(1, op_id=1)
    assert swap_record(client, group_record(1, op_id=2)).record == group_record(1, op_id=1)
    assert swap_record(client, group_record(3)).record == group_record(1, op_id=1)
    before = swap_record(client, group_record(2))
    assert before.record == group_record(2)
    assert read_record(client, "../broker-b").record is None
    assert read_record(serving(keeper.restart(kill=True)).client) == before


def test_bad_swaps_change_nothing(keeper):
    client = keeper.client
    foreign = refusal(swap_record, client, group_record(1), storeId="another")
    assert foreign.code == Response.NO_PERMISSION
    assert "format is 2" in refusal(swap_record, client, group_record(1) | {"format": 2}).remark
    assert "baseVersion" in refusal(swap_record, client, group_record(5), baseVersion=0).remark
    seen = read_record(client)
    assert seen.record is None
    assert swap_record(client, group_record(1), storeId=seen.store_id).record


def test_routes_follow_the_record_also_after_a_restart(keeper):
    old, new = PlayedBroker(keeper, 1), PlayedBroker(keeper, 2)
    swap_record(keeper.client, group_record(1))
    old.register(gantryTerm=1).ok()
    new.register(brokerId=2, gantryTerm=1).ok()
    swap_record(keeper.client, group_record(2, epoch=2, master=2))
    assert keeper.members() == {0: new.address}
    assert old.register(gantryTerm=1).code == OLD_TERM
    assert old.register(gantryTerm=2).code == OLD_TERM

    serving(keeper.restart(kill=True))
    unsure = keeper.client.call(Request.GET_ROUTEINFO_BY_TOPIC, {"topic": "A"})
    assert unsure.code == Response.SYSTEM_ERROR
    old = PlayedBroker(keeper, 1)
    assert old.register(gantryTerm=1).code == OLD_TERM
    old.register(brokerId=1, gantryTerm=2).ok()
    assert keeper.members() == {0: new.address, 1: old.address}
    assert keeper.route("A")
    wait_until(lambda: keeper.route("Other") is None)


def test_nodes_meet_before_there_is_a_record_and_the_master_is_heard_after(cluster):
    nameserver = embedded(cluster).start()
    first, second = nameserver.connect(), nameserver.connect()

    def meeting():
        read_record(first, as_node=1)
        seen = read_record(second, as_node=2)
        return sorted(each["member"]["nodeId"] for each in seen.applicants)

    assert meeting() == meeting() == [1, 2]
    swap_record(first, group_record(1))
    assert read_record(first, as_node=1).master_heard
    wait_until(lambda: not read_record(second, as_node=2).master_heard)
    read_record(first, as_node=1)
    assert read_record(second).master_heard


def test_a_nameserver_without_a_store_says_how_to_set_one(nameserver):
    assert "enableControllerInNamesrv" in refusal(read_record, nameserver.client).remark


def test_an_embedded_swap_is_answered_only_once_it_is_durable(cluster):
    nameserver = embedded(cluster)
    disk = Disk(nameserver, only="controller", power_cuts=True)
    client = nameserver.start().client
    disk.hold_syncs()
    swap = start_swap(client, group_record(1))
    disk.wait_for_held_sync()
    assert not client.is_answered(swap, 0.2)
    disk.heal()
    won = RecordSeen.of(client.finish(swap))

    disk.fail_syncs(errno.EIO)
    assert "Input/output" in refusal(swap_record, client, group_record(2)).remark
    disk.heal()
    assert read_record(client) == won
    disk.cut_power()
    assert read_record(nameserver.start().client) == won


def test_a_locked_or_damaged_embedded_store_stops_start_up(cluster):
    first, second = embedded(cluster).start(), embedded(cluster)
    folder = first.settings["controllerStorePath"]
    assert second.start(wait=False, controllerStorePath=folder).wait() == 1
    assert "locked by another process" in second.log()
    first.stop()
    file = folder / "group-records"
    file.write_bytes(file.read_bytes().replace(b"-", b"+"))
    assert first.start(wait=False).wait() == 1
    assert "checksum" in first.log()


def test_racing_swaps_through_several_nameservers_have_one_winner(cluster):
    members = start_etcd(cluster, 3)
    nameservers = [on_etcd(cluster, [member]) for member in members]
    for version in range(1, 30):
        started = [
            (each.client, start_swap(each.client, group_record(version, version, op_id=op_id)))
            for op_id, each in enumerate(nameservers * 2)
        ]
        answers = [client.finish(opaque) for client, opaque in started]
        stored = wait_until(lambda: read_record(nameservers[0].client)).record
        assert stored["version"] == version
        assert all(RecordSeen.of(each).record == stored for each in answers if each.code == 0)


def test_routes_learn_of_an_election_made_through_another_nameserver(cluster):
    members = start_etcd(cluster)
    used, other = on_etcd(cluster, members), on_etcd(cluster, members)
    separate = on_etcd(cluster, members, etcdKeyPrefix="/separate")
    PlayedBroker(other, 1).register(gantryTerm=1).ok()
    swap_record(used.client, group_record(1, epoch=2, master=2))
    wait_until(lambda: other.members() == {0: address_of(2)})
    assert read_record(separate.client).record is None


def test_swaps_outlive_a_frozen_leader_and_routes_outlive_the_quorum(cluster):
    members = start_etcd(cluster, 3)
    nameserver = on_etcd(cluster, members)
    client = nameserver.client
    PlayedBroker(nameserver, 2).register(brokerId=2, gantryTerm=1).ok()
    members[0].freeze()
    assert wait_until(lambda: swap_record(client, group_record(1, master=2))).record

    members[1].kill()
    assert "etcd at" in refusal(read_record, client).remark
    assert nameserver.members() == {0: address_of(2)}
    members[0].thaw()
    assert wait_until(lambda: swap_record(client, group_record(2))).record == group_record(2)
    members[2].freeze()
    members[0].freeze()
    start_swap(client, group_record(3))
    nameserver.stop()


def test_a_wiped_etcd_is_another_store(cluster):
    (member,) = start_etcd(cluster)
    url = member.url.replace("127.0.0.1", "localhost").upper() + "/ ;"
    nameserver = serving(cluster.nameserver(etcdEndpoints=url))
    before = swap_record(nameserver.client, group_record(1))
    member.wipe()
    member.spawn()
    after = wait_until(lambda: read_record(nameserver.client))
    assert after.record is None
    assert after.store_id != before.store_id

    key = base64.b64encode(b"/gantry/groups/broker-a").decode()
    member.post("/v3/kv/put", {"key": key})
    assert "stored record" in refusal(swap_record, nameserver.client, group_record(1)).remark


@pytest.mark.parametrize(
    ("field", "fault"), [(b'"compare"', "a stale swap"), (b'"mod_revision"', "that are right")]
)
def test_an_etcd_that_ignores_part_of_a_swap_is_not_used(cluster, field, fault):
    (member,) = start_etcd(cluster)

    class Misspeller(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            try:
                answer = member.post_bytes(self.path, body.replace(field, b'"unknown"'))
            except urllib.error.URLError:
                return
            self.send_response(200)
            self.end_headers()
            self.wfile.write(answer)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Misspeller) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        nameserver = cluster.nameserver(etcdEndpoints=f"127.0.0.1:{proxy.server_port}")
        wait_until(lambda: fault in refusal(read_record, nameserver.client).remark)
        proxy.shutdown()
