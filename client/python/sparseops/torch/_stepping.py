"""Makes every torch.optim.Optimizer step the rows of the anchors that it holds.

Before a step, the rows' gradients are taken off the anchors, so the optimizer's own rule never sees
them. After it, they are put back and sent to the server.
"""

# mypy: allow-untyped-decorators

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from sparseops._error import Error
from sparseops.torch import _optimizer_state_dict, _rates, _registry, _update
from sparseops.torch._gradient import RowGradient, pending_of
from sparseops.torch._module import ServedModule, live_modules
from sparseops.torch._pending import Pending
from sparseops.torch._schedule import Group

_HOOK = "sparseops"


def _rates_of(optimizer: torch.optim.Optimizer) -> _rates.Rates:
    """Starts to follow an optimizer that holds an anchor, if that has not happened yet."""
    if (rates := _rates.by_optimizer.get(optimizer)) is None:
        rates = _rates.by_optimizer[optimizer] = _rates.Rates(optimizer)
        _registry.optimizers.add(optimizer)
        _optimizer_state_dict.add_hooks(optimizer)
    rates.note_groups(optimizer)
    return rates


def step_of(
    optimizer: torch.optim.Optimizer, index: int, module: ServedModule, pending: Pending
) -> _update.Step:
    """The step that the optimizer's group at `index` gives the module's rows."""
    state = module._state
    state.schedule = _rates.by_optimizer[optimizer].schedule(optimizer, index, module)
    state.stepped, state.unheld, state.last_optimizer = True, False, weakref.ref(optimizer)
    return _update.Step(module, pending, state.schedule.settings(optimizer.param_groups[index]))


def unscaled(optimizer: torch.optim.Optimizer, pending: Pending) -> Pending | None:
    """Does what a GradScaler leaves to a fused optimizer: unscales, or gives None on overflow."""
    if getattr(optimizer, "found_inf", None):
        return None
    scale = getattr(optimizer, "grad_scale", None)
    return pending if scale is None else pending.unscale(1 / float(scale))


def take(module: ServedModule) -> Pending | None:
    """Takes the gradient off the anchor."""
    anchor = module._held_anchor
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
    """Places this module's hooks last before the step, and first after it."""
    if not live_modules or getattr(optimizer, "_steps_only_rows", False):
        return
    for module in list(live_modules.values()):
        module._state.sources.clear()  # it is too late for DDP to need them
        if module._state.row_optimizers and pending_of(module):
            module._state.awaits_row_optimizer = True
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
    rates = _rates_of(optimizer)

    def hide() -> None:
        # Whatever may raise comes first, so that a refused step changes nothing.
        for module, index in held.items():
            if pending_of(module) and not (module._state.row_optimizers or module.step_in_backward):
                rates.schedule(optimizer, index, module)
            module._guard.unlock()  # some optimizers write to parameters without a gradient
        for module, index in held.items():
            gradient = module._held_anchor.grad
            if take(module) is not None:
                module._state.hidden = id(optimizer), index, gradient

    closure = args[1] if len(args) > 1 else kwargs.get("closure")
    if not callable(closure):
        hide()
        return None
    calls = 0

    def then_hide() -> Any:
        nonlocal calls
        calls += 1
        if calls > 1 and any(module._state.hidden for module in held):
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
    """Puts the hidden gradients back, and steps the rows with them."""
    steps = []
    for module in list(live_modules.values()):
        state = module._state
        module._guard.lock_if_unlocked()
        if state.hidden is None or state.hidden[0] != id(optimizer):
            continue
        _, index, gradient = state.hidden
        state.hidden, state.awaits_row_optimizer = None, False
        pending = unscaled(optimizer, gradient.pending)
        if state.row_optimizers and pending is not None:
            # Keep it for the row optimizer, out of reach of this optimizer's zero_grad.
            earlier = state.set_aside
            state.set_aside = earlier.plus(pending) if earlier else pending
            continue
        gradient.pending = pending or gradient.pending
        module._held_anchor.grad = gradient
        if pending is not None and not module._steps_in_backward:
            if optimizer.param_groups[index].get("maximize"):
                pending = pending.times(-1)
            steps.append(step_of(optimizer, index, module, pending))
    _update.apply(steps)


def _recording(add_param_group: Callable[..., None]) -> Callable[..., None]:
    """Notes each group's first rate before a scheduler changes it. PyTorch has no hook for that."""

    @functools.wraps(add_param_group)
    def add_and_record(self: torch.optim.Optimizer, param_group: Group) -> None:
        add_param_group(self, param_group)
        if live_modules and (held := _registry.held_by(self)):
            _rates_of(self)
            for module, index in held.items():
                if index == len(self.param_groups) - 1:
                    module._state.last_optimizer = None

    return add_and_record


def install() -> None:
    torch.optim.Optimizer.add_param_group = _recording(torch.optim.Optimizer.add_param_group)
    register_optimizer_step_pre_hook(_before_any_step)
