"""The shape of a timed call, and the seeded data that every contender gets for it."""

import enum
import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Keys = NDArray[np.int64]
Seconds = NDArray[np.float64]

LEARNING_RATE = 0.05
INITIAL_ACCUMULATOR = 0.1
ADAGRAD_EPS = 1e-10
FTRL_L1 = 0.01
FTRL_L2 = 0.01
_ALPHA = 1.05
_PRIME = 2_654_435_761  # Larger than any table, so multiplying by it permutes the rows.
_SCATTER = -0x61C8864680B583EB  # Odd, so multiplying by it keeps keys distinct.
_ROWS_PER_PIECE = 1 << 14


def pieces(rows: Floats) -> Iterator[tuple[int, Floats]]:
    """Contiguous copies of a table's rows, a few at a time, each with its first key."""
    for first in range(0, len(rows), _ROWS_PER_PIECE):
        yield first, rows[first : first + _ROWS_PER_PIECE].copy()


@functools.lru_cache(maxsize=32)
def _cumulative_odds(rows: int) -> NDArray[np.float64]:
    sums = np.cumsum(np.arange(1, rows + 1) ** -_ALPHA)
    return np.asarray(sums / sums[-1])


class Task(enum.StrEnum):
    LOOKUP = "lookup"  # A pooled lookup.
    TRAIN = "train"  # A pooled lookup, then an Adagrad update from the pooled gradient.
    PUSH = "push"  # An FTRL update with one gradient row for each key.
    READ = "read"
    WRITE = "write"
    DELETE = "delete"  # After a write of the same keys, so that the table never runs empty.
    SCORE = "score"  # The rows with the largest products with a query.
    OP = "op"

    @property
    def pools(self) -> bool:
        return self in (Task.LOOKUP, Task.TRAIN)

    @property
    def changes(self) -> bool:
        return self in (Task.TRAIN, Task.PUSH, Task.WRITE, Task.DELETE)

    @property
    def steps(self) -> list[str]:
        """The methods of a contender that make up one timed call."""
        several = {Task.TRAIN: ["lookup", "update"], Task.DELETE: ["write", "delete"]}
        return several.get(self, [self.value])

    @property
    def witness(self) -> str:
        """The method whose result shows what the calls did."""
        return "read" if self.changes and not self.pools else self.steps[0]


@dataclass(frozen=True)
class Workload:
    task: Task
    batch: int
    dim: int = 0
    rows: tuple[int, ...] = ()  # Of each table.
    bags: tuple[int, ...] = (1,)  # Keys a sample, in each table.
    pooling: str = "sum"
    dtype: str = "float32"  # Of the stored rows.
    skewed: bool = False  # Keys follow a power law, with the frequent ones scattered.
    op: str = ""  # The name of a case, whose inputs have `batch` rows.
    tls: bool = False
    shards: int = 1
    shared_memory: bool = False
    # Peers ignore these two.
    keyed: bool = False
    durable: bool = False

    @property
    def tables(self) -> int:
        return len(self.rows)

    @property
    def table_names(self) -> list[str]:
        return [f"t{table}" for table in range(self.tables)]

    @property
    def keys_per_call(self) -> int:
        return self.batch * sum(self.bags)

    @property
    def best(self) -> int:
        """How many rows a scoring call picks."""
        return min(10, self.batch)

    def initial_tables(self) -> list[Floats]:
        shape = (max(self.rows, default=0) + self.tables, self.dim)
        rng = np.random.default_rng(0)
        if self.task is Task.PUSH:
            # TensorFlow's FTRL forgets initial weights and ours keeps them, so both start from 0.
            pool = np.zeros(shape, np.float32)
        elif self.dtype == "float32":
            pool = rng.random(shape, np.float32)
        else:
            # These tables would be too large as float32, so their rows overlap.
            values = rng.random(sum(shape), np.float32)
            pool = np.lib.stride_tricks.sliding_window_view(values, self.dim)
        # Windows on one array differ at every key, and are much quicker to make than new arrays.
        return [pool[table : table + rows] for table, rows in enumerate(self.rows)]

    def values(self) -> Floats:
        """The gradient, or the rows to write. The first row is also the query of a scoring call."""
        shape = (self.batch, self.tables * self.dim)
        return np.random.default_rng(0).standard_normal(shape, np.float32)

    def lengths(self) -> NDArray[np.int32]:
        return np.repeat(self.bags, self.batch).astype(np.int32)

    def keys(self, calls: int, seed: int) -> Keys:
        """A row for each call, which goes table by table and then sample by sample."""
        rng = np.random.default_rng(seed)
        parts = [np.empty((calls, 0), np.int64)]
        for rows, bag in zip(self.rows, self.bags, strict=False):
            shape = (calls, self.batch * bag)
            if self.skewed:
                parts.append(_cumulative_odds(rows).searchsorted(rng.random(shape)) * _PRIME % rows)
            else:
                parts.append(rng.integers(rows, size=shape))
        return np.hstack(parts)

    def checked_keys(self) -> Keys:
        """One call's keys. A change has no repeats, as the peers step those in different ways."""
        if not self.task.changes:
            return self.keys(1, seed=0).ravel()
        rng = np.random.default_rng(0)
        tables = zip(self.rows, self.bags, strict=True)
        return np.hstack([rng.choice(n, self.batch * bag, replace=False) for n, bag in tables])

    def our_keys(self, rows: Keys) -> Keys:
        """A keyed table's keys take all 64 bits."""
        return rows * _SCATTER if self.keyed else rows

    def fused_keys(self, keys: Keys) -> Keys:
        """One call's keys for a peer that stacks all tables in one and pools in a single op.

        Bags go sample by sample, so the op's result is already [batch, tables * dim].
        """
        positions, first_rows = self._fusion
        return keys[positions] + first_rows

    def fused_offsets(self) -> Keys:
        return np.cumsum(np.append(0, np.tile(self.bags, self.batch)))

    @functools.cached_property
    def _fusion(self) -> tuple[Keys, Keys]:
        lengths = self.lengths()
        table, sample = np.divmod(np.repeat(np.arange(len(lengths)), lengths), self.batch)
        positions = sample.argsort(kind="stable")
        return positions, np.cumsum([0, *self.rows])[table[positions]]
