"""A row's initial value, which is a pure function of the seed and its key."""

from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Zeros:
    """All zeros."""


@dataclass(frozen=True)
class Uniform:
    """Uniform between `low` and `high`."""

    low: float
    high: float
    seed: int = 0


@dataclass(frozen=True)
class Normal:
    """Normal around zero."""

    std: float
    seed: int = 0


Initializer: TypeAlias = Zeros | Uniform | Normal


def to_wire(init: Initializer) -> tuple[int, float, float, float, int]:
    """The fields of the message `Initializer`."""
    if isinstance(init, Uniform):
        return 1, init.low, init.high, 0, init.seed
    if isinstance(init, Normal):
        return 2, 0, 0, init.std, init.seed
    return 0, 0, 0, 0, 0


def from_wire(kind: int, low: float, high: float, std: float, seed: int) -> Initializer:
    return (Zeros(), Uniform(low, high, seed), Normal(std, seed))[kind]
