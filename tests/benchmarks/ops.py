"""Times each stateless op beside its fastest peer, on small and on large inputs."""

import contextlib
import os
from collections.abc import Iterable, Mapping

import numpy as np

from sparseops.ops import Ops

from .child import Child
from .entrants import ENGINE, PYTORCH
from .op_case import ROWS, OpCase
from .op_cases import CASES

_OURS = "engine"
_TURN_SECONDS = 0.005
# On large inputs both sides may wait on memory, and then this counts as level.
_LEVEL = {"small": 1.0, "large": 0.9}


def _entrants(case: OpCase) -> list[str]:
    return [_OURS, *case.peers]


def _race(children: Mapping[str, Child], case: OpCase, rows: int, rounds: int) -> dict[str, float]:
    """Each entrant's median seconds a call."""
    answers = {name: children[name].call("load", case.name, rows) for name in _entrants(case)}
    for name in case.peers:
        np.testing.assert_allclose(
            answers[_OURS],
            answers[name],
            rtol=case.tolerance,
            atol=case.tolerance,
            equal_nan=False,
            err_msg=f"{case.name} disagrees with {name}",
        )
    calls = {name: int(_TURN_SECONDS / children[name].call("time", 2)) + 1 for name in answers}
    turns = [[children[name].call("time", calls[name]) for name in calls] for _ in range(rounds)]
    return dict(zip(calls, np.median(turns, axis=0), strict=True))


def without_a_case() -> list[str]:
    listed = {name for name in vars(Ops) if not name.startswith("_")}
    return sorted(listed - {case.op for case in CASES.values()})


def report(cases: Iterable[OpCase], rounds: int) -> list[bool]:
    """Prints a line for each case, and returns whether each size kept up with its fastest peer."""
    core = min(os.sched_getaffinity(0))
    children: dict[str, Child] = {}
    met = []
    print(" " * 30 + "".join(f"{size + ', µs':>12}{'':24}" for size in ROWS).rstrip())
    with contextlib.ExitStack() as stack:
        for case in cases:
            for name in _entrants(case):
                if name not in children:
                    env = (ENGINE if name == _OURS else PYTORCH).env
                    children[name] = Child(core, env)
                    children[name].load("ops:library", name)
                    stack.callback(children[name].close)
            line = f"  {case.name:<28}"
            for size, rows in ROWS.items():
                seconds = _race(children, case, rows, rounds)
                ours = seconds.pop(_OURS)
                peer = min(seconds, key=seconds.__getitem__)
                ratio = seconds[peer] / ours
                met.append(ratio >= (case.target or _LEVEL[size]))
                verdict = peer if met[-1] else f"{peer} MISSED"
                line += f"{ours * 1e6:>12,.1f}{ratio:>7.2f}x {verdict:<15}"
            print(line.rstrip())
    return met
