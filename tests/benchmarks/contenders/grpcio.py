"""PyTorch's tables behind a grpcio Open Inference Protocol server, called by tritonclient."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import torch
import tritonclient.grpc as triton
from tritonclient.grpc import service_pb2, service_pb2_grpc

from ..workload import Floats, Keys, Workload
from . import Contender
from .pytorch import StackedTables


class Server(service_pb2_grpc.GRPCInferenceServiceServicer):
    def __init__(self, workload: Workload) -> None:
        self._tables = StackedTables(workload)
        self._server = grpc.server(ThreadPoolExecutor(max_workers=1))
        service_pb2_grpc.add_GRPCInferenceServiceServicer_to_server(self, self._server)
        self._port = self._server.add_insecure_port("127.0.0.1:0")
        self._server.start()

    def address(self) -> str:
        return f"127.0.0.1:{self._port}"

    def ModelInfer(  # noqa: N802
        self, request: service_pb2.ModelInferRequest, context: grpc.ServicerContext
    ) -> service_pb2.ModelInferResponse:
        data = request.raw_input_contents[0]
        response = service_pb2.ModelInferResponse()
        if request.model_name == "update":
            self._tables.update(torch.frombuffer(data, dtype=torch.float32))
        else:
            pooled = self._tables.lookup(torch.frombuffer(data, dtype=torch.int64)).numpy()
            response.outputs.add(name="output", datatype="FP32", shape=pooled.shape)
            response.raw_output_contents.append(pooled.tobytes())
        return response

    def close(self) -> None:
        self._server.stop(grace=None).wait()


class Client(Contender):
    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        address = self.start_server("grpcio:Server", workload).call("address")
        self._client = self.cleanup.enter_context(triton.InferenceServerClient(address))
        self._gradient = workload.gradient()
        self._keys_input = triton.InferInput("keys", [workload.keys_per_call], "INT64")
        self._gradient_input = triton.InferInput("gradient", self._gradient.shape, "FP32")

    def prepare(self, keys: Keys) -> Keys:
        return self.workload.fused_keys(keys)

    def lookup(self, keys: Keys) -> Floats:
        inputs = [self._keys_input.set_data_from_numpy(keys)]
        return self._client.infer("lookup", inputs).as_numpy("output")

    def update(self, keys: Keys) -> None:
        self._client.infer("update", [self._gradient_input.set_data_from_numpy(self._gradient)])
