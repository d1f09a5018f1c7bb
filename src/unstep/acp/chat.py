"""One session that is open in the editor."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from acp import RequestError, schema
from acp.core import AgentSideConnection

from unstep.acp import prompts, steps
from unstep.acp.commands import COMMANDS
from unstep.acp.feed import Feed, replay
from unstep.acp.outbox import Outbox, well_formed
from unstep.agent.session import Session, open_session
from unstep.commands.grammar import split_command, unknown_command
from unstep.config.commands import CustomCommand, find_commands
from unstep.config.settings import McpServer
from unstep.core.approval import Answer, Question
from unstep.core.errors import ModelError, UnstepError
from unstep.core.events import Event, TodosChanged
from unstep.core.messages import Text
from unstep.core.options import Mode, Options
from unstep.core.reports import describe_staged, describe_withheld
from unstep.core.text import first_line
from unstep.system.tasks import closing


@asynccontextmanager
async def open_chat(
    connection: AgentSideConnection, options: Options, servers: Mapping[str, McpServer]
) -> AsyncIterator["Chat"]:
    early: list[Event] = []  # what happens while the session opens
    chat: Chat | None = None

    def show(event: Event) -> None:
        chat.feed.show(event) if chat else early.append(event)

    async def ask(question: Question) -> Answer:
        assert chat is not None
        return await chat.ask(question)

    async with (
        open_session(options, show, ask, servers=servers) as session,
        closing(Chat(connection, session, options.folder)) as opened,
    ):
        chat = opened
        for event in early:
            show(event)
        yield chat


class Chat:
    """Takes an editor's prompts, and sends it what happens."""

    def __init__(self, connection: AgentSideConnection, session: Session, folder: Path) -> None:
        self.session, self.folder, self._connection = session, folder, connection
        self._outbox = Outbox(connection)
        self.feed = Feed(session, self._outbox)
        self._custom: dict[str, CustomCommand] | None = None
        self._prompts: set[asyncio.Task[schema.StopReason]] = set()
        self._answering = asyncio.Lock()

    def connect(self) -> None:
        """Updates are held until now: an editor drops those of a session whose id it does not know yet."""
        self._outbox.open(self.session.id)

    async def replay(self) -> None:
        for update in await asyncio.to_thread(lambda: list(replay(self.session))):
            self._outbox.put(update)
        self._restore_plan()
        self.feed.show_usage()
        await self._outbox.flush()

    async def greet(self) -> None:
        await self._find_commands()
        if withheld := self.session.project.withheld:
            self.feed.remark(describe_withheld(len(withheld), "`agent trust`, then open a new session"))

    async def _find_commands(self) -> dict[str, CustomCommand]:
        """The custom ones. The editor is told of all, if they are not what it knows."""
        found = await asyncio.to_thread(find_commands, self.session.project.root)
        custom = {f"/{command.name}": command for command in found if f"/{command.name}" not in COMMANDS}
        if custom != self._custom:
            self._custom = custom
            offered = [_advertised(each.name, each.summary, each.takes) for each, _ in COMMANDS.values()]
            offered += [_advertised(c.name, c.description, c.argument_hint or "[TEXT]") for c in custom.values()]
            self._outbox.put(schema.AvailableCommandsUpdate(available_commands=offered))
        return custom

    def _restore_plan(self) -> None:
        if self.session.todos != self.feed.todos:
            self.feed.show(TodosChanged(todos=self.session.todos))

    def set_mode(self, mode: Mode) -> None:
        self.session.mode = mode
        self._outbox.put(schema.CurrentModeUpdate(current_mode_id=mode))

    async def prompt(self, blocks: Sequence[prompts.Block]) -> schema.StopReason:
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

    async def _answer(self, blocks: Sequence[prompts.Block]) -> schema.StopReason:
        async with self._answering:
            self.feed.begin_answer()
            custom = await self._find_commands()
            text, known = prompts.typed(blocks), [*COMMANDS, *custom]
            name, rest = split_command(text, known)
            if not name or name in custom:
                return await self._turn(text, custom[name].expand(rest) if name else "", blocks)
            try:
                if name not in COMMANDS:
                    raise unknown_command(name, known, f"There are: {', '.join(known)}.")
                grammar, run = COMMANDS[name]
                rest = rest if grammar.free_text else prompts.typed(blocks, shlex.quote)[len(name) :]
                self.feed.say(await run(self.session, grammar.parse(rest)))
            except ModelError:
                raise
            except UnstepError as error:  # such as "Nothing to undo", which is an answer and not a failed request
                self.feed.remark(str(error))
            self._restore_plan()
            self.feed.show_usage()
            return "end_turn"

    async def _turn(self, text: str, expansion: str, blocks: Sequence[prompts.Block]) -> schema.StopReason:
        session = self.session
        if session.model.current and not session.log.timeline.last_turn:
            title = session.log.secrets.hide(Text(text=text or "(image)")).text
            self._outbox.put(schema.SessionInfoUpdate(title=first_line(title)))
        finished = await session.prompt(text, expansion=expansion, more=partial(prompts.attachments, blocks))
        if finished.outcome == "failed":
            raise ModelError(finished.error)
        if staged := await session.staged():
            self.feed.remark(describe_staged(staged, "`/review`"))
        if finished.outcome == "limit":
            self.feed.remark(finished.error)
            return "max_turn_requests"
        last = next(entry for entry in reversed(session.log.branch) if entry.type == "replied")
        return "max_tokens" if last.message.stop == "length" else "end_turn"

    async def ask(self, question: Question) -> Answer:
        question = self.session.log.secrets.hide(question)
        step = self.feed.step_asked_about(question)
        call = well_formed(steps.asking(step.step, question, self.session.project.root))
        await self._outbox.flush()
        try:
            response = await self._connection.request_permission(self.session.id, call, steps.choices(question))
        except (RequestError, ValueError, ConnectionError) as error:
            self.feed.remark(f"The step was not run, because the editor gave no answer: {error}")
            return Answer(approved=False)
        if response.outcome.outcome == "cancelled":
            self.cancel()
            await asyncio.sleep(0)  # the interrupt arrives here
            return Answer(approved=False)
        answer = steps.answer_for(question, response.outcome.option_id)
        if answer.approved:
            self._outbox.put(steps.running(step.step))
        return answer

    async def close(self) -> None:
        self.cancel()
        await asyncio.gather(*self._prompts, return_exceptions=True)
        await self._outbox.close()


def _advertised(name: str, description: str, hint: str) -> schema.AvailableCommand:
    takes = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=hint)) if hint else None
    return schema.AvailableCommand(name=name, description=description, input=takes)
