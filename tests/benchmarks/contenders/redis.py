"""A Redis string for each row, pooled in the client. hiredis on a bare socket beats redis-py."""

import functools
import itertools
import socket
import ssl
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import hiredis
import numpy as np
import torch

from ..workload import Keys, Task, Workload
from . import Contender
from .pytorch import RowType, best_rows
from .servers import HOST, certificate, free_port, new_folder, start_program

_ROWS_PER_COMMAND = 1 << 12


@functools.cache
def _ports(core: int, shard: int) -> dict[bool, int]:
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
    return list(rows.view(f"V{rows.strides[0]}").ravel().tolist())


class Connection:
    def __init__(self, port: int, tls: bool) -> None:
        self._socket = socket.create_connection((HOST, port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            context = ssl.create_default_context(cafile=certificate()[0])
            self._socket = context.wrap_socket(self._socket, server_hostname=HOST)
        self._reader = hiredis.Reader()
        self._buffer = bytearray(1 << 18)

    def send(self, *command: bytes) -> None:
        self._socket.sendall(hiredis.pack_command(command))

    def receive(self) -> Any:
        while (reply := self._reader.gets()) is False:
            if not (size := self._socket.recv_into(self._buffer)):
                raise RuntimeError("Redis closed the connection")
            self._reader.feed(self._buffer, 0, size)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        self._socket.close()


class Split(NamedTuple):
    """A call's keys, put in order of their shards."""

    keys: dict[int, list[bytes]]  # by shard
    order: list[int]  # where each was before
    places: torch.Tensor  # where each is now


class Client(Contender):
    def __init__(self, workload: Workload, server_core: int) -> None:
        super().__init__(workload, server_core)
        self.connect(0)
        self._type = RowType(workload)
        self._values = torch.from_numpy(workload.values())
        self._offsets = torch.from_numpy(workload.fused_offsets())
        stack = self._type.stacked()
        self._dtype, self._zeros = stack.dtype, bytes(stack[0].nbytes)
        for command in (b"MEMORY", b"PURGE"), (b"FLUSHALL",):
            self.cleanup.callback(self._ask, dict.fromkeys(range(workload.shards), ()), *command)
        for keys in torch.arange(len(stack)).split(_ROWS_PER_COMMAND):
            self._set(self._split(keys.numpy()), stack[keys])

    def connect(self, client: int) -> None:
        tls, shards = self.workload.tls, range(self.workload.shards)
        self._shards = [Connection(_ports(self.server_core, shard)[tls], tls) for shard in shards]
        for connection in self._shards:
            self.cleanup.callback(connection.close)

    def prepare(self, keys: Keys) -> Split:
        return self._split(self.workload.fused_keys(keys))

    def lookup(self, split: Split) -> torch.Tensor:
        return self._type.pool(self._get(split), split.places, self._offsets).float()

    def read(self, split: Split) -> torch.Tensor:
        rows = self._get(split)
        return self._type.unpack(rows if len(split.keys) == 1 else rows[split.places])

    def write(self, split: Split) -> None:
        self._set(split, self._type.pack(self._values))

    def delete(self, split: Split) -> None:
        self._ask(split.keys, b"DEL")

    def score(self, split: Split) -> tuple[torch.Tensor, ...]:
        return best_rows(self.read(split), self._values[0], self.workload.best)

    def _split(self, keys: Keys) -> Split:
        owners = keys % self.workload.shards
        order = owners.argsort(kind="stable")
        names = {s: _strings(keys[owners == s].astype(np.int32)) for s in set(owners.tolist())}
        return Split(dict(sorted(names.items())), order.tolist(), torch.from_numpy(order.argsort()))

    def _get(self, split: Split) -> torch.Tensor:
        rows: Iterable[bytes] = itertools.chain(*self._ask(split.keys, b"MGET"))
        if self.workload.task is Task.DELETE:
            rows = [row or self._zeros for row in rows]
        return torch.frombuffer(b"".join(rows), dtype=self._dtype).view(len(split.order), -1)

    def _set(self, split: Split, rows: torch.Tensor) -> None:
        strings = map(_strings(rows.view(torch.uint8).numpy()).__getitem__, split.order)
        pairs = {
            shard: itertools.chain.from_iterable(zip(keys, strings, strict=False))
            for shard, keys in split.keys.items()
        }
        self._ask(pairs, b"MSET")

    def _ask(self, arguments: Mapping[int, Iterable[bytes]], *command: bytes) -> list[Any]:
        for shard, own in arguments.items():
            self._shards[shard].send(*command, *own)
        return [self._shards[shard].receive() for shard in arguments]
