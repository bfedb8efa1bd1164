"""The code on docs/adding-an-op.md is quoted from ops and tests that the kernel suite runs."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/adding-an-op.md").read_text()
PATH = re.compile(r"`((?:client|kernels|tests)/[^` ]+)`")
BLOCKS = list(re.finditer(r"^```\w*\n(.*?)^```$", PAGE, re.M | re.S))


def without_layout(code):
    return " ".join(code.split())


def test_the_page_has_code():
    assert BLOCKS


@pytest.mark.parametrize("block", BLOCKS, ids=lambda block: block[1].split()[0])
def test_a_block_is_in_the_file_named_last_before_it(block):
    path = PATH.findall(PAGE, 0, block.start())[-1]
    assert without_layout(block[1]) in without_layout((ROOT / path).read_text()), path


def test_every_path_exists():
    assert [path for path in PATH.findall(PAGE) if not (ROOT / path).exists()] == []
