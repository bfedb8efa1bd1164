"""What one DLRM-v2 batch costs as its tables are split over more shards.

All shards share this machine, so it counts bytes and CPU time, which do not depend on that.
"""

import contextlib
import re
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

import sparseops as so

from .dlrm import BATCH, CALLS, DIM, ROWS, TABLES, WORKLOAD
from .workload import Keys

_SHARDS = (1, 2, 4, 8, 16, 64)
_COUNTERS = ("received_bytes", "sent_bytes", "log_appended_bytes", "cpu_seconds")


@contextlib.contextmanager
def _cluster(count: int) -> Iterator[tuple[so.Client, list[so.Server]]]:
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        flags = {"device": "cpu", "threads": 1, "metrics_listen": "127.0.0.1:0"}
        flags["snapshot_after"] = "1TiB"
        servers = [
            so.serve(shard=f"{i}/{count}", data_dir=Path(folder, str(i)), **flags)
            for i in range(count)
        ]
        for server in servers:
            stack.callback(server.stop, 0)  # without writing a snapshot
        yield so.connect([server.address for server in servers]), servers


def _counters(servers: list[so.Server]) -> np.ndarray:
    """Summed over the shards."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    text = "".join(
        opener.open(f"http://{s.metrics_address}/metrics").read().decode() for s in servers
    )
    pattern = r"^sparseops_{}_total\S* (\S+)$"
    return np.array(
        [sum(map(float, re.findall(pattern.format(name), text, re.M))) for name in _COUNTERS]
    )


def _cost(servers: list[so.Server], call: Callable[[Keys], object], calls: Iterable[Keys]) -> str:
    calls = list(calls)
    for keys in calls[:5]:
        call(keys)
    before, start = _counters(servers), time.thread_time()
    for keys in calls[5:]:
        call(keys)
    client = time.thread_time() - start
    received, sent, logged, cpu = (_counters(servers) - before) / len(calls[5:])
    return (
        f"{received / 1e6:6.2f} MB in{sent / 1e6:7.2f} MB out{logged / 1e6:7.2f} MB logged"
        f"{cpu / len(servers) * 1e3:7.2f} ms a shard{client / len(calls[5:]) * 1e3:7.2f} ms client"
    )


def _create(client: so.Client) -> None:
    for seed, (name, rows) in enumerate(zip(TABLES, ROWS, strict=True)):
        init = so.Uniform(-1, 1, seed)
        client.create_table(name, DIM, rows, optimizer=so.RowwiseAdagrad(0.01), init=init)


def _measure(count: int, calls: Keys, lengths: np.ndarray) -> np.ndarray:
    """Returns a lookup of the trained tables."""
    grad = np.random.default_rng(0).standard_normal((BATCH, len(TABLES) * DIM), np.float32)
    with _cluster(count) as (client, servers):
        _create(client)
        lookup = _cost(servers, lambda keys: client.lookup(TABLES, keys, lengths), calls)
        update = _cost(servers, lambda keys: client.update(TABLES, keys, grad, lengths), calls[:45])
        print(f"  {count:>2} shards  lookup{lookup}\n             update{update}")
        return client.lookup(TABLES, calls[0], lengths, "max")


def _reshard() -> None:
    with _cluster(3) as (old, _), _cluster(5) as (new, _):
        old.create_table("t", DIM, 1 << 21, optimizer=so.RowwiseAdagrad(0.01))
        start, cpu = time.perf_counter(), time.thread_time()
        size = old.reshard(new)["t"].bytes / 1e6
        seconds, cpu = time.perf_counter() - start, time.thread_time() - cpu
        print(
            f"  3 to 5 shards: {size / seconds:.0f} MB/s, {size / cpu:.0f} MB a client CPU second"
        )


def report() -> list[bool]:
    calls, lengths = WORKLOAD.keys(CALLS, seed=0), WORKLOAD.lengths()
    first, *others = (_measure(count, calls, lengths) for count in _SHARDS)
    for other in others:
        np.testing.assert_array_equal(other, first)
    _reshard()
    return []
