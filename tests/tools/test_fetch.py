import gzip
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from tests.tools.desk import png
from unstep.core.effects import Fetches
from unstep.core.errors import ToolError
from unstep.safety.risk.scoring import ScoringContext, score
from unstep.tools.web import addresses, download

PAGE = """<!doctype html><title>Guide</title><style>p {}</style><nav>Menu</nav>
<main><h2>Café</h2><p>See <a href="../api">the_api</a>.<script>track()</script><img src="data:image/png;base64,AAAA">
<pre>x = a * b</pre></main><footer>Legal</footer>"""


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.requests = {}, []
        self.url = f"http://127.0.0.1:{self.server_port}"

    def serve(self, path, body=b"", status=200, **headers):
        self.pages[path] = (status, headers, body)
        return self.url + path


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.headers["Host"], self.path))
        status, headers, body = self.server.pages[self.path]
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.writelines([body] if isinstance(body, bytes) else body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site(monkeypatch):
    """A loopback server. Every name but nowhere.test resolves to it, so no test can reach anything else."""

    async def resolve(host):
        if host == "nowhere.test":
            raise OSError("no such name")
        return ["127.0.0.1"]

    monkeypatch.setattr(addresses, "resolve", resolve)
    with Site() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def public(site, monkeypatch):
    """The same server, taken for a public one."""
    judge = addresses.is_public
    monkeypatch.setattr(addresses, "is_public", lambda address: address == "127.0.0.1" or judge(address))
    return f"docs.test:{site.server_port}"


async def test_a_page_becomes_markdown(desk, site):
    url = site.serve("/docs/guide", PAGE.encode("latin-1"), content_type="text/html; charset=iso-8859-1")
    text = await desk.call("fetch", url=url)
    assert text.startswith(f"# Guide\n\n## Café\n\nSee [the_api]({site.url}/api).")
    assert "```\nx = a * b\n```" in text
    assert not any(noise in text for noise in ("Menu", "track", "Legal", "base64"))


async def test_other_kinds_of_content(desk, site):
    assert (
        await desk.call("fetch", url=site.serve("/j", b'{"a": "<b>"}', content_type="application/json"))
        == '{"a": "<b>"}'
    )
    assert "is binary" in await desk.call("fetch", url=site.serve("/z", b"PK\0\0\1"))
    assert (await desk.output("fetch", url=site.serve("/i", png()))).images
    assert "deep" in await desk.call("fetch", url=site.serve("/d", b"<div>" * 3000 + b"deep", content_type="text/html"))
    lost = await desk.output("fetch", url=site.serve("/lost", b"Try /new", 404))
    assert lost.failed
    assert lost.text.endswith("404 Not Found.\n\nTry /new")


async def test_a_long_page_comes_in_parts(desk, site):
    url = site.serve("/long", b"a" * 30_000 + b"the end")
    assert (await desk.call("fetch", url=url)).endswith("a\n[7 more characters. Continue with offset=30000.]")
    assert await desk.call("fetch", url=url, offset=30_000) == "the end"


async def test_an_endless_or_highly_packed_download_is_cut(desk, site):
    endless = site.serve("/endless", iter(lambda: b"a" * 65536, None))
    packed = site.serve("/packed", gzip.compress(b"a" * 20_000_000, 1), content_encoding="gzip")
    for url in (endless, packed):
        assert await desk.call("fetch", url=url, offset=download.MAX_BYTES - 1) == "a\n[The download stopped at 4 MB.]"


async def test_a_server_that_drips_is_given_up(desk, site, monkeypatch):
    monkeypatch.setattr(download, "TIME_LIMIT", 0.3)
    drip = iter(lambda: threading.Event().wait(0.05) or b"a", None)
    assert "took over" in await desk.refusal("fetch", url=site.serve("/drip", drip))


async def test_a_name_that_resolves_to_a_private_address_is_not_fetched(desk, site):
    url = site.serve("/admin", b"inside")
    assert f"call fetch with {url} itself" in await desk.refusal("fetch", url=url.replace("127.0.0.1", "docs.test"))
    assert not site.requests


async def test_a_redirect_to_a_private_address_is_not_followed(desk, site, public):
    target = site.serve("/admin", b"inside").replace("127.0.0.1", "localhost")
    site.serve("/go", status=302, location=target)
    assert f"call fetch with {target} itself" in await desk.refusal("fetch", url=f"http://{public}/go")
    assert site.requests == [(public, "/go")]


async def test_other_redirects_are_followed_but_not_for_ever_or_out_of_the_web(desk, site):
    site.serve("/new", b"here")
    moved = await desk.call("fetch", url=site.serve("/old", status=301, location="new"))
    assert moved == f"[Redirected to {site.url}/new]\nhere"
    assert "too many" in await desk.refusal("fetch", url=site.serve("/loop", status=302, location="/loop"))
    file = desk.put("f").as_uri()
    assert "not an http" in await desk.refusal("fetch", url=site.serve("/file", status=302, location=file))


async def test_a_proxy_is_used_for_names_that_only_it_can_resolve(desk, site, monkeypatch):
    assert "does not resolve" in await desk.refusal("fetch", url="http://nowhere.test/a")
    monkeypatch.setenv("http_proxy", site.url)
    site.serve("http://nowhere.test/a", b"by proxy")
    assert await desk.call("fetch", url="http://nowhere.test/a") == "by proxy"


@pytest.mark.parametrize("url", ["file:///f", "ftp://docs.test/", "http://", "http://[", "http://docs.test:99999/"])
async def test_only_web_urls_are_fetched(desk, site, url):
    assert url.partition(":")[0] in await desk.refusal("fetch", url=url)


def test_the_url_that_is_scored_has_its_scheme(desk):
    assert desk.parse("fetch", url="docs.test/a").effect(desk.workspace) == Fetches("https://docs.test/a")
    assert desk.parse("fetch", url="localhost:3000").effect(desk.workspace) == Fetches("http://localhost:3000")


@pytest.mark.parametrize("address", ["127.0.0.1", "::1", "::ffff:127.0.0.1", "64:ff9b::7f00:1", "2002:7f00:1::"])
def test_a_private_address_is_private_however_it_is_written(address):
    assert not addresses.is_public(address)


@pytest.mark.parametrize(
    "host",
    ["localhost", "LOCALHOST", "a.localhost", "127.0.0.1", "[::1]", "[::ffff:127.0.0.1]",
     "docs.test@127.0.0.1", "docs.test\\@127.0.0.1", "docs.test:80@localhost"],
)  # fmt: skip
def test_every_private_url_that_fetch_would_connect_to_asks_first(desk, host):
    effect = desk.parse("fetch", url=f"http://{host}/").effect(desk.workspace)
    assert addresses.is_plainly_private(httpx.URL(effect.url).host)
    assert score(effect, ScoringContext(root=desk.root, env=desk.workspace.env)).ask


async def test_a_private_address_that_would_not_ask_is_refused(monkeypatch):
    async def resolve(host):
        return [host]

    monkeypatch.setattr(addresses, "resolve", resolve)
    url = httpx.URL("http://[64:ff9b::7f00:1]/")
    with pytest.raises(ToolError, match="tunnelled"):
        await addresses.permitted_addresses(url, url)
