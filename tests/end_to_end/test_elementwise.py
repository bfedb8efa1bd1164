"""Element-wise ops against PyTorch and ONNX Runtime, on seeded and extreme values."""

import ml_dtypes
import numpy as np
import onnxruntime
import pytest
import torch
from onnx import helper
from torch.nn import functional

aten = torch.ops.aten

BOOL = ["bool"]
INTEGERS = ["uint8", "int32", "int64"]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
NUMBERS = INTEGERS + FLOATS
ALL = BOOL + NUMBERS
TOLERANCE = {"float16": 1e-3, "bfloat16": 8e-3, "float32": 2e-6, "float64": 1e-14}

SHAPES = [(), (0, 3), (1,), (7,), (3, 11), (1031,)]
SHAPE_PAIRS = [
    *((shape, shape) for shape in SHAPES),
    ((), (17,)),
    ((2, 0), (2, 1)),
    ((5, 1, 33), (3, 1)),
    ((67, 1), (1, 67)),
]


def sample(rng, dtype, shape):
    """Small values, with about a third replaced by extreme ones."""
    if dtype == "bool":
        return np.asarray(rng.random(shape) < 0.5)
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        ordinary = rng.integers(max(low, -9), 10, shape, dtype)
        extremes = np.array([low, low + 1, high - 1, high, 0, 1], dtype)
    else:
        info = ml_dtypes.finfo(dtype)
        ordinary = np.asarray(rng.normal(0, 3, shape)).astype(dtype)
        sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 2.5, info.max, np.inf, np.nan]
        extremes = np.array([sign * float(size) for size in sizes for sign in (1, -1)]).astype(
            dtype
        )
    return np.where(rng.random(shape) < 0.3, rng.choice(extremes, shape), ordinary)


def widened(array):
    return array.astype("float32") if array.dtype.name in ("float16", "bfloat16") else array


def in_torch(function):
    """16-bit floats go through float32, as they do in sparseops."""

    def run(*arrays):
        result = function(*(torch.from_numpy(widened(array)) for array in arrays)).numpy()
        return result if result.dtype == bool else result.astype(arrays[-1].dtype)

    return run


def in_onnxruntime(op_type, opset=20, **attributes):
    def run(*arrays):
        feed = {f"x{i}": widened(array) for i, array in enumerate(arrays)}
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
            for name, array in feed.items()
        ]
        node = helper.make_node(op_type, list(feed), ["y"], **attributes)
        graph = helper.make_graph([node], "g", inputs, [helper.make_empty_tensor_value_info("y")])
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", opset)])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        (result,) = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
        return result if result.dtype == bool else result.astype(arrays[-1].dtype)

    return run


def assert_agree(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if tolerance := TOLERANCE.get(expected.dtype.name):
        actual, expected = actual.astype(float), expected.astype(float)
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)


def divide(a, b):
    return torch.div(a, b, rounding_mode=None if a.is_floating_point() else "trunc")


def complex_product(conjugate):
    def product(a, b):
        a, b = torch.view_as_complex(a), torch.view_as_complex(b)
        return torch.view_as_real(a * (b.conj() if conjugate else b))

    return product


# Op: its dtypes, PyTorch's function, and ONNX's op with the dtypes to try it on.
WIDE = ["int32", "int64", "float16", "float32", "float64"]
SINGLE = ["float16", "float32"]
UNARY = {
    "abs": (NUMBERS, torch.abs, "Abs", WIDE),
    "neg": (NUMBERS, torch.neg, "Neg", WIDE),
    "sign": (NUMBERS, torch.sign, "Sign", WIDE),
    "ceil": (NUMBERS, torch.ceil, "Ceil", SINGLE),
    "floor": (NUMBERS, torch.floor, "Floor", SINGLE),
    "round": (NUMBERS, torch.round, "Round", SINGLE),
    "reciprocal": (FLOATS, torch.reciprocal, "Reciprocal", SINGLE),
    "sqrt": (FLOATS, torch.sqrt, "Sqrt", SINGLE),
    "exp": (FLOATS, torch.exp, "Exp", SINGLE),
    "log": (FLOATS, torch.log, "Log", SINGLE),
    "erf": (FLOATS, torch.erf, "Erf", SINGLE),
    "sin": (FLOATS, torch.sin, "Sin", SINGLE),
    "cos": (FLOATS, torch.cos, "Cos", SINGLE),
    "logical_not": (BOOL, torch.logical_not, "Not", BOOL),
    "relu": (NUMBERS, torch.relu, "Relu", ["int32", *SINGLE]),
    "leaky_relu": (FLOATS, functional.leaky_relu, "LeakyRelu", SINGLE),
    "sigmoid": (FLOATS, torch.sigmoid, "Sigmoid", SINGLE),
    "tanh": (FLOATS, torch.tanh, "Tanh", SINGLE),
    "gelu": (FLOATS, functional.gelu, "Gelu", SINGLE),
    "fast_gelu": (FLOATS, lambda x: functional.gelu(x, approximate="tanh"), "Gelu", SINGLE),
}
BINARY = {
    "add": (ALL, torch.add, "Add", WIDE),
    "sub": (NUMBERS, torch.sub, "Sub", WIDE),
    "mul": (ALL, torch.mul, "Mul", WIDE),
    "div": (NUMBERS, divide, "Div", WIDE),
    "mod": (NUMBERS, torch.fmod, "Mod", ["int32", *SINGLE]),
    "pow": (NUMBERS, torch.pow, "Pow", SINGLE),
    "min": (ALL, torch.minimum, "Min", WIDE),
    "max": (ALL, torch.maximum, "Max", WIDE),
    "equal": (ALL, torch.eq, "Equal", BOOL + WIDE),
    "less": (ALL, torch.lt, "Less", WIDE),
    "less_or_equal": (ALL, torch.le, "LessOrEqual", WIDE),
    "greater": (ALL, torch.gt, "Greater", WIDE),
    "greater_or_equal": (ALL, torch.ge, "GreaterOrEqual", WIDE),
    "logical_and": (BOOL, torch.logical_and, "And", BOOL),
    "logical_or": (BOOL, torch.logical_or, "Or", BOOL),
    "logical_xor": (BOOL, torch.logical_xor, "Xor", BOOL),
}
ONNX_ATTRIBUTES = {"fast_gelu": {"approximate": "tanh"}, "mod": {"fmod": 1}}
GRADIENTS = {
    "relu_grad": ("x", lambda dy, x: aten.threshold_backward(dy, x, 0)),
    "gelu_grad": ("x", aten.gelu_backward),
    "fast_gelu_grad": ("x", lambda dy, x: aten.gelu_backward(dy, x, approximate="tanh")),
    "sigmoid_grad": ("y", aten.sigmoid_backward),
    "tanh_grad": ("y", aten.tanh_backward),
    "leaky_relu_grad": ("y", lambda dy, y: aten.leaky_relu_backward(dy, y, 0.01, True)),
}


def with_peers(table):
    for op, (dtypes, function, op_type, onnx_dtypes) in table.items():
        yield pytest.param(op, dtypes, in_torch(function), id=f"{op}-pytorch")
        peer = in_onnxruntime(op_type, **ONNX_ATTRIBUTES.get(op, {}))
        yield pytest.param(op, onnx_dtypes, peer, id=f"{op}-onnxruntime")


def replaced(x, condition, value):
    return np.where(condition, np.array(value).astype(x.dtype), x)


def comparable(op, x):
    """Leaves out the values on which the op reference says that sparseops differs."""
    if op in ("sign", "relu_grad"):
        return replaced(x, x != x, 3)
    if "gelu" in op:
        return replaced(x, abs(x.astype(float)) > 1e9, 3)
    return x


@pytest.fixture(autouse=True)
def quiet_overflow():
    with np.errstate(all="ignore"):
        yield


@pytest.mark.parametrize(("op", "dtypes", "peer"), list(with_peers(UNARY)))
def test_unary_ops_agree(client, rng, op, dtypes, peer):
    for dtype in dtypes:
        for shape in SHAPES:
            x = comparable(op, sample(rng, dtype, shape))
            assert_agree(getattr(client.ops, op)(x=x), peer(x))


@pytest.mark.parametrize(("op", "dtypes", "peer"), list(with_peers(BINARY)))
def test_binary_ops_agree(client, rng, op, dtypes, peer):
    for dtype in dtypes:
        for a_shape, b_shape in SHAPE_PAIRS:
            a, b = sample(rng, dtype, a_shape), sample(rng, dtype, b_shape)
            if op in ("div", "mod") and dtype in INTEGERS:
                # The peers can trap on the lowest integer divided by -1.
                b = replaced(b, (b == 0) | (b == -1), 7)
            if op == "mod" and dtype in FLOATS:
                # PyTorch gives NaN where a / b overflows.
                a = replaced(a, np.isfinite(a) & (abs(a) > 1e4), 7)
                b = replaced(b, (b != 0) & (abs(b) < 1e-4), 7)
            attributes = {"fmod": True} if op == "mod" else {}
            assert_agree(getattr(client.ops, op)(a=a, b=b, **attributes), peer(a, b))


@pytest.mark.parametrize("op", GRADIENTS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_gradients_agree_with_pytorch(client, rng, op, dtype):
    name, function = GRADIENTS[op]
    for shape in SHAPES:
        dy = np.asarray(rng.uniform(-1, 1, shape)).astype(dtype)
        at = comparable(op, sample(rng, dtype, shape))
        if op in ("sigmoid_grad", "tanh_grad"):
            at = in_torch(getattr(torch, op.removesuffix("_grad")))(at)
        assert_agree(getattr(client.ops, op)(dy=dy, **{name: at}), in_torch(function)(dy, at))


@pytest.mark.parametrize("op", ["add", "sub"])
@pytest.mark.parametrize("dtype", NUMBERS)
def test_alpha_agrees_with_pytorch(client, rng, op, dtype):
    alpha = 3 if dtype in INTEGERS else 0.25
    a, b = sample(rng, dtype, (9, 31)), sample(rng, dtype, (31,))
    peer = in_torch(lambda a, b: getattr(torch, op)(a, b, alpha=alpha))
    assert_agree(getattr(client.ops, op)(a=a, b=b, alpha=alpha), peer(a, b))


@pytest.mark.parametrize("op", ["complex_mul", "complex_mul_conj"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_complex_products_agree_with_pytorch(client, rng, op, dtype):
    for shapes in SHAPE_PAIRS:
        a, b = (rng.uniform(-2, 2, (*shape, 2)).astype(dtype) for shape in shapes)
        if a.size and b.size:  # PyTorch cannot view an empty NumPy array as complex
            expected = in_torch(complex_product(op.endswith("conj")))(a, b)
            assert_agree(getattr(client.ops, op)(a=a, b=b), expected)


@pytest.mark.parametrize("dtype", SINGLE)
def test_prelu_agrees_with_onnxruntime(client, rng, dtype):
    for shape in [(), (33,), (5, 1), (3, 5, 33)]:
        a, b = sample(rng, dtype, (3, 5, 33)), sample(rng, dtype, shape)
        assert_agree(client.ops.prelu(a=a, b=b), in_onnxruntime("PRelu")(a, b))


@pytest.mark.parametrize("dtype", ALL)
def test_where_agrees_with_pytorch(client, rng, dtype):
    for a_shape, b_shape in SHAPE_PAIRS:
        condition = sample(rng, "bool", b_shape)
        a, b = sample(rng, dtype, a_shape), sample(rng, dtype, b_shape)
        expected = in_torch(torch.where)(condition, a, b)
        assert_agree(client.ops.where(condition=condition, a=a, b=b), expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_results_larger_than_the_cache_are_whole(client, rng, dtype):
    """The CPU writes these with other instructions, but only where a tile is aligned."""
    width = 4099
    rows = (33 << 20) // (width * np.dtype(dtype).itemsize)
    a, b = (rng.integers(0, 100, shape).astype(dtype) for shape in [(rows, 1), (width,)])
    assert np.array_equal(widened(client.ops.add(a=a, b=b, device="cpu")), widened(a) + widened(b))


@pytest.mark.parametrize("to", ALL)
def test_cast_agrees_with_pytorch(client, rng, to):
    for dtype in ALL:
        x = sample(rng, dtype, (1031,))
        if dtype in FLOATS and to in INTEGERS:  # out of range, PyTorch's result is undefined
            wide, info = x.astype(float), np.iinfo(to)
            x = replaced(x, ~((wide >= info.min) & (wide < info.max)), 3)
        expected = torch.from_numpy(widened(x)).to(getattr(torch, to))
        expected = expected.float().numpy().astype(to) if to == "bfloat16" else expected.numpy()
        actual = client.ops.cast(x=x, to=to)
        assert actual.dtype.name == to
        np.testing.assert_array_equal(widened(actual), widened(expected))
