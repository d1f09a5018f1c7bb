"""`${NAME}` in the settings of a provider or an MCP server."""

import re
from collections.abc import Mapping

from unstep.core.errors import SettingsError
from unstep.core.text import one_line

_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")


def expand(text: str, values: Mapping[str, str]) -> str:
    """Raises `SettingsError` with a phrase, for the caller to say whose settings they are."""

    def value(match: re.Match[str]) -> str:
        name, default = match.groups()
        if name not in values and default is None:
            raise SettingsError(f"its settings use ${{{name}}}, which is not set")
        return values.get(name) or default or ""

    return _VARIABLE.sub(value, text)


def variables_in(text: str) -> list[str]:
    return [name for name, _ in _VARIABLE.findall(text)]


def expand_headers(headers: Mapping[str, str], values: Mapping[str, str]) -> dict[str, str]:
    expanded = {name: expand(text, values).strip() for name, text in headers.items()}
    for name, text in expanded.items():
        # The HTTP client's own complaint would quote the token.
        if not (_HEADER_NAME.fullmatch(name) and text.isascii() and text.isprintable()):
            raise SettingsError(f"its {one_line(name, 60)} header holds a character that HTTP does not allow")
    return expanded
