"""PyTorch's tables behind torch.distributed.rpc, over TCP."""

import tempfile

import torch
from torch.distributed import rpc

from ..workload import Workload
from .pytorch import StackedTables, TorchContender

_tables: StackedTables  # RPC names functions, not objects, so the server's state is global.


def _lookup(keys: torch.Tensor) -> torch.Tensor:
    return _tables.lookup(keys)


def _update(gradient: torch.Tensor) -> None:
    _tables.update(gradient)


def _join(name: str, rank: int, directory: str) -> None:
    options = rpc.TensorPipeRpcBackendOptions(
        init_method=f"file://{directory}/rendezvous",
        num_worker_threads=1,
        rpc_timeout=300,
        _transports=["uv"],
        _channels=["basic"],
    )
    rpc.init_rpc(name, rank=rank, world_size=2, rpc_backend_options=options)


class Server:
    def __init__(self, workload: Workload, directory: str) -> None:
        global _tables
        _tables = StackedTables(workload)
        _join("server", 0, directory)

    def close(self) -> None:
        rpc.shutdown(graceful=False)


class Client(TorchContender):
    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        directory = self.cleanup.enter_context(tempfile.TemporaryDirectory())
        self.start_server("torch_rpc:Server", workload, directory)
        _join("client", 1, directory)
        self.cleanup.callback(rpc.shutdown, graceful=False)
        self._server = rpc.get_worker_info("server")

    def lookup(self, keys: torch.Tensor) -> torch.Tensor:
        return rpc.rpc_sync(self._server, _lookup, (keys,))

    def update(self, keys: torch.Tensor) -> None:
        rpc.rpc_sync(self._server, _update, (self.gradient,))
