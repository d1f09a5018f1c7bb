"""Merges the user's settings with the project's, and saves the user's."""

import os
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from unstep.config.records import saving
from unstep.config.settings import Settings
from unstep.config.sources import parse_toml, project_sources, read_settings_text, user_settings_path, user_sources
from unstep.config.trust import Withheld, is_trusted, restricted
from unstep.config.validation import Table
from unstep.system.files import write_atomically


class Loaded(NamedTuple):
    """The settings in force, and what was left out of them."""

    settings: Settings
    withheld: tuple[Withheld, ...] = ()
    files: tuple[Path, ...] = ()
    warnings: tuple[str, ...] = ()  # faults in .mcp.json, which cost only its servers


def load_settings(root: Path | None) -> Loaded:
    """With no `root`, the user's settings alone."""
    user, project = user_sources(), project_sources(root) if root else []
    table = user[0].table if user else {}
    withheld: list[Withheld] = []
    for source in project:
        granted = source.table
        if root and not is_trusted(root, source):
            granted, lines = restricted(source.table, _settings(table))
            withheld += lines
        table = _merged(table, granted)
    warnings = tuple(warning for source in project for warning in source.warnings)
    return Loaded(_settings(table), tuple(withheld), tuple(source.path for source in user + project), warnings)


def save_user_settings(**values: object) -> None:
    """Set top-level keys, or remove those given as None. Comments and layout stay."""
    with editing(user_settings_path()) as document:
        for key, value in values.items():
            if value is None:
                document.pop(key, None)
            else:
                document[key] = value


def save_provider_header(provider: str, name: str, value: str) -> None:
    with editing(user_settings_path()) as document:
        document.setdefault("providers", {}).setdefault(provider, {}).setdefault("headers", {})[name] = value


@contextmanager
def editing(path: Path) -> Iterator[MutableMapping[str, Any]]:
    """A settings file as a document. It is saved, with its comments and layout, only if it is still valid."""
    import tomlkit

    text = read_settings_text(path) if os.path.exists(path) else ""
    parse_toml(text, path)
    document = tomlkit.parse(text)
    yield document
    text = tomlkit.dumps(document)
    parse_toml(text, path)
    with saving(path):
        write_atomically(path, text.encode())


def _settings(table: Table) -> Settings:
    return Settings.model_validate(table) if table else Settings.model_construct()


def _merged(base: Table, over: Table) -> Table:
    """Lists add up, tables merge, and a server, a provider or a plain value replaces the one of its name."""
    merged = dict(base)
    for key, value in over.items():
        if key in ("mcp_servers", "providers"):
            merged[key] = {**base.get(key, {}), **value}
        elif isinstance(value, dict):
            merged[key] = _merged(base.get(key, {}), value)
        elif isinstance(value, tuple):
            earlier = base.get(key, ())
            merged[key] = (*earlier, *(item for item in value if item not in earlier))
        else:
            merged[key] = value
    return merged
