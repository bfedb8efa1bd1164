"""Usage: train.py FIRST LAST CONNECTION. Takes those steps of one fixed run, then checks the table.

CONNECTION is the arguments of `connect`, in JSON. The table must equal NumPy's after LAST steps.
"""

import json
import sys

import numpy as np

import sparseops as so

ROWS, DIM, SAMPLES, BAG, LR = 5000, 16, 2048, 4, 0.5


def main(first, last, connection):
    client = so.connect(**connection)
    if first == 0:
        client.create_table("ads", dim=DIM, optimizer=so.Sgd(lr=LR))
    random = np.random.default_rng(0)
    expected = np.zeros((ROWS, DIM), np.float32)
    for step in range(last):
        keys = random.integers(ROWS, size=SAMPLES * BAG)
        grad = random.integers(-8, 9, (SAMPLES, DIM)).astype(np.float32)  # whole, so sums are exact
        if step >= first:
            client.update("ads", keys, grad, [BAG] * SAMPLES)
        np.subtract.at(expected, keys, LR * grad.repeat(BAG, axis=0))
    pooled = client.lookup("ads", np.arange(ROWS), [BAG] * (ROWS // BAG))
    np.testing.assert_array_equal(pooled, expected.reshape(-1, BAG, DIM).sum(axis=1))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), json.loads(sys.argv[3]))
