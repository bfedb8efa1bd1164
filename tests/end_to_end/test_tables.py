"""Creating, writing, reading and dropping tables, and what a refused call says."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sparseops as so

NAN = float("nan")


def test_a_table_reports_its_settings(client, backend):
    optimizer, init = so.Ftrl(lr=0.1, l1=0.01), so.Uniform(-1, 2, seed=2**64 - 1)
    created = client.create_table("b", dim=3, rows=5, optimizer=optimizer, init=init)
    assert created == client.table_info("b")
    assert (created.name, created.dim, created.rows, created.dtype) == ("b", 3, 5, "float32")
    assert (created.optimizer, created.init, created.device) == (optimizer, init, backend.device)
    assert (created.size, created.step, created.read_only) == (5, 0, False)
    assert created.bytes >= 5 * 3 * 3 * 4
    keyed = client.create_table("a", dim=1)
    assert (keyed.rows, keyed.size, keyed.optimizer, keyed.init) == (None, 0, None, so.Zeros())
    assert client.tables() == ["a", "b"]


def test_exist_ok_accepts_only_the_same_settings(client, table, w, refused):
    with refused("'w'", code="ALREADY_EXISTS"):
        client.create_table(table, dim=2, rows=4, optimizer=so.Sgd(1))
    client.create_table(table, dim=2, rows=4, optimizer=so.Sgd(1.0), exist_ok=True)
    assert_array_equal(client.read(table, range(4)), w)
    for change in ({"dim": 3}, {"rows": None}, {"optimizer": so.Sgd(2)}, {"init": so.Normal(1)}):
        settings = {"dim": 2, "rows": 4, "optimizer": so.Sgd(1)} | change
        with refused("'w'", code="ALREADY_EXISTS"):
            client.create_table(table, **settings, exist_ok=True)


def test_a_dropped_table_is_gone_and_its_name_is_free(client, table, refused):
    client.drop_table(table)
    for call in (
        client.drop_table,
        client.table_info,
        lambda name: client.lookup(name, [0]),
        lambda name: client.read(name, [0]),
        lambda name: client.delete(name, [0]),
        lambda name: client.write(name, [0], [[0, 0]]),
        lambda name: client.update(name, [0], [[0, 0]]),
    ):
        with refused("'w'", code="NOT_FOUND"):
            call(table)
    client.create_table(table, dim=2, rows=4)
    assert not client.read(table, range(4)).any()


@pytest.mark.parametrize("name", ["model.layers/0:weight", "../up", "слова", "{} %s"])
def test_names_are_only_text(client, name):
    client.create_table(name, dim=1)
    assert client.tables() == [name]


@pytest.mark.parametrize(
    ("settings", "word"),
    [
        ({"name": ""}, "name"),
        ({"name": "x" * 100_000}, "name"),
        ({"dim": 0}, "dim"),
        ({"dim": -1}, "dim"),
        ({"dim": 2**62}, "dim"),
        ({"rows": -1}, "rows"),
        ({"dtype": "float128"}, "float128"),
        ({"device": "tpu"}, "tpu"),
        ({"init": so.Uniform(2, 1)}, "low"),
        ({"init": so.Uniform(0, 1e39)}, "high"),
        ({"init": so.Normal(NAN)}, "std"),
        ({"optimizer": so.Sgd(NAN)}, "lr"),
        ({"optimizer": so.Sgd(-1)}, "lr"),
        ({"optimizer": so.Ftrl(-1)}, "lr"),
        ({"optimizer": so.Ftrl(1, lr_power=1)}, "lr_power"),
        ({"optimizer": so.Adam(1, beta1=1)}, "beta1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_setting_is_named(client, refused, settings, word):
    with refused("create_table", word):
        client.create_table(**{"name": "t", "dim": 2} | settings)
    assert client.tables() == []


@pytest.mark.parametrize("rows", [2**40, 2**63 - 1])
def test_a_table_larger_than_memory_is_refused(client, rows):
    with pytest.raises(so.Error) as caught:
        client.create_table("t", dim=64, rows=rows)
    assert caught.value.code in ("RESOURCE_EXHAUSTED", "INVALID_ARGUMENT")
    assert client.tables() == []


@pytest.mark.parametrize("rows", [None, 3000])
@pytest.mark.parametrize("dim", [1, 17])
def test_writes_and_deletes_follow_a_dict(client, rng, rows, dim):
    client.create_table("t", dim, rows, init=so.Uniform(1, 2, seed=1))
    universe = np.arange(3000) if rows else rng.integers(-(2**63), 2**63 - 1, 3000)
    initial, held = client.read("t", universe), {}
    for step in range(30):
        chosen = rng.integers(0, 3000, rng.integers(0, 1500))
        if step % 3 == 2:
            client.delete("t", universe[chosen])
            for position in chosen:
                held.pop(position, None)
        else:
            values = rng.random((len(chosen), dim), np.float32)
            client.write("t", universe[chosen], values)
            held.update(zip(chosen, values, strict=True))
        expected = [held.get(position, row) for position, row in enumerate(initial)]
        assert_array_equal(client.read("t", universe), expected)
        assert client.table_info("t").size == (rows or len(held))


def test_initial_rows_depend_only_on_seed_and_key(client):
    keys = np.arange(2000)
    for name, rows, seed in [("fixed", 2000, 1), ("keyed", None, 1), ("other", None, 2)]:
        client.create_table(name, 9, rows, optimizer=so.Sgd(1), init=so.Normal(2, seed))
    initial = client.read("fixed", keys)
    assert_array_equal(client.lookup("keyed", keys[::-1])[::-1], initial)
    assert client.table_info("keyed").size == 0
    assert abs(np.corrcoef(client.read("other", keys).flat, initial.flat)[0, 1]) < 0.05
    assert_allclose(
        [initial.mean(), initial.std(), np.mean(abs(initial) < 2)], [0, 2, 0.683], atol=0.05
    )
    client.update("keyed", keys, np.ones_like(initial))
    assert_array_equal(client.read("keyed", keys), initial - 1)


def test_uniform_rows_fill_their_range(client):
    client.create_table("t", 10, init=so.Uniform(-1, 3))
    counts, _ = np.histogram(client.read("t", range(2000)), bins=4, range=(-1, 3))
    assert counts.sum() == 20000
    assert_allclose(counts, 5000, rtol=0.05)


def test_missing_keys(client, refused):
    client.create_table("t", 1, init=so.Uniform(5, 6))
    client.write("t", [1], [[2]])
    for call in (client.lookup, client.read):
        assert 5 <= call("t", [1, 9])[1, 0] <= 6
        assert call("t", [1, 9], missing="zeros").tolist() == [[2], [0]]
        with refused("key 9 has no row", "'t'", code="NOT_FOUND"):
            call("t", [1, 9], missing="error")
    assert client.lookup("t", [1, 9], [2], padding_key=9, missing="error").tolist() == [[2]]


def test_slots_are_read_written_and_restarted(client, refused):
    client.create_table("t", 2, optimizer=so.Adagrad(1, initial_accumulator=0.5))
    assert client.read("t", [7], "accum").tolist() == [[0.5, 0.5]]
    client.write("t", [7], [[9, 9]], "accum")
    client.update("t", [7], [[4, 0]])
    assert client.read("t", [7], "accum").tolist() == [[25, 9]]
    assert_allclose(client.read("t", [7]), [[-0.8, 0]])
    client.write("t", [7], [[1, 1]])
    assert client.read("t", [7], "accum").tolist() == [[0.5, 0.5]]
    with refused("'linear'", "accum"):
        client.read("t", [7], "linear")


def test_update_needs_an_optimizer(client, refused):
    client.create_table("t", 1)
    with refused("'t'", "optimizer", code="FAILED_PRECONDITION"):
        client.update("t", [0], [[1]])


ONES = np.ones((3, 2))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda c: c.update("w", [0, 1, 4], ONES), ["update", "keys[2] = 4 is not in [0, 4)"]),
        (lambda c: c.write("w", [0, -1, 2], ONES), ["write", "keys[1] = -1 is not in [0, 4)"]),
        (lambda c: c.delete("w", [0, 2**32]), ["delete", f"keys[1] = {2**32} is not in [0, 4)"]),
        (lambda c: c.read("w", [4]), ["read", "keys[0] = 4 is not in [0, 4)"]),
        (lambda c: c.lookup(["k", "w"], [9, 4], [1, 1]), ["lookup", "keys[1] = 4", "'w'"]),
        (lambda c: c.update(["k", "w"], [9, 4], np.ones((1, 4)), [1, 1]), ["keys[1] = 4"]),
        (lambda c: c.update("w", [0, 1], ONES), ["grad", "[3, 2]", "[2, 2]"]),
        (lambda c: c.write("w", [0, 1], ONES), ["rows", "[3, 2]", "[2, 2]"]),
        (lambda c: c.update("k", [0, 1], [[1, 1], [1, NAN]]), ["grad[1, 1]", "finite"]),
        (lambda c: c.update("k", [0], [[1, 1]], [1], weights=[NAN]), ["weights[0]"]),
        (lambda c: c.update("k", [0], [[1, 1]], lr=NAN), ["lr"]),
        (lambda c: c.update("k", [0], [[1, 1]], [1], "max"), ["max"]),
        (lambda c: c.update("k", [0], [[1, 1]], request_id="x" * 129), ["request_id", "128"]),
        (lambda c: c.lookup("w", [0, 1], [1]), ["lengths", "2 keys"]),
        (lambda c: c.lookup("w", [0, 1], [3, -1]), ["lengths[0]"]),
        (lambda c: c.lookup("w", [0, 1], offsets=[0, 2, 1, 2]), ["offsets[2]"]),
        (lambda c: c.lookup("w", [0], [1], offsets=[0, 1]), ["lengths", "offsets"]),
        (lambda c: c.lookup(["w", "k"], [0, 1, 2], [1, 1, 1]), ["3", "2"]),
        (lambda c: c.lookup(["w", "k"], [0, 1]), ["lengths"]),
        (lambda c: c.lookup([], [], []), ["lookup"]),
        (lambda c: c.lookup("w", [0, 1], [2], weights=[1]), ["weights", "[1]", "[2]"]),
    ],
)
def test_a_refused_call_names_its_cause_and_changes_nothing(client, table, w, refused, call, words):
    client.create_table("k", 2, optimizer=so.Sgd(1))
    with refused(*words):
        call(client)
    assert_array_equal(client.read(table, range(4)), w)
    assert (client.table_info("k").size, client.table_info(table).step) == (0, 0)


@pytest.mark.parametrize("optimizer", [so.Ftrl(0.1), so.Momentum(0.1, 0.9)])
def test_a_bad_key_leaves_slots_alone(client, refused, optimizer):
    client.create_table("t", 2, rows=4, optimizer=optimizer)
    before = client.read("t", range(4), "accum")
    with refused("keys[2] = 7 is not in [0, 4)"):
        client.update("t", [0, 1, 7], ONES)
    assert_array_equal(client.read("t", range(4), "accum"), before)
    assert not client.read("t", range(4)).any()


def test_a_repeated_request_id_is_applied_once(client):
    for _ in range(2):
        client.create_table("t", 1, optimizer=so.Sgd(1), request_id="once-create")
    for _ in range(2):
        client.write("t", [0], [[10]], request_id="once-write")
        client.delete("t", [1], request_id="once-delete")
        client.update("t", [0, 1], [[1], [1]], request_id="once-update")
    assert client.read("t", [0, 1]).tolist() == [[9], [-1]]
    for _ in range(2):
        client.drop_table("t", request_id="once-drop")


def test_an_error_carries_the_id_of_its_change(client, table, refused):
    ids = []
    for _ in range(2):
        with refused() as error:
            client.update(table, [9], [[1, 1]])
        ids.append(error.value.request_id)
    assert len(set(ids)) == 2
    client.update(table, [0], [[1, 1]], request_id=ids[0])  # a refusal does not use the id up
    assert client.read(table, [0]).tolist() == [[0, 1]]
    with refused() as error:
        client.lookup(table, [9])
    assert error.value.request_id is None
