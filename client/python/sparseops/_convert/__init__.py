"""Brings arguments into the forms that the native module reads. It calls these by name."""

import importlib
import itertools
import operator
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import EllipsisType
from typing import Any, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from sparseops._error import Error

T = TypeVar("T")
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


class NullError(RefusedError):
    def __init__(self, position: list[int]) -> None:
        super().__init__(f"has a missing value (null, NaN or masked) at position {position}")
        self.position = position


def optional(module: str, extra: str) -> Any:
    """Imports a library that only some users need."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        advice = f"install it with: pip install 'sparseops[{extra}]'"
        problem = f"this input needs {module.partition('.')[0]} ({error}); {advice}"
        raise Error("FAILED_PRECONDITION", problem) from error


def checked(call: str, name: str, convert: Callable[..., T], *arguments: object) -> T:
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


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_pandas(value: object, *kinds: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and any(isinstance(value, getattr(pandas, kind)) for kind in kinds)


def _refuse_nulls(nulls: Any) -> None:
    """`nulls` is true for each entry that has no value."""
    if np.any(nulls):
        raise NullError(np.argwhere(np.atleast_1d(nulls))[0].tolist())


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
    if not is_torch(value):
        if is_pandas(value, "DataFrame"):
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
    if hasattr(value, "to_pylist") and "values=string_view" in str(getattr(value, "type", "")):
        _check_complete(value)
        return hashed(value.to_pylist())  # pyarrow makes no array of Polars's categories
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


def _is_bag(entry: Any) -> bool:
    if isinstance(entry, str | bytes | Mapping):
        return False
    return hasattr(entry, "__len__") and getattr(entry, "ndim", 1) > 0


def arrow_lists(value: Any) -> Any:
    """An Arrow column of lists as a ChunkedArray, and None for any other value."""
    if not hasattr(value, "__arrow_c_stream__") and not hasattr(value, "__arrow_c_array__"):
        return None
    # By its name, so that a flat column of pandas or Polars needs no pyarrow.
    kind = str(getattr(value, "dtype", getattr(value, "type", ""))).lower()
    if not kind.startswith(("list", "large_list", "fixed_size_list", "array")):
        return None
    pyarrow = optional("pyarrow", "arrow")
    if is_pandas(value, "Series"):
        value = pyarrow.array(value)
    return pyarrow.chunked_array([value] if isinstance(value, pyarrow.Array) else value)


def _entries(value: Any) -> Any:
    """The entries of a list or of a column of objects, and nothing for any other value."""
    if isinstance(value, list | tuple):
        return value
    if getattr(getattr(value, "dtype", None), "kind", "") == "O" and value.ndim == 1:
        return np.asarray(value)
    return ()


def _flatten(value: Any) -> tuple[Any, Array] | None:
    """The contents and the lengths of a column of lists, or of a list of lists."""
    if (lists := arrow_lists(value)) is not None:
        _check_complete(lists)
        compute = optional("pyarrow.compute", "arrow")
        return compute.list_flatten(lists), np.asarray(compute.list_value_length(lists), np.int64)
    entries = _entries(value)
    if len(entries) == 0 or not _is_bag(next((e for e in entries if not _is_null(e)), None)):
        return None
    for position, entry in enumerate(entries):
        if _is_null(entry) or (isinstance(entry, float) and np.isnan(entry)):
            raise NullError([position])
        if not _is_bag(entry):
            raise RefusedError(f"has a single value at position [{position}], among lists")
    lengths = np.fromiter(map(len, entries), np.int64, len(entries))
    if all(type(entry) is np.ndarray and entry.dtype == entries[0].dtype for entry in entries):
        return np.concatenate(list(entries)), lengths
    plain = (entry.tolist() if hasattr(entry, "tolist") else entry for entry in entries)
    return list(itertools.chain.from_iterable(plain)), lengths


def bags(value: Any, convert: Callable[[Any], Array]) -> tuple[Array, Array | None]:
    """The values of all bags in a row, and each bag's length; or a flat `value` and None."""
    if (flattened := _flatten(value)) is None:
        array = convert(value)
        if array.ndim != 2:
            return array, None
        return array.reshape(-1), np.full(len(array), array.shape[1])
    contents, lengths = flattened
    try:
        if isinstance(contents, list):
            _refuse_nulls(list(map(_is_null, contents)))
        flat = convert(contents)
    except NullError as error:
        ends = np.cumsum(lengths)
        bag = int(np.searchsorted(ends, error.position[0], "right"))
        raise NullError([bag, error.position[0] - int(ends[bag] - lengths[bag])]) from None
    if flat.ndim != 1:
        raise RefusedError("has lists within its lists")
    return flat, lengths


def _has_bags(entry: Any) -> bool:
    if getattr(entry, "ndim", 0) == 2 or arrow_lists(entry) is not None:
        return True
    return any(map(_is_bag, _entries(entry)[:1]))


def _table_bags(value: Any, convert: Callable[[Any], Array]) -> tuple[Array, Array | None]:
    """As `bags`, but if `value` has an entry of bags for each table, the lengths are 2-D."""
    is_list = isinstance(value, list | tuple) and len(value) > 0
    if not (_has_bags(value[0]) if is_list else getattr(value, "ndim", 0) == 3):
        return bags(value, convert)
    parts: list[Array] = []
    sizes: list[Array] = []
    for table, entry in enumerate(value):
        try:
            part, lengths = bags(entry, convert)
        except NullError as error:
            raise NullError([table, *error.position]) from None
        if lengths is None or (sizes and len(lengths) != len(sizes[0])):
            raise RefusedError(f"must have as many bags for table {table} as for the first")
        parts.append(part)
        sizes.append(lengths)
    return np.concatenate(parts), np.stack(sizes)


def key_bags(value_and_tables: tuple[Any, int]) -> tuple[Array, Array | None, object]:
    """The keys of a batch, their lengths if they are bags, and what `check_order` needs of them."""
    value, tables = value_and_tables
    if type(value) is list and value and isinstance(value[0], int | str):  # the usual, quickly
        return keys(value), None, value
    flat, lengths = _table_bags(value, keys)
    if lengths is None:
        return flat, None, value
    if lengths.ndim == 2 and len(lengths) != tables:
        raise RefusedError(f"has bags for {len(lengths)} tables, but there are {tables}")
    if lengths.ndim == 1 and tables > 1 and lengths.size and (lengths == tables).all():
        raise RefusedError(
            f"has shape [{len(lengths)}, {tables}], which may be bags or a key for each table; "
            f"give it the shape [{tables}, samples, keys in a bag]"
        )
    labels = value.index.to_series() if is_pandas(value, "Series", "DataFrame") else None
    return flat, lengths.reshape(-1), labels


def weight_bags(value_lengths_and_labels: tuple[Any, Array, object]) -> Array:
    """The weights of keys that are bags: in the same bags, or all in a row."""
    value, expected, labels = value_lengths_and_labels
    flat, lengths = _table_bags(value, floats)
    if lengths is not None:
        if not np.array_equal(lengths.reshape(-1), expected):
            raise RefusedError("has bags of other lengths than keys has")
        check_order((value, labels))
    return flat


def has_labels(value: Any) -> bool:
    """Whether the index of a Series or DataFrame says anything but each row's position."""
    return not value.index.equals(sys.modules["pandas"].RangeIndex(len(value)))


def check_order(values_and_keys: tuple[Any, Any]) -> None:
    """Values go with keys by position. Refuses an index that would pair them differently."""
    values, given = values_and_keys
    if not is_pandas(values, "DataFrame", "Series") or np.shape(given) != (len(values),):
        return
    orders = [sys.modules["pandas"].Index(np.asarray(given))] if has_labels(values) else []
    if is_pandas(given, "Series"):
        orders.append(given.index)
    if any(values.index.equals(order) for order in orders):
        return
    if any(order.isin(values.index).all() and values.index.isin(order).all() for order in orders):
        raise RefusedError(
            "has an index in another order than keys; reorder it with .loc, or pair them by "
            "position with .to_numpy()"
        )


def matrix(value: object) -> Array:
    """Floats keep their dtype and strides, so that they are not copied."""
    array = _numpy(value)
    if array.ndim != 2:
        raise RefusedError(f"has shape {list(array.shape)}, but must be a path or a 2-D array")
    array = reals(array)
    return array.view(np.uint16) if array.dtype.name == "bfloat16" else array


def reals(value: object) -> Array:
    """Floats of the dtype that they have, and other numbers as float32."""
    array = _numpy(value)
    if array.dtype.name == "bfloat16":
        return array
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
        if not is_torch(value):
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
    by_name = is_pandas(value, "Series") and value.index.dtype.kind not in "iu"
    if hasattr(value, "tolist") and not by_name:
        return value.tolist()
    if by_name or isinstance(value, Mapping | set | frozenset):
        raise RefusedError(f"is a {type(value).__name__}, but must be a list in feature order")
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return list(value)
    return value
