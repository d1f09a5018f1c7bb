"""What only an editor's commands do. tests/commands has what they share with the other front ends."""

from acp.schema import ResourceContentBlock

from tests.support.model import SUMMARY, bash, call
from tests.support.waiting import until


async def test_commands_are_offered_once_the_editor_knows_the_session(project, opened):
    project.write(".unstep/commands/greet.md", "Say hello to $1.")
    async with opened() as editor:
        session = await editor.new_session()
        await until(lambda: editor.updates("available_commands_update"))
        assert editor.received[1]["result"]["sessionId"] == session, "an update came before the session's id"
        [offer] = editor.updates("available_commands_update")
        names = [command["name"] for command in offer["availableCommands"]]
        assert names == ["undo", "redo", "rewind", "log", "diff", "mark", "show", "review", "compact", "model", "greet"]
        assert offer["availableCommands"][0]["input"]["hint"].startswith("[STEP")

        await editor.prompt(session, "/greet Ada")
        assert "Say hello to Ada." in project.model.heard()


async def test_a_mistake_is_an_answer_and_a_path_is_a_prompt(project, opened):
    async with opened() as editor:
        session = await editor.new_session()
        assert "othing to undo" in await editor.command(session, "/undo")
        assert "Usage: /undo" in await editor.command(session, "/undo --froce")
        assert "not a name" in await editor.command(session, "/undo 1 a\0b/c")
        assert "no command /udno" in await editor.command(session, "/udno")
        assert not project.model.requests

        await editor.prompt(session, "/tmp is full")
        assert "/tmp is full" in project.model.heard()


async def test_a_linked_file_is_a_path_and_a_rewind_gives_back_the_prompt_and_the_plan(project, opened):
    async with opened() as editor:
        session = await editor.new_session()
        await editor.prompt(session, "first", script=[bash("echo one > a.txt; echo one > 'b c.txt'")])
        await editor.prompt(session, "/undo 1", ResourceContentBlock(name="b", uri=(project.root / "b c.txt").as_uri()))
        assert (project.exists("a.txt"), project.exists("b c.txt")) == (True, False)

        await editor.prompt(session, "second", script=[call("todo", todos=[{"text": "remove"}])])
        assert "2  second" in await editor.command(session, "/rewind")
        assert "The prompt was:\n```\nsecond" in await editor.command(session, "/rewind 2")
        assert editor.updates("plan") == [{"sessionUpdate": "plan", "entries": []}]


async def test_staged_work_is_named_shown_applied_and_discarded(project, opened):
    async with opened("--mode", "review") as editor:
        session = await editor.new_session()
        writes = [call("write", path=name, content="staged\n") for name in ("kept.txt", "dropped.txt")]
        await editor.prompt(session, "write", script=writes)
        assert "Staged: created dropped.txt, kept.txt" in editor.said()
        assert "+staged" in await editor.command(session, "/review")
        assert not project.exists("kept.txt")

        await editor.command(session, "/review --apply kept.txt")
        await editor.command(session, "/review --discard")
        assert (project.exists("kept.txt"), project.exists("dropped.txt")) == (True, False)


async def test_the_conversation_is_compacted_and_the_model_switched(project, opened):
    async with opened() as editor:
        session = await editor.new_session()
        await editor.prompt(session, "hello")
        await editor.command(session, "/compact keep Ada's name")
        assert "keep Ada's name" in project.model.heard()
        assert "The model is another." in await editor.command(session, "/model another")

        await editor.prompt(session, "go on")
        assert project.model.requests[-1]["model"] == "another" and SUMMARY in project.model.heard()
