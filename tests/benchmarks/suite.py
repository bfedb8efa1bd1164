"""The benchmarks: who runs which workload, and the ratios that sparseops aims for."""

from collections.abc import Sequence
from dataclasses import dataclass

from . import dlrm
from .entrants import (
    BARE,
    CPP,
    ENGINE,
    FBGEMM,
    FBGEMM_INT8,
    NUMPY,
    PYTHON,
    PYTORCH,
    SAME_HOST,
    SERVERS,
    TENSORFLOW,
    TORCH,
    Entrant,
)
from .workload import Task, Workload

_DIMS = (16, 64, 128)
_BITS = {"float32": 32, "float16": 16, "int8": 8, "int4": 4}


@dataclass(frozen=True)
class Target:
    """`ours` should be `ratio` times as fast as the fastest of `peers`."""

    ours: Entrant
    peers: tuple[Entrant, ...]
    ratio: float


@dataclass(frozen=True)
class Benchmark:
    name: str
    workload: Workload
    targets: Sequence[Target]

    @property
    def ours(self) -> list[Entrant]:
        return list(dict.fromkeys(target.ours for target in self.targets))

    @property
    def peers(self) -> list[Entrant]:
        peers = dict.fromkeys(peer for target in self.targets for peer in target.peers)
        return [peer for peer in peers if peer.runs(self.workload) and peer not in self.ours]


def _ranking(task: Task, batch: int) -> Workload:
    return Workload(task, batch, dim=64, rows=(200_000,) * 26, bags=(8,) * 26)


def _clients(cpp: float, python: float) -> list[Target]:
    return [Target(CPP, SERVERS, cpp), Target(PYTHON, SERVERS, python)]


def _kernel(task: Task, dim: int, pooling: str = "sum", dtype: str = "float32") -> Workload:
    """32,768 keys a call on 512 MiB of weights or codes; at dim 1, 128 MiB."""
    bag = 32 if task.pools else 1
    rows = (1 << 32) // (max(dim, 4) * _BITS[dtype])
    return Workload(task, 32_768 // bag, dim, (rows,), (bag,), pooling, dtype)


def _kernels(
    name: str, task: Task, ratios: dict[tuple[Entrant, ...], float], **more: str
) -> list[Benchmark]:
    targets = [Target(ENGINE, peers, ratio) for peers, ratio in ratios.items()]
    return [Benchmark(f"{name}-{dim}", _kernel(task, dim, **more), targets) for dim in _DIMS]


def _keyed(ours: Entrant) -> list[Target]:
    return [Target(ours.variant("keyed", keyed=True), (ours,), 1 / 1.5)]


_RANK_1, _RANK_128 = _ranking(Task.LOOKUP, 1), _ranking(Task.LOOKUP, 128)
_SHARED_MEMORY = [
    Target(CPP.variant("shm", shared_memory=True), SAME_HOST, 2.5),
    Target(PYTHON.variant("shm", shared_memory=True), SAME_HOST, 2),
]

BENCHMARKS = [
    Benchmark("rank-1", _RANK_1, _clients(4, 3)),
    Benchmark("rank-128", _RANK_128, [Target(CPP, (BARE,), 1 / 1.15), *_clients(2.5, 2)]),
    Benchmark("shm-1", _RANK_1, _SHARED_MEMORY),
    Benchmark("shm-128", _RANK_128, _SHARED_MEMORY),
    Benchmark(
        "ftrl-push",
        Workload(Task.PUSH, batch=16_384, dim=16, rows=(1 << 20,)),
        [
            *_clients(6, 5),
            Target(CPP.variant("durable", durable=True), SERVERS, 3),
            Target(PYTHON.variant("durable", durable=True), SERVERS, 2.5),
        ],
    ),
    Benchmark("train-128", _ranking(Task.TRAIN, 128), _clients(5, 5)),
    Benchmark("torch-train-128", _ranking(Task.TRAIN, 128), [Target(TORCH, (PYTORCH,), 1)]),
    Benchmark("dlrm-v2", dlrm.WORKLOAD, _clients(2.5, 2.5)),
    Benchmark(
        "score-1000",
        Workload(Task.SCORE, batch=1000, dim=64, rows=(1 << 20,)),
        [Target(PYTHON, (NUMPY,), 2)],
    ),
    Benchmark("keyed-1", _RANK_1, _keyed(CPP)),
    Benchmark("keyed-128", _RANK_128, _keyed(CPP)),
    *_kernels("sum", Task.LOOKUP, {(PYTORCH, FBGEMM): 1.15}),
    *_kernels("float16", Task.LOOKUP, {(PYTORCH, FBGEMM): 1.25}, dtype="float16"),
    *_kernels("int8", Task.LOOKUP, {(PYTORCH, FBGEMM_INT8): 1.6}, dtype="int8"),
    *_kernels("int4", Task.LOOKUP, {(PYTORCH, FBGEMM): 1.25}, dtype="int4"),
    *_kernels("max", Task.LOOKUP, {(PYTORCH,): 10}, pooling="max"),
    Benchmark("ftrl-1", _kernel(Task.PUSH, 1), [Target(ENGINE, (TENSORFLOW,), 2)]),
    *_kernels("ftrl", Task.PUSH, {(TENSORFLOW,): 4}),
    *_kernels("adagrad", Task.TRAIN, {(PYTORCH,): 10, (FBGEMM,): 2}),
]

# The highest rate within a p99.
RATES = [Benchmark(f"rate-{w.batch}", w, _clients(3, 3)) for w in (_RANK_1, _RANK_128)]
