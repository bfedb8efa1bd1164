"""One table of sparseops behind its stand-in for `torch.nn.EmbeddingBag`."""

import torch

from sparseops.torch import EmbeddingBag

from ..workload import Keys
from .ours import PythonClient


class Module(PythonClient):
    def connect(self, client: int) -> None:
        super().connect(client)
        self._bag = EmbeddingBag.from_table(
            self.client, "t0", mode=self.workload.pooling, include_last_offset=True
        )
        self._offsets = torch.from_numpy(self.workload.fused_offsets())
        self._gradient = torch.from_numpy(self.values)

    def prepare(self, keys: Keys) -> torch.Tensor:
        return torch.from_numpy(super().prepare(keys))

    def lookup(self, keys: torch.Tensor) -> torch.Tensor:
        self._pooled = self._bag(keys, self._offsets)
        return self._pooled.detach()

    def update(self, keys: torch.Tensor) -> None:
        self._pooled.backward(self._gradient)
