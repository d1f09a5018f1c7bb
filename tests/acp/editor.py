"""The SDK's own client, talking to a real `agent acp`."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest
from acp import PROTOCOL_VERSION, RequestError, connect_to_agent
from acp.schema import AllowedOutcome, DeniedOutcome, RequestPermissionResponse, TextContentBlock

from tests.support.waiting import LIMIT


class Editor:
    def __init__(self, project, process):
        self.project = project
        self.process = process
        self.received = []  # every message, as it was on the wire
        self.questions = []
        self.answers = []  # option ids; None cancels, and an exception is raised
        self.agent = connect_to_agent(
            self, process.stdin, process.stdout, observers=[self._observe], use_unstable_protocol=True
        )

    def _observe(self, event):
        if event.direction == "incoming":
            self.received.append(event.message)

    async def session_update(self, session_id, update, **_):
        """The observer has it already. The SDK still checks it against the schema, and logs what fails."""

    async def request_permission(self, session_id, tool_call, options, **_):
        self.questions.append((tool_call, options))
        answer = self.answers.pop(0)
        if isinstance(answer, Exception):
            raise answer
        outcome = AllowedOutcome(option_id=answer) if answer else DeniedOutcome()
        return RequestPermissionResponse(outcome=outcome)

    async def create_elicitation(self, message, mode, **_):
        self.questions.append((message, mode))
        return self.answers.pop(0)

    async def new_session(self, servers=()):
        return (await self.agent.new_session(cwd=str(self.project.root), mcp_servers=list(servers))).session_id

    async def prompt(self, session, *blocks, script=()):
        """Returns the stop reason. What was received before is forgotten."""
        self.received.clear()
        self.project.model.script = list(script)
        blocks = [TextContentBlock(text=block) if isinstance(block, str) else block for block in blocks]
        return (await self.agent.prompt(session_id=session, prompt=blocks)).stop_reason

    async def command(self, session, text):
        assert await self.prompt(session, text) == "end_turn"
        return self.said()

    def updates(self, *kinds, session=None):
        sent = [message["params"] for message in self.received if message.get("method") == "session/update"]
        sent = [one["update"] for one in sent if session in (None, one["sessionId"])]
        return [update for update in sent if update["sessionUpdate"] in kinds]

    def said(self, kind="agent_message_chunk", session=None):
        return "".join(update["content"].get("text", "") for update in self.updates(kind, session=session))

    def calls(self):
        """Each tool call as the editor would show it now."""
        calls = {}
        for update in self.updates("tool_call", "tool_call_update"):
            calls.setdefault(update["toolCallId"], {}).update(update)
        return list(calls.values())

    async def hang_up(self):
        self.process.stdin.close()
        return await self.process.wait()


def diffs(call):
    return [(one["path"], one.get("oldText"), one["newText"]) for one in call["content"] if one["type"] == "diff"]


def texts(call):
    return "\n".join(one["content"]["text"] for one in call.get("content", ()) if one["type"] == "content")


async def refusal(request):
    with pytest.raises(RequestError) as raised:
        await request
    return raised.value.code, str(raised.value)


def assert_well_formed(messages):
    json.dumps(messages, ensure_ascii=False).encode()  # raises on a lone surrogate


@asynccontextmanager
async def open_editor(project, *flags, env=None, capabilities=None):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(
        "agent", "acp", *flags, cwd=project.root, env=env or project.env, **pipes
    )
    editor = Editor(project, process)
    try:
        async with asyncio.timeout(LIMIT):
            editor.offer = await editor.agent.initialize(
                protocol_version=PROTOCOL_VERSION, client_capabilities=capabilities
            )
            yield editor
            assert (await editor.hang_up(), await process.stderr.read()) == (0, b"")
    finally:
        await editor.agent.close()
        if process.returncode is None:
            process.kill()
            await process.wait()
