"""Arguments that hold more than their values: an index, nulls or a mask."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_array_equal

import sparseops as so
import sparseops.torch as sot


@pytest.mark.parametrize("dtype", ["float64", "Float32", "Int64"])
@pytest.mark.parametrize("index", [[1, 0], [7, -3], ["b", "a"], np.uint64([2**64 - 1, 0])], ids=str)
def test_a_frames_index_holds_its_keys(client, index, dtype):
    frame = pd.DataFrame({"u": [20, 10], "v": [2, 1]}, index, dtype=dtype)
    assert client.import_table("t", frame).info.rows is None
    assert client.lookup("t", index[::-1]).tolist() == [[10, 1], [20, 2]]


def test_a_frame_in_order_makes_a_fixed_table(client, w):
    assert client.import_table("t", pd.DataFrame(w, [0, 1, 2, 3])).info.rows == 4
    assert_array_equal(client.read("t", range(4)), w)


def test_a_shuffled_frame_of_many_blocks(client, rng):
    rows = rng.standard_normal((20_001, 19), np.float32)
    client.import_table("t", pd.DataFrame(rows).sample(frac=1, random_state=0))
    assert_array_equal(client.read("t", range(len(rows))), rows)


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (pd.DataFrame({"v": [1.0, 2.0]}, [3, 3]), "3 more than once"),
        (pd.DataFrame({"v": [1.0, 2.0]}, [0.5, 1]), "an index that holds no keys"),
        (pd.DataFrame({"v": [1.0, 2.0]}, [[1, 1], [1, 2]]), "an index that holds no keys"),
        (pd.DataFrame({"v": [1.0, 2.0]}, ["a", None]), "position [1]"),
        (pd.DataFrame({"v": [1.0, 2.0], "age": [7, 9]}), "keys='age'"),
        (pd.DataFrame({"v": [1.0, None]}, dtype="Float32"), "position [1, 0]"),
        (np.ma.masked_equal([[1.0], [2.0]], 2), "position [1, 0]"),
    ],
)
def test_a_source_that_would_lose_something_is_refused(client, refused, frame, words):
    with refused("import_table: source", words):
        client.import_table("t", frame)
    assert client.tables() == []


@pytest.mark.parametrize(
    "keys",
    [
        pd.Series([1, None], dtype="Int64"),
        pd.array([1, None], "UInt8"),
        pd.Series([1, None]),
        pd.Series([1, None], dtype="category"),
        pd.Series(["a", None]),
        [1, None],
        [1, pd.NA],
        np.ma.masked_equal([1, 2], 2),
    ],
)
def test_a_missing_key_is_named(client, table, refused, keys):
    with refused("lookup: keys has a missing value", "position [1]"):
        client.lookup(table, keys)


@pytest.mark.parametrize(
    "values", [pd.Series([1, None], dtype="Float32"), np.ma.masked_equal(np.float32([1, 2]), 2)]
)
def test_a_missing_number_is_named(client, table, refused, values):
    identity = so.program(lambda p, x: -x)
    for call in (
        lambda: client.lookup(table, [0, 1], [2], weights=values),
        lambda: client.write(table, [0], [values]),
        lambda: client.ops.neg(values),
        lambda: client.run(identity, values),
    ):
        with refused("missing value", "position [1]"):
            call()


def test_complete_columns_are_read_by_position(client, table, w):
    for keys in pd.Series([3, 1], [9, 4], "Int64"), pd.Index([3, 1]), np.ma.array([3, 1]):
        assert_array_equal(client.lookup(table, keys), w[[3, 1]])
    assert np.isnan(client.ops.neg(pd.Series([np.nan])))


def test_rows_whose_index_contradicts_their_keys_are_refused(client, table, refused, w):
    frame = pd.DataFrame([[20.0, 2], [10.0, 1]], [1, 0])
    for keys in [0, 1], pd.Series([2, 3]):
        with refused("write: rows has an index in another order"):
            client.write(table, keys, frame)
    assert_array_equal(client.read(table, range(4)), w)
    client.write(table, frame.index, frame)
    client.write(table, pd.Series([2, 3], frame.index), frame)
    assert client.read(table, range(4))[:, 0].tolist() == [10, 20, 20, 10]
    client.write(table, [1, 0], frame.reset_index(drop=True) + 1)
    assert client.read(table, [0, 1])[:, 0].tolist() == [11, 21]


@pytest.mark.parametrize(
    ("keys", "weight", "words"),
    [
        ([7, 7], [[1.0], [2.0]], "key 7 more than once"),
        ([7.0, 8.0], [[1.0], [2.0]], "only integers"),
        ([[7], [8]], [[1.0], [2.0]], "1-D"),
        ([7, 8], [[1.0], [np.nan]], "row 1"),
    ],
)
def test_a_bad_state_dict_changes_nothing(client, refused, keys, weight, words):
    bag = sot.EmbeddingBag(None, 1, client=client, table="t", optimizer=None)
    client.write("t", [1], [[10]])
    with refused("load_state_dict", words):
        bag.load_state_dict({"keys": torch.tensor(keys), "weight": torch.tensor(weight)})
    assert client.read("t", [1], missing="error") == 10
    assert client.table_info("t").size == 1
