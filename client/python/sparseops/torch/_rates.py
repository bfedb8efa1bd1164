"""Chooses the base rate of each table under an optimizer, and saves and loads it.

`_schedule` says what a base rate is.
"""

import json
import math
import weakref
from collections.abc import Mapping, MutableMapping, Sequence

import torch

from sparseops._client import Client
from sparseops._error import Error
from sparseops._tables import TableInfo
from sparseops.torch import _registry
from sparseops.torch._attach import log
from sparseops.torch._module import ServedModule
from sparseops.torch._schedule import BaseRate, Group, Schedule, momentum_of, rate_of

_LOCAL_OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "momentum": torch.optim.SGD,
    "adagrad": torch.optim.Adagrad,
    "adam": torch.optim.Adam | torch.optim.SparseAdam,
}


def _same(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-6)  # a rate may be a float32 tensor


def _table_rate(client: Client, name: str) -> float:
    rule = client.table_info(name).optimizer
    return 0 if rule is None else rule.lr


class Rates:
    """The rates that an optimizer was built with, and the schedule of each module it trains."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._default = rate_of(optimizer.defaults)
        self._rates: list[float] = []  # This and `_momenta` have an entry for each group.
        self._momenta: list[float | None] = []
        self._schedules: MutableMapping[ServedModule, Schedule] = weakref.WeakKeyDictionary()

    def note_groups(self, optimizer: torch.optim.Optimizer) -> None:
        """Remembers the new groups, before a scheduler changes them."""
        for group in optimizer.param_groups[len(self._rates) :]:
            self._rates.append(rate_of(group))
            self._momenta.append(momentum_of(group))

    def schedule(
        self, optimizer: torch.optim.Optimizer, index: int, module: ServedModule
    ) -> Schedule:
        """The schedule of a module in the group at `index`, which its first step settles."""
        if (schedule := self._schedules.get(module)) is None:
            tables = module._trained_tables.values()
            bases = {t.name: self._choose_base(optimizer, index, module, t) for t in tables}
            schedule = Schedule(module.client, type(optimizer), self._momenta[index], bases)
            self._schedules[module] = schedule
        return schedule

    def _choose_base(
        self, optimizer: torch.optim.Optimizer, index: int, module: ServedModule, table: TableInfo
    ) -> BaseRate:
        """A group's own rate comes first, then an earlier optimizer's base, then the table's."""
        name, rule = table.name, table.optimizer
        assert rule is not None
        rate, earlier = self._rates[index], module._state.schedule
        if rate == 0 or getattr(optimizer, "_steps_only_rows", False):
            return BaseRate(None, rule.lr)
        has_own_rate = rate != self._default and len(set(self._rates)) > 1
        table_rate = _table_rate(module.client, name) if has_own_rate or earlier else rule.lr
        if _same(rate, table_rate):
            return BaseRate(rate, table_rate)
        if has_own_rate:
            anchors = sum(group == index for group in _registry.held_by(optimizer).values())
            only_anchors = anchors == len(optimizer.param_groups[index]["params"])
            if only_anchors or _same(self._default, table_rate):
                return BaseRate(None, table_rate)
            raise Error(
                "FAILED_PRECONDITION",
                f"step: table {name!r} has the rate {table_rate}, but its anchor is in a parameter "
                f"group with the rate {rate}, beside dense parameters. Put the parameters named "
                "'anchor' in a group of their own, with the rate that the rows should have",
            )
        if earlier and earlier.optimizer_class is type(optimizer):
            base = earlier.bases[name]
            if base.table_rate == table_rate:  # or else the user has set the new rate already
                return base
        elif earlier or isinstance(optimizer, _LOCAL_OPTIMIZERS.get(rule.name, ())):
            message = (
                "step: the rows of table %r keep its rate of %s, not the optimizer's %s; "
                "Client.alter_table changes it"
            )
            log.warning(message, name, table_rate, rate)
        return BaseRate(rate, table_rate)

    def save(self, module: ServedModule) -> str:
        """The module's schedule, or "" before its first step.

        It is text, since torch.distributed.checkpoint loads a structure only into one like it.
        """
        if (schedule := self._schedules.get(module)) is None:
            return ""
        bases = tuple(
            (path, schedule.bases[table.name].rate, _table_rate(module.client, table.name))
            for path, table in module._trained_tables.items()
        )
        return json.dumps([schedule.base_momentum, bases])

    def load(
        self,
        optimizer: torch.optim.Optimizer,
        groups: Sequence[Group],
        saved: Mapping[ServedModule, str],
    ) -> None:
        """Makes the rows go on at the rate they had, whatever this run was built with."""
        self.note_groups(optimizer)
        if getattr(optimizer, "_steps_only_rows", False):
            return
        for module, index in _registry.held_by(optimizer).items():
            names = {path: table.name for path, table in module._trained_tables.items()}
            now = {name: _table_rate(module.client, name) for name in names.values()}
            momentum, entries = json.loads(saved[module] or "null") or (self._momenta[index], ())
            bases = {
                name: BaseRate(base * (now[name] / then) if base and then else base, now[name])
                for path, base, then in entries
                if (name := names.get(path))
            }
            # A local optimizer's state has no schedule, but its rate may show that it is the rows'.
            for name, rate in now.items():
                if _same(rate, self._rates[index]) or _same(rate, rate_of(groups[index])):
                    bases.setdefault(name, BaseRate(rate, rate))
            self._schedules.pop(module, None)
            if bases.keys() == now.keys():
                self._schedules[module] = Schedule(module.client, type(optimizer), momentum, bases)
        # For the modules that still have no schedule, take the rates from before any decay.
        self._rates = [
            float(group.get("max_lr") or group.get("initial_lr") or rate_of(group))
            for group in groups
        ]


by_optimizer: weakref.WeakKeyDictionary[torch.optim.Optimizer, Rates] = weakref.WeakKeyDictionary()
