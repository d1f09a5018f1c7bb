"""Decides on the connections of one step that nothing speaks for, and keeps what the sandbox refused."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from unstep.core.approval import Client
from unstep.core.destinations import Destination
from unstep.core.launch import Waits
from unstep.core.text import one_line

NO_TERMINAL = "there is no terminal to ask the user on"


class Connection(NamedTuple):
    """One that a program is about to make."""

    program: str
    destination: Destination
    names: tuple[str, ...]  # all that the host is known by
    remark: str = ""  # such as "your proxy, which leads anywhere"

    def __str__(self) -> str:
        return one_line(f"{self.destination}" + f" ({self.remark})" * bool(self.remark))


class Refusal(NamedTuple):
    """A connection that was not made."""

    connection: Connection
    why: str  # empty if nobody was asked, since programs try such ones in passing


async def _nobody_to_ask(connection: Connection) -> str:
    return NO_TERMINAL


@dataclass
class Overseer:
    """It lasts as long as the step's processes do, which for a job is longer than the step."""

    clients: Sequence[Client] = ()
    grants: Callable[[], Sequence[Destination]] = tuple
    ask: Callable[[Connection], Awaitable[str]] = _nobody_to_ask  # why not, or nothing for a yes
    note_lasting: Callable[[str], None] = lambda effect: None  # told of each effect that undo cannot reverse
    waits: Waits = field(default_factory=Waits)
    refusals: dict[Destination, Refusal] = field(default_factory=dict)
    refused_writes: list[str] = field(default_factory=list)
    _answers: dict[Destination, "asyncio.Future[str]"] = field(default_factory=dict)

    async def allows(self, connection: Connection, *, in_passing: bool = False) -> bool:
        """An answer holds for that destination until the step's processes end."""
        destination = connection.destination
        earlier = self._answers.get(destination)
        if earlier is None or earlier.cancelled():
            granted = any(grant.covers(connection.names, destination.port) for grant in self.grants())
            if in_passing and not granted:
                self.refusals.setdefault(destination, Refusal(connection, ""))
                return False
            earlier = self._answers[destination] = asyncio.ensure_future(self._decide(connection, granted))
        if why := await earlier:
            self.refusals[destination] = Refusal(connection, why)
        return not why

    async def _decide(self, connection: Connection, granted: bool) -> str:
        with self.waits.excused():
            why = "" if granted else await self.ask(connection)
        if not why:
            self.refusals.pop(connection.destination, None)
            self.note_lasting(f"{one_line(connection.program)} connected to {connection}")
        return why
