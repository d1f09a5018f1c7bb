"""A session with a model. This is what a front end holds."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from unstep.agent.beliefs import Beliefs
from unstep.agent.conversation import Conversation
from unstep.agent.loop import Loop
from unstep.agent.model import SessionModel, UsageSummary
from unstep.agent.own_changes import is_own_change
from unstep.agent.system_prompt import SystemPrompt, environment_prompt
from unstep.agent.todos import latest_todos
from unstep.agent.tools import build_toolbox
from unstep.config.instructions import project_instructions
from unstep.config.loading import load_settings
from unstep.config.settings import McpServer
from unstep.config.skills import find_skills
from unstep.core import events
from unstep.core.approval import Answer, Approver, Question
from unstep.core.changes import Changes, RestoreReport
from unstep.core.errors import LimitReached, NothingToDo, UnfinishedReply, UnstepError, UsageError
from unstep.core.messages import Image, Text, UserMessage
from unstep.core.options import NEWEST, Mode, Options
from unstep.core.text import counted
from unstep.history.history import open_history
from unstep.history.project import Project
from unstep.history.root import find_recorded_root, find_root
from unstep.history.snapshotter import PROJECT
from unstep.sessions.entries import ConfigEntry, NoteEntry, PromptEntry, StepEndEntry, TurnSnapshotEntry
from unstep.sessions.file import SessionFile
from unstep.sessions.locks import turn_lock
from unstep.steps.executor import Executor, open_executor
from unstep.steps.hooks import TurnEndHook
from unstep.steps.step import Caller
from unstep.system.identity import read_identity
from unstep.system.tasks import Background, closing
from unstep.tools.attachments import attach
from unstep.tools.base import Tool
from unstep.tools.mcp.forms import AskForm
from unstep.tools.mcp.server import Host
from unstep.tools.mcp.servers import Servers
from unstep.tools.shell.bash import Bash
from unstep.tools.shell.jobs import Jobs
from unstep.tools.shell.launch import LONGEST_SECONDS
from unstep.tools.skill import skill_tools
from unstep.tools.workspace import Workspace

SNAPSHOT_TIMEOUT = 2.0
SERVER_TIMEOUT = 10.0
_LINKS = {"id", "parent", "time"}

Attach = Callable[[Workspace], Sequence[Text | Image]]  # blocks on the disk


@asynccontextmanager
async def open_session(
    options: Options,
    emit: events.Emit,
    approver: Approver | None = None,
    *,
    servers: Mapping[str, McpServer] | None = None,
    tools: Sequence[type[Tool]] = (),
    ask_form: AskForm | None = None,
) -> AsyncIterator["Session"]:
    """`servers` and `tools` are offered in addition. `ask_form` takes the model's and servers' questions."""
    project, log = await asyncio.to_thread(_load, options)
    root, settings, jobs = project.root, project.settings, Jobs()
    notices: list[str] = []
    instructions = await asyncio.to_thread(project_instructions, root, options.folder.resolve(), notices.append)
    system = SystemPrompt(log.timeline, instructions)
    tools = [*skill_tools(await asyncio.to_thread(find_skills, root)), *tools]
    mode = options.mode or (log.timeline.configured or settings).mode
    async with (
        open_history(project, log, emit, watch=True, still_writing=jobs.still_writing) as history,
        open_executor(history, options.folder, _approve if options.approve_all else approver, mode, jobs) as executor,
        closing(await asyncio.to_thread(SessionModel, options, settings, log, history.emit)) as model,
        closing(Servers({**settings.mcp_servers, **(servers or {})}, _server_host(executor, ask_form))) as mcp,
    ):
        executor.workspace.withhold_keys()
        executor.workspace.is_own_change = partial(is_own_change, history, None)
        toolbox = build_toolbox(executor, model, system, mcp, tools, ask_form)
        conversation = Conversation(log, model, history.emit, system, toolbox, executor.workspace, named=set(notices))
        for notice in dict.fromkeys(notices):
            history.emit(events.Noticed(text=notice, level="warning"))
        async with closing(Session(options, executor, conversation, mcp)) as session:
            mcp.start()
            yield session


def _server_host(executor: Executor, ask_form: AskForm | None) -> Host:
    workspace = executor.workspace
    return Host(workspace.root, workspace.env, executor.history.warn, workspace.secrets, ask_form)


async def _approve(question: Question) -> Answer:
    return Answer(approved=True)


def _load(options: Options) -> tuple[Project, SessionFile]:
    name = options.session or (NEWEST if options.fork else None)
    project = Project(find_recorded_root(options.folder)) if name else Project.for_work(options.folder)
    log = project.open_session(name)
    if not options.fork:
        return project, log
    fork = log.fork()
    for ref, snapshot in project.store.pinned(log.id).items():
        project.store.pin(fork.id, ref, snapshot)
    for step in sorted(fork.timeline.open_steps):  # they are the original's, which is still running them
        fork.append(StepEndEntry(step=step, outcome="interrupted"))
    return project, fork


class Session:
    """Takes prompts, and runs each as a turn."""

    def __init__(self, options: Options, executor: Executor, conversation: Conversation, servers: Servers) -> None:
        self.history, self.executor, self.workspace = executor.history, executor, executor.workspace
        self.project, self.log, self.id = self.history.project, self.history.log, self.history.log.id
        self.conversation, self.model, self.servers = conversation, conversation.model, servers
        self._options, self._gate, self._emit = options, executor.gate, self.history.emit
        self._steering: list[str] = []
        self._beliefs = Beliefs(self.log, self.workspace)
        if self.log.entries:
            self._resume()
        self._background, self._turn_snapshots = Background(), Background()
        self._opening = self._background.start(self._first_capture())
        self._environment = self._background.start(self._describe_environment())

    def _resume(self) -> None:
        self.history.recorder.own()
        cwd, root = Path(self.log.believed().cwd or self.workspace.cwd), self.project.root
        if self.workspace.cwd == root and cwd.is_relative_to(root) and cwd.is_dir():
            self.workspace.cwd = cwd
        for entry in self.log.branch:
            if entry.type == "prompted" and not entry.piped:
                self._gate.note_prompt(entry.text)

    async def _first_capture(self) -> None:
        try:
            if Path.home().resolve().is_relative_to(self.project.root):
                text = (
                    f"The project is all of {self.project.root}, your home folder included. Undo covers what fits its "
                    "budget, and the first snapshot may take a while. To work in a smaller folder, use -C."
                )
                self._emit(events.Noticed(text=text, level="warning"))
            await self.history.refresh()
            self.history.name_uncovered(await self.history.snapshotter.capture(PROJECT, quietly=True))
        except UnstepError as error:
            self._emit(events.Noticed(text=str(error), level="warning"))

    async def _describe_environment(self) -> str:
        self.conversation.system.sandboxed = await asyncio.to_thread(lambda: self._gate.sandbox.enforces)
        earlier = self.log.timeline.configured
        # The first release named the project's path there, and the project may have moved since.
        identity = read_identity(self.project.folder)
        stale = earlier and identity and any(path in earlier.situation for path in identity.earlier)
        if earlier and earlier.situation and not stale:
            return earlier.situation
        return await environment_prompt(self.project.root)

    @property
    def todos(self) -> tuple[events.Todo, ...]:
        return latest_todos(self.log, self.conversation.toolbox)

    @property
    def mode(self) -> Mode:
        return self._gate.mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        if mode in ("plan", "review") and mode != self._gate.mode:
            for job in self.workspace.jobs.still_writing():  # a job keeps the freedom that it started with
                self._emit(events.Noticed(text=f"{job[0].upper()}{job[1:]}.", level="warning"))
        self._gate.mode = mode

    async def use_model(self, name: str, base_url: str | None = None) -> None:
        await self.model.use(name, base_url)
        self.workspace.withhold_keys()

    async def reopen_model(self) -> None:
        """After signing in or out, here or in another process."""
        await self.model.reopen((await asyncio.to_thread(load_settings, self.project.root)).settings)
        self.workspace.withhold_keys()

    def usage(self) -> UsageSummary:
        return self.model.usage(self.conversation.tokens())

    async def staged(self) -> Changes:
        """In review mode, the work that waits for the user."""
        return (await self.history.review.pending()).changes if self.mode == "review" else Changes()

    def options_now(self) -> Options:
        """For a session that takes over from this one."""
        options = self._options._replace(prompt="", session=None, fork=False, mode=self.mode, effort=self.model.effort)
        if model := self.model.current:
            options = options._replace(model=model.name, base_url=model.base_url)
        cwd = self.workspace.cwd
        return options._replace(
            folder=cwd if cwd.is_relative_to(self.project.root) and cwd.is_dir() else options.folder
        )

    def change_folder(self, path: Path) -> bool:
        """False if it belongs to another project, which needs a session of its own."""
        folder = self.workspace.resolve(str(path))
        find_root(folder)  # raises unless it is a folder
        if inside := folder.resolve().is_relative_to(self.project.root):
            self.workspace.cwd = folder.resolve()
        return inside

    async def prompt(
        self, text: str, *, piped: str = "", expansion: str = "", more: Attach | None = None
    ) -> events.TurnFinished:
        """One turn. `piped` follows `text`, and a custom command's `expansion` replaces it.

        The user typed neither, so only `text` attaches files by `@`.
        """
        self.model.require()
        self._beliefs.recall_files()
        words = expansion or "\n\n".join(filter(None, (text, piped)))
        parts = (*([Text(text=words)] if words else []), *await self._attached(text, more, new_turn=True))
        if not parts:
            raise UsageError("The prompt is empty.", hint="Say what to do.")
        return await self._answer(text or piped or "(image)", parts, piped=not text)

    async def _attached(self, text: str, more: Attach | None = None, *, new_turn: bool) -> tuple[Text | Image, ...]:
        if "@" not in text and not more:
            return ()
        workspace = self.workspace
        workspace.window = self.model.usable_window
        await self.executor.choose_tree(Caller(workspace, self.log.timeline.last_turn + new_turn))
        told: list[events.Event] = []
        files = await asyncio.to_thread(
            lambda: (*attach(text, workspace, told.append), *(more(workspace) if more else ()))
        )
        for event in told:
            self._emit(event)
        return (*files, *await self.servers.attach(text))

    async def _answer(self, text: str, parts: tuple[Text | Image, ...], *, piped: bool) -> events.TurnFinished:
        """`text` is how the prompt is listed, and `parts` is what the model gets."""
        self.history.recorder.own()
        with turn_lock(self.project.sessions_folder, self.id):
            self.log.refresh()
            self._save_choices(await asyncio.shield(self._environment))
            self._beliefs.recall_files()
            self._beliefs.correct(self.mode)
            self._gate.note_prompt("" if piped else text)
            prompt = PromptEntry(turn=0, text=text, piped=piped, message=UserMessage(parts=parts))
            return await self._run_turn(self.history.recorder.begin_turn(prompt).turn, text)

    async def _run_turn(self, turn: int, text: str) -> events.TurnFinished:
        self._turn_snapshots.start(self._snapshot_turn(turn))
        self._emit(events.TurnStarted(session=self.id, turn=turn, prompt=text))
        outcome: events.TurnOutcome = "interrupted"
        answer = error = ""
        try:
            with self.model.limits.turn():
                answer, outcome = await self._converse(turn), "done"
        except UnfinishedReply as problem:
            answer, error, outcome = problem.text, str(problem), "failed"
        except UnstepError as problem:
            error, outcome = str(problem), "limit" if isinstance(problem, LimitReached) else "failed"
        finally:
            self.model.policy_stop = None
            finished = events.TurnFinished(
                turn=turn, outcome=outcome, answer=answer, error=error, denied_steps=self.model.limits.denied
            )
            self._emit(finished)
        return self.log.secrets.hide(finished)

    async def _converse(self, turn: int) -> str:
        await self.servers.ready_or_reported(SERVER_TIMEOUT)
        caller = Caller(self.workspace, turn)
        answer = await Loop(self.conversation, self.executor, self.model.limits, caller, self._hand_over_steering).run()
        for hook in self.project.settings.hooks.turn_end if self.mode != "plan" else ():
            step = await self.executor.execute(TurnEndHook(hook=hook), replace(caller, actor="hook"))
            if step.event.changes or step.event.outcome == "failed":
                self.log.append(NoteEntry(message=UserMessage.of(f"[A hook ran after your turn:\n{step.describe()}]")))
            await asyncio.sleep(0)  # an interrupt during the hook arrives here
        return answer

    def _save_choices(self, environment: str) -> None:
        """Log what a resumed session should carry on with."""
        model = self.model.require()
        now = ConfigEntry(
            model=model.name, base_url=model.base_url, effort=self.model.effort, mode=self.mode, situation=environment
        )
        earlier = self.log.timeline.configured
        if earlier is None or earlier.model_dump(exclude=_LINKS) != now.model_dump(exclude=_LINKS):
            self.log.append(now)

    async def _snapshot_turn(self, turn: int) -> None:
        """A full scan while the model thinks: it catches what the journal cannot see."""
        with suppress(UnstepError):  # a step's own snapshot will report it
            snapshot = await self.history.snapshotter.capture(PROJECT, verify=self._opening.done(), quietly=True)
            self.project.store.pin(self.id, f"turn-{turn}", snapshot)
            self.log.append(TurnSnapshotEntry(turn=turn, snapshot=snapshot))

    def steer(self, text: str) -> None:
        self._steering.append(text)

    def take_steering(self) -> list[str]:
        taken, self._steering = self._steering, []
        return taken

    async def _hand_over_steering(self) -> bool:
        steered = bool(self._steering)
        self._beliefs.correct(self.mode)
        while self._steering:
            text = self._steering[0]  # it stays there until it is logged, so that an interrupt cannot lose it
            attached = await self._attached(text, new_turn=False)
            self._gate.note_prompt(text)
            self.log.append(NoteEntry(message=UserMessage(parts=(Text(text=text), *attached)), typed=text))
            del self._steering[:1]
            self._emit(events.Steered(text=text))
        return steered

    async def run_command(self, command: str) -> events.StepFinished:
        return await self.executor.run_own(Bash(command=command, timeout=LONGEST_SECONDS))

    async def compact(self, focus: str = "") -> RestoreReport:
        return await self._summarize("the conversation", 0, self.log.next_id, focus)

    async def summarize(self, entry_id: int, side: Literal["from", "up_to"]) -> RestoreReport:
        if side == "from":
            return await self._summarize("from there on", entry_id, self.log.next_id)
        return await self._summarize("up to there", 0, entry_id)

    async def _summarize(self, what: str, start: int, end: int, focus: str = "") -> RestoreReport:
        count = await self.conversation.summarize(start, end, focus)
        said = f"A summary stands in for {counted(count, 'message')}. No file changed."
        return RestoreReport(kind="summarize", subject=what, applied=True, conversation=said)

    async def retry(self, model: str | None = None) -> events.TurnFinished | RestoreReport:
        """Rewind the last turn and run it again."""
        last = next((entry for entry in reversed(self.log.branch) if entry.type == "prompted" and entry.message), None)
        if last is None or last.message is None:
            raise NothingToDo("There is no turn to retry.")
        if model:
            await self.use_model(model)
        self.model.require()
        report = await self.history.take_back_turn(last)
        if report.conflicts:
            return report
        self._emit(events.Restored(report=report.model_copy(update={"prompt": ""})))
        return await self._answer(last.text, last.message.parts, piped=last.piped)

    async def close(self) -> None:
        await self._turn_snapshots.stop(SNAPSHOT_TIMEOUT)
        await self._background.stop()
        if self.model.current and (earlier := self.log.timeline.configured):
            with suppress(UnstepError):
                self._save_choices(earlier.situation)
