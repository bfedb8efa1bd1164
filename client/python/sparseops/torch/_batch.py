"""What a module looked up, and the one update that several such lookups add up to."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
import torch

from sparseops._convert import on_host
from sparseops._types import Array, Missing


def host_copy(tensor: torch.Tensor) -> Array:
    """A copy, since callers may reuse their buffers before an update is sent."""
    array = on_host(tensor)
    return array.copy() if tensor.is_cpu else array


class Feature(NamedTuple):
    """One use of a table in a lookup."""

    table: str
    dim: int
    pooling: str
    padding_key: int | None = None


@dataclass(frozen=True, eq=False)
class Batch:
    """Bags in the layout of `Client.lookup`."""

    features: Sequence[Feature]
    keys: Array
    offsets: Array
    weights: Array | None = None
    missing: Missing | EllipsisType = "initial"  # what a key without a row reads as

    @property
    def samples(self) -> int:
        return (len(self.offsets) - 1) // len(self.features)

    def same_as(self, other: "Batch") -> bool:
        pairs: list[tuple[Any, Any]] = [
            (self.keys, other.keys),
            (self.offsets, other.offsets),
            (self.weights, other.weights),
        ]
        alike = self.features == other.features and self.missing == other.missing
        return alike and all(np.array_equal(*pair) for pair in pairs)

    def spans(self) -> Iterator[tuple[slice, Array]]:
        """For each feature, where its keys are, and the offsets of its bags among those keys."""
        for index in range(len(self.features)):
            offsets = self.offsets[index * self.samples : (index + 1) * self.samples + 1]
            yield slice(offsets[0], offsets[-1]), offsets - offsets[0]

    def one_bag_each(self, feature: Feature, keys: Array) -> "Batch":
        """The batch that gives the unpooled rows of one of this batch's features."""
        offsets = np.arange(len(keys) + 1)
        return Batch([feature._replace(pooling="sum")], keys, offsets, missing=self.missing)

    def arguments(self) -> dict[str, Any]:
        """The arguments that `Client.lookup` and `Client.update` share."""
        tables, _, pooling, padding_keys = zip(*self.features, strict=True)
        return {
            "tables": tables,
            "keys": self.keys,
            "offsets": self.offsets,
            "pooling": pooling,
            "weights": self.weights,
            "padding_key": padding_keys,
        }


class Gradient(NamedTuple):
    """The gradient of the result of one lookup."""

    batch: Batch
    values: Array  # [samples, sum of dims]

    def times(self, factor: float) -> "Gradient":
        if factor == 1:
            return self
        with np.errstate(all="ignore"):  # whoever uses the result checks that it is finite
            return Gradient(self.batch, self.values * np.float32(factor))

    def by_feature(self) -> Iterator["Gradient"]:
        batch, column = self.batch, 0
        for feature, (own, offsets) in zip(batch.features, batch.spans(), strict=True):
            weights = None if batch.weights is None else batch.weights[own]
            yield Gradient(
                Batch([feature], batch.keys[own], offsets, weights),
                self.values[:, column : column + feature.dim],
            )
            column += feature.dim


def _by_key(gradient: Gradient) -> tuple[Array, Array]:
    """The keys of one feature that are not padding, and the gradient of each one's row."""
    batch, values = gradient
    (feature,) = batch.features
    counts = np.diff(batch.offsets).astype(np.int64)
    used = batch.keys != feature.padding_key
    bags = np.repeat(np.arange(len(counts)), counts)[used]
    rows = values[bags]
    if batch.weights is not None:
        rows *= batch.weights[used, None]
    if feature.pooling in ("mean", "sqrtn"):
        sizes = np.bincount(bags)[bags, None].astype(np.float32)
        rows /= sizes if feature.pooling == "mean" else np.sqrt(sizes)
    return batch.keys[used].astype(np.int64), rows


def summed_by_key(gradients: Sequence[Gradient]) -> torch.Tensor:
    """Sums gradients of one table into a row for each key, as a local weight would hold them."""
    keys, rows = (np.concatenate(column) for column in zip(*map(_by_key, gradients), strict=True))
    distinct, places = np.unique(keys, return_inverse=True)
    sums = torch.from_numpy(np.zeros((len(distinct), rows.shape[1]), rows.dtype))
    return sums.index_add_(0, torch.from_numpy(places), torch.from_numpy(rows))


def _with_batch_size(gradient: Gradient, samples: int) -> Gradient:
    """Splits each feature into several of `samples` bags, and pads the last with empty bags."""
    batch, values = gradient
    if batch.samples == samples:
        return gradient
    pieces = max(1, math.ceil(batch.samples / samples))
    padding = (0, pieces * samples - batch.samples)
    lengths = np.diff(batch.offsets).reshape(len(batch.features), batch.samples)
    offsets = np.append(0, np.pad(lengths, [(0, 0), padding]).cumsum())
    ends = np.cumsum([feature.dim for feature in batch.features])
    columns = np.hsplit(np.pad(values, [padding, (0, 0)]), ends[:-1])
    features = [feature for feature in batch.features for _ in range(pieces)]
    return Gradient(
        Batch(features, batch.keys, offsets, batch.weights),
        np.hstack([piece for column in columns for piece in np.vsplit(column, pieces)]),
    )


def _fused(gradients: Sequence[Gradient]) -> Gradient:
    if len(gradients) == 1:
        return gradients[0]
    # An update has one batch size. If that is the average, padding at most doubles the bags.
    bags = sum(len(batch.offsets) - 1 for batch, _ in gradients)
    samples = max(1, math.ceil(bags / sum(len(batch.features) for batch, _ in gradients)))
    batches, values = zip(
        *(_with_batch_size(gradient, samples) for gradient in gradients), strict=True
    )
    weights = None
    if any(batch.weights is not None for batch in batches):
        weights = np.concatenate(
            [np.ones(len(b.keys), np.float32) if b.weights is None else b.weights for b in batches]
        )
    offsets, start = [batches[0].offsets[:1]], np.int64(0)
    for batch in batches:
        offsets.append(batch.offsets[1:] + start)
        start += len(batch.keys)
    batch = Batch(
        [feature for batch in batches for feature in batch.features],
        np.concatenate([batch.keys for batch in batches]),
        np.concatenate(offsets, dtype=np.int64, casting="unsafe"),
        weights,
    )
    return Gradient(batch, np.concatenate(values, axis=1))


def fused_update(gradients: Sequence[Gradient]) -> dict[str, Any]:
    """The arguments of an update that steps each row once, with the sum of its gradients."""
    batch, values = _fused(gradients)
    return {"grad": values, **batch.arguments()}
