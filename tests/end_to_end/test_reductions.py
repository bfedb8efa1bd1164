"""The reductions and top_k against ONNX Runtime and PyTorch."""

import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper

KINDS = ["sum", "mean", "prod", "max", "min", "l1", "l2", "sum_square", "log_sum", "log_sum_exp"]
SHAPES = [(), (5,), (3, 37), (41, 3), (2, 1, 17, 3), (4, 0), (0, 3, 2)]


def run_onnx(op_type, inputs, outputs=1, **attributes):
    names = [f"y{i}" for i in range(outputs)]
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
        for name, x in inputs.items()
    ]
    node = helper.make_node(op_type, list(inputs), names, **attributes)
    results = [helper.make_empty_tensor_value_info(name) for name in names]
    graph = helper.make_graph([node], op_type, declared, results)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, inputs)


def draw_axes(rng, rank):
    """Any set of axes in any order, some counted from the end."""
    axes = rng.permutation(rank)[: rng.integers(0, rank + 1)]
    return axes - rank * rng.integers(0, 2, len(axes))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("kind", KINDS)
def test_reductions_match_onnx_runtime(client, rng, kind, dtype):
    op_type = "Reduce" + kind.title().replace("_", "")
    is_float = dtype.startswith("float")
    for shape in SHAPES * 3:
        x = np.asarray(rng.uniform(0.5, 1.5, shape) if is_float else rng.integers(1, 9, shape))
        if not is_float and kind == "prod":
            x = np.where(rng.random(shape) < 0.1, x, 1)
        if x.size == 0 and (kind == "mean" or not is_float):
            continue  # ONNX leaves a mean of nothing, and infinity as an integer, undefined
        inputs = {"x": x.astype(dtype), "axes": draw_axes(rng, len(shape))}
        attributes = {name: rng.random() < 0.5 for name in ("keepdims", "noop_with_empty_axes")}
        if kind == "log_sum_exp" and not is_float:  # ONNX Runtime truncates every exponential
            (expected,) = run_onnx(op_type, inputs | {"x": x.astype(float)}, **attributes)
            expected = expected.astype(dtype)
        else:
            (expected,) = run_onnx(op_type, inputs, **attributes)
        actual = getattr(client.ops, f"reduce_{kind}")(**inputs, **attributes)
        assert_allclose(
            actual,
            expected,
            1e-5,
            1e-6,
            err_msg=f"{shape} {inputs['axes']} {attributes}",
            strict=True,
        )


TORCH_REDUCTIONS = {
    "sum": torch.sum,
    "mean": torch.mean,
    "prod": torch.prod,
    "max": torch.amax,
    "min": torch.amin,
    "l1": lambda x, axis: x.abs().sum(axis),
    "l2": lambda x, axis: x.square().sum(axis).sqrt(),
    "sum_square": lambda x, axis: x.square().sum(axis),
    "log_sum": lambda x, axis: x.sum(axis).log(),
    "log_sum_exp": torch.logsumexp,
}


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 2e-3), ("float32", 1e-5)])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("axis", [0, 1])
def test_nan_and_infinities_reduce_as_in_torch(client, rng, dtype, tolerance, kind, axis):
    shape = (45, 67)
    odd = rng.choice([np.nan, np.inf, -np.inf, 0], shape)
    x = np.where(rng.random(shape) < 0.03, odd, rng.uniform(0.5, 1.5, shape)).astype(dtype)
    expected = TORCH_REDUCTIONS[kind](torch.tensor(x).double(), axis)
    actual = getattr(client.ops, f"reduce_{kind}")(x, [axis], keepdims=False)
    assert_allclose(actual, expected, tolerance, tolerance)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize("kind", ["sum", "prod", "max", "min", "l1", "sum_square"])
def test_extreme_integers_wrap_as_in_torch(client, rng, dtype, kind):
    limits = np.iinfo(dtype)
    x = rng.integers(limits.min, limits.max, (6, 1500), dtype) | 1
    x[0, :2] = limits.min, limits.max
    for axis in (0, 1):
        expected = TORCH_REDUCTIONS[kind](torch.tensor(x), axis).numpy().astype(dtype)
        actual = getattr(client.ops, f"reduce_{kind}")(x, [axis], keepdims=False)
        assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("largest", [True, False])
def test_top_k_matches_onnx_runtime(client, rng, dtype, largest):
    for shape in [(1,), (1000,), (3, 333), (50, 3), (2, 19, 5), (0, 4)] * 3:
        axis = int(rng.integers(-len(shape), len(shape)))
        k = int(rng.integers(0, min(shape[axis], 70) + 1))
        x = rng.integers(-40, 40, shape).astype(dtype)  # with many ties
        expected = run_onnx("TopK", {"x": x, "k": np.int64([k])}, 2, axis=axis, largest=largest)
        actual = client.ops.top_k(x, k=k, axis=axis, largest=largest)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("largest", [True, False])
def test_top_k_orders_nan_and_infinities_as_torch_does(client, rng, dtype, largest):
    shape = (30, 301)
    odd = rng.choice([np.nan, np.inf, -np.inf], shape)
    x = np.where(rng.random(shape) < 0.05, odd, rng.standard_normal(shape)).astype(dtype)
    values, indices = client.ops.top_k(x, k=12, largest=largest)
    assert_array_equal(values, torch.topk(torch.tensor(x), 12, largest=largest).values)
    assert_array_equal(np.take_along_axis(x, indices, 1), values, strict=True)
