"""Puts the tables' slots, steps and rates in the state dict of the optimizer that trains them."""

from collections.abc import Iterator
from typing import Any

import torch

from sparseops._tables import TableInfo
from sparseops.torch import _rates, _registry, _table_state
from sparseops.torch._module import ServedModule
from sparseops.torch._table_state import History

# Its value is a tuple, which torch.distributed.checkpoint stores whole, whatever its size.
_TABLES_ENTRY = "tables"
_SCHEDULE_ENTRY = "schedule"

# Where PyTorch's optimizers keep each slot of a local weight.
_LOCAL_SLOTS = {
    "adagrad": {"accum": "sum"},
    "adam": {"m": "exp_avg", "v": "exp_avg_sq"},
    "momentum": {"accum": "momentum_buffer"},
}


def add_hooks(optimizer: torch.optim.Optimizer) -> None:
    optimizer.register_state_dict_post_hook(_save)
    optimizer.register_load_state_dict_pre_hook(_load)


def _anchors(
    optimizer: torch.optim.Optimizer, state_dict: dict[str, Any]
) -> Iterator[tuple[ServedModule, Any, dict[str, Any]]]:
    """Each module whose anchor the optimizer holds, with its key and group in the state dict."""
    modules = {id(module._held_anchor): module for module in _registry.held_by(optimizer)}
    for group, saved in zip(optimizer.param_groups, state_dict["param_groups"], strict=True):
        for parameter, key in zip(group["params"], saved["params"], strict=True):
            if module := modules.get(id(parameter)):
                yield module, key, saved


def _tables(optimizer: torch.optim.Optimizer, module: ServedModule) -> dict[str, TableInfo]:
    """The module's tables whose state this optimizer saves and loads."""
    row_optimizers = module._state.row_optimizers
    steps_rows = not row_optimizers or optimizer in row_optimizers
    return module._trained_tables if steps_rows and module.rows_in_state_dict else {}


def _save(optimizer: torch.optim.Optimizer, state_dict: dict[str, Any]) -> None:
    for module, key, _ in _anchors(optimizer, state_dict):
        histories = tuple(
            (path, _table_state.export(module.client, table, without=["rows"]))
            for path, table in _tables(optimizer, module).items()
        )
        schedule = _rates.by_optimizer[optimizer].save(module)
        entries: dict[str, Any] = {_TABLES_ENTRY: histories, _SCHEDULE_ENTRY: schedule}
        if any(history["optimizer"] == "momentum" for _, history in histories):
            # A local SGD would start without the rows' momentum. This shape makes it raise instead.
            entries["momentum_buffer"] = torch.zeros(0)
        state_dict["state"][key] = state_dict["state"].get(key, {}) | entries


def _of_local_weight(table: TableInfo, state: dict[str, Any], lr: Any) -> History | None:
    """Converts a local optimizer's state for a weight, if it fits the table's rule and shape."""
    kind = table.optimizer.name if table.optimizer else ""
    columns: Any = {slot: state.get(name) for slot, name in _LOCAL_SLOTS.get(kind, {}).items()}
    shapes = {getattr(column, "shape", None) for column in columns.values()}
    if shapes != {(table.rows, table.dim)}:
        return None
    factor = -float(lr) if kind == "momentum" else 1  # a table keeps the velocity itself
    scaled = {slot: column.float() * factor for slot, column in columns.items()}
    return History(optimizer=kind, step=int(state.get("step", 0)), clock=0, columns=scaled)


def _load(optimizer: torch.optim.Optimizer, state_dict: dict[str, Any]) -> None:
    own, given = optimizer.param_groups, state_dict["param_groups"]
    if [len(group["params"]) for group in own] != [len(group["params"]) for group in given]:
        return  # PyTorch refuses it next
    states = state_dict["state"] = dict(state_dict["state"])
    loads, schedules = [], {}
    for module, key, group in _anchors(optimizer, state_dict):
        saved = states.pop(key, None) or {}
        if module._held_anchor in optimizer.state:
            states[key] = optimizer.state[module._held_anchor]
        schedules[module] = saved.get(_SCHEDULE_ENTRY, "")
        histories = dict(saved.get(_TABLES_ENTRY, ()))
        for path, table in _tables(optimizer, module).items():
            history = histories.get(path)
            if history is None and len(module._tables) == 1:
                history = _of_local_weight(table, saved, group.get("lr"))
            if history is not None:
                _table_state.check_history(table, history)
                loads.append((module, table.name, history))
    for module, name, history in loads:
        _table_state.restore(module.client, name, None, history)
        module._state.loaded_histories[name] = history  # a keyed table may get its keys only later
    _rates.by_optimizer[optimizer].load(optimizer, given, schedules)
