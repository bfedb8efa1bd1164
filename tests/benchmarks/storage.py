"""How long a server takes to open its data directory."""

import os
import re
import signal
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import sparseops as so

from .entrants import BUILD

_TABLE_SHAPE = (1 << 22, 64)  # 1 GiB.
_UPDATES, _KEYS_PER_UPDATE = 500, 16_384
_TRIES = 3


def data_directory() -> tempfile.TemporaryDirectory[str]:
    """Not under /tmp, which may be in memory."""
    return tempfile.TemporaryDirectory(dir=BUILD)


def _seconds_to_open(data: str) -> float:
    server = so.serve(data_dir=data, device="cpu", snapshot_after="1TB")
    os.kill(server.pid, signal.SIGKILL)
    server.stop()
    return float(re.findall(r"opened .* in ([\d.]+) s", server.log)[0])


def _seconds_to_read(path: Path) -> float:
    """From the disk, as the server does, but into one small buffer."""
    buffer = bytearray(1 << 20)
    with path.open("rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        start = time.perf_counter()
        while file.readinto(buffer):
            pass
        return time.perf_counter() - start


def _compare(name: str, seconds: float, other: str, other_seconds: float, bound: float) -> bool:
    met = seconds <= bound * other_seconds
    print(
        f"  {name} in {seconds:.2f} s, against {other_seconds:.2f} s {other}:"
        f" {seconds / other_seconds:.2f}x; bound {bound}x: {'met' if met else 'MISSED'}"
    )
    return met


def _load() -> bool:
    with data_directory() as data:
        with so.serve(data_dir=data, device="cpu") as server:
            rows, dim = _TABLE_SHAPE
            so.connect(server.address).create_table("t", dim, rows, init=so.Uniform(-1, 1))
        [file] = Path(data).glob("table-*")
        tries = [(_seconds_to_open(data), _seconds_to_read(file)) for _ in range(_TRIES)]
    opening, reading = map(statistics.median, zip(*tries, strict=True))
    return _compare("A table of 1 GiB loads", opening, "to read its file", reading, 2)


def _replay() -> bool:
    rng = np.random.default_rng(0)
    calls = rng.integers(1 << 20, size=(_UPDATES, _KEYS_PER_UPDATE))
    gradient = rng.standard_normal((_KEYS_PER_UPDATE, 16), np.float32)
    with data_directory() as data:
        with so.serve(data_dir=data, device="cpu", snapshot_after="1TB") as server:
            client = so.connect(server.address)
            client.create_table("t", 16, 1 << 20, optimizer=so.Ftrl(lr=0.1))
            start = time.perf_counter()
            for keys in calls:
                client.update("t", keys, gradient)
            live = time.perf_counter() - start
            os.kill(server.pid, signal.SIGKILL)
        replay = statistics.median(_seconds_to_open(data) for _ in range(_TRIES))
    return _compare(f"{_UPDATES} ftrl-push updates replay", replay, "live", live, 1)


def recovery() -> list[bool]:
    return [_load(), _replay()]
