"""Keeping a conversation inside the window without costing the model its bearings."""

import json
from itertools import pairwise

from tests.support.model import SUMMARY, Reply, bash, call, say, together

UNCOUNTED = {"prompt_tokens": 0, "completion_tokens": 0}  # so the agent goes by its own estimate
OVERFLOW = Reply("This model's maximum context length is 32768 tokens.", status=400)


def reads(project, *names):
    for name in names:
        project.write(name, "".join(f"{name} line {number} of a long file\n" for number in range(3000)))
    return Reply(calls=together(*(call("read", path=name) for name in names)).calls, usage=UNCOUNTED)


def summaries(project):
    return sum(not request.get("tools") for request in project.model.requests)


async def test_results_that_the_model_has_not_seen_are_cut_to_fit_and_never_summarized(project):
    project.settings("context_window = 32768")
    names = [f"f{number}" for number in range(12)]
    await (await project.start(reads(project, *names))).prompt("go")
    results = project.model.results()
    assert all(
        f"{name} line 0 " in text and "to fit the context" in text for name, text in zip(names, results, strict=True)
    )
    assert len(json.dumps(project.model.requests[-1])) < 32768 * 3.5 * 0.85 and not summaries(project)


async def test_the_newest_results_survive_an_overflow_of_an_unknown_window(project):
    project.model.longest_request = 30_000
    finished = await (await project.start(reads(project, "a", "b", "c"), say("Seen."))).prompt("go")
    assert finished.answer == "Seen." and [text[:9] for text in project.model.results()] == [
        f"1\t{n} line " for n in "abc"
    ]


async def test_every_tools_limit_shrinks_with_the_window(project):
    project.settings("context_window = 16000")
    calls = together(reads(project, "a"), bash("seq 90000"), call("grep", pattern="line", limit=500))
    await (await project.start(calls)).prompt("go")
    read, command, search = project.model.results()
    assert len(read) < 8200 and "Continue with offset" in read
    assert len(command) < 4200 and "whole output is in" in command and len(search) < 5200


async def test_old_results_are_cleared_in_batches_before_anything_is_summarized(project):
    project.settings("context_window = 32768")
    session = await project.start(bash("seq 900; touch made"), *(reads(project, f"f{n}") for n in range(14)))
    await session.prompt("go")
    results, requests = project.model.results(), project.model.requests
    assert "was cleared" in results[0] and "created made" in results[0] and "was cleared" not in results[-1]
    breaks = sum(new["messages"][: len(old["messages"])] != old["messages"] for old, new in pairwise(requests))
    assert 1 <= breaks <= 3 and not summaries(project)

    await project.quit(session)
    await (await project.start(session="newest")).prompt("again")
    assert project.model.results() == results


async def test_after_a_summary_the_model_is_told_what_the_harness_knows(project):
    project.write("src/AGENTS.md", "No prints in here.")
    project.write(".agents/skills/ship/SKILL.md", "Tag it first.")
    session = await project.start(
        call("TodoWrite", todos=[{"content": "port the parser", "status": "in_progress"}]),
        call("skill", skill="ship"),
        bash("echo up; sleep 600", background=True),
        bash("rm other.txt; cd src; export TOKEN=$((6 * 7777))"),
        bash("seq 3000"),
        OVERFLOW,
        call("read", path="app.py"),
    )
    await session.prompt("go")
    told = project.model.requests[-1]["messages"][1]["content"]
    facts = (SUMMARY, str(project.root / "src"), "[doing] port the parser", "Job 1 is running", "deleted other.txt")
    assert (
        all(fact in told for fact in (*facts, "Tag it first.", "No prints in here.", "TOKEN")) and "46662" not in told
    )
    assert project.model.heard().count("No prints in here.") == 1


async def test_a_resumed_conversation_learns_its_window_before_it_is_sent(project):
    session = await project.start(*(reads(project, name) for name in "abc"), say("Read.", usage=UNCOUNTED))
    await session.prompt("go")
    await project.quit(session)
    project.model.listing = [{"id": "scripted", "context_length": 32768}]
    await (await project.start(session="newest")).prompt("again")
    assert len(json.dumps(project.model.requests[-1])) < 32768 * 3.5


async def test_a_local_server_gets_all_that_differs_between_projects_after_the_tools(project):
    project.model.listing = [{"id": "scripted", "owned_by": "llamacpp"}]
    project.write("AGENTS.md", "Use tabs.")
    await (await project.start()).prompt("hello")
    system, first = (str(message["content"]) for message in project.model.requests[0]["messages"])
    assert not any(word in system for word in ("Use tabs.", "list.txt", "Date"))
    assert "Use tabs." in first and "list.txt" in first and "hello" in first


async def test_the_model_is_told_of_the_sandbox_only_if_there_is_one(project):
    for settings in ("", "[sandbox]\nbackend = 'off'"):
        project.settings(settings)
        await (session := await project.start()).prompt("hello")
        told = "package caches" in project.model.requests[-1]["messages"][0]["content"]
        assert told == session.executor.gate.sandbox.enforces
    assert not told


async def test_a_summary_that_was_cut_off_says_so(project):
    session, project.model.summary = await project.start(), say("They asked for", finish="length")
    await session.prompt("hi")
    await session.compact()
    await session.prompt("go on")
    assert "They asked for\\n[The summary was cut off here." in json.dumps(project.model.requests[-1])
