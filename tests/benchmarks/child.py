"""A pinned process that holds one object at a time, and ends when its parent lets go or dies."""

import contextlib
import importlib
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from multiprocessing.connection import Connection, Pipe
from typing import Any


class Child:
    def __init__(self, core: int, env: Mapping[str, str], leader: bool = False) -> None:
        """A `leader` heads a process group, which can be paused with all the servers in it."""
        self._factory = ""
        self._pipe, far_end = Pipe()
        with far_end:
            command = [sys.executable, "-m", __name__, str(far_end.fileno())]
            self._process = subprocess.Popen(
                ["taskset", "--cpu-list", str(core), *command],
                stdin=subprocess.DEVNULL,
                pass_fds=[far_end.fileno()],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **env},
                process_group=0 if leader else None,
            )

    def load(self, factory: str, *args: object) -> "Child":
        """Starts building `factory`, a "module:name" in `contenders`, and returns at once."""
        self._factory = factory
        self._pipe.send((factory, args))
        return self

    def call(self, method: str, *args: object) -> Any:
        try:
            self._pipe.send((method, args))
            return self._pipe.recv()
        except (EOFError, ConnectionError):
            raise RuntimeError(f"{self._factory} died before it finished {method}()") from None

    @contextlib.contextmanager
    def awake(self) -> Iterator["Child"]:
        """Pauses a leader's group afterwards, since some peers spin while they are idle."""
        self.resume()
        try:
            yield self
        finally:
            os.killpg(self._process.pid, signal.SIGSTOP)

    def resume(self) -> None:
        os.killpg(self._process.pid, signal.SIGCONT)

    def close(self) -> None:
        self._pipe.close()
        self._process.wait()


def _serve(pipe: Connection) -> None:
    target: Any = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            name, args = pipe.recv()
            module, _, factory = name.rpartition(":")
            if module:
                contenders = importlib.import_module(f"{__package__}.contenders.{module}")
                target = getattr(contenders, factory)(*args)
            else:
                pipe.send(getattr(target, name)(*args))
                if name == "close":
                    target = None
    if hasattr(target, "close"):
        target.close()


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
