"""Makes NumPy arrays of lists, tensors and columns."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparseops._convert.errors import NullError, RefusedError
from sparseops._convert.libraries import dtype_name, is_pandas, is_torch, numpy_dtype, on_host
from sparseops._types import Array

DTYPES = ("bool", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64")


def dtype_error(array: Any) -> RefusedError:
    return RefusedError(f"has dtype {dtype_name(array.dtype)}; tensors may be {', '.join(DTYPES)}")


def is_null(entry: object) -> bool:
    return entry is None or type(entry).__name__ == "NAType"


def refuse_nulls(nulls: Any) -> None:
    """`nulls` is true for each entry that has no value."""
    if np.any(nulls):
        raise NullError(np.argwhere(np.atleast_1d(nulls))[0].tolist())


def check_no_nulls(value: Any) -> None:
    """Refuses nulls first, since NumPy would drop a mask, or turn a null into NaN."""
    if hasattr(value, "mask") and isinstance(value, np.ma.MaskedArray):
        refuse_nulls(np.ma.getmask(value))
    elif hasattr(value, "isna") and hasattr(value, "dtype"):
        # In a pandas column of a NumPy float dtype, NaN is a number like any other.
        if not (isinstance(value.dtype, np.dtype) and value.dtype.kind == "f"):
            refuse_nulls(np.asarray(value.isna()))
    elif hasattr(value, "is_null"):  # Arrow and Polars
        refuse_nulls(np.asarray(value.is_null()))


def _from_frame(frame: Any) -> Array:
    # Column by column, since NumPy makes objects of a whole frame that has nullable ones.
    if all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
        return np.asarray(frame)
    refuse_nulls(frame.isna().to_numpy())
    return np.column_stack([np.asarray(column) for _, column in frame.items()])


def _from_list(entries: Sequence[Any]) -> Array:
    array = np.asarray(entries)
    if array.ndim > 1 and not isinstance(entries[0], list | tuple):
        for row in entries:
            check_no_nulls(row)
    return array


def as_numpy(value: Any) -> Array:
    """An array of any dtype, which shares the memory of `value` where it can."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, list | tuple):
        return _from_list(value)
    if not is_torch(value):
        if is_pandas(value, "DataFrame"):
            return _from_frame(value)
        check_no_nulls(value)
        return np.asarray(value)
    torch = sys.modules["torch"]
    if value.dtype != torch.bfloat16:
        return on_host(value)
    halves = on_host(value.detach().view(torch.int16))
    return np.asarray(halves.view(numpy_dtype("bfloat16")))


def contiguous(array: Array, dtype: Any) -> Array:
    dense: Array = np.asarray(array, dtype, order="C")
    return dense if dense.flags.aligned else dense.copy()


def floats(value: object) -> Array:
    """Real numbers as contiguous float32."""
    array = as_numpy(value)
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise RefusedError(f"has dtype {array.dtype.name}, but takes only real numbers")
    if array.dtype.itemsize <= 4:
        return contiguous(array, np.float32)
    with np.errstate(over="raise"):
        return contiguous(array, np.float32)


def reals(value: object) -> Array:
    """Floats of the dtype that they have, and other numbers as float32."""
    array = as_numpy(value)
    if array.dtype.name == "bfloat16":
        return array
    if array.dtype.kind == "f" and array.dtype.name in DTYPES:
        return array.astype(array.dtype.name, copy=False)
    return floats(array)


def matrix(value: object) -> Array:
    """The rows of an import. Floats keep their dtype and strides, so they are not copied."""
    array = as_numpy(value)
    if array.ndim != 2:
        raise RefusedError(f"has shape {list(array.shape)}, but must be a path or a 2-D array")
    array = reals(array)
    return array.view(np.uint16) if array.dtype.name == "bfloat16" else array


def _only_ints(value: object) -> bool:
    if isinstance(value, list | tuple):
        return len(value) > 0 and all(map(_only_ints, value))
    return isinstance(value, int)


def exact(value: object) -> Array:
    """An op's input, in its own dtype. The native module takes bfloat16 as uint16."""
    array = as_numpy(value)
    name = array.dtype.name
    if name not in DTYPES:
        raise dtype_error(array)
    if name == "float64" and _only_ints(value):
        raise RefusedError("has integers that do not all fit in an int64")
    if name == "bfloat16":
        return contiguous(array, array.dtype).view(np.uint16)
    return contiguous(array, name)


def out(value: Any) -> Array:
    """A view of the array or tensor that a lookup writes its result to."""
    if not (isinstance(value, np.ndarray) or is_torch(value)):
        raise RefusedError(f"is of type {type(value).__name__}, but must be an array")
    name = dtype_name(value.dtype)
    if name == "uint16":  # The native module would take it for bfloat16.
        raise dtype_error(value)
    if isinstance(value, np.ndarray):
        return value.view(np.uint16) if name == "bfloat16" else value
    tensor = value.view(sys.modules["torch"].uint16) if name == "bfloat16" else value
    return np.asarray(tensor.numpy())
