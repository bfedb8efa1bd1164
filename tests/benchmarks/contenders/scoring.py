"""The ten best candidates for a query: ranked on the server, or fetched and ranked in NumPy."""

import numpy as np

import sparseops as so

from ..workload import Floats, Keys, Workload
from .ours import PythonClient

_BEST = 10


@so.program
def _best(p: so.Tracer, query: so.Value, candidates: so.Value) -> tuple[so.Value, ...]:
    scores = p.ops.reduce_sum(p.lookup("t0", candidates) * query, axes=[1], keepdims=False)
    return p.ops.top_k(scores, k=_BEST)


class OnServer(PythonClient):
    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        self._query = self.gradient[0]

    def lookup(self, keys: Keys) -> tuple[Floats, Keys]:
        return self._client.run(_best, query=self._query, candidates=keys)


class InNumpy(OnServer):
    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        self._rows = np.empty((workload.bag, workload.dim), np.float32)

    def lookup(self, keys: Keys) -> tuple[Floats, Keys]:
        scores = self._client.lookup("t0", keys, out=self._rows) @ self._query
        best = scores.argpartition(-_BEST)[-_BEST:]
        best = best[scores[best].argsort()[::-1]]
        return scores[best], best
