"""The shape of a timed call, and the seeded data that every contender gets for it."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Keys = NDArray[np.int64]

LEARNING_RATE = 0.05
INITIAL_ACCUMULATOR = 0.1
ADAGRAD_EPS = 1e-10
FTRL_L1 = 0.01
FTRL_L2 = 0.01
_ROWS_PER_PIECE = 1 << 14


def pieces(rows: Floats) -> Iterator[tuple[int, Floats]]:
    """Contiguous copies of a table's rows, a few at a time, each with its first key."""
    for first in range(0, len(rows), _ROWS_PER_PIECE):
        yield first, rows[first : first + _ROWS_PER_PIECE].copy()


class Task(enum.Enum):
    LOOKUP = "lookup"  # A pooled lookup.
    TRAIN = "train"  # A pooled lookup, then an Adagrad update from the pooled gradient.
    PUSH = "push"  # An FTRL update with one gradient row for each key.


@dataclass(frozen=True)
class Workload:
    task: Task
    rows: int
    dim: int
    batch: int
    tables: int = 1
    bag: int = 1
    pooling: str = "sum"
    dtype: str = "float32"  # Of the stored rows.

    @property
    def keys_per_call(self) -> int:
        return self.tables * self.batch * self.bag

    def initial_tables(self) -> list[Floats]:
        # TensorFlow's FTRL forgets initial weights and ours keeps them, so both start from zero.
        if self.task is Task.PUSH:
            return [np.zeros((self.rows, self.dim), np.float32)] * self.tables
        if self.dtype != "float32":
            # These tables would be too large as float32, so their rows overlap.
            values = np.random.default_rng(0).random(self.rows + self.tables + self.dim, np.float32)
            pool = np.lib.stride_tricks.sliding_window_view(values, self.dim)
        else:
            shape = (self.rows + self.tables, self.dim)
            pool = np.random.default_rng(0).random(shape, np.float32)
        # Windows on one array differ at every key, and are much quicker to make than new arrays.
        return [pool[table : table + self.rows] for table in range(self.tables)]

    def gradient(self) -> Floats:
        shape = (self.batch, self.tables * self.dim)
        return np.random.default_rng(0).standard_normal(shape, np.float32)

    def uniform_keys(self, calls: int, seed: int) -> Keys:
        """Keys of shape [calls, tables, batch, bag]."""
        shape = (calls, self.tables, self.batch, self.bag)
        return np.random.default_rng(seed).integers(self.rows, size=shape)

    def distinct_keys(self) -> Keys:
        """One call's keys with no repeats, because the peers step repeats in different ways."""
        rng = np.random.default_rng(0)
        shape = (self.batch, self.bag)
        return np.stack([rng.choice(self.rows, shape, replace=False) for _ in range(self.tables)])

    def fused_keys(self, keys: Keys) -> Keys:
        """One call's keys for a peer that stacks all tables in one and pools in a single op.

        Bags go sample by sample, so the op's result is already [batch, tables * dim].
        """
        first_rows = np.arange(self.tables).reshape(-1, 1, 1) * self.rows
        return (keys + first_rows).transpose(1, 0, 2).flatten()
