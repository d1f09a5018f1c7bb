"""Reads a call's arguments: forgiving about their form, never guessing at their meaning."""

import json
from contextlib import suppress
from typing import Any

from unstep.core.errors import ToolError
from unstep.core.text import one_line
from unstep.tools.schemas import Schema

ToolArguments = dict[str, Any]

# What other agents call the same argument, which models have learned. Compared without case, `_` or `-`.
_OTHER_NAMES = {
    "path": ("filepath", "file", "filename", "targetfile", "absolutepath", "directory", "dir", "dirpath"),
    "old_text": ("oldstring", "oldstr", "old", "search", "find"),
    "new_text": ("newstring", "newstr", "new", "replace", "replacement"),
    "content": ("contents", "text", "filetext"),
    "offset": ("startline", "linestart", "line", "start"),
    "limit": ("numlines", "nlines", "maxlines", "headlimit", "maxresults"),
    "pattern": ("query", "regex", "globpattern"),
    "glob": ("include", "filepattern", "includepattern"),
    "ignore_case": ("i", "caseinsensitive"),
    "context": ("c", "contextlines"),
    "command": ("cmd",),
    "background": ("runinbackground", "isbackground"),
    "url": ("uri", "link"),
    "skill": ("name",),
}
# Remarks that models add to any call, and that change nothing about it.
_REMARKS = {"description", "explanation", "reason", "justification", "thought", "n"}


def decoded(text: str, tool: str) -> ToolArguments:
    try:
        value = json.loads(text) if text.strip() else None
        if isinstance(value, str):  # encoded twice
            value = json.loads(value)
    except (ValueError, RecursionError) as error:
        message = f"The arguments of {tool} are not valid JSON ({error}), so it did not run."
        raise ToolError(message, hint="Send the call again.") from None
    if value is None or value == []:
        return {}
    if not isinstance(value, dict):
        raise ToolError(f"The arguments of {tool} must be a JSON object.")
    return value


def normalized(arguments: ToolArguments, schema: Schema) -> ToolArguments:
    """Under the schema's names, without nulls and remarks. Names that it does not know stay, to be refused."""
    properties = schema["properties"]
    names = {other: name for name in properties for other in _OTHER_NAMES.get(name, ())}
    names |= {_plain(name): name for name in properties}
    result: ToolArguments = {}
    for key, value in arguments.items():
        name = names.get(_plain(key), key)
        if name != key and (name in result or arguments.get(name) is not None):
            name = key
        unset = value is None or (value == "" and name not in schema.get("required", ()))
        if not unset and (name in properties or _plain(name) not in _REMARKS):
            result[name] = coerced(value, properties.get(name, {}))
    return result


def coerced(value: object, schema: Schema) -> object:
    """Takes off or puts on quotes, where that gives the type that the schema names."""
    types = {"integer": (int,), "number": (int, float), "boolean": (bool,), "array": (list,), "object": (dict,)}
    kind = str(schema.get("type"))
    if kind == "string" and type(value) is int:
        return str(value)
    if isinstance(value, str) and kind in types:
        with suppress(ValueError, RecursionError):
            if type(inner := json.loads(value)) in types[kind]:
                return inner
    return value


def titled(arguments: ToolArguments) -> str:
    """Short values first, so that a path is not pushed out of sight by a file's contents."""
    pairs = [f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in arguments.items()]
    return " ".join(one_line(pair, 2000) for pair in sorted(pairs, key=lambda pair: len(pair) > 80))


def _plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")
