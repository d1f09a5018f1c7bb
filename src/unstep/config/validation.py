"""Checks a table against the settings' schema, and says what is wrong in the user's terms."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from unstep.config.settings import McpServer, ProviderSettings, Section, Settings
from unstep.core.errors import SettingsError
from unstep.core.text import one_line

Table = dict[str, Any]

_SERVER_KEYS = {*McpServer.model_fields, "serverUrl", "httpUrl", "transport"}
# Keys that other programs keep in a server's entry, and that come along when it is copied.
_FOREIGN_SERVER_KEYS = {"alwaysAllow", "autoApprove", "description", "envFile", "name", "timeout", "tools", "trust"}
_EXPECTED = {
    "tuple_type": 'should be a list, such as ["a", "b"]',
    "model_type": "should be a table",
    "dict_type": "should be a table",
    "string_type": "should be text in quotes",
    "missing": "is missing",
}


def checked(table: Table, path: Path) -> Table:
    """The keys that `table` sets, under their own names and with values of the right type."""
    version = table.get("version")
    if isinstance(version, int) and version > 1:
        raise SettingsError(f"{path} is for a newer Unstep (version {version}).", hint="Upgrade Unstep.")
    for key in ("mcpServers", "mcp_servers"):
        if isinstance(table.get(key), dict):
            table = {**table, key: {name: _usual(entry, _FOREIGN_SERVER_KEYS) for name, entry in table[key].items()}}
    try:
        return Settings.model_validate(table).model_dump(exclude_unset=True)
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise _explained(problems[0], path) from None


def checked_server(name: str, entry: object, path: Path) -> Table:
    """One entry of a file that other programs share, whose unknown keys are theirs."""
    unknown = set(entry) - _SERVER_KEYS - {"enabled"} if isinstance(entry, dict) else set()
    server: Table = checked({"mcpServers": {name: _usual(entry, unknown)}}, path)["mcp_servers"][name]
    return server


def _usual(entry: object, dropped: set[str]) -> object:
    if not isinstance(entry, dict):
        return entry
    entry = {key: value for key, value in entry.items() if key not in dropped and value is not None}
    if entry.pop("enabled", True) is False:
        entry["disabled"] = True
    return entry


def _explained(problem: ErrorDetails, path: Path) -> SettingsError:
    location = [part for part in problem["loc"] if part != "[key]"]  # pydantic's mark for a bad name in a table
    key = one_line("".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).lstrip("."), 120)
    if problem["type"] == "extra_forbidden":
        return SettingsError(f"{path}: there is no setting {key}.", hint=_key_hint(location))
    expected = _EXPECTED.get(problem["type"]) or problem["msg"].removeprefix("Input ").removeprefix("Value error, ")
    hint = "Add it." if problem["type"] == "missing" else "Correct it, or remove it."
    if problem["type"] == "literal_error":
        choices = [choice.strip("',") for choice in expected.split() if choice.startswith("'")]
        if nearest := get_close_matches(str(problem["input"]).lower(), choices, 1):
            hint = f'Did you mean "{nearest[0]}"?'
    return SettingsError(f"{path}: {key} {expected}.", hint=hint)


def _key_hint(location: Sequence[str | int]) -> str:
    *parents, name = map(str, location)
    is_key = name.lower() == "key" or name.lower().replace("-", "_").endswith(("api_key", "apikey"))
    if is_key and not parents:
        return "Keys are not kept in settings: set UNSTEP_API_KEY or the provider's own variable."
    if is_key and parents[0] == "providers":
        return "Keys are not kept in settings: give key_env or key_command, or run /login."
    section: type[Section] = Settings
    for parent in parents:
        section = _subsections(section).get(parent, section)
    siblings = _keys(section)
    elsewhere = [full for full in _all_keys(Settings) if full.rpartition(".")[2] == name]
    if elsewhere and name not in siblings:
        table = elsewhere[0].rpartition(".")[0]
        return f"{name} belongs under [{table}]." if table else f"{name} belongs at the top, before any [table]."
    transposed = [key for key in siblings if sorted(key) == sorted(name.lower())]
    if nearest := transposed or get_close_matches(name.lower(), siblings, 1, cutoff=0.55):
        return f"Did you mean {nearest[0]}?"
    return f"The keys there are {', '.join(siblings)}."


def _keys(section: type[Section]) -> list[str]:
    return [field.alias or name for name, field in section.model_fields.items()]


def _subsections(section: type[Section]) -> dict[str, type[Section]]:
    return {
        key: kind
        for name, field in section.model_fields.items()
        for kind in (field.annotation, *get_args(field.annotation))
        if isinstance(kind, type) and issubclass(kind, Section)
        for key in (name, field.alias or name)
    }


def _all_keys(section: type[Section]) -> Iterator[str]:
    """Those of the top level and of the plain tables."""
    yield from _keys(section)
    for name, subsection in _subsections(section).items():
        if subsection not in (McpServer, ProviderSettings):
            yield from (f"{name}.{key}" for key in _keys(subsection))
