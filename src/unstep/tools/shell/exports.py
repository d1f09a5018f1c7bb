"""Variables that one command exports and later ones get.

They are set inside each new shell, never in its environment: that decides which bash runs and what the sandbox lets
it write, and hooks and servers get it too.
"""

import os
import re
import shlex

from unstep.core.effects import Exports

MOST_CHARACTERS = 100_000  # no program starts at all once the environment is too large
_SHELLS_OWN = re.compile(r"_|PWD|OLDPWD|SHLVL|SHELLOPTS|BASHOPTS|PS[0-4]|LINES|COLUMNS|PIPESTATUS|__unstep_.*")
_DECLARATION = re.compile(
    rb"""^(?:declare -\w+|export) (\w+)=(?:"((?:[^"\\]|\\.)*)"|\$'((?:[^'\\]|\\.)*)')$""", re.M | re.S
)
_LETTERS = dict(zip(b"abEefnrtv", b"\a\b\x1b\x1b\f\n\r\t\v", strict=True))
_EXPORT = "export {0}={1} 2>/dev/null || export {0}"  # some, such as UID, are read-only
# The function that `activate` defined has gone with its shell.
_DEACTIVATE = """deactivate() {
    local own rest=":$PATH:"
    for own in ":$VIRTUAL_ENV/bin:" ":$VIRTUAL_ENV/Scripts:"; do rest=${rest/"$own"/:}; done
    rest=${rest#:}; PATH=${rest%:}; unset VIRTUAL_ENV VIRTUAL_ENV_PROMPT
}"""


def as_script(exports: Exports) -> str:
    lines = [
        f"unset {name}" if value is None else _EXPORT.format(name, shlex.quote(value))
        for name, value in exports.items()
    ]
    return "\n".join(lines + [_DEACTIVATE] * bool(exports.get("VIRTUAL_ENV")))


def difference(before: bytes, after: bytes) -> tuple[dict[str, str | None], list[str]]:
    """What differs between two outputs of `export -p`, and the names that there is no room for."""
    if before == after:
        return {}, []
    old, new = _parsed(before), _parsed(after)
    names = (name for name in old.keys() | new.keys() if old.get(name) != new.get(name))
    changed = {name: new.get(name) for name in sorted(names) if not _SHELLS_OWN.fullmatch(name)}
    dropped = []
    while sum(len(os.fsencode(value or "")) for value in changed.values()) > MOST_CHARACTERS:
        dropped.append(max(changed, key=lambda name: len(changed[name] or "")))
        del changed[dropped[-1]]
    return changed, dropped


def _parsed(listing: bytes) -> dict[str, str]:
    values = {}
    for name, quoted, escaped in _DECLARATION.findall(listing):
        value = re.sub(rb"\\([0-7]{1,3}|.)", _unescaped, escaped) or re.sub(rb'\\([$`"\\])', rb"\1", quoted)
        values[name.decode()] = os.fsdecode(value)
    return values


def _unescaped(match: re.Match[bytes]) -> bytes:
    return bytes([int(match[1], 8) & 0xFF if match[1].isdigit() else _LETTERS.get(match[1][0], match[1][0])])
