"""Moves the embedding bags of an existing model into a server."""

import contextlib
import sys
from typing import Any, Literal

import torch

from sparseops._client import Client
from sparseops._convert import dtype_name
from sparseops._error import Error
from sparseops._optimizers import Optimizer
from sparseops._tables import TableInfo
from sparseops.torch._bag import EmbeddingBag
from sparseops.torch._collection import EmbeddingBagCollection
from sparseops.torch._module import ServedModule

IfExists = Literal["error", "keep", "replace"]


def convert(
    model: torch.nn.Module,
    client: Client,
    optimizer: Optimizer | None,
    *,
    prefix: str = "",
    if_exists: IfExists = "error",
) -> Any:
    """Replaces each `torch.nn.EmbeddingBag` and TorchRec `EmbeddingBagCollection` in `model`.

    Their weights become tables that `optimizer` trains, or with None frozen ones. A table is named
    `prefix` + the bag's path in the model, or + its name in a collection. If it exists, "keep" uses
    it as it is, which suits a restart or several workers. Returns `model`, changed in place, or
    its stand-in if it is such a module itself.
    """
    if if_exists not in ("error", "keep", "replace"):
        raise _refusal(f'if_exists is {if_exists!r}, but must be "error", "keep" or "replace"')
    found = _find(model)
    names = _name_tables(model, found, prefix)
    tables = _upload(client, names, optimizer, if_exists)
    stand_ins = {module: _stand_in(module, client, tables) for module in set(found.values())}
    for path, module in found.items():
        if optimizer is None:
            stand_ins[module].requires_grad_(False)
        if path:
            model.set_submodule(path, stand_ins[module])
    return stand_ins.get(model, model)


def _refusal(problem: str, code: str = "INVALID_ARGUMENT") -> Error:
    return Error(code, f"convert: {problem}")


def _is_bag(module: torch.nn.Module) -> bool:
    return isinstance(module, torch.nn.EmbeddingBag)


def _has_hooks(module: torch.nn.Module) -> bool:
    return any(hooks for name, hooks in vars(module).items() if name.endswith("_hooks")) or any(
        weight._backward_hooks or weight._post_accumulate_grad_hooks
        for weight in module.parameters()
    )


def _within(path: str, parent: str) -> bool:
    return not parent or path.startswith(parent + ".")


def _find(model: torch.nn.Module) -> dict[str, torch.nn.Module]:
    """The modules to replace, by each path that leads to one."""
    kinds = [torch.nn.EmbeddingBag]
    if torchrec := sys.modules.get("torchrec"):
        kinds.append(torchrec.EmbeddingBagCollection)
    found: dict[str, torch.nn.Module] = {}
    last = None
    for path, module in model.named_modules(remove_duplicate=False):
        if not any(isinstance(module, kind) for kind in kinds):
            continue
        where = repr(path) if path else "the model"
        if type(module) not in kinds:
            problem = f"{where} is a {type(module).__name__}, and what that adds would be lost"
            raise _refusal(problem, "UNIMPLEMENTED")
        if _has_hooks(module):
            raise _refusal(f"{where} has hooks; add them after converting", "UNIMPLEMENTED")
        if _is_bag(module):
            EmbeddingBag._check_unsupported(module.max_norm, module.scale_grad_by_freq)
            EmbeddingBag._check_settings(module.num_embeddings, module.mode, module.padding_idx)
        elif len({weight.requires_grad for weight in module.parameters()}) != 1:
            problem = f"{where} must have tables, and all of them frozen or none"
            raise _refusal(problem, "UNIMPLEMENTED")
        if last is None or not _within(path, last):  # a collection's own bags go with it
            found[last := path] = module
    if not found:
        raise _refusal("the model has no EmbeddingBag or EmbeddingBagCollection")
    return found


def _name_tables(
    model: torch.nn.Module, found: dict[str, torch.nn.Module], prefix: str
) -> dict[torch.Tensor, str]:
    """A name for each weight. Bags that share a weight share a table."""
    names: dict[torch.Tensor, str] = {}
    moved = set()
    for path, module in found.items():
        moved |= {name for name, _ in module.named_parameters(path, remove_duplicate=False)}
        for name, bag in ({path: module} if _is_bag(module) else module.embedding_bags).items():
            if not prefix + name:
                raise _refusal("the model is one EmbeddingBag, so prefix must name its table")
            if bag.weight.is_meta or bag.weight.dtype == torch.float64:
                kind = "on the meta device" if bag.weight.is_meta else "float64"
                raise _refusal(f"the weight of {prefix + name!r} is {kind}", "UNIMPLEMENTED")
            names.setdefault(bag.weight, prefix + name)
    seen = set()
    for name in names.values():
        if name in seen:
            raise _refusal(f"two tables would be named {name!r}; convert each with its own prefix")
        seen.add(name)
    for path, weight in model.named_parameters(remove_duplicate=False):
        if weight in names and path not in moved:
            problem = f"the weight of {names[weight]!r} is tied to {path!r}, which stays local"
            raise _refusal(problem, "UNIMPLEMENTED")
    return names


def _upload(
    client: Client, names: dict[torch.Tensor, str], optimizer: Optimizer | None, if_exists: IfExists
) -> dict[torch.Tensor, TableInfo]:
    present = set(client.tables())
    if if_exists == "error" and (taken := sorted(present.intersection(names.values()))):
        problem = f'table {taken[0]!r} exists; give if_exists="keep" or "replace", or a prefix'
        raise _refusal(problem, "ALREADY_EXISTS")
    tables = {}
    with contextlib.ExitStack() as undo:
        for weight, name in names.items():
            if if_exists == "replace" or name not in present or not _is_whole(client, name):
                _import(client, name, weight, optimizer, if_exists)
            if if_exists == "error":  # so nobody else can be using it
                undo.callback(client.drop_table, name)
            table = tables[weight] = client.table_info(name)
            has = [table.rows, table.dim, table.dtype, optimizer and table.optimizer]
            needs = [*weight.shape, dtype_name(weight.dtype), optimizer]
            if has != needs:
                problem = f"table {name!r} has rows, dim, dtype and optimizer {has}, not {needs}"
                raise _refusal(problem, "ALREADY_EXISTS")
        undo.pop_all()
    return tables


def _is_whole(client: Client, name: str) -> bool:
    """A listed table is on only some shards while another worker's upload commits."""
    try:
        client.table_info(name)
    except Error as error:
        if error.code != "NOT_FOUND":
            raise
        return False
    return True


def _import(
    client: Client,
    name: str,
    weight: torch.Tensor,
    optimizer: Optimizer | None,
    if_exists: IfExists,
) -> None:
    try:
        client.import_table(name, weight, optimizer=optimizer, replace=if_exists == "replace")
    except Error as error:  # another worker may have come first
        if not (if_exists == "keep" and error.code == "ALREADY_EXISTS"):
            raise


def _stand_in(
    module: torch.nn.Module, client: Client, tables: dict[torch.Tensor, TableInfo]
) -> ServedModule:
    weight = next(module.parameters())
    served: ServedModule
    if _is_bag(module):
        served = EmbeddingBag.from_table(
            client,
            tables[weight].name,
            mode=module.mode,
            include_last_offset=module.include_last_offset,
            padding_idx=module.padding_idx,
        )
        served.to(weight.dtype)
    else:
        served = EmbeddingBagCollection._from_tables(
            client,
            module.embedding_bag_configs(),
            [tables[bag.weight] for bag in module.embedding_bags.values()],
            module.is_weighted(),
        )
    served.to(weight.device).train(module.training).requires_grad_(weight.requires_grad)
    return served
