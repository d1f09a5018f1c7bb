"""`agent acp`: answers an editor's requests, until it hangs up."""

import asyncio
import os
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, cast

from acp import PROTOCOL_VERSION, Agent, RequestError, schema
from acp.core import AgentSideConnection

from unstep import __version__
from unstep.acp import auth
from unstep.acp.chat import Chat, open_chat
from unstep.acp.options import MEANINGS, as_mode
from unstep.acp.outbox import well_formed
from unstep.acp.pipes import Pipes
from unstep.acp.prompts import Block
from unstep.config.settings import McpServer
from unstep.core.errors import NoModel, UnstepError, UsageError
from unstep.core.options import MODES, Options
from unstep.core.text import first_line, one_line, printable
from unstep.history.project import Project
from unstep.history.root import find_root
from unstep.sessions.catalog import session_ids
from unstep.system.tasks import uninterrupted
from unstep.tools.files.location import usable

EditorServer = schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer | schema.McpServerStdio
EditorServers = Sequence[EditorServer] | None

INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
NOT_FOUND = -32002
AUTH_REQUIRED = -32000


class UnknownSession(UnstepError):
    """The editor named a session that is not there."""


@contextmanager
def _protocol_errors() -> Iterator[None]:
    """The whole explanation goes in the message, which is the part that editors show."""
    try:
        yield
    except UnstepError as error:
        codes = {UsageError: INVALID_PARAMS, UnknownSession: NOT_FOUND, NoModel: AUTH_REQUIRED}
        raise RequestError(codes.get(type(error), INTERNAL_ERROR), printable(str(error))) from error
    except OSError as error:
        raise RequestError(INTERNAL_ERROR, printable(f"{error}. `agent doctor` checks the set-up.")) from error


def _folder(cwd: str) -> Path:
    with suppress(ValueError):
        if os.path.isabs(usable(cwd)):
            return Path(cwd)
    raise UsageError(f"'{one_line(cwd, 200)}' is not an absolute path.", hint="Name the folder to work in, in full.")


def _mcp_server(server: EditorServer) -> McpServer:
    fields = server.model_dump(include={"command", "args", "url", "type"})
    for name in ("env", "headers"):
        fields[name] = {pair.name: pair.value for pair in getattr(server, name, ())}
    try:
        return McpServer.model_validate(fields)
    except ValueError:
        raise UsageError(
            f"The MCP server '{one_line(server.name, 60)}' has neither a command nor an address.",
            hint="Correct it in the editor's settings.",
        ) from None


def _modes(chat: Chat) -> schema.SessionModeState:
    modes = [schema.SessionMode(id=mode, name=mode.capitalize(), description=MEANINGS[mode]) for mode in MODES]
    return schema.SessionModeState(current_mode_id=chat.session.mode, available_modes=modes)


def _project(folder: Path) -> Project:
    return Project(find_root(folder), lenient=True)


def _listing(folders: Sequence[Path]) -> list[schema.SessionInfo]:
    found = {summary.id: (summary, folder) for folder in folders for summary in _project(folder).sessions()}
    return [
        schema.SessionInfo(
            session_id=summary.id,
            cwd=str(folder),
            title=first_line(summary.title),
            updated_at=datetime.fromtimestamp(summary.time, UTC).isoformat(),
        )
        for summary, folder in sorted(found.values(), key=lambda pair: pair[0].time, reverse=True)
    ]


class Server:
    """The SDK finds these methods by name, and passes a request's fields as keywords."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._chats: dict[str, Chat] = {}
        self._stacks: dict[str, AsyncExitStack] = {}  # what closes each
        self._opening = asyncio.Lock()
        self._shows_forms = False

    def on_connect(self, connection: AgentSideConnection) -> None:
        self._connection = connection

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        elicitation = client_capabilities and client_capabilities.elicitation
        self._shows_forms = bool(elicitation and elicitation.form)
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="unstep", title="Unstep", version=__version__),
            auth_methods=auth.auth_methods(client_capabilities),
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True, sse=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(),
                    resume=schema.SessionResumeCapabilities(),
                    close=schema.SessionCloseCapabilities(),
                ),
            ),
        )

    async def authenticate(self, method_id: str, **_: Any) -> None:
        with _protocol_errors():
            await auth.authenticate(method_id)
            for chat in list(self._chats.values()):
                await chat.look_for_model()

    async def new_session(self, cwd: str, mcp_servers: EditorServers = None, **_: Any) -> schema.NewSessionResponse:
        with _protocol_errors():
            chat = await uninterrupted(self._open(_folder(cwd), None, mcp_servers))
        request = asyncio.current_task()
        assert request is not None
        request.add_done_callback(lambda _: chat.connect())  # runs after the SDK's, which sends the response
        return schema.NewSessionResponse(
            session_id=chat.session.id, modes=_modes(chat), config_options=chat.options.pickers()
        )

    async def load_session(
        self, cwd: str, session_id: str, mcp_servers: EditorServers = None, **_: Any
    ) -> schema.LoadSessionResponse:
        with _protocol_errors():
            chat = await uninterrupted(self._open(_folder(cwd), session_id, mcp_servers, replay=True))
        return schema.LoadSessionResponse(modes=_modes(chat), config_options=chat.options.pickers())

    async def resume_session(
        self, cwd: str, session_id: str, mcp_servers: EditorServers = None, **_: Any
    ) -> schema.ResumeSessionResponse:
        with _protocol_errors():
            chat = await uninterrupted(self._open(_folder(cwd), session_id, mcp_servers))
        return schema.ResumeSessionResponse(modes=_modes(chat), config_options=chat.options.pickers())

    async def _open(
        self, folder: Path, session_id: str | None, mcp_servers: EditorServers, *, replay: bool = False
    ) -> Chat:
        servers = {server.name: _mcp_server(server) for server in mcp_servers or ()}
        async with self._opening:
            if session_id is not None:
                earlier = self._chats.get(session_id)
                if earlier and not earlier.session.log.entries:  # it is not on disk yet
                    return earlier
                project = await asyncio.to_thread(_project, folder)
                if session_id not in session_ids(project.sessions_folder):
                    problem = f"There is no session '{one_line(session_id, 60)}' in {project.root}."
                    raise UnknownSession(problem, hint="`agent sessions` lists them.")
                if earlier:
                    await self._close(session_id)
            options = self._options._replace(folder=folder, session=session_id, fork=False)
            async with AsyncExitStack() as stack:
                chat = await stack.enter_async_context(open_chat(self._connection, options, servers, self._shows_forms))
                if session_id is not None:
                    chat.connect()
                if replay:
                    await chat.replay()
                await chat.greet()
                self._chats[chat.session.id], self._stacks[chat.session.id] = chat, stack.pop_all()
            return chat

    async def _close(self, session_id: str) -> None:
        self._chat(session_id)
        del self._chats[session_id]
        await uninterrupted(self._stacks.pop(session_id).aclose())

    def _chat(self, session_id: str) -> Chat:
        if session_id not in self._chats:
            raise UnknownSession(f"No session '{one_line(session_id, 60)}' is open.", hint="Load it, or start one.")
        return self._chats[session_id]

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with _protocol_errors():
            known = [self._options.folder.absolute(), *(chat.folder for chat in self._chats.values())]
            folders = [folder for folder in dict.fromkeys(known) if folder.is_dir()] if cwd is None else [_folder(cwd)]
            return well_formed(schema.ListSessionsResponse(sessions=await asyncio.to_thread(_listing, folders)))

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        with _protocol_errors():
            self._chat(session_id).set_mode(as_mode(mode_id))

    async def set_config_option(
        self, session_id: str, config_id: str, value: str | bool, **_: Any
    ) -> schema.SetSessionConfigOptionResponse:
        with _protocol_errors():
            chat = self._chat(session_id)
            await chat.choose(config_id, value)
            return well_formed(schema.SetSessionConfigOptionResponse(config_options=chat.options.pickers()))

    async def prompt(self, session_id: str, prompt: list[Block], **_: Any) -> schema.PromptResponse:
        with _protocol_errors():
            return schema.PromptResponse(stop_reason=await self._chat(session_id).prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if chat := self._chats.get(session_id):
            chat.cancel()

    async def close_session(self, session_id: str, **_: Any) -> None:
        with _protocol_errors():
            async with self._opening:
                await self._close(session_id)

    async def close(self) -> None:
        async with self._opening:
            for outcome in await asyncio.gather(*map(self._close, list(self._chats)), return_exceptions=True):
                if outcome:
                    raise outcome


async def serve(options: Options) -> int:
    server = Server(options)
    agent = cast(Agent, server)  # the SDK answers "method not found" for the rest of the interface
    async with AgentSideConnection(agent, Pipes(), listening=False) as connection:
        try:
            await connection.listen()
        finally:
            await uninterrupted(server.close())
    return 0
