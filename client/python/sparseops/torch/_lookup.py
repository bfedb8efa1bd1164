"""The forward pass that all served modules share."""

# mypy: allow-untyped-decorators

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from sparseops._types import Array
from sparseops.torch import _backward
from sparseops.torch._attach import missing_for
from sparseops.torch._batch import Batch, Feature, host_copy
from sparseops.torch._gradient import pending_of, set_pending
from sparseops.torch._state_dict import StateDictModule


class Bags(NamedTuple):
    """The input of one call, in NumPy, which handles small arrays faster than PyTorch does."""

    features: Sequence[Feature]
    keys: Array  # This and `offsets` are copies, so the caller may reuse its tensors.
    offsets: Array
    weights: torch.Tensor | None  # These stay a tensor, since they may need a gradient.
    device: torch.device  # where the keys were


class LookupModule(StateDictModule):
    """Looks rows up, and records the lookup for the backward pass. A subclass reads the input."""

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        """Takes the gradient off the anchor meanwhile, since `to` would convert it as a tensor."""
        self._guard.unlock()
        if (pending := pending_of(self)) is not None:
            set_pending(self, None)
        try:
            return super()._apply(*args, **kwargs)
        finally:
            self._guard.watch(self._held_anchor)
            if pending is not None:
                set_pending(self, pending)

    def _bags(self, *inputs: Any) -> Bags:
        """Checks and reads the arguments of `forward`."""
        raise NotImplementedError

    def _batch(self, bags: Bags) -> Batch:
        """What to ask the server for. The gradients of max and of weights need unpooled rows."""
        features, keys, offsets, weights, _ = bags
        if weights is not None and any(feature.pooling != "sum" for feature in features):
            raise self._error('weights need the pooling mode "sum"')
        if torch.is_grad_enabled() and (
            (weights is not None and weights.requires_grad)
            or (self.anchor.requires_grad and features[0].pooling == "max")
        ):
            features, weights = [feature._replace(pooling="none") for feature in features], None
        host_weights = None if weights is None else host_copy(weights.float())
        return Batch(features, keys, offsets, host_weights, missing_for(self))

    def _fetch(self, batch: Batch) -> Any:
        return self.client.lookup(**batch.arguments(), missing=batch.missing)

    @torch.compiler.disable
    def _prefetch(self, *inputs: Any) -> None:
        self._prefetcher.start(self._batch(self._bags(*inputs)), self._fetch)

    @torch.compiler.disable
    def _pool(self, *inputs: Any) -> torch.Tensor:
        """Gives float32 [samples, sum of dims]. A CPU module puts it on the keys' device."""
        if torch.jit.is_tracing():
            raise self._error("a trace cannot record a lookup", "UNIMPLEMENTED")
        _backward.note_forward()
        self._guard.check()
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
        """Pools unpooled rows in the trainer, where autograd can follow it."""
        pooled = []
        for feature, (span, offsets), own in zip(bags.features, batch.spans(), rows, strict=True):
            keys = batch.keys[span]
            tracked = self._track(batch.one_bag_each(feature, keys), own)
            # Padding points at one more row, which embedding_bag leaves out.
            positions = np.where(keys == feature.padding_key, len(keys), np.arange(len(keys)))
            weights = None if bags.weights is None else bags.weights[span].cpu().float()
            pooled.append(
                torch.nn.functional.embedding_bag(
                    torch.from_numpy(positions),
                    torch.nn.functional.pad(tracked, (0, 0, 0, 1)),
                    torch.from_numpy(offsets).long(),
                    mode=feature.pooling,
                    per_sample_weights=weights,
                    include_last_offset=True,
                    padding_idx=len(keys),
                )
            )
        return torch.cat(pooled, dim=1)

    def _track(self, batch: Batch, result: Array) -> torch.Tensor:
        """Makes a tensor of a lookup's result, whose gradient will go to the rows."""
        anchor = self.anchor
        if not (anchor.requires_grad and torch.is_grad_enabled()):
            return torch.from_numpy(result)
        if self._steps_in_backward and any(
            torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) == torch.float16
            for kind in ("cpu", "cuda")
        ):
            raise self._error(
                "float16 autocast goes with a scaled loss, which a GradScaler cannot undo with "
                "step_in_backward",
                "FAILED_PRECONDITION",
            )
        if not (self._hooked and self._hooked[0] is anchor):  # `to` may have replaced it
            if not anchor.is_leaf:
                problem = "its anchor was replaced, as by FSDP1 or functional_call; use fully_shard"
                raise self._error(problem, "UNIMPLEMENTED")
            anchor.register_hook(functools.partial(_backward.note_gradient, id(anchor)))
            anchor.register_post_accumulate_grad_hook(_backward.note_accumulated)
            self._hooked = (anchor,)
        if len(anchor._backward_hooks) > 1:
            problem = "a hook on its anchor cannot see the rows' gradient; hook the module's result"
            raise self._error(problem, "UNIMPLEMENTED")
        return _backward.Lookup.apply(anchor, self, batch, result)
