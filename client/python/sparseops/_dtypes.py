"""The dtypes of a program's values and constants.

The server promotes nothing, so a Python number must be sent in the dtype of the value beside it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparseops import _convert
from sparseops._convert import RefusedError
from sparseops._convert.arrays import DTYPES, as_numpy, dtype_error
from sparseops._convert.integers import as_integers
from sparseops._types import Array

_COMMON_DTYPES = frozenset(map(np.dtype, ("int32", "int64", "float32")))

# Ops, and outputs of any op, whose dtype does not depend on the inputs.
_OP_DTYPES = {
    **dict.fromkeys(["equal", "less", "less_or_equal", "greater", "greater_or_equal"], "bool"),
    "quantize_rowwise": "uint8",
    "dequantize_rowwise": "float32",
}
_INT64_OUTPUTS = {"indices", "inverse", "counts"}
# These inputs come first, but only select among the data, so an output does not take their dtype.
_SELECTORS = {"condition", "csr_seg"}


def operand(value: Any) -> Array:
    """A program's input or constant. Python's floats are float32, and any keys are integers."""
    if type(value) is np.ndarray and value.dtype in _COMMON_DTYPES:
        return value
    array = as_numpy(value)
    if not hasattr(value, "dtype") and array.dtype == np.float64:
        if all(isinstance(n, int) for n in np.array(value, object).flat):
            return as_integers(value, array)
        with np.errstate(over="raise"):
            return array.astype(np.float32)
    if array.dtype.name in DTYPES:
        return array if array.dtype.isnative else array.astype(array.dtype.name)
    if array.dtype.kind == "O":
        for entry in array.flat:
            if not isinstance(entry, int | str | bytes):
                raise RefusedError(f"has a {type(entry).__name__}, which no tensor can hold")
    if array.dtype.kind in "iuSUTO":
        return _convert.keys(value)
    raise dtype_error(array)


def is_float(dtype: str) -> bool:
    return "float" in dtype


def of_output(op: str, output: str, inputs: Mapping[str, str], attributes: dict[str, Any]) -> str:
    """The dtype of an op's output. `inputs` has those of its given inputs, in the op's order."""
    if op == "cast":
        return _convert.dtype_name(attributes["to"])
    if op in _OP_DTYPES:
        return _OP_DTYPES[op]
    if output in _INT64_OUTPUTS:
        return "int64"
    like = "indices" if output == "rows" else output.removeprefix("permuted_")
    if like in inputs:
        return inputs[like]
    return next((dtype for name, dtype in inputs.items() if name not in _SELECTORS), "float32")


def has_own_dtype(value: object) -> bool:
    """False for Python's numbers, and for lists that hold only those."""
    if isinstance(value, list | tuple):
        return any(map(has_own_dtype, value))
    return hasattr(value, "dtype") or not isinstance(value, int | float | range)


def adapted(numbers: Any, dtype: str) -> Array:
    """Python numbers in `dtype`. Floats are rounded; any other change of a number is refused."""
    exact = np.array(numbers, object)
    if is_float(dtype):
        wide = exact.astype(np.float64)
        with np.errstate(over="ignore"):
            array = wide.astype(_convert.numpy_dtype(dtype))
        changed = (np.isinf(array) & ~np.isinf(wide)) | ((array == 0) & (wide != 0))
        misfits = list(exact[changed])
    else:
        low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        misfits = [n for n in exact.flat if not low <= n <= high or n != int(n)]
        array = exact if misfits else exact.astype(dtype)
    if misfits:
        raise RefusedError(
            f"has the value {misfits[0]}, which does not fit {dtype}, the dtype of the other "
            "operand; convert that with ops.cast"
        )
    return array
