"""The sources of an import that are read in Python, each through its own library."""

import os
import zipfile
from pathlib import Path
from typing import Any

from sparseops import _convert
from sparseops._convert import RefusedError
from sparseops._readers import columns, folders, tensors
from sparseops._readers.vectors import Choice, NativeFile, Vectors, naming_ids, reading

__all__ = ["Choice", "NativeFile", "Vectors", "find_table", "find_tables", "naming_ids"]


def find_table(source: Any, choice: Choice) -> Vectors | NativeFile | None:
    """None stands for a plain array."""
    if isinstance(source, str | bytes | os.PathLike):
        found = _open(source, choice, one=True)
        return found if isinstance(found, NativeFile) else next(iter(found.values()))
    with reading("source"):
        if (frame := columns.in_memory(source)) is not None:
            if choice.keys is not None:
                _convert.check_order((source, choice.keys))
            return columns.vectors("source", frame, choice)
        if choice.tensor is not None or choice.column is not None:
            raise RefusedError("is an array; a name as keys or tensor is for files and tables")
    return None


def find_tables(path: Any) -> dict[str, Vectors] | NativeFile:
    if not isinstance(path, str | bytes | os.PathLike):
        return NativeFile(path)
    return _open(path, Choice(), one=False)


def _start(path: Path) -> bytes:
    """Nothing if the file cannot be read, for which the native module has the errors."""
    try:
        if path.is_file():  # opening a pipe would wait
            with path.open("rb") as file:
                return file.read(16)
    except OSError:
        pass
    return b""


def _format(path: Path) -> str | None:
    start = _start(path)
    if start[7:9] == b"\0{":  # safetensors starts with a length, which may look like any mark
        return None
    if start.startswith(b"PAR1\x15"):
        return "parquet"
    if start.startswith((b"ARROW1\0\0", b"\xff\xff\xff\xff")):
        return "arrow"
    if start.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        if any(name.endswith("data.pkl") for name in names):
            return "torch"
        if all(name.endswith(".npy") for name in names):
            return "npz"
        raise RefusedError("is a zip file of other files; unpack it first")
    if start.startswith(b"\x80") or path.name.endswith(".bin.index.json"):
        return "torch"
    return None


def _open(source: Any, choice: Choice, one: bool) -> dict[str, Vectors] | NativeFile:
    if not os.fspath(source):
        return NativeFile(source)
    path = Path(os.fsdecode(source))
    label = repr(str(path))
    with reading(label):
        is_model = os.path.isdir(path)
        if is_model:
            path = folders.weights_in(path)
        kind = _format(path)
        if kind is None:
            if choice.column is not None:
                raise RefusedError("has no columns to name, so keys must hold the ids themselves")
            if is_model and one and choice.tensor is None:
                return folders.token_table_in(path)
            return NativeFile(path if is_model else source, choice.tensor)
        if kind in ("parquet", "arrow"):
            frame = columns.parquet(path) if kind == "parquet" else columns.arrow_file(path)
            found = {path.stem: columns.vectors(label, frame, choice)}
        else:
            stored = tensors.npz(path) if kind == "npz" else tensors.torch_file(path)
            default = folders.token_table(stored) if is_model else None
            found = tensors.vectors(label, stored, choice, one, default)
        return {name: each.of_file(path) for name, each in found.items()}
