"""A server's result, bounded, as a tool's output."""

import base64
import json

import mcp_types as types

from unstep.core.errors import ToolError
from unstep.core.messages import Image
from unstep.core.text import clipped
from unstep.tools.base import Output
from unstep.tools.files.images import as_image

MAX_CHARACTERS = 50_000
MAX_IMAGES = 4


def as_output(result: types.CallToolResult) -> Output:
    texts: list[str] = []
    images: list[Image] = []
    for block in result.content:
        part = _part(block)
        if isinstance(part, str):
            texts.append(part)
        elif len(images) < MAX_IMAGES:
            images.append(part)
        else:
            texts.append("[One more image is left out.]")
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    text = "\n".join(texts) or ("The result is an image." if images else "The result is empty.")
    return Output(clipped(text, MAX_CHARACTERS), tuple(images), failed=bool(result.is_error))


def prompt_output(result: types.GetPromptResult) -> Output:
    """All of it becomes one prompt, so what the server wrote as the model's is marked as such."""
    content: list[types.ContentBlock] = []
    for message in result.messages:
        content += [types.TextContent(text="[An example of your reply:]")] * (message.role == "assistant")
        content.append(message.content)
    return as_output(types.CallToolResult(content=content))


def resource_output(result: types.ReadResourceResult) -> Output:
    return as_output(types.CallToolResult(content=[types.EmbeddedResource(resource=part) for part in result.contents]))


def _part(block: types.ContentBlock) -> str | Image:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ImageContent):
        return _image(block.data)
    if isinstance(block, types.ResourceLink):
        return f"[Resource {block.name}: {block.uri}]"
    if isinstance(block, types.EmbeddedResource):
        resource = block.resource
        if isinstance(resource, types.TextResourceContents):
            return f"[Resource {resource.uri}]\n{resource.text}"
        is_image = (resource.mime_type or "").startswith("image/")
        return _image(resource.blob) if is_image else f"[Resource {resource.uri} is binary.]"
    return f"[The {block.type} content cannot be shown.]"


def _image(encoded: str) -> str | Image:
    try:
        return as_image(base64.b64decode(encoded), "An attachment")
    except ToolError as error:
        return f"[{error.message}]"
    except ValueError:
        return "[An attachment is not valid base64.]"
