"""Calls from many threads at once."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import sparseops as so


def race(writers, readers):
    """Runs each writer once, and each reader again and again until the writers are done."""
    done = threading.Event()

    def repeat(reader):
        reader()
        while not done.is_set():
            reader()

    with ThreadPoolExecutor(len(writers) + len(readers)) as pool:
        reading = [pool.submit(repeat, reader) for reader in readers]
        try:
            for future in [pool.submit(writer) for writer in writers]:
                future.result()
        finally:
            done.set()
        for future in reading:
            future.result()


@pytest.mark.parametrize("rows", [None, 4096])
def test_a_lookup_sees_whole_updates_and_none_is_lost(client, rows):
    for name in "ab":
        client.create_table(name, 32, rows, optimizer=so.Sgd(1))
    keys, lengths = np.tile(np.arange(4096), 2), np.ones(2 * 4096, np.int32)
    grad = np.full((4096, 64), -1, np.float32)

    def write(names):
        for _ in range(40):
            client.update(names, keys, grad, lengths)

    def read():
        values = client.lookup(["a", "b"], keys, lengths)
        assert values.min() == values.max()

    # Opposite orders would deadlock if tables were locked as they are named.
    race([lambda: write(["a", "b"]), lambda: write(["b", "a"])] * 2, [read] * 2)
    assert (client.lookup(["a", "b"], keys, lengths) == 160).all()


def test_lookups_stay_right_while_a_table_grows(client, rng):
    client.create_table("t", 4)
    old, values = np.arange(1000), rng.random((1000, 4), np.float32)
    client.write("t", old, values)

    def grow():
        for start in range(1000, 201_000, 5000):
            client.write("t", np.arange(start, start + 5000), np.ones((5000, 4)))

    race([grow], [lambda: assert_array_equal(client.lookup("t", old), values)] * 2)
    assert client.table_info("t").size == 201_000


def test_a_table_can_be_dropped_under_traffic(client):
    keys, codes = np.arange(4096), set()
    grad = np.zeros((4096, 32), np.float32)

    def recreate():
        for _ in range(100):
            client.create_table("t", 32, 4096, optimizer=so.Sgd(1), init=so.Uniform(1, 2))
            client.drop_table("t")

    def use():
        try:
            assert client.lookup("t", keys).min() >= 1
            client.update("t", keys, grad)
        except so.Error as error:
            codes.add(error.code)

    race([recreate], [use] * 3)
    assert codes <= {"NOT_FOUND"}


def test_copies_of_a_change_sent_at_once_apply_once(server, client, table):
    def send():
        own = so.connect(server.address)
        for number in range(100):
            own.update(table, [0], [[-1, -1]], request_id=f"copy-{number}")

    race([send] * 4, [])
    assert client.read(table, [0]).tolist() == [[101, 102]]


def test_calls_cut_short_are_applied_whole_or_not_at_all(client, rng):
    client.create_table("t", 1, rows=2, optimizer=so.Sgd(1))
    acknowledged = 0
    for timeout in rng.uniform(0, 0.005, 2000) * rng.choice([1, 0.02], 2000):
        with contextlib.suppress(so.Error):
            client.with_timeout(timeout).update("t", [0, 1], [[-1], [-1]])
            acknowledged += 1
    first, second = client.read("t", [0, 1]).flat
    assert 0 < acknowledged <= first == second <= 2000


def test_results_do_not_depend_on_the_number_of_threads(serve, rng):
    keys, lengths = rng.integers(0, 5000, 80_000), np.full(10_000, 8)
    grad = rng.standard_normal((10_000, 48), np.float32)
    results = []
    for threads in (1, 3):
        client = so.connect(serve(threads=threads).address)
        client.create_table("t", 48, optimizer=so.Adagrad(0.1), init=so.Normal(1))
        client.update("t", keys, grad, lengths, "mean")
        results.append(client.lookup("t", keys, lengths, "mean"))
    assert_array_equal(*results)


def test_last_device_belongs_to_the_thread(client, table, backend):
    assert client.last_device == backend.device
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: client.last_device).result() is None
