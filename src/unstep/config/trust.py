"""What a project's own files may set before the user trusts them, and the record of that trust."""

import json
import shlex
from collections.abc import Callable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from unstep.config.records import read_record, write_record
from unstep.config.settings import Settings
from unstep.config.sources import Source, project_sources
from unstep.config.validation import Table
from unstep.core.text import one_line
from unstep.system.identity import project_folder

_SERVER_EXTRAS = ("env", "cwd", "headers", "client_id", "client_secret")

Tightens = Callable[[Any, Any], bool]  # the project's value, the user's value


class Withheld(NamedTuple):
    """Something that an untrusted project asked for and did not get."""

    key: str
    text: str


def _always(new: Any, old: Any) -> bool:
    return True


def _lower(new: Any, old: Any) -> bool:
    return old is None or bool(new <= old)


def _higher(new: Any, old: Any) -> bool:
    return bool(new >= old)


# Any key that is not here needs trust, so a new setting is safe by default.
_TIGHTENS: dict[str, Tightens] = {
    "notify": _always,
    "permissions.ask": _always,
    "permissions.deny": _always,
    "mode": lambda new, old: old == "auto" or new == "plan",
    "web_search": _lower,
    "max_steps": _lower,
    "max_cost": _lower,
    "sandbox.backend": lambda new, old: old == "off",
    "snapshots.max_file_mb": _higher,
    "snapshots.max_ignored_mb": _higher,
    "snapshots.max_files": _higher,
    "snapshots.keep_days": _higher,
    "snapshots.max_store_gb": _higher,
    "snapshots.repository_refs": _lower,
    "snapshots.journal": _lower,
}


def trust(root: Path) -> None:
    """Trust the project's files as they are now."""
    write_record(_path(root), tuple(source.digest for source in project_sources(root)))


def distrust(root: Path) -> None:
    write_record(_path(root), ())


def is_trusted(root: Path, source: Source) -> bool:
    return source.digest in read_record(_path(root))


def restricted(table: Table, current: Settings, prefix: str = "") -> tuple[Table, list[Withheld]]:
    """The part of an untrusted table that only tightens `current`, and a line for each thing left out."""
    kept: Table = {}
    withheld: list[Withheld] = []
    for name, value in table.items():
        key = prefix + name
        old = attrgetter(key)(current)
        if key == "mcp_servers":
            withheld += (Withheld(key, line) for line in _server_lines(value))
        elif key == "providers":
            withheld += (Withheld(key, one_line(f"provider {each}: {_shown(value[each])}")) for each in value)
        elif isinstance(value, dict):
            kept[name], lines = restricted(value, current, f"{key}.")
            withheld += lines
        elif key in _TIGHTENS and _TIGHTENS[key](value, old):
            kept[name] = value
        elif value != old and value != ():
            withheld.append(Withheld(key, one_line(f"{key} = {_shown(value)}")))
    return kept, withheld


def _server_lines(servers: Table) -> Iterator[str]:
    """These are what the user judges a project by, so they hold everything that decides what runs, uncut."""
    for name, server in servers.items():
        if not server.get("disabled"):
            address = server.get("url") or shlex.join([server["command"], *server.get("args", ())])
            extras = "".join(f", {key} = {_shown(server[key])}" for key in _SERVER_EXTRAS if server.get(key))
            yield one_line(f"MCP server {name}: {address}{extras}")


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _path(root: Path) -> Path:
    return project_folder(root) / "trusted.json"
