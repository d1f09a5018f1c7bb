import re

import pytest

from tests.support.model import SUMMARY, bash, say
from tests.tui.driver import ENTER, ESC, RIGHT, UP, ctrl

ACTIONS = [
    "Restore code and conversation",
    "Restore conversation",
    "Restore code",
    "Summarize from here",
    "Summarize up to here",
    "Never mind",
]

SLOW_PREVIEW = """
import asyncio, os
from unstep.history.history import History

async def preview(*arguments, quick=History.preview, **options):
    while not os.path.exists({gate!r}):
        await asyncio.sleep(0.02)
    return await quick(*arguments, **options)

History.preview = preview
"""


@pytest.fixture
def agent(project, start):
    project.model.script = [
        *(bash("echo one > a.txt"), say("Made it.")),
        *(bash("echo two > b.txt"), bash("rm other.txt"), say("Tidied.")),
        say("Because."),
    ]
    return start().enter("first: create", "Made it.").enter("second: tidy", "Tidied.").enter("third: why?", "Because.")


def choose(agent, prompt, action):
    agent.enter("/rewind", "Timeline ·").select(prompt, UP).press(ENTER).see("Never mind")
    return agent.press(str(ACTIONS.index(action) + 1))


def listed_actions(agent):
    rows = (re.match(r"┃ [❯ ] (\d)\. ([\w ]+)", row) for row in agent.rows)
    return {int(row[1]): row[2].strip() for row in rows if row}


def test_the_menu_lists_previews_filters_and_offers_code_only_if_there_is_some(project, agent):
    before, numbered = project.tree(), dict(enumerate(ACTIONS, 1))
    agent.idle().press(ESC, ESC).see("No files changed. Because.")
    assert agent.selected.startswith("3 third: why?")
    assert "second: tidy 2 files · now" in agent.words

    agent.press(ENTER).see("Never mind")
    assert listed_actions(agent) == {digit: numbered[digit] for digit in (2, 4, 5, 6)}
    agent.press("1", "3", ESC).see("Timeline ·").press("tidy").see("b.txt +1 created other.txt -1 deleted")
    assert agent.selected.startswith("2 second")

    agent.press(ENTER).see("would change 2 files").see("+ other")
    assert listed_actions(agent) == numbered
    agent.select("Never mind").press(ENTER).idle()
    assert project.tree() == before


def test_restoring_both_puts_the_prompt_back_and_redo_takes_it_back(project, agent):
    after = project.tree()
    choose(agent, "second", ACTIONS[0]).see("before turn 2?").see(
        "2 files will change. The conversation goes back 2 turns."
    )
    agent.press(ENTER).see("Enter does not answer")
    assert project.tree() == after

    agent.press("y", ENTER).see("1 file restored, 1 deleted").drafts("second: tidy")  # a habitual Enter sends nothing
    agent.see("Abandoned 2 turns").see("now ends with turn 1: › first: create Made it.")
    assert project.exists("other.txt") and project.exists("a.txt") and not project.exists("b.txt")

    agent.press(ESC, ESC).drafts("").enter("/redo", "back to where it was").enter("next", "Done.")
    assert project.tree() == after
    assert "third: why?" in project.model.heard()


def test_restoring_the_conversation_keeps_the_files_and_the_branch(project, agent):
    after = project.tree()
    choose(agent, "second", ACTIONS[1]).see("goes back 2 turns").press("t").see("next attempt know")
    agent.press("tried rm; it broke 40 tests", ENTER).drafts("second: tidy").enter(" again", "Done.")
    assert "it broke 40 tests" in project.model.heard()
    assert project.tree() == after
    assert "Tidied." not in project.model.heard()

    agent.enter("/branches", "A rewind left 2 turns behind").select("third").press(ENTER).see("Never mind")
    agent.select(ACTIONS[1]).press(ENTER).see("y yes").press("y").see("Rewound to another branch").enter(
        "next", "Done."
    )
    assert "Because." in project.model.heard() and "tidy again" not in project.model.heard()


def test_restoring_code_keeps_the_conversation_and_tells_the_model(project, agent):
    choose(agent, "second", ACTIONS[2]).see("y yes").press("y").see("1 file restored, 1 deleted").enter("next", "Done.")

    assert not project.exists("b.txt")
    assert "other.txt" in project.model.heard().partition("Because.")[2]


def test_the_summaries_shrink_one_side_and_touch_no_file(project, agent):
    after = project.tree()
    choose(agent, "second", ACTIONS[3]).see("A summary stands in").enter("/redo", "come back")
    choose(agent, "second", ACTIONS[4]).see("A summary stands in", 2).enter("next", "Done.")
    assert SUMMARY in project.model.heard() and "Tidied." in project.model.heard()
    assert "Made it." not in project.model.heard()

    agent.enter("/rewind", "Timeline ·").select("second", UP).press(ENTER).see("Never mind")
    agent.select(ACTIONS[3]).press(ENTER).see("A summary stands in", 3).enter("last", "Done.")
    assert "Tidied." not in project.model.heard()
    assert project.tree() == after


def test_a_prompt_unfolds_into_steps_and_own_changes_can_go_too(project, agent):
    project.write("mine.txt", "by hand")
    agent.enter("/checkpoint", "Timeline ·").select("second", UP).press(RIGHT).select("3 $ rm").press(ENTER)
    agent.see("Never mind").press(ENTER).see("Your own changes stay: mine.txt")

    agent.press("e").see("Rewound to before step 3")

    assert project.exists("other.txt") and project.exists("b.txt") and not project.exists("mine.txt")


def test_a_conflict_changes_nothing_and_offers_to_skip_or_force(project, start):
    agent = start().enter("!echo step | tee other.txt docs/guide.md src/app.py", "changed docs/guide.md")
    agent.enter("/cd src", "Working in").enter("/undo 1 app.py", "1 file restored")
    assert project.read("src/app.py") == "print('app')\n"
    project.write("other.txt", "mine\n")

    agent.enter("/undo", "s skip those files").press("fix it").drafts("fix it").see("Add --force to overwrite")
    agent.press(ctrl("u")).enter("/undo", "s skip those files").press("n", ENTER).idle()
    agent.enter("/undo --dry-run --skip-conflicts", "Would undo")
    assert project.read("docs/guide.md") == "step\n"
    agent.enter("/rewind", "Timeline ·").press(ENTER).see("Conflicts").press(ENTER).see("2 files will change").press(
        "n"
    ).idle()
    agent.enter("/undo", "d see the conflict").press("d", ENTER).see("1 - mine 1 + other").press(ESC).see("f force")
    agent.enter("s", "left as they are: other.txt")
    assert (project.read("other.txt"), project.read("docs/guide.md")) == ("mine\n", "# Guide\n")

    agent.enter("/redo", "Redid").enter("/undo", "f force").enter("f", "Undid")
    assert project.read("other.txt") == "other\n"
    agent.enter("/redo", "Redid").enter("/undo", "f force").enter("/undo --force", "Undid")
    assert project.read("other.txt") == "other\n"


def test_keys_typed_ahead_of_a_slow_menu_reach_it_and_the_wait_is_named(project, start, tmp_path):
    gate = tmp_path / "open"
    (tmp_path / "sitecustomize.py").write_text(SLOW_PREVIEW.format(gate=str(gate)))
    agent = start(env={"PYTHONPATH": str(tmp_path)}).enter("!rm other.txt", "deleted other.txt").idle()

    agent.enter("/rewind", "Timeline ·").press(ENTER, ENTER).see("Working out what would change")
    agent.press(ESC).see("Stopped.").press(ESC, ESC, ENTER, ENTER, "y").see("Working out what would change")
    gate.touch()

    agent.see("1 file restored").drafts("!rm other.txt")
    assert project.exists("other.txt")
