"""16-bit and quantized rows, and 16-bit replies."""

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from safetensors.numpy import load_file

import sparseops as so

quantized = torch.ops.quantized
PYTORCH = {
    "int8": (quantized.embedding_bag_byte_prepack, quantized.embedding_bag_byte_rowwise_offsets),
    "int4": (quantized.embedding_bag_4bit_prepack, quantized.embedding_bag_4bit_rowwise_offsets),
}
HALVES = {"float16": np.float16, "bfloat16": ml_dtypes.bfloat16}


@pytest.mark.parametrize("dtype", PYTORCH)
@pytest.mark.parametrize("dim", [2, 16, 38, 128])
@pytest.mark.parametrize("weighted", [False, True])
def test_quantized_lookups_match_pytorch(client, tmp_path, rng, dtype, dim, weighted):
    prepack, embedding_bag = PYTORCH[dtype]
    rows = rng.standard_normal((100, dim), np.float32)
    offsets = np.cumsum([0, *rng.integers(6, size=20)])
    keys = rng.integers(100, size=offsets[-1])
    weights = torch.from_numpy(rng.random(len(keys), np.float32)) if weighted else None
    client.import_table("t", rows, dtype=dtype)

    packed = prepack(torch.from_numpy(rows))
    expected = embedding_bag(
        packed,
        torch.from_numpy(keys),
        torch.from_numpy(offsets),
        per_sample_weights=weights,
        include_last_offset=True,
    )
    assert_allclose(client.lookup("t", keys, offsets=offsets, weights=weights), expected, atol=1e-5)
    if dim % 8 == 0:  # other rows are padded to whole words
        client.export_tables("t", tmp_path / "t")
        assert_array_equal(load_file(tmp_path / "t")["t"], packed)


@pytest.mark.parametrize(("dtype", "steps"), [("int8", 255), ("int4", 15)])
def test_quantized_rows_of_odd_dim_can_be_written_but_not_trained(
    client, refused, rng, dtype, steps
):
    rows = rng.standard_normal((10, 7))
    assert client.create_table("t", 7, dtype=dtype).dtype == dtype
    client.write("t", range(10), rows)
    errors = np.abs(client.read("t", range(10)) - rows).max(axis=1)
    assert (errors <= 0.52 * np.ptp(rows, axis=1) / steps).all()
    with refused(dtype, "optimizer"):
        client.create_table("u", 7, dtype=dtype, optimizer=so.Sgd(1))


@pytest.mark.parametrize("dtype", HALVES)
def test_updates_too_small_for_16_bits_add_up(client, dtype):
    client.import_table("t", np.ones((1, 512)), dtype=HALVES[dtype], optimizer=so.Sgd(1))
    for _ in range(200):
        client.update("t", [0], np.full((1, 512), -1e-4))
    assert client.read("t", [0]).mean() == pytest.approx(1.02, abs=0.003)


@pytest.mark.parametrize("dtype", HALVES)
def test_16_bit_replies_are_the_rounded_sums(client, rng, dtype):
    client.import_table("t", rng.standard_normal((10, 9)))
    batch = "t", range(10), [4, 0, 6]
    expected = client.lookup(*batch).astype(HALVES[dtype])
    assert_array_equal(client.lookup(*batch, dtype=dtype), expected, strict=True)

    array = np.empty((3, 9), HALVES[dtype])
    assert client.lookup(*batch, dtype=array.dtype, out=array) is array
    assert_array_equal(array, expected)
    tensor = torch.empty(3, 9, dtype=getattr(torch, dtype))
    assert client.lookup(*batch, dtype=tensor.dtype, out=tensor) is tensor
    assert_array_equal(tensor.float(), expected.astype(np.float32))


def test_a_reply_dtype_that_does_not_fit_is_refused(client, table, refused):
    with refused("lookup: dtype is 'float64'"):
        client.lookup(table, [0], dtype=float)
    for dtype, given in [("float16", np.float32), ("float32", np.float16), ("bfloat16", np.uint16)]:
        with refused("lookup: out"):
            client.lookup(table, [0], dtype=dtype, out=np.zeros((1, 2), given))


def test_a_tensor_of_integers_is_not_filled_with_the_bits_of_floats(client, table, refused):
    with refused("out"):
        client.lookup(table, [0], dtype="bfloat16", out=torch.zeros(1, 2, dtype=torch.uint16))
