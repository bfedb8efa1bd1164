"""Another setting changes later steps only, and leaves the other settings alone."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparseops as so

KEYS = range(20)
FTRL = so.Ftrl(0.1, l1=1, l2=0.5, beta=0.25)
CHANGES = [
    {"lr": 0.001},
    {"lr": 0},
    {"lr": 1e-40},
    {"lr": 50},
    {"l1": 0},
    {"l1": 100},
    {"l2": 100},
    {"beta": 100},
    {"lr_power": -1},
    {"multiply_linear_by_lr": True},
]


def train(client, rng, dtype="float32", optimizer=FTRL):
    client.create_table("t", 7, dtype=dtype, optimizer=optimizer)
    for _ in range(3):
        client.update("t", KEYS, rng.standard_normal((20, 7), np.float32))
    return client.read("t", KEYS)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("change", CHANGES, ids=str)
def test_no_ftrl_setting_moves_a_row(client, rng, tmp_path, change, dtype):
    rows = train(client, rng, dtype)
    assert 0 < np.count_nonzero(rows) < rows.size
    client.export_tables(["t"], tmp_path / "t")
    other = dataclasses.replace(FTRL, **change)
    client.import_table("imported", tmp_path / "t", optimizer=other)
    client.import_table("per call", tmp_path / "t")
    client.alter_table("t", optimizer=other)
    for name, lr in [("t", None), ("imported", None), ("per call", other.lr), ("per call", None)]:
        client.update(name, KEYS, np.zeros_like(rows), lr=lr)
        assert_array_equal(client.read(name, KEYS), rows)


def test_writing_ftrl_s_accumulator_moves_no_row(client, rng):
    rows = train(client, rng)
    client.write("t", KEYS, np.full_like(rows, 1000), "accum")
    client.update("t", KEYS, np.zeros_like(rows))
    assert_array_equal(client.read("t", KEYS), rows)


@pytest.mark.parametrize("multiply", [False, True])
@pytest.mark.parametrize("altered", [False, True])
def test_a_schedule_scales_each_ftrl_step_by_its_own_rate(client, rng, multiply, altered):
    optimizer = so.Ftrl(0, multiply_linear_by_lr=multiply)
    client.create_table("t", 7, optimizer=optimizer, init=so.Normal(1))
    rows, accum = client.read("t", KEYS).astype(float), 0.1
    for lr in [0, 1e-30, 0.05, 0.1, 0.5, 0.01, 0]:
        grad = rng.standard_normal((20, 7), np.float32)
        if altered:
            client.alter_table("t", optimizer=so.Ftrl(lr))
        client.update("t", KEYS, grad, lr=None if altered else lr)
        accum = accum + grad**2
        rows -= lr * grad / np.sqrt(accum)  # without regularisation, FTRL is Adagrad
        assert_allclose(client.read("t", KEYS), rows, atol=1e-6)


@pytest.mark.parametrize("multiply", [False, True])
def test_a_table_stays_with_the_op_over_many_steps(client, rng, multiply):
    settings = {"lr": 0.1, "l1": 4, "l2": 0.5, "beta": 1, "multiply_linear_by_lr": multiply}
    client.create_table("t", 7, optimizer=so.Ftrl(**settings), init=so.Normal(0.1))
    slots = [None, "accum", "linear"]
    state = [client.read("t", KEYS, slot) for slot in slots]
    for _ in range(300):
        grad = rng.standard_normal((20, 7), np.float32)
        client.update("t", KEYS, grad)
        state = client.ops.sparse_apply_ftrl(*state, grad, KEYS, **settings)
    for slot, expected in zip(slots, state, strict=True):
        assert_allclose(client.read("t", KEYS, slot), expected, rtol=1e-4, atol=1e-4)
    assert_array_equal(client.read("t", KEYS) == 0, state[0] == 0)


def test_a_schedule_is_replayed(serve, kill, rng, tmp_path):
    server = serve(data_dir=tmp_path)
    client = so.connect(server.address)
    train(client, rng)
    client.alter_table("t", optimizer=so.Ftrl(0))
    for lr in (None, 0.5, 0.01):
        client.update("t", KEYS, rng.standard_normal((20, 7), np.float32), lr=lr)
    rows = client.read("t", KEYS)
    kill(server)
    client = so.connect(serve(data_dir=tmp_path).address)
    assert_array_equal(client.read("t", KEYS), rows)
    assert client.table_info("t").optimizer == dataclasses.replace(FTRL, lr=0)


@pytest.mark.parametrize(
    "passed", [lambda x: x, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_altering_keeps_the_settings_that_are_not_named(client, passed):
    client.create_table("t", 1, optimizer=FTRL)
    for given, expected in [
        (so.Ftrl(lr=0.05), so.Ftrl(0.05, l1=1, l2=0.5, beta=0.25)),
        (so.Ftrl(0.2, 0), so.Ftrl(0.2, l1=0, l2=0.5, beta=0.25)),
        (so.Ftrl(0.2, l2=0), so.Ftrl(0.2, beta=0.25)),
        (FTRL, FTRL),
        (dataclasses.replace(so.Ftrl(1), lr=2), so.Ftrl(2)),  # this names every setting
    ]:
        assert client.alter_table("t", optimizer=passed(given)).optimizer == expected


def test_a_bad_alteration_is_refused(client, refused):
    client.create_table("t", 1, optimizer=FTRL)
    with refused("l1 = -1"):
        client.alter_table("t", optimizer=so.Ftrl(1, l1=-1))
    with refused("the optimizer is ftrl"):
        client.alter_table("t", optimizer=so.Sgd(1))
    assert client.table_info("t").optimizer == FTRL


def test_an_import_keeps_the_file_s_settings_that_are_not_named(client, rng, tmp_path):
    train(client, rng, optimizer=so.Adagrad(0.1, eps=0.5, initial_accumulator=2))
    client.export_tables(["t"], tmp_path / "t")
    same = client.import_table("same", tmp_path / "t", optimizer=so.Adagrad(1, eps=1e-10))
    assert same.info.optimizer == so.Adagrad(1, initial_accumulator=2)
    other = client.import_table("other", tmp_path / "t", optimizer=so.Adam(1))
    assert other.info.optimizer == so.Adam(1)
