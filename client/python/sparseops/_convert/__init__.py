"""Converts the arguments of calls into the forms that the native module reads.

The native module imports this package and calls its converters by name, so renaming one needs a
change in client/python/native. Python code calls them through `checked`.
"""

# Every import below is for others to use.
# mypy: implicit-reexport
# ruff: noqa: F401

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
