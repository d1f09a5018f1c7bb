"""Gets one URL, in bounded time and memory."""

import asyncio
import ssl
import zlib
from typing import NamedTuple

import httpx
from socksio import SOCKSError

from unstep import __version__
from unstep.core.errors import ToolError
from unstep.core.text import one_line
from unstep.system.network import proxy_for, tls_context
from unstep.tools.web.addresses import is_plainly_private, permitted_addresses

MAX_BYTES = 4 << 20
TIME_LIMIT = 30
_MAX_REDIRECTS = 10
_HEADERS = {
    "User-Agent": f"Mozilla/5.0 (compatible; Unstep/{__version__})",
    "Accept": "text/markdown, text/html;q=0.9, text/plain;q=0.8, */*;q=0.5",
    "Accept-Encoding": "gzip",
}


class Download(NamedTuple):
    """A response, with as much of its body as was read."""

    url: httpx.URL  # after redirects
    response: httpx.Response
    body: bytes
    cut: bool


async def download(address: str) -> Download:
    try:
        asked = url = _web_url(httpx.URL(address))
        async with asyncio.timeout(TIME_LIMIT):
            tls = await asyncio.to_thread(tls_context)
            for _ in range(_MAX_REDIRECTS + 1):
                got = await _get(url, await permitted_addresses(url, asked), tls)
                if not got.response.has_redirect_location:
                    return got
                url = _web_url(url.join(got.response.headers["location"]))
        cause = "it redirects too many times"
    except TimeoutError:
        cause = f"it took over {TIME_LIMIT} s"
    except (httpx.HTTPError, httpx.InvalidURL, OSError, ValueError, SOCKSError, zlib.error) as error:
        cause = str(error).rstrip(".") or type(error).__name__
    raise ToolError(f"Cannot fetch {one_line(address, 300)}: {one_line(cause, 300)}.")


def _web_url(url: httpx.URL) -> httpx.URL:
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 1) < 65536:
        raise ToolError(f"{one_line(str(url), 300)} is not an http or https URL.", hint="For a file, use read.")
    return url


async def _get(url: httpx.URL, addresses: list[str], tls: ssl.SSLContext) -> Download:
    if not is_plainly_private(url.host) and (proxy := proxy_for(str(url))):
        return await _request(url, url, httpx.AsyncHTTPTransport(verify=tls, proxy=proxy))
    failure: httpx.TransportError = httpx.ConnectError(f"{url.host} does not resolve")
    # Connecting by number leaves no second look-up, whose answer could differ from the one that was checked.
    for address in addresses:
        try:
            return await _request(url, url.copy_with(host=address), httpx.AsyncHTTPTransport(verify=tls))
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            failure = error
    raise failure


async def _request(url: httpx.URL, target: httpx.URL, transport: httpx.AsyncHTTPTransport) -> Download:
    headers = {**_HEADERS, "Host": url.netloc.decode()}
    extensions = {"sni_hostname": url.raw_host.decode()} if target != url else {}
    body = bytearray()
    async with (
        httpx.AsyncClient(transport=transport, timeout=httpx.Timeout(None, connect=8), trust_env=False) as client,
        client.stream("GET", target, headers=headers, extensions=extensions) as response,
    ):
        # Unpacked here, since httpx would unpack a small chunk into any amount of memory.
        packed = response.headers.get("content-encoding", "").lower() in ("gzip", "x-gzip", "deflate")
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
        async for chunk in response.aiter_raw():
            body += unpacker.decompress(chunk, MAX_BYTES + 1) if packed else chunk
            if len(body) > MAX_BYTES or unpacker.eof or response.has_redirect_location:
                break
    return Download(url, response, bytes(body[:MAX_BYTES]), len(body) > MAX_BYTES)
