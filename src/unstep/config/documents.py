"""Finds and reads the small files that people write for the agent, however their editor saved them."""

import os
import re
import stat
from pathlib import Path
from typing import NamedTuple

from unstep.system.decoding import NOT_TEXT, decode, is_binary
from unstep.system.folders import config_folder

MAX_BYTES = 1 << 20
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)


def read_document(path: Path, *, whole: bool = True) -> str:
    """The text, with LF line ends. Raises `OSError` for anything but a text file, or a large one if `whole`."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise OSError(0, "it is not a regular file")
    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
    if whole and len(data) > MAX_BYTES:
        raise OSError(0, "it is over 1 MB")
    if is_binary(data):
        raise OSError(0, f"it is {NOT_TEXT}")
    return re.sub(r"\r\n?", "\n", decode(data).text).removesuffix("\x1a")


def read_markdown(path: Path, within: Path | None) -> str:
    """The text, or nothing if it is unreadable or a link out of `within`: a clone must not send the user's files."""
    try:
        return read_document(path, whole=False) if os.path.exists(path) and stays_within(path, within) else ""
    except OSError:
        return ""


def stays_within(path: Path, folder: Path | None) -> bool:
    return folder is None or Path(os.path.realpath(path)).is_relative_to(os.path.realpath(folder))


def split_front_matter(text: str) -> tuple[dict[str, str], str]:
    """The YAML header's text fields, each on one line, and the body."""
    match = _FRONT_MATTER.match(text)
    if not match:
        return {}, text.strip()
    return {key: " ".join(value.split()) for key, value in _fields(match[1]).items()}, text[match.end() :].strip()


def _fields(header: str) -> dict[str, str]:
    import yaml

    # Plain lines stand in where YAML refuses, as it does the common `description: Use when: …`.
    fields = dict(re.findall(r"^([\w-]+):[ \t]*(.*)$", header, re.MULTILINE))
    try:
        parsed = yaml.load(header, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError):
        return fields
    if isinstance(parsed, dict):
        fields.update((key, value) for key, value in parsed.items() if isinstance(value, str))
    return fields


class SearchFolder(NamedTuple):
    """Where skills or custom commands are looked for."""

    folder: Path
    within: Path | None  # the project, which a link in its own folders may not leave


def search_folders(root: Path, kind: str) -> list[SearchFolder]:
    """The project's folders, then the user's. The first to hold a name wins."""
    project = [SearchFolder(root / name / kind, root) for name in (".unstep", ".agents", ".claude")]
    user = [
        SearchFolder(base / kind, None) for base in (config_folder(), Path.home() / ".agents", Path.home() / ".claude")
    ]
    return project + user
