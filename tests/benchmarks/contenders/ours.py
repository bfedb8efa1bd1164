"""sparseops on its default settings: through each client, and as its engine with no transport."""

import os
import struct
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sparseops as so

from ..storage import data_directory
from ..workload import (
    ADAGRAD_EPS,
    FTRL_L1,
    FTRL_L2,
    INITIAL_ACCUMULATOR,
    LEARNING_RATE,
    Floats,
    Keys,
    Task,
    Workload,
    pieces,
)
from . import Contender

_BIN = Path(__file__).parents[3] / "build" / "bin"
_OPTIMIZERS = {
    Task.LOOKUP: None,
    Task.TRAIN: so.Adagrad(LEARNING_RATE, ADAGRAD_EPS, initial_accumulator=INITIAL_ACCUMULATOR),
    Task.PUSH: so.Ftrl(LEARNING_RATE, FTRL_L1, FTRL_L2, initial_accumulator=INITIAL_ACCUMULATOR),
}


class PythonClient(Contender):
    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        self.tables = [f"t{table}" for table in range(workload.tables)]
        self.gradient = workload.gradient()
        bags = workload.tables * workload.batch
        self.lengths = None if workload.task is Task.PUSH else np.full(bags, workload.bag, np.int32)
        self._client = self._connect()
        for name, rows in zip(self.tables, workload.initial_tables(), strict=True):
            self._fill(name, rows)

    def prepare(self, keys: Keys) -> Keys:
        return keys.ravel()

    def lookup(self, keys: Keys) -> Floats:
        return self._client.lookup(self.tables, keys, self.lengths, self.workload.pooling)

    def update(self, keys: Keys) -> None:
        self._client.update(self.tables, keys, self.gradient, self.lengths, self.workload.pooling)

    def _connect(self) -> Any:
        # The server inherits its core from the thread that starts it.
        client_cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {self.server_core})
        self.server = self.cleanup.enter_context(so.serve(device="cpu", **self._storage()))
        os.sched_setaffinity(0, client_cores)
        return so.connect(self.server.address)

    def _storage(self) -> dict[str, object]:
        return {"ephemeral": True}

    def _fill(self, name: str, rows: Floats) -> None:
        optimizer = _OPTIMIZERS[self.workload.task]
        self._client.create_table(name, rows.shape[1], len(rows), self.workload.dtype, optimizer)
        for first, piece in pieces(rows):
            self._client.write(name, np.arange(first, first + len(piece)), piece)


class CppClient(PythonClient):
    """Python fills the tables; time_client.cc makes and times the calls."""

    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        sizes = [workload.batch, 0 if self.lengths is None else workload.bag, workload.dim]
        command = [_BIN / "time_client", self.server.address, *map(str, sizes), *self.tables]
        self._process = self.cleanup.enter_context(
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        )
        self._process.stdin.write(self.gradient.data)

    def run(self, calls: Keys) -> NDArray[np.float64]:
        task = self.workload.task
        return self._turn(calls, lookup=task is not Task.PUSH, update=task is not Task.LOOKUP)[0]

    def lookup(self, keys: Keys) -> Floats:
        return self._turn(keys[np.newaxis], lookup=True, update=False)[1]

    def _turn(self, calls: Keys, lookup: bool, update: bool) -> tuple[NDArray[np.float64], Floats]:
        self._process.stdin.write(struct.pack("3q", len(calls), lookup, update))
        self._process.stdin.write(calls.data)
        self._process.stdin.flush()
        seconds = self._receive(np.float64, len(calls))
        return seconds, self._receive(np.float32, self.gradient.size if lookup else 0)

    def _receive(self, dtype: type, count: int) -> np.ndarray:
        data = self._process.stdout.read(count * np.dtype(dtype).itemsize)
        return np.frombuffer(data, dtype, count)


class DurablePythonClient(PythonClient):
    def _storage(self) -> dict[str, object]:
        return {"data_dir": self.cleanup.enter_context(data_directory())}


class DurableCppClient(DurablePythonClient, CppClient):
    pass


class Kernel(PythonClient):
    def _connect(self) -> Any:
        # Only the `benchmarks` target builds this module, and the tests run without it.
        import benchmark_engine

        return benchmark_engine.LocalClient()
