"""Times pooled lookup and backward + Adagrad on a GPU, beside PyTorch, and checks that they agree.

Inputs reach time_kernels as raw files: `pattern` (rows that repeat through all the tables), `keys`
(table by table) and `gradient` ([batch, tables * dim]). It writes the lookup's result `before` and
`after` one update.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import torch

PATTERN_ROWS = 65_521  # a prime, so that no two tables are alike


@dataclass(frozen=True)
class Workload:
    tables: int
    rows: int
    dim: int
    batch: int
    bag: int
    repeats: int


WORKLOADS = {
    # Each table is twenty times an H100's cache, so its rows come from memory.
    "large": Workload(tables=4, rows=2_000_000, dim=128, batch=16_384, bag=32, repeats=11),
    "rank-4096": Workload(tables=26, rows=200_000, dim=64, batch=4096, bag=8, repeats=21),
    "rank-128": Workload(tables=26, rows=200_000, dim=64, batch=128, bag=8, repeats=101),
}


class Peer:
    """PyTorch at its best: all the tables are one, so a lookup is one fused call."""

    def __init__(self, w: Workload, pattern: torch.Tensor, device: str) -> None:
        rows = torch.arange(w.tables * w.rows, device=device) % len(pattern)
        self.weight = pattern.to(device)[rows].requires_grad_()
        self.optimizer = torch.optim.Adagrad([self.weight], lr=0.1, eps=1e-3)
        self.offsets = torch.arange(w.batch * w.tables, device=device) * w.bag

    def lookup(self, keys: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.embedding_bag(
            keys, self.weight, self.offsets, mode="sum", sparse=True
        )

    def update(self, pooled: torch.Tensor, gradient: torch.Tensor) -> None:
        self.optimizer.zero_grad()
        pooled.backward(gradient)
        self.optimizer.step()


def time_peer(
    w: Workload, peer: Peer, keys: torch.Tensor, gradient: torch.Tensor
) -> dict[str, float]:
    device = peer.weight.device
    on_gpu = device.type == "cuda"

    def now() -> float:
        if on_gpu:
            torch.cuda.synchronize()
        return time.perf_counter() * 1e3

    def median(call: Callable[..., object], set_up: Callable[[], object] = lambda: None) -> float:
        times = []
        for _ in range(w.repeats + 1):
            prepared = set_up()
            start = now()
            call(prepared)
            times.append(now() - start)
        return statistics.median(times[1:])

    def resident_lookup_time() -> float:
        if not on_gpu:
            return median(lambda _: peer.lookup(resident))
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        times = []
        for _ in range(w.repeats):
            start.record()
            peer.lookup(resident)
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end))
        return float(statistics.median(times))

    resident = keys.to(device)
    with torch.no_grad():
        lookup = median(lambda _: peer.lookup(keys.to(device)).cpu())
        lookup_kernel = resident_lookup_time()
    update = median(lambda y: peer.update(y, gradient.to(device)), lambda: peer.lookup(resident))
    return {"lookup": lookup, "lookup_kernel": lookup_kernel, "update": update}


def measure(w: Workload, command: list[str], device: str, folder: Path) -> list[str]:
    torch.manual_seed(0)
    pattern = torch.rand(min(PATTERN_ROWS, w.rows - 1), w.dim) - 0.5
    keys = torch.randint(w.rows, (w.tables, w.batch, w.bag))
    gradient = torch.rand(w.batch * w.tables, w.dim) - 0.5
    for name, tensor in {"pattern": pattern, "keys": keys, "gradient": gradient}.items():
        tensor.numpy().tofile(folder / name)
    ours = json.loads(subprocess.check_output([*command, folder, *map(str, astuple(w))]))

    # Sample by sample, so that PyTorch's result has our layout without a transpose.
    fused = (keys + torch.arange(w.tables).view(-1, 1, 1) * w.rows).transpose(0, 1).flatten()
    peer = Peer(w, pattern, device)
    for name in ("before", "after"):
        pooled = peer.lookup(fused.to(device))
        result = torch.from_numpy(np.fromfile(folder / name, np.float32)).view(-1, w.dim)
        torch.testing.assert_close(result, pooled.detach().cpu(), rtol=0, atol=1e-3)
        peer.update(pooled, gradient.to(device))
    theirs = time_peer(w, peer, fused, gradient)

    # A key, its row and a bag's result or gradient; an update reads and writes row and slot.
    row_bytes = w.dim * 4
    shared_bytes = fused.numel() * 8 + len(gradient) * row_bytes
    moved = {
        "lookup_kernel": shared_bytes + fused.numel() * row_bytes,
        "update_kernel": shared_bytes + len(fused.unique()) * 4 * row_bytes,
    }
    lines = []
    for name in ("lookup_kernel", "lookup", "update_kernel", "update"):
        line = f"  {name:14}{ours[name]:10.3f} ms"
        if name in theirs:
            line += f"   {theirs[name] / ours[name]:.2f}x PyTorch ({theirs[name]:.3f} ms)"
        if name in moved:
            rate = moved[name] / ours[name] * 1e3
            line += f"   {rate / 1e9:.1f} GB/s, {rate / ours['peak']:.0%} of peak"
        lines.append(line)
    return lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", nargs="+", help="how to start time_kernels")
    parser.add_argument(
        "--rehearse", action="store_true", help="a tiny workload, with PyTorch on the CPU"
    )
    arguments = parser.parse_args()
    torch.sparse.check_sparse_tensor_invariants.disable()  # the default; saying so stops a warning
    device, workloads = "cuda", WORKLOADS
    if arguments.rehearse:
        device, workloads = "cpu", {"tiny": Workload(3, 500, 16, batch=64, bag=5, repeats=3)}
    else:
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    for name, workload in workloads.items():
        with tempfile.TemporaryDirectory() as folder:
            lines = measure(workload, arguments.command, device, Path(folder))
        print(f"{name}: {workload}", *lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
