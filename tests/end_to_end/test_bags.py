"""Keys that come as bags, without `lengths`."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from numpy.testing import assert_array_equal

import sparseops as so

BAGS = [[], [3, 1], [0], [2, 2, 1]]
FORMS = {
    "lists": lambda bags: bags,
    "arrays": lambda bags: [np.array(bag) for bag in bags],
    "arrow": pa.array,
    "slice": lambda bags: pa.array([bags[-1], None, *bags, bags[-1]])[2:-1],
    "chunks": lambda bags: pa.chunked_array([pa.array(bags)[:2], pa.array(bags)[2:]]),
    "pandas": pd.Series,
    "pandas from arrow": lambda bags: pa.array(bags).to_pandas(),
    "pandas of arrow": lambda bags: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(bags))),
    "polars": lambda bags: pl.from_arrow(pa.array(bags)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("key", [int, str])
def test_lists(client, w, form, key):
    ids = [key(i) for i in range(4)]
    client.import_table("t", w, keys=ids, optimizer=so.Sgd(lr=1))
    bags = form([list(map(key, bag)) for bag in BAGS])
    weights = form([[k + 0.5 for k in bag] for bag in BAGS])
    counts = np.float32([np.bincount(np.int64(bag), minlength=4) for bag in BAGS])
    assert_array_equal(client.lookup("t", bags), counts @ w)
    assert_array_equal(client.lookup("t", bags, weights=weights), counts * (np.arange(4) + 0.5) @ w)
    assert_array_equal(client.lookup(["t", "t"], [bags, bags]), np.tile(counts @ w, 2))
    client.update("t", bags, w)
    assert_array_equal(client.read("t", ids), w - counts.T @ w)


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        np.asfortranarray,
        torch.tensor,
        pd.DataFrame,
        lambda bags: pa.array([[0, 0, 0], *bags], pa.list_(pa.uint8(), 3))[1:],
    ],
)
def test_rectangles(client, table, w, form):
    keys = [[3, 1, 0], [2, 0, 0]]
    assert_array_equal(client.lookup(table, form(keys), pooling="max"), w[keys].max(1))
    assert_array_equal(client.lookup(table, form(keys), padding_key=0), [w[3] + w[1], w[2]])
    weighed = client.futures.lookup(table, form(keys), weights=np.float32(keys)).result()
    assert_array_equal(weighed, [3 * w[3] + w[1], 2 * w[2]])


def test_several_tables(client, table, w):
    keys = np.array([[[0, 1], [2, 3], [1, 1]], [[3, 3], [0, 2], [1, 0]]])
    assert_array_equal(client.lookup([table] * 2, keys), np.hstack(w[keys].sum(2)))
    assert_array_equal(client.lookup([table] * 2, keys.reshape(4, 3)).shape, (2, 4))
    assert_array_equal(client.lookup(table, np.zeros((2, 0), int)), np.zeros((2, 2)))


def test_a_rectangle_of_strings(client, w):
    client.import_table("t", w, keys=list("abcd"))
    assert_array_equal(client.lookup("t", np.array([["a", "d"]])), [w[0] + w[3]])


@pytest.mark.parametrize("form", [list, pa.array, pd.Series, pl.Series])
def test_a_null_is_named(client, table, refused, form):
    with refused("keys has a missing value", "position [2]"):
        client.lookup(table, form([[1], [], None]))
    with refused("keys has a missing value", "position [2, 1]"):
        client.lookup(table, form([[1], [], [0, None]]))


def test_bags_that_do_not_fit(client, table, refused, w):
    with refused("weights has bags of other lengths"):
        client.lookup(table, [[1], [2, 3]], weights=[[1, 1], [1]])
    with refused("single value at position [1]"):
        client.lookup(table, [["a"], "bc"])
    with refused("may be bags or a key for each table"):
        client.lookup([table] * 2, np.zeros((4, 2), int))
    with refused("as many bags for table 1"):
        client.lookup([table] * 2, [[[1]], [[1], [2], [3]]])
    with refused("bags for 2 tables, but there are 1"):
        client.lookup(table, np.zeros((2, 2, 2), int))
    with refused("grad has an index in another order"):
        client.update(table, pd.Series([[0], [1]], ["a", "b"]), pd.DataFrame(w[:2], ["b", "a"]))
