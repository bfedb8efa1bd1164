"""Lookups that start before the forward pass that needs them."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from sparseops.torch._batch import Batch

_MAX_WAITING = 64


@dataclass(eq=False)
class _Lookup:
    """A lookup that has been started, and that no forward pass has taken yet."""

    batch: Batch
    result: Future[Any]
    updates_since: int = 0


class Prefetcher:
    """Runs one module's lookups on a thread of its own. Only one thread may call it."""

    def __init__(self) -> None:
        self._process = os.getpid()
        self._thread = ThreadPoolExecutor(1, "sparseops-prefetch")  # starts when first used
        self._waiting: deque[_Lookup] = deque(maxlen=_MAX_WAITING)

    def __len__(self) -> int:
        return len(self._waiting)

    def start(self, batch: Batch, fetch: Callable[[Batch], Any]) -> None:
        if os.getpid() != self._process:  # a forked child lacks the thread
            fetch(batch)  # This raises the client's error, which says what to do.
            return
        self._waiting.append(_Lookup(batch, self._thread.submit(fetch, batch)))

    def take(self, batch: Batch, fetch: Callable[[Batch], Any]) -> Any:
        """The prefetched result for an equal batch, or else a fresh one."""
        for lookup in self._waiting if self._waiting and os.getpid() == self._process else ():
            if lookup.batch.same_as(batch):
                self._waiting.remove(lookup)
                return lookup.result.result()
        return fetch(batch)

    def age(self) -> None:
        """Notes an update, and forgets results that would be more than one behind."""
        for lookup in list(self._waiting):
            lookup.updates_since += 1
            if lookup.updates_since > 1:
                self._waiting.remove(lookup)

    def clear(self) -> None:
        self._waiting.clear()
