"""Getting a provider's key from the user, or from their browser, and keeping it."""

from __future__ import annotations

import asyncio
import re
from functools import partial
from typing import TYPE_CHECKING

from unstep.config.loading import save_provider_header
from unstep.core.errors import ModelError, NoWorkspace
from unstep.models import openrouter
from unstep.models.headers import WORKSPACE_HEADER
from unstep.models.keys import key_in_variable, key_name, save_key
from unstep.models.local.discovery import check_key
from unstep.models.providers import CLOUDS, Provider
from unstep.tui.dialogs import TextField
from unstep.tui.lines import DIM, PLAIN, WARN
from unstep.tui.picker import Option, Picker
from unstep.tui.status import shortened

if TYPE_CHECKING:
    from unstep.tui.repl import Repl


def show_page(repl: Repl, page: str) -> None:
    repl.terminal.say("If no browser opens, sign in at this address:")
    repl.terminal.print([[(PLAIN, page)]])  # on one line, so that it can be copied
    repl.feed.activity = "Waiting for the browser"


async def take_key(repl: Repl, provider: Provider) -> bool:
    """Says whether a key was saved."""
    way: str | None = "paste"
    if provider.id == "openrouter":
        ways = [Option("browser", "Sign in with the browser"), Option("paste", "Paste a key")]
        way = await repl.terminal.ask(Picker(provider.title, ways))
    if way == "browser":
        key: str | None = await openrouter.sign_in(provider, partial(show_page, repl))
    else:
        key = await _pasted(repl, provider) if way else None
    if not key:
        return False
    repl.terminal.secrets.add(key)
    place = await asyncio.to_thread(save_key, key_name(provider), key)
    repl.terminal.say(f"The key is kept in {shortened(place)}.", DIM)
    if exported := exported_key(provider):
        repl.terminal.say(f"{exported} is set, and is used instead until you unset it.", WARN)
    return True


def exported_key(provider: Provider) -> str | None:
    return next(filter(key_in_variable, provider.key_variables), None)


async def _pasted(repl: Repl, provider: Provider) -> str | None:
    where = f"Keys are made at {provider.key_page}" if provider.hosted else ""
    while key := await repl.terminal.ask(TextField(f"Paste your {provider.title} key", secret=True, detail=where)):
        repl.terminal.secrets.add(key)
        try:
            return key if provider.built_in in CLOUDS or await _works(repl, provider, key) else None
        except ModelError as error:
            repl.terminal.complain(error)
    return None


async def _works(repl: Repl, provider: Provider, key: str) -> bool:
    """False if the user backs out."""
    repl.feed.activity = "Checking the key"
    try:
        await check_key(provider, key)
    except NoWorkspace:
        question = "This key needs a workspace. Enter its id (wrkspc_…), from Workspaces in the console."
        if not (workspace := await repl.terminal.ask(TextField(question))):
            return False
        if not re.fullmatch(r"[\w-]+", workspace, re.ASCII):
            raise ModelError("That is not a workspace's id.", hint="Copy it again.") from None
        await check_key(provider._replace(headers=(*provider.headers, (WORKSPACE_HEADER, workspace))), key)
        await asyncio.to_thread(save_provider_header, provider.id, WORKSPACE_HEADER, workspace)
    return True
