"""A server's settings, with `${NAME}` filled in."""

import os
from collections.abc import Mapping
from pathlib import Path

from unstep.config.settings import McpServer
from unstep.config.variables import expand, expand_headers


def expanded(server: McpServer, root: Path, env: Mapping[str, str]) -> McpServer:
    values = {"workspaceFolder": str(root), "CLAUDE_PROJECT_DIR": str(root), **env}

    def filled(text: str | None) -> str:
        return expand(text or "", values)

    return server.model_copy(
        update={
            "command": os.path.expanduser(filled(server.command)),
            "args": tuple(map(filled, server.args)),
            "env": {name: filled(text) for name, text in server.env.items()},
            "cwd": str(root / os.path.expanduser(filled(server.cwd))),
            "url": filled(server.url),
            "headers": expand_headers(server.headers, values),
            "client_id": filled(server.client_id) or None,
            "client_secret": filled(server.client_secret) or None,
        }
    )
