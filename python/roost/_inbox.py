"""Awaits replies on any number of event loops, with one descriptor for each and no thread."""

import asyncio
from itertools import count
from typing import TypeVar
from weakref import WeakValueDictionary

from roost import _native
from roost._channel import Channel

_Reply = TypeVar("_Reply")


class _Inbox:
    """The calls that one loop awaits. The loop's reader keeps it alive until the loop closes."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop  # So that no other loop can take its id.
        self.mailbox = _native.Mailbox()
        self.tickets = count()
        self.waiting: dict[int, asyncio.Future[_native.Answer]] = {}
        loop.add_reader(self.mailbox.fileno(), self._deliver)

    def _deliver(self) -> None:
        for ticket, answer in self.mailbox.collect():
            future = self.waiting.get(ticket)
            if future is not None and not future.cancelled():
                future.set_result(answer)


_inboxes: WeakValueDictionary[int, _Inbox] = WeakValueDictionary()


async def reply_to(channel: Channel, request: "_native.Snapshot[_Reply]") -> _Reply:
    loop = asyncio.get_running_loop()
    inbox = _inboxes.get(id(loop))
    if inbox is None:
        inbox = _inboxes[id(loop)] = _Inbox(loop)
    ticket = next(inbox.tickets)
    future = inbox.waiting[ticket] = loop.create_future()
    try:
        channel.connection.submit(request, channel.timeout, inbox.mailbox, ticket)
        reply: _Reply = (await future).value()
        return reply
    finally:
        del inbox.waiting[ticket]
