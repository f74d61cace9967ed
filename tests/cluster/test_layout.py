"""The product's includes: they point one way and form no cycle."""

import graphlib
import re
from collections import defaultdict

from harness.paths import ROOT

# A folder may include those of a lower layer.
LAYERS = {"common": 0, "store": 1, "ha": 2, "admin": 3, "nameserver": 3, "node": 3, "cli": 4}

INCLUDES = {
    (path.relative_to(ROOT).as_posix(), header)
    for folder in LAYERS
    for path in (ROOT / folder).rglob("*.[ch]")
    for header in re.findall(r'^\s*#\s*include\s*"(.+?)"', path.read_text(), re.MULTILINE)
}


def find_cycle(edges):
    graph = defaultdict(set)
    for source, target in edges:
        graph[target].add(source)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return " -> ".join(error.args[1])
    return None


def between_folders(includes):
    """Yields the sibling folders at which two paths part.

    The files above sub-folders both wire them together and serve them, so they do not count.
    """
    for source, header in includes:
        parent = ""
        for ours, theirs in zip(source.split("/")[:-1], header.split("/")[:-1], strict=False):
            if ours != theirs:
                yield parent + ours, parent + theirs
                break
            parent += ours + "/"


def test_includes_name_a_header_from_the_root():
    assert {source.split("/")[0] for source, _ in INCLUDES} == set(LAYERS)
    assert [edge for edge in INCLUDES if ".." in edge[1] or not (ROOT / edge[1]).is_file()] == []


def test_dependencies_point_one_way():
    def is_allowed(source, header):
        ours, theirs = source.split("/")[0], header.split("/")[0]
        return ours == theirs or (theirs in LAYERS and LAYERS[theirs] < LAYERS[ours])

    assert [edge for edge in INCLUDES if not is_allowed(*edge)] == []


def test_headers_form_no_cycle():
    assert find_cycle(INCLUDES) is None


def test_sibling_folders_form_no_cycle():
    assert find_cycle(between_folders(INCLUDES)) is None


def test_no_tag_is_defined_twice():
    places = defaultdict(list)
    for folder in LAYERS:
        for path in (ROOT / folder).rglob("*.[ch]"):
            for tag in re.findall(r"\b(?:struct|enum|union) (\w+) \{", path.read_text()):
                places[tag].append(path.relative_to(ROOT).as_posix())
    assert len(places) > 100
    assert {tag: paths for tag, paths in places.items() if len(paths) > 1} == {}


def reached_from(folder):
    """Maps each header that the folder's files include, however indirectly, to who includes it."""
    graph = defaultdict(set)
    for source, header in INCLUDES:
        graph[source].add(header)
    reached = {}
    waiting = [source for source in graph if source.startswith(folder)]
    while waiting:
        source = waiting.pop()
        for header in graph[source] - reached.keys():
            reached[header] = source
            waiting.append(header)
    return reached


def test_the_broker_reaches_no_protocol_and_nothing_else_of_the_node():
    def is_foreign(header):
        of_the_node = header.startswith("node/") and not header.startswith("node/broker/")
        of_a_protocol = header.startswith(("common/remoting/", "common/grpc/"))
        return of_a_protocol or (of_the_node and header != "node/settings.h")

    reached = reached_from("node/broker/")
    assert "ha/settings.h" in reached, "the walk must follow includes through other headers"
    assert {header: source for header, source in reached.items() if is_foreign(header)} == {}
    assert any(map(is_foreign, reached_from("node/remoting/")))


def test_handlers_of_clients_reach_the_broker_only_through_its_operations():
    """Every operation authorizes, so a handler that can do nothing else cannot forget to."""
    handlers = {source for source, header in INCLUDES if header == "node/remoting/handlers.h"}
    assert len(handlers) > 3
    for handler in handlers:
        assert "node/broker/modules.h" not in reached_from(handler), handler


def test_our_own_causes_do_not_pose_as_errno_values():
    """Nothing sets these any more, so a test for one would silently never hold."""
    retired = re.compile(r"system_code [=!]?= (EBADMSG|ERANGE|ENOTSUP|EILSEQ)|system_code = ENOENT")
    paths = [path for folder in LAYERS for path in (ROOT / folder).rglob("*.[ch]")]
    assert [path.name for path in paths if retired.search(path.read_text())] == []


def test_accounts_and_rights_know_no_protocol():
    reached = reached_from("common/auth/")
    assert "common/auth/rules.h" in reached
    assert [header for header in reached if header.startswith("common/remoting/")] == []
