"""One session that is open in the editor."""

import asyncio
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from acp import RequestError, schema
from acp.core import AgentSideConnection

from unstep.acp import prompts, steps
from unstep.acp.commands import COMMANDS
from unstep.acp.feed import Feed, replay
from unstep.acp.options import ConfigOptions
from unstep.acp.outbox import Outbox, well_formed
from unstep.agent.session import Session, open_session
from unstep.commands.grammar import split_command, unknown_command
from unstep.config.commands import CustomCommand, find_commands
from unstep.config.settings import McpServer
from unstep.core.approval import Answer, Question
from unstep.core.errors import ModelError, UnstepError, UsageError
from unstep.core.events import Event, TodosChanged
from unstep.core.messages import Text
from unstep.core.options import Mode, Options
from unstep.core.reports import describe_staged, describe_withheld
from unstep.core.text import first_line
from unstep.system.tasks import Background, closing
from unstep.tools.base import Output
from unstep.tools.mcp.forms import Form, FormAnswer


@asynccontextmanager
async def open_chat(
    connection: AgentSideConnection, options: Options, servers: Mapping[str, McpServer], shows_forms: bool
) -> AsyncIterator["Chat"]:
    early: list[Event] = []  # what happens while the session opens
    chat: Chat | None = None

    def show(event: Event) -> None:
        chat.feed.show(event) if chat else early.append(event)

    async def ask(question: Question) -> Answer:
        assert chat is not None
        return await chat.ask(question)

    async def ask_form(form: Form) -> FormAnswer:
        assert chat is not None
        return await chat.ask_form(form)

    async with (
        open_session(options, show, ask, servers=servers, ask_form=ask_form if shows_forms else None) as session,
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
        self.options = ConfigOptions(session)
        self._custom: dict[str, CustomCommand] = {}
        self._advertised: list[schema.AvailableCommand] = []
        self._shown = self.options.pickers()
        self._background = Background()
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
        self.session.servers.host.on_change = self._advertise
        self._background.start(self._list_models())
        if withheld := self.session.project.withheld:
            self.feed.remark(describe_withheld(len(withheld), "`agent trust`, then open a new session"))

    async def _find_commands(self) -> dict[str, CustomCommand]:
        """The custom ones."""
        found = await asyncio.to_thread(find_commands, self.session.project.root)
        self._custom = {f"/{command.name}": command for command in found if f"/{command.name}" not in COMMANDS}
        self._advertise()
        return self._custom

    def _advertise(self) -> None:
        """The editor is told of all commands, if they are not what it knows."""
        served = (each for name, each in self.session.servers.prompts().items() if name not in self._custom)
        offered = [_advertised(each.name, each.summary, each.takes) for each, _ in COMMANDS.values()]
        offered += [_advertised(c.name, c.description, c.argument_hint or "[TEXT]") for c in self._custom.values()]
        offered += [_advertised(each.name, each.description, each.argument_hint) for each in served]
        if offered != self._advertised:
            self._advertised = offered
            self._outbox.put(schema.AvailableCommandsUpdate(available_commands=offered))

    async def _list_models(self) -> None:
        await self.options.list_models()
        self._show_options()

    def _show_options(self) -> None:
        if (pickers := self.options.pickers()) != self._shown:
            self._shown = pickers
            self._outbox.put(schema.ConfigOptionUpdate(config_options=pickers))

    async def choose(self, option: str, value: str | bool) -> None:
        if option == "model" and self._answering.locked():  # a request to the present one may be under way
            raise UsageError("The model cannot change during a turn.", hint="Stop the turn, or wait for its end.")
        await self._background.stop()
        await self.options.choose(option, value)
        self._shown = self.options.pickers()
        self._background.start(self._list_models())
        if option == "mode":
            self._outbox.put(schema.CurrentModeUpdate(current_mode_id=self.session.mode))

    async def look_for_model(self) -> None:
        """The user may have signed in since the session began."""
        if self.session.model.current is None:
            await self.session.reopen_model()
            self._show_options()
            self._background.start(self._list_models())

    def _restore_plan(self) -> None:
        if self.session.todos != self.feed.todos:
            self.feed.show(TodosChanged(todos=self.session.todos))

    def set_mode(self, mode: Mode) -> None:
        self.session.mode = mode
        self._outbox.put(schema.CurrentModeUpdate(current_mode_id=mode))
        self._show_options()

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
            await self.look_for_model()
            custom = await self._find_commands()
            text, known = prompts.typed(blocks), [*COMMANDS, *custom]
            name, rest = split_command(text, known)
            if not name or name in custom:
                return await self._turn(text, Output(custom[name].expand(rest) if name else ""), blocks)
            if offered := await self.session.servers.find_prompt(name):
                return await self._turn(text, await offered.expand(rest), blocks)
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
            self._show_options()
            self.feed.show_usage()
            return "end_turn"

    async def _turn(self, text: str, expansion: Output, blocks: Sequence[prompts.Block]) -> schema.StopReason:
        session = self.session
        if session.model.current and not session.log.timeline.last_turn:
            title = session.log.secrets.hide(Text(text=text or "(image)")).text
            self._outbox.put(schema.SessionInfoUpdate(title=first_line(title)))
        finished = await session.prompt(
            text,
            expansion=expansion.text,
            more=lambda workspace: [*expansion.images, *prompts.attachments(blocks, workspace)],
        )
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
        call = well_formed(steps.asking(question, self.session.project.root))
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
        if (answer.approved or question.connection) and self.feed.is_running(question.step):
            self._outbox.put(steps.running(question.step))
        return answer

    async def ask_form(self, form: Form) -> FormAnswer:
        asker = f"MCP server {form.server}" if form.server else "the model"
        message = f"{asker} asks: {form.message}" if form.server else form.message
        if form.url:
            self.feed.remark(f"{message} {form.url}")
            return FormAnswer("decline")
        try:
            fields = schema.ElicitationSchema.model_validate(form.schema)
            mode = schema.ElicitationFormSessionMode(session_id=self.session.id, requested_schema=fields)
            await self._outbox.flush()
            response = await self._connection.create_elicitation(message, mode)
        except (RequestError, ValueError, ConnectionError) as error:
            self.feed.remark(f"The editor could not show a question of {asker}: {error}")
            return FormAnswer("cancel")
        return FormAnswer(response.action, response.model_dump().get("content"))

    async def close(self) -> None:
        await self._background.stop()
        self.cancel()
        await asyncio.gather(*self._prompts, return_exceptions=True)
        await self._outbox.close()


def _advertised(name: str, description: str, hint: str) -> schema.AvailableCommand:
    takes = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=hint)) if hint else None
    return schema.AvailableCommand(name=name, description=description, input=takes)
