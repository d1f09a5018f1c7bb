import re
import subprocess
import sys
from pathlib import Path

import pytest

import unstep
from tests.support.model import bash, call, say

EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/python.md").read_text(), re.DOTALL)
# These were released, so none may ever go.
RELEASED = """
Answer CallStreamed CaptureProgressed Changes Diff Event FileChange FileDiff History ModelError NothingToDo Noticed
OutputStreamed Question ReasoningStreamed ReplyFinished RequestRetried RestoreReport Restored Session SessionError
SettingsError SnapshotError Steered Step StepFinished StepStarted TextStreamed Todo TodosChanged Tool ToolError
TurnFinished TurnStarted UnstepError Usage UsageError __version__ open_history open_session
"""


def python(project, code, *script):
    project.model.script = list(script)
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=project.root, env=project.env, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_the_examples_in_the_docs_do_what_they_say(project):
    turn, undo, approve, tool = EXAMPLES
    project.write("Makefile", "test:\n\ttest -e other.txt\n")

    assert python(project, turn, bash("rm other.txt"), say("Tidy.")) == "done Tidy.\n"
    assert project.exists("other.txt")

    shown = python(project, approve, bash("rm list.txt"), bash("git push"))
    assert shown == "1 rm list.txt ok\n2 git push denied\n" and "Leave that for me." in project.model.last_result()
    assert "Undid step 1 (rm list.txt)" in python(project, undo) and project.exists("list.txt")
    assert "Nothing to undo" in python(project, undo)

    python(project, tool, call("set_version", version="two"), call("set_version", version="2.0"))
    assert project.read("VERSION") == "2.0\n" and "starts with a digit" in project.model.results()[0]
    project.agent("undo")
    assert not project.exists("VERSION")


def test_every_released_name_is_there():
    assert set(RELEASED.split()) == set(unstep.__all__)
    assert all(getattr(unstep, name) for name in unstep.__all__)
    assert unstep.Session.__module__ == unstep.History.__module__ == "unstep.api"


def test_importing_loads_nothing_and_history_loads_no_model_or_tool(project):
    code = "import sys, unstep; print(*sys.modules); unstep.open_history; print(*sys.modules)"
    at_first, later = (set(line.split()) for line in python(project, code).splitlines())

    assert {name for name in at_first if name.startswith(("unstep", "pydantic"))} == {"unstep"}
    assert "unstep.history" in later and not later & {"unstep.models", "unstep.tools", "unstep.safety"}


class Note(unstep.Tool):
    """Write a note."""

    name = "Note"
    title: str
    category: int = 0

    async def run(self, project):
        (project / "note").write_text(self.title)
        return "Noted."


async def test_a_tool_asks_unless_it_says_otherwise_and_may_name_its_arguments_freely(project):
    questions = []

    async def approve(question):
        questions.append(question)
        return unstep.Answer(approved=True)

    project.model.script = [call("Note", title="hi", category="x"), call("Note", title="hi")]
    async with unstep.open_session(project.root, tools=[Note], approve=approve) as session:
        await session.prompt("go")

    assert "category should be a valid integer" in project.model.results()[0]
    assert [(each.title, each.reversible) for each in questions] == [('title="hi" category=0', False)]
    assert project.read("note") == "hi"


async def test_an_undoable_tool_is_staged_in_review_mode_and_refused_in_plan_mode(project):
    tool = type("Undoable", (Note,), {"effect": "undoable", "__module__": __name__})
    for mode, denied in (("review", 0), ("plan", 1)):
        project.model.script = [call("Note", title="hi")]
        async with unstep.open_session(project.root, tools=[tool], mode=mode) as session:
            assert (await session.prompt("go")).denied_steps == denied
    assert not project.exists("note") and "+hi" in project.agent("review")


async def test_a_listener_that_fails_does_not_break_the_step(project):
    async with unstep.open_session(project.root, on_event=lambda event: 1 / 0) as session:
        assert (await session.run("rm other.txt")).changed == ("other.txt",)
        assert (await session.history.undo(paths=["other.txt"])).applied


async def test_wrong_arguments_are_refused_before_anything_changes(project):
    taken = type("Taken", (Note,), {"name": "bash", "__module__": __name__})
    unnamed = type("Unnamed", (Note,), {"name": "a b", "__module__": __name__})
    for arguments in ({"mode": "yolo"}, {"tools": [taken]}, {"tools": [unnamed]}):
        with pytest.raises(unstep.UsageError):
            async with unstep.open_session(project.root, **arguments):
                pass
    project.agent("run", "--", "rm other.txt")
    async with unstep.open_history(project.root) as history:
        with pytest.raises(unstep.UsageError, match="stop, force, skip"):
            await history.undo(on_conflict="Force")
    assert not project.exists("other.txt")
