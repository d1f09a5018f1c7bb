"""The ways in which an editor can sign the user in."""

import asyncio
import sys

from acp import schema

from unstep.config.loading import load_settings, save_user_settings
from unstep.core.errors import UsageError
from unstep.core.text import one_line
from unstep.models import openrouter
from unstep.models.keys import save_key
from unstep.models.providers import with_settings

TERMINAL = "terminal"
OPENROUTER = "openrouter"


def auth_methods(client: schema.ClientCapabilities | None) -> list[schema.TerminalAuthMethod | schema.AuthMethodAgent]:
    browser = schema.AuthMethodAgent(id=OPENROUTER, name="Sign in with OpenRouter", description="Opens your browser")
    # Older editors, and the registry's own check, say in `_meta` that they can open a terminal.
    if not (client and ((client.auth and client.auth.terminal) or (client.field_meta or {}).get("terminal-auth"))):
        return [browser]
    name = "Set up a model"
    command = {"command": sys.executable, "args": ["-I", "-m", "unstep", "--login"], "label": name}
    description = "Enter a provider's key, or choose a cloud account or a local model"
    terminal = schema.TerminalAuthMethod(
        id=TERMINAL, name=name, description=description, args=["--login"], field_meta={"terminal-auth": command}
    )
    return [terminal, browser]


async def authenticate(method: str) -> None:
    """The terminal's way has been run by the editor, and has saved what it got."""
    if method == OPENROUTER:
        settings = (await asyncio.to_thread(load_settings, None)).settings
        provider = with_settings(settings.providers)[OPENROUTER]
        key = await openrouter.sign_in(provider, lambda page: None)  # an editor has no place for the address
        await asyncio.to_thread(save_key, provider.id, key)
        await asyncio.to_thread(save_user_settings, model=f"{provider.id}/{provider.default_model}", base_url=None)
    elif method != TERMINAL:
        raise UsageError(f"There is no way to sign in called '{one_line(method, 40)}'.", hint="Choose another.")
