"""Placement, fallback and GPU failures, on the server with the emulated device."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

import sparseops as so

STREAMS = 4
REASONS = {
    "no_driver": "no NVIDIA driver",
    "old_driver": "driver is too old",
    "no_gpu": "no GPU is visible",
    "old_gpu": "compute capability 7.5",
    "out_of_memory": "out of memory",
}

pytestmark = pytest.mark.parametrize("backend", ["cuda-emulated"], indirect=True)


@pytest.fixture
def faults(tmp_path, monkeypatch):
    """A file in this folder is a fault of the servers started from now on."""
    monkeypatch.setenv("CUDA_EMULATOR_FAULTS", str(tmp_path))
    return tmp_path


@contextlib.contextmanager
def during(fault):
    fault.touch()
    try:
        yield
    finally:
        fault.unlink()


def await_held_calls(faults, count):
    waits = faults / "held_waits"
    deadline = time.monotonic() + 60
    while not waits.exists() or len(waits.read_text()) < count:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def with_table(server, **settings):
    """A client whose table "t" has ones in rows 0 and 1."""
    client = so.connect(server.address)
    client.create_table("t", dim=4, optimizer=so.Sgd(lr=1), **settings)
    client.write("t", [0, 1], np.ones((2, 4), np.float32))
    return client


@pytest.mark.parametrize("fault", REASONS)
def test_auto_falls_back_to_the_cpu_with_one_log_line(serve, faults, refused, fault):
    (faults / fault).touch()
    server = serve(device="auto")
    client = with_table(server)
    assert client.lookup("t", [0, 1], [2]).tolist() == [[2] * 4]
    assert client.last_device == "cpu"
    [line] = [line for line in server.log.splitlines() if REASONS[fault] in line]
    assert "using the CPU" in line
    with refused(REASONS[fault], code="FAILED_PRECONDITION"):
        client.create_table("demanded", dim=1, device="cuda")
    with refused(REASONS[fault], code="FAILED_PRECONDITION"):
        client.ops.add([1], [2], device="cuda")


@pytest.mark.parametrize("fault", REASONS)
def test_a_server_that_demands_cuda_refuses_to_start(serve, faults, refused, fault):
    (faults / fault).touch()
    with refused("code 1", "--device cuda", REASONS[fault], code="FAILED_PRECONDITION"):
        serve(device="cuda")


def test_replies_name_the_gpu_that_was_chosen(serve, refused):
    client = with_table(serve(device="cuda:1"))
    assert client.last_device == client.table_info("t").device == "cuda:1"
    for asked, ran in [(None, "cuda:1"), ("cpu", "cpu"), ("cuda", "cuda:1")]:
        assert client.ops.add([1], [2], device=asked).tolist() == [3]
        assert client.last_device == ran
    with refused("cuda:0", "cuda:1", code="FAILED_PRECONDITION"):
        client.ops.add([1], [2], device="cuda:0")
    with refused("no GPU cuda:2", code="FAILED_PRECONDITION"):
        serve(device="cuda:2")


def test_under_auto_a_table_goes_on_the_gpu_if_it_fits(serve, refused):
    server = serve(device="auto", device_memory_limit="32MiB")
    client = so.connect(server.address)
    twenty_mebibytes = {"dim": 256, "rows": 20 * 1024}
    assert client.create_table("first", **twenty_mebibytes).device == "cuda:0"
    assert client.create_table("second", **twenty_mebibytes).device == "cpu"
    with refused("--device-memory-limit", code="RESOURCE_EXHAUSTED"):
        client.create_table("third", **twenty_mebibytes, device="cuda")
    client.drop_table("first")
    assert client.create_table("third", **twenty_mebibytes).device == "cuda:0"
    assert server.stop() == 0
    [line] = [line for line in server.log.splitlines() if "goes on the CPU" in line]
    assert "second" in line


@pytest.mark.parametrize("rows", [50, None])
@pytest.mark.parametrize("optimizer", [so.Adagrad(lr=0.1), so.Ftrl(lr=0.1, l1=0.01), so.Adam(0.1)])
def test_tables_on_both_devices_train_in_one_call_as_on_the_cpu(client, rng, rows, optimizer):
    dims = {"a": 8, "b": 3, "c": 1, "d": 16}
    settings = {"rows": rows, "optimizer": optimizer, "init": so.Uniform(-1, 1, seed=1)}
    for (name, dim), device in zip(dims.items(), ["cuda", "cpu", "cuda", "cuda"], strict=True):
        client.create_table(name, dim=dim, device=device, **settings)
        client.create_table(name.upper(), dim=dim, device="cpu", **settings)
    mixed, on_cpu = list("abcda"), list("ABCDA")
    for _ in range(3):
        lengths = rng.integers(0, 6, len(mixed) * 9)
        keys = rng.integers(0, 50, lengths.sum())
        expected = client.lookup(on_cpu, keys, lengths, pooling="mean")
        np.testing.assert_allclose(
            client.lookup(mixed, keys, lengths, pooling="mean"), expected, atol=1e-6
        )
        assert client.last_device == "cpu,cuda:0"
        for names in (on_cpu, mixed):
            client.update(names, keys, expected, lengths, pooling="mean")
        assert client.last_device == "cpu,cuda:0"
    for name in dims:
        trained = client.read(name, range(50))
        np.testing.assert_allclose(trained, client.read(name.upper(), range(50)), atol=1e-6)


@pytest.mark.parametrize("rows", [5000, None])
@pytest.mark.parametrize(
    ("fault", "code"), [("out_of_memory", "RESOURCE_EXHAUSTED"), ("launch", "INTERNAL")]
)
def test_a_refused_call_changes_nothing_and_leaks_no_stream(
    serve, faults, refused, rows, fault, code
):
    server = serve()
    client = with_table(server, rows=rows)
    client.create_table("host", dim=4, optimizer=so.Sgd(lr=1), device="cpu")
    batch = 100_000  # needs more scratch than the stream has kept
    keys, lengths = np.arange(2 * batch) % 5000, np.ones(2 * batch, np.int64)
    grad = np.ones((batch, 8), np.float32)
    before = client.table_info("t")
    with during(faults / fault):
        for _ in range(STREAMS + 1):
            with refused("cuda:0", code=code):
                client.update(["host", "t"], keys, grad, lengths)
            with refused("cuda:0", code=code):
                client.lookup(["host", "t"], keys, lengths)
    after = client.table_info("t")
    assert (after.size, after.step) == (before.size, before.step)
    assert client.table_info("host").size == 0
    assert client.read("t", [0, 1, 2])[:, 0].tolist() == [1, 1, 0]
    client.update(["host", "t"], keys, grad, lengths)
    assert client.read("t", [0, 1, 2])[:, 0].tolist() == [-19, -19, -20]
    assert server.stop() == 0, server.log


def test_a_refused_update_is_not_replayed(serve, faults, refused, kill):
    server = serve(data_dir=faults / "data")
    client = with_table(server, rows=2)
    grad = np.ones((1, 4), np.float32)
    with during(faults / "launch"), refused("cuda:0", code="INTERNAL"):
        client.update("t", [0], grad)
    client.update("t", [1], grad)
    kill(server)
    client = so.connect(serve(data_dir=faults / "data").address)
    assert client.read("t", [0, 1])[:, 0].tolist() == [1, 0]


def test_a_lost_gpu_loses_nothing_and_its_tables_open_without_one(serve, faults):
    server = serve(data_dir=faults / "data")
    with_table(server, rows=2, device="cuda")
    grad = np.ones((1, 4), np.float32)
    with during(faults / "sticky"), pytest.raises(so.Error) as lost:
        so.connect(server.address, retry=False).update("t", [0], grad)
    assert server.stop() == 1

    with serve(data_dir=faults / "data", device="cpu") as server:
        client = so.connect(server.address)
        client.update("t", [0], grad, request_id=lost.value.request_id)
        assert client.read("t", [0, 1])[:, 0].tolist() == [0, 1]
        assert "table 't' goes on the CPU" in server.log
    client = so.connect(serve(data_dir=faults / "data", device="auto").address)
    assert client.table_info("t").device == "cuda:0"


def test_a_table_that_outgrows_the_gpu_in_its_log_opens_on_the_cpu(serve, tmp_path, kill):
    server = serve(data_dir=tmp_path, device="cpu")
    client = so.connect(server.address)
    client.create_table("t", dim=1024)
    client.write("t", np.arange(8192), np.ones((8192, 1024), np.float32))
    kill(server)
    client = so.connect(
        serve(data_dir=tmp_path, device="auto", device_memory_limit="24MiB").address
    )
    assert (client.table_info("t").size, client.table_info("t").device) == (8192, "cpu")


def test_a_call_is_answered_while_the_kernel_of_another_runs(serve, faults):
    client = with_table(serve(threads=4))
    nothing = np.zeros(0, np.float32)
    with ThreadPoolExecutor() as pool:
        with during(faults / "hold"):
            slow = pool.submit(client.lookup, "t", [0, 1], [2])
            await_held_calls(faults, 1)
            assert client.ops.add(nothing, nothing).shape == (0,)
            assert client.last_device == "cuda:0"
            assert not slow.done()
        assert slow.result().tolist() == [[2] * 4]


def test_a_sticky_error_fails_the_calls_in_flight_and_stops_the_server(serve, faults):
    server = serve(threads=2 * STREAMS)
    with_table(server)
    client = so.connect(server.address, retry=False)
    health = health_pb2.HealthCheckResponse
    with grpc.insecure_channel(server.address) as channel, ThreadPoolExecutor(16) as pool:
        watch = health_pb2_grpc.HealthStub(channel).Watch(
            health_pb2.HealthCheckRequest(), timeout=60
        )
        assert next(watch).status == health.SERVING
        with during(faults / "hold"):
            calls = [pool.submit(client.lookup, "t", [0, 1], [2]) for _ in range(STREAMS)]
            await_held_calls(faults, STREAMS)
            # These find every stream taken.
            grad = np.ones((1, 4), np.float32)
            waiting = [pool.submit(client.update, "t", [0], grad) for _ in range(2)]
            (faults / "sticky").touch()
        for call in calls:
            assert "cuda:0 is lost" in str(call.exception())
        for call in calls + waiting:
            assert call.exception().code in ("UNAVAILABLE", "CANCELLED")
        assert [reply.status for reply in watch] == [health.NOT_SERVING]
    assert server.stop() == 1
    assert "cudaErrorIllegalAddress" in server.log.splitlines()[-1]
