"""Hooks into DistributedDataParallel, so that the rows do what its parameters do."""

# mypy: allow-untyped-decorators

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel, distributed

from sparseops._error import Error
from sparseops.torch import _backward, _table_state
from sparseops.torch._module import Replicas, ServedModule, live_modules, served_modules
from sparseops.torch._ranks import Ranks


def _note_wrapper(parent: torch.nn.Module, name: str, child: torch.nn.Module | None) -> None:
    """Runs whenever a module gets a child, which is how a new DDP is noticed."""
    if (
        isinstance(parent, DistributedDataParallel)
        and child is not None
        and (modules := served_modules(child))
    ):
        for module in modules:
            module._state.order_last()
        parent.register_forward_pre_hook(functools.partial(_before_forward, Replicas(modules)))


@torch.compiler.disable
def _before_forward(replicas: Replicas, wrapper: DistributedDataParallel, inputs: Any) -> None:
    """Notes whether DDP will average the gradients of this pass."""
    if not torch.is_grad_enabled():
        return
    if wrapper._join_config.enable and any(
        module._held_anchor.requires_grad and not module.asynchronous for module in replicas.modules
    ):
        problem = "join() needs sparseops.torch.configure(model, asynchronous=True)"
        raise Error("UNIMPLEMENTED", f"DistributedDataParallel: {problem}")
    replicas.holds_back = not wrapper.require_backward_grad_sync
    replicas.averages |= not replicas.holds_back
    if not replicas.started:
        replicas.started, replicas.ranks = True, Ranks.of(wrapper.process_group)
        for module in replicas.modules:
            module._state.replicas = replicas
        hook = functools.partial(_backward.note_replicas, replicas)
        for parameter in wrapper.parameters() if wrapper.find_unused_parameters else ():
            if parameter.requires_grad:
                parameter.register_post_accumulate_grad_hook(hook)


def _start_from_first_rank(modules: list[ServedModule], ranks: Ranks) -> None:
    """Gives a table the first rank's weights, if another rank's `convert` uploaded it."""
    sources = {
        name: (module.client, source)
        for module in modules
        for name, source in module._state.sources.items()
    }
    for module in modules:
        module._state.sources = {}
    uploads = ranks.gather({name: source.version for name, (_, source) in sources.items()})

    def replace() -> None:
        for name, (client, source) in sources.items():
            table = client.table_info(name)
            # A table from an earlier run, or one that was loaded or trained since, stays.
            by_a_rank = any(of_rank.get(name) == table.version for of_rank in uploads)
            if by_a_rank and source.version != table.version and table.step == 0:
                _table_state.restore(client, name, {"rows": source.weight.float()}, None)

    ranks.on_first(replace)


def _with_tables(broadcast: Callable[..., None]) -> Callable[..., None]:
    """Extends DDP's broadcast of the first rank's parameters to the tables."""

    @functools.wraps(broadcast)
    def broadcast_with_tables(module: torch.nn.Module, process_group: Any, **options: Any) -> None:
        parameters = set(map(id, module.parameters()))
        served = [m for m in live_modules.values() if id(m._held_anchor) in parameters]
        for each in served:
            each._guard.unlock()
        broadcast(module, process_group, **options)
        for each in served:
            each._guard.lock()
        if served:
            _start_from_first_rank(served, Ranks.of(process_group))

    return broadcast_with_tables


def install() -> None:
    torch.nn.modules.module.register_module_module_registration_hook(_note_wrapper)
    if torch.distributed.is_available():
        distributed._sync_module_states = _with_tables(distributed._sync_module_states)
