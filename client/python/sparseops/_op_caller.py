"""A client's `ops`."""

from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import ArrayLike

from sparseops import _native
from sparseops._replies import Finish
from sparseops._types import Array
from sparseops.ops import Ops


def _unpacked(arrays: list[Array]) -> Array | tuple[Array, ...]:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


class OpCaller(Ops[ArrayLike, Array]):
    """Runs each op in one call to the server."""

    def __init__(
        self,
        native: "_native.Calls",
        finish: Finish,
        list_ops: "Callable[[], list[_native.OpInfo]]",
    ) -> None:
        self._native = native
        self._finish = finish
        self._list_ops = list_ops

    def _call(
        self,
        op: str,
        inputs: dict[str, Any],
        attributes: dict[str, Any],
        outputs: Sequence[str],
        device: str | None,
    ) -> Any:
        return self._finish(self._native.call_op(op, inputs, attributes, device), _unpacked)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """An op that only the server knows of, which takes its arguments by keyword."""
        ops = [] if name.startswith("_") else self._list_ops()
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
