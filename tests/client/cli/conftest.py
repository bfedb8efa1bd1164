import json
import os
import subprocess
from pathlib import Path

import pytest

import sparseops as so

PROGRAM = Path(so.__file__).parents[2] / "bin/sparseops"


class Cli:
    """Runs the command against one server."""

    def __init__(self, address):
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("SPARSEOPS_")}
        self.env["SPARSEOPS_ADDRESS"] = address
        self.started = []

    def start(self, *words, env=None, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen(
            [PROGRAM, *map(str, words)], env=self.env | (env or {}), text=True, **pipes | options
        )
        self.started.append(process)
        return process

    def __call__(self, *words, code=0, stdin=None, env=None):
        """Returns what it printed, or its complaint if it is to fail."""
        process = self.start(*words, env=env)
        out, err = process.communicate(stdin, timeout=120)
        assert process.returncode == code, err
        return err if code else out

    def json(self, *words, **options):
        return json.loads(self("--json", *words, **options), parse_constant=pytest.fail)


@pytest.fixture
def server():
    with so.serve(ephemeral=True, device="cpu") as server:
        yield server


@pytest.fixture
def client(server):
    return so.connect(server.address)


@pytest.fixture
def cli(server):
    cli = Cli(server.address)
    yield cli
    for process in cli.started:
        with process:
            process.kill()
