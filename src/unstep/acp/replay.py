"""A stored conversation, as the updates that show it again."""

from collections.abc import Iterator

from acp.schema import ImageContentBlock, UserMessageChunk
from pydantic import BaseModel

from unstep.acp import steps
from unstep.acp.content import agent_text, agent_thought, user_text
from unstep.agent.session import Session
from unstep.core.text import fenced, one_line
from unstep.sessions.log import Log


def _outputs(log: Log) -> dict[int, str]:
    """By step, without the list of changes that the model was given after each."""
    steps: dict[str, int] = {}
    outputs = {}
    for entry in log.branch:
        if entry.type == "step_began" and entry.helper is None:
            steps[entry.call_id] = entry.step
        elif entry.type == "answered" and (step := steps.get(entry.result.call_id)):
            outputs[step] = entry.result.text.removesuffix(entry.notes)
    return outputs


def replay(session: Session) -> Iterator[BaseModel]:
    """Blocks on the disk."""
    outputs = _outputs(session.log)
    for entry in session.log.branch:
        if entry.type == "prompted":
            yield user_text(entry.text)
            images = [part for part in entry.message.parts if part.type == "image"] if entry.message else []
            for image in images:
                yield UserMessageChunk(content=ImageContentBlock(data=image.base64, mime_type=image.media_type))
        elif entry.type == "noted" and entry.typed:
            yield user_text(entry.typed)
        elif entry.type == "replied":
            for part in entry.message.parts:
                if part.type != "tool_call" and part.text:
                    yield (agent_text if part.type == "text" else agent_thought)(part.text)
        elif entry.type == "step_began":
            step = session.log.timeline.steps[entry.step]
            yield steps.started(entry, step.category)
            yield steps.finished(session, step, outputs.get(entry.step, ""))
        elif entry.type == "reverted":
            yield agent_text(f"\n\n{fenced(one_line(entry.action))}\n\n")
