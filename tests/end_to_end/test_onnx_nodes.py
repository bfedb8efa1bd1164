"""ONNX's own node tests, for every op that the server lists and ONNX has."""

import functools
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.backend.test.loader import load_model_tests

ONNX_OPS = {
    "Abs": "abs",
    "Add": "add",
    "And": "logical_and",
    "Cast": "cast",
    "Ceil": "ceil",
    "Cos": "cos",
    "Div": "div",
    "Equal": "equal",
    "Erf": "erf",
    "Exp": "exp",
    "Floor": "floor",
    "Gelu": "gelu",
    "Gelu/tanh": "fast_gelu",
    "Greater": "greater",
    "GreaterOrEqual": "greater_or_equal",
    "LeakyRelu": "leaky_relu",
    "Less": "less",
    "LessOrEqual": "less_or_equal",
    "Log": "log",
    "Max": "max",
    "Min": "min",
    "Mod": "mod",
    "Mul": "mul",
    "Neg": "neg",
    "Not": "logical_not",
    "Or": "logical_or",
    "PRelu": "prelu",
    "Pow": "pow",
    "Reciprocal": "reciprocal",
    "ReduceL1": "reduce_l1",
    "ReduceL2": "reduce_l2",
    "ReduceLogSum": "reduce_log_sum",
    "ReduceLogSumExp": "reduce_log_sum_exp",
    "ReduceMax": "reduce_max",
    "ReduceMean": "reduce_mean",
    "ReduceMin": "reduce_min",
    "ReduceProd": "reduce_prod",
    "ReduceSum": "reduce_sum",
    "ReduceSumSquare": "reduce_sum_square",
    "Relu": "relu",
    "Reshape": "reshape",
    "Round": "round",
    "Sigmoid": "sigmoid",
    "Sign": "sign",
    "Sin": "sin",
    "Sqrt": "sqrt",
    "Sub": "sub",
    "Tanh": "tanh",
    "TopK": "top_k",
    "Where": "where",
    "Xor": "logical_xor",
}

DTYPES = {"bool", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"}

# top_k always sorts.
IMPLIED = {"sorted"}


def dtype_name(element_type):
    return helper.tensor_dtype_to_np_dtype(element_type).name


@functools.cache
def cases_by_op():
    cases = defaultdict(dict)
    for case in load_model_tests(kind="node"):
        folder = Path(case.model_dir)
        graph = onnx.load(folder / "model.onnx").graph
        # The expanded cases test one op written in terms of others.
        if len(graph.node) != 1 or "_expanded" in case.name:
            continue
        (node,) = graph.node
        attributes = {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}
        variant = "/tanh" if attributes.pop("approximate", None) == b"tanh" else ""
        op = ONNX_OPS.get(node.op_type + variant)
        tensors = [*graph.input, *graph.output]
        if op and {dtype_name(entry.type.tensor_type.elem_type) for entry in tensors} <= DTYPES:
            cases[op][case.name] = folder / "test_data_set_0", attributes
    return cases


def load(folder, kind):
    paths = sorted(folder.glob(f"{kind}_*.pb"))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def run(client, op, inputs, attributes):
    """Calls the op that the server describes as `op` with an ONNX node's arguments."""
    attributes = {name: value for name, value in attributes.items() if name not in IMPLIED}
    if op["name"] == "cast":
        attributes["to"] = dtype_name(attributes["to"])
    if op["name"] == "top_k":
        attributes["k"] = inputs.pop().item()
    for setting in op["attributes"]:
        if setting["type"] == "bool" and setting["name"] in attributes:
            attributes[setting["name"]] = bool(attributes[setting["name"]])

    def call(*arrays):
        names = [entry["name"] for entry in op["inputs"]][: len(arrays)]
        named = dict(zip(names, arrays, strict=True))
        return getattr(client.ops, op["name"])(**named, **attributes)

    # ONNX's Min and Max take any number of inputs.
    if op["name"] in ("min", "max"):
        return [functools.reduce(call, inputs, inputs[0])]
    result = call(*inputs)
    return result if isinstance(result, tuple) else [result]


def matches(actual, expected):
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return False
    if expected.dtype.kind in "biu":
        return np.array_equal(actual, expected)
    # ONNX's own tolerance.
    return np.allclose(actual.astype(float), expected.astype(float), 1e-3, 1e-7, equal_nan=True)


@pytest.mark.parametrize("name", ONNX_OPS.values())
def test_onnx_cases_pass(client, name):
    op = next(op for op in client._native.list_ops() if op["name"] == name)
    cases = cases_by_op()[name]
    assert cases

    failed = set()
    for case, (folder, attributes) in cases.items():
        outputs = run(client, op, load(folder, "input"), attributes)
        if not all(matches(*pair) for pair in zip(outputs, load(folder, "output"), strict=True)):
            failed.add(case)
    assert not failed
