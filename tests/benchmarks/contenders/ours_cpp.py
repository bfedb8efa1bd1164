"""sparseops through its C++ client, whose calls client_module.cc makes and times."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import benchmark_client
import numpy as np

from ..child import Child
from ..op_cases import CASES
from ..workload import Keys, Seconds, Workload
from . import Contender
from .servers import new_child


@functools.cache
def _loader() -> Child:
    """The Python client fills the tables. It cannot share a process with a second C++ client."""
    return new_child(min(os.sched_getaffinity(0)))


class Client(Contender):
    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        _loader().load("ours:PythonClient", workload, server_core)
        self._addresses, self._ca = _loader().call("access")
        self.cleanup.callback(_loader().call, "close")
        self._case = CASES.get(workload.op)
        self._values = workload.values()
        self.connect(0)

    def connect(self, client: int) -> None:
        workload = self.workload
        self._caller = benchmark_client.Caller(self._addresses, self._ca, workload.shared_memory)
        self._caller.use_tables(
            workload.table_names, workload.lengths(), workload.pooling, self._values, workload.best
        )
        if case := self._case:
            self._caller.use_op(case.op, case.arrays(workload.batch), dict(case.attributes))

    def prepare(self, keys: Keys) -> Keys:
        return self.workload.our_keys(keys)

    def loop(self, calls: Sequence[Any], due: Sequence[float]) -> Seconds:
        return np.reshape(self._caller.loop(self.workload.task.steps, calls, due), (-1, 2))

    def witness(self, keys: Keys) -> Any:
        output = self._case.output if self._case else 0
        return self._caller.output(self.workload.task.witness, keys, output)
