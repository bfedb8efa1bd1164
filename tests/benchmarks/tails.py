"""What a swap, growth and a snapshot do to the latency of lookups at a light, fixed rate."""

import contextlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

import sparseops as so

from .storage import data_directory

_RATE = 500  # Lookups a second.
_BAGS, _BAG = 26, 8
_QUIET_SECONDS = 4
_MAX_RATIO = 3
_SWAPPED_SHAPE = (1 << 22, 64)  # 1 GiB.
_SWAPS = 4
_WARMED_BYTES = 5 << 30
_GROWN_KEYS, _KEYS_PER_UPDATE = 50_000_000, 4096


def _probe(address: str, bound: int, pipe: Connection) -> None:
    """Looks up until told to stop, then sends when each call was due and how long it took.

    Every row of one version holds the same number, so a reply with two numbers mixes versions.
    """
    client = so.connect(address)
    rng = np.random.default_rng(0)
    lengths = np.full(_BAGS, _BAG, np.int32)
    calls = []
    client.table_info("t")
    pipe.send("ready")
    due = time.monotonic()
    while not pipe.poll():
        keys = rng.integers(bound, size=_BAGS * _BAG)
        due += 1 / _RATE
        # A call that is held up by the one before is timed from when it was due.
        late = time.monotonic() - due
        time.sleep(max(-late, 0))
        start = time.monotonic()
        pooled = client.lookup("t", keys, lengths)
        calls.append((due, time.monotonic() - start + max(late, 0)))
        if pooled.min() != pooled.max():
            raise AssertionError("a reply mixes versions")
    pipe.send(np.array(calls))


@contextlib.contextmanager
def pinned_server(**flags: object) -> Iterator[so.Server]:
    """A server on one core, with this process and its children on another."""
    cores = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, {max(cores)})
        with so.serve(device="cpu", **flags) as server:
            os.sched_setaffinity(0, {min(cores)})
            yield server
    finally:
        os.sched_setaffinity(0, cores)


def _give_way() -> None:
    os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))


def _measure(name: str, address: str, bound: int, disturb: Callable[[], None]) -> bool:
    spawn = multiprocessing.get_context("spawn")
    pipe, theirs = spawn.Pipe()
    probe = spawn.Process(target=_probe, args=(address, bound, theirs), daemon=True)
    probe.start()
    theirs.close()  # So that a probe that fails ends the wait for it.
    pipe.recv()
    time.sleep(_QUIET_SECONDS)
    quiet_end = time.monotonic()
    # A hypervisor may back a page only at its first use, and stop the whole core for milliseconds
    # to do it. So the memory that the server is about to take is used once beforehand.
    np.ones(_WARMED_BYTES, np.uint8)
    time.sleep(0.2)
    start = time.monotonic()
    # The disturbing client stands for another machine, so it must not take the probe's core.
    with ThreadPoolExecutor(1, initializer=_give_way) as thread:
        thread.submit(disturb).result()
    seconds = time.monotonic() - start
    pipe.send("stop")
    due, latency = pipe.recv().T
    probe.join()

    quiet, busy = (
        np.percentile(part, 99) for part in (latency[due < quiet_end], latency[due >= start])
    )
    met = bool(busy <= _MAX_RATIO * quiet)
    print(
        f"  {name} in {seconds:.1f} s: p99 {busy * 1e6:,.0f} µs, against {quiet * 1e6:,.0f} µs"
        f" when quiet: {busy / quiet:.1f}x; bound {_MAX_RATIO}x: {'met' if met else 'MISSED'}"
    )
    return met


def swap() -> list[bool]:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        files = [folder / "ones.npy", folder / "twos.npy"]
        for value, file in enumerate(files, 1):
            rows = np.lib.format.open_memmap(file, "w+", np.float32, _SWAPPED_SHAPE)
            rows[:] = value
            rows.flush()
        server = stack.enter_context(pinned_server(ephemeral=True))
        client = so.connect(server.address)
        client.import_table("t", files[1])

        def replace() -> None:
            for turn in range(_SWAPS):
                client.import_table("t", files[turn % 2], replace=True)

        return [_measure(f"{_SWAPS} swaps of 1 GiB", server.address, _SWAPPED_SHAPE[0], replace)]


def growth() -> list[bool]:
    with pinned_server(ephemeral=True) as server:
        client = so.connect(server.address)
        client.create_table("t", dim=8, optimizer=so.Adagrad(lr=0.1))
        gradient = np.zeros((_KEYS_PER_UPDATE, 8), np.float32)

        def grow() -> None:
            for first in range(0, _GROWN_KEYS, _KEYS_PER_UPDATE):
                client.update("t", np.arange(first, first + _KEYS_PER_UPDATE), gradient)

        return [_measure(f"0 to {_GROWN_KEYS:,} keys", server.address, _GROWN_KEYS, grow)]


def snapshot() -> list[bool]:
    rows, dim = _SWAPPED_SHAPE
    with (
        data_directory() as data,
        pinned_server(data_dir=data, snapshot_after="64KiB") as server,
    ):
        client = so.connect(server.address)
        client.create_table("t", dim, rows, optimizer=so.Sgd(lr=1), init=so.Uniform(1, 1))

        def fill_the_log_and_wait() -> None:
            client.update("t", np.arange(512), np.zeros((512, dim), np.float32))
            while "took a snapshot" not in server.log:
                time.sleep(0.05)

        return [_measure("A snapshot of 1 GiB", server.address, rows, fill_the_log_and_wait)]
