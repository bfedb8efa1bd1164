"""The optimizers that a table can be trained with. The server checks their settings."""

import functools
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

from sparseops._error import Error


@dataclass(frozen=True)
class Optimizer:
    """The base class of the rules by which a server steps a table's rows.

    It remembers which settings it was given, so that altering a table keeps the others.
    """

    __slots__ = ("__dict__", "__weakref__", "_given")  # vars() shows only the settings

    name: ClassVar[str]  # on the wire
    lr: float

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        positional = [field.name for field in fields(cls)][: len(args)]
        object.__setattr__(self, "_given", {*positional, *kwargs})
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self._given_settings()), ()

    def _given_settings(self) -> dict[str, Any]:
        given = object.__getattribute__(self, "_given")
        # An optimizer that version 0.3.0 pickled has no record, so compare with the defaults too.
        return {
            field.name: value
            for field in fields(self)
            if (value := getattr(self, field.name)) is not field.default or field.name in given
        }


@dataclass(frozen=True)
class Sgd(Optimizer):
    """Plain gradient descent."""

    name = "sgd"


@dataclass(frozen=True)
class Momentum(Optimizer):
    """Keras's form of momentum. Slot: `accum`."""

    name = "momentum"
    momentum: float
    nesterov: bool = False


@dataclass(frozen=True)
class Adagrad(Optimizer):
    """PyTorch's Adagrad. Slot: `accum`."""

    name = "adagrad"
    eps: float = 1e-10
    initial_accumulator: float = 0


@dataclass(frozen=True)
class RowwiseAdagrad(Optimizer):
    """Adagrad with one accumulator for a whole row, as in FBGEMM. Slot: `accum`."""

    name = "rowwise_adagrad"
    eps: float = 1e-8
    weight_decay: float = 0


@dataclass(frozen=True)
class Adam(Optimizer):
    """PyTorch's SparseAdam. Slots: `m`, `v`."""

    name = "adam"
    beta1: float = 0.9
    beta2: float = 0.999
    eps: float = 1e-8


@dataclass(frozen=True)
class Ftrl(Optimizer):
    """TensorFlow's FTRL. Slots: `accum`, `linear`."""

    name = "ftrl"
    l1: float = 0
    l2: float = 0
    l2_shrinkage: float = 0
    lr_power: float = -0.5
    beta: float = 0
    initial_accumulator: float = 0.1
    multiply_linear_by_lr: bool = False


def to_wire(call: str, optimizer: object) -> tuple[str, dict[str, Any]] | None:
    if isinstance(optimizer, Optimizer):
        return optimizer.name, optimizer._given_settings()
    if optimizer is None:
        return None
    problem = f"optimizer is {optimizer!r}, but must be one such as sparseops.Sgd(lr=0.1)"
    raise Error("INVALID_ARGUMENT", f"{call}: {problem}")


def from_wire(name: str, settings: dict[str, Any]) -> Optimizer:
    kinds = {kind.name: kind for kind in (Sgd, Momentum, Adagrad, RowwiseAdagrad, Adam, Ftrl)}
    return kinds[name](**settings)
