"""Stateless ops on the inputs that have caught out other systems."""

import importlib.util
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparseops as so

f32 = np.float32
NO_INDICES = np.int64([])
ROOT = Path(__file__).parents[2]


def test_generated_methods_and_reference_are_current(server):
    script = "client/python/tools/generate_ops.py"
    spec = importlib.util.spec_from_file_location("generate_ops", ROOT / script)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    files = module.generate(server.address)
    stale = [path.name for path, text in files.items() if path.read_text() != text]
    assert not stale, f"run: build/venv/bin/python {script}"


def test_an_op_without_a_generated_method_is_called_by_keyword(client, monkeypatch, refused):
    monkeypatch.delattr(so.ops.Ops, "sub")
    assert client.ops.sub(a=[7], b=[2], alpha=3, device="cpu").tolist() == [1]
    with refused("sub", "alpah"):
        client.ops.sub(a=[7], b=[2], alpah=3)
    with pytest.raises(AttributeError, match="no op 'subtract'"):
        client.ops.subtract(a=[7], b=[2])


def test_the_reply_says_which_device_ran(client, backend, refused):
    assert client.last_device is None
    client.ops.add([1], [2], device=backend.device)
    assert client.last_device == backend.device
    client.ops.add([1], [2], device="cpu")
    assert client.last_device == "cpu"
    with refused("tpu"):
        client.ops.add([1], [2], device="tpu")


def test_no_segments_give_an_empty_result(client, refused):
    result = client.ops.segment_sum_csr([0], f32([]), batch_size=3)
    assert_array_equal(result, f32([]), strict=True)
    with refused("segment_sum_csr", "csr_seg"):
        client.ops.segment_sum_csr(NO_INDICES, f32([]), batch_size=3)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags_that_are_all_empty_give_zeros(client, w, mode):
    result = client.ops.embedding_bag(w, NO_INDICES, [0, 0, 0], mode=mode)
    assert_array_equal(result, np.zeros((3, 2), f32), strict=True)


@pytest.mark.parametrize("bad", [4, -1, 2**32 + 1])
def test_a_bad_index_is_named(client, refused, w, bad):
    grad, text = w[:2], f"indices[1] = {bad} is not in [0, 4)"
    with refused(f"sparse_apply_ftrl: {text}"):
        client.ops.sparse_apply_ftrl(w, abs(w), w, grad, [1, bad], lr=0.1)
    with refused(f"sparse_apply_keras_momentum: {text}"):
        client.ops.sparse_apply_keras_momentum(w, w, grad, [1, bad], lr=0.1, momentum=0.9)
    with refused(f"embedding_bag: {text}"):
        client.ops.embedding_bag(w, [1, bad], [0])


@pytest.mark.parametrize("op", ["add", "sub", "mul", "div"])
@pytest.mark.parametrize(("a", "b"), [([2, 3], [4]), ([0], [2])])
def test_shapes_that_do_not_broadcast_are_both_named(client, refused, op, a, b):
    with refused(f"{op}: ", str(a), str(b)):
        getattr(client.ops, op)(np.ones(a), np.ones(b))


@pytest.mark.parametrize(
    ("a", "b", "advice"),
    [
        ([True], [False], "xor"),
        ([1.0], [True], "not"),
        ([True], [1.0], "not"),
        ([1.0], [1], "match"),
        (np.int8([1]), np.int8([1]), "int8"),
    ],
)
def test_a_dtype_error_names_the_op_and_device(client, backend, refused, a, b, advice):
    with refused("sub: ", advice, f"device {backend.device}") as error:
        client.ops.sub(a, b, device=backend.device)
    assert "add" not in str(error.value)


@pytest.mark.parametrize(("mode", "first"), [("sum", [4, -2]), ("mean", [2, -1]), ("max", [3, 2])])
def test_an_empty_bag_spoils_no_other(client, w, mode, first):
    result = client.ops.embedding_bag(w, [0, 1, 3], [0, 2, 2, 3], mode=mode)
    assert result.tolist() == [first, [0, 0], [7, 8], [0, 0]]


@pytest.mark.parametrize(
    ("offsets", "words"),
    [
        ([0, 3, 1, 4], ["offsets[2]"]),
        ([0, 5], ["offsets[1]", "4 indices"]),
        ([1, 4], ["offsets[0]"]),
        (NO_INDICES, ["offsets"]),
    ],
)
def test_bad_offsets_are_named(client, refused, w, offsets, words):
    with refused(*words):
        client.ops.embedding_bag(w, [0, 1, 2, 3], offsets, include_last_offset=True)


@pytest.mark.parametrize("csr_seg", [[0, 2, 1, 2], [0, 3], [0, 2**32 + 2], [-1, 2]])
def test_a_bad_csr_seg_is_named(client, refused, csr_seg):
    with refused("csr_seg["):
        client.ops.segment_sum_csr(csr_seg, f32([1, 2]), batch_size=1)


@pytest.mark.parametrize("last", [False, True])
def test_2d_indices_keep_every_bag(client, w, last):
    result = client.ops.embedding_bag(w, [[0, 1], [2, 3]], mode="sum", include_last_offset=last)
    assert result.tolist() == [[4, -2], [2, 14]]


def test_a_strided_weight_is_read_by_its_strides(client, w):
    assert client.ops.embedding_bag(w[:, 0:1], [1, 2], [0], mode="sum").tolist() == [[-2]]
    assert client.ops.embedding_bag(w.T, [0, 1], [0], mode="sum").tolist() == [[3, -1, 1, 15]]


def test_every_gradient_of_a_repeated_index_counts(client):
    var, grad, indices = f32([10]), f32([1, 3]), [0, 0]
    assert client.ops.sparse_apply_sgd(var, grad, indices, lr=0.5).tolist() == [8]
    arguments = (var, f32([0]), grad, indices)
    assert_allclose(client.ops.sparse_apply_adagrad(*arguments, lr=1, epsilon=0), [[9], [16]])
    in_order = client.ops.sparse_apply_adagrad(*arguments, lr=1, epsilon=0, duplicates="in_order")
    assert_allclose(in_order, [[8.051317], [10]], rtol=1e-6)


@pytest.mark.parametrize("lr", [0, float("nan")])
def test_ftrl_refuses_a_rate_it_cannot_divide_by(client, refused, w, lr):
    with refused("lr = "):
        client.ops.sparse_apply_ftrl(w, abs(w), w, w[:1], [0], lr=lr)


def test_stateless_ftrl_computes_weights_from_its_slots(client):
    var, accum, linear = f32([[3, 3], [5, 5]]), np.full((2, 2), 9, f32), np.zeros((2, 2), f32)
    result = client.ops.sparse_apply_ftrl(var, accum, linear, f32([[0, 4]]), [0], lr=1)
    assert_allclose(result, [[[0, 0.4], [5, 5]], [[9, 25], [9, 9]], [[0, -2], [0, 0]]], rtol=1e-6)
    zero = f32([0])
    assert_array_equal(client.ops.sparse_apply_ftrl(f32([3]), zero, zero, zero, [0], lr=1), 0)


def test_ftrl_shrinkage_stays_out_of_the_accumulator(client):
    inputs = f32([[2], [9], [0], [4]])
    result = client.ops.sparse_apply_ftrl(*inputs, [0], lr=1, l2_shrinkage=0.5)
    assert_allclose(result, [[-0.4], [25], [2]], rtol=1e-6)


def test_axes_of_size_zero_broadcast(client):
    assert client.ops.add(np.ones((0, 3)), np.ones((1, 3))).shape == (0, 3)
    assert client.ops.mul(np.ones((2, 0)), np.ones((2, 1))).shape == (2, 0)


def test_integer_division_never_traps(client, refused):
    with refused("b[1]"):
        client.ops.div(np.int32([6, 7]), np.int32([3, 0]))
    assert client.ops.div(np.int32([-(2**31)]), np.int32([-1])).tolist() == [-(2**31)]


def test_messages_may_exceed_grpcs_default_limit(client):
    assert_array_equal(client.ops.add(np.ones(1_100_000, f32), f32(1)), np.full(1_100_000, 2))
    rows = client.ops.embedding_bag(np.ones((1, 1000), f32), np.zeros((1100, 1), int))
    assert_array_equal(rows, np.ones((1100, 1000)))


def test_a_reply_over_the_limit_is_refused_before_it_is_computed(client, refused):
    with refused(str(4 * 10**10), "--max-message-size", code="RESOURCE_EXHAUSTED"):
        client.ops.add(np.ones((10**5, 1), f32), np.ones(10**5, f32))
