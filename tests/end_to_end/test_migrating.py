"""What docs/migrating.md says of other frameworks, against those frameworks."""

import re
import warnings
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
import torch
from numpy.testing import assert_allclose, assert_array_equal

import sparseops as so

with warnings.catch_warnings(action="ignore"):
    import torchrec.optim
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as fbgemm

PAGE = (Path(__file__).parents[2] / "docs/migrating.md").read_text()
OPTIMIZERS = re.findall(r"^\| `(.+?)` \| `(so\..+?)` \|(.*)\|$", PAGE, re.MULTILINE)
START = np.float32([[0, 0, 0, 0], [1, -1, 2, 0], [-2, 1, 0, 1]]) / 1000


@pytest.fixture(scope="module")
def server():
    with so.serve(ephemeral=True) as server:
        yield server


def fused(start, kind):
    where = fbgemm.EmbeddingLocation.HOST, fbgemm.ComputeDevice.CPU
    module = fbgemm.SplitTableBatchedEmbeddingBagsCodegen(
        [(*START.shape, *where)], optimizer=fbgemm.OptimType[kind]
    )
    module.split_embedding_weights()[0].copy_(torch.from_numpy(start))
    return module


def train_there(source, steps, start=START):
    """The rows after the optimizer that `source` makes has had each step's keys and gradients."""
    weight, variable = torch.nn.Parameter(torch.tensor(start)), tf.Variable(start)
    names = {"keras": keras, "tf": tf, "torchrec": torchrec, "parameters": [weight]}
    optimizer = eval(source, names | {"fused": lambda kind: fused(start, kind)})
    for keys, grad in steps:
        if source.startswith("fused"):
            optimizer(torch.tensor(keys), torch.arange(len(keys) + 1)).backward(torch.tensor(grad))
        elif source.startswith("torchrec"):
            optimizer.zero_grad()
            weight[keys].backward(torch.tensor(grad))
            optimizer.step()
        else:
            slices = tf.IndexedSlices(tf.constant(grad), tf.constant(keys), variable.shape)
            optimizer.apply_gradients([(slices, variable)])
    if source.startswith("fused"):
        return optimizer.split_embedding_weights()[0].numpy()
    return weight.detach().numpy() if source.startswith("torchrec") else variable.numpy()


def train_here(client, optimizer, steps, start=START):
    client.import_table("t", start, optimizer=optimizer, replace=True)
    for keys, grad in steps:
        client.update("t", keys, grad)
    return client.read("t", range(len(START)))


def test_the_page_has_its_optimizers():
    assert len(OPTIMIZERS) == PAGE.count("| `so.") > 0


@pytest.mark.parametrize(("theirs", "ours", "note"), OPTIMIZERS, ids=[row[0] for row in OPTIMIZERS])
def test_an_optimizer_is_the_same_here(client, rng, theirs, ours, note):
    optimizer = eval(ours, {"so": so})
    scales = np.float32([[1e-8], [0.01], [1]])  # the smallest shows any difference in eps
    steps = [([0, 1, 2], rng.standard_normal(START.shape, np.float32) * scales) for _ in range(4)]

    def agree(optimizer, steps, start=0 * START):
        here, there = train_here(client, optimizer, steps, start), train_there(theirs, steps, start)
        return np.allclose(here, there, rtol=1e-3, atol=1e-8)

    assert agree(optimizer, steps)
    assert agree(optimizer, steps, START) == ("Starting weights" not in note)
    needed = {"momentum": 0.9} if isinstance(optimizer, so.Momentum) else {}
    assert agree(type(optimizer)(optimizer.lr, **needed), steps) == ("Our" not in note)
    assert agree(optimizer, [*steps, ([1], steps[0][1][:1])]) == ("Unused rows" not in note)


def test_adagrads_first_step_is_twenty_times_kerass(client):
    steps = [([0], np.full((1, 4), 0.016, np.float32))]
    ours = train_here(client, so.Adagrad(0.001), steps)[0]
    assert_allclose(ours / train_there("keras.optimizers.Adagrad()", steps)[0], 20, rtol=0.02)


def test_tensorflows_lookups_take_the_mean_and_drop_negative_ids(client):
    client.import_table("t", START, pooling="mean", padding_key=-1)
    for lookup, ids in (
        (tf.nn.embedding_lookup_sparse, [1, 2]),
        (tf.nn.safe_embedding_lookup_sparse, [1, -1, 2]),
    ):
        expected = lookup(tf.constant(START), tf.ragged.constant([ids], tf.int64).to_sparse(), None)
        assert_allclose(client.lookup("t", ids, [len(ids)]), expected)


def test_kerass_embedding_starts_uniform():
    init = keras.layers.Embedding(2, 2).embeddings_initializer
    assert (type(init), init.minval, init.maxval) == (keras.initializers.RandomUniform, -0.05, 0.05)


def test_fbgemm_reads_row_0_for_a_bad_index(client, refused):
    module = fused(START, "EXACT_SGD")
    module.split_embedding_weights()[0][0] = 7
    assert_array_equal(module(torch.tensor([9]), torch.tensor([0, 1])).detach(), [[7] * 4])
    client.import_table("t", START)
    with refused("9 is not in [0, 3)"):
        client.lookup("t", [9], [1])
