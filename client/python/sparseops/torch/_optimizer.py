# mypy: allow-subclassing-any

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from sparseops._error import Error
from sparseops.torch._backward import Gradients, apply_gradients
from sparseops.torch._batch import Gradient
from sparseops.torch._module import ServedModule


class Optimizer(torch.optim.Optimizer):
    """Holds the gradients of a model's served modules until `step`, which sends one update.

    It brings gradient accumulation, learning-rate schedulers and GradScaler to them. Each table
    keeps its own rule and slots. `lr` defaults to the tables' rate.
    """

    def __init__(self, model: torch.nn.Module, lr: float | None = None) -> None:
        modules = [module for module in model.modules() if isinstance(module, ServedModule)]
        rates = {
            optimizer.lr
            for module in modules
            for table in module._tables.values()
            if (optimizer := module.client.table_info(table.name).optimizer) is not None
        }
        if not rates:
            raise Error("INVALID_ARGUMENT", "Optimizer: the model has no table with an optimizer")
        if lr is None and len(rates) > 1:
            raise Error(
                "INVALID_ARGUMENT",
                f"Optimizer: the tables have the rates {sorted(rates)}. Give lr, or make an "
                "Optimizer for each module",
            )
        self._held: Gradients = defaultdict(list)
        # Its gradient is the factor for those held. It starts as 1, or as infinity if any of them
        # is not finite, so that a GradScaler can unscale them all or skip the step.
        self._factor = torch.zeros(1, dtype=torch.float32, requires_grad=True)
        super().__init__([self._factor], {"lr": rates.pop() if lr is None else lr})
        for module in modules:
            module._optimizer = self

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self.param_groups:
            raise Error("UNIMPLEMENTED", "Optimizer: it steps only served tables, as one group")
        super().add_param_group(param_group)

    def _hold(self, module: ServedModule, gradients: list[Gradient]) -> None:
        self._held[module] += gradients
        if self._factor.grad is None:
            self._factor.grad = torch.ones_like(self._factor)
        if not all(np.isfinite(gradient.values).all() for gradient in gradients):
            self._factor.grad.fill_(torch.inf)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Sends the gradients that are held, and forgets them."""
        with torch.enable_grad():
            loss = None if closure is None else closure()
        try:
            if self._held:
                factor = float(self._factor.grad)
                # The server names the gradient that is not finite.
                scale = factor if np.isfinite(factor) else 1
                apply_gradients(self._held, float(self.param_groups[0]["lr"]), scale)
        finally:
            self.zero_grad()
        return loss

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forgets the gradients that are held."""
        self._held.clear()
        self._factor.grad = None
