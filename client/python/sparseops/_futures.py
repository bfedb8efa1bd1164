"""Futures of the calls that the C++ client makes in the background."""

import concurrent.futures
import contextlib
import itertools
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from sparseops import _native
from sparseops._error import Error

T = TypeVar("T")


class Future(concurrent.futures.Future[T]):
    """A call in the background. A change that is cancelled may be applied all the same.

    Once it has a result, `device`, `versions` and `repeated` say what `Client.last_device`,
    `last_versions` and `last_repeated` say of a call that waits.
    """

    __module__ = "sparseops"

    def __init__(self, request_id: str | None) -> None:
        super().__init__()
        self.request_id = request_id
        self.device: str | None = None
        self.versions: list[int] = []
        self.repeated = False


@dataclass
class _Call:
    """A call in flight, with the future that will get its outcome."""

    future: Future[Any]
    pending: _native.Pending
    convert: Callable[[Any], Any]
    explain: Callable[[Error], None] | None

    def settle(self) -> None:
        future = self.future
        if not future.set_running_or_notify_cancel():
            return
        try:
            value, metadata = self.pending.result()
            if metadata is not None:
                future.device, future.versions, future.repeated = metadata
            result = self.convert(value)
        except Exception as error:
            if self.explain is not None and isinstance(error, Error):
                self.explain(error)
            future.set_exception(error)
        else:
            future.set_result(result)


_calls: dict[int, _Call] = {}  # The native module announces a finished call by its ticket.
_tickets = itertools.count()
_first_call = threading.Lock()  # The first call takes it for good, and starts the thread.


def start(
    pending: _native.Pending,
    convert: Callable[[Any], Any],
    explain: Callable[[Error], None] | None = None,
) -> Any:
    """The `Finish` of a native AsyncClient, which returns a `Future`."""
    if _first_call.acquire(blocking=False):
        threading.Thread(target=_settle_calls, name="sparseops-futures", daemon=True).start()
    ticket = next(_tickets)
    call = _calls[ticket] = _Call(Future(pending.request_id or None), pending, convert, explain)
    call.future.add_done_callback(lambda _: _cancel(ticket))
    pending.announce(ticket)
    return call.future


def _cancel(ticket: int) -> None:
    if (call := _calls.get(ticket)) is not None and call.future.cancelled():
        call.pending.cancel()


def _settle_calls() -> None:
    while True:
        for ticket in _native.wait_for_tickets():
            # A callback that raises SystemExit must not strand the other calls.
            with contextlib.suppress(BaseException):
                _calls[ticket].settle()
            del _calls[ticket]


def _fail_inherited_calls() -> None:
    """Runs in a forked child, where the calls of the parent will never finish."""
    for call in _calls.values():
        # Its lock may be held by a thread that the child lacks, and its callbacks are the parent's.
        concurrent.futures.Future.__init__(call.future)
        call.settle()
    _calls.clear()


os.register_at_fork(after_in_child=_fail_inherited_calls)
