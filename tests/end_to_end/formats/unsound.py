"""Made `version-1-unsound`, with release 0.3.0: `python unsound.py FOLDER`.

That release accepted changes that are refused now, and its FTRL rescaled rows at another rate.
The fixture has such changes both in its snapshot and in its log.
"""

import os
import signal
import sys
from pathlib import Path

import numpy as np
from history import contents

import sparseops as so


def spoil(client, where):
    """Leaves key 0 of each table sound, and key 1 not."""
    optimizers = {
        "ftrl": so.Ftrl(0.1, l1=0.01),
        "eps": so.Adagrad(0.1, eps=0),
        "negative": so.Adagrad(0.1),
    }
    for name, optimizer in optimizers.items():
        client.create_table(f"{where}/{name}", 1, optimizer=optimizer)
    for lr in (None, 0.5, 0.01):
        client.update(f"{where}/ftrl", [0, 1], [[1], [2e19]], lr=lr)
    client.alter_table(f"{where}/ftrl", optimizer=so.Ftrl(0.2, l2=1))
    client.update(f"{where}/ftrl", [0], [[0]])
    client.update(f"{where}/eps", [0, 1], [[1e-22], [0]])
    client.write(f"{where}/negative", [0, 1], [[1], [-5]], "accum")
    client.import_table(f"{where}/imported", np.float32([[1], [np.nan]]), optimizer=so.Sgd(1))


def make(folder):
    with so.serve(data_dir=folder / "data", device="cpu") as server:
        spoil(so.connect(server.address), "snapshot")
    with so.serve(data_dir=folder / "data", device="cpu") as server:
        client = so.connect(server.address)
        spoil(client, "log")
        np.savez_compressed(folder / "expected.npz", **contents(client))
        os.kill(server.pid, signal.SIGKILL)


if __name__ == "__main__":
    make(Path(sys.argv[1]))
