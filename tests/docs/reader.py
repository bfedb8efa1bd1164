"""Follows a page as its reader would, with one shell and one Python interpreter."""

import contextlib
import io
import os
import re
import select
import signal
import socket
import subprocess
import time
from pathlib import Path

from manual import PAGES

_TIMEOUT = 120
# The ports that examples may use: 50051 to 50059 for servers, and 9464 for metrics.
_PORT = re.compile(r"(?<=:)(5005[1-9]|9464)\b")


class Reader:
    """Runs blocks in the current folder. Closing it kills whatever they left in the background."""

    def __init__(self, scratch):
        self._scratch = scratch
        self._log = scratch / "stderr"
        self._ports = {}
        self._servers = set()
        self._names = {"__name__": "__main__"}
        # These variables keep a command that names no address away from the real default port.
        default = self.localize("127.0.0.1:50051")
        variables = {"SPARSEOPS_ADDRESS": default, "SPARSEOPS_LISTEN": default, "TMPDIR": scratch}
        with self._log.open("w") as log:
            self._shell = subprocess.Popen(
                ["bash", "-euo", "pipefail"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=os.environ | variables,
                text=True,
                start_new_session=True,
            )

    def close(self):
        with self._shell, contextlib.suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGKILL)

    def localize(self, text):
        """Moves every address to a free port on loopback."""
        text = _PORT.sub(lambda match: self._free_port(match[0]), text)
        return text.replace("0.0.0.0:", "127.0.0.1:")

    def run(self, block):
        """Returns the block's standard output."""
        text = self.localize(block.text)
        if block.file:
            Path(block.file).write_text(text)
            return ""
        return {"python": self._run_python, "sh": self._run_shell}[block.language](block, text)

    def _run_python(self, block, text):
        # With the blank lines, a traceback shows the right line of the page.
        code = compile("\n" * block.line + text, PAGES[block.page], "exec")
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(code, self._names)
        return output.getvalue()

    def _run_shell(self, block, text):
        script, output = self._scratch / f"{block}.sh", self._scratch / f"{block}.out"
        script.write_text(text)
        command = f"source '{script}' </dev/null >'{output}'; echo $(jobs -p) \"in $PWD\""
        print(command, file=self._shell.stdin, flush=True)
        answered, _, _ = select.select([self._shell.stdout], [], [], _TIMEOUT)
        answer = self._shell.stdout.readline() if answered else ""
        assert answer, f"{block} failed:\n{output.read_text()}\n{self._log.read_text()}"
        jobs, _, folder = answer.removesuffix("\n").partition("in ")
        os.chdir(folder)
        self._await_servers(block, jobs.split())
        return output.read_text()

    def _await_servers(self, block, jobs):
        """Every background job is a server, and a reader goes on once it is listening."""
        self._servers.update(jobs)
        deadline = time.monotonic() + _TIMEOUT
        while (log := self._log.read_text()).count("listening on") < len(self._servers):
            running = all(Path("/proc", pid).exists() for pid in jobs)
            assert running, f"a server of {block} has exited:\n{log}"
            assert time.monotonic() < deadline, f"a server of {block} is not listening:\n{log}"
            time.sleep(0.01)

    def _free_port(self, port):
        while port not in self._ports:
            with socket.create_server(("127.0.0.1", 0)) as free:
                number = str(free.getsockname()[1])
            if number not in self._ports.values():
                self._ports[port] = number
        return self._ports[port]
