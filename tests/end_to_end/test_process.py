"""The client in its host process: timeouts, signals, forks, exit and other gRPC libraries."""

import os
import select
import signal
import threading

import numpy as np
import pytest

import sparseops as so


# The larger request does not fit in the sockets' buffers.
@pytest.mark.parametrize("count", [1, 200_000])
def test_a_change_that_timed_out_can_be_repeated(serve, frozen, refused, count):
    server = serve()
    client = so.connect(server.address)
    client.create_table("t", 32, rows=count, optimizer=so.Sgd(1))
    keys, grad = np.arange(count), np.ones((count, 32), np.float32)
    client.lookup("t", keys)
    with frozen(server), refused("0.2 s", code="DEADLINE_EXCEEDED") as error:
        client.with_timeout(0.2).update("t", keys, grad)
    grad[:] = 5  # the caller's again, even though the request may still be on its way
    client.update("t", keys, np.ones_like(grad), request_id=error.value.request_id)
    assert (client.read("t", keys) == -1).all()


@pytest.mark.parametrize("size", [1, 5_000_000])
def test_ctrl_c_interrupts_a_waiting_call(serve, frozen, size):
    server = serve()
    client = so.connect(server.address, timeout=None)
    client.tables()
    # The timer can only run because the call has released the GIL.
    timer = threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with frozen(server):
            timer.start()
            with pytest.raises(KeyboardInterrupt):
                client.ops.add(np.ones(size), 1.0)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert client.ops.add(1, 2) == 3


def test_proxy_settings_are_ignored(server, run_python, monkeypatch):
    for name in ("grpc_proxy", "https_proxy", "http_proxy"):
        monkeypatch.setenv(name, f"http://{server.address}")  # which is no proxy
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    script = "import sys, sparseops as so; print(so.connect(sys.argv[1]).ops.add(1, 2))"
    assert run_python(script, server.address) == "3"


def test_a_forked_child_is_told_to_spawn_and_harms_nothing(run_python):
    script = """
        import os, sys, sparseops as so
        with so.serve(ephemeral=True) as server:
            client = so.connect(server.address)
            client.tables()
            if os.fork() == 0:
                for call in (client.tables, lambda: so.connect(server.address).tables()):
                    try:
                        call()
                    except so.Error as error:
                        print(error.code, "fork" in str(error) and "spawn" in str(error))
                sys.exit()
            print(os.wait()[1], client.ops.add(1, 2))
    """
    assert run_python(script).splitlines() == ["FAILED_PRECONDITION True"] * 2 + ["0 3"]


def test_a_child_forked_amid_calls_never_hangs(run_python):
    script = """
        import asyncio, os, signal, sys, threading, numpy as np, sparseops as so
        with so.serve(ephemeral=True) as server:
            client = so.connect(server.address)
            client.create_table("t", 1, rows=9)
            nowhere = so.connect(f"unix:/proc/{os.getpid()}/none", connect_timeout=None)
            unfinished, keys = nowhere.futures.tables(), client.keys("t")
            stop = threading.Event()
            def work(call):
                while not stop.is_set():
                    call()
            calls = [client.tables, lambda: client.futures.ops.add(np.ones(9999), 1.0).result()]
            threads = [threading.Thread(target=work, args=[call]) for call in calls]
            for thread in threads:
                thread.start()
            calls += [unfinished.result, lambda: next(keys), lambda: client.keys("t")]
            calls += [lambda: asyncio.run(client.aio.tables())]
            for _ in range(30):
                if os.fork() == 0:
                    signal.alarm(60)
                    advised = 0
                    for call in calls:
                        try:
                            call()
                        except so.Error as error:
                            advised += "spawn" in str(error)
                    del client, keys, calls, unfinished, nowhere
                    os._exit(advised)
                print(os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
            stop.set()
            for thread in threads:
                thread.join()
            print(client.futures.ops.add(1, 2).result(), unfinished.done())
    """
    assert run_python(script).split() == ["6"] * 30 + ["3", "False"]


def test_a_child_forked_before_the_first_connect_works(server, run_python):
    script = """
        import os, sys, sparseops as so
        child = os.fork()
        print(so.connect(sys.argv[1]).ops.add(1, 2), end="", flush=True)
        if child:
            os.wait()
    """
    assert run_python(script, server.address) == "33"


def test_python_can_exit_while_daemon_threads_are_in_calls(server, run_python):
    script = """
        import sys, threading, sparseops as so
        client, busy = so.connect(sys.argv[1]), threading.Semaphore(0)
        def work():
            while True:
                client.ops.add(1, 2)
                busy.release()
        for _ in range(4):
            threading.Thread(target=work, daemon=True).start()
        print(all(busy.acquire() for _ in range(200)))
    """
    assert run_python(script, server.address) == "True"


def test_a_server_does_not_outlive_a_killed_parent(run_python):
    script = """
        import os, sparseops as so
        print(so.serve(ephemeral=True).pid, flush=True)
        os.kill(os.getpid(), 9)
    """
    pid = int(run_python(script, returncode=-9))
    try:
        exited = os.pidfd_open(pid)
    except ProcessLookupError:
        return
    with open(exited) as file:
        assert select.select([file], [], [], 60)[0]


def test_a_server_outlives_the_thread_that_started_it(serve):
    servers = []
    thread = threading.Thread(target=lambda: servers.append(serve()))
    thread.start()
    thread.join()
    assert so.connect(servers[0].address).tables() == []


def test_a_server_may_log_more_than_a_pipe_holds(tmp_path, monkeypatch):
    program = tmp_path / "talkative"
    program.write_text('#!/bin/sh\necho "listening on $1" >&2\nseq 200000 >&2\nexit 7\n')
    program.chmod(0o700)
    monkeypatch.setenv("SPARSEOPS_SERVER", str(program))
    server = so.serve(listen="a b; $c")
    assert server.address == "--listen=a b; $c"
    server._watcher.join(60)
    assert server.stop() == 7
    assert server.log.endswith("199999\n200000")


def test_a_missing_server_program_is_named(tmp_path, monkeypatch, refused):
    monkeypatch.setenv("SPARSEOPS_SERVER", str(tmp_path / "none"))
    with refused("none", "SPARSEOPS_SERVER", code="NOT_FOUND"):
        so.serve()


@pytest.mark.parametrize(
    "order", ["sparseops, torch, tensorflow, grpc", "grpc, tensorflow, torch, sparseops"]
)
def test_shares_a_process_with_other_grpc_libraries(run_python, order):
    script = f"""
        import {order}
        from concurrent.futures import ThreadPoolExecutor
        from grpc_health.v1 import health, health_pb2, health_pb2_grpc

        other = grpc.server(ThreadPoolExecutor(1))
        health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), other)
        port = other.add_insecure_port("127.0.0.1:0")
        other.start()
        with sparseops.serve(ephemeral=True) as server:
            client = sparseops.connect(server.address)
            for address in (server.address, f"127.0.0.1:{{port}}"):
                with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
                    stub = health_pb2_grpc.HealthStub(channel)
                    print(stub.Check(health_pb2.HealthCheckRequest()).status)
                double = tensorflow.function(lambda x: x * 2)(tensorflow.ones(1))
                print(client.ops.add(torch.ones(1), double))
        other.stop(None).wait()
    """
    assert run_python(script).split() == ["1", "[3.]"] * 2
