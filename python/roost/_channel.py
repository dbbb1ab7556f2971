"""What a client and its tables send their requests through."""

from collections.abc import Callable
from typing import Any, Self, TypeVar, overload

from roost import _native

_Reply = TypeVar("_Reply")
_Result = TypeVar("_Result")


class Channel:
    """A connection, and the seconds that each call on it may take."""

    __slots__ = ("connection", "timeout")

    def __init__(self, connection: _native.Connection, timeout: float) -> None:
        self.connection = connection
        self.timeout = timeout

    def with_timeout(self, seconds: float | None) -> Self:
        if seconds is None:
            return self
        return type(self)(self.connection, _native.to_timeout(seconds))

    @overload
    def call(self, request: "_native.Request[_Reply]") -> _Reply: ...
    @overload
    def call(
        self, request: "_native.Request[_Reply]", finish: Callable[[_Reply], _Result]
    ) -> _Result: ...
    def call(self, request: "_native.Request[Any]", finish: Any = None) -> Any:
        """The reply, or what `finish` makes of it.

        A method ends by returning this, which lets `_aio` turn it into its awaitable form.
        """
        reply = self.connection.call(request, self.timeout)
        return reply if finish is None else finish(reply)
