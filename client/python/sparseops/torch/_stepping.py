"""Makes every torch.optim.Optimizer step the rows of the anchors that it holds."""

# mypy: allow-untyped-decorators

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from sparseops._error import Error
from sparseops.torch import _ddp, _optimizer_state_dict, _registry, _update
from sparseops.torch._gradient import Pending, RowGradient, pending_of, set_pending
from sparseops.torch._module import ServedModule
from sparseops.torch._rates import Rates
from sparseops.torch._registry import Group

_HOOK = "sparseops"


def rates_of(optimizer: torch.optim.Optimizer) -> Rates:
    if (rates := _registry.optimizers.get(optimizer)) is None:
        rates = _registry.optimizers[optimizer] = Rates(optimizer)
        _optimizer_state_dict.watch(optimizer)
    rates.note_groups(optimizer)
    return rates


def step_of(
    optimizer: torch.optim.Optimizer, index: int, module: ServedModule, pending: Pending
) -> _update.Step:
    """The step that the optimizer's group at `index` gives the module's rows."""
    schedule = _registry.optimizers[optimizer].schedule(optimizer, index, module)
    module._progress.note_step(optimizer)
    module._progress.schedule = schedule
    return _update.Step(module, pending, schedule.settings(optimizer.param_groups[index]))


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
    if not _registry.modules or getattr(optimizer, "_steps_only_rows", False):
        return
    for module in list(_registry.modules.values()):
        module._progress.sources.clear()  # it is too late for DDP to need them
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
    if not (held := _registry.held_by(optimizer)):
        return None

    rates = rates_of(optimizer)

    def hide() -> None:
        # Whatever may raise comes first, so that a refused step changes nothing.
        for module, index in held.items():
            if pending_of(module) and not (module._progress.owners or module.step_in_backward):
                rates.schedule(optimizer, index, module)
            module._guard.unlock()  # some optimizers write to parameters without a gradient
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
    for module in list(_registry.modules.values()):
        progress = module._progress
        module._guard.lock_if_unlocked()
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
            if optimizer.param_groups[index].get("maximize"):
                pending = pending.times(-1)
            steps.append(step_of(optimizer, index, module, pending))
    _update.apply(steps)


def _recording(add_param_group: Callable[..., None]) -> Callable[..., None]:
    """PyTorch has no hook for a new optimizer, and a scheduler overwrites its first rate."""

    @functools.wraps(add_param_group)
    def add_and_record(self: torch.optim.Optimizer, param_group: Group) -> None:
        add_param_group(self, param_group)
        if _registry.modules and (held := _registry.held_by(self)):
            rates_of(self)
            for module, index in held.items():
                if index == len(self.param_groups) - 1:
                    module._progress.trainer = None

    return add_and_record


torch.optim.Optimizer.add_param_group = _recording(torch.optim.Optimizer.add_param_group)
register_optimizer_step_pre_hook(_before_any_step)
_ddp.install()
