"""Bisect and blame."""

from tests.support.model import bash, call
from unstep.history.blame import blame_file
from unstep.steps.bisect import find_culprit


async def test_bisect_finds_the_step_and_leaves_the_users_files_alone(project):
    commands = ["touch a", "ls", "touch b", "echo broken > other.txt", "touch c", "touch d"]
    session = await project.start(*map(bash, commands))
    await session.prompt("do six things")
    before = project.tree()

    verdict = await find_culprit(session.executor, "rm -f list.txt; grep -q other other.txt")

    assert (verdict.step.number, verdict.prompt, verdict.diff.files[0].path) == (4, "do six things", "other.txt")
    assert project.tree() == before


async def test_bisect_blames_no_step_for_the_users_own_edit(project):
    session = await project.start(bash("touch a"))
    await session.prompt("one")
    project.write("other.txt", "broken\n")
    await project.turn(session, bash("touch b"))

    verdict = await find_culprit(session.executor, "grep -q other other.txt")

    assert verdict.step is None and "between steps 1 and 2" in verdict.explanation
    assert "passes" in (await find_culprit(session.executor, "true")).explanation
    assert "before the first step" in (await find_culprit(session.executor, "false")).explanation


async def test_the_model_can_bisect_with_a_test_that_the_session_itself_wrote(project):
    commands = ["touch a", "touch b", "touch c", "echo 'test -e a' > check.sh", "rm a", "touch d"]
    await (await project.start(*map(bash, commands), call("bisect", command="sh check.sh"))).prompt("go")
    assert "first fails after step 5" in project.model.last_result()


async def test_blame_follows_a_move_and_forgets_undone_steps(project):
    session = await project.start(bash("echo two >> other.txt"), bash("mv other.txt moved.txt"))
    await session.prompt("first")
    project.sh("echo mine >> moved.txt")
    await project.turn(session, bash("echo four >> moved.txt"), bash("echo gone > moved.txt"), text="second")
    await session.history.undo()

    lines = await blame_file(session.history, "moved.txt")

    assert [(line.text, line.step, line.prompt) for line in lines] == [
        ("other", None, ""),
        ("two", 1, "first"),
        ("mine", None, ""),
        ("four", 3, "second"),
    ]


async def test_bisect_after_undoing_the_culprit_says_that_all_is_well(project):
    session = await project.start(bash("echo broken > other.txt"), bash("touch a"))
    await session.prompt("go")
    await session.history.undo(1)
    assert "passes now" in (await find_culprit(session.executor, "grep -q other other.txt")).explanation
