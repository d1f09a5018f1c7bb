"""/model and /effort."""

from __future__ import annotations

import asyncio
from argparse import Namespace
from typing import TYPE_CHECKING

from unstep.core.options import EFFORTS
from unstep.models.keys import providers_with_keys
from unstep.models.model import Listing, Model
from unstep.models.providers import Provider
from unstep.tui.picker import Option, Picker
from unstep.tui.status import tokens
from unstep.tui.wizard import adopt, list_and_close, list_models, offer_models

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

SET_UP = "\0"  # no model has this name
DEFAULT_EFFORT = "default"
LEVELS = (DEFAULT_EFFORT, *EFFORTS)


async def model(repl: Repl, given: Namespace) -> None:
    session = repl.session
    name = given.name or (await _pick(repl, session.model.current) if session.model.current else SET_UP)
    if name == SET_UP:
        await offer_models(repl)
    elif name:
        await session.use_model(name)
        chosen = session.model.require()
        if given.save:
            await adopt(repl, chosen.name, chosen.base_url)
        else:
            repl.terminal.say(f"Using {chosen.name} in this session.")


def _option(listing: Listing) -> Option[str | Provider]:
    window = tokens(listing.context_window) if listing.context_window else ""
    known = listing.input_price is not None and listing.output_price is not None
    price = f"${listing.input_price:.3g} in, ${listing.output_price:.3g} out" if known else ""
    return Option(listing.name, listing.name, " · ".join(filter(None, (window, price))))


async def _pick(repl: Repl, present: Model) -> str | None:
    providers = await asyncio.to_thread(providers_with_keys, repl.session.model.providers)
    listings, shown = await list_models(repl, present), present.provider
    while True:
        options = [_option(listing) for listing in listings]
        selected = next((index for index, option in enumerate(options) if option.value == present.name), 0)
        options += [Option(other, f"{other.id}/…", "list its models") for other in providers if other.id != shown.id]
        options.append(Option(SET_UP, "Set up another provider or a local model…"))
        picker = Picker(
            "Model", options, selected=selected, search=True, typed=lambda name: Option(name, name, "use this name")
        )
        chosen = await repl.terminal.ask(picker)
        if not isinstance(chosen, Provider):
            return chosen
        listings, shown = await list_and_close(repl, present.switch(chosen.id)), chosen


async def effort(repl: Repl, given: Namespace) -> None:
    selected = LEVELS.index(repl.session.model.effort or DEFAULT_EFFORT)
    options = [Option(level, level, "the provider's own" if level == DEFAULT_EFFORT else "") for level in LEVELS]
    level = given.level or await repl.terminal.ask(Picker("Reasoning effort", options, selected=selected))
    if level is None:
        return
    repl.session.model.effort = next((known for known in EFFORTS if known == level), None)
    repl.terminal.say(f"Reasoning effort: {level}.")
