"""How a change to the rate or the momentum of a parameter group reaches the rows.

A table has a rate of its own. Its base rate is the group's rate at which the rows step at the
table's rate, so they step at `table's rate * group's rate / base rate`.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from sparseops import _optimizers
from sparseops._client import Client
from sparseops._optimizers import Optimizer as Rule

Group: TypeAlias = dict[str, Any]  # one of an optimizer's param_groups

_SECONDS_BETWEEN_READS = 1  # of a table's rate, which alter_table may change
_MOMENTUM_SETTINGS = {_optimizers.Adam: "beta1", _optimizers.Momentum: "momentum"}


def rate_of(group: Group) -> float:
    return 1.0 if (rate := group.get("lr")) is None else float(rate)


def momentum_of(group: Group) -> float | None:
    momentum = group["betas"][0] if group.get("betas") else group.get("momentum")
    return None if momentum is None else float(momentum)


class Settings(NamedTuple):
    """How one step of a table differs from the table's own settings."""

    lr: float | None = None
    rules: tuple[Rule, Rule] | None = None  # for this step, and to put back after it


class BaseRate(NamedTuple):
    """The base rate of one table."""

    rate: float | None  # None if the rows take the group's rate itself
    table_rate: float  # the table's rate when the base rate was chosen


@dataclass
class Schedule:
    """How the tables of one module follow one optimizer."""

    client: Client
    optimizer_class: type
    base_momentum: float | None  # while the group has this one, each table keeps its own
    bases: dict[str, BaseRate]  # by table
    # By table: its rule as first seen, its latest rate, and when that was read.
    _seen: dict[str, tuple[Rule, float, float]] = field(default_factory=dict)

    def settings(self, group: Group) -> Callable[[str], Settings] | None:
        """Gives each table's settings for a step. It is None if all tables keep their own."""
        rate, momentum = rate_of(group), momentum_of(group)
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
