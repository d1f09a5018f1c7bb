"""The lists that Unstep keeps for each project, outside it: what is trusted, and what is always allowed."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from unstep.core.errors import SettingsError
from unstep.system.files import write_atomically
from unstep.system.folders import make_private
from unstep.system.identity import project_folder
from unstep.system.locks import Lock

VERSION = 1


def read_record(path: Path) -> tuple[str, ...]:
    """A stored list. A damaged one is empty, which only ever means that the user is asked again."""
    try:
        record = json.loads(path.read_bytes())
        if record["version"] > VERSION:
            raise SettingsError(f"{path} was written by a newer Unstep.", hint="Upgrade Unstep, or delete the file.")
        return tuple(item for item in record["items"] if isinstance(item, str))
    except (OSError, ValueError, KeyError, TypeError):
        return ()


def write_record(path: Path, items: tuple[str, ...]) -> None:
    with saving(path):
        write_atomically(path, json.dumps({"version": VERSION, "items": items}, indent=2).encode() + b"\n")


@contextmanager
def saving(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot save {path}: {error.strerror or error}. It is unchanged."
        raise SettingsError(message, hint="Check the folder's permissions and free space.") from error


def remembered_rules(root: Path) -> tuple[str, ...]:
    """The allow rules that the user has answered "always" to."""
    return read_record(project_folder(root) / "allowed.json")


def remember(root: Path, rules: Iterable[str] = (), *, forget: Collection[str] = ()) -> None:
    path = project_folder(root) / "allowed.json"
    with saving(path), Lock(make_private(path.parent) / f"{path.name}.lock"):  # another session may be adding one
        kept = (rule for rule in (*remembered_rules(root), *rules) if rule not in forget)
        write_record(path, tuple(dict.fromkeys(kept)))
