"""A workload's tables as one PyTorch tensor, which the peers' servers also hold."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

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

_MODES = {"sum": 0, "mean": 1, "max": 2}
_QUANTIZED = {"int8": "embedding_bag_byte", "int4": "embedding_bag_4bit"}


class RowType:
    """How rows are stored and pooled. Quantized ones can only be summed."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self.pack: Callable[[Tensor], Tensor]
        self.pool: Callable[[Tensor, Tensor, Tensor], Tensor]  # rows, keys, offsets
        self.unpack: Callable[[Tensor], Tensor]
        if family := _QUANTIZED.get(workload.dtype):
            self.pack, self.unpack, pool = (
                getattr(torch.ops.quantized, f"{family}_{name}")
                for name in ("prepack", "unpack", "rowwise_offsets")
            )
            self.pool = functools.partial(pool, include_last_offset=True)
        else:
            dtype = getattr(torch, workload.dtype)
            options = (False, _MODES[workload.pooling], True, None, True)
            self.pack, self.unpack = lambda rows: rows.to(dtype), Tensor.float
            self.pool = lambda *inputs: torch.embedding_bag(*inputs, *options)[0]

    def stacked(self) -> Tensor:
        """All the initial tables, one after the other."""
        sample = self.pack(torch.zeros(1, self._workload.dim))
        stack, end = sample.new_empty(sum(self._workload.rows), sample.shape[1]), 0
        for rows in self._workload.initial_tables():
            for _, piece in pieces(rows):
                end += len(piece)
                stack[end - len(piece) : end] = self.pack(torch.from_numpy(piece))
        return stack


def best_rows(rows: Tensor, query: Tensor, count: int) -> tuple[Tensor, ...]:
    return tuple(torch.mv(rows, query).topk(count))


class Tables:
    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self._type = RowType(workload)
        self._weight = self._type.stacked()

    def lookup(self, keys: Tensor, offsets: Tensor) -> Tensor:
        return self._type.pool(self._weight, keys, offsets)

    def read(self, keys: Tensor) -> Tensor:
        return self._type.unpack(self._weight.index_select(0, keys))

    def write(self, keys: Tensor, rows: Tensor) -> None:
        self._weight.index_copy_(0, keys.long(), self._type.pack(rows.view(len(keys), -1)))

    def delete(self, keys: Tensor) -> None:
        self._weight.index_fill_(0, keys.long(), 0)

    def score(self, keys: Tensor, query: Tensor) -> tuple[Tensor, ...]:
        return best_rows(self.read(keys), query, self.workload.best)


class Adagrad(Tables):
    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        torch.sparse.check_sparse_tensor_invariants.disable()
        self._weight = self._weight.float().requires_grad_()
        self._optimizer = torch.optim.Adagrad(
            [self._weight],
            lr=LEARNING_RATE,
            eps=ADAGRAD_EPS,
            initial_accumulator_value=INITIAL_ACCUMULATOR,
        )

    def lookup(self, keys: Tensor, offsets: Tensor) -> Tensor:
        self._pooled = super().lookup(keys, offsets)
        return self._pooled.detach()

    def update(self, gradient: Tensor) -> None:
        """Steps the rows of the last lookup, whose graph is kept so that keys travel only once."""
        self._pooled.backward(gradient.view_as(self._pooled))
        self._optimizer.step()
        self._optimizer.zero_grad()


class Ftrl(Tables):
    """PyTorch has no FTRL. Like ours, this one sums the gradients of a repeated key."""

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self._accum = torch.full(self._weight.shape, INITIAL_ACCUMULATOR)
        self._linear = torch.zeros(self._weight.shape)

    def push(self, keys: Tensor, gradient: Tensor) -> None:
        keys, places = keys.long().unique(return_inverse=True)
        sums = torch.zeros(len(keys), self.workload.dim)
        gradient = sums.index_add_(0, places, gradient.view(len(places), -1))
        old = self._accum.index_select(0, keys)
        new = old.addcmul(gradient, gradient)
        self._accum.index_copy_(0, keys, new)
        root = new.sqrt_()
        linear = self._linear.index_select(0, keys).add_(gradient)
        linear.addcmul_(old.sqrt_().sub_(root), self.read(keys), value=1 / LEARNING_RATE)
        self._linear.index_copy_(0, keys, linear)
        shrunk = torch.nn.functional.softshrink(linear, FTRL_L1)
        self.write(keys, shrunk.div_(root.div_(-LEARNING_RATE).sub_(2 * FTRL_L2)))


def tables_for(workload: Workload) -> Tables:
    return {Task.TRAIN: Adagrad, Task.PUSH: Ftrl}.get(workload.task, Tables)(workload)


class Kernel(Contender):
    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        self._tables = self.load()
        self._gradient = torch.from_numpy(workload.values())
        self._offsets = torch.from_numpy(workload.fused_offsets())

    def load(self) -> Any:
        return tables_for(self.workload)

    def prepare(self, keys: Keys) -> Tensor:
        return torch.from_numpy(self.workload.fused_keys(keys))

    def lookup(self, keys: Tensor) -> Tensor:
        return self._tables.lookup(keys, self._offsets)

    def update(self, keys: Tensor) -> None:
        self._tables.update(self._gradient)
