"""Starting and stopping."""

import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from safetensors.numpy import save_file

import sparseops as so

NATIVE = "/sparseops.v1.SparseOps/"
PROGRAM = os.environ.get("SPARSEOPS_SERVER") or Path(so.__file__).parent / "sparseops-server"


def test_sigterm_goes_unready_and_finishes_the_calls_under_way(start, encode, wait_for):
    front = start(threads=1)
    front.connect().import_table("t", np.ones((1024, 4096), np.float32))
    channel, idle = front.channel(), front.channel().unary_unary(NATIVE + "ListTables")
    idle(b"")
    health, request = health_pb2_grpc.HealthStub(channel), health_pb2.HealthCheckRequest()
    watch = health.Watch(request, timeout=60)
    assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
    assert front.get("/readyz")[0] == 200

    tensors = {"keys": np.arange(200_000, dtype=np.int32) % 1024, "lengths": np.int32([200_000])}
    lookup = encode("Lookup", tensors, features=[{"table": "t"}])
    calls = [channel.unary_unary(NATIVE + "Lookup").future(lookup) for _ in range(12)]
    wait_for(lambda: front.figure("received_bytes_total", method="lookup") == 12 * len(lookup))
    os.kill(front.server.pid, signal.SIGTERM)

    assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
    assert health.Check(request).status == health_pb2.HealthCheckResponse.NOT_SERVING
    assert [front.get(path)[0] for path in ("/readyz", "/healthz")] == [503, 200]
    assert idle.future(b"").code() == grpc.StatusCode.UNAVAILABLE
    assert {call.code() for call in calls} == {grpc.StatusCode.OK}


def test_clients_that_do_nothing_do_not_hold_it_up(start, wait_for, tmp_path):
    front = start(ephemeral=None, data_dir=tmp_path)
    client, channel, end = front.connect(), front.channel(), threading.Event()
    client.create_table("t", 1)
    client.write("t", np.arange(2_000_000), np.zeros((2_000_000, 1), np.float32))
    unread = client.keys("t")
    next(unread)
    paths = [
        NATIVE + "Import",
        NATIVE + "Write",
        "/inference.GRPCInferenceService/ModelStreamInfer",
    ]
    idle = [channel.stream_stream(p)(iter(lambda: end.wait() and None, None)) for p in paths]
    # This client is frozen in the middle of its replies.
    script = """if True:
        import sys, sparseops as so
        client = so.connect(sys.argv[1])
        client.create_table("wide", 4096)
        while True:
            client.lookup("wide", range(4000))
    """
    environment = {**os.environ, "PYTHONPATH": str(Path(so.__file__).parents[1])}
    command = [sys.executable, "-c", script, front.server.address]
    with subprocess.Popen(command, env=environment) as frozen:
        try:
            wait_for(lambda: front.figure("calls_total", method="lookup") >= 2)
            frozen.send_signal(signal.SIGSTOP)
            assert front.server.stop(timeout=15) == 0
        finally:
            frozen.kill()
            end.set()
    assert {call.code().name for call in idle} <= {"UNAVAILABLE", "CANCELLED"}
    restarted = start(ephemeral=None, data_dir=tmp_path)
    assert restarted.connect().table_info("t").size == 2_000_000
    assert restarted.figure("snapshot_bytes") > 2_000_000 > restarted.figure("log_bytes")


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGINT])
def test_it_is_alive_unready_and_can_be_stopped_while_it_starts(tmp_path, http_get, stop_signal):
    # Nobody reads the lines that name these tables, which holds the server in its start-up.
    path = tmp_path / "many.safetensors"
    save_file({f"{i:0200}": np.ones((1, 1), np.float32) for i in range(2000)}, path)
    flags = ["--ephemeral", "--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    with subprocess.Popen([PROGRAM, *flags, f"--load={path}"], stderr=subprocess.PIPE) as server:
        try:
            address = re.search(r"metrics on (\S+)", server.stderr.readline().decode())[1]
            assert [http_get(address, p)[0] for p in ("/healthz", "/readyz")] == [200, 503]
            assert "sparseops_ready 0" in http_get(address, "/metrics")[1]
            server.send_signal(stop_signal)
            log = server.communicate(timeout=60)[1]
        finally:
            server.kill()
    assert server.returncode == 0
    assert b"stopped before it was ready" in log


def test_threads_follow_the_affinity_mask(start):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        front = start()
    finally:
        os.sched_setaffinity(0, cores)
    assert " 1 threads" in front.server.log
    assert front.figure("threads") == 1
