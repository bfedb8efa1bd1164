"""A Redis string for each row, pooled in the client. hiredis on a bare socket beats redis-py."""

import functools
import itertools
import socket
import ssl
from collections.abc import Iterable
from typing import Any

import hiredis
import numpy as np
import torch

from ..workload import Keys, Task, Workload
from . import Contender
from .pytorch import RowType, best_rows
from .servers import HOST, certificate, free_port, new_folder, start_program

_ROWS_PER_COMMAND = 1 << 12


@functools.cache
def _ports(core: int) -> dict[bool, int]:
    """By whether they take TLS."""
    cert, key = certificate()
    ports = {False: free_port(), True: free_port()}
    settings = {
        "bind": HOST,
        "port": ports[False],
        "tls-port": ports[True],
        "tls-cert-file": cert,
        "tls-key-file": key,
        "tls-auth-clients": "no",
        "dir": new_folder(),
        "save": "",
        "disable-thp": "no",
    }
    flags = [text for name, value in settings.items() for text in (f"--{name}", str(value))]
    start_program(core, ports[False], "redis-server", *flags)
    return ports


def _strings(rows: np.ndarray) -> list[bytes]:
    return list(rows.view(f"V{rows[0].nbytes}").ravel().tolist())


class Client(Contender):
    """One server plays all the shards, and one command asks them all."""

    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        self.connect(0)
        self._type = RowType(workload)
        self._values = torch.from_numpy(workload.values())
        self._positions = torch.arange(workload.keys_per_call)
        self._offsets = torch.from_numpy(workload.fused_offsets())
        stack = self._type.stacked()
        self._dtype, self._zeros = stack.dtype, bytes(stack[0].nbytes)
        self.cleanup.callback(self._command, b"MEMORY", [b"PURGE"])
        self.cleanup.callback(self._command, b"FLUSHALL", [])
        for keys in torch.arange(len(stack), dtype=torch.int32).split(_ROWS_PER_COMMAND):
            self._set(_strings(keys.numpy()), stack[keys])

    def connect(self, client: int) -> None:
        connection = socket.create_connection((HOST, _ports(self.server_core)[self.workload.tls]))
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.workload.tls:
            context = ssl.create_default_context(cafile=certificate()[0])
            connection = context.wrap_socket(connection, server_hostname=HOST)
        self._socket = self.cleanup.enter_context(connection)
        self._reader = hiredis.Reader()
        self._buffer = bytearray(1 << 18)

    def prepare(self, keys: Keys) -> list[bytes]:
        return _strings(self.workload.fused_keys(keys).astype(np.int32))

    def lookup(self, keys: list[bytes]) -> torch.Tensor:
        return self._type.pool(self._get(keys), self._positions, self._offsets).float()

    def read(self, keys: list[bytes]) -> torch.Tensor:
        return self._type.unpack(self._get(keys))

    def write(self, keys: list[bytes]) -> None:
        self._set(keys, self._type.pack(self._values))

    def delete(self, keys: list[bytes]) -> None:
        self._command(b"DEL", keys)

    def score(self, keys: list[bytes]) -> tuple[torch.Tensor, ...]:
        return best_rows(self.read(keys), self._values[0], self.workload.best)

    def _get(self, keys: list[bytes]) -> torch.Tensor:
        rows = self._command(b"MGET", keys)
        if self.workload.task is Task.DELETE:
            rows = [row or self._zeros for row in rows]
        return torch.frombuffer(b"".join(rows), dtype=self._dtype).view(len(keys), -1)

    def _set(self, keys: list[bytes], rows: torch.Tensor) -> None:
        pairs = zip(keys, _strings(rows.view(torch.uint8).numpy()), strict=True)
        self._command(b"MSET", itertools.chain.from_iterable(pairs))

    def _command(self, name: bytes, arguments: Iterable[bytes]) -> Any:
        self._socket.sendall(hiredis.pack_command((name, *arguments)))
        while (reply := self._reader.gets()) is False:
            if not (size := self._socket.recv_into(self._buffer)):
                raise RuntimeError("Redis closed the connection")
            self._reader.feed(self._buffer, 0, size)
        if isinstance(reply, Exception):
            raise reply
        return reply
