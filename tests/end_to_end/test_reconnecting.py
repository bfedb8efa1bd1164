"""Clients whose servers go silent, or go missing from DNS."""

import contextlib
import re
import socket
import struct
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import numpy as np
import pytest

import sparseops as so

pytestmark = [
    pytest.mark.usefixtures("backend"),
    pytest.mark.parametrize("backend", ["cpu"], indirect=True),
]


class Resolver:
    """A DNS server on loopback, for which every name has the IPv4 addresses in `ips`."""

    def __init__(self):
        self.ips = []
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(("127.0.0.1", 0))
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()

    def address(self, server):
        port = server.address.rpartition(":")[2]
        return f"dns://127.0.0.1:{self._socket.getsockname()[1]}/tables.test.:{port}"

    def close(self):
        self._socket.sendto(b"", self._socket.getsockname())
        self._thread.join()
        self._socket.close()

    def _serve(self):
        while True:
            query, client = self._socket.recvfrom(512)
            if not query:
                return
            question, ips = query[12 : query.index(0, 12) + 5], self.ips
            flags = 0x8180 if ips else 0x8183  # no such name
            ips = ips if question.endswith(b"\0\1\0\1") else []
            header = query[:2] + struct.pack(">5H", flags, 1, len(ips), 0, 0)
            record = struct.pack(">3HIH", 0xC00C, 1, 1, 0, 4)
            answers = b"".join(record + socket.inet_aton(ip) for ip in ips)
            self._socket.sendto(header + question + answers, client)


@pytest.fixture
def resolver():
    with contextlib.closing(Resolver()) as resolver:
        yield resolver


@pytest.fixture
def replicas(serve, tmp_path, w):
    """Three, on one port of 127.0.0.1 to 127.0.0.3."""
    np.save(path := tmp_path / "t.npy", w)
    first = serve(load=f"t={path}")
    others = [first.address.replace(".1:", f".{i}:") for i in (2, 3)]
    return [first, *(serve(load=f"t={path}", listen=address) for address in others)]


@pytest.fixture(params=["list", "name"])
def connect(request, replicas, resolver):
    resolver.ips = ["127.0.0.1", "127.0.0.2", "127.0.0.3"]
    listed = [server.address for server in replicas]
    address = listed if request.param == "list" else [resolver.address(replicas[0])]
    return lambda **options: so.connect([address], **options)


def lookups(server):
    return so.connect(server.address).table_info("t").lookups


def use_all(client, servers):
    before, end = [lookups(server) for server in servers], time.monotonic() + 60
    while any(lookups(server) == count for server, count in zip(servers, before, strict=True)):
        assert time.monotonic() < end
        client.lookup("t", [0])


@pytest.mark.parametrize("reached", [False, True])
def test_a_name_is_found_soon_after_it_is_back(serve, kill, resolver, reached):
    server = serve()
    client = so.connect(resolver.address(server), connect_timeout=None)
    resolver.ips = ["127.0.0.1"] if reached else []
    if reached:
        client.tables()
    resolver.ips = []
    kill(server)
    serve(listen=server.address.replace(".1:", ".2:"))
    call = client.futures.tables()
    # gRPC's own tries come after about 1, 2.6, 5.2, 9.3, 15.8 and 26.3 s.
    with pytest.raises(TimeoutError):
        call.result(18)
    resolver.ips = ["127.0.0.2"]
    assert call.result(4) == []


def test_the_last_address_serves_while_the_name_is_missing(serve, kill, resolver):
    server, resolver.ips = serve(), ["127.0.0.1"]
    client = so.connect(resolver.address(server))
    client.tables()
    resolver.ips = []
    kill(server)
    call = client.futures.tables()
    with pytest.raises(TimeoutError):
        call.result(1.5)
    serve(listen=server.address)
    assert call.result() == []


@pytest.mark.parametrize("silent", [1, 2])
@pytest.mark.parametrize("connected", [False, True])
def test_calls_step_round_silent_replicas(replicas, connect, frozen, w, silent, connected):
    client = connect(timeout=4)
    if connected:
        use_all(client, replicas)
    with contextlib.ExitStack() as silence:
        for server in replicas[:silent]:
            silence.enter_context(frozen(server))
        start = time.monotonic()
        for _ in range(60):
            assert np.array_equal(client.lookup("t", range(4)), w)
        assert time.monotonic() - start < 15  # each that met one would take a second
    use_all(client, replicas)


def test_calls_in_flight_and_exports_step_round_one_too(replicas, connect, frozen, w, tmp_path):
    clients = [connect(timeout=8) for _ in range(2)]
    for client in clients:
        use_all(client, replicas)
    with frozen(replicas[0]):
        calls = [clients[0].futures.lookup("t", range(4)) for _ in range(30)]
        for _ in replicas:
            assert next(clients[1].keys("t")).tolist() == [0, 1, 2, 3]
            clients[1].export_tables("t", tmp_path / "out")
        assert all(np.array_equal(call.result(), w) for call in calls)


def test_an_export_leaves_a_replica_that_falls_silent_in_the_middle(serve, frozen, tmp_path):
    rows = np.random.default_rng(0).random((400_000, 64), np.float32)
    np.save(path := tmp_path / "t.npy", rows)
    servers = [serve(load=f"t={path}", metrics_listen="127.0.0.1:0") for _ in range(2)]
    client = so.connect([[server.address for server in servers]], timeout=8)

    def has_sent(server):
        with contextlib.closing(HTTPConnection(server.metrics_address)) as http:
            http.request("GET", "/metrics")
            return re.search(rb'sent_bytes_total{method="export"} [1-9]', http.getresponse().read())

    with ThreadPoolExecutor(1) as pool:
        export = pool.submit(client.export_tables, "t", tmp_path / "out")
        while not (sending := [server for server in servers if has_sent(server)]):
            assert not export.done() or export.exception() is None
        with frozen(sending[0]):
            export.result()
    assert (tmp_path / "out").stat().st_size > rows.nbytes


def test_a_call_that_every_replica_is_slow_to_answer_succeeds(replicas, connect, frozen, w):
    client = connect()
    use_all(client, replicas)
    with contextlib.ExitStack() as silence:
        for server in replicas:
            silence.enter_context(frozen(server))
        call = client.futures.lookup("t", range(4))
        with pytest.raises(TimeoutError):
            call.result(3.5)
    assert np.array_equal(call.result(), w)
