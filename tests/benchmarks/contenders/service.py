"""What the grpcio, Triton and torch.distributed.rpc peers run behind their transports."""

import collections
import copy
import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..op_cases import CASES
from ..workload import Task, Workload
from . import fbgemm, ops, pytorch

_KEYS, _FLOATS = torch.int32, torch.float32
_INPUTS = {
    "lookup": (_KEYS, _KEYS),
    "update": (_FLOATS,),
    "push": (_KEYS, _FLOATS),
    "read": (_KEYS,),
    "write": (_KEYS, _FLOATS),
    "delete": (_KEYS,),
    "score": (_KEYS, _FLOATS),
}


def encode(workload: Workload) -> np.ndarray:
    return np.frombuffer(json.dumps(dataclasses.asdict(workload)).encode(), np.uint8)


def _decode(data: Any) -> Workload:
    fields = json.loads(bytes(data))
    return Workload(**{**fields, "task": Task(fields["task"])})


class Service:
    def handle(self, request: str, inputs: Sequence[Any]) -> list[np.ndarray]:
        """`request` is a method and who calls it. `inputs` are buffers."""
        method, _, caller = request.partition(" ")
        if method == "load":
            return [np.frombuffer(self._load(_decode(inputs[0])).encode(), np.uint8)]
        if method == "unload":
            vars(self).clear()
            return []
        if method == "op":
            pairs = zip(inputs, self._examples, strict=True)
            return self._op(*(np.frombuffer(data, x.dtype).reshape(x.shape) for data, x in pairs))
        types = zip(inputs, _INPUTS[method], strict=False)
        tensors = [torch.frombuffer(data, dtype=dtype) for data, dtype in types]
        if method == "lookup":
            offsets = tensors[1] if len(tensors) > 1 else self._offsets
            return [self._tables[caller].lookup(tensors[0], offsets).float().numpy()]
        result = getattr(self._tables[caller], method)(*tensors)
        return [] if result is None else ops.as_arrays(result)

    def _load(self, workload: Workload) -> str:
        """Returns the dtype of the first output."""
        if workload.task is Task.OP:
            case = CASES[workload.op]
            arrays = case.arrays(workload.batch)
            self._examples = list(arrays.values())
            self._op = ops.fastest(case, arrays)
            return str(self._op(*self._examples)[0].dtype)
        fused = workload.task is Task.TRAIN and workload.dim % 4 == 0
        tables = fbgemm.Adagrad(workload) if fused else pytorch.tables_for(workload)
        # The copies share the rows, and each remembers its own caller's last lookup.
        self._tables: dict[str, Any] = collections.defaultdict(lambda: copy.copy(tables))
        self._offsets = torch.from_numpy(workload.fused_offsets()).int()
        return "float32"
