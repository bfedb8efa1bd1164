"""How the rate and the momentum of an optimizer's parameter group reach the rows.

A table has a rate of its own. Its base rate is the group's rate at which the rows step at the
table's. They step at `table's rate * group's rate / base rate`.
"""

import json
import math
import time
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import torch

from sparseops import _optimizers
from sparseops._client import Client
from sparseops._error import Error
from sparseops._optimizers import Optimizer as Rule
from sparseops.torch import _registry
from sparseops.torch._attach import log
from sparseops.torch._registry import Group
from sparseops.torch._update import Settings

if TYPE_CHECKING:
    from sparseops.torch._module import ServedModule

_SECONDS_BETWEEN_READS = 1  # of a table's rate, which alter_table may change
_MOMENTUM_SETTINGS = {_optimizers.Adam: "beta1", _optimizers.Momentum: "momentum"}
_LOCAL_OPTIMIZERS = {
    "sgd": torch.optim.SGD,
    "momentum": torch.optim.SGD,
    "adagrad": torch.optim.Adagrad,
    "adam": torch.optim.Adam | torch.optim.SparseAdam,
}


def _rate(group: Group) -> float:
    return 1.0 if (rate := group.get("lr")) is None else float(rate)


def _momentum(group: Group) -> float | None:
    momentum = group["betas"][0] if group.get("betas") else group.get("momentum")
    return None if momentum is None else float(momentum)


def _same(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-6)  # a rate may be a float32 tensor


def _table_rate(client: Client, name: str) -> float:
    rule = client.table_info(name).optimizer
    return 0 if rule is None else rule.lr


class _Base(NamedTuple):
    rate: float | None  # None if the rows take the group's rate itself
    table_rate: float  # when this was chosen


@dataclass
class Schedule:
    """How the tables of one module follow one optimizer."""

    client: Client
    optimizer_class: type
    base_momentum: float | None  # while the group has this one, each table keeps its own
    bases: dict[str, _Base]  # by table
    # By table: its rule as first seen, its latest rate, and when that was read.
    _seen: dict[str, tuple[Rule, float, float]] = field(default_factory=dict)

    def settings(self, group: Group) -> Callable[[str], Settings] | None:
        """Gives each table's settings for a step. It is None if all tables keep their own."""
        rate, momentum = _rate(group), _momentum(group)
        if momentum == self.base_momentum and all(b.rate == rate for b in self.bases.values()):
            return None
        return lambda name: self._settings(name, rate, momentum)

    def _settings(self, name: str, rate: float, momentum: float | None) -> Settings:
        now = time.monotonic()
        rule, table_rate, read = self._seen.get(name, (None, 0, -math.inf))
        if rule is None or now - read > _SECONDS_BETWEEN_READS:
            if (latest := self.client.table_info(name).optimizer) is None:
                return Settings()  # the server will refuse the update, and say why
            rule, table_rate, _ = self._seen[name] = rule or latest, latest.lr, now
        base = self.bases[name].rate if name in self.bases else None
        lr = table_rate * rate / base if base else rate
        if momentum == self.base_momentum or not (setting := _MOMENTUM_SETTINGS.get(type(rule))):
            return Settings(lr)
        # An update carries only a rate, so the table takes the momentum for this one step.
        values = momentum, getattr(rule, setting)
        during, after = (type(rule)(table_rate, **{setting: value}) for value in values)
        return Settings(lr, (during, after))


class Rates:
    """The rates that an optimizer was built with, and the schedule of each module it trains."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._default = _rate(optimizer.defaults)
        self._rates: list[float] = []  # these two are by group
        self._momenta: list[float | None] = []
        self._schedules: weakref.WeakKeyDictionary[ServedModule, Schedule]
        self._schedules = weakref.WeakKeyDictionary()

    def note_groups(self, optimizer: torch.optim.Optimizer) -> None:
        """Remembers the new groups, before a scheduler changes them."""
        for group in optimizer.param_groups[len(self._rates) :]:
            self._rates.append(_rate(group))
            self._momenta.append(_momentum(group))

    def schedule(
        self, optimizer: torch.optim.Optimizer, index: int, module: "ServedModule"
    ) -> Schedule:
        """The schedule of a module in the group at `index`, which its first step settles."""
        if (schedule := self._schedules.get(module)) is None:
            bases = {
                table.name: self._choose_base(optimizer, index, module, table.name, table.optimizer)
                for table in module._tables.values()
                if table.optimizer
            }
            schedule = Schedule(module.client, type(optimizer), self._momenta[index], bases)
            self._schedules[module] = schedule
        return schedule

    def _choose_base(
        self,
        optimizer: torch.optim.Optimizer,
        index: int,
        module: "ServedModule",
        name: str,
        rule: Rule,
    ) -> _Base:
        rate, earlier = self._rates[index], module._progress.schedule
        if rate == 0 or getattr(optimizer, "_steps_only_rows", False):
            return _Base(None, rule.lr)
        has_own_rate = rate != self._default and len(set(self._rates)) > 1
        table_rate = _table_rate(module.client, name) if has_own_rate or earlier else rule.lr
        if _same(rate, table_rate):
            return _Base(rate, table_rate)
        if has_own_rate:
            anchors = sum(group == index for group in _registry.held_by(optimizer).values())
            only_anchors = anchors == len(optimizer.param_groups[index]["params"])
            if only_anchors or _same(self._default, table_rate):
                return _Base(None, table_rate)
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
        return _Base(rate, table_rate)

    def save(self, module: "ServedModule") -> str:
        """The module's schedule, or "" before its first step.

        It is text, since torch.distributed.checkpoint loads a structure only into one like it.
        """
        if (schedule := self._schedules.get(module)) is None:
            return ""
        bases = tuple(
            (path, schedule.bases[table.name].rate, _table_rate(module.client, table.name))
            for path, table in module._tables.items()
            if table.name in schedule.bases
        )
        return json.dumps([schedule.base_momentum, bases])

    def load(
        self,
        optimizer: torch.optim.Optimizer,
        groups: Sequence[Group],
        saved: Mapping["ServedModule", str],
    ) -> None:
        """Makes the rows go on at the rate they had, whatever this run was built with."""
        self.note_groups(optimizer)
        if getattr(optimizer, "_steps_only_rows", False):
            return
        for module, index in _registry.held_by(optimizer).items():
            names = {path: table.name for path, table in module._tables.items() if table.optimizer}
            now = {name: _table_rate(module.client, name) for name in names.values()}
            momentum, entries = json.loads(saved[module] or "null") or (self._momenta[index], ())
            bases = {
                name: _Base(base * (now[name] / then) if base and then else base, now[name])
                for path, base, then in entries
                if (name := names.get(path))
            }
            # A local optimizer's state has no schedule, but its rate may show that it is the rows'.
            for name, rate in now.items():
                if _same(rate, self._rates[index]) or _same(rate, _rate(groups[index])):
                    bases.setdefault(name, _Base(rate, rate))
            self._schedules.pop(module, None)
            if bases.keys() == now.keys():
                self._schedules[module] = Schedule(module.client, type(optimizer), momentum, bases)
        self._rates = [
            float(group.get("max_lr") or group.get("initial_lr") or _rate(group))
            for group in groups
        ]
