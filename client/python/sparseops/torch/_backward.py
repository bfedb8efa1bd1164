"""Gathers the rows' gradients during a backward pass, and hands them over if all of it succeeds.

Autograd sees only the anchor, and gives it a marker in place of a real gradient. When the pass
ends, the ranks average what they have gathered, and a `RowGradient` replaces the marker.
"""

# mypy: allow-subclassing-any, allow-untyped-decorators

import math
import threading
import warnings
import weakref
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from sparseops._error import Error
from sparseops._types import Array
from sparseops.torch import _ranks, _registry, _update
from sparseops.torch._batch import Batch, Gradient, host_copy
from sparseops.torch._gradient import pending_of, set_pending
from sparseops.torch._module import Replicas, ServedModule
from sparseops.torch._pending import Pending
from sparseops.torch._ranks import ALONE, Ranks

# The marker has this value, or twice it on the first of several ranks. Its value after the pass
# shows whether something has averaged the gradients, and by what FSDP has divided them.
_MARKER = 2.0**-14

_ALREADY_STEPPED = (
    "with step_in_backward the rows have been stepped already, so their gradient cannot be "
    "clipped or unscaled. Turn it off"
)
_NOT_AGREED = (
    "asynchronous workers have different gradients, so they would clip or skip a step "
    "differently. Turn asynchronous off"
)


@dataclass(eq=False)
class _Entry:
    """What a backward pass has gathered for one anchor."""

    module: ServedModule
    earlier: Pending | None  # the gradient from before this pass
    gradients: list[Gradient] = field(default_factory=list)
    anchor: torch.Tensor | None = None  # as the forward pass saw it
    result: Pending | None = None  # the gradient after this pass
    # Under FSDP: the sum of this rank's markers, and the anchor's gradient after averaging.
    markers: tuple[float, float] | None = None


class _Pass:
    """One backward pass. The autograd engine calls it when the pass has succeeded.

    Only the engine holds a reference to it, so a pass that raises takes its gradients with it.
    """

    def __init__(self) -> None:
        self.entries: dict[int, _Entry] = {}  # by the id of the anchor
        self.markers: dict[int, torch.Tensor] = {}  # likewise
        # The ids of the anchors whose `.grad` was written, which torch.autograd.grad does not do.
        self.accumulated: set[int] = set()
        self.used_directly = False  # whether the loss uses an anchor, as a weight penalty does
        # Each DDP in this pass, and whether any of its parameters got a gradient.
        self.replicas: dict[Replicas, bool] = {}
        self.distributed = _ranks.several()
        self.waits = self.distributed  # whether it must run after the other callbacks
        self.ended = False

    def entry(self, module: ServedModule) -> _Entry:
        key, state = id(module._held_anchor), module._state
        if key not in self.entries:
            self.entries[key] = _Entry(module, pending_of(module))
            if state.sharded_anchor is not None:
                set_pending(module, None)  # FSDP adds only to its own kind of gradient
                self.waits = True
            elif state.replicas is not None:
                self.join(state.replicas)
        return self.entries[key]

    def join(self, replicas: Replicas) -> None:
        if replicas not in self.replicas:
            self.replicas[replicas], self.waits = False, True
            for module in replicas.modules:
                self.entry(module)

    def __call__(self) -> None:
        if self.waits:  # DDP and FSDP finish their gradients in callbacks of their own
            self.waits = False
            torch.autograd.Variable._execution_engine.queue_callback(self)
            return
        self.ended = True  # A traceback may keep it alive, and no later pass must join it.
        if self.used_directly and self.accumulated:
            raise Error(
                "UNIMPLEMENTED",
                "backward: the loss uses a parameter named 'anchor', as a penalty on all weights "
                "does, but that cannot reach served rows. Leave those parameters out, and put the "
                "penalty on the module's result",
            )
        entries = list(self.entries.values())
        for entry in entries:
            if id(entry.anchor) not in self.accumulated:
                entry.gradients = []
            elif entry.module._state.replicas in self.replicas:
                self.replicas[entry.module._state.replicas] = True
        if self.distributed:
            entries.sort(key=lambda entry: entry.module._state.order)
        to_average: dict[Ranks, list[_Entry]] = defaultdict(list)
        for entry in entries:
            if (ranks := self._add(entry)).groups:
                to_average[ranks].append(entry)
        for ranks, own in to_average.items():
            _average(ranks, own)
        for replicas, reached in self.replicas.items():
            replicas.averages &= not reached
        _hand_over(entries)

    def _add(self, entry: _Entry) -> Ranks:
        """Adds this pass to the earlier ones, and returns the ranks that now average them."""
        module, gradients = entry.module, entry.gradients
        state, ranks, averages = module._state, ALONE, False
        if state.sharded_anchor is not None:
            ranks, averages = module._mesh_ranks(), state.sharded_anchor.grad is not None
            state.held_back += gradients  # out of reach of zero_grad, as FSDP's own are
            state.marker += float(self.markers[id(entry.anchor)]) if gradients else 0
            gradients = []
            if averages:
                entry.markers = state.marker, float(state.sharded_anchor.grad.to_local().sum())
            if averages or module.asynchronous:
                gradients, state.held_back, state.marker = state.held_back, [], 0
        elif (replicas := state.replicas) and self.replicas[replicas]:
            # Lightning's manual optimization runs backward passes within the forward pass.
            averages = replicas.averages or (
                DistributedDataParallel._active_ddp_module is not None and not replicas.holds_back
            )
            ranks = replicas.ranks if averages or replicas.holds_back else ALONE
        if gradients and self.distributed and not (ranks.groups or module.asynchronous):
            _check_not_averaged(module)
        entry.result = entry.earlier
        if gradients:
            later = Pending(gradients, ranks=ALONE if module.asynchronous else ranks)
            if module.asynchronous and ranks.groups:
                later.refusal = _NOT_AGREED
            entry.result = entry.earlier.plus(later) if entry.earlier else later
        return ranks if averages and not module.asynchronous else ALONE


def _check_not_averaged(module: ServedModule) -> None:
    """Raises if something unknown has averaged the marker, since the rows would miss that."""
    with torch._C.DisableTorchFunctionSubclass():
        marker = module._held_anchor.grad
        if module._state.sharded_anchor is None and marker is not None and float(marker) % _MARKER:
            raise Error(
                "UNIMPLEMENTED",
                f"backward: the gradient of {module!r} was averaged by something other than "
                "DistributedDataParallel or fully_shard. Use one of those, or call "
                "sparseops.torch.configure(model, asynchronous=True)",
            )


def _average(ranks: Ranks, entries: list[_Entry]) -> None:
    """Gives every rank the gradients of all ranks, scaled so that they sum to the average."""
    gathered = ranks.gather([(e.result.own if e.result else [], e.markers) for e in entries])
    for entry, *of_ranks in zip(entries, *gathered, strict=True):
        factor = 1 / ranks.size
        if entry.markers and (given := sum(markers[0] for _, markers in of_ranks)):
            # FSDP may divide by another number. The tolerance is for markers in half precision.
            measured = of_ranks[0][1][1] / given
            factor = factor if math.isclose(measured, factor, rel_tol=0.02) else measured
        if new := [gradient.times(factor) for own, _ in of_ranks for gradient in own]:
            earlier = entry.result.averaged if entry.result else []
            entry.result = Pending(averaged=earlier + new, ranks=ranks)


def _hand_over(entries: list[_Entry]) -> None:
    """Leaves each gradient on its anchor, or steps with it if that was asked for."""
    now, unstepped = [], []
    for entry in entries:
        module, pending = entry.module, entry.result
        if pending is not None and pending is not entry.earlier:
            state = module._state
            if not module._steps_in_backward:
                if not state.stepped:
                    unstepped.append(module)
                state.stepped, state.hidden = False, None
            elif not (pending.own and pending.ranks.groups):
                now.append(_update.Step(module, pending))
                pending = Pending(refusal=_ALREADY_STEPPED)
        set_pending(module, pending)
    if unstepped:
        _check_held(unstepped)
    if now:
        for step in now:
            if not step.module.training:
                raise Error(
                    "FAILED_PRECONDITION",
                    f"backward: {step.module!r} is in eval mode, and its rows would be updated. "
                    "Call train() to allow that, or requires_grad_(False) to freeze them",
                )
        _update.apply(now)


def _check_held(modules: list[ServedModule]) -> None:
    """Warns if no optimizer holds a module, since one may still be built. Raises the next time."""
    held = _registry.all_held()
    for module in modules:
        state = module._state
        unheld_before = state.unheld
        state.unheld = not (module in held or state.row_optimizers)
        if state.unheld:
            problem = (
                f"backward: no optimizer holds the parameter of {module!r}, so its rows do not "
                "train. Build the optimizer from model.parameters() after converting, or call "
                "sparseops.torch.configure(model, step_in_backward=True). To keep the rows as "
                "they are, call requires_grad_(False) on the module"
            )
            if unheld_before:
                raise Error("FAILED_PRECONDITION", problem)
            warnings.warn(problem, stacklevel=1)


class _Thread(threading.local):
    """Holds the backward pass, if any, for which this thread is repeating a forward pass."""

    recomputing: Callable[[], _Pass | None] | None = None


_passes: weakref.WeakValueDictionary[int, _Pass] = weakref.WeakValueDictionary()
_thread = _Thread()


def _current_pass() -> _Pass:
    task = torch._C._current_graph_task_id()
    current = _passes.get(task) or (_thread.recomputing() if _thread.recomputing else None)
    if current is None or current.ended:
        current = _passes[task] = _Pass()
        torch.autograd.Variable._execution_engine.queue_callback(current)
    return current


def note_forward() -> None:
    """Joins the inner backward pass of a reentrant checkpoint to the pass that runs it."""
    in_backward = torch._C._current_graph_task_id() != -1
    _thread.recomputing = weakref.ref(_current_pass()) if in_backward else None


def note_gradient(anchor_id: int, gradient: torch.Tensor | None) -> None:
    """A hook on an anchor. Any gradient but the marker means that the loss uses the anchor."""
    current = _current_pass()
    if gradient is not None and gradient is not current.markers.get(anchor_id):
        current.used_directly = True


def note_accumulated(anchor: torch.Tensor) -> None:
    """A hook on an anchor, which runs when its `.grad` has been written."""
    _current_pass().accumulated.add(id(anchor))


def note_replicas(replicas: Replicas, parameter: torch.Tensor) -> None:
    """A hook on each parameter of a DDP, so that a rank that looked nothing up still averages."""
    current = _current_pass()
    current.join(replicas)
    current.replicas[replicas] = True


class Lookup(torch.autograd.Function):
    """Puts the result of a lookup into the graph."""

    @staticmethod
    def forward(
        ctx: Any, anchor: torch.Tensor, module: ServedModule, batch: Batch, result: Array
    ) -> torch.Tensor:
        ctx.anchor, ctx.module, ctx.batch = anchor, module, batch
        return torch.from_numpy(result)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, None, None, None]:
        current = _current_pass()
        entry = current.entry(ctx.module)
        entry.anchor = ctx.anchor
        entry.gradients.append(Gradient(ctx.batch, host_copy(grad)))
        if id(ctx.anchor) in current.markers:  # A sum of two markers would look like a direct use.
            return None, None, None, None
        first_rank = current.distributed and torch.distributed.get_rank() == 0
        marker = torch.full_like(ctx.anchor, _MARKER * (1 + first_rank))
        current.markers[id(ctx.anchor)] = marker
        return marker, None, None, None
