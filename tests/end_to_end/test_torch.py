"""sparseops.torch against the local modules that it stands in for."""

import copy
import itertools
import os
import pickle
import signal
import warnings

import numpy as np
import pytest
import torch
from torch import nn
from torch.distributed._functional_collectives import AsyncCollectiveTensor
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import sparseops as so
import sparseops.torch as st

with warnings.catch_warnings(action="ignore"):
    import torchrec
    from torchrec.models.dlrm import DLRM

# With Adagrad, two steps differ from one step with the summed gradients.
ADAGRAD = so.Adagrad(lr=0.1, initial_accumulator=0.1)
KEYS = torch.tensor([[1, 2, 2], [0, 5, 1]])


@pytest.fixture(scope="module")
def server():
    """One back end is enough for a layer above the client."""
    with so.serve(ephemeral=True) as server:
        yield server


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def updates(client, monkeypatch):
    """The arguments of each update that the client sends."""
    sent, update = [], client.update
    monkeypatch.setattr(client, "update", lambda **given: (sent.append(given), update(**given)))
    return sent


def adagrad(model):
    return torch.optim.Adagrad(model.parameters(), 0.1, initial_accumulator_value=0.1)


def twins(client, local=None, **settings):
    local = nn.EmbeddingBag(6, 4, **settings) if local is None else local
    return local, st.convert(copy.deepcopy(local), client, ADAGRAD, prefix="t")


def in_backward(model):
    st.configure(model, step_in_backward=True)
    return model


def assert_trains_alike(local, served, outputs):
    """`outputs(model)` gives what a model computes, with any gradients for its inputs."""
    optimizers = {local: adagrad(local), served: adagrad(served)}
    for step in range(2):
        results = []
        for model, optimizer in optimizers.items():
            torch.manual_seed(step)
            optimizer.zero_grad()
            tensors = outputs(model)
            sum(tensor.sin().sum() for tensor in tensors if not tensor.is_leaf).backward()
            optimizer.step()
            results.append([tensor.grad if tensor.is_leaf else tensor for tensor in tensors])
        assert_close(*results)
    assert_close(served.state_dict(), local.state_dict())


def random_bags(layout, samples, rows=6):
    if layout == "2-D":
        return torch.randint(rows, (samples, 3)), None
    ends = nn.functional.pad(torch.randint(4, (samples,)).cumsum(0), (1, 0))
    keys = torch.randint(rows, (ends[-1],))
    return (keys, ends) if layout == "last offset" else (keys.int(), ends[:-1].int())


@pytest.mark.parametrize("padding_idx", [None, 0, -2])
@pytest.mark.parametrize("layout", ["2-D", "offsets", "last offset"])
@pytest.mark.parametrize("mode", ["sum", "mean", "max", "weighted", "learned weights"])
def test_bag_trains_as_pytorchs_with_one_update_a_pass(client, updates, mode, layout, padding_idx):
    local, served = twins(
        client,
        mode="sum" if "weight" in mode else mode,
        include_last_offset=layout == "last offset",
        padding_idx=padding_idx,
    )

    def outputs(bag):
        tensors = []
        for samples in 7, 1, 20:
            keys, offsets = random_bags(layout, samples)
            weights = torch.randn(keys.shape) if "weight" in mode and samples > 1 else None
            if mode == "learned weights" and samples > 1:
                tensors.append(weights.requires_grad_())
            tensors.append(bag(keys, offsets, weights))
        return tensors

    assert_trains_alike(local, served, outputs)
    assert len(updates) == 2
    with torch.no_grad():
        bags = random_bags(layout, 9)
        assert_close(served(*bags), local(*bags))


def test_keys_may_be_the_result_of_a_collective(client):
    local, served = twins(client)
    for recording in False, True:
        with torch.set_grad_enabled(recording):
            assert_close(served(AsyncCollectiveTensor(KEYS)), local(KEYS))


def test_modules_of_one_client_share_an_update_no_larger_than_their_work(client, updates):
    bags = {f"b{i}": nn.EmbeddingBag(6, 1 + i, mode=("sum", "mean")[i % 2]) for i in range(8)}
    local, served = twins(client, nn.ModuleDict(bags))
    sizes = [400, *[1] * 7]

    assert_trains_alike(
        local,
        served,
        lambda m: [
            bag(*random_bags("offsets", n)) for bag, n in zip(m.values(), sizes, strict=True)
        ],
    )

    assert len(updates) == 2
    assert len(updates[0]["offsets"]) <= 2 * sum(sizes) + 8


@pytest.mark.parametrize("mode", ["mean", "max"])
def test_a_batch_may_be_empty(client, mode):
    local, served = twins(client, mode=mode)
    in_backward(served)
    nothing = torch.zeros(0, dtype=torch.int64)
    assert served(nothing, nothing).shape == (0, 4)
    served(nothing, nothing).sum().backward()
    (served(nothing, nothing).sum() + served(nothing, torch.tensor([0, 0])).sum()).backward()
    assert_close(served.state_dict(), local.state_dict())


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpoints_recompute_from_unchanged_rows(client, updates, reentrant, depth):
    local, served = twins(client)

    def outputs(bag):
        def layer(x, depth=depth):
            if depth == 0:
                return (x * bag(KEYS)).tanh()
            return checkpoint(lambda x: layer(x, depth - 1), x, use_reentrant=reentrant)

        return [layer(layer(bag(KEYS)))]

    with warnings.catch_warnings(action="ignore"):  # of a checkpoint's inputs within another
        assert_trains_alike(local, served, outputs)
    assert len(updates) == 2


def test_a_compiled_model_trains(client):
    local, served = twins(client)
    assert_trains_alike(
        local, served, lambda bag: [torch.compile(lambda k: bag(k) * 2, backend="eager")(KEYS)]
    )


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_pass_that_raises_sends_nothing_then_or_later(client, updates, reentrant):
    local, served = twins(client)
    first = torch.ones(1, requires_grad=True) * 2
    first.register_hook(lambda _: 1 / 0)  # reached after the bag
    loss = checkpoint(lambda x: x * served(KEYS), first, use_reentrant=reentrant).sum()
    with pytest.raises(ZeroDivisionError) as kept:
        loss.backward()
    assert updates == []
    assert_trains_alike(local, served, lambda bag: [bag(KEYS)])
    assert kept.tb


def test_a_refused_update_raises_from_backward(client, refused):
    local, served = twins(client)
    with refused("update: grad", "nan"):
        (in_backward(served)(KEYS) * torch.nan).sum().backward()
    assert_trains_alike(local, served, lambda bag: [bag(KEYS)])


def test_only_a_pass_that_would_fill_weight_grad_updates(client, updates):
    _, served = twins(client)
    x = torch.ones(4, requires_grad=True)
    loss = (in_backward(served)(KEYS) * x).sum()
    torch.autograd.grad(loss, [x, *served.parameters()], retain_graph=True)
    loss.backward(inputs=[x], retain_graph=True)
    for off in torch.no_grad, torch.inference_mode:
        with off():
            assert not served(KEYS).requires_grad
    assert updates == []

    loss.backward(retain_graph=True)
    loss.backward(inputs=list(served.parameters()))
    assert len(updates) == 2

    nn.Sequential(served).requires_grad_(False)
    (served(KEYS) * x).sum().backward()
    assert len(updates) == 2


def test_a_gradient_penalty_reaches_the_rows(client):
    def outputs(bag):
        pooled = bag(KEYS)
        return list(torch.autograd.grad(pooled.pow(3).sum(), pooled, create_graph=True))

    assert_trains_alike(*twins(client), outputs)


def test_buffers_may_be_reused_before_the_update(client):
    local, served = twins(client)
    keys = KEYS.clone()
    optimizer = adagrad(served)
    pooled = served(keys)
    keys.fill_(3)
    pooled.mul_(2).sum().backward()
    optimizer.step()
    (local(KEYS) * 2).sum().backward()
    adagrad(local).step()
    assert_close(served.state_dict(), local.state_dict())


def test_eval_mode_and_float16_autocast_do_not_step_in_backward(client, updates, refused):
    served = in_backward(twins(client)[1])
    with refused("eval mode", "requires_grad_", code="FAILED_PRECONDITION"):
        served.eval()(KEYS).sum().backward()
    with refused("GradScaler", code="FAILED_PRECONDITION"), torch.autocast("cpu", torch.float16):
        served.train()(KEYS)
    assert updates == []
    with torch.autocast("cpu", torch.bfloat16):
        served(KEYS).sum().backward()
    assert len(updates) == 1


def test_optimizer_accumulates_follows_a_schedule_and_unscales(client, updates):
    local, served = twins(client)
    scales = []
    for bag, optimizer in (local, adagrad(local)), (served, st.Optimizer(served)):
        torch.manual_seed(1)
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        scaler = torch.amp.GradScaler("cpu")
        for factor in 1, torch.inf, 1, 1:
            bag(KEYS).sum().backward()
            optimizer.zero_grad()
            for weight in factor, 1:
                scaler.scale(bag(*random_bags("offsets", 5)).sin().sum() * weight).backward()
            scaler.step(optimizer)
            scaler.update()
            schedule.step()
        scales.append(scaler.get_scale())
    assert scales == [2**15, 2**15]
    assert [update["lr"] for update in updates] == pytest.approx([0.1, 0.025, 0.0125])
    assert_close(served.state_dict(), local.state_dict())


def test_optimizer_needs_one_rate_and_finite_gradients(client, refused):
    bags = [
        st.EmbeddingBag(6, 2, client=client, table=f"t{r}", optimizer=so.Sgd(r)) for r in (1, 2)
    ]
    with refused("rates [1, 2]"):
        st.Optimizer(nn.ModuleList(bags))
    with refused("no table"):
        st.Optimizer(nn.Linear(1, 1))
    optimizer = st.Optimizer(nn.ModuleList(bags), lr=3)
    before = bags[0](KEYS)
    (bags[0](KEYS) * torch.inf).sum().backward()
    with refused("grad", "inf"):
        optimizer.step()
    optimizer.step(lambda: bags[0](torch.tensor([[0]])).sum().backward())
    assert_close(bags[0](KEYS), before - torch.tensor([[0], [1]]))


def test_a_prefetched_batch_is_at_most_one_update_stale(client):
    _, served = twins(client)
    optimizer = adagrad(served)

    def prefetched():
        served.prefetch(KEYS)
        return served._prefetcher._waiting[-1].result.result().copy()

    def step():
        served(KEYS.flip(0)).sum().backward()
        optimizer.step()

    def fresh():
        return client.lookup("t", KEYS.flatten(), [3, 3], "mean")

    stale = prefetched()
    step()
    assert not np.allclose(stale, fresh())
    assert_close(served(KEYS.clone()).detach().numpy(), stale)
    assert_close(served(KEYS).detach().numpy(), fresh())

    prefetched()
    step()
    step()
    assert_close(served(KEYS).detach().numpy(), fresh())


def test_a_prefetch_raises_its_error_in_the_call_that_takes_it(client, refused):
    _, served = twins(client)
    served.prefetch(KEYS + 1)
    served(KEYS)
    with refused("6 is not in [0, 6)"):
        served(KEYS + 1)


def test_state_dicts_move_between_local_and_served(client):
    local, served = twins(client, nn.Sequential(nn.EmbeddingBag(70_000, 4), nn.Linear(4, 1)))
    nn.init.normal_(local[0].weight)
    served.load_state_dict(local.state_dict())
    assert_close(served.state_dict(), local.state_dict())
    with pytest.raises(
        RuntimeError, match=r"0.weight has shape \[2, 4\], but must have \[70000, 4"
    ):
        served.load_state_dict(local.state_dict() | {"0.weight": torch.ones(2, 4)})

    served[0].rows_in_state_dict = False
    dense = served.state_dict()
    assert list(dense) == ["0.table_step", "1.weight", "1.bias"]
    served.load_state_dict(dense)
    assert served.load_state_dict(local.state_dict(), strict=False).unexpected_keys == ["0.weight"]
    served[0].rows_in_state_dict = True
    assert served.load_state_dict(dense, strict=False).missing_keys == ["0.weight"]


def test_a_keyed_bag_takes_any_key_and_restores_its_state(client):
    bag = st.EmbeddingBag(None, 4, padding_idx=-1, client=client, table="t", optimizer=ADAGRAD)
    keys = torch.tensor([[2**62, -1], [-7, 3]])
    in_backward(bag)(keys[:1]).sum().backward()
    state, before = bag.state_dict(), bag(keys)
    assert state["keys"].tolist() == [2**62]
    bag(keys).sum().backward()
    bag.load_state_dict(state)
    assert_close(st.EmbeddingBag.from_table(client, "t", padding_idx=-1)(keys), before)


def test_new_tables_start_as_pytorchs_do_and_differ(client):
    a, b, again = (
        st.EmbeddingBag(500, 8, client=client, table=name, optimizer=None) for name in "aba"
    )
    rows = a.state_dict()["weight"]
    assert rows.std() == pytest.approx(1, abs=0.05)
    assert not torch.equal(rows, b.state_dict()["weight"])
    assert not again(KEYS).requires_grad


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_kept(client, dtype):
    local, served = twins(client, dtype=dtype, mode="sum")
    assert_close(served(KEYS), local(KEYS))
    in_backward(served)(KEYS).sum().backward()
    assert client.table_info("t").step == 1
    assert served.requires_grad_(False)(KEYS).dtype == dtype


def test_the_result_follows_the_module_to_its_device(client):
    _, served = twins(client)
    assert served.to("meta")(KEYS).is_meta
    assert served.requires_grad_(False)(KEYS).is_meta


def test_a_frozen_bag_compiles_takes_its_prefetch_and_refuses_a_trace(client, refused):
    local, served = twins(client)
    served.requires_grad_(False)
    assert_close(torch.compile(served, backend="eager")(KEYS), local(KEYS))
    served.prefetch(KEYS)
    served(KEYS)
    assert not served._prefetcher
    with refused("a trace", code="UNIMPLEMENTED"), warnings.catch_warnings(action="ignore"):
        torch.jit.trace(served, KEYS)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((KEYS, torch.tensor([0])), "2-D input takes no offsets"),
        ((KEYS[0],), "needs 1-D offsets"),
        ((KEYS[None],), "shape [1, 2, 3]"),
        ((KEYS, None, torch.ones(6)), "per_sample_weights has shape [6]"),
        ((KEYS, None, torch.ones(2, 3)), '"sum"'),
        ((KEYS.float(),), "only integers"),
        ((-KEYS,), "-1 is not in [0, 6)"),
        ((KEYS[0], torch.tensor([1, 2])), "offsets[0]"),
        ((KEYS[0], torch.tensor([0, 4])), "offsets["),
    ],
)
def test_bad_input_is_refused(client, refused, arguments, words):
    _, served = twins(client)
    for training in True, False:
        with torch.set_grad_enabled(training), refused(words):
            served(*arguments)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("use", [pickle.dumps, copy.deepcopy, lambda m: torch.jit.trace(m, KEYS)])
def test_what_would_lose_the_server_is_refused(client, refused, use):
    with refused("EmbeddingBag: ", code="UNIMPLEMENTED"):
        use(nn.Sequential(twins(client)[1]))


def test_conversion_keeps_sharing_and_freezing(client):
    first, tied, frozen = (nn.EmbeddingBag(6, 4, mode=mode) for mode in ("sum", "mean", "max"))
    tied.weight = first.weight
    local, served = twins(client, nn.ModuleList([first, first, tied, frozen.requires_grad_(False)]))
    assert client.tables() == ["t0", "t3"]
    assert served[0] is served[1]
    assert_trains_alike(local, served, lambda bags: [sum(bag(KEYS) for bag in bags)])


@pytest.mark.parametrize(
    "optimizer",
    [
        so.Sgd(1),
        so.Momentum(0.1, 0.9),
        so.RowwiseAdagrad(np.float32(0.1)),
        so.Adam(0.1),
        so.Ftrl(0.1),
    ],
    ids=lambda optimizer: optimizer.name,
)
def test_a_second_worker_keeps_the_table_of_the_first(client, optimizer):
    for _ in range(2):
        bag = st.convert(nn.EmbeddingBag(6, 4), client, optimizer, prefix="t", if_exists="keep")
        in_backward(bag)(KEYS).sum().backward()
    assert client.table_info("t").step == 2


def hooked():
    bag = nn.EmbeddingBag(2, 2)
    bag.weight.register_hook(lambda grad: grad * 0)
    return bag


def tied_to_a_dense_layer():
    pair = nn.Sequential(nn.EmbeddingBag(2, 2), nn.Linear(2, 2))
    pair[1].weight = pair[0].weight
    return pair


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: nn.EmbeddingBag(2, 2, max_norm=1), "max_norm"),
        (lambda: nn.EmbeddingBag(2, 2, scale_grad_by_freq=True), "scale_grad_by_freq"),
        (lambda: nn.EmbeddingBag(2, 2, dtype=torch.float64), "float64"),
        (lambda: nn.EmbeddingBag(2, 2, device="meta"), "meta"),
        (lambda: type("Custom", (nn.EmbeddingBag,), {})(2, 2), "'1' is a Custom"),
        (hooked, "hooks"),
        (tied_to_a_dense_layer, "tied to '1.1.weight'"),
        (lambda: nn.EmbeddingBag(2, 0), "dim"),  # only the server objects
    ],
)
def test_a_refused_conversion_changes_nothing(client, make, words):
    model = nn.Sequential(nn.EmbeddingBag(2, 2), make())
    with pytest.raises(so.Error, match=words):
        st.convert(model, client, ADAGRAD)
    assert client.tables() == []
    assert type(model[0]) is nn.EmbeddingBag


def test_conversion_meets_an_existing_table_as_told(client, refused):
    first, _ = twins(client)
    second = nn.EmbeddingBag(6, 4)

    def convert(bag, optimizer=ADAGRAD, **options):
        return st.convert(bag, client, optimizer, prefix="t", **options)

    with refused("'t' exists", "if_exists", code="ALREADY_EXISTS"):
        convert(second)
    with refused("rows = 6", "needs 7", code="ALREADY_EXISTS"):
        convert(nn.EmbeddingBag(7, 4), if_exists="keep")
    with refused("Sgd", code="ALREADY_EXISTS"):
        convert(second, so.Sgd(1), if_exists="keep")
    assert not convert(second, None, if_exists="keep")(KEYS).requires_grad
    assert_close(convert(second, if_exists="keep")(KEYS), first(KEYS))
    assert_close(convert(second, if_exists="replace")(KEYS), second(KEYS))
    with refused("no EmbeddingBag"):
        convert(nn.Linear(2, 2))


def configs(dims=(4, 3, 2), pooling="MEAN"):
    names = {"a": ["x", "y"], "b": ["y"], "z": []}
    return [
        torchrec.EmbeddingBagConfig(
            6, dim, name, feature_names=features, pooling=torchrec.PoolingType(mode)
        )
        for (name, features), dim, mode in zip(
            names.items(), dims, ["SUM", pooling, "SUM"], strict=True
        )
    ]


def jagged(names, samples, weights=None):
    lengths = torch.randint(4, (len(names) * samples,))
    keys = torch.randint(6, (lengths.sum(),))
    weights = weights and torch.randn(len(keys), requires_grad=weights == "learned")
    return torchrec.KeyedJaggedTensor(list(names), keys, weights, lengths)


@pytest.mark.parametrize("weights", [None, "fixed", "learned"])
def test_collection_trains_as_torchrecs(client, updates, weights):
    tables = configs(pooling="SUM" if weights else "MEAN")
    local, served = twins(client, torchrec.EmbeddingBagCollection(tables, bool(weights)))

    def outputs(collection):
        inputs = [jagged("xyz", 5, weights), jagged("zwyx", 12, weights)]
        learned = [features.weights() for features in inputs if weights == "learned"]
        return [collection(features).values() for features in inputs] + learned

    assert_trains_alike(local, served, outputs)
    assert len(updates) == 2
    features = jagged("xyz", 3, weights)
    served.prefetch(features)
    assert_close(served(features).to_dict(), local(features).to_dict())
    assert served(features).keys() == ["x", "y@a", "y@b", "z"]


def test_torchrecs_dlrm_takes_a_new_collection(client):
    tables = [torchrec.EmbeddingBagConfig(6, 4, name) for name in "xyz"]
    bags = st.EmbeddingBagCollection(tables, device="meta", client=client, optimizer=ADAGRAD)
    served = DLRM(bags, 2, [4], [3, 1])
    local = DLRM(torchrec.EmbeddingBagCollection(tables), 2, [4], [3, 1])
    local.load_state_dict(served.state_dict())
    rows = torch.cat([*bags.state_dict().values()])
    assert 0.3 < rows.abs().max() <= 6**-0.5
    orders = itertools.cycle(["xyz", "xyz", "zxy", "zxy"])
    assert_trains_alike(local, served, lambda m: [m(torch.randn(8, 2), jagged(next(orders), 8))])


def test_collection_refuses_what_it_cannot_follow(client, refused):
    def collection(tables, **options):
        return st.EmbeddingBagCollection(tables, **options, client=client, optimizer=ADAGRAD)

    custom = torchrec.EmbeddingBagConfig(6, 4, "c", init_fn=nn.init.ones_)
    with refused("init_fn of 'c'", code="UNIMPLEMENTED"):
        collection([*configs(), custom])
    with refused("2 tables are named 'a'"):
        collection(configs() + configs()[:1])
    assert client.tables() == []
    with refused("lacks 'z'"):
        collection(configs())(jagged("xy", 2))
    with refused("no weights"):
        collection(configs(), is_weighted=True)(jagged("xyz", 2))
    with refused('"sum"'):
        collection(configs(), is_weighted=True)(jagged("xyz", 2, "fixed"))
    ones = torch.ones(4, dtype=torch.int64)
    uneven = torchrec.KeyedJaggedTensor(
        list("xyz"), ones, lengths=ones, stride_per_key_per_rank=[[1], [2], [1]]
    )
    with refused("one batch size", code="UNIMPLEMENTED"):
        collection(configs())(uneven)


@pytest.mark.parametrize("mode", ["mean", "max"])
def test_tables_may_be_sharded(mode):
    with so.serve(ephemeral=True, shard="0/2") as a, so.serve(ephemeral=True, shard="1/2") as b:
        local, served = twins(so.connect([a.address, b.address]), mode=mode, padding_idx=1)
        assert_trains_alike(
            local, served, lambda m: [m(*random_bags("offsets", n)) for n in (9, 2)]
        )
        served.load_state_dict({"weight": torch.ones(6, 4)})
        assert_close(served(KEYS), torch.ones(2, 4))


@pytest.mark.parametrize("held", [False, True])
def test_an_update_that_a_shard_missed_can_be_resumed(frozen, held):
    with so.serve(ephemeral=True, shard="0/2") as a, so.serve(ephemeral=True, shard="1/2") as b:
        client = so.connect([a.address, b.address], timeout=1)
        module = st.EmbeddingBag(
            2, 1, mode="sum", client=client, table="e", optimizer=so.Sgd(1), init=so.Zeros()
        )
        in_backward(module)
        step = st.Optimizer(module).step if held else lambda: None
        module(torch.tensor([[0, 1]])).sum().backward()
        step()
        loss = module(torch.tensor([[0, 1]])).sum()
        if held:
            loss.backward()
        with frozen(b), pytest.raises(so.Error) as error:
            step() if held else loss.backward()
        assert pickle.loads(pickle.dumps(error.value)).applied_shards == [0]
        for _ in range(2):
            error.value.resume()
            assert client.read("e", [0, 1]).tolist() == [[-2], [-2]]


def test_a_forked_child_does_not_wait_for_a_prefetch(server, frozen, client):
    module = st.EmbeddingBag(9, 1, client=client, table="e", optimizer=so.Sgd(1))
    with frozen(server), warnings.catch_warnings(action="ignore"):
        module.prefetch(KEYS)
        if (child := os.fork()) == 0:
            advised = 0
            try:
                signal.alarm(30)
                for call in (module, module.prefetch):
                    try:
                        call(KEYS)
                    except so.Error as error:
                        advised += "spawn" in str(error)
            finally:
                os._exit(advised)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2
    assert module(KEYS).shape == (2, 1)
