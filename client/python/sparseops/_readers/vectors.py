"""What the readers are asked for and what they give."""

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
from sparseops._convert import Array, NullError, RefusedError
from sparseops._error import Error

ROWS_PER_BLOCK = 4096


@dataclass(frozen=True)
class Choice:
    """What the caller of an import has said of its source."""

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
    label: str  # for errors
    count: int
    # Each call of these starts again, and gives blocks of any lengths.
    rows: Callable[[], Iterable[Array]]
    ids: Callable[[], Iterable[Any]] | None
    skipped: tuple[str, ...]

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

    def of_file(self, path: Path) -> Self:
        """Fails after its last block if the file has changed by then."""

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
    """An error names a null by its position in all the blocks."""
    done = 0
    for block in blocks:
        try:
            array = convert(block)
        except NullError as error:
            raise NullError([done + error.position[0], *error.position[1:]]) from None
        done += len(array)
        yield array


def in_blocks(array: Any) -> Iterator[Any]:
    """An empty array gives one block, which still tells its dtype."""
    for first in range(0, max(len(array), 1), ROWS_PER_BLOCK):
        yield array[first : first + ROWS_PER_BLOCK]


def names_ids(name: str) -> bool:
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
def naming_ids(label: str, ids: Callable[[], Iterable[Any]] | None) -> Iterator[None]:
    """To the server's error about the row of a key, adds the id and where the source has it."""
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
