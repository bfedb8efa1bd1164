"""What a served module remembers between backward passes, steps and loads."""

import itertools
import weakref
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import torch

if TYPE_CHECKING:
    from sparseops.torch._backward import Replicas
    from sparseops.torch._batch import Gradient
    from sparseops.torch._ddp import Source
    from sparseops.torch._gradient import Pending
    from sparseops.torch._rates import Schedule
    from sparseops.torch._table_state import History

_places = itertools.count()


@dataclass(eq=False)
class Progress:
    place: int = field(default_factory=_places.__next__)  # in the order of all served modules

    # Steps
    stepped: bool = False  # since the last backward pass
    unheld: bool = False  # by any optimizer, at the last backward pass
    taken: "tuple[int, int, Pending] | None" = None  # off the anchor, by this optimizer and group
    trainer: "weakref.ref[torch.optim.Optimizer] | None" = None  # whose state the slots are
    loaded: "dict[str, History]" = field(default_factory=dict)  # since the last step, by table
    schedule: "Schedule | None" = None  # of the last step

    # With a sparseops.torch.Optimizer
    owners: weakref.WeakSet[torch.optim.Optimizer] = field(default_factory=weakref.WeakSet)
    awaited: bool = False  # another optimizer has stepped, and the gradient is still on the anchor
    set_aside: "Pending | None" = None

    # With several ranks
    replicas: "Replicas | None" = None
    sharded: Any = None  # the anchor as FSDP gives it to optimizers
    held_back: "list[Gradient]" = field(default_factory=list)  # while FSDP does not average
    trace: float = 0  # the anchor's gradient from those passes
    sources: "dict[str, Source]" = field(default_factory=dict)  # from convert, by table
    tables_checked: bool = False

    def line_up(self) -> None:
        """Ranks may build their modules in any order, but they wrap them in the same one."""
        self.place = next(_places)

    def note_step(self, optimizer: torch.optim.Optimizer) -> None:
        self.stepped, self.unheld, self.trainer = True, False, weakref.ref(optimizer)
