"""One stateless op at a time, on one thread. Each class imports only its own library."""

import abc
import functools
import gc
import itertools
import time
import timeit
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

    def serve(self, case: OpCase, arrays: Arrays) -> Callable[..., Any]:
        """Returns a function of NumPy arrays like these, for a peer's server."""
        raise NotImplementedError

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
        vars(self).clear()


class Engine(OpContender):
    def bind(self, case: OpCase, arrays: Arrays) -> Callable[[], Any]:
        import benchmark_engine

        self._op = benchmark_engine.BoundOp(case.op, arrays, dict(case.attributes))
        self._output = case.output
        run: Callable[[], None] = self._op.run
        return run

    def answer(self, result: Any) -> Any:
        return self._op.output(self._output)


class PyTorch(OpContender):
    def __init__(self) -> None:
        import torch

        torch.set_num_threads(1)
        self._torch = torch

    def bind(self, case: OpCase, arrays: Arrays) -> Callable[[], Any]:
        return functools.partial(self._function(case), *map(self._torch.tensor, arrays.values()))

    def serve(self, case: OpCase, arrays: Arrays) -> Callable[..., Any]:
        function = self._function(case)
        return lambda *inputs: function(*map(self._torch.from_numpy, inputs))

    def _function(self, case: OpCase) -> Callable[..., Any]:
        assert case.pytorch
        return case.pytorch(self._torch)


class Fbgemm(PyTorch):
    def _function(self, case: OpCase) -> Callable[..., Any]:
        import fbgemm_gpu  # noqa: F401 - registers torch.ops.fbgemm

        assert case.fbgemm
        return case.fbgemm(self._torch)


class TensorFlow(OpContender):
    def __init__(self) -> None:
        import tensorflow as tf

        tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(1)
        self._tf = tf

    def bind(self, case: OpCase, arrays: Arrays) -> Callable[[], Any]:
        assert case.tensorflow
        inputs = map(self._tf.constant, arrays.values())
        return functools.partial(case.tensorflow(self._tf), *inputs)

    def serve(self, case: OpCase, arrays: Arrays) -> Callable[..., Any]:
        assert case.tensorflow
        function = case.tensorflow(self._tf)
        return lambda *inputs: function(*map(self._tf.constant, inputs))


class OnnxRuntime(OpContender):
    """With bound inputs and outputs, so that a call converts and copies nothing."""

    def bind(self, case: OpCase, arrays: Arrays) -> Callable[[], Any]:
        session, arrays = self._session(case, arrays)
        self._binding = session.io_binding()
        for name, x in arrays.items():
            self._binding.bind_cpu_input(name, x)
        for output in session.get_outputs():
            self._binding.bind_output(output.name)
        return functools.partial(session.run_with_iobinding, self._binding)

    def serve(self, case: OpCase, arrays: Arrays) -> Callable[..., Any]:
        session, feeds = self._session(case, arrays)
        return lambda *inputs: session.run(None, feeds | dict(zip(arrays, inputs, strict=True)))

    def answer(self, result: Any) -> Any:
        return self._binding.copy_outputs_to_cpu()[0]

    def _session(self, case: OpCase, arrays: Arrays) -> tuple[Any, Arrays]:
        """Also returns all of its inputs."""
        import onnxruntime
        from onnx import defs, helper

        assert case.onnxruntime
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
        return onnxruntime.InferenceSession(model.SerializeToString(), options), arrays


def library(name: str) -> OpContender:
    """The peers go by the names of OpCase's fields."""
    kinds: dict[str, Callable[[], OpContender]] = {
        "engine": Engine,
        "pytorch": PyTorch,
        "onnxruntime": OnnxRuntime,
        "fbgemm": Fbgemm,
        "tensorflow": TensorFlow,
    }
    return kinds[name]()


def as_arrays(result: Any) -> list[np.ndarray]:
    results = result if isinstance(result, tuple | list) else [result]
    return [x.numpy() if hasattr(x, "numpy") else np.asarray(x) for x in results]


def fastest(case: OpCase, arrays: Arrays) -> Callable[..., list[np.ndarray]]:
    """The op as a function of NumPy arrays, from whichever library is the fastest on these."""
    functions = [library(name).serve(case, arrays) for name in case.peers]
    best = min(
        functions, key=lambda f: min(timeit.repeat(lambda: f(*arrays.values()), number=1, repeat=9))
    )
    return lambda *inputs: as_arrays(best(*inputs))
