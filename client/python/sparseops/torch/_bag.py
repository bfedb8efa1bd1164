from typing import Any, Self

import torch

from sparseops._client import Client
from sparseops._initializers import Initializer, Normal
from sparseops._optimizers import Optimizer
from sparseops._tables import TableInfo
from sparseops.torch._batch import Feature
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

    def forward(
        self,
        input: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Pools the rows of a 2-D `input`, or of a 1-D one that `offsets` cuts into bags."""
        return self._pool(self._bags(input, offsets, per_sample_weights)).to(self.anchor.dtype)

    def prefetch(
        self,
        input: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> None:
        """Starts the lookup for a later call with equal arguments, which may miss one update."""
        self._prefetch(self._bags(input, offsets, per_sample_weights))

    def _bags(
        self, input: torch.Tensor, offsets: torch.Tensor | None, weights: torch.Tensor | None
    ) -> Bags:
        if input.is_nested:
            raise self._refusal("give a nested input's values() and offsets()", "UNIMPLEMENTED")
        if weights is not None and weights.shape != input.shape:
            shapes = f"{list(weights.shape)}, but input has {list(input.shape)}"
            raise self._refusal(f"per_sample_weights has shape {shapes}")
        if input.dim() == 2:
            if offsets is not None:
                raise self._refusal("a 2-D input takes no offsets")
            offsets = torch.arange(len(input) + 1) * input.shape[1]
        elif input.dim() != 1:
            raise self._refusal(f"input has shape {list(input.shape)}, but must be 1-D or 2-D")
        elif offsets is None or offsets.dim() != 1:
            raise self._refusal("a 1-D input needs 1-D offsets")
        elif not self.include_last_offset:
            offsets = torch.nn.functional.pad(offsets, (0, 1), value=len(input))
        feature = Feature(self.table, self.embedding_dim, self.mode, self.padding_idx)
        return Bags(
            [feature], input.flatten(), offsets, None if weights is None else weights.flatten()
        )

    def extra_repr(self) -> str:
        return (
            f"{self.num_embeddings}, {self.embedding_dim}, mode={self.mode!r}, table={self.table!r}"
        )
