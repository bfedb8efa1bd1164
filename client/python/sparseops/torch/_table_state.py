"""Reads a table at one moment, and puts its rows, its optimizer's state or both back."""

import json
import tempfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch

from sparseops import _convert
from sparseops._blocks import Header
from sparseops._client import Client
from sparseops._convert import RefusedError
from sparseops._error import Error
from sparseops._tables import TableInfo
from sparseops._types import Array
from sparseops.torch._ranks import one_at_a_time

Columns = dict[str, torch.Tensor]

_BLOCK_BYTES = 1 << 20
_DTYPES = {
    "F32": torch.float32,
    "F16": torch.float16,
    "BF16": torch.bfloat16,
    "I64": torch.int64,
    "U8": torch.uint8,
}
_SLOTS = ("accum", "linear", "m", "v")


class History(TypedDict):
    """A table's slots, step and record of its keys' use: all that training adds to its rows.

    It is a plain dict, which torch.load accepts.
    """

    optimizer: str | None
    step: int
    clock: int
    columns: Columns


def exported_tables(path: Path) -> dict[str, Any]:
    """What an export says of each table. Its `tensors` gives a column's dtype, shape and place."""
    with path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        tensors = json.loads(file.read(size))
    tables = json.loads(tensors["__metadata__"]["sparseops"])["tables"]
    for table in tables:
        names = (column["name"] for column in table["header"]["columns"])
        table["tensors"] = {
            name: (entry["dtype"], entry["shape"], 8 + size + entry["data_offsets"][0])
            for name, entry in zip(names, map(tensors.get, table["tensors"]), strict=True)
        }
    return {table["header"]["name"]: table for table in tables}


def export(client: Client, table: TableInfo, without: Collection[str] = ()) -> History:
    """Reads the table through a temporary file, leaving out the columns in `without`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.safetensors")
        client.export_tables(table.name, path)
        exported, columns = exported_tables(path)[table.name], {}
        with path.open("rb") as file:
            for name, (dtype, shape, start) in exported["tensors"].items():
                if name not in without:
                    columns[name] = torch.empty(shape, dtype=_DTYPES[dtype], device="cpu")
                    file.seek(start)
                    file.readinto(columns[name].flatten().view(torch.uint8).numpy())
    step, clock = (int(exported["header"].get(name, 0)) for name in ("step", "clock"))
    kind = table.optimizer.name if table.optimizer else None
    return History(optimizer=kind, step=step, clock=clock, columns=columns)


def _blocks(table: TableInfo, rows: int) -> Iterator[slice]:
    size = max(1, _BLOCK_BYTES // (4 * table.dim + 8))
    return (slice(start, start + size) for start in range(0, rows, size))


def read_rows(client: Client, table: TableInfo) -> Columns:
    """The entries of a module's state dict."""
    columns = export(client, table, without=[*_SLOTS, "changed", "candidates"])["columns"]
    weight = columns.pop("rows")
    if weight.dtype == torch.uint8:  # only the server decodes quantized rows, which never train
        keys = columns["keys"].numpy() if table.rows is None else np.arange(table.rows)
        weight = weight.new_empty(len(keys), table.dim, dtype=torch.float32)
        for block in _blocks(table, len(keys)):
            weight[block] = torch.from_numpy(client.read(table.name, keys[block]))
    return {**columns, "weight": weight.float()}


def _distinct_keys(given: torch.Tensor) -> Array:
    keys = _convert.indices(given).astype(np.int64)
    if keys.ndim != 1:
        raise RefusedError(f"has shape {list(keys.shape)}, but must be 1-D")
    distinct, counts = np.unique(keys, return_counts=True)
    if len(distinct) < len(keys):
        raise RefusedError(f"has the key {distinct[counts > 1][0]} more than once")
    return keys


def _finite_rows(rows: torch.Tensor, first: int) -> Array:
    floats = _convert.floats(rows)
    if len(bad := np.flatnonzero(~np.isfinite(floats).all(axis=1))):
        raise RefusedError(f"has NaN or infinity in row {first + bad[0]}")
    return floats


def checked_rows(table: TableInfo, state: Mapping[str, torch.Tensor]) -> Columns:
    """The columns that the entries of a module's state dict stand for."""
    call, weight = "load_state_dict", state["weight"]
    for block in _blocks(table, len(weight)):
        _convert.checked(call, "weight", _finite_rows, weight[block], block.start)
    columns = {"rows": weight.detach().to("cpu", torch.float32)}
    if table.rows is None:
        keys = _convert.checked(call, "keys", _distinct_keys, state["keys"])
        columns["keys"] = torch.from_numpy(keys)
    return columns


def check_history(table: TableInfo, history: History) -> None:
    """Raises unless the history fits the table's optimizer and shape."""
    kind = table.optimizer.name if table.optimizer else None
    columns = history["columns"]
    slots = [list(columns[name].shape) for name in _SLOTS if name in columns]
    if history["optimizer"] != kind:
        problem = f"is for the optimizer {history['optimizer']}, but the table has {kind}"
    elif ("keys" in columns) != (table.rows is None) or any(
        table.rows not in (None, rows) or width not in (1, table.dim) for rows, width in slots
    ):
        problem = "is for a table of another shape"
    else:
        return
    raise Error("INVALID_ARGUMENT", f"load_state_dict: the state of {table.name!r} {problem}")


def _aligned(table: TableInfo, history: History, keys: torch.Tensor | None) -> Columns:
    """The history's columns for these keys. A key that it lacks starts afresh."""
    columns = {name: column.cpu() for name, column in history["columns"].items() if name != "rows"}
    if keys is None:
        return columns
    known, waiting = columns.pop("keys"), columns.pop("candidates", None)
    if table.max_rows is None and table.ttl is None:
        columns.pop("changed", None)
    if not torch.equal(keys, known):
        _, places, sources = np.intersect1d(keys.numpy(), known.numpy(), True, True)
        accum = getattr(table.optimizer, "initial_accumulator", 0)
        fresh = {"accum": accum, "changed": history["clock"]}
        for name, column in columns.items():
            columns[name] = column.new_full((len(keys), *column.shape[1:]), fresh.get(name, 0))
            columns[name][places] = column[sources]
    if waiting is not None and table.admit_after > 1:
        columns["candidates"] = waiting[~torch.isin(waiting[:, 0], keys)]
    return columns


def restore(client: Client, name: str, rows: Columns | None, history: History | None) -> None:
    """Replaces the rows, the history or both at one moment. The table keeps one that is None."""
    with one_at_a_time():
        table = client.table_info(name)
        present = export(client, table)
        had = present["columns"]
        rows = rows or {column: had[column] for column in ("rows", "keys") if column in had}
        history = history or present
        columns = rows | _aligned(table, history, rows.get("keys"))
        if (
            history["step"] == present["step"]
            and columns.keys() == had.keys()
            and all(torch.equal(columns[column], had[column]) for column in had)
        ):
            return  # as when another rank came first
        shapes = {column: (values.dtype, values.shape) for column, values in columns.items()}
        header = Header.of(table, shapes, step=history["step"], clock=history["clock"])

        def blocks() -> Iterator[Columns]:
            for block in _blocks(table, len(columns["rows"])):
                yield {c: values[block] for c, values in columns.items() if c != "candidates"}
            if "candidates" in columns:
                yield {"candidates": columns["candidates"]}

        device = None if "," in table.device else table.device  # shards may differ
        client._import_blocks(name, header, blocks, replace=True, device=device)


def no_history(table: TableInfo) -> History:
    """The history that restarts the slots and the step."""
    columns = {"keys": torch.empty(0, dtype=torch.int64, device="cpu")}
    return History(optimizer=None, step=0, clock=0, columns=columns if table.rows is None else {})
