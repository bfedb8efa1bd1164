"""The calls that a client has in three forms: waiting, as futures and as coroutines."""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, Literal, overload

from numpy.typing import ArrayLike, DTypeLike

from sparseops import _initializers, _native, _optimizers
from sparseops._convert import flag
from sparseops._error import Error
from sparseops._initializers import Initializer, Zeros
from sparseops._op_caller import OpCaller
from sparseops._optimizers import Optimizer
from sparseops._program import Program
from sparseops._replies import Finish
from sparseops._tables import TableInfo, info_from_wire
from sparseops._types import Array, Key, Missing, PaddingKey, Pooling, Poolings

_ZEROS = Zeros()


def _as_is(value: Any) -> Any:
    return value


def _nothing(value: None) -> None:
    return None


class Calls:
    """Sends each call, and passes its reply to `finish`.

    The annotations are those of a `Client`. With another `finish` a call returns a future or a
    coroutine of that result.
    """

    def __init__(self, native: _native.Client, finish: Finish, in_background: bool = False) -> None:
        self._native: _native.Calls = native.in_background() if in_background else native
        self._finish = finish
        self.ops = OpCaller(self._native, finish, native.list_ops)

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
        *,
        pooling: Pooling | None = None,
        padding_key: Key | None = None,
        missing: Missing | None = None,
    ) -> TableInfo:
        """Creates a table with the keys 0 to `rows` - 1, or without `rows` any 64-bit key.

        Without an `optimizer` it refuses `update`. `exist_ok` accepts a table of that name that
        has the same settings.

        Without `rows`, a key gets a row once updates have named it `admit_after` times. It loses
        the row `ttl` seconds after its last change. Beyond `max_rows`, the least recently changed
        rows are removed.

        `pooling`, `padding_key` and `missing` are the defaults of lookups and updates.
        """
        if not isinstance(init, Initializer):
            problem = f"init is {init!r}, but must be one such as sparseops.Normal(std=0.1)"
            raise Error("INVALID_ARGUMENT", f"create_table: {problem}")
        settings: dict[str, object] = {
            "dim": dim,
            "rows": rows,
            "dtype": dtype,
            "optimizer": _optimizers.to_wire("create_table", optimizer),
            "init": _initializers.to_wire(init),
            "max_rows": max_rows,
            "ttl": ttl,
            "admit_after": admit_after,
            "pooling": pooling,
            "padding_key": padding_key,
            "missing": missing,
        }
        exist_ok = flag("create_table", "exist_ok", exist_ok)
        reply = self._native.create_table(name, settings, device, exist_ok, request_id)
        return self._finish(reply, info_from_wire)

    def alter_table(
        self,
        name: str,
        *,
        optimizer: Optimizer | EllipsisType = ...,
        max_rows: int | EllipsisType | None = ...,
        ttl: float | EllipsisType | None = ...,
        admit_after: int | EllipsisType | None = ...,
        pooling: Pooling | EllipsisType | None = ...,
        padding_key: Key | EllipsisType | None = ...,
        missing: Missing | EllipsisType | None = ...,
        request_id: str | None = None,
    ) -> TableInfo:
        """Changes the settings that are given, and clears those that are given as None.

        An optimizer can get new settings, but cannot be removed or replaced by another kind.
        """
        given: dict[str, object] = {"max_rows": max_rows, "ttl": ttl, "admit_after": admit_after}
        given |= {"pooling": pooling, "padding_key": padding_key, "missing": missing}
        changes = {key: new for key, new in given.items() if new is not ...}
        if optimizer is None:
            raise Error("INVALID_ARGUMENT", "alter_table: an optimizer cannot be removed")
        if optimizer is not ...:
            changes["optimizer"] = _optimizers.to_wire("alter_table", optimizer)
        reply = self._native.alter_table(name, changes, request_id)
        return self._finish(reply, info_from_wire)

    def rename_table(
        self, name: str, new_name: str, *, replace: bool = False, request_id: str | None = None
    ) -> None:
        """Gives a table another name at one moment. `replace` drops a table that has that name."""
        return self._finish(
            self._native.rename_table(name, new_name, replace, request_id), _nothing
        )

    def drop_table(self, name: str, *, request_id: str | None = None) -> None:
        """Removes a table and frees its rows."""
        return self._finish(self._native.drop_table(name, request_id), _nothing)

    def tables(self) -> list[str]:
        """The names of all tables, sorted."""
        return self._finish(self._native.tables(), list)

    def table_info(self, name: str) -> TableInfo:
        """A table's settings, size and counters."""
        return self._finish(self._native.table_info(name), info_from_wire)

    @overload
    def lookup(
        self,
        tables: str | Sequence[str],
        keys: ArrayLike,
        lengths: ArrayLike | None = None,
        pooling: Pooling | EllipsisType = ...,
        weights: ArrayLike | None = None,
        dtype: DTypeLike = "float32",
        out: None = None,
        *,
        offsets: ArrayLike | None = None,
        padding_key: PaddingKey = ...,
        missing: Missing | EllipsisType = ...,
    ) -> Array: ...

    @overload
    def lookup(
        self,
        tables: str | Sequence[str],
        keys: ArrayLike,
        lengths: ArrayLike | None = None,
        pooling: Poolings = ...,
        weights: ArrayLike | None = None,
        dtype: DTypeLike = "float32",
        out: ArrayLike | None = None,
        *,
        offsets: ArrayLike | None = None,
        padding_key: PaddingKey = ...,
        missing: Missing | EllipsisType = ...,
    ) -> Any: ...

    def lookup(
        self,
        tables: str | Sequence[str],
        keys: ArrayLike,
        lengths: ArrayLike | None = None,
        pooling: Poolings = ...,
        weights: ArrayLike | None = None,
        dtype: DTypeLike = "float32",
        out: ArrayLike | None = None,
        *,
        offsets: ArrayLike | None = None,
        padding_key: PaddingKey = ...,
        missing: Missing | EllipsisType = ...,
    ) -> Any:
        """Pools bags of rows into an array of [B, sum of dims] and `dtype`, or into `out`.

        For F tables and B samples, `lengths` has F * B entries (or `offsets` one more), table by
        table, and `keys` and `weights` follow that order. With neither there is one table, and
        the result has a row for each key.

        `pooling` is "sum", "mean", "sqrtn", "max" or "none". It and `padding_key` may be lists
        with an entry for each table. With any "none" the result is a list of one array a table.

        Without `pooling`, `padding_key` or `missing`, each table's own applies, or else "sum", None
        and "initial".
        """
        reply = self._native.lookup(
            tables, keys, lengths, offsets, pooling, weights, padding_key, missing, dtype, out
        )
        return self._finish(reply, _as_is)

    def update(
        self,
        tables: str | Sequence[str],
        keys: ArrayLike,
        grad: ArrayLike | Sequence[ArrayLike],
        lengths: ArrayLike | None = None,
        pooling: Poolings = ...,
        weights: ArrayLike | None = None,
        lr: float | None = None,
        request_id: str | None = None,
        *,
        offsets: ArrayLike | None = None,
        padding_key: PaddingKey = ...,
        duplicates: Literal["sum", "in_order"] = "sum",
    ) -> None:
        """Takes the gradient of the same `lookup`'s result, and steps each row that it read.

        `lr` replaces the optimizers' own for this call. A repeated key is stepped once with the
        sum of its gradients, or with "in_order" once for each.
        """
        reply = self._native.update(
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
        return self._finish(reply, _nothing)

    def read(
        self, table: str, keys: ArrayLike, slot: str | None = None, *, missing: Missing = "initial"
    ) -> Array:
        """A float32 row for each key: its weights, or an optimizer `slot`."""
        rows: Array = self._finish(self._native.read(table, keys, slot, missing), _as_is)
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
        return self._finish(self._native.write(table, keys, rows, slot, request_id), _nothing)

    def delete(self, table: str, keys: ArrayLike, *, request_id: str | None = None) -> None:
        """Makes the keys read as their initial value again."""
        return self._finish(self._native.delete(table, keys, request_id), _nothing)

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
            reply = self._native.run(trace.native, arrays, device, request_id)
        except Error as error:
            trace.explain(error)
            raise
        return self._finish(reply, trace.pack, trace.explain)
