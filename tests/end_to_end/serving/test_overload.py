import collections
import contextlib
import os
import queue
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import sparseops as so

NATIVE = "/sparseops.v1.SparseOps/"
PUSHBACK = "grpc-retry-pushback-ms"
MIB = 1 << 20


def outcome(call):
    """The code's name, with a star if the server asks for a retry."""
    return call.code().name + "*" * (PUSHBACK in dict(call.trailing_metadata()))


def wide_table(client):
    client.import_table("t", np.ones((1024, 4096), np.float32), optimizer=so.Sgd(1))


def costly(encode, kind, count):
    tensors = {"keys": np.arange(count, dtype=np.int32) % 1024, "lengths": np.int32([count])}
    if kind == "Update":
        tensors["grad"] = np.zeros((1, 4096), np.float32)
    return encode(kind, tensors, features=[{"table": "t"}])


def fill(client):
    """Takes all the memory that tables can have."""
    client.create_table("small", 256, rows=16)
    for power in range(16, -1, -1):
        with contextlib.suppress(so.Error):
            client.create_table(f"ballast{power}", 256, rows=1 << power)


@pytest.mark.parametrize(
    ("kind", "keys", "name"),
    [
        ("Lookup", 500, "small reads"),
        ("Lookup", 70000, "large reads"),
        ("Update", 20000, "changes"),
    ],
)
def test_a_full_queue_pushes_back(start, encode, kind, keys, name):
    front = start(threads=1, max_queue=2)
    wide_table(front.connect())
    send, request = front.channel().unary_unary(NATIVE + kind), costly(encode, kind, keys)
    send(request)
    os.kill(front.server.pid, signal.SIGSTOP)  # so that they all arrive at once
    calls = [send.future(request, timeout=60) for _ in range(40)]
    time.sleep(0.1)
    os.kill(front.server.pid, signal.SIGCONT)
    assert {outcome(call) for call in calls} == {"OK", "RESOURCE_EXHAUSTED*"}
    refusals = {call.details() for call in calls if call.exception()}
    assert f"{kind.lower()}: the queue of {name} is full, with 2 calls (--max-queue)" in refusals
    if kind == "Update":
        assert front.connect().table_info("t").step == 1 + sum(not c.exception() for c in calls)


def test_calls_that_would_be_late_are_not_computed(start, encode, wait_for):
    front = start(threads=1)
    wide_table(front.connect())
    send = front.channel().unary_unary(NATIVE + "Lookup")
    request = costly(encode, "Lookup", 20_000)
    began = time.monotonic()
    for _ in range(10):
        send(request)
    ten_calls = time.monotonic() - began
    calls = [send.future(request, timeout=ten_calls) for _ in range(100)]
    assert {outcome(call) for call in calls} <= {"OK", "RESOURCE_EXHAUSTED*", "DEADLINE_EXCEEDED"}
    wait_for(lambda: front.figure("calls_in_flight") == 0)
    assert front.figure("compute_seconds_count", method="lookup") < 100


def test_a_lookup_overtakes_queued_training(start, encode, wait_for):
    front = start(threads=1)
    client = front.connect()
    wide_table(client)
    client.create_table("other", 1)
    send, request = front.channel().unary_unary(NATIVE + "Update"), costly(encode, "Update", 20_000)
    calls = [send.future(request, timeout=60) for _ in range(60)]
    wait_for(lambda: front.figure("calls_queued", queue="changes") > 10)
    client.lookup("other", [0])
    assert client.table_info("t").step < 60
    assert {outcome(call) for call in calls} == {"OK"}


def test_full_tables_leave_room_for_lookups_exports_and_drops(start, tmp_path):
    front = start(memory_limit="160MiB")
    client = front.connect(retry=False)
    fill(client)
    assert (
        front.figure("table_memory_limit_bytes") - front.figure("memory_bytes", use="tables") < MIB
    )
    assert client.lookup("small", [0] * 2048).shape == (2048, 256)
    client.export_tables(["small"], tmp_path / "small.safetensors")
    client.drop_table("ballast16")
    assert client.lookup("small", [0] * 32768).shape == (32768, 256)


def test_a_call_that_can_never_fit_is_refused_for_good(start, encode):
    front = start(memory_limit="160MiB")
    fill(front.connect())
    send, before = front.channel().unary_unary(NATIVE + "Lookup"), front.memory("VmHWM")
    request = encode(
        "Lookup",
        {"keys": np.zeros(0, np.int64), "lengths": np.zeros(100_000, np.int32)},
        features=[{"table": "small"}],
    )
    announced = [("sparseops-request-bytes", str(100 * MIB))]
    for call in (send.future(request), send.future(b"", metadata=announced)):
        assert outcome(call) == "RESOURCE_EXHAUSTED"
        assert f"{160 * MIB} (--memory-limit)" in call.details()
    assert front.memory("VmHWM") - before < 50 * MIB  # the reply would have 100


def test_memory_that_other_calls_hold_is_a_momentary_refusal(start, encode, wait_for):
    front = start(memory_limit="160MiB")
    channel, requests = front.channel(), queue.SimpleQueue()
    announced = [("sparseops-request-bytes", str(40 * MIB))]
    slow = channel.stream_unary(NATIVE + "Write").future(
        iter(requests.get, None), metadata=announced
    )
    wait_for(lambda: front.figure("memory_bytes", use="calls") >= 80 * MIB)

    create = encode("CreateTable", name="t", spec={"dim": 256, "rows": 64 << 10})
    for method, request, metadata in [("Write", b"", announced), ("CreateTable", create, [])]:
        call = channel.unary_unary(NATIVE + method).future(request, metadata=metadata)
        assert outcome(call) == "RESOURCE_EXHAUSTED*"
        assert "--memory-limit" in call.details()
    assert front.connect(retry=False).tables() == []

    slow.cancel()
    requests.put(None)
    front.connect().create_table("t", 256, rows=64 << 10)


def test_a_burst_of_large_requests_stays_inside_the_limit(start):
    front = start(memory_limit="256MiB")
    client, x = front.connect(), np.ones(4 * MIB, np.float32)
    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(lambda _: client.ops.neg(x=x)[-1] == -1, range(32)))
    assert front.memory("VmHWM") <= 256 * MIB


def test_memory_goes_back_after_tables_and_a_burst(start, wait_for):
    front = start(threads=2)
    client, rows = front.connect(), np.ones((16384, 128), np.float32)  # 8 MiB
    first_cycle = None
    for _ in range(3):
        client.create_table("t", 128)
        for part in range(8):
            client.write("t", np.arange(len(rows)) + part * len(rows), rows)
        client.drop_table("t")
        first_cycle = first_cycle or front.memory("VmRSS")
    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(lambda _: client.ops.neg(x=rows)[-1, -1] == -1, range(32)))
    wait_for(lambda: front.figure("memory_bytes") == 0)
    wait_for(lambda: front.memory("VmRSS") < first_cycle + 64 * MIB)


def test_cancelled_calls_leave_nothing_in_flight(start, encode, wait_for):
    front = start()
    client, rng = front.connect(), np.random.default_rng(0)
    client.create_table("t", 1, rows=2, optimizer=so.Sgd(1))
    tensors = {"keys": np.int64([0, 1]), "lengths": np.int32([2]), "grad": np.float32([[-1]])}
    request = encode("Update", tensors, features=[{"table": "t"}])
    send, codes = front.channel().unary_unary(NATIVE + "Update"), collections.Counter()
    send(request)
    for timeouts in rng.uniform(0, 0.005, (200, 10)):
        codes.update(outcome(call) for call in [send.future(request, t) for t in timeouts])
    wait_for(lambda: front.figure("calls_in_flight") == 0)
    wait_for(lambda: front.figure("memory_bytes", use="calls") == 0)
    [[first], [second]] = client.read("t", [0, 1]) - 1
    assert codes["OK"] <= first == second <= 2000


@pytest.mark.parametrize(
    "path", [NATIVE + "Export", "/inference.GRPCInferenceService/ModelStreamInfer"]
)
def test_open_streams_are_bounded(start, wait_for, path):
    front = start(max_streams=2)
    channel, end = front.channel(), threading.Event()

    def idle_stream():
        return channel.stream_stream(path)(iter(lambda: end.wait() and None, None))

    streams = [idle_stream(), idle_stream()]
    wait_for(lambda: front.figure("open_streams") == 2)
    refused = idle_stream()
    assert outcome(refused) == "RESOURCE_EXHAUSTED*"
    assert "--max-streams" in refused.details()
    assert front.connect().tables() == []
    for stream in streams:
        stream.cancel()
    end.set()
    wait_for(lambda: front.figure("open_streams") == 0)


def test_no_update_is_lost_or_repeated_when_connections_age(start):
    front = start(max_connection_age=0.1)
    client, calls, end = front.connect(), 0, time.monotonic() + 1
    client.create_table("t", 1, rows=1, optimizer=so.Sgd(1))
    states = []
    front.channel().subscribe(states.append, try_to_connect=True)
    while time.monotonic() < end or states[-1] == grpc.ChannelConnectivity.READY:
        client.update("t", [0], np.float32([[-1]]))
        calls += 1
        assert time.monotonic() < end + 60, "the connection was never closed"
    assert grpc.ChannelConnectivity.READY in states
    assert client.read("t", [0]).tolist() == [[calls]]


def test_a_call_for_another_shard_is_refused(start):
    send = start(shard="1/3").channel().unary_unary(NATIVE + "ListTables")
    assert outcome(send.future(b"", metadata=[("sparseops-shard", "1/3")])) == "OK"
    call = send.future(b"", metadata=[("sparseops-shard", "2/3")])
    assert outcome(call) == "FAILED_PRECONDITION"
    assert "is shard 1/3" in call.details()
