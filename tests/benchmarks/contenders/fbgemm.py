"""FBGEMM's table-batched embedding op on the CPU, whose backward pass steps Adagrad in place."""

import torch
from fbgemm_gpu import split_table_batched_embeddings_ops_training as tbe
from fbgemm_gpu.split_embedding_configs import EmbOptimType

from ..workload import ADAGRAD_EPS, INITIAL_ACCUMULATOR, LEARNING_RATE, Keys, Workload
from .pytorch import TorchContender


class Kernel(TorchContender):
    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        table = (workload.rows, workload.dim, tbe.EmbeddingLocation.HOST, tbe.ComputeDevice.CPU)
        self._op = tbe.SplitTableBatchedEmbeddingBagsCodegen(
            [table] * workload.tables,
            optimizer=EmbOptimType.EXACT_ADAGRAD,
            learning_rate=LEARNING_RATE,
            eps=ADAGRAD_EPS,
            bounds_check_mode=tbe.BoundsCheckMode.NONE,
        )
        weights = self._op.split_embedding_weights()
        for weight, rows in zip(weights, workload.initial_tables(), strict=True):
            weight.copy_(torch.from_numpy(rows))
        for (accumulator,) in self._op.split_optimizer_states():
            accumulator.fill_(INITIAL_ACCUMULATOR)
        self._offsets = torch.arange(0, workload.keys_per_call + 1, workload.bag)

    def prepare(self, keys: Keys) -> torch.Tensor:
        return torch.from_numpy(keys.ravel())

    def lookup(self, keys: torch.Tensor) -> torch.Tensor:
        self._pooled = self._op(keys, self._offsets)
        return self._pooled.detach()

    def update(self, keys: torch.Tensor) -> None:
        self._pooled.backward(self.gradient)
