"""Sends the gradients of one step to the servers."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sparseops._client import Client
from sparseops._error import Error
from sparseops._initializers import Zeros
from sparseops._optimizers import Optimizer as Rule
from sparseops.torch._batch import Gradient, fused_update
from sparseops.torch._module import ServedModule
from sparseops.torch._pending import Pending
from sparseops.torch._ranks import Ranks
from sparseops.torch._schedule import Settings

_UNKNOWN_OUTCOME = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED")


class Step(NamedTuple):
    """The step of one module's rows."""

    module: ServedModule
    pending: Pending
    settings: Callable[[str], Settings] | None = None  # gives those of a table, by its name


@dataclasses.dataclass
class _Call:
    """A call of a client, which may have to be made again."""

    function: Callable[..., Any]
    arguments: dict[str, Any]
    undoes: bool = False  # It puts a setting back, so it is made even after a refusal or Ctrl-C.


def apply(steps: Sequence[Step]) -> None:
    """Sends one update for each client and rate. Of several ranks, the first sends it."""
    by_ranks: dict[Ranks, list[Step]] = defaultdict(list)
    for step in sorted(steps, key=lambda step: step.module._state.order):
        if step.pending.own and step.pending.ranks.groups:
            raise Error(
                "FAILED_PRECONDITION",
                f"step: the ranks have not averaged the gradient of {step.module!r}. Run the last "
                "pass outside no_sync(), or call sparseops.torch.configure(model, "
                "asynchronous=True)",
            )
        if step.pending.own or step.pending.averaged:
            by_ranks[step.pending.ranks].append(step)
            step.module._note_update()
    for ranks, own in by_ranks.items():
        ranks.on_first(functools.partial(_send, own))
        if ranks.groups:
            _check_same_tables(ranks, [step.module for step in own])


def _send(steps: Sequence[Step]) -> None:
    updates: dict[tuple[Client, float | None], list[Gradient]] = defaultdict(list)
    rules: dict[tuple[Client, str], tuple[Rule, Rule]] = {}
    for module, pending, table_settings in steps:
        client = module.client
        for gradient in pending.gradients:
            if gradient.batch.missing is ...:
                _check_no_new_keys(module, gradient)
        if table_settings is None:
            updates[client, None] += pending.gradients
            continue
        for gradient in pending.gradients:
            tables = {f.table: table_settings(f.table) for f in gradient.batch.features}
            rules |= {(client, name): s.rules for name, s in tables.items() if s.rules}
            one_rate = len({settings.lr for settings in tables.values()}) == 1
            for part in [gradient] if one_rate else gradient.by_feature():
                updates[client, tables[part.batch.features[0].table].lr].append(part)
    calls = [_Call(c.update, {**fused_update(own), "lr": lr}) for (c, lr), own in updates.items()]
    for (client, name), (during, after) in rules.items():
        calls.insert(0, _Call(client.alter_table, {"name": name, "optimizer": during}))
        calls.append(_Call(client.alter_table, {"name": name, "optimizer": after}, undoes=True))
    _make_calls(calls)


def _check_no_new_keys(module: ServedModule, gradient: Gradient) -> None:
    """In eval mode a new key reads as zeros, but an update would step its initial value."""
    keyed = {table.name for table in module._tables.values() if table.rows is None}
    for batch, _ in gradient.by_feature() if keyed else ():
        if (name := batch.features[0].table) not in keyed:
            continue
        table = module.client.table_info(name)
        if table.missing != "zeros" or table.init == Zeros():
            continue
        try:
            module.client.lookup(**batch.arguments(), missing="error")
        except Error as error:
            if error.code != "NOT_FOUND":
                raise
            raise Error(
                "FAILED_PRECONDITION",
                f"step: {module!r} ran in eval mode, where a new key reads as zeros, but training "
                "would start its row from the table's init. Call train() on that module, or "
                "requires_grad_(False) to freeze it",
            ) from error


def _make_calls(calls: list[_Call]) -> None:
    """Takes each call off the list once it is applied, so that a second attempt does the rest."""
    while calls:
        call = calls[0]
        try:
            call.function(**call.arguments)
        except BaseException as error:
            if isinstance(error, Error) and error.code in _UNKNOWN_OUTCOME:
                call.arguments["request_id"] = error.request_id
                error.resume = functools.partial(_make_calls, calls)
            else:
                _make_calls([later for later in calls[1:] if later.undoes])
            raise
        del calls[0]


def _check_same_tables(ranks: Ranks, modules: list[ServedModule]) -> None:
    """Raises, after the first step, if a rank has tables of its own, which would never change."""
    if not (modules := [module for module in modules if not module._state.tables_checked]):
        return

    def steps() -> dict[str, int]:
        return {name: m.client.table_info(name).step for m in modules for name in m._table_names}

    first = ranks.on_first(steps)
    behind = [name for name, step in steps().items() if name not in first or step < first[name]]
    if names := [name for of_rank in ranks.gather(behind) for name in of_rank]:
        raise Error(
            "FAILED_PRECONDITION",
            f"step: the ranks do not share the table {names[0]!r}. Give all of them the same "
            "servers and table names, or call sparseops.torch.configure(model, asynchronous=True)",
        )
    for module in modules:
        module._state.tables_checked = True
