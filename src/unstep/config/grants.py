"""What sandboxed commands have been granted in a project: by its settings, and by answers of "always"."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from unstep.config.records import remembered_rules
from unstep.config.settings import Settings
from unstep.core.destinations import Destination, parse_grant

_GRANT = re.compile(r"(connect|writable)\((.+)\)", re.S)


def connect_rule(destination: Destination) -> str:
    return f"connect({destination})"


def writable_rule(folder: Path) -> str:
    return f"writable({folder})"


class Grants(NamedTuple):
    """All that a project's commands may do unasked, beyond the usual."""

    allow: tuple[str, ...]
    connect: tuple[Destination, ...]
    writable: tuple[Path, ...]


def grants(root: Path, settings: Settings) -> Grants:
    found = {"allow": [*settings.permissions.allow], "connect": [*settings.sandbox.connect]}
    found["writable"] = [*settings.sandbox.writable]
    for rule in remembered_rules(root):
        kind, subject = match.groups() if (match := _GRANT.fullmatch(rule)) else ("allow", rule)
        found[kind].append(subject)
    destinations = []
    for text in found["connect"]:
        with suppress(ValueError):  # the user is asked again
            grant = parse_grant(text)
            destinations.append(Destination(os.path.realpath(os.path.expanduser(text))) if text[0] in "/~" else grant)
    folders = (root / os.path.expanduser(folder) for folder in found["writable"])
    return Grants(tuple(found["allow"]), tuple(destinations), tuple(folders))
