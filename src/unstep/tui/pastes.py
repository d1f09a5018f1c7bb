"""What is pasted into the input box: long text and images, each shown as one mark that is edited as a whole."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from unstep.core.text import counted, first_line

LONG_LINES = 12
LONG_CHARACTERS = 2000
KEPT_IMAGES = 20
MOST_PASTED = 4 << 20  # characters

# How terminals spell a file that is dropped on them: quoted, with backslashes, or as a URL.
_DROPPED = re.compile(
    r"""(?<!\S)(?:(?P<quote>['"])(?P<quoted>[^\n"]+?\.(?:png|jpe?g|gif|webp))(?P=quote)"""
    r"""|(?P<bare>(?:file://|[/~]|[a-z]:\\)(?:\\ |[^\s"])*\.(?:png|jpe?g|gif|webp)))(?![^\s,;?!])""",
    re.IGNORECASE,
)


def _image_path(match: re.Match[str]) -> str | None:
    path = match["quoted"].replace("'\\''", "'") if match["quoted"] else match["bare"]
    if path.startswith("file://"):
        path = re.sub(r"^file://[^/]*(?:/(?=[a-zA-Z]:))?", "", unquote(path))
    elif match["bare"] and os.sep == "/":
        path = re.sub(r"\\(.)", r"\1", path)
    path = os.path.expanduser(path)
    return path if os.path.isabs(path) and os.path.isfile(path) else None


def with_images_mentioned(text: str) -> str:
    """For a terminal that types a dropped file's path, and does not mark it as a paste."""
    return _DROPPED.sub(lambda match: f'@"{path}"' if (path := _image_path(match)) else match[0], text)


def clipboard_images(folder: Path) -> list[str]:
    """Their paths. A picture that is no file yet is saved in `folder`. Blocks."""
    from PIL import ImageGrab

    from unstep.system.folders import make_private

    with suppress(OSError, NotImplementedError, ValueError):  # no clipboard tool, or no picture in it
        found = ImageGrab.grabclipboard()
        if found is None or isinstance(found, list):
            return [path for path in found or () if _DROPPED.fullmatch(f'"{path}"')]
        make_private(folder)
        for old in sorted(folder.iterdir(), reverse=True)[KEPT_IMAGES - 1 :]:
            old.unlink()
        found.save(path := folder / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}.png")
        return [str(path)]
    return []


class Pastes:
    """The marks of one input box."""

    def __init__(self, buffer: Buffer) -> None:
        self._meanings: dict[str, str] = {}
        self._before = Document()
        buffer.on_text_changed += self._delete_whole
        buffer.on_cursor_position_changed += self._step_over

    def folded(self, text: str) -> str:
        lines = text.count("\n") + (not text.endswith("\n"))
        if lines <= LONG_LINES and len(text) <= LONG_CHARACTERS:
            return text
        return self._mark("text", counted(lines, "line") if lines > 1 else counted(len(text), "character"), text)

    def image(self, path: str) -> str:
        return self._mark("image", first_line(os.path.basename(path), 40), f'@"{path}"')

    def pasted(self, text: str) -> str:
        """What goes into the box for it."""
        if len(text) > LONG_CHARACTERS:
            return self.folded(text)
        for spelling in (text, f'"{text.strip()}"'):  # some terminals quote nothing
            paths = [_image_path(match) for match in _DROPPED.finditer(spelling)]
            if paths and all(paths) and not _DROPPED.sub("", spelling).strip():
                return "".join(f"{self.image(path)} " for path in paths if path)
        return self.folded(text)

    def _mark(self, kind: str, detail: str, meaning: str) -> str:
        mark = f"[{kind} {len(self._meanings) + 1}: {detail}]"
        self._meanings[mark] = meaning
        return mark

    def places(self, text: str) -> Iterator[re.Match[str]]:
        return re.finditer("|".join(map(re.escape, self._meanings)) or "(?!)", text)

    def expanded(self, text: str) -> str:
        for match in reversed(list(self.places(text))):
            meaning, before = self._meanings[match[0]], text[: match.start()]
            apart = " " * (match[0].startswith("[image") and bool(before[-1:].strip()))  # or it is no mention
            text = before + apart + meaning + text[match.end() :]
        return text.encode(errors="replace").decode()  # a stray byte in a paste cannot be sent or stored

    def _delete_whole(self, buffer: Buffer) -> None:
        """Whichever key deleted a part of a mark."""
        old, self._before = self._before.text, buffer.document
        start = buffer.cursor_position
        end = start + len(old) - len(buffer.text)
        if end > start and old[:start] + old[end:] == buffer.text:
            hit = [match for match in self.places(old) if match.start() < end and start < match.end()]
            if hit and (hit[0].start() < start or end < hit[-1].end()):
                start, end = min(start, hit[0].start()), max(end, hit[-1].end())
                self._before = buffer.document = Document(old[:start] + old[end:], start)

    def _step_over(self, buffer: Buffer) -> None:
        earlier, now, self._before = self._before.cursor_position, buffer.cursor_position, buffer.document
        for match in self.places(buffer.text):
            if match.start() < now < match.end():
                buffer.cursor_position = match.end() if now > earlier else match.start()
