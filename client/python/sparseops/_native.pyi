"""The C++ client. A call checks its own arguments, and returns its reply's Facts last."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypedDict

from sparseops._convert import Array

# The device, the tables' versions, and whether it was a repeat.
Facts: TypeAlias = tuple[str, list[int], bool]
# Each table's info, largest error and RMS error; and whether it was a repeat.
Imported: TypeAlias = tuple[list[tuple[dict[str, Any], float, float]], bool]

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

def connect(address: object, timeout: object, /) -> Client: ...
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

class Client:
    def with_timeout(self, timeout: object, /) -> Client: ...
    def create_table(
        self,
        name: object,
        dim: object,
        rows: object,
        dtype: object,
        optimizer: tuple[str, dict[str, Any]] | None,
        init: tuple[int, float, float, float, int],
        max_rows: object,
        ttl: object,
        admit_after: object,
        device: object,
        exist_ok: bool,
        request_id: object,
        /,
    ) -> dict[str, Any]: ...
    def alter_table(
        self, name: object, changes: dict[str, object], request_id: object, /
    ) -> dict[str, Any]: ...
    def drop_table(self, name: object, request_id: object, /) -> Facts: ...
    def table_info(self, name: object, /) -> dict[str, Any]: ...
    def tables(self) -> list[str]: ...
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
    ) -> tuple[Any, Facts]: ...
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
    ) -> Facts: ...
    def read(
        self, table: object, keys: object, slot: object, missing: object, /
    ) -> tuple[Array, Facts]: ...
    def write(
        self, table: object, keys: object, rows: object, slot: object, request_id: object, /
    ) -> Facts: ...
    def delete(self, table: object, keys: object, request_id: object, /) -> Facts: ...
    def keys(self, table: object, /) -> KeyReader: ...
    def import_file(
        self, name: object, path: object, tensor: object, options: dict[str, object], /
    ) -> Imported: ...
    def import_array(
        self, name: object, rows: object, options: dict[str, object], /
    ) -> Imported: ...
    def import_tables(self, path: object, options: dict[str, object], /) -> Imported: ...
    def export_tables(self, tables: object, path: object, /) -> None: ...
    def run(
        self, program: Program, inputs: dict[str, Any], device: object, request_id: object, /
    ) -> tuple[list[Array], Facts]: ...
    def call_op(
        self, op: str, inputs: dict[str, Any], attributes: dict[str, Any], device: object, /
    ) -> tuple[list[Array], Facts]: ...
    def list_ops(self) -> list[OpInfo]: ...
