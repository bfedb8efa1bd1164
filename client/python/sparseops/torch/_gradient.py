"""The `.grad` of an anchor, which stands for the gradient of the rows."""

# mypy: allow-subclassing-any, allow-untyped-decorators

import math
import weakref
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch.utils import _foreach_utils

from sparseops._error import Error
from sparseops.torch import _registry
from sparseops.torch._batch import summed_by_key
from sparseops.torch._module import ServedModule
from sparseops.torch._pending import Pending
from sparseops.torch._ranks import unsharded


class RowGradient(torch.Tensor):
    """A tensor that can be measured, scaled and zeroed as the rows' gradient would be.

    Any other operation raises, because it could not be applied to the rows.
    """

    pending: Pending
    module: weakref.ref[ServedModule]

    @staticmethod
    def of(module: ServedModule, pending: Pending) -> "RowGradient":
        anchor = module._held_anchor
        zero = torch.zeros(1, 1, dtype=anchor.dtype, device=anchor.device)
        gradient: RowGradient = torch.Tensor._make_subclass(RowGradient, zero)
        gradient.pending, gradient.module = pending, weakref.ref(module)
        return gradient

    @classmethod
    @torch.compiler.disable
    def __torch_function__(
        cls, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        name, kwargs = func.__name__, kwargs or {}
        if name == "__get__" and func.__self__.__name__ == "data":
            return args[0]
        if name in _METADATA:
            with torch._C.DisableTorchFunctionSubclass():
                result = func(*args, **kwargs)
            if result is args[0] or not isinstance(result, torch.Tensor):
                return result
        if args and isinstance(args[0], RowGradient) and name in _OPERATIONS:
            return _OPERATIONS[name](*args, **kwargs)
        if name in _ON_LISTS:
            return _on_list(func, _ON_LISTS[name], *args, **kwargs)
        raise _unsupported(name)

    def __repr__(self) -> str:
        return f"<gradient of the rows of {self.module()!r}>"


def pending_of(module: ServedModule) -> Pending | None:
    gradient = module._held_anchor.grad
    return gradient.pending if isinstance(gradient, RowGradient) else None


def set_pending(module: ServedModule, pending: Pending | None) -> None:
    module._held_anchor.grad = None if pending is None else RowGradient.of(module, pending)


def _unsupported(what: str) -> Error:
    return Error(
        "UNIMPLEMENTED",
        f"{what} cannot be applied to the gradient of served rows, which can only be zeroed, "
        "scaled by a number or measured by a norm, as clip_grad_norm_ does. Leave out the "
        "parameters named 'anchor'",
    )


def _usable(gradient: RowGradient) -> Pending:
    if gradient.pending.refusal:
        raise Error("FAILED_PRECONDITION", gradient.pending.refusal)
    return gradient.pending


def _owner(gradient: RowGradient) -> ServedModule:
    if (module := gradient.module()) is None:
        raise Error("FAILED_PRECONDITION", "the module of this gradient no longer exists")
    return module


def _number(value: Any) -> float:
    if isinstance(value, RowGradient):
        raise _unsupported("a product of gradients")
    return float(unsharded(value))


def _as_norm(gradient: RowGradient, value: torch.Tensor) -> torch.Tensor:
    """Under FSDP a norm must be a DTensor, or it cannot be combined with the other norms."""
    value = value.to(gradient.device)
    if (sharded := _owner(gradient)._state.sharded_anchor) is None:
        return value
    from torch.distributed.tensor import DTensor

    return DTensor.from_local(value, sharded.device_mesh)


def _norm(gradient: RowGradient, ord: Any = 2, *rest: Any, **options: Any) -> torch.Tensor:
    """The norm that the gradient of a local weight would have."""
    order = options.pop("p", ord)
    order = 2.0 if order in (None, "fro") else float(order)
    if order <= 0 or any(rest) or options.get("dim") is not None or options.get("out") is not None:
        raise _unsupported("a norm along a dimension, or of an order that is not positive,")
    module, pending = _owner(gradient), _usable(gradient)
    # Tied modules have one gradient between them, which the first of them reports.
    tied = [(other, found) for other in _registry.tied(module) if (found := pending_of(other))]
    earlier = [other for other, _ in tied if other._state.order < module._state.order]
    counted = {name for other in earlier for name in other._table_names}
    by_table = defaultdict(list)
    for other, of_other in [(module, pending), *tied]:
        for part in (part for whole in of_other.gradients for part in whole.by_feature()):
            table = part.batch.features[0].table
            if table not in counted and (other is module or table in module._table_names):
                by_table[table].append(part)
    sums = [rows for parts in by_table.values() if len(rows := summed_by_key(parts))]
    norms = [float(torch.linalg.vector_norm(rows, order)) for rows in sums]
    norm = torch.linalg.vector_norm(torch.tensor([0.0, *norms], device="cpu"), order)
    return _as_norm(gradient, norm.to(options.get("dtype") or gradient.dtype))


def _of_largest(test: Callable[[torch.Tensor], torch.Tensor]) -> Callable[..., torch.Tensor]:
    """Applies a test such as isnan to the largest value, which is NaN if any value is."""
    return lambda gradient: test(_norm(gradient, math.inf)).reshape(1, 1)


def _copy(gradient: RowGradient) -> RowGradient:
    return RowGradient.of(_owner(gradient), gradient.pending)


def _multiply(gradient: RowGradient, other: Any) -> RowGradient:
    gradient.pending = _usable(gradient).times(_number(other))
    return gradient


def _divide(gradient: RowGradient, other: Any, *, rounding_mode: None = None) -> RowGradient:
    if rounding_mode is not None:
        raise _unsupported("rounding")
    divisor = _number(other)
    return _multiply(gradient, 1 / divisor if divisor else math.inf)


def _zero(gradient: RowGradient) -> RowGradient:
    gradient.pending = Pending(ranks=gradient.pending.ranks)
    return gradient


def _unscale(gradient: RowGradient, found_inf: torch.Tensor, inverse_scale: torch.Tensor) -> None:
    if not _usable(gradient).is_finite():
        found_inf.fill_(1)
    gradient.pending = gradient.pending.unscale(float(inverse_scale))


def _on_list(
    func: Any, operation: Callable[..., Any], tensors: Any, *args: Any, **kwargs: Any
) -> Any:
    """Applies `func` to the ordinary tensors of a list, and `operation` to each of the others."""
    if any(isinstance(argument, list | tuple) for argument in args):
        raise _unsupported(f"{func.__name__} of two lists")
    ordinary = [tensor for tensor in tensors if not isinstance(tensor, RowGradient)]
    results = iter((func(ordinary, *args, **kwargs) if ordinary else None) or ordinary)
    return [
        operation(tensor, *args, **kwargs) if isinstance(tensor, RowGradient) else next(results)
        for tensor in tensors
    ]


def _named(names: str, operation: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    return dict.fromkeys(names.split(), operation)


# These only describe the tensor, so they work as they do on any other.
_METADATA = {
    *("__get__", "__len__", "size", "dim", "numel", "element_size", "get_device", "__dir__"),
    *("is_floating_point", "is_complex", "is_contiguous", "requires_grad_", "stride"),
}
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **_named("detach detach_ contiguous flatten", lambda gradient: gradient),
    **_named("float double cpu to", lambda gradient, *args, **kwargs: gradient),
    **_named("norm linalg_norm linalg_vector_norm", _norm),
    **_named("mul_ __imul__", _multiply),
    **_named("div_ __idiv__ __itruediv__", _divide),
    **_named("mul __mul__ __rmul__", lambda gradient, other: _multiply(_copy(gradient), other)),
    **_named("div __truediv__", lambda gradient, *a, **k: _divide(_copy(gradient), *a, **k)),
    "__format__": lambda gradient, spec: repr(gradient),
    "clone": _copy,
    "zero_": _zero,
    "isfinite": _of_largest(torch.isfinite),
    "isinf": _of_largest(torch.isinf),
    "isnan": _of_largest(torch.isnan),
}
_ON_LISTS: dict[str, Callable[..., Any]] = {
    "_foreach_norm": _norm,
    "_foreach_mul_": _multiply,
    "_foreach_div_": _divide,
    "_foreach_zero_": _zero,
    "_amp_foreach_non_finite_check_and_unscale_": _unscale,
}

# Without this, one RowGradient in a list would put all the dense gradients on a slow path.
_foreach_utils._foreach_supported_types.append(RowGradient)
