"""The stand-in for `torch.nn.EmbeddingBag`."""

# mypy: allow-subclassing-any, allow-untyped-decorators

from types import EllipsisType
from typing import Any, Self

import numpy as np
import torch

from sparseops import _convert
from sparseops._client import Client
from sparseops._convert import on_host
from sparseops._initializers import Initializer
from sparseops._optimizers import Optimizer
from sparseops._types import Array
from sparseops.torch import _backward
from sparseops.torch._attach import TableSettings, missing_for
from sparseops.torch._batch import Feature
from sparseops.torch._lookup import Bags
from sparseops.torch._single_table import SingleTableModule


class EmbeddingBag(SingleTableModule, torch.nn.EmbeddingBag):
    """Stands in for `torch.nn.EmbeddingBag`.

    Creates `table`, unless it exists. With `num_embeddings=None` any int64 or string is a key. With
    `optimizer=None` the rows are frozen. `sparse` is ignored, since updates are always sparse.
    """

    def __init__(
        self,
        num_embeddings: int | None,
        embedding_dim: int,
        max_norm: None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        mode: str = "mean",
        sparse: bool = False,
        *,
        include_last_offset: bool = False,
        padding_idx: int | str | None = None,
        device: Any = None,
        dtype: torch.dtype = torch.float32,
        client: Client,
        table: str,
        optimizer: Optimizer | None,
        init: Initializer | None = None,
    ) -> None:
        if problem := self._unsupported(max_norm, scale_grad_by_freq):
            raise self._error(problem, "UNIMPLEMENTED")
        self._check_mode(mode)
        needs = TableSettings(table, embedding_dim, num_embeddings, dtype, optimizer, init, mode)
        self._open(client, needs, padding_idx, device)
        self.mode = mode
        self.include_last_offset = include_last_offset

    @classmethod
    def from_table(
        cls,
        client: Client,
        table: str,
        *,
        mode: str | None = None,
        include_last_offset: bool = False,
        padding_idx: int | str | EllipsisType | None = ...,
    ) -> Self:
        """A module for a table that exists. It is frozen if the table has no optimizer.

        `mode` and `padding_idx` are the table's, unless they are given. If the table has no pooling
        either, `mode` is "mean".
        """
        info = client.table_info(table)
        mode = (info.pooling or "mean") if mode is None else mode
        cls._check_mode(mode)
        module = cls.__new__(cls)
        module._serve(client, info, padding_idx)
        module.mode = mode
        module.include_last_offset = include_last_offset
        return module

    @classmethod
    def _check_mode(cls, mode: str) -> None:
        if mode not in ("sum", "mean", "max"):
            raise cls._error(f'mode is {mode!r}, but must be "sum", "mean" or "max"')

    @torch.compiler.disable
    def forward(
        self, input: Any, offsets: Any = None, per_sample_weights: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Pools the rows of a 2-D or ragged `input`, or of a 1-D one that `offsets` cuts up."""
        if per_sample_weights is not None or not self._only_reads(input):
            result, dtype = self._pool(input, offsets, per_sample_weights), self.anchor.dtype
            return result if dtype is torch.float32 else result.to(dtype)
        # No backward pass will need the keys, and not copying them saves a fifth of a small call.
        self._guard.check()
        keys, all_offsets = self._flatten(on_host(input), offsets)
        pooled = self.client.lookup(
            self.table,
            keys,
            None,
            self.mode,
            offsets=all_offsets,
            padding_key=self.padding_idx,
            missing=missing_for(self),
        )
        return torch.from_numpy(pooled)

    def _only_reads(self, input: Any) -> bool:
        """Whether the server's reply is the result as it is, and no backward pass will see it."""
        anchor = self.anchor
        _backward.note_forward()
        return (
            not (anchor.requires_grad and torch.is_grad_enabled())
            and anchor.dtype is torch.float32
            and anchor.is_cpu
            and isinstance(input, torch.Tensor)
            and input.is_cpu
            and not (input.is_nested or self._prefetcher or torch.jit.is_tracing())
        )

    def prefetch(
        self, input: Any, offsets: Any = None, per_sample_weights: torch.Tensor | None = None
    ) -> None:
        """Starts the lookup for a later call with equal arguments, which may miss one update."""
        self._prefetch(input, offsets, per_sample_weights)

    def _bags(self, *inputs: Any) -> Bags:
        input, offsets, weights = inputs
        keys, ragged, device = self._keys(input)
        if weights is not None:
            if not isinstance(weights, torch.Tensor):
                raise self._error(f"per_sample_weights is a {type(weights).__name__}, not a tensor")
            weights = weights.values() if weights.is_nested else weights
            if weights.shape != keys.shape:
                shapes = f"{list(weights.shape)}, but input has {list(keys.shape)}"
                raise self._error(f"per_sample_weights has shape {shapes}")
        if ragged is None:
            keys, offsets = self._flatten(keys, offsets)
        elif offsets is not None:
            raise self._error("a ragged input takes no offsets")
        return Bags(
            [Feature(self.table, self.embedding_dim, self.mode, self.padding_idx)],
            keys,
            offsets.copy() if ragged is None else ragged,
            None if weights is None else weights.flatten()[: len(keys)],
            device,
        )

    def _flatten(self, keys: Array, offsets: Any) -> tuple[Array, Array]:
        """Gives the keys that are in bags as a 1-D array, and offsets that include the end."""
        shape = keys.shape
        if len(shape) == 2:
            if offsets is not None:
                raise self._error("a 2-D input takes no offsets")
            return keys.ravel(), np.arange(shape[0] + 1) * shape[1]
        if len(shape) != 1:
            raise self._error(f"input has shape {list(shape)}, but must be 1-D or 2-D")
        if isinstance(offsets, torch.Tensor):
            offsets = on_host(offsets)
        elif offsets is not None:
            offsets = _convert.checked(type(self).__name__, "offsets", _convert.indices, offsets)
        if offsets is None or offsets.ndim != 1:
            raise self._error("a 1-D input needs 1-D offsets")
        if not self.include_last_offset:
            if len(offsets) == 0:
                return keys[:0], np.zeros(1, np.int64)
            return keys, np.concatenate((offsets, shape), dtype=offsets.dtype, casting="unsafe")
        if len(offsets) > 0 and 0 <= offsets[-1] < len(keys):
            return keys[: int(offsets[-1])], offsets
        return keys, offsets

    def extra_repr(self) -> str:
        return (
            f"{self.num_embeddings}, {self.embedding_dim}, mode={self.mode!r}, table={self.table!r}"
        )
