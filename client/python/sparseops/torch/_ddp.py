"""Makes the tables start from the first rank's weights, when DDP does that for the parameters.

Any rank may be the one whose `convert` uploads a table. So each keeps its weights until then.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.nn.parallel import distributed

from sparseops.torch import _registry, _table_state
from sparseops.torch._ranks import Ranks


class Source(NamedTuple):
    """The local weight that a table stands for."""

    weight: torch.Tensor
    version: int | None  # of the table, if this rank uploaded it


def _start_from_first_rank(modules: list[Any], ranks: Ranks) -> None:
    sources = {
        name: (module.client, source)
        for module in modules
        for name, source in module._progress.sources.items()
    }
    for module in modules:
        module._progress.sources = {}
    uploads = ranks.gather({name: source.version for name, (_, source) in sources.items()})

    def replace() -> None:
        for name, (client, source) in sources.items():
            table = client.table_info(name)
            # A table from an earlier run, or one that was loaded or trained since, stays.
            by_a_rank = any(of_rank.get(name) == table.version for of_rank in uploads)
            if by_a_rank and source.version != table.version and table.step == 0:
                _table_state.restore(client, name, {"rows": source.weight.float()}, None)

    ranks.once(replace)


def _with_tables(broadcast: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(broadcast)
    def broadcast_with_tables(module: torch.nn.Module, process_group: Any, **options: Any) -> None:
        parameters = set(map(id, module.parameters()))
        served = [m for m in _registry.modules.values() if id(m._parameter) in parameters]
        with contextlib.ExitStack() as stack:
            for each in served:
                stack.enter_context(each._guard.unlocked())
            broadcast(module, process_group, **options)
        if served:
            _start_from_first_rank(served, Ranks.of(process_group))

    return broadcast_with_tables


def install() -> None:
    if torch.distributed.is_available():
        distributed._sync_module_states = _with_tables(distributed._sync_module_states)
