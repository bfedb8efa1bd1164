"""Embedding tables and sparse ops, served over gRPC."""

from sparseops._client import Client, hash_keys, shard_of
from sparseops._connect import Tls, connect, new_request_id
from sparseops._error import Error
from sparseops._futures import Future
from sparseops._initializers import Initializer, Normal, Uniform, Zeros
from sparseops._optimizers import Adagrad, Adam, Ftrl, Momentum, Optimizer, RowwiseAdagrad, Sgd
from sparseops._program import Program, program
from sparseops._server import Server, serve
from sparseops._tables import ImportResult, Restored, TableInfo
from sparseops._tracer import Tracer, Value

__all__ = [
    "Adagrad",
    "Adam",
    "Client",
    "Error",
    "Ftrl",
    "Future",
    "ImportResult",
    "Initializer",
    "Momentum",
    "Normal",
    "Optimizer",
    "Program",
    "Restored",
    "RowwiseAdagrad",
    "Server",
    "Sgd",
    "TableInfo",
    "Tls",
    "Tracer",
    "Uniform",
    "Value",
    "Zeros",
    "connect",
    "hash_keys",
    "new_request_id",
    "program",
    "serve",
    "shard_of",
]
