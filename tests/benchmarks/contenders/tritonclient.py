"""Calls over the Open Inference Protocol, with Triton's client."""

import abc
import queue
from collections.abc import Callable
from typing import Any

import numpy as np
import tritonclient.grpc as triton

from ..workload import Workload
from .remote import Arrays, Remote
from .servers import certificate

MODEL = "peer"
UNLIMITED = [("grpc.max_send_message_length", -1), ("grpc.max_receive_message_length", -1)]


def connect(address: str, workload: Workload) -> Any:
    options = [*UNLIMITED, ("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    roots = certificate()[0] if workload.tls else None
    return triton.InferenceServerClient(
        address, ssl=workload.tls, root_certificates=roots, channel_args=options
    )


class Inputs:
    """Keeps a call's input objects for the next."""

    def __init__(self) -> None:
        self._made: dict[tuple[str, tuple[int, ...]], Any] = {}

    def of(self, name: str, array: np.ndarray) -> Any:
        if (made := self._made.get((name, array.shape))) is None:
            datatype = triton.np_to_triton_dtype(array.dtype)
            made = self._made[name, array.shape] = triton.InferInput(name, array.shape, datatype)
        return made.set_data_from_numpy(array)


def _outputs(result: Any) -> Arrays:
    if isinstance(result, Exception):
        raise result
    return [np.frombuffer(data, np.uint8) for data in result.get_response().raw_output_contents]


class Client(Remote):
    """One model takes all calls. Its tensors are bytes, and a request's id names the method."""

    @abc.abstractmethod
    def address(self) -> str: ...

    def connect(self, client: int) -> None:
        super().connect(client)
        self.client = self.cleanup.enter_context(connect(self.address(), self.workload))
        self._made = Inputs()

    def call(self, request: str, inputs: Arrays) -> Arrays:
        return _outputs(self.client.infer(MODEL, self._as_bytes(inputs), request_id=request))

    def start(self, request: str, inputs: Arrays) -> Callable[[], Arrays]:
        done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.client.async_infer(
            MODEL,
            self._as_bytes(inputs),
            lambda result, error: done.put(error or result),
            request_id=request,
        )
        return lambda: _outputs(done.get())

    def _as_bytes(self, inputs: Arrays) -> list[Any]:
        return [self._made.of(f"in{i}", x.ravel().view(np.uint8)) for i, x in enumerate(inputs)]
