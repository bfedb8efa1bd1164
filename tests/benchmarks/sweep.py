"""Times cells beside their fastest peers, and prints the worst ratios first."""

import sys
import time
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .cell import Cell
from .race import Track

_TURN_SECONDS = 0.025
_ROUNDS = 4
# A cell with a lower ratio is timed again for longer, and that figure stands.
_CLOSE, _ROUNDS_WHEN_CLOSE = 1.3, 16


class Outcome(NamedTuple):
    ratio: float
    seconds: float
    peer: str
    cell: str

    def __str__(self) -> str:
        return f"{self.ratio:7.2f}x {self.peer:<14}{self.seconds * 1e6:>9,.0f} µs  {self.cell}"


def _race(track: Track, cell: Cell, rounds: int) -> Outcome:
    seconds = track.race(
        cell.workload, [cell.ours], cell.peers, rounds, _TURN_SECONDS, cell.clients
    )
    ours = float(np.median(seconds.pop(cell.ours)))
    theirs, peer = min((float(np.median(calls)), peer.name) for peer, calls in seconds.items())
    return Outcome(theirs / ours, ours, peer, cell.name)


def run(track: Track, cells: Iterable[Cell], minutes: float) -> list[Outcome]:
    """A cell that fails or disagrees is an error, once the others have run."""
    deadline = time.monotonic() + 60 * minutes
    outcomes, failed = [], []
    for cell in cells:
        try:
            outcome = _race(track, cell, _ROUNDS)
            if outcome.ratio < _CLOSE:
                outcome = _race(track, cell, _ROUNDS_WHEN_CLOSE)
            outcomes.append(outcome)
            print(outcome, file=sys.stderr)
        except (AssertionError, RuntimeError) as error:
            failed.append(cell.name)
            print(f"{cell.name} failed: {error}", file=sys.stderr)
        if time.monotonic() > deadline:
            break
    print(*sorted(outcomes), sep="\n")
    print(f"  {sum(o.ratio < 1 for o in outcomes)} of {len(outcomes)} cells are behind a peer")
    if failed:
        sys.exit(f"These cells failed: {' '.join(failed)}")
    return outcomes
