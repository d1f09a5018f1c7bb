"""Whose change it was, when to stop, when to ask, and what a slip is told."""

import pytest

from tests.support.model import bash, call, say
from unstep.core.approval import Answer

READ = call("read", path="list.txt")
EDIT = call("edit", path="list.txt", old_text="30", new_text="thirty")
FORMAT = bash("sed -i.bak s/^1$/one/ list.txt")
PATCH = """*** Begin Patch
*** Update File: list.txt
-30
+thirty
*** Add File: a
+a
*** Delete File: other.txt
*** End Patch"""


def by_hand(project, reply):
    return type(reply)(calls=reply.calls, before=lambda: project.sh("echo mine >> list.txt"))


@pytest.mark.parametrize("mode", ["auto", "review"])
async def test_an_edit_after_the_models_own_commands_is_made(project, mode):
    await (await project.start(READ, FORMAT, bash("echo more >> list.txt"), EDIT, mode=mode)).prompt("go")
    assert "Edited" in project.model.last_result()


async def test_an_edit_after_a_formatting_hook_is_made(project):
    project.settings("[[hooks.after_step]]\ntools = ['edit']\ncommand = 'echo formatted >> \"$UNSTEP_PATH\"'")
    await (await project.start(call("edit", path="list.txt", old_text="29", new_text="x"), EDIT)).prompt("go")
    assert project.read("list.txt").endswith("x\nthirty\nformatted\nformatted\n")


@pytest.mark.parametrize("when", [0, 1])
async def test_a_hand_edit_before_or_after_the_formatter_stays_protected(project, when):
    script = [FORMAT, call("write", path="list.txt", content="")]
    script[when] = by_hand(project, script[when])
    await (await project.start(READ, *script)).prompt("go")
    assert "changed after you read it" in project.model.last_result() and "mine" in project.read("list.txt")


@pytest.mark.parametrize("way", ["undo", "code", "rewind", "retry"])
async def test_an_edit_is_made_again_after_it_was_taken_back(project, way):
    session = await project.start(READ)
    await session.prompt("read")
    await project.turn(session, EDIT)
    project.model.script = [EDIT]
    if way == "undo":
        await session.history.undo()
    elif way != "retry":
        await session.history.rewind(session.history.turn_entry(2), True, way == "rewind")
    await (session.retry() if way == "retry" else session.prompt("again"))
    assert "thirty" in project.read("list.txt")


async def test_a_read_on_a_branch_that_was_left_does_not_excuse_a_hand_edit(project):
    session = await project.start(READ)
    await session.prompt("read")
    await project.turn(session, by_hand(project, READ))
    await session.history.rewind(session.history.turn_entry(2))
    await project.turn(session, call("write", path="list.txt", content=""))
    assert "mine" in project.read("list.txt")


async def test_a_patch_in_a_command_is_one_step_that_hooks_see_file_by_file(project):
    project.settings("[[hooks.after_step]]\ntools = ['edit']\ncommand = 'echo hooked >> \"$UNSTEP_PATH\"'")
    before = project.tree()
    session = await project.start(bash(f"apply_patch <<'EOF'\n{PATCH}\nEOF"))
    await session.prompt("go")
    assert project.read("list.txt").endswith("thirty\nhooked\n") and project.read("a") == "a\nhooked\n"
    assert not project.exists("other.txt")
    await session.history.undo()
    assert project.tree() == before


@pytest.mark.parametrize(
    "calls",
    [[call("read", path="absent")], [bash("false"), call("nope")], [bash("echo $RANDOM | tee -a x; false")], [READ]],
)
async def test_the_same_call_over_and_over_earns_a_remark_and_then_a_stop(project, calls):
    finished = await (await project.start(*calls * 40)).prompt("go")
    assert finished.outcome == "limit" and "keeps repeating" in finished.error and len(project.model.requests) <= 12
    assert "same call" not in project.model.results()[0] and "same call" in project.model.last_result()


async def test_to_fix_and_test_again_or_to_poll_is_no_repeat(project):
    script = [reply for n in range(8) for reply in (bash("false"), call("write", path="a", content=str(n)))]
    finished = await (await project.start(*script, *[bash("echo pending")] * 8)).prompt("go")
    assert finished.outcome == "done" and "same call" not in project.model.heard()


async def test_a_step_of_an_earlier_turn_is_undone_only_with_approval(project):
    questions = []

    async def approver(question):
        questions.append(question)
        return Answer(approved=len(questions) > 1)

    session = await project.start(bash("touch a"), approver=approver)
    await session.prompt("one")
    await session.run_command("touch mine")
    await project.turn(session, call("undo", step=2), call("undo", step=1))
    assert project.exists("a") and "only your own" in project.model.results()[-2]
    await project.turn(session, call("undo"))
    assert not project.exists("a") and project.exists("mine")
    assert [(question.title, question.reversible) for question in questions] == [("step 1 (touch a)", True)] * 2


async def test_with_no_terminal_a_question_is_for_the_model_to_decide(project):
    finished = await (await project.start(call("ask_user", question="Which?", options=["a", "b"]))).prompt("go")
    assert "Decide yourself" in project.model.last_result() and not finished.denied_steps


async def test_a_subagent_answers_to_other_names_and_keeps_its_exports_to_itself(project):
    project.model.scripts["look"] = [bash("echo $A; export A=2"), say("Looked.")]
    agent = call("Agent", prompt="look", subagent_type="Explore", description="x")
    await (await project.start(bash("export A=1"), agent, bash("echo $A"))).prompt("go")
    assert project.model.results()[1:] == ["Looked.", "1"]
    assert [step.output[0] for step in project.seen("step_finished") if step.helper] == ["1"]


async def test_a_resumed_model_is_told_that_its_exports_are_gone_and_no_value_was_stored(project):
    session = await project.start(bash("export TOKEN=$((6 * 7777))"))
    await session.prompt("one")
    await project.quit(session)
    await (await project.start(session="newest")).prompt("two")
    assert "is gone (TOKEN)" in project.model.heard() and "46662" not in session.log.path.read_text()


async def test_an_exported_variable_does_not_widen_the_sandbox(project, home):
    (home / "elsewhere").mkdir()
    write = bash("""python3 -c "import os; open(os.environ['TMP' + 'DIR'] + '/made', 'w')" """)
    session = await project.start(bash(f"export TMPDIR={home}/elsewhere"), write)
    if not session.executor.gate.sandbox.enforces:
        pytest.skip("needs a sandbox")
    await session.prompt("go")
    assert not (home / "elsewhere/made").exists()


async def test_input_reaches_a_confined_job_but_not_in_plan_mode(project):
    session = await project.start(bash("echo up; cat > got", background=True), call("job", id=1, input="one"))
    await session.prompt("go")
    session.mode = "plan"
    await project.turn(session, call("job", id=1, input="two"))
    assert project.read("got") == "one\n" and "Plan mode" in project.model.last_result()


async def test_a_slip_that_nobody_can_approve_is_told_how_to_put_it_right(project, home):
    guessed = str(home / "guessed/src/app.py")
    script = (call("edit", path=guessed, old_text="a", new_text="b"), call("write", path=guessed, content=""))
    await (await project.start(*script, bash("true", unsandboxed=True))).prompt("go")
    edit, write, command = project.model.results()
    assert "Did you mean src/app.py?" in edit and "own src/app.py" in write and "without `unsandboxed`" in command


async def test_a_model_that_stops_after_a_failed_edit_is_reminded_once(project):
    wrong = call("edit", path="list.txt", old_text="absent", new_text="x")
    finished = await (await project.start(wrong, say("Changed."), wrong, say("I could not."))).prompt("go")
    assert finished.answer == "I could not." and project.model.heard().count("Your last edit failed") == 1


async def test_an_instruction_file_that_is_passed_over_is_named_once(project):
    for name in ("AGENTS.md", "CLAUDE.md", "src/AGENTS.md", "src/CLAUDE.md"):
        project.write(name, f"Rules of {name}")
    await (await project.start(*[call("read", path="src/app.py")] * 2)).prompt("go")
    top, nested = (event.text for event in project.seen("noticed") if "does not get" in event.text)
    assert str(project.root / "CLAUDE.md") in top and str(project.root / "src/CLAUDE.md") in nested
