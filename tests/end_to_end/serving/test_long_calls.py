"""No call holds up the others, or outlives its deadline."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import sparseops as so

NATIVE = "/sparseops.v1.SparseOps/"
MIB = 1 << 20
SOON = 5  # seconds; each long call here would take minutes
X = np.ones((4000, 1), np.float64)


def long_sum(p, x, y):
    big = x + y
    return [p.ops.reduce_log_sum_exp(big) for _ in range(1000)]


compute = so.program(long_sum)


@so.program
def read_twice(p, x, y):
    return [p.lookup("busy", [0]), *long_sum(p, x, y), p.lookup("busy", [0])]


@so.program
def train(p, x, y):
    results = long_sum(p, x, y)
    p.update("busy", [0], [[-100.0]])
    return results


def start_long(client, kind):
    if kind == "program":
        return client.futures.run(compute, x=X, y=X.T)
    keys, wide = np.zeros(4_000_000, np.int32), np.ones((1, 65536), np.float32)
    if kind == "lookup":
        client.with_timeout(60).import_table("wide", wide, replace=True)
        return client.futures.lookup("wide", keys, [len(keys)])
    bag = {"weight": wide, "indices": keys, "offsets": np.int32([0])}
    if kind == "op":
        return client.futures.ops.embedding_bag(**bag, mode="sum")
    assert kind == "backward"
    weights = np.ones(len(keys), np.float32)
    return client.futures.ops.embedding_bag_backward(
        **bag, grad=wide, per_sample_weights=weights, mode="sum"
    )


@pytest.fixture
def front(start):
    front = start(threads=2, memory_limit="4GiB")
    for name in ("busy", "other"):
        front.connect().create_table(name, 1, optimizer=so.Sgd(1))
    return front


@pytest.fixture
def running(front, wait_for):
    """Waits until the calls that the block starts have computed for a while."""

    def cpu_ticks():
        fields = Path(f"/proc/{front.server.pid}/stat").read_text().rsplit(")")[-1].split()
        return int(fields[11]) + int(fields[12])

    @contextlib.contextmanager
    def running():
        before = cpu_ticks()
        yield
        wait_for(lambda: cpu_ticks() > before + 40)

    return running


def assert_idle_soon(front):
    end = time.monotonic() + SOON
    while front.figure("calls_in_flight") > 0:
        assert time.monotonic() < end
        time.sleep(0.01)


def assert_others_are_served(front):
    client = front.connect(timeout=SOON, retry=False)
    client.write("other", [1], [[7.0]])
    assert client.lookup("other", [1]).tolist() == [[7]]
    assert (client.lookup("other", np.ones(100_000, np.int64)) == 7).all()
    assert "other" in client.tables()
    health = health_pb2_grpc.HealthStub(front.channel())
    reply = health.Check(health_pb2.HealthCheckRequest(), timeout=SOON)
    assert reply.status == reply.SERVING


@pytest.mark.parametrize("kind", ["program", "lookup", "op", "backward"])
def test_long_calls_hold_up_no_others_and_end_when_cancelled(front, running, kind):
    with running():
        futures = [start_long(front.connect(), kind) for _ in range(3)]
    assert_others_are_served(front)
    assert all(future.cancel() for future in futures)
    assert_idle_soon(front)


def test_a_deadline_ends_a_call_whose_client_says_nothing_more(front, encode):
    front.connect().import_table("wide", np.ones((1, 65536), np.float32))
    tensors = {"keys": np.zeros(4_000_000, np.int32), "lengths": np.int32([4_000_000])}
    lookup = encode("Lookup", tensors, features=[{"table": "wide"}])
    request = encode("Session", method="Lookup", timeout=0.3, message=lookup)
    replies = front.channel().stream_stream(NATIVE + "Session")(iter([request]), timeout=SOON)
    assert b"deadline has passed" in next(replies)


def test_a_call_ends_when_its_client_dies(front, running):
    script = """if True:
        import sys, numpy as np, sparseops as so
        keys = np.zeros(4_000_000, np.int32)
        so.connect(sys.argv[1]).lookup("wide", keys, [len(keys)])
    """
    front.connect().import_table("wide", np.ones((1, 65536), np.float32))
    with python(script, front.server.address), running():
        pass
    assert_idle_soon(front)


@pytest.mark.parametrize("kind", ["program", "op"])
def test_a_stop_ends_programs_and_ops(front, running, kind):
    with running():
        futures = [start_long(front.connect(retry=False), kind) for _ in range(4)]
    assert front.server.stop(timeout=SOON) == 0
    codes = {future.exception().code for future in futures}
    # Each of the ops takes half of the memory, so some may have been refused before the stop.
    assert codes - {"RESOURCE_EXHAUSTED"} == {"UNAVAILABLE"}


def test_calls_that_wait_for_one_table_hold_up_no_others(front, running, wait_for):
    client = front.connect()
    with running():
        program = client.futures.run(train, x=X, y=X.T)
    updates = [client.futures.update("busy", [0], [[-1.0]]) for _ in range(200)]
    wait_for(lambda: front.figure("calls_in_flight") == 201)
    assert_others_are_served(front)
    assert client.with_timeout(SOON).lookup("busy", [0]).tolist() == [[0]]
    assert program.cancel()
    for update in updates:
        update.result()
    assert client.read("busy", [0]).tolist() == [[200]]


def test_a_change_that_waits_for_a_long_read_holds_up_no_lookups(front, running, wait_for):
    client = front.connect()
    with running():
        program = client.futures.run(read_twice, x=X, y=X.T)
    write = client.futures.write("busy", np.arange(1000), np.ones((1000, 1), np.float32))
    wait_for(lambda: front.figure("calls_in_flight") == 2)
    large = [client.futures.lookup("busy", np.zeros(40_000, np.int64)) for _ in range(100)]
    assert_others_are_served(front)
    assert client.with_timeout(SOON).lookup("busy", [0]).tolist() == [[0]]
    assert not write.done()
    assert program.cancel()
    write.result()
    assert all(len(set(lookup.result().ravel())) == 1 for lookup in large)


def test_a_change_ends_at_its_deadline_while_it_waits(front, running, wait_for):
    client = front.connect()
    with running():
        program = client.futures.run(train, x=X, y=X.T)
    with pytest.raises(so.Error, match=r"timeout|deadline"):
        client.with_timeout(0.2).write("busy", [0], [[1.0]])
    wait_for(lambda: front.figure("calls_in_flight") == 1)
    assert program.cancel()
    assert_idle_soon(front)
    assert client.read("busy", [0]).tolist() == [[0]]


@pytest.mark.parametrize("shared_memory", [False, True])
def test_a_read_that_moves_to_another_thread_is_counted_once(start, shared_memory):
    front = start(allow_shared_memory=True)
    client, rows = front.connect(shared_memory=shared_memory), np.arange(8192.0).reshape(2, -1)
    client.create_table("t", 4096)
    client.write("t", [0, 1], rows)

    @so.program
    def late_growth(p, keys, x, y):
        return p.lookup("t", keys), p.ops.reduce_sum(x + y)

    keys = np.arange(6000) % 3
    for _ in range(2):
        assert (client.lookup("t", keys, [6000]) == 2000 * rows.sum(0)).all()
    found, total = client.run(late_growth, keys=[1, 2], x=X[:2000], y=X[:2000].T)
    assert (found[0] == rows[1]).all()
    assert total == 2 * 2000**2
    info = client.table_info("t")
    assert (info.lookups, info.misses) == (12002, 4001)
    assert front.figure("calls_total", method="lookup") == 2


@contextlib.contextmanager
def python(script, *arguments):
    environment = os.environ | {"PYTHONPATH": str(Path(so.__file__).parents[1])}
    command = [sys.executable, "-c", script, *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("unix", [False, True])
def test_a_stopped_client_leaves_memory_for_others(start, wait_for, tmp_path, unix):
    script = """if True:
        import sys, time, numpy as np, sparseops as so
        client = so.connect(sys.argv[1], timeout=None)
        client.lookup("t", [0])
        print(flush=True)
        input()
        futures = [client.futures.lookup("t", np.zeros(n, "i4")) for n in [200] * 30 + [20] * 30]
        time.sleep(0.5)
        print(flush=True)
        input()
    """
    front = start(memory_limit="256MiB", listen=f"unix:{tmp_path}/s" if unix else "127.0.0.1:0")
    client = front.connect(retry=False)
    client.create_table("t", 16384, rows=1, optimizer=so.Sgd(1))
    with python(script, front.server.address) as stopped:
        stopped.stdout.readline()
        os.kill(front.server.pid, signal.SIGSTOP)
        stopped.stdin.write(b"\n")
        stopped.stdin.flush()
        stopped.stdout.readline()
        stopped.send_signal(signal.SIGSTOP)
        os.kill(front.server.pid, signal.SIGCONT)
        wait_for(lambda: front.figure("calls_total", method="lookup") == 61)
        assert 50 * MIB < front.figure("memory_bytes", use="calls") < 130 * MIB
        client.update("t", [0] * 100, np.ones((100, 16384), np.float32))
        assert (client.lookup("t", [0] * 200) == -100).all()


@pytest.mark.parametrize("waits_for", ["request", "reader"])
def test_a_call_that_waits_for_its_client_is_dropped_at_its_deadline(
    front, encode, wait_for, waits_for
):
    front.connect().create_table("wide", 16384, rows=1)
    lookup = encode("Lookup", {"keys": np.zeros(1000, np.int32)}, features=[{"table": "wide"}])
    # grpcio reads no more of a stream than its window until it is asked for a message.
    script = """if True:
        import os, signal, sys, threading, time, grpc
        channel = grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)])
        def requests():
            yield from map(bytes.fromhex, sys.argv[3:])
            threading.Event().wait()
        options = {"timeout": 2, "metadata": [("sparseops-request-bytes", "40000000")]}
        call = channel.stream_stream(sys.argv[2])(requests(), **({} if sys.argv[3:] else options))
        input()
    """
    session = encode("Session", method="Lookup", timeout=2, message=lookup).hex()
    arguments = [NATIVE + "Write"] if waits_for == "request" else [NATIVE + "Session", session]
    with python(script, front.server.address, *arguments) as client:
        wait_for(lambda: front.figure("memory_bytes", use="calls") > 60 * MIB)
        if waits_for == "request":
            client.send_signal(signal.SIGSTOP)
        began = time.monotonic()
        wait_for(lambda: front.figure("memory_bytes", use="calls") < MIB)
        assert time.monotonic() - began < 2 + SOON
