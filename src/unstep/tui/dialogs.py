"""Questions that take the input box's place until they are answered."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Generic, TypeVar

from unstep.tui.lines import ACCENT, BOLD, DIM, PLAIN, Line, clip, flowed, styled, width_of, wrapped

T = TypeVar("T")

ENTER = ("c-m", "c-j")
CANCEL = ("escape", "c-c", "<sigint>")
PASTE = "<bracketed-paste>"
NEW_LINE = "\x1b[27;2;13~"  # the data of an Enter that was pressed with Shift, Alt or Ctrl
_FOR_THE_BOX = ("/", "!", PASTE, "escape", "up", "s-tab", "c-o", "c-r", "c-g", "c-v")
YES_OR_NO = {"y": "yes", "n": "no"}


def edited(text: str, key: str, data: str) -> str:
    """One line of text after a key."""
    if key == "c-h":
        return text[:-1]
    if key == "c-u":
        return ""
    if key == "c-w":
        return text[: text.rstrip().rfind(" ") + 1]
    if key == PASTE:
        return text + " ".join(data.split())
    return text + key if len(key) == 1 else text


def key_hints(keys: Mapping[str, str], width: int, style: str = DIM) -> list[Line]:
    key_style = DIM if style == DIM else f"{ACCENT} {BOLD}"
    return flowed(([(key_style, key), (style, f" {label}")] for key, label in keys.items()), width)


class Dialog(ABC, Generic[T]):
    """Its answer is None when the user backs out."""

    cursor: tuple[int, int] | None = None  # row and column, where text is being typed
    colour = ACCENT  # of the bar down its left side
    whole_window = False
    unexpected = False  # it may come up while the user is typing something else
    optional = False  # an offer: it gives way to a user who would rather type

    def __init__(self) -> None:
        self.answer: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()

    @abstractmethod
    def lines(self, width: int, height: int) -> list[Line]: ...

    @abstractmethod
    def press(self, key: str, data: str) -> None: ...

    def gives_way_to(self, key: str) -> bool:
        """Whether this key dismisses the dialog and goes to the input box."""
        return self.optional and (key == PASTE or (len(key) == 1 and not key.isdigit()))

    def reopen(self) -> None:
        self.answer = asyncio.get_running_loop().create_future()

    def finish(self, answer: T | None) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)


class Choice(Dialog[str]):
    """A question that one letter answers. Enter answers nothing."""

    def __init__(
        self,
        body: Sequence[Line],
        keys: Mapping[str, str],
        *,
        unexpected: bool = False,
        optional: bool = False,
        colour: str = ACCENT,
    ) -> None:
        super().__init__()
        self.colour = colour
        self.body = list(body)
        self.keys = keys
        self.optional = optional
        self.unexpected = unexpected or optional
        self.remark = ""

    def lines(self, width: int, height: int) -> list[Line]:
        remark = wrapped([[(DIM, self.remark)]], width) if self.remark else []
        body = [*wrapped(self.body, width), []] if self.body else []
        return [*body, *key_hints(self.keys, width, PLAIN), *remark]

    def gives_way_to(self, key: str) -> bool:
        return key in _FOR_THE_BOX if self.optional else key in ("/", "!") and not self.unexpected

    def press(self, key: str, data: str) -> None:
        if key.lower() in self.keys:
            self.finish(key.lower())
        elif key in CANCEL:
            self.finish(None)
        elif key in ENTER:
            self.remark = "Enter does not answer this. Press one of the letters."


class TextField(Dialog[str]):
    """One line of text, which never reaches the prompt history."""

    def __init__(self, question: str, *, secret: bool = False, text: str = "", detail: str = "") -> None:
        super().__init__()
        self.question, self.detail = question, detail
        self.secret = secret
        self.text = text

    def lines(self, width: int, height: int) -> list[Line]:
        question = wrapped([[(BOLD, self.question)], *(styled(self.detail, DIM) if self.detail else ())], width)
        shown = "•" * len(self.text) if self.secret else self.text
        entry = clip([(ACCENT, "› "), (PLAIN, shown[-max(width - 4, 1) :])], width)
        self.cursor = (len(question), width_of(entry))
        return [*question, entry, [], *key_hints({"Enter": "done", "Esc": "back"}, width)]

    def press(self, key: str, data: str) -> None:
        if key in ENTER:
            self.finish(self.text.strip())
        elif key in CANCEL:
            self.finish(None)
        else:
            self.text = edited(self.text, key, data)
