"""The manual stays short, and what it names exists."""

import re

from harness.paths import ROOT

DOCS = ROOT / "docs"
PAGES = [*ROOT.glob("*.md"), *DOCS.rglob("*.md")]
SOURCE_FOLDERS = ("admin", "cli", "common", "deploy", "ha", "nameserver", "node", "store", "tests")


def prose(page):
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(page):
    """Returns the file and the anchor of each relative link."""
    targets = [t for t in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in t]
    parts = (target.partition("#") for target in targets)
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def test_every_link_and_anchor_exists():
    found = [(page, *link) for page in PAGES for link in links(page)]
    assert found
    broken = [
        f"{page.name}: {target}#{anchor}"
        for page, target, anchor in found
        if not target.exists() or (anchor and anchors(target).count(anchor) != 1)
    ]
    assert broken == []


def test_each_folder_of_pages_has_a_full_table_of_contents():
    for folder, index in ((DOCS, ROOT), (DOCS / "internals", DOCS / "internals")):
        listed = {target for target, _ in links(index / "README.md")}
        assert set(folder.glob("*.md")) - listed - {index / "README.md"} == set()


def test_every_page_that_the_source_names_exists():
    files = [path for name in SOURCE_FOLDERS for path in (ROOT / name).rglob("*") if path.is_file()]
    named = {
        (path.relative_to(ROOT), page.decode())
        for path in files
        if "__pycache__" not in path.parts and "node_modules" not in path.parts
        for page in re.findall(rb"(?<![\w/])docs/[\w/-]+\.md", path.read_bytes())
    }
    assert named
    assert [(path, page) for path, page in named if not (ROOT / page).exists()] == []


def test_the_walkthroughs_name_functions_of_their_files():
    page = (DOCS / "internals" / "walkthroughs.md").read_text()
    places = re.findall(r"`([\w/]+\.c)`: ((?:`\w+`(?:, )?)+)", page)
    assert places
    missing = [
        f"{path}: {name}"
        for path, names in places
        for name in re.findall(r"\w+", names)
        if not re.search(rf"(?m)^\w.*\b{name}\(", (ROOT / path).read_text())
    ]
    assert missing == []


def test_the_users_pages_stay_short():
    pages = [ROOT / "README.md", *(p for p in DOCS.glob("*.md") if p.name != "settings.md")]
    assert sum(len(page.read_text().split()) for page in pages) < 22_000
