"""Functions that the server runs in one call."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sparseops import _convert, _dtypes, _native
from sparseops._error import Error
from sparseops._tracer import Tracer
from sparseops._types import Array

_RUN_OPTIONS = ("device", "request_id")


def program(function: Callable[..., object]) -> "Program":
    """Makes `function(p, *inputs)` a program for `Client.run`.

    It gets a `Tracer` and a `Value` for each input, and returns a value, a tuple or list of them,
    or None. It is called once for each combination of input dtypes, at the first run with those.
    """
    return Program(function)


@dataclass(frozen=True)
class Trace:
    """A program as it was recorded for one combination of input dtypes."""

    native: _native.Program
    pack: Callable[[list[Array]], object]  # gives the outputs the form that the function returned
    lines: list[str]  # where in the user's code each step was made

    def explain(self, error: Error) -> None:
        if step := re.match(r"program: step (\d+)", error.message):
            error.add_note(f"Step {step[1]} is at {self.lines[int(step[1])]}.")


class Program:
    """A function that `Client.run` runs in the server. `program` makes one.

    It is tied to no client, and any number of threads may run it at once.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        self.__doc__ = function.__doc__
        self._function = function
        parameters = list(inspect.signature(function).parameters.values())
        if not parameters:
            raise TypeError("a program's function takes the tracer first: def score(p, keys)")
        self._signature = inspect.Signature(parameters[1:])
        for name, parameter in self._signature.parameters.items():
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"a program's inputs go by name, which {name} cannot")
            if name in _RUN_OPTIONS:
                raise TypeError(f"a program's input cannot be named {name}, an option of run")
        self._names = dict.fromkeys(self._signature.parameters).keys()
        self._traces: dict[tuple[object, ...], Trace] = {}

    def _prepare(
        self, args: tuple[object, ...], given: dict[str, Any]
    ) -> tuple[Trace, dict[str, Array | None]]:
        """Converts the inputs of a run, and finds or records the trace for their dtypes."""
        if args or given.keys() != self._names:
            bound = self._signature.bind(*args, **given)
            bound.apply_defaults()
            given = bound.arguments
        inputs: dict[str, Array | None] = {}
        dtypes: tuple[object, ...] = ()
        for name in self._names:
            array = given[name]
            if array is not None:
                array = _convert.checked("program", name, _dtypes.operand, array)
            inputs[name] = array
            # The dtype itself would not do as a key, because NumPy's float64 equals None.
            dtypes += (None if array is None else array.dtype.type,)
        trace = self._traces.get(dtypes)
        if trace is None:
            trace = self._traces[dtypes] = self._trace(inputs)
        return trace, inputs

    def _trace(self, inputs: dict[str, Array | None]) -> Trace:
        p = Tracer()
        values = {n: None if x is None else p._input(n, x.dtype.name) for n, x in inputs.items()}
        result = self._function(p, **values)
        pack: Callable[[list[Array]], object]
        if result is None:
            outputs, pack = [], lambda arrays: None
        elif isinstance(result, tuple | list):
            outputs, pack = list(result), list if isinstance(result, list) else tuple
        else:
            outputs, pack = [result], lambda arrays: arrays[0]
        natives = [p._value("program", "an output", output)._native for output in outputs]
        return Trace(p._builder.build(natives), pack, p._read_lines + p._update_lines)
