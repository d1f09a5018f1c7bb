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
    "path": "filepath file filename targetfile absolutepath notebookpath directory dir dirpath targetdirectory",
    "old_text": "oldstring oldstr old search find",
    "new_text": "newstring newstr new replace replacement inserttext",
    "replace_all": "allowmultiple",
    "content": "contents text filetext",
    "input": "patch patchtext diff chars stdin",
    "offset": "line lineoffset",
    "limit": "numlines nlines maxlines headlimit maxresults",
    "pattern": "query regex globpattern",
    "glob": "include filepattern includepattern",
    "ignore_case": "i caseinsensitive",
    "ignored": "noignore includeignored",
    "context": "c contextlines",
    "before": "b beforecontext",
    "after": "a aftercontext",
    "files_only": "l fileswithmatches namesonly",
    "only_matching": "o",
    "literal": "f fixedstrings",
    "command": "cmd",
    "background": "runinbackground isbackground",
    "unsandboxed": "dangerouslydisablesandbox withescalatedpermissions",
    "id": "jobid sessionid bashid shellid taskid",
    "wait": "timeout",
    "url": "uri link",
    "prompt": "task",
    "skill": "name command",
}
# Remarks that models add to any call, and that change nothing about it.
_REMARKS = {"description", "explanation", "reason", "justification", "thought", "n", "securityrisk", "summary"}
_MAY_BE_EMPTY = ("old_text", "new_text", "new_source")


def decoded(text: str, tool: str) -> ToolArguments:
    if tool == "apply_patch" and text.lstrip().lstrip('"').startswith("*** "):  # some models send the bare patch
        with suppress(ValueError):
            return {"input": json.loads(text)}
        return {"input": text}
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
    names = {other: name for name in properties for other in _OTHER_NAMES.get(name, "").split()}
    names |= {plain(name): name for name in properties}
    result: ToolArguments = {}
    for key, value in arguments.items():
        name = names.get(plain(key), key)
        if name != key and (name in result or arguments.get(name) is not None):
            name = key
        unset = value is None or (value == "" and name not in (*schema.get("required", ()), *_MAY_BE_EMPTY))
        if not unset and (name in properties or plain(name) not in _REMARKS):
            result[name] = coerced(value, properties.get(name, {}))
            if isinstance(result[name], list) and "properties" in (item := properties.get(name, {}).get("items", {})):
                result[name] = [normalized(each, item) if isinstance(each, dict) else each for each in result[name]]
    return result


def take(arguments: ToolArguments, *names: str) -> Any:
    """Removes the argument that has one of these plain names, and gives its value. A second one is left."""
    for key in [key for key in arguments if plain(key) in names]:
        if (value := arguments.pop(key)) is not None and value != "":
            return value
    return None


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


def plain(name: str) -> str:
    return name.lower().replace("_", "").replace("-", "")
