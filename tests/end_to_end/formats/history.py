"""Makes the fixture of a new format version: `python tests/end_to_end/formats/history.py FOLDER`.

The fixtures of released versions are never made again. Each holds a data directory with a snapshot
and a log of every kind of change, an export of the same tables, and what the server answered.
"""

import os
import signal
import sys
from pathlib import Path

import numpy as np

import sparseops as so

DIM = 3
SLOTS = {
    so.Momentum: ["accum"],
    so.Adagrad: ["accum"],
    so.RowwiseAdagrad: ["accum"],
    so.Adam: ["m", "v"],
    so.Ftrl: ["accum", "linear"],
}
TRAINED = {
    "ftrl": {"rows": 20, "optimizer": so.Ftrl(0.1, l1=0.01), "init": so.Normal(1, seed=1)},
    "adam": {"dtype": "bfloat16", "optimizer": so.Adam(0.1), "init": so.Uniform(-1, 1, seed=2)},
    "adagrad": {"optimizer": so.Adagrad(0.1), "max_rows": 8, "admit_after": 2},
    "rowwise": {"dtype": "float16", "optimizer": so.RowwiseAdagrad(0.1), "ttl": 1e9},
    "momentum": {"optimizer": so.Momentum(0.1, 0.9, nesterov=True)},
}


def update_with_id(client, request_id):
    client.update("ftrl", np.int64([1, 2]), np.ones((2, DIM), np.float32), request_id=request_id)


def change_everything(client, rng, name):
    def floats(*shape):
        return rng.standard_normal(shape, np.float32)

    for _ in range(6):
        keys, lengths = rng.integers(20, size=30), [2, 0, 4] * len(TRAINED)
        pooling = ["sum", "mean", "sqrtn", "sum", "mean"]
        grad = floats(3, DIM * len(TRAINED))
        client.update(
            list(TRAINED), keys, grad, lengths, pooling, rng.uniform(1, 2, 30).astype("f")
        )
    client.update("momentum", [3, 3, 4], floats(3, DIM), lr=0.5, duplicates="in_order")
    client.write("adam", [-1, 2**63 - 1], floats(2, DIM))
    client.write("adam", [1], floats(1, DIM), slot="m")
    client.delete("rowwise", keys[-2:])
    client.delete("ftrl", [5])
    client.alter_table("adagrad", max_rows=client.table_info("adagrad").max_rows - 2)
    client.import_table("int8", floats(4, DIM), dtype="int8", replace=True)
    client.create_table(f"{name}/int4", 4, dtype="int4")
    client.write(f"{name}/int4", [7], floats(1, 4))
    client.create_table("dropped", 1)
    client.drop_table("dropped")
    update_with_id(client, name)


def contents(client):
    """Everything that a client can see, by name."""
    seen = {}
    for name in client.tables():
        info = client.table_info(name)
        settings = (info.dim, info.rows, info.dtype, info.max_rows, info.ttl, info.admit_after)
        seen[f"{name}:settings"] = np.array(str((*settings, info.step)))
        keys = seen[f"{name}:keys"] = np.sort(np.concatenate(list(client.keys(name))))
        for slot in [None, *SLOTS.get(type(info.optimizer), [])]:
            seen[f"{name}:{slot or 'rows'}"] = client.read(name, keys, slot=slot)
    return seen


def train_on(client):
    """Shows what `contents` cannot: optimizer settings, counts of keys, the order of eviction."""
    for first in (0, 3, 6, 9, 12, 15, 17):
        for name in TRAINED:
            client.update(name, np.arange(first, first + 3), np.ones((3, DIM), np.float32))
        yield client.read("adagrad", np.arange(20))


def observe(client):
    before = {f"before:{name}": value for name, value in contents(client).items()}
    steps = np.stack(list(train_on(client)))
    return {**before, "steps": steps, **contents(client)}


def make(folder):
    rng = np.random.default_rng(0)
    with so.serve(data_dir=folder / "data", device="cpu") as server:
        client = so.connect(server.address)
        for name, settings in TRAINED.items():
            client.create_table(name, DIM, **settings)
        change_everything(client, rng, "in-snapshot")
    with so.serve(data_dir=folder / "data", device="cpu") as server:
        client = so.connect(server.address)
        change_everything(client, rng, "in-log")
        client.export_tables(list(client.tables()), folder / "export.safetensors")
        files = {path: path.read_bytes() for path in (folder / "data").iterdir()}
        np.savez_compressed(folder / "expected.npz", **observe(client))
        os.kill(server.pid, signal.SIGKILL)
    for path, data in files.items():
        path.write_bytes(data)


if __name__ == "__main__":
    make(Path(sys.argv[1]))
