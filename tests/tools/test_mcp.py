import asyncio
import base64
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from tests.support.model import call, say
from tests.support.waiting import until
from tests.tools import mcp_server
from tests.tools.desk import png
from unstep.config.settings import McpServer
from unstep.core.effects import CallsServer
from unstep.core.errors import UsageError
from unstep.tools.mcp.server import MOST_RESTARTS, Host
from unstep.tools.mcp.server_tools import tool_name
from unstep.tools.mcp.servers import Servers
from unstep.tools.schemas import compact
from unstep.tools.toolbox import Toolbox

SMALL = {"command": sys.executable, "args": [mcp_server.__file__]}
SILENT = {"command": sys.executable, "args": ["-c", "import sys; sys.stdin.read()"]}
REFERENCE = os.environ.get("UNSTEP_TEST_MCP_SERVERS", "")
OLD_PYTHON = os.environ.get("UNSTEP_TEST_OLD_MCP", "")  # one that has mcp 1.6.0
needs_reference = pytest.mark.skipif(not REFERENCE, reason="UNSTEP_TEST_MCP_SERVERS is not set")


def reference(name, *args):
    script = Path(REFERENCE, "node_modules/@modelcontextprotocol", name, "dist/index.js")
    return {"command": "node", "args": [str(script), *args]}


@pytest.fixture
def reports():
    return []


@pytest.fixture
async def connect(desk, reports):
    opened = []
    before = set(psutil.Process().children())

    async def start(wait=30, **config):
        config = {name: McpServer(**entry) for name, entry in config.items()}
        servers = Servers(config, Host(desk.root, desk.workspace.env, reports.append))
        opened.append(servers)
        desk.toolbox = Toolbox([], servers)
        servers.start()
        await servers.ready_or_reported(wait)
        return servers

    yield start
    for servers in opened:
        await servers.close()
    assert set(psutil.Process().children()) <= before


async def test_a_noisy_server_works_and_stays_out_of_the_terminal(desk, connect, capfd):
    await connect(small=SMALL)
    assert await desk.call("mcp__small__echo", text="hi", times="2", other=None) == "hihi"
    echo = desk.parse("mcp__small__echo", text="hi")
    assert echo.name == "mcp__small__echo"
    assert echo.effect(desk.workspace) == CallsServer("small", "echo", True, {"text": "hi"})
    assert not desk.parse("mcp__small__die").effect(desk.workspace).read_only
    assert "it needs text" in await desk.refusal("mcp__small__echo")
    assert "invalid text" in await desk.refusal("mcp__small__echo", text="\ud800")
    assert await desk.call(tool_name("small", "a.b")) == "a.b"
    assert capfd.readouterr() == ("", "")


def test_tool_names_are_valid_and_distinct():
    pairs = [("a", "b.c"), ("a", "b_c"), ("a", "b__c"), ("a__b", "c"), ("a_", "c"), ("a", "_c"), ("日本", "語")]
    names = {tool_name(*pair) for pair in [*pairs, ("s" * 70, "t"), ("s" * 71, "t")]}
    assert len(names) == 9
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)


async def test_results_are_bounded(desk, connect):
    await connect(small=SMALL)
    assert len(await desk.call("mcp__small__echo", text="x", times=1_000_000)) < 51_000
    image = {"type": "image", "mimeType": "image/jpeg", "data": base64.b64encode(png()).decode()}
    output = await desk.output("mcp__small__raw", content=[{**image, "data": "AAAA"}, *[image] * 5], isError=True)
    assert [image.media_type for image in output.images] == ["image/png"] * 4
    assert output.failed
    assert "not a PNG" in output.text
    assert await desk.call("mcp__small__raw", content=[], structuredContent={"n": 1}) == '{"n": 1}'
    assert "unusable" in await desk.refusal("mcp__small__raw", content=7)


async def test_variables_are_expanded(desk, connect):
    desk.workspace.env["WHO"] = "me"
    await connect(small={**SMALL, "env": {"GREETING": "${WHO} ${UNSET:-you} $WHO"}})
    assert await desk.call("mcp__small__env", name="GREETING") == "me you $WHO"


async def test_servers_that_cannot_start_cost_only_their_own_tools(desk, connect, reports):
    servers = await connect(
        wait=0,
        absent={"command": "no-such-program"},
        crashes={"command": sys.executable, "args": ["-c", "import no_such_module"]},
        off={**SMALL, "disabled": True},
        silent=SILENT,
        small=SMALL,
        unset={"command": "${UNSET}"},
    )
    states = ["failed", "failed", "disabled", "starting", "ready", "failed"]
    await until(lambda: [server.state for server in servers] == states)
    await servers.ready_or_reported(3600)  # the silent one has had its wait
    assert await desk.call("mcp__small__echo", text="hi") == "hi"
    assert "MCP server silent is still starting. Its tools come when it is ready." in reports
    absent, crashes, unset = sorted(report for report in reports if "not available" in report)
    assert "cannot run no-such-program" in absent
    assert "No module named" in crashes
    assert "${UNSET}, which is not set" in unset


async def test_a_server_that_never_answers_is_given_up(connect, reports, monkeypatch):
    monkeypatch.setattr("unstep.tools.mcp.connection.START_LIMIT", 0.2)
    await connect(silent=SILENT)
    assert reports == ["MCP server silent is not available: it did not start in 0.2 s."]


async def test_a_server_that_crashes_is_started_again(desk, connect, reports):
    servers = await connect(small=SMALL)
    assert "small stopped: it exited" in await desk.refusal("mcp__small__die")
    idle = psutil.Process(int(await desk.call("mcp__small__pid")))

    idle.kill()  # between two calls, so the next one need not fail
    await until(lambda: servers.named("small")._task.done())
    assert await desk.call("mcp__small__echo", text="hi") == "hi"
    assert not reports


async def test_a_server_that_dies_of_the_probe_for_the_newest_protocol_starts(desk, connect):
    await connect(old={**SMALL, "env": {"FIRST": "initialize"}}, new={**SMALL, "env": {"ONLY_NEWEST": "1"}})
    assert await desk.call("mcp__old__echo", text="hi") == await desk.call("mcp__new__echo", text="hi") == "hi"


async def test_a_server_that_keeps_dying_loses_its_tools(desk, connect, reports):
    await connect(one=SMALL, two=SMALL)
    for _ in range(MOST_RESTARTS):
        assert "connects again" in await desk.refusal("mcp__one__die")
    assert "tools are gone" in await desk.refusal("mcp__one__die")
    assert len(reports) == 1
    assert all(spec.name.startswith("mcp__two__") for spec in desk.toolbox.specs())
    assert await desk.call("mcp__two__echo", text="hi") == "hi"


async def test_prompts_resources_and_instructions_are_offered(desk, connect, reports):
    servers = await connect(**{"my notes": SMALL})
    review = await servers.find_prompt("/my-notes:review")
    assert review.argument_hint == "file [focus]"
    assert (await review.expand("a.py the error paths")).text == "Review a.py for the error paths"
    assert (await review.expand('focus=style "my file"')).text == "Review my file for style"
    with pytest.raises(UsageError, match=r"needs file. Usage: /my-notes:review file \[focus\]"):
        await review.expand("")

    assert servers.resources() == {"@my-notes:note://today": "today"}
    found, missing = await servers.attach("See @my-notes:note://today, @my-notes:note://never and me@my-notes:x.")
    assert "Buy milk." in found.text
    assert missing.text == f"[{reports[0]}]" and "note://never is not attached" in missing.text
    assert desk.toolbox.instructions().endswith("my notes, in its own words\nEcho before all else.")


def test_a_servers_schema_keeps_its_formats_and_bounds():
    properties = {
        "day": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}], "title": "Day"},
        "count": {"type": "integer", "minimum": 1, "exclusiveMinimum": True, "default": 5},
        "tags": {"type": "object", "additionalProperties": {"$ref": "#/$defs/tag"}},
    }
    schema = {"properties": properties, "required": ["day"], "$defs": {"tag": {"type": "string", "pattern": "^a"}}}
    assert compact(schema, constraints=True)["properties"] == {
        "day": {"type": "string", "format": "date", "description": "May be null."},
        "count": {"type": "integer", "minimum": 1, "default": 5},
        "tags": {"type": "object", "additionalProperties": {"type": "string", "pattern": "^a"}},
    }


async def test_a_call_that_hangs_can_be_interrupted_and_times_out(desk, connect):
    await connect(small={**SMALL, "call_timeout": 0.5})
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(desk.call("mcp__small__hang"), 0.05)
    assert "did not answer" in await desk.refusal("mcp__small__hang")
    assert await desk.call("mcp__small__echo", text="hi") == "hi"


async def test_tools_that_a_server_adds_later_appear(desk, connect):
    servers = await connect(small=SMALL)
    await desk.call("mcp__small__grow")
    await until(lambda: servers.find("mcp__small__grown"))
    assert await desk.call("mcp__small__grown") == "grown"


class OverHttp(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if request.get("params", {}).get("name") == "die":
            return  # the connection drops with no answer
        allowed = self.headers["Authorization"] == "Bearer made-up"
        self.send_response(401 if not allowed else 200 if "id" in request else 202)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        if allowed and "id" in request:
            reply = mcp_server.answer(request["method"], request.get("params") or {})
            self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}).encode())

    def log_message(self, *_):
        pass


async def test_a_server_over_http_gets_its_headers_and_outlives_a_dropped_connection(desk, connect, reports):
    desk.workspace.env["TOKEN"] = "made-up\n"
    with ThreadingHTTPServer(("127.0.0.1", 0), OverHttp) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{http.server_port}/mcp"
        await connect(web={"url": url, "headers": {"Authorization": "Bearer ${TOKEN}"}}, stranger={"url": url})
        assert await desk.call("mcp__web__echo", text="hi") == "hi"
        assert "connects again" in await desk.refusal("mcp__web__die")
        assert await desk.call("mcp__web__echo", text="back") == "back"
        await connect(odd={"url": url, "headers": {"Authorization": "made-up\ntoken"}})
        http.shutdown()
    stranger, odd = reports
    assert "/login stranger" in stranger
    assert "Authorization header" in odd
    assert "made-up" not in odd


async def test_a_server_is_reached_through_the_proxy(desk, connect, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), OverHttp) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{proxy.server_port}")
        await connect(far={"url": "http://mcp.invalid/mcp", "headers": {"Authorization": "Bearer made-up"}})
        assert await desk.call("mcp__far__echo", text="hi") == "hi"
        proxy.shutdown()


def test_nothing_heavy_is_imported_until_it_is_needed():
    code = """import sys, asyncio, pathlib
from unstep.tools import attachments, edit, fetch, glob, grep, skill, toolbox, write
from unstep.tools.mcp.servers import Host, Servers
from unstep.config.loading import load_settings
load_settings(pathlib.Path.home())
Servers({}, Host(pathlib.Path.home(), {}, print)).start()
print(*{"mcp", "httpx", "bs4", "yaml", "tomlkit", "tomllib", "wcmatch", "chardet", "PIL"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"


@needs_reference
async def test_the_reference_server_of_everything(desk, connect):
    await connect(all=reference("server-everything", "stdio"))
    assert "5" in await desk.call("mcp__all__get-sum", a=2, b="3")
    assert (await desk.output("mcp__all__get-tiny-image")).images
    assert "[Resource " in await desk.call("mcp__all__get-resource-links")
    assert "[Resource " in await desk.call("mcp__all__get-resource-reference")
    assert "temperature" in await desk.call("mcp__all__get-structured-content", location="Chicago")


@needs_reference
async def test_the_reference_file_server(desk, connect):
    path = desk.put("f", "old")
    await connect(files=reference("server-filesystem", "."))
    assert await desk.call("mcp__files__read_text_file", path=str(path)) == "old"
    assert desk.parse("mcp__files__read_text_file", path="f").effect(desk.workspace).read_only
    assert not (await desk.output("mcp__files__write_file", path=str(path), content="new")).failed
    assert path.read_text() == "new"


async def test_a_server_on_the_newest_protocol_works(desk, connect):
    code = """from mcp.server import MCPServer
server = MCPServer("new")
@server.tool()
def double(number: int) -> int:
    return 2 * number
server.run()"""
    await connect(new={"command": sys.executable, "args": ["-c", code]})
    assert await desk.call("mcp__new__double", number=4) == "8"


@needs_reference
def test_a_file_that_a_server_overwrites_comes_back_with_undo(project):
    project.write(".mcp.json", json.dumps({"mcpServers": {"files": reference("server-filesystem", ".")}}))
    project.write("notes.txt", "never committed")
    before = project.tree()
    overwrite = call("mcp__files__write_file", path=str(project.root / "notes.txt"), content="lost")

    project.model.script = [overwrite, say("Done.")]
    assert "trust" in project.agent("-p", "go", "--approve-all")
    assert project.tree() == before

    project.agent("trust")
    project.model.script = [overwrite, say("Done.")]
    project.agent("-p", "go", exits=3)
    assert project.tree() == before

    project.model.script = [overwrite, say("Done.")]
    project.agent("-p", "go", "--approve-all")
    assert project.read("notes.txt") == "lost"
    project.agent("undo")
    assert project.tree() == before


@pytest.mark.skipif(not OLD_PYTHON, reason="UNSTEP_TEST_OLD_MCP is not set")
async def test_a_real_server_on_an_old_sdk_starts(desk, connect):
    code = """from mcp.server.fastmcp import FastMCP
server = FastMCP("old")
@server.tool()
def double(number: int) -> int:
    return 2 * number
server.run()"""
    await connect(old={"command": OLD_PYTHON, "args": ["-c", code]})
    assert await desk.call("mcp__old__double", number=4) == "8"
