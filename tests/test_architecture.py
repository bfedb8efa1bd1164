"""The table of folders in docs/architecture.md is true of the C++ includes."""

import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = [
    path.relative_to(ROOT)
    for top in ("client", "common", "kernels", "server")
    for path in (ROOT / top).rglob("*")
    if path.suffix in (".h", ".cc", ".cu", ".cuh")
]
# A public header is included as "sparseops/NAME.h", and any other by its path from the root.
HEADERS = {str(path).split("/include/")[-1]: path for path in SOURCES}


@pytest.fixture(scope="module")
def documented():
    """Each folder of the table, with the folders that it is said to use."""
    page = (ROOT / "docs/architecture.md").read_text()
    table = page[page.index("| Folder |") :].split("\n\n")[0]
    rows = [line.split("|") for line in table.splitlines()[2:]]
    return {row[1].strip(" `"): set(re.findall("`(.+?)`", row[3])) for row in rows}


def folder_of(path, folders):
    # A subfolder without a row counts as part of its parent, unless that is a top-level folder.
    listed = [str(parent) for parent in path.parents if str(parent) in folders]
    assert listed, f"{path.parent} is not in the table"
    assert "/" in listed[0] or listed[0] == str(path.parent), f"{path.parent} is not in the table"
    return listed[0]


@pytest.fixture(scope="module")
def included(documented):
    """Each folder with C++ in it, with the other folders whose headers it includes."""
    graph = {}
    for path in SOURCES:
        names = re.findall(r'^#include "(.+)"', (ROOT / path).read_text(), re.M)
        used = {folder_of(HEADERS[name], documented) for name in names if name in HEADERS}
        folder = folder_of(path, documented)
        graph.setdefault(folder, set()).update(used - {folder})
    return graph


def test_the_table_lists_what_each_folder_includes(documented, included):
    below = {}
    for folder in graphlib.TopologicalSorter(included).static_order():  # raises for a cycle
        below[folder] = included[folder].union(*(below[used] for used in included[folder]))
    # The table leaves out a folder that is reached through another one.
    nearest = {
        folder: used.difference(*(below[other] for other in used))
        for folder, used in included.items()
    }
    assert documented == nearest


def test_no_header_includes_itself():
    graph = {
        name: re.findall(r'^#include "(.+)"', (ROOT / path).read_text(), re.M)
        for name, path in HEADERS.items()
        if path.suffix in (".h", ".cuh")
    }
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(graph)
