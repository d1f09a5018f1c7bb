import asyncio
import json
import threading
from itertools import pairwise

import pytest

from tests.support.model import SUMMARY, Reply, bash, call, say, together
from tests.support.project import KEY
from tests.support.waiting import until


@pytest.mark.parametrize("model", ["scripted", "gpt-5"])
@pytest.mark.parametrize("name_length", [3, 100])
async def test_the_prompt_and_the_schemas_stay_under_8000_characters(project, model, name_length):
    project.settings("web_search = true")
    project.sh(f"git checkout -qb {'b' * 100}")
    for number in range(200):
        project.write(str(number).zfill(name_length), "")
    await (await project.start(model=model, base_url=project.model.url)).prompt("hello")
    request = project.model.requests[0]
    assert ("apply_patch" in str(request["tools"])) == (model == "gpt-5")
    assert len(request["messages"][0]["content"]) + len(json.dumps(request["tools"])) < 8000


async def test_the_prompt_has_git_status_without_colour_and_none_if_git_fails(project):
    project.sh("git config color.ui always && touch new.txt")
    await (await project.start()).prompt("hello")
    assert "\n?? new.txt\n" in project.model.requests[-1]["messages"][0]["content"]

    project.write(".git/index", "damaged")
    await (await project.start()).prompt("hello")
    assert "git status" not in project.model.requests[-1]["messages"][0]["content"]


async def test_each_request_extends_the_one_before_even_after_quitting(project):
    project.write("AGENTS.md", "Use tabs.")
    session = await project.start(bash("touch a"), call("read", path="list.txt"))
    await session.prompt("one")
    await project.quit(session)
    await (await project.start(session="newest")).prompt("two")

    requests = project.model.requests
    assert "Use tabs." in requests[0]["messages"][0]["content"]
    for earlier, later in pairwise(requests):
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert later["tools"] == earlier["tools"]


async def test_bad_calls_are_steps_whose_errors_go_back_to_the_model(project):
    session = await project.start(Reply(calls=[("nope", {}), ("edit", {"path": "a"}), ("bash", '{"command": ')]))
    assert (await session.prompt("go")).outcome == "done"
    assert [step.outcome for step in session.log.timeline.steps.values()] == ["failed"] * 3
    assert "bash" in project.model.results()[0] and "old_text" in project.model.results()[1]


async def test_a_reply_cut_by_the_output_limit_runs_none_of_its_calls(project):
    cut = Reply(calls=[("bash", {"command": "rm -r src"})], finish="length")
    finished = await (await project.start(cut, cut, cut, cut)).prompt("go")
    assert project.exists("src") and "output limit" in finished.error and len(project.model.requests) == 3


async def test_an_interrupted_command_can_be_undone_and_every_call_gets_a_result(project):
    session = await project.start(together(bash("echo begun; rm other.txt; sleep 60"), bash("touch never")))
    turn = asyncio.create_task(session.prompt("go"))
    await until(lambda: not project.exists("other.txt"))

    turn.cancel()
    with pytest.raises(asyncio.CancelledError):
        await turn

    assert project.seen("turn_finished")[0].outcome == "interrupted" and not project.exists("never")
    assert (await session.prompt("and now?")).outcome == "done"
    assert "interrupted" in project.model.results()[0] and "deleted other.txt" in project.model.results()[0]
    await session.history.undo()
    assert project.exists("other.txt")


async def test_what_the_model_said_before_an_interrupt_stays_in_the_conversation(project):
    hold = threading.Event()
    session = await project.start(say("I was about to", hold=hold))
    turn = asyncio.create_task(session.prompt("go"))
    await until(lambda: project.seen("text_streamed"))
    turn.cancel()
    await asyncio.wait([turn])
    hold.set()
    assert session.conversation.messages()[-1].text == "I was about to"


async def test_typing_during_a_step_steers_the_next_request(project):
    session = await project.start(bash("while [ ! -e go ]; do sleep 0.01; done"))
    turn = asyncio.create_task(session.prompt("start"))
    await until(lambda: project.seen("step_started"))
    session.steer("use spaces")
    project.write("go", "")
    await turn
    assert project.model.requests[1]["messages"][-1]["content"] == "use spaces"


async def test_the_key_reaches_no_command_no_event_and_no_session(project):
    project.write(".env", f"KEY={KEY}\n")
    session = await project.start(
        bash("env; cat .env"),
        call("read", path=".env"),
        bash("cp .env copy; seq 20000; cat .env"),
        call("task", prompt="look"),
    )
    project.model.scripts["look"] = [bash("cat .env")]
    await session.prompt(f"my key is {KEY}")
    assert KEY not in session.log.path.read_text() + repr(project.events) + repr(project.model.requests)
    assert [KEY in file.read_text() for file in session.log.scratch.rglob("*.txt")] == [False]
    assert "UNSTEP_API_KEY" not in project.model.results()[0]


async def test_max_steps_stops_the_turn_and_the_next_one_can_go_on(project):
    session = await project.start(*(bash(f"touch {name}") for name in "abc"), max_steps=2)
    assert (await session.prompt("go")).outcome == "limit"
    assert project.exists("b") and not project.exists("c")
    assert (await session.prompt("go on")).outcome == "done"


async def test_max_cost_stops_the_turn(project):
    costly = {"prompt_tokens": 10, "completion_tokens": 5, "cost": 0.6}
    session = await project.start(*(Reply(calls=bash("ls").calls, usage=costly) for _ in range(5)), max_cost=1)
    assert (await session.prompt("go")).outcome == "limit"
    assert session.usage().cost == pytest.approx(1.2)


async def test_a_file_edited_after_the_model_read_it_is_protected_across_a_restart(project):
    session = await project.start(call("read", path="other.txt"))
    await session.prompt("look")
    await project.quit(session)
    project.write("other.txt", "mine\n")

    await (await project.start(call("write", path="other.txt", content="x"), session="newest")).prompt("change it")

    assert project.read("other.txt") == "mine\n"


async def test_a_nested_agents_file_is_given_once_when_the_model_goes_there(project):
    project.write("src/AGENTS.md", "No prints in here.")
    await (await project.start(*(call("read", path=path) for path in ("list.txt", "src/app.py", "src/app.py")))).prompt(
        "go"
    )
    assert ["No prints" in result for result in project.model.results()] == [False, True, False]


async def test_a_nearly_full_context_is_summarized_and_the_request_kept_word_for_word(project):
    project.settings("context_window = 10000")
    full = Reply(calls=bash("seq 3000").calls, usage={"prompt_tokens": 8000, "completion_tokens": 5})
    await (await project.start(bash("ls"), full)).prompt("rename the widget")
    assert SUMMARY in project.model.heard() and "rename the widget" in project.model.heard()
    (newest,) = project.model.results()
    assert newest.startswith("1\n2\n") and newest.endswith("3000")


async def test_a_history_too_long_to_send_is_summarized_in_pieces(project):
    session = await project.start()
    for number in range(8):
        await project.turn(session, say(f"answer {number} " + "x" * 3000), text=f"question {number}")
    project.model.longest_request = 6000

    finished = await project.turn(session, say("fits"), text="the last question")

    assert finished.answer == "fits" and "the last question" in project.model.heard()
    pieces = [str(request["messages"]) for request in project.model.requests if not request.get("tools")]
    assert all(any(f"question {number}" in piece and len(piece) < 7000 for piece in pieces) for number in range(7))


async def test_a_prompt_that_can_never_fit_is_an_error_and_not_a_loop(project):
    project.model.longest_request = 1000
    finished = await (await project.start()).prompt("x" * 5000)
    assert "cannot make it fit" in finished.error and len(project.model.requests) == 1


@pytest.mark.parametrize(("side", "kept", "gone"), [("from", "alpha", "beta"), ("up_to", "beta", "alpha")])
async def test_a_summary_shrinks_one_side_and_redo_takes_it_back(project, side, kept, gone):
    session = await project.start()
    for word in ("alpha", "beta"):
        await project.turn(session, bash(f"touch {word[:3]}"), text=word)

    await session.summarize(session.history.turn_entry(2), side)
    await session.prompt("gamma")
    assert kept in project.model.heard() and gone not in project.model.heard() and project.exists(gone[:3])

    await session.history.redo()
    await session.prompt("delta")
    assert all(word in project.model.heard() for word in ("alpha", "beta", "gamma"))
    assert SUMMARY not in project.model.heard()


async def test_a_fork_inherits_steps_and_leaves_the_original_alone(project):
    original = await project.start(bash("touch a"))
    await original.prompt("one")
    saved = original.log.path.read_bytes()

    fork = await project.start(bash("touch b"), session=original.id, fork=True)
    await fork.prompt("two")
    await fork.history.undo(1)

    assert list(fork.log.timeline.steps) == [1, 2] and not project.exists("a")
    assert original.log.path.read_bytes() == saved


async def test_subagents_run_side_by_side_and_their_steps_are_undone_like_any(project):
    meeting = threading.Barrier(2, timeout=30)
    for name in "ab":
        first = Reply(calls=bash(f"touch {name}").calls, before=meeting.wait)
        project.model.scripts[f"make {name}"] = [first, say(f"report on {name}")]
    session = await project.start(together(call("task", prompt="make a"), call("task", prompt="make b")))

    await session.prompt("delegate")

    assert [result.splitlines()[0] for result in project.model.results()] == ["report on a", "report on b"]
    assert sorted(step.changed for step in session.log.timeline.steps.values()) == [(), (), ("a",), ("b",)]
    await session.history.rewind(session.history.turn_entry(1))
    assert not project.exists("a") and not project.exists("b")


async def test_an_interrupt_stops_every_helper(project):
    for name in "ab":
        project.model.scripts[name] = [bash("sleep 60"), bash("touch late")]
    session = await project.start(together(call("task", prompt="a"), call("task", prompt="b")))
    turn = asyncio.create_task(session.prompt("delegate"))
    await until(lambda: len(project.seen("step_started")) == 4)

    turn.cancel()
    await asyncio.wait([turn])

    assert turn.cancelled() and not project.exists("late")
    assert [step.outcome for step in project.seen("step_finished")] == ["interrupted"] * 4


async def test_what_hooks_change_is_undone_with_the_step(project):
    project.settings("""
        [[hooks.before_step]]
        tools = ["bash"]
        command = '! grep -q forbidden || { echo not here; exit 1; }'
        [[hooks.after_step]]
        tools = ["write"]
        command = 'echo formatted >> "$UNSTEP_PATH"; touch by-hook'
        [[hooks.turn_end]]
        command = 'touch at-the-end'
    """)
    before = project.tree()
    session = await project.start(bash("touch forbidden"), call("write", path="a", content="x\n"))
    await session.prompt("go")
    assert "not here" in project.model.results()[0] and not project.exists("forbidden")
    assert project.read("a") == "x\nformatted\n" and project.exists("at-the-end")

    await session.history.undo()
    await session.history.undo()

    assert project.tree() == before


async def test_the_working_directory_is_the_one_that_the_model_believes_or_it_is_told(project):
    session = await project.start(bash("cd src"))
    await session.prompt("one")
    await project.quit(session)

    session = await project.start(bash("touch here; cd ../docs"), session="newest")
    await session.prompt("two")
    assert project.exists("src/here")

    await session.history.rewind(session.history.turn_entry(2))
    await session.prompt("three")
    assert f"The working directory is {project.root / 'docs'}." in project.model.heard()


async def test_a_prefixed_name_is_the_same_tool_for_the_plan_and_for_running_side_by_side(project):
    meeting = threading.Barrier(2, timeout=30)
    project.model.scripts = {name: [say(name, before=meeting.wait)] for name in "ab"}
    tasks = together(call("functions.task", prompt="a"), call("functions.task", prompt="b"))
    session = await project.start(call("functions.todo", todos=[{"text": "plan"}]), tasks)

    await session.prompt("go")

    assert [todo.text for todo in session.todos] == ["plan"]
    assert project.model.results()[1:] == ["a", "b"]
