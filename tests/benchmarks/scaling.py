"""What a second thread gains, and what ten times the keys or rows cost."""

import functools
import time
import timeit
from collections.abc import Callable

import numpy as np

import sparseops as so

from .memory import resident_bytes

_MIN_SPEEDUP = 1.7
_FACTOR, _MAX_FACTOR = 10, 12
_DIM, _BAG, _ROWS = 16, 32, 1 << 22
_KEYS_PER_CALL = 1 << 14
_ROUNDS = 5

Job = Callable[[so.Client, int], Callable[[], object]]  # sets up, and returns what to measure


def threads() -> list[bool]:
    """Sums 131,072 rows of a table in the cache, into a reply of 256 KiB. Nothing is pinned."""
    rng = np.random.default_rng(0)
    rows, keys = rng.random((256, 1024), np.float32), rng.integers(256, size=1 << 17)
    lengths = np.full(64, len(keys) // 64)
    with (
        so.serve(ephemeral=True, device="cpu", threads=1) as one,
        so.serve(ephemeral=True, device="cpu", threads=2) as two,
    ):
        clients = [so.connect(server.address) for server in (one, two)]
        for client in clients:
            client.import_table("t", rows)
        calls = [functools.partial(client.lookup, "t", keys, lengths) for client in clients]
        np.testing.assert_array_equal(calls[0](), calls[1]())
        turns = [[timeit.timeit(call, number=5) / 5 for call in calls] for _ in range(30)]
    slow, fast = np.median(turns, axis=0)
    met = bool(slow / fast >= _MIN_SPEEDUP)
    print(
        f"  {slow * 1e6:,.0f} µs on one thread and {fast * 1e6:,.0f} on two: {slow / fast:.2f}x;"
        f" target {_MIN_SPEEDUP}x: {'met' if met else 'MISSED'}"
    )
    return [met]


def _batch(client: so.Client, size: int) -> tuple[np.ndarray, np.ndarray]:
    client.create_table("t", _DIM, _ROWS, optimizer=so.Adagrad(0.1), init=so.Uniform(-1, 1))
    return np.random.default_rng(0).integers(_ROWS, size=size), np.full(size // _BAG, _BAG)


def _lookup(client: so.Client, size: int) -> Callable[[], object]:
    keys, lengths = _batch(client, size)
    return lambda: client.lookup("t", keys, lengths)


def _update(client: so.Client, size: int) -> Callable[[], object]:
    keys, lengths = _batch(client, size)
    gradient = np.ones((len(lengths), _DIM), np.float32)
    return lambda: client.update("t", keys, gradient, lengths)


def _create(client: so.Client, size: int) -> Callable[[], object]:
    return lambda: client.create_table("t", _DIM, size, init=so.Uniform(-1, 1))


def _grow(client: so.Client, size: int) -> Callable[[], object]:
    client.create_table("t", _DIM, optimizer=so.Adagrad(0.1))
    calls = np.random.default_rng(0).integers(1 << 62, size=size).reshape(-1, _KEYS_PER_CALL)
    gradient = np.ones((_KEYS_PER_CALL, _DIM), np.float32)

    def train() -> None:
        for keys in calls:
            client.update("t", keys, gradient)

    return train


_JOBS: dict[str, tuple[Job, int]] = {
    "keys in a lookup": (_lookup, 1 << 19),
    "keys in an update": (_update, 1 << 19),
    "rows in a new fixed table": (_create, 1 << 20),
    "rows trained into a keyed table": (_grow, 1 << 20),
}


def _cost(job: Job, size: int) -> tuple[float, int]:
    """Seconds, and how far a new server's resident memory rose at its peak."""
    with so.serve(ephemeral=True, device="cpu", threads=1) as server:
        work = job(so.connect(server.address), size)
        before, start = resident_bytes(server.pid), time.perf_counter()
        work()
        return time.perf_counter() - start, resident_bytes(server.pid, peak=True) - before


def tenfold() -> list[bool]:
    met = []
    for name, (job, size) in _JOBS.items():
        rounds = [[_cost(job, n) for n in (size, _FACTOR * size)] for _ in range(_ROUNDS)]
        small, large = np.median(rounds, axis=0)
        slower, larger = large / small
        met.append(bool(max(slower, larger) <= _MAX_FACTOR))
        print(
            f"  {_FACTOR} times {size:,} {name}: {slower:.1f}x {small[0] * 1e3:.1f} ms and"
            f" {larger:.1f}x {small[1] / 1e6:.0f} MB;"
            f" bound {_MAX_FACTOR}x: {'met' if met[-1] else 'MISSED'}"
        )
    return met
