import asyncio

import pytest

from tests.support.model import bash, call, say
from tests.support.waiting import until
from unstep.core.errors import NothingToDo, UnstepError


async def test_undo_brings_back_a_file_deleted_by_the_shell_and_tells_the_model(project):
    project.write("notes.txt", "never committed")
    session = await project.start(bash("rm notes.txt"), bash("ls"))
    await session.prompt("tidy up")
    assert not project.exists("notes.txt")

    report = await session.history.undo()

    assert project.read("notes.txt") == "never committed"
    assert report.steps == (1,)
    await session.prompt("go on")
    assert "Undid step 1 (rm notes.txt)" in project.model.heard()


async def test_undo_and_redo_walk_the_steps_one_at_a_time(project):
    states = [project.tree()]
    session = await project.start()
    for command in ("echo a > a", "mv a b", "rm -r src"):
        await project.turn(session, bash(command))
        states.append(project.tree())

    for state in reversed(states[:-1]):
        await session.history.undo()
        assert project.tree() == state
    with pytest.raises(NothingToDo):
        await session.history.undo()
    for state in states[1:]:
        await session.history.redo()
        assert project.tree() == state
    with pytest.raises(NothingToDo):
        await session.history.redo()


async def test_a_conflict_changes_nothing_and_redo_brings_back_what_force_overwrote(project):
    session = await project.start(bash("echo step > other.txt; touch new"))
    await session.prompt("go")
    project.write("other.txt", "mine\n")
    before = project.tree()

    assert (await session.history.undo()).conflicts == ("other.txt",)
    assert project.tree() == before
    await session.history.undo(on_conflict="force")
    assert project.read("other.txt") == "other\n"
    await session.history.redo()
    assert project.tree() == before


async def test_skipping_conflicts_undoes_the_rest(project):
    session = await project.start(bash("echo step > other.txt; touch new"))
    await session.prompt("go")
    project.write("other.txt", "mine\n")

    report = await session.history.undo(on_conflict="skip")

    assert (report.skipped, project.read("other.txt"), project.exists("new")) == (("other.txt",), "mine\n", False)
    await session.history.undo(1, on_conflict="force")
    assert project.read("other.txt") == "other\n"


async def test_undo_brings_back_what_a_forced_redo_overwrote(project):
    session = await project.start(bash("echo step > other.txt"))
    await session.prompt("go")
    await session.history.undo()
    project.write("other.txt", "mine\n")
    await session.history.redo(on_conflict="force")

    await session.history.undo()

    assert project.read("other.txt") == "mine\n"


async def test_some_files_of_a_middle_step_and_then_the_rest(project):
    session = await project.start(bash("mkdir gen; touch gen/a b c"), bash("touch later"))
    await session.prompt("go")

    await session.history.undo(1, ["gen", str(project.root / "b")])
    assert [project.exists(name) for name in ("gen", "b", "c", "later")] == [False, False, True, True]
    assert not session.history.step(1).undone
    project.write("b", "the user's own")

    await session.history.undo(1)
    assert (project.exists("c"), project.read("b")) == (False, "the user's own")


async def test_a_path_that_the_step_did_not_change_is_named(project):
    session = await project.start(bash("touch a"))
    await session.prompt("go")
    with pytest.raises(UnstepError, match=r"no change to other\.txt.*It changed a"):
        await session.history.undo(1, ["other.txt"])


async def test_a_dry_run_reports_and_leaves_no_trace(project):
    session = await project.start(bash("rm -r src"))
    await session.prompt("go")

    report = await session.history.undo(dry_run=True)

    assert (report.applied, report.changes.paths) == (False, ("src/app.py",))
    assert not project.exists("src") and not session.history.step(1).undone


@pytest.fixture
async def three_turns(project):
    session = await project.start()
    for word in ("one", "two", "three"):
        await project.turn(session, bash(f"touch {word}"), say(f"made {word}"), text=f"make {word}")
        project.write(f"mine-{word}", "")
    return session


async def test_rewind_takes_back_code_and_conversation_and_keeps_the_users_files(project, three_turns):
    report = await three_turns.history.rewind(three_turns.history.turn_entry(2))

    assert report.prompt == "make two"
    assert [project.exists(name) for name in ("one", "two", "three", "mine-three")] == [True, False, False, True]
    await three_turns.prompt("next")
    assert "made one" in project.model.heard() and "two" not in project.model.heard()


async def test_an_exact_rewind_takes_the_users_files_too_and_redo_returns_everything(project, three_turns):
    before, messages = project.tree(), three_turns.conversation.messages()

    await three_turns.history.rewind(three_turns.history.turn_entry(2), exact=True)
    assert [project.exists(name) for name in ("mine-one", "mine-two", "mine-three")] == [True, False, False]

    await three_turns.history.redo()
    assert (project.tree(), three_turns.conversation.messages()) == (before, messages)


async def test_an_exact_rewind_reaches_a_turn_that_ran_no_step(project):
    session = await project.start()
    await session.prompt("just talk")
    await project.quit(session)
    project.write("mine", "")

    project.agent("rewind", "1", "--exact")

    assert not project.exists("mine")


async def test_rewinding_only_one_side_tells_the_model_about_the_other(project, three_turns):
    await three_turns.history.rewind(three_turns.history.turn_entry(3), conversation=False)
    await three_turns.prompt("next")
    assert "made three" in project.model.heard() and "deleted: three" in project.model.heard()

    await three_turns.history.rewind(three_turns.history.turn_entry(2), code=False)
    await three_turns.prompt("next")
    assert project.exists("two") and "made two" not in project.model.heard()
    assert "has changed: two" in project.model.heard()


async def test_rewinding_to_a_step_leaves_its_call_answered(project):
    session = await project.start(bash("touch a"), bash("touch b"))
    await session.prompt("go")

    await session.history.rewind(session.history.step(2).entry_id)

    assert (project.exists("a"), project.exists("b")) == (True, False)
    assert (await session.prompt("on")).outcome == "done"


async def test_an_abandoned_branch_can_be_gone_back_to(project, three_turns):
    before = project.tree()
    await three_turns.history.rewind(three_turns.history.turn_entry(2))
    await project.turn(three_turns, bash("touch instead"), text="another way")

    (branch,) = three_turns.log.branches()
    await three_turns.history.rewind(branch.entry_id)

    assert project.tree() == before
    assert [turn.prompt for turn in three_turns.log.turns()] == ["make one", "make two", "make three"]
    assert [branch.prompt for branch in three_turns.log.branches()] == ["another way"]


async def test_retry_can_be_compared_and_either_result_kept(project):
    session = await project.start(call("write", path="a.txt", content="first\n"))
    await session.prompt("write it")
    project.model.script = [call("write", path="a.txt", content="second\n")]

    await session.retry("another")

    assert project.model.requests[-1]["model"] == "another" and "first" not in project.model.heard()
    (diff,) = (await session.history.compare_attempts()).files
    assert "-first\n+second\n" in diff.hunks[0]
    await session.history.keep_first_attempt()
    assert project.read("a.txt") == "first\n"
    await session.history.redo()
    assert project.read("a.txt") == "second\n"


async def test_the_model_undoes_only_its_own_steps_of_this_turn_unasked(project):
    session = await project.start(bash("touch earlier"))
    await session.prompt("one")

    await project.turn(session, bash("rm -r src"), call("undo"), call("undo"), call("undo", step=1))

    assert project.exists("src/app.py") and project.exists("earlier")
    assert all("needs the user's approval" in result for result in project.model.results()[-2:])


async def test_the_net_diff_leaves_out_undone_steps_and_the_users_files(project):
    session = await project.start(bash("echo 1 > a"), bash("echo 2 > a"), bash("touch b"))
    await session.prompt("go")
    project.write("mine", "x")
    await session.history.undo()

    (diff,) = (await session.history.diff()).files

    assert (diff.path, diff.kind, diff.hunks[0].splitlines()[1:]) == ("a", "created", ["+2"])


async def test_undo_warns_of_a_job_that_still_runs(project):
    session = await project.start(bash("echo up; sleep 60", background=True), bash("touch a"))
    await session.prompt("go")
    assert "job 1" in (await session.history.undo()).warnings[0]


async def test_what_a_job_does_while_the_model_waits_for_it_can_be_undone(project, home):
    job = bash(f"echo up; until [ -e {home}/proceed ]; do sleep 0.01; done; rm -r docs", background=True)
    session = await project.start(job, call("job", id=1, wait=30, until="exit"))
    turn = asyncio.create_task(session.prompt("go"))
    await until(lambda: 2 in session.log.timeline.steps)
    (home / "proceed").touch()
    await turn

    report = await session.history.rewind(session.history.turn_entry(1))

    assert project.exists("docs/guide.md")
    if session.executor.gate.sandbox.listens:  # else the step that waited stands in for the job
        assert not report.warnings and "Job 1, of step 1, deleted docs" in project.model.last_result()


async def test_undoing_a_task_undoes_its_subagents_steps(project):
    project.model.scripts["tidy"] = [bash("rm other.txt"), bash("touch a"), say("invalid key", status=401)]
    before = project.tree()
    session = await project.start(call("task", prompt="tidy"))
    await session.prompt("go")
    assert "The subagent changed a, other.txt" in project.model.last_result()
    assert len((await session.history.diff(1)).files) == 2

    await session.history.undo(1)

    assert project.tree() == before


async def test_forcing_past_the_users_own_commit_says_so_and_redo_returns_it(project):
    session = await project.start(bash("git commit -q --allow-empty -m step"))
    await session.prompt("go")
    project.sh("git commit -q --allow-empty -m mine")
    assert (await session.history.undo()).conflicts

    assert "your later commits" in (await session.history.undo(on_conflict="force")).warnings[0]

    await session.history.redo()
    assert project.sh("git log -1 --format=%s") == "mine\n"


async def test_retry_repeats_nothing_undone_and_keeps_the_users_own_commands(project):
    session = await project.start(bash("rm -r docs"))
    await session.prompt("one")
    await session.prompt("why?")
    await session.history.undo()
    await session.run_command("touch mine")

    await session.retry()

    assert project.exists("docs") and project.exists("mine")
    assert "has changed: docs/guide.md, mine" in project.model.heard()


async def test_what_the_user_saves_while_a_command_only_reads_is_not_the_steps(project, home):
    session = await project.start(bash("until [ -e mine ]; do sleep 0.01; done"))
    if not session.executor.gate.sandbox.enforces:
        pytest.skip("needs a sandbox")
    turn = asyncio.create_task(session.prompt("go"))
    await until(lambda: 1 in session.log.timeline.steps)
    project.write("mine", "")
    await turn
    assert session.history.step(1).changed == ()


async def test_a_turn_cannot_be_rewound_from_under_itself_and_a_fork_leaves_its_step_alone(project):
    session = await project.start(bash("touch begun; sleep 60"))
    turn = asyncio.create_task(session.prompt("go"))
    await until(lambda: project.exists("begun"))

    assert "middle of a turn" in await asyncio.to_thread(project.agent, "rewind", "1", exits=1)
    fork = await project.start(session=session.id, fork=True)
    with pytest.raises(NothingToDo):
        await fork.history.undo()

    turn.cancel()
    await asyncio.wait([turn])
