"""Adds MCP servers to a settings file, and removes them."""

from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

from unstep.config.loading import editing
from unstep.config.sources import project_sources, user_settings_path, user_sources
from unstep.config.validation import Table
from unstep.core.errors import UsageError
from unstep.core.text import one_line


def add_server(path: Path, name: str, entry: Table) -> None:
    with editing(path) as document:
        servers = _servers(document)
        if name in servers:
            raise UsageError(f"{path} already has an MCP server {one_line(name, 60)}.", hint="Remove that one first.")
        servers[name] = entry


def remove_server(path: Path, name: str, root: Path) -> None:
    holders = [
        each.path for each in user_sources() + project_sources(root) if name in each.table.get("mcp_servers", {})
    ]
    if path not in holders:
        hint = "`agent mcp list` lists them."
        if holders:
            flags = "Leave out --project" if holders[0] == user_settings_path() else "Add --project"
            hint = f"It is in {holders[0]}. {'Remove it there' if holders[0].suffix == '.json' else flags}."
        raise UsageError(f"{path} has no MCP server {one_line(name, 60)}.", hint=hint)
    with editing(path) as document:
        del _servers(document)[name]


def _servers(document: MutableMapping[str, Any]) -> MutableMapping[str, Any]:
    import tomlkit

    key = "mcp_servers" if "mcp_servers" in document else "mcpServers"
    servers: MutableMapping[str, Any] = document.setdefault(key, tomlkit.table(is_super_table=True))
    return servers
