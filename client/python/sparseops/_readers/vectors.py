"""The types and helpers that all readers share."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from sparseops import _convert
from sparseops._blocks import Block, Header
from sparseops._convert import NullError, RefusedError
from sparseops._error import Error
from sparseops._types import Array

ROWS_PER_BLOCK = 4096


@dataclass(frozen=True)
class Selection:
    """Which parts of its source an import has named."""

    tensor: str | None = None
    column: str | None = None  # the name of the ids
    keys: Any = None  # the ids themselves


@dataclass(frozen=True)
class NativeFile:
    """A file for the native module to read."""

    path: Any
    tensor: str | None = None
    skipped: tuple[str, ...] = ()


@dataclass(frozen=True)
class Vectors:
    """The rows of one table and their ids, which are read block by block."""

    label: str  # what an error calls the source
    count: int
    # Each call of these starts again, and gives blocks of any lengths.
    rows: Callable[[], Iterable[Array]]
    ids: Callable[[], Iterable[Any]] | None
    skipped: tuple[str, ...]  # the names of what else the source has

    def header(self) -> Header:
        with reading(self.label):
            first = next(iter(self.rows()), None)
            if first is None:
                raise RefusedError("has no rows")
        name, dim = first.dtype.name, first.shape[1]
        columns: dict[str, Any] = {"rows": (name, (self.count, dim))}
        if self.ids is not None:
            columns["keys"] = "int64", (self.count,)
        dtype = "float32" if name == "float64" else name
        return Header(columns, dim, self.count if self.ids is None else None, dtype)

    def blocks(self) -> Iterator[Block]:
        with reading(self.label):
            if self.ids is None:
                yield from ({"rows": rows} for rows in self.rows())
                return
            more, keys = converted(self.ids(), _keys), np.empty(0, np.int64)
            for rows in self.rows():
                while len(keys) < len(rows):
                    keys = np.concatenate([keys, next(more)])
                yield {"rows": rows, "keys": keys[: len(rows)]}
                keys = keys[len(rows) :]

    def checking_file(self, path: Path) -> Self:
        """The same vectors, which raise after their last block if the file has changed."""

        def version() -> tuple[int, int, int]:
            stat = path.stat()
            return stat.st_ino, stat.st_size, stat.st_mtime_ns

        def rows() -> Iterator[Array]:
            yield from self.rows()
            if version() != opened:
                raise Error("DATA_LOSS", f"import_table: {self.label} changed while it was read")

        opened = version()
        return dataclasses.replace(self, rows=rows)


def _keys(ids: Any) -> Array:
    return _convert.keys(ids).astype(np.int64, copy=False)


def converted(blocks: Iterable[Any], convert: Callable[[Any], Array]) -> Iterator[Array]:
    """Converts each block. An error gives the position of a null within all the blocks."""
    done = 0
    for block in blocks:
        try:
            array = convert(block)
        except NullError as error:
            raise NullError([done + error.position[0], *error.position[1:]]) from None
        done += len(array)
        yield array


def in_blocks(array: Any) -> Iterator[Any]:
    """Slices an array. An empty one gives one empty block, which still has its dtype."""
    for first in range(0, max(len(array), 1), ROWS_PER_BLOCK):
        yield array[first : first + ROWS_PER_BLOCK]


def listed(entries: Iterable[str]) -> str:
    """The first few entries, for an error."""
    entries = list(entries)
    return ", ".join(entries[:8]) + (f" and {len(entries) - 8} more" if len(entries) > 8 else "")


def is_id_name(name: str) -> bool:
    """Whether a column or tensor is named as ids are, such as "user_id" or "word"."""
    return bool(re.search(r"(?i:(^|[_. ])(id|key)s?|^(word|token)s?|^index)$|[a-z]I[dD]s?$", name))


@contextlib.contextmanager
def reading(label: str) -> Iterator[None]:
    """Makes an `Error` of whatever a library raises for a damaged source."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except RefusedError as error:
        raise Error("INVALID_ARGUMENT", f"import_table: {label} {error}") from None
    except Exception as error:
        code = "NOT_FOUND" if isinstance(error, FileNotFoundError) else "INVALID_ARGUMENT"
        raise Error(code, f"import_table: {label} cannot be read: {error}") from error


@contextlib.contextmanager
def explaining_ids(label: str, ids: Callable[[], Iterable[Any]] | None) -> Iterator[None]:
    """Adds the id, and where the source has it, to the server's error about a key's row."""
    try:
        yield
    except Error as error:
        named = re.findall(r"the row of key (-?\d+)", error.message)
        if not named or ids is None:
            raise
        positions: list[int] = []
        done = 0
        for block in ids():
            keys = _keys(block)
            for i in np.flatnonzero(keys == int(named[-1]))[:2].tolist():
                positions.append(done + i)
                entry = (
                    block[i].as_py() if hasattr(block, "to_pylist") else np.array(block, object)[i]
                )
                given = entry.item() if isinstance(entry, np.generic) else entry
            done += len(keys)
            if len(positions) > 1:
                break
        if not positions:
            raise
        where = f"in row {positions[0]}: {error.message}"
        if len(positions) > 1:
            where = f"more than once, in rows {positions[0]} and {positions[1]}"
        message = f"import_table: {label} has {given!r} {where}"
        raise Error(error.code, message, error.request_id, error.applied_shards) from None
