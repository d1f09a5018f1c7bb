"""One command means the same on the command line, in the REPL and in an editor."""

import shlex
from typing import NamedTuple

import pytest

from tests.acp.editor import open_editor
from tests.support.model import bash, call


class Scenario(NamedTuple):
    commands: dict  # each with words that its answer must hold
    files: dict  # afterwards; None for one that is absent
    by_hand: str = "true"  # what the user does first


STEPS = ["echo step > other.txt; mkdir new; echo a > new/a; echo b > new/b", "git branch topic", "rm list.txt"]
CONFLICT = "echo mine > other.txt"
SCENARIOS = {
    "contradictory flags change nothing": Scenario(
        {
            "undo 1 --skip-conflicts --force": "not allowed with",
            "rewind 1 --code --conversation": "not allowed with",
            "rewind 1 --exact --conversation": "Drop one of the two",
            "review --apply --discard": "not allowed with",
            "undo one": "not a whole number",
            "undo 1": "--skip-conflicts to leave",
        },
        {"other.txt": "mine\n", "new/a": "a\n", "list.txt": None},
        CONFLICT,
    ),
    "a conflict is skipped, then forced": Scenario(
        {"undo 1 --skip": "left as they are: other.txt", "undo --force 1": "overwrites your changes"},
        {"other.txt": "other\n", "new/a": None},
        CONFLICT,
    ),
    "paths choose part of a step, and a dot all of it": Scenario(
        {"undo 1 new/a": "new/a of step 1", "redo": "Redid new/a of step 1", "undo 1 .": "Undid step 1"},
        {"other.txt": "other\n", "new/b": None},
    ),
    "looking changes nothing": Scenario(
        {
            "diff 2": "git: branch topic created",
            "diff 1": "step",
            "log": "deleted list.txt",
            "rewind 1 --dry-run": "Would rewind to before turn 1",
            "review": "Nothing is staged.",
        },
        {"other.txt": "step\n", "list.txt": None},
    ),
    "a diff is narrowed, and a mark is read and returned to": Scenario(
        {
            "diff --stat --turn 1": "list.txt -30 deleted",
            "diff new/b": "new/b",
            "diff 1 other.txt --stat": "other.txt +1 -1",
            "diff nowhere": "does not exist",
            "diff 1 --turn 1": "Drop one of the two",
            "mark here": "Marked",
            "undo 1": "Undid",
            "show here:other.txt": "step",
            "rewind here --code --note why": "The model is told: why",
        },
        {"other.txt": "step\n"},
    ),
    "a rewind is redone": Scenario(
        {"rewind 1 --code": "Rewound", "diff": "No changes.", "redo": "Reversed the rewind"}, {"other.txt": "step\n"}
    ),
}


async def on_the_command_line(project, commands):
    processes = (project.spawn(*shlex.split(command)) for command in commands)
    return ["".join(process.communicate()) for process in processes]


async def in_the_repl(project, commands):
    lines = "".join(f"/{command}\n/help quit\n" for command in commands)
    shown = project.spawn("-c", stdin=-1, stderr=-2, env={**project.env, "COLUMNS": "400"}).communicate(lines)[0]
    return shown.split("\nLeave\n")[:-1]


async def in_an_editor(project, commands):
    session = project.json("sessions")[0]["id"]
    async with open_editor(project) as editor:
        await editor.agent.resume_session(cwd=str(project.root), session_id=session)
        return [await editor.command(session, f"/{command}") for command in commands]


@pytest.mark.parametrize("front_end", [on_the_command_line, in_the_repl, in_an_editor])
@pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)
async def test_every_front_end_does_and_says_the_same(project, scenario, front_end):
    await (session := await project.start(*map(bash, STEPS))).prompt("go")
    await project.quit(session)
    project.sh(scenario.by_hand)

    answers = await front_end(project, scenario.commands)

    for (command, words), answer in zip(scenario.commands.items(), answers, strict=True):
        assert words in " ".join(answer.split()), command
    assert {name: project.read(name) if project.exists(name) else None for name in scenario.files} == scenario.files


async def test_a_mention_in_review_mode_attaches_the_staged_file_from_the_first_prompt_on(project):
    project.write(".unstep/commands/look.md", "Look.")
    project.model.script = [call("write", path="other.txt", content="staged words")]
    project.agent("-p", "go", "--mode", "review")

    project.agent("--mode", "review", stdin="/look @other.txt")
    assert "staged words" in project.model.heard()

    async with open_editor(project, "--mode", "review") as editor:
        session = await editor.new_session()
        await editor.prompt(session, "see @other.txt")
        assert "staged words" in project.model.heard()
        await editor.command(session, "/review --apply")
        await editor.agent.load_session(cwd=str(project.root), session_id=session, mcp_servers=[])
        assert [(step["title"], step["kind"]) for step in editor.calls()] == [("review apply other.txt", "edit")]


def test_broken_settings_stop_no_history_command_and_gc_then_keeps_everything(project):
    project.agent("run", "--", "rm other.txt")
    project.settings("[snapshots]\nkeep_days = 0\nmodel = = =")

    assert len(project.json("sessions")) == 1 and "settings.toml" in project.stderr
    project.agent("store")
    assert project.json("bisect", "--", "test -e other.txt")["step"] == 1
    assert "every session is kept" in project.agent("gc")
    project.agent("undo")
    assert project.exists("other.txt")


def test_trusting_in_the_middle_of_a_session_keeps_the_session(project):
    project.write(".unstep/settings.toml", "[permissions]\nallow = ['git push']")
    project.agent("trust")

    shown = project.agent(stdin="!rm other.txt\n/trust --revoke\n/undo")

    assert "no longer trusted" in shown and project.exists("other.txt")


def test_trust_names_a_broken_list_of_servers(project):
    project.write(".mcp.json", '{"mcpServers": {"a": {"command": "true",, }}}')

    assert ".mcp.json is not valid JSON" in project.agent("trust")
