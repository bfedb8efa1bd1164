"""The client of a `Service`, whatever carries its calls."""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ..op_cases import CASES
from ..workload import Keys, Task, Workload
from . import Contender
from .service import encode

Arrays = Sequence[np.ndarray]


class Share(NamedTuple):
    """A shard's part of a call."""

    keys: np.ndarray
    offsets: np.ndarray
    bags: torch.Tensor  # The rows of the whole result that it adds to.


class Remote(Contender, abc.ABC):
    """One server plays all the shards, which share a core in any case."""

    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        self._values = workload.values()
        self._inputs = CASES[workload.op].arrays(workload.batch).values() if workload.op else ()
        self._split = workload.shards > 1 and workload.task is not Task.OP
        self.connect(0)
        self._dtype = self.call("load", [encode(workload)])[0].tobytes().decode()
        self.cleanup.callback(self.call, "unload", [encode(workload)])

    @abc.abstractmethod
    def call(self, request: str, inputs: Arrays) -> Arrays:
        """Returns flat arrays of bytes."""

    @abc.abstractmethod
    def start(self, request: str, inputs: Arrays) -> Callable[[], Arrays]:
        """Returns a function that waits for the same."""

    def connect(self, client: int) -> None:
        self._caller = client

    def prepare(self, keys: Keys) -> Any:
        if self.workload.task is Task.OP:
            return None
        fused = self.workload.fused_keys(keys).astype(np.int32)
        if not self._split:
            return fused
        lengths = np.diff(self.workload.fused_offsets())
        bag_of_key = np.repeat(np.arange(len(lengths)), lengths)
        shares = []
        for shard in np.unique(owners := fused % self.workload.shards):
            bags, counts = np.unique(bag_of_key[owners == shard], return_counts=True)
            offsets = np.append(0, counts.cumsum()).astype(np.int32)
            shares.append(Share(fused[owners == shard], offsets, torch.from_numpy(bags)))
        return shares

    def lookup(self, keys: Any) -> Any:
        if not self._split:
            return self._one("lookup", keys)
        return self._sum(keys, self._all("lookup", [[s.keys, s.offsets] for s in keys]))

    def read(self, keys: Any) -> Any:
        if not self._split:
            return self._one("read", keys)
        return self._sum(keys, self._all("read", [[share.keys] for share in keys]))

    def update(self, keys: Any) -> None:
        if self._split:
            self._all("update", [[self._values_of(share)] for share in keys])
        else:
            self._one("update", self._values)

    def push(self, keys: Any, method: str = "push") -> None:
        if self._split:
            self._all(method, [[share.keys, self._values_of(share)] for share in keys])
        else:
            self._one(method, keys, self._values)

    def write(self, keys: Any) -> None:
        self.push(keys, "write")

    def delete(self, keys: Any) -> None:
        if self._split:
            self._all("delete", [[share.keys] for share in keys])
        else:
            self._one("delete", keys)

    def score(self, keys: Any) -> Any:
        return self._one("score", keys, self._values[0])

    def op(self, keys: None) -> Any:
        return self._one("op", *self._inputs)

    def _one(self, method: str, *inputs: np.ndarray) -> Any:
        outputs = self.call(f"{method} {self._caller}", inputs)
        return outputs[0].view(self._dtype) if outputs else None

    def _all(self, method: str, requests: list[list[np.ndarray]]) -> list[Arrays]:
        started = [
            self.start(f"{method} {self._caller}/{shard}", inputs)
            for shard, inputs in enumerate(requests)
        ]
        return [wait() for wait in started]

    def _values_of(self, share: Share) -> np.ndarray:
        return np.asarray(self._values.reshape(-1, self.workload.dim).take(share.bags.numpy(), 0))

    def _sum(self, shares: list[Share], replies: list[Arrays]) -> torch.Tensor:
        total = torch.zeros(self.workload.batch * self.workload.tables, self.workload.dim)
        for share, (rows,) in zip(shares, replies, strict=True):
            part = torch.from_numpy(rows.view(np.float32)).view(-1, self.workload.dim)
            total.index_add_(0, share.bags, part)
        return total
