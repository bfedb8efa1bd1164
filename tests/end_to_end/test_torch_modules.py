"""The module classes and `convert`: what they compute, what they take, and how they attach."""

import contextlib
import copy
import logging
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import sparseops as so
import sparseops.torch as st

with warnings.catch_warnings(action="ignore"):
    import torchrec

ADAGRAD = so.Adagrad(lr=0.1, initial_accumulator=0.1)
KEYS = torch.tensor([[1, 2, 2], [0, 5, 1]])


@pytest.fixture(scope="module", params=[1, 3], ids=["one server", "three shards"])
def addresses(request):
    shards = [None] if request.param == 1 else [f"{i}/3" for i in range(3)]
    with contextlib.ExitStack() as stack:
        yield [stack.enter_context(so.serve(ephemeral=True, shard=s)).address for s in shards]


@pytest.fixture
def client(addresses):
    torch.manual_seed(0)
    client = so.connect(addresses)
    yield client
    for name in client.tables():
        client.drop_table(name)


def twins(client, local, **options):
    return local, st.convert(copy.deepcopy(local), client, ADAGRAD, prefix="t", **options)


def weights(model):
    return {name: rows for name, rows in model.state_dict().items() if name.endswith("weight")}


def step(model, outputs):
    optimizer = torch.optim.Adagrad(model.parameters(), 0.1, initial_accumulator_value=0.1)
    optimizer.zero_grad()
    tensors = outputs(model)
    sum(tensor.sin().sum() for tensor in tensors).backward()
    optimizer.step()
    return tensors


def assert_trains_alike(local, served, outputs):
    assert_close(step(served, outputs), step(local, outputs))
    assert_close(weights(served), weights(local))


@pytest.mark.parametrize("padding_idx", [None, 1, -1])
def test_embedding_trains_as_pytorchs(client, padding_idx):
    local = nn.Embedding(6, 4, padding_idx)
    nn.init.normal_(local.weight)  # PyTorch returns the padding row as it is
    inputs = [KEYS, KEYS.T.int(), KEYS[0, 0], torch.randint(6, (2, 3, 4)), KEYS[:, :0]]
    assert_trains_alike(*twins(client, local), lambda m: [m(x).mul_(2) for x in inputs])


def test_embedding_prefetches_compiles_and_keeps_its_dtype(client):
    local, served = twins(client, nn.Embedding(6, 4, dtype=torch.bfloat16))
    served.prefetch(KEYS)
    assert_close(served(KEYS), local(KEYS))
    assert client.table_info("t").lookups == KEYS.numel()
    assert_close(torch.compile(served, backend="eager")(KEYS), local(KEYS))
    assert not hasattr(served, "weight")
    with pytest.raises(AttributeError, match="exclude="):
        _ = served.weight


def test_modules_take_jagged_tensors(client):
    keys = torch.nested.nested_tensor([KEYS[0], KEYS[1, :1]], layout=torch.jagged)
    model = nn.ModuleList([nn.Embedding(6, 4), nn.EmbeddingBag(6, 4, include_last_offset=True)])
    local, served = twins(client, model)
    assert served[0](keys).shape == local[0](keys).shape
    assert_trains_alike(local, served, lambda m: [m[0](keys).values(), m[1](keys)])


@pytest.mark.parametrize("mode", ["sum", "mean", "max", "weighted", "learned weights"])
def test_keys_after_the_last_offset_are_in_no_bag(client, mode):
    bag = nn.EmbeddingBag(6, 4, mode="sum" if "weight" in mode else mode, include_last_offset=True)
    local, served = twins(client, bag)
    keys, offsets = torch.tensor([1, 1, 2, 3, 99]), torch.tensor([0, 1, 3])
    scale = torch.randn(5, requires_grad=mode == "learned weights") if "weight" in mode else None

    def outputs(bag):
        # PyTorch documents this, but some of its CPU kernels read the other keys all the same.
        used = slice(3 if bag is local else None)
        return [bag(keys[used], offsets, None if scale is None else scale[used])]

    assert_trains_alike(local, served, outputs)
    with torch.no_grad():
        assert_close(outputs(served), outputs(local))
        assert served(keys, offsets[:1]).shape == (0, 4)


def sequence_configs(**settings):
    features = {"a": ["x", "y"], "b": ["y"], "z": []}
    return [
        torchrec.EmbeddingConfig(6, 4, name, feature_names=own, **settings)
        for name, own in features.items()
    ]


@pytest.mark.parametrize("need_indices", [False, True])
def test_embedding_collection_trains_as_torchrecs(client, need_indices):
    local = torchrec.EmbeddingCollection(sequence_configs(), need_indices=need_indices)
    local, served = twins(client, local)
    lengths = torch.tensor([0, 0, 1, 1, 3, 0, 2, 4])
    features = torchrec.KeyedJaggedTensor(list("zwyx"), torch.randint(6, (11,)), lengths=lengths)
    assert_trains_alike(local, served, lambda m: [j.values() for j in m(features).values()])

    served.prefetch(features)
    got, expected = (
        {name: (j.values(), j.lengths(), j.weights_or_none()) for name, j in m(features).items()}
        for m in (served, local)
    )
    assert_close(got, expected)
    assert client.tables() == ["ta", "tb", "tz"]
    for method in "embedding_dim", "embedding_names_by_table", "need_indices":
        assert getattr(served, method)() == getattr(local, method)()


def keyed(kind, client, **options):
    return kind(None, 4, client=client, table="t", optimizer=ADAGRAD, **options)


WORDS = [["a", "b", "é"], ["", "a", "a"]]


@pytest.mark.parametrize("form", [list, tuple, np.array, lambda w: np.array(w, object), pd.Series])
@pytest.mark.parametrize("kind", [st.Embedding, st.EmbeddingBag])
def test_strings_are_keys(client, kind, form):
    module = keyed(kind, client, padding_idx="")
    step(module, lambda m: [m(form(WORDS))])
    assert {*np.concatenate([*client.keys("t")])} == {*so.hash_keys(["a", "b", "é"])}
    for recording in True, False:
        with torch.set_grad_enabled(recording):
            assert_close(module(form(WORDS)), module(torch.from_numpy(so.hash_keys(WORDS))))


def test_strings_may_be_ragged(client):
    bag, rows = keyed(st.EmbeddingBag, client, mode="sum"), keyed(st.Embedding, client)
    ragged = [[], ["a", "b"], ["c"]]
    a, b, c = rows(["a", "b", "c"])
    assert_close(rows("a"), a)
    assert_close(rows(ragged).unbind()[1], torch.stack([a, b]))
    expected = torch.stack([a * 0, a + b, c])
    assert_close(bag(ragged), expected)
    assert_close(bag(pd.Series(ragged)), expected)
    assert_close(bag(["a", "b", "c"], [0, 0, 2]), expected)
    assert_close(bag(ragged, per_sample_weights=torch.full((3,), 2.0)), 2 * expected)
    assert_close(bag([[], []]), torch.zeros(2, 4))


def test_collections_take_strings_in_a_dict(client, refused):
    options = {"client": client, "optimizer": ADAGRAD}
    rows = st.EmbeddingCollection(sequence_configs(use_virtual_table=True), **options)
    config = torchrec.EmbeddingBagConfig(6, 4, "a", feature_names=["x"], use_virtual_table=True)
    bags = st.EmbeddingBagCollection([config], **options)
    features = {"x": [["p", "q"], []], "y": ["p", "r"], "z": KEYS}
    found = rows(features)
    assert [j.lengths().tolist() for j in found.values()] == [[2, 0], [1, 1], [1, 1], [3, 3]]
    assert_close(found["x"].values().detach().numpy(), client.read("a", ["p", "q"]))
    assert_close(bags(features)["x"][0], found["x"].values().sum(0))
    with refused("one batch size", code="UNIMPLEMENTED"):
        rows(features | {"y": ["p"]})


@pytest.mark.parametrize("input", [[["a", 1]], [[1, "a"]], [["a"], [None]], [["a"], "b"], [[1.5]]])
@pytest.mark.parametrize("kind", [st.Embedding, st.EmbeddingBag])
def test_mixed_keys_are_refused(client, refused, kind, input):
    with refused():
        keyed(kind, client)(input)


def test_a_fixed_table_refuses_strings(client, refused):
    _, served = twins(client, nn.Embedding(6, 4))
    with refused("has strings", "keys 0 to 5"):
        served([["a"], []])


def tied():
    pair = nn.Sequential(nn.Embedding(2, 2), nn.Linear(2, 2))
    pair[1].weight = pair[0].weight
    return pair


def tied_to_one_that_stays():
    pair = nn.Sequential(nn.Embedding(2, 2), nn.Embedding(2, 2, max_norm=1))
    pair[1].weight = pair[0].weight
    return pair


def hooked():
    module = nn.Embedding(2, 2)
    module.register_forward_hook(lambda *_: None)
    return module


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: nn.Embedding(2, 2, max_norm=1), "max_norm"),
        (lambda: nn.Embedding(2, 2, scale_grad_by_freq=True), "scale_grad_by_freq"),
        (lambda: nn.Embedding(2, 2, dtype=torch.float64), "float64"),
        (lambda: nn.Embedding(2, 2, device="meta"), "meta"),
        (lambda: nn.Embedding(2, 0), "dim of 0"),
        (lambda: type("Scaled", (nn.Embedding,), {})(2, 2), "is a Scaled"),
        (lambda: nn.utils.parametrizations.weight_norm(nn.Embedding(2, 2)), "Parametrized"),
        (lambda: type("Own", (torchrec.EmbeddingCollection,), {})(sequence_configs()), "is a Own"),
        (hooked, "hooks"),
        (tied, "tied to '1.1.weight'"),
        (tied_to_one_that_stays, "tied to '1.1.weight'"),
    ],
)
def test_an_embedding_that_cannot_be_served_stays_local_and_is_logged(client, caplog, make, reason):
    model = nn.Sequential(nn.EmbeddingBag(2, 2), make(), nn.Embedding(2, 2))
    before = list(model[1].modules())
    st.convert(model, client, ADAGRAD)
    assert client.tables() == ["0", "2"]
    assert list(model[1].modules()) == before
    assert "stays local" in caplog.text
    assert reason in caplog.text


def test_modules_can_be_left_out(client, caplog, refused):
    def convert(exclude):
        inner = nn.Sequential(nn.Embedding(2, 2), torchrec.EmbeddingCollection(sequence_configs()))
        model = nn.ModuleDict({"bag": nn.EmbeddingBag(2, 2), "inner": inner})
        st.convert(model, client, ADAGRAD, if_exists="keep", exclude=exclude(model))
        return client.tables()

    with refused("'iner'", "no module"):
        convert(lambda _: ["iner"])
    caplog.set_level(logging.INFO, "sparseops")
    for exclude in (lambda _: nn.Embedding), (lambda _: "inner"), (lambda m: [m.inner]):
        assert convert(exclude) == ["bag"]
    assert "'inner.0' stays local: it is excluded" in caplog.text
    assert convert(lambda _: ["inner.1"]) == ["bag", "inner.0"]


def test_an_embedding_that_trains_beside_frozen_bags_is_refused(client, refused):
    model = nn.ModuleList([nn.EmbeddingBag(2, 2), nn.Embedding(2, 2)])
    with refused("would freeze '1'", "exclude=['1']"):
        st.convert(model, client, None)
    assert client.tables() == []
    st.convert(model.eval(), client, None)
    assert client.tables() == ["0", "1"]


def test_an_embedding_and_a_bag_may_share_a_table(client):
    model = nn.ModuleList([nn.Embedding(6, 4, 2), nn.EmbeddingBag(6, 4, padding_idx=1)])
    model[1].weight = model[0].weight
    assert_trains_alike(*twins(client, model), lambda pair: [module(KEYS) for module in pair])
    assert client.tables() == ["t0"]


def build(kind, client, optimizer=ADAGRAD, dim=4, rows=None, **options):
    """A module of the table "t"."""
    options |= {"client": client, "optimizer": optimizer}
    if kind in (st.Embedding, st.EmbeddingBag):
        return kind(rows, dim, table="t", **options)
    config = (
        torchrec.EmbeddingConfig if kind is st.EmbeddingCollection else torchrec.EmbeddingBagConfig
    )
    return kind([config(rows or 9, dim, "t", use_virtual_table=rows is None)], **options)


KINDS = [st.Embedding, st.EmbeddingBag, st.EmbeddingCollection, st.EmbeddingBagCollection]


@pytest.mark.parametrize("kind", KINDS)
def test_a_module_attaches_to_a_table_that_was_altered(client, caplog, kind):
    build(kind, client)
    altered = client.alter_table("t", max_rows=100, ttl=99, admit_after=2, optimizer=so.Adagrad(5))
    assert build(kind, client, init=so.Zeros()).anchor.requires_grad
    assert "keeps its lr = 5, not 0.1" in caplog.text
    assert not build(kind, client, optimizer=None).anchor.requires_grad
    assert client.table_info("t") == altered


@pytest.mark.parametrize("kind", KINDS)
def test_a_mismatch_names_the_setting_and_both_values(client, refused, kind):
    build(kind, client)
    with refused("table 't' has dim = 4", "needs 5", code="ALREADY_EXISTS"):
        build(kind, client, None, dim=5)
    with refused("rows = None", "needs 7", code="ALREADY_EXISTS"):
        build(kind, client, rows=7)
    with refused("optimizer = Adagrad(", "needs Sgd(", code="ALREADY_EXISTS"):
        build(kind, client, so.Sgd(1))


def test_a_frozen_module_attaches_to_a_serving_copy(client, refused):
    local = nn.EmbeddingBag(6, 4)
    client.import_table("t", local.weight, dtype="int8")
    converted = st.convert(nn.EmbeddingBag(6, 4), client, None, prefix="t", if_exists="keep")
    for served in build(st.EmbeddingBag, client, None, rows=6), converted:
        assert_close(served(KEYS), local(KEYS), atol=0.02, rtol=0)
    with refused("dtype = int8", "needs float32", code="ALREADY_EXISTS"):
        build(st.EmbeddingBag, client, rows=6)


def test_workers_may_start_at_once(client, addresses):
    def start(worker):
        own = so.connect(addresses)
        model = nn.ModuleDict({"converted": nn.Embedding(6, 4)})
        st.convert(model, own, so.Sgd(1 + worker), if_exists="keep")
        built = build(st.EmbeddingBag, own, so.Sgd(1 + worker), rows=6)
        return model.converted(KEYS), built(KEYS)

    with ThreadPoolExecutor(6) as workers:
        first, *others = workers.map(start, range(6))
    assert_close(others, [first] * 5)


def test_a_module_refuses_shards_that_disagree(refused):
    with contextlib.ExitStack() as stack:
        a, b, empty = (
            stack.enter_context(so.serve(ephemeral=True, shard=shard)).address
            for shard in ("0/2", "1/2", "1/2")
        )
        step(build(st.EmbeddingBag, so.connect([a, b])), lambda bag: [bag(KEYS)])
        with refused("shard 1/2 lacks it", code="FAILED_PRECONDITION"):
            build(st.EmbeddingBag, so.connect([a, empty]))
