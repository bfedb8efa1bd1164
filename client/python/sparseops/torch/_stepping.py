"""Makes every torch.optim.Optimizer step the rows of the anchors that it holds."""

# mypy: allow-untyped-decorators

import functools
import math
import time
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from sparseops import _optimizers
from sparseops._client import Client
from sparseops._error import Error
from sparseops.torch import _holders, _optimizer_state, _update
from sparseops.torch._gradient import Pending, RowGradient, pending_of, set_pending
from sparseops.torch._holders import Group
from sparseops.torch._module import ServedModule
from sparseops.torch._update import Settings

_HOOK = "sparseops"
_SECONDS_BETWEEN_READS = 1  # of a table's rate, which alter_table may change
_MOMENTUM = {_optimizers.Adam: "beta1", _optimizers.Momentum: "momentum"}


def _scheduled(group: Group) -> tuple[float, float | None]:
    """The rate and the momentum, which are what schedulers change."""
    rate = group.get("lr")
    momentum = group["betas"][0] if group.get("betas") else group.get("momentum")
    return 1.0 if rate is None else float(rate), None if momentum is None else float(momentum)


def _record(optimizer: torch.optim.Optimizer) -> _holders.Record:
    if (record := _holders.optimizers.get(optimizer)) is None:
        record = _holders.optimizers[optimizer] = _holders.Record()
        _optimizer_state.watch(optimizer)
    for index in range(len(record.as_built), len(optimizer.param_groups)):
        record.as_built[index] = _scheduled(optimizer.param_groups[index])
    return record


def settings(
    optimizer: torch.optim.Optimizer, index: int, own_rate: bool = False
) -> Callable[[Client, str], Settings] | None:
    """A table's rate moves in proportion to the group's, or with `own_rate` is the group's."""
    record = _record(optimizer)
    rate, momentum = _scheduled(optimizer.param_groups[index])
    first_rate, first_momentum = record.as_built[index]
    own_rate = own_rate or first_rate == 0
    if (rate, momentum) == (first_rate, first_momentum) and not own_rate:
        return None

    def of_table(client: Client, name: str) -> Settings:
        key, now = (id(client), name), time.monotonic()
        rule, table_rate, read = record.rules.get(key, (None, 0, -math.inf))
        if rule is None or now - read > _SECONDS_BETWEEN_READS:
            if (latest := client.table_info(name).optimizer) is None:
                return Settings()  # the server says that it cannot be trained
            rule, table_rate, _ = record.rules[key] = rule or latest, latest.lr, now
        lr = rate if own_rate else table_rate * rate / first_rate
        if momentum == first_momentum or not (setting := _MOMENTUM.get(type(rule))):
            return Settings(lr)
        # An update carries only a rate, so the table takes the momentum for this one step.
        values = momentum, getattr(rule, setting)
        during, after = (type(rule)(table_rate, **{setting: value}) for value in values)
        return Settings(lr, (during, after))

    return of_table


def unscaled(optimizer: torch.optim.Optimizer, pending: Pending) -> Pending | None:
    """A GradScaler leaves it to a fused optimizer to unscale, and to skip an overflow."""
    if getattr(optimizer, "found_inf", None):
        return None
    scale = getattr(optimizer, "grad_scale", None)
    return pending if scale is None else pending.unscale(1 / float(scale))


def take(module: ServedModule) -> Pending | None:
    """Takes the gradient off the anchor."""
    anchor = module._parameter
    gradient = anchor.grad
    if gradient is not None and not isinstance(gradient, RowGradient) and gradient.any():
        raise Error(
            "FAILED_PRECONDITION",
            f"step: the gradient of {module!r} does not come from a finished backward pass, so "
            "its rows cannot follow it. Call loss.backward() and then step()",
        )
    anchor.grad = None
    return gradient.pending if isinstance(gradient, RowGradient) else None


@torch.compiler.disable
def _before_any_step(optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> None:
    if not _holders.modules or getattr(optimizer, "_steps_only_rows", False):
        return
    for module in list(_holders.modules.values()):
        if module._progress.owners and pending_of(module):
            module._progress.awaited = True
    # The user's own hooks must still find the gradient on the anchor.
    optimizer._optimizer_step_pre_hooks[_HOOK] = _before_step
    optimizer._optimizer_step_pre_hooks.move_to_end(_HOOK)
    optimizer._optimizer_step_post_hooks[_HOOK] = _after_step
    optimizer._optimizer_step_post_hooks.move_to_end(_HOOK, last=False)


@torch.compiler.disable
def _before_step(optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> Any:
    """Hides the rows' gradients, once they are complete, from the optimizer's own rule."""
    if not (held := _holders.held_by(optimizer)):
        return None

    def hide() -> None:
        for module, index in held.items():
            if (pending := take(module)) is not None:
                module._progress.taken = id(optimizer), index, pending

    closure = args[1] if len(args) > 1 else kwargs.get("closure")
    if not callable(closure):
        hide()
        return None
    calls = 0

    def then_hide() -> Any:
        nonlocal calls
        calls += 1
        if calls > 1 and any(module._progress.taken for module in held):
            problem = "evaluates its closure again, but served rows move only once a step"
            raise Error("UNIMPLEMENTED", f"step: {type(optimizer).__name__} {problem}")
        loss = closure()
        hide()
        return loss

    if len(args) > 1:
        return (args[0], then_hide, *args[2:]), kwargs
    return args, {**kwargs, "closure": then_hide}


@torch.compiler.disable
def _after_step(optimizer: torch.optim.Optimizer, args: Any, kwargs: Any) -> None:
    steps = []
    for module in list(_holders.modules.values()):
        progress = module._progress
        if progress.taken is None or progress.taken[0] != id(optimizer):
            continue
        _, index, found = progress.taken
        progress.taken, progress.awaited = None, False
        pending = unscaled(optimizer, found)
        if progress.owners and pending is not None:
            # It waits for its own optimizer, where this one's zero_grad cannot reach it.
            earlier = progress.set_aside
            progress.set_aside = earlier.plus(pending) if earlier else pending
            continue
        set_pending(module, pending or found)
        if pending is not None and not module._steps_in_backward:
            progress.note_step(optimizer)
            if optimizer.param_groups[index].get("maximize"):
                pending = pending.times(-1)
            steps.append(_update.Step(module, pending, settings(optimizer, index)))
    _update.apply(steps)


def _recording(add_param_group: Callable[..., None]) -> Callable[..., None]:
    """PyTorch has no hook for a new optimizer, and a scheduler overwrites its first rate."""

    @functools.wraps(add_param_group)
    def add_and_record(self: torch.optim.Optimizer, param_group: Group) -> None:
        add_param_group(self, param_group)
        if _holders.modules and (held := _holders.held_by(self)):
            _record(self)
            for module, index in held.items():
                if index == len(self.param_groups) - 1:
                    module._progress.trainer = None

    return add_and_record


torch.optim.Optimizer.add_param_group = _recording(torch.optim.Optimizer.add_param_group)
register_optimizer_step_pre_hook(_before_any_step)
