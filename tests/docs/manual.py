"""The pages of the manual, and the code blocks in them."""

import functools
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


@dataclass(frozen=True)
class Block:
    page: str
    line: int  # of the opening fence, from 1
    language: str
    file: str | None  # from `title="NAME"` after the language
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


@functools.cache
def tokens(path):
    return MarkdownIt().enable("table").parse(path.read_text())


def blocks(page):
    """A block that is indented instead of fenced has no language."""
    found = []
    for token in tokens(PAGES[page]):
        if token.type in ("fence", "code_block"):
            language, _, options = token.info.partition(" ")
            title = re.fullmatch(r'title="(.+)"', options)
            found.append(Block(page, token.map[0] + 1, language, title and title[1], token.content))
    return found


def find(page, start):
    matches = [block for block in blocks(page) if block.text.startswith(start)]
    assert len(matches) == 1, f"{len(matches)} blocks of {page} start with {start!r}"
    return matches[0]


def take(page, start):
    """The text of a block, for a test that runs it in a setting of its own.

    test_code_blocks.py searches the tests for calls of `manual.take`, and does not run the blocks
    that they name. Both arguments must therefore be string literals.
    """
    return find(page, start).text


def commands(text):
    """The words of each command in a shell block."""
    return [shlex.split(line, comments=True) for line in text.replace("\\\n", "").splitlines()]
