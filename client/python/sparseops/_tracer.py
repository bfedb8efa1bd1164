"""What a program's function is called with: a tracer, and values that stand for tensors."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import EllipsisType
from typing import Any, Literal, NoReturn, TypeAlias, overload

from numpy.typing import ArrayLike, DTypeLike

from sparseops import _convert, _dtypes, _native
from sparseops._error import Error
from sparseops._types import Array, Missing, PaddingKey, Pooling, Poolings
from sparseops.ops import Ops

Operand: TypeAlias = "Value | ArrayLike"

_PACKAGE = Path(__file__).parent


def _binary(op: str, reflected: bool = False) -> Callable[["Value", Operand], "Value"]:
    def operator(self: "Value", other: Operand) -> "Value":
        a, b = (other, self) if reflected else (self, other)
        if op == "div" and not _dtypes.is_float(self.dtype):
            problem = f"/ takes floats, not {self.dtype}; use ops.cast, or ops.div to truncate"
            raise Error("INVALID_ARGUMENT", f"program: {problem}")
        result: Value = getattr(self._tracer.ops, op)(a, b)
        return result

    return operator


class Value:
    """Stands for a tensor that exists when the program runs. Only its `dtype` is known before."""

    __array_ufunc__ = None  # makes `array * value` come here

    def __init__(self, tracer: "Tracer", native: _native.Value, dtype: str) -> None:
        self._tracer = tracer
        self._native = native
        self.dtype = dtype

    __add__, __radd__ = _binary("add"), _binary("add", reflected=True)
    __sub__, __rsub__ = _binary("sub"), _binary("sub", reflected=True)
    __mul__, __rmul__ = _binary("mul"), _binary("mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("div"), _binary("div", reflected=True)
    __pow__, __rpow__ = _binary("pow"), _binary("pow", reflected=True)
    __and__ = __rand__ = _binary("logical_and")
    __or__ = __ror__ = _binary("logical_or")
    __xor__ = __rxor__ = _binary("logical_xor")
    __lt__, __le__ = _binary("less"), _binary("less_or_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_or_equal")

    def __eq__(self, other: Operand) -> "Value":  # type: ignore[override]
        return self._tracer.ops.equal(self, other)

    def __ne__(self, other: Operand) -> "Value":  # type: ignore[override]
        return ~(self == other)

    def __neg__(self) -> "Value":
        return self._tracer.ops.neg(self)

    def __abs__(self) -> "Value":
        return self._tracer.ops.abs(self)

    def __invert__(self) -> "Value":
        return self._tracer.ops.logical_not(self)

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "a program's value is not known while the program is traced, so `if`, `while`, `and`, "
            "`or` and `not` cannot test it; use p.ops.where, &, | or ~"
        )

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("a program's value has no data while the program is traced; use p.ops")

    def __repr__(self) -> str:
        return f"<{self.dtype} value of a program>"


def _callers_line() -> str:
    """The line of the user's code that has called into this package."""
    frame = sys._getframe()
    while frame.f_back is not None and Path(frame.f_code.co_filename).parent == _PACKAGE:
        frame = frame.f_back
    return f"{frame.f_code.co_filename}, line {frame.f_lineno}"


class _TracedOps(Ops[Operand, Value]):
    """A tracer's `ops`, which record a step instead of running it."""

    def __init__(self, tracer: "Tracer") -> None:
        self._tracer = tracer

    def _call(
        self,
        op: str,
        inputs: dict[str, Any],
        attributes: dict[str, Any],
        outputs: Sequence[str],
        device: str | None,
    ) -> Any:
        if device is not None:
            problem = "a program's ops share one device; pass device= to run"
            raise Error("INVALID_ARGUMENT", f"{op}: {problem}")
        values = self._values(op, {name: x for name, x in inputs.items() if x is not None})
        # An output such as permuted_weights exists only with the input that it is named after.
        absent = tuple(f"_{name}" for name in inputs if name not in values)
        outputs = [name for name in outputs if not name.endswith(absent)]
        tracer = self._tracer
        natives = {name: value._native for name, value in values.items()}
        made = tracer._builder.op(op, natives, attributes, len(outputs))
        tracer._read_lines.append(_callers_line())
        dtypes = {name: value.dtype for name, value in values.items()}
        results = tuple(
            Value(tracer, native, _dtypes.of_output(op, name, dtypes, attributes))
            for name, native in zip(outputs, made, strict=True)
        )
        return results[0] if len(results) == 1 else results

    def _values(self, op: str, inputs: dict[str, Any]) -> dict[str, Value]:
        """Python numbers for one of the inputs `a` and `b` take the other's dtype."""
        for name, other in ("a", "b"), ("b", "a"):
            if not {"a", "b"} <= inputs.keys() or _dtypes.has_own_dtype(inputs[name]):
                continue
            if _dtypes.has_own_dtype(inputs[other]):
                inputs[other] = like = self._tracer._value(op, other, inputs[other])
                inputs[name] = _convert.checked(op, name, _dtypes.adapted, inputs[name], like.dtype)
        return {name: self._tracer._value(op, name, given) for name, given in inputs.items()}


class Tracer:
    """Records a program's steps. `ops`, `lookup` and `update` are the client's, but on values."""

    def __init__(self) -> None:
        self._builder = _native.ProgramBuilder()
        # Where in the user's code each step was made. Updates are the last steps.
        self._read_lines: list[str] = []
        self._update_lines: list[str] = []
        self.ops: Ops[Operand, Value] = _TracedOps(self)

    def constant(self, data: ArrayLike) -> Value:
        """A copy of `data`, which is read as a program's input is."""
        return self._value("constant", "data", data)

    @overload
    def lookup(
        self,
        tables: str | Sequence[str],
        keys: Operand,
        lengths: "Operand | None" = None,
        pooling: Pooling | EllipsisType = ...,
        weights: "Operand | None" = None,
        dtype: DTypeLike = "float32",
        *,
        offsets: "Operand | None" = None,
        padding_key: PaddingKey = ...,
        missing: Missing | EllipsisType = ...,
    ) -> Value: ...

    @overload
    def lookup(
        self,
        tables: str | Sequence[str],
        keys: Operand,
        lengths: "Operand | None" = None,
        pooling: Poolings = ...,
        weights: "Operand | None" = None,
        dtype: DTypeLike = "float32",
        *,
        offsets: "Operand | None" = None,
        padding_key: PaddingKey = ...,
        missing: Missing | EllipsisType = ...,
    ) -> Any: ...

    def lookup(
        self,
        tables: str | Sequence[str],
        keys: Operand,
        lengths: "Operand | None" = None,
        pooling: Poolings = ...,
        weights: "Operand | None" = None,
        dtype: DTypeLike = "float32",
        *,
        offsets: "Operand | None" = None,
        padding_key: PaddingKey = ...,
        missing: Missing | EllipsisType = ...,
    ) -> Any:
        """As `Client.lookup`."""
        batch = self._batch("lookup", keys, lengths, offsets, weights)
        made, name, split = self._builder.lookup(
            tables, batch, pooling, padding_key, missing, dtype
        )
        self._read_lines.append(_callers_line())
        values = [Value(self, native, name) for native in made]
        return values if split else values[0]

    def update(
        self,
        tables: str | Sequence[str],
        keys: Operand,
        grad: "Operand | Sequence[Operand]",
        lengths: "Operand | None" = None,
        pooling: Poolings = ...,
        weights: "Operand | None" = None,
        lr: float | None = None,
        *,
        offsets: "Operand | None" = None,
        padding_key: PaddingKey = ...,
        duplicates: Literal["sum", "in_order"] = "sum",
    ) -> None:
        """As `Client.update`. It is applied when the program ends, with all its other updates."""
        self._builder.update(
            tables,
            self._batch("update", keys, lengths, offsets, weights),
            grad,
            lambda entry: self._floats("update", "grad", entry),
            pooling,
            padding_key,
            lr,
            duplicates,
        )
        self._update_lines.append(_callers_line())

    def _input(self, name: str, dtype: str) -> Value:
        return Value(self, self._builder.input(name), dtype)

    def _value(
        self, call: str, name: str, given: object, convert: Callable[..., Array] = _dtypes.operand
    ) -> Value:
        if isinstance(given, Value):
            return given
        array = _convert.checked(call, name, convert, given)
        return Value(self, self._builder.constant(array), array.dtype.name)

    def _floats(self, call: str, name: str, given: object) -> _native.Value:
        value = self._value(call, name, given, _convert.floats)
        return (value if value.dtype == "float32" else self.ops.cast(value, to="float32"))._native

    def _batch(
        self, call: str, keys: object, lengths: object, offsets: object, weights: object
    ) -> list[_native.Value | None]:
        def indices(name: str, given: object) -> _native.Value | None:
            return (
                None if given is None else self._value(call, name, given, _convert.indices)._native
            )

        return [
            self._value(call, "keys", keys, _convert.keys)._native,
            indices("lengths", lengths),
            indices("offsets", offsets),
            None if weights is None else self._floats(call, "weights", weights),
        ]
