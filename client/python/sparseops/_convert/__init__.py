"""Converts the arguments of calls into the forms that the native module reads.

The native module imports this package and calls its converters by name, so renaming one needs a
change in client/python/native. Python code calls them through `checked`.
"""

from sparseops._convert.arrays import exact, floats, matrix, out, reals
from sparseops._convert.batches import bags, check_order, key_bags, weight_bags
from sparseops._convert.errors import UNREADABLE, NullError, RefusedError, checked
from sparseops._convert.integers import bits, hashed, indices, integer, key, keys
from sparseops._convert.libraries import (
    arrow_lists,
    dtype_name,
    has_labels,
    is_pandas,
    is_torch,
    numpy_dtype,
    on_host,
    optional,
)
from sparseops._convert.options import flag, path, real, setting, unpacked

__all__ = [
    "UNREADABLE",
    "NullError",
    "RefusedError",
    "arrow_lists",
    "bags",
    "bits",
    "check_order",
    "checked",
    "dtype_name",
    "exact",
    "flag",
    "floats",
    "has_labels",
    "hashed",
    "indices",
    "integer",
    "is_pandas",
    "is_torch",
    "key",
    "key_bags",
    "keys",
    "matrix",
    "numpy_dtype",
    "on_host",
    "optional",
    "out",
    "path",
    "real",
    "reals",
    "setting",
    "unpacked",
    "weight_bags",
]
