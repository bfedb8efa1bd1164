"""One table or op of sparseops over the Open Inference Protocol, called as its peers are."""

from typing import Any

import numpy as np

from ..workload import Keys
from . import tritonclient
from .ours import PythonClient


class Client(PythonClient):
    def connect(self, client: int) -> None:
        connection = tritonclient.connect(self.addresses[0], self.workload)
        self._triton = self.cleanup.enter_context(connection)
        self._made = tritonclient.Inputs()

    def prepare(self, keys: Keys) -> Any:
        keys = super().prepare(keys) if self.workload.keyed else keys.astype(np.int32)
        return keys.reshape(self.workload.batch, -1) if self.workload.task.pools else keys

    def lookup(self, keys: Keys) -> Any:
        return self._infer("table.t0", {"keys": keys}, {"pooling": self.workload.pooling})[0]

    def read(self, keys: Keys) -> Any:
        return self._infer("table.t0", {"keys": keys}, {})[0]

    def op(self, keys: Keys) -> Any:
        assert self.case
        return self._infer(self.case.op, self.inputs, self.attributes)[self.case.output]

    def _infer(self, model: str, arrays: dict[str, Any], parameters: dict[str, Any]) -> list[Any]:
        inputs = [self._made.of(name, array) for name, array in arrays.items()]
        result = self._triton.infer(model, inputs, parameters=parameters)
        return [result.as_numpy(output.name) for output in result.get_response().outputs]
