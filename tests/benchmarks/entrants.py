"""Who can be timed, with which settings, and on which workloads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .workload import Task, Workload

BUILD = Path(__file__).parents[2] / "build"
MIMALLOC = {"LD_PRELOAD": "libmimalloc.so.2"}  # As in the server.
_QUIET = {"TF_CPP_MIN_LOG_LEVEL": "3", "TORCH_CPP_LOG_LEVEL": "ERROR", "PYTHONWARNINGS": "ignore"}
# Peers get a heap that keeps its pages between calls and asks for huge ones. We run on defaults.
_TUNED = {
    **_QUIET,
    "GLIBC_TUNABLES": ":".join(
        [
            "glibc.malloc.hugetlb=1",
            f"glibc.malloc.mmap_threshold={32 << 20}",
            f"glibc.malloc.trim_threshold={1 << 30}",
            "glibc.malloc.arena_max=1",
        ]
    ),
    "OMP_NUM_THREADS": "1",
    "TP_SOCKET_IFNAME": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
}


@dataclass(frozen=True)
class Entrant:
    name: str
    factory: str
    env: Mapping[str, str] = field(default_factory=dict, compare=False)
    changes: Mapping[str, Any] = field(default_factory=dict, compare=False)  # to the workload
    runs: Callable[[Workload], bool] = field(default=lambda workload: True, compare=False)
    tolerance: float = 0  # if its results are coarser than the row type's

    def variant(self, suffix: str, **changes: Any) -> "Entrant":
        return replace(self, name=f"{self.name}-{suffix}", changes=changes)


def _tensorflow_runs(workload: Workload) -> bool:
    """Every peer trains in float32, whatever our rows are."""
    float32 = workload.dtype == "float32" or workload.task in (Task.TRAIN, Task.PUSH)
    return float32 and workload.task is not Task.OP and workload.shards == 1 and not workload.tls


CPP = Entrant("cpp", "ours_cpp:Client")
PYTHON = Entrant("python", "ours:PythonClient")
TORCH = Entrant("torch", "ours_torch:Module", _QUIET)
KSERVE = Entrant("kserve", "ours_kserve:Client", _TUNED)  # The client is the peers' own.
ENGINE = Entrant("engine", "ours:Kernel", MIMALLOC)

BARE = Entrant("bare-grpc", "bare:Client", MIMALLOC)
NUMPY = Entrant("numpy", "ours:RankInNumpy", _TUNED)

TENSORFLOW_PS = Entrant(
    "tensorflow-ps",
    "tensorflow:Client",
    {**_TUNED, "LD_PRELOAD": str(BUILD / "bin" / "libloopback_only.so")},
    runs=_tensorflow_runs,
)
GRPCIO = Entrant("grpcio", "grpcio:Client", _TUNED)
TRITON = Entrant("triton", "triton:Client", _TUNED)
TORCH_RPC = Entrant("torch-rpc", "torch_rpc:Client", _TUNED, runs=lambda w: not w.tls)
REDIS = Entrant(
    "redis", "redis:Client", _TUNED, runs=lambda w: w.task not in (Task.TRAIN, Task.PUSH, Task.OP)
)
SERVERS = (TENSORFLOW_PS, GRPCIO, TORCH_RPC, TRITON, REDIS)
SAME_HOST = (
    TORCH_RPC.variant("shm", shared_memory=True),
    Entrant("triton-shm", "triton:SharedMemoryClient", _TUNED),
)

TENSORFLOW = Entrant("tensorflow", "tensorflow:Kernel", _TUNED)
PYTORCH = Entrant("pytorch", "pytorch:Kernel", _TUNED)
# Without this setting its inference op takes a reference loop, which is half as fast.
FBGEMM = Entrant("fbgemm", "fbgemm:Kernel", {**_TUNED, "FBGEMM_FORCE_AUTOVEC": "1"})
FBGEMM_INT8 = replace(FBGEMM, tolerance=1e-3)
