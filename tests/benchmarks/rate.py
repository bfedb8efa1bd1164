"""The highest rate of Poisson arrivals that an entrant serves within a p99."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from .entrants import Entrant
from .race import Track
from .workload import Workload

_MAX_P99 = 0.005
_CLIENTS = (1, 2, 4, 16)
_CAPACITY_SECONDS, _STEP_SECONDS = 0.3, 1
_MIN_CALLS = 100
_BISECTIONS, _TRIES = 6, 2


def highest(holds: Callable[[float], bool], capacity: float) -> float:
    """A rate gets several tries, since one pause of the machine is enough to spoil a p99."""
    low, high = 0.0, capacity
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if any(holds(middle) for _ in range(_TRIES)) else (low, middle)
    return low


def _holds(track: Track, entrant: Entrant, clients: int, rate: float) -> bool:
    calls = max(_MIN_CALLS, int(rate * _STEP_SECONDS))
    return bool(np.percentile(np.diff(track.time(entrant, calls, clients, rate)), 99) <= _MAX_P99)


def _search(track: Track, entrant: Entrant) -> float:
    def seconds_a_call(clients: int) -> float:
        calls = track.calls_in(_CAPACITY_SECONDS, entrant, clients)
        return float(track.turn(entrant, calls, clients).mean())

    seconds = {1: seconds_a_call(1)}
    if seconds[1] > _MAX_P99:
        print(f"  {entrant.name:<15}{0:>9} calls/s: a call takes {seconds[1] * 1e3:.1f} ms")
        return 0
    seconds |= {clients: seconds_a_call(clients) for clients in _CLIENTS[1:]}
    clients = min(seconds, key=seconds.__getitem__)
    capacity = 1 / seconds[clients]
    rate = highest(functools.partial(_holds, track, entrant, clients), capacity)
    print(f"  {entrant.name:<15}{rate:>9,.0f} calls/s of {capacity:,.0f} from {clients} clients")
    return rate


def measure(
    track: Track, workload: Workload, ours: Sequence[Entrant], peers: Sequence[Entrant]
) -> dict[Entrant, float]:
    """Each entrant has the number of clients that gives it the most calls in a closed loop."""
    rates: dict[Entrant, float] = {}
    for heat in track.heats(workload, ours, peers):
        rates |= {entrant: _search(track, entrant) for entrant in heat if entrant not in rates}
    return rates
