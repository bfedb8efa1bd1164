"""PyTorch in process: one `embedding_bag` over the stacked tables, and its sparse Adagrad."""

import torch

from ..workload import ADAGRAD_EPS, INITIAL_ACCUMULATOR, LEARNING_RATE, Keys, Task, Workload, pieces
from . import Contender


class StackedTables:
    """Also what the grpcio and torch.distributed.rpc peers serve."""

    def __init__(self, workload: Workload) -> None:
        torch.sparse.check_sparse_tensor_invariants.disable()
        self._pooling = workload.pooling
        self._offsets = torch.arange(0, workload.keys_per_call + 1, workload.bag)
        self._weight = torch.cat([torch.from_numpy(rows) for rows in workload.initial_tables()])
        if workload.task is Task.TRAIN:
            self._optimizer = torch.optim.Adagrad(
                [self._weight.requires_grad_()],
                lr=LEARNING_RATE,
                eps=ADAGRAD_EPS,
                initial_accumulator_value=INITIAL_ACCUMULATOR,
            )

    def lookup(self, keys: torch.Tensor) -> torch.Tensor:
        self._pooled = torch.nn.functional.embedding_bag(
            keys,
            self._weight,
            self._offsets,
            mode=self._pooling,
            sparse=self._weight.requires_grad,
            include_last_offset=True,
        )
        return self._pooled.detach()

    def update(self, gradient: torch.Tensor) -> None:
        """Steps the rows of the last lookup, whose graph is kept so that keys travel only once."""
        self._pooled.backward(gradient.view_as(self._pooled))
        self._optimizer.step()
        self._optimizer.zero_grad()


class TorchContender(Contender):
    """Takes its keys and gradient as torch tensors."""

    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        self.gradient = torch.from_numpy(workload.gradient())

    def prepare(self, keys: Keys) -> torch.Tensor:
        return torch.from_numpy(self.workload.fused_keys(keys))


class Kernel(TorchContender):
    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        self._tables = StackedTables(workload)

    def lookup(self, keys: torch.Tensor) -> torch.Tensor:
        return self._tables.lookup(keys)

    def update(self, keys: torch.Tensor) -> None:
        self._tables.update(self.gradient)


class CompactKernel(TorchContender):
    """Sums rows that are stored as float16, or quantized by PyTorch's own prepack ops."""

    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        ops = torch.ops.quantized
        pack, self._pool = {
            "float16": (torch.Tensor.half, torch.embedding_bag),
            "int8": (ops.embedding_bag_byte_prepack, ops.embedding_bag_byte_rowwise_offsets),
            "int4": (ops.embedding_bag_4bit_prepack, ops.embedding_bag_4bit_rowwise_offsets),
        }[workload.dtype]
        tables = workload.initial_tables()
        self._weight = torch.cat(
            [pack(torch.from_numpy(piece)) for rows in tables for _, piece in pieces(rows)]
        )
        self._offsets = torch.arange(0, workload.keys_per_call + 1, workload.bag)

    def lookup(self, keys: torch.Tensor) -> torch.Tensor:
        pooled = self._pool(self._weight, keys, self._offsets, include_last_offset=True)
        return pooled[0] if isinstance(pooled, tuple) else pooled

    def update(self, keys: torch.Tensor) -> None:
        raise NotImplementedError("these tables are only looked up")
