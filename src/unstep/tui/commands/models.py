"""/model, /effort and /cost."""

from __future__ import annotations

import asyncio
from argparse import Namespace
from typing import TYPE_CHECKING

from unstep.core.errors import ModelError
from unstep.core.options import EFFORTS
from unstep.models.keys import providers_with_keys
from unstep.models.model import Listing, Model
from unstep.models.providers import Provider
from unstep.tui.lines import BOLD, DIM, table
from unstep.tui.picker import Option, Picker
from unstep.tui.status import dollars, tokens
from unstep.tui.wizard import adopt, offer_models

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

SET_UP = "\0"  # no model has this name
DEFAULT_EFFORT = "default"
COST_COLUMN = 8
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


async def _listings(repl: Repl, source: Model) -> list[Listing]:
    repl.feed.activity = "Asking for the list of models"
    try:
        return await source.available()
    except ModelError as error:  # a name can still be typed
        repl.terminal.complain(error)
        return []


async def _pick(repl: Repl, present: Model) -> str | None:
    providers = await asyncio.to_thread(providers_with_keys, repl.session.model.providers)
    listings, shown = await _listings(repl, present), present.provider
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
        other = present.switch(chosen.id)
        try:
            listings, shown = await _listings(repl, other), chosen
        finally:
            await other.close()


async def effort(repl: Repl, given: Namespace) -> None:
    selected = LEVELS.index(repl.session.model.effort or DEFAULT_EFFORT)
    options = [Option(level, level, "the provider's own" if level == DEFAULT_EFFORT else "") for level in LEVELS]
    level = given.level or await repl.terminal.ask(Picker("Reasoning effort", options, selected=selected))
    if level is None:
        return
    repl.session.model.effort = next((known for known in EFFORTS if known == level), None)
    repl.terminal.say(f"Reasoning effort: {level}.")


def _price(cost: float | None) -> str:
    return "unknown" if cost is None else dollars(cost)


async def cost(repl: Repl, given: Namespace) -> None:
    spent, terminal = repl.session.usage(), repl.terminal
    for name, usage in spent.by_model.items():
        cached = f" ({usage.cache_read_tokens:,} read from cache, {usage.cache_write_tokens:,} written)"
        rows = {
            "  input": f"{usage.input_tokens:,} tokens"
            + cached * bool(usage.cache_read_tokens + usage.cache_write_tokens),
            "  output": f"{usage.output_tokens:,} tokens",
            "  cost": _price(usage.cost),
        }
        terminal.say(name, BOLD)
        terminal.print(table(rows.items(), terminal.width, DIM, least=COST_COLUMN))
    window = f" of {spent.window:,} ({spent.context_tokens / spent.window:.0%})" if spent.window else ", window unknown"
    total = _price(spent.cost) if spent.by_model else "nothing spent yet"
    terminal.print(
        table(
            [("Total", total), ("Context", f"{spent.context_tokens:,} tokens{window}")],
            terminal.width,
            BOLD,
            least=COST_COLUMN,
        )
    )
