"""A table as a header and blocks of columns, which is how Python hands it to an import."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self, TypeAlias

from sparseops import _initializers, _optimizers
from sparseops._initializers import Initializer, Zeros
from sparseops._optimizers import Optimizer
from sparseops._tables import TableInfo

Block: TypeAlias = Mapping[str, Any]
Blocks: TypeAlias = Callable[[], Iterable[Block]]
# The dtype and the whole shape of each column, such as {"rows": ("float32", (1000, 16))}.
Columns: TypeAlias = Mapping[str, tuple[Any, Sequence[int]]]


@dataclass(frozen=True)
class Header:
    """A table's settings, and the columns that its blocks will have."""

    columns: Columns
    dim: int
    rows: int | None = None
    dtype: str = "float32"
    optimizer: Optimizer | None = None
    init: Initializer = field(default_factory=Zeros)
    max_rows: int | None = None
    ttl: float | None = None
    admit_after: int = 1
    pooling: str | None = None
    padding_key: int | None = None
    missing: str | None = None
    step: int = 0
    clock: int = 0  # in nanoseconds, as is the column "changed"

    @classmethod
    def of(cls, info: TableInfo, columns: Columns, **changes: Any) -> Self:
        """A header with the settings and step of `info`, except for those in `changes`."""
        names = {entry.name for entry in fields(cls)}
        settings = {name: value for name, value in vars(info).items() if name in names}
        return cls(columns, **settings | changes)

    def to_wire(self) -> dict[str, object]:
        return vars(self) | {
            "columns": dict(self.columns),
            "optimizer": _optimizers.to_wire("import_table", self.optimizer),
            "init": _initializers.to_wire(self.init),
        }


def to_wire(name: str, header: Header, blocks: Blocks) -> tuple[str, dict[str, object], object]:
    def nonempty() -> Iterator[dict[str, Any]]:
        # The native module would take a block without columns for the end.
        return (dict(block) for block in blocks() if block)

    return name, header.to_wire(), nonempty
