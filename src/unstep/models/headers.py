"""The headers that the user adds to a provider's requests."""

import os
import re

from unstep.config.variables import expand_headers, variables_in
from unstep.core.errors import ModelError, SettingsError
from unstep.models.providers import Provider

WORKSPACE_HEADER = "anthropic-workspace-id"

_HOLDS_A_SECRET = re.compile("auth|key|token|secret|cookie|password", re.I)


def extra_headers(provider: Provider) -> dict[str, str]:
    """With names in lower case, so that one of the user's replaces ours."""
    given = _from_anthropic_variables() if provider.id == "anthropic" else {}
    try:
        headers = expand_headers(given | dict(provider.headers), os.environ)
    except SettingsError as error:
        raise ModelError(f"Cannot use {provider.title}: {error.message}.", hint="Correct its headers.") from None
    return {name.lower(): value for name, value in headers.items() if value}


def header_secrets(provider: Provider, headers: dict[str, str]) -> list[str]:
    """What is in the headers, and in the variables that they use, that are named like a key."""
    variables = {name: os.environ.get(name, "") for _, text in provider.headers for name in variables_in(text)}
    named = (value for name, value in (variables | headers).items() if _HOLDS_A_SECRET.search(name))
    return [token for value in named for token in value.split()[-1:]]  # without a scheme, such as Bearer


def _from_anthropic_variables() -> dict[str, str]:
    lines = (line.partition(":") for line in os.environ.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines())
    custom = {name.strip(): value for name, colon, value in lines if colon}
    return {WORKSPACE_HEADER: os.environ.get("ANTHROPIC_WORKSPACE_ID", "")} | custom
