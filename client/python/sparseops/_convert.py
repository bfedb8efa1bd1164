"""Brings arguments into the forms that the native module reads. It calls these by name."""

import operator
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sparseops._error import Error

Array: TypeAlias = NDArray[Any]
FilePath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Missing: TypeAlias = Literal["initial", "zeros", "error"]
PaddingKey: TypeAlias = int | str | bytes | Sequence[int | str | bytes | None] | None

_DTYPES = ("bool", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64")
_COMMON_DTYPES = frozenset(map(np.dtype, ("int32", "int64", "float32")))

# What NumPy and PyTorch raise for a value that they cannot make an array of.
UNREADABLE = (TypeError, ValueError, ArithmeticError, RuntimeError)


class RefusedError(Exception):
    """Its text continues a sentence that starts with the argument's name."""


def checked(call: str, name: str, convert: Callable[..., Array], *arguments: object) -> Array:
    """Calls a converter from Python, with the errors that the native module would raise."""
    try:
        return convert(*arguments)
    except RefusedError as error:
        raise Error("INVALID_ARGUMENT", f"{call}: {name} {error}") from None
    except UNREADABLE as error:
        raise Error("INVALID_ARGUMENT", f"{call}: {name} cannot be read: {error}") from None


def numpy_dtype(name: str) -> Any:
    if name != "bfloat16":
        return np.dtype(name)
    import ml_dtypes

    return ml_dtypes.bfloat16


def _refuse_dtype(array: Array) -> RefusedError:
    return RefusedError(f"has dtype {array.dtype.name}; tensors may be {', '.join(_DTYPES)}")


def _is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def on_host(tensor: Any) -> Array:
    """A torch tensor's values. Some subclasses' `numpy` takes no `force`."""
    array: Array = tensor.detach().cpu().resolve_neg().numpy()
    return array


def _numpy(value: Any) -> Array:
    if not _is_torch(value):
        return np.asarray(value)
    torch = sys.modules["torch"]
    if value.dtype != torch.bfloat16:
        return on_host(value)
    halves = on_host(value.detach().view(torch.int16))
    return np.asarray(halves.view(numpy_dtype("bfloat16")))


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


def bits(value: object) -> int:
    """The int64 with the same bits."""
    number = _index(value)
    if not -(2**63) <= number < 2**64:
        raise RefusedError(f"has the value {number}, which does not fit in 64 bits")
    return number - 2**64 if number >= 2**63 else number


def key(value: object) -> int:
    return int(hashed([value])[0]) if isinstance(value, str | bytes) else bits(value)


def real(value: Any) -> float:
    if not hasattr(value, "__float__"):
        raise RefusedError(f"is of type {type(value).__name__}, but must be a number")
    return float(value)


def indices(value: object) -> Array:
    return _integers(value, _numpy(value))


def _integers(value: object, array: Array) -> Array:
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "u" and size == 8:
        return _dense(array, np.uint64).view(np.int64)
    if kind in "iu" or array.size == 0:
        return _dense(array, np.int32 if (kind, size) == ("i", 4) else np.int64)
    if kind == "O" or isinstance(value, list | tuple | range):
        # NumPy makes floats of Python ints on both sides of 2**63.
        numbers = [bits(entry) for entry in np.array(value, dtype=object).flat]
        return np.array(numbers, np.int64).reshape(array.shape)
    raise RefusedError(f"has dtype {array.dtype.name}, but takes only integers")


def hashed(strings: Any) -> Array:
    from sparseops._native import hash_strings  # which imports this module

    if isinstance(strings, list | tuple) and strings and isinstance(strings[0], str | bytes):
        return hash_strings(strings)
    # As objects, or NumPy would make text of any numbers and drop trailing NULs.
    array = strings if isinstance(strings, np.ndarray) else np.array(strings, object)
    return hash_strings(array.ravel().tolist()).reshape(array.shape)


def keys(value: object) -> Array:
    if isinstance(value, list | tuple) and value and isinstance(value[0], str | bytes):
        return hashed(value)
    array = _numpy(value)
    kind = array.dtype.kind
    if kind in "SUT" or (kind == "O" and array.size and isinstance(array.flat[0], str | bytes)):
        return hashed(value)
    return _integers(value, array)


def operand(value: Any) -> Array:
    """A program's input or constant. Python's floats are float32, and any keys are integers."""
    if type(value) is np.ndarray and value.dtype in _COMMON_DTYPES:
        return value
    array = _numpy(value)
    if not hasattr(value, "dtype") and array.dtype == np.float64:
        if all(isinstance(n, int) for n in np.array(value, object).flat):
            return _integers(value, array)
        with np.errstate(over="raise"):
            return array.astype(np.float32)
    if array.dtype.name in _DTYPES:
        return array if array.dtype.isnative else array.astype(array.dtype.name)
    if array.dtype.kind == "O":
        for entry in array.flat:
            if not isinstance(entry, int | str | bytes):
                raise RefusedError(f"has a {type(entry).__name__}, which no tensor can hold")
    if array.dtype.kind in "iuSUTO":
        return keys(value)
    raise _refuse_dtype(array)


def matrix(value: object) -> Array:
    """Floats keep their dtype and strides, so that they are not copied."""
    array = _numpy(value)
    if array.ndim != 2:
        raise RefusedError(f"has shape {list(array.shape)}, but must be a path or a 2-D array")
    if array.dtype.name == "bfloat16":
        return array.view(np.uint16)
    if array.dtype.kind == "f" and array.dtype.name in _DTYPES:
        return array.astype(array.dtype.name, copy=False)
    return floats(array)


def floats(value: object) -> Array:
    array = _numpy(value)
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise RefusedError(f"has dtype {array.dtype.name}, but takes only real numbers")
    return _dense(array, np.float32)


def exact(value: object) -> Array:
    array = _numpy(value)
    name = array.dtype.name
    if name not in _DTYPES:
        raise _refuse_dtype(array)
    if name == "bfloat16":
        return _dense(array, array.dtype).view(np.uint16)
    return _dense(array, name)


def out(value: Any) -> Array:
    if not isinstance(value, np.ndarray):
        if not _is_torch(value):
            raise RefusedError(f"is of type {type(value).__name__}, but must be an array")
        if dtype_name(value.dtype) != "bfloat16":
            return np.asarray(value.numpy())
        return np.asarray(value.view(sys.modules["torch"].uint16).numpy())
    if value.dtype == np.uint16:
        raise _refuse_dtype(value)
    return value.view(np.uint16) if value.dtype.name == "bfloat16" else value


def path(value: Any) -> bytes:
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise RefusedError("has a NUL character, which no path can")
    return encoded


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
