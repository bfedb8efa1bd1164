"""What `./run bench ops` times: each op's inputs, and the same call in each peer that has it."""

from collections.abc import Callable
from typing import Any

from .op_case import (
    HALF,
    PAIRS,
    REAL,
    WIDTH,
    Input,
    Node,
    OpCase,
    constant,
    flags,
    normal,
    positive,
    torch_op,
)
from .sparse_cases import REDUCTIONS, SPARSE


def _unary(op: str, op_type: str, x: Input = REAL) -> OpCase:
    return OpCase(op, {"x": x}, torch_op(op), Node(op_type))


def _binary(
    op: str, in_torch: str, op_type: str, a: Input = REAL, b: Input = REAL, **more: Any
) -> OpCase:
    return OpCase(op, {"a": a, "b": b}, torch_op(in_torch), Node(op_type), **more)


def _gradient(op: str, second: str, in_torch: str, **attributes: object) -> OpCase:
    return OpCase(op, {"dy": REAL, second: REAL}, torch_op(in_torch, **attributes))


def _complex(op: str, conjugate: bool) -> OpCase:
    def in_torch(torch: Any) -> Callable[..., Any]:
        view = torch.view_as_complex
        return lambda a, b: torch.view_as_real(view(a) * (view(b).conj() if conjugate else view(b)))

    return OpCase(op, {"a": PAIRS, "b": PAIRS}, in_torch)


def _cast(x: Input, to: str, in_torch: str, onnx_type: int) -> OpCase:
    return OpCase(
        "cast",
        {"x": x},
        lambda torch: getattr(torch.Tensor, in_torch),
        Node("Cast", {"to": onnx_type}),
        attributes={"to": to},
        variant=f"to {to}",
    )


_ELEMENTWISE = [
    _binary("add", "add", "Add"),
    _binary("add", "add", "Add", b=normal(WIDTH), variant="a row"),
    _binary("add", "add", "Add", a=HALF, b=HALF, variant="float16"),
    _binary("sub", "sub", "Sub"),
    _binary("mul", "mul", "Mul"),
    _binary("mul", "mul", "Mul", b=normal(), variant="a scalar"),
    _binary("mul", "mul", "Mul", b=normal(None, 1), variant="a column"),
    _binary("div", "div", "Div", b=positive),
    _binary("pow", "pow", "Pow", a=positive),
    _binary("pow", "pow", "Pow", b=constant(2, "float32"), variant="square"),
    _binary("min", "minimum", "Min"),
    _binary("max", "maximum", "Max"),
    OpCase("mod", {"a": REAL, "b": positive}, torch_op("fmod"), Node("Mod", {"fmod": 1})),
    _binary("prelu", "prelu", "PRelu", b=normal(WIDTH)),
    _binary("equal", "eq", "Equal"),
    _binary("less", "lt", "Less"),
    _binary("less_or_equal", "le", "LessOrEqual"),
    _binary("greater", "gt", "Greater"),
    _binary("greater_or_equal", "ge", "GreaterOrEqual"),
    _binary("logical_and", "bitwise_and", "And", flags, flags),
    _binary("logical_or", "bitwise_or", "Or", flags, flags),
    _binary("logical_xor", "bitwise_xor", "Xor", flags, flags),
    _complex("complex_mul", conjugate=False),
    _complex("complex_mul_conj", conjugate=True),
    OpCase("where", {"condition": flags, "a": REAL, "b": REAL}, torch_op("where"), Node("Where")),
    _unary("abs", "Abs"),
    _unary("neg", "Neg"),
    _unary("sign", "Sign"),
    _unary("ceil", "Ceil"),
    _unary("floor", "Floor"),
    _unary("round", "Round"),
    _unary("reciprocal", "Reciprocal", positive),
    _unary("sqrt", "Sqrt", positive),
    _unary("exp", "Exp"),
    _unary("log", "Log", positive),
    _unary("erf", "Erf"),
    _unary("sin", "Sin"),
    _unary("cos", "Cos"),
    _unary("logical_not", "Not", flags),
    _cast(REAL, "float16", "half", 10),
    _cast(HALF, "float32", "float", 1),
    _cast(REAL, "int32", "int", 6),
    # PyTorch's reshape is a view, and a server must copy its reply.
    OpCase(
        "reshape",
        {"x": REAL, "shape": constant([-1], "int64")},
        lambda torch: lambda x, shape: x.reshape(-1).clone(),
        Node("Reshape"),
    ),
    _unary("relu", "Relu"),
    _unary("leaky_relu", "LeakyRelu"),
    _unary("sigmoid", "Sigmoid"),
    _unary("tanh", "Tanh"),
    _unary("gelu", "Gelu"),
    OpCase(
        "fast_gelu",
        {"x": REAL},
        torch_op("gelu", approximate="tanh"),
        Node("Gelu", {"approximate": "tanh"}),
    ),
    _gradient("relu_grad", "x", "threshold_backward", threshold=0),
    _gradient("gelu_grad", "x", "gelu_backward"),
    _gradient("fast_gelu_grad", "x", "gelu_backward", approximate="tanh"),
    _gradient("sigmoid_grad", "y", "sigmoid_backward"),
    _gradient("tanh_grad", "y", "tanh_backward"),
    _gradient(
        "leaky_relu_grad", "y", "leaky_relu_backward", negative_slope=0.01, self_is_result=True
    ),
]

CASES = {case.name: case for case in [*_ELEMENTWISE, *REDUCTIONS, *SPARSE]}
