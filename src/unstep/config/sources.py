"""Reads each file that holds settings into a checked table."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from unstep.config.documents import read_document
from unstep.config.validation import Table, checked, checked_server
from unstep.core.errors import SettingsError
from unstep.core.text import one_line
from unstep.system.folders import config_folder

_JSON_STRING = r'("(?:[^"\\]|\\.)*")'
_JSON_COMMENT = re.compile(_JSON_STRING + r"|//[^\n]*|/\*.*?\*/", re.DOTALL)
_JSON_LAST_COMMA = re.compile(_JSON_STRING + r"|,(?=\s*[}\]])")


class Source(NamedTuple):
    """One file that holds settings."""

    path: Path
    table: Table  # only what the file sets
    warnings: tuple[str, ...] = ()

    @property
    def digest(self) -> str:
        """Follows what the file means, so that a new comment or other line ends do not change it."""
        return hashlib.sha256(json.dumps(self.table, sort_keys=True).encode()).hexdigest()


def user_settings_path() -> Path:
    return config_folder() / "settings.toml"


def project_settings_path(root: Path) -> Path:
    return root / ".unstep" / "settings.toml"


def user_sources() -> list[Source]:
    path = user_settings_path()
    return [_toml_source(path)] if os.path.exists(path) else []


def project_sources(root: Path) -> list[Source]:
    """In rising order of precedence."""
    readers = {root / ".mcp.json": _servers_source, project_settings_path(root): _toml_source}
    return [read(path) for path, read in readers.items() if os.path.exists(path)]


def read_settings_text(path: Path) -> str:
    try:
        return read_document(path)
    except OSError as error:
        raise SettingsError(f"Cannot read {path}: {error.strerror}.", hint="Fix it or remove it.") from error


def parse_toml(text: str, path: Path) -> Table:
    import tomllib

    try:
        return checked(tomllib.loads(text), path)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}.", hint=_syntax_hint(text, str(error))) from error


def _toml_source(path: Path) -> Source:
    return Source(path, parse_toml(read_settings_text(path), path))


def _syntax_hint(text: str, error: str) -> str:
    number = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(number[1]) - 1] if number else text.rstrip().rpartition("\n")[2]
    if re.search("[“”‘’]", line):
        return "Use straight quotes there, not curly ones."
    if odd := re.search(r"[^\S \t]|[\u200b\ufeff]", line):
        return f"Remove the invisible character U+{ord(odd[0]):04X} there."
    if "\\" in line:
        return "Put text that holds backslashes in 'single quotes'."
    return 'A setting is written key = "text", key = 12, key = true or key = ["a", "b"].'


def _servers_source(path: Path) -> Source:
    """Other programs read .mcp.json too, so a fault in it costs only the servers concerned."""
    try:
        entries = _server_entries(path)
    except SettingsError as error:
        return Source(path, {}, (f"{error.message} Its servers are left out.",))
    servers, warnings = {}, []
    for name, entry in entries.items():
        try:
            servers[name] = checked_server(name, entry, path)
        except SettingsError as error:
            warnings.append(f"{error.message} That server is left out.")
    return Source(path, {"mcp_servers": servers} if servers else {}, tuple(warnings))


def _server_entries(path: Path) -> dict[str, Any]:
    text = _JSON_COMMENT.sub(lambda match: match[1] or "\n" * match[0].count("\n"), read_settings_text(path))
    try:
        document = json.loads(_JSON_LAST_COMMA.sub(r"\1", text).strip(" ") if text.strip() else "{}")
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid JSON: {one_line(str(error))}.") from error
    if isinstance(document, dict):
        document = document.get("mcpServers", document.get("servers", document))
    if not isinstance(document, dict):
        raise SettingsError(f'{path} should hold {{"mcpServers": {{"NAME": {{"command": …}}}}}}.')
    return document
