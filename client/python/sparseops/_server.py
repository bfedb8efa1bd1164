"""A server as a child process."""

import atexit
import json
import os
import re
import subprocess
import sys
import threading
from collections import deque
from concurrent.futures import Future
from pathlib import Path
from typing import Self

from sparseops._error import Error

_PACKAGE = Path(__file__).parent
_LISTENING = re.compile(r"[^']*\blistening on (.+)")  # Skips quoted text, which is a user's.
_METRICS = re.compile(r"[^']*\bmetrics on (.+)")
_LOG_LINES = 1000


def serve(**flags: object) -> "Server":
    """Starts `sparseops-server` and returns once it is listening, by default on a free local port.

    `max_message_size="1GiB"` stands for `--max-message-size=1GiB`. A list repeats its flag, and
    None leaves it out. The program is $SPARSEOPS_SERVER, or else the one in this package.
    """
    program = os.environ.get("SPARSEOPS_SERVER") or str(_PACKAGE / "sparseops-server")
    if not (os.path.isfile(program) and os.access(program, os.X_OK)):
        raise Error(
            "NOT_FOUND", f"serve: {program!r} is no program; build it or set SPARSEOPS_SERVER"
        )
    arguments = [
        f"--{name.replace('_', '-')}={_text_of(entry)}"
        for name, value in {"listen": "127.0.0.1:0", **flags}.items()
        for entry in (value if isinstance(value, list | tuple) else [value])
        if entry is not None
    ]
    return Server([program, *arguments])


def _text_of(value: object) -> str:
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _message_of(line: str) -> str:
    """The text of a line of the log, in either `log_format`."""
    try:
        return str(json.loads(line)["message"])
    except (ValueError, KeyError, TypeError):
        return line


class Server:
    """A server that `serve` has started.

    It runs until `stop`, the end of its `with` block, or the end of this process.
    """

    def __init__(self, command: list[str]) -> None:
        self.addresses: list[str] = []  # one for each `listen`
        self.metrics_address: str | None = None  # with `metrics_listen`
        self._log: deque[str] = deque(maxlen=_LOG_LINES)
        self._parent = os.getpid()
        self._settled = threading.Event()  # set once it is listening, or has exited
        lists = [word.removeprefix("--listen=") for word in command if word.startswith("--listen=")]
        listeners = max(1, sum(bool(address) for address in ",".join(lists).split(",")))
        started: Future[subprocess.Popen[bytes]] = Future()
        self._watcher = threading.Thread(
            target=self._watch, args=(command, listeners, started), daemon=True
        )
        self._watcher.start()
        self._process = started.result()
        try:
            self._settled.wait()
        except BaseException:
            self.stop(timeout=0)
            raise
        if len(self.addresses) < listeners:
            problem = f"the server exited with code {self.stop()} before it was ready"
            raise Error("FAILED_PRECONDITION", f"serve: {problem}:\n{self.log}")
        atexit.register(self.stop)

    @property
    def address(self) -> str:
        """What to pass to `connect`."""
        return self.addresses[0]

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def log(self) -> str:
        """The last lines that the server wrote."""
        return "\n".join(self._log.copy())

    def stop(self, timeout: float | None = 60) -> int:
        """Sends SIGTERM, and SIGKILL after `timeout` seconds.

        Returns the exit code, or minus the signal that ended it. In a forked child it does nothing.
        """
        if os.getpid() != self._parent:
            return 0
        atexit.unregister(self.stop)
        self._process.terminate()
        self._watcher.join(timeout)
        self._process.kill()
        self._watcher.join()
        return self._process.returncode

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _watch(
        self, command: list[str], listeners: int, started: "Future[subprocess.Popen[bytes]]"
    ) -> None:
        """Starts the server, and reads its log until it exits."""
        # Linux stops the server when the thread that started it ends, and this one outlives it.
        launcher = [sys.executable, "-I", "-S", str(_PACKAGE / "_launch.py"), str(self._parent)]
        try:
            process = subprocess.Popen(
                [*launcher, *command],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C is for the caller to handle
            )
        except (OSError, ValueError) as error:
            started.set_exception(error)
            return
        started.set_result(process)
        assert process.stdout is not None
        with process:
            for raw_line in process.stdout:
                line = raw_line.decode(errors="backslashreplace").rstrip("\n")
                self._log.append(line)
                if self._settled.is_set():
                    continue
                message = _message_of(line)
                if match := _LISTENING.match(message):
                    self.addresses.append(match[1])
                elif match := _METRICS.match(message):
                    self.metrics_address = match[1]
                if len(self.addresses) == listeners:
                    self._settled.set()
        self._settled.set()
