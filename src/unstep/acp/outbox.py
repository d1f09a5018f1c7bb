"""What one session sends to the editor, in order."""

import asyncio
import json
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from acp.core import AgentSideConnection
from pydantic import BaseModel

from unstep.core.text import printable

Model = TypeVar("Model", bound=BaseModel)

_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(model: Model) -> Model:
    """With undecodable bytes spelled out. Most JSON parsers refuse a whole message for one lone surrogate."""
    text = json.dumps(model.model_dump(by_alias=True, exclude_none=True), ensure_ascii=False)
    spelled, count = _SURROGATE.subn(lambda match: "\\" + printable(match[0]), text)
    return model.model_validate_json(spelled) if count else model


class Outbox:
    """A queue of updates, held until the editor knows the session."""

    def __init__(self, connection: AgentSideConnection) -> None:
        self._connection = connection
        self._updates: asyncio.Queue[BaseModel | Callable[[], BaseModel]] = asyncio.Queue()
        self._sending: asyncio.Task[None] | None = None

    def put(self, update: BaseModel | Callable[[], BaseModel]) -> None:
        """A function is called in a thread, and what follows waits for it."""
        self._updates.put_nowait(update)

    def open(self, session_id: str) -> None:
        self._sending = asyncio.create_task(self._send_all(session_id))

    async def _send_all(self, session_id: str) -> None:
        while True:
            item = await self._updates.get()
            try:
                update: Any = well_formed(item if isinstance(item, BaseModel) else await asyncio.to_thread(item))
                with suppress(ConnectionError):  # the editor hung up
                    await self._connection.session_update(session_id, update)
            except Exception:  # one lost update must not hang the session
                logging.getLogger(__name__).exception("Could not send an update")
            finally:
                self._updates.task_done()

    async def flush(self) -> None:
        if self._sending and not self._sending.done():
            await self._updates.join()

    async def close(self) -> None:
        await self.flush()
        if self._sending:
            self._sending.cancel()
