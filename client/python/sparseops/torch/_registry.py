"""Which optimizers hold which served modules."""

import weakref
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from sparseops.torch._module import ServedModule
    from sparseops.torch._rates import Rates

Group = dict[str, Any]

modules: "weakref.WeakValueDictionary[int, ServedModule]" = weakref.WeakValueDictionary()
optimizers: "weakref.WeakKeyDictionary[torch.optim.Optimizer, Rates]" = weakref.WeakKeyDictionary()


def held_by(optimizer: torch.optim.Optimizer) -> dict["ServedModule", int]:
    """The modules whose anchor it holds, each with the index of its group."""
    groups = {
        id(parameter): index
        for index, group in enumerate(optimizer.param_groups)
        for parameter in group["params"]
    }
    return {
        module: groups[key]
        for module in list(modules.values())
        if (key := id(module._parameter)) in groups
    }


def all_held() -> set["ServedModule"]:
    return {module for optimizer in list(optimizers) for module in held_by(optimizer)}


def tied(module: "ServedModule") -> list["ServedModule"]:
    """The other modules that train one of its tables under the same optimizer."""
    others = [
        other
        for other in list(modules.values())
        if other.client is module.client
        and not other._names.isdisjoint(module._names)
        and other._parameter is not module._parameter
    ]
    held = [held_by(optimizer) for optimizer in list(optimizers)] if others else []
    return [other for other in others if any(module in some and other in some for some in held)]
