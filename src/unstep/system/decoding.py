"""Tells how a file's bytes are text. Imports nothing heavy: the search process uses it."""

import codecs
import re
from typing import NamedTuple

_SNIFFED = 8192
_MARKS = (  # the UTF-32 marks come first, since one of them starts like UTF-16's
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_DECLARATION = re.compile(
    rb"\A(?:.*\n)?[ \t]*(?:#|//|/\*|;|%|--).*?coding[:=][ \t]*([-\w.]+)"
    rb"|\A<\?xml[^>]*encoding=[\"']([-\w.]+)"
    rb"|\A\s*<[\s\S]*?<meta[^>]*charset=[\"']?([-\w.]+)"
    rb"|\A@charset \"([-\w.]+)",
    re.IGNORECASE,
)
_CONTROL = re.compile("[\x00-\x06\x0e-\x19\x1c-\x1f]")
_UNDECODED = re.compile("[\ud800-\udfff]")
_ASCII = bytes(range(128))


class Encoding(NamedTuple):
    name: str = "utf-8"
    mark: bytes = b""

    @property
    def errors(self) -> str:
        """The handler that carries invalid bytes through, as surrogates."""
        return "surrogatepass" if self.name.startswith(("utf-16", "utf-32")) else "surrogateescape"

    def decode(self, data: bytes) -> str:
        """The text after the mark, less a character that the end of `data` cuts through."""
        try:
            return data[len(self.mark) :].decode(self.name, self.errors)
        except UnicodeDecodeError:
            return data[len(self.mark) :].decode(self.name, "ignore")

    def encode(self, text: str) -> bytes:
        return text.encode(self.name, self.errors)


def readable(text: str) -> str:
    """Text of the same length, with U+FFFD for every byte that did not decode."""
    return text if text.isascii() else _UNDECODED.sub("\ufffd", text)


def detect_encoding(data: bytes) -> Encoding | None:
    """None for binary data."""
    for mark, name in _MARKS:
        if data.startswith(mark):
            return Encoding(name, mark)
    head = data[:_SNIFFED]
    if b"\0" in head:
        return _unmarked_utf16(head) or _utf8_with_stray_nul(head)
    if data.isascii():
        return Encoding(_declared(head) or "utf-8")
    if _mostly_utf8(data):
        return Encoding()
    if len(_CONTROL.findall(head.decode("latin-1"))) > len(head) / 20:
        return None
    from unstep.system.legacy_encodings import guess_legacy_encoding

    return Encoding(_declared(head) or guess_legacy_encoding(data))


def _unmarked_utf16(head: bytes) -> Encoding | None:
    for name in ("utf-16-le", "utf-16-be"):
        text = head.decode(name, "ignore")
        if len(head) % 2 == 0 and len(text.encode("ascii", "ignore")) > len(text) / 2 and not _CONTROL.search(text):
            return Encoding(name)
    return None


def _utf8_with_stray_nul(head: bytes) -> Encoding | None:
    text = head.decode(errors="replace")[:-1]  # the last character may be cut through
    is_text = "\n" in text and "\ufffd" not in text and len(_CONTROL.findall(text)) <= 1 + len(text) // 1000
    return Encoding() if is_text else None


def _mostly_utf8(data: bytes) -> bool:
    """Legacy text seldom forms UTF-8 sequences by chance, so a few stray bytes do not outvote them."""
    try:
        data.decode()
    except UnicodeDecodeError:
        valid = data.decode(errors="ignore")
        characters = len(valid) - len(valid.encode("ascii", "ignore"))
        return characters >= len(data) - len(valid.encode())
    return True


def _declared(head: bytes) -> str | None:
    """The legacy encoding that the file names for itself, as Python, XML, HTML and CSS files can."""
    match = _DECLARATION.match(head[:1024])
    if not match:
        return None
    try:
        name = codecs.lookup(next(filter(None, match.groups())).decode()).name
        extends_ascii = _ASCII.decode(name) == _ASCII.decode() and b"\x1b$B\\u0041".decode(name) == "\x1b$B\\u0041"
    except (LookupError, ValueError):
        return None
    return name if extends_ascii and not name.startswith("utf") else None
