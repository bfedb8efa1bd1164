"""What `EmbeddingBag` and `EmbeddingBagCollection` share."""

# mypy: allow-subclassing-any, allow-untyped-decorators

import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
import torch

from sparseops._client import Client
from sparseops._convert import Array
from sparseops._error import Error
from sparseops._tables import TableInfo
from sparseops.torch import _backward, _state
from sparseops.torch._batch import Batch, Feature, host_copy
from sparseops.torch._prefetch import Prefetcher
from sparseops.torch._tables import missing_for

if TYPE_CHECKING:
    from sparseops.torch._optimizer import Optimizer


def seed_for(table: str) -> int:
    """The same in every worker, so that all ask for the same table."""
    return zlib.crc32(table.encode())


class Bags(NamedTuple):
    """The input of one call. NumPy handles small arrays several times faster than PyTorch."""

    features: Sequence[Feature]
    keys: Array  # these two are copies
    offsets: Array
    weights: torch.Tensor | None  # which may need a gradient
    device: torch.device  # where the keys were


class ServedModule(torch.nn.Module):
    """Its one parameter, `anchor`, is a zero that stands for the rows. So `requires_grad_`, `to`
    and DistributedDataParallel treat the module as they would a local one.
    """

    def _attach(self, client: Client, tables: dict[str, TableInfo], device: Any = None) -> None:
        """Initialises the module. `tables` are listed by their prefix in a state dict."""
        torch.nn.Module.__init__(self)
        self.client = client
        self.rows_in_state_dict = True
        if device is not None and torch.device(device).type == "meta":
            device = "cpu"  # TorchRec's way to say that the rows will be placed later
        trainable = any(table.optimizer is not None for table in tables.values())
        self.anchor = torch.nn.Parameter(torch.zeros(1, device=device), trainable)
        self._tables = tables
        self._optimizer: Optimizer | None = None
        self._prefetcher = Prefetcher()
        self._watched: tuple[torch.Tensor, ...] = ()

    @classmethod
    def _refusal(cls, problem: str, code: str = "INVALID_ARGUMENT") -> Error:
        return Error(code, f"{cls.__name__}: {problem}")

    def _bags(self, *inputs: Any) -> Bags:
        """Checks and reads the arguments of `forward`."""
        raise NotImplementedError

    def _batch(self, bags: Bags) -> Batch:
        """Rows stay unpooled where a gradient needs each: for max, and for learned weights."""
        features, keys, offsets, weights, _ = bags
        if weights is not None and any(feature.pooling != "sum" for feature in features):
            raise self._refusal('weights need the pooling mode "sum"')
        if torch.is_grad_enabled() and (
            (weights is not None and weights.requires_grad)
            or (self.anchor.requires_grad and features[0].pooling == "max")
        ):
            features, weights = [feature._replace(pooling="none") for feature in features], None
        host_weights = None if weights is None else host_copy(weights.float())
        return Batch(features, keys, offsets, host_weights)

    def _fetch(self, batch: Batch) -> Any:
        return self.client.lookup(**batch.arguments(), missing=missing_for(self))

    @torch.compiler.disable
    def _prefetch(self, *inputs: Any) -> None:
        self._prefetcher.start(self._batch(self._bags(*inputs)), self._fetch)

    @torch.compiler.disable
    def _pool(self, *inputs: Any) -> torch.Tensor:
        """Gives float32 [samples, sum of dims], on the module's accelerator or the keys'."""
        if torch.jit.is_tracing():
            raise self._refusal("a trace cannot record a lookup", "UNIMPLEMENTED")
        _backward.note_forward()
        anchor = self.anchor
        bags = self._bags(*inputs)
        batch = self._batch(bags)
        result = self._prefetcher.take(batch, self._fetch)
        if batch.features[0].pooling == "none":
            pooled = self._pool_here(bags, batch, result)
        else:
            pooled = self._track(batch, result)
        device = bags.device if anchor.is_cpu else anchor.device
        return pooled if device == pooled.device else pooled.to(device)

    def _pool_here(self, bags: Bags, batch: Batch, rows: list[Array]) -> torch.Tensor:
        pooled = []
        for index, feature in enumerate(bags.features):
            offsets = batch.offsets[index * batch.samples : (index + 1) * batch.samples + 1]
            start, end = offsets[0], offsets[-1]
            keys = batch.keys[start:end]
            one_each = Batch([feature._replace(pooling="sum")], keys, np.arange(len(keys) + 1))
            # Padding points at one more row, which embedding_bag leaves out.
            positions = np.where(keys == feature.padding_key, len(keys), np.arange(len(keys)))
            weights = bags.weights
            pooled.append(
                torch.nn.functional.embedding_bag(
                    torch.from_numpy(positions),
                    torch.nn.functional.pad(self._track(one_each, rows[index]), (0, 0, 0, 1)),
                    torch.from_numpy(offsets - start).long(),
                    mode=feature.pooling,
                    per_sample_weights=None
                    if weights is None
                    else weights[start:end].cpu().float(),
                    include_last_offset=True,
                    padding_idx=len(keys),
                )
            )
        return torch.cat(pooled, dim=1)

    def _track(self, batch: Batch, result: Array) -> torch.Tensor:
        anchor = self.anchor
        if not (anchor.requires_grad and torch.is_grad_enabled()):
            return torch.from_numpy(result)
        if self._optimizer is None and any(
            torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) == torch.float16
            for kind in ("cpu", "cuda")
        ):
            raise self._refusal(
                "float16 autocast goes with a scaled loss, which only a GradScaler that steps a "
                "sparseops.torch.Optimizer can undo",
                "FAILED_PRECONDITION",
            )
        if not any(watched is anchor for watched in self._watched):  # `to` may have replaced it
            anchor.register_post_accumulate_grad_hook(_backward.note_accumulated)
            self._watched = (anchor,)
        return _backward.Served.apply(anchor, self, batch, result)

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        for path, table in self._tables.items() if self.rows_in_state_dict else ():
            for name, tensor in _state.read_state(self.client, table).items():
                destination[prefix + path + name] = tensor

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        unused = {key for key in state_dict if key.startswith(prefix)}
        for path, table in self._tables.items() if self.rows_in_state_dict else ():
            keys = {name: prefix + path + name for name in _state.entry_names(table)}
            unused -= set(keys.values())
            if missing := [key for key in keys.values() if key not in state_dict]:
                missing_keys += missing
                continue
            state = {name: state_dict[key] for name, key in keys.items()}
            shape, expected = list(state["weight"].shape), _state.expected_shape(table, state)
            if shape != expected:
                error_msgs.append(f"{keys['weight']} has shape {shape}, but must have {expected}")
                continue
            self._prefetcher.clear()
            _state.write_state(self.client, table, state)
        unexpected_keys += sorted(unused)

    def __getstate__(self) -> NoReturn:
        raise self._refusal(
            "it cannot be pickled or copied, as its rows are in a server. Save its state_dict(), "
            "or use Client.export_tables",
            "UNIMPLEMENTED",
        )

    def _replicate_for_data_parallel(self) -> NoReturn:
        raise self._refusal("use DistributedDataParallel, not DataParallel", "UNIMPLEMENTED")
