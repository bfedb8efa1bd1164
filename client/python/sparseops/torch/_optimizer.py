"""The row optimizer, which steps served tables apart from the dense parameters."""

# mypy: allow-subclassing-any

from collections.abc import Callable
from typing import Any

import torch

from sparseops._error import Error
from sparseops.torch import _stepping, _update
from sparseops.torch._module import served_modules


class Optimizer(torch.optim.Optimizer):
    """Steps only the served tables of a model, at a rate of its own.

    Other optimizers then leave those tables alone. Each table keeps its own rule and slots. `lr`
    defaults to the tables' rate.
    """

    _steps_only_rows = True
    _step_supports_amp_scaling = True

    def __init__(self, model: torch.nn.Module, lr: float | None = None) -> None:
        self._modules = served_modules(model)
        rates = {
            optimizer.lr
            for module in self._modules
            for name in module._table_names
            if (optimizer := module.client.table_info(name).optimizer) is not None
        }
        if not rates:
            raise Error("INVALID_ARGUMENT", "Optimizer: the model has no table with an optimizer")
        if lr is None and len(rates) > 1:
            raise Error(
                "INVALID_ARGUMENT",
                f"Optimizer: the tables have the rates {sorted(rates)}. Give lr, or make an "
                "Optimizer for each module",
            )
        anchors = list(dict.fromkeys(module._held_anchor for module in self._modules))
        super().__init__(anchors, {"lr": rates.pop() if lr is None else lr, "momentum": None})
        for module in self._modules:
            module._state.row_optimizers.add(self)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        if self.param_groups:
            raise Error("UNIMPLEMENTED", "Optimizer: it steps only served tables, as one group")
        super().add_param_group(param_group)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if not state_dict["state"]:  # as in a checkpoint of version 0.3.0, with one parameter
            indices = list(range(len(self.param_groups[0]["params"])))
            groups = [{**group, "params": indices} for group in state_dict["param_groups"]]
            state_dict = {**state_dict, "param_groups": groups}
        super().load_state_dict(state_dict)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Sends the gradients that are held, and forgets them."""
        with torch.enable_grad():
            loss = None if closure is None else closure()
        steps = []
        try:
            for module in self._modules:
                state, latest = module._state, _stepping.take(module)
                if state.awaits_row_optimizer and not (latest and latest.gradients):
                    raise Error(
                        "FAILED_PRECONDITION",
                        f"Optimizer: the gradient of {module!r} was zeroed after another "
                        "optimizer's step. Step both before model.zero_grad()",
                    )
                for held in state.set_aside, latest:
                    if held and (pending := _stepping.unscaled(self, held)):
                        steps.append(_stepping.step_of(self, 0, module, pending))
            _update.apply(steps)
        finally:
            self.zero_grad()
        return loss

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forgets the gradients that are held."""
        for module in self._modules:
            module._held_anchor.grad = module._state.set_aside = None
            module._state.awaits_row_optimizer = False
