"""Reads entries and carries them out, one at a time, in one session after another."""

import asyncio
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any, TypeVar

from unstep import __version__
from unstep.agent.session import Attach, Session, open_session
from unstep.commands.grammar import unknown_command
from unstep.config.commands import CustomCommand, find_commands
from unstep.core import events
from unstep.core.approval import Answer, Question
from unstep.core.changes import FileDiff
from unstep.core.errors import HELD_BACK, NoModel, NothingToDo, UnstepError
from unstep.core.options import PICK, Options
from unstep.core.reports import describe_withheld
from unstep.history.project import Project
from unstep.history.root import branch_name
from unstep.tools.mcp.forms import Form, FormAnswer
from unstep.tui import endings
from unstep.tui.approval import ask_approval
from unstep.tui.commands.sessions import pick_session
from unstep.tui.commands.table import COMMANDS, OWN_COMMAND, SEE_HELP, find_command, split_line
from unstep.tui.faults import StrayFaults, explained
from unstep.tui.feed import SPINNER_SECONDS, Feed
from unstep.tui.forms import ask_form
from unstep.tui.lines import ACCENT, BOLD, DIM, WARN, flowed, wrapped
from unstep.tui.own_shell import own_command
from unstep.tui.recap import show_recap
from unstep.tui.status import dollars, shortened
from unstep.tui.terminal import Submission, Terminal
from unstep.tui.wizard import offer_models

T = TypeVar("T")

LONG_SECONDS = 20  # after work this long, the user has probably looked away
INTERRUPTED = 130
FIRST_DIFFS = 3
MOST_COMPARED = 2000  # files of one step, on the event loop


class Repl:
    """Joins a terminal to a session."""

    session: Session

    def __init__(self, terminal: Terminal, launched: Options) -> None:
        self.launched = launched
        self.terminal = terminal
        self.feed = Feed(terminal)
        self.custom: dict[str, CustomCommand] = {}
        self.exit_status = 0  # matters only to a script, which pipes entries in
        self._stack: AsyncExitStack | None = None  # closes the session
        self._work: asyncio.Task[None] | None = None
        self._aside: set[asyncio.Task[None]] = set()
        self._unsent: list[str] = []  # steers after the next step; if none comes, it is a turn of its own
        self._in_turn = self._stopping = False
        self._finished: events.TurnFinished | None = None  # a turn that has had no receipt yet
        self._ran_check = self._concluding = False
        self._faults = StrayFaults(terminal.complain)
        terminal.live, terminal.interrupt, terminal.intercept = self.feed.live, self.interrupt, self._intercept
        terminal.take_back, self.feed.steps.first_diffs = self._take_back, self._first_diffs

    async def run(self) -> int:
        asyncio.get_running_loop().set_exception_handler(self._faults.from_loop)
        talking = asyncio.create_task(self._converse(self.launched))
        talking.add_done_callback(lambda task: self.terminal.closed.set())
        await self.terminal.closed.wait()
        cut_short = not talking.done()
        tasks = {talking, *self._aside, *filter(None, [self._work])}
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        if self._stack:
            await self._guarded(self._leave(self._stack))
        if not talking.cancelled() and (error := talking.exception()):
            self.terminal.complain(error := explained(error))
            return error.exit_status
        return 0 if self.terminal.attended else INTERRUPTED if cut_short and self._stopping else self.exit_status

    async def _converse(self, options: Options) -> None:
        if options.session == PICK:
            project = await asyncio.to_thread(Project.for_history, options.folder)
            chosen = await pick_session(self.terminal, project)
            options = options._replace(session=chosen, fork=options.fork and chosen is not None)
        await self.open(options, greet=True)
        if options.login:
            await self._do(offer_models(self))
            self.session.model.require()
            return
        if options.prompt:
            self.terminal.queue.appendleft(Submission(options.prompt))
        elif isinstance(self.session.model.error, NoModel) and self.terminal.attended:
            await self._do(offer_models(self, optional=True))
        while entry := await self.terminal.read():
            await self._do(self._carry_out(entry))
            if self._finished or self._ran_check:
                self._concluding = True
                await self._do(self._conclude(self.feed.took, stopped=self._stopping))
                self._concluding = False

    async def _conclude(self, seconds: float, *, stopped: bool) -> None:
        finished, self._finished, self._ran_check = self._finished, None, False
        if finished:
            await endings.show_receipt(self, finished, seconds)
        await endings.offer_bisect(self, ask=not stopped)
        if finished:
            await endings.offer_start(self, finished)

    async def open(self, options: Options, *, greet: bool = False, recap: bool = True) -> None:
        """Change sessions. If the new one cannot be opened, the present one stays."""
        approver, asker = (self._approve, self._ask_form) if self.terminal.attended else (None, None)
        earlier, stack = self._stack, AsyncExitStack()
        if earlier and options.session == self.session.id and not options.fork:
            self.session.history.recorder.disown()  # it is opened anew, as for changed settings
        session = await stack.enter_async_context(open_session(options, self._emit, approver, ask_form=asker))
        self.session, self._stack = session, stack
        session.servers.host.on_change = self._list_commands
        if earlier:
            await earlier.aclose()
        self.feed.folds.clear()
        await self.load_commands()
        if greet and self.terminal.attended:
            self._greet()
        if options.session and recap:
            show_recap(session.log, self.feed, self.terminal)
        self._mention_problems(greet)
        self.update_status()

    def _greet(self) -> None:
        line = [(BOLD, "Unstep"), (DIM, f" {__version__} · {shortened(self.session.project.root)}")]
        keys = "/rewind" if self.terminal.is_plain else "Esc Esc"
        undo = [(DIM, "Every step can be taken back: "), (ACCENT, "/undo"), (DIM, " for the last,")]
        ways = flowed([undo, [(ACCENT, keys), (DIM, " for the timeline.")]], self.terminal.width, (DIM, " "))
        self.terminal.print([*wrapped([line], self.terminal.width), *ways])

    def _mention_problems(self, first: bool) -> None:
        if withheld := self.session.project.withheld:
            self.terminal.say(describe_withheld(len(withheld), "/trust"), WARN)
        if first and (error := self.session.model.error) and not isinstance(error, NoModel):
            self.terminal.complain(error)

    async def _leave(self, stack: AsyncExitStack) -> None:
        await stack.aclose()
        if self.session.log.timeline.last_turn and self.terminal.attended:
            self.terminal.gap()
            self.terminal.say(f"To carry on: agent --resume {self.session.id}", DIM)

    async def load_commands(self) -> None:
        found = await asyncio.to_thread(find_commands, self.session.project.root)
        self.custom = {f"/{command.name}": command for command in found if not find_command(f"/{command.name}")}
        self._list_commands()

    def _list_commands(self) -> None:
        servers = self.session.servers
        self.terminal.commands = {
            **{command.name: command.grammar.summary for command in COMMANDS},
            **{alias: f"The same as {command.name}" for command in COMMANDS for alias in command.aliases},
            **{name: prompt.description for name, prompt in servers.prompts().items()},
            **{name: command.description for name, command in self.custom.items()},
            **servers.resources(),
        }

    async def _do(self, work: Coroutine[Any, Any, None]) -> None:
        """Run it as the one thing that Esc stops."""
        self._stopping = False
        self.feed.begin()
        self._work = asyncio.create_task(self._guarded(work))
        while not (await asyncio.wait([self._work], timeout=SPINNER_SECONDS))[0]:
            self.feed.tick(waiting=self.terminal.is_asking)
            if not self.terminal.is_asking:
                self.terminal.refresh()
        self._work = None
        with self._faults.reported():
            self.feed.end()
            if self._stopping:
                self.terminal.say("Stopped.", WARN)
            self.update_status()

    async def _guarded(self, work: Coroutine[Any, Any, None]) -> None:
        try:
            await work
        except NothingToDo as nothing:
            self.terminal.say(str(nothing))
        except Exception as error:
            self.terminal.complain(explained(error))
            self.exit_status = self.exit_status or 1

    def interrupt(self) -> bool:
        recalled = self.terminal.recall_queue()
        if self._work is None or self._work.done():
            return recalled
        if not self._stopping:
            self._stopping, self.feed.activity = True, "Stopping"
            self._work.cancel()
        return True

    def _intercept(self, entry: Submission) -> bool:
        """While something runs, a prompt steers it, and a command that cannot disturb it acts at once."""
        name, arguments = split_line(entry.text, self.terminal.commands)
        command = find_command(name)
        idle = self._work is None or self._concluding
        if idle and command and command.menu and not (arguments or self.terminal.queue):
            self.terminal.keep_keys()
        if self._work is None or self._stopping:
            return False
        if command and command.anytime and (self._in_turn or not entry.echo):
            task = asyncio.create_task(self._guarded(self._carry_out(entry)))
            self._aside.add(task)
            task.add_done_callback(self._aside.discard)
            return True
        if self._in_turn and not name:
            self._unsent.append(entry.text)
            self.feed.steering.append(entry.text)
            return True
        return False

    async def _carry_out(self, entry: Submission) -> None:
        text = entry.text
        if not text.strip():
            return
        if entry.echo:
            self.feed.echo(text)
        else:
            self.terminal.gap()
        name, arguments = split_line(text, self.terminal.commands)
        if name == OWN_COMMAND:
            await self._run_command(arguments)
        elif not name:
            await self.prompt(text)
        elif command := find_command(name):
            await command.run(self, command.grammar.parse(arguments))
            self.update_status()
        else:
            await self.load_commands()
            if name in self.custom:
                await self.prompt(text, self.custom[name].expand(arguments))
            elif offered := await self.session.servers.find_prompt(name):
                expansion = await offered.expand(arguments)
                await self.prompt(text, expansion.text, lambda workspace: expansion.images)
            else:
                raise unknown_command(name, self.terminal.commands, SEE_HELP)

    async def _run_command(self, command: str) -> None:
        if not command:
            raise UnstepError("There is no command after the `!`.", hint="`!rm old.txt` runs that as an undoable step.")
        self.feed.steps.own_command = True
        await self.session.executor.run_own(own_command(command))

    async def prompt(self, text: str, expansion: str = "", more: Attach | None = None) -> None:
        if isinstance(self.session.model.error, NoModel) and self.terminal.attended:
            try:
                await offer_models(self)
            finally:
                if self.session.model.current is None:
                    self.terminal.offer(text)
            if self.session.model.current is None:
                return
        await self.turn(self.session.prompt(text, expansion=expansion, more=more))

    async def turn(self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for work of the model's, which the user can steer meanwhile."""
        self._in_turn = True
        began = asyncio.get_running_loop().time()
        try:
            return await work
        finally:
            self._in_turn = False
            self._send_steering()
            if late := "\n\n".join(self.session.take_steering()):
                self._follow_up(late)
            elif not self._stopping and asyncio.get_running_loop().time() - began > LONG_SECONDS:
                self._alert("the turn has ended")

    def _send_steering(self) -> None:
        while self._unsent:
            self.session.steer(self._unsent.pop(0))

    def _take_back(self) -> str:
        if text := self.terminal.unqueue():
            return text
        taken = [self._unsent.pop()] if self._unsent else self.session.take_steering() if self._in_turn else []
        del self.feed.steering[max(len(self.feed.steering) - len(taken), 0) :]
        return "\n\n".join(taken)

    def _first_diffs(self, number: int) -> list[FileDiff]:
        history = self.session.history
        step = history.step(number)
        paths = tuple(item.path for item in step.outline.work if not item.files and item.verb in ("changed", "created"))
        if not paths or len(step.changed) > MOST_COMPARED:
            return []
        spans = (
            span.model_copy(update={"only": paths[:FIRST_DIFFS]}) for span in step.whole_spans if not span.place.root
        )
        return [diff for span in spans for diff in history.snapshotter.diffs(span)]

    def _follow_up(self, text: str) -> None:
        """Steering that came too late for its turn."""
        if self._stopping:
            self.terminal.offer(text)
        else:
            self.terminal.queue.appendleft(Submission(text))

    async def _approve(self, question: Question) -> Answer:
        self._alert("a step needs your approval")
        answer = await ask_approval(self.terminal, question)
        if answer is None:
            self.interrupt()
        return answer or Answer(approved=False)

    async def _ask_form(self, form: Form) -> FormAnswer:
        self._alert(f"{'an MCP server' if form.server else 'the model'} has a question")
        answer = await ask_form(self.terminal, form)
        if not form.server:
            self.feed.steps.answers.append((form.message, answer.said() or "(no answer)"))
        return answer

    def _alert(self, text: str) -> None:
        if (how := self.session.project.settings.notify) != "off":
            self.terminal.alert(text, desktop=how == "desktop")

    def _emit(self, event: events.Event) -> None:
        with self._faults.reported():  # a fault in showing a step must not break the step
            self.feed.show(event)
            if isinstance(event, events.ReplyFinished | events.StepFinished):
                self.update_status()
        if isinstance(event, events.StepFinished):
            self._ran_check |= event.check is not None
            self._send_steering()
        elif isinstance(event, events.TurnFinished):
            self._finished = event
            status = HELD_BACK if event.denied_steps else int(event.outcome == "failed")
            self.exit_status = self.exit_status or status

    def update_status(self) -> None:
        session, status, usage = self.session, self.terminal.status, self.session.usage()
        model = session.model.current
        status.model = model.name if model else "no model (/model)"
        status.mode, status.effort = session.mode, session.model.effort or ""
        status.branch = branch_name(session.project.root)
        status.context, status.window = usage.context_tokens if model else 0, usage.window
        status.cost = "" if not usage.by_model else "cost unknown" if usage.cost is None else dollars(usage.cost)
        status.jobs = len(session.workspace.jobs.running())
        self.terminal.folder = session.workspace.cwd
        self.terminal.secrets.update(model.secrets if model else ())
        self.terminal.refresh()
