"""The service as a model of Triton's Python back end."""

from typing import Any

import numpy as np
import triton_python_backend_utils as backend

from .service import Service


class TritonPythonModel:
    """Tensors go by DLPack, since the back end was built for NumPy 1."""

    def initialize(self, args: object) -> None:
        self._service = Service()

    def execute(self, requests: list[Any]) -> list[Any]:
        return [self._respond(request) for request in requests]

    def _respond(self, request: Any) -> Any:
        inputs = [np.from_dlpack(x) for x in sorted(request.inputs(), key=backend.Tensor.name)]
        outputs = self._service.handle(request.request_id(), inputs)
        return backend.InferenceResponse(
            [
                backend.Tensor.from_dlpack(
                    f"out{i}", np.require(x.ravel().view(np.uint8), None, "W")
                )
                for i, x in enumerate(outputs)
            ]
        )
