"""HTTP to one server. Whatever goes wrong comes out as a `Failure`."""

import asyncio
import json
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import httpx
from socksio import SOCKSError

from unstep import __version__
from unstep.core.errors import ModelError
from unstep.models.credentials import Credentials
from unstep.models.failures import Failure, from_response, page_words
from unstep.models.loose_json import Json
from unstep.models.sse import MOST_BYTES, EventDecoder
from unstep.system.network import proxy_for, tls_context

_CONNECT_SECONDS = 5
_SILENCE_SECONDS = 600  # a model may think, or a laptop read a long prompt, for minutes before the first byte
_MOST_REDIRECTS = 3
_MOST_ERROR_BYTES = 64 * 1024


class HttpConnection:
    """A pool of connections to one server."""

    def __init__(self, base_url: str, headers: Mapping[str, str], credentials: Credentials | None = None) -> None:
        self._credentials = credentials
        self._base = urlsplit(base_url)
        self._headers = {"user-agent": f"unstep/{__version__}", **headers}
        # Without TLS a new connection costs nothing, and llama.cpp drops the ones that it has streamed on.
        self._secure = self._base.scheme == "https"
        self._client: httpx.AsyncClient | None = None
        self.answered = False

    async def stream(self, route: str, content: bytes, take: Callable[[Json], bool]) -> None:
        """Post that JSON and hand over each event of the reply, until `take` says that it was the last."""
        decoder = EventDecoder()
        async with self._response("POST", self._url(self._base.path + route), content) as response:
            chunks = response.aiter_bytes()
            async for chunk in chunks:
                if any(map(take, decoder.feed(chunk))):
                    await self._drain(chunks)
                    return
            any(map(take, decoder.finish()))

    async def get(self, route: str, *, seconds: float, beside_api: bool = False) -> object:
        """`beside_api` is for a server's own routes, which are not under /v1."""
        url = self._url((self._base.path.removesuffix("/v1") if beside_api else self._base.path) + route)
        return await self._document("GET", url, None, seconds)

    async def post(self, route: str, body: Json, *, seconds: float) -> object:
        return await self._document("POST", self._url(self._base.path + route), json.dumps(body).encode(), seconds)

    async def _document(self, method: str, url: str, content: bytes | None, seconds: float) -> object:
        try:
            async with asyncio.timeout(seconds), self._response(method, url, content) as response:
                body = await _read(response, MOST_BYTES)
        except TimeoutError:
            raise Failure("silent") from None
        try:
            return json.loads(body)
        except (ValueError, RecursionError):
            raise Failure("garbled", page_words(body[:_MOST_ERROR_BYTES].decode("utf-8", "replace"))) from None

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.aclose()

    def _url(self, route: str) -> str:
        path, _, query = route.partition("?")
        return self._base._replace(path=path, query="&".join(filter(None, (self._base.query, query)))).geturl()

    @asynccontextmanager
    async def _response(self, method: str, url: str, content: bytes | None) -> AsyncIterator[httpx.Response]:
        try:
            response = await self._send(method, url, content)
            self.answered = True
            try:
                if not response.is_success:
                    body = await _read(response, _MOST_ERROR_BYTES)
                    raise from_response(response.status_code, response.headers, body)
                yield response
            finally:
                await response.aclose()
        except (httpx.HTTPError, httpx.InvalidURL, UnicodeError, ssl.SSLError, SOCKSError) as error:
            raise self._failure(error) from None

    async def _send(self, method: str, url: str, content: bytes | None) -> httpx.Response:
        client = await self._open()
        headers = {"content-type": "application/json"} if content else {}
        for _ in range(_MOST_REDIRECTS + 1):
            request = client.build_request(method, url, content=content, headers=headers)
            if self._credentials:
                request.headers.update(await self._credentials.headers(method, str(request.url), content))
            response = await client.send(request, stream=True)
            if not response.next_request:
                return response
            await response.aclose()
            here, there = request.url, response.next_request.url
            url = str(there)
            if (here.scheme, here.netloc) != (there.scheme, there.netloc):
                break
        raise Failure("redirect", str(there.copy_with(query=None, userinfo=b"")))

    async def _open(self) -> httpx.AsyncClient:
        if self._client:
            return self._client
        # Loading the authorities takes tens of milliseconds, and plain HTTP needs none.
        tls = await asyncio.to_thread(_authorities) if self._secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        limits = httpx.Limits(max_keepalive_connections=8 if self._secure else 0, keepalive_expiry=60)
        try:
            self._client = self._client or httpx.AsyncClient(
                headers=self._headers,
                verify=tls,
                proxy=self._proxy(),
                trust_env=False,
                limits=limits,
                timeout=httpx.Timeout(_SILENCE_SECONDS, connect=_CONNECT_SECONDS),
            )
        except (ValueError, httpx.InvalidURL):
            raise ModelError(
                "The proxy's address is not valid.", hint="Check HTTPS_PROXY, HTTP_PROXY and ALL_PROXY."
            ) from None
        return self._client

    def _proxy(self) -> str | None:
        return proxy_for(self._base.geturl())

    async def _drain(self, chunks: AsyncIterator[bytes]) -> None:
        """Only a connection whose reply was read to the end can be used again."""
        if self._secure:
            with suppress(TimeoutError, httpx.HTTPError):
                async with asyncio.timeout(0.1):
                    async for _ in chunks:
                        pass

    def _failure(self, error: Exception) -> Failure:
        cause: BaseException = error
        while not isinstance(cause, ssl.SSLError) and (inner := cause.__cause__ or cause.__context__):
            cause = inner.exceptions[0] if isinstance(inner, BaseExceptionGroup) else inner
        if isinstance(error, httpx.ConnectError) and type(cause) in (ssl.SSLError, ssl.SSLCertVerificationError):
            return Failure("certificate", getattr(cause, "verify_message", None) or getattr(cause, "reason", ""))
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            words = "connection refused" if isinstance(cause, ConnectionRefusedError) else str(cause)
            words = "no answer" if isinstance(error, httpx.ConnectTimeout) else words
            return Failure("unreachable", words + (" (through the proxy)" if self._proxy() else ""))
        if isinstance(error, SOCKSError):
            return Failure("unreachable", "the proxy did not answer as a SOCKS5 proxy does")
        if isinstance(error, httpx.InvalidURL | UnicodeError):
            return Failure("unreachable", "its address is not valid")
        return Failure("silent" if isinstance(error, httpx.TimeoutException) else "cut")


async def _read(response: httpx.Response, most: int) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) >= most:
            break
    return bytes(body[:most])


def _authorities() -> ssl.SSLContext:
    try:
        return tls_context()
    except OSError as error:
        raise ModelError(f"Cannot load the certificates: {error.strerror}.", hint="Check SSL_CERT_FILE.") from None
