"""The stream that carries small calls, and the shared memory that carries large tensors."""

import contextlib
import ctypes
import fcntl
import mmap
import os
import queue
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest
from google.protobuf import message_factory

import sparseops as so

MIB = 1 << 20
ROWS = np.arange(1000 * 64, dtype=np.float32).reshape(1000, 64)


class Session:
    """A client that is written from service.proto alone."""

    def __init__(self, front, pool, metadata=()):
        self.request, self.reply, self.tensors = (
            message_factory.GetMessageClass(pool[0].FindMessageTypeByName(f"sparseops.v1.{name}"))
            for name in ("SessionRequest", "SessionReply", "TensorsReply")
        )
        self.outbox = queue.Queue()
        start = front.channel().stream_stream("/sparseops.v1.SparseOps/Session")
        self.replies = start(iter(self.outbox.get, None), metadata=metadata)

    def call(self, **fields):
        return self.send(self.request(**fields).SerializeToString())

    def send(self, envelope):
        self.outbox.put(envelope)
        return self.reply.FromString(next(self.replies))

    def attach(self, *files, wrong_ticket=False):
        offer = self.call().offer
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            sender.connect(b"\0sparseops-" + offer.socket)
            sender.send(b"a stray")
            socket.send_fds(sender, [offer.ticket[::-1] if wrong_ticket else offer.ticket], files)
        return self.call(method="ListTables", attach=True)


@pytest.fixture
def front(start):
    front = start(allow_shared_memory=True, max_message_size="16MiB")
    front.connect().import_table("t", ROWS, optimizer=so.Sgd(1))
    return front


@pytest.fixture
def session(front, pool):
    session = Session(front, pool)
    yield session
    session.outbox.put(None)


@pytest.fixture
def memfd():
    with contextlib.ExitStack() as cleanup:

        def make(flags=os.MFD_ALLOW_SEALING, allocated=MIB):
            cleanup.callback(os.close, file := os.memfd_create("sparseops", flags))
            os.ftruncate(file, MIB)
            os.posix_fallocate(file, 0, allocated)
            return file

        yield make


def regions(pid):
    return Path(f"/proc/{pid}/maps").read_text().count("/memfd:sparseops")


def descriptors(front):
    return len(os.listdir(f"/proc/{front.server.pid}/fd"))


def socket_bytes():
    """What loopback has carried, for every process."""
    [line] = [x for x in Path("/proc/net/dev").read_text().splitlines() if x.split()[0] == "lo:"]
    return int(line.split()[1])


def keys(count):
    return [{"name": "keys", "dtype": "DATA_TYPE_INT64", "shape": [count]}]


def test_each_request_is_a_call_of_its_method(front, session, encode):
    def read(key, **fields):
        message = encode("Read", {"keys": np.int64([key])}, table="t")
        return session.call(method="Read", message=message, **fields)

    assert read(1000).code == grpc.StatusCode.INVALID_ARGUMENT.value[0]
    assert read(3, timeout=-1).code == grpc.StatusCode.DEADLINE_EXCEEDED.value[0]
    assert b"not a number" in read(3, timeout=np.nan).error
    assert b"no method 'Export'" in session.call(method="Export").error
    assert b"not valid protobuf" in session.send(b"\x7a\x05ab").error
    assert b"the limit is 65536" in session.send(b"\x22\x00" * 40_000).error
    reply = session.tensors.FromString(read(3, timeout=np.inf).message)
    assert reply.tensors[0].data == ROWS[3].tobytes()
    assert front.figure("calls_total", method="read") == 4


def test_a_session_gives_no_more_access_than_its_token(start, pool, encode, tmp_path):
    (file := tmp_path / "tokens").write_text("read old\n")
    front = start(token_file=file)
    session = Session(front, pool, [("authorization", "Bearer old")])
    reply = session.call(method="CreateTable", message=encode("CreateTable", name="t"))
    assert reply.code == grpc.StatusCode.PERMISSION_DENIED.value[0]
    assert session.call(method="ListTables").code == 0
    file.write_text("read new\n")
    front.send_signal(signal.SIGHUP, "reloaded")
    with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
        session.call(method="ListTables")


def test_a_restart_between_calls_costs_no_try(start, tmp_path):
    address = f"unix:{tmp_path}/socket"
    client = so.connect(address, retry=False)
    for _ in range(2):
        front = start(listen=address)
        client.create_table("t", 1)
        assert front.server.stop() == 0


def test_shared_memory_is_refused_by_default(start):
    client = start().connect(shared_memory=True)
    with pytest.raises(so.Error, match="--allow-shared-memory") as error:
        client.create_table("t", 1)
    assert error.value.code == "FAILED_PRECONDITION"


@pytest.mark.parametrize("count", [0, 1, 63, 5000, 60_000])
def test_shared_memory_gives_what_the_socket_gives(front, count):
    plain, shared = front.connect(), front.connect(shared_memory=True)
    picks = np.random.default_rng(count).integers(0, 1000, count)
    results = [shared.read("t", picks) for _ in range(3)]
    shared.update("t", picks, np.ones((count, 64), np.float32))
    for result in results:  # later calls have not written over them
        np.testing.assert_array_equal(result, ROWS[picks])
    expected = (ROWS - np.bincount(picks, minlength=1000)[:, None])[picks].astype(np.float32)
    out = np.empty_like(expected)
    for client in (plain, shared, shared):
        np.testing.assert_array_equal(client.lookup("t", picks), expected)
        np.testing.assert_array_equal(client.futures.lookup("t", picks).result(), expected)
        np.testing.assert_array_equal(client.lookup("t", picks, out=out), expected)
        half = client.lookup("t", picks, dtype="float16")
        np.testing.assert_array_equal(half, expected.astype(np.float16))
        values, inverse, _ = client.ops.unique(x=picks)
        np.testing.assert_array_equal(values[inverse], picks)


def test_an_asynchronous_call_does_not_read_its_arrays_after_it_returns(front):
    client, x = front.connect(shared_memory=True), np.empty(50_000, np.float32)
    futures = []
    for i in range(8):
        x[:] = i
        futures.append(client.futures.ops.neg(x=x))
    x[:] = 100
    assert [set(future.result().tolist()) for future in futures] == [{-i} for i in range(8)]


def test_large_tensors_stay_off_the_socket(front):
    client, x = front.connect(shared_memory=True), np.ones(2 * MIB, np.float32)

    def carried():
        before = socket_bytes()
        assert client.ops.neg(x=x)[-1] == -1
        return socket_bytes() - before

    assert min(carried() for _ in range(20)) < MIB


def test_limits_hold_in_shared_memory(front):
    client = front.connect(shared_memory=True)
    with pytest.raises(so.Error, match="--max-message-size"):
        client.ops.reduce_sum(x=np.ones(5 * MIB, np.float32))
    with pytest.raises(so.Error, match=r"\[5000\] = 1000"):
        client.read("t", [0] * 5000 + [1000])


def test_calls_at_once_keep_their_own_numbers(start):
    shards = [start(allow_shared_memory=True, shard=f"{i}/2", max_streams=4) for i in range(2)]
    client = so.connect([shard.server.address for shard in shards], shared_memory=True)
    client.import_table("t", ROWS)

    def check(seed):
        batches = np.random.default_rng(seed).integers(0, 1000, (3, 500))
        futures = [client.futures.read("t", batch) for batch in batches[1:]]
        results = [client.read("t", batches[0]), *(future.result() for future in futures)]
        return np.array_equal(results, ROWS[batches])

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(check, range(200)))


def test_a_client_has_a_bounded_number_of_regions(front):
    client = front.connect(shared_memory=True)
    os.kill(front.server.pid, signal.SIGSTOP)
    futures = [client.futures.read("t", [key]) for key in range(200)]
    os.kill(front.server.pid, signal.SIGCONT)
    np.testing.assert_array_equal([future.result()[0] for future in futures], ROWS[:200])
    assert 1 < regions(front.server.pid) <= 64


def test_a_closed_or_killed_client_leaves_nothing(front, wait_for):
    client = front.connect(shared_memory=True)
    client.tables()
    assert regions(front.server.pid) == 1
    if (child := os.fork()) == 0:
        os._exit(regions("self"))
    assert os.waitpid(child, 0)[1] == 0
    del client
    wait_for(lambda: regions(front.server.pid) == regions("self") == 0)

    before = descriptors(front)
    script = (
        "import sys, sparseops as so\n"
        "client = so.connect(sys.argv[1], shared_memory=True)\n"
        "while True: client.read('t', range(1000))"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(so.__file__).parents[1])}
    command = [sys.executable, "-c", script, front.server.address]
    with subprocess.Popen(command, env=environment) as process:
        try:
            wait_for(lambda: regions(front.server.pid) == 1)
        finally:
            process.kill()
    wait_for(lambda: regions(front.server.pid) == 0 and descriptors(front) <= before)


def test_an_attached_region_cannot_shrink_or_lose_pages(session, memfd):
    file = memfd()
    with mmap.mmap(file, MIB) as region:
        assert session.attach(file).code == 0
        with pytest.raises(PermissionError):
            os.ftruncate(file, 0)
        with pytest.raises(PermissionError):
            region.madvise(mmap.MADV_REMOVE)


def test_only_a_whole_sealed_memfd_is_attached(front, session, memfd, tmp_path):
    session.call(method="ListTables")
    before = descriptors(front)
    assert b"no offer" in session.call(method="ListTables", attach=True).error
    assert b"allows sealing" in session.attach(memfd(flags=0)).error
    assert b"lacks pages" in session.attach(memfd(allocated=4096), memfd(), memfd()).error
    keep_size, size = 1, ctypes.c_long(MIB)
    assert ctypes.CDLL(None).fallocate(hollow := memfd(allocated=4096), keep_size, size, size) == 0
    assert b"lacks pages" in session.attach(hollow).error
    assert b"ticket" in session.attach(memfd(), wrong_ticket=True).error
    fcntl.fcntl(read_only := memfd(), fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE)
    assert b"cannot map" in session.attach(read_only).error
    with (tmp_path / "file").open("wb+") as file:
        assert b"allows sealing" in session.attach(file.fileno()).error
    assert b"no region" in session.call(method="Read", shared=keys(1)).error
    assert regions(front.server.pid) == 0
    assert descriptors(front) <= before


@pytest.mark.parametrize("count", [-1, MIB // 8 + 1, 1 << 62])
def test_a_tensor_must_lie_inside_the_region(session, memfd, count):
    assert session.attach(memfd()).code == 0
    reply = session.call(method="Read", shared=keys(count))
    assert reply.code == grpc.StatusCode.INVALID_ARGUMENT.value[0]
    assert b"tensor 'keys'" in reply.error


def test_keys_that_change_during_the_call_are_checked_as_they_are_used(session, memfd, encode):
    file, done = memfd(), threading.Event()
    shared = np.frombuffer(mmap.mmap(file, MIB), np.int64, 2000)
    assert session.attach(file).code == 0

    def scribble():
        while not done.is_set():
            for key in (7, 1 << 40):
                shared[-1] = key

    def lookup():
        shared[:-1] = 0  # the last result was computed here
        message = encode("Lookup", {"lengths": np.int32([2000])}, features=[{"table": "t"}])
        return session.call(method="Lookup", shared=keys(2000), message=message)

    (writer := threading.Thread(target=scribble)).start()
    try:
        replies = [lookup() for _ in range(50)]
    finally:
        done.set()
        writer.join()
    expected = [(1999 * ROWS[0] + ROWS[key]).tobytes() for key in (0, 7)]
    for reply in replies:
        if reply.code == 0:
            assert session.tensors.FromString(reply.message).tensors[0].data in expected
        else:
            assert str(1 << 40).encode() in reply.error
