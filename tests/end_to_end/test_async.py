"""`futures` and `aio`."""

import asyncio
import concurrent.futures
import gc
import inspect
import weakref

import numpy as np
import pytest

import sparseops as so
from sparseops._calls import Calls


@so.program
def doubled(p, keys):
    return p.lookup("t", keys) * 2.0


@pytest.mark.parametrize("kind", ["futures", "aio"])
def test_every_call_gives_what_the_plain_one_does(client, kind):
    calls = getattr(client, kind)
    wait = asyncio.run if kind == "aio" else lambda future: future.result()
    assert {name for name in vars(Calls) if name[0] != "_"} <= set(dir(calls))
    assert inspect.signature(calls.update) == inspect.signature(client.update)

    assert wait(calls.create_table("t", 2, optimizer=so.Sgd(1))) == client.table_info("t")
    assert wait(calls.alter_table("t", max_rows=9)).max_rows == 9
    assert wait(calls.write("t", [1, 2, 3], [[1, 2], [3, 4], [5, 6]])) is None
    wait(calls.update("t", [1, 2], [[1, 1]], [2]))
    wait(calls.delete("t", [3]))
    assert wait(calls.read("t", [1, 2, 3])).tolist() == [[0, 1], [2, 3], [0, 0]]
    assert wait(calls.lookup("t", [1, 2], [2], pooling="mean")).tolist() == [[1, 2]]
    assert wait(calls.lookup("t", [1], [1], pooling="none"))[0].tolist() == [[0, 1]]
    out = np.empty((1, 2), np.float32)
    assert wait(calls.lookup("t", [2], out=out)) is out
    assert out.tolist() == [[2, 3]]
    assert wait(calls.run(doubled, [2])).tolist() == [[4, 6]]
    assert [part.tolist() for part in wait(calls.ops.unique([4, 4]))] == [[4], [0, 0], [2]]
    assert (wait(calls.tables()), wait(calls.table_info("t")).size) == (["t"], 2)
    wait(calls.drop_table("t"))
    with pytest.raises(so.Error, match="'t'") as error:
        wait(calls.run(doubled, [2]))
    assert error.value.code == "NOT_FOUND"


def test_many_calls_in_flight_are_each_applied_once(client, table, w):
    grad = np.empty((1, 2), np.float32)
    futures = []
    for i in range(300):
        grad[:] = i  # the caller's again at once
        futures.append(client.futures.update(table, [0], grad))
    assert not concurrent.futures.wait(futures, 60).not_done
    assert (client.read(table, [0])[0] == w[0] - sum(range(300))).all()
    assert len({future.request_id for future in futures}) == 300


def test_a_future_has_its_call_s_facts(client, table, backend):
    lookup = client.futures.lookup([table, table], [0, 1], [1, 1])
    lookup.result()
    assert (lookup.device, lookup.versions, lookup.request_id) == (backend.device, [1, 1], None)

    async def twice(id):
        for _ in range(2):
            await client.aio.update(table, [0], [[1, 1]], request_id=id)
            yield client.last_repeated

    async def collect():
        return [repeated async for repeated in twice(so.new_request_id())]

    assert asyncio.run(collect()) == [False, True]


@pytest.mark.parametrize("count", [1, 200_000])
def test_a_cancelled_change_can_be_repeated(serve, frozen, refused, count):
    server = serve()
    client = so.connect(server.address, timeout=None)
    client.create_table("t", 16, rows=count, optimizer=so.Sgd(1))
    keys, grad = np.arange(count), np.ones((count, 16), np.float32)
    with frozen(server):
        future = client.futures.update("t", keys, grad)
        with refused("0.05 s", code="DEADLINE_EXCEEDED"):
            client.with_timeout(0.05).futures.tables().result()
        assert future.cancel()
        assert concurrent.futures.wait([future], 60).done  # the C++ call has ended too
    client.update("t", keys, grad, request_id=future.request_id)
    assert (client.read("t", keys) == -1).all()


def test_cancelling_a_task_ends_its_call_and_lets_go_of_out(serve, frozen):
    server = serve()
    client = so.connect(server.address, timeout=None)
    client.create_table("t", 1)

    async def give_up():
        out = np.empty((1, 1), np.float32)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.aio.lookup("t", [0], out=out), 0.05)
        held = weakref.ref(out)
        del out
        async with asyncio.timeout(60):
            while held() is not None:
                await asyncio.sleep(0.01)
                gc.collect()

    with frozen(server):
        asyncio.run(give_up())


def test_a_call_outlives_its_client_and_a_failing_callback(server):
    future = so.connect(server.address).futures.ops.add(1, 2)
    future.add_done_callback(lambda _: 1 / 0)
    assert future.result() == 3
    assert so.connect(server.address).futures.ops.add(2, 2).result() == 4


def test_python_can_exit_with_calls_in_flight(server, run_python):
    script = """
        import sys, sparseops as so
        client = so.connect(sys.argv[1])
        print([client.futures.ops.add(i, 1) for i in range(2000)][0].result())
    """
    assert run_python(script, server.address) == "1"
