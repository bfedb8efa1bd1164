"""kill -9 at random moments under writers that retry. $KILLS sets how often."""

import os
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import sparseops as so

KILLS = int(os.environ.get("KILLS", "8"))
KEYS, DIM, BATCH = 20_000, 16, 64
SUMMED = ["fixed", "keyed"]


def create_tables(client):
    client.create_table("fixed", DIM, rows=KEYS, optimizer=so.Sgd(lr=1))
    client.create_table("keyed", DIM, optimizer=so.Sgd(lr=1))
    ftrl = so.Ftrl(lr=0.1, l1=0.01)
    init = so.Normal(0.1, seed=1)
    client.create_table("ftrl", DIM, optimizer=ftrl, init=init, max_rows=5000, admit_after=2)


def add_integers(client, rng):
    """Their sums are exact, so the order of these updates does not matter."""
    grad = rng.integers(-8, 9, (BATCH, 2 * DIM)).astype(np.float32)
    client.update(SUMMED, rng.integers(KEYS, size=4 * BATCH), grad, np.full(2 * BATCH, 2))


def step_ftrl(client, rng):
    grad = rng.standard_normal((BATCH, DIM), np.float32)
    client.update("ftrl", rng.integers(KEYS, size=3 * BATCH), grad, np.full(BATCH, 3), "mean")


WRITERS = [add_integers, add_integers, add_integers, step_ftrl]


def write(client, writer, go_on):
    rng = np.random.default_rng(writer)
    count = 0
    while go_on(count):
        WRITERS[writer](client, rng)
        count += 1
    return count


def contents(client):
    result = {}
    for name in [*SUMMED, "ftrl"]:
        info = client.table_info(name)
        keys = np.sort(np.concatenate(list(client.keys(name))))
        slots = [None, "accum", "linear"] if name == "ftrl" else [None]
        rows = [client.read(name, keys, slot=slot).tobytes() for slot in slots]
        result[name] = (info.step, info.evictions, keys.tobytes(), rows)
    return result


def test_tables_end_as_in_an_uninterrupted_run(backend, serve, tmp_path, rng):
    address = f"unix:{tmp_path / 'socket'}"
    flags = {"listen": address, "data_dir": tmp_path / "data", "snapshot_after": "256KiB"}
    server = serve(**flags)
    client = so.connect(address, timeout=120)
    create_tables(client)

    finished = threading.Event()
    with ThreadPoolExecutor(len(WRITERS)) as pool:
        writers = [
            pool.submit(write, client, writer, lambda _: not finished.is_set())
            for writer in range(len(WRITERS))
        ]
        try:
            for _ in range(KILLS):
                goal = client.table_info("fixed").step + rng.integers(1, 40)
                while client.table_info("fixed").step < goal and not writers[0].done():
                    time.sleep(0.002)
                os.kill(server.pid, signal.SIGKILL)
                assert server.stop() == -signal.SIGKILL, server.log
                # And once more while it recovers.
                command = [backend.program, "--listen", address, "--data-dir", flags["data_dir"]]
                with subprocess.Popen(command, stderr=subprocess.DEVNULL) as recovering:
                    time.sleep(rng.uniform(0, 0.04))
                    recovering.kill()
                server = serve(**flags)
        finally:
            finished.set()
        counts = [writer.result() for writer in writers]

    uninterrupted = so.connect(serve().address)
    create_tables(uninterrupted)
    for writer, count in enumerate(counts):
        write(uninterrupted, writer, count.__gt__)
    assert counts[-1] > 0
    assert contents(client) == contents(uninterrupted)
    print(f"{KILLS} kills under {sum(counts)} updates")
