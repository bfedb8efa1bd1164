"""How the reply of a native call becomes its result."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from sparseops._error import Error

T = TypeVar("T")


class Finish(Protocol):
    """Returns the result that `convert` makes of a reply, or a future of that result.

    `explain` may add a note to an error that arrives through a future.
    """

    def __call__(
        self, reply: Any, convert: Callable[[Any], T], explain: Callable[[Error], None] = ..., /
    ) -> T: ...


class LastCall(threading.local):
    """Remembers what the server said of each thread's last call, beside its result."""

    # The device, the tables' versions, and whether it was a repeat.
    metadata: tuple[str | None, Sequence[int], bool] = (None, (), False)

    def finish(self, reply: Any, convert: Callable[[Any], T], explain: object = None) -> T:
        """The `Finish` of calls that wait for their reply."""
        value, metadata = reply
        if metadata is not None:
            self.metadata = metadata
        return convert(value)
