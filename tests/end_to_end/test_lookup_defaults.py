"""A table's pooling, padding key and `missing`, for the calls that name none."""

import contextlib
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn

import sparseops as so
import sparseops.torch as st

ROWS = np.float32([[100], [1], [3], [8]])
KEYS, LENGTHS = [1, 0, 2, 0, 3], [3, 1, 1]
MEAN = [[2], [0], [8]]  # without key 0
PLAIN = [[104], [100], [8]]
DEFAULTS = {"pooling": "mean", "padding_key": 0}


@contextlib.contextmanager
def cluster(count, **flags):
    shards = [None] if count == 1 else [f"{i}/{count}" for i in range(count)]
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(so.serve(ephemeral=True, shard=s, **flags)) for s in shards]


@pytest.fixture(scope="module", params=[1, 3], ids=["one server", "three shards"])
def addresses(request):
    with cluster(request.param) as servers:
        yield [server.address for server in servers]


@pytest.fixture
def c(addresses):
    client = so.connect(addresses)
    client.import_table("t", ROWS, optimizer=so.Sgd(1), **DEFAULTS)
    yield client
    for name in client.tables():
        client.drop_table(name)


def defaults_of(info):
    return info.pooling, info.padding_key, info.missing


def test_a_lookup_that_names_nothing_follows_each_table(c, addresses):
    c.import_table("plain", ROWS)
    assert defaults_of(c.table_info("plain")) == (None, None, None)
    for client in c, so.connect(addresses):
        both = client.lookup(["t", "plain"], KEYS * 2, LENGTHS * 2)
        assert_array_equal(both, np.hstack([MEAN, PLAIN]))
    assert_array_equal(so.connect(addresses).futures.lookup("t", KEYS, LENGTHS).result(), MEAN)
    assert_array_equal(c.lookup("t", KEYS, LENGTHS, dtype="float16"), MEAN)


def test_an_explicit_argument_wins(c):
    assert_array_equal(c.lookup("t", KEYS, LENGTHS, "sum"), [[4], [0], [8]])
    assert_array_equal(c.lookup("t", KEYS, LENGTHS, "sum", padding_key=None), PLAIN)
    assert_array_equal(c.lookup("t", KEYS, LENGTHS, padding_key=1), [[51.5], [100], [8]])
    each = c.lookup(["t", "t"], KEYS * 2, LENGTHS * 2, [..., "sum"], padding_key=[..., None])
    assert_array_equal(each, np.hstack([MEAN, PLAIN]))


def test_what_pools_nothing_reads_the_padding_row_and_does_not_train_it(c):
    assert_array_equal(c.lookup("t", [0, 1]), ROWS[:2])
    assert_array_equal(c.lookup("t", [0, 1], [2], "none")[0], ROWS[:2])
    c.update("t", [0, 1], [[1], [1]])
    assert_array_equal(c.read("t", [0, 1]), [[100], [0]])
    c.write("t", [0], [[5]])
    assert_array_equal(c.read("t", [0]), [[5]])


def test_an_update_that_names_nothing_follows_the_table(c, addresses, refused):
    grad = [[2], [2], [2]]
    so.connect(addresses).update("t", KEYS, grad, LENGTHS)
    assert_array_equal(c.read("t", range(4)), [[100], [0], [2], [6]])
    c.update("t", KEYS, grad, LENGTHS, "sum", padding_key=None)
    assert_array_equal(c.read("t", range(4)), [[96], [-2], [0], [4]])
    c.alter_table("t", pooling="max")
    assert_array_equal(c.lookup("t", [1, 0], [2]), [[-2]])
    with refused("max pooling cannot be updated"):
        c.update("t", KEYS, grad, LENGTHS)


def test_a_named_sum_is_no_repeat_of_an_update_that_named_nothing(c):
    update = "t", [1, 2], [[2]], [2]
    for repeated in False, True:
        c.update(*update, request_id="once")
        assert c.last_repeated == repeated
    with pytest.raises(so.Error, match="request_id 'once'"):
        c.update(*update, "sum", request_id="once")
    assert_array_equal(c.read("t", [1, 2]), [[0], [2]])


def test_a_client_follows_what_another_changed(c, addresses):
    other = so.connect(addresses)
    assert_array_equal(c.lookup("t", KEYS, LENGTHS), MEAN)
    assert defaults_of(other.alter_table("t", padding_key=-1)) == ("mean", -1, None)
    assert_array_equal(c.lookup("t", [1, -1, 2], [3]), [[2]])
    other.alter_table("t", pooling=None, padding_key=None)
    c.update("t", [0, 1], [[2]], [2])
    assert_array_equal(c.read("t", [0, 1]), [[98], [-1]])
    other.import_table("t", ROWS, replace=True, **DEFAULTS)
    assert_array_equal(c.lookup("t", KEYS, LENGTHS), MEAN)


def test_missing_is_each_tables_own(c, refused):
    c.create_table("zeros", 1, init=so.Uniform(1, 1), missing="zeros")
    c.create_table("initial", 1, init=so.Uniform(1, 1), padding_key="")
    both = ["zeros", "initial"], [7, 7], [1, 1]
    assert_array_equal(c.lookup(*both), [[0, 1]])
    assert_array_equal(c.lookup(*both, missing="initial"), [[1, 1]])
    assert_array_equal(c.read("zeros", [7]), [[1]])
    assert_array_equal(c.read("initial", ["", "a"]), [[0], [1]])
    c.alter_table("zeros", missing="error")
    with refused("key 7 has no row", code="NOT_FOUND"):
        c.lookup(*both)


@pytest.mark.parametrize("bad", [{"pooling": "none"}, {"missing": "zero"}, {"padding_key": 1.5}])
def test_a_bad_default_is_refused(c, refused, bad):
    for call in (
        lambda: c.create_table("new", 1, **bad),
        lambda: c.import_table("new", ROWS, **bad),
        lambda: c.alter_table("t", **bad),
    ):
        with refused(*bad):
            call()
    assert c.tables() == ["t"]
    assert defaults_of(c.table_info("t")) == ("mean", 0, None)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        ({"dim": 3}, "dim = 2, not 3"),
        ({"rows": 5}, "rows = none, not 5"),
        ({"dtype": "float16"}, "dtype = float32, not float16"),
        ({"optimizer": None}, "optimizer = sgd, not none"),
        ({"optimizer": so.Sgd(0.10000001)}, "lr = 0.1, not 0.10000001"),
        ({"init": so.Normal(1, 4)}, "seed = 0, not 4"),
        ({"max_rows": 100}, "max_rows = none, not 100"),
        ({"pooling": "sum"}, "pooling = mean, not sum"),
    ],
)
def test_exist_ok_names_the_setting_and_both_values(c, refused, other, words):
    settings = {"dim": 2, "optimizer": so.Sgd(0.1), "init": so.Normal(1)}
    first = c.create_table("new", **settings, **DEFAULTS)
    assert c.create_table("new", **settings, exist_ok=True) == first
    with refused(words, code="ALREADY_EXISTS"):
        c.create_table("new", **settings | other, exist_ok=True)


def format_version(path):
    data = path.read_bytes()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    return json.loads(header["__metadata__"]["sparseops"])["format_version"]


def test_defaults_survive_exports_loads_and_reshards(c, tmp_path):
    path = tmp_path / "t.safetensors"
    c.export_tables("t", path)
    assert format_version(path) == 2
    c.import_table("copy", path, dtype="int8", missing="zeros")
    assert defaults_of(c.table_info("copy")) == ("mean", 0, "zeros")
    with cluster(2, load=path) as servers:
        target = so.connect([server.address for server in servers])
        c.reshard(target, "copy")
        assert_array_equal(target.lookup(["t", "copy"], KEYS * 2, LENGTHS * 2), np.tile(MEAN, 2))

    c.alter_table("t", pooling=None, padding_key=None)
    c.export_tables("t", path)
    assert format_version(path) == 1


def test_defaults_survive_a_crash_and_a_restart(serve, kill, tmp_path):
    server = serve(data_dir=tmp_path)
    client = so.connect(server.address)
    client.import_table("t", ROWS, optimizer=so.Sgd(1), **DEFAULTS)
    client.create_table("new", 1, 2, init=so.Uniform(1, 1), pooling="max", padding_key=1)
    client.alter_table("new", padding_key=None, missing="error")
    client.update("t", [3, 0, 3], [[1]], [3])
    for stop in kill, lambda server: server.stop():
        stop(server)
        server = serve(data_dir=tmp_path)
        client = so.connect(server.address)
        assert_array_equal(client.lookup("t", KEYS, LENGTHS), [[2], [0], [7]])
        assert defaults_of(client.table_info("new")) == ("max", None, "error")
        assert_array_equal(client.read("new", [0, 1]), [[1], [0]])


def test_replicas_of_shards_follow_the_file_that_they_have_loaded(client, tmp_path):
    path = tmp_path / "t.safetensors"
    client.import_table("t", ROWS, **DEFAULTS)
    client.export_tables("t", path)
    with cluster(2, load=path) as first, cluster(2, load=path) as second:
        replicas = so.connect(
            [f"{a.address}|{b.address}" for a, b in zip(first, second, strict=True)]
        )
        assert_array_equal(replicas.lookup("t", KEYS, LENGTHS), MEAN)
        client.alter_table("t", pooling=None, padding_key=None)
        client.export_tables("t", path)
        for servers, allowed in (first, {1, 4}), (second, {4}):
            for server in servers:
                os.kill(server.pid, signal.SIGHUP)
            own, deadline = so.connect([s.address for s in servers]), time.monotonic() + 60
            while own.lookup("t", KEYS, LENGTHS).tolist() != PLAIN:
                assert time.monotonic() < deadline
            # One shard has all these keys, so the result is the mean of the old file or a sum.
            for _ in range(4):
                assert replicas.lookup("t", [1, 1, 1, 1], [4]).item() in allowed
        assert_array_equal(replicas.lookup("t", KEYS, LENGTHS), PLAIN)


def test_programs_follow_the_table(client):
    @so.program
    def train(p, keys, lengths):
        pooled = p.lookup("t", keys, lengths)
        plain = p.lookup("t", keys, lengths, "sum", padding_key=None)
        p.update("t", keys, pooled, lengths)
        return pooled, plain

    client.import_table("t", ROWS, optimizer=so.Sgd(1), **DEFAULTS)
    assert_array_equal(client.run(train, KEYS, LENGTHS), [MEAN, PLAIN])
    assert_array_equal(client.read("t", range(4)), [[100], [0], [2], [0]])


def test_the_open_inference_protocol_follows_the_table(server, client):
    triton = pytest.importorskip("tritonclient.grpc")
    client.import_table("t", ROWS, **DEFAULTS)
    keys = triton.InferInput("keys", [1, 3], "INT64").set_data_from_numpy(np.int64([[1, 0, 2]]))
    with triton.InferenceServerClient(server.address) as own:

        def infer(model, **parameters):
            return own.infer(model, [keys], parameters=parameters).as_numpy("output").item()

        assert infer("table.t") == infer("bags.t") == 2
        assert infer("table.t", pooling="sum") == 4
        assert infer("table.t", pooling="sum", no_padding=True) == 104


def test_the_wire_tells_a_sum_from_no_pooling(server, client, run_python):
    client.import_table("t", ROWS, **DEFAULTS)
    script = """
        import sys

        import grpc

        sys.path.insert(0, sys.argv[2])
        from plain_grpc import generate_stubs, rows, tensor

        messages, services = generate_stubs()
        stub = services.SparseOpsStub(grpc.insecure_channel(sys.argv[1]))
        batch = [tensor("keys", "INT64", [3], [1, 0, 2]), tensor("lengths", "INT64", [1], [3])]
        for named in {}, {"pooling": 0}, {"pooling": 0, "no_padding": True}:
            request = messages.LookupRequest(features=[{"table": "t", **named}], tensors=batch)
            print(*rows(stub.Lookup(request, timeout=60).tensors[0])[0])
    """
    examples = Path(__file__).parents[2] / "client/examples"
    assert run_python(script, server.address, examples).split() == ["2.0", "4.0", "104.0"]


def test_the_command_line_sets_and_follows_defaults(c, addresses):
    def run(*words):
        program = Path(so.__file__).parents[2] / "bin/sparseops"
        command = [program, *words, "--json", "--address", ",".join(addresses)]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    bags = "lookup", "t", "1,0,2", "0", "3"
    assert run(*bags, "--bags")["rows"] == MEAN
    assert run(*bags, "--pooling", "sum", "--no-padding")["rows"] == PLAIN
    assert run(*bags, "--bags", "--padding-key", "1")["rows"] == [[51.5], [100], [8]]
    run("create", "new", "--dim", "1", "--pooling", "max", "--padding-key=-1", "--missing", "zeros")
    assert defaults_of(c.table_info("new")) == ("max", -1, "zeros")
    shown = run("alter", "new", "--pooling", "sqrtn", "--padding-key", "none")
    assert (shown["pooling"], shown["padding_key"], shown["missing"]) == ("sqrtn", None, "zeros")


BAGS = torch.tensor([[1, 0, 2], [0, 0, 0], [3, 3, 1]])


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_a_plain_lookup_gives_what_the_model_gives(c, mode):
    options = {"mode": mode, "padding_idx": -4}
    modules = {
        "converted": st.convert(nn.EmbeddingBag(4, 2, **options), c, None, prefix="converted"),
        "built": st.EmbeddingBag(4, 2, **options, client=c, table="built", optimizer=None),
    }
    for table, module in modules.items():
        assert_array_equal(c.lookup(table, BAGS.flatten(), [3] * 3), module(BAGS))
        assert_array_equal(st.EmbeddingBag.from_table(c, table)(BAGS), module(BAGS))


def test_a_collections_tables_have_its_pooling(c):
    torchrec = pytest.importorskip("torchrec")
    configs = [torchrec.EmbeddingBagConfig(4, 2, "x", pooling=torchrec.PoolingType.MEAN)]
    st.convert(torchrec.EmbeddingBagCollection(configs), c, None, prefix="converted.")
    st.EmbeddingBagCollection(configs, client=c, optimizer=None)
    assert c.table_info("converted.x").pooling == c.table_info("x").pooling == "mean"


@pytest.mark.parametrize("rows", [4, None])
def test_an_embeddings_padding_row_starts_as_zeros(c, rows):
    module = st.Embedding(rows, 2, 1, client=c, table="new", optimizer=so.Sgd(1))
    keys = torch.tensor([0, 1])
    assert module(keys).detach().all(dim=1).tolist() == [True, False]
    module(keys).sum().backward()
    torch.optim.SGD(module.parameters(), 1).step()
    assert_array_equal(module(keys)[1].detach(), [0, 0])
    assert_array_equal(c.lookup("new", keys), module(keys).detach())


def test_modules_that_share_a_table_keep_their_own_settings(c):
    module = st.EmbeddingBag(4, 1, mode="sum", client=c, table="t", optimizer=so.Sgd(1))
    inputs = torch.tensor(KEYS), torch.tensor([0, 3, 4])
    with torch.no_grad():
        assert_array_equal(module(*inputs), PLAIN)
    module(*inputs).sum().backward()
    torch.optim.SGD(module.parameters(), 1).step()
    assert_array_equal(c.read("t", range(4)), ROWS - [[2], [1], [1], [1]])
    assert defaults_of(c.table_info("t")) == ("mean", 0, None)


@pytest.mark.parametrize("kind", [st.Embedding, st.EmbeddingBag])
def test_an_unseen_id_is_served_as_zeros_and_trained_from_its_initial_row(c, kind):
    module = kind(None, 2, client=c, table="new", optimizer=so.Sgd(1))
    ids = torch.tensor([[7], [8]])
    initial = module(ids).detach().reshape(2, 2)
    assert initial.all()
    module(ids[:1]).sum().backward()
    torch.optim.SGD(module.parameters(), 1).step()

    served = c.lookup("new", [7, 8])
    assert_allclose(served, [initial[0] - 1, [0, 0]])
    evaluator = kind(None, 2, client=c, table="new", optimizer=None)
    for model in module.eval(), evaluator:
        for recording in True, False:
            with torch.set_grad_enabled(recording):
                assert_array_equal(model(ids).detach().reshape(2, 2), served)


def test_a_frozen_module_that_is_given_an_init_serves_it(c):
    module = st.Embedding(None, 1, client=c, table="new", optimizer=None, init=so.Uniform(3, 3))
    assert module("a").item() == c.lookup("new", ["a"]).item() == 3
