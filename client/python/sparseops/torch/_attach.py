"""Finds or creates a module's table. Attaching to one that exists changes nothing in it."""

import logging
import zlib
from types import EllipsisType
from typing import Any, NamedTuple

import torch

from sparseops._client import Client
from sparseops._convert import dtype_name
from sparseops._error import Error
from sparseops._initializers import Initializer
from sparseops._optimizers import Optimizer
from sparseops._tables import TableInfo
from sparseops._types import Missing

log = logging.getLogger("sparseops.torch")


def seed_for(table: str) -> int:
    """The seed of a new table. It is the same in every worker, so all create the same table."""
    return zlib.crc32(table.encode())


class TableSettings(NamedTuple):
    """What a module needs of its table. Each field is an argument of `Client.create_table`."""

    name: str
    dim: int
    rows: int | None
    dtype: Any
    optimizer: Optimizer | None
    init: Initializer | None = None  # This and the rest matter only to a new table.
    pooling: str | None = None
    padding_key: int | None = None


def open_table(caller: str, client: Client, needs: TableSettings, init_is_given: bool) -> TableInfo:
    """Finds or creates the table. It looks first, so that a read-only client can attach.

    A new table's defaults make a plain lookup give what the module gives in eval mode.
    """
    # Nothing trains a table without an optimizer, so an init given for it is meant to be read.
    serves_init = init_is_given and needs.optimizer is None
    missing: Missing | None = "zeros" if needs.rows is None and not serves_init else None
    try:
        table = client.table_info(needs.name)
    except Error as absent:
        # Shards disagree after a creation that stopped half-way. Creating the table again
        # completes that, and refuses any other disagreement.
        if absent.code not in ("NOT_FOUND", "FAILED_PRECONDITION"):
            raise
        try:
            return client.create_table(**needs._asdict(), missing=missing, exist_ok=True)
        except Error as error:
            if error.code != "ALREADY_EXISTS":
                raise
        table = client.table_info(needs.name)  # another worker came first
    check_table(caller, table, needs)
    return table


def check_table(caller: str, table: TableInfo, needs: TableSettings) -> None:
    """Raises unless the table has the shape and, for training, the dtype and kind of optimizer.

    A difference in the settings of the optimizer is only logged.
    """
    optimizer = needs.optimizer
    settings: dict[str, tuple[object, object]] = {
        "dim": (table.dim, needs.dim),
        "rows": (table.rows, needs.rows),
    }
    if optimizer is not None:
        settings["dtype"] = table.dtype, dtype_name(needs.dtype)
        if type(table.optimizer) is not type(optimizer):
            settings["optimizer"] = table.optimizer, optimizer
    for setting, (has, needed) in settings.items():
        if has != needed:
            problem = f"has {setting} = {has}, but the module needs {needed}"
            raise Error("ALREADY_EXISTS", f"{caller}: table {table.name!r} {problem}")
    for setting, given in vars(optimizer).items() if optimizer is not None else ():
        if (kept := getattr(table.optimizer, setting)) != given:
            message = "%s: table %r keeps its %s = %s, not %s; Client.alter_table changes it"
            log.warning(message, caller, table.name, setting, kept, given)


def missing_for(module: torch.nn.Module) -> Missing | EllipsisType:
    """What a key without a row reads as.

    An update steps such a key from its initial value, so training must compute with that.
    Otherwise the module reads what a plain lookup does.
    """
    return "initial" if module.training and module.anchor.requires_grad else ...
