"""Tables of named columns: DataFrames, Arrow and Parquet."""

import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from sparseops import _convert
from sparseops._convert import NullError, RefusedError
from sparseops._readers.vectors import (
    ROWS_PER_BLOCK,
    Selection,
    Vectors,
    converted,
    in_blocks,
    is_id_name,
    listed,
)
from sparseops._types import Array

Kind = Literal["float", "integer", "string", "list", "other"]

_INDEX = "(index)"  # the name of a pandas index that has none


@dataclass(frozen=True)
class Column:
    """The name and the kind of values of a column."""

    name: str
    kind: Kind
    is_index: bool = False


@dataclass(frozen=True)
class Frame:
    """A source of named columns, whichever library it comes from."""

    count: int
    columns: list[Column]
    # For the columns at these positions, yields a list with the next entries of each.
    read: Callable[[list[int]], Iterable[Sequence[Any]]]


def in_memory(source: Any) -> Frame | None:
    """The frame of a DataFrame, an Arrow table or a column of lists, or else None."""
    if _convert.is_pandas(source, "Series"):
        source = source.to_frame()
        return _pandas(source) if _pandas_kind(source.iloc[:, 0]) == "list" else None
    if _convert.is_pandas(source, "DataFrame"):
        return _pandas(source)
    if (lists := _convert.arrow_lists(source)) is not None:
        source = _pyarrow().table({"vectors": lists})
    if not hasattr(source, "__arrow_c_stream__") or not hasattr(source, "schema"):
        return None
    table = _pyarrow().table(source)
    return _arrow(table.schema, len(table), lambda names: table.select(names).to_batches())


def parquet(path: Path) -> Frame:
    library = _convert.optional("pyarrow.parquet", "arrow")
    source = _pyarrow().OSFile(str(path))  # a name would be tried as a URL too
    settings = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
    file = library.ParquetFile(source, **settings)

    def batches(names: list[str]) -> Any:
        reader = library.ParquetFile(source, metadata=file.metadata, **settings)
        return reader.iter_batches(ROWS_PER_BLOCK, columns=names, use_threads=False)

    return _arrow(file.schema_arrow, file.metadata.num_rows, batches)


def arrow_file(path: Path) -> Frame:
    pyarrow = _pyarrow()

    def reader() -> Any:
        mapped = pyarrow.memory_map(str(path))
        is_file = mapped.read_at(6, 0) == b"ARROW1"
        mapped.seek(0)
        return (pyarrow.ipc.open_file if is_file else pyarrow.ipc.open_stream)(mapped)

    def batches(names: list[str]) -> Iterator[Any]:
        opened = reader()
        if hasattr(opened, "get_batch"):
            opened = map(opened.get_batch, range(opened.num_record_batches))
        for batch in opened:
            selected = batch.select(names)
            selected.validate(full=True)  # bad offsets would be followed outside the file
            yield selected

    return _arrow(reader().schema, sum(map(len, batches([]))), batches)


def _pyarrow() -> Any:
    return _convert.optional("pyarrow", "arrow")


def _arrow_kind(type_: Any) -> Kind:
    types = _pyarrow().types
    if hasattr(type_, "storage_type"):  # an extension, such as a tensor of fixed shape
        return _arrow_kind(type_.storage_type)
    if types.is_dictionary(type_):
        return _arrow_kind(type_.value_type)
    if types.is_floating(type_):
        return "float"
    if types.is_integer(type_):
        return "integer"
    if types.is_nested(type_):
        numeric = hasattr(type_, "value_type") and _arrow_kind(type_.value_type)
        return "list" if numeric in ("float", "integer") else "other"
    return "string" if "string" in str(type_) or "binary" in str(type_) else "other"


def _arrow(schema: Any, count: int, batches: Callable[[list[str]], Iterable[Any]]) -> Frame:
    if len(set(schema.names)) < len(schema.names):
        raise RefusedError(f"has two columns of one name, among {_listed(schema.names)}")
    # pandas saves its index as columns, or only in the metadata if it is a range.
    levels = (schema.pandas_metadata or {}).get("index_columns", [])
    columns = [
        Column(
            _INDEX if field.name.startswith("__index_level_") else field.name,
            _arrow_kind(field.type),
            field.name in levels,
        )
        for field in schema
    ]
    labels = range(count)
    for level in levels:
        if isinstance(level, dict):
            saved = range(level["start"], level["stop"], level["step"])
            if len(saved) == count and saved != labels:
                labels = saved
                columns.append(Column(level["name"] or _INDEX, "integer", is_index=True))

    def read(positions: list[int]) -> Iterator[Sequence[Any]]:
        is_range = positions == [len(schema)]
        names = [schema.names[i] for i in ([0] if is_range else positions)]
        done = 0
        for batch in batches(names):
            for block in in_blocks(batch) if len(batch) else ():
                arrays = [getattr(block[name], "storage", block[name]) for name in names]
                yield [labels[done : done + len(block)]] if is_range else arrays
                done += len(block)

    return Frame(count, columns, read)


def _pandas_kind(column: Any) -> Kind:
    if hasattr(column.dtype, "pyarrow_dtype"):
        return _arrow_kind(column.dtype.pyarrow_dtype)
    if column.dtype.kind != "O":
        kinds: dict[str, Kind] = {"f": "float", "i": "integer", "u": "integer", "b": "integer"}
        return kinds.get(column.dtype.kind, "other")
    start = column.iloc[:1]
    first: Any = next(iter(column.dropna() if start.isna().any() else start), None)
    if isinstance(first, list | tuple | np.ndarray) or _convert.is_torch(first):
        return "other" if any(isinstance(entry, str | bytes) for entry in first) else "list"
    if isinstance(first, numbers.Number):
        return "integer" if isinstance(first, numbers.Integral) else "float"
    return "string" if isinstance(first, str | bytes) else "other"


def _pandas(frame: Any) -> Frame:
    values = [column for _, column in frame.items()]
    columns = [Column(str(column.name), _pandas_kind(column)) for column in values]
    if _convert.has_labels(frame):
        for level in range(frame.index.nlevels):
            index = frame.index.get_level_values(level)
            values.append(index.to_series())
            name = _INDEX if index.name is None else str(index.name)
            columns.append(Column(name, _pandas_kind(values[-1]), is_index=True))

    def read(positions: list[int]) -> Iterator[Sequence[Any]]:
        for part in in_blocks(range(len(frame))):
            yield [values[i].iloc[part.start : part.stop] for i in positions]

    return Frame(len(frame), columns, read)


def _listed(names: Iterable[str]) -> str:
    return listed(map(repr, names))


def _named(columns: list[Column], name: str) -> int:
    names = [column.name for column in columns]
    if name not in names:
        raise RefusedError(f"has no column {name!r}; it has {_listed(names)}")
    return names.index(name)


def _vector_columns(columns: list[Column], selection: Selection) -> list[int]:
    """The positions of the columns that make up the vectors: one of lists, or some of numbers."""
    if selection.tensor is not None:
        return [_named(columns, selection.tensor)]
    data = {i: c for i, c in enumerate(columns) if not c.is_index and c.name != selection.column}
    lists = [i for i, column in data.items() if column.kind == "list"]
    if len(lists) > 1:
        names = _listed(columns[i].name for i in lists)
        raise RefusedError(f"has the columns of vectors {names}; name one with tensor=")
    floats = [i for i, column in data.items() if column.kind == "float"]
    for i in floats:
        if not lists and is_id_name(columns[i].name):
            raise RefusedError(
                f"has floats in the column {columns[i].name!r}; convert it to integers if it holds "
                "the ids, and rename it if not"
            )
    integers = [i for i, c in data.items() if c.kind == "integer" and not is_id_name(c.name)]
    if not (found := lists or floats or integers):
        names = _listed(column.name for column in columns)
        raise RefusedError(f"has no column of numbers or of vectors; it has {names}")
    return found


def _id_column(columns: list[Column], others: list[int], selection: Selection) -> int | None:
    """The position of the ids, if any. `others` are the columns that are not the vectors."""
    if selection.column is not None:
        return _named(columns, selection.column)
    if selection.keys is not None:
        return None
    index = [i for i in others if columns[i].is_index]
    possible = [i for i in others if columns[i].kind in ("integer", "string") and i not in index]
    named = [i for i in others if is_id_name(columns[i].name)]
    # An index without a name is often left over from a filter or a shuffle.
    labels = [i for i in index if columns[i].name != _INDEX or columns[i].kind == "string"]
    found = named or labels or possible + index
    if len(found) > 1 and found == index:
        raise RefusedError("has an index that holds no keys: it has several levels")
    if len(found) > 1:
        names = _listed(columns[i].name for i in found)
        raise RefusedError(f"may have its ids in any of {names}; name one with keys=")
    if found and columns[found[0]].kind not in ("integer", "string"):
        what = "an index" if found[0] in index else f"a column {columns[found[0]].name!r}"
        raise RefusedError(f"has {what} that holds no keys, which are integers or strings")
    return found[0] if found else None


def _side_by_side(block: Sequence[Any]) -> Array:
    """Makes rows of several columns of numbers."""
    parts = []
    for position, column in enumerate(block):
        try:
            parts.append(_convert.reals(column))
        except NullError as error:
            raise NullError([*error.position, position]) from None
    return np.column_stack(parts)


def _stacked(blocks: Iterable[Sequence[Any]]) -> Iterator[Array]:
    """Makes rows of one column of lists, which must all have one length."""
    done, dim = 0, None

    def stack(block: Sequence[Any]) -> Array:
        nonlocal done, dim
        flat, lengths = _convert.bags(block[0], _convert.reals)
        if lengths is None:
            raise RefusedError(f"has no vectors from row {done} on")
        dim = int(lengths[0]) if dim is None else dim
        if (ragged := np.flatnonzero(lengths != dim)).size:
            row = ragged[0]
            raise RefusedError(f"has {lengths[row]} values in row {done + row}, but {dim} in row 0")
        done += len(lengths)
        return flat.reshape(len(lengths), dim)

    return converted(blocks, stack)


def vectors(label: str, frame: Frame, selection: Selection) -> Vectors:
    """The table that a frame holds."""
    columns = frame.columns
    parts = _vector_columns(columns, selection)
    is_list = columns[parts[0]].kind == "list"
    others = sorted(set(range(len(columns))) - set(parts))
    ids = _id_column(columns, others, selection)
    if not is_list and selection.tensor is None:
        for i in others:
            column = columns[i]
            is_id = is_id_name(column.name) or (
                i == ids and (i == 0 or selection.column is not None)
            )
            if column.kind == "integer" and not column.is_index and not is_id:
                raise RefusedError(
                    f"has the column {column.name!r} of integers beside floats; if it holds the "
                    f"ids, give keys={column.name!r}, and if not, convert it to float or drop it"
                )

    def rows() -> Iterator[Array]:
        blocks = frame.read(parts)
        dtype = None  # Python's lists may have only integers in one block, and floats in the next
        for block in _stacked(blocks) if is_list else converted(blocks, _side_by_side):
            dtype = dtype or block.dtype
            yield block.astype(dtype, copy=False)

    return Vectors(
        label,
        frame.count,
        rows,
        None if ids is None else lambda: (block[0] for block in frame.read([ids])),
        tuple(columns[i].name for i in others if i != ids),
    )
