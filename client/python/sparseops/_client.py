"""The client's signatures. The work of a call is done in C++, without the GIL."""

import os
from collections.abc import Iterator, Sequence
from types import EllipsisType
from typing import Any, Literal, TypeAlias, overload

from numpy.typing import ArrayLike, DTypeLike

from sparseops import _convert, _initializers, _native, _optimizers
from sparseops._convert import Array, Missing, PaddingKey
from sparseops._error import Error
from sparseops._initializers import Initializer, Zeros
from sparseops._op_caller import LastCall, OpCaller
from sparseops._optimizers import Optimizer
from sparseops._program import Program
from sparseops._tables import ImportResult, TableInfo, info_from_wire

FilePath: TypeAlias = str | bytes | os.PathLike[str] | os.PathLike[bytes]

_ZEROS = Zeros()


def hash_keys(strings: ArrayLike) -> Array:
    """The int64 keys that strings stand for: XXH3-64 of their UTF-8 bytes, with seed 0."""
    return _convert.checked("hash_keys", "strings", _convert.hashed, strings)


def connect(address: str, *, timeout: float | None = 60) -> "Client":
    """A client of the server at HOST:PORT or unix:PATH. Its first call opens the connection.

    `timeout` is in seconds, for each call or each block of a transfer; None waits for ever.
    """
    return Client(_native.connect(address, timeout))


class Client:
    """Thread-safe. A call that fails raises `Error`.

    Each change takes a `request_id`, and is applied once however often it is sent with that id.
    """

    def __init__(self, native: _native.Client) -> None:
        self._native = native
        self._last = LastCall()
        self.ops = OpCaller(native, self._last)

    @property
    def last_device(self) -> str | None:
        """Where this thread's last successful op, lookup, read or change ran, such as "cpu"."""
        return self._last.facts[0]

    @property
    def last_versions(self) -> list[int]:
        """Of the tables that call read: one a feature, or for a program in order of first use."""
        return list(self._last.facts[1])

    @property
    def last_repeated(self) -> bool:
        """Whether that call changed nothing because its request id had been applied before."""
        return self._last.facts[2]

    def with_timeout(self, timeout: float | None) -> "Client":
        """A client on the same connection with another timeout."""
        return Client(self._native.with_timeout(timeout))

    def create_table(
        self,
        name: str,
        dim: int,
        rows: int | None = None,
        dtype: DTypeLike = "float32",
        optimizer: Optimizer | None = None,
        init: Initializer = _ZEROS,
        max_rows: int | None = None,
        ttl: float | None = None,
        admit_after: int = 1,
        device: str | None = None,
        exist_ok: bool = False,
        request_id: str | None = None,
    ) -> TableInfo:
        """Creates a table with the keys 0 to `rows` - 1, or without `rows` any 64-bit key.

        Without an `optimizer` it refuses `update`. `exist_ok` accepts a table of that name that
        has the same settings.

        Without `rows`, a key gets a row once updates have named it `admit_after` times, and loses
        it `ttl` seconds after its last change, or as the least recently changed beyond `max_rows`.
        """
        if not isinstance(init, Initializer):
            problem = f"init is {init!r}, but must be one such as sparseops.Normal(std=0.1)"
            raise Error("INVALID_ARGUMENT", f"create_table: {problem}")
        fields = self._native.create_table(
            name,
            dim,
            rows,
            dtype,
            _optimizers.to_wire("create_table", optimizer),
            _initializers.to_wire(init),
            max_rows,
            ttl,
            admit_after,
            device,
            bool(exist_ok),
            request_id,
        )
        self._last.facts = fields["device"], (), False
        return info_from_wire(fields)

    def alter_table(
        self,
        name: str,
        *,
        optimizer: Optimizer | EllipsisType = ...,
        max_rows: int | EllipsisType | None = ...,
        ttl: float | EllipsisType | None = ...,
        admit_after: int | EllipsisType | None = ...,
        request_id: str | None = None,
    ) -> TableInfo:
        """Changes the settings that are given. None clears a limit; an optimizer keeps its kind."""
        given = {"max_rows": max_rows, "ttl": ttl, "admit_after": admit_after}
        changes: dict[str, object] = {key: new for key, new in given.items() if new is not ...}
        if optimizer is None:
            raise Error("INVALID_ARGUMENT", "alter_table: an optimizer cannot be removed")
        if optimizer is not ...:
            changes["optimizer"] = _optimizers.to_wire("alter_table", optimizer)
        fields = self._native.alter_table(name, changes, request_id)
        self._last.facts = fields["device"], (), False
        return info_from_wire(fields)

    def drop_table(self, name: str, *, request_id: str | None = None) -> None:
        """Removes a table and frees its rows."""
        self._last.facts = self._native.drop_table(name, request_id)

    def tables(self) -> list[str]:
        """The names of all tables, sorted."""
        return self._native.tables()

    def table_info(self, name: str) -> TableInfo:
        """A table's settings, size and counters."""
        return info_from_wire(self._native.table_info(name))

    @overload
    def lookup(
        self,
        tables: str | Sequence[str],
        keys: ArrayLike,
        lengths: ArrayLike | None = None,
        pooling: Literal["sum", "mean", "sqrtn", "max"] = "sum",
        weights: ArrayLike | None = None,
        dtype: DTypeLike = "float32",
        out: None = None,
        *,
        offsets: ArrayLike | None = None,
        padding_key: PaddingKey = None,
        missing: Missing = "initial",
    ) -> Array: ...

    @overload
    def lookup(
        self,
        tables: str | Sequence[str],
        keys: ArrayLike,
        lengths: ArrayLike | None = None,
        pooling: str | Sequence[str] = "sum",
        weights: ArrayLike | None = None,
        dtype: DTypeLike = "float32",
        out: ArrayLike | None = None,
        *,
        offsets: ArrayLike | None = None,
        padding_key: PaddingKey = None,
        missing: Missing = "initial",
    ) -> Any: ...

    def lookup(
        self,
        tables: str | Sequence[str],
        keys: ArrayLike,
        lengths: ArrayLike | None = None,
        pooling: str | Sequence[str] = "sum",
        weights: ArrayLike | None = None,
        dtype: DTypeLike = "float32",
        out: ArrayLike | None = None,
        *,
        offsets: ArrayLike | None = None,
        padding_key: PaddingKey = None,
        missing: Missing = "initial",
    ) -> Any:
        """Pools bags of rows into an array of [B, sum of dims] and `dtype`, or into `out`.

        For F tables and B samples, `lengths` has F * B entries (or `offsets` one more), table by
        table, and `keys` and `weights` follow that order. With neither there is one table, and
        the result has a row for each key.

        `pooling` is "sum", "mean", "sqrtn", "max" or "none". It and `padding_key` may be lists
        with an entry for each table. With any "none" the result is a list of one array a table.
        """
        result, self._last.facts = self._native.lookup(
            tables, keys, lengths, offsets, pooling, weights, padding_key, missing, dtype, out
        )
        return result

    def update(
        self,
        tables: str | Sequence[str],
        keys: ArrayLike,
        grad: ArrayLike | Sequence[ArrayLike],
        lengths: ArrayLike | None = None,
        pooling: str | Sequence[str] = "sum",
        weights: ArrayLike | None = None,
        lr: float | None = None,
        request_id: str | None = None,
        *,
        offsets: ArrayLike | None = None,
        padding_key: PaddingKey = None,
        duplicates: Literal["sum", "in_order"] = "sum",
    ) -> None:
        """Takes the gradient of the same `lookup`'s result, and steps each row that it read.

        `lr` replaces the optimizers' own for this call. A repeated key is stepped once with the
        sum of its gradients, or with "in_order" once for each.
        """
        self._last.facts = self._native.update(
            tables,
            keys,
            grad,
            lengths,
            offsets,
            pooling,
            weights,
            padding_key,
            lr,
            duplicates,
            request_id,
        )

    def read(
        self, table: str, keys: ArrayLike, slot: str | None = None, *, missing: Missing = "initial"
    ) -> Array:
        """A float32 row for each key: its weights, or an optimizer `slot`."""
        rows, self._last.facts = self._native.read(table, keys, slot, missing)
        return rows

    def write(
        self,
        table: str,
        keys: ArrayLike,
        rows: ArrayLike,
        slot: str | None = None,
        *,
        request_id: str | None = None,
    ) -> None:
        """Sets the keys' weights, which restarts their optimizer state; or sets one `slot`."""
        self._last.facts = self._native.write(table, keys, rows, slot, request_id)

    def delete(self, table: str, keys: ArrayLike, *, request_id: str | None = None) -> None:
        """Makes the keys read as their initial value again."""
        self._last.facts = self._native.delete(table, keys, request_id)

    def keys(self, table: str) -> Iterator[Array]:
        """The keys that have a row at the time of this call, as int64 arrays in no set order."""
        reader = self._native.keys(table)

        def blocks() -> Iterator[Array]:
            while (block := reader.next()) is not None:
                yield block

        return blocks()

    def run(
        self,
        program: Program,
        /,
        *args: ArrayLike | None,
        device: str | None = None,
        request_id: str | None = None,
        **inputs: ArrayLike | None,
    ) -> Any:
        """Runs a program in one call, and returns an array for each value that it returns.

        Its updates are applied together or not at all. `device` is for its ops.
        """
        if not isinstance(program, Program):
            raise TypeError(f"run takes a function decorated with @sparseops.program: {program!r}")
        trace, arrays = program._prepare(args, inputs)
        try:
            outputs, self._last.facts = self._native.run(trace.native, arrays, device, request_id)
        except Error as error:
            trace.explain(error)
            raise
        return trace.pack(outputs)

    def import_table(
        self,
        name: str,
        source: FilePath | ArrayLike,
        tensor: str | None = None,
        dtype: DTypeLike | None = None,
        optimizer: Optimizer | None = None,
        replace: bool = False,
        *,
        device: str | None = None,
        request_id: str | None = None,
    ) -> ImportResult:
        """Makes a table of a 2-D array, or of a safetensors, safetensors index or .npy file.

        `tensor` names a matrix or an exported table, if the file has several. The rows are
        converted to `dtype`. An `optimizer` of another kind than the file's starts afresh. With
        `replace`, a table of that name serves until the new one is complete.
        """
        options = _import_options("import_table", dtype, optimizer, replace, device, request_id)
        if isinstance(source, str | bytes | os.PathLike):
            return self._imported(self._native.import_file(name, source, tensor, options))[0]
        if tensor is not None:
            raise Error("INVALID_ARGUMENT", "import_table: tensor is for files, not arrays")
        return self._imported(self._native.import_array(name, source, options))[0]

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
        results = self._imported(self._native.import_tables(path, options))
        return {result.info.name: result for result in results}

    def export_tables(self, tables: str | Sequence[str], path: FilePath) -> None:
        """Writes the tables, as they were at one moment, to a checksummed safetensors file.

        `path` always holds the old file or the whole new one.
        """
        self._native.export_tables(tables, path)

    def _imported(self, reply: "_native.Imported") -> list[ImportResult]:
        tables, repeated = reply
        results = [ImportResult(info_from_wire(info), most, rms) for info, most, rms in tables]
        devices = ",".join(sorted({result.info.device for result in results}))
        self._last.facts = devices, [result.info.version for result in results], repeated
        return results


def _import_options(
    call: str, dtype: object, optimizer: object, replace: object, device: object, request_id: object
) -> dict[str, object]:
    return {
        "dtype": dtype,
        "optimizer": _optimizers.to_wire(call, optimizer),
        "replace": bool(replace),
        "device": device,
        "request_id": request_id,
    }
