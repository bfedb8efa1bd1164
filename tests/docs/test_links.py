"""Links between the pages, and from the sources to the pages."""

import re

import pytest
from manual import PAGES, ROOT, tokens

DOCUMENTS = [*PAGES.values(), ROOT / "CHANGELOG.md"]


def links(path):
    spans = [span for token in tokens(path) for span in token.children or []]
    targets = [span.attrs.get("href") or span.attrs.get("src") for span in spans]
    return [target for target in targets if target and "://" not in target]


def anchors(path):
    """As GitHub makes them from the headings."""
    parsed = tokens(path)
    titles = [parsed[i + 1].content for i, t in enumerate(parsed) if t.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def resolves(source, link):
    name, _, anchor = link.partition("#")
    target = source.parent / name if name else source
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("path", DOCUMENTS, ids=lambda path: path.name)
def test_every_link_resolves(path):
    assert [link for link in links(path) if not resolves(path, link)] == []


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in links(PAGES["README.md"])}
    assert set(PAGES.values()) - listed == {PAGES["README.md"]}


def test_the_pages_that_the_sources_name_exist():
    named = {
        page
        for folder in ROOT.iterdir()
        if folder.is_dir() and folder.name not in ("build", "dist") and folder.name[0] != "."
        for path in folder.rglob("*")
        if path.suffix in (".h", ".cc", ".proto", ".py", ".yaml", ".txt", ".tpl")
        for page in re.findall(r"\bdocs/([\w-]+\.md)", path.read_text())
    }
    assert named
    assert named <= set(PAGES)
