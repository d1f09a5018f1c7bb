"""What `@file` in a prompt adds to it."""

import os
import re
import threading
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from unstep.config.credentials import credential_paths
from unstep.core.errors import ToolError
from unstep.core.events import Emit, Noticed, discard
from unstep.core.messages import Image, Text
from unstep.core.text import counted, one_line, size
from unstep.system.folders import config_folder
from unstep.tools.files.location import locate
from unstep.tools.read import Read
from unstep.tools.workspace import Workspace

MAX_FILES = 20
MAX_CHARACTERS = 200_000
MAX_ENDINGS = 8

_FENCE = re.compile(r"^ *(```|~~~).*?(^ *\1|\Z)", re.DOTALL | re.MULTILINE)
# Not after a Latin letter, as in an e-mail address. Many scripts put no space before it, or before the next one.
_MENTION = re.compile(
    r"""(?<![^\s(\[{,;"'`\xa1-\xbf\u0600-\U0010ffff])@(?=(?:"([^"\n\0]+)"|'([^'\n\0]+)'|((?:\\ |[^\s\0]){1,1100})))"""
)
_RANGE = re.compile(r"(.+?)(?::|#L)(\d{1,9})(?:-L?(\d{1,9}))?")
_DECORATOR = re.compile(r"^[ \t]*@[\w.]+(\(.*)?[ \t]*\n(?=\s*(@|(async |export )?(def|class)\b))", re.MULTILINE)
_PUNCTUATION = ".,;:!?)]}\"'`"


def attach(prompt: str, workspace: Workspace, emit: Emit = discard) -> tuple[Text | Image, ...]:
    """The contents of each path mentioned. A mention of no existing path is ordinary text. Blocks on the disk."""
    return attach_files(_mentions(prompt, workspace), workspace, emit)


def attach_files(calls: Sequence[Read], workspace: Workspace, emit: Emit = discard) -> tuple[Text | Image, ...]:
    """What each call shows, or why it cannot, within one prompt's limits."""
    parts: list[Text | Image] = []
    room = workspace.cap(MAX_CHARACTERS)
    for count, call in enumerate(calls):
        if count == MAX_FILES or room <= 0:
            parts.append(Text(text="[The other files mentioned are not attached. Read those you need.]"))
            emit(Noticed(text=f"Only the first {counted(count, 'file')} could be attached.", level="warning"))
            break
        try:
            _refuse_credentials(call.path, workspace)
            output = call.show(workspace, threading.Event())
            text, images = output.text, output.images
            lines = f", lines {call.offset}-{call.offset + call.limit - 1}" if call.offset and call.limit else ""
            emit(Noticed(text=f"Attached {one_line(call.path)}{lines} ({'image' if images else size(len(text))})"))
        except ToolError as error:
            text, images = str(error), ()
            emit(Noticed(text=f"Not attached: {one_line(call.path)}. {error.message}", level="warning"))
        room -= len(text)
        parts += [Text(text=f'<file path="{one_line(call.path)}">\n{text}\n</file>'), *images]
    return tuple(parts)


def _refuse_credentials(path: str, workspace: Workspace) -> None:
    """Not every prompt is typed: piped text and a cloned repository's commands hold mentions too."""
    real = locate(workspace, path).path
    private = (*credential_paths(Path.home()), config_folder().resolve(), Path("/proc"))
    if any(real.is_relative_to(place) and not workspace.root.is_relative_to(place) for place in private):
        raise ToolError("It may hold credentials, so it is not attached.", hint="If it is needed, call read.")


def _mentions(prompt: str, workspace: Workspace) -> list[Read]:
    calls: list[Read] = []
    for double, single, bare in dict.fromkeys(_MENTION.findall(_DECORATOR.sub("", _FENCE.sub("", prompt)))):
        bare = bare.replace("\\ ", " ")
        spellings = [double or single] if double or single else _without_punctuation(bare)
        call = next(filter(None, (_reading(spelling, workspace) for spelling in spellings)), None)
        if call and call not in calls:
            calls.append(call)
        if len(calls) > MAX_FILES:
            break
    return calls


def _without_punctuation(word: str) -> list[str]:
    """The word, then with less and less of the sentence around it."""
    spellings = []
    for end in [len(word), *reversed([at for at in range(1, len(word)) if _may_end(word, at)][:MAX_ENDINGS])]:
        shortest = len(word[:end].rstrip(_PUNCTUATION).removesuffix("'s"))
        spellings += [word[:at] for at in range(min(end, shortest + 8), shortest - 1, -1) if shortest]
    return list(dict.fromkeys(spellings))


def _may_end(word: str, at: int) -> bool:
    """At punctuation that paths seldom hold, or where a script that needs no spaces follows an ASCII name."""
    before, character = word[at - 1], word[at]
    if character.isascii():
        return character in ",;"
    return unicodedata.category(character)[0] in "PS" or (
        before.isascii() and before.isalnum() and character >= "\u0e00"
    )


def _reading(text: str, workspace: Workspace) -> Read | None:
    if _exists(text, workspace):
        return Read(path=text)
    if (match := _RANGE.fullmatch(text)) and _exists(match[1], workspace):
        return Read.between(match[1], int(match[2]), int(match[3])) if match[3] else Read(path=match[1])
    return None


def _exists(path: str, workspace: Workspace) -> bool:
    try:
        return len(path) < 1024 and os.path.exists(locate(workspace, path).disk)
    except (ToolError, ValueError):
        return False
