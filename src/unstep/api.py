"""The Python API: a narrow, lasting face on sessions and history, whose own classes are free to change."""

import asyncio
import os
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Literal, get_args

from pydantic import BaseModel

from unstep.commands.history import project_paths
from unstep.core.approval import Answer, Question
from unstep.core.changes import Changes, Diff, RestoreReport
from unstep.core.errors import UsageError
from unstep.core.events import Event, StepFinished, StepOutcome, TurnFinished, discard
from unstep.core.frozen import Frozen
from unstep.core.options import MODES, NEWEST, Mode, OnConflict, Options
from unstep.history import history as internal
from unstep.history.project import Project

if TYPE_CHECKING:
    from unstep.agent.session import Session as InternalSession


class Tool(BaseModel):
    """A tool of your own. The fields are its arguments, and the docstring is what the model reads."""

    name: ClassVar[str]
    effect: ClassVar[Literal["reads", "undoable", "irreversible"]] = "irreversible"

    @abstractmethod
    async def run(self, project: Path) -> str:
        """Do the work in that folder. Returns what the model is told, or raises `ToolError`."""


class Step(Frozen):
    """One tool call of a session."""

    step: int
    turn: int
    tool: str
    title: str
    outcome: StepOutcome | None  # None while it runs
    changes: Changes
    undone: bool
    irreversible: tuple[str, ...]  # effects that undo leaves as they are


class History:
    """The steps of one session, and the ways back through them. `open_history` makes one."""

    def __init__(self, history: internal.History) -> None:
        self._history = history

    async def steps(self) -> list[Step]:
        """Oldest first."""
        await self._history.refresh()
        steps = sorted(self._history.log.timeline.steps.items())
        names = Step.model_fields.keys() - {"step"}
        return [Step(step=number, **{name: getattr(step, name) for name in names}) for number, step in steps]

    async def diff(self, step: int | None = None) -> Diff:
        """What one step changed, or the net change of all that are not undone."""
        return await self._history.diff(step)

    async def undo(
        self,
        step: int | None = None,
        *,
        paths: Sequence[str | os.PathLike[str]] = (),
        on_conflict: OnConflict = "stop",
        dry_run: bool = False,
    ) -> RestoreReport:
        """Take back the newest step that changed something, or the one named. Paths start from the project."""
        words = [paths] if isinstance(paths, str) else [os.fspath(path) for path in paths]
        names = project_paths(self._history, self._history.project.root, words)
        return await self._history.undo(step, names, _checked(on_conflict), dry_run)

    async def redo(self, *, on_conflict: OnConflict = "stop", dry_run: bool = False) -> RestoreReport:
        """Take back the last undo or rewind."""
        return await self._history.redo(_checked(on_conflict), dry_run)

    async def rewind(
        self,
        turn: int,
        *,
        code: bool = True,
        conversation: bool = True,
        on_conflict: OnConflict = "stop",
        dry_run: bool = False,
    ) -> RestoreReport:
        """Go back to before that turn's prompt."""
        entry_id = self._history.turn_entry(turn)
        return await self._history.rewind(entry_id, code, conversation, False, _checked(on_conflict), dry_run)


class Session:
    """A conversation with the model in one project. `open_session` makes one."""

    def __init__(self, session: "InternalSession") -> None:
        self._session = session
        self.id: str = session.id
        self.history = History(session.history)

    async def prompt(self, text: str) -> TurnFinished:
        """Run one turn. Cancelling the call interrupts it."""
        return await self._session.prompt(text)

    async def run(self, command: str) -> StepFinished:
        """Run a shell command of your own as an undoable step. It needs no model and asks nothing."""
        return await self._session.run_command(command)


@asynccontextmanager
async def open_session(
    folder: str | os.PathLike[str] = ".",
    *,
    resume: str | bool = False,
    model: str | None = None,
    base_url: str | None = None,
    mode: Mode | None = None,
    max_steps: int | None = None,
    max_cost: float | None = None,
    approve: Callable[[Question], Awaitable[Answer]] | None = None,
    on_event: Callable[[Event], None] = discard,
    tools: Sequence[type[Tool]] = (),
) -> AsyncIterator[Session]:
    """Settings and variables apply as for `agent`. `resume` is a session's id, or True for the newest."""
    from unstep.agent import session as sessions
    from unstep.tools.functions import function_tool

    if mode not in (None, *MODES):
        raise UsageError(f"There is no mode {mode!r}.", hint=f"Choose {', '.join(MODES)}.")
    options = Options(
        _folder(folder),
        session=NEWEST if resume is True else resume or None,
        model=model,
        base_url=base_url,
        mode=mode,
        max_steps=max_steps,
        max_cost=max_cost,
    )
    added = [function_tool(tool, getattr(tool, "name", ""), tool.effect, tool.run) for tool in tools]
    async with sessions.open_session(options, _guarded(on_event), approve, tools=added) as session:
        yield Session(session)


@asynccontextmanager
async def open_history(
    folder: str | os.PathLike[str] = ".", *, session: str | None = None, on_event: Callable[[Event], None] = discard
) -> AsyncIterator[History]:
    """That of the project's newest session, or of the one with that id. It needs no model."""
    project = await asyncio.to_thread(Project.for_history, _folder(folder))
    log = await asyncio.to_thread(project.session_to_read, session or NEWEST)
    async with internal.open_history(project, log, _guarded(on_event)) as history:
        yield History(history)


def _folder(folder: str | os.PathLike[str]) -> Path:
    return Path(folder).expanduser().absolute()


def _checked(on_conflict: OnConflict) -> OnConflict:
    if on_conflict not in (ways := get_args(OnConflict)):
        raise UsageError(f"on_conflict cannot be {on_conflict!r}.", hint=f"Choose {', '.join(ways)}.")
    return on_conflict


def _guarded(on_event: Callable[[Event], None]) -> Callable[[Event], None]:
    """A fault in the listener must not leave a step half recorded, so it goes where asyncio reports stray ones."""
    loop = asyncio.get_running_loop()

    def emit(event: Event) -> None:
        try:
            on_event(event)
        except Exception as error:
            loop.call_exception_handler({"message": "on_event failed", "exception": error})

    return emit
