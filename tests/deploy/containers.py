"""Runs images without a container engine, on a network of namespaces with no way out."""

import itertools
import json
import os
import signal
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from commands import run


class Network:
    """Hosts on one bridge. Each host is a command prefix, and they share one /etc/hosts."""

    _serial = itertools.count()

    def __init__(self, folder):
        self.hosts_file = folder / "hosts"
        self._names = {}
        self._namespaces = []
        self._hub = self._add_namespace()
        run("ip", "-n", self._hub, "link", "add", "hub", "up", "type", "bridge")

    def add_host(self, name):
        """A name that is added again moves to a new address, as a pod's does."""
        namespace = self._add_namespace()
        number = len(self._namespaces)
        self._names[name] = f"10.77.0.{number}"
        peer = ["type", "veth", "peer", "eth0", "netns", namespace]
        run("ip", "-n", self._hub, "link", "add", f"port{number}", "up", "master", "hub", *peer)
        run("ip", "-n", namespace, "address", "add", f"{self._names[name]}/24", "dev", "eth0")
        run("ip", "-n", namespace, "link", "set", "eth0", "up")
        lines = [f"{address} {host}\n" for host, address in self._names.items()]
        self.hosts_file.write_text("".join(["127.0.0.1 localhost\n", *lines]))
        return ["ip", "netns", "exec", namespace]

    def add_client(self):
        """A host with this machine's files."""
        view = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", self.hosts_file, "/etc/hosts"]
        return [*self.add_host("client"), *view, "--die-with-parent"]

    def close(self):
        for namespace in self._namespaces:
            run("ip", "netns", "delete", namespace)

    def _add_namespace(self):
        name = f"sparseops-{os.getpid()}-{next(self._serial)}"
        run("ip", "netns", "add", name)
        self._namespaces.append(name)
        run("ip", "-n", name, "link", "set", "lo", "up")
        return name


@dataclass
class Image:
    root: Path
    config: dict  # in Docker's form
    size: int


@dataclass
class Container:
    """Has a read-only root, no capabilities, and its command as process 1."""

    image: Image
    host: list
    log: Path
    mounts: list = field(default_factory=list)  # bwrap's arguments
    environment: dict = field(default_factory=dict)
    user: str = ""  # UID:GID, by default the image's

    def prefix(self, *options):
        config = self.image.config
        variables = dict(entry.split("=", 1) for entry in config["Env"]) | self.environment
        uid, gid = (self.user or config["User"]).split(":")
        return [
            *self.host,
            *["bwrap", *options, "--unshare-pid", "--as-pid-1", "--die-with-parent"],
            *self._read_only_root(),
            *["--chdir", config["WorkingDir"], "--clearenv"],
            *[word for pair in variables.items() for word in ("--setenv", *pair)],
            *["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups", "--no-new-privs"],
            *["--bounding-set=-all", "--pdeathsig=keep"],
        ]

    def start(self, command):
        reader, writer = os.pipe()
        with self.log.open("a") as log:
            self._process = subprocess.Popen(
                list(map(str, [*self.prefix("--info-fd", writer), *command])),
                stdout=log,
                stderr=log,
                pass_fds=[writer],
            )
        os.close(writer)
        with os.fdopen(reader) as information:
            self._pid = json.load(information)["child-pid"]

    def assert_running(self):
        assert self._process.poll() is None, self.log.read_text()

    def stop(self, how=signal.SIGKILL):
        if self._process.poll() is None:
            os.kill(self._pid, how)
        return self._process.wait(timeout=60)

    def _read_only_root(self):
        # Bound entry by entry, so that there is room for mount points that the image lacks.
        for entry in self.image.root.iterdir():
            if entry.is_symlink():
                yield from ["--symlink", entry.readlink(), f"/{entry.name}"]
            else:
                yield from ["--ro-bind", entry, f"/{entry.name}"]
        yield from ["--dev", "/dev", "--proc", "/proc", *self.mounts, "--remount-ro", "/"]
