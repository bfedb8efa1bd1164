"""What the Python client accepts as an argument, and what it says of the rest."""

import pickle

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import sparseops as so

DTYPES = ["uint8", "int32", "int64", "float16", ml_dtypes.bfloat16, "float32", "float64"]


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "keys",
    [
        [3, 1],
        (3, 1),
        range(3, 0, -2),
        [np.uint64(3), np.int64(1)],
        *(
            np.array([3, 1], dtype)
            for dtype in ["i1", "u1", "u2", "i4", "u4", "i8", "u8", ">i4", ">i8", ">u8", "O"]
        ),
        np.array([3, 1], np.dtype("i8").newbyteorder("<")),
        np.array([1, 2, 3])[::-2],
        unaligned(np.array([3, 1])),
        torch.tensor([3, 0, 1])[::2],
        torch.tensor([3, 1], dtype=torch.int32),
    ],
    ids=lambda keys: f"{type(keys).__name__}-{getattr(keys, 'dtype', '')}",
)
def test_forms_of_keys(client, table, w, keys):
    assert_array_equal(client.lookup(table, keys), w[[3, 1]], strict=True)


def test_every_64_bit_pattern_is_a_key(client):
    client.create_table("t", dim=1)
    keys = [0, 1, 2**63 - 1, 2**63, 2**63 + 1, 2**64 - 1]
    rows = [[float(i + 1)] for i in range(6)]
    client.write("t", keys, rows)
    assert client.read("t", np.uint64(keys)).tolist() == rows
    assert client.read("t", [-1, 2**63 + 1, -(2**63)]).tolist() == [[6], [5], [4]]
    assert client.lookup("t", keys, [6], padding_key=2**64 - 1).tolist() == [[15]]


@pytest.mark.parametrize("wide", [2**31, 2**32 + 1, -1, -(2**32) + 1])
def test_one_wide_key_among_many_narrow_ones_keeps_its_bits(client, wide):
    client.create_table("t", dim=1)
    client.write("t", [1, wide], [[1], [2]])
    assert client.read("t", [1] * 5000 + [wide])[-2:].tolist() == [[1], [2]]


def test_empty_lists(client, table):
    assert client.lookup(table, []).shape == (0, 2)
    assert client.lookup(table, [], []).shape == (0, 2)
    assert client.lookup(table, [], [0], weights=[]).tolist() == [[0, 0]]
    client.delete(table, [])
    client.write(table, [], np.ones((0, 2)))
    client.update(table, [], np.ones((0, 2)))


@pytest.mark.parametrize(
    ("keys", "word"),
    [
        ([1.0], "float"),
        ([2**63, 1.5], "float"),
        (np.float32([1]), "float32"),
        (torch.tensor([1.0]), "float32"),
        ([True], "bool"),
        (np.array([True]), "bool"),
        (b"\1", "1-D"),
        (None, "NoneType"),
        ([2**64], str(2**64)),
        ([-(2**63) - 1], "64 bits"),
        ([1, [1, 2]], "cannot be read"),
        (1, "1-D"),
    ],
)
def test_bad_keys(client, table, refused, keys, word):
    with refused("lookup: keys", word):
        client.lookup(table, keys)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        unaligned,
        lambda w: w.astype(int),
        lambda w: w.astype(">f4"),
        lambda w: w.astype("f2"),
        lambda w: w.astype("f8"),
        lambda w: w.astype(ml_dtypes.bfloat16),
        lambda w: torch.tensor(w, requires_grad=True) * 1,
        lambda w: torch.tensor(w.T, dtype=torch.bfloat16, requires_grad=True).T,
    ],
)
def test_forms_of_floats(client, table, w, convert):
    client.write(table, range(4), convert(2 * w))
    client.update(table, range(4), convert(w))
    assert_array_equal(client.read(table, range(4)), w)
    assert client.lookup(table, [0, 0], [2], weights=convert(w)[0]).tolist() == [[3, 6]]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0,), (2, 3), (1,) * 8])
def test_op_inputs_keep_their_dtype_and_shape(client, dtype, shape):
    result = client.ops.add(np.full(shape, 2, dtype).T, np.full(shape, 3, dtype).T)
    assert_array_equal(result, np.full(shape, 5, dtype).T, strict=True)
    assert result.flags.writeable


def test_op_inputs_from_torch_and_in_either_byte_order(client):
    x = torch.tensor([1.5, 2], dtype=torch.bfloat16, requires_grad=True)
    assert_array_equal(client.ops.mul(x, x), np.array([2.25, 4], ml_dtypes.bfloat16), strict=True)
    big = np.array([1, 2], ">i4")
    assert_array_equal(client.ops.add(big, big), np.int32([2, 4]), strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "uint32", "uint64", "complex64", "object"])
def test_op_inputs_are_never_converted(client, refused, dtype):
    with refused(f"mul: a has dtype {dtype}", "device auto"):
        client.ops.mul(np.ones(2, dtype), np.ones(2, dtype))


def test_settings_may_be_numpy_or_torch_scalars(client, refused):
    for alpha in (np.float32(2), np.int64(2), torch.tensor(2.0), np.array(2)):
        assert client.ops.add([1.0], [1.0], alpha=alpha).tolist() == [3]
    for alpha in ([1], 2**63, "two"):
        with refused("add", "alpha"):
            client.ops.add([1.0], [1.0], alpha=alpha)
    for name, dtype in enumerate([np.float32, torch.float32, np.dtype("f4")]):
        assert client.create_table(str(name), np.int64(2), dtype=dtype).dtype == "float32"


@pytest.mark.parametrize("make", [np.zeros, torch.zeros])
def test_out_receives_the_result(client, table, w, make):
    out = make((2, 2), dtype=np.float32 if make is np.zeros else torch.float32)
    assert client.lookup(table, [3, 1], out=out) is out
    assert_array_equal(out, w[[3, 1]])


@pytest.mark.parametrize(
    "out",
    [
        np.zeros((2, 2)),
        np.zeros((3, 2), np.float32),
        np.zeros(4, np.float32),
        np.zeros((2, 4), np.float32)[:, ::2],
        np.frombuffer(bytes(16), np.float32).reshape(2, 2),
        torch.zeros(2, 2).T,
        [[0, 0], [0, 0]],
    ],
)
def test_a_bad_out_is_refused_and_left_alone(client, table, refused, out):
    with refused("lookup: out"):
        client.lookup(table, [3, 1], out=out)
    assert not np.any(np.asarray(out))


def test_per_feature_arguments_may_be_any_sequence(client, table):
    names, padding = np.array([table, table]), np.array([0, 1])
    result = client.lookup(names, [0, 1, 0, 1], [2, 2], ("sum", "max"), padding_key=padding)
    assert result.tolist() == [[3, -4, 1, 2]]


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda c: c.lookup("w", [0], [1], "avg"), "pooling is 'avg', but must be one of sum, "),
        (lambda c: c.lookup("w", [0], [1], None), "pooling is None"),
        (lambda c: c.lookup("w", [0], [1], ["sum"] * 2), "pooling has 2 entries"),
        (lambda c: c.lookup("w", [0], [1], padding_key=0.0), "padding_key"),
        (lambda c: c.lookup("w", [0], [1], padding_key={"w": 0}), "padding_key is a dict"),
        (lambda c: c.lookup("w", [0], [1.0]), "lengths"),
        (lambda c: c.lookup("w", [0], [1], weights=[1j]), "weights has dtype complex128"),
        (lambda c: c.lookup("w", [0], missing="skip"), "missing is 'skip'"),
        (lambda c: c.lookup("w", [0], [1], "none", out=np.zeros((1, 2), "f4")), "out"),
        (lambda c: c.lookup([0], [0]), "name is of type int"),
        (lambda c: c.lookup({"w"}, [0]), "tables is a set"),
        (lambda c: c.lookup("\ud800", [0]), "not valid Unicode"),
        (lambda c: c.update("w", [0], np.ones((1, 2)), [1], "none"), "grad must be a list"),
        (lambda c: c.update("w", [0], [[1, 1]], lr="1"), "lr is of type str"),
        (lambda c: c.update("w", [0], [[1, 1]], duplicates="last"), "duplicates"),
        (lambda c: c.update("w", [0], [[1, 1]], request_id=1), "request_id"),
        (lambda c: c.write("w", [0], [["a", "b"]]), "write: rows"),
        (lambda c: c.create_table("t", 2.5), "create_table: dim"),
        (lambda c: c.create_table("t", 2, rows=2**63), "rows"),
        (lambda c: c.create_table("t", 2, dtype=3), "dtype"),
        (lambda c: c.create_table("t", 2, optimizer="sgd"), "optimizer is 'sgd'"),
        (lambda c: c.create_table("t", 2, optimizer=so.Sgd), "optimizer is <class"),
        (lambda c: c.create_table("t", 2, init=0), "init is 0"),
        (lambda c: c.create_table("t", 2, init=so.Normal(1, seed=0.5)), "seed"),
        (lambda c: c.ops.add(np.ones((1,) * 9), 1.0), "9 dims"),
        (lambda c: c.with_timeout(-1), "timeout"),
        (lambda c: c.write("w", [0], [[1e39, 0]]), "overflow"),
        (lambda c: c.ops.unique([2**63 + 1, -1]), "do not all fit in an int64"),
        (lambda c: c.create_table("t", 2, ttl=np.timedelta64(5, "ns")), "ttl"),
        (lambda c: c.import_table("w", [[1]], replace="false"), "replace is of type str"),
        (lambda c: so.connect("localhost:1", insecure="false"), "insecure is of type str"),
        (lambda c: so.connect(""), "address"),
        (lambda c: so.connect(50051), "address"),
    ],
)
def test_a_bad_argument_is_named(client, table, refused, call, text):
    with refused(text):
        call(client)


def test_an_error_survives_pickling():
    error = pickle.loads(pickle.dumps(so.Error("UNAVAILABLE", "gone", "id")))
    assert (error.code, str(error), error.request_id) == ("UNAVAILABLE", "gone", "id")
