import asyncio

import pytest

from tests.models.wire import ask, say
from unstep.core.errors import ModelError
from unstep.system.network import proxy_for


@pytest.mark.parametrize(
    ("url", "direct"),
    [
        ("http://192.168.1.20:11434/v1", True),
        ("http://192.169.1.20/v1", False),
        ("https://[fd00::1]/v1", True),
        ("https://models.corp.invalid", True),
        ("https://example.invalid", False),
    ],
)
def test_no_proxy_takes_names_and_ranges(monkeypatch, url, direct):
    monkeypatch.setenv("ALL_PROXY", "socks://proxy.invalid:1080")
    monkeypatch.setenv("NO_PROXY", ".corp.invalid, 192.168.0.0/16,fd00::/8,not/a/range")
    assert proxy_for(url) == (None if direct else "socks5://proxy.invalid:1080")


async def test_a_socks_proxy_carries_the_request_and_looks_the_name_up(server, connect, monkeypatch):
    asked = []

    async def pipe(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def socks(reader, writer):
        await reader.readexactly(3)
        if asked:  # the second time, it plays something that is no proxy
            return writer.close()
        writer.write(b"\5\0")
        asked.append((await reader.readexactly((await reader.readexactly(5))[4] + 2))[:-2])
        writer.write(b"\5\0\0\1" + bytes(6))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", server.server_port)
        return await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    server.script = [say()]
    async with await asyncio.start_server(socks, "127.0.0.1", 0) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"socks5h://127.0.0.1:{proxy.sockets[0].getsockname()[1]}")
        assert (await connect(url="http://models.invalid/v1").reply(ask())).text == "Done."
        assert asked == [b"models.invalid"]
        with pytest.raises(ModelError, match="SOCKS5"):
            await connect(url="http://models.invalid/v1").reply(ask())
