"""The sparse, jagged and quantization ops against PyTorch, TensorFlow and FBGEMM."""

import fbgemm_gpu  # noqa: F401  (it registers torch.ops.fbgemm)
import numpy as np
import pytest
import tensorflow as tf
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional

FLOATS = ["float16", "float32", "float64"]
TOLERANCES = {"float16": 2e-3, "float32": 1e-5, "float64": 1e-12}
WIDTHS = [1, 3, 16, 37]
fbgemm, tensor = torch.ops.fbgemm, torch.from_numpy


def assert_close(actual, expected, dtype):
    tolerance = TOLERANCES.get(dtype, 0)
    if tolerance:
        assert_allclose(actual, np.asarray(expected, dtype), tolerance, tolerance, strict=True)
    else:
        assert_array_equal(actual, np.asarray(expected), strict=True)


def draw(rng, shape, dtype, special=0.0):
    """Integers span their whole range, and a share of floats are NaN, infinite or zero."""
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if dtype not in FLOATS:
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    odd = rng.choice([np.nan, np.inf, -np.inf, 0.0], shape)
    return np.where(rng.random(shape) < special, odd, rng.standard_normal(shape)).astype(dtype)


def draw_lengths(rng, count, longest=7):
    lengths = rng.integers(0, longest + 1, count)
    lengths[::4] = 0
    return lengths


def offsets_of(lengths):
    return np.cumsum([0, *lengths], dtype=np.int64)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("dim", WIDTHS)
@pytest.mark.parametrize("mode", ["sum", "weighted", "mean", "max"])
@pytest.mark.parametrize("padding", [None, -2])
def test_embedding_bag_backward_matches_torch(client, rng, dtype, dim, mode, padding):
    offsets = offsets_of(draw_lengths(rng, 13))
    indices = rng.integers(0, 20, offsets[-1])
    weight = draw(rng, (20, dim), dtype).round(1)  # with ties for max
    grad = draw(rng, (13, dim), dtype, special=0.02)
    inputs = [weight, draw(rng, indices.shape, dtype)] if mode == "weighted" else [weight]
    options = {"mode": "sum" if mode == "weighted" else mode, "padding_idx": padding}
    options["include_last_offset"] = True

    rows, *gradients = client.ops.embedding_bag_backward(
        grad, weight, indices, offsets, *inputs[1:], **options
    )
    leaves = [tensor(array).double().requires_grad_() for array in inputs]
    sample_weights = leaves[1] if mode == "weighted" else None
    functional.embedding_bag(
        tensor(indices), leaves[0], tensor(offsets), per_sample_weights=sample_weights, **options
    ).backward(tensor(grad).double())
    assert_array_equal(rows, np.setdiff1d(indices, [18] if padding else []))
    expected = [leaves[0].grad[rows], *(leaf.grad for leaf in leaves[1:])]
    for actual, wanted in zip(gradients, expected, strict=True):
        assert_close(actual, wanted.numpy(), dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("row", [(), (0,), (3,), (37,), (2, 8)])
@pytest.mark.parametrize(
    ("reduce", "fill"), [("sum", 0), ("mean", np.nan), ("max", -np.inf), ("min", np.inf)]
)
def test_segment_reduce_matches_torch(client, rng, dtype, row, reduce, fill):
    lengths = draw_lengths(rng, 14, longest=40)
    data = draw(rng, (lengths.sum(), *row), dtype, special=0.02)
    expected = torch.segment_reduce(tensor(data).double(), reduce, lengths=tensor(lengths))
    for cut in ({"lengths": lengths}, {"offsets": np.int32(offsets_of(lengths))}):
        actual = client.ops.segment_reduce(data, **cut, reduce=reduce, fill=fill)
        assert_close(actual, expected.numpy(), dtype)


@pytest.mark.parametrize("dtype", ["float32", "int32", "int64"])
@pytest.mark.parametrize("batch_size", [0, 1, 5])
def test_segment_sum_csr_matches_fbgemm(client, rng, dtype, batch_size):
    csr_seg = np.int32(offsets_of(draw_lengths(rng, 30)) + 1)
    values = draw(rng, (csr_seg[-1] + 1) * batch_size, dtype, special=0.02)
    expected = fbgemm.segment_sum_csr(batch_size, tensor(csr_seg), tensor(values))
    actual = client.ops.segment_sum_csr(csr_seg, values, batch_size=batch_size)
    assert_close(actual, expected.numpy(), dtype)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float32", "float64"])
@pytest.mark.parametrize("ids_shape", [(), (0,), (60,), (5, 7)])
@pytest.mark.parametrize("row", [(), (0,), (19,), (2, 3)])
def test_unsorted_segment_sum_matches_tensorflow(client, rng, dtype, ids_shape, row):
    ids = rng.integers(-2, 17, ids_shape, np.int32)
    data = draw(rng, ids_shape + row, dtype, special=0.02)
    expected = tf.math.unsorted_segment_sum(data, ids, 17).numpy()
    assert_close(client.ops.unsorted_segment_sum(data, ids, num_segments=17), expected, dtype)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int32", "int64", *FLOATS])
@pytest.mark.parametrize("size", [0, 1, 500])
def test_unique_matches_tensorflow(client, rng, dtype, size):
    x = rng.choice(draw(rng, 60, dtype, special=0.3), size)
    expected = tf.unique_with_counts(x, tf.int64)
    for actual, wanted in zip(client.ops.unique(x), expected, strict=True):
        assert_array_equal(actual, wanted.numpy(), strict=True)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32"])
@pytest.mark.parametrize("shape", [(0,), (1,), (77,), (3, 0), (0, 3), (4, 9)])
@pytest.mark.parametrize("kind", ["inclusive", "exclusive", "complete"])
def test_cumsum_matches_fbgemm(client, rng, dtype, shape, kind):
    x = draw(rng, shape, dtype, special=0.03)
    expected = getattr(fbgemm, f"asynchronous_{kind}_cumsum")(tensor(x))
    assert_close(client.ops.cumsum(x, kind=kind), expected.numpy(), dtype)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float16", "float32"])
@pytest.mark.parametrize(
    ("features", "batch", "kept"), [(5, 9, 8), (4, 1, 2), (3, 0, 3), (3, 4, 0)]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_permute_2d_matches_fbgemm(client, rng, dtype, features, batch, kept, weighted):
    lengths = np.int32(draw_lengths(rng, features * batch)).reshape(features, batch)
    inputs = [rng.integers(0, features, kept, np.int32), lengths]
    inputs.append(draw(rng, lengths.sum(), dtype, special=0.1))
    if weighted:
        inputs.append(draw(rng, lengths.sum(), "float32", special=0.1))
    expected = fbgemm.permute_2D_sparse_data(*map(tensor, inputs))[: 2 + weighted]
    for actual, wanted in zip(client.ops.permute_2d_sparse_data(*inputs), expected, strict=True):
        assert_array_equal(actual, wanted.numpy(), strict=True)


@pytest.mark.parametrize("dtype", ["int32", "int64", "float16", "float32"])
@pytest.mark.parametrize("row", [(), (1,), (3,), (37,)])
@pytest.mark.parametrize(("bags", "max_length"), [(11, 4), (11, 9), (11, 0), (1, 3), (0, 3)])
def test_jagged_ops_match_fbgemm(client, rng, dtype, row, bags, max_length):
    offsets = offsets_of(draw_lengths(rng, bags))
    values = draw(rng, (offsets[-1], *row), dtype, special=0.1)
    dense = fbgemm.jagged_to_padded_dense(tensor(values), [tensor(offsets)], [max_length], -2.5)
    actual = client.ops.jagged_to_padded_dense(
        values, offsets, max_lengths=max_length, padding_value=-2.5
    )
    assert_array_equal(actual, dense.numpy(), strict=True)
    for total in (None, int(offsets[-1]) + 2) if row else ():
        expected, _ = fbgemm.dense_to_jagged(dense, [tensor(offsets)], total)
        jagged = client.ops.dense_to_jagged(actual, offsets, total_L=total)
        assert_array_equal(jagged, expected.numpy(), strict=True)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("dim", [2, 6, 16, 30, 64, 138])
@pytest.mark.parametrize(("bits", "name"), [(8, "byte"), (4, "4bit")])
def test_quantization_is_pytorchs_bit_for_bit(client, rng, dtype, dim, bits, name):
    dim += bits == 8 and dim % 8 != 0  # odd widths
    smallest = -12 if dtype == "float32" else -3
    scales = 10.0 ** rng.integers(smallest, 4, (2, 600, 1))
    x = rng.standard_normal((600, dim)) * scales[0] + rng.standard_normal((600, 1)) * scales[1]
    x[:20] = rng.integers(0, 31, (20, dim))  # ties
    x[20:30] = x[20:30, :1]
    x = x.astype(dtype) + 0  # without negative zeros

    packed = getattr(torch.ops.quantized, f"embedding_bag_{name}_prepack")(tensor(x))
    assert_array_equal(client.ops.quantize_rowwise(x, bits=bits), packed.numpy(), strict=True)
    unpacked = getattr(torch.ops.quantized, f"embedding_bag_{name}_unpack")(packed)
    actual = client.ops.dequantize_rowwise(packed.numpy(), bits=bits)
    assert_array_equal(actual, unpacked.numpy(), strict=True)
