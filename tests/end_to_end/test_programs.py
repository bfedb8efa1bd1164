"""Programs: traced once, and run in one call."""

import threading

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from test_cases import CASES, array

import sparseops as so

f32 = np.float32


@pytest.fixture
def run(client):
    return lambda function, *args, **inputs: client.run(so.program(function), *args, **inputs)


@so.program
def halve(p, keys):
    rows = p.lookup("w", keys)
    p.update("w", keys, rows / 2)
    return rows


@pytest.mark.parametrize(
    "formula",
    [
        lambda x, y: (x + y, x - y, x * y, x / y, abs(x) ** y, -x),
        lambda x, y: (2 + x, 2 - x, 2 * x, 2 / x, 2**x, x + 0.5, x - [1, 2, 3]),
        lambda x, y: (x < y, x <= y, x > y, x >= y, x == y, x != y, x > 0, x == 1),
        lambda x, y: ((x > 0) & (y > 0), (x > 0) | (y > 0), (x > 0) ^ True, ~(x > 0)),
        lambda x, y: (f32([1, 2, 4]) / x, f32(3) - x),
    ],
)
def test_operators_mean_what_they_do_in_numpy(run, formula):
    x, y = f32([1, -2, 4]), f32([1, 2, -1])
    results = run(lambda p, x, y: formula(x, y), x, y)
    for result, expected in zip(results, formula(x, y), strict=True):
        assert_allclose(result, expected, rtol=1e-6)
        assert result.dtype == (bool if expected.dtype == bool else f32)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float16", "float32", "float64"])
def test_python_numbers_take_the_dtype_of_the_value(run, dtype):
    x = np.array([1, 2, 3], dtype)
    result = run(lambda p, x: p.ops.where(x > 1, p.ops.max(x * 2, 5), 0), x)
    assert_array_equal(result, np.array([0, 5, 6], dtype), strict=True)


def test_constants_lose_no_precision(run):
    assert run(lambda p, x: x * 0.1, np.float64(1)) == 0.1
    assert run(lambda p, x: x + (2**62 + 1), np.int64(0)) == 2**62 + 1
    assert run(lambda p, x: x**0.1, np.float64(3)) == pytest.approx(3**0.1, rel=1e-14)
    result = run(lambda p, x: x * 1.5, np.array([2], ml_dtypes.bfloat16))
    assert_array_equal(result, np.array([3], ml_dtypes.bfloat16), strict=True)


@pytest.mark.parametrize(
    ("dtype", "number"),
    [
        ("int64", 0.5),
        ("int64", float("nan")),
        ("int32", 2**31),
        ("uint8", -1),
        ("bool", 2),
        ("float16", 1e5),
        ("float16", 1e-10),
        ("float32", 1e39),
    ],
)
def test_a_number_that_does_not_fit_is_refused(run, refused, dtype, number):
    with refused("add: b", str(number), dtype, "cast"):
        run(lambda p, x: x + number, np.ones(1, dtype))


def test_nothing_is_promoted_or_truncated(run, refused):
    with refused("step 0", "mul", "float64", "float32"):
        run(lambda p, x: x * np.float64(2), f32([1]))
    with refused("/ takes floats", "int64"):
        run(lambda p, x: x / 2, [3])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ([0.5, 1], f32([0.5, 1])),
        (0.5, f32(0.5)),
        ([1, 2], np.int64([1, 2])),
        ([], np.int64([])),
        ([2**64 - 1, -2], np.int64([-1, -2])),
        (np.uint16([7]), np.int64([7])),
        (np.float64([0.1]), np.float64([0.1])),
        (np.array([1, 2], ">f4"), f32([1, 2])),
        (np.arange(4)[::2], np.int64([0, 2])),
        (["a"], so.hash_keys(["a"])),
    ],
)
def test_the_dtype_of_inputs_and_constants(run, given, expected):
    for result in run(lambda p, x: (x, p.constant(given)), given):
        assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("given", [[1e39], [1j], [None], [[1], [1, 2]]])
def test_a_bad_input_is_named(run, refused, given):
    with refused("program: x"):
        run(lambda p, x: x, given)


def test_every_op_gives_what_it_does_alone_in_the_dtype_that_was_traced(client, run):
    def check(case):
        arguments = {name: array(x) for name, x in case["inputs"].items()} | case["attrs"]
        traced = []

        def call(ops):
            outputs = getattr(ops, case["op"])(**arguments)
            return outputs if isinstance(outputs, tuple) else [outputs]

        results = run(lambda p: traced.extend(call(p.ops)) or traced)
        for result, value, expected in zip(results, traced, call(client.ops), strict=True):
            assert_array_equal(result, expected, strict=True, err_msg=case["name"])
            assert value.dtype == expected.dtype.name, case["name"]

    for case in CASES:
        if "error" not in case:
            check(case)


def test_it_is_traced_once_for_each_combination_of_dtypes(client):
    traced = []

    @so.program
    def scale(p, x, factor=None):
        traced.append((x.dtype, factor is None))
        return x if factor is None else x * factor

    for _ in range(2):
        assert client.run(scale, [1.5]) == 1.5
        assert client.run(scale, x=np.float64([1, 2])).tolist() == [1, 2]
        assert client.run(scale, factor=np.float64(2), x=np.float64(3)) == 6
    assert traced == [("float32", True), ("float64", True), ("float64", False)]


def test_constants_are_copied(client):
    constant = np.ones(10_000, f32)
    program = so.program(lambda p: p.constant(constant))
    client.run(program)
    constant[:] = 0
    assert client.run(program).all()


def test_mistakes_in_the_function_are_explained(client, run, refused, table):
    with pytest.raises(TypeError, match=r"`if`.*p\.ops\.where"):
        run(lambda p, x: x if x > 0 else -x, [1])
    with pytest.raises(TypeError, match="no data"):
        run(lambda p, x: np.asarray(x), [1])
    with pytest.raises(TypeError, match="cannot be named device"):
        so.program(lambda p, device: device)
    with pytest.raises(TypeError, match="missing a required argument: 'keys'"):
        client.run(halve)
    with pytest.raises(TypeError, match="unexpected keyword argument 'key'"):
        client.run(halve, keys=[0], key=[0])
    with pytest.raises(TypeError, match=r"sparseops\.program"):
        client.run(lambda p: None)
    with refused("neg", "pass device= to run"):
        run(lambda p, x: p.ops.neg(x, device="cpu"), [1])
    with refused("lookup: pooling is 'avg'"):
        run(lambda p, x: p.lookup(table, x, [1], "avg"), [1])
    with refused("'w' is looked up after its update"):
        run(lambda p: p.update(table, [0], [[1, 1]]) or p.lookup(table, [0]))
    with refused("an output has a dict"):
        run(lambda p, x: {"x": x}, [1])
    kept = []
    run(lambda p, x: kept.append(x), [1])
    with refused("another program"):
        run(lambda p, x: x + kept[0], [1])


def test_an_error_names_its_step_and_line_and_changes_nothing(client, refused, table, w):
    @so.program
    def two_updates(p, keys):
        p.update(table, [0], [[1, 1]])
        p.update(table, keys + 1, [[1, 1]])

    with refused("step 2", "update", "= 4") as caught:
        client.run(two_updates, [3])
    line = two_updates._function.__code__.co_firstlineno + 3
    assert caught.value.__notes__ == [f"Step 2 is at {__file__}, line {line}."]
    assert_array_equal(client.read(table, range(4)), w)


def test_lookup_and_update_take_the_clients_arguments(client, run, rng):
    for name in "ab", "ac", "b", "c":
        client.create_table(name, dim=3, optimizer=so.Adagrad(0.1), init=so.Normal(1))
    batch = {
        "keys": ["x", "pad", "y", "x", "x"],
        "offsets": [0, 2, 3, 3, 5],
        "pooling": ["none", "mean"],
        "weights": rng.random(5),
        "padding_key": "pad",
    }
    step = {"lr": 0.5, "duplicates": "in_order"}

    def train(p, keys, weights):
        given = batch | {"keys": keys, "weights": weights}
        rows = p.lookup(["ab", "ac"], **given)
        p.update(["ab", "ac"], grad=rows, **given, **step)
        return [*rows, p.lookup("b", ["x"], missing="zeros", dtype="float16")]

    *rows, missing = run(train, batch["keys"], batch["weights"])
    assert_array_equal(missing, np.zeros((1, 3), np.float16), strict=True)
    assert client.last_versions == [1, 1, 1]
    expected = client.lookup(["b", "c"], **batch)
    client.update(["b", "c"], grad=expected, **batch, **step)
    for actual, wanted, name in zip(rows, expected, "bc", strict=True):
        assert_array_equal(actual, wanted)
        assert_array_equal(client.read(f"a{name}", ["x", "y"]), client.read(name, ["x", "y"]))


def test_updates_of_one_table_make_one_step(client, run):
    for name in "ab":
        client.create_table(name, dim=1, optimizer=so.Adam(0.1))
    assert run(lambda p: p.update("a", [1], [[1]]) or p.update("a", [1, 2], [[2], [5]])) is None
    client.update("b", [1, 2], [[3], [5]])
    assert client.table_info("a").step == 1
    assert_array_equal(client.read("a", [1, 2], "v"), client.read("b", [1, 2], "v"))


def test_a_repeat_applies_nothing_and_says_so(client, table, w):
    assert_array_equal(client.run(halve, [1], request_id="halve"), w[[1]])
    assert not client.last_repeated
    assert_array_equal(client.run(halve, keys=[1], request_id="halve"), w[[1]] / 2)
    assert client.last_repeated
    assert_array_equal(client.read(table, [1]), w[[1]] / 2)
    assert not client.last_repeated


def test_a_timed_out_program_can_be_repeated(server, client, frozen, refused, table, w):
    with frozen(server), refused(code="DEADLINE_EXCEEDED") as caught:
        client.with_timeout(0.05).run(halve, [1])
    client.run(halve, [1], request_id=caught.value.request_id)
    assert_array_equal(client.read(table, [1]), w[[1]] / 2)


def test_the_device_is_for_the_ops(client, run, backend, refused):
    for device in "cpu", backend.device:
        run(lambda p, x: -x, [1], device=device)
        assert client.last_device == device
    with refused("tpu"):
        run(lambda p, x: -x, [1], device="tpu")


def test_concurrent_programs_are_serialised_and_seen_whole(client):
    for name in "ab":
        client.create_table(name, dim=1, optimizer=so.Sgd(1))

    @so.program
    def take_number(p):
        number = p.lookup("a", [0])
        p.update(["a", "b"], [0, 0], [[-1, -1]], [1, 1])
        return number

    gap = so.program(lambda p: p.lookup("a", [0]) - p.lookup("b", [0]))
    numbers, gaps = [], []

    def work():
        for _ in range(100):
            numbers.append(client.run(take_number).item())
            gaps.append(client.run(gap).item())

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(numbers) == list(range(400))
    assert gaps == [0] * 400


def test_steps_and_intermediates_are_bounded(serve, refused):
    client = so.connect(serve(max_message_size="1MiB").address)

    def add_ones(steps):
        return so.program(lambda p, x: sum([1] * steps, x))

    assert client.run(add_ones(1024), 0) == 1024
    with refused("1025 steps", "1024"):
        client.run(add_ones(1025), 0)
    with refused("step 4", "4 x --max-message-size", code="RESOURCE_EXHAUSTED"):
        client.run(add_ones(5), np.zeros(250_000, f32))
