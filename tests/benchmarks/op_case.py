"""How a case of `./run bench ops` is described."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# Inputs have this many rows of WIDTH values: 4 KiB or 16 MiB of float32.
ROWS = {"small": 16, "large": 65_536}
WIDTH = 64

Input = Callable[[np.random.Generator, int], np.ndarray]


@dataclass(frozen=True)
class Node:
    """An ONNX op."""

    op_type: str
    attributes: Mapping[str, Any] = field(default_factory=dict)
    constants: Mapping[str, np.ndarray] = field(default_factory=dict)  # inputs after the case's


@dataclass(frozen=True)
class OpCase:
    """A peer gets the inputs by position, and its first output must be our output number `output`.

    `pytorch`, `fbgemm` and `tensorflow` take the imported library, and return the function to time.
    """

    op: str
    inputs: Mapping[str, Input]
    pytorch: Callable[[Any], Callable[..., Any]] | None = None
    onnxruntime: Node | None = None
    fbgemm: Callable[[Any], Callable[..., Any]] | None = None
    tensorflow: Callable[[Any], Callable[..., Any]] | None = None
    attributes: Mapping[str, Any] = field(default_factory=dict)
    variant: str = ""
    tolerance: float = 1e-5
    output: int = 0
    target: float | None = None  # how many times as fast as the peers, if more than level

    @property
    def name(self) -> str:
        return f"{self.op} ({self.variant})" if self.variant else self.op

    @property
    def peers(self) -> list[str]:
        libraries = ("pytorch", "onnxruntime", "fbgemm", "tensorflow")
        return [library for library in libraries if getattr(self, library)]

    def arrays(self, rows: int) -> dict[str, np.ndarray]:
        random = np.random.default_rng(0)
        return {name: make(random, rows) for name, make in self.inputs.items()}


def normal(*shape: int | None, dtype: str = "float32") -> Input:
    """None stands for the number of rows."""

    def make(random: np.random.Generator, rows: int) -> np.ndarray:
        dims = [rows if dim is None else dim for dim in shape]
        return np.asarray(random.standard_normal(dims, np.float32), dtype)

    return make


REAL = normal(None, WIDTH)
HALF = normal(None, WIDTH, dtype="float16")
PAIRS = normal(None, WIDTH // 2, 2)


def positive(random: np.random.Generator, rows: int) -> np.ndarray:
    return random.random((rows, WIDTH), np.float32) + np.float32(0.1)


def flags(random: np.random.Generator, rows: int) -> np.ndarray:
    return random.random((rows, WIDTH), np.float32) < 0.5


def constant(value: object, dtype: str) -> Input:
    return lambda random, rows: np.array(value, dtype)


def torch_op(name: str, **attributes: object) -> Callable[[Any], Callable[..., Any]]:
    """The binding with the least overhead."""

    def find(torch: Any) -> Callable[..., Any]:
        places = (torch, torch._C._nn, torch.ops.aten)
        function = next(getattr(place, name) for place in places if hasattr(place, name))
        return functools.partial(function, **attributes) if attributes else function

    return find
