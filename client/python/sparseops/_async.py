"""A client's `futures` and `aio`, which make the calls of `Calls` in the background."""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from numpy.typing import ArrayLike

from sparseops import _futures, _native
from sparseops._calls import Calls
from sparseops._futures import Future
from sparseops._replies import LastCall
from sparseops.ops import Ops

P = ParamSpec("P")
T = TypeVar("T")
_Method: TypeAlias = Callable[Concatenate[Calls, P], T]

_lookup: Callable[..., Any] = Calls.lookup  # a ParamSpec would keep only its first overload


def _future(method: _Method[P, T]) -> Callable[Concatenate["FutureCalls", P], Future[T]]:
    @functools.wraps(method)
    def call(self: "FutureCalls", /, *args: Any, **kwargs: Any) -> Any:
        return method(self._calls, *args, **kwargs)

    return call


def _coroutine(
    method: _Method[P, T],
) -> Callable[Concatenate["AioCalls", P], Coroutine[Any, Any, T]]:
    @functools.wraps(method)
    async def call(self: "AioCalls", /, *args: Any, **kwargs: Any) -> Any:
        return await method(self._calls, *args, **kwargs)  # type: ignore[misc]

    return call


class FutureCalls:
    """Calls that copy their arguments and return a `Future` at once.

    Calls that are in flight together may run in any order.
    """

    def __init__(self, native: _native.Client) -> None:
        self._calls = Calls(native, _futures.start, in_background=True)
        self.ops: Ops[ArrayLike, Any] = self._calls.ops

    create_table = _future(Calls.create_table)
    alter_table = _future(Calls.alter_table)
    rename_table = _future(Calls.rename_table)
    drop_table = _future(Calls.drop_table)
    tables = _future(Calls.tables)
    table_info = _future(Calls.table_info)
    lookup = _future(_lookup)
    update = _future(Calls.update)
    read = _future(Calls.read)
    write = _future(Calls.write)
    delete = _future(Calls.delete)
    run = _future(Calls.run)


class AioCalls:
    """Calls as coroutines. Cancelling a task cancels its call.

    Calls that are in flight together may run in any order.
    """

    def __init__(self, native: _native.Client, last: LastCall) -> None:
        def finish(*arguments: Any) -> Any:
            return _outcome(_futures.start(*arguments), last)

        self._calls = Calls(native, finish, in_background=True)
        self.ops: Ops[ArrayLike, Any] = self._calls.ops

    create_table = _coroutine(Calls.create_table)
    alter_table = _coroutine(Calls.alter_table)
    rename_table = _coroutine(Calls.rename_table)
    drop_table = _coroutine(Calls.drop_table)
    tables = _coroutine(Calls.tables)
    table_info = _coroutine(Calls.table_info)
    lookup = _coroutine(_lookup)
    update = _coroutine(Calls.update)
    read = _coroutine(Calls.read)
    write = _coroutine(Calls.write)
    delete = _coroutine(Calls.delete)
    run = _coroutine(Calls.run)


async def _outcome(future: Future[T], last: LastCall) -> T:
    result = await asyncio.wrap_future(future)
    if future.device is not None:
        last.metadata = future.device, future.versions, future.repeated
    return result
