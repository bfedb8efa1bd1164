"""No change leaves a stored number that is not finite, or that spoils a later step."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import sparseops as so

LARGEST = float(np.finfo(np.float32).max)
SLOTS = {
    so.Sgd: [],
    so.Momentum: ["accum"],
    so.Adagrad: ["accum"],
    so.RowwiseAdagrad: ["accum"],
    so.Adam: ["m", "v"],
    so.Ftrl: ["accum", "linear"],
}
SQUARING = [so.Adagrad(0.1), so.RowwiseAdagrad(0.1), so.Adam(0.1), so.Ftrl(0.1)]


def state(client, name, keys=range(4)):
    """The rows, and then each slot."""
    slots = SLOTS[type(client.table_info(name).optimizer)]
    return [client.read(name, keys, slot) for slot in (None, *slots)]


def everything(client):
    return [
        (info.step, info.size, [part.tobytes() for part in state(client, name)])
        for name, info in ((name, client.table_info(name)) for name in client.tables())
    ]


# An optimizer, the gradients of key 1, and the rest of the call.
OVERFLOWS = [
    *[(optimizer, [2e19], {}) for optimizer in SQUARING],
    *[(optimizer, [7e18] * 3, {}) for optimizer in SQUARING],
    (so.Adagrad(0.1), [2e16] * 1000, {}),
    (so.Adagrad(0.1), [1e19] * 4, {"duplicates": "in_order"}),
    (so.Ftrl(0.1), [1e10], {"weights": [1e10, 1, 1, 1]}),
    (so.Sgd(0.1), [2e38] * 2, {}),
    (so.Sgd(0), [2e38] * 2, {}),
    (so.Sgd(1e38), [10], {}),
    (so.Sgd(0.1), [10], {"lr": 1e38}),
    (so.Momentum(1, 0.9), [3e38], {}),  # its velocity would overflow the row a step later
    (so.Momentum(1, 4), [1] * 100, {"duplicates": "in_order"}),
]


def update_key_1(client, name, gradients, arguments):
    keys = [1] * len(gradients) + [0, 2, 3]
    client.update(name, keys, np.float32([*gradients, 1, 1, 1])[:, None], **arguments)


@pytest.mark.parametrize(("dtype", "rows"), [("float32", None), ("bfloat16", 4)])
@pytest.mark.parametrize(("optimizer", "gradients", "arguments"), OVERFLOWS)
def test_a_step_that_overflows_is_refused(
    client, refused, optimizer, gradients, arguments, dtype, rows
):
    client.create_table("t", 1, rows, dtype, optimizer, so.Normal(1))
    before = everything(client)
    with refused("'t'", "row of key 1"):
        update_key_1(client, "t", gradients, arguments)
    assert everything(client) == before


def test_no_shard_takes_its_part_of_a_bad_change(serve, refused):
    client = so.connect([serve(shard=f"{i}/3", threads=2).address for i in range(3)])
    for i, (optimizer, gradients, arguments) in enumerate(OVERFLOWS):
        client.create_table(f"t{i}", 1, optimizer=optimizer)
        client.update(f"t{i}", [0], [[0]])
        before = everything(client)
        with refused(f"'t{i}'", "row of key 1"):
            update_key_1(client, f"t{i}", gradients, arguments)
        assert everything(client) == before
        client.drop_table(f"t{i}")

    client.create_table("t", 1, optimizer=so.Adagrad(1))
    with refused("rows[2]", "negative"):
        client.write("t", range(4), [[1], [1], [-1], [1]], "accum")
    assert client.table_info("t").size == 0
    client.update("t", [1, 1, 2], [[3e38], [-3e38], [1e19]])
    assert client.read("t", [1, 2]).tolist() == [[0], [-1]]


def test_a_refused_step_changes_none_of_its_tables(client, refused):
    client.create_table("a", 1, optimizer=so.Sgd(1), device="cpu")
    client.create_table("b", 1, optimizer=so.Sgd(1), admit_after=2)
    client.create_table("c", 1, optimizer=so.Adam(1))
    before = everything(client)
    names, keys, lengths, grad = ["a", "b", "c"], [0, 1, 2], [1, 1, 1], np.float32([[1, 1, 1e10]])
    with refused("'c'", "key 2"):
        client.update(names, keys, grad * grad, lengths)

    @so.program
    def square(p, grad):
        p.update(names, keys, grad * grad, lengths)

    with refused("'c'", "key 2"):
        client.run(square, grad=grad)
    assert everything(client) == before
    client.update("b", [1], [[1]])
    assert client.table_info("b").size == 0  # the refusals did not count towards admission


def test_the_last_of_many_rows_is_checked(client, refused):
    client.create_table("t", 64, optimizer=so.Adagrad(1))
    grad = np.ones((5000, 64), np.float32)
    grad[-1, -1] = 2e19
    with refused("key 4999", "accum", "column 63"):
        client.update("t", range(5000), grad)
    grad[-1, -1] = 1e19
    client.update("t", range(5000), grad)
    assert_allclose(client.read("t", range(5000)), -1)


@pytest.mark.parametrize(
    ("optimizer", "start", "gradient"),
    [
        (so.Adagrad(0.1), 0, 5e18),
        (so.Ftrl(0.1), 0, 5e18),
        (so.Sgd(1), 3e38, -1e37),
        (so.Momentum(1, 100), 0, 1),
        (so.RowwiseAdagrad(0.1, weight_decay=1), 1e19, 0),
        (so.Ftrl(1, l2_shrinkage=100), 1, 0),
    ],
)
def test_numbers_that_creep_up_stop_short_of_infinity(client, refused, optimizer, start, gradient):
    client.create_table("t", 1, optimizer=optimizer)
    client.write("t", [1], [[start]])
    with refused("row of key 1"):
        for _ in range(100):
            client.update("t", [1], [[gradient]])
    assert client.table_info("t").step > 0
    assert np.isfinite(state(client, "t")).all()


@pytest.mark.parametrize("arrival", ["write", "import", "log", "snapshot", "init"])
def test_large_rows_are_known_however_they_came(serve, kill, refused, tmp_path, arrival):
    server = serve(data_dir=tmp_path)
    client, optimizer = so.connect(server.address), so.RowwiseAdagrad(0.1)
    if arrival == "import":
        client.import_table("t", np.float32([[1e30]]), optimizer=optimizer)
    elif arrival == "init":
        client.create_table("t", 1, optimizer=optimizer, init=so.Uniform(1e29, 1e30))
    else:
        client.create_table("t", 1, optimizer=optimizer)
        client.write("t", [0], [[1e30]])
    if arrival in ("log", "snapshot"):
        kill(server) if arrival == "log" else server.stop()
        client = so.connect(serve(data_dir=tmp_path).address)
    client.alter_table("t", optimizer=so.RowwiseAdagrad(0.1, weight_decay=0.01))
    with refused("row of key 0"):
        client.update("t", [0], [[1]])


@pytest.mark.parametrize("eps", [0, 1e-50, 1e-44, 1e-30])
@pytest.mark.parametrize("kind", [so.Adagrad, so.RowwiseAdagrad, so.Adam])
def test_a_tiny_eps_does_not_blow_up_a_row_without_history(client, kind, eps):
    client.create_table("t", 1, optimizer=kind(0.1, eps=eps))
    gradients = np.float32([0, *10.0 ** np.arange(-45, -15), 1])[:, None]
    keys = range(len(gradients))
    client.write("t", keys, np.ones_like(gradients))
    client.update("t", keys, gradients)
    rows = client.read("t", keys)[:, 0]
    assert rows[0] == 1
    assert (abs(rows - 1) < 0.2).all()
    assert_allclose(rows[-1], 0.9, rtol=1e-6)


@pytest.mark.parametrize(
    ("optimizer", "slot", "value"),
    [
        *[(optimizer, "accum", -1e-40) for optimizer in SQUARING if optimizer.name != "adam"],
        (so.Adam(1), "v", -5),
        (so.Adam(1), "m", 1e38),
        (so.Momentum(1, 0.9), "accum", -1e38),
    ],
)
def test_a_slot_that_would_spoil_a_later_step_is_refused(client, refused, optimizer, slot, value):
    client.create_table("t", 1, optimizer=optimizer)
    with refused("rows[1]", f"slot {slot}"):
        client.write("t", [5, 6], [[1], [value]], slot)
    assert client.table_info("t").size == 0


def test_signed_slots_may_be_negative(client):
    for optimizer, slot in [
        (so.Momentum(1, 0), "accum"),
        (so.Adam(1), "m"),
        (so.Ftrl(1), "linear"),
    ]:
        client.create_table(slot, 1, optimizer=optimizer)
        client.write(slot, [0], [[-5]], slot)
        assert client.read(slot, [0], slot) == -5


def test_the_largest_rows_get_finite_slots_and_still_train(client):
    for i, optimizer in enumerate([*SQUARING, so.Ftrl(1e-37, beta=1), so.Ftrl(0, lr_power=-2)]):
        client.create_table(f"{i}", 1, optimizer=optimizer)
        client.write(f"{i}", [0, 1], [[LARGEST], [-LARGEST]])
        assert np.isfinite(state(client, f"{i}")).all()
        client.update(f"{i}", [0, 1], [[-1], [-1]])
        assert np.isfinite(state(client, f"{i}")).all()


def test_an_int8_row_reads_back_finite_or_is_refused(client, rng):
    client.create_table("t", 2, dtype="int8")
    refusals = 0
    for low in LARGEST * rng.random(100):
        try:
            client.write("t", [0], [[low, LARGEST]])
        except so.Error as error:
            refusals += "rows[0]" in str(error)
        assert np.isfinite(client.read("t", [0])).all()
    assert 0 < refusals < 100


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(
    ("given", "dtype"),
    [("f2", None), ("f4", None), ("f8", None), ("f4", "bfloat16"), ("f2", "int4"), ("f4", "int8")],
)
def test_an_import_names_its_first_bad_row(client, table, w, refused, value, given, dtype):
    rows = np.ones((70_000, 9), given)
    rows[[69_998, 69_999], 7] = value
    with refused("rows[69998]", "column 7"):
        client.import_table(table, rows, dtype=dtype, replace=True)
    assert_array_equal(client.read(table, range(4)), w)


def test_a_server_does_not_load_a_bad_row(serve, tmp_path):
    np.save(tmp_path / "t.npy", np.float32([[1], [np.nan]]))
    with pytest.raises(so.Error, match=r"rows\[1\]"):
        serve(load=tmp_path / "t.npy")


def checksum(data):
    return f"{int(so.hash_keys([data])[0]) % 2**64:016x}"  # both are XXH3-64


def rewrite(path, tensor, change):
    """Changes a tensor of an export, and mends the checksums."""
    with safe_open(path, "np") as file:
        text = file.metadata()["sparseops"]
    tensors = load_file(path)
    old = checksum(tensors[tensor].tobytes())
    change(tensors[tensor])
    text = text.replace(old, checksum(tensors[tensor].tobytes()))
    metadata = {"sparseops": text, "sparseops_checksum": checksum(text)}
    save_file(tensors, path, metadata)


@pytest.mark.parametrize(
    ("dtype", "tensor", "tail"),
    [
        ("float32", "t.v", np.float32([-1])),
        ("float32", "t.m", np.float32([np.nan])),
        ("int8", "t", np.float32([np.nan, 0])),
        ("int8", "t", np.float32([3e38, 0])),  # a finite scale, which the top code overflows
        ("int4", "t", np.float16([1, np.inf])),
    ],
)
def test_an_import_checks_slots_scales_and_biases(client, refused, tmp_path, dtype, tensor, tail):
    optimizer = so.Adam(1) if dtype == "float32" else None
    client.create_table("t", 2, dtype=dtype, optimizer=optimizer)
    client.write("t", [5, 77], [[1, 2], [3, 4]])
    if optimizer:  # so that no two tensors have one checksum
        client.update("t", [5], [[1, 1]])
    path = tmp_path / "t.safetensors"
    client.export_tables(["t"], path)

    def spoil(values):
        values.view(np.uint8)[-1, -tail.nbytes :] = tail.view(np.uint8)

    rewrite(path, tensor, spoil)
    with refused("row of key 77"):
        client.import_tables(path, replace=True)


def random_optimizer(rng, kind):
    def size(low, high):
        return float(rng.choice([0, 0.1, 2 ** rng.uniform(low, high)], p=[0.2, 0.3, 0.5]))

    settings = {
        "lr": size(-40, 60),
        "eps": 2 ** rng.uniform(-74, 0),
        "momentum": float(rng.choice([0, 0.9, 1, 30])),
        "beta2": float(rng.choice([0, 0.999])),
        "lr_power": float(rng.choice([0, -0.5, -0.5, -1, -3])),
        "l2_shrinkage": size(-20, 60) * int(rng.random() < 0.3),
        "initial_accumulator": size(-149, 120),
        **{name: size(-60, 60) for name in ("weight_decay", "l1", "l2", "beta")},
        **{name: bool(rng.integers(2)) for name in ("nesterov", "multiply_linear_by_lr")},
    }
    names = [field.name for field in dataclasses.fields(kind)]
    return kind(**{name: settings[name] for name in names if name in settings})


def step_by_op(client, optimizer, before, keys, grad, duplicates):
    """What the stateless op, which refuses nothing, makes of the same step."""
    names = {"eps": "epsilon", "nesterov": "use_nesterov"}
    settings = {names.get(name, name): value for name, value in vars(optimizer).items()}
    settings.pop("initial_accumulator", None)
    if optimizer.name == "adam":
        settings["step"] = client.table_info("t").step + 1
    if optimizer.name == "rowwise_adagrad":
        before = [before[0], before[1][:, 0]]
    name = "keras_momentum" if optimizer.name == "momentum" else optimizer.name
    op = getattr(client.ops, f"sparse_apply_{name}")
    after = op(*before, grad, keys, duplicates=duplicates, **settings)
    return [part.reshape(4, -1) for part in (after if SLOTS[type(optimizer)] else [after])]


@pytest.mark.parametrize("kind", SLOTS)
def test_an_update_is_refused_exactly_if_it_would_ruin_a_row(client, rng, kind):
    def numbers(*shape):
        sizes = 2 ** np.minimum(rng.uniform(-90, 135) - rng.exponential(5, shape), 127.99)
        return np.float32(sizes * rng.choice([-1, 0, 1], shape))

    outcomes = set()
    for _ in range(40):
        client.create_table("t", 5, optimizer=random_optimizer(rng, kind))
        client.write("t", range(4), numbers(4, 5))
        for _ in range(6):
            optimizer = client.table_info("t").optimizer
            if rng.random() < 0.3:
                optimizer = client.alter_table("t", optimizer=random_optimizer(rng, kind)).optimizer
            keys, grad = rng.integers(4, size=6), numbers(6, 5)
            duplicates = str(rng.choice(["sum", "in_order"]))
            expected = before = state(client, "t")
            if kind is not so.Ftrl:  # whose op depends on earlier settings
                expected = step_by_op(client, optimizer, before, keys, grad, duplicates)
            try:
                client.update("t", keys, grad, duplicates=duplicates)
                accepted = True
            except so.Error as error:
                if "would ruin the row" not in str(error):
                    raise
                accepted = False
            outcomes.add(accepted)
            after = state(client, "t")
            assert all(np.isfinite(part).all() for part in after), optimizer
            if not accepted:
                assert_array_equal(np.hstack(after), np.hstack(before))
            if kind is not so.Ftrl:
                too_fast = kind in (so.Momentum, so.Adam) and (abs(expected[1]) >= 2.0**64).any()
                assert accepted == (np.isfinite(np.hstack(expected)).all() and not too_fast)
                assert_array_equal(np.hstack(after), np.hstack(expected if accepted else before))
        client.drop_table("t")
    assert outcomes == {True, False}
