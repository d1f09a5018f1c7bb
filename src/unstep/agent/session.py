"""A session with a model. This is what a front end holds."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from unstep.agent.conversation import Conversation
from unstep.agent.limits import TurnLimits
from unstep.agent.loop import Loop
from unstep.agent.model import SessionModel, UsageSummary
from unstep.agent.subagents import Equipment
from unstep.agent.system_prompt import MODE_NOTES, environment_prompt
from unstep.agent.tools import latest_todos
from unstep.config.settings import McpServer
from unstep.core.approval import Answer, Approver, Question
from unstep.core.changes import RestoreReport
from unstep.core.errors import LimitReached, ModelError, NothingToDo, UnstepError
from unstep.core.events import (
    Emit,
    Noticed,
    Restored,
    Steered,
    StepFinished,
    Todo,
    TurnFinished,
    TurnOutcome,
    TurnStarted,
)
from unstep.core.messages import Image, Text, UserMessage
from unstep.core.options import NEWEST, Effort, Mode, Options
from unstep.core.text import counted
from unstep.history.project import Project
from unstep.history.root import find_recorded_root, find_root
from unstep.history.snapshotter import PROJECT
from unstep.models.model import Model
from unstep.safety.sandbox.base import Sandbox
from unstep.sessions.entries import ConfigEntry, NoteEntry, PromptEntry, StepEndEntry, TurnSnapshotEntry
from unstep.sessions.file import SessionFile
from unstep.sessions.locks import turn_lock
from unstep.steps.executor import Caller
from unstep.steps.hooks import TurnEndHook
from unstep.steps.runner import Runner
from unstep.system.tasks import Background
from unstep.tools.attachments import attach
from unstep.tools.shell.bash import LONGEST_SECONDS, Bash

MARK_TIMEOUT = 2.0
_LINKS = {"id", "parent", "time"}


async def _approve(question: Question) -> Answer:
    return Answer(approved=True)


def _open_log(project: Project, options: Options) -> SessionFile:
    log = project.open_session(options.session or (NEWEST if options.fork else None))
    if not options.fork:
        return log
    fork = log.fork()
    for name, snapshot in project.store.pinned(log.id).items():
        project.store.pin(fork.id, name, snapshot)
    for step in sorted(fork.timeline.open_steps):  # they are the original's, which is still running them
        fork.append(StepEndEntry(step=step, outcome="interrupted"))
    return fork


class Session(Runner):
    def __init__(
        self, options: Options, emit: Emit, approver: Approver | None, servers: Mapping[str, McpServer] | None = None
    ) -> None:
        """`servers` are MCP servers that a front end adds to those of the settings."""
        root = find_root(options.folder)
        project = Project(find_recorded_root(options.folder) if options.session or options.fork else root)
        log = _open_log(project, options)
        earlier = log.timeline.configured
        mode = options.mode or (earlier and earlier.mode) or project.settings.mode
        approver = _approve if options.approve_all else approver
        super().__init__(project, log, emit, options.folder, approver=approver, mode=mode, watch=True)
        self.connection = SessionModel(options, project.settings, log, self.emit)
        self.withhold_keys()
        self.equipment = Equipment(self, self.connection, {**project.settings.mcp_servers, **(servers or {})})
        self.servers = self.equipment.servers
        self.conversation = Conversation(log, self.connection, self.emit, self.equipment.system, self.equipment.specs)
        self._options = options
        self._steering: list[str] = []
        self._background = Background()
        self._marks = Background()
        if log.entries:
            self._resume()

    def _resume(self) -> None:
        self.recorder.own()
        cwd, root = Path(self.log.believed_cwd() or self.workspace.cwd), self.project.root
        if self.workspace.cwd == root and cwd.is_relative_to(root) and cwd.is_dir():
            self.workspace.cwd = cwd
        for entry in self.log.branch:
            if entry.type == "prompted" and not entry.piped:
                self.gate.hear(entry.text)
            elif entry.type == "answered" and entry.seen:
                self.workspace.seen.update({Path(path): bytes.fromhex(digest) for path, digest in entry.seen.items()})

    def start(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._opening = self._background.start(self._first_capture())
        self._situation = self._background.start(self._describe_situation())
        self.servers.start()

    async def _first_capture(self) -> None:
        try:
            if Path.home().resolve().is_relative_to(self.project.root):
                text = (
                    f"The project is all of {self.project.root}, your home folder included. Undo covers what fits its "
                    "budget, and the first snapshot may take a while. To work in a smaller folder, use -C."
                )
                self.emit(Noticed(text=text, level="warning"))
            await self.recover()
            self.name_uncovered(await self.recorder.trees.capture(PROJECT, quietly=True))
        except UnstepError as error:
            self.emit(Noticed(text=str(error), level="warning"))

    async def _describe_situation(self) -> str:
        earlier = self.log.timeline.configured
        return earlier.situation if earlier else await environment_prompt(self.project.root)

    @property
    def todos(self) -> tuple[Todo, ...]:
        return latest_todos(self.log)

    @property
    def mode(self) -> Mode:
        return self.gate.mode

    @mode.setter
    def mode(self, mode: Mode) -> None:
        if mode in ("plan", "review") and mode != self.gate.mode:
            for job in self.still_writing():  # a job keeps the freedom that it started with
                self.emit(Noticed(text=f"{job[0].upper()}{job[1:]}.", level="warning"))
        self.gate.mode = mode

    @property
    def effort(self) -> Effort | None:
        return self.connection.effort

    @effort.setter
    def effort(self, effort: Effort | None) -> None:
        self.connection.effort = effort

    @property
    def model(self) -> Model | None:
        return self.connection.model

    @property
    def model_error(self) -> ModelError | None:
        return self.connection.error

    @property
    def sandbox(self) -> Sandbox:
        return self.gate.sandbox

    async def use_model(self, name: str, base_url: str | None = None) -> None:
        await self.connection.use(name, base_url)
        self.withhold_keys()

    def meter(self) -> UsageSummary:
        return self.connection.meter(self.conversation.tokens())

    def options_now(self) -> Options:
        """For a session that takes over from this one."""
        options = self._options._replace(prompt="", session=None, fork=False, mode=self.mode, effort=self.effort)
        if self.model:
            options = options._replace(model=self.model.name, base_url=self.model.base_url)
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

    async def prompt(self, text: str, *, piped: str = "") -> TurnFinished:
        """`piped` is text that the user did not type: piped input, or a custom command's template."""
        self.connection.require_model()
        parts = (Text(text="\n\n".join(filter(None, (text, piped)))), *await self._attached(text, new_turn=True))
        return await self.answer(text or piped, parts, piped=not text)

    async def _attached(self, text: str, *, new_turn: bool) -> tuple[Text | Image, ...]:
        if "@" not in text:
            return ()
        await self.executor.choose_tree(Caller(self.workspace, self.log.timeline.last_turn + new_turn))
        return await asyncio.to_thread(attach, text, self.workspace)

    async def answer(self, text: str, parts: tuple[Text | Image, ...], *, piped: bool = False) -> TurnFinished:
        """One turn. `text` is how the prompt is listed, and `parts` is what the model gets."""
        self.connection.require_model()
        self.recorder.own()
        with turn_lock(self.project.sessions_folder, self.id):
            self.log.refresh()
            self._save_choices(await asyncio.shield(self._situation))
            self._tell_of_changes()
            self.gate.hear("" if piped else text)
            prompt = PromptEntry(turn=0, text=text, piped=piped, message=UserMessage(parts=parts))
            return await self._run_turn(self.recorder.begin_turn(prompt).turn, text)

    async def _run_turn(self, turn: int, text: str) -> TurnFinished:
        self._marks.start(self._mark(turn))
        settings, options = self.project.settings, self._options
        allowance = TurnLimits(options.max_steps or settings.max_steps, options.max_cost or settings.max_cost)
        self.connection.allowance = allowance
        self.emit(TurnStarted(session=self.id, turn=turn, prompt=text))
        outcome: TurnOutcome = "interrupted"
        answer = error = ""
        try:
            answer, outcome = await self._converse(turn), "done"
        except UnstepError as problem:
            error, outcome = str(problem), "limit" if isinstance(problem, LimitReached) else "failed"
        finally:
            self.connection.allowance = TurnLimits()
            finished = TurnFinished(
                turn=turn, outcome=outcome, answer=answer, error=error, denied_steps=allowance.denied
            )
            self.emit(finished)
        return self.log.secrets.hide(finished)

    async def _converse(self, turn: int) -> str:
        toolbox = await self.equipment.toolbox()
        caller = Caller(self.workspace, turn)
        answer = await Loop(self.conversation, self.executor, toolbox, caller, self._hand_over_steering).run()
        for hook in self.project.settings.hooks.turn_end if self.mode != "plan" else ():
            executed = await self.executor.execute(TurnEndHook(hook=hook), replace(caller, actor="hook"))
            if executed.event.changes or executed.event.outcome == "failed":
                self.log.append(
                    NoteEntry(message=UserMessage.of(f"[A hook ran after your turn:\n{executed.describe()}]"))
                )
            await asyncio.sleep(0)  # an interrupt during the hook arrives here
        return answer

    def _save_choices(self, situation: str) -> None:
        """Log what a resumed session should carry on with."""
        model = self.connection.require_model()
        now = ConfigEntry(
            model=model.name, base_url=model.base_url, effort=self.effort, mode=self.mode, situation=situation
        )
        earlier = self.log.timeline.configured
        if earlier is None or earlier.model_dump(exclude=_LINKS) != now.model_dump(exclude=_LINKS):
            self.log.append(now)

    def _tell_of_changes(self) -> None:
        mode, cwd = self.log.believed_mode(), self.log.believed_cwd() or str(self.project.root)
        news = [MODE_NOTES[self.mode]] if mode != self.mode else []
        if news and mode == "review":
            news.append("Staged changes that the user has not applied are not in those files.")
        if cwd != str(self.workspace.cwd):
            news.append(f"The working directory is {self.workspace.cwd}.")
        if news:
            message = UserMessage.of(f"[{' '.join(news)}]")
            self.log.append(NoteEntry(message=message, mode=self.mode, cwd=str(self.workspace.cwd)))

    async def _mark(self, turn: int) -> None:
        """A full scan while the model thinks: it catches what the journal cannot see."""
        trees = self.recorder.trees
        with suppress(UnstepError):  # a step's own snapshot will report it
            snapshot = await trees.capture(PROJECT, verify=self._opening.done(), quietly=True)
            self.project.store.pin(self.id, f"turn-{turn}", snapshot)
            self.log.append(TurnSnapshotEntry(turn=turn, snapshot=snapshot))

    def steer(self, text: str) -> None:
        self._steering.append(text)

    def take_steering(self) -> list[str]:
        taken, self._steering = self._steering, []
        return taken

    async def _hand_over_steering(self) -> bool:
        steered = bool(self._steering)
        self._tell_of_changes()
        while self._steering:
            text = self._steering[0]  # it stays there until it is logged, so that an interrupt cannot lose it
            attached = await self._attached(text, new_turn=False)
            self.gate.hear(text)
            self.log.append(NoteEntry(message=UserMessage(parts=(Text(text=text), *attached)), typed=text))
            del self._steering[:1]
            self.emit(Steered(text=text))
        return steered

    async def run_command(self, command: str) -> StepFinished:
        return await self.run_own(Bash(command=command, timeout=LONGEST_SECONDS, background=False, unsandboxed=False))

    async def compact(self, focus: str = "") -> RestoreReport:
        return await self._summarize("the conversation", 0, self.log.next_id, focus)

    async def summarize(self, entry_id: int, side: Literal["from", "up_to"]) -> RestoreReport:
        if side == "from":
            return await self._summarize("from there on", entry_id, self.log.next_id)
        return await self._summarize("up to there", 0, entry_id)

    async def _summarize(self, what: str, start: int, end: int, focus: str = "") -> RestoreReport:
        count = await self.conversation.summarize(start, end, focus)
        said = f"A summary stands in for {counted(count, 'message')}. No file changed."
        return RestoreReport(action=f"summarize {what}", applied=True, conversation=said)

    async def retry(self, model: str | None = None) -> TurnFinished | RestoreReport:
        """Rewind the last turn and run it again."""
        last = next((entry for entry in reversed(self.log.branch) if entry.type == "prompted" and entry.message), None)
        if last is None or last.message is None:
            raise NothingToDo("There is no turn to retry.")
        if model:
            await self.use_model(model)
        self.connection.require_model()
        report = await self.history.take_back_turn(last)
        if report.conflicts:
            return report
        self.emit(Restored(report=report.model_copy(update={"prompt": ""})))
        return await self.answer(last.text, last.message.parts, piped=last.piped)

    async def _close(self) -> None:
        await self._marks.stop(MARK_TIMEOUT)
        await self._background.stop()
        try:
            if self.model and (earlier := self.log.timeline.configured):
                with suppress(UnstepError):
                    self._save_choices(earlier.situation)
            await asyncio.gather(self.servers.close(), self.connection.close())
        finally:
            await super()._close()
