"""The C++ client. A call checks its own arguments, and returns the device that ran last."""

from typing import Any, TypedDict

from sparseops._convert import Array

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
        device: object,
        exist_ok: bool,
        request_id: object,
        /,
    ) -> dict[str, Any]: ...
    def drop_table(self, name: object, request_id: object, /) -> str: ...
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
        out: object,
        /,
    ) -> tuple[Any, str]: ...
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
    ) -> str: ...
    def read(
        self, table: object, keys: object, slot: object, missing: object, /
    ) -> tuple[Array, str]: ...
    def write(
        self, table: object, keys: object, rows: object, slot: object, request_id: object, /
    ) -> str: ...
    def delete(self, table: object, keys: object, request_id: object, /) -> str: ...
    def call_op(
        self, op: str, inputs: dict[str, Any], attributes: dict[str, Any], device: object, /
    ) -> tuple[list[Array], str]: ...
    def list_ops(self) -> list[OpInfo]: ...
