"""Where a client's calls go, and how they are secured."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from sparseops import _native
from sparseops._client import Client
from sparseops._convert import flag
from sparseops._error import Error
from sparseops._types import FilePath

Addresses: TypeAlias = str | Sequence[str | Sequence[str]]


@dataclass(frozen=True)
class Tls:
    """The settings of a TLS connection. All but `server_name` are paths of PEM files.

    `ca` has the authorities that may sign the server's certificate, by default the system's. `cert`
    and `key` are for a server that asks for a client certificate. `server_name` is the name
    expected in the server's certificate, by default the address's host.
    """

    ca: FilePath | None = None
    cert: FilePath | None = None
    key: FilePath | None = None
    server_name: str | None = None


def new_request_id() -> str:
    """An id for a change, unique across threads, processes and machines."""
    return _native.new_request_id()


def connect(
    address: Addresses,
    *,
    timeout: float | None = 60,
    token: str | None = None,
    tls: bool | FilePath | Tls | None = None,
    insecure: bool = False,
    retry: bool = True,
    connect_timeout: float | None = 2,
    shared_memory: bool = False,
) -> Client:
    """A client of the server at HOST:PORT or unix:PATH. Its first call opens the connection.

    A list holds the addresses of shards, in order, as does a text such as "a:1,b:1". An entry that
    is itself a list holds replicas.

    `timeout` is in seconds, for each call with its retries or each block of a transfer; None waits
    for ever. A server that has never been reached is tried for `connect_timeout`.

    `tls` is True, the path of a CA file, or a `Tls`. Without it, a `token` leaves this machine only
    if `insecure` is true.

    With `shared_memory`, large arrays bypass the socket. Every server must be on this host, and
    have --allow-shared-memory.
    """
    shards = address if isinstance(address, list | tuple) else [address]
    options = {
        "timeout": timeout,
        "token": token,
        "tls": _tls(tls),
        "insecure": flag("connect", "insecure", insecure),
        "retry": flag("connect", "retry", retry),
        "connect_timeout": connect_timeout,
        "shared_memory": flag("connect", "shared_memory", shared_memory),
    }
    return Client(_native.connect([_joined(shard) for shard in shards], options))


def _joined(shard: object) -> object:
    """Writes a shard's replicas as the native client reads them: `a|b`, or `a|` for one."""
    if isinstance(shard, list | tuple) and all(isinstance(replica, str) for replica in shard):
        return "|".join(shard) + "|" * (len(shard) == 1)
    return shard


def _tls(tls: object) -> Tls | None:
    if isinstance(tls, bool):
        return Tls() if tls else None
    if isinstance(tls, str | bytes | os.PathLike):
        return Tls(ca=tls)
    if tls is None or isinstance(tls, Tls):
        return tls
    problem = f"tls is of type {type(tls).__name__}, but must be a bool, a path or a sparseops.Tls"
    raise Error("INVALID_ARGUMENT", f"connect: {problem}")
