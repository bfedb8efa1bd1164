"""What all served modules share."""

# mypy: allow-subclassing-any, allow-untyped-decorators

import functools
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch

from sparseops._client import Client
from sparseops._convert import Array, flag
from sparseops._error import Error
from sparseops._tables import TableInfo
from sparseops.torch import _backward, _distributed_checkpoint, _registry, _table_state
from sparseops.torch._attach import missing_for
from sparseops.torch._batch import Batch, Feature, host_copy
from sparseops.torch._gradient import pending_of, set_pending
from sparseops.torch._prefetch import Prefetcher
from sparseops.torch._progress import Progress
from sparseops.torch._ranks import Ranks
from sparseops.torch._writes import WriteGuard, write_error

STEP_ENTRY = "table_step"  # in a state dict without rows


def seed_for(table: str) -> int:
    """The same in every worker, so that all ask for the same table."""
    return zlib.crc32(table.encode())


class Bags(NamedTuple):
    """The input of one call. NumPy handles small arrays several times faster than PyTorch."""

    features: Sequence[Feature]
    keys: Array  # these two are copies
    offsets: Array
    weights: torch.Tensor | None  # which may need a gradient
    device: torch.device  # where the keys were


class ServedModule(torch.nn.Module):
    """Its one parameter, `anchor`, is a zero that stands for the rows, and its `.grad` for their
    gradient. So optimizers, `requires_grad_` and `to` treat the module as they would a local one.
    """

    _any_path = _distributed_checkpoint.AnyPath()

    def _attach(self, client: Client, tables: dict[str, TableInfo], device: Any = None) -> None:
        """Initialises the module. `tables` are listed by their prefix in a state dict."""
        torch.nn.Module.__init__(self)
        self.client = client
        self.rows_in_state_dict = True
        self.step_in_backward = False
        self.asynchronous = False
        self._progress = Progress()
        if device is not None and torch.device(device).type == "meta":
            device = "cpu"  # TorchRec's way to say that the rows will be placed later
        trainable = any(table.optimizer is not None for table in tables.values())
        zero = torch.zeros(1, 1, device=device)  # 2-D, so that code which picks matrices finds it
        self.register_parameter("anchor", torch.nn.Parameter(zero, trainable))
        self._guard = WriteGuard(self.anchor)
        self._tables = tables
        self._names = frozenset(table.name for table in tables.values())
        self._prefetcher = Prefetcher()
        self._watched: tuple[torch.Tensor, ...] = ()
        _registry.modules[id(self)] = self

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "weight":
            raise write_error(f"{type(self).__name__}: its weight was assigned")
        super().__setattr__(name, value)
        # FSDP sets the sharded anchor first, and swaps it for a whole one during each pass.
        if name == "anchor" and hasattr(value, "device_mesh") and self._progress.sharded is None:
            self._progress.sharded = value
            self._progress.line_up()
            self._guard.check()
            self._guard.watch(value)

    @property
    def anchor(self) -> torch.Tensor:
        """A property is faster than the way in which a module finds a parameter."""
        try:
            return self._parameters["anchor"]
        except KeyError:  # it is being registered
            raise AttributeError("anchor") from None

    @property
    def _parameter(self) -> torch.Tensor:
        """The anchor as optimizers hold it."""
        sharded = self._progress.sharded
        return self._parameters.get("anchor") if sharded is None else sharded

    @property
    def _steps_in_backward(self) -> bool:
        return self.step_in_backward and not self._progress.owners

    def _mesh_ranks(self) -> Ranks:
        mesh = self._progress.sharded.device_mesh
        if mesh._get_root_mesh().size() > mesh.size() and not self.asynchronous:
            problem = "fully_shard on part of a mesh would step the rows once for each part"
            raise self._refusal(problem, "UNIMPLEMENTED")
        return Ranks.of(*mesh.get_all_groups())

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        """`to` and its like would convert the gradient as if it held numbers."""
        self._guard.unlock()
        if (pending := pending_of(self)) is not None:
            set_pending(self, None)
        try:
            return super()._apply(*args, **kwargs)
        finally:
            self._guard.watch(self._parameter)
            if pending is not None:
                set_pending(self, pending)

    def _note_update(self) -> None:
        self._prefetcher.age()
        self._progress.loaded.clear()
        self._progress.sources.clear()

    @classmethod
    def _refusal(cls, problem: str, code: str = "INVALID_ARGUMENT") -> Error:
        return Error(code, f"{cls.__name__}: {problem}")

    def _bags(self, *inputs: Any) -> Bags:
        """Checks and reads the arguments of `forward`."""
        raise NotImplementedError

    def _batch(self, bags: Bags) -> Batch:
        """Rows stay unpooled where a gradient needs each: for max, and for learned weights."""
        features, keys, offsets, weights, _ = bags
        if weights is not None and any(feature.pooling != "sum" for feature in features):
            raise self._refusal('weights need the pooling mode "sum"')
        if torch.is_grad_enabled() and (
            (weights is not None and weights.requires_grad)
            or (self.anchor.requires_grad and features[0].pooling == "max")
        ):
            features, weights = [feature._replace(pooling="none") for feature in features], None
        host_weights = None if weights is None else host_copy(weights.float())
        return Batch(features, keys, offsets, host_weights, missing_for(self))

    def _fetch(self, batch: Batch) -> Any:
        return self.client.lookup(**batch.arguments(), missing=batch.missing)

    @torch.compiler.disable
    def _prefetch(self, *inputs: Any) -> None:
        self._prefetcher.start(self._batch(self._bags(*inputs)), self._fetch)

    @torch.compiler.disable
    def _pool(self, *inputs: Any) -> torch.Tensor:
        """Gives float32 [samples, sum of dims], on the module's accelerator or the keys'."""
        if torch.jit.is_tracing():
            raise self._refusal("a trace cannot record a lookup", "UNIMPLEMENTED")
        _backward.note_forward()
        self._guard.check()
        anchor = self.anchor
        bags = self._bags(*inputs)
        batch = self._batch(bags)
        result = self._prefetcher.take(batch, self._fetch)
        if batch.features[0].pooling == "none":
            pooled = self._pool_here(bags, batch, result)
        else:
            pooled = self._track(batch, result)
        device = bags.device if anchor.is_cpu else anchor.device
        return pooled if device == pooled.device else pooled.to(device)

    def _pool_here(self, bags: Bags, batch: Batch, rows: list[Array]) -> torch.Tensor:
        pooled = []
        for index, feature in enumerate(bags.features):
            offsets = batch.offsets[index * batch.samples : (index + 1) * batch.samples + 1]
            start, end = offsets[0], offsets[-1]
            keys = batch.keys[start:end]
            one_each = batch.one_bag_each(feature, keys)
            # Padding points at one more row, which embedding_bag leaves out.
            positions = np.where(keys == feature.padding_key, len(keys), np.arange(len(keys)))
            weights = bags.weights
            pooled.append(
                torch.nn.functional.embedding_bag(
                    torch.from_numpy(positions),
                    torch.nn.functional.pad(self._track(one_each, rows[index]), (0, 0, 0, 1)),
                    torch.from_numpy(offsets - start).long(),
                    mode=feature.pooling,
                    per_sample_weights=None
                    if weights is None
                    else weights[start:end].cpu().float(),
                    include_last_offset=True,
                    padding_idx=len(keys),
                )
            )
        return torch.cat(pooled, dim=1)

    def _track(self, batch: Batch, result: Array) -> torch.Tensor:
        anchor = self.anchor
        if not (anchor.requires_grad and torch.is_grad_enabled()):
            return torch.from_numpy(result)
        if self._steps_in_backward and any(
            torch.is_autocast_enabled(kind) and torch.get_autocast_dtype(kind) == torch.float16
            for kind in ("cpu", "cuda")
        ):
            raise self._refusal(
                "float16 autocast goes with a scaled loss, which a GradScaler cannot undo with "
                "step_in_backward",
                "FAILED_PRECONDITION",
            )
        if not (self._watched and self._watched[0] is anchor):  # `to` may have replaced it
            if not anchor.is_leaf:
                problem = "its anchor was replaced, as by FSDP1 or functional_call; use fully_shard"
                raise self._refusal(problem, "UNIMPLEMENTED")
            anchor.register_hook(functools.partial(_backward.note_gradient, id(anchor)))
            anchor.register_post_accumulate_grad_hook(_backward.note_accumulated)
            self._watched = (anchor,)
        if len(anchor._backward_hooks) > 1:
            problem = "a hook on its anchor cannot see the rows' gradient; hook the module's result"
            raise self._refusal(problem, "UNIMPLEMENTED")
        return _backward.Served.apply(anchor, self, batch, result)

    def _entries(self, table: TableInfo) -> list[str]:
        """The table's entries in a state dict."""
        if self.rows_in_state_dict:
            return _table_state.entry_names(table)
        return [STEP_ENTRY] if table.optimizer else []

    def _entry_names(self) -> list[str]:
        return [path + name for path, t in self._tables.items() for name in self._entries(t)]

    def _fqn_modifiers(self) -> dict[str, str]:
        """torch.distributed.checkpoint asks this before it saves or loads the module."""
        _distributed_checkpoint.install()
        return {name.partition(".")[0]: "_any_path" for name in self._entry_names()}

    def _save_to_state_dict(
        self, destination: dict[str, Any], prefix: str, keep_vars: bool
    ) -> None:
        self._guard.check()
        for path, table in self._tables.items():
            if self.rows_in_state_dict:
                for name, tensor in _table_state.read_rows(self.client, table).items():
                    if name == "weight":
                        tensor = self._guard.watch_copy(tensor)
                    if table.rows is None:
                        tensor = tensor.as_subclass(_distributed_checkpoint.AnySize)
                    destination[prefix + path + name] = tensor
            elif table.optimizer:
                step = self.client.table_info(table.name).step
                destination[prefix + path + STEP_ENTRY] = torch.tensor(step, device="cpu")

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        unused = {key for key in state_dict if key.startswith(prefix)}
        for path, table in self._tables.items():
            if not self.rows_in_state_dict:
                unused.discard(key := prefix + path + STEP_ENTRY)
                if key in state_dict and table.optimizer:
                    self._check_step(table, key, int(state_dict[key]))
                continue
            keys = {name: prefix + path + name for name in self._entries(table)}
            unused -= set(keys.values())
            if missing := [key for key in keys.values() if key not in state_dict]:
                missing_keys += missing
                continue
            state = {name: state_dict[key] for name, key in keys.items()}
            shape, expected = list(state["weight"].shape), _table_state.expected_shape(table, state)
            if shape != expected:
                error_msgs.append(f"{keys['weight']} has shape {shape}, but must have {expected}")
                continue
            self._load_rows(table, _table_state.checked_rows(table, state))
        unexpected_keys += sorted(unused)

    def _check_step(self, table: TableInfo, key: str, saved: int) -> None:
        if (step := self.client.table_info(table.name).step) != saved:
            raise self._refusal(
                f"the state dict goes with table {table.name!r} at step {saved}, but it is at step "
                f"{step}. Import the matching export first, or delete the entry {key!r} to take "
                "the rows as they are",
                "FAILED_PRECONDITION",
            )

    def _load_rows(self, table: TableInfo, rows: _table_state.Columns) -> None:
        """As with a local weight, an optimizer that has trained or loaded it keeps its state."""
        progress = self._progress
        history = progress.loaded.get(table.name)
        if history is None and not (progress.trainer and progress.trainer()):
            history = _table_state.no_history(table)
        self._prefetcher.clear()
        self._guard.forget_copies()
        self._guard.lock()
        progress.sources.pop(table.name, None)
        _table_state.restore(self.client, table.name, rows, history)

    def __getstate__(self) -> NoReturn:
        raise self._refusal(
            "it cannot be pickled or copied, as its rows are in a server. Save its state_dict(), "
            "or use Client.export_tables",
            "UNIMPLEMENTED",
        )

    def _replicate_for_data_parallel(self) -> NoReturn:
        raise self._refusal("use DistributedDataParallel, not DataParallel", "UNIMPLEMENTED")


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
