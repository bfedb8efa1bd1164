"""Three shards against one server."""

import concurrent.futures
import contextlib
import dataclasses
import os
import signal
import time

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import sparseops as so

TABLES = {"fixed": {"dim": 5, "rows": 101}, "keyed": {"dim": 3}}
NAMES = ["fixed", "keyed", "fixed"]


def keys_of(shard, shards=3):
    keys = np.arange(100)
    return keys[so.shard_of(keys, shards) == shard]


@pytest.fixture(scope="module")
def shards(backend):
    with contextlib.ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SPARSEOPS_SERVER", str(backend.program))
            flags = {"ephemeral": True, "device": backend.device, "threads": 2}
            servers = [stack.enter_context(so.serve(shard=f"{i}/3", **flags)) for i in range(3)]
        yield servers


@pytest.fixture
def many(shards):
    client = so.connect([shard.address for shard in shards])
    yield client
    for name in client.tables():
        client.drop_table(name)


@pytest.fixture
def both(client, many):
    return client, many


def create(clients, **settings):
    settings = {"optimizer": so.Adam(0.1), "init": so.Normal(1, seed=7), **settings}
    for client in clients:
        for name, shape in TABLES.items():
            client.create_table(name, **shape, **settings)


def batch(rng, longest=6, samples=9):
    lengths = rng.integers(0, longest + 1, 3 * samples)
    keys = rng.integers(0, 101, lengths.sum())
    first, last = lengths[:samples].sum(), lengths[: 2 * samples].sum()
    keys[first:last] = (keys[first:last] - 50) * 3**33  # any 64 bits
    return keys, lengths


def train(clients, rng, steps=4, **options):
    for _ in range(steps):
        keys, lengths = batch(rng)
        grad = rng.normal(size=(9, 13))
        for client in clients:
            client.update(NAMES, keys, grad, lengths, **options)


def exported(client, path, names):
    """All but the clocks."""
    client.export_tables(names, path)
    columns = {n: x.tobytes() for n, x in load_file(path).items() if not n.endswith(".changed")}
    infos = [client.table_info(name) for name in names]
    return columns, [dataclasses.replace(i, bytes=0, lookups=0, misses=0) for i in infos]


def assert_same_tables(clients, tmp_path, names=tuple(TABLES)):
    first, *others = [exported(client, tmp_path / "same", names) for client in clients]
    assert first[0]
    assert all(other == first for other in others)


def repeat_until(done, action=lambda: None):
    deadline = time.monotonic() + 60
    while not done():
        assert time.monotonic() < deadline
        action()
        time.sleep(0.005)


def published_shard(key, shards):
    run, place = divmod(key % 2**64, shards)
    x = (run ^ run >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
    x ^= x >> 31
    return (place + ((x >> 32) * shards >> 32)) % shards


@pytest.mark.parametrize("count", [1, 2, 3, 8, 1000])
def test_keys_go_where_the_docs_say_and_evenly(rng, count):
    keys = [0, 1, -1, 2**63 - 1, -(2**63), *rng.integers(-(2**63), 2**63, 200).tolist()]
    assert so.shard_of(keys, count).tolist() == [published_shard(key, count) for key in keys]
    assert (np.bincount(so.shard_of(np.arange(7 * count), count)) == 7).all()
    for stride in (count, 1 << 22):
        sizes = np.bincount(so.shard_of(np.arange(1000 * count) * stride, count), minlength=count)
        assert 850 < sizes.min() <= sizes.max() < 1150


class TestLookups:
    @pytest.mark.parametrize("longest", [0, 1, 6, 2000])
    def test_every_pooling(self, both, rng, longest):
        create(both)
        train(both, rng)
        for pooling in ["sum", "mean", "sqrtn", "max", "none", ["max", "none", "mean"]]:
            for weighted, padding in [(False, None), (True, [3, None, 4]), (False, 0)]:
                keys, lengths = batch(rng, longest)
                weigh = weighted and "max" not in pooling
                weights = rng.uniform(0.5, 2, len(keys)) if weigh else None
                options = {"padding_key": padding, "missing": "zeros" if weighted else "initial"}
                one, many = (
                    c.lookup(NAMES, keys, lengths, pooling, weights, **options) for c in both
                )
                assert type(one) is type(many)
                # Only the order of a sum differs.
                exact = longest <= 1 or pooling in ("max", "none")
                for x, y in zip(one, many, strict=True):
                    np.testing.assert_allclose(y, x, 0, 0 if exact else 1e-6 * longest, strict=True)
        assert (both[1].last_device, both[1].last_versions) == (both[0].last_device, [1, 1, 1])

    @pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
    @pytest.mark.parametrize(("pooling", "longest"), [("sum", 1), ("sum", 9), ("mean", 1)])
    def test_16_bit_replies_are_rounded_once(self, both, rng, dtype, pooling, longest):
        create(both)
        keys, lengths = batch(rng, longest)
        wide = both[1].lookup(NAMES, keys, lengths, pooling)
        out = np.empty_like(both[0].lookup(NAMES, keys, lengths, pooling, dtype=dtype))
        assert both[1].lookup(NAMES, keys, lengths, pooling, dtype=dtype, out=out) is out
        assert out.tobytes() == wide.astype(out.dtype).tobytes()

    def test_the_divisor_is_the_whole_bag_s(self, many):
        many.create_table("t", 1)
        keys = [keys_of(0)[0], keys_of(1)[0]]
        many.write("t", keys, [[3], [5]])
        assert many.lookup("t", keys, [2], "mean", [1, -1]).tolist() == [[0]]
        assert many.lookup("t", keys, offsets=[0, 2], pooling="mean", weights=[1, 3]) == 4.5
        assert many.lookup("t", [*keys[::-1], -1], padding_key=-1).tolist() == [[5], [3], [0]]

    def test_only_shards_with_keys_are_asked(self, many, shards, frozen):
        many.create_table("t", 1)
        many.lookup("t", [0])  # the first asks all shards whether they agree
        with frozen(shards[1]):
            assert many.lookup("t", [keys_of(0)[0], keys_of(2)[0]], [2]).tolist() == [[0]]


class TestTraining:
    @pytest.mark.parametrize(
        ("optimizer", "dtype"),
        [(so.Adam(0.1), "float32"), (so.Ftrl(0.1, 0.01), "float16"), (so.Sgd(0.01), "bfloat16")],
    )
    def test_tables_get_the_same_bits(self, both, rng, tmp_path, optimizer, dtype):
        create(both, optimizer=optimizer, dtype=dtype)
        for step, pooling in enumerate(
            ["sum", "mean", "sqrtn", "none", ["mean", "sum", "none"]] * 4
        ):
            keys, lengths = batch(rng, [6, 1, 0, 2000][step % 4])
            weights = rng.normal(size=len(keys)) if step % 3 else None
            options = {
                "pooling": pooling,
                "weights": weights,
                "padding_key": 7 if step % 2 else None,
            }
            shapes = both[0].lookup(NAMES, keys, lengths, **options)
            grad = [rng.normal(size=x.shape) for x in shapes]
            options |= {"lr": 0.05, "duplicates": "in_order"} if step == 8 else {}
            for client in both:
                client.update(NAMES, keys, grad, lengths, **options)
                client.update("keyed", [step], [[1, 2, 3]])  # two shards only count the step
        assert_same_tables(both, tmp_path)

    def test_rows_and_slots_by_key(self, both, rng, tmp_path):
        create(both, optimizer=so.RowwiseAdagrad(0.1))
        for name, shape in TABLES.items():
            keys, rows = rng.integers(0, 60, 80), rng.normal(size=(80, shape["dim"]))
            for client in both:
                client.write(name, keys, rows)
                client.write(name, keys[:9], rows[:9, :1] ** 2, slot="accum")
                client.delete(name, keys[70:])
            for slot in (None, "accum"):
                assert np.array_equal(*(client.read(name, keys, slot) for client in both))
            assert np.array_equal(*(np.concatenate(list(client.keys(name))) for client in both))
        assert_same_tables(both, tmp_path)

    def test_in_the_background(self, both, rng, tmp_path):
        create(both)
        keys, lengths = batch(rng)
        grad = np.float32(rng.normal(size=(9, 13)))
        both[0].update(NAMES, keys, grad, lengths)
        expected = both[0].lookup(NAMES, keys, lengths, "max")
        own_keys, own_grad = keys.copy(), grad.copy()
        update = both[1].futures.update(NAMES, own_keys, own_grad, lengths)
        own_keys[:], own_grad[:] = -1, np.nan  # while it still asks for the tables' dims
        update.result()
        assert np.array_equal(
            both[1].futures.lookup(NAMES, keys, lengths, "max").result(), expected
        )
        assert_same_tables(both, tmp_path)

    def test_a_repeat_is_applied_once(self, many):
        many.create_table("t", 1, optimizer=so.Sgd(1))
        id = so.new_request_id()
        for repeated in (False, True):
            many.update("t", range(9), np.ones((9, 1)), request_id=id)
            assert many.last_repeated == repeated
        assert (many.read("t", range(9)) == -1).all()

    def test_admission(self, both, rng, tmp_path):
        create(both)
        for client in both:
            client.alter_table("keyed", admit_after=3, ttl=1000)
        train(both, rng, 9)
        assert_same_tables(both, tmp_path)
        assert "keyed.candidates" in load_file(tmp_path / "same")

    def test_max_rows_is_a_total(self, many, refused):
        with refused("max_rows = 2", "3 shards"):
            many.create_table("t", 1, max_rows=2)
        many.create_table("t", 1, optimizer=so.Sgd(1), max_rows=10)
        for first in range(0, 100, 10):
            many.update("t", range(first, first + 10), np.ones((10, 1)))
        info = many.table_info("t")
        assert (info.max_rows, info.size, info.evictions) == (10, 10, 90)
        many.update("t", keys_of(1)[:10], np.ones((10, 1)))  # more than that shard's part
        assert (many.table_info("t").size, many.table_info("t").step) == (10, 11)
        assert many.alter_table("t", max_rows=4).size == 4

    def test_ttl(self, many):
        many.create_table("t", 1, ttl=0.05)
        many.write("t", range(9), np.ones((9, 1)))
        repeat_until(lambda: many.table_info("t").size == 0)
        assert many.table_info("t").evictions == 9


ONES = np.ones((4, 2))
BAD_CALLS = [
    lambda c: c.lookup("t", [0, 1, 2, 9]),
    lambda c: c.lookup("t", [-1, 1, -2], [1, 2], padding_key=-1),
    lambda c: c.lookup("t", [0, 1], [3]),
    lambda c: c.lookup(["t", "t"], [0, 1]),
    lambda c: c.lookup([], [0]),
    lambda c: c.lookup("t", [0, 1, 2], [3], "max", [1, 1, 1]),
    lambda c: c.lookup("t", [0, 1, 2], out=np.empty((2, 2), np.float32)),
    lambda c: c.lookup("none", [0, 1, 2]),
    lambda c: c.lookup("small", [5], missing="error"),
    lambda c: c.read("t", [3, 2, 1, 9]),
    lambda c: c.read("t", [[0]]),
    lambda c: c.read("t", [0, 1, 2], slot="v"),
    lambda c: c.update("t", [0, 1, 2, 9], ONES),
    lambda c: c.update("t", [0, 1, 2], ONES),
    lambda c: c.update("t", [0, 1, 2, 3], ONES * [[1], [1], [1], [np.inf]]),
    lambda c: c.update("t", [0, 1, 2, 3], ONES, weights=[1, 1, 1, np.nan]),
    lambda c: c.update("t", [0, 1, 2, 3], ONES[:1], [4], "max"),
    lambda c: c.update("t", [0, 1, 2, 3], ONES, lr=np.nan),
    lambda c: c.update(["t", "none"], [0, 1], ONES.reshape(1, 8), [1, 1]),
    lambda c: c.update("small", [0, 1, 2, 3], ONES),
    lambda c: c.write("small", [0, 1, 2, 3], ONES),
    lambda c: c.write("t", [0, 1, 2, 3], ONES * [[1], [1], [1], [1e9]]),
    lambda c: c.write("t", [0, 1, 2, 3], ONES * [[1], [1], [1], [np.nan]]),
    lambda c: c.write("t", [0, 1, 2, 0], ONES * [[1e9], [1], [1], [1]]),  # though it is overwritten
    lambda c: c.write("t", [0, 1, 2], ONES),
    lambda c: c.write("t", [0, 1, 2, 3], ONES, slot="v"),
    lambda c: c.delete("t", [0, 1, 2, 9]),
    lambda c: c.create_table("t", 2),
    lambda c: c.alter_table("t", optimizer=so.Adam(1)),
    lambda c: c.drop_table("none"),
    lambda c: c.table_info("none"),
    lambda c: c.import_table("t", ONES),
    lambda c: c.import_table("t", ONES * [[1], [1], [1], [1e9]], dtype="float16", replace=True),
]


def test_bad_calls_get_one_server_s_error_and_change_no_shard(both, tmp_path):
    for client in both:
        client.create_table("t", 2, 9, "float16", so.Sgd(1), so.Normal(1))
        client.create_table("small", 2, optimizer=so.Sgd(1), max_rows=3)
        client.update("t", [0], [[1, 1]])
    for call in BAD_CALLS:
        errors = []
        for client in both:
            with pytest.raises(so.Error) as caught:
                call(client)
            errors.append((caught.value.code, str(caught.value).partition(" (shard ")[0]))
        assert errors[0] == errors[1]
        assert_same_tables(both, tmp_path, ["t", "small"])


@pytest.mark.parametrize(("new", "words"), [((4, 2), "keys[5] = 5"), ((9, 3), "must be [9, 3]")])
def test_an_update_checked_against_a_replaced_table_changes_no_shard(
    many, shards, refused, new, words
):
    many.create_table("t", 2, rows=9, optimizer=so.Sgd(1))
    keys = [0, 1, 2, 3, 3, 5, 3, 3, 3]
    many.update("t", keys, np.ones((9, 2)))
    other = so.connect([shard.address for shard in shards])
    other.import_table("t", np.zeros(new), optimizer=so.Sgd(1), replace=True)
    with refused(words):
        many.update("t", keys, np.ones((9, 2)))
    assert many.table_info("t").step == 0
    other.import_table("t", np.zeros((20, 1)), optimizer=so.Sgd(1), replace=True)
    many.update("t", [19], [[1]])


class TestWrongServers:
    @pytest.mark.parametrize("order", [[0, 2, 1], [0, 1], [0, 1, 1], [0, 1, 2, 2]])
    def test_a_wrong_list_changes_nothing(self, many, shards, refused, order):
        many.create_table("t", 1, optimizer=so.Sgd(1))
        wrong = so.connect([shards[i].address for i in order])
        for call in [
            lambda: wrong.create_table("u", 1),
            lambda: wrong.drop_table("t"),
            lambda: wrong.update("t", range(9), np.ones((9, 1))),
            lambda: wrong.write("t", range(9), np.ones((9, 1))),
            lambda: wrong.import_table("u", np.ones((9, 1))),
            lambda: wrong.lookup("t", range(9)),
        ]:
            with refused("this server is shard", "address list", code="FAILED_PRECONDITION"):
                call()
        info = many.table_info("t")
        assert (many.tables(), info.size, info.step) == (["t"], 0, 0)

    @pytest.mark.parametrize("name", TABLES)
    def test_one_shard_gives_no_partial_result(self, both, shards, refused, tmp_path, name):
        create(both)
        plain, own, foreign = so.connect(shards[1].address), keys_of(1)[:4], keys_of(2)[0]
        assert np.array_equal(plain.lookup(name, own, [4]), both[0].lookup(name, own, [4]))
        keys, rows = [own[0], foreign], np.ones((2, TABLES[name]["dim"]))
        for call in [
            lambda: plain.lookup(name, keys, [2], missing="zeros"),
            lambda: plain.read(name, keys),
            lambda: plain.run(so.program(lambda p, keys: p.lookup(name, keys, [2])), keys),
        ]:
            with refused(f"keys[1] = {foreign} belongs to shard 2", "1/3"):
                call()
        with refused("one of 3 shards", code="FAILED_PRECONDITION"):
            plain.export_tables(name, tmp_path / "t")
        both[0].write(name, keys, rows)
        both[0].export_tables(name, tmp_path / "t")
        with refused("shard 1/3", "all shards", code="FAILED_PRECONDITION"):
            plain.import_tables(tmp_path / "t", replace=True)

    def test_programs_run_only_without_tables(self, many, refused):
        many.create_table("t", 1)
        assert many.run(so.program(lambda p, x: x + x), 2) == many.ops.add(2, 2) == 4
        with refused("program", "shards", code="FAILED_PRECONDITION"):
            many.run(so.program(lambda p, keys: p.lookup("t", keys)), [0])


class TestFiles:
    @pytest.mark.parametrize("rows", [0, 1, 2, 4, 40_001])
    def test_a_matrix_goes_in_and_comes_out(self, both, rng, tmp_path, rows):
        matrix = rng.normal(size=(rows, 8))
        one, many = (client.import_table("t", matrix, dtype="int8") for client in both)
        assert (many.info.size, many.info.bytes) == (rows, one.info.bytes)
        assert (many.max_error, many.rms_error) == (one.max_error, pytest.approx(one.rms_error))
        assert_same_tables(both, tmp_path, ["t"])

    @pytest.mark.parametrize("imports", [True, False])
    def test_of_rivals_for_a_name_one_gets_every_shard(self, many, imports):
        def claim(dim):
            try:
                many.import_table("t", np.ones((9, dim))) if imports else many.create_table(
                    "t", dim
                )
            except so.Error as error:
                if imports:
                    many.lookup("t", range(9))
                return error.code
            return many.lookup("t", range(9)).shape == (9, dim)

        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            for _ in range(25):
                outcomes = sorted(pool.map(claim, range(1, 5)), key=str)
                assert outcomes == ["ALREADY_EXISTS"] * 3 + [True]
                many.drop_table("t")

    def test_an_export_goes_either_way(self, both, rng, tmp_path):
        create(both[:1])
        both[0].write("keyed", rng.integers(-(2**63), 2**63, 50_000), rng.normal(size=(50_000, 3)))
        both[0].alter_table("keyed", admit_after=2, max_rows=10**6)
        train(both[:1], rng)
        both[0].export_tables(list(TABLES), tmp_path / "t")
        both[1].import_tables(tmp_path / "t")
        train(both, rng)
        assert_same_tables(both, tmp_path)

    def test_three_reshard_to_five_and_to_one(self, both, serve, refused, rng, tmp_path):
        one, three = both
        five = so.connect([serve(shard=f"{i}/5", threads=1).address for i in range(5)])
        create([three], dtype="float16")
        three.alter_table("keyed", admit_after=2, ttl=1000)
        three.write("keyed", range(50_000), rng.normal(size=(50_000, 3)))
        train([three], rng)
        assert three.reshard(five)["keyed"].step == 4
        five.reshard(one)
        assert_same_tables([one, three, five], tmp_path)
        train([one, three, five], rng)
        assert_same_tables([one, three, five], tmp_path)
        with refused("target", "already a table", code="ALREADY_EXISTS"):
            three.reshard(five, "fixed")
        assert three.reshard(five, "fixed", replace=True)["fixed"].version == 2

    def test_resharding_refuses_a_table_in_training(self, both, server, frozen, refused):
        one, three = both
        three.create_table("t", 1, optimizer=so.Sgd(1))
        three.write("t", [0], [[1]])
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            with frozen(server):
                copying = pool.submit(three.reshard, one)
                time.sleep(0.2)  # for the cut
                three.update("t", keys_of(1)[:1], [[1]])
            with refused("'t'", "stop its writers", code="FAILED_PRECONDITION"):
                copying.result()
        assert one.tables() == []


def reload(server):
    loads = server.log.count("loaded table")
    os.kill(server.pid, signal.SIGHUP)
    repeat_until(lambda: server.log.count("loaded table") > loads)


class TestLoadedTables:
    def test_a_shard_holds_only_its_share(self, serve, client, rng, tmp_path):
        create([client])
        train([client], rng)
        client.export_tables(list(TABLES), path := tmp_path / "t")
        servers = [serve(shard=f"{i}/3", load=path) for i in range(3)]
        keys, lengths = batch(rng)
        many = so.connect([server.address for server in servers])
        assert np.array_equal(*(c.lookup(NAMES, keys, lengths, "max") for c in (client, many)))
        for name in TABLES:
            whole = np.concatenate(list(client.keys(name)))
            for i, server in enumerate(servers):
                share = np.concatenate(list(so.connect(server.address).keys(name)))
                assert np.array_equal(share, whole[so.shard_of(whole, 3) == i])
        assert many.table_info("fixed").bytes == client.table_info("fixed").bytes

    def test_versions_are_never_mixed(self, serve, refused, tmp_path):
        path = tmp_path / "t"
        save_file({"t": np.full((4, 1), 1, np.float32)}, path)
        servers = [serve(shard=f"{i}/2", load=path) for i in range(2)]
        client = so.connect([server.address for server in servers])
        reload(servers[0])  # another version number, but the same rows
        assert client.lookup("t", range(4), [4]) == 4
        save_file({"t": np.full((4, 1), 2, np.float32)}, path)
        reload(servers[1])  # the same number, but other rows
        for call in ("lookup", "read"):
            with refused("different versions of table 't'", code="UNAVAILABLE"):
                getattr(client.with_timeout(0.1), call)("t", range(4))
        with refused("different versions of table 't'", code="UNAVAILABLE"):
            client.with_timeout(0.1).export_tables("t", tmp_path / "out")
        waiting = client.futures.lookup("t", range(4), [4])
        reload(servers[0])
        assert waiting.result() == 8

    def test_replicas_share_the_calls_and_stand_in_for_each_other(self, serve, kill, tmp_path, w):
        np.save(path := tmp_path / "t.npy", w)
        servers = [serve(load=f"t={path}") for _ in range(2)]
        client = so.connect([[server.address for server in servers]])
        for _ in range(100):
            client.lookup("t", [0])
        assert [so.connect(s.address).table_info("t").lookups for s in servers] == [50, 50]
        kill(servers[0])
        for _ in range(4):
            assert np.array_equal(client.lookup("t", range(4)), w)
            assert next(client.keys("t")).tolist() == [0, 1, 2, 3]
        # Also for a client that has never reached the lost one.
        for _ in range(4):
            so.connect([[server.address for server in servers]], connect_timeout=0).tables()
        back = so.connect(serve(load=f"t={path}", listen=servers[0].address).address)
        repeat_until(lambda: back.table_info("t").lookups, lambda: client.lookup("t", [0]))

    def test_replicas_of_shards_and_behind_one_name(self, serve, tmp_path, w):
        np.save(path := tmp_path / "t.npy", w)
        first = [serve(load=f"t={path}", shard="0/2") for _ in range(2)]
        second = serve(load=f"t={path}", shard="1/2")
        name = "ipv4:" + ",".join(server.address for server in first)  # as DNS would resolve it
        client = so.connect([[name], second.address])
        repeat_until(
            lambda: all(so.connect(s.address).table_info("t").lookups for s in first),
            lambda: np.testing.assert_array_equal(client.lookup("t", range(4)), w),
        )

    def test_writable_tables_are_not_spread_over_replicas(self, client, server, table, refused):
        replicas = so.connect([[server.address] * 2])
        for call in [
            lambda: replicas.lookup(table, [0]),
            lambda: replicas.update(table, [0], [[1, 1]]),
            lambda: replicas.create_table("u", 1),
            lambda: replicas.import_table("u", [[1.0]]),
            lambda: replicas.keys(table),
        ]:
            with refused("replicas", "--load", code="FAILED_PRECONDITION"):
                call()
        assert replicas.ops.add(1, 2) == 3
        assert (client.tables(), client.table_info(table).step) == ([table], 0)
