"""How much a server's resident memory grows beyond the rows and slots that it holds."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sparseops as so

_KEYS_PER_CALL = 1 << 13
_WARM_UP_CALLS = 100
_FIXED_TABLE_BYTES = 1 << 29
_MAX_FIXED_OVERHEAD = 0.05
_FEWEST_KEYS, _MOST_KEYS = 1 << 21, 1 << 23
_MAX_BYTES_PER_KEY = 32
_CYCLES, _MAX_LEFT_MIB = 50, 64
_MAX_ROWS, _TURNOVERS = 1 << 20, 30
_SCATTER = np.uint64(0x9E3779B97F4A7C15)  # Odd, so multiplying by it keeps keys distinct.

_ADAGRAD = so.Adagrad(lr=0.1)
_FTRL = so.Ftrl(lr=0.1)
_SLOTS = {_ADAGRAD: 1, _FTRL: 2}


def resident_bytes(pid: int, peak: bool = False) -> int:
    file, field = ("status", "VmHWM") if peak else ("smaps_rollup", "Rss")
    text = Path(f"/proc/{pid}/{file}").read_text()
    return int(re.findall(rf"^{field}:\s+(\d+) kB", text, re.MULTILINE)[0]) << 10


def _row_bytes(dim: int, optimizer: so.Optimizer) -> int:
    return 4 * dim * (1 + _SLOTS[optimizer])


def _grow(dim: int, optimizer: so.Optimizer, size: int, keyed: bool) -> Iterator[tuple[int, int]]:
    """Trains `size` new rows in a fresh server. Yields the rows so far and the extra bytes."""
    with so.serve(ephemeral=True, device="cpu") as server:
        client = so.connect(server.address)
        gradient = np.ones((_KEYS_PER_CALL, dim), np.float32)
        # The buffers of requests in flight are no part of a table, so they are there beforehand.
        client.create_table("warm", dim=dim, rows=_KEYS_PER_CALL, optimizer=optimizer)
        for _ in range(_WARM_UP_CALLS):
            client.update("warm", np.arange(_KEYS_PER_CALL), gradient)
        before = resident_bytes(server.pid)
        client.create_table("t", dim=dim, rows=None if keyed else size, optimizer=optimizer)
        for first in range(0, size, _KEYS_PER_CALL):
            end = min(first + _KEYS_PER_CALL, size)
            keys = np.arange(first, end, dtype=np.uint64)
            client.update("t", keys * _SCATTER if keyed else keys, gradient[: len(keys)])
            yield end, resident_bytes(server.pid) - before - end * _row_bytes(dim, optimizer)


def report() -> list[bool]:
    """Prints each table's overhead, and returns whether it is within its bound."""
    met = []
    for dim, optimizer in [(1, _FTRL), (17, _ADAGRAD), (64, _ADAGRAD)]:
        kind = f"dim {dim}, {type(optimizer).__name__}"
        row_bytes = _row_bytes(dim, optimizer)

        *_, (rows, extra) = _grow(dim, optimizer, _FIXED_TABLE_BYTES // row_bytes, keyed=False)
        overhead = extra / (rows * row_bytes)
        met.append(overhead <= _MAX_FIXED_OVERHEAD)
        print(
            f"  fixed, {kind:<16}{overhead:6.1%} over rows and slots;"
            f" bound {_MAX_FIXED_OVERHEAD:.0%}: {'met' if met[-1] else 'MISSED'}"
        )

        # An index costs most just after it grows, so this takes the worst of all the sizes.
        growth = _grow(dim, optimizer, _MOST_KEYS, keyed=True)
        worst = max(extra / keys for keys, extra in growth if keys >= _FEWEST_KEYS)
        met.append(worst <= _MAX_BYTES_PER_KEY)
        print(
            f"  keyed, {kind:<16}{worst:6.2f} more bytes a key at worst;"
            f" bound {_MAX_BYTES_PER_KEY}: {'met' if met[-1] else 'MISSED'}"
        )
    return met


def cycles() -> list[bool]:
    """Creates, fills and drops tables of 64 MiB, fixed and keyed by turns."""
    rows = np.ones((_KEYS_PER_CALL, 64), np.float32)
    size = (64 << 20) // rows[0].nbytes
    with so.serve(ephemeral=True, device="cpu") as server:
        client = so.connect(server.address)
        before = resident_bytes(server.pid)
        for cycle in range(_CYCLES):
            client.create_table("t", dim=64, rows=size if cycle % 2 else None)
            for first in range(0, size, _KEYS_PER_CALL):
                client.write("t", np.arange(first, first + _KEYS_PER_CALL), rows)
            client.drop_table("t")
        left = (resident_bytes(server.pid) - before) / (1 << 20)
    met = left <= _MAX_LEFT_MIB
    print(
        f"  {left:.0f} MiB more than at the start after {_CYCLES} cycles;"
        f" bound {_MAX_LEFT_MIB}: {'met' if met else 'MISSED'}"
    )
    return [met]


def endless() -> list[bool]:
    """Trains a table with `max_rows` on keys that never come back."""
    gradient = np.ones((_KEYS_PER_CALL, 16), np.float32)
    with so.serve(ephemeral=True, device="cpu") as server:
        client = so.connect(server.address)
        client.create_table("t", dim=16, optimizer=_ADAGRAD, max_rows=_MAX_ROWS)
        resident = []
        for first in range(0, _TURNOVERS * _MAX_ROWS, _KEYS_PER_CALL):
            client.update("t", np.arange(first, first + _KEYS_PER_CALL), gradient)
            if first % _MAX_ROWS == 0:
                resident.append(resident_bytes(server.pid) / (1 << 20))
    settled, most = resident[3], max(resident[3:])
    met = most <= settled * (1 + _MAX_FIXED_OVERHEAD)
    print(
        f"  {settled:.0f} MiB after 3 times max_rows keys, at most {most:.0f} MiB up to"
        f" {_TURNOVERS} times: {'flat' if met else 'GROWING'}"
    )
    return [met]
