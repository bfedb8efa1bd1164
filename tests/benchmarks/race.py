"""Starts entrants, checks that they agree, and times them in turns."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from .child import Child
from .entrants import Entrant
from .op_cases import CASES
from .suite import Benchmark
from .workload import Seconds, Task, Workload

# As a share of the largest value. PyTorch rounds 16-bit sums, and we round 16-bit steps at random.
_TOLERANCES = {"float16": 4e-3, "bfloat16": 3e-2}
_FLOAT32_TOLERANCE = 1e-5
_MIN_CALLS_PER_TURN = 3
_BYTES_AT_ONCE = 12 << 30


def check_agreement(answers: Mapping[Entrant, np.ndarray], workload: Workload) -> None:
    (first, expected), *others = answers.items()
    for other, actual in others:
        if workload.op:
            rtol = atol = CASES[workload.op].tolerance
        else:
            share = max(_TOLERANCES.get(workload.dtype, _FLOAT32_TOLERANCE), other.tolerance)
            rtol, atol = 0, share * np.abs(expected).max()
        message = f"{other.name} disagrees with {first.name}"
        np.testing.assert_allclose(actual, expected, rtol, atol, equal_nan=False, err_msg=message)


def _peers_at_once(workload: Workload, ours: int) -> int:
    size = sum(workload.rows) * workload.dim * 4 * (2 if workload.task is Task.TRAIN else 1)
    return max(1, _BYTES_AT_ONCE // size - ours) if size and workload.dtype == "float32" else 99


class Track:
    """Keeps each entrant's processes from one race to the next, paused outside its turns."""

    def __init__(self) -> None:
        cores = sorted(os.sched_getaffinity(0))
        self._client_core, self._server_core = cores[0], cores[min(1, len(cores) - 1)]
        self._children: dict[Entrant, Child] = {}
        self._seeds = itertools.count()

    def heats(
        self, workload: Workload, ours: Sequence[Entrant], peers: Sequence[Entrant]
    ) -> Iterator[list[Entrant]]:
        """Yields ours with as many of the peers as fit in memory, loaded and checked."""
        size = _peers_at_once(workload, len(ours))
        with self._loaded(workload, ours) as our_answers:
            for first in range(0, max(len(peers), 1), size):
                with self._loaded(workload, peers[first : first + size]) as answers:
                    check_agreement(our_answers | answers, workload)
                    yield [*ours, *answers]

    def time(self, entrant: Entrant, calls: int, clients: int = 1, rate: float = 0) -> Seconds:
        """When each call began and ended."""
        with self._children[entrant].awake() as child:
            return np.asarray(child.call("time", calls, next(self._seeds), clients, rate))

    def turn(self, entrant: Entrant, calls: int, clients: int) -> Seconds:
        """Each call's latency; or with several clients, the turn's time divided by its calls."""
        began, ended = self.time(entrant, calls, clients).T
        return ended - began if clients == 1 else np.array([(ended.max() - began.min()) / calls])

    def calls_in(self, seconds: float, entrant: Entrant, clients: int) -> int:
        """Also warms the entrant up."""
        least = _MIN_CALLS_PER_TURN * clients
        self.turn(entrant, least, clients)
        return max(least, int(seconds / np.median(self.turn(entrant, least, clients))))

    def race(
        self,
        workload: Workload,
        ours: Sequence[Entrant],
        peers: Sequence[Entrant],
        rounds: int,
        turn_seconds: float = 0.1,
        clients: int = 1,
    ) -> dict[Entrant, Seconds]:
        turns: dict[Entrant, list[Seconds]] = {entrant: [] for entrant in [*ours, *peers]}
        for heat in self.heats(workload, ours, peers):
            calls = {entrant: self.calls_in(turn_seconds, entrant, clients) for entrant in heat}
            # Short turns, so that a noisy moment on the machine slows everyone alike.
            for _, entrant in itertools.product(range(rounds), heat):
                turns[entrant].append(self.turn(entrant, calls[entrant], clients))
        return {entrant: np.concatenate(seconds) for entrant, seconds in turns.items()}

    def close(self) -> None:
        while self._children:
            _, child = self._children.popitem()
            child.resume()
            child.close()

    @contextlib.contextmanager
    def _loaded(
        self, workload: Workload, entrants: Sequence[Entrant]
    ) -> Iterator[dict[Entrant, np.ndarray]]:
        """Yields their answers. After an error no process can be trusted, so all of them end."""
        try:
            for entrant in entrants:
                if entrant not in self._children:
                    self._children[entrant] = Child(self._client_core, entrant.env, leader=True)
                self._children[entrant].resume()
                own = replace(workload, **entrant.changes)
                self._children[entrant].load(entrant.factory, own, self._server_core)
            yield {entrant: self._call(entrant, "answer") for entrant in entrants}
            for entrant in entrants:
                self._call(entrant, "close")
        except BaseException:
            self.close()
            raise

    def _call(self, entrant: Entrant, method: str) -> np.ndarray:
        with self._children[entrant].awake() as child:
            return np.asarray(child.call(method))


def report(benchmark: Benchmark, seconds: Mapping[Entrant, Seconds]) -> dict[Entrant, float]:
    """Prints the timings, and returns the calls a second at each entrant's median."""
    speeds = {entrant: 1 / float(np.median(calls)) for entrant, calls in seconds.items()}
    for entrant, speed in speeds.items():
        p99 = np.percentile(seconds[entrant], 99)
        print(
            f"  {entrant.name:<15}{1e6 / speed:>9,.0f} µs   p99 {p99 * 1e6:>7,.0f} µs"
            f"{benchmark.workload.keys_per_call * speed / 1e6:>8.1f} M rows/s"
        )
    return speeds


def judge(benchmark: Benchmark, speeds: Mapping[Entrant, float]) -> list[bool]:
    """Prints the ratios, and returns whether each measured target was met."""
    met = []
    for target in benchmark.targets:
        peers = [peer for peer in target.peers if peer in speeds]
        if target.ours in speeds and peers:
            peer = max(peers, key=speeds.__getitem__)
            ratio = speeds[target.ours] / speeds[peer] if speeds[peer] else np.inf
            met.append(speeds[target.ours] > 0 and ratio >= target.ratio)
            print(
                f"  {target.ours.name} is {ratio:.2f}x {peer.name};"
                f" target {target.ratio:.3g}x: {'met' if met[-1] else 'MISSED'}"
            )
    return met
