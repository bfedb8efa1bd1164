"""The service behind a grpcio server of the Open Inference Protocol."""

import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
from tritonclient.grpc import service_pb2, service_pb2_grpc

from . import tritonclient
from .servers import HOST, certificate, new_child
from .service import Service


class Server(service_pb2_grpc.GRPCInferenceServiceServicer):  # type: ignore[misc]
    def __init__(self, cert: str, key: str) -> None:
        self._service = Service()
        self._server = grpc.server(ThreadPoolExecutor(1), options=tritonclient.UNLIMITED)
        service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(self, self._server)
        pair = Path(key).read_bytes(), Path(cert).read_bytes()
        self._ports = {
            False: self._server.add_insecure_port(f"{HOST}:0"),
            True: self._server.add_secure_port(f"{HOST}:0", grpc.ssl_server_credentials([pair])),
        }
        self._server.start()

    def addresses(self) -> dict[bool, str]:
        """By whether they take TLS."""
        return {tls: f"{HOST}:{port}" for tls, port in self._ports.items()}

    def ModelInfer(self, request: Any, context: object) -> Any:  # noqa: N802
        response = service_pb2.ModelInferResponse()
        for output in self._service.handle(request.id, list(request.raw_input_contents)):
            response.outputs.add(datatype="UINT8", shape=[output.nbytes])
            response.raw_output_contents.append(output.tobytes())
        return response

    def close(self) -> None:
        self._server.stop(grace=None).wait()


@functools.cache
def _addresses(core: int) -> dict[bool, str]:
    return dict(new_child(core).load("grpcio:Server", *certificate()).call("addresses"))


class Client(tritonclient.Client):
    def address(self) -> str:
        return _addresses(self.server_core)[self.workload.tls]
