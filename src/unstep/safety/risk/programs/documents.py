"""Reads a project's manifests, which may hold anything."""

import json
from typing import Any

from unstep.safety.risk.programs.call import Call


def as_table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def json_table(call: Call, path: str | None) -> dict[str, Any]:
    try:
        return as_table(json.loads(call.text_of(path) or "")) if path else {}
    except ValueError:
        return {}
