import asyncio
import base64
import os
import re
import sys
import threading
from pathlib import Path

import pytest
from acp import RequestError
from acp.schema import (
    EmbeddedResourceContentBlock,
    EnvVariable,
    ImageContentBlock,
    McpServerStdio,
    ResourceContentBlock,
    TextResourceContents,
)

from tests.acp.editor import assert_well_formed, diffs, refusal, texts
from tests.support.model import bash, call, say, together
from tests.support.project import KEY
from tests.support.waiting import until
from tests.tools.desk import png

PNG = base64.b64encode(png()).decode()
MCP_SERVER = Path(__file__).parent.parent / "tools" / "mcp_server.py"


async def test_a_turn_shows_thoughts_calls_diffs_and_a_plan_and_loading_shows_them_again(project, opened):
    project.settings("context_window = 50000\n")
    root = project.root
    script = [
        call("todo", todos=[{"text": "look", "status": "done"}, {"text": "change", "status": "doing"}]),
        call("read", path="src/app.py"),
        call("edit", path="src/app.py", old_text="app", new_text="new"),
        bash("cat; echo '```'; rm other.txt; echo fresh > made.txt; printf '\\0' > blob"),
        say("Changed.", reasoning="Thinking."),
    ]
    async with opened() as editor:
        session = await editor.new_session()
        assert (
            await editor.prompt(session, "change it", ImageContentBlock(data=PNG, mime_type="image/png"), script=script)
            == "end_turn"
        )

        _, read, edit, shell = live = editor.calls()
        assert [(one["kind"], one["status"]) for one in live] == [
            (kind, "completed") for kind in ("think", "read", "edit", "execute")
        ]
        assert read["locations"] == edit["locations"] == [{"path": str(root / "src/app.py")}]
        assert diffs(edit) == [(str(root / "src/app.py"), "print('app')\n", "print('new')\n")]
        assert diffs(shell) == [(str(root / "made.txt"), None, "fresh\n"), (str(root / "other.txt"), "other\n", "")]
        assert "````\n```\n````" in texts(shell)
        assert "created blob: binary" in texts(shell)
        assert editor.said().endswith("Changed.")
        assert editor.said("agent_thought_chunk") == "Thinking."
        [plan] = editor.updates("plan")
        assert [entry["status"] for entry in plan["entries"]] == ["completed", "in_progress"]
        assert 0 < editor.updates("usage_update")[-1]["used"] < editor.updates("usage_update")[-1]["size"] == 50000

    async with opened() as editor:
        [listed] = (await editor.agent.list_sessions()).sessions
        assert (listed.session_id, listed.cwd, listed.title) == (session, str(root), "change it")
        await editor.agent.load_session(cwd=str(root), session_id=session, mcp_servers=[])

        assert editor.calls() == live
        assert [one["content"]["type"] for one in editor.updates("user_message_chunk")] == ["text", "image"]
        assert (editor.said(), editor.said("agent_thought_chunk")) == ("Changed.", "Thinking.")
        assert editor.updates("plan") == [plan]
        await editor.prompt(session, "and now?")
        assert "Changed." in project.model.heard()

        await editor.agent.close_session(session_id=session)
        assert not list(Path(project.env["HOME"]).rglob("*.running"))
        editor.received.clear()
        await editor.agent.resume_session(cwd=str(root), session_id=session)
        assert not editor.calls()
        await editor.command(session, "/rewind 1")
        assert project.read("other.txt") == "other\n"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file name that is not UTF-8")
async def test_links_context_images_servers_and_odd_names_reach_the_model_and_come_back_as_text(project, opened):
    odd = os.fsdecode(b'caf\xe9 "1".txt')
    project.write(odd, "odd contents\n")
    server = McpServerStdio(
        name="small", command=sys.executable, args=[str(MCP_SERVER)], env=[EnvVariable(name="WORD", value="passed on")]
    )
    async with opened("--approve-all") as editor:
        session = await editor.new_session([server])
        await editor.prompt(
            session,
            "compare",
            ResourceContentBlock(name="odd", uri=(project.root / odd).as_uri()),
            ResourceContentBlock(name="list", uri=(project.root / "list.txt").as_uri() + "#L17:18"),
            ResourceContentBlock(name="gone", uri=(project.root / "gone.txt").as_uri()),
            ResourceContentBlock(name="too long", uri="file:///" + "x" * 5000),
            ResourceContentBlock(name="page", uri="https://example.invalid/page"),
            EmbeddedResourceContentBlock(resource=TextResourceContents(uri="file:///draft.txt", text="not saved yet")),
            ImageContentBlock(data=PNG, mime_type="image/jpeg"),
            script=[call("mcp__small__env", name="WORD"), bash("rm caf*"), call("write", path="k", content=KEY)],
        )

        heard = str(project.model.requests[0]["messages"][1]["content"])
        for expected in ("odd contents", "https://example.invalid/page", "not saved yet", "data:image/png;base64"):
            assert expected in heard
        assert re.findall(r"\\t(\d+)", heard) == ["17", "18"]
        assert project.model.results()[0] == "passed on"
        assert diffs(editor.calls()[1]) == [(f'{project.root}/caf\\xe9 "1".txt', "odd contents\n", "")]
        assert_well_formed(editor.received)
        assert KEY not in str(editor.received)
        assert "caf\\xe9" in await editor.command(session, "/undo 2")
        assert project.exists(odd)
        await editor.agent.list_sessions(cwd=str(project.root))
        assert_well_formed(editor.received)

        assert await refusal(editor.prompt(session, ImageContentBlock(data="AAAA", mime_type="image/png"))) == (
            -32602,
            "The attachment is not a PNG, JPEG, GIF or WebP image. Send the prompt without it.",
        )


async def test_approvals_say_why_and_only_a_yes_runs_the_step(project, opened):
    project.sh("git init -q --bare ../remote.git && git remote add origin ../remote.git")
    push = bash("git push origin main")
    async with opened() as editor:
        session = await editor.new_session()
        editor.answers = ["reject", "no such option", RequestError.internal_error(), None]
        assert await editor.prompt(session, "push", script=[push] * 5) == "cancelled"

        assert [one["status"] for one in editor.calls()] == ["failed"] * 4
        assert project.sh("git ls-remote origin") == ""
        asked, options = editor.questions[0]
        assert asked.tool_call_id == editor.calls()[0]["toolCallId"]
        assert asked.title.startswith("git push origin main  [/undo can't reverse this: ")
        assert "remote" in asked.content[0].content.text
        assert [option.kind for option in options] == ["allow_once", "allow_always", "reject_once"]

        editor.answers = ["always"]
        await editor.prompt(session, "push", script=[push, push])
        assert [one["status"] for one in editor.calls()] == ["completed"] * 2
        assert "refs/heads/main" in project.sh("git ls-remote origin")

        await editor.agent.set_session_mode(session_id=session, mode_id="ask")
        editor.answers = ["allow"]
        edit = call("edit", path="other.txt", old_text="other", new_text="else")
        await editor.prompt(session, "edit", script=[call("read", path="other.txt"), edit])
        asked, _ = editor.questions[-1]
        assert "can't reverse" not in str(asked)
        assert (asked.content[-1].old_text, asked.content[-1].new_text) == ("other\n", "else\n")
        assert project.read("other.txt") == "else\n"

        outside = project.root.parent / "notes.txt"
        project.write("long.txt", "".join(f"line {number}\n" for number in range(40_000)))
        project.model.scripts = {
            "note": [call("write", path=str(outside), content="noted\n")],
            "trim": [bash("sed -i.bak '$d' long.txt; rm long.txt.bak")],
        }
        editor.answers = ["allow", "allow"]
        await editor.prompt(
            session, "share", script=[together(call("task", prompt="note"), call("task", prompt="trim"))]
        )
        calls = {one["toolCallId"]: one for one in editor.calls()}
        approved = {calls[asked.tool_call_id]["kind"]: calls[asked.tool_call_id] for asked, _ in editor.questions[-2:]}
        assert diffs(approved["edit"]) == [(str(outside), None, "noted\n")]
        [(_, old, new)] = diffs(approved["execute"])
        assert (old, len(new) < 100) == (new + "line 39999\n", True)


async def test_cancelling_stops_one_session_and_hanging_up_closes_them_all(project, opened):
    hold = threading.Event()
    project.model.scripts = {
        "talk": [say("So far", hold=hold)],
        "work": [bash("touch begun; echo going; sleep 60")],
        "again": [bash("touch late; echo still going; sleep 60")],
    }
    async with opened() as editor:
        talker, worker, last = await asyncio.gather(*(editor.new_session() for _ in range(3)))
        talking = asyncio.create_task(editor.prompt(talker, "talk"))
        working = asyncio.create_task(editor.prompt(worker, "work"))
        await until(lambda: editor.said(session=talker) and any("going" in texts(one) for one in editor.calls()))

        await editor.agent.cancel(session_id=worker)
        assert await working == "cancelled"
        assert editor.calls()[0]["status"] == "failed"
        assert not talking.done()
        hold.set()
        assert await talking == "end_turn"
        assert editor.said(session=talker) == "So far"
        await editor.command(worker, "/undo")
        assert not project.exists("begun")

        cut_off = asyncio.create_task(editor.prompt(last, "again"))
        await until(lambda: any("still going" in texts(one) for one in editor.calls()))
        await editor.hang_up()
        await asyncio.gather(cut_off, return_exceptions=True)

    assert not list(Path(project.env["HOME"]).rglob("*.running"))
    [step] = project.json("log", "--session", last)
    assert (step["outcome"], step["changed"]) == ("interrupted", ["late"])
