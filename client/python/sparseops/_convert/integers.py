"""Reads integers and keys. A key is any 64 bits, or a string, which is hashed."""

import operator
from typing import Any

import numpy as np

from sparseops._convert.arrays import (
    as_numpy,
    check_no_nulls,
    contiguous,
    is_null,
    refuse_nulls,
)
from sparseops._convert.errors import RefusedError
from sparseops._types import Array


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


def indices(value: object) -> Array:
    """Integers, such as lengths or offsets, as int32 or int64."""
    return as_integers(value, as_numpy(value))


def as_integers(value: object, array: Array) -> Array:
    """`array` is what NumPy made of `value`, which may have lost the largest integers."""
    kind, size = array.dtype.kind, array.dtype.itemsize
    if kind == "u" and size == 8:
        return contiguous(array, np.uint64).view(np.int64)
    if kind in "iu" or array.size == 0:
        return contiguous(array, np.int32 if (kind, size) == ("i", 4) else np.int64)
    if kind == "f":  # as pandas makes of a column of integers with a null
        refuse_nulls(np.isnan(array))
    if kind == "O" or isinstance(value, list | tuple | range):
        if kind == "O" and array.ndim > 0:
            refuse_nulls(np.vectorize(is_null, otypes=[bool])(array))
        # NumPy makes floats of Python ints on both sides of 2**63.
        numbers = [bits(entry) for entry in np.array(value, dtype=object).flat]
        return np.array(numbers, np.int64).reshape(array.shape)
    raise RefusedError(f"has dtype {array.dtype.name}, but takes only integers")


def hashed(strings: Any) -> Array:
    """The keys of strings, in the same shape."""
    from sparseops._native import hash_strings  # Loading it imports this package.

    if isinstance(strings, list | tuple) and strings and isinstance(strings[0], str | bytes):
        return hash_strings(strings)
    # As objects, or NumPy would make text of any numbers and drop trailing NULs.
    array = strings if isinstance(strings, np.ndarray) else np.array(strings, object)
    return hash_strings(array.ravel().tolist()).reshape(array.shape)


def keys(value: object) -> Array:
    """Integers as they are, and strings as their hashes."""
    if isinstance(value, list | tuple) and value and isinstance(value[0], str | bytes):
        return hashed(value)
    if hasattr(value, "to_pylist") and "values=string_view" in str(getattr(value, "type", "")):
        check_no_nulls(value)
        return hashed(value.to_pylist())  # pyarrow makes no array of Polars's categories
    array = as_numpy(value)
    kind = array.dtype.kind
    if kind in "SUT" or (kind == "O" and array.size and isinstance(array.flat[0], str | bytes)):
        return hashed(value)
    return as_integers(value, array)
