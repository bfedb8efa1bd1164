"""Puts a served module's rows in its state dict, and loads them from one."""

from typing import Any

import torch

from sparseops._tables import TableInfo
from sparseops.torch import _distributed_checkpoint, _table_state
from sparseops.torch._module import ServedModule

STEP_ENTRY = "table_step"  # stands for a table in a state dict without rows


class StateDictModule(ServedModule):
    """Its state dict has the tables' rows under the local module's names, and no anchor."""

    _any_path = _distributed_checkpoint.AnyPath()

    def _entries(self, table: TableInfo) -> list[str]:
        """The table's entries in a state dict."""
        if self.rows_in_state_dict:
            return ["keys", "weight"] if table.rows is None else ["weight"]
        return [STEP_ENTRY] if table.optimizer else []

    def _entry_names(self) -> list[str]:
        return [path + name for path, t in self._tables.items() for name in self._entries(t)]

    def _fqn_modifiers(self) -> dict[str, str]:
        """torch.distributed.checkpoint asks this before it saves or loads the module."""
        _distributed_checkpoint.install()
        return {name.partition(".")[0]: "_any_path" for name in self._entry_names()}

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        self._guard.check()
        for path, table in self._tables.items():
            if self.rows_in_state_dict:
                for name, tensor in _table_state.read_rows(self.client, table).items():
                    if name == "weight":
                        tensor = self._guard.watch_copy(tensor)
                    if table.rows is None:
                        tensor = tensor.as_subclass(_distributed_checkpoint.AnySize)
                    destination[prefix + path + name] = tensor
            elif table.optimizer:
                step = self.client.table_info(table.name).step
                destination[prefix + path + STEP_ENTRY] = torch.tensor(step, device="cpu")

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        unused = {key for key in state_dict if key.startswith(prefix)}
        for path, table in self._tables.items():
            if not self.rows_in_state_dict:
                unused.discard(key := prefix + path + STEP_ENTRY)
                if key in state_dict and table.optimizer:
                    self._check_step(table, key, int(state_dict[key]))
                continue
            keys = {name: prefix + path + name for name in self._entries(table)}
            unused -= set(keys.values())
            if missing := [key for key in keys.values() if key not in state_dict]:
                missing_keys += missing
                continue
            state = {name: state_dict[key] for name, key in keys.items()}
            shape = list(state["weight"].shape)
            expected = [len(state["keys"]) if table.rows is None else table.rows, table.dim]
            if shape != expected:
                error_msgs.append(f"{keys['weight']} has shape {shape}, but must have {expected}")
                continue
            self._load_rows(table, _table_state.checked_rows(table, state))
        unexpected_keys += sorted(unused)

    def _check_step(self, table: TableInfo, key: str, saved: int) -> None:
        if (step := self.client.table_info(table.name).step) != saved:
            raise self._error(
                f"the state dict goes with table {table.name!r} at step {saved}, but it is at step "
                f"{step}. Import the matching export first, or delete the entry {key!r} to take "
                "the rows as they are",
                "FAILED_PRECONDITION",
            )

    def _load_rows(self, table: TableInfo, rows: _table_state.Columns) -> None:
        """The slots restart, unless an optimizer has already trained or loaded them."""
        state = self._state
        history = state.loaded_histories.get(table.name)
        if history is None and not (state.last_optimizer and state.last_optimizer()):
            history = _table_state.no_history(table)
        self._prefetcher.clear()
        self._guard.reset()
        state.sources.pop(table.name, None)
        _table_state.restore(self.client, table.name, rows, history)
