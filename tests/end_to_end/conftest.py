import contextlib
import os
import signal
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import sparseops as so

PACKAGE = Path(so.__file__).parent


@dataclass(frozen=True)
class Backend:
    program: Path
    device: str  # the server's --device, and what its replies must report


# A test that uses `server`, `client` or `serve` runs once for each of these.
BACKENDS = {
    "cpu": Backend(Path(os.environ.get("SPARSEOPS_SERVER", PACKAGE / "sparseops-server")), "cpu"),
    "cuda-emulated": Backend(PACKAGE.parents[1] / "bin/sparseops-server-emulated", "cuda:0"),
}
if "REQUIRE_GPU" in os.environ:
    BACKENDS["cuda-gpu"] = Backend(PACKAGE / "sparseops-server", "cuda:0")


@pytest.fixture(scope="session", params=BACKENDS)
def backend(request):
    return BACKENDS[request.param]


def start(backend, **flags):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARSEOPS_SERVER", str(backend.program))
        ephemeral = None if "data_dir" in flags else True
        return so.serve(**{"ephemeral": ephemeral, "device": backend.device, **flags})


@pytest.fixture(scope="session")
def server(backend):
    """Shared by all tests. Whatever they did to it, it must stop cleanly."""
    with start(backend, threads=4) as server:
        yield server
        assert server.stop() == 0, server.log


@pytest.fixture
def client(server):
    """Of the shared server, which has no tables."""
    client = so.connect(server.address)
    yield client
    for name in client.tables():
        client.drop_table(name)


@pytest.fixture
def serve(backend):
    """Starts servers of the test's own, with the given flags."""
    with contextlib.ExitStack() as servers:
        yield lambda **flags: servers.enter_context(start(backend, **flags))


@pytest.fixture(params=[1, 3], ids=["one server", "three shards"])
def target(request, serve):
    """A client of servers of the test's own."""
    count = request.param
    return so.connect([serve(shard=f"{i}/{count}").address for i in range(count)])


@pytest.fixture
def kill():
    """Ends a server as `kill -9` does."""

    def kill(server):
        os.kill(server.pid, signal.SIGKILL)
        assert server.stop() == -signal.SIGKILL

    return kill


@pytest.fixture
def frozen():
    """A context in which a server does nothing, not even read its sockets."""

    @contextlib.contextmanager
    def freeze(server):
        os.kill(server.pid, signal.SIGSTOP)
        os.waitid(os.P_PID, server.pid, os.WSTOPPED)
        try:
            yield
        finally:
            os.kill(server.pid, signal.SIGCONT)

    return freeze


@pytest.fixture
def refused():
    """A context that must raise an error with this code and each of these words."""

    @contextlib.contextmanager
    def expect(*words, code="INVALID_ARGUMENT"):
        with pytest.raises(so.Error) as caught:
            yield caught
        assert caught.value.code == code, caught.value
        for word in words:
            assert word in str(caught.value)

    return expect


@pytest.fixture
def run_python():
    """Runs a script in a new interpreter, and returns what it printed."""

    def run(script, *arguments, returncode=0):
        result = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(script), *arguments],
            env={**os.environ, "PYTHONPATH": str(PACKAGE.parent)},
            capture_output=True,
            text=True,
            timeout=200,
        )
        assert result.returncode == returncode, result.stderr
        return result.stdout.strip()

    return run


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def w():
    return np.float32([[1, 2], [3, -4], [-5, 6], [7, 8]])


@pytest.fixture
def table(client, w):
    """The name of a table that holds `w`, trained by SGD with a rate of 1."""
    client.create_table("w", dim=2, rows=4, optimizer=so.Sgd(lr=1))
    client.write("w", range(4), w)
    return "w"
