import pytest
from mcp.shared.auth import OAuthClientInformationFull

from tests.support import browser
from tests.tools.oauth_server import serving
from unstep.config.settings import McpServer
from unstep.core.errors import SignInError, ToolError
from unstep.core.messages import Text
from unstep.tools.mcp.server import Host
from unstep.tools.mcp.servers import Servers


@pytest.fixture
def reports():
    return []


@pytest.fixture
async def session(tmp_path, reports, monkeypatch):
    """Opens a session's servers, as a new process would."""
    monkeypatch.setenv("BROWSER", browser.COMMAND)
    opened = []

    async def start(**config):
        opened.append(Servers({"docs": McpServer(**config)}, Host(tmp_path, {}, reports.append)))
        opened[-1].start()
        await opened[-1].ready(None)
        return opened[-1]

    yield start
    for servers in opened:
        await servers.close()


async def double(servers, number):
    return (await servers.find("mcp__docs__double").send("double", {"number": number})).text


async def test_a_sign_in_lasts_is_renewed_and_opens_a_browser_only_when_asked(session, reports):
    with serving() as authority:
        first, pages = await session(url=authority.url), []
        assert "/login docs" in reports.pop() and not authority.clients

        assert await first.named("docs").sign_in(pages.append)
        assert await double(first, 2) == "4" and len(pages) == 1
        assert first.host.secrets.hide(Text(text=next(iter(authority.access)))).text == "[key hidden]"

        authority.access.clear()  # it has expired, and a later session renews it
        second = await session(url=authority.url)
        assert await double(second, 3) == "6"
        assert await double(first, 4) == "8"  # whose own refresh token the other has used up

        authority.access.clear()
        authority.refresh.clear()
        with pytest.raises(ToolError, match="needs you to sign in"):
            await double(second, 5)
        assert (second.named("docs").state, second.specs(), authority.visits) == ("signed out", (), 1)

        assert await first.named("docs").sign_out()
        assert not await first.named("docs").sign_out()


async def test_a_refused_sign_in_is_named_and_one_over_sse_works(session):
    with serving("sse") as authority:
        servers = await session(url=authority.url, type="sse")
        assert servers.named("docs").state == "signed out"
        authority.denies = True
        with pytest.raises(SignInError, match="refused: access_denied"):
            await servers.named("docs").sign_in(print)
        authority.denies = False
        await servers.named("docs").sign_in(print)
        assert await double(servers, 2) == "4"
        await servers.close()


async def test_a_client_that_was_registered_by_hand_is_used(session, unused_tcp_port):
    with serving() as authority:
        authority.clients["mine"] = OAuthClientInformationFull(
            client_id="mine",
            client_secret="made-up",
            token_endpoint_auth_method="client_secret_post",
            redirect_uris=[f"http://localhost:{unused_tcp_port}/callback"],
        )
        servers = await session(
            url=authority.url, client_id="mine", client_secret="made-up", callback_port=unused_tcp_port
        )
        await servers.named("docs").sign_in(print)
        assert (await double(servers, 2), list(authority.clients)) == ("4", ["mine"])
        await servers.close()
