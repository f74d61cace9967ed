"""The settings page and the command behind it."""

from harness.paths import ROOT


def test_the_page_lists_exactly_the_settings_that_exist(cluster):
    page = (ROOT / "docs" / "settings.md").read_text()
    assert page.split("-->\n")[1] == cluster.cli("settings", "--markdown").stdout


def test_a_word_finds_its_settings(cluster):
    found = cluster.cli("settings", "FLUSHDISK").stdout
    assert "flushDiskType=SYNC_FLUSH" in found
    assert "listenPort" not in found
    assert "no setting mentions" in cluster.cli("settings", "zebra", check=False).stderr


def test_retention_finds_what_deletes_messages(cluster):
    found = cluster.cli("settings", "retention").stdout
    for key in (
        "fileReservedTime",
        "deleteWhen",
        "diskMaxUsedSpaceRatio",
        "cleanFileForciblyEnable",
    ):
        assert f"\n{key}=" in found
