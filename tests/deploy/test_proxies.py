"""The server behind real proxies, with the settings that docs/deploy.md gives."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import grpc
import manual
import numpy as np
import pytest
import tritonclient.grpc as triton
from commands import BUILD, run, wait_for

import sparseops as so

NGINX = manual.take("deploy.md", "upstream sparseops")
TRAEFIK = manual.take("deploy.md", "entryPoints:")
TRAEFIK_ROUTES = manual.take("deploy.md", "http:")
NGINX_MAIN = """
daemon off; master_process off; pid nginx.pid; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    include site.conf;
}
"""
TRAEFIK_OFFLINE = "global: {checkNewVersion: false, sendAnonymousUsage: false}\n"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Site:
    """A proxy, and the server behind it."""

    def __init__(self, proxy, folder, cleanup):
        self.program = shutil.which(
            proxy, path=f"{os.environ['PATH']}:/usr/sbin:{BUILD}/nginx/usr/sbin"
        )
        if not self.program:
            pytest.skip(f"{proxy} is not on PATH")
        self.proxy, self.folder, self._cleanup = proxy, folder, cleanup
        self.address, self.ca = f"127.0.0.1:{free_port()}", folder / "tls.crt"
        self._backend = "127.0.0.1:0"
        (folder / "tokens").write_text("admin s3cret\n")
        request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t"
        names = "-addext subjectAltName=DNS:tables -keyout tls.key -out tls.crt"
        run(*request.split(), *names.split(), cwd=folder)

    def start_server(self, **flags):
        files = {"data_dir": self.folder / "data", "token_file": self.folder / "tokens"}
        server = so.serve(listen=self._backend, device="cpu", **files, **flags)
        self.server, self._backend = self._cleanup.enter_context(server), server.address

    def kill_server(self):
        os.kill(self.server.pid, signal.SIGKILL)
        self.server.stop()

    def start_proxy(self, nginx=NGINX):
        if self.proxy == "nginx":
            self._write("site.conf", nginx)
            arguments = ["-p", self.folder, "-e", "stderr", "-c", self._write("main", NGINX_MAIN)]
        else:
            self._write("sparseops.yaml", TRAEFIK_ROUTES)
            arguments = ["--configFile", self._write("traefik.yaml", TRAEFIK + TRAEFIK_OFFLINE)]
        process = self._cleanup.enter_context(subprocess.Popen([self.program, *arguments]))
        self._cleanup.callback(process.kill)
        self.connect(connect_timeout=None).tables()

    def connect(self, **options):
        tls = so.Tls(self.ca, server_name="tables")
        return so.connect(self.address, **{"tls": tls, "token": "s3cret", "timeout": 30} | options)

    def _write(self, name, text):
        text = re.sub(r"/etc/(sparseops|traefik)", str(self.folder), text)
        text = re.sub(r":?\b443\b", self.address, text).replace("127.0.0.1:50051", self._backend)
        (self.folder / name).write_text(text)
        return self.folder / name


@pytest.fixture(params=["nginx", "traefik"])
def bare_site(request, tmp_path):
    with contextlib.ExitStack() as cleanup:
        site = Site(request.param, tmp_path, cleanup)
        site.start_server(max_message_size="16MiB")
        yield site


@pytest.fixture
def site(bare_site):
    bare_site.start_proxy()
    return bare_site


def code_of(call, *arguments, **options):
    with pytest.raises(so.Error) as caught:
        call(*arguments, **options)
    return caught.value.code


@pytest.mark.parametrize("rows", [4, 100_000], ids=["sessions", "plain"])
def test_every_kind_of_call(site, rows):
    client, keys, ones = site.connect(retry=False), np.arange(rows), np.ones((rows, 8), np.float32)
    client.create_table("t", 8, optimizer=so.Sgd(lr=1))
    client.write("t", keys, 3 * ones)
    client.update("t", keys, ones)
    assert (client.futures.lookup("t", keys).result() == 2).all()
    assert (client.ops.add(ones, ones) == 2).all()
    assert client.alter_table("t", max_rows=10**6).size == rows
    assert sorted(np.concatenate(list(client.keys("t")))) == keys.tolist()
    client.delete("t", keys[1:])
    assert client.table_info("t").size == 1
    client.drop_table("t")
    assert client.tables() == []


def test_a_session_may_carry_more_than_a_default_body(site):
    client, values = site.connect(retry=False), np.ones(25_000, np.float32)
    for _ in range(50):
        assert client.ops.add(values, values)[-1] == 2


def test_large_imports_and_exports(site):
    client, path = site.connect(retry=False), site.folder / "t.safetensors"
    rows = np.random.default_rng(0).random((200_000, 64), np.float32)
    for _ in range(2):
        assert client.import_table("t", rows, request_id="repeated").info.version == 1
    client.export_tables("t", path)
    assert client.import_table("u", path).info.size == len(rows)
    assert np.array_equal(client.lookup("u", range(0, len(rows), 999)), rows[::999])


def test_the_servers_refusals_arrive_as_they_are(site):
    client, large = site.connect(retry=False), np.ones((100_000, 8), np.float32)
    client.import_table("t", large[:1])
    assert code_of(client.lookup, "absent", [0]) == "NOT_FOUND"
    assert code_of(client.write, "absent", range(len(large)), large) == "NOT_FOUND"
    assert code_of(client.ops.add, np.ones(5 << 20, np.float32), 1) == "RESOURCE_EXHAUSTED"
    assert code_of(client.export_tables, "absent", site.folder / "out") == "NOT_FOUND"
    for rows in (large[:1], np.tile(large, (20, 1))):
        assert code_of(client.import_table, "t", rows) == "ALREADY_EXISTS"
    stranger = site.connect(token="wrong", retry=False)
    assert code_of(stranger.tables) == "UNAUTHENTICATED"
    assert code_of(stranger.import_table, "u", large) == "UNAUTHENTICATED"


def test_tritons_client(site):
    site.connect().import_table("t", np.float32([[1, 2], [3, 4]]))
    credentials = grpc.ssl_channel_credentials(site.ca.read_bytes())
    options = [("grpc.ssl_target_name_override", "tables"), ("grpc.enable_http_proxy", 0)]
    with triton.InferenceServerClient(
        site.address, creds=credentials, channel_args=options
    ) as client:
        keys = triton.InferInput("keys", [1], "INT64").set_data_from_numpy(np.array([1]))
        result = client.infer("table.t", [keys], headers={"authorization": "Bearer s3cret"})
        assert client.is_server_ready()
    assert result.as_numpy("output").tolist() == [[3, 4]]


def test_what_is_acknowledged_is_applied_once_whenever_the_server_is_killed(site):
    sizes = {"small": 1, "large": 50_000}  # in sessions, and as plain calls
    client, stop = site.connect(), threading.Event()
    acknowledged = dict.fromkeys([*sizes, "imported"], 0)

    def update(name):
        client.update(name, np.arange(sizes[name]), -np.ones((sizes[name], 1), np.float32))

    def replace(name):
        client.import_table(name, np.ones((100_000, 8), np.float32), replace=True)

    def repeat(change, name):
        while not stop.is_set():
            change(name)
            acknowledged[name] += 1

    def await_progress():
        before = dict(acknowledged)
        wait_for(
            lambda: (
                any(writer.done() for writer in writers)
                or all(acknowledged[name] > count + 1 for name, count in before.items())
            )
        )

    for name in sizes:
        client.create_table(name, 1, optimizer=so.Sgd(lr=1))
    with ThreadPoolExecutor(3) as pool:
        writers = [pool.submit(repeat, update if n in sizes else replace, n) for n in acknowledged]
        try:
            for _ in range(5):
                await_progress()
                site.kill_server()
                site.start_server()
            await_progress()
        finally:
            stop.set()
        for writer in writers:
            writer.result()
    applied = {name: client.lookup(name, [0]).item() for name in sizes}
    assert applied | {"imported": client.table_info("imported").version} == acknowledged


def test_a_client_that_only_waits_hears_that_the_server_has_gone(site):
    client = site.connect(retry=False)
    client.futures.tables().result()
    os.kill(site.server.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, site.server.pid, os.WSTOPPED)
    with ThreadPoolExecutor(1) as pool:
        calls = [client.futures.tables(), pool.submit(client.import_table, "t", [[1.0]])]
        wait(calls, timeout=1.5)
        site.kill_server()
        assert [call.exception().code for call in calls] == ["UNAVAILABLE"] * 2


@pytest.mark.parametrize("bare_site", ["nginx"], indirect=True)
def test_a_limit_on_bodies_is_ridden_out_by_sessions(bare_site):
    bare_site.start_proxy(re.sub("client_max_body_size.*", "", NGINX))
    client, keys = bare_site.connect(), np.arange(10_000)
    client.create_table("t", 1, optimizer=so.Sgd(lr=1))
    for _ in range(30):
        client.update("t", keys, -np.ones((len(keys), 1), np.float32))
    assert client.lookup("t", [0]).item() == 30
    with pytest.raises(so.Error, match="from a proxy"):
        bare_site.connect(retry=False).import_table("u", np.ones((100_000, 8), np.float32))
