"""The first run: from no key and no settings to a model that answers."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from unstep.config.loading import save_user_settings
from unstep.core.errors import ModelError, SignInError
from unstep.core.text import counted, size
from unstep.models.endpoint import takes_key
from unstep.models.keys import providers_with_keys
from unstep.models.local.discovery import Found, find_servers
from unstep.models.local.download import ModelDownload, default_download, download, local_name, require_extra
from unstep.models.model import Listing, Model, open_model
from unstep.models.providers import CLOUDS, HOSTED, Provider
from unstep.tui.dialogs import TextField
from unstep.tui.lines import BOLD, DIM, GOOD, PLAIN
from unstep.tui.picker import Option, Picker
from unstep.tui.sign_in import take_key

if TYPE_CHECKING:
    from unstep.tui.repl import Repl

Chosen = tuple[str, str | None]  # a model's name, and its base URL
BAR_CELLS = 15
WITHOUT_MODEL = "No model yet. /model sets one up; !command and /undo work already."


async def offer_models(repl: Repl, *, optional: bool = False) -> None:
    repl.feed.activity = "Looking for local model servers"
    servers = await find_servers()
    repl.feed.activity = ""
    item = default_download()
    options: list[Option[Found | str]] = [
        *(
            Option[Found | str](
                found, f"Use {found.provider.title}", f"running here, {counted(len(found.models), 'model')}"
            )
            for found in servers
        ),
        Option("key", "Enter an API key", f"{HOSTED[0].title}, {HOSTED[1].title}, more"),
        Option("cloud", "Use a cloud account", "Bedrock, Vertex AI, Azure"),
        Option("download", "Download a local model", f"{item.title}, no account"),
        Option("address", "Enter a server address", "any OpenAI-compatible one"),
        Option("", "Not now"),
    ]
    while way := await repl.terminal.ask(Picker("Choose a model to work with", options, optional=optional)):
        try:
            if chosen := await _follow(repl, way, item):
                await adopt(repl, *chosen)
                return
        except (ModelError, SignInError) as error:
            repl.terminal.complain(error)
    if repl.session.model.current is None:
        repl.terminal.say(WITHOUT_MODEL, DIM)


async def adopt(repl: Repl, name: str, base_url: str | None) -> None:
    await repl.session.use_model(name, base_url)
    repl.update_status()
    await asyncio.to_thread(save_user_settings, model=name, base_url=base_url)
    repl.terminal.say(f"Using {repl.terminal.status.model}, also in later sessions. /model changes it.", GOOD)


async def _follow(repl: Repl, way: Found | str, item: ModelDownload) -> Chosen | None:
    if isinstance(way, Found):
        return await _from_server(repl, way)
    if way == "cloud":
        return await _from_cloud(repl)
    if way == "key":
        return await _from_key(repl)
    return await _from_download(repl, item) if way == "download" else await _from_address(repl)


async def _from_server(repl: Repl, server: Found) -> Chosen | None:
    name = await _one_of(repl, server.models, server.provider.title)
    return (name, server.base_url) if name else None


async def _one_of(repl: Repl, listings: Sequence[Listing], owner: str) -> str | None:
    options = [Option(listing.name, listing.name) for listing in listings]
    if len(options) == 1:
        return options[0].value
    return await repl.terminal.ask(Picker(f"Models of {owner}", options, search=len(options) > 9))


async def _from_key(repl: Repl) -> Chosen | None:
    known = repl.session.model.providers
    have_keys = await asyncio.to_thread(providers_with_keys, known)
    keyed = [each for each in known.values() if takes_key(each) and each.built_in not in CLOUDS]
    options = [Option(provider, provider.title, "has a key" if provider in have_keys else "") for provider in keyed]
    provider = await repl.terminal.ask(Picker("Whose key is it?", options))  # a filter would show a pasted key
    if provider is None or not await take_key(repl, provider):
        return None
    await repl.session.reopen_model()
    name = await model_of(repl, provider)
    return (name, None) if name else None


async def _from_cloud(repl: Repl) -> Chosen | None:
    cloud = await repl.terminal.ask(Picker("Which cloud?", [Option(each, each.title) for each in CLOUDS]))
    name = await model_of(repl, cloud) if cloud else None
    return (name, None) if name else None


async def model_of(repl: Repl, provider: Provider) -> str | None:
    """Its default, or else one that the user chooses."""
    if provider.default_model:
        return f"{provider.id}/{provider.default_model}"
    known = repl.session.model.providers
    if provider.built_in not in CLOUDS and (
        listings := await list_and_close(repl, open_model(provider.id, None, known))
    ):
        return await _one_of(repl, listings, provider.title)
    name = await repl.terminal.ask(TextField(f"The name of the model, or of its deployment, at {provider.title}"))
    return f"{provider.id}/{name}" if name else None


async def list_models(repl: Repl, server: Model) -> list[Listing]:
    repl.feed.activity = "Asking for the list of models"
    try:
        return await server.available()
    except ModelError as error:  # it may keep no list, or not be running yet
        repl.terminal.complain(error)
        return []


async def list_and_close(repl: Repl, server: Model) -> list[Listing]:
    try:
        return await list_models(repl, server)
    finally:
        await server.close()


async def _from_download(repl: Repl, item: ModelDownload) -> Chosen | None:
    require_extra()
    question = f"Download {item.title}{f' ({size(item.size)})' if item.size else ''} from Hugging Face?"
    if not item.path.is_file() and not await repl.terminal.confirm([[(BOLD, question)], [(PLAIN, item.expect)]]):
        return None

    def show(done: int, total: int) -> None:
        filled = BAR_CELLS * done // total if total else 0
        bar, earlier = "█" * filled + "░" * (BAR_CELLS - filled), repl.feed.activity
        repl.feed.activity = f"{bar} {size(done)} of {size(total)}"
        if repl.terminal.is_plain and not earlier.startswith(bar):
            repl.terminal.say(repl.feed.activity)

    repl.terminal.say(f"Downloading {item.title}.", DIM)
    repl.feed.activity = "Starting the download"
    return local_name(await download(item, show)), None


async def _from_address(repl: Repl) -> Chosen | None:
    address = await repl.terminal.ask(TextField("The server's base URL, such as http://localhost:8000/v1"))
    if not address:
        return None
    listings = await list_and_close(repl, open_model(None, address))
    ask_name = TextField("The model's name there")
    name = await (_one_of(repl, listings, "that server") if listings else repl.terminal.ask(ask_name))
    return (name, address) if name else None
