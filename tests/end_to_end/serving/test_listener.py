"""The server stays reachable, and its probes say when it is not."""

import contextlib
import errno
import os
import resource
import socket
import subprocess
import sys
from pathlib import Path

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tritonclient.grpc import service_pb2, service_pb2_grpc

import sparseops as so

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"
SERVING = health_pb2.HealthCheckResponse.SERVING
# While the file $FAULTS/NAME exists, that function fails with the errno which the file holds.
FAULTS = """
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
static bool Fails(const char* name) {
  char path[4096];
  snprintf(path, sizeof(path), "%s/%s", getenv("FAULTS"), name);
  FILE* file = fopen(path, "r");
  if (!file) return false;
  int error = EIO;
  fscanf(file, "%d", &error);
  fclose(file);
  errno = error;
  return true;
}
using Function = int (*)(long, long, long, long);
#define FAULTY(name) extern "C" int name(long a, long b, long c, long d) { \\
  return Fails(#name) ? -1 : ((Function)dlsym(RTLD_NEXT, #name))(a, b, c, d); }
FAULTY(accept4)
FAULTY(fdatasync)
"""


@pytest.fixture
def faults(tmp_path, monkeypatch):
    """The folder whose files make the system calls of servers fail."""
    library = tmp_path / "faults.so"
    command = ["c++", "-w", "-shared", "-fPIC", "-xc++", "-", "-o", library]
    subprocess.run(command, input=FAULTS, text=True, check=True)
    monkeypatch.setenv("LD_PRELOAD", str(library))
    monkeypatch.setenv("FAULTS", str(tmp_path))
    return tmp_path


class Probes:
    """Asks over a connection that was made beforehand."""

    def __init__(self, front, credentials=None):
        channel = front.channel(credentials)
        self.health = health_pb2_grpc.HealthStub(channel)
        self.triton = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        self.front = front
        assert self.ready() == {True}

    def grpc_ready(self):
        return {
            self.health.Check(health_pb2.HealthCheckRequest()).status == SERVING,
            self.triton.ServerReady(service_pb2.ServerReadyRequest()).ready,
        }

    def ready(self):
        over_http = {self.front.get("/readyz")[0] == 200, self.front.figure("ready") == 1}
        return over_http | self.grpc_ready()

    def alive(self):
        live = self.triton.ServerLive(service_pb2.ServerLiveRequest()).live
        return {self.front.get("/healthz")[0] == 200, live}


def dial(address):
    if not address.startswith("unix:"):
        return socket.create_connection(address.rsplit(":", 1), timeout=120)
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address.removeprefix("unix:"))
    connection.settimeout(120)
    return connection


def descriptors(front):
    return len(os.listdir(f"/proc/{front.server.pid}/fd"))


@pytest.mark.parametrize("kind", ["tcp", "unix", "tls"])
def test_connections_leave_descriptors_for_the_log_and_the_probes(start, tmp_path, wait_for, kind):
    flags, options, credentials = {}, {}, None
    if kind == "unix":
        flags = {"listen": f"unix:{tmp_path}/s"}
    if kind == "tls":
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t"
        names = "-addext subjectAltName=IP:127.0.0.1 -keyout key -out cert"
        subprocess.run(f"{request} {names}".split(), cwd=tmp_path, check=True, capture_output=True)
        flags = {"tls_cert": tmp_path / "cert", "tls_key": tmp_path / "key"}
        options = {"tls": tmp_path / "cert"}
        credentials = grpc.ssl_channel_credentials((tmp_path / "cert").read_bytes())
    front = start(ephemeral=None, data_dir=tmp_path / "data", snapshot_after="1KiB", **flags)
    resource.prlimit(front.server.pid, resource.RLIMIT_NOFILE, (256, 256))
    client, probes = front.connect(retry=False, **options), Probes(front, credentials)
    client.tables()
    with contextlib.ExitStack() as crowd:
        for _ in range(300):
            last = crowd.enter_context(dial(front.server.address))
        assert last.recv(1) == b""
        assert (probes.ready(), probes.alive()) == ({False}, {True})
        assert "256 open files" in front.get("/readyz")[1]
        client.import_table("t", np.ones((4, 1000), np.float32))
        client.write("t", [0], np.zeros((1, 1000), np.float32))
        wait_for(lambda: front.figure("snapshots_total") > 0)
    wait_for(lambda: probes.ready() == {True})
    assert front.connect(**options).tables() == ["t"]
    assert front.figure("snapshot_failures_total") == 0


def test_both_ports_accept_again_after_there_was_no_descriptor_at_all(start, wait_for):
    front = start()
    limits = resource.prlimit(front.server.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(front.server.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    with dial(front.server.metrics_address) as probe, dial(front.server.address):
        probe.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        wait_for(lambda: "Too many open files" in front.server.log)
        resource.prlimit(front.server.pid, resource.RLIMIT_NOFILE, limits)
        assert probe.recv(12) == b"HTTP/1.1 200"
    assert front.connect().tables() == []


def test_it_accepts_again_after_any_error(faults, start, wait_for):
    front = start()
    probes = Probes(front)
    for error in (errno.ENFILE, errno.ENOBUFS, errno.ENOMEM, errno.EPROTO):
        (faults / "accept4").write_text(str(error))
        waiting = front.connect().futures.tables()
        wait_for(lambda: probes.grpc_ready() == {False})
        (faults / "accept4").unlink()
        assert waiting.result() == []
        wait_for(lambda: probes.ready() == {True})


def test_the_soft_limit_of_open_files_is_raised(start):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 1000), hard))
    try:
        front = start()
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert resource.prlimit(front.server.pid, resource.RLIMIT_NOFILE) == (hard, hard)


def test_connections_stay_within_the_memory_limit(start):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 4096:
        pytest.skip("it takes 4,096 open files")
    front = start(memory_limit="256MiB")
    with contextlib.ExitStack() as crowd:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        crowd.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        for _ in range(2000):
            last = crowd.enter_context(dial(front.server.address))
        assert last.recv(1) == b""
        assert descriptors(front) <= 1536 + 1  # 32 KiB each, of the process's 48 MiB
        assert "--memory-limit" in front.get("/readyz")[1]


def test_clients_that_never_speak_or_stop_answering_lose_their_sockets(start):
    front = start()
    idle = front.connect(retry=False)
    idle.tables()
    with dial(front.server.address) as mute, dial(front.server.address) as vanished:
        vanished.sendall(PREFACE)
        for connection in (mute, vanished):
            with contextlib.suppress(ConnectionResetError):
                while connection.recv(4096):
                    pass
    assert idle.tables() == []


def test_a_failed_sync_asks_for_a_restart(faults, start):
    front = start(ephemeral=None, data_dir=faults / "data", exit_code=1)
    client, probes = front.connect(retry=False), Probes(front)
    client.create_table("t", 1)
    watch = probes.health.Watch(health_pb2.HealthCheckRequest(), timeout=60)
    assert next(watch).status == SERVING
    (faults / "fdatasync").touch()
    with pytest.raises(so.Error):
        client.write("t", [0], [[1.0]])
    (faults / "fdatasync").unlink()
    assert (probes.ready(), probes.alive()) == ({False}, {False})
    assert next(watch).status != SERVING
    assert "the log has failed" in front.get("/healthz")[1]


def test_a_full_disk_or_full_memory_leaves_it_ready(start, tmp_path):
    front = start(ephemeral=None, data_dir=tmp_path, memory_limit="64MiB")
    client, probes = front.connect(), Probes(front)
    client.create_table("t", 1000)
    with pytest.raises(so.Error, match="--memory-limit"):
        client.create_table("large", 1000, rows=100_000)
    limits = resource.prlimit(front.server.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(front.server.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
    with pytest.raises(so.Error):
        client.write("t", range(500), np.ones((500, 1000), np.float32))
    assert front.figure("storage_refuses_changes") == 1
    assert (probes.ready(), probes.alive()) == ({True}, {True})
    resource.prlimit(front.server.pid, resource.RLIMIT_FSIZE, limits)


def test_a_name_is_not_shared_with_a_server_on_one_of_its_addresses(start):
    port = start().server.address.rpartition(":")[2]
    with pytest.raises(so.Error, match="in use"):
        start(listen=f"localhost:{port}")


def test_a_unix_socket_replaces_only_a_dead_socket_and_goes_with_the_server(start, tmp_path):
    path = tmp_path / "s"
    path.write_text("mine")
    with pytest.raises(so.Error, match="in use"):
        start(listen=f"unix:{path}")
    assert path.read_text() == "mine"
    path.unlink()
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(path))
    start(listen=f"unix:{path}").server.stop()
    assert not path.exists()


@pytest.mark.parametrize("wildcard", ["0.0.0.0", "[::]"])
def test_a_wildcard_takes_both_ip_versions_on_both_ports(wildcard):
    isolated = ["unshare", "--user", "--map-root-user", "--net"]
    probe = [*isolated, "sh", "-c", "ip link set lo up && ip -6 address | grep -q ::1"]
    if subprocess.run(["env", *probe], capture_output=True).returncode != 0:
        pytest.skip("it takes iproute2, IPv6 and the right to make network namespaces")
    script = """if True:
        import http.client, subprocess, sys, sparseops as so
        subprocess.run("ip link set lo up".split(), check=True)
        any = sys.argv[1]
        so.serve(ephemeral=True, insecure=True, listen=f"{any}:50051", metrics_listen=f"{any}:9464")
        for host in ("127.0.0.1", "[::1]"):
            probe = http.client.HTTPConnection(f"{host}:9464")
            probe.request("GET", "/readyz")
            print(probe.getresponse().status, so.connect(f"{host}:50051").tables())
    """
    environment = {**os.environ, "PYTHONPATH": str(Path(so.__file__).parents[1])}
    command = [*isolated, sys.executable, "-c", script, wildcard]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert result.stdout == "200 []\n" * 2, result.stderr
