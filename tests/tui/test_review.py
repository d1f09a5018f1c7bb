import pytest

from tests.support.model import bash, call
from tests.tui.driver import ENTER, RIGHT


@pytest.fixture
def agent(project, start):
    edit = "sed -e 's/^2$/two/' -e 's/^29$/late/' list.txt > t && mv t list.txt"
    project.model.script = [bash(edit), call("write", path="new.txt", content="new\n")]
    return start("--mode", "review", "change things").see("/review shows it.").enter("/review", "Review changes")


def test_all_is_shown_as_a_diff_and_applied_as_one_undoable_step(project, agent):
    before = project.tree()
    agent.see("+ two")
    assert not project.exists("new.txt")

    agent.press(ENTER).see("What to do with all changes?").press(ENTER).see("Applied staged changes")
    assert project.exists("new.txt") and "two" in project.read("list.txt")

    agent.enter("/undo", "Undid")
    assert project.tree() == before


def test_hunks_and_files_are_applied_and_discarded_one_by_one(project, agent):
    agent.select("list.txt").press(RIGHT).select("hunk at line 29").press("a").see("Applied")
    assert "late" in project.read("list.txt") and "two" not in project.read("list.txt")

    agent.until(lambda: agent.selected.startswith("list.txt"), "the selection stay in the file")
    agent.select("new.txt").press("d").see("Discarded")
    agent.select("All changes").press("d").see("Discard all changes?").press("y").see("Discarded", 2)

    agent.enter("/review", "Nothing is staged.")
    assert not project.exists("new.txt") and "two" not in project.read("list.txt")
