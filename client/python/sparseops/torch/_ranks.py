"""The processes that train one model together."""

import contextlib
import functools
import math
import os
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import torch.distributed as dist

from sparseops._error import Error

T = TypeVar("T")


def several() -> bool:
    """Whether this process is one of several ranks."""
    return bool(dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1)


def launched() -> bool:
    """Whether this process is one of several ranks, or has been started to become one."""
    return several() or os.environ.get("WORLD_SIZE", "1") != "1"


def unsharded(value: Any) -> Any:
    """The whole tensor of a DTensor, and any other value as it is."""
    return value.full_tensor() if hasattr(value, "full_tensor") else value


class Ranks(NamedTuple):
    """A set of processes, which must all make the same calls. With no groups it is this one."""

    groups: tuple[Any, ...] = ()  # one for each dimension of a mesh

    @classmethod
    def of(cls, *groups: Any) -> "Ranks":
        return cls(tuple(group for group in groups if group.size() > 1))

    @property
    def size(self) -> int:
        return math.prod(group.size() for group in self.groups)

    def gather(self, value: T) -> list[T]:
        """The value of each rank, in order."""
        values = [value]
        for group in self.groups:
            lists: list[Any] = [None] * group.size()
            dist.all_gather_object(lists, values, group)
            values = [value for of_rank in lists for value in of_rank]
        return values

    def on_first(self, work: Callable[[], T]) -> T:
        """The first rank does the work while the others wait. All get its result or its error."""
        if not self.groups:
            return work()
        for group in self.groups:
            dist.barrier(group)
        result, error, resume = None, None, None
        if all(group.rank() == 0 for group in self.groups):
            try:
                result = work()
            except Exception as raised:
                error, resume = raised, getattr(raised, "resume", None)
        shared: Any = self.gather((result, error, resume is not None))[0]
        if error := error or shared[1]:
            if isinstance(error, Error) and shared[2]:
                error.resume = functools.partial(self.on_first, resume)  # type: ignore[arg-type]
            raise error
        return shared[0]  # type: ignore[no-any-return]


ALONE = Ranks()


@contextlib.contextmanager
def one_at_a_time() -> Iterator[None]:
    """A lock among the ranks, for work that any number of them may do, such as loading."""
    if not several():
        yield
        return
    store = dist.distributed_c10d._get_default_store()
    ticket = store.add("sparseops/tickets", 1)
    try:
        if ticket > 1:
            store.wait([f"sparseops/done/{ticket - 1}"])
        yield
    finally:
        store.set(f"sparseops/done/{ticket}", "")
