"""Table lookups and updates against PyTorch and TensorFlow."""

import dataclasses
import itertools

import numpy as np
import pytest
import tensorflow as tf
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional

import sparseops as so

ROWS, BAGS = 30, 12


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


@pytest.fixture(params=["fixed", "keyed"])
def create(request, client, rng):
    """Creates a table of random rows, and returns them."""

    def create(name, dim, optimizer=None):
        client.create_table(
            name, dim, ROWS if request.param == "fixed" else None, optimizer=optimizer
        )
        rows = rng.standard_normal((ROWS, dim), np.float32)
        client.write(name, range(ROWS), rows)
        return rows

    return create


def random_bags(rng):
    lengths = rng.integers(0, 6, BAGS)
    lengths[[0, 5, -1]] = 0
    return rng.integers(0, ROWS, lengths.sum()), lengths


def torch_pool(rows, keys, lengths, mode, **options):
    keys, starts = torch.tensor(keys), torch.tensor(np.cumsum(lengths) - lengths)
    if mode == "none":
        return functional.embedding(keys, rows, **options)
    return functional.embedding_bag(keys, rows, starts, mode=mode, **options)


@pytest.mark.parametrize("dim", [1, 7, 64, 131])
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("padded", [False, True])
def test_lookup_matches_torch(client, create, rng, dim, mode, padded):
    rows = torch.tensor(create("t", dim))
    keys, lengths = random_bags(rng)
    padding = int(keys[0]) if padded else None
    expected = torch_pool(rows, keys, lengths, mode, padding_idx=padding)
    assert_close(client.lookup("t", keys, lengths, mode, padding_key=padding), expected)
    offsets = np.cumsum([0, *lengths], dtype=np.int32)
    assert_close(
        client.lookup("t", keys, None, mode, offsets=offsets, padding_key=padding), expected
    )


@pytest.mark.parametrize("combiner", ["sum", "mean", "sqrtn"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("padding", [None, -1])
def test_lookup_and_its_gradient_match_tensorflow(client, create, rng, combiner, weighted, padding):
    rows = tf.Variable(create("t", 5, so.Sgd(0.5)))
    keys, lengths = random_bags(rng)
    keys, lengths = np.append(keys, 3), np.append(lengths, 1)  # TensorFlow drops empty last bags
    if padding:
        keys[1:-1:3] = padding
    weights = rng.uniform(0.1, 2, len(keys)).astype(np.float32) if weighted else None
    grad = rng.standard_normal((BAGS + 1, 5), np.float32)

    def sparse(values):
        return tf.sparse.retain(
            tf.RaggedTensor.from_row_lengths(values, lengths).to_sparse(), keys >= 0
        )

    with tf.GradientTape() as tape:
        expected = tf.nn.embedding_lookup_sparse(
            rows, sparse(keys), sparse(weights) if weighted else None, combiner
        )
    row_grads = tf.convert_to_tensor(tape.gradient(expected, rows, tf.constant(grad)))
    assert_close(
        client.lookup("t", keys, lengths, combiner, weights, padding_key=padding), expected
    )
    client.update("t", keys, grad, lengths, combiner, weights, padding_key=padding)
    assert_close(client.read("t", range(ROWS)), rows - 0.5 * row_grads)
    assert client.table_info("t").size == ROWS


@pytest.mark.parametrize("pooling", ["sum", "mean", "sqrtn", "max"])
def test_bags_that_are_all_empty_give_zeros(client, create, pooling):
    rows = create("t", 3, so.Sgd(1))
    assert_array_equal(client.lookup(["t", "t"], [], [0] * 4, pooling), np.zeros((2, 6)))
    assert_array_equal(client.lookup("t", [4, 4], [2], pooling, padding_key=4), np.zeros((1, 3)))
    if pooling != "max":
        client.update("t", [], np.ones((2, 3)), [0, 0], pooling)
        assert_array_equal(client.read("t", range(ROWS)), rows)


def test_weights_that_sum_to_zero_give_zeros(client, create):
    rows = create("t", 3, so.Sgd(1))
    for pooling, weights in [("mean", [1, -1]), ("sqrtn", [0, 0])]:
        assert not client.lookup("t", [0, 1], [2], pooling, weights).any()
        client.update("t", [0, 1], np.ones((1, 3)), [2], pooling, weights)
    assert_array_equal(client.read("t", range(ROWS)), rows)


@pytest.mark.parametrize(
    "modes", [["sum", "mean", "mean", "sum"], ["none", "mean", "sum", "none"], ["none"] * 4]
)
@pytest.mark.parametrize(
    ("optimizer", "reference"),
    [
        (so.Sgd(0.1), lambda p: torch.optim.SGD(p, 0.1)),
        (so.Adagrad(0.1), lambda p: torch.optim.Adagrad(p, 0.1)),
        (
            so.Adagrad(0.1, eps=0.01, initial_accumulator=0.3),
            lambda p: torch.optim.Adagrad(p, 0.1, eps=0.01, initial_accumulator_value=0.3),
        ),
        (so.Adam(0.1), lambda p: torch.optim.SparseAdam(p, 0.1)),
        (so.Adam(0.1, 0.5, 0.8, 0.01), lambda p: torch.optim.SparseAdam(p, 0.1, (0.5, 0.8), 0.01)),
    ],
    ids=["sgd", "adagrad", "adagrad-settings", "adam", "adam-settings"],
)
@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
def test_training_many_tables_follows_torch(client, create, rng, modes, optimizer, reference):
    dims = {"a": 3, "b": 16, "c": 1}
    local = {n: torch.tensor(create(n, d, optimizer), requires_grad=True) for n, d in dims.items()}
    reference = reference(list(local.values()))
    names = ["a", "b", "c", "a"]
    for _ in range(5):
        bags = [random_bags(rng) for _ in names]
        keys, lengths = map(np.concatenate, zip(*bags, strict=True))
        pooled = [
            torch_pool(local[name], *bag, mode, sparse=True)
            for name, bag, mode in zip(names, bags, modes, strict=True)
        ]
        served = client.lookup(names, keys, lengths, modes)
        if "none" not in modes:
            pooled, served = [torch.cat(pooled, 1)], [served]
        for actual, expected in zip(served, pooled, strict=True):
            assert_close(actual, expected.detach())
        grads = [torch.tensor(rng.standard_normal(part.shape, np.float32)) for part in served]
        client.update(names, keys, grads if "none" in modes else grads[0], lengths, modes)
        reference.zero_grad()
        torch.autograd.backward(pooled, grads)
        reference.step()
    for name, rows in local.items():
        assert_close(client.read(name, range(ROWS)), rows.detach())
        assert client.table_info(name).step == 5


def tensorflow_step(optimizer, variables, keys, grad):
    handles = {name or "var": variable.handle for name, variable in variables.items()}
    o, common = optimizer, {**handles, "indices": keys, "grad": grad, "lr": optimizer.lr}
    if isinstance(o, so.Momentum):
        tf.raw_ops.ResourceSparseApplyKerasMomentum(
            **common, momentum=o.momentum, use_nesterov=o.nesterov
        )
    elif isinstance(o, so.Adagrad):
        tf.raw_ops.ResourceSparseApplyAdagradV2(**common, epsilon=o.eps)
    else:
        tf.raw_ops.ResourceSparseApplyFtrlV2(
            **common,
            l1=o.l1,
            l2=o.l2 + o.beta / (2 * o.lr),  # as TensorFlow's optimizer passes beta to its op
            l2_shrinkage=o.l2_shrinkage,
            lr_power=o.lr_power,
            multiply_linear_by_lr=o.multiply_linear_by_lr,
        )


@pytest.mark.parametrize("duplicates", ["sum", "in_order"])
@pytest.mark.parametrize("dim", [1, 19])
@pytest.mark.parametrize(
    "optimizer",
    [
        so.Momentum(0.1, 0.9),
        so.Momentum(0.1, 0.9, nesterov=True),
        so.Adagrad(0.1, eps=0.0, initial_accumulator=0.1),
        so.Ftrl(0.1),
        so.Ftrl(0.1, l1=0.5, l2=0.2, beta=1.0),
        so.Ftrl(0.1, l1=0.5, l2=0.2, l2_shrinkage=0.1, lr_power=-0.7),
        so.Ftrl(0.1, l1=0.5, l2=0.2, beta=1.0, multiply_linear_by_lr=True),
    ],
    ids=lambda optimizer: optimizer.name,
)
def test_training_follows_tensorflow(client, create, rng, optimizer, dim, duplicates):
    create("t", dim, optimizer)
    slots = [None, "accum", "linear"] if isinstance(optimizer, so.Ftrl) else [None, "accum"]
    variables = {slot: tf.Variable(client.read("t", range(ROWS), slot)) for slot in slots}
    # TensorFlow's FTRL rescales its weights when the rate changes, and a table's does not.
    other_rate = None if isinstance(optimizer, so.Ftrl) else 0.05
    for lr in (None, None, other_rate, None):
        keys, grad = rng.integers(0, ROWS, 40), rng.standard_normal((40, dim), np.float32)
        client.update("t", keys, grad, lr=lr, duplicates=duplicates)
        if duplicates == "sum":
            keys, inverse = tf.unique(keys)
            grad = tf.math.unsorted_segment_sum(grad, inverse, len(keys))
        tensorflow_step(
            dataclasses.replace(optimizer, lr=lr or optimizer.lr), variables, keys, grad
        )
    for slot, variable in variables.items():
        assert_close(client.read("t", range(ROWS), slot), variable)


@pytest.mark.parametrize("decay", [0, 0.1])
def test_rowwise_adagrad_follows_its_formula(client, create, rng, decay):
    rows = create("t", 19, so.RowwiseAdagrad(0.1, weight_decay=decay)).astype(float)
    accum = np.zeros((ROWS, 1))
    for _ in range(3):
        keys, grad = rng.permutation(ROWS)[:20], rng.standard_normal((20, 19), np.float32)
        client.update("t", keys, grad)
        grad = grad + decay * rows[keys]
        accum[keys] += np.mean(grad**2, 1, keepdims=True)
        rows[keys] -= 0.1 * grad / (np.sqrt(accum[keys]) + 1e-8)
    assert_close(client.read("t", range(ROWS)), rows)
    assert_close(client.read("t", range(ROWS), "accum"), accum)


@pytest.mark.parametrize(
    ("accumulator", "multiply"), list(itertools.product([0, 0.1], [False, True]))
)
def test_ftrl_keeps_weights_that_get_no_gradient(client, create, accumulator, multiply):
    optimizer = so.Ftrl(
        0.1, l1=0.1, initial_accumulator=accumulator, multiply_linear_by_lr=multiply
    )
    create("written", 4, optimizer)
    client.create_table("initialised", 4, optimizer=optimizer, init=so.Normal(1))
    for name in client.tables():
        before = client.read(name, range(ROWS))
        client.update(name, range(ROWS), np.zeros_like(before))
        assert_close(client.read(name, range(ROWS)), before)


@pytest.mark.parametrize("lr", [0, 1e-38])
def test_adam_with_a_tiny_rate_keeps_its_weights(client, lr):
    client.create_table("t", 2, optimizer=so.Adam(lr))
    client.write("t", [0], [[1, 2]])
    client.update("t", [0], [[0, 4]])
    state = [client.read("t", [0], slot)[0] for slot in (None, "m", "v")]
    assert_close(state, [[1, 2], [0, 0.4], [0, 0.016]])
