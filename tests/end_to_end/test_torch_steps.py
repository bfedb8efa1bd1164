"""When served rows move, what is refused, and checkpoints. test_torch_twins.py has whole loops."""

import copy
import gc
import io
import re
import urllib.request
import warnings
import weakref

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint import state_dict as distributed_state
from torch.nn.utils import (
    clip_grad_norm_,
    clip_grad_value_,
    parameters_to_vector,
    vector_to_parameters,
)
from torch.optim import SGD, lr_scheduler
from torch.testing import assert_close

import sparseops as so
import sparseops.torch as st

KEY = torch.tensor([[0]])
RATE_1 = so.Sgd(1)


@pytest.fixture(scope="module")
def server():
    """One back end is enough for a layer above the client."""
    with so.serve(ephemeral=True, metrics_listen="127.0.0.1:0") as server:
        yield server


def one_row(client, table="t", optimizer=RATE_1, rows=1):
    bag = st.EmbeddingBag(rows, 1, client=client, table=table, optimizer=optimizer, init=so.Zeros())
    head = nn.Linear(1, 1, bias=False)
    nn.init.ones_(head.weight)
    return nn.Sequential(bag, head)


def backward(model, gradient=1):
    (model[0](KEY).sum() * gradient + model[1].weight.sum() * 0).backward()


def row(client, table="t"):
    return client.read(table, [0]).item()


@pytest.mark.parametrize("with_head", [False, True])
def test_rows_that_no_optimizer_holds_stay_and_say_so(client, refused, with_head):
    model = one_row(client)
    head = SGD(model[1].parameters(), 1) if with_head else None
    with pytest.warns(UserWarning, match="no optimizer holds"):
        backward(model)
    if head:
        head.step()
    with refused("step_in_backward=True", "requires_grad_(False)", code="FAILED_PRECONDITION"):
        backward(model)
    assert row(client) == 0

    model.zero_grad()
    st.configure(model, step_in_backward=True)
    backward(model)
    assert row(client) == -1


def test_stepping_in_backward_cannot_be_clipped_or_scaled(client, refused):
    model = one_row(client)
    optimizer = SGD(model.parameters(), 1)
    st.configure(model, step_in_backward=True)
    scaler = torch.amp.GradScaler("cpu", init_scale=2)
    scaler.scale(model(KEY).sum()).backward()
    with refused("step_in_backward", code="FAILED_PRECONDITION"):
        clip_grad_norm_(model.parameters(), 1)
    with refused("step_in_backward", code="FAILED_PRECONDITION"):
        scaler.step(optimizer)
    optimizer.step()
    assert client.table_info("t").step == 1


@pytest.mark.parametrize(
    "use",
    [
        lambda anchor: clip_grad_value_(anchor, 1),
        lambda anchor: clip_grad_value_(anchor, 1, foreach=False),
        lambda anchor: clip_grad_norm_(anchor, 1, norm_type=0),
        lambda anchor: anchor.grad.add_(torch.randn(1)),
        lambda anchor: anchor.grad.data.clamp_(-1, 1),
        lambda anchor: anchor.grad.nan_to_num_(),
        lambda anchor: anchor.grad.abs().mean(),
        lambda anchor: anchor.data.add_(anchor.grad, alpha=-1),
        lambda anchor: torch.cat([anchor.grad]),
        lambda anchor: anchor.square().sum().backward(),
    ],
)
def test_what_cannot_reach_the_rows_raises(client, refused, use):
    model = one_row(client)
    optimizer = SGD(model.parameters(), 1)
    backward(model, 5)
    with refused("'anchor'", code="UNIMPLEMENTED"):
        use(model[0].anchor)
    optimizer.step()
    assert row(client) == -5


def test_gradients_that_come_another_way_raise(client, refused):
    model = one_row(client)
    optimizer = SGD(model.parameters(), 1)
    with refused("penalty", code="UNIMPLEMENTED"):
        (model(KEY).sum() + sum(p.square().sum() for p in model.parameters())).backward()
    (model[0].anchor.grad,) = torch.autograd.grad(model(KEY).sum(), model[0].anchor)
    with refused("finished backward pass", code="FAILED_PRECONDITION"):
        optimizer.step()

    search = torch.optim.LBFGS(model.parameters())
    with refused("LBFGS evaluates its closure again", code="UNIMPLEMENTED"):
        search.step(lambda: ((loss := (model(KEY) + model[1].weight).sum()).backward(), loss)[1])
    model[0].anchor.register_hook(lambda gradient: gradient.clamp(-1, 1))
    with refused("a hook", code="UNIMPLEMENTED"):
        model(KEY)
    assert row(client) == 0


@pytest.mark.parametrize(
    "write",
    [
        lambda bag: bag.anchor.mul_(0.5),
        lambda bag: bag.anchor.copy_(bag.anchor.clone()),
        lambda bag: nn.init.xavier_uniform_(bag.anchor),
        lambda bag: nn.init.zeros_(bag.anchor),
        lambda bag: vector_to_parameters(parameters_to_vector(bag.parameters()), bag.parameters()),
        lambda bag: setattr(bag, "weight", nn.Parameter(torch.ones(1, 1))),
    ],
)
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_write_to_an_anchor_raises(client, refused, write, device):
    bag = one_row(client)[0].to(device)
    with refused("cannot change served rows", code="UNIMPLEMENTED"), torch.no_grad():
        write(bag)


@pytest.mark.parametrize(
    "write",
    [
        lambda bag: bag.anchor.data.mul_(0.5),
        lambda bag: bag.anchor.detach().normal_(),
        lambda bag: torch._foreach_lerp_([bag.anchor], [bag.anchor.clone()], 0.1),
        lambda bag: [rows.mul_(0.5) for rows in bag.state_dict().values()],
        lambda bag: bag.state_dict()["weight"].data.add_(1),
        lambda bag: bag.state_dict()["weight"][-1].add_(1),
    ],
)
@pytest.mark.parametrize("use", [lambda bag: bag(KEY), lambda bag: bag.state_dict()])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_an_indirect_write_raises_at_the_next_use(client, refused, write, use, mode):
    bag = one_row(client, rows=1000)[0]
    with mode():
        write(bag)
        with refused("cannot change served rows", code="UNIMPLEMENTED"):
            use(bag)
    assert bag(KEY) == bag.anchor == 0


def test_a_state_dict_can_be_changed_and_loaded_and_is_freed(client):
    bag = one_row(client)[0]
    average = copy.deepcopy(bag.state_dict())
    average["weight"] += 1
    assert bag(KEY) == 0
    state = bag.state_dict()
    state["weight"] += average["weight"]
    bag.load_state_dict(state)
    assert bag(KEY) == 1
    bag.state_dict()
    bag(KEY)
    assert bag._guard._copies == []


def test_an_optimizer_may_write_to_every_parameter(client):
    class Decaying(torch.optim.Optimizer):
        def step(self):
            for parameter in self.param_groups[0]["params"]:
                parameter.data = parameter.data.mul_(0.5)

    model = one_row(client)
    optimizer = Decaying(model.parameters(), {})
    backward(model)
    optimizer.step()
    assert model(KEY) == -0.5


@pytest.mark.parametrize("kind", [st.Embedding, st.EmbeddingBag])
def test_a_new_key_is_not_trained_in_eval_mode(client, refused, kind):
    module = kind(None, 1, client=client, table="t", optimizer=RATE_1)
    optimizer = SGD(module.parameters(), 1)

    def step():
        optimizer.zero_grad()
        (result := module(KEY)).sum().backward()
        optimizer.step()
        return result.item()

    module.eval()
    with refused("eval mode", "train()", code="FAILED_PRECONDITION"):
        step()
    assert client.table_info("t").size == 0
    module.prefetch(KEY)  # which reads zeros, so training must not take it
    module.train()
    for _ in range(2):
        assert step() - 1 == pytest.approx(row(client))
    module.eval()
    assert step() - 1 == pytest.approx(row(client))


def test_a_module_is_found_by_its_class_and_says_that_it_has_no_weight(client):
    model = st.convert(nn.Sequential(nn.Embedding(1, 1), nn.EmbeddingBag(1, 1)), client, RATE_1)
    for module, kind in zip(model, [nn.Embedding, nn.EmbeddingBag], strict=True):
        assert isinstance(module, kind)
        with pytest.raises(AttributeError, match="before convert"):
            module.reset_parameters()
    st.convert(model.append(nn.Embedding(1, 1)), client, RATE_1)
    assert client.tables() == ["0", "1", "2"]


def moved_by(optimizer, model, client, table="t"):
    before = row(client, table)
    optimizer.zero_grad()
    backward(model)
    optimizer.step()
    return pytest.approx(before - row(client, table), abs=1e-6)


def test_a_groups_own_rate_is_the_rows_or_raises(client, refused):
    model = one_row(client)
    rows, head = (list(part.parameters()) for part in model)
    assert moved_by(SGD([{"params": rows, "lr": 0.1}, {"params": head}]), model, client) == 0.1

    model = one_row(client)
    mixed = SGD([{"params": model.parameters(), "lr": 0.1}, {"params": head}])
    with refused("a group of their own", code="FAILED_PRECONDITION"):
        moved_by(mixed, model, client)
    all_alike = [{"params": part.parameters(), "lr": 0.1} for part in model]
    assert moved_by(SGD(all_alike), model, client) == 1


def test_a_new_optimizer_scales_the_rate_or_says_that_it_does_not(client, caplog):
    model = one_row(client)

    def moved(kind, rate):
        return moved_by(kind(model.parameters(), rate), model, client)

    assert [moved(torch.optim.Adam, rate) for rate in (1e-3, 1e-4)] == [1, 0.1]
    client.alter_table("t", optimizer=so.Sgd(0.01))
    assert moved(torch.optim.Adam, 1e-5) == 0.01
    assert not caplog.text
    assert moved(torch.optim.AdamW, 1e-6) == 0.01
    assert "keep its rate of 0.01, not the optimizer's 1e-06" in caplog.text


@pytest.mark.parametrize("table_rate", [1, 0.25])
def test_a_resumed_optimizer_steps_the_rows_as_before(client, table_rate):
    old, new = one_row(client, "old"), one_row(client, "t", so.Sgd(table_rate))
    optimizer = torch.optim.Adam(old.parameters(), 0.1)
    optimizer.param_groups[0]["lr"] = 0.05
    assert moved_by(optimizer, old, client, "old") == 0.5
    resumed = torch.optim.Adam(new.parameters(), 0.001)
    resumed.load_state_dict(optimizer.state_dict())
    assert moved_by(resumed, new, client) == 0.5


def test_a_gradient_can_be_inspected_and_survives_a_conversion(client):
    model = one_row(client)
    optimizer = SGD(model.parameters(), 1, weight_decay=0.5)
    backward(model, -100)
    gradient = model[0].anchor.grad
    assert gradient.norm() == torch.norm(gradient.detach(), 1) == 100
    assert gradient.isfinite().all()
    assert not (gradient * torch.nan).isfinite().any()
    assert "EmbeddingBag" in f"{gradient}"
    model.double()
    assert clip_grad_norm_(model.parameters(), 1) == 100
    optimizer.step()
    assert row(client) == pytest.approx(1)
    assert model[0].anchor == 0


@pytest.mark.parametrize("make", [torch.optim.SparseAdam, torch.optim.AdamW, torch.optim.Adafactor])
def test_any_optimizer_steps_by_the_tables_rule(client, make):
    model = one_row(client)
    optimizer = make(model[0].parameters())
    backward(model, 3)
    optimizer.step()
    assert row(client) == -3


def test_a_compiled_step_moves_the_rows(client):
    model = one_row(client)
    optimizer = SGD(model.parameters(), 1)
    step = torch.compile(lambda: optimizer.step(), backend="eager")
    for _ in range(2):
        optimizer.zero_grad()
        backward(model)
        step()
    assert row(client) == -2


def test_a_schedule_scales_each_tables_own_rate(client):
    models = nn.ModuleList(one_row(client, f"t{rate}", so.Sgd(rate)) for rate in (1, 8))
    optimizer = torch.optim.Adam(models.parameters(), 1e-3)
    schedule = lr_scheduler.ExponentialLR(optimizer, 0.5)
    for _ in range(3):
        optimizer.zero_grad()
        for model in models:
            backward(model)
        optimizer.step()
        schedule.step()
    assert [row(client, "t1"), row(client, "t8")] == [-1.75, -14]


@pytest.mark.parametrize("rule", [so.Ftrl(0.1, l1=0.01), so.Adam(0.1), so.Momentum(0.1, 0.5)])
@pytest.mark.parametrize("own", [False, True])
def test_one_cycle_leaves_the_tables_settings(client, refused, rule, own):
    model = one_row(client, optimizer=rule)
    optimizer = st.Optimizer(model) if own else torch.optim.Adam(model.parameters(), 0.1)
    schedule = lr_scheduler.OneCycleLR(optimizer, 0.1, 10)
    rows = []
    for _ in range(4):
        optimizer.zero_grad()
        backward(model)
        optimizer.step()
        schedule.step()
        rows.append(row(client))
    assert 0 > rows[0] > rows[1] > rows[2] > rows[3]
    backward(model, torch.nan)
    with refused("nan"):
        optimizer.step()
    assert client.table_info("t").optimizer == rule


def test_a_local_optimizer_does_not_train_on_without_the_rows_momentum(client):
    model = one_row(client, optimizer=so.Momentum(0.1, 0.9))
    served = SGD(model.parameters(), 0.1, 0.9)
    backward(model)
    served.step()
    local_model = nn.Sequential(nn.EmbeddingBag(1, 1), nn.Linear(1, 1, bias=False))
    local = SGD(local_model.parameters(), 0.1, 0.9)
    local.load_state_dict(served.state_dict())
    backward(local_model)
    with pytest.raises(RuntimeError, match=r"size|shape"):
        local.step()

    state = distributed_state.get_optimizer_state_dict(model, served)
    distributed_state.set_optimizer_state_dict(model, served, state)
    served.zero_grad()
    backward(model)
    served.step()
    assert row(client) == pytest.approx(-0.29)


def test_ctrl_c_during_a_scheduled_step_leaves_the_tables_momentum(client, monkeypatch):
    def interrupt(*arguments, **options):
        assert client.table_info("t").optimizer != rule
        raise KeyboardInterrupt

    rule = so.Momentum(0.1, 0.5)
    model = one_row(client, optimizer=rule)
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    lr_scheduler.OneCycleLR(optimizer, 0.1, 10)
    backward(model)
    monkeypatch.setattr(so.Client, "update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        optimizer.step()
    assert client.table_info("t").optimizer == rule


def test_26_bags_cost_one_round_trip_for_their_update(server, client):
    def calls():
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        text = opener.open(f"http://{server.metrics_address}/metrics").read().decode()
        return sum(map(float, re.findall(r"^sparseops_calls_total\S* (\S+)$", text, re.M)))

    bags = st.convert(nn.ModuleList(nn.EmbeddingBag(4, 2) for _ in range(26)), client, RATE_1)
    optimizer = SGD(bags.parameters(), 1)
    before = calls()
    sum(bag(KEY) for bag in bags).sum().backward()
    clip_grad_norm_(bags.parameters(), 1)
    optimizer.step()
    assert calls() - before == 26 + 1
    assert {client.table_info(bag.table).step for bag in bags} == {1}


def test_a_model_with_a_gradient_is_freed(client):
    model = one_row(client)
    optimizer = SGD(model.parameters(), 1)
    backward(model)
    optimizer.step()
    gone = weakref.ref(model[0])
    del model, optimizer
    gc.collect()
    assert gone() is None


def test_either_of_two_sparse_optimizers_steps_and_the_model_can_zero(client):
    model = one_row(client)
    first, second = st.Optimizer(model), st.Optimizer(model, lr=10)
    backward(model, 1000)
    model.zero_grad()
    backward(model)
    first.step()
    second.step()
    assert row(client) == -1
    backward(model)
    second.step()
    assert row(client) == -11


@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize("dense_kind", ["all", "fused", "head"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_sparse_optimizer_beside_a_dense_one_steps_once(client, scaled, dense_kind, order):
    model = one_row(client)
    held = model[1] if dense_kind == "head" else model
    dense = SGD(held.parameters(), 0.1, fused=dense_kind == "fused")
    optimizers = [dense, st.Optimizer(model)][::order]
    scaler = torch.amp.GradScaler("cpu", enabled=scaled)
    for gradient in [1, torch.inf, 2] if scaled else [1, 2]:
        scaler.scale(model[0](KEY).sum() * gradient + model[1].weight.sum()).backward()
        for optimizer in optimizers:
            scaler.step(optimizer)
            optimizer.zero_grad()
        scaler.update()
    assert (row(client), client.table_info("t").step) == (-3, 2)


def test_zeroing_between_two_optimizers_raises(client, refused):
    model = one_row(client)
    dense, sparse = SGD(model[1].parameters(), 1), st.Optimizer(model)
    backward(model)
    dense.step()
    model.zero_grad()
    with refused("Step both before", code="FAILED_PRECONDITION"):
        sparse.step()


def test_a_sparse_optimizer_loads_a_state_of_version_0_3(client):
    optimizer = st.Optimizer(nn.ModuleList(one_row(client, name) for name in "ab"))
    optimizer.load_state_dict({"state": {}, "param_groups": [{"lr": 0.25, "params": [0]}]})
    assert optimizer.param_groups[0]["lr"] == 0.25


def by_state_dicts(folder, old, new, order=1):
    file = io.BytesIO()
    torch.save(copy.deepcopy([part.state_dict() for part in old]), file)
    states = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    for part, state in list(zip(new, states, strict=True))[::order]:
        part.load_state_dict(state)


def by_distributed_checkpoint(folder, old, new, save=dcp.save):
    def state(both):
        parts = distributed_state.get_state_dict(*both)
        return dict(zip(("model_state_dict", "optim_state_dict"), parts, strict=True))

    with warnings.catch_warnings(action="ignore"):
        save(state(old), checkpoint_id=folder)
        dcp.load(loaded := state(new), checkpoint_id=folder)
    distributed_state.set_state_dict(*new, **loaded)


def in_the_background(*arguments, **options):
    dcp.async_save(*arguments, **options).result()


@pytest.mark.parametrize(
    "move",
    [
        by_state_dicts,
        lambda *arguments: by_state_dicts(*arguments, order=-1),
        by_distributed_checkpoint,
        lambda *arguments: by_distributed_checkpoint(*arguments, save=in_the_background),
    ],
    ids=["state dicts", "optimizer first", "distributed", "async_save"],
)
@pytest.mark.parametrize("rule", [so.Adam(0.1), so.Ftrl(0.1, l1=0.2), so.RowwiseAdagrad(0.1)])
@pytest.mark.parametrize("own", [False, True])
def test_a_bounded_keyed_table_resumes_exactly(client, tmp_path, move, rule, own):
    def build(table):
        init = so.Normal(1, seed=1)
        client.create_table(table, 3, optimizer=rule, init=init, max_rows=12, admit_after=2)
        model = nn.Sequential(st.EmbeddingBag.from_table(client, table))
        return model, st.Optimizer(model) if own else torch.optim.Adam(model.parameters())

    def train(model, optimizer, seeds):
        for seed in seeds:
            keys = torch.randint(20, (3, 3), generator=torch.Generator().manual_seed(seed))
            optimizer.zero_grad()
            model(keys * 2**40).sin().sum().backward()
            optimizer.step()

    old, new = build("old"), build("new")
    train(*old, range(5))
    train(*new, [98, 99])
    move(tmp_path, old, new)
    for both in old, new:
        train(*both, range(5, 12))
    assert client.table_info("new").step == 12
    assert client.table_info("new").size == 12
    assert_close(new[0].state_dict(), old[0].state_dict(), atol=0, rtol=0)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "int8"])
def test_compact_rows_keep_their_type_through_a_state_dict(client, dtype):
    client.import_table("t", torch.randn(5, 8), dtype=dtype)
    bag = st.EmbeddingBag.from_table(client, "t")
    state = bag.state_dict()
    assert_close(state["weight"].numpy(), client.read("t", range(5)))
    bag.load_state_dict({"weight": state["weight"] * 2})
    assert client.table_info("t").dtype == dtype
    assert_close(bag.state_dict()["weight"], state["weight"] * 2, atol=0.03, rtol=0)


def test_loading_keeps_the_tables_settings(client):
    settings = {"pooling": "mean", "padding_key": -1, "missing": "zeros", "ttl": 1e6}
    before = client.create_table("t", 2, optimizer=so.Adam(0.1), init=so.Normal(1, 7), **settings)
    state = {"keys": torch.tensor([3]), "weight": torch.ones(1, 2)}
    st.EmbeddingBag.from_table(client, "t").load_state_dict(state)
    after = client.table_info("t")
    assert after.size == 1
    for name in *settings, "optimizer", "init":
        assert getattr(after, name) == getattr(before, name)


def test_the_state_of_another_table_is_refused(client, refused):
    models = []

    def optimizer(*arguments):
        models.append(one_row(client, *arguments))
        return SGD(models[-1].parameters(), 1)

    state = optimizer("a", so.Adam(1)).state_dict()
    with refused("optimizer adam", "has adagrad"):
        optimizer("b", so.Adagrad(1)).load_state_dict(state)
    with refused("another shape"):
        optimizer("c", so.Adam(1), 2).load_state_dict(state)


def test_a_dense_checkpoint_refuses_rows_of_another_step(client, refused, tmp_path):
    model = one_row(client)
    st.configure(model, rows_in_state_dict=False, step_in_backward=True)
    backward(model)
    dense = model.state_dict()
    client.export_tables("t", tmp_path / "t.safetensors")
    backward(model)
    with refused("at step 1", "at step 2", "'0.table_step'", code="FAILED_PRECONDITION"):
        model.load_state_dict(dense)
    client.import_tables(tmp_path / "t.safetensors", replace=True)
    model.load_state_dict(dense)
    backward(model)
    del dense["0.table_step"]
    model.load_state_dict(dense)
    assert row(client) == -2


def test_save_replaces_a_checkpoint_whole_or_not_at_all(client, refused, tmp_path):
    model = one_row(client, rows=None)
    st.configure(model, step_in_backward=True)
    (tmp_path / "notes.txt").touch()
    st.save(tmp_path, model, epoch=0)
    (first,) = tmp_path.glob("*.safetensors")
    earlier = first.read_bytes()
    backward(model)
    st.save(tmp_path, model, epoch=1)
    backward(model)
    with refused("could not be loaded again"):
        st.save(tmp_path, model, epoch=range(2))
    assert len(list(tmp_path.iterdir())) == 3

    with refused("no state named 'optimizer'"):
        st.load(tmp_path, model, optimizer=SGD(model.parameters(), 1))
    with refused("another model", "'1.weight'"):
        st.load(tmp_path, model[:1])
    with refused("[['t']]", "[['u']]"):
        st.load(tmp_path, one_row(client, "u"))
    assert row(client) == -2
    assert st.load(tmp_path, model) == {"epoch": 1}
    assert (row(client), client.table_info("t").step) == (-1, 1)

    next(tmp_path.glob("*.safetensors")).write_bytes(earlier)
    with refused("rows of another step"):
        st.load(tmp_path, model)
