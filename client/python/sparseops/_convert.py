"""Brings arguments into the forms that the native module reads. It calls these by name."""

import operator
import sys
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

_DTYPES = ("bool", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64")

# What NumPy and PyTorch raise for a value that they cannot make an array of.
UNREADABLE = (TypeError, ValueError, OverflowError, RuntimeError)


class RefusedError(Exception):
    """Its text continues a sentence that starts with the argument's name."""


def _is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _numpy(value: Any) -> Array:
    if not _is_torch(value):
        return np.asarray(value)
    torch = sys.modules["torch"]
    if value.dtype != torch.bfloat16:
        return np.asarray(value.numpy(force=True))
    import ml_dtypes

    bits = value.detach().view(torch.int16).numpy(force=True)
    return np.asarray(bits.view(ml_dtypes.bfloat16))


def _dense(array: Array, dtype: Any) -> Array:
    dense: Array = np.asarray(array, dtype, order="C")
    return dense if dense.flags.aligned else dense.copy()


def _index(value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise RefusedError(f"has a value of type {type(value).__name__}, but takes only integers")
    return operator.index(value)


def integer(value: object) -> int:
    number = _index(value)
    if not -(2**63) <= number < 2**63:
        raise RefusedError(f"= {number} does not fit in an int64")
    return number


def key(value: object) -> int:
    """The int64 with the same bits."""
    number = _index(value)
    if not -(2**63) <= number < 2**64:
        raise RefusedError(f"has the value {number}, which does not fit in 64 bits")
    return number - 2**64 if number >= 2**63 else number


def real(value: Any) -> float:
    if not hasattr(value, "__float__"):
        raise RefusedError(f"is of type {type(value).__name__}, but must be a number")
    return float(value)


def indices(value: object) -> Array:
    array = _numpy(value)
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "u" and size == 8:
        return _dense(array, np.uint64).view(np.int64)
    if kind in "iu" or array.size == 0:
        return _dense(array, np.int32 if (kind, size) == ("i", 4) else np.int64)
    if kind == "O" or isinstance(value, list | tuple | range):
        # NumPy makes floats of Python ints on both sides of 2**63.
        keys = [key(entry) for entry in np.array(value, dtype=object).flat]
        return np.array(keys, np.int64).reshape(array.shape)
    raise RefusedError(f"has dtype {array.dtype.name}, but takes only integers")


def floats(value: object) -> Array:
    array = _numpy(value)
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise RefusedError(f"has dtype {array.dtype.name}, but takes only real numbers")
    return _dense(array, np.float32)


def exact(value: object) -> Array:
    array = _numpy(value)
    name = array.dtype.name
    if name not in _DTYPES:
        raise RefusedError(f"has dtype {name}; tensors may be {', '.join(_DTYPES)}")
    if name == "bfloat16":
        return _dense(array, array.dtype).view(np.uint16)
    return _dense(array, name)


def out(value: Any) -> Array:
    if isinstance(value, np.ndarray):
        return value
    if not _is_torch(value):
        raise RefusedError(f"is of type {type(value).__name__}, but must be an array")
    return np.asarray(value.numpy())


def dtype_name(value: Any) -> str:
    if isinstance(value, str):
        return value
    if type(value).__module__ == "torch":
        return str(value).removeprefix("torch.")
    return str(np.dtype(value).name)


def setting(value: Any) -> bool | int | float | str:
    if isinstance(value, bool | float | str):
        return value
    if isinstance(value, int):
        return integer(value)
    if isinstance(value, type) or type(value).__name__ == "dtype" or isinstance(value, np.dtype):
        return dtype_name(value)
    array = _numpy(value)
    if array.ndim != 0 or array.dtype.kind not in "biuf":
        raise RefusedError(f"is of type {type(value).__name__}, but must be a number, bool or str")
    return setting(array.item())


def unpacked(value: Any) -> object:
    """A list, if `value` holds an entry for each feature; otherwise the one entry."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping | set | frozenset):
        raise RefusedError(f"is a {type(value).__name__}, but must be a list in feature order")
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return list(value)
    return value
