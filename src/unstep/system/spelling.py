"""When two spellings are one path. Most Macs and Windows ignore case, and a Mac ignores Unicode form as well.

Imports only the standard library.
"""

import os
import re
import sys
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

Fold = Callable[[str], str]


def folded(path: str) -> str:
    """The same for any two spellings that some volume takes for one."""
    return _one_form(path).casefold().replace(os.sep, "/")


def _one_form(path: str) -> str:
    return path if path.isascii() else unicodedata.normalize("NFC", path)


def folding(folder: Path) -> Fold | None:
    """What that folder's volume makes of names. None if it takes each as it is. It writes nothing to find out."""
    if _ignores_case(folder):
        return str.casefold if sys.platform == "win32" else folded
    return _one_form if sys.platform == "darwin" else None


def _ignores_case(folder: Path) -> bool:
    with suppress(OSError), os.scandir(folder) as entries:
        for name in (entry.name for entry in islice(entries, 20) if entry.name.isascii()):
            if name != name.swapcase():
                return _is_alias(str(folder), name.swapcase())
    return folder != folder.parent and _ignores_case(folder.parent)


def _is_alias(folder: str, name: str) -> bool:
    return os.path.lexists(f"{folder}/{name}") and name not in os.listdir(f"{folder}/")


def spelled_name(folder: str, name: str) -> str:
    """As the folder lists it, if it is there."""
    if sys.platform == "win32":  # which also has short names, and takes `a.` and `a::$DATA` for `a`
        name = name.partition(":")[0].rstrip(". ") or name
    elif name.isascii() and not os.path.lexists(f"{folder}/{name.swapcase()}"):
        return name
    with suppress(OSError, ValueError):
        info, names = os.lstat(f"{folder}/{name}"), os.listdir(f"{folder}/")
        if name not in names:
            alike = [each for each in names if folded(each) == folded(name)]
            return next((each for each in alike or names if os.path.samestat(os.lstat(f"{folder}/{each}"), info)), name)
    return name


def real_path(path: str | Path) -> Path:
    """With no symlink in it, and each name as its folder lists it."""
    anchor, *names = Path(os.path.realpath(path)).parts
    found = Path(anchor.upper() if len(anchor) == len("C:\\") else anchor)
    for name in names:
        found /= spelled_name(str(found), name)
    return found


def from_git_bash(path: str, temporary: str) -> str:
    """A path as Windows knows it. Git Bash also says `/c/…` and `/tmp`."""
    path = re.sub(r"^[\\/]{2}[?.][\\/](?=\w:)", "", path)
    if drive := re.match(r"(?:/cygdrive)?/([a-zA-Z])(?:/|$)|([a-zA-Z]):(?:[\\/]|$)", path):
        return f"{(drive[1] or drive[2]).upper()}:/{path[drive.end() :]}"
    return re.sub(r"^/tmp(?=/|$)", lambda _: temporary, path)


def native(path: str) -> str:
    """For a path that a command or a model wrote."""
    if sys.platform == "win32":
        import tempfile

        return from_git_bash(path, tempfile.gettempdir())
    return path
