"""Each recipe trains a local model and its served twin, and must end with the same weights."""

import contextlib
import functools
import io
import itertools
import logging
import os
import sys
import tempfile
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint import state_dict as distributed_state
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.nn.utils import clip_grad_norm_
from torch.optim import lr_scheduler
from torch.testing import assert_close

import sparseops as so
import sparseops.torch as st

ROWS = 12
STEPS = 6


class DeepFm(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.EmbeddingBag(ROWS, 1, mode="sum")
        self.fields = nn.ModuleList(nn.EmbeddingBag(ROWS, 4, mode=m) for m in ("mean", "max"))
        self.fields.append(nn.EmbeddingBag(ROWS, 4, padding_idx=0))
        self.deep = nn.Sequential(nn.Linear(12, 8), nn.Tanh(), nn.Linear(8, 1))

    def forward(self, keys, labels, fields=3):
        vectors = [bag(keys[:, i : i + 3]) for i, bag in enumerate(self.fields[:fields])]
        stacked = torch.stack(vectors + [torch.zeros(len(keys), 4)] * (3 - fields), dim=1)
        pairs = (stacked.sum(1).square() - stacked.square().sum(1)).sum(1, keepdim=True) / 2
        logits = pairs + self.deep(stacked.flatten(1)).float()
        if fields:
            logits = logits + self.linear(keys, per_sample_weights=(keys + 1) / ROWS)
        return nn.functional.binary_cross_entropy_with_logits(logits.squeeze(1), labels)


class Sequence(nn.Module):
    """The history and the candidate share their rows."""

    def __init__(self):
        super().__init__()
        self.history, self.candidate = (nn.Embedding(ROWS, 4, padding_idx=0) for _ in range(2))
        self.candidate.weight = self.history.weight
        self.gru = nn.GRU(4, 4, batch_first=True)

    def forward(self, keys, labels):
        states, _ = self.gru(self.history(keys[:, :-1]))
        logits = (states[:, -1] * self.candidate(keys[:, -1])).sum(1)
        return nn.functional.binary_cross_entropy_with_logits(logits, labels)


class Collected(nn.Module):
    def __init__(self):
        import torchrec

        super().__init__()
        configs = [torchrec.EmbeddingBagConfig(ROWS, 2, name) for name in "ab"]
        self.bags, self.head = torchrec.EmbeddingBagCollection(configs), nn.Linear(4, 1)

    def forward(self, keys, labels):
        from torchrec import KeyedJaggedTensor

        lengths = torch.tensor([2, 3]).repeat_interleave(len(keys))
        values = torch.cat([keys[:, :2].flatten(), keys[:, 2:].flatten()])
        pooled = self.bags(KeyedJaggedTensor(["a", "b"], values, lengths=lengths)).values()
        return nn.functional.binary_cross_entropy_with_logits(self.head(pooled).squeeze(1), labels)


def batches(start=0, stop=STEPS):
    """Each names every row in each column, so that sparse and dense momentum agree."""
    rank = dist.get_rank() if dist.is_initialized() else 0
    for step in range(start, stop):
        seeded = torch.Generator().manual_seed(100 * rank + step)
        size = ROWS + 1 + 3 * rank + step
        keys = torch.stack([torch.randperm(size, generator=seeded) % ROWS for _ in range(5)], 1)
        keys = torch.cat([keys, torch.arange(ROWS)[:, None].expand(-1, 5)])
        yield keys, torch.randint(2, (len(keys),), generator=seeded).float()


RULES = {
    "sgd": (so.Sgd(0.5), functools.partial(torch.optim.SGD, lr=0.5)),
    "momentum": (so.Momentum(0.1, 0.9), functools.partial(torch.optim.SGD, lr=0.1, momentum=0.9)),
    "adagrad": (
        so.Adagrad(0.2, initial_accumulator=1e-3),
        functools.partial(torch.optim.Adagrad, lr=0.2, initial_accumulator_value=1e-3),
    ),
    "adam": (so.Adam(0.05, eps=1e-12), functools.partial(torch.optim.Adam, lr=0.05, eps=1e-12)),
}


@dataclass
class Side:
    """What a recipe builds its model and optimizer with."""

    model_type: type
    rule: str
    client: so.Client | None
    folder: Path
    built: int = 0

    def model(self):
        """Each call starts from other weights, on new tables."""
        self.built += 1
        torch.manual_seed(self.built)
        model = self.model_type()
        if self.client:
            prefix = f"{self.folder.parent.name}.{self.built}."
            st.convert(model, self.client, RULES[self.rule][0], prefix=prefix, if_exists="keep")
        return model

    def optimizer(self, parameters, **options):
        return RULES[self.rule][1](parameters, **options)

    def both(self, wrap=lambda model: model, **options):
        model = wrap(self.model())
        return model, self.optimizer(model.parameters(), **options)


def train(model, optimizer, start=0, stop=STEPS, schedule=None, clip=None):
    norms = []
    for batch in batches(start, stop):
        optimizer.zero_grad()
        model(*batch).backward()
        if clip is not None:
            norms.append(clip_grad_norm_(model.parameters(), 0.05, **clip))
        optimizer.step()
        if schedule:
            schedule.step()
    return model, norms


RECIPES = {}
RANK_RECIPES = {}


def recipe(rule="adagrad", model=DeepFm, into=RECIPES, **variants):
    """Registers a function that returns its trained model and anything else to compare."""

    def register(function):
        for name, options in (variants or {"": {}}).items():
            options = dict(options)
            settings = options.pop("model", model), options.pop("rule", rule)
            label = f"{function.__name__} {name}".strip()
            into[label] = functools.partial(function, **options), *settings
        return function

    return register


@recipe(
    **{rule: {"rule": rule} for rule in RULES},
    sequence={"model": Sequence},
    foreach={"foreach": True},
    fused={"rule": "adam", "fused": True},
    maximize={"maximize": True},
)
def plain(side, **options):
    return train(*side.both(**options))


@recipe(
    model_none={"owner": 0, "set_to_none": True},
    model_zeros={"owner": 0, "set_to_none": False},
    optimizer_zeros={"owner": 1, "set_to_none": False},
    foreach_zeros={"owner": 1, "set_to_none": False, "foreach": True},
)
def zero_grad(side, owner, set_to_none, **options):
    model, optimizer = both = side.both(**options)
    for batch in batches():
        (model(*batch) * 1000).backward()
        both[owner].zero_grad(set_to_none)
        model(*batch).backward()
        optimizer.step()
    return model, []


@recipe()
def never_zeroed(side):
    model, optimizer = side.both()
    for batch in batches():
        model(*batch).backward()
        optimizer.step()
    optimizer.step()
    return model, []


@recipe(
    "sgd",
    two={},
    one={"norm_type": 1},
    largest={"norm_type": torch.inf},
    foreach={"foreach": True},
    slow={"foreach": False},
    collection={"model": Collected},
    tied={"model": Sequence},
)
def clipping(side, **options):
    return train(*side.both(), clip=options)


@recipe("sgd")
def clipping_in_a_hook(side):
    model, optimizer = side.both()

    def clip(*_):
        clip_grad_norm_(model.parameters(), 0.05)

    optimizer.register_step_pre_hook(clip)
    return train(model, optimizer)


@recipe()
def accumulation(side):
    model, optimizer = side.both()
    norms = []
    for step, batch in enumerate(batches(), 1):
        model(*batch).backward()
        if step % 3 == 0:
            for parameter in model.parameters():
                parameter.grad /= 3
                norms.append(parameter.grad.data.norm(2))
            optimizer.step()
            model.zero_grad()
    return model, norms


@recipe(
    bfloat16={"dtype": torch.bfloat16},
    float16={"dtype": torch.float16},
    clipped={"clip": True},
    fused={"rule": "sgd", "fused": True},
    fused_clipped={"rule": "sgd", "fused": True, "clip": True},
)
def loss_scaling(side, dtype=None, clip=False, wrap=lambda model: model, **options):
    model, optimizer = side.both(wrap, **options)
    scaler = torch.amp.GradScaler("cpu", init_scale=1024)
    for step, batch in enumerate(batches()):
        with torch.autocast("cpu", dtype, enabled=dtype is not None):
            loss = model(*batch)
        scaler.scale(loss * (torch.inf if step == 1 else 1)).backward()
        if clip:
            scaler.unscale_(optimizer)
            clip_grad_norm_(model.parameters(), 0.05)
        scaler.step(optimizer)
        scaler.update()
        model.zero_grad()
    return model, [scaler.get_scale()]


@recipe(
    warm_up={"make": lambda o: lr_scheduler.LambdaLR(o, lambda step: step / 4)},
    cosine={"make": lambda o: lr_scheduler.CosineAnnealingLR(o, 4)},
    one_cycle={"rule": "adam", "make": lambda o: lr_scheduler.OneCycleLR(o, 0.1, STEPS + 1)},
)
def schedule(side, make):
    model, optimizer = side.both()
    return train(model, optimizer, schedule=make(optimizer))


@recipe(from_zero={"first": 0.0}, from_its_own={"first": 0.2})
def rates_set_by_hand(side, first):
    model = side.model()
    rows = [*model.linear.parameters(), *model.fields.parameters()]
    groups = [{"params": model.deep.parameters()}, {"params": rows, "lr": first}]
    optimizer = side.optimizer(groups, lr=0.01)
    for step in range(STEPS):
        optimizer.param_groups[1]["lr"] = 0.03 * (step + 1)
        train(model, optimizer, step, step + 1)
    return model, []


@recipe("sgd", alone={"alone": True}, beside_dense={"alone": False})
def rate_of_a_group(side, alone):
    model = side.model()
    slow = [*model.linear.parameters(), *([] if alone else model.deep[0].parameters())]
    others = [p for p in model.parameters() if not any(p is other for other in slow)]
    return train(model, side.optimizer([{"params": slow, "lr": 0.05}, {"params": others}]))


@recipe("sgd")
def new_optimizers_at_lower_rates(side):
    model = side.model()
    for step, rate in enumerate([0.5, 0.05, 0.1]):
        train(model, side.optimizer(model.parameters(), lr=rate), step, step + 2)
    return model, []


@recipe(by_shape={"kind": None}, by_type={"kind": nn.EmbeddingBag})
def picking_parameters(side, kind):
    model = side.model()
    if kind:
        picked = [p for m in model.modules() if isinstance(m, kind) for p in m.parameters()]
    else:
        picked = [p for p in model.parameters() if p.dim() > 1]
    return train(model, side.optimizer(picked))


@recipe()
def closures(side):
    model, optimizer = side.both()

    def closure(batch):
        optimizer.zero_grad()
        loss = model(*batch)
        loss.backward()
        return loss.detach()

    return model, [optimizer.step(functools.partial(closure, batch)) for batch in batches()]


@recipe()
def alternating_optimizers(side):
    model = side.model()
    parts = [model.deep, model.linear, model.fields]
    optimizers = itertools.cycle([side.optimizer(part.parameters()) for part in parts])
    for step in range(STEPS):
        train(model, next(optimizers), step, step + 1)
    return model, []


@recipe()
def frozen_rows(side):
    model = side.model()
    model.fields.requires_grad_(False)
    return train(model, side.optimizer(model.parameters()))


def through_a_file(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@recipe(
    adagrad={},
    adam={"rule": "adam"},
    optimizer_first={"rule": "adam", "order": -1},
    rolled_back={"rule": "adam", "anew": False},
    weights_only={"rule": "adam", "count": 1},
    weights_rolled_back={"rule": "adam", "count": 1, "anew": False},
)
def resume(side, order=1, anew=True, count=2, wrap=lambda model: model):
    both = side.both(wrap)
    train(*both, stop=3)
    states = through_a_file([part.state_dict() for part in both])
    train(*both, 3, 5)
    both = side.both(wrap) if anew else both
    for part, state in list(zip(both, states, strict=True))[:count][::order]:
        part.load_state_dict(state)
    return train(*both, 3)


@recipe(far_lower={"rate": 0.002}, decayed={"rate": 0.05}, local={"rate": 0.002, "local": True})
def resume_at_another_rate(side, rate, local=False):
    old = Side(side.model_type, side.rule, None, side.folder).both() if local else side.both()
    train(*old, stop=2, schedule=None if local else lr_scheduler.ExponentialLR(old[1], 0.5))
    new = side.both(lr=rate)
    for part, source in zip(new, old, strict=True):
        part.load_state_dict(through_a_file(source.state_dict()))
    return train(*new, 2)


@recipe(adagrad={}, adam={"rule": "adam"}, momentum={"rule": "momentum"})
def resume_a_local_run(side):
    local = Side(side.model_type, side.rule, None, side.folder).both()
    train(*local, stop=3)
    both = side.both()
    for part, source in zip(both, local, strict=True):
        part.load_state_dict(through_a_file(source.state_dict()))
    return train(*both, 3)


@recipe(
    "adam",
    sharded={},
    full={"full_state_dict": True},
    tied={"model": Sequence},
    collection={"model": Collected},
)
def distributed_checkpoint(side, wrap=lambda model: model, **settings):
    options = distributed_state.StateDictOptions(**settings)

    def state(model, optimizer):
        parts = distributed_state.get_state_dict(model, optimizer, options=options)
        return dict(zip(("model_state_dict", "optim_state_dict"), parts, strict=True))

    both = side.both(wrap)
    train(*both, stop=3)
    dcp.save(state(*both), checkpoint_id=side.folder)
    both = side.both(wrap, lr=0.001)
    loaded = state(*both)
    dcp.load(loaded, checkpoint_id=side.folder)
    distributed_state.set_state_dict(*both, **loaded, options=options)
    return train(*both, 3)


@recipe("adam")
def save_and_load(side, wrap=lambda model: model):
    model, optimizer = side.both(wrap)
    schedule = lr_scheduler.ExponentialLR(optimizer, 0.7)
    train(model, optimizer, stop=3, schedule=schedule)
    if side.client:
        st.save(side.folder, model, optimizer=optimizer, schedule=schedule, epoch=3)
        train(model, optimizer, schedule=schedule)
        assert st.load(side.folder, model, optimizer=optimizer, schedule=schedule) == {"epoch": 3}
    return train(model, optimizer, 3, schedule=schedule)


@recipe("adam")
def lightning_trainer(side, **options):
    import lightning

    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = side.model()

        def training_step(self, batch):
            return self.model(*batch)

        def configure_optimizers(self):
            optimizer = side.optimizer(self.parameters())
            schedule = lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=10)
            return [optimizer], [{"scheduler": schedule, "interval": "step"}]

    def fit(epochs, checkpoint):
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=epochs,
            accumulate_grad_batches=2,
            gradient_clip_val=0.05,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            default_root_dir=side.folder,
            **options,
        )
        loader = torch.utils.data.DataLoader(list(batches()), batch_size=None)
        trainer.fit(task := Task(), loader, ckpt_path=checkpoint)
        trainer.save_checkpoint(side.folder / "last.ckpt")
        return task.model

    fit(1, None)
    return fit(2, side.folder / "last.ckpt"), []


@recipe("adam")
def accelerate_loop(side):
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True, gradient_accumulation_steps=2)
    model, optimizer = side.both()
    schedule = lr_scheduler.LambdaLR(optimizer, lambda step: step / 4)
    model, optimizer, schedule = accelerator.prepare(model, optimizer, schedule)
    norms = []

    def epoch():
        for batch in batches():
            with accelerator.accumulate(model):
                accelerator.backward(model(*batch))
                if accelerator.sync_gradients:
                    norms.append(accelerator.clip_grad_norm_(model.parameters(), 0.05))
                optimizer.step()
                schedule.step()
                optimizer.zero_grad()

    epoch()
    accelerator.save_state(side.folder)
    assert accelerator.num_processes == (dist.get_world_size() if dist.is_initialized() else 1)
    epoch()
    accelerator.load_state(side.folder)
    epoch()
    return model, norms


def sharded(model, parts=False, divisor=None, shape=(2,)):
    mesh = init_device_mesh("cpu", shape, mesh_dim_names=("replicate", "shard")[-len(shape) :])
    for part in [*model.fields, model.deep] if parts else []:
        fully_shard(part, mesh=mesh)
    fully_shard(model, mesh=mesh)
    if divisor:
        model.set_gradient_divide_factor(divisor)
        model.set_force_sum_reduction_for_comms(True)
    return model


WRAPPERS = {"ddp": {"wrap": DistributedDataParallel}, "fsdp": {"wrap": sharded}}
on_ranks = functools.partial(recipe, into=RANK_RECIPES)
FROM_ONE_RANK = {"wrap": sharded, "full_state_dict": True, "broadcast_from_rank0": True}
on_ranks("adam", **WRAPPERS, broadcast=FROM_ONE_RANK)(distributed_checkpoint)
on_ranks("adam", **WRAPPERS)(save_and_load)
on_ranks("adam", ddp=WRAPPERS["ddp"], optimizer_first={**WRAPPERS["ddp"], "order": -1})(resume)
on_ranks(**WRAPPERS)(loss_scaling)
on_ranks("adam", ddp={"devices": 2, "strategy": "ddp"})(lightning_trainer)
on_ranks("adam")(accelerate_loop)


@on_ranks(
    **WRAPPERS,
    adam={"rule": "adam", "wrap": DistributedDataParallel},
    sequence={"model": Sequence, "wrap": DistributedDataParallel},
    views={"wrap": functools.partial(DistributedDataParallel, gradient_as_bucket_view=True)},
    static={"wrap": functools.partial(DistributedDataParallel, static_graph=True)},
    fsdp_divisor={"wrap": functools.partial(sharded, divisor=5)},
    hybrid={"wrap": functools.partial(sharded, shape=(2, 1))},
    compiled={"wrap": lambda model: torch.compile(DistributedDataParallel(model), backend="eager")},
    fsdp_parts={"wrap": functools.partial(sharded, parts=True)},
)
def averaged_and_clipped(side, wrap):
    return train(*side.both(wrap), clip={})


@on_ranks(**WRAPPERS)
def no_sync(side, wrap):
    model, optimizer = side.both(wrap)
    for step, batch in enumerate(batches()):
        holds_back = step % 3 == 0
        if wrap is sharded:
            model.set_requires_gradient_sync(not holds_back)
        with model.no_sync() if holds_back and wrap is not sharded else contextlib.nullcontext():
            model(*batch).backward()
        if step % 3 == 2:
            optimizer.step()
            optimizer.zero_grad()
    return model, []


@on_ranks()
def a_rank_without_lookups(side):
    wrap = functools.partial(DistributedDataParallel, find_unused_parameters=True)
    model, optimizer = side.both(wrap)
    for step, batch in enumerate(batches()):
        optimizer.zero_grad()
        model(*batch, fields=(step + dist.get_rank()) % 4).backward()
        optimizer.step()
    return model, []


@on_ranks(keep={"if_exists": "keep"}, replace={"if_exists": "replace"})
def a_seed_for_each_rank(side, if_exists):
    torch.manual_seed(dist.get_rank())
    model = side.model_type()
    for rank in (1, 0) if if_exists == "keep" else (0, 1):  # the table is left with the second's
        if side.client and rank == dist.get_rank():
            prefix = f"{side.folder.parent.name}."
            st.convert(model, side.client, RULES[side.rule][0], prefix=prefix, if_exists=if_exists)
        dist.barrier()
    model = DistributedDataParallel(model)
    return train(model, side.optimizer(model.parameters()))


@on_ranks()
def zero_redundancy(side):
    from torch.distributed.optim import ZeroRedundancyOptimizer

    model, make = DistributedDataParallel(side.model()), RULES[side.rule][1]
    return train(model, ZeroRedundancyOptimizer(model.parameters(), make.func, **make.keywords))


@on_ranks()
def one_step_in_backward(side):
    model, optimizer = side.both(DistributedDataParallel)
    if side.client:
        st.configure(model, step_in_backward=True)
    return train(model, optimizer)


def whole(value):
    return value.full_tensor() if hasattr(value, "full_tensor") else value


def compare(recipes, name, addresses, folder):
    function, model_type, rule = recipes[name]
    results = []
    for label, client in ("local", None), ("served", so.connect(addresses)):
        model, others = function(Side(model_type, rule, client, folder / label))
        weights = {name: whole(value) for name, value in model.state_dict().items()}
        results.append((weights, [whole(other) for other in others]))
    assert_close(results[1], results[0], atol=1e-4, rtol=0)


def asynchronous_workers(client):
    model = DistributedDataParallel(one_row(client, "asynchronous"))
    st.configure(model, asynchronous=True)
    optimizer = torch.optim.SGD(model.parameters(), 1)
    model(ONE_KEY).sum().backward()
    with pytest.raises(so.Error, match="asynchronous workers have different gradients"):
        clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    dist.barrier()
    assert client.read("asynchronous", [0]).tolist() == [[-2]]


def ranks_that_cannot_agree(client):
    from torch.distributed._composable import replicate

    def step(model, factor=1, context=contextlib.nullcontext):
        optimizer = torch.optim.SGD(model.parameters(), 1)
        with context():
            (model(ONE_KEY).sum() * factor).backward()
        optimizer.step()

    model = DistributedDataParallel(one_row(client, "shared"))
    with pytest.raises(so.Error, match="outside no_sync"):
        step(model, context=model.no_sync)
    model.zero_grad()
    with pytest.raises(so.Error, match="nan"):
        step(model, torch.nan if dist.get_rank() else 1)
    with pytest.raises(so.Error, match="join"):
        step(model, context=lambda: model.join())
    with pytest.raises(so.Error, match="averaged by something other"):
        step(replicate(one_row(client, "shared")))
    alone = one_row(client, "shared")
    alone(ONE_KEY).sum().backward()
    with pytest.raises(so.Error, match="all_reduce cannot be applied"):
        dist.all_reduce(alone.anchor.grad)
    assert client.table_info("shared").step == 0
    with pytest.raises(so.Error, match="do not share the table 'own1'"):
        step(DistributedDataParallel(one_row(client, f"own{dist.get_rank()}")))


def ranks_keep_an_earlier_table(client):
    if dist.get_rank() == 0:
        client.import_table("earlier", torch.ones(1, 1), optimizer=so.Sgd(1))
    dist.barrier()
    bag = st.convert(nn.EmbeddingBag(1, 1), client, so.Sgd(1), prefix="earlier", if_exists="keep")
    assert DistributedDataParallel(bag)(ONE_KEY) == 1


def wrapped_anchors_refuse_writes(client):
    for wrap in DistributedDataParallel, sharded:
        model = wrap(nn.Sequential(one_row(client, "wrapped")))
        (anchor,) = model.parameters()
        with pytest.raises(so.Error, match="cannot change served rows"):
            nn.init.normal_(anchor)
        anchor.data.mul_(0.5)
        with pytest.raises(so.Error, match="cannot change served rows"):
            model.state_dict()


ONE_KEY = torch.tensor([[0]])


def one_row(client, table):
    return st.EmbeddingBag(1, 1, client=client, table=table, optimizer=so.Sgd(1), init=so.Zeros())


def on_client(check, addresses):
    check(so.connect(addresses))


def work(rank, rendezvous, connection):
    """Runs one of two ranks, which calls what it is sent."""
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    # The trainers want an address, but never use it, since the ranks meet through a file.
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT="0", GLOO_SOCKET_IFNAME="lo")
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    timeout = dist.constants.default_pg_timeout / 30
    dist.init_process_group("gloo", f"file://{rendezvous}", timeout, world_size=2, rank=rank)
    while task := connection.recv():
        try:
            task()
            connection.send(None)
        except BaseException:
            connection.send(traceback.format_exc())
    dist.destroy_process_group()


def compare_on_rank(*arguments):
    compare(RANK_RECIPES, *arguments)


@pytest.fixture(scope="module")
def two_ranks():
    """Calls a function on both. They are started again after a failure."""
    context, workers = torch.multiprocessing.get_context("spawn"), []

    def stop():
        while workers:
            process, _ = workers.pop()
            process.kill()
            process.join()

    def call(function, *arguments):
        rendezvous = Path(tempfile.mkdtemp(dir=folder), "store")
        for rank in range(len(workers), 2):
            ours, theirs = context.Pipe()
            workers.append((context.Process(target=work, args=(rank, rendezvous, theirs)), ours))
            workers[-1][0].start()
        for _, connection in workers:
            connection.send(functools.partial(function, *arguments))
        for _, connection in workers:
            if failure := connection.recv() if connection.poll(200) else "a rank is stuck":
                stop()
                pytest.fail(failure, pytrace=False)

    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [str(Path(__file__).parent), *sys.path])
        yield call
        stop()


@pytest.fixture(scope="module", params=[1, 3], ids=["one server", "three shards"])
def addresses(request):
    with contextlib.ExitStack() as stack:
        flags = {"ephemeral": True, "device": "cpu", "threads": 1}
        shards = [f"{i}/3" for i in range(3)] if request.param == 3 else [None]
        yield [stack.enter_context(so.serve(shard=shard, **flags)).address for shard in shards]


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "ranks"), [*((name, 1) for name in RECIPES), *((name, 2) for name in RANK_RECIPES)]
)
def test_the_same_loop_gives_the_same_model(addresses, two_ranks, tmp_path, name, ranks):
    if ranks == 1:
        compare(RECIPES, name, addresses, tmp_path)
    else:
        two_ranks(compare_on_rank, name, addresses, tmp_path)


@pytest.mark.parametrize(
    "check",
    [
        asynchronous_workers,
        ranks_that_cannot_agree,
        ranks_keep_an_earlier_table,
        wrapped_anchors_refuse_writes,
    ],
)
def test_on_two_ranks(addresses, two_ranks, check):
    two_ranks(on_client, check, addresses)
