"""What torch.distributed.checkpoint needs for entries that are neither parameters nor buffers."""

# mypy: allow-subclassing-any

import contextlib
import functools
from collections.abc import Callable
from typing import Any, Self

import torch

from sparseops.torch import _registry


class AnyPath:
    """It has every attribute. A key of a state dict must lead somewhere through attributes."""

    def __getattr__(self, name: str) -> Self:
        if name.startswith("_"):
            raise AttributeError(name)
        return self


class AnySize(torch.Tensor):
    """An entry of a keyed table. It is stored as an object, since a tensor must keep its size."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __create_write_items__(self, name: str, value: Any) -> list[Any]:
        from torch.distributed.checkpoint.metadata import MetadataIndex
        from torch.distributed.checkpoint.planner import WriteItem, WriteItemType

        return [WriteItem(MetadataIndex(name), WriteItemType.BYTE_IO)]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(torch.Tensor).__reduce_ex__(protocol)

    def new_empty(self, *args: Any, **kwargs: Any) -> "AnySize":
        """Copies start with this, as those of deepcopy and async_save do."""
        empty: AnySize = super().new_empty(*args, **kwargs).as_subclass(AnySize)
        return empty


def _listing_entries(load: Callable[..., Any]) -> Callable[..., Any]:
    """It loads only parameters and buffers, so meanwhile the entries pass for buffers."""

    @functools.wraps(load)
    def load_with_entries(
        model: torch.nn.Module, state_dict: Any, *args: Any, **kwargs: Any
    ) -> Any:
        with contextlib.ExitStack() as undo:
            for module in set(_registry.modules.values()).intersection(model.modules()):
                module._non_persistent_buffers_set.add("anchor")
                undo.callback(module._non_persistent_buffers_set.remove, "anchor")
                for name in module._entry_names():
                    module._buffers[name] = torch.empty((), device="meta")
                    undo.callback(module._buffers.pop, name)
            return load(model, state_dict, *args, **kwargs)

    return load_with_entries


@functools.cache
def install() -> None:
    from torch.distributed.checkpoint import state_dict

    state_dict._load_model_state_dict = _listing_entries(state_dict._load_model_state_dict)
