"""The one exception that calls raise."""

from collections.abc import Callable


class Error(Exception):
    """A call that failed.

    `code` is the name of its gRPC code, such as "INVALID_ARGUMENT". A refused call has changed
    nothing. After "DEADLINE_EXCEEDED", "UNAVAILABLE" or "CANCELLED" the outcome of a change is
    unknown: repeat it with this error's `request_id` and it is applied at most once. Over
    shards, `applied_shards` lists those that are known to have applied it already.
    """

    __module__ = "sparseops"

    # Repeats an update of sparseops.torch whose outcome is unknown. Pickling drops it.
    resume: Callable[[], None] | None = None

    def __init__(
        self,
        code: str,
        message: str,
        request_id: str | None = None,
        applied_shards: list[int] | None = None,
    ) -> None:
        super().__init__(code, message, request_id)  # pickle rebuilds an error from these
        self.applied_shards = applied_shards or []
        self.code = code
        self.message = message
        self.request_id = request_id

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.args, {**vars(self), "resume": None}

    def __str__(self) -> str:
        return self.message
