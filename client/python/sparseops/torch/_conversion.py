"""Moves the embedding tables of an existing model into a server."""

import contextlib
import sys
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

import torch
from torch.nn import Module

from sparseops._client import Client
from sparseops._error import Error
from sparseops._optimizers import Optimizer
from sparseops._tables import TableInfo
from sparseops.torch import _ranks
from sparseops.torch._attach import TableSettings, check_table, log
from sparseops.torch._bag import EmbeddingBag
from sparseops.torch._collection import Collection, EmbeddingBagCollection, EmbeddingCollection
from sparseops.torch._embedding import Embedding
from sparseops.torch._module import ServedModule, Source
from sparseops.torch._single_table import SingleTableModule

IfExists = Literal["error", "keep", "replace"]
Excluded: TypeAlias = str | Module | type[Module]
Found: TypeAlias = dict[str, Module]  # the modules to convert, by each path that leads to one


def convert(
    model: Module,
    client: Client,
    optimizer: Optimizer | None,
    *,
    prefix: str = "",
    if_exists: IfExists = "error",
    exclude: Excluded | Iterable[Excluded] = (),
) -> Any:
    """Replaces each `Embedding` and `EmbeddingBag` in `model`, and TorchRec's collections of them.

    Their weights become tables that `optimizer` trains, or with None frozen ones. A table is named
    `prefix` + the module's path in the model, or + its name in a collection. If it exists, "keep"
    uses it as it is, which suits a restart or several workers. `exclude` has the paths, modules or
    classes that stay local. Returns `model`, changed in place, or its stand-in if it is such a
    module itself.
    """
    if if_exists not in ("error", "keep", "replace"):
        raise _error(f'if_exists is {if_exists!r}, but must be "error", "keep" or "replace"')
    found = _choose(model, _excluded(model, exclude))
    if optimizer is None:
        _check_freezing(found)
    tables, sources = _upload(client, _name_tables(found, prefix), optimizer, if_exists)
    stand_ins = {module: _stand_in(module, client, tables) for module in set(found.values())}
    for served in stand_ins.values():
        if optimizer is None:
            served.requires_grad_(False)
        served._state.sources = {
            name: sources[name] for name in served._table_names & sources.keys()
        }
    for path, module in found.items():
        if path:
            model.set_submodule(path, stand_ins[module])
    return stand_ins.get(model, model)


def _error(problem: str, code: str = "INVALID_ARGUMENT") -> Error:
    return Error(code, f"convert: {problem}")


def _stand_in_classes() -> dict[type, Any]:
    classes: dict[type, Any] = {torch.nn.Embedding: Embedding, torch.nn.EmbeddingBag: EmbeddingBag}
    if torchrec := sys.modules.get("torchrec"):
        classes[torchrec.EmbeddingCollection] = EmbeddingCollection
        classes[torchrec.EmbeddingBagCollection] = EmbeddingBagCollection
    return classes


def _stand_in_class(module: Module) -> Any:
    return next((new for old, new in _stand_in_classes().items() if isinstance(module, old)), None)


def _pools(module: Module) -> bool:
    return _stand_in_class(module) in (EmbeddingBag, EmbeddingBagCollection)


def _weight_modules(path: str, module: Module) -> dict[str, Module]:
    """PyTorch's modules that hold the weights, by the names of their tables."""
    kind = _stand_in_class(module)
    return dict(getattr(module, kind._CHILDREN)) if issubclass(kind, Collection) else {path: module}


def _where(path: str) -> str:
    return repr(path) if path else "the model"


def _excluded(model: Module, exclude: Excluded | Iterable[Excluded]) -> set[Module]:
    """The modules that `exclude` names, and all modules within them."""
    modules = dict(model.named_modules(remove_duplicate=False))
    excluded: set[Module] = set()
    for entry in [exclude] if isinstance(exclude, str | Module | type) else exclude:
        if isinstance(entry, type):
            matches: list[Module] = [m for m in modules.values() if isinstance(m, entry)]
        elif not (matches := [m for path, m in modules.items() if entry in (path, m)]):
            raise _error(f"exclude has {entry!r}, which is no module of the model")
        excluded.update(inner for module in matches for inner in module.modules())
    return excluded


def _find(model: Module) -> Found:
    found: Found = {}
    inside: tuple[str, ...] = ()  # a collection's own modules go with it
    for path, module in model.named_modules(remove_duplicate=False):
        if isinstance(module, ServedModule):  # converted already
            continue
        if (kind := _stand_in_class(module)) and not path.startswith(inside):
            found[path] = module
            if issubclass(kind, Collection):
                inside += (f"{path}.{kind._CHILDREN}.".lstrip("."),)
    if not found:
        raise _error("the model has no EmbeddingBag or Embedding, nor a collection of them")
    return found


def _has_hooks(module: Module) -> bool:
    return any(hooks for name, hooks in vars(module).items() if name.endswith("_hooks")) or any(
        weight._backward_hooks or weight._post_accumulate_grad_hooks
        for weight in module.parameters()
    )


def _why_not_served(module: Module) -> str | None:
    """Why a stand-in would not do what the module does."""
    holders = list(_weight_modules("", module).values())
    for part in module, *holders:
        if type(part) not in _stand_in_classes():
            return f"is a {type(part).__name__}, and what that adds would be lost"
        if _has_hooks(part) or "forward" in vars(part):
            return "has hooks; add them after converting"
    for holder in holders:
        weight = holder.weight
        if problem := SingleTableModule._unsupported(holder.max_norm, holder.scale_grad_by_freq):
            return f"cannot be served, as {problem}"
        if type(weight) is not torch.nn.Parameter:
            return f"has a weight that is a {type(weight).__name__}"
        if weight.is_meta:
            return "has a weight on the meta device"
        if weight.dtype not in (torch.float32, torch.float16, torch.bfloat16):
            return f"has a weight of {weight.dtype}"
        if weight.shape[1] == 0:
            return "has a dim of 0"
    if len({holder.weight.requires_grad for holder in holders}) != 1:
        return "must have tables, and all of them frozen or none"
    return None


def _tied(model: Module, found: Found) -> dict[str, str]:
    """The paths in `found` whose weight is tied to a local module, each with that reason."""
    moved = {
        name
        for path, module in found.items()
        for name, _ in module.named_parameters(path, remove_duplicate=False)
    }
    parameters = model.named_parameters(remove_duplicate=False)
    local = {weight: name for name, weight in parameters if name not in moved}
    return {
        path: f"has a weight that is tied to {local[weight]!r}, which stays local"
        for path, module in found.items()
        for weight in module.parameters()
        if weight in local
    }


def _choose(model: Module, excluded: set[Module]) -> Found:
    """The modules to replace. It logs those that stay local, and refuses a bag that would."""
    found = _find(model)
    for path, module in list(found.items()):
        if not excluded.isdisjoint(module.modules()):
            log.info("convert: %s stays local: it is excluded", _where(path))
            del found[path]
    reasons = {path: why for path, module in found.items() if (why := _why_not_served(module))}
    # When a module stays local, so must those that share its weight.
    while reasons := reasons or _tied(model, found):
        path, why = reasons.popitem()
        if _pools(found.pop(path)):
            problem = f"{_where(path)} {why}. To keep it local, give exclude=[{path!r}]"
            raise _error(problem, "UNIMPLEMENTED")
        log.warning("convert: %s stays local: it %s", _where(path), why)
    return found


def _check_freezing(found: Found) -> None:
    """Refuses to freeze an embedding beside bags, since it may be meant to train locally."""
    if not any(map(_pools, found.values())):
        return
    for path, module in found.items():
        trains = module.training and any(weight.requires_grad for weight in module.parameters())
        if trains and not _pools(module):
            raise _error(
                f"optimizer=None would freeze {_where(path)}. To train it locally, give"
                f" exclude=[{path!r}]; to serve it, first call its eval() or requires_grad_(False)"
            )


def _name_tables(found: Found, prefix: str) -> dict[str, Module]:
    """Maps each table's name to the module whose weight and settings the table gets.

    Modules that share a weight share a table. It has the first module's name, and the first bag's
    settings as its defaults.
    """
    holders: dict[str, Module] = {}
    names: dict[torch.Tensor, str] = {}
    for path, module in found.items():
        for name, holder in _weight_modules(path, module).items():
            if not (name := prefix + name):
                raise _error(
                    f"the model is one {type(module).__name__}, so prefix must name its table"
                )
            if (shared := names.get(holder.weight)) is not None:
                if _pools(holder) and not _pools(holders[shared]):
                    holders[shared] = holder
                continue
            if name in holders:
                problem = f"two tables would be named {name!r}; convert each with its own prefix"
                raise _error(problem)
            holders[name] = holder
            names[holder.weight] = name
    return holders


def _upload(
    client: Client, holders: dict[str, Module], optimizer: Optimizer | None, if_exists: IfExists
) -> tuple[dict[torch.Tensor, TableInfo], dict[str, Source]]:
    """Gives the table of each weight, and by table the weights that DDP may still need."""
    present = set(client.tables())
    if if_exists == "error" and (taken := sorted(present.intersection(holders))):
        problem = f'table {taken[0]!r} exists; give if_exists="keep" or "replace", or a prefix'
        raise _error(problem, "ALREADY_EXISTS")
    tables, sources = {}, {}
    with contextlib.ExitStack() as undo:
        for name, holder in holders.items():
            uploaded = None
            if if_exists == "replace" or name not in present:
                uploaded = _import(client, name, holder, optimizer, if_exists)
            if if_exists == "error":  # The table is new, so nobody else can be using it.
                undo.callback(client.drop_table, name)
            weight = holder.weight
            table = tables[weight] = client.table_info(name)
            rows, dim = weight.shape
            check_table("convert", table, TableSettings(name, dim, rows, weight.dtype, optimizer))
            if _ranks.launched() and holder.training and table.step == 0:
                sources[name] = Source(weight.detach().cpu(), uploaded)
        undo.pop_all()
    return tables, sources


def _import(
    client: Client, name: str, holder: Module, optimizer: Optimizer | None, if_exists: IfExists
) -> int | None:
    """Returns the version of the table, or None if another worker's is kept."""
    try:
        return client.import_table(
            name,
            holder.weight,
            optimizer=optimizer,
            replace=if_exists == "replace",
            pooling=getattr(holder, "mode", None),
            padding_key=holder.padding_idx,
        ).info.version
    except Error as error:  # another worker may have come first
        if not (if_exists == "keep" and error.code == "ALREADY_EXISTS"):
            raise
        return None


def _stand_in(module: Module, client: Client, tables: dict[torch.Tensor, TableInfo]) -> Any:
    weights = [holder.weight for holder in _weight_modules("", module).values()]
    weight, kind = weights[0], _stand_in_class(module)
    if issubclass(kind, Collection):
        served = kind._from_local(module, client, [tables[own] for own in weights])
    else:
        options = {"padding_idx": module.padding_idx}
        if kind is EmbeddingBag:
            options |= {"mode": module.mode, "include_last_offset": module.include_last_offset}
        served = kind.from_table(client, tables[weight].name, **options).to(weight.dtype)
    served.to(weight.device).train(module.training).requires_grad_(weight.requires_grad)
    return served
