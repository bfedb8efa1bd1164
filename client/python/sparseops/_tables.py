"""What the server says of its tables."""

from dataclasses import dataclass
from typing import Any

from sparseops import _initializers, _optimizers
from sparseops._initializers import Initializer
from sparseops._optimizers import Optimizer


@dataclass(frozen=True)
class TableInfo:
    """A table's settings, size and counters."""

    name: str
    dim: int
    rows: int | None  # None if any 64-bit key may be used
    dtype: str
    optimizer: Optimizer | None
    init: Initializer
    max_rows: int | None
    ttl: float | None
    admit_after: int
    device: str
    size: int  # rows held
    bytes: int
    step: int  # updates applied
    read_only: bool
    version: int  # 1, and one more for each time that the table has been replaced
    # Since this version was put in place:
    lookups: int  # keys looked up
    misses: int  # those of them that had no row
    evictions: int  # rows removed by max_rows or ttl
    # The defaults of lookups and updates:
    pooling: str | None = None
    padding_key: int | None = None
    missing: str | None = None


@dataclass(frozen=True)
class ImportResult:
    """A table that an import has made."""

    info: TableInfo
    # How far the stored values are from the source's. Both are 0 unless the dtype was converted.
    max_error: float
    rms_error: float
    skipped: tuple[str, ...] = ()  # a file's tensors that are in no table, such as biases


@dataclass(frozen=True)
class Restored:
    """How far a restored shard's rows are behind those of the other shards."""

    export_step: int  # the updates that the restored rows have had
    step: int  # the updates that the other shards' rows have had


def info_from_wire(fields: dict[str, Any]) -> TableInfo:
    if fields["optimizer"] is not None:
        fields["optimizer"] = _optimizers.from_wire(*fields["optimizer"])
    fields["init"] = _initializers.from_wire(*fields["init"])
    return TableInfo(**fields)
