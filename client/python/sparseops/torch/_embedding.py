"""The stand-in for `torch.nn.Embedding`."""

# mypy: allow-subclassing-any, allow-untyped-decorators

from types import EllipsisType
from typing import Any, Self

import numpy as np
import torch

from sparseops._client import Client
from sparseops._initializers import Initializer
from sparseops._optimizers import Optimizer
from sparseops.torch._attach import TableSettings
from sparseops.torch._batch import Batch, Feature
from sparseops.torch._lookup import Bags
from sparseops.torch._single_table import SingleTableModule


class Embedding(SingleTableModule, torch.nn.Embedding):
    """Stands in for `torch.nn.Embedding`.

    Creates `table`, unless it exists. With `num_embeddings=None` any int64 or string is a key. With
    `optimizer=None` the rows are frozen. `sparse` is ignored, since updates are always sparse.
    """

    def __init__(
        self,
        num_embeddings: int | None,
        embedding_dim: int,
        padding_idx: int | str | None = None,
        max_norm: None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        *,
        device: Any = None,
        dtype: torch.dtype = torch.float32,
        client: Client,
        table: str,
        optimizer: Optimizer | None,
        init: Initializer | None = None,
    ) -> None:
        if problem := self._unsupported(max_norm, scale_grad_by_freq):
            raise self._error(problem, "UNIMPLEMENTED")
        needs = TableSettings(table, embedding_dim, num_embeddings, dtype, optimizer, init)
        self._open(client, needs, padding_idx, device)

    @classmethod
    def from_table(
        cls, client: Client, table: str, *, padding_idx: int | str | EllipsisType | None = ...
    ) -> Self:
        """A module for a table that exists. It is frozen if the table has no optimizer.

        `padding_idx` is the table's, unless it is given.
        """
        module = cls.__new__(cls)
        module._serve(client, client.table_info(table), padding_idx)
        return module

    @torch.compiler.disable
    def forward(self, input: Any) -> torch.Tensor:
        """A row for each key, in the shape of `input`. A ragged one gives a jagged tensor."""
        keys = self._keys(input)
        rows = self._pool(keys).to(self.anchor.dtype)
        if keys.offsets is None:
            return rows.reshape(*keys.values.shape, self.embedding_dim)
        # PyTorch combines two jagged tensors only if they share their offsets.
        given = isinstance(input, torch.Tensor)
        offsets = input.offsets() if given else torch.from_numpy(keys.offsets)
        return torch.nested.nested_tensor_from_jagged(rows, offsets.to(rows.device))

    @torch.compiler.disable
    def prefetch(self, input: Any) -> None:
        """Starts the lookup for a later call with an equal input, which may miss one update."""
        self._prefetch(self._keys(input))

    def _bags(self, *inputs: Any) -> Bags:
        ((keys, _, device),) = inputs
        feature = Feature(self.table, self.embedding_dim, "sum", self.padding_idx)
        return Bags([feature], keys.ravel(), np.arange(keys.size + 1), None, device)

    def _fetch(self, batch: Batch) -> Any:
        # As in PyTorch, the padding row is read like any other, and only its gradient is dropped.
        return self.client.lookup(self.table, batch.keys, padding_key=None, missing=batch.missing)

    def extra_repr(self) -> str:
        return f"{self.num_embeddings}, {self.embedding_dim}, table={self.table!r}"
