"""Takes in a paste in linear time, and no more of one than could be used.

prompt_toolkit searches all that it has of a paste after each kilobyte, which takes minutes for a large one.
"""

from functools import partial

from prompt_toolkit.input import Input, create_input
from prompt_toolkit.input.vt100_parser import Vt100Parser
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

MOST_PASTED = 4 << 20  # characters
_END = "\x1b[201~"
_READ_SIZE = 1 << 16


class PasteParser(Vt100Parser):
    """A paste over the limit arrives at once, cut just past it, and its rest is dropped."""

    def reset(self, request: bool = False) -> None:
        super().reset(request)
        self._pieces: list[str] = []
        self._size = 0
        self._tail = ""  # it may be the start of the end mark

    def feed(self, data: str) -> None:
        if not self._in_bracketed_paste:
            super().feed(data)
            return
        text, ended, rest = (self._tail + data).partition(_END)
        text, self._tail = (text, "") if ended else (text[: -len(_END)], text[-len(_END) :])
        if self._size <= MOST_PASTED:
            self._pieces.append(text)
            self._size += len(text)
            if ended or self._size > MOST_PASTED:
                self.feed_key_callback(KeyPress(Keys.BracketedPaste, "".join(self._pieces)))
        if ended:
            self._in_bracketed_paste, self._pieces, self._size = False, [], 0
            super().feed(rest)


def open_input() -> Input:
    source = create_input()
    if parser := getattr(source, "vt100_parser", None):  # Windows has none
        reader = vars(source)["stdin_reader"]
        reader.read = partial(reader.read, _READ_SIZE)
        vars(source)["vt100_parser"] = PasteParser(parser.feed_key_callback)
    return source
