"""The benchmarks: who runs which workload, and the ratios that sparseops aims for."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from .workload import Task, Workload

# Peers get a heap that keeps its pages between calls and asks for huge ones. We run on defaults.
_PEER_SETTINGS = {
    "GLIBC_TUNABLES": ":".join(
        [
            "glibc.malloc.hugetlb=1",
            f"glibc.malloc.mmap_threshold={32 << 20}",
            f"glibc.malloc.trim_threshold={1 << 30}",
            "glibc.malloc.arena_max=1",
        ]
    ),
    "OMP_NUM_THREADS": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
    "TP_SOCKET_IFNAME": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
    "TORCH_CPP_LOG_LEVEL": "ERROR",
    "PYTHONWARNINGS": "ignore",
}


@dataclass(frozen=True)
class Entrant:
    name: str
    factory: str
    env: Mapping[str, str] = field(default_factory=dict, compare=False)


CPP = Entrant("cpp", "ours:CppClient")
PYTHON = Entrant("python", "ours:PythonClient")
CPP_DURABLE = Entrant("cpp-durable", "ours:DurableCppClient")
PYTHON_DURABLE = Entrant("python-durable", "ours:DurablePythonClient")
ENGINE = Entrant("engine", "ours:Kernel", {"LD_PRELOAD": "libmimalloc.so.2"})  # As in the server.
PROGRAM = Entrant("program", "scoring:OnServer")
NUMPY = Entrant("numpy", "scoring:InNumpy", _PEER_SETTINGS)
TENSORFLOW_PS = Entrant("tensorflow-ps", "tensorflow:Client", _PEER_SETTINGS)
GRPCIO = Entrant("grpcio", "grpcio:Client", _PEER_SETTINGS)
TORCH_RPC = Entrant("torch-rpc", "torch_rpc:Client", _PEER_SETTINGS)
TENSORFLOW = Entrant("tensorflow", "tensorflow:Kernel", _PEER_SETTINGS)
PYTORCH = Entrant("pytorch", "pytorch:Kernel", _PEER_SETTINGS)
PYTORCH_COMPACT = Entrant("pytorch", "pytorch:CompactKernel", _PEER_SETTINGS)
FBGEMM = Entrant("fbgemm", "fbgemm:Kernel", _PEER_SETTINGS)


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
    targets: list[Target]

    @property
    def entrants(self) -> list[Entrant]:
        ours = [target.ours for target in self.targets]
        peers = [peer for target in self.targets for peer in target.peers]
        return list(dict.fromkeys(ours + peers))


def _ranking(task: Task, batch: int) -> Workload:
    return Workload(task, tables=26, rows=200_000, dim=64, batch=batch, bag=8)


def _clients(peers: tuple[Entrant, ...], cpp: float, python: float) -> list[Target]:
    return [Target(CPP, peers, cpp), Target(PYTHON, peers, python)]


def _kernel(task: Task, dim: int, pooling: str = "sum") -> Workload:
    """32,768 keys a call on 512 MiB of weights; at dim 1, 128 MiB."""
    bag = 1 if task is Task.PUSH else 32
    rows = min((1 << 27) // dim, 1 << 25)
    return Workload(task, rows=rows, dim=dim, batch=32_768 // bag, bag=bag, pooling=pooling)


def _kernels(
    name: str, task: Task, ratios: dict[Entrant, float], pooling: str = "sum"
) -> list[Benchmark]:
    targets = [Target(ENGINE, (peer,), ratio) for peer, ratio in ratios.items()]
    return [Benchmark(f"{name}-{d}", _kernel(task, d, pooling), targets) for d in (16, 64, 128)]


def _compact(dtype: str, bits: int, ratio: float) -> list[Benchmark]:
    """The `sum` benchmarks, with 512 MiB of values or codes."""
    benchmarks = []
    for dim in (16, 64, 128):
        workload = replace(_kernel(Task.LOOKUP, dim), dtype=dtype, rows=(1 << 32) // (dim * bits))
        targets = [Target(ENGINE, (PYTORCH_COMPACT,), ratio)]
        benchmarks.append(Benchmark(f"{dtype}-{dim}", workload, targets))
    return benchmarks


_SERVERS = (TENSORFLOW_PS, GRPCIO, TORCH_RPC)

BENCHMARKS = [
    Benchmark("rank-1", _ranking(Task.LOOKUP, 1), _clients(_SERVERS, cpp=4, python=3)),
    Benchmark("rank-128", _ranking(Task.LOOKUP, 128), _clients(_SERVERS, cpp=2.5, python=2)),
    Benchmark(
        "ftrl-push",
        Workload(Task.PUSH, rows=1 << 20, dim=16, batch=16_384),
        [
            *_clients((TENSORFLOW_PS,), cpp=6, python=5),
            Target(CPP_DURABLE, (TENSORFLOW_PS,), 3),
            Target(PYTHON_DURABLE, (TENSORFLOW_PS,), 2.5),
        ],
    ),
    Benchmark("train-128", _ranking(Task.TRAIN, 128), _clients(_SERVERS, cpp=5, python=5)),
    Benchmark(
        "score-1000",
        Workload(Task.LOOKUP, rows=1 << 20, dim=64, batch=1, bag=1000),
        [Target(PROGRAM, (NUMPY,), 2)],
    ),
    *_kernels("sum", Task.LOOKUP, {PYTORCH: 1.15}),
    *_compact("float16", 16, 1.25),
    *_compact("int8", 8, 1.6),
    *_compact("int4", 4, 1.25),
    *_kernels("max", Task.LOOKUP, {PYTORCH: 10}, pooling="max"),
    Benchmark("ftrl-1", _kernel(Task.PUSH, 1), [Target(ENGINE, (TENSORFLOW,), 2)]),
    *_kernels("ftrl", Task.PUSH, {TENSORFLOW: 4}),
    *_kernels("adagrad", Task.TRAIN, {PYTORCH: 10, FBGEMM: 2}),
]
