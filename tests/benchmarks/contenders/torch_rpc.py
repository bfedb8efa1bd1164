"""The service behind torch.distributed.rpc."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.distributed import rpc

from .remote import Arrays, Remote
from .servers import AT_EXIT, new_child, new_folder
from .service import Service

_SERVICE = Service()  # RPC names functions, not objects.


def _tensors(arrays: Arrays) -> list[torch.Tensor]:
    return [torch.from_numpy(x.ravel().view(np.uint8)) for x in arrays]


def _arrays(tensors: Any) -> list[np.ndarray]:
    return [tensor.numpy() for tensor in tensors]


def _handle(request: str, *inputs: torch.Tensor) -> list[torch.Tensor]:
    return _tensors(_SERVICE.handle(request, _arrays(inputs)))


def join(rank: int, folder: Path, shared_memory: bool) -> None:
    options = rpc.TensorPipeRpcBackendOptions(
        init_method=f"file://{folder}/rendezvous",
        num_worker_threads=1,
        rpc_timeout=300,
        _transports=["shm", "uv"] if shared_memory else ["uv"],
        _channels=["basic"],
    )
    rpc.init_rpc(str(rank), rank=rank, world_size=2, rpc_backend_options=options)
    AT_EXIT.callback(rpc.shutdown, graceful=False)


@functools.cache
def _server(core: int, shared_memory: bool) -> Any:
    """A process can join only once, so each transport is an entrant of its own."""
    folder = new_folder()
    new_child(core).load("torch_rpc:join", 0, folder, shared_memory)
    join(1, folder, shared_memory)
    return rpc.get_worker_info("0")


class Client(Remote):
    """Its threads share one connection."""

    def connect(self, client: int) -> None:
        super().connect(client)
        self._server = _server(self.server_core, self.workload.shared_memory)

    def call(self, request: str, inputs: Arrays) -> Arrays:
        return _arrays(rpc.rpc_sync(self._server, _handle, (request, *_tensors(inputs))))

    def start(self, request: str, inputs: Arrays) -> Callable[[], Arrays]:
        future = rpc.rpc_async(self._server, _handle, (request, *_tensors(inputs)))
        return lambda: _arrays(future.wait())
