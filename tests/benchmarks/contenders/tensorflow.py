"""TensorFlow's raw sparse ops in one graph, run in process or on a parameter server."""

import functools
import socket
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf import config_pb2

from ..workload import (
    ADAGRAD_EPS,
    FTRL_L1,
    FTRL_L2,
    INITIAL_ACCUMULATOR,
    LEARNING_RATE,
    Keys,
    Workload,
)
from . import Contender
from .servers import HOST, free_port, new_child

# Ops run on the calling thread: on one core a thread pool only adds hops.
_CONFIG = config_pb2.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=-1)
_OPS = tf.raw_ops


class Kernel(Contender):
    """Its rows are float32, and its threads share one session."""

    key_type = "int64"

    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        with tf.Graph().as_default():
            self._session = tf.compat.v1.Session(self._start(), config=_CONFIG)
            self.cleanup.callback(self._session.close)
            self._weights = self._variable(0)
            self._load()
            for step in {*workload.task.steps, workload.task.witness}:
                setattr(self, step, self._compile(step))

    def prepare(self, keys: Keys) -> np.ndarray:
        return self.workload.fused_keys(keys).astype(self.key_type)

    def _start(self) -> str:
        """Returns the session's target; the empty one is this process."""
        return ""

    def _variable(self, value: float) -> Any:
        # A resource variable would be copied whole by each lookup that follows a sparse update.
        shape = [sum(self.workload.rows), self.workload.dim]
        variable = _OPS.VariableV2(shape=shape, dtype=tf.float32)
        fill = tf.fill(tf.compat.v1.placeholder_with_default(shape, [2]), float(value))
        self._session.run(_OPS.Assign(ref=variable, value=fill).op)
        return variable

    def _load(self) -> None:
        first = tf.compat.v1.placeholder(tf.int32, [])
        rows = tf.compat.v1.placeholder(tf.float32, [None, self.workload.dim])
        indices = tf.range(first, first + tf.shape(rows)[0])
        write = _OPS.ScatterUpdate(ref=self._weights, indices=indices, updates=rows).op
        for table, values in enumerate(self.workload.initial_tables()):
            self._session.run(write, {first: sum(self.workload.rows[:table]), rows: values})

    def _compile(self, step: str) -> Callable[[np.ndarray], Any]:
        values = self.workload.values().reshape(-1, self.workload.dim)
        values = values[:1] if step == "score" else values
        feeds = [
            tf.compat.v1.placeholder(self.key_type, [self.workload.keys_per_call]),
            tf.compat.v1.placeholder(tf.float32, values.shape),
        ]
        results = self._graph(step, *feeds)
        fed = [values] if feeds[1].consumers() else []
        options = config_pb2.CallableOptions(feed=[feed.name for feed in feeds[: 1 + len(fed)]])
        if isinstance(results, tf.Operation):
            options.target.append(results.name)
        else:
            options.fetch.extend(result.name for result in results)
        # The public make_callable() falls back to Session.run() whenever there are feeds.
        run = self._session._make_callable_from_options(options)
        return lambda keys: run(keys, *fed)

    def _graph(self, step: str, keys: Any, values: Any) -> Any:
        """The optimizers step once for each repeat of a key, which spares them any grouping."""
        weights, lengths = self._weights, np.diff(self.workload.fused_offsets())
        bags = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
        match step, self.workload.pooling:
            case "lookup", "max":
                return [_OPS.SegmentMax(data=tf.gather(weights, keys), segment_ids=bags)]
            case "lookup", pooling:
                pool = _OPS.SparseSegmentSum if pooling == "sum" else _OPS.SparseSegmentMean
                return [pool(data=weights, indices=keys, segment_ids=bags)]
            case "read", _:
                return [tf.gather(weights, keys)]
            case "score", _:
                scores = tf.matmul(values, tf.gather(weights, keys), transpose_b=True)
                return tf.math.top_k(scores, self.workload.best)
            case "write" | "delete", _:
                rows = values if step == "write" else 0.0
                return _OPS.ScatterUpdate(ref=weights, indices=keys, updates=rows).op
        accum = self._variable(INITIAL_ACCUMULATOR)
        common = {"var": weights, "accum": accum, "indices": keys, "lr": LEARNING_RATE}
        if step == "update":
            spread = tf.gather(values, bags)
            return _OPS.SparseApplyAdagradV2(grad=spread, epsilon=ADAGRAD_EPS, **common).op
        return _OPS.SparseApplyFtrl(
            grad=values, linear=self._variable(0), l1=FTRL_L1, l2=FTRL_L2, lr_power=-0.5, **common
        ).op


class Server:
    """TensorFlow's server has no way to stop; it ends with its process."""

    def __init__(self) -> None:
        port = free_port()
        self._server = tf.distribute.Server({"ps": [f"{HOST}:{port}"]}, config=_CONFIG)
        # This fails unless loopback_only.cc has kept the server from taking every address.
        socket.create_server(("127.0.0.2", port)).close()

    def target(self) -> str:
        return str(self._server.target)


@functools.cache
def _target(core: int) -> str:
    return str(new_child(core).load("tensorflow:Server").call("target"))


class Client(Kernel):
    """The whole graph lives on the server, so a call is a single RPC."""

    key_type = "int32"

    def _start(self) -> str:
        target = _target(self.server_core)
        self.cleanup.callback(tf.compat.v1.Session.reset, target)  # frees the variables
        return target
