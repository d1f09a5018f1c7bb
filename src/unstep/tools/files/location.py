"""From the path that the model wrote to the file that holds the bytes."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice, takewhile
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field

from unstep.core.errors import ToolError
from unstep.core.text import listed, one_line
from unstep.tools.workspace import Workspace

_MAX_LINKS = 40
_LOOK_FOR_IT = "Find the file with glob, or its text with grep."
_SPECIAL = {stat.S_IFDIR: "a folder", stat.S_IFIFO: "a named pipe", stat.S_IFSOCK: "a socket"}


def usable(path: str) -> str:
    if not path or len(path) > 4096 or b"\0" in os.fsencode(path):
        raise ValueError("is not a usable path")
    return path


PathText = Annotated[str, AfterValidator(usable)]
FilePath = Annotated[PathText, Field(description="From the working directory")]


class Location(NamedTuple):
    """One path under its three names."""

    name: str  # for messages
    path: Path  # as the model sees it, with symlinks followed
    disk: Path


def locate(workspace: Workspace, path: str) -> Location:
    """Follows symlinks one at a time, each through the stage, so that none leads back to the real project."""
    asked = workspace.resolve(path)
    real_root = Path(os.path.realpath(workspace.root))
    current, pending, links = Path(), list(reversed(asked.parts)), 0
    while pending:
        part = pending.pop()
        current = current.parent if part == ".." else current / part
        if current in (real_root, workspace.stage):
            current = workspace.root
        elif current not in (workspace.root, *workspace.root.parents) and os.path.islink(workspace.on_disk(current)):
            if (links := links + 1) > _MAX_LINKS:
                raise ToolError(f"{one_line(path)} is a loop of symlinks.")
            pending += reversed(Path(os.readlink(workspace.on_disk(current))).parts)
            current = current.parent
    # Away from the top, a relative path could be read in two ways.
    name = path if workspace.cwd == workspace.root else os.path.normpath(asked)
    return Location(one_line(name), current, workspace.on_disk(current))


def written_paths(workspace: Workspace, path: Path) -> set[str]:
    """The real paths that writing or removing a file can change: it, the link that leads to it, and missing folders."""
    link = locate(workspace, str(path.parent)).disk / path.name
    files = [link.parent.resolve() / link.name, locate(workspace, str(path)).disk.resolve()]
    return {str(each) for file in files for each in (file, *takewhile(lambda up: not up.is_dir(), file.parents))}


@contextmanager
def explained(action: str, location: Location) -> Iterator[None]:
    """Turns what the system refuses into an error for the model."""
    try:
        yield
    except OSError as error:
        raise ToolError(f"Cannot {action} {location.name}: {error.strerror or error}.") from error


def regular_size(location: Location) -> int | None:
    """None if there is no such file. Anything that could block when opened is refused."""
    try:
        status = location.disk.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        kind = _SPECIAL.get(stat.S_IFMT(status.st_mode), "a device")
        raise ToolError(f"{location.name} is {kind}, not a file.", hint="To delete or move it, call bash.")
    return status.st_size


def missing(workspace: Workspace, location: Location, otherwise: str = _LOOK_FOR_IT) -> ToolError:
    """Names what is most like the first part of the path that does not exist."""
    absent = location.path
    while absent != absent.parent and not os.path.exists(workspace.on_disk(absent.parent)):
        absent = absent.parent
    try:
        with os.scandir(workspace.on_disk(absent.parent)) as entries:
            names = {entry.name.lower(): entry.name for entry in islice(entries, 5000)}
    except OSError:
        names = {}
    rest = location.path.relative_to(absent)
    near = [absent.parent / names[name] / rest for name in get_close_matches(absent.name.lower(), names, 3, 0.7)]
    if absent.is_relative_to(workspace.cwd):  # the model may have forgotten that it changed folder
        near.insert(0, workspace.root / location.path.relative_to(workspace.cwd))
    found = [shown(workspace, path) for path in near if os.path.exists(workspace.on_disk(path))]
    found = found or own_files_like(workspace, location.path)
    start = "" if workspace.cwd == workspace.root else f"Paths start from {one_line(str(workspace.cwd))}. "
    hint = f"Did you mean {listed(found)}?" if found else f"{start}{otherwise}"
    return ToolError(f"{location.name} does not exist.", hint=hint)


def own_files_like(workspace: Workspace, path: Path) -> list[str]:
    """What the path would name if its start were wrong, as that of a guessed or miscopied absolute path is."""
    endings = (workspace.root.joinpath(*path.parts[start:]) for start in range(1, len(path.parts)))
    return [shown(workspace, ending) for ending in endings if os.path.exists(workspace.on_disk(ending))][:1]


def shown(workspace: Workspace, path: Path) -> str:
    """The path as the model can pass it back."""
    return (path.relative_to(workspace.cwd) if path.is_relative_to(workspace.cwd) else path).as_posix()
