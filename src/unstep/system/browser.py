"""Sending the user to a web page, and hearing back from it as OAuth does."""

import asyncio
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

from unstep.core.errors import SignInError
from unstep.core.text import one_line

ShowAddress = Callable[[str], None]  # for a user whose browser does not open

WAIT_SECONDS = 600
_PATH = "/callback"
_PAGE = b"HTTP/1.0 200 OK\r\nContent-Type: text/plain\r\n\r\nYou can close this tab and go back to Unstep.\n"
_NOT_FOUND = b"HTTP/1.0 404 Not Found\r\n\r\n"


async def open_page(url: str) -> None:
    """In a process of its own and with no TERM, so that no browser can print to the terminal or take it over."""
    if not url.startswith(("https://", "http://")) or not url.isprintable():
        raise SignInError(f"{one_line(url, 80)} is not a web address, so it was not opened.")
    command = [sys.executable, "-I", "-m", "webbrowser", "-t", url]
    env = {name: value for name, value in os.environ.items() if name != "TERM"}
    null = subprocess.DEVNULL
    await asyncio.to_thread(
        subprocess.Popen, command, stdin=null, stdout=null, stderr=null, env=env, start_new_session=True
    )


@dataclass(frozen=True)
class Callback:
    """A loopback address to which a sign-in page sends the browser back."""

    url: str
    _query: asyncio.Future[dict[str, str]]

    async def result(self) -> dict[str, str]:
        """What the browser came back with, which includes a `code`."""
        try:
            query = await asyncio.wait_for(self._query, WAIT_SECONDS)
        except TimeoutError:
            raise SignInError(f"Nobody signed in within {WAIT_SECONDS // 60} minutes.", hint="Try again.") from None
        if "code" not in query:
            why = one_line(query.get("error_description") or query["error"], 200).rstrip(".")
            raise SignInError(f"The sign-in was refused: {why}.", hint="Try again.")
        return query


@asynccontextmanager
async def listen_for_callback(port: int = 0) -> AsyncIterator[Callback]:
    query: asyncio.Future[dict[str, str]] = asyncio.get_running_loop().create_future()
    visitors: list[asyncio.StreamWriter] = []

    async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        visitors.append(writer)
        with suppress(OSError, EOFError, ValueError, IndexError, asyncio.LimitOverrunError):
            target = urlsplit((await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split()[1])
            given = dict(parse_qsl(target.query))
            awaited = target.path == _PATH and given.keys() & {"code", "error"} and not query.done()
            writer.write(_PAGE if awaited else _NOT_FOUND)
            if awaited:
                query.set_result(given)
        writer.close()

    try:
        server = await asyncio.start_server(answer, "127.0.0.1", port)
    except OSError as error:
        raise SignInError(f"Cannot listen on port {port} for the sign-in.", hint="End what is using it.") from error
    try:
        yield Callback(f"http://localhost:{server.sockets[0].getsockname()[1]}{_PATH}", query)
    finally:
        server.close()
        for writer in visitors:  # browsers open spare connections, and leave them idle
            writer.close()
