"""Offers a server ten times the load that it can serve, under a memory limit, from plain grpcio."""

import collections
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import grpc
import numpy as np
from google.protobuf import descriptor_pool, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

import sparseops as so

from .memory import resident_bytes
from .tails import pinned_server

_MEMORY_LIMIT = 512 << 20
_ROWS, _DIM, _BAGS = 1024, 4096, 4
_BALLAST_SHAPE = (360 << 8, 1024)  # 360 MiB, so that tables take most of their share.
_PEAK_SECONDS, _OVERLOAD_SECONDS = 2, 4
_FACTOR = 10
_MIN_GOODPUT = 0.8


@dataclass(frozen=True)
class _Case:
    name: str
    method: str
    keys: int
    deadline: float


_CASES = [
    _Case("small lookups", "Lookup", 12_000, 0.25),  # The deadline bounds the queue.
    _Case("large lookups", "Lookup", 100_000, 20),  # The memory limit does.
    _Case("updates", "Update", 100_000, 20),
]


def _request(channel: grpc.Channel, case: _Case) -> bytes:
    arrays = {
        "keys": np.random.default_rng(0).integers(_ROWS, size=case.keys, dtype=np.int32),
        "lengths": np.full(_BAGS, case.keys // _BAGS, np.int32),
    }
    if case.method == "Update":
        arrays["grad"] = np.zeros((_BAGS, _DIM), np.float32)
    tensors = [
        {"name": name, "dtype": f"DATA_TYPE_{a.dtype}".upper(), "shape": a.shape, "data": bytes(a)}
        for name, a in arrays.items()
    ]
    pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
    descriptor = pool.FindMessageTypeByName(f"sparseops.v1.{case.method}Request")
    message = message_factory.GetMessageClass(descriptor)
    return bytes(message(features=[{"table": "t"}], tensors=tensors).SerializeToString())


def _peak_rate(send: Callable[[], Any]) -> float:
    """Of three callers that each wait for their reply, so that the server is never idle."""
    start = time.monotonic()

    def loop(_: int) -> int:
        calls = 0
        while time.monotonic() < start + _PEAK_SECONDS:
            send().result()
            calls += 1
        return calls

    with ThreadPoolExecutor(3) as pool:
        return sum(pool.map(loop, range(3))) / (time.monotonic() - start)


def _measure(case: _Case) -> list[bool]:
    with (
        pinned_server(ephemeral=True, memory_limit=_MEMORY_LIMIT) as server,
        grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        client = so.connect(server.address)
        client.import_table("t", np.ones((_ROWS, _DIM), np.float32), optimizer=so.Sgd(lr=1))
        client.import_table("ballast", np.broadcast_to(np.float32(1), _BALLAST_SHAPE))
        request = _request(channel, case)
        method = channel.unary_unary(f"/sparseops.v1.SparseOps/{case.method}")

        def send() -> Any:
            return method.future(request, timeout=case.deadline)

        peak = _peak_rate(send)
        ends: list[tuple[float, grpc.StatusCode]] = []
        calls = round(_FACTOR * peak * _OVERLOAD_SECONDS)
        start = time.monotonic()
        for call in range(calls):
            time.sleep(max(start + call / (_FACTOR * peak) - time.monotonic(), 0))
            send().add_done_callback(lambda done: ends.append((time.monotonic(), done.code())))
        seconds = time.monotonic() - start
        while len(ends) < calls:
            time.sleep(0.01)
        resident = resident_bytes(server.pid, peak=True)

    in_time = sum(code == grpc.StatusCode.OK and end < start + seconds for end, code in ends)
    goodput, offered = in_time / seconds / peak, calls / seconds / peak
    codes = collections.Counter(code.name for _, code in ends)
    met = [goodput >= _MIN_GOODPUT and offered >= 0.95 * _FACTOR, resident <= _MEMORY_LIMIT]
    verdicts = ["met" if one else "MISSED" for one in met]
    print(
        f"  {case.name}: peak {peak:.0f} calls/s. At {offered:.1f}x that, goodput {goodput:.0%};"
        f" bound {_MIN_GOODPUT:.0%}: {verdicts[0]}. At most {resident >> 20} MiB resident;"
        f" limit {_MEMORY_LIMIT >> 20}: {verdicts[1]}\n"
        f"    {', '.join(f'{count} {code}' for code, count in codes.most_common())}"
    )
    return met


def report() -> list[bool]:
    return [met for case in _CASES for met in _measure(case)]
