"""A client's `ops`, and what its calls remember."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from sparseops import _native
from sparseops._convert import Array
from sparseops.ops import Ops


class LastCall(threading.local):
    # The device, the tables' versions, and whether it was a repeat.
    facts: tuple[str | None, Sequence[int], bool] = (None, (), False)


class OpCaller(Ops[ArrayLike, Array]):
    def __init__(self, native: _native.Client, last: LastCall) -> None:
        self._native = native
        self._last = last

    def _call(
        self,
        op: str,
        inputs: dict[str, Any],
        attributes: dict[str, Any],
        outputs: Sequence[str],
        device: str | None,
    ) -> Any:
        arrays, self._last.facts = self._native.call_op(op, inputs, attributes, device)
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """An op that only the server knows of, which takes its arguments by keyword."""
        ops = [] if name.startswith("_") else self._native.list_ops()
        op = next((op for op in ops if op["name"] == name), None)
        if op is None:
            raise AttributeError(f"the server has no op {name!r}", name=name, obj=self)
        input_names = {entry["name"] for entry in op["inputs"]}

        def call(*, device: str | None = None, **arguments: Any) -> Any:
            inputs = {key: arguments.pop(key) for key in input_names & arguments.keys()}
            return self._call(name, inputs, arguments, op["outputs"], device)

        call.__doc__ = op["summary"]
        setattr(self, name, call)
        return call
