"""An object that lives in its own pinned process, which ends when its parent lets go or dies."""

import contextlib
import importlib
import os
import subprocess
import sys
from collections.abc import Mapping
from multiprocessing.connection import Connection, Pipe
from typing import Any


class Child:
    def __init__(self, factory: str, *args: object, core: int, env: Mapping[str, str]) -> None:
        """Starts building `factory`, a "module:name" in `contenders`, and returns at once."""
        self._factory = factory
        self._pipe, far_end = Pipe()
        with far_end:
            command = [sys.executable, "-m", __name__, str(far_end.fileno())]
            self._process = subprocess.Popen(
                ["taskset", "--cpu-list", str(core), *command],
                pass_fds=[far_end.fileno()],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **env},
            )
        self._pipe.send((factory, args))

    def call(self, method: str, *args: object) -> Any:
        try:
            self._pipe.send((method, args))
            return self._pipe.recv()
        except (EOFError, ConnectionError):
            raise RuntimeError(f"{self._factory} died before it finished {method}()") from None

    def close(self) -> None:
        self._pipe.close()
        self._process.wait()


def _serve(pipe: Connection) -> None:
    factory, args = pipe.recv()
    module, name = factory.split(":")
    build = getattr(importlib.import_module(f"{__package__}.contenders.{module}"), name)
    with contextlib.closing(build(*args)) as target, contextlib.suppress(EOFError, ConnectionError):
        while True:
            method, args = pipe.recv()
            pipe.send(getattr(target, method)(*args))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
