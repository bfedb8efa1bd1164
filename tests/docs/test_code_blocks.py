"""Runs the code blocks of the manual. docs/testing.md gives the rules for writing one."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import manual
import pytest
from manual import PAGES, ROOT, Block
from reader import Reader

import sparseops as so

BIN = Path(so.__file__).parents[2] / "bin"
# test_install.py compiles and runs the C++ and CMake of the first two pages. The code of the third
# is quoted from the kernels, which test_adding_an_op.py checks.
CPP_PAGES = ["cpp.md", "programs.md", "adding-an-op.md"]
# A block that starts with one of these programs runs only where the program is installed.
OPTIONAL_TOOLS = ["grpcurl", "perf_analyzer"]
# Pages that need another server program.
SERVERS = {"cuda.md": BIN / "sparseops-server-emulated"}

TAKEN = {
    manual.find(page, start)
    for path in ROOT.glob("tests/**/*.py")
    for page, start in re.findall(r'manual\.take\(\s*"(.+?)",\s*"(.+?)"', path.read_text())
}


def uses_the_run_script(block):
    return block.language == "sh" and re.search(r"^(sudo )?\./run ", block.text, re.M) is not None


def is_left_out(block):
    is_cpp = block.language in ("cpp", "cmake") and block.page in CPP_PAGES
    is_prose = block.language == "text" and not block.file
    return is_prose or is_cpp or block in TAKEN or uses_the_run_script(block)


def blocks_to_run(page):
    return [block for block in manual.blocks(page) if not is_left_out(block)]


def tool_of(block):
    return next((tool for tool in OPTIONAL_TOOLS if block.text.startswith(tool)), None)


def assert_shows(block, output, shown):
    """Spacing does not count, and `...` stands for any text."""
    pattern = ".*".join(re.escape(part) for part in " ".join(shown.split()).split("..."))
    assert re.fullmatch(pattern, " ".join(output.split())), f"{block} printed:\n{output}"


def follow(blocks, reader, tool=None):
    output = ""
    for index, block in enumerate(blocks):
        if tool_of(block) not in (None, tool):
            continue
        if block.language == "output":
            assert_shows(block, output, reader.localize(block.text))
            continue
        if block.file:
            is_used = any(block.file in later.text for later in blocks[index + 1 :])
            assert is_used, f"no block reads the file of {block}"
        else:
            assert block.language in ("python", "sh"), f"no test runs {block}"
        output = reader.run(block)
        if comments := re.findall(r"^ *print\(.*\)  # (.+)", block.text, re.M):
            assert_shows(block, output, " ".join(comments))


@pytest.fixture
def reader(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    monkeypatch.setenv("PATH", f"{BIN}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(Path(so.__file__).parents[1]))
    monkeypatch.setenv("no_proxy", "127.0.0.1,localhost")
    with contextlib.ExitStack() as cleanup:
        # An example may leave its server to stop when Python exits.
        serve = so.serve
        monkeypatch.setattr(so, "serve", lambda **flags: cleanup.enter_context(serve(**flags)))
        yield cleanup.enter_context(contextlib.closing(Reader(tmp_path)))


RUNS = dict.fromkeys((page, tool_of(block)) for page in PAGES for block in blocks_to_run(page))


@pytest.mark.parametrize(("page", "tool"), RUNS, ids=["-".join(filter(None, r)) for r in RUNS])
def test_a_page_runs(page, tool, reader, monkeypatch):
    if tool and not shutil.which(tool):
        pytest.skip(f"{tool} is not on PATH")
    if page in SERVERS:
        monkeypatch.setenv("SPARSEOPS_SERVER", str(SERVERS[page]))
    follow(blocks_to_run(page), reader, tool)


def test_the_run_script_has_the_commands_that_the_pages_give():
    """The tests cannot call ./run, since each of its commands starts a build."""
    usage = subprocess.check_output([ROOT / "run", "help"], text=True)
    commands = set(re.findall(r"^  ([a-z]+) ", usage, re.M))
    for page, path in PAGES.items():
        assert set(re.findall(r"\./run ([a-z]+)", path.read_text())) <= commands, page
        for block in filter(uses_the_run_script, manual.blocks(page)):
            for program, argument, *_ in manual.commands(block.text.replace("sudo ", "")):
                is_script = program == "build/venv/bin/python" and (ROOT / argument).is_file()
                assert program == "./run" or is_script, f"no test runs {program} in {block}"


@pytest.mark.parametrize(
    ("blocks", "complaint"),
    [
        ([("sh", None, "false | cat\ntrue")], "failed"),
        ([("sh", None, "sparseops-server --no-such-flag &")], "has exited"),
        ([("sh", None, "echo 12"), ("output", None, "1")], "printed"),
        ([("python", None, "print(1 + 1)  # 3")], "printed"),
        ([("toml", "unused.toml", "threads = 1")], "no block reads"),
        ([("yaml", None, "shards: 3")], "no test runs"),
    ],
)
def test_a_bad_block_fails(reader, blocks, complaint):
    with pytest.raises(AssertionError, match=complaint):
        follow([Block("README.md", line, *block) for line, block in enumerate(blocks)], reader)
