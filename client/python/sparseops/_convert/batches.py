"""Reads the keys and weights of a batch that come as bags, such as a list of lists."""

import itertools
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from sparseops._convert.arrays import (
    check_no_nulls,
    floats,
    is_null,
    refuse_nulls,
)
from sparseops._convert.errors import NullError, RefusedError
from sparseops._convert.integers import keys
from sparseops._convert.libraries import arrow_lists, has_labels, is_pandas, optional
from sparseops._types import Array


def _is_bag(entry: Any) -> bool:
    if isinstance(entry, str | bytes | Mapping):
        return False
    return hasattr(entry, "__len__") and getattr(entry, "ndim", 1) > 0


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
        check_no_nulls(lists)
        compute = optional("pyarrow.compute", "arrow")
        return compute.list_flatten(lists), np.asarray(compute.list_value_length(lists), np.int64)
    entries = _entries(value)
    if len(entries) == 0 or not _is_bag(next((e for e in entries if not is_null(e)), None)):
        return None
    for position, entry in enumerate(entries):
        if is_null(entry) or (isinstance(entry, float) and np.isnan(entry)):
            raise NullError([position])
        if not _is_bag(entry):
            raise RefusedError(f"has a single value at position [{position}], among lists")
    lengths = np.fromiter(map(len, entries), np.int64, len(entries))
    if all(type(entry) is np.ndarray and entry.dtype == entries[0].dtype for entry in entries):
        return np.concatenate(list(entries)), lengths
    plain = (entry.tolist() if hasattr(entry, "tolist") else entry for entry in entries)
    return list(itertools.chain.from_iterable(plain)), lengths


def bags(value: Any, convert: Callable[[Any], Array]) -> tuple[Array, Array | None]:
    """The values of all bags as one flat array, and the length of each bag.

    The lengths are None if `value` is flat already.
    """
    if (flattened := _flatten(value)) is None:
        array = convert(value)
        if array.ndim != 2:
            return array, None
        return array.reshape(-1), np.full(len(array), array.shape[1])
    contents, lengths = flattened
    try:
        if isinstance(contents, list):
            refuse_nulls(list(map(is_null, contents)))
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
    if (
        type(value) is list and value and isinstance(value[0], int | str)
    ):  # a shortcut for a flat list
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
    """The weights for keys that came as bags. They may be in the same bags, or flat."""
    value, expected, labels = value_lengths_and_labels
    flat, lengths = _table_bags(value, floats)
    if lengths is not None:
        if not np.array_equal(lengths.reshape(-1), expected):
            raise RefusedError("has bags of other lengths than keys has")
        check_order((value, labels))
    return flat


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
