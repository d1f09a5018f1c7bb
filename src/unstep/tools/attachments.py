"""What `@file` in a prompt adds to it."""

import os
import re
import threading
from collections.abc import Sequence
from pathlib import Path

from unstep.config.credentials import credential_paths
from unstep.core.errors import ToolError
from unstep.core.messages import Image, Text
from unstep.core.text import one_line
from unstep.system.folders import config_folder
from unstep.tools.files.location import locate
from unstep.tools.read import Read
from unstep.tools.workspace import Workspace

MAX_FILES = 20
MAX_CHARACTERS = 200_000

_FENCE = re.compile(r"^ *(```|~~~).*?(^ *\1|\Z)", re.DOTALL | re.MULTILINE)
# Not after a letter, as in an e-mail address.
_MENTION = re.compile(r"""(?<![^\s(\[{,;"'`])@(?:"([^"\n\0]+)"|'([^'\n\0]+)'|((?:\\ |[^\s\0])+))""")
_RANGE = re.compile(r"(.+?)(?::|#L)(\d{1,9})(?:-L?(\d{1,9}))?")
_DECORATOR = re.compile(r"^[ \t]*@[\w.]+(\(.*)?[ \t]*\n(?=\s*(@|(async |export )?(def|class)\b))", re.MULTILINE)
_PUNCTUATION = ".,;:!?)]}\"'`"


def attach(prompt: str, workspace: Workspace) -> tuple[Text | Image, ...]:
    """The contents of each path mentioned. A mention of no existing path is ordinary text. Blocks on the disk."""
    return attach_files(_mentions(prompt, workspace), workspace)


def attach_files(calls: Sequence[Read], workspace: Workspace) -> tuple[Text | Image, ...]:
    """What each call shows, or why it cannot, within one prompt's limits."""
    parts: list[Text | Image] = []
    room = workspace.cap(MAX_CHARACTERS)
    for count, call in enumerate(calls):
        if count == MAX_FILES or room <= 0:
            parts.append(Text(text="[The other files mentioned are not attached. Read those you need.]"))
            break
        try:
            _refuse_credentials(call.path, workspace)
            output = call.show(workspace, threading.Event())
            text, images = output.text, output.images
        except ToolError as error:
            text, images = str(error), ()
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
    shortest = len(word.rstrip(_PUNCTUATION).removesuffix("'s"))
    return [word[:end] for end in range(min(len(word), shortest + 8), shortest - 1, -1) if shortest]


def _reading(text: str, workspace: Workspace) -> Read | None:
    if _exists(text, workspace):
        return Read(path=text)
    if (match := _RANGE.fullmatch(text)) and _exists(match[1], workspace):
        if match[3] is None:
            return Read(path=match[1])
        first, last = sorted((int(match[2]), int(match[3])))
        return Read(path=match[1], offset=first, limit=last - first + 1)
    return None


def _exists(path: str, workspace: Workspace) -> bool:
    try:
        return len(path) < 1024 and os.path.exists(locate(workspace, path).disk)
    except (ToolError, ValueError):
        return False
