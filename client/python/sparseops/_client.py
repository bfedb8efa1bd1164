"""The client's signatures. The work of a call is done in C++, without the GIL."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, overload

from numpy.typing import ArrayLike, DTypeLike

from sparseops import _initializers, _native, _optimizers
from sparseops._convert import Array
from sparseops._error import Error
from sparseops._initializers import Initializer, Zeros
from sparseops._op_caller import LastCall
from sparseops._optimizers import Optimizer
from sparseops.ops import Ops

Missing: TypeAlias = Literal["initial", "zeros", "error"]
PaddingKey: TypeAlias = int | Sequence[int | None] | None

_ZEROS = Zeros()


@dataclass(frozen=True)
class TableInfo:
    name: str
    dim: int
    rows: int | None  # None if any 64-bit key may be used
    dtype: str
    optimizer: Optimizer | None
    init: Initializer
    device: str
    size: int  # rows held
    bytes: int
    step: int  # updates applied
    read_only: bool


def _table_info(fields: dict[str, Any]) -> TableInfo:
    if fields["optimizer"] is not None:
        fields["optimizer"] = _optimizers.from_wire(*fields["optimizer"])
    fields["init"] = _initializers.from_wire(*fields["init"])
    return TableInfo(**fields)


def connect(address: str, *, timeout: float | None = 60) -> "Client":
    """A client of the server at HOST:PORT or unix:PATH. Its first call opens the connection.

    `timeout` is in seconds, for each call; None waits for ever.
    """
    return Client(_native.connect(address, timeout))


class Client:
    """Thread-safe. A call that fails raises `Error`.

    Each change takes a `request_id`, and is applied once however often it is sent with that id.
    """

    def __init__(self, native: _native.Client) -> None:
        self._native = native
        self._last = LastCall()
        self.ops = Ops(native, self._last)

    @property
    def last_device(self) -> str | None:
        """Where this thread's last successful op, lookup, read or change ran, such as "cpu"."""
        return self._last.device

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
        *,
        device: str | None = None,
        exist_ok: bool = False,
        request_id: str | None = None,
    ) -> TableInfo:
        """Creates a table with the keys 0 to `rows` - 1, or without `rows` any 64-bit key.

        Without an `optimizer` it refuses `update`. `exist_ok` accepts a table of that name that
        has the same settings.
        """
        if not isinstance(optimizer, Optimizer | None):
            problem = f"optimizer is {optimizer!r}, but must be one such as sparseops.Sgd(lr=0.1)"
            raise Error("INVALID_ARGUMENT", f"create_table: {problem}")
        if not isinstance(init, Initializer):
            problem = f"init is {init!r}, but must be one such as sparseops.Normal(std=0.1)"
            raise Error("INVALID_ARGUMENT", f"create_table: {problem}")
        fields = self._native.create_table(
            name,
            dim,
            rows,
            dtype,
            None if optimizer is None else (optimizer.name, vars(optimizer)),
            _initializers.to_wire(init),
            device,
            bool(exist_ok),
            request_id,
        )
        self._last.device = fields["device"]
        return _table_info(fields)

    def drop_table(self, name: str, *, request_id: str | None = None) -> None:
        """Removes a table and frees its rows."""
        self._last.device = self._native.drop_table(name, request_id)

    def tables(self) -> list[str]:
        """The names of all tables, sorted."""
        return self._native.tables()

    def table_info(self, name: str) -> TableInfo:
        """A table's settings and size."""
        return _table_info(self._native.table_info(name))

    @overload
    def lookup(
        self,
        tables: str | Sequence[str],
        keys: ArrayLike,
        lengths: ArrayLike | None = None,
        pooling: Literal["sum", "mean", "sqrtn", "max"] = "sum",
        weights: ArrayLike | None = None,
        *,
        offsets: ArrayLike | None = None,
        padding_key: PaddingKey = None,
        missing: Missing = "initial",
        out: None = None,
    ) -> Array: ...

    @overload
    def lookup(
        self,
        tables: str | Sequence[str],
        keys: ArrayLike,
        lengths: ArrayLike | None = None,
        pooling: str | Sequence[str] = "sum",
        weights: ArrayLike | None = None,
        *,
        offsets: ArrayLike | None = None,
        padding_key: PaddingKey = None,
        missing: Missing = "initial",
        out: ArrayLike | None = None,
    ) -> Any: ...

    def lookup(
        self,
        tables: str | Sequence[str],
        keys: ArrayLike,
        lengths: ArrayLike | None = None,
        pooling: str | Sequence[str] = "sum",
        weights: ArrayLike | None = None,
        *,
        offsets: ArrayLike | None = None,
        padding_key: PaddingKey = None,
        missing: Missing = "initial",
        out: ArrayLike | None = None,
    ) -> Any:
        """Pools bags of rows into a float32 array of [B, sum of dims], or into `out`.

        For F tables and B samples, `lengths` has F * B entries (or `offsets` one more), table by
        table, and `keys` and `weights` follow that order. With neither there is one table, and
        the result has a row for each key.

        `pooling` is "sum", "mean", "sqrtn", "max" or "none". It and `padding_key` may be lists
        with an entry for each table. With any "none" the result is a list of one array a table.
        """
        result, self._last.device = self._native.lookup(
            tables, keys, lengths, offsets, pooling, weights, padding_key, missing, out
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
        *,
        offsets: ArrayLike | None = None,
        padding_key: PaddingKey = None,
        lr: float | None = None,
        duplicates: Literal["sum", "in_order"] = "sum",
        request_id: str | None = None,
    ) -> None:
        """Takes the gradient of the same `lookup`'s result, and steps each row that it read.

        `lr` replaces the optimizers' own for this call. A repeated key is stepped once with the
        sum of its gradients, or with "in_order" once for each.
        """
        self._last.device = self._native.update(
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
        rows, self._last.device = self._native.read(table, keys, slot, missing)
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
        self._last.device = self._native.write(table, keys, rows, slot, request_id)

    def delete(self, table: str, keys: ArrayLike, *, request_id: str | None = None) -> None:
        """Makes the keys read as their initial value again."""
        self._last.device = self._native.delete(table, keys, request_id)
