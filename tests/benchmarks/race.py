"""Runs one benchmark: starts its entrants, checks that they agree, and times them in turns."""

import contextlib
import itertools
import os

import numpy as np

from .child import Child
from .suite import Benchmark, Entrant
from .workload import Floats, Workload

_WARM_UP_CALLS = 20
_TURN_SECONDS = 0.1
_MIN_CALLS_PER_TURN = 5


def check_agreement(answers: dict[Entrant, Floats], dtype: str = "float32") -> None:
    rtol = 1e-3 if dtype == "float16" else 1e-5  # PyTorch rounds the sum to float16 too.
    for (one, expected), (other, actual) in itertools.pairwise(answers.items()):
        message = f"{other.name} disagrees with {one.name}"
        np.testing.assert_allclose(
            actual, expected, rtol=rtol, atol=1e-6, equal_nan=False, err_msg=message
        )


def race(workload: Workload, entrants: list[Entrant], rounds: int) -> dict[Entrant, np.ndarray]:
    """Returns the seconds that each timed call took."""
    cores = sorted(os.sched_getaffinity(0))
    client_core, server_core = cores[0], cores[min(1, len(cores) - 1)]
    with contextlib.ExitStack() as stack:
        children = {}
        for entrant in entrants:
            child = Child(entrant.factory, workload, server_core, core=client_core, env=entrant.env)
            children[entrant] = stack.enter_context(contextlib.closing(child))
        answers = {entrant: child.call("answer") for entrant, child in children.items()}
        check_agreement(answers, workload.dtype)

        seeds = itertools.count()
        calls = {}
        for entrant, child in children.items():
            seconds = np.median(child.call("time", _WARM_UP_CALLS, next(seeds)))
            calls[entrant] = max(_MIN_CALLS_PER_TURN, int(_TURN_SECONDS / seconds))

        # Short turns, so that a noisy moment on the machine slows everyone alike.
        turns: dict[Entrant, list[np.ndarray]] = {entrant: [] for entrant in entrants}
        for _ in range(rounds):
            for entrant, child in children.items():
                turns[entrant].append(child.call("time", calls[entrant], next(seeds)))
    return {entrant: np.concatenate(seconds) for entrant, seconds in turns.items()}


def report(benchmark: Benchmark, seconds: dict[Entrant, np.ndarray]) -> list[bool]:
    """Prints timings and ratios, and returns whether each measured target was met."""
    medians = {entrant: float(np.median(calls)) for entrant, calls in seconds.items()}
    for entrant, median in medians.items():
        p99 = np.percentile(seconds[entrant], 99)
        rate = benchmark.workload.keys_per_call / median
        print(
            f"  {entrant.name:<15}{median * 1e6:>9,.0f} µs   p99 {p99 * 1e6:>7,.0f} µs"
            f"{rate / 1e6:>8.1f} M rows/s"
        )
    met = []
    for target in benchmark.targets:
        if {target.ours, *target.peers} <= medians.keys():
            peer = min(target.peers, key=medians.__getitem__)
            ratio = medians[peer] / medians[target.ours]
            met.append(ratio >= target.ratio)
            print(
                f"  {target.ours.name} is {ratio:.2f}x {peer.name};"
                f" target {target.ratio:g}x: {'met' if met[-1] else 'MISSED'}"
            )
    return met
