"""Lists what runs unasked in a project, and adds and removes what can be."""

import os
from argparse import Namespace
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from unstep.config.grants import connect_rule, writable_rule
from unstep.config.loading import editing, load_settings
from unstep.config.records import remember, remembered_rules
from unstep.config.sources import user_settings_path
from unstep.core.destinations import parse_grant
from unstep.core.errors import UsageError
from unstep.core.text import counted
from unstep.history.project import Project
from unstep.safety.known_paths import is_too_broad

ALWAYS, USER, PROJECT = "always, in this project", "your settings", "the project's settings"
_LISTS = ("permissions.allow", "permissions.ask", "permissions.deny", "sandbox.connect", "sandbox.writable")


class Permission(NamedTuple):
    """One rule or grant."""

    setting: str  # empty for an answer of "always"
    text: str
    origin: str

    def __str__(self) -> str:
        return f"{self.setting.partition('.')[2] or 'allow'} {self.text}"


def listing(project: Project) -> list[Permission]:
    found = [Permission("", rule, ALWAYS) for rule in remembered_rules(project.root)]
    users = load_settings(None).settings
    for setting in _LISTS:
        own, every = (attrgetter(setting)(settings) for settings in (users, project.settings))
        found += [Permission(setting, text, USER if text in own else PROJECT) for text in every]
    return found


def change(project: Project, given: Namespace) -> str:
    """Says what it did."""
    if given.action == "grant":
        rule = _rule_for(project.root, given.subject)
        remember(project.root, [rule])
        return f"Granted in this project: {rule}."
    every = listing(project)
    numbers = {str(number): each for number, each in enumerate(every, 1)}
    chosen = numbers.get(given.subject) or next((each for each in every if each.text == given.subject), None)
    if chosen is None:
        raise UsageError("Name an entry by its number.", hint=f"The list has {counted(len(every), 'line')}.")
    if chosen.origin == PROJECT:
        raise UsageError(f"“{chosen}” is in the project's settings.", hint="Edit .unstep/settings.toml.")
    if chosen.setting:
        section, _, key = chosen.setting.partition(".")
        with editing(user_settings_path()) as document:
            document[section][key] = [text for text in document[section][key] if text.strip() != chosen.text]
        project.settings = load_settings(project.root).settings
    else:
        remember(project.root, forget=[chosen.text])
    return f"Removed: {chosen}."


def _rule_for(root: Path, subject: str | None) -> str:
    path = (root / os.path.expanduser(subject or "")).resolve()
    if subject and path.is_dir():
        if is_too_broad(path, root, os.environ):
            raise UsageError(f"{path} is too much to open up.", hint="Name the one folder that commands write in.")
        return writable_rule(path)
    try:
        return connect_rule(parse_grant(subject or ""))
    except ValueError as error:
        raise UsageError(f"That is no folder, and a destination {error}.") from error
