"""The base class of all served modules, with the state that the rest of this package shares.

A served module's rows are in a server. Its one parameter, the anchor, stands for them, and the
anchor's `.grad` stands for their gradient. So optimizers, `requires_grad_` and `to` treat the
module as they would a local one.
"""

# mypy: allow-subclassing-any

import itertools
import weakref
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import torch

from sparseops._client import Client
from sparseops._convert import flag
from sparseops._error import Error
from sparseops._tables import TableInfo
from sparseops.torch._batch import Gradient
from sparseops.torch._pending import Pending
from sparseops.torch._prefetch import Prefetcher
from sparseops.torch._ranks import ALONE, Ranks
from sparseops.torch._schedule import Schedule
from sparseops.torch._table_state import History
from sparseops.torch._writes import WriteGuard, write_error

# Every served module that exists, by its id, in the order of creation.
live_modules: "weakref.WeakValueDictionary[int, ServedModule]" = weakref.WeakValueDictionary()

_order = itertools.count()


class Source(NamedTuple):
    """The local weight that `convert` replaced with a table."""

    weight: torch.Tensor
    version: int | None  # of the table, if this rank uploaded it


@dataclass(eq=False)
class Replicas:
    """The served modules of one DistributedDataParallel, and what its next backward pass does."""

    modules: list["ServedModule"]
    started: bool = False  # whether a forward pass has run
    ranks: Ranks = ALONE
    averages: bool = False  # whether that pass averages the ranks' gradients
    holds_back: bool = False  # whether the last forward pass ran within no_sync()


@dataclass(eq=False)
class TrainingState:
    """What a served module remembers between backward passes, steps and loads."""

    # Ranks exchange the gradients of their modules in this order.
    order: int = field(default_factory=_order.__next__)

    stepped: bool = False  # whether there has been a step since the last backward pass
    unheld: bool = False  # whether no optimizer held the anchor at the last backward pass
    # The gradient while an optimizer is stepping, after that optimizer's id and its group's index.
    hidden: tuple[int, int, torch.Tensor] | None = None
    # The optimizer of the last step, to which the tables' slots belong, and its schedule.
    last_optimizer: weakref.ref[torch.optim.Optimizer] | None = None
    schedule: Schedule | None = None
    # What an optimizer's load_state_dict has given each table since the last step.
    loaded_histories: dict[str, History] = field(default_factory=dict)

    # The instances of sparseops.torch.Optimizer. If there is one, other optimizers leave the rows.
    row_optimizers: weakref.WeakSet[torch.optim.Optimizer] = field(default_factory=weakref.WeakSet)
    awaits_row_optimizer: bool = False  # Another has stepped, and the anchor has the gradient.
    set_aside: Pending | None = None  # taken off the anchor by another optimizer's step

    # These are for several ranks.
    replicas: Replicas | None = None
    sources: dict[str, Source] = field(default_factory=dict)  # by table, until DDP has started
    tables_checked: bool = False  # whether the ranks are known to share their tables
    sharded_anchor: Any = None  # the anchor as FSDP gives it to optimizers
    held_back: list[Gradient] = field(default_factory=list)  # from passes that FSDP did not average
    marker: float = 0  # the anchor's own gradient from those passes

    def order_last(self) -> None:
        """Ranks may build their modules in any order, but they wrap them in the same one."""
        self.order = next(_order)


class ServedModule(torch.nn.Module):
    """`StateDictModule` adds saving and loading to this, and `LookupModule` the forward pass.

    The functions of this package that train and save a module use its underscored members.
    """

    def _attach(self, client: Client, tables: dict[str, TableInfo], device: Any = None) -> None:
        """Initialises the module. `tables` are listed by their prefix in a state dict."""
        torch.nn.Module.__init__(self)
        self.client = client
        self.rows_in_state_dict = True
        self.step_in_backward = False
        self.asynchronous = False
        self._state = TrainingState()
        if device is not None and torch.device(device).type == "meta":
            device = "cpu"  # TorchRec's way to say that the rows will be placed later
        self._trained_tables = {path: table for path, table in tables.items() if table.optimizer}
        zero = torch.zeros(1, 1, device=device)  # 2-D, so that code which picks matrices finds it
        self.register_parameter("anchor", torch.nn.Parameter(zero, bool(self._trained_tables)))
        self._guard = WriteGuard(self.anchor)
        self._tables = tables
        self._table_names = frozenset(table.name for table in tables.values())
        self._prefetcher = Prefetcher()
        self._hooked: tuple[torch.Tensor, ...] = ()  # in a tuple, or it would become a parameter
        live_modules[id(self)] = self

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            raise write_error(f"{type(self).__name__}: its weight was assigned")
        super().__setattr__(name, value)
        # FSDP sets the sharded anchor first, and swaps it for a whole one during each pass.
        is_sharded_anchor = name == "anchor" and hasattr(value, "device_mesh")
        if is_sharded_anchor and self._state.sharded_anchor is None:
            self._state.sharded_anchor = value
            self._state.order_last()
            self._guard.check()
            self._guard.watch(value)

    @property
    def anchor(self) -> torch.Tensor:
        """The module's one parameter. `Module.__getattr__` would find it too, but more slowly."""
        try:
            return self._parameters["anchor"]
        except KeyError:  # it is being registered
            raise AttributeError("anchor") from None

    @property
    def _held_anchor(self) -> torch.Tensor:
        """The anchor as optimizers hold it, which under FSDP is not the one that a pass uses."""
        sharded = self._state.sharded_anchor
        return self._parameters.get("anchor") if sharded is None else sharded

    @property
    def _steps_in_backward(self) -> bool:
        return self.step_in_backward and not self._state.row_optimizers

    def _mesh_ranks(self) -> Ranks:
        """The ranks over which FSDP averages this module's gradient."""
        mesh = self._state.sharded_anchor.device_mesh
        if mesh._get_root_mesh().size() > mesh.size() and not self.asynchronous:
            problem = "fully_shard on part of a mesh would step the rows once for each part"
            raise self._error(problem, "UNIMPLEMENTED")
        return Ranks.of(*mesh.get_all_groups())

    def _note_update(self) -> None:
        self._prefetcher.age()
        self._state.loaded_histories.clear()

    @classmethod
    def _error(cls, problem: str, code: str = "INVALID_ARGUMENT") -> Error:
        return Error(code, f"{cls.__name__}: {problem}")

    def __getstate__(self) -> NoReturn:
        raise self._error(
            "it cannot be pickled or copied, as its rows are in a server. Save its state_dict(), "
            "or use Client.export_tables",
            "UNIMPLEMENTED",
        )

    def _replicate_for_data_parallel(self) -> NoReturn:
        raise self._error("use DistributedDataParallel, not DataParallel", "UNIMPLEMENTED")


def served_modules(model: torch.nn.Module) -> list[ServedModule]:
    return [module for module in model.modules() if isinstance(module, ServedModule)]


def configure(
    model: torch.nn.Module,
    *,
    step_in_backward: bool | None = None,
    asynchronous: bool | None = None,
    rows_in_state_dict: bool | None = None,
) -> None:
    """Sets the attributes that are given on each served module of the model.

    With `step_in_backward` a backward pass steps the rows, and no optimizer has to. With
    `asynchronous` each rank sends its own updates. Without `rows_in_state_dict` state dicts leave
    out rows and slots.
    """
    given = {
        "step_in_backward": step_in_backward,
        "asynchronous": asynchronous,
        "rows_in_state_dict": rows_in_state_dict,
    }
    values = {name: flag("configure", name, v) for name, v in given.items() if v is not None}
    if not (modules := served_modules(model)):
        raise Error("INVALID_ARGUMENT", "configure: the model has no served module")
    for module in modules:
        for name, value in values.items():
            setattr(module, name, value)
