"""What torch.distributed.checkpoint needs for entries that are neither parameters nor buffers."""

# mypy: allow-subclassing-any

import contextlib
import functools
from collections.abc import Callable
from typing import Any, Self

import torch

from sparseops.torch._module import live_modules


class AnyPath:
    """An object with every attribute, since each key of a state dict is followed as a path."""

    def __getattr__(self, name: str) -> Self:
        if name.startswith("_"):
            raise AttributeError(name)
        return self


class AnySize(torch.Tensor):
    """A keyed table's entry. It is saved as an object, so that it can be loaded at any size."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __create_write_items__(self, name: str, value: Any) -> list[Any]:
        from torch.distributed.checkpoint.metadata import MetadataIndex
        from torch.distributed.checkpoint.planner import WriteItem, WriteItemType

        return [WriteItem(MetadataIndex(name), WriteItemType.BYTE_IO)]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.as_subclass(torch.Tensor).__reduce_ex__(protocol)

    def new_empty(self, *args: Any, **kwargs: Any) -> "AnySize":
        """Keeps the class of the copies that deepcopy and async_save make."""
        empty: AnySize = super().new_empty(*args, **kwargs).as_subclass(AnySize)
        return empty


def _listing_entries(load: Callable[..., Any]) -> Callable[..., Any]:
    """`load` takes only parameters and buffers, so the entries pose as buffers while it runs."""

    @functools.wraps(load)
    def load_with_entries(
        model: torch.nn.Module, state_dict: Any, *args: Any, **kwargs: Any
    ) -> Any:
        with contextlib.ExitStack() as undo:
            for module in set(live_modules.values()).intersection(model.modules()):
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
