"""`agent mcp`."""

import re
import shlex
from argparse import Namespace
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from unstep.cli.printing import remark, say, say_json
from unstep.cli.setup import inspecting
from unstep.config.loading import load_settings
from unstep.config.servers import add_server, remove_server
from unstep.config.sources import project_settings_path, user_settings_path
from unstep.config.trust import trust
from unstep.config.validation import Table
from unstep.core.errors import UsageError
from unstep.core.options import Options
from unstep.core.reports import describe_withheld
from unstep.core.text import one_line
from unstep.history.root import find_root
from unstep.system.tasks import closing
from unstep.tools.mcp.server import Host
from unstep.tools.mcp.servers import Servers, describe


async def mcp(given: Namespace, options: Options) -> int:
    verbs = {"add": _add, "list": _list, "remove": _remove, "login": _login, "logout": _logout}
    return await verbs[given.verb](given, options)


async def _add(given: Namespace, options: Options) -> int:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*", given.name):
        problem = f"'{one_line(given.name, 60)}' cannot be a server's name."
        raise UsageError(problem, hint="Start with a name of letters, digits and dashes: `agent mcp add NAME …`.")
    entry = _entry(given)
    with _settings_file(given, find_root(options.folder)) as path:
        add_server(path, given.name, entry)
    say(f"Added {given.name} to {path}. `agent mcp list` tries it.")
    return 0


def _entry(given: Namespace) -> Table:
    first, *rest = given.words
    if first.startswith(("http://", "https://")):
        if rest or given.env:
            raise UsageError("A URL takes no arguments and no --env.", hint="For a token, use --header.")
        entry = {"url": first, "type": "sse" * given.sse, "headers": _pairs(given.header, ":", "--header")}
    elif given.header or given.sse:
        raise UsageError("--header and --sse need a URL.", hint="Start it with https://, or for a program use --env.")
    else:
        if " " in first and not rest and not Path(first).exists():  # the whole command came in quotes
            first, *rest = _split(first)
        entry = {"command": first, "args": rest, "env": _pairs(given.env, "=", "--env")}
    return {key: value for key, value in entry.items() if value}


def _split(command: str) -> list[str]:
    try:
        return shlex.split(command) or [""]
    except ValueError:
        raise UsageError("A quote in the command is not closed.", hint="Write it as NAME -- CMD ARG….") from None


def _pairs(texts: list[str], separator: str, flag: str) -> dict[str, str]:
    pairs = [text.partition(separator) for text in texts]
    if not all(name.strip() and found for name, found, _ in pairs):
        raise UsageError(f"{flag} needs a name and a value.", hint=f"Write it as {flag} 'NAME{separator}VALUE'.")
    return {name.strip(): value.strip() for name, _, value in pairs}


async def _remove(given: Namespace, options: Options) -> int:
    root = find_root(options.folder)
    with _settings_file(given, root) as path:
        remove_server(path, given.name, root)
    say(f"Removed {one_line(given.name)} from {path}.")
    return 0


@contextmanager
def _settings_file(given: Namespace, root: Path) -> Iterator[Path]:
    """The user's own change needs no new trust, but must not bring it to anything that was waiting for it."""
    if not given.project:
        yield user_settings_path()
        return
    withheld = load_settings(root).withheld
    yield project_settings_path(root)
    if withheld:
        remark(describe_withheld(len(load_settings(root).withheld), "`agent trust`"))
    else:
        trust(root)


@asynccontextmanager
async def _servers(options: Options) -> AsyncIterator[Servers]:
    """Not yet started. Their faults are in their states, and are not printed."""
    async with inspecting(options) as (executor, _):
        project = executor.history.project
        for warning in project.warnings:
            remark(warning)
        for withheld in (each for each in project.withheld if each.key == "mcp_servers"):
            remark(f"Withheld until you run `agent trust`: {withheld.text}")
        host = Host(project.root, executor.workspace.env, lambda text: None)
        async with closing(Servers(project.settings.mcp_servers, host)) as servers:
            yield servers


async def _list(given: Namespace, options: Options) -> int:
    async with _servers(options) as servers:
        servers.start()
        await servers.ready(None)
        if given.json:
            say_json(
                [
                    {
                        "name": server.name,
                        "state": server.state,
                        "error": server.error,
                        "tools": list(server.tools),
                        "prompts": [prompt.name for prompt in server.prompts],
                        "resources": list(server.resources),
                    }
                    for server in servers
                ]
            )
        else:
            width = max((len(server.name) for server in servers), default=0)
            lines = [f"{one_line(server.name):<{width}}  {describe(server)}" for server in servers]
            say("\n".join(lines) or "No MCP servers. `agent mcp add` adds one.")
        return int(any(server.state in ("failed", "signed out") for server in servers))


async def _login(given: Namespace, options: Options) -> int:
    async with _servers(options) as servers:
        server = servers.named(given.name)
        asked = await server.sign_in(lambda page: remark(f"Sign in at this address, if no browser opens:\n{page}"))
        say(f"{'Signed in to' if asked else 'No sign-in is needed for'} {one_line(server.name)}: {describe(server)}")
    return 0


async def _logout(given: Namespace, options: Options) -> int:
    async with _servers(options) as servers:
        signed_in = await servers.named(given.name).sign_out()
    say(f"{'Signed out of' if signed_in else 'You were not signed in to'} {one_line(given.name)}.")
    return 0
