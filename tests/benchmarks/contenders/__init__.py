"""The systems under test. Each has its own process, so imports and allocators never mix."""

import contextlib
import copy
import gc
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ..workload import Keys, Seconds, Workload

_CHECKED_CALLS = 3
_MOST_CLIENTS = 64
_SECONDS_TO_START = 0.01


class Contender:
    """Holds a workload's tables and makes its calls.

    It has a method for each of the task's steps, which takes what `prepare` returns.
    """

    def __init__(self, workload: Workload, server_core: int) -> None:
        self.workload = workload
        self.server_core = server_core
        self.cleanup = contextlib.ExitStack()
        self._clients = [self]
        self._threads = self.cleanup.enter_context(ThreadPoolExecutor(_MOST_CLIENTS))

    def connect(self, client: int) -> None:
        """Gives this copy of the contender a connection of its own."""

    def prepare(self, keys: Keys) -> Any:
        """Puts one call's keys in the form that suits this contender best. Not timed."""
        return keys

    def loop(self, calls: Sequence[Any], due: Sequence[float]) -> Seconds:
        """Makes no call before it is due. Returns a row for each: when it began and ended."""
        steps = [getattr(self, step) for step in self.workload.task.steps]
        times = []
        for keys, moment in zip(calls, due, strict=True):
            if moment and (early := moment - time.monotonic()) > 0:
                time.sleep(early)
            start = time.monotonic()
            for step in steps:
                step(keys)
            times.append((start, time.monotonic()))
        return np.reshape(times, (-1, 2))

    def time(self, calls: int, seed: int, clients: int = 1, rate: float = 0) -> Seconds:
        """Deals fresh calls out to threads, and returns when each began and ended.

        With a `rate` they arrive as a Poisson process, and a call begins when it falls due.
        """
        while len(self._clients) < clients:
            self._clients.append(copy.copy(self))
            self._clients[-1].connect(len(self._clients) - 1)
        prepared = [self.prepare(keys) for keys in self.workload.keys(calls, seed)]
        due = np.zeros(calls)
        if rate:
            arrivals = np.sort(np.random.default_rng(seed).random(calls)) * calls / rate
            due = time.monotonic() + _SECONDS_TO_START + arrivals
        times = np.empty((calls, 2))

        def take_share(client: int) -> None:
            share = slice(client, None, clients)
            times[share] = self._clients[client].loop(prepared[share], due[share].tolist())

        gc.disable()
        list((self._threads.map if clients > 1 else map)(take_share, range(clients)))
        gc.enable()
        if rate:
            times[:, 0] = due
        return times

    def witness(self, keys: Any) -> Any:
        return getattr(self, self.workload.task.witness)(keys)

    def answer(self) -> np.ndarray:
        """Makes a few fixed calls, and returns a result that shows any changes too."""
        keys = self.prepare(self.workload.checked_keys())
        self.loop([keys] * _CHECKED_CALLS, [0] * _CHECKED_CALLS)
        result = self.witness(keys)
        return np.asarray(result[0] if isinstance(result, list | tuple) else result).flatten()

    def close(self) -> None:
        self.cleanup.close()
        vars(self).clear()  # The copies refer to each other, and the tables must go now.
