"""Tells the model at once when its change has broken a file's syntax."""

import ast
import json
import re
import sys
import warnings
from collections.abc import Callable
from typing import NamedTuple

from unstep.core.text import one_line, split_lines
from unstep.system.decoding import decode, is_binary
from unstep.tools.files.location import Location

MAX_BYTES = 2 << 20
MAX_YAML = 200_000  # characters; its parser is written in Python
_SOURCE = "<checked>"
# Dialects that the parsers do not know: JSON with comments, and templates.
_COMMENTED = re.compile(r"^\s*(//|/\*)|[,{\[]\s*(//|/\*)", re.MULTILINE)
_TEMPLATE = re.compile(r"(?<!\$)\{\{|\{%|<%")


class Fault(NamedTuple):
    """Why a text does not parse."""

    reason: str
    line: int | None


def _python(text: str) -> Fault | None:
    warnings.filterwarnings("ignore", module=_SOURCE)  # standard error may be the user's screen
    try:
        ast.parse(text, _SOURCE)
    except SyntaxError as error:
        return Fault(error.msg, error.lineno)
    return None


def _json(text: str) -> Fault | None:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return Fault(error.msg, error.lineno)
    return None


def _toml(text: str) -> Fault | None:
    import tomllib

    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        return Fault(str(error), None)
    return None


def _yaml(text: str) -> Fault | None:
    import yaml

    try:
        list(yaml.compose_all(text if len(text) <= MAX_YAML else "", yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        return Fault(str(error.problem), error.problem_mark.line + 1 if error.problem_mark else None)
    except yaml.YAMLError as error:
        return Fault(str(error), None)
    return None


_PYTHON = f"Python {sys.version_info.major}.{sys.version_info.minor}"  # the project's own may be newer
_LANGUAGES: dict[str, tuple[str, Callable[[str], Fault | None], re.Pattern[str] | None]] = {
    **dict.fromkeys((".py", ".pyi"), (_PYTHON, _python, None)),
    **dict.fromkeys((".json", ".ipynb"), ("JSON", _json, _COMMENTED)),
    ".toml": ("TOML", _toml, _TEMPLATE),
    **dict.fromkeys((".yaml", ".yml"), ("YAML", _yaml, _TEMPLATE)),
}


def new_fault(location: Location, old: bytes | None, new: bytes) -> str:
    """A note for the result. A file that did not parse before may be in a dialect, so nothing is said of it."""
    known = _LANGUAGES.get(location.path.suffix.lower())
    if not known or len(new) > MAX_BYTES or is_binary(new) or not (old or new.strip()):
        return ""
    language, check, dialect = known
    text = decode(new).text
    try:
        fault = check(text)
        if not fault or (check(decode(old).text) if old else dialect and dialect.search(text)):
            return ""
    except (ValueError, RecursionError, MemoryError):  # too deep or too large for the parser
        return ""
    lines = split_lines(text)
    line = min(fault.line or 0, len(lines))
    place = f", at line {line}: {one_line(lines[line - 1].strip(), 120)}" if line else ""
    return f"\n[{location.name} is saved, but does not parse as {language}: {one_line(fault.reason, 200)}{place}]"
