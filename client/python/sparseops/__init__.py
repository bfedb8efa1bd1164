"""Embedding tables and sparse ops, served over gRPC."""

from sparseops._client import Client, TableInfo, connect
from sparseops._error import Error
from sparseops._initializers import Initializer, Normal, Uniform, Zeros
from sparseops._optimizers import Adagrad, Adam, Ftrl, Momentum, Optimizer, RowwiseAdagrad, Sgd
from sparseops._server import Server, serve

__all__ = [
    "Adagrad",
    "Adam",
    "Client",
    "Error",
    "Ftrl",
    "Initializer",
    "Momentum",
    "Normal",
    "Optimizer",
    "RowwiseAdagrad",
    "Server",
    "Sgd",
    "TableInfo",
    "Uniform",
    "Zeros",
    "connect",
    "serve",
]
