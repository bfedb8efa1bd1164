"""Reads files of named tensors, .npz and PyTorch's, by the same rules as safetensors."""

import functools
import json
import pickle
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from sparseops import _convert
from sparseops._convert import RefusedError
from sparseops._readers.vectors import Selection, Vectors, converted, in_blocks, is_id_name, listed
from sparseops._types import Array

_FLOATS = ("float16", "bfloat16", "float32", "float64")


@dataclass(frozen=True)
class StoredTensor:
    """A tensor in a file, whose values are read only when `blocks` is called."""

    dtype: str  # NumPy's name, or "str"
    shape: tuple[int, ...]
    blocks: Callable[[], Iterable[Any]] = tuple

    @property
    def role(self) -> Literal["matrix", "ids", "unreadable", "other"]:
        is_integer = "int" in self.dtype
        if len(self.shape) == 1:
            return "ids" if is_integer or self.dtype in ("str", "object") else "other"
        if len(self.shape) != 2 or self.dtype == "bool":
            return "other"
        if self.dtype in _FLOATS:
            return "matrix"
        # A transformer has one row of position ids.
        return "other" if is_integer and self.shape[0] == 1 else "unreadable"


def _npy_header(member: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if np.lib.format.read_magic(member) == (1, 0):
        return np.lib.format.read_array_header_1_0(member)
    return np.lib.format.read_array_header_2_0(member)


def _npz_blocks(path: Path, name: str) -> Iterator[Array]:
    with zipfile.ZipFile(path) as archive, archive.open(name) as member:
        shape, column_major, dtype = _npy_header(member)
        if dtype.hasobject:
            raise RefusedError(f"has pickled objects in {name!r}; save ids as an array of str")
        if column_major:
            member.seek(0)
            yield from in_blocks(np.lib.format.read_array(member))
            return
        for part in in_blocks(range(shape[0])):
            size = len(part), *shape[1:]
            data = member.read(int(np.prod(size)) * dtype.itemsize)
            yield np.frombuffer(data, dtype).reshape(size)


def npz(path: Path) -> dict[str, StoredTensor]:
    stored = {}
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            with archive.open(name) as member:
                shape, _, dtype = _npy_header(member)
            stored[name.removesuffix(".npy")] = StoredTensor(
                "str" if dtype.kind in "SU" else dtype.name,
                shape,
                functools.partial(_npz_blocks, path, name),
            )
    return stored


def _leaves(name: str, value: Any) -> Iterator[tuple[str, StoredTensor]]:
    """Everything in a loaded file, by name. The keys of nested dicts are joined with dots."""
    if isinstance(value, Mapping):
        for key, entry in value.items():
            yield from _leaves(f"{name}.{key}" if name else str(key), entry)
    elif _convert.is_torch(value):
        dtype = _convert.dtype_name(value.dtype)
        yield name, StoredTensor(dtype, tuple(value.shape), functools.partial(in_blocks, value))
    elif isinstance(value, list | tuple) and value and isinstance(value[0], str | int):
        dtype = "str" if isinstance(value[0], str) else "int64"
        yield name, StoredTensor(dtype, (len(value),), functools.partial(in_blocks, value))
    else:
        yield name, StoredTensor("object", ())


def torch_file(path: Path) -> dict[str, StoredTensor]:
    torch = _convert.optional("torch", "torch")
    parts, index = [path], {}
    if path.suffix == ".json":
        index = json.loads(path.read_bytes())["weight_map"]
        if any(Path(part).name != part for part in index.values()):
            raise RefusedError("names a part that is not beside it")
        parts = [path.with_name(part) for part in sorted(set(index.values()))]
    stored: dict[str, StoredTensor] = {}
    for part in parts:
        try:
            value = torch.load(part, "cpu", weights_only=True, mmap=zipfile.is_zipfile(part))
        except pickle.UnpicklingError as error:
            raise RefusedError(
                "is damaged, or holds more than weights, and reading that could run code; save "
                "only a state_dict()"
            ) from error
        for name, entry in _leaves("" if isinstance(value, Mapping) else part.stem, value):
            if stored.setdefault(name, entry) is not entry:
                raise RefusedError(f"has two tensors named {name!r}")
    if missing := index.keys() - stored.keys():
        raise RefusedError(f"lists the tensor {min(missing)!r}, which no part has")
    return stored


def _contents(stored: dict[str, StoredTensor]) -> str:
    names = sorted(stored, key=lambda name: stored[name].role != "matrix")
    shown = (f"{name!r} ({stored[name].dtype}, {list(stored[name].shape)})" for name in names)
    return f"it has {listed(shown) or 'nothing'}"


def _module(name: str) -> str:
    return name[: name.rfind(".") + 1]


def _ids_of(stored: dict[str, StoredTensor], matrix: str, selection: Selection) -> str | None:
    """The name of the tensor that has the ids of `matrix`, if there is one."""
    if selection.keys is not None:
        return None
    shape = stored[matrix].shape[:1]
    usual = [name for name in (f"{matrix}.keys", f"{_module(matrix)}keys") if name in stored]
    beside = [
        name
        for name, entry in stored.items()
        if entry.role == "ids" and entry.shape == shape and _module(name) == _module(matrix)
    ]
    likely = [name for name in beside if is_id_name(name) or stored[name].dtype == "str"]
    named = next(iter(usual), None) if selection.column is None else selection.column
    if named is not None:
        if named not in stored or stored[named].role != "ids" or stored[named].shape != shape:
            raise RefusedError(
                f"needs {shape[0]} integers or strings in {named!r}, for the keys of "
                f"{matrix!r}; {_contents(stored)}"
            )
        return named
    if len(likely) == 1:
        return likely[0]
    if likely or (beside and selection.tensor is None):
        raise RefusedError(
            f"may have the keys of {matrix!r} in {' or '.join(map(repr, likely or beside))}; name "
            "them with keys=, or the matrix alone with tensor="
        )
    return None


def _matrices(stored: dict[str, StoredTensor], named: str | None, one: bool) -> list[str]:
    """The names of the matrices to import."""
    if named is not None:
        if named not in stored or stored[named].role != "matrix":
            raise RefusedError(f"has no 2-D float tensor {named!r}; {_contents(stored)}")
        return [named]
    matrices = [name for name, entry in stored.items() if entry.role == "matrix"]
    if not matrices:
        raise RefusedError(f"has no 2-D float tensor; {_contents(stored)}")
    for name, entry in stored.items():
        if entry.role == "unreadable":
            raise RefusedError(
                f"has the matrix {name!r} of {entry.dtype}; convert it and apply any scales, or "
                "name another tensor to take"
            )
    if one and len(matrices) > 1:
        raise RefusedError(f"has several matrices, so name one with tensor=; {_contents(stored)}")
    return matrices


def vectors(
    label: str,
    stored: dict[str, StoredTensor],
    selection: Selection,
    one: bool,
    default: str | None,
) -> dict[str, Vectors]:
    """The tables of a file. With `one`, only the named, the `default` or the sole matrix."""
    named = default if one and selection.tensor is None else selection.tensor
    ids = {name: _ids_of(stored, name, selection) for name in _matrices(stored, named, one)}
    used = {*ids, *ids.values()}
    skipped = tuple(name for name in stored if name not in used and selection.tensor is None)

    def rows(name: str) -> Iterator[Array]:
        return converted(stored[name].blocks(), _convert.reals)

    return {
        name: Vectors(
            label,
            stored[name].shape[0],
            functools.partial(rows, name),
            None if keys is None else stored[keys].blocks,
            skipped,
        )
        for name, keys in ids.items()
    }
