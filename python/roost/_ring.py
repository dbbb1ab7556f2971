"""Rings: the latest rows of a signal, on a device."""

from typing import TYPE_CHECKING

from roost import _native
from roost._channel import Channel
from roost._results import Info, info_of
from roost._values import Array, Values, to_array

if TYPE_CHECKING:
    from roost._aio import AsyncRing


class Ring:
    """A ring's name on a client. `Client.create_ring` and `Client.ring` return one."""

    __slots__ = ("_channel", "name")

    def __init__(self, channel: Channel, name: str) -> None:
        self._channel = channel
        self.name = name

    @property
    def aio(self) -> "AsyncRing":
        """The same calls for asyncio, as in `await ring.aio.append(rows)`."""
        from roost._aio import AsyncRing

        return AsyncRing(self)

    def with_timeout(self, seconds: float | None) -> "Ring":
        """The same ring, with `seconds` for each call."""
        return Ring(self._channel.with_timeout(seconds), self.name)

    def append(self, rows: Values) -> int:
        """Adds rows, or one row, all or none, and returns how many. The oldest make room."""
        return self._channel.call(_native.append(self.name, to_array(rows, "rows")))

    def read(self, last: int | None = None) -> Array:
        """All rows, or at most the `last` so many; oldest first."""
        return self._channel.call(_native.read_ring(self.name, last), lambda fetched: fetched[0])

    def info(self) -> Info:
        """The ring's definition and size."""
        return self._channel.call(_native.info(self.name), lambda reply: info_of("ring", reply))

    def __len__(self) -> int:
        return self._channel.call(
            _native.info(self.name), lambda reply: info_of("ring", reply).rows
        )

    def __repr__(self) -> str:
        return f"<roost.Ring {self.name!r}>"
