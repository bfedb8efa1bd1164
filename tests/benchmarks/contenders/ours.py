"""sparseops on its default settings: through each client, and as its engine with no transport."""

import os
from typing import Any

import numpy as np

import sparseops as so

from ..op_cases import CASES
from ..storage import data_directory
from ..workload import (
    ADAGRAD_EPS,
    FTRL_L1,
    FTRL_L2,
    INITIAL_ACCUMULATOR,
    LEARNING_RATE,
    Keys,
    Task,
    Workload,
    pieces,
)
from . import Contender
from .servers import certificate

_OPTIMIZERS = {
    Task.TRAIN: so.Adagrad(LEARNING_RATE, ADAGRAD_EPS, initial_accumulator=INITIAL_ACCUMULATOR),
    Task.PUSH: so.Ftrl(LEARNING_RATE, FTRL_L1, FTRL_L2, initial_accumulator=INITIAL_ACCUMULATOR),
}


def _scoring(best: int) -> so.Program:
    @so.program
    def program(p: so.Tracer, query: so.Value, candidates: so.Value) -> Any:
        scores = p.ops.reduce_sum(p.lookup("t0", candidates) * query, axes=[1], keepdims=False)
        return p.ops.top_k(scores, k=best)

    return program


class PythonClient(Contender):
    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        self.tables = workload.table_names
        self.values = workload.values()
        self.lengths = workload.lengths()
        self.case = CASES.get(workload.op)
        self.inputs = self.case.arrays(workload.batch) if self.case else {}
        self.attributes = dict(self.case.attributes) if self.case else {}
        self._program = _scoring(workload.best)
        self.client = loader = self._open()
        optimizer = _OPTIMIZERS.get(workload.task)
        for name, rows in zip(self.tables, workload.initial_tables(), strict=True):
            size = None if workload.keyed else len(rows)
            loader.create_table(name, workload.dim, size, workload.dtype, optimizer)
            for first, piece in pieces(rows):
                loader.write(
                    name, self.workload.our_keys(np.arange(first, first + len(piece))), piece
                )
        self.connect(0)

    def connect(self, client: int) -> None:
        self.client = self._new_client()

    def prepare(self, keys: Keys) -> Any:
        return self.workload.our_keys(keys)

    def lookup(self, keys: Keys) -> Any:
        return self.client.lookup(self.tables, keys, self.lengths, self.workload.pooling)

    def update(self, keys: Keys) -> None:
        self.client.update(self.tables, keys, self.values, self.lengths, self.workload.pooling)

    def push(self, keys: Keys) -> None:
        self.client.update(self.tables, keys, self.values, None, "sum")

    def read(self, keys: Keys) -> Any:
        return self.client.read("t0", keys)

    def write(self, keys: Keys) -> None:
        self.client.write("t0", keys, self.values)

    def delete(self, keys: Keys) -> None:
        self.client.delete("t0", keys)

    def score(self, keys: Keys) -> Any:
        return self.client.run(self._program, query=self.values[0], candidates=keys)

    def op(self, keys: Keys) -> Any:
        assert self.case
        outputs = getattr(self.client.ops, self.case.op)(**self.inputs, **self.attributes)
        return outputs[self.case.output] if isinstance(outputs, tuple) else outputs

    def access(self) -> tuple[list[str], str]:
        """The servers' addresses, and their certificate if they have one."""
        return self.addresses, certificate()[0] if self.workload.tls else ""

    def _open(self) -> Any:
        # A server inherits its core from the thread that starts it.
        client_cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {self.server_core})
        self.addresses = [self._serve(shard).address for shard in range(self.workload.shards)]
        os.sched_setaffinity(0, client_cores)
        return self._new_client()

    def _serve(self, shard: int) -> so.Server:
        flags: dict[str, object] = {"device": "cpu", "shard": f"{shard}/{self.workload.shards}"}
        if self.workload.durable:
            flags["data_dir"] = self.cleanup.enter_context(data_directory())
        else:
            flags["ephemeral"] = True
        if self.workload.tls:
            flags["tls_cert"], flags["tls_key"] = certificate()
        if self.workload.shared_memory:
            flags["allow_shared_memory"] = True
        server = so.serve(**flags)
        self.cleanup.callback(server.stop, 0)  # without a snapshot
        return server

    def _new_client(self) -> so.Client:
        addresses, ca = self.access()
        return so.connect(addresses, tls=ca or None, shared_memory=self.workload.shared_memory)


class RankInNumpy(PythonClient):
    """Fetches the candidates' rows where the other scores them on the server."""

    def score(self, keys: Keys) -> Any:
        scores = self.client.lookup("t0", keys, out=self._rows) @ self.values[0]
        best = scores.argpartition(-self.workload.best)[-self.workload.best :]
        best = best[scores[best].argsort()[::-1]]
        return scores[best], best

    def connect(self, client: int) -> None:
        super().connect(client)
        self._rows = np.empty_like(self.values)


class Kernel(PythonClient):
    def connect(self, client: int) -> None:
        pass

    def read(self, keys: Keys) -> Any:
        return self.client.lookup(self.tables, keys, None, "sum")

    def _open(self) -> Any:
        # Only the `benchmarks` target builds this module, and the tests run without it.
        import benchmark_engine

        return benchmark_engine.LocalClient()
