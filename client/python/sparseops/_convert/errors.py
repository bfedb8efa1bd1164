"""How a converter refuses a value."""

from collections.abc import Callable
from typing import TypeVar

from sparseops._error import Error

T = TypeVar("T")

# What NumPy and PyTorch raise for a value that they cannot make an array of.
UNREADABLE = (TypeError, ValueError, ArithmeticError, RuntimeError)


class RefusedError(Exception):
    """A value that a converter does not take.

    Its text continues a sentence that starts with the argument's name.
    """


class NullError(RefusedError):
    """An array has no value at `position`."""

    def __init__(self, position: list[int]) -> None:
        super().__init__(f"has a missing value (null, NaN or masked) at position {position}")
        self.position = position


def checked(call: str, name: str, convert: Callable[..., T], *arguments: object) -> T:
    """Calls a converter from Python, with the errors that the native module would raise."""
    try:
        return convert(*arguments)
    except RefusedError as error:
        raise Error("INVALID_ARGUMENT", f"{call}: {name} {error}") from None
    except UNREADABLE as error:
        raise Error("INVALID_ARGUMENT", f"{call}: {name} cannot be read: {error}") from None
