"""Checkpoints whose rows go straight from the server to files, and back."""

import contextlib
import os
import re
import uuid
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_map

from sparseops._client import Client
from sparseops._error import Error
from sparseops.torch import _table_state
from sparseops.torch._module import served_modules
from sparseops.torch._ranks import ALONE, Ranks, one_at_a_time, unsharded
from sparseops.torch._state_dict import STEP_ENTRY

_DENSE = "dense.pt"
_OWN_FILE = re.compile(r"(tables|dense)-[0-9a-f]{32}(-\d+)?\.(safetensors|pt)")


def save(path: str | os.PathLike[str], model: torch.nn.Module, /, **others: Any) -> None:
    """Saves the model and its tables in a folder, which holds the old checkpoint until it is done.

    Each of `others` is a plain value, or has a `state_dict`, as optimizers and schedulers do.
    Every rank calls this if the model is a DistributedDataParallel or is sharded.
    """
    folder, (model, ranks) = Path(path), _unwrapped(model)
    with _without_rows(model):
        states = {n: o.state_dict() for n, o in others.items() if hasattr(o, "state_dict")}
        dense = tree_map(unsharded, {"model": model.state_dict(), "states": states})
    dense["values"] = {name: value for name, value in others.items() if name not in states}
    ranks.on_first(lambda: _write(folder, dense, _tables(model)))


def load(path: str | os.PathLike[str], model: torch.nn.Module, /, **others: Any) -> dict[str, Any]:
    """Loads what `save` wrote into the model, its tables and `others`. Returns the plain values."""
    folder, (model, ranks) = Path(path), _unwrapped(model)
    dense = torch.load(folder / _DENSE, map_location="cpu", weights_only=True)
    tables = _tables(model)
    with _without_rows(model):
        present = model.state_dict()
        _check(folder, dense, present, tables, others)

        def import_all() -> None:
            with one_at_a_time():
                for client, (file, _) in zip(tables, dense["exports"], strict=True):
                    client.import_tables(folder / file, replace=True)

        ranks.on_first(import_all)
        for module in served_modules(model):
            module._prefetcher.clear()
            module._state.loaded_histories.clear()
        # The steps were checked against the export. Since its import, another worker may have
        # stepped the tables, so they are not checked again.
        model.load_state_dict(
            {
                name: _sharded_like(value, present[name])
                for name, value in dense["model"].items()
                if name.rpartition(".")[2] != STEP_ENTRY
            }
        )
        for name, other in others.items():
            state = dense["states"][name]
            if isinstance(other, torch.optim.Optimizer):
                parameters = [p for group in other.param_groups for p in group["params"]]
                for place, entries in state["state"].items():
                    entries |= {
                        n: _sharded_like(value, parameters[place]) for n, value in entries.items()
                    }
            other.load_state_dict(state)
    return dict(dense["values"])


def _unwrapped(model: torch.nn.Module) -> tuple[torch.nn.Module, Ranks]:
    """The model within any wrappers, and the ranks that train it."""
    model = getattr(model, "_orig_mod", model)  # of torch.compile
    if isinstance(model, DistributedDataParallel):
        return _unwrapped(model.module)[0], Ranks.of(model.process_group)
    meshes = (p.device_mesh for p in model.parameters() if hasattr(p, "device_mesh"))
    mesh = next(meshes, None)
    return model, ALONE if mesh is None else Ranks.of(*mesh.get_all_groups())


def _sharded_like(value: Any, example: Any) -> Any:
    """Shards a whole tensor in the way that `example` is sharded, if it is."""
    if not hasattr(example, "device_mesh") or getattr(value, "shape", None) != example.shape:
        return value
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(value, example.device_mesh, example.placements, src_data_rank=None)


@contextlib.contextmanager
def _without_rows(model: torch.nn.Module) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for module in served_modules(model):
            undo.callback(setattr, module, "rows_in_state_dict", module.rows_in_state_dict)
            module.rows_in_state_dict = False
        yield


def _tables(model: torch.nn.Module) -> dict[Client, list[str]]:
    """The model's tables by client, without the read-only ones, which cannot have changed."""
    names: dict[Client, set[str]] = defaultdict(set)
    for module in served_modules(model):
        for table in module._tables.values():
            if not table.read_only:
                names[module.client].add(table.name)
    return {client: sorted(own) for client, own in names.items()}


def _steps(export: Path) -> dict[str, int]:
    tables = _table_state.exported_tables(export)
    return {name: int(table["header"].get("step", 0)) for name, table in tables.items()}


def _write(folder: Path, dense: dict[str, Any], tables: dict[Client, list[str]]) -> None:
    """The dense file names its exports, so renaming it switches to the whole new checkpoint."""
    folder.mkdir(parents=True, exist_ok=True)
    tag = uuid.uuid4().hex
    exports = [folder / f"tables-{tag}-{index}.safetensors" for index in range(len(tables))]
    aside = folder / f"dense-{tag}.pt"
    try:
        for export, (client, names) in zip(exports, tables.items(), strict=True):
            client.export_tables(names, export)
        with aside.open("wb") as file:
            torch.save({**dense, "exports": [(e.name, _steps(e)) for e in exports]}, file)
            file.flush()
            os.fsync(file.fileno())
        if unsafe := torch.serialization.get_unsafe_globals_in_checkpoint(aside):
            problem = f"{unsafe[0]} could not be loaded again; give tensors and plain values"
            raise Error("INVALID_ARGUMENT", f"save: {problem}")
    except BaseException:
        for written in *exports, aside:
            written.unlink(missing_ok=True)
        raise
    aside.replace(folder / _DENSE)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
    for old in folder.iterdir():
        if _OWN_FILE.fullmatch(old.name) and old not in exports:
            old.unlink()


def _check(
    folder: Path,
    dense: dict[str, Any],
    present: dict[str, Any],
    tables: dict[Client, list[str]],
    others: dict[str, Any],
) -> None:
    """Refuses a checkpoint of something else before any table is replaced."""

    def shapes(state: dict[str, Any]) -> set[tuple[str, Any]]:
        return {(name, getattr(value, "shape", None)) for name, value in state.items()}

    saved = [sorted(steps) for _, steps in dense["exports"]]
    if differing := shapes(dense["model"]) ^ shapes(present):
        problem = f"is of another model: they differ in {min(name for name, _ in differing)!r}"
    elif saved != list(tables.values()):
        problem = f"has the tables {saved}, but the model has {list(tables.values())}"
    elif lacking := sorted(others.keys() - dense["states"].keys()):
        problem = f"has no state named {lacking[0]!r}"
    elif other := [file for file, steps in dense["exports"] if _steps(folder / file) != steps]:
        problem = f"has rows of another step in {other[0]}"
    else:
        return
    raise Error("INVALID_ARGUMENT", f"load: {str(folder)!r} {problem}")
