# mypy: allow-untyped-decorators

from typing import Any, Self

import numpy as np
import torch

from sparseops._client import Client
from sparseops._convert import Array, on_host
from sparseops._initializers import Initializer, Normal
from sparseops._optimizers import Optimizer
from sparseops._tables import TableInfo
from sparseops.torch import _backward
from sparseops.torch._batch import Feature, host_copy
from sparseops.torch._module import Bags, ServedModule, seed_for


class EmbeddingBag(ServedModule):
    """Stands in for `torch.nn.EmbeddingBag`. A backward pass updates the rows that it used.

    Creates `table`, unless it exists with these settings. With `num_embeddings=None` any int64 is
    a key. With `optimizer=None` the rows are frozen. `sparse` is ignored: updates always are.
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
        padding_idx: int | None = None,
        device: Any = None,
        dtype: torch.dtype = torch.float32,
        client: Client,
        table: str,
        optimizer: Optimizer | None,
        init: Initializer | None = None,
    ) -> None:
        self._check_unsupported(max_norm, scale_grad_by_freq)
        self._check_settings(num_embeddings, mode, padding_idx)
        info = client.create_table(
            table,
            embedding_dim,
            num_embeddings,
            dtype,
            optimizer,
            Normal(1, seed_for(table)) if init is None else init,
            exist_ok=True,
        )
        self._serve(client, info, mode, include_last_offset, padding_idx)
        self.to(device, dtype)

    @classmethod
    def from_table(
        cls,
        client: Client,
        table: str,
        *,
        mode: str = "mean",
        include_last_offset: bool = False,
        padding_idx: int | None = None,
    ) -> Self:
        """A module for a table that exists. It is frozen if the table has no optimizer."""
        info = client.table_info(table)
        cls._check_settings(info.rows, mode, padding_idx)
        module = cls.__new__(cls)
        module._serve(client, info, mode, include_last_offset, padding_idx)
        return module

    @classmethod
    def _check_unsupported(cls, max_norm: float | None, scale_grad_by_freq: bool) -> None:
        if max_norm is not None:
            raise cls._refusal(
                "max_norm is not supported: a lookup changes no row", "UNIMPLEMENTED"
            )
        if scale_grad_by_freq:
            raise cls._refusal("scale_grad_by_freq is not supported", "UNIMPLEMENTED")

    @classmethod
    def _check_settings(cls, rows: int | None, mode: str, padding_idx: int | None) -> None:
        if mode not in ("sum", "mean", "max"):
            raise cls._refusal(f'mode is {mode!r}, but must be "sum", "mean" or "max"')
        if padding_idx is not None and rows is not None and not -rows <= padding_idx < rows:
            raise cls._refusal(f"padding_idx = {padding_idx} is not in [{-rows}, {rows})")

    def _serve(
        self,
        client: Client,
        table: TableInfo,
        mode: str,
        include_last_offset: bool,
        padding_idx: int | None,
    ) -> None:
        self._attach(client, {"": table})
        self.table = table.name
        self.num_embeddings = table.rows
        self.embedding_dim = table.dim
        self.mode = mode
        self.include_last_offset = include_last_offset
        self.padding_idx = padding_idx
        if padding_idx is not None and table.rows is not None:
            self.padding_idx = padding_idx % table.rows

    @torch.compiler.disable
    def forward(
        self,
        input: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Pools the rows of a 2-D `input`, or of a 1-D one that `offsets` cuts into bags."""
        if per_sample_weights is not None or not self._only_reads(input):
            return self._pool(input, offsets, per_sample_weights).to(self.anchor.dtype)
        # Nothing is kept for later, which spares a fifth of a small call's time.
        keys = on_host(input)
        all_offsets = self._all_offsets(keys.shape, offsets)
        pooled = self.client.lookup(
            self.table,
            keys.ravel(),
            None,
            self.mode,
            offsets=all_offsets,
            padding_key=self.padding_idx,
        )
        return torch.from_numpy(pooled)

    def _only_reads(self, input: torch.Tensor) -> bool:
        """Whether the server's reply is the result as it is, and no backward pass will see it."""
        anchor = self._parameters["anchor"]
        _backward.note_forward()
        return (
            not (anchor.requires_grad and torch.is_grad_enabled())
            and anchor.dtype is torch.float32
            and anchor.is_cpu
            and input.is_cpu
            and not (input.is_nested or self._prefetcher or torch.jit.is_tracing())
        )

    def prefetch(
        self,
        input: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> None:
        """Starts the lookup for a later call with equal arguments, which may miss one update."""
        self._prefetch(input, offsets, per_sample_weights)

    def _bags(self, *inputs: Any) -> Bags:
        input, offsets, weights = inputs
        if input.is_nested:
            raise self._refusal("give a nested input's values() and offsets()", "UNIMPLEMENTED")
        if weights is not None and weights.shape != input.shape:
            shapes = f"{list(weights.shape)}, but input has {list(input.shape)}"
            raise self._refusal(f"per_sample_weights has shape {shapes}")
        keys = host_copy(input)
        return Bags(
            [Feature(self.table, self.embedding_dim, self.mode, self.padding_idx)],
            keys.ravel(),
            self._all_offsets(keys.shape, offsets).copy(),
            None if weights is None else weights.flatten(),
            input.device,
        )

    def _all_offsets(self, shape: tuple[int, ...], offsets: torch.Tensor | None) -> Array:
        """With the end of the last bag."""
        if len(shape) == 2:
            if offsets is not None:
                raise self._refusal("a 2-D input takes no offsets")
            return np.arange(shape[0] + 1) * shape[1]
        if len(shape) != 1:
            raise self._refusal(f"input has shape {list(shape)}, but must be 1-D or 2-D")
        starts: Array | None = None if offsets is None else on_host(offsets)
        if starts is None or starts.ndim != 1:
            raise self._refusal("a 1-D input needs 1-D offsets")
        if self.include_last_offset:
            return starts
        return np.concatenate((starts, shape), dtype=starts.dtype, casting="unsafe")

    def extra_repr(self) -> str:
        return (
            f"{self.num_embeddings}, {self.embedding_dim}, mode={self.mode!r}, table={self.table!r}"
        )
