"""The dtypes of a program's values and constants.

The server promotes nothing, so a Python number must be sent in the dtype of the value beside it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sparseops import _convert
from sparseops._convert import Array, RefusedError

# Ops, and outputs of any op, whose dtype does not depend on the inputs.
_OP_DTYPES = {
    **dict.fromkeys(["equal", "less", "less_or_equal", "greater", "greater_or_equal"], "bool"),
    "quantize_rowwise": "uint8",
    "dequantize_rowwise": "float32",
}
_INT64_OUTPUTS = {"indices", "inverse", "counts"}
# Inputs that come before an op's data.
_SELECTORS = {"condition", "csr_seg"}


def is_float(dtype: str) -> bool:
    return "float" in dtype


def of_output(op: str, output: str, inputs: Mapping[str, str], attributes: dict[str, Any]) -> str:
    """`inputs` has the dtypes of those that are given, in the op's order."""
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
