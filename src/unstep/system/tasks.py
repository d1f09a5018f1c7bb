"""Interrupting is cancelling. This is how work is kept from it."""

import asyncio
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any, Protocol, TypeVar

Result = TypeVar("Result")
Resource = TypeVar("Resource", bound="_Closable")


class _Closable(Protocol):
    async def close(self) -> None: ...


async def uninterrupted(work: Awaitable[Result], on_cancel: Callable[[], None] = lambda: None) -> Result:
    """Finish `work` whatever happens. An interrupt meanwhile arrives at the caller's next `await`."""
    task = asyncio.ensure_future(work)
    caller = asyncio.current_task()
    assert caller is not None
    interrupted = False
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            interrupted = True
            caller.uncancel()
            on_cancel()
    if interrupted:
        caller.cancel()
    return task.result()


async def in_thread(work: Callable[[threading.Event], Result]) -> Result:
    """An interrupt sets the event, and is raised once `work` has ended, so that nothing still writes after it."""
    cancelled = threading.Event()
    try:
        return await uninterrupted(asyncio.to_thread(work, cancelled), cancelled.set)
    finally:
        if cancelled.is_set():
            await asyncio.sleep(0)


@asynccontextmanager
async def closing(resource: Resource) -> AsyncIterator[Resource]:
    """Closes it in full, though interrupted."""
    try:
        yield resource
    finally:
        await uninterrupted(resource.close())


class Background:
    """Tasks that nobody awaits, kept alive and ended together."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[Any]] = set()

    def start(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def stop(self, grace: float | None = 0.0) -> None:
        if self._tasks and grace != 0:
            await asyncio.wait(self._tasks, timeout=grace)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
