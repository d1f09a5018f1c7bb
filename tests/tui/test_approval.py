import threading

import pytest

from tests.support.model import Reply, bash, call
from tests.tui.driver import ENTER, ESC

PUSH = "git push -q origin main"
ASKING = "/undo can't reverse this"


@pytest.fixture
def pushed(project):
    project.sh("git init -q --bare ../remote.git && git remote add origin ../remote.git")
    return lambda: bool(project.sh("git ls-remote origin"))


def test_a_push_says_why_it_asks_and_neither_enter_nor_a_sentence_runs_it(project, start, pushed):
    project.model.script = [bash(PUSH), bash(PUSH)]
    agent = start().enter("push", ASKING)
    assert PUSH in agent.text and "remote" in agent.text
    assert b"\x07" in agent.raw

    agent.press(ENTER).see("Enter does not answer").press("n").see("not run")
    agent.until(lambda: ASKING in agent.text)
    assert not pushed()
    agent.press("also").drafts("also").see("That went to your draft").press(ESC).see("Stopped.").drafts("also")
    assert not pushed()
    assert len(project.model.requests) == 2


def test_keys_typed_before_the_approval_stay_in_the_draft(project, start, pushed):
    hold = threading.Event()
    project.model.script = [Reply("Pushing.", [("bash", {"command": PUSH})], hold=hold)]
    agent = start().enter("push", "Pushing.").press("y")
    hold.set()

    agent.see(ASKING).drafts("y")
    assert not pushed()
    agent.press("y").see("Done.").drafts("y")
    assert pushed()


def test_a_refusal_can_tell_the_model_why_and_always_is_remembered(project, start, pushed):
    project.model.script = [bash(PUSH), bash(PUSH), bash(PUSH)]
    agent = start().enter("push", ASKING).press("t").see("What should the model do instead?")

    agent.press("run the tests first", ENTER).see("not run").until(lambda: ASKING in agent.text)
    assert "run the tests first" in project.model.last_result()
    agent.press("a").see("Done.")

    assert pushed()
    assert f"● 3 $ {PUSH}" in agent.text


def test_a_command_taller_than_the_window_is_shown_whole(project, start, pushed):
    lines = [f"echo filler-{number}." for number in range(60)]
    project.model.script = [bash("\n".join([*lines[:30], f"{PUSH} # {'x' * 200} end", *lines[30:]]))]
    agent = start(columns=60, rows=20).enter("push", ASKING).see("y yes")

    assert all(line in agent.text for line in [*lines, PUSH])
    assert "x" * 200 in "".join(agent.text.split())


def test_ask_mode_shows_the_diff_before_writing(project, start):
    project.model.script = [call("write", path="new.txt", content="proposed\n")]
    agent = start("--mode", "ask").enter("write", "+ proposed").see("y yes")
    assert ASKING not in agent.text and not project.exists("new.txt")

    agent.press("y").see("Done.")

    assert project.read("new.txt") == "proposed\n"
    assert agent.text.count("+ proposed") == 1


def test_an_untrusted_project_gets_a_notice_and_trust_shows_what_it_allows(project, start, pushed):
    project.write(".unstep/settings.toml", 'effort = "high"\n[permissions]\nallow = ["git push"]\n')
    project.model.script = [bash(PUSH)]
    agent = start().see("See /trust.").enter("/trust", 'permissions.allow = ["git push"]')
    agent.press(ENTER).see("Enter does not answer").press("y").see("Trusted.")

    agent.enter("push", "Done.")

    assert pushed()
    assert "effort high" in agent.status


def test_a_file_outside_the_project_is_named_once_and_from_home(project, start):
    project.model.script = [call("write", path="~/notes.txt", content="new\n")]

    agent = start().enter("note it", "y yes")

    assert "Make this change? ~/notes.txt +1 created 1 + new" in agent.words
    assert "can bring it back: ~/notes.txt" in agent.words
