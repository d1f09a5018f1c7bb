"""/login and /logout, for providers and MCP servers alike."""

from __future__ import annotations

import asyncio
from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING

from unstep.core.errors import NothingToDo, UsageError
from unstep.core.text import listed, one_line
from unstep.models.endpoint import takes_key
from unstep.models.keys import forget_key, has_saved_key, key_name
from unstep.models.providers import VERTEX, Provider
from unstep.tools.mcp.server import Server
from unstep.tools.mcp.servers import describe
from unstep.tui.lines import GOOD, WARN
from unstep.tui.picker import Option, Picker
from unstep.tui.sign_in import exported_key, show_page, take_key
from unstep.tui.wizard import adopt, model_of

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

Account = Provider | Server


def _accounts(repl: Repl) -> dict[str, Account]:
    providers = {name: each for name, each in repl.session.model.providers.items() if takes_key(each)}
    servers = (server for server in repl.session.servers if server.config.url)
    return {**providers, **{f"mcp:{each.name}" if each.name in providers else each.name: each for each in servers}}


def _named(repl: Repl, name: str) -> Account:
    accounts = _accounts(repl)
    if account := accounts.get(name) or accounts.get(name.lower()):
        return account
    if name in repl.session.servers:
        return repl.session.servers.named(name)  # which says why it has no sign-in
    if provider := repl.session.model.providers.get(name.lower()):
        how = "Its key comes from its key_command." if provider.key_command else "It needs none."
        hint = "Run `gcloud auth application-default login`." if provider is VERTEX else how
        raise UsageError(f"No key is kept for {provider.title}.", hint=hint)
    raise UsageError(
        f"There is no provider or MCP server {one_line(name, 60)}.", hint=f"There are: {listed(list(accounts), 30)}."
    )


def _option(name: str, account: Account) -> Option[Account]:
    if isinstance(account, Server):
        return Option(account, one_line(name), f"MCP server, {account.state}")
    saved = "key saved" if has_saved_key(key_name(account)) else ""
    return Option(account, account.title, exported_key(account) or saved)


async def login(repl: Repl, given: Namespace) -> None:
    account = _named(repl, given.name) if given.name else await _pick_any(repl)
    if isinstance(account, Server):
        asked = await account.sign_in(partial(show_page, repl))
        done = "Signed in to" if asked else "No sign-in is needed for"
        repl.terminal.say(f"{done} {one_line(account.name)}: {describe(account)}", GOOD)
    elif account and await take_key(repl, account):
        await _carry_on(repl, account)


async def _pick_any(repl: Repl) -> Account | None:
    options = [_option(name, account) for name, account in _accounts(repl).items()]
    return await repl.terminal.ask(Picker("Sign in to", options, search=True))


async def _carry_on(repl: Repl, provider: Provider) -> None:
    """With the same model, if there was one that worked."""
    session = repl.session
    had_model = session.model.current is not None
    await session.reopen_model()
    present = session.model.current
    if present and had_model:
        switch = "" if present.provider.id == provider.id else f" /model {provider.id} switches to it."
        repl.terminal.say(f"Signed in to {provider.title}.{switch}", GOOD)
    elif present and present.provider.id == provider.id and present.endpoint.model:
        await adopt(repl, present.name, present.base_url)
    elif name := await model_of(repl, provider):
        await adopt(repl, name, None)


async def logout(repl: Repl, given: Namespace) -> None:
    account = _named(repl, given.name) if given.name else await _pick_signed_in(repl)
    if isinstance(account, Server):
        if not await account.sign_out():
            raise NothingToDo(f"You were not signed in to {one_line(account.name)}.")
        repl.terminal.say(f"Signed out of {one_line(account.name)}.")
    elif account:
        if await asyncio.to_thread(forget_key, key_name(account)):
            await repl.session.reopen_model()
            repl.terminal.say(
                f"The saved key for {account.title} is deleted. It stays valid until you revoke it there."
            )
        else:
            repl.terminal.say(f"No key is saved for {account.title}.")
        if exported := exported_key(account):
            repl.terminal.say(f"{exported} is set, and is used until you unset it.", WARN)


async def _pick_signed_in(repl: Repl) -> Account | None:
    options = [
        _option(name, account)
        for name, account in _accounts(repl).items()
        if (account.signed_in if isinstance(account, Server) else has_saved_key(key_name(account)))
    ]
    if not options:
        raise NothingToDo("No key or sign-in is saved.")
    return await repl.terminal.ask(Picker("Sign out of", options))
