"""TensorFlow's raw sparse ops in one graph, run in process or on a parameter server."""

import socket
from collections.abc import Callable

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2

from ..workload import (
    ADAGRAD_EPS,
    FTRL_L1,
    FTRL_L2,
    INITIAL_ACCUMULATOR,
    LEARNING_RATE,
    Floats,
    Keys,
    Task,
    Workload,
)
from . import Contender

# Ops run on the calling thread: on one core a thread pool only adds hops.
_CONFIG = config_pb2.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)


class Kernel(Contender):
    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        tf.compat.v1.disable_eager_execution()
        self._session = tf.compat.v1.Session(self._start(), config=_CONFIG)
        self.cleanup.callback(self._session.close)
        self._gradient = workload.gradient().reshape(-1, workload.dim)

        weights = self._variable(0)
        self._load(weights)
        keys = tf.compat.v1.placeholder(tf.int64, [workload.keys_per_call])
        gradient = tf.compat.v1.placeholder(tf.float32, self._gradient.shape)
        bags = np.arange(workload.keys_per_call, dtype=np.int32) // workload.bag
        pooled = tf.raw_ops.SparseSegmentSum(data=weights, indices=keys, segment_ids=bags)
        self._lookup = self._compile([keys], fetch=[pooled.name])
        if workload.task is not Task.LOOKUP:
            step = self._step(weights, keys, gradient, bags)
            self._update = self._compile([keys, gradient], target=[step.op.name])

    def prepare(self, keys: Keys) -> Keys:
        return self.workload.fused_keys(keys)

    def lookup(self, keys: Keys) -> Floats:
        return self._lookup(keys)[0]

    def update(self, keys: Keys) -> None:
        self._update(keys, self._gradient)

    def _start(self) -> str:
        """Returns the session's target; the empty one is this process."""
        return ""

    def _variable(self, value: float) -> tf.Tensor:
        # A resource variable would be copied whole by each lookup that follows a sparse update.
        shape = [self.workload.tables * self.workload.rows, self.workload.dim]
        variable = tf.raw_ops.VariableV2(shape=shape, dtype=tf.float32)
        fill = tf.fill(tf.compat.v1.placeholder_with_default(shape, [2]), float(value))
        self._session.run(tf.raw_ops.Assign(ref=variable, value=fill).op)
        return variable

    def _load(self, weights: tf.Tensor) -> None:
        first = tf.compat.v1.placeholder(tf.int32, [])
        rows = tf.compat.v1.placeholder(tf.float32, [self.workload.rows, self.workload.dim])
        indices = tf.range(first, first + self.workload.rows)
        write = tf.raw_ops.ScatterUpdate(ref=weights, indices=indices, updates=rows).op
        for table, values in enumerate(self.workload.initial_tables()):
            self._session.run(write, {first: table * self.workload.rows, rows: values})

    def _step(
        self, weights: tf.Tensor, keys: tf.Tensor, gradient: tf.Tensor, bags: np.ndarray
    ) -> tf.Tensor:
        """The raw ops step once for each repeat of a key, which spares them any grouping."""
        accum = self._variable(INITIAL_ACCUMULATOR)
        common = {"var": weights, "accum": accum, "indices": keys, "lr": LEARNING_RATE}
        if self.workload.task is Task.TRAIN:
            spread = tf.gather(gradient, bags)
            return tf.raw_ops.SparseApplyAdagradV2(grad=spread, epsilon=ADAGRAD_EPS, **common)
        return tf.raw_ops.SparseApplyFtrl(
            grad=gradient, linear=self._variable(0), l1=FTRL_L1, l2=FTRL_L2, lr_power=-0.5, **common
        )

    def _compile(self, feeds: list[tf.Tensor], **outputs: list[str]) -> Callable[..., list[Floats]]:
        # The public make_callable() falls back to Session.run() whenever there are feeds.
        options = config_pb2.CallableOptions(feed=[feed.name for feed in feeds], **outputs)
        return self._session._make_callable_from_options(options)


class Server:
    def __init__(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        self._server = tf.distribute.Server({"ps": [address]}, config=_CONFIG)

    def target(self) -> str:
        return self._server.target

    def close(self) -> None:
        """TensorFlow's server has no way to stop; it ends with its process."""


class Client(Kernel):
    """The whole graph lives on the server, so a call is a single RPC."""

    def _start(self) -> str:
        return self.start_server("tensorflow:Server").call("target")
