"""Recognises the values of optional libraries, without importing one that is not in use."""

import importlib
import sys
from typing import Any

import numpy as np

from sparseops._error import Error
from sparseops._types import Array


def optional(module: str, extra: str) -> Any:
    """Imports a library that only some users need."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        advice = f"install it with: pip install 'sparseops[{extra}]'"
        problem = f"this input needs {module.partition('.')[0]} ({error}); {advice}"
        raise Error("FAILED_PRECONDITION", problem) from error


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_pandas(value: object, *kinds: str) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and any(isinstance(value, getattr(pandas, kind)) for kind in kinds)


def has_labels(value: Any) -> bool:
    """Whether the index of a Series or DataFrame says anything but each row's position."""
    return not value.index.equals(sys.modules["pandas"].RangeIndex(len(value)))


def on_host(tensor: Any) -> Array:
    """A torch tensor's values. `numpy(force=True)` is faster, but some subclasses lack it."""
    plain = type(tensor).__module__ == "torch"
    array: Array = (
        tensor.numpy(force=True) if plain else tensor.detach().cpu().resolve_neg().numpy()
    )
    return array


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


def numpy_dtype(name: str) -> Any:
    if name != "bfloat16":
        return np.dtype(name)
    import ml_dtypes

    return ml_dtypes.bfloat16


def dtype_name(value: Any) -> str:
    if isinstance(value, str):
        return value
    if type(value).__module__ == "torch":
        return str(value).removeprefix("torch.")
    return str(np.dtype(value).name)
