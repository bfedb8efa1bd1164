"""Tables of sparseops behind its stand-in for `torch.nn.EmbeddingBag`, a module for each."""

from typing import Any

import torch

from sparseops.torch import EmbeddingBag

from ..workload import LEARNING_RATE, Keys
from .ours import PythonClient


class Module(PythonClient):
    def connect(self, client: int) -> None:
        super().connect(client)
        workload = self.workload
        self._bags = torch.nn.ModuleList(
            EmbeddingBag.from_table(self.client, table, mode=workload.pooling)
            for table in self.tables
        )
        # Its rule reaches only dense parameters: each table has its own.
        self._optimizer = torch.optim.SGD(self._bags.parameters(), LEARNING_RATE)
        lengths = self.lengths.reshape(workload.tables, -1)
        self._sizes = lengths.sum(axis=1).tolist()
        self._offsets = torch.from_numpy(lengths.cumsum(axis=1) - lengths).unbind()
        self._gradients = torch.from_numpy(self.values).chunk(workload.tables, dim=-1)

    def prepare(self, keys: Keys) -> Any:
        return torch.from_numpy(super().prepare(keys)).split(self._sizes)

    def lookup(self, keys: Any) -> torch.Tensor:
        inputs = zip(self._bags, keys, self._offsets, strict=True)
        self._pooled = [bag(own, offsets) for bag, own, offsets in inputs]
        return (self._pooled[0] if len(keys) == 1 else torch.cat(self._pooled, dim=1)).detach()

    def update(self, keys: Any) -> None:
        torch.autograd.backward(self._pooled, self._gradients)
        self._optimizer.step()
        self._optimizer.zero_grad()
