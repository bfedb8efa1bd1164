"""What the generated methods of `ops.Ops` stand on."""

import threading
from collections.abc import Callable
from typing import Any

from sparseops import _native


class LastCall(threading.local):
    device: str | None = None


class OpCaller:
    def __init__(self, native: _native.Client, last: LastCall) -> None:
        self._native = native
        self._last = last

    def _call(
        self, op: str, inputs: dict[str, Any], attributes: dict[str, Any], device: str | None
    ) -> Any:
        outputs, self._last.device = self._native.call_op(op, inputs, attributes, device)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """An op that only the server knows of, which takes its arguments by keyword."""
        ops = [] if name.startswith("_") else self._native.list_ops()
        op = next((op for op in ops if op["name"] == name), None)
        if op is None:
            raise AttributeError(f"the server has no op {name!r}", name=name, obj=self)
        input_names = {entry["name"] for entry in op["inputs"]}

        def call(*, device: str | None = None, **arguments: Any) -> Any:
            inputs = {key: arguments.pop(key) for key in input_names & arguments.keys()}
            return self._call(name, inputs, arguments, device)

        call.__doc__ = op["summary"]
        setattr(self, name, call)
        return call
