"""A git config file as lines that belong to keys, so that it can be edited without being reformatted."""

import re

ConfigKey = tuple[bytes, bytes]  # section, name

_SECTION = re.compile(rb'\s*\[\s*([\w.-]+)\s*("(?:[^"\\]|\\.)*")?\s*\]\s*')
_NAME = re.compile(rb"\s*([A-Za-z][\w-]*)")
_LOGICAL_LINE = re.compile(rb"(?:[^\\\n]|\\\r?\n|\\.?)*\n")
_HEADER, _REMARK = b"[", b"#"
WORKTREE: ConfigKey = b"core", b"worktree"


class Config:
    """The lines of one config file."""

    def __init__(self, content: bytes | None) -> None:
        self._lines: list[tuple[ConfigKey, bytes]] = []
        section = b""
        for line in _LOGICAL_LINE.findall(content.removesuffix(b"\n") + b"\n" if content else b""):
            if header := _SECTION.match(line):
                section = b" ".join(filter(None, (header[1].lower(), header[2])))
                self._lines.append(((section, _HEADER), header[0]))
                line = line[header.end() :]
            if line:
                name = _NAME.match(line)
                self._lines.append(((section, name[1].lower() if name else _REMARK), line))

    def keys(self) -> list[ConfigKey]:
        return list(dict.fromkeys(key for key, _ in self._lines if key[1] not in (_HEADER, _REMARK)))

    def lines(self, key: ConfigKey) -> list[bytes]:
        return [line for found, line in self._lines if found == key]

    def value(self, key: ConfigKey) -> bytes:
        return b"".join(self.lines(key)[-1:]).partition(b"=")[2].strip().strip(b'"')

    def put(self, key: ConfigKey, lines: list[bytes]) -> None:
        section = key[0]
        places = [n for n, (found, _) in enumerate(self._lines) if found == key]
        places = places or [n + 1 for n, (found, _) in enumerate(self._lines) if found[0] == section][-1:]
        if lines and not places:
            self._lines.append(((section, _HEADER), b"[%b]\n" % section))
        place = places[0] if places else len(self._lines)
        later = [row for row in self._lines[place:] if row[0] != key]
        self._lines = [*self._lines[:place], *((key, line) for line in lines), *later]
        if all(found[1] == _HEADER for found, _ in self._lines if found[0] == section):
            self._lines = [row for row in self._lines if row[0][0] != section]

    def to_bytes(self) -> bytes:
        return b"".join(line for _, line in self._lines)
