"""The client. The work of a call is done in C++, without the GIL."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Literal

from numpy.typing import ArrayLike, DTypeLike

from sparseops import _blocks, _convert, _native, _optimizers, _readers
from sparseops._async import AioCalls, FutureCalls
from sparseops._blocks import Blocks, Header
from sparseops._calls import Calls
from sparseops._error import Error
from sparseops._optimizers import Optimizer
from sparseops._replies import LastCall
from sparseops._tables import ImportResult, Restored, TableInfo, info_from_wire
from sparseops._types import Array, FilePath, Key, Missing, Pooling


def hash_keys(strings: ArrayLike) -> Array:
    """The int64 keys that strings stand for: XXH3-64 of their UTF-8 bytes, with seed 0."""
    return _convert.checked("hash_keys", "strings", _convert.hashed, strings)


def shard_of(keys: ArrayLike, shards: int) -> Array:
    """For each key, which of that many shards holds it."""
    return _native.shards_of(keys, shards)


class Client(Calls):
    """A connection to a server, or to its shards. `connect` makes one.

    It is thread-safe, and a call that fails raises `Error`. Each change takes a `request_id`, and
    is applied once however often it is sent with that id.
    """

    def __init__(self, native: _native.Client) -> None:
        self._last = LastCall()
        super().__init__(native, self._last.finish)
        self._native: _native.Client = native

    @functools.cached_property
    def futures(self) -> FutureCalls:
        """The same calls, which return a `Future` at once."""
        return FutureCalls(self._native)

    @functools.cached_property
    def aio(self) -> AioCalls:
        """The same calls as coroutines, for asyncio."""
        return AioCalls(self._native, self._last)

    @property
    def last_device(self) -> str | None:
        """Where this thread's last successful op, lookup, read or change ran, such as "cpu"."""
        return self._last.metadata[0]

    @property
    def last_versions(self) -> list[int]:
        """The versions of the tables that this thread's last call read.

        A lookup has one for each feature. A program has one for each table, in order of first use.
        """
        return list(self._last.metadata[1])

    @property
    def last_repeated(self) -> bool:
        """Whether this thread's last call changed nothing, as its request id was applied before."""
        return self._last.metadata[2]

    def with_timeout(self, timeout: float | None) -> "Client":
        """A client on the same connection with another timeout."""
        return Client(self._native.with_timeout(timeout))

    def keys(self, table: str) -> Iterator[Array]:
        """The keys that have a row at the time of this call, as int64 arrays in no set order."""
        reader = self._native.keys(table)

        def blocks() -> Iterator[Array]:
            while (block := reader.next()) is not None:
                yield block

        return blocks()

    def import_table(
        self,
        name: str,
        source: FilePath | ArrayLike,
        tensor: str | None = None,
        dtype: DTypeLike | None = None,
        optimizer: Optimizer | None = None,
        replace: bool = False,
        *,
        keys: ArrayLike | None = None,
        ids: Literal["integers", "strings"] | None = None,
        header: bool | None = None,
        device: str | None = None,
        request_id: str | None = None,
        pooling: Pooling | None = None,
        padding_key: Key | None = None,
        missing: Missing | None = None,
    ) -> ImportResult:
        """Makes a table of a 2-D array, a DataFrame, an Arrow table, a file or a model's folder.

        `tensor` names the matrix, exported table or column of vectors, if there are several. `keys`
        has an integer or a string for each row, or names the column that does. `ids` and `header`
        settle what a text file leaves open.

        The rows are converted to `dtype`. An `optimizer` of another kind than the file's starts
        afresh. With `replace`, a table of that name serves until the new one is complete.
        `pooling`, `padding_key` and `missing` are as in `create_table`, and replace the file's.
        """
        options = _import_options("import_table", dtype, optimizer, replace, device, request_id)
        options |= {"pooling": pooling, "padding_key": padding_key, "missing": missing}
        if header is not None:
            header = _convert.flag("import_table", "header", header)
        column, keys = (keys, None) if isinstance(keys, str) else (None, keys)
        options |= {"keys": keys, "ids": ids, "header": header}
        found = _readers.find_table(source, _readers.Selection(tensor, column, keys))
        if not isinstance(found, _readers.NativeFile) and (ids is not None or header is not None):
            raise Error("INVALID_ARGUMENT", "import_table: ids and header are for text files")
        with _readers.explaining_ids("keys", None if keys is None else lambda: [keys]):
            if found is None:
                return self._imported(self._native.import_array(name, source, options))[0]
            if isinstance(found, _readers.Vectors):
                return self._import_vectors({name: found}, options)[0]
            [result] = self._imported(
                self._native.import_file(name, found.path, found.tensor, options)
            )
        return dataclasses.replace(result, skipped=result.skipped or found.skipped)

    def import_tables(
        self,
        path: FilePath,
        *,
        dtype: DTypeLike | None = None,
        optimizer: Optimizer | None = None,
        replace: bool = False,
        device: str | None = None,
        request_id: str | None = None,
    ) -> dict[str, ImportResult]:
        """Imports every table or float matrix of a file by its name: all at once, or none."""
        options = _import_options("import_tables", dtype, optimizer, replace, device, request_id)
        found = _readers.find_tables(path)
        if isinstance(found, _readers.NativeFile):
            results = self._imported(self._native.import_tables(found.path, options))
        else:
            results = self._import_vectors(found, options)
        return {result.info.name: result for result in results}

    def export_tables(self, tables: str | Sequence[str], path: FilePath) -> None:
        """Writes the tables, as they were at one moment, to a checksummed safetensors file.

        `path` always holds the old file or the whole new one.
        """
        self._native.export_tables(tables, path)

    def reshard(
        self,
        target: "Client",
        tables: str | Sequence[str] | None = None,
        *,
        replace: bool = False,
        request_id: str | None = None,
    ) -> dict[str, TableInfo]:
        """Copies tables, with all that an export holds, to servers with any number of shards.

        By default it copies all that do not come from --load. The target gets nothing if one of
        them is changed meanwhile.
        """
        if not isinstance(target, Client):
            raise Error("INVALID_ARGUMENT", "reshard: target must come from sparseops.connect")
        replace = _convert.flag("reshard", "replace", replace)
        reply = self._native.reshard(target._native, tables, replace, request_id)
        return {result.info.name: result.info for result in self._imported(reply)}

    def restore_shard(
        self,
        shard: int,
        path: FilePath,
        tables: str | Sequence[str] | None = None,
        *,
        dry_run: bool = False,
    ) -> dict[str, Restored]:
        """Gives a shard that has lost its data its share of an export.

        Its rows lose the changes since the export, and the other shards keep theirs. By default
        it restores every table that the shard has lost. `dry_run` only says what it would do.
        """
        dry_run = _convert.flag("restore_shard", "dry_run", dry_run)
        restored = self._native.restore_shard(shard, path, tables, dry_run)
        return {name: Restored(export_step, step) for name, export_step, step in restored}

    def _import_blocks(
        self,
        name: str,
        header: Header,
        blocks: Blocks,
        *,
        replace: bool = False,
        device: str | None = None,
    ) -> ImportResult:
        """Makes a table of the blocks that `blocks()` yields: all of it on all shards, or nothing.

        `header` has the table's settings, step and clock, and the dtype and whole shape of each
        column. The columns are those of an export: "rows", "keys", the optimizer's slots,
        "changed" and "candidates". `Header.of(info, columns)` makes one from a `TableInfo`.

        A block is a dict of arrays or tensors, of any length. It has the next entries of either
        "candidates" or all the other columns, as many of each. `blocks` is called again if the
        import is retried, and an exception that it raises comes out as it is.
        """
        options = _import_options("import_table", None, None, replace, device, None)
        reply = self._native.import_blocks([_blocks.to_wire(name, header, blocks)], options)
        return self._imported(reply)[0]

    def _import_vectors(
        self, tables: dict[str, _readers.Vectors], options: dict[str, object]
    ) -> list[ImportResult]:
        wire = [_blocks.to_wire(name, each.header(), each.blocks) for name, each in tables.items()]
        first = next(iter(tables.values()))
        with _readers.explaining_ids("source", first.ids if len(tables) == 1 else None):
            results = self._imported(self._native.import_blocks(wire, options))
        return [dataclasses.replace(result, skipped=first.skipped) for result in results]

    def _imported(self, reply: "_native.Imported") -> list[ImportResult]:
        """Converts the reply of an import, and remembers it as this thread's last call."""
        tables, repeated, names = reply
        skipped = tuple(names)
        results = [
            ImportResult(info_from_wire(info), most, rms, skipped) for info, most, rms in tables
        ]
        devices = ",".join(sorted({result.info.device for result in results}))
        self._last.metadata = devices, [result.info.version for result in results], repeated
        return results


def _import_options(
    call: str, dtype: object, optimizer: object, replace: object, device: object, request_id: object
) -> dict[str, object]:
    return {
        "dtype": dtype,
        "optimizer": _optimizers.to_wire(call, optimizer),
        "replace": _convert.flag(call, "replace", replace),
        "device": device,
        "request_id": request_id,
        "keys": None,
        "ids": None,
        "header": None,
    }
