"""The C++ client. A call checks its own arguments."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypedDict

from sparseops._types import Array

# The device, the tables' versions, and whether it was a repeat.
Metadata: TypeAlias = tuple[str, list[int], bool]
Reply: TypeAlias = tuple[Any, Metadata | None]
# Each table's info, largest error and RMS error; whether it was a repeat; and the skipped tensors.
Imported: TypeAlias = tuple[list[tuple[dict[str, Any], float, float]], bool, list[str]]

class OpInput(TypedDict):
    name: str
    dtypes: list[str]
    optional: bool

class OpSetting(TypedDict):
    name: str
    type: str
    default_value: bool | int | float | str | None
    choices: list[str]
    optional: bool

class OpInfo(TypedDict):
    name: str
    summary: str
    inputs: list[OpInput]
    attributes: list[OpSetting]
    outputs: list[str]
    notes: str
    host_only: bool

def connect(addresses: list[object], options: dict[str, Any], /) -> Client: ...
def shards_of(keys: object, shards: object, /) -> Array: ...
def new_request_id() -> str: ...
def wait_for_tickets() -> list[int]: ...
def hash_strings(strings: Sequence[object], /) -> Array: ...

class Value: ...
class Program: ...

class ProgramBuilder:
    def input(self, name: str, /) -> Value: ...
    def constant(self, array: Array, /) -> Value: ...
    def op(
        self, op: str, inputs: dict[str, Value], attributes: dict[str, Any], outputs: int, /
    ) -> list[Value]: ...
    def lookup(
        self,
        tables: object,
        tensors: list[Value | None],
        pooling: object,
        padding_key: object,
        missing: object,
        dtype: object,
        /,
    ) -> tuple[list[Value], str, bool]: ...
    def update(
        self,
        tables: object,
        tensors: list[Value | None],
        grad: object,
        to_value: Callable[[object], Value],
        pooling: object,
        padding_key: object,
        lr: object,
        duplicates: object,
        /,
    ) -> None: ...
    def build(self, outputs: list[Value], /) -> Program: ...

class KeyReader:
    def next(self) -> Array | None: ...

class Pending:
    request_id: str
    def announce(self, ticket: int, /) -> None: ...
    def cancel(self) -> None: ...
    def result(self) -> Reply: ...

# Only for type checkers: what Client and AsyncClient share.
class Calls:
    def create_table(
        self,
        name: object,
        settings: dict[str, object],
        device: object,
        exist_ok: bool,
        request_id: object,
        /,
    ) -> Reply | Pending: ...
    def alter_table(
        self, name: object, changes: dict[str, object], request_id: object, /
    ) -> Reply | Pending: ...
    def rename_table(
        self, name: object, new_name: object, replace: object, request_id: object, /
    ) -> Reply | Pending: ...
    def drop_table(self, name: object, request_id: object, /) -> Reply | Pending: ...
    def table_info(self, name: object, /) -> Reply | Pending: ...
    def tables(self) -> Reply | Pending: ...
    def lookup(
        self,
        tables: object,
        keys: object,
        lengths: object,
        offsets: object,
        pooling: object,
        weights: object,
        padding_key: object,
        missing: object,
        dtype: object,
        out: object,
        /,
    ) -> Reply | Pending: ...
    def update(
        self,
        tables: object,
        keys: object,
        grad: object,
        lengths: object,
        offsets: object,
        pooling: object,
        weights: object,
        padding_key: object,
        lr: object,
        duplicates: object,
        request_id: object,
        /,
    ) -> Reply | Pending: ...
    def read(
        self, table: object, keys: object, slot: object, missing: object, /
    ) -> Reply | Pending: ...
    def write(
        self, table: object, keys: object, rows: object, slot: object, request_id: object, /
    ) -> Reply | Pending: ...
    def delete(self, table: object, keys: object, request_id: object, /) -> Reply | Pending: ...
    def run(
        self, program: Program, inputs: dict[str, Any], device: object, request_id: object, /
    ) -> Reply | Pending: ...
    def call_op(
        self, op: str, inputs: dict[str, Any], attributes: dict[str, Any], device: object, /
    ) -> Reply | Pending: ...

class AsyncClient(Calls): ...

class Client(Calls):
    def with_timeout(self, timeout: object, /) -> Client: ...
    def in_background(self) -> AsyncClient: ...
    def list_ops(self) -> list[OpInfo]: ...
    def keys(self, table: object, /) -> KeyReader: ...
    def import_file(
        self, name: object, path: object, tensor: object, options: dict[str, object], /
    ) -> Imported: ...
    def import_array(
        self, name: object, rows: object, options: dict[str, object], /
    ) -> Imported: ...
    def import_blocks(
        self, tables: list[tuple[str, dict[str, object], object]], options: dict[str, object], /
    ) -> Imported: ...
    def import_tables(self, path: object, options: dict[str, object], /) -> Imported: ...
    def reshard(
        self, target: Client, tables: object, replace: bool, request_id: object, /
    ) -> Imported: ...
    def restore_shard(
        self, shard: object, path: object, tables: object, dry_run: bool, /
    ) -> list[tuple[str, int, int]]: ...
    def export_tables(self, tables: object, path: object, /) -> None: ...
