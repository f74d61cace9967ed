"""What each release stored opens whole. Never rewrite a fixture: add one for a new format."""

import in_flight
import pytest
from in_flight import managed

FIXTURES = sorted(in_flight.STORES.glob("format-*-in-flight-*"))
MANAGED = sorted(in_flight.STORES.glob("format-*-managed"))


def test_every_format_has_its_fixtures(node):
    newest = int(node.wait_for_log(r"writes record format (\d+)")[1])
    assert [folder.name for folder in FIXTURES] == [
        f"format-{number}-in-flight-{mode}"
        for number in range(1, newest + 1)
        for mode in sorted(in_flight.MODES)
    ]
    assert [each.name for each in MANAGED] == [f"format-{n}-managed" for n in range(2, newest + 1)]


@pytest.mark.parametrize("folder", FIXTURES, ids=lambda folder: folder.name)
def test_a_store_with_every_feature_in_flight_opens_whole(cluster, folder):
    in_flight.check(cluster, folder.name.rsplit("-", 1)[1], folder)


@pytest.mark.parametrize("folder", MANAGED, ids=lambda folder: folder.name)
def test_a_store_with_an_archive_and_accounts_opens_whole(cluster, folder):
    managed.check(cluster, folder)
