"""Gathers the gradients of one backward pass, and hands them over when all of it has succeeded."""

# mypy: allow-subclassing-any, allow-untyped-decorators

import math
import threading
import warnings
import weakref
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch
from torch.nn.parallel import DistributedDataParallel

from sparseops._convert import Array
from sparseops._error import Error
from sparseops.torch import _ranks, _registry, _update
from sparseops.torch._batch import Batch, Gradient, host_copy
from sparseops.torch._gradient import Pending, pending_of, set_pending
from sparseops.torch._ranks import ALONE, Ranks

if TYPE_CHECKING:
    from sparseops.torch._module import ServedModule

# Autograd gives an anchor this gradient, or twice it on the first of several ranks. It shows
# when the gradient has taken a way that the rows' cannot follow.
_TRACE = 2.0**-14

_ALREADY_STEPPED = (
    "with step_in_backward the rows have been stepped already, so their gradient cannot be "
    "clipped or unscaled. Turn it off"
)
_NOT_AGREED = (
    "asynchronous workers have different gradients, so they would clip or skip a step "
    "differently. Turn asynchronous off"
)


class Replicas:
    """Follows a DistributedDataParallel that has served modules."""

    def __init__(self, modules: list["ServedModule"]) -> None:
        self.modules = modules
        self.ranks = ALONE
        self.averages = False  # in the next backward pass
        self.holds_back = False
        self._started = False
        for module in modules:
            module._progress.line_up()

    @torch.compiler.disable
    def before_forward(self, wrapper: DistributedDataParallel, inputs: Any) -> None:
        if not torch.is_grad_enabled():
            return
        if wrapper._join_config.enable and any(
            module._parameter.requires_grad and not module.asynchronous for module in self.modules
        ):
            problem = "join() needs sparseops.torch.configure(model, asynchronous=True)"
            raise Error("UNIMPLEMENTED", f"DistributedDataParallel: {problem}")
        self.holds_back = not wrapper.require_backward_grad_sync
        self.averages |= not self.holds_back
        if not self._started:
            self._started, self.ranks = True, Ranks.of(wrapper.process_group)
            for module in self.modules:
                module._progress.replicas = self
            # A rank that looked nothing up must still take part.
            for parameter in wrapper.parameters() if wrapper.find_unused_parameters else ():
                if parameter.requires_grad:
                    parameter.register_post_accumulate_grad_hook(self._join_pass)

    def _join_pass(self, parameter: torch.Tensor) -> None:
        current = _current_pass()
        current.join(self)
        current.replicas[self] = True


def _note_submodule(parent: torch.nn.Module, name: str, child: torch.nn.Module | None) -> None:
    if isinstance(parent, DistributedDataParallel) and child is not None:
        served = set(_registry.modules.values())
        if modules := [module for module in child.modules() if module in served]:
            parent.register_forward_pre_hook(Replicas(modules).before_forward)


torch.nn.modules.module.register_module_module_registration_hook(_note_submodule)


@dataclass(eq=False)
class _Entry:
    """What a pass has for one anchor."""

    module: "ServedModule"
    earlier: Pending | None
    gradients: list[Gradient] = field(default_factory=list)
    anchor: torch.Tensor | None = None  # as the forward pass saw it
    result: Pending | None = None
    traces: tuple[float, float] | None = None  # what FSDP was given here, and what it made of all


class _Pass:
    """Only the autograd engine holds one, so a pass that raises takes its gradients with it."""

    def __init__(self) -> None:
        self.entries: dict[int, _Entry] = {}
        self.accumulated: set[int] = set()  # ids of anchors; torch.autograd.grad adds none
        self.traces: dict[int, torch.Tensor] = {}  # by those ids
        self.used_directly = False  # an anchor, as by a penalty on all parameters
        self.replicas: dict[Replicas, bool] = {}  # and whether a parameter of it got a gradient
        self.distributed = _ranks.several()
        self.waits = self.distributed
        self.ended = False

    def entry(self, module: "ServedModule") -> _Entry:
        key, progress = id(module._parameter), module._progress
        if key not in self.entries:
            self.entries[key] = _Entry(module, pending_of(module))
            if progress.sharded is not None:
                set_pending(module, None)  # FSDP adds only to its own kind of gradient
                self.waits = True
            elif progress.replicas is not None:
                self.join(progress.replicas)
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
        self.ended = True  # a traceback from here would keep it alive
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
            elif entry.module._progress.replicas in self.replicas:
                self.replicas[entry.module._progress.replicas] = True
        if self.distributed:
            entries.sort(key=lambda entry: entry.module._progress.place)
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
        progress, ranks, averages = module._progress, ALONE, False
        if progress.sharded is not None:
            ranks, averages = module._mesh_ranks(), progress.sharded.grad is not None
            progress.held_back += gradients  # out of reach of zero_grad, as FSDP's own are
            progress.trace += float(self.traces[id(entry.anchor)]) if gradients else 0
            gradients = []
            if averages:
                entry.traces = progress.trace, float(progress.sharded.grad.to_local().sum())
            if averages or module.asynchronous:
                gradients, progress.held_back, progress.trace = progress.held_back, [], 0
        elif (replicas := progress.replicas) and self.replicas[replicas]:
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


def _check_not_averaged(module: "ServedModule") -> None:
    with torch._C.DisableTorchFunctionSubclass():
        trace = module._parameter.grad
        if module._progress.sharded is None and trace is not None and float(trace) % _TRACE:
            raise Error(
                "UNIMPLEMENTED",
                f"backward: the gradient of {module!r} was averaged by something other than "
                "DistributedDataParallel or fully_shard. Use one of those, or call "
                "sparseops.torch.configure(model, asynchronous=True)",
            )


def _average(ranks: Ranks, entries: list[_Entry]) -> None:
    gathered = ranks.gather([(e.result.own if e.result else [], e.traces) for e in entries])
    for entry, *of_ranks in zip(entries, *gathered, strict=True):
        factor = 1 / ranks.size
        if entry.traces and (given := sum(traces[0] for _, traces in of_ranks)):
            # FSDP may have been told to divide by another number. Half precision blurs that.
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
            progress = module._progress
            if not module._steps_in_backward:
                if not progress.stepped:
                    unstepped.append(module)
                progress.stepped, progress.taken = False, None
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


def _check_held(modules: list["ServedModule"]) -> None:
    """One pass may come before the optimizer is built. A second means that none is coming."""
    held = _registry.all_held()
    for module in modules:
        progress = module._progress
        unheld_before = progress.unheld
        progress.unheld = not (module in held or progress.owners)
        if progress.unheld:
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
    # The pass for which a checkpoint is running its forward part again.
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
    """A reentrant checkpoint runs a backward pass within another. This joins the two."""
    in_backward = torch._C._current_graph_task_id() != -1
    _thread.recomputing = weakref.ref(_current_pass()) if in_backward else None


def note_gradient(anchor_id: int, gradient: torch.Tensor | None) -> None:
    current = _current_pass()
    if gradient is not None and gradient is not current.traces.get(anchor_id):
        current.used_directly = True


def note_accumulated(anchor: torch.Tensor) -> None:
    _current_pass().accumulated.add(id(anchor))


class Served(torch.autograd.Function):
    """Puts the result of a lookup into the graph."""

    @staticmethod
    def forward(
        ctx: Any, anchor: torch.Tensor, module: "ServedModule", batch: Batch, result: Array
    ) -> torch.Tensor:
        ctx.anchor, ctx.module, ctx.batch = anchor, module, batch
        return torch.from_numpy(result)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, None, None, None]:
        current = _current_pass()
        entry = current.entry(ctx.module)
        entry.anchor = ctx.anchor
        entry.gradients.append(Gradient(ctx.batch, host_copy(grad)))
        if id(ctx.anchor) in current.traces:  # a sum of two would look like another use
            return None, None, None, None
        first_rank = current.distributed and torch.distributed.get_rank() == 0
        trace = torch.full_like(ctx.anchor, _TRACE * (1 + first_rank))
        current.traces[id(ctx.anchor)] = trace
        return trace, None, None, None
