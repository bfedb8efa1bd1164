"""A client's `ops`, and what its calls remember."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from numpy.typing import ArrayLike

from sparseops import _native
from sparseops._convert import Array
from sparseops._error import Error
from sparseops.ops import Ops

T = TypeVar("T")


class Finish(Protocol):
    """Turns what a native call has returned into its result. `explain` may add to a late error."""

    def __call__(
        self, reply: Any, convert: Callable[[Any], T], explain: Callable[[Error], None] = ..., /
    ) -> T: ...


class LastCall(threading.local):
    # The device, the tables' versions, and whether it was a repeat.
    facts: tuple[str | None, Sequence[int], bool] = (None, (), False)

    def finish(self, reply: Any, convert: Callable[[Any], T], explain: object = None) -> T:
        value, facts = reply
        if facts is not None:
            self.facts = facts
        return convert(value)


def _unpacked(arrays: list[Array]) -> Array | tuple[Array, ...]:
    return arrays[0] if len(arrays) == 1 else tuple(arrays)


class OpCaller(Ops[ArrayLike, Array]):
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
