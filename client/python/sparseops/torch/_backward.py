"""Gathers the gradients of one backward pass, and hands them over when all of it has succeeded."""

# mypy: allow-subclassing-any

import functools
import threading
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from sparseops._convert import Array
from sparseops._error import Error
from sparseops.torch._batch import Batch, Gradient, fused_update, host_copy

if TYPE_CHECKING:
    from sparseops._client import Client
    from sparseops.torch._module import ServedModule

Gradients = dict["ServedModule", list[Gradient]]


def apply_gradients(gradients: Gradients, lr: float | None = None, scale: float = 1) -> None:
    """Sends one update to each client."""
    by_client: dict[Client, list[Gradient]] = defaultdict(list)
    for module, of_module in gradients.items():
        by_client[module.client] += of_module
        module._prefetcher.age()
    _send([(client, fused_update(own, lr, scale)) for client, own in by_client.items()])


def _send(updates: list[tuple["Client", dict[str, Any]]]) -> None:
    """Takes each update off the list once it is applied, so that a second call does the rest."""
    while updates:
        client, arguments = updates[0]
        try:
            client.update(**arguments)
        except Error as error:
            if error.code in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED"):
                arguments["request_id"] = error.request_id
                error.resume = functools.partial(_send, updates)
            raise
        del updates[0]


class _Pass:
    """Only the autograd engine holds one, so a pass that raises takes its gradients with it."""

    def __init__(self) -> None:
        self.gradients: Gradients = defaultdict(list)
        self.accumulated: set[int] = set()  # ids of anchors; torch.autograd.grad adds none
        self.ended = False

    def __call__(self) -> None:
        self.ended = True  # a traceback from here would keep it alive
        due: Gradients = {}
        for module, gradients in self.gradients.items():
            if id(module.anchor) not in self.accumulated:
                continue
            if module._optimizer is not None:
                module._optimizer._hold(module, gradients)
            elif module.training:
                due[module] = gradients
            else:
                raise Error(
                    "FAILED_PRECONDITION",
                    f"backward: {module!r} is in eval mode, and its rows would be updated. Call "
                    "train() to allow that, or requires_grad_(False) to freeze them",
                )
        apply_gradients(due)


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


def note_accumulated(anchor: torch.Tensor) -> None:
    _current_pass().accumulated.add(id(anchor))


class Served(torch.autograd.Function):
    """Puts the result of a lookup into the graph."""

    @staticmethod
    def forward(
        ctx: Any, anchor: torch.Tensor, module: "ServedModule", batch: Batch, result: Array
    ) -> torch.Tensor:
        ctx.module, ctx.batch = module, batch
        return torch.from_numpy(result)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None, None, None]:
        gradient = Gradient(ctx.batch, host_copy(grad))
        _current_pass().gradients[ctx.module].append(gradient)
        return torch.zeros_like(ctx.module.anchor), None, None, None
