"""Refuses writes that would change a local weight but cannot reach served rows.

They go to a module's anchor, or to the copy of the rows in its state dict. An in-place method of
the anchor raises at once. Any other write is noticed when the module is next used.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import torch

from sparseops._error import Error
from sparseops._types import Array

_SAMPLES = 64  # how many values of a copy are compared to notice a write

_IN_PLACE_METHODS = {
    *(name for name in dir(torch.Tensor) if name.endswith("_") and not name.startswith("_")),
    *("__iadd__", "__isub__", "__imul__", "__itruediv__", "__ipow__", "__setitem__"),
} - {"requires_grad_", "detach_", "share_memory_"}


def write_error(what: str) -> Error:
    return Error(
        "UNIMPLEMENTED",
        f"{what}, which cannot change served rows. Set the weights before convert(), or give "
        "load_state_dict() a changed copy of the state dict. To change only the dense weights, "
        "leave out the parameters named 'anchor'",
    )


def _only_if_writable(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    def guarded(anchor: Any, *args: Any, **kwargs: Any) -> Any:
        if not anchor._writable:
            raise write_error(f"{name} writes to the anchor of a served module")
        return method(anchor, *args, **kwargs)

    return guarded


@functools.cache
def _guarded_class(base: Any) -> type:
    """Overrides methods, because `__torch_function__` would slow every use of an anchor."""
    members: dict[str, Any] = {
        name: _only_if_writable(name, getattr(base, name)) for name in _IN_PLACE_METHODS
    }
    # Unlike the usual `data`, a detached tensor counts its writes in the anchor's version.
    members["data"] = property(base.detach, _only_if_writable("data =", base.data.__set__))
    return type(base.__name__, (base,), members | {"_writable": False, "__slots__": ()})


class _Copy:
    """Watches the rows in a state dict, without keeping them in memory longer than its user."""

    def __init__(self, values: Array, lent: Array, tensor: torch.Tensor) -> None:
        """`lent` is a view of `values` that only `tensor` refers to."""
        self._values: Array | None = values
        self._stride = len(values) // _SAMPLES + 1
        self._first_sample = self._last_sample = values[:: self._stride].tobytes()
        self._counter = tensor.detach().set_()  # shares the tensor's version, but not its memory
        self._version = tensor._version
        weakref.finalize(lent, self._release)

    @property
    def in_use(self) -> bool:
        return self._values is not None

    def was_written(self) -> bool:
        """The sample shows writes through `data` or NumPy, which the version misses."""
        if (values := self._values) is not None:
            self._last_sample = values[:: self._stride].tobytes()
        return self._counter._version != self._version or self._last_sample != self._first_sample

    def _release(self) -> None:
        self.was_written()
        self._values = None


class WriteGuard:
    """Watches one module's anchor, and the rows in the state dicts that it has given out."""

    def __init__(self, anchor: torch.Tensor) -> None:
        self._copies: list[_Copy] = []
        self.watch(anchor)

    def watch(self, anchor: torch.Tensor) -> None:
        """Accepts the anchor as it is now, and refuses writes to it from here on."""
        kind: Any = type(anchor)
        if not hasattr(kind, "_writable"):
            anchor.__class__ = _guarded_class(kind)
        anchor._writable = False
        self._anchor = anchor
        self._version = None if anchor.is_inference() else anchor._version

    def watch_copy(self, rows: torch.Tensor) -> torch.Tensor:
        """Returns the tensor to put in a state dict."""
        values = rows.numpy().reshape(-1)
        lent = values.reshape(rows.shape)
        with torch.inference_mode(False):  # or it would have no version
            tensor = torch.from_numpy(lent)
            self._copies.append(_Copy(values, lent, tensor))
        return tensor

    def reset(self) -> None:
        """Forgets all writes so far, because the rows are about to be replaced."""
        self._copies = []
        self.lock()

    def unlock(self) -> None:
        """Lets PyTorch's own code write to the anchor, until `lock`."""
        self._check_anchor()
        self._anchor._writable = True

    def lock(self) -> None:
        self.watch(self._anchor)

    def lock_if_unlocked(self) -> None:
        if self._anchor._writable:
            self.lock()

    def check(self) -> None:
        """Raises, once, if there has been a write."""
        self._check_anchor()
        if self._copies:
            if any(copy.was_written() for copy in self._copies):
                self.reset()
                raise write_error("a tensor of a served module's state_dict() was changed in place")
            self._copies = [copy for copy in self._copies if copy.in_use or copy.was_written()]

    def _check_anchor(self) -> None:
        anchor = self._anchor
        if anchor._writable:  # an optimizer's step has raised, or is calling its closure
            self.lock()
        elif self._version is not None and anchor._version != self._version:
            anchor.detach().zero_()
            self.lock()
            raise write_error("the anchor of a served module was written to")
