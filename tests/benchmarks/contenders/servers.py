"""What it takes to start a server. A peer's serves one workload after another."""

import atexit
import contextlib
import functools
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from ..child import Child

HOST = "127.0.0.1"
_SECONDS_TO_LISTEN = 300

AT_EXIT = contextlib.ExitStack()
atexit.register(AT_EXIT.close)


def new_folder() -> Path:
    return Path(AT_EXIT.enter_context(tempfile.TemporaryDirectory()))


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        return int(probe.getsockname()[1])


@functools.cache
def certificate() -> tuple[str, str]:
    """The files of a self-signed certificate for HOST, and of its key."""
    folder = new_folder()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=bench"
    request += f" -addext subjectAltName=IP:{HOST} -out cert.pem -keyout key.pem"
    subprocess.run(["openssl", *request.split()], cwd=folder, check=True, capture_output=True)
    return str(folder / "cert.pem"), str(folder / "key.pem")


def new_child(core: int) -> Child:
    return AT_EXIT.enter_context(contextlib.closing(Child(core, env={})))


def start_program(core: int, port: int, *command: str | Path) -> None:
    """Returns once the program listens on `port`."""
    log = new_folder() / "log"
    with log.open("w") as output:
        launcher = ["setpriv", "--pdeathsig", "TERM", "taskset", "--cpu-list", str(core)]
        process = subprocess.Popen([*launcher, *command], stdout=output, stderr=output)
    AT_EXIT.enter_context(process)
    AT_EXIT.callback(process.terminate)
    deadline = time.monotonic() + _SECONDS_TO_LISTEN
    while process.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(ConnectionRefusedError), socket.create_connection((HOST, port)):
            return
        time.sleep(0.05)
    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
