"""Reads keys from a terminal: the kitty keyboard protocol, and what to do with every other escape sequence.

prompt_toolkit takes a sequence that it does not know for Esc and some typing. Here each one is read whole, and is
then a key, a reply to one of our queries, or nothing.
"""

# ruff: noqa: E402  (the type checker must see the platform before the imports that depend on it)

import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

assert sys.platform != "win32"

from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import Output

from unstep.tui.dialogs import NEW_LINE
from unstep.tui.pastes import MOST_PASTED
from unstep.tui.theme import Colour

ESC = "\x1b"
PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"
QUERIES = "\x1b[?u\x1b]11;?\x1b\\"  # whether it has the kitty protocol, and its background colour
KITTY = ("\x1b[>5u", "\x1b[<u")  # on and off. Flag 4 names the Latin key, so that Ctrl-C works in any layout
TMUX = ("\x1b[>4;1m", "\x1b[>4m")  # tmux speaks xterm's modifyOtherKeys in its place
UNFINISHED_SECONDS = 0.5  # a slow connection can split a sequence
SHIFT, ALT, CTRL, LOCKS = 1, 2, 4, 64 | 128

_STRING = r"(?:\]\d|P[\d>!$+|=]|_G)[^\x07\x1b\r]*"
_WHOLE = re.compile(
    rf"\x1b(?:\[M...|\[\[[A-E]|\[\d+\$|\[(?![M\[])[0-?]*[ -/]*[@-~]|O\d*[@-~]|{_STRING}(?:\x07|\x1b\\))"
)
_BEGUN = re.compile(rf"\x1b(?:\[M.?.?|\[\[|\[[0-?]*[ -/]*|O\d*|[\]P_]|{_STRING}\x1b?)?\Z")
_CODED = re.compile(
    r"\x1b\[(?P<code>\d{1,7})(?::\d*(?::(?P<base>\d{1,7}))?)?(?:;(?P<held>\d{0,3})(?::(?P<event>\d))?[\d;:]*)?u"
)
_OTHER_KEY = re.compile(r"\x1b\[27;(\d{1,3});(\d{1,7})~")
_MODIFIED = re.compile(r"\x1b\[(\d+);(\d{1,3})(?::[12])?([A-H~])")
_BACKGROUND = re.compile(r"\x1b\]11;rgba?:([\da-f]{1,4})/([\da-f]{1,4})/([\da-f]{1,4})", re.IGNORECASE)
_KEYPAD = dict(enumerate("0123456789./*-+\r=,", 57399))
_KEYPAD_MOVES = dict(enumerate(("D", "C", "A", "B", "5~", "6~", "H", "F", "2~", "3~"), 57417))
_READLINE_ALT = "bcdfluy<>.\x7f"
# Alt with a key that means nothing here. If more follows, or a command starts, it was Esc and then quick typing.
_OTHER_ALT = re.compile(rf"\x1b[^\x00-\x1f/!{_READLINE_ALT}]\Z")
# Alt with an arrow would otherwise arrive as Esc, then the arrow.
_WITH_ALT: dict[Keys, Keys] = {Keys.Left: Keys.ControlLeft, Keys.Right: Keys.ControlRight, Keys.Up: Keys.Up}


def _typed(character: str) -> KeyPress:
    key = ANSI_SEQUENCES.get(character, character)
    return KeyPress(key if isinstance(key, str) else character, character)


def _legacy(sequence: str) -> list[KeyPress]:
    key = ANSI_SEQUENCES.get(sequence)
    if isinstance(key, tuple):
        key = _WITH_ALT.get(key[-1])
    return [KeyPress(key, "")] if key and key != Keys.Ignore else []  # with no text, one that is unbound types nothing


def _coded(code: int, held: int) -> list[KeyPress]:
    if code in _KEYPAD_MOVES:
        return _legacy(f"\x1b[{_KEYPAD_MOVES[code]}")
    if held & ~(SHIFT | ALT | CTRL) or (code not in _KEYPAD and not 0 < code < 0xD800):
        return []
    character = _KEYPAD.get(code) or chr(code)
    if character == "\r":
        return [KeyPress(Keys.Enter, NEW_LINE if held else "\r")]
    if character == "\t" and held & SHIFT:
        return [KeyPress(Keys.BackTab, "")]
    if held & ALT:
        return [_typed(ESC), _typed(character)] if character in _READLINE_ALT and not held & CTRL else []
    if held & CTRL:
        character = {"\x7f": "w", "/": "_", "-": "_"}.get(character, character)
        return [_typed(chr(code & 0x1F))] if 0x40 <= (code := ord(character)) < 0x7F else []
    return [_typed(character.upper() if held & SHIFT and character.isascii() else character)]


def keys_of(sequence: str) -> list[KeyPress]:
    if match := _OTHER_KEY.fullmatch(sequence):
        return _coded(int(match[2]), int(match[1]) - 1)
    if match := _CODED.fullmatch(sequence):
        held, code = (int(match["held"] or 1) - 1) & ~LOCKS, int(match["code"])
        latin = int(match["base"]) if match["base"] and held & (CTRL | ALT) and code > 0x7F else code
        return [] if match["event"] == "3" else _coded(latin, held)
    if match := _MODIFIED.fullmatch(sequence):
        number, held, end = match[1], (int(match[2]) - 1) & ~LOCKS, match[3]
        sequence = f"\x1b[{number};{held + 1}{end}" if held else f"\x1b[{number if end == '~' else ''}{end}"
    return _legacy(sequence)


class KeyParser:
    """Turns what a terminal sends into keys. `on_reply` gets each sequence that is none."""

    def __init__(self, on_reply: Callable[[str], None]) -> None:
        self._on_reply = on_reply
        self._held = ""
        self._paste: list[str] | None = None
        self._pasted = 0
        self._stalled_at: float | None = None

    def feed(self, data: str) -> Iterator[KeyPress]:
        if not data:
            return
        if self._stalled_at is not None and time.monotonic() - self._stalled_at > UNFINISHED_SECONDS:
            self._held = ""
        text, at = self._held + data, 0
        self._held, self._stalled_at = "", None
        while at < len(text):
            if self._paste is not None:
                end = text.find(PASTE_END, at)
                kept = max(at, len(text) - len(PASTE_END)) if end < 0 else end  # the end mark may be split in two
                if self._pasted <= MOST_PASTED:  # one over the limit is handed over at once, and its rest dropped
                    self._paste.append(text[at:kept])
                    self._pasted += kept - at
                    if end >= 0 or self._pasted > MOST_PASTED:
                        yield KeyPress(Keys.BracketedPaste, "".join(self._paste))
                if end < 0:
                    self._held = text[kept:]
                    return
                self._paste, self._pasted, at = None, 0, end + len(PASTE_END)
            elif match := _WHOLE.match(text, at):
                at = match.end()
                if match[0] == PASTE_START:
                    self._paste = []
                elif keys := keys_of(match[0]):
                    yield from keys
                else:
                    self._on_reply(match[0])
            elif _BEGUN.match(text, at):
                self._held = text[at:]
                return
            elif _OTHER_ALT.match(text, at):
                return
            else:
                yield _typed(text[at])
                at += 1

    def flush(self) -> list[KeyPress]:
        """Nothing has come for a moment, so a lone escape byte was the Esc key."""
        if self._paste is None and self._held == ESC:
            self._held = ""
            return [_typed(ESC)]
        if self._paste is None and self._stalled_at is None:
            self._stalled_at = time.monotonic()
        return []


class Keyboard(Vt100Input):
    """Standard input. The terminal is in its richer key mode only while we are the ones who read it."""

    def __init__(self, output: Output, on_background: Callable[[Colour], None]) -> None:
        super().__init__(sys.stdin)
        self._output, self._on_background = output, on_background
        self._parser = KeyParser(self._take_reply)
        self._protocol = TMUX if "TMUX" in os.environ else ("", "")

    def read_keys(self) -> list[KeyPress]:
        return list(self._parser.feed(self.stdin_reader.read(1 << 16)))

    def flush_keys(self) -> list[KeyPress]:
        return self._parser.flush()

    def _take_reply(self, sequence: str) -> None:
        if re.fullmatch(r"\x1b\[\?\d+u", sequence) and self._protocol != KITTY:
            self._send(self._protocol[1] + KITTY[0])
            self._protocol = KITTY
        elif match := _BACKGROUND.match(sequence):
            red, green, blue = (int(part, 16) * 255 // (16 ** len(part) - 1) for part in match.groups())
            self._on_background((red, green, blue))

    def _send(self, sequence: str) -> None:
        self._output.write_raw(sequence)
        self._output.flush()

    @contextmanager
    def raw_mode(self) -> Iterator[None]:
        with super().raw_mode():
            # The Linux console would print the colour query.
            self._send(self._protocol[0] + QUERIES * (os.environ.get("TERM") != "linux"))
            try:
                yield
            finally:
                self._send(self._protocol[1])

    @contextmanager
    def cooked_mode(self) -> Iterator[None]:
        """For the user's editor, or their shell after Ctrl-Z."""
        self._send(self._protocol[1])
        try:
            with super().cooked_mode():
                yield
        finally:
            self._send(self._protocol[0])
