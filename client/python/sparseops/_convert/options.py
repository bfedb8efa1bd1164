"""Reads the arguments that are not arrays."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from sparseops._convert.arrays import as_numpy
from sparseops._convert.errors import RefusedError
from sparseops._convert.integers import integer
from sparseops._convert.libraries import dtype_name, is_pandas
from sparseops._error import Error


def flag(call: str, name: str, value: object) -> bool:
    """Unlike `bool`, refuses a text such as "false", which Python counts as true."""
    if value is None or isinstance(value, int | np.bool_ | np.integer):
        return bool(value)
    problem = f"{name} is of type {type(value).__name__}, but must be a bool"
    raise Error("INVALID_ARGUMENT", f"{call}: {problem}")


def real(value: Any) -> float:
    if not hasattr(value, "__float__") or isinstance(value, np.timedelta64 | np.complexfloating):
        raise RefusedError(f"is of type {type(value).__name__}, but must be a number")
    return float(value)


def path(value: Any) -> bytes:
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise RefusedError("has a NUL character, which no path can")
    return encoded


def setting(value: Any) -> bool | int | float | str:
    """The value of an op's attribute or of an optimizer's setting."""
    if isinstance(value, bool | float | str):
        return value
    if isinstance(value, int):
        return integer(value)
    if isinstance(value, type) or type(value).__name__ == "dtype" or isinstance(value, np.dtype):
        return dtype_name(value)
    array = as_numpy(value)
    if array.ndim != 0 or array.dtype.kind not in "biuf":
        raise RefusedError(f"is of type {type(value).__name__}, but must be a number, bool or str")
    return setting(array.item())


def unpacked(value: Any) -> object:
    """A list, if `value` holds an entry for each feature; otherwise the one entry."""
    by_name = is_pandas(value, "Series") and value.index.dtype.kind not in "iu"
    if hasattr(value, "tolist") and not by_name:
        return value.tolist()
    if by_name or isinstance(value, Mapping | set | frozenset):
        raise RefusedError(f"is a {type(value).__name__}, but must be a list in feature order")
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return list(value)
    return value
