"""Finds out which optimizers hold the anchors of which served modules."""

import weakref

import torch

from sparseops.torch._module import ServedModule, live_modules

# Every optimizer that has been given an anchor.
optimizers: weakref.WeakSet[torch.optim.Optimizer] = weakref.WeakSet()


def held_by(optimizer: torch.optim.Optimizer) -> dict[ServedModule, int]:
    """The modules whose anchor the optimizer holds, each with the index of its group."""
    groups = {
        id(parameter): index
        for index, group in enumerate(optimizer.param_groups)
        for parameter in group["params"]
    }
    return {
        module: groups[key]
        for module in list(live_modules.values())
        if (key := id(module._held_anchor)) in groups
    }


def all_held() -> set[ServedModule]:
    """The modules whose anchor any optimizer holds."""
    return {module for optimizer in list(optimizers) for module in held_by(optimizer)}


def tied(module: ServedModule) -> list[ServedModule]:
    """The other modules that train one of its tables under the same optimizer."""
    others = [
        other
        for other in list(live_modules.values())
        if other.client is module.client
        and not other._table_names.isdisjoint(module._table_names)
        and other._held_anchor is not module._held_anchor
    ]
    held = [held_by(optimizer) for optimizer in list(optimizers)] if others else []
    return [other for other in others if any(module in some and other in some for some in held)]
