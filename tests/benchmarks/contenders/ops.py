"""One stateless op at a time, on one thread. Each class imports only its own library."""

import abc
import functools
import gc
import itertools
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ..op_case import OpCase
from ..op_cases import CASES

Arrays = dict[str, np.ndarray]


class OpContender(abc.ABC):
    @abc.abstractmethod
    def bind(self, case: OpCase, arrays: Arrays) -> Callable[[], Any]:
        """Returns the call to time, with its inputs already in the library's own form."""

    def answer(self, result: Any) -> Any:
        return result[0] if isinstance(result, tuple | list) else result

    def load(self, name: str, rows: int) -> np.ndarray:
        """Makes this the case that `time` runs, and returns its answer."""
        self._arrays = CASES[name].arrays(rows)
        self._call = self.bind(CASES[name], self._arrays)
        return np.array(np.asarray(self.answer(self._call())))

    def time(self, calls: int) -> float:
        """Seconds a call."""
        call = self._call
        call()  # another contender has just had the caches
        gc.disable()
        start = time.perf_counter()
        for _ in itertools.repeat(None, calls):
            call()
        seconds = time.perf_counter() - start
        gc.enable()
        return seconds / calls

    def close(self) -> None:
        self._call = None


class Engine(OpContender):
    def bind(self, case: OpCase, arrays: Arrays) -> Callable[[], Any]:
        import benchmark_engine

        self._op = benchmark_engine.BoundOp(case.op, arrays, dict(case.attributes))
        self._output = case.output
        return self._op.run

    def answer(self, result: Any) -> Any:
        return self._op.output(self._output)


class PyTorch(OpContender):
    def __init__(self) -> None:
        import torch

        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        self._torch = torch

    def bind(self, case: OpCase, arrays: Arrays) -> Callable[[], Any]:
        return self._bind(case.pytorch, arrays)

    def _bind(self, find: Any, arrays: Arrays) -> Callable[[], Any]:
        return functools.partial(find(self._torch), *map(self._torch.tensor, arrays.values()))


class Fbgemm(PyTorch):
    def bind(self, case: OpCase, arrays: Arrays) -> Callable[[], Any]:
        import fbgemm_gpu  # noqa: F401 - registers torch.ops.fbgemm

        return self._bind(case.fbgemm, arrays)


class TensorFlow(OpContender):
    def __init__(self) -> None:
        import tensorflow as tf

        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        self._tf = tf

    def bind(self, case: OpCase, arrays: Arrays) -> Callable[[], Any]:
        return functools.partial(
            case.tensorflow(self._tf), *map(self._tf.constant, arrays.values())
        )


class OnnxRuntime(OpContender):
    """With bound inputs and outputs, so that a call converts and copies nothing."""

    def bind(self, case: OpCase, arrays: Arrays) -> Callable[[], Any]:
        import onnxruntime
        from onnx import defs, helper

        arrays = {**arrays, **case.onnxruntime.constants}
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        op_type = case.onnxruntime.op_type
        outputs = [f"output{i}" for i in range(defs.get_schema(op_type).min_output)]
        node = helper.make_node(op_type, list(arrays), outputs, **case.onnxruntime.attributes)
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        model = helper.make_model_gen_version(
            helper.make_graph([node], case.op, inputs, results),
            opset_imports=[helper.make_opsetid("", 20)],
        )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        self._binding = session.io_binding()
        for name, x in arrays.items():
            self._binding.bind_cpu_input(name, x)
        for name in outputs:
            self._binding.bind_output(name)
        return functools.partial(session.run_with_iobinding, self._binding)

    def answer(self, result: Any) -> Any:
        return self._binding.copy_outputs_to_cpu()[0]
