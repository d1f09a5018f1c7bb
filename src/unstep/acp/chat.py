"""One session that is open in the editor."""

import asyncio
import os
import re
import shlex
from collections.abc import Mapping, Sequence

from acp import RequestError
from acp.core import AgentSideConnection
from acp.schema import (
    AvailableCommand,
    AvailableCommandInput,
    AvailableCommandsUpdate,
    CurrentModeUpdate,
    SessionInfoUpdate,
    StopReason,
    UnstructuredCommandInput,
)

from unstep.acp import approval, prompts, steps
from unstep.acp.commands import COMMANDS, Command
from unstep.acp.feed import Feed
from unstep.acp.outbox import Outbox, well_formed
from unstep.acp.replay import replay
from unstep.agent.session import Session
from unstep.config.commands import CustomCommand, find_commands
from unstep.config.settings import McpServer
from unstep.core.approval import Answer, Question
from unstep.core.errors import ModelError, UnstepError, UsageError
from unstep.core.events import Event, TodosChanged
from unstep.core.messages import Text
from unstep.core.options import Mode, Options
from unstep.core.text import counted, first_line

_COMMAND = re.compile(r"/([\w:.-]+)(?:\s+(.*))?", re.DOTALL)


class Chat:
    def __init__(self, connection: AgentSideConnection, options: Options, servers: Mapping[str, McpServer]) -> None:
        """Blocks on the disk."""
        self.folder = options.folder
        self.session = Session(options, self._show, self._ask, servers)
        self._connection = connection
        self._outbox = Outbox(connection)
        self._feed = Feed(self.session, self._outbox)
        self._commands: dict[str, Command | CustomCommand] = {}
        self._prompts: set[asyncio.Task[StopReason]] = set()
        self._answering = asyncio.Lock()

    def _show(self, event: Event) -> None:
        self._feed.show(event)

    def connect(self) -> None:
        """Updates are held until now: an editor drops those of a session whose id it does not know yet."""
        self._outbox.open(self.session.id)

    async def replay(self) -> None:
        for update in await asyncio.to_thread(lambda: list(replay(self.session))):
            self._outbox.put(update)
        self._restore_plan()
        self._feed.show_usage()
        await self._outbox.flush()

    async def start(self) -> None:
        await self._find_commands()
        if withheld := self.session.project.withheld:
            settings = counted(len(withheld), "setting")
            self._feed.remark(f"Withheld: {settings} of this project's. See `agent trust`, then open a new session.")
        self.session.start()

    async def _find_commands(self) -> None:
        custom = await asyncio.to_thread(find_commands, self.session.project.root)
        commands: dict[str, Command | CustomCommand] = {command.name: command for command in COMMANDS}
        commands |= {command.name: command for command in custom if command.name not in commands}
        if commands != self._commands:
            self._commands = commands
            self._outbox.put(AvailableCommandsUpdate(available_commands=[*map(_advertised, commands.values())]))

    def _restore_plan(self) -> None:
        if self.session.todos != self._feed.todos:
            self._feed.show(TodosChanged(todos=self.session.todos))

    def set_mode(self, mode: Mode) -> None:
        self.session.mode = mode
        self._outbox.put(CurrentModeUpdate(current_mode_id=mode))

    async def prompt(self, blocks: Sequence[prompts.Block]) -> StopReason:
        """Returns only once the work has stopped and the editor has all of its updates."""
        task = asyncio.create_task(self._answer(blocks))
        self._prompts.add(task)
        try:
            return await task
        except asyncio.CancelledError:
            return "cancelled"
        finally:
            self._prompts.discard(task)
            await self._outbox.flush()

    def cancel(self) -> None:
        for task in self._prompts:
            if not task.cancelling():
                task.cancel()

    async def _answer(self, blocks: Sequence[prompts.Block]) -> StopReason:
        async with self._answering:
            self._feed.begin_answer()
            await self._find_commands()
            text = prompts.typed(blocks)
            match = _COMMAND.fullmatch(text)
            if match is None:
                return await self._turn(text, text, blocks)
            name, arguments = match[1], match[2] or ""
            command = self._commands.get(name)
            if isinstance(command, Command):
                await self._run(command, prompts.typed(blocks, shlex.quote)[len(name) + 1 :].strip())
            elif command:
                return await self._turn(text, command.expand(arguments), blocks)
            elif os.path.lexists(f"/{name}"):  # such as "/tmp is full"
                return await self._turn(text, text, blocks)
            else:
                self._feed.remark(f"There is no command /{name}. There are: /{', /'.join(self._commands)}.")
            return "end_turn"

    async def _run(self, command: Command, arguments: str) -> None:
        try:
            self._feed.say(await command.run(self.session, arguments))
        except ModelError:
            raise
        except UnstepError as error:  # such as "Nothing to undo", which is an answer and not a failed request
            self._feed.remark(str(error))
        self._restore_plan()
        self._feed.show_usage()

    async def _turn(self, typed: str, text: str, blocks: Sequence[prompts.Block]) -> StopReason:
        session = self.session
        attached = await asyncio.to_thread(prompts.attachments, blocks, session.workspace)
        if not text and not attached:
            raise UsageError("The prompt is empty.", hint="Say what to do.")
        typed = typed or "(image)"
        if session.model and not session.log.timeline.last_turn:
            self._outbox.put(SessionInfoUpdate(title=first_line(session.log.secrets.hide(Text(text=typed)).text)))
        finished = await session.answer(typed, (Text(text=text), *attached) if text else tuple(attached))
        if finished.outcome == "failed":
            raise ModelError(finished.error)
        if session.mode == "review" and (staged := await session.review.pending()).changes:
            self._feed.remark(f"{counted(len(staged.changes.files), 'file')} staged. `/review` shows the changes.")
        if finished.outcome == "limit":
            self._feed.remark(finished.error)
            return "max_turn_requests"
        last = next(entry for entry in reversed(session.log.branch) if entry.type == "replied")
        return "max_tokens" if last.message.stop == "length" else "end_turn"

    async def _ask(self, question: Question) -> Answer:
        question = self.session.log.secrets.hide(question)
        step = self._feed.step_asked_about(question)
        call = well_formed(approval.asking(step.step, question, self.session.project.root))
        await self._outbox.flush()
        try:
            response = await self._connection.request_permission(self.session.id, call, approval.choices(question))
        except (RequestError, ValueError, ConnectionError) as error:
            self._feed.remark(f"The step was not run, because the editor gave no answer: {error}")
            return Answer(approved=False)
        if response.outcome.outcome == "cancelled":
            self.cancel()
            await asyncio.sleep(0)  # the interrupt arrives here
            return Answer(approved=False)
        answer = approval.answer_for(question, response.outcome.option_id)
        if answer.approved:
            self._outbox.put(steps.running(step.step))
        return answer

    async def close(self) -> None:
        self.cancel()
        await asyncio.gather(*self._prompts, return_exceptions=True)
        try:
            await self._outbox.close()
        finally:
            await self.session.close()


def _advertised(command: Command | CustomCommand) -> AvailableCommand:
    takes_input = command.argument_hint or isinstance(command, CustomCommand)
    hint = UnstructuredCommandInput(hint=command.argument_hint or "[TEXT]")
    return AvailableCommand(
        name=command.name, description=command.description, input=AvailableCommandInput(hint) if takes_input else None
    )
