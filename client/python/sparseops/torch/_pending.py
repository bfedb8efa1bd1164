"""The gradients that have been computed for a module's rows, and not yet applied."""

from dataclasses import dataclass, field, replace

import numpy as np

from sparseops.torch._batch import Gradient
from sparseops.torch._ranks import ALONE, Ranks


@dataclass
class Pending:
    """The gradients that the next step will send."""

    own: list[Gradient] = field(default_factory=list)  # Only this rank has these.
    averaged: list[Gradient] = field(default_factory=list)  # All of `ranks` have these.
    ranks: Ranks = ALONE
    unscaled: bool = False  # whether a GradScaler has divided them by its scale
    refusal: str | None = None  # why they can be neither measured nor scaled

    @property
    def gradients(self) -> list[Gradient]:
        return self.averaged + self.own

    def times(self, factor: float) -> "Pending":
        return replace(
            self,
            own=[gradient.times(factor) for gradient in self.own],
            averaged=[gradient.times(factor) for gradient in self.averaged],
        )

    def unscale(self, factor: float) -> "Pending":
        """Scales only once, though a GradScaler asks for each optimizer that holds the anchor."""
        return self if self.unscaled or factor == 1 else replace(self.times(factor), unscaled=True)

    def plus(self, later: "Pending") -> "Pending":
        return replace(later, own=self.own + later.own, averaged=self.averaged + later.averaged)

    def is_finite(self) -> bool:
        return all(np.isfinite(gradient.values).all() for gradient in self.gradients)
