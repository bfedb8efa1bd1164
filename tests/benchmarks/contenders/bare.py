"""The ceiling: a gRPC server and client in C++ that only gather and sum float32 rows."""

from collections.abc import Sequence
from typing import Any

import benchmark_bare
import numpy as np

from ..child import Child
from ..entrants import MIMALLOC
from ..workload import Keys, Seconds, Workload
from . import Contender


def serve(workload: Workload) -> Any:
    return benchmark_bare.Server(workload.initial_tables(), workload.bags[0])


class Client(Contender):
    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        server = Child(server_core, MIMALLOC)
        self.cleanup.callback(server.close)
        server.load("bare:serve", workload)
        self._caller = benchmark_bare.Caller(server.call("address"))

    def prepare(self, keys: Keys) -> np.ndarray:
        return self.workload.fused_keys(keys).astype(np.int32)

    def loop(self, calls: Sequence[Any], due: Sequence[float]) -> Seconds:
        return np.reshape(self._caller.loop(calls, due), (-1, 2))

    def lookup(self, keys: np.ndarray) -> Any:
        return self._caller.lookup(keys)
