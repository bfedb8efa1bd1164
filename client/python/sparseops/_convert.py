"""Brings arguments into the forms that the native module reads. It calls these by name."""

import operator
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import EllipsisType
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sparseops._error import Error

Array: TypeAlias = NDArray[Any]
FilePath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Missing: TypeAlias = Literal["initial", "zeros", "error"]
Key: TypeAlias = int | str | bytes
Pooling: TypeAlias = Literal["sum", "mean", "sqrtn", "max"]
# One for all of a call's tables, or one for each. `...` stands for the table's default.
Poolings: TypeAlias = str | EllipsisType | Sequence[str | EllipsisType]
PaddingKey: TypeAlias = Key | EllipsisType | Sequence[Key | EllipsisType | None] | None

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


def flag(call: str, name: str, value: object) -> bool:
    """Unlike `bool`, refuses a text such as "false", which Python counts as true."""
    if value is None or isinstance(value, int | np.bool_ | np.integer):
        return bool(value)
    problem = f"{name} is of type {type(value).__name__}, but must be a bool"
    raise Error("INVALID_ARGUMENT", f"{call}: {problem}")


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


def _is_pandas(value: object, *kinds: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and any(isinstance(value, getattr(pandas, kind)) for kind in kinds)


def _refuse_nulls(nulls: Any) -> None:
    """`nulls` is true for each entry that has no value."""
    if np.any(nulls):
        position = np.argwhere(np.atleast_1d(nulls))[0].tolist()
        raise RefusedError(f"has a missing value (null, NaN or masked) at position {position}")


def _check_complete(value: Any) -> None:
    """NumPy would drop a mask, and make NaN of a null and floats of the integers beside it."""
    if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray):
        _refuse_nulls(np.ma.getmask(value))
    elif hasattr(value, "isna") and hasattr(value, "dtype"):
        # In a pandas column of a NumPy float dtype, NaN is a number like any other.
        if not (isinstance(value.dtype, np.dtype) and value.dtype.kind == "f"):
            _refuse_nulls(np.asarray(value.isna()))
    elif hasattr(value, "is_null"):  # Arrow and Polars
        _refuse_nulls(np.asarray(value.is_null()))


def _from_frame(frame: Any) -> Array:
    # Column by column, since NumPy makes objects of a whole frame that has nullable ones.
    if all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
        return np.asarray(frame)
    _refuse_nulls(frame.isna().to_numpy())
    return np.column_stack([np.asarray(column) for _, column in frame.items()])


def _from_list(entries: Sequence[Any]) -> Array:
    array = np.asarray(entries)
    if array.ndim > 1 and not isinstance(entries[0], list | tuple):
        for row in entries:
            _check_complete(row)
    return array


def on_host(tensor: Any) -> Array:
    """A torch tensor's values. Some subclasses' `numpy` takes no `force`."""
    array: Array = tensor.detach().cpu().resolve_neg().numpy()
    return array


def _numpy(value: Any) -> Array:
    if type(value) is np.ndarray:
        return value
    if isinstance(value, list | tuple):
        return _from_list(value)
    if not _is_torch(value):
        if _is_pandas(value, "DataFrame"):
            return _from_frame(value)
        _check_complete(value)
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
    if not hasattr(value, "__float__") or isinstance(value, np.timedelta64 | np.complexfloating):
        raise RefusedError(f"is of type {type(value).__name__}, but must be a number")
    return float(value)


def indices(value: object) -> Array:
    return _integers(value, _numpy(value))


def _is_null(entry: object) -> bool:
    return entry is None or type(entry).__name__ == "NAType"


def _integers(value: object, array: Array) -> Array:
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "u" and size == 8:
        return _dense(array, np.uint64).view(np.int64)
    if kind in "iu" or array.size == 0:
        return _dense(array, np.int32 if (kind, size) == ("i", 4) else np.int64)
    if kind == "f":  # as pandas makes of a column of integers with a null
        _refuse_nulls(np.isnan(array))
    if kind == "O" or isinstance(value, list | tuple | range):
        if kind == "O" and array.ndim > 0:
            _refuse_nulls(np.vectorize(_is_null, otypes=[bool])(array))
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


def matrix(value: object) -> tuple[Array, Array | None]:
    """The rows of an import, and their int64 keys unless those are their positions."""
    if not _is_pandas(value, "DataFrame"):
        return _rows(value), None
    _check_columns(value)
    return _rows(value), _labels(value)


def _check_columns(frame: Any) -> None:
    """A column of another kind beside floats is more likely an id than a part of the row."""
    others = [(name, dtype) for name, dtype in frame.dtypes.items() if dtype.kind != "f"]
    if others and len(others) < frame.shape[1]:
        name, dtype = others[0]
        raise RefusedError(
            f"has the column {name!r} of dtype {dtype} beside floats; if it holds the keys, use "
            f"set_index({name!r}), and if it is part of the rows, convert it to float"
        )


def _has_labels(value: Any) -> bool:
    """Whether the index of a Series or DataFrame says anything but each row's position."""
    return not value.index.equals(sys.modules["pandas"].RangeIndex(len(value)))


def _labels(frame: Any) -> Array | None:
    if not _has_labels(frame):
        return None
    if frame.index.nlevels > 1:
        raise RefusedError("has an index that holds no keys: it has several levels")
    if frame.index.has_duplicates:
        repeated = frame.index[frame.index.duplicated()].tolist()[0]
        raise RefusedError(f"has {repeated!r} more than once in its index, which holds the keys")
    try:
        return _dense(keys(frame.index), np.int64)
    except RefusedError as error:
        raise RefusedError(f"has an index that holds no keys: it {error}") from None


def check_order(values_and_keys: tuple[Any, Any]) -> None:
    """Values go with keys by position. Refuses an index that would pair them differently."""
    values, given = values_and_keys
    if not _is_pandas(values, "DataFrame", "Series") or np.shape(given) != (len(values),):
        return
    orders = [sys.modules["pandas"].Index(np.asarray(given))] if _has_labels(values) else []
    if _is_pandas(given, "Series"):
        orders.append(given.index)
    if any(values.index.equals(order) for order in orders):
        return
    if any(order.isin(values.index).all() and values.index.isin(order).all() for order in orders):
        raise RefusedError(
            "has an index in another order than keys; reorder it with .loc, or pair them by "
            "position with .to_numpy()"
        )


def _rows(value: object) -> Array:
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
    if array.dtype.itemsize <= 4:
        return _dense(array, np.float32)
    with np.errstate(over="raise"):
        return _dense(array, np.float32)


def _only_ints(value: object) -> bool:
    if isinstance(value, list | tuple):
        return len(value) > 0 and all(map(_only_ints, value))
    return isinstance(value, int)


def exact(value: object) -> Array:
    array = _numpy(value)
    name = array.dtype.name
    if name not in _DTYPES:
        raise _refuse_dtype(array)
    if name == "float64" and _only_ints(value):
        raise RefusedError("has integers that do not all fit in an int64")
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
    by_name = _is_pandas(value, "Series") and value.index.dtype.kind not in "iu"
    if hasattr(value, "tolist") and not by_name:
        return value.tolist()
    if by_name or isinstance(value, Mapping | set | frozenset):
        raise RefusedError(f"is a {type(value).__name__}, but must be a list in feature order")
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return list(value)
    return value
