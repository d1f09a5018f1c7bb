"""An editor's prompt, as what the user typed and what the model gets."""

import base64
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from acp import schema

from unstep.core.errors import ToolError, UsageError
from unstep.core.messages import Image, Text
from unstep.core.text import one_line, size
from unstep.system.decoding import decode, is_binary
from unstep.tools.attachments import attach_files
from unstep.tools.files.images import as_image, media_type
from unstep.tools.read import Read
from unstep.tools.workspace import Workspace

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)
Attachment = Text | Image

LONGEST_EMBEDDED = 1_000_000

_LINES = re.compile(r"L(\d{1,9})(?:[-:]L?(\d{1,9}))?")


def _file(uri: str) -> Read | None:
    """What a link names, if that is a file of this machine's."""
    with suppress(ValueError):  # no address, or no usable path
        address = urlsplit(uri)
        if address.scheme == "file" and address.netloc in ("", "localhost"):
            path = unquote(address.path, errors="surrogateescape")
            path = re.sub("^/(?=[A-Za-z]:)", "", path) if os.name == "nt" else path
            lines = _LINES.fullmatch(address.fragment)
            return Read.between(path, int(lines[1]), int(lines[2] or lines[1])) if lines else Read(path=path)
    return None


def _name(uri: str) -> str:
    return file.path if (file := _file(uri)) else uri


def _mention(block: Block) -> str:
    if isinstance(block, schema.ResourceContentBlock):
        return _name(block.uri)
    return _name(block.resource.uri) if isinstance(block, schema.EmbeddedResourceContentBlock) else ""


def typed(blocks: Sequence[Block], quote: Callable[[str], str] = str) -> str:
    """The text, with each link and embedded resource named where it stood."""
    text, after_text = "", False
    for block in blocks:
        is_text = isinstance(block, schema.TextContentBlock)
        piece = block.text if isinstance(block, schema.TextContentBlock) else (name := _mention(block)) and quote(name)
        if piece[:1].strip() and text[-1:].strip():
            text += "\n" if is_text and after_text else " "
        text, after_text = text + piece, is_text
    return text.strip()


def _decoded(data: str, name: str) -> bytes:
    try:
        return base64.b64decode(data)
    except ValueError:
        raise UsageError(f"{name} is not valid base64.", hint="Attach it again.") from None


def _image(data: bytes, name: str) -> Image:
    try:
        return as_image(data, name)
    except ToolError as error:
        raise UsageError(error.message, hint=error.hint or "Send the prompt without it.") from None


def _embedded(block: schema.EmbeddedResourceContentBlock) -> Attachment:
    resource = block.resource
    name = one_line(_name(resource.uri), 500)
    if isinstance(resource, schema.TextResourceContents):
        text = resource.text
    elif media_type(data := _decoded(resource.blob, name)):
        return _image(data, name)
    else:
        text = f"[Binary, {size(len(data))}; not shown.]" if is_binary(data) else decode(data).text
    if len(text) > LONGEST_EMBEDDED:
        raise UsageError(f"{name} has over {LONGEST_EMBEDDED:,} characters.", hint="Attach a part, or name the file.")
    lines = _LINES.fullmatch(resource.uri.rpartition("#")[2]) if _file(resource.uri) else None
    return Text(text=f'<file path="{name}{"#" + lines[0] if lines else ""}">\n{text}\n</file>')


def _linked(blocks: Sequence[Block], workspace: Workspace) -> Sequence[Attachment]:
    """A link to anything but a file is only named: the model can fetch it, as a step."""
    uris = dict.fromkeys(block.uri for block in blocks if isinstance(block, schema.ResourceContentBlock))
    return attach_files([*filter(None, map(_file, uris))], workspace)


def attachments(blocks: Sequence[Block], workspace: Workspace) -> list[Attachment]:
    """What the editor attached. Blocks on the disk."""
    parts = [*_linked(blocks, workspace)]
    for block in blocks:
        if isinstance(block, schema.ImageContentBlock):
            parts.append(_image(_decoded(block.data, "The attachment"), "The attachment"))
        elif isinstance(block, schema.EmbeddedResourceContentBlock):
            parts.append(_embedded(block))
        elif isinstance(block, schema.AudioContentBlock):
            raise UsageError("Audio is not supported.", hint="Send the prompt as text.")
    return parts
