from tests.support.model import bash, say
from tests.tui.driver import ENTER, ctrl


def test_resume_offers_a_picker_shows_the_tail_and_undo_still_works(project, start):
    project.model.script = [bash("rm other.txt"), say("Removed it."), say("Unrelated.")]
    agent = start().enter("remove the file", "Removed it.").enter("/clear", "New session.")
    agent.enter("something else", "Unrelated.").press(ctrl("d")).exit_status()
    assert "remove the file" not in project.model.heard()

    agent = start("--resume", wait="Resume a session").select("something else").press("remove")
    agent.press(ENTER).see("› remove the file ● 1 $ rm other.txt · deleted other.txt Removed it.")
    agent.enter("/undo", "1 file restored").enter("go on", "Done.")
    assert project.exists("other.txt")
    assert "Removed it." in project.model.heard()

    agent.enter("/resume", "Resume a session").press(ENTER).see("Unrelated.").enter("and?", "Done.")
    assert "Removed it." not in project.model.heard()


def test_a_fork_leaves_the_original_as_it_was(project, start):
    agent = start("shared past").see("Done.").enter("/fork", "goes back.").enter("on the side", "Done.")
    assert "shared past" in project.model.heard()

    original = agent.words.partition("/resume ")[2].split()[0]
    agent.enter(f"/resume {original}", "shared past").enter("main line", "Done.").idle()
    assert "on the side" not in project.model.heard()
    agent.press(ctrl("d")).exit_status()

    agent = start("--continue", "--fork").see("main line").enter("third way", "Done.")
    agent.enter("/resume", "shared past fork · 2 turns")
    assert len(project.json("sessions")) == 3


def test_compact_export_and_cd(project, start):
    elsewhere = project.root.parent / "else where"
    elsewhere.mkdir()
    agent = start("hello there").see("Done.").enter("/export notes.md", "Saved").enter("/export list.txt", "exists")
    assert "hello there" in project.read("notes.md")
    assert project.read("list.txt").startswith("1\n")

    agent.enter("/compact", "A summary stands in").enter("/cd ../else where", "another project")
    agent.enter("!touch here", "created here")
    assert (elsewhere / "here").exists()


def test_model_effort_and_cost(project, start):
    project.model.listing = [{"id": "scripted"}, {"id": "bigger", "context_length": 1000}]
    agent = start().enter("/model", "bigger").press("big", ENTER).see("Using bigger")
    agent.enter("/effort", "Reasoning effort").select("high").press(ENTER).see("effort: high").enter("hi", "Done.")
    assert (project.model.requests[-1]["model"], project.model.requests[-1]["reasoning_effort"]) == ("bigger", "high")

    agent.idle().enter("/cost", "input 10 tokens output 5 tokens cost unknown")
    agent.until(lambda: "% context" in agent.status)
    assert agent.status.startswith("bigger · effort high")


def test_retry_compares_the_attempts_and_keeps_the_first(project, start):
    project.model.script = [
        bash("echo first > out.txt"),
        say("One."),
        bash("echo second > out.txt; seq 500 > z"),
        say("Two."),
    ]
    agent = start("write it").see("One.").enter("/retry other-model", "/compare")
    assert (project.read("out.txt"), project.model.requests[-1]["model"]) == ("second\n", "other-model")

    agent.enter("/compare", "Which one stays?").see("- first 1 + second").see("… and 105 more lines")
    agent.press("2").see("to the first attempt")

    assert project.read("out.txt") == "first\n"


def test_bisect_offers_to_undo_the_breaking_step_and_blame_names_the_rest(project, start):
    project.model.script = [bash("echo more >> list.txt"), bash("rm other.txt"), bash("touch c")]
    agent = start("make changes").see("Done.").enter("/bisect test -f other.txt", "Undo only step 2?")

    agent.press("y").see("Undid step 2").enter("/blame list.txt", "step 1 turn 1: make changes")

    assert project.exists("other.txt") and project.exists("c")
    agent.press("G").see("step 1 31 more").press("q").drafts("")
    assert "31 more" not in agent.text, "a long file is left in the scrollback"


def test_jobs_mcp_and_doctor(project, start):
    project.settings('[mcpServers.broken]\ncommand = "no-such-program"\n')
    project.model.script = [bash("echo up; sleep 600", background=True)]
    agent = start("serve").see("Done.").enter("/jobs", "1 running echo up").enter("/jobs 1 --stop", "1 stopped")

    agent.enter("/mcp", "✗ broken failed").enter("/doctor", "✓ coverage")
