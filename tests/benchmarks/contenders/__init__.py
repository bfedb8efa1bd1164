"""The systems under test. Each has its own process, so imports and allocators never mix."""

import abc
import contextlib
import gc
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..child import Child
from ..workload import Floats, Keys, Task, Workload

_CHECKED_CALLS = 3


class Contender(abc.ABC):
    """Holds a workload's tables and makes its calls."""

    def __init__(self, workload: Workload, server_core: int) -> None:
        self.workload = workload
        self.server_core = server_core
        self.cleanup = contextlib.ExitStack()

    @abc.abstractmethod
    def prepare(self, keys: Keys) -> Any:
        """Puts one call's keys in the form that suits this contender best. Not timed."""

    @abc.abstractmethod
    def lookup(self, keys: Any) -> Any:
        """Returns the pooled rows, as anything NumPy can view."""

    @abc.abstractmethod
    def update(self, keys: Any) -> None:
        """Applies the workload's gradient."""

    def run(self, calls: Keys) -> NDArray[np.float64]:
        """Makes one call for each entry of `calls`, and returns the seconds each took."""
        steps = {
            Task.LOOKUP: [self.lookup],
            Task.TRAIN: [self.lookup, self.update],
            Task.PUSH: [self.update],
        }[self.workload.task]
        seconds = []
        gc.disable()
        for keys in [self.prepare(keys) for keys in calls]:
            start = time.perf_counter()
            for step in steps:
                step(keys)
            seconds.append(time.perf_counter() - start)
        gc.enable()
        return np.array(seconds)

    def time(self, calls: int, seed: int) -> NDArray[np.float64]:
        return self.run(self.workload.uniform_keys(calls, seed))

    def answer(self) -> Floats:
        """Runs a few fixed calls and looks their keys up, which shows any updates too."""
        keys = self.workload.distinct_keys()
        self.run(np.stack([keys] * _CHECKED_CALLS))
        return np.asarray(self.lookup(self.prepare(keys))).reshape(self.workload.batch, -1)

    def start_server(self, factory: str, *args: object) -> Child:
        server = Child(factory, *args, core=self.server_core, env={})
        self.cleanup.callback(server.close)
        return server

    def close(self) -> None:
        self.cleanup.close()
