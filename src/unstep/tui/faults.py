"""What the user sees of a bug in Unstep itself."""

import asyncio
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from unstep.core.errors import UnstepError
from unstep.core.text import one_line
from unstep.system.folders import make_private, state_folder


def explained(error: BaseException) -> UnstepError:
    if isinstance(error, UnstepError):
        return error
    path = state_folder() / "last-fault.txt"
    try:
        make_private(path.parent)
        path.write_text("".join(traceback.format_exception(error)), errors="replace")
        hint = f"The session goes on. For a bug report, the details are in {path}."
    except OSError:
        hint = "The session goes on."
    return UnstepError(f"Unstep hit a bug: {type(error).__name__}: {one_line(str(error), 300)}", hint=hint)


class StrayFaults:
    """Those that no command is waiting on. Each is shown once: one in painting would repeat with every frame."""

    def __init__(self, show: Callable[[UnstepError], None]) -> None:
        self._show = show
        self._seen: set[str] = set()

    @contextmanager
    def reported(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._report(error)

    def from_loop(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if isinstance(error := context.get("exception"), Exception):
            self._report(error)

    def _report(self, error: Exception) -> None:
        if repr(error) not in self._seen:
            self._seen.add(repr(error))
            self._show(explained(error))
