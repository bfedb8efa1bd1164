"""A table's rows as entries of a state dict: `weight`, and for a keyed table `keys`."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch

from sparseops import _convert
from sparseops._client import Client
from sparseops._convert import Array, RefusedError
from sparseops._tables import TableInfo

_BLOCK_BYTES = 1 << 20


def entry_names(table: TableInfo) -> list[str]:
    return ["keys", "weight"] if table.rows is None else ["weight"]


def _blocks(table: TableInfo, rows: int) -> Iterator[slice]:
    size = max(1, _BLOCK_BYTES // (4 * table.dim + 8))
    return (slice(start, start + size) for start in range(0, rows, size))


def _keys(client: Client, table: TableInfo) -> torch.Tensor:
    if table.rows is not None:
        return torch.arange(table.rows)
    keys = np.concatenate([np.empty(0, np.int64), *client.keys(table.name)])
    return torch.from_numpy(np.sort(keys))


def read_state(client: Client, table: TableInfo) -> dict[str, torch.Tensor]:
    keys = _keys(client, table)
    weight = torch.empty(len(keys), table.dim, dtype=torch.float32)
    for block in _blocks(table, len(keys)):
        weight[block] = torch.from_numpy(client.read(table.name, keys[block]))
    return {"keys": keys, "weight": weight} if table.rows is None else {"weight": weight}


def expected_shape(table: TableInfo, state: Mapping[str, torch.Tensor]) -> list[int]:
    return [len(state["keys"]) if table.rows is None else table.rows, table.dim]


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


def write_state(client: Client, table: TableInfo, state: Mapping[str, torch.Tensor]) -> None:
    """Checks all of the state first, so that a bad one changes nothing."""
    call, weight = "load_state_dict", state["weight"]
    for block in _blocks(table, len(weight)):
        _convert.checked(call, "weight", _finite_rows, weight[block], block.start)
    keys = present = _keys(client, table).numpy()
    if table.rows is None:
        keys = _convert.checked(call, "keys", _distinct_keys, state["keys"])
        others = np.setdiff1d(present, keys, assume_unique=True)
        for block in _blocks(table, len(others)):
            client.delete(table.name, others[block])
    for block in _blocks(table, len(keys)):
        client.write(table.name, keys[block], weight[block])
