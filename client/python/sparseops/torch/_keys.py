"""Reads a module's input: a tensor, or keys in lists or an array, which may be strings."""

from typing import Any, NamedTuple

import numpy as np
import torch

from sparseops import _convert
from sparseops._convert import RefusedError
from sparseops._error import Error
from sparseops._tables import TableInfo
from sparseops._types import Array
from sparseops.torch._batch import host_copy

_CPU = torch.device("cpu")


class Keys(NamedTuple):
    """A module's input as integers on the host."""

    values: Array  # a copy
    offsets: Array | None = None  # where the lists of a ragged input start, and the last one ends
    device: torch.device = _CPU


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def _starts_with_text(value: Any) -> bool:
    while _is_list(value) and len(value) > 0:
        value = value[0]
    return isinstance(value, str | bytes)


def _integers(value: object, table: TableInfo) -> Array:
    if table.rows is not None and _starts_with_text(value):
        raise RefusedError(
            f"has strings, but table {table.name!r} has the keys 0 to {table.rows - 1}; only a "
            "keyed table takes strings"
        )
    return np.array(_convert.keys(value))


def read_keys(module: str, name: str, input: Any, table: TableInfo) -> Keys:
    """`module` and `name` are the class and the argument that an error names."""
    if isinstance(input, torch.Tensor):
        if not input.is_nested:
            return Keys(host_copy(input), None, input.device)
        if input.layout != torch.jagged or input.dim() != 2 or not input.is_contiguous():
            problem = f"a nested {name} must be jagged, 2-D and contiguous"
            raise Error("UNIMPLEMENTED", f"{module}: {problem}")
        return Keys(host_copy(input.values()), host_copy(input.offsets()), input.device)
    if getattr(getattr(input, "dtype", None), "kind", None) == "O" and np.ndim(input) == 1:
        input = list(input)  # a column of strings or of lists
    if isinstance(input, list | tuple) and all(map(_is_list, input)):
        lengths = [len(bag) for bag in input]
        if len(set(lengths)) > 1:
            flat = [key for bag in input for key in bag]
            values = _convert.checked(module, name, _integers, flat, table)
            if values.ndim != 1:
                problem = f"{name} is ragged, so it must be a list of lists of keys"
                raise Error("INVALID_ARGUMENT", f"{module}: {problem}")
            return Keys(values, np.cumsum([0, *lengths]))
    return Keys(_convert.checked(module, name, _integers, input, table))
