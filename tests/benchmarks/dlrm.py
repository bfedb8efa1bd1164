"""MLPerf's DLRM-v2 lookup from Python, with the tables in each row type."""

import time

import numpy as np

import sparseops as so

from .workload import Task, Workload

# fmt: off
ROWS = np.minimum(1_000_000, [
    40000000, 39060, 17295, 7424, 20265, 3, 7122, 1543, 63, 40000000, 3067956, 405282, 10, 2209,
    11938, 155, 4, 976, 14, 40000000, 40000000, 40000000, 590152, 12973, 108, 36,
]).tolist()
# fmt: on
BAGS = [3, 2, 1, 2, 6, 1, 1, 1, 1, 7, 3, 8, 1, 6, 9, 5, 1, 1, 1, 12, 100, 27, 10, 3, 1, 1]
TABLES = [f"t{i}" for i in range(len(ROWS))]
DIM, BATCH, CALLS = 128, 270, 100
WORKLOAD = Workload(Task.LOOKUP, BATCH, DIM, tuple(ROWS), tuple(BAGS), skewed=True)
# How far a stored value may be from its float32 one, for values in [-1, 1].
_ERRORS = {"float32": 0, "float16": 2**-11, "bfloat16": 2**-8, "int8": 1 / 254, "int4": 1 / 14}


def report() -> list[bool]:
    calls, lengths = WORKLOAD.keys(CALLS, seed=0), WORKLOAD.lengths()
    exact = None
    for dtype, error in _ERRORS.items():
        with so.serve(ephemeral=True, device="cpu", threads=1) as server:
            client = so.connect(server.address)
            for seed, (name, rows) in enumerate(zip(TABLES, ROWS, strict=True)):
                client.create_table(name, DIM, rows, dtype, init=so.Uniform(-1, 1, seed))
            means = client.lookup(TABLES, calls[0], lengths, "mean")
            exact = means if exact is None else exact
            np.testing.assert_allclose(means, exact, rtol=0, atol=error)
            seconds = []
            for keys in calls:
                start = time.perf_counter()
                client.lookup(TABLES, keys, lengths)
                seconds.append(time.perf_counter() - start)
            size = sum(client.table_info(name).bytes for name in TABLES)
        print(f"  {dtype:<10}{np.median(seconds) * 1e6:>8,.0f} µs{size / 1e9:>7.2f} GB")
    return []
