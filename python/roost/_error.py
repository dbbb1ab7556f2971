"""The one exception type, classed by what the caller should do next."""

from typing import Literal

ErrorKind = Literal[
    "invalid",
    "not_found",
    "conflict",
    "unsupported",
    "exhausted",
    "overloaded",
    "timeout",
    "unavailable",
    "denied",
    "internal",
]


class Error(Exception):
    """`Error(kind, message)`.

    After `timeout` or `unavailable` a write may or may not have happened. After any other kind it
    has not.
    """

    # There is no `__init__`: the extension module creates errors, and must run no Python code.
    __module__ = "roost"
    args: tuple[ErrorKind, str]

    @property
    def kind(self) -> ErrorKind:
        return self.args[0]

    def __str__(self) -> str:
        return str(self.args[-1])


def wrong_type(what: str, expected: str, value: object) -> Error:
    return Error("invalid", f"{what} must be {expected}, not {type(value).__name__}")
