"""The sources of an import that are read in Python, each through its own library."""

import os
import zipfile
from pathlib import Path
from typing import Any

from sparseops import _convert
from sparseops._convert import RefusedError
from sparseops._readers import columns, folders, tensors
from sparseops._readers.vectors import NativeFile, Selection, Vectors, explaining_ids, reading

__all__ = ["NativeFile", "Selection", "Vectors", "explaining_ids", "find_table", "find_tables"]


def find_table(source: Any, selection: Selection) -> Vectors | NativeFile | None:
    """What `import_table` should read of `source`, or None if that is a plain array."""
    if isinstance(source, str | bytes | os.PathLike):
        found = _open(source, selection, one=True)
        return found if isinstance(found, NativeFile) else next(iter(found.values()))
    with reading("source"):
        if (frame := columns.in_memory(source)) is not None:
            if selection.keys is not None:
                _convert.check_order((source, selection.keys))
            return columns.vectors("source", frame, selection)
        if selection.tensor is not None or selection.column is not None:
            raise RefusedError("is an array; a name as keys or tensor is for files and tables")
    return None


def find_tables(path: Any) -> dict[str, Vectors] | NativeFile:
    """What `import_tables` should read of the file."""
    if not isinstance(path, str | bytes | os.PathLike):
        return NativeFile(path)
    return _open(path, Selection(), one=False)


def _first_bytes(path: Path) -> bytes:
    """Gives none if the file cannot be read, since the native module reports that."""
    try:
        if path.is_file():  # opening a pipe would wait
            with path.open("rb") as file:
                return file.read(16)
    except OSError:
        pass
    return b""


def _format(path: Path) -> str | None:
    """The format of a file that Python reads, or None for one that the native module reads."""
    start = _first_bytes(path)
    # A safetensors file starts with a length, which may look like any magic number.
    if start[7:9] == b"\0{":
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


def _open(source: Any, selection: Selection, one: bool) -> dict[str, Vectors] | NativeFile:
    """Finds the tables in a file or folder. With `one`, the import takes only one of them."""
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
            if selection.column is not None:
                raise RefusedError("has no columns to name, so keys must hold the ids themselves")
            if is_model and one and selection.tensor is None:
                return folders.token_table_in(path)
            return NativeFile(path if is_model else source, selection.tensor)
        if kind in ("parquet", "arrow"):
            frame = columns.parquet(path) if kind == "parquet" else columns.arrow_file(path)
            found = {path.stem: columns.vectors(label, frame, selection)}
        else:
            stored = tensors.npz(path) if kind == "npz" else tensors.torch_file(path)
            default = folders.token_table(stored) if is_model else None
            found = tensors.vectors(label, stored, selection, one, default)
        return {name: each.checking_file(path) for name, each in found.items()}
